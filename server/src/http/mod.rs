//! The HTTP server: its routes, and how it starts and stops.

mod api;
mod gate;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use sandal_adapters::{LedgerFilter, Result, WriteState};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Config, Host, invalid};
use crate::identity::{Caller, Purpose};
use crate::team::Team;
use crate::{mcp, page};

/// How long running calls may go on once the server is told to stop. Most supervisors kill it after 30 seconds.
const DRAIN_TIME: Duration = Duration::from_secs(20);
const CLOSING_TIME: Duration = Duration::from_secs(6);
/// How long a connection may stay silent between requests. It is longer than most load balancers keep one.
const IDLE_TIME: Duration = Duration::from_secs(75);

/// MCP over Streamable HTTP at `/mcp`, the approval page at `/`, `/healthz` and `/metrics`.
pub struct Server {
    listener: TcpListener,
    tls: Option<RustlsConfig>,
    team: Arc<Team>,
}

impl Server {
    /// Checks the settings, opens the ledger and takes the address. It logs to standard error, unless the program has
    /// a `tracing` subscriber already.
    ///
    /// # Errors
    ///
    /// If a setting is bad or unsafe, or the ledger or the address cannot be had.
    pub async fn bind(config: &Config, host: &dyn Host) -> Result<Self> {
        let cannot_listen = |error| invalid(format!("cannot listen on {}: {error}", config.listen));
        // Settings that would be unsafe on this address are refused before it is taken.
        crate::team::Site::new(config, config.listen)?;
        let listener = TcpListener::bind(config.listen).map_err(cannot_listen)?;
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        let team = Arc::new(Team::new(config, listener.local_addr().map_err(cannot_listen)?, host)?);
        let mut tls = None;
        if let Some(files) = &config.tls {
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
            let loaded = RustlsConfig::from_pem_file(host.path(&files.certificate), host.path(&files.key)).await;
            tls =
                Some(loaded.map_err(|error| invalid(format!("cannot load `tls.certificate` and `tls.key`: {error}")))?);
        }
        start_logging(config.log.as_deref().unwrap_or("info"))?;
        team.ledger.open().await?;
        Ok(Self { listener, tls, team })
    }

    /// Where it can be reached.
    pub fn url(&self) -> String {
        self.team.site.link("")
    }

    /// A link that signs in whoever holds it, as one of the users that have a token.
    ///
    /// # Errors
    ///
    /// If there is no such user.
    pub fn sign_in_link(&self, user: &str) -> Result<String> {
        let proof = self.team.directory.proof_of(user).ok_or_else(|| invalid(format!("there is no user `{user}`")))?;
        Ok(self.team.site.link(&format!("/signin?link={}", self.team.sessions.sign(Purpose::Link, &proof)?)))
    }

    /// Serves until `stop` ends. It then takes no new request, lets the running ones finish, and closes its databases.
    ///
    /// # Errors
    ///
    /// If the system stops giving it connections.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { listener, tls, team } = self;
        let (handle, routes) = (Handle::new(), routes(&team).into_make_service());
        let failed = |error| invalid(format!("the server failed: {error}"));
        let mut server = axum_server::from_tcp(listener).map_err(failed)?.handle(handle.clone());
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
        let serving = async {
            match tls {
                Some(tls) => server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(routes).await,
                None => server.acceptor(NoDelayAcceptor).serve(routes).await,
            }
        };
        let draining = async {
            stop.await;
            tracing::info!("stopping once the running calls have ended");
            team.draining.send_replace(true);
            handle.graceful_shutdown(Some(DRAIN_TIME));
            std::future::pending().await
        };
        tracing::info!(url = team.site.link(""), "listening");
        let served = tokio::select! {
            served = serving => served,
            never = draining => never,
        };
        let _ = tokio::time::timeout(CLOSING_TIME, team.close()).await;
        served.map_err(failed)
    }
}

/// Only this crate logs, since the libraries under it would write out queries and rows.
fn start_logging(level: &str) -> Result<()> {
    let level: LevelFilter = level.parse().map_err(|_| invalid("`log` is one of off, error, warn, info and debug"))?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let _ =
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("sandal_server", level)).try_init();
    Ok(())
}

fn routes(team: &Arc<Team>) -> Router {
    let endpoint = mcp::Endpoint::new(team);
    let mcp = async move |Extension(caller): Extension<Caller>, parts: Parts, body: Bytes| {
        endpoint.answer(caller, parts, body).await
    };
    let for_callers = Router::new()
        .route("/mcp", any(mcp))
        .route("/metrics", get(metrics))
        .nest("/api", api::routes())
        .merge(page::routes())
        .fallback(page::not_found)
        .layer(from_fn_with_state(Arc::clone(team), gate::admit));
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/.well-known/oauth-protected-resource", get(protected_resource))
        .route("/.well-known/oauth-protected-resource/mcp", get(protected_resource))
        .merge(page::sign_in_routes().layer(from_fn_with_state(Arc::clone(team), gate::admit_anyone)))
        .merge(for_callers)
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(Arc::clone(team), gate::check_site))
        .with_state(Arc::clone(team))
}

async fn metrics(State(team): State<Arc<Team>>, Extension(caller): Extension<Caller>) -> impl IntoResponse {
    let pending = LedgerFilter { state: Some(WriteState::Pending), tenant: caller.tenant, ..LedgerFilter::default() };
    let text = team.metrics.render(team.ledger.count(&pending).await.ok());
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

/// RFC 9728, from which an MCP client learns where to get a token.
async fn protected_resource(State(team): State<Arc<Team>>) -> impl IntoResponse {
    let provider = team.directory.provider.as_ref();
    let audience = provider.map(|provider| provider.audience()).filter(|audience| audience.starts_with("http"));
    Json(serde_json::json!({
        "resource": audience.map_or_else(|| team.site.link("/mcp"), str::to_owned),
        "resource_name": "Sandal",
        "authorization_servers": Vec::from_iter(provider.map(|provider| provider.issuer())),
        "bearer_methods_supported": ["header"],
    }))
}
