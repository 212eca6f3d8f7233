//! Signing in to the page: with a token, through the provider, or by a link.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, Form, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::get;
use maud::html;
use serde::Deserialize;

use super::layout::{brand, csrf, document, sentence};
use crate::identity::{Attempt, Denial, Proof, Purpose, Session, are_equal, random};
use crate::team::Team;

const CALLBACK: &str = "/signin/callback";
const TOO_OLD: &str = "that attempt to sign in is too old; try again";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    next: String,
    link: Option<String>,
    token: String,
    csrf: String,
    state: String,
    code: Option<String>,
    /// The provider that the browser has come back from.
    iss: Option<String>,
}

pub fn routes() -> Router<Arc<Team>> {
    Router::new()
        .route("/signin", get(by_link).post(by_token))
        .route("/signin/provider", get(to_provider))
        .route(CALLBACK, get(from_provider))
}

/// Only one of our own pages can follow, so that a link to sign in cannot lead elsewhere.
fn own_page(path: &str) -> &str {
    let is_a_write =
        path.strip_prefix("/writes/").is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    if is_a_write || path == "/history" { path } else { "/" }
}

/// `next` is the page that was asked for.
pub fn form(team: &Team, headers: &HeaderMap, next: &str, problem: Option<&str>) -> Response {
    let token = team.sessions.read(Purpose::Form, headers).map_or_else(random, Ok);
    let Ok((cookie, token)) = token.and_then(|token| Ok((team.sessions.cookie(Purpose::Form, &token)?, token))) else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let has_provider = team.directory.provider.as_ref().is_some_and(|provider| provider.signs_people_in());
    let content = html! {
        main.narrow {
            (brand())
            div.card {
                h1 { "Sign in" }
                p.muted { "See what agents ask to change, and approve or decline it." }
                @if let Some(problem) = problem { p.banner.problem role="alert" { (sentence(problem)) } }
                @if has_provider { a.button.primary href={"/signin/provider?next=" (own_page(next))} { "Continue with single sign-on" } }
                @if team.directory.has_tokens() || !has_provider {
                    form.stacked method="post" action="/signin" {
                        (csrf(&token))
                        input type="hidden" name="next" value=(own_page(next));
                        label { "Your token" input name="token" type="password" required autocomplete="current-password" autofocus[!has_provider]; }
                        button.primary[!has_provider] { "Sign in" }
                    }
                }
            }
        }
    };
    ([(header::SET_COOKIE, cookie)], document("Sign in", content)).into_response()
}

fn finish(team: &Team, headers: &HeaderMap, next: &str, proof: Result<Proof, Denial>) -> Response {
    let again = |status: StatusCode, problem| (status, form(team, headers, next, Some(problem))).into_response();
    let proof = match proof {
        Ok(proof) => proof,
        Err(Denial::BadToken(reason)) => return again(StatusCode::UNAUTHORIZED, reason),
        Err(Denial::LedgerAway) => return again(StatusCode::SERVICE_UNAVAILABLE, "the ledger cannot be reached"),
        Err(Denial::ProviderAway) => {
            return again(StatusCode::SERVICE_UNAVAILABLE, "the identity provider did not answer as it should");
        }
    };
    let Some(approver) = team.directory.caller(&proof).filter(|caller| caller.approves) else {
        return again(StatusCode::FORBIDDEN, "this page is for approvers, and you are not one");
    };
    let Ok(session) = random().and_then(|csrf| team.sessions.cookie(Purpose::Session, &Session { proof, csrf })) else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    tracing::info!(approver = approver.name, "signed in");
    let cookies = [session, team.sessions.removal(Purpose::Attempt)].map(|cookie| (header::SET_COOKIE, cookie));
    (AppendHeaders(cookies), Redirect::to(own_page(next))).into_response()
}

async fn by_link(State(team): State<Arc<Team>>, headers: HeaderMap, Query(fields): Query<Fields>) -> Response {
    let Some(link) = fields.link else { return form(&team, &headers, &fields.next, None) };
    finish(
        &team,
        &headers,
        "/",
        team.sessions.open(Purpose::Link, &link).ok_or(Denial::BadToken("that link has expired")),
    )
}

async fn by_token(State(team): State<Arc<Team>>, headers: HeaderMap, Form(fields): Form<Fields>) -> Response {
    if !team.sessions.read::<String>(Purpose::Form, &headers).is_some_and(|own| are_equal(&own, &fields.csrf)) {
        return (StatusCode::FORBIDDEN, form(&team, &headers, &fields.next, Some(TOO_OLD))).into_response();
    }
    finish(&team, &headers, &fields.next, team.directory.verify(fields.token.trim()).await)
}

async fn to_provider(State(team): State<Arc<Team>>, headers: HeaderMap, Query(fields): Query<Fields>) -> Response {
    let Some(provider) = &team.directory.provider else { return form(&team, &headers, &fields.next, None) };
    let attempt = Attempt::new(own_page(&fields.next).to_owned());
    let Ok((cookie, attempt)) =
        attempt.and_then(|attempt| Ok((team.sessions.cookie(Purpose::Attempt, &attempt)?, attempt)))
    else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    match provider.sign_in_url(&attempt, &team.site.link(CALLBACK)).await {
        Ok(url) => ([(header::SET_COOKIE, cookie)], Redirect::to(&url)).into_response(),
        Err(denial) => finish(&team, &headers, &fields.next, Err(denial)),
    }
}

async fn from_provider(State(team): State<Arc<Team>>, headers: HeaderMap, Query(fields): Query<Fields>) -> Response {
    let attempt: Option<Attempt> = team.sessions.read(Purpose::Attempt, &headers);
    let claims = match (&team.directory.provider, &attempt, &fields.code) {
        (Some(provider), ..) if fields.iss.as_ref().is_some_and(|issuer| issuer != provider.issuer()) => {
            Err(Denial::BadToken("the answer is from another provider"))
        }
        (Some(provider), Some(attempt), Some(code)) => {
            provider.finish_sign_in(attempt, &fields.state, code, &team.site.link(CALLBACK)).await
        }
        (_, _, None) => Err(Denial::BadToken("the provider did not sign you in")),
        _ => Err(Denial::BadToken(TOO_OLD)),
    };
    finish(&team, &headers, attempt.as_ref().map_or("/", |attempt| &attempt.next), claims.map(Proof::Claims))
}

pub(super) async fn sign_out(State(team): State<Arc<Team>>, session: Option<Extension<Session>>) -> Response {
    if let Some(session) = session
        && let Err(error) = session.end(&team.ledger).await
    {
        tracing::warn!(%error, "a session could not be ended");
        return super::dead_end(
            StatusCode::SERVICE_UNAVAILABLE,
            "You are still signed in: the ledger cannot be reached",
        );
    }
    ([(header::SET_COOKIE, team.sessions.removal(Purpose::Session))], Redirect::to("/signin")).into_response()
}
