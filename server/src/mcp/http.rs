//! MCP over Streamable HTTP. No session is kept, and a write that needs approval is parked for someone else.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::body::{Body, Bytes, to_bytes};
use axum::http::request::Parts;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams, RequestMetaObject, ServerConfig,
    ServerJsonRpcMessage,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use sandal_adapters::{Context, Error, ErrorCode, LedgerFilter, Pending, Reply, ToolOutput, ToolStep, WriteState};

use super::message::{Envelope, RawArguments, add_structured_content, encode};
use super::plain::{Params, PlainCall};
use super::tools;
use crate::identity::Caller;
use crate::team::Team;

#[derive(Clone)]
pub struct Endpoint {
    service: Arc<StreamableHttpService<Handler, NeverSessionManager>>,
    handler: Handler,
}

/// What travels with a request through rmcp to the handler, and back.
struct Exchange {
    caller: Caller,
    arguments: Option<RawArguments>,
    output: OnceLock<String>,
}

impl Endpoint {
    pub fn new(team: &Arc<Team>) -> Self {
        // Host and Origin have been checked by then.
        let config = StreamableHttpServerConfig::default().disable_allowed_hosts().disable_allowed_origins();
        let config = config.with_legacy_session_mode(false).with_json_response(true);
        let (config, handler) = (config.with_max_request_body_bytes(team.limits.body_bytes), Handler(Arc::clone(team)));
        let served = handler.clone();
        Self { service: StreamableHttpService::new(move || Ok(served.clone()), Arc::default(), config).into(), handler }
    }

    /// A client that hangs up drops the call, which cancels its query on the server.
    pub async fn answer(&self, caller: Caller, parts: Parts, body: Bytes) -> Response {
        let Some(call) = PlainCall::recognise(&parts, &body) else {
            return Box::pin(self.answer_through_rmcp(caller, parts, body)).await;
        };
        let Params { name, arguments, meta } = &call.params;
        let output = self.handler.call(name, arguments.get(), meta, &caller).await;
        match encode(&call.answer(tools::result(output.json, output.is_error))) {
            Ok(body) => ([(header::CONTENT_TYPE, "application/json")], body).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    async fn answer_through_rmcp(&self, caller: Caller, mut parts: Parts, body: Bytes) -> Response {
        let mut envelope = Envelope::default();
        if parts.method == axum::http::Method::POST
            && let Err(error) = envelope.read(&body)
        {
            return (StatusCode::BAD_REQUEST, axum::Json(ServerJsonRpcMessage::error(error, envelope.id())))
                .into_response();
        }
        let (rest, arguments) = envelope.without_arguments(&body).unzip();
        let exchange = Arc::new(Exchange { caller, arguments, output: OnceLock::new() });
        parts.extensions.insert(Arc::clone(&exchange));
        let response =
            self.service.handle(Request::from_parts(parts, Body::from(rest.map_or(body, Bytes::from)))).await;
        let Some(output) = exchange.output.get() else { return response.map(Body::new) };
        let (mut parts, body) = response.into_parts();
        let Ok(body) = to_bytes(Body::new(body), usize::MAX).await else {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        };
        let mut body = Vec::from(body);
        add_structured_content(&mut body, output);
        parts.headers.remove(header::CONTENT_LENGTH);
        Response::from_parts(parts, body.into())
    }
}

#[derive(Clone)]
struct Handler(Arc<Team>);

type McpRequest = RequestContext<RoleServer>;

fn exchange(request: &McpRequest) -> Result<&Exchange, ErrorData> {
    let exchange = request.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Arc<Exchange>>());
    exchange.map(Arc::as_ref).ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        tools::server_info()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: McpRequest,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(tools::list(&self.0.workspace(&exchange(&request)?.caller).toolkit))
    }

    async fn call_tool(&self, call: CallToolRequestParams, request: McpRequest) -> Result<CallToolResponse, ErrorData> {
        let exchange = exchange(&request)?;
        let arguments = exchange.arguments.as_ref().map_or("{}", |arguments| &arguments.0);
        let running = self.call(&call.name, arguments, &request.meta, &exchange.caller);
        let Some(output) = request.ct.run_until_cancelled(running).await else {
            return Err(ErrorData::internal_error("the request was cancelled", None));
        };
        Ok(tools::result(exchange.output.get_or_init(|| output.json).clone(), output.is_error).into())
    }
}

impl Handler {
    async fn call(&self, tool: &str, arguments: &str, meta: &RequestMetaObject, caller: &Caller) -> ToolOutput {
        let (start, mut draining) = (Instant::now(), self.0.draining.subscribe());
        let context = Context { client: meta.client_info().map(|client| client.name), ..caller.context() };
        let (output, outcome) = tokio::select! {
            biased;
            done = Box::pin(self.run(tool, arguments, context, caller)) => done,
            // A wait for a person would outlast the time that a stopping server has.
            _ = draining.wait_for(|draining| *draining), if tool == "db_status" => {
                (Error::new(ErrorCode::Connection, "the server is stopping").with_hint("call again").into(), "error")
            }
        };
        self.0.metrics.call(tool, outcome, start.elapsed());
        let Caller { name, trace_id, .. } = caller;
        tracing::debug!(caller = name, tool, outcome, trace_id, took = ?start.elapsed(), "a tool was called");
        output
    }

    /// The output, and a word for how the call ended.
    async fn run(&self, tool: &str, arguments: &str, context: Context, caller: &Caller) -> (ToolOutput, &'static str) {
        let (output, success) = match self.0.workspace(caller).toolkit.call_json(tool, arguments, context).await {
            ToolStep::Done(output) => (output, "ok"),
            ToolStep::Pending(pending) => (Box::pin(self.park(pending, caller)).await, "pending"),
        };
        let outcome = if output.is_error { "error" } else { success };
        (output, outcome)
    }

    async fn park(&self, pending: Pending, caller: &Caller) -> ToolOutput {
        let (team, toolkit) = (&self.0, &self.0.workspace(caller).toolkit);
        let (requester, tenant) = (Some(caller.name.clone()), caller.tenant.clone());
        let theirs = LedgerFilter { requester, tenant, state: Some(WriteState::Pending), ..LedgerFilter::default() };
        let refusal = match team.ledger.count(&theirs).await {
            Ok(waiting) if waiting < team.limits.pending_writes => {
                let output = toolkit.resume(&pending.token, Reply::Later).await;
                if !output.is_error {
                    team.announce(&pending.preview, &pending.connection);
                }
                return output;
            }
            Ok(waiting) => {
                let message =
                    format!("{waiting} of your writes wait already, which is the server's `limits.pending_writes`");
                Error::new(ErrorCode::Blocked, message).with_hint("wait until a person has answered some of them")
            }
            Err(error) => error,
        };
        toolkit.resume(&pending.token, Reply::Cancelled).await;
        refusal.into()
    }
}
