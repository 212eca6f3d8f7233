//! What a request must pass before a route sees it: its site, its caller, the caller's limits, and its size.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::identity::{Caller, Denial, Purpose, Session, are_equal};
use crate::page;
use crate::team::{Overload, Team};

const BODY_TIME: Duration = Duration::from_secs(30);
const SIGN_IN_BYTES: usize = 16 * 1024;

const ALWAYS: [(HeaderName, &str); 3] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would send our own forms with the Origin `null`.
    (header::REFERRER_POLICY, "same-origin"),
];

fn refuse(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({"error": {"code": code, "message": message}}))).into_response()
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn wants_a_page(headers: &HeaderMap) -> bool {
    text(headers, header::ACCEPT).is_some_and(|accepted| accepted.contains("text/html"))
}

/// Refuses a request that another site made a browser send.
pub async fn check_site(State(team): State<Arc<Team>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = text(headers, header::HOST).or(request.uri().authority().map(|authority| authority.as_str()));
    // A load balancer and Prometheus call each copy by its own address.
    let any_host_will_do = matches!(request.uri().path(), "/healthz" | "/metrics");
    let is_own = |origin: &HeaderValue| origin.to_str().is_ok_and(|origin| team.site.has_origin(origin));
    let mut response = if !any_host_will_do && !host.is_some_and(|host| team.site.has_host(host)) {
        refuse(StatusCode::FORBIDDEN, "forbidden", "the Host is not the one in the server's `url`")
    } else if !headers.get_all(header::ORIGIN).iter().all(is_own) {
        refuse(StatusCode::FORBIDDEN, "forbidden", "the request comes from another site")
    } else {
        next.run(request).await
    };
    team.metrics.response(response.status().as_u16());
    response.headers_mut().extend(ALWAYS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    if team.site.is_https() {
        response.headers_mut().insert(header::STRICT_TRANSPORT_SECURITY, HeaderValue::from_static("max-age=31536000"));
    }
    response
}

/// For signing in, which has a token of its own in its form.
pub async fn admit_anyone(request: Request, next: Next) -> Response {
    match with_whole_body(request, SIGN_IN_BYTES).await {
        Ok((request, _)) => next.run(request).await,
        Err(response) => response,
    }
}

/// Lets a known caller through, and gives the route its [`Caller`], and its [`Session`] if it came with one.
pub async fn admit(State(team): State<Arc<Team>>, request: Request, next: Next) -> Response {
    let (headers, path) = (request.headers(), request.uri().path());
    let (mut caller, session) = match identify(&team, headers, path != "/mcp").await {
        Ok(known) => known,
        Err(denial) => return challenge(&team, headers, path, denial),
    };
    caller.trace_id = text(headers, "traceparent").and_then(trace_id).map(str::to_owned);
    let _permit = match team.limiter.admit(&caller, Instant::now()) {
        Ok(permit) => permit,
        Err(Overload { limit, retry_after }) => {
            tracing::debug!(caller = caller.name, limit, "a call was refused");
            let refusal = refuse(
                StatusCode::TOO_MANY_REQUESTS,
                "overloaded",
                &format!("you are at the server's `limits.{limit}`"),
            );
            return ([(header::RETRY_AFTER, retry_after.as_secs().max(1).to_string())], refusal).into_response();
        }
    };
    let (mut request, body) = match with_whole_body(request, team.limits.body_bytes).await {
        Ok(whole) => whole,
        Err(response) => return response,
    };
    if let Some(session) = session {
        let in_form = || form_urlencoded::parse(&body).find(|(name, _)| name == "csrf").map(|(_, value)| value);
        let sent = text(request.headers(), "x-csrf-token").map(Into::into).or_else(in_form);
        if !request.method().is_safe() && !sent.is_some_and(|sent| are_equal(&sent, &session.csrf)) {
            if wants_a_page(request.headers()) {
                return page::dead_end(StatusCode::FORBIDDEN, "That form is from another session, so nothing was done");
            }
            return refuse(StatusCode::FORBIDDEN, "forbidden", "the form is not from this session; reload the page");
        }
        request.extensions_mut().insert(session);
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}

/// The error is `None` if the request brought nothing to check.
async fn identify(
    team: &Team,
    headers: &HeaderMap,
    takes_a_session: bool,
) -> Result<(Caller, Option<Session>), Option<Denial>> {
    let credentials = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    if let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        let proof = team.directory.verify(token.trim()).await?;
        return Ok((team.directory.caller(&proof).ok_or(None)?, None));
    }
    if !takes_a_session {
        return Err(None);
    }
    let session: Session = team.sessions.read(Purpose::Session, headers).ok_or(None)?;
    let has_ended = session.has_ended(&team.ledger).await.inspect_err(|error| tracing::warn!(%error));
    if has_ended.map_err(|_| Denial::LedgerAway)? {
        return Err(None);
    }
    Ok((team.directory.caller(&session.proof).ok_or(None)?, Some(session)))
}

/// A browser gets the sign-in page, and every client the challenge that MCP asks for.
fn challenge(team: &Team, headers: &HeaderMap, path: &str, denial: Option<Denial>) -> Response {
    let mut parts = vec![r#"realm="sandal""#.to_owned()];
    if team.directory.provider.is_some() {
        parts.push(format!(r#"resource_metadata="{}""#, team.site.link("/.well-known/oauth-protected-resource/mcp")));
    }
    let is_browser = wants_a_page(headers);
    let response = match denial {
        Some(Denial::ProviderAway) => {
            return refuse(StatusCode::SERVICE_UNAVAILABLE, "connection", "the identity provider cannot be reached");
        }
        Some(Denial::LedgerAway) if is_browser => {
            return page::dead_end(StatusCode::SERVICE_UNAVAILABLE, "The ledger cannot be reached");
        }
        Some(Denial::LedgerAway) => {
            return refuse(StatusCode::SERVICE_UNAVAILABLE, "connection", "the ledger cannot be reached");
        }
        Some(Denial::BadToken(reason)) => {
            tracing::debug!(reason, "a token was refused");
            parts.push(format!(r#"error="invalid_token", error_description="{reason}""#));
            refuse(StatusCode::UNAUTHORIZED, "unauthorized", reason)
        }
        None if is_browser => (StatusCode::UNAUTHORIZED, page::sign_in_form(team, headers, path, None)).into_response(),
        None => refuse(StatusCode::UNAUTHORIZED, "unauthorized", "send a bearer token"),
    };
    ([(header::WWW_AUTHENTICATE, format!("Bearer {}", parts.join(", ")))], response).into_response()
}

async fn with_whole_body(request: Request, most: usize) -> Result<(Request, axum::body::Bytes), Response> {
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, "too_large", &format!("the body is over {most} bytes"));
    if text(request.headers(), header::CONTENT_LENGTH)
        .is_some_and(|length| length.parse().is_ok_and(|length: usize| length > most))
    {
        return Err(too_large());
    }
    let (parts, body) = request.into_parts();
    match tokio::time::timeout(BODY_TIME, to_bytes(body, most)).await {
        Ok(Ok(bytes)) => Ok((Request::from_parts(parts, Body::from(bytes.clone())), bytes)),
        Ok(Err(_)) => Err(too_large()),
        Err(_) => Err(refuse(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive")),
    }
}

/// The trace of a W3C `traceparent`: `00-TRACE-PARENT-FLAGS`.
fn trace_id(traceparent: &str) -> Option<&str> {
    let is_an_id = |id: &&str| {
        id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) && id.bytes().any(|byte| byte != b'0')
    };
    traceparent.split('-').nth(1).filter(is_an_id)
}
