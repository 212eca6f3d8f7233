//! MCP for the one client on standard input and output, whose own person is asked about each write.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use sandal_adapters::{Context, Reply, ToolStep, Toolkit};

use super::message::RawArguments;
use super::stdio::Outbox;
use super::{approval, tools};

/// The name of the one input that a pending write asks for.
const APPROVAL: &str = "approval";

/// A write whose rows keep changing is parked after this many forms.
const MOST_FORMS: usize = 3;

type Request = RequestContext<RoleServer>;

pub struct Handler {
    toolkit: Arc<Toolkit>,
    outbox: Arc<Outbox>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        tools::server_info()
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Request) -> Result<ListToolsResult, ErrorData> {
        Ok(tools::list(&self.toolkit))
    }

    /// Cancelling the request drops the call, which cancels its query on the server.
    async fn call_tool(&self, call: CallToolRequestParams, request: Request) -> Result<CallToolResponse, ErrorData> {
        let answered = request.ct.run_until_cancelled(Box::pin(self.answer(call, &request))).await;
        answered.unwrap_or_else(|| Err(ErrorData::internal_error("the request was cancelled", None)))
    }
}

impl Handler {
    pub fn on_stdio(toolkit: Arc<Toolkit>, outbox: Arc<Outbox>) -> Self {
        Self { toolkit, outbox }
    }

    async fn answer(&self, call: CallToolRequestParams, request: &Request) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.extensions.get::<RawArguments>().map_or("{}", |arguments| &arguments.0);
        let turn = self.outbox.turn().await;
        let step = match &call.request_state {
            Some(token) => {
                let response = call.input_responses.and_then(|mut responses| responses.remove(APPROVAL));
                let result = response.and_then(|response| serde_json::from_value(response).ok());
                let reply = result.map_or(Reply::Cancelled, |result| approval::reply(result, approver(request)));
                Box::pin(self.toolkit.reply_to_call(&call.name, arguments, token, reply)).await
            }
            None => {
                let context = Context { client: request.client_info().map(|client| client.name), ..Context::default() };
                self.toolkit.call_json(&call.name, arguments, context).await
            }
        };
        // Waiting for a person must not hold up other calls.
        drop(turn);
        match step {
            ToolStep::Done(output) => Ok(tools::result(output.json, output.is_error).into()),
            pending => Box::pin(self.ask(pending, request)).await,
        }
    }

    /// From protocol 2026-07-28 the form is the call's result, and the client calls again with the reply. Before it,
    /// the form is a request to the client within the call. A write that goes stale brings a new form.
    async fn ask(&self, mut step: ToolStep, request: &Request) -> Result<CallToolResponse, ErrorData> {
        let elicitation = request.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let can_ask = elicitation.is_some_and(|elicitation| elicitation.supports_form());
        let calls_again = request
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let mut forms = 0;
        loop {
            let pending = match step {
                ToolStep::Done(output) => return Ok(tools::result(output.json, output.is_error).into()),
                ToolStep::Pending(pending) => pending,
            };
            let reply = if !can_ask || forms == MOST_FORMS {
                Reply::Later
            } else if calls_again {
                let form = InputRequest::Elicitation(ElicitRequest::new(approval::form(&pending)?));
                return Ok(
                    InputRequiredResult::new(Some([(APPROVAL.to_owned(), form)].into()), Some(pending.token)).into()
                );
            } else {
                forms += 1;
                let result = request.peer.create_elicitation(approval::form(&pending)?).await;
                result.map_or(Reply::Cancelled, |result| approval::reply(result, approver(request)))
            };
            step = self.toolkit.reply(&pending.token, reply).await;
        }
    }
}

/// MCP does not name the person, so the audit log gets the client through which they answered.
fn approver(request: &Request) -> String {
    format!("the user of {}", request.client_info().map_or_else(|| "an MCP client".to_owned(), |client| client.name))
}
