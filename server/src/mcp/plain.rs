//! Recognises a tool call over HTTP in its everyday form. rmcp starts a service, three tasks and their channels for
//! each request, which costs more than a small query. Any other request, and so every faulty one, is still rmcp's.

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use rmcp::model::{
    CallToolRequestMethod, CallToolResult, JsonRpcVersion2_0, ProtocolVersion, RequestId, RequestMetaObject,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::common::http_header::{HEADER_MCP_METHOD, HEADER_MCP_NAME, HEADER_MCP_PROTOCOL_VERSION};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlainCall<'a> {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    #[serde(borrow)]
    pub params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Params<'a> {
    pub name: &'a str,
    #[serde(borrow)]
    pub arguments: &'a RawValue,
    #[serde(rename = "_meta", default)]
    pub meta: RequestMetaObject,
}

impl<'a> PlainCall<'a> {
    pub fn recognise(request: &Parts, body: &'a [u8]) -> Option<Self> {
        let header = |name| only_value(&request.headers, name);
        let is_usual = request.method == Method::POST
            && header("content-type")? == "application/json"
            && header("accept")? == "application/json, text/event-stream";
        if !is_usual {
            return None;
        }
        let named = header(HEADER_MCP_PROTOCOL_VERSION)?;
        let version = ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == named)?;
        let call: Self = serde_json::from_slice(body).ok()?;
        let Params { name, meta, .. } = &call.params;
        // From this version on, each request says what its client can do, and repeats its purpose in headers.
        let is_consistent = if named >= ProtocolVersion::V_2026_07_28.as_str() {
            meta.protocol_version()? == *version
                && meta.missing_required_keys(version).is_empty()
                && header(HEADER_MCP_METHOD)? == "tools/call"
                && header(HEADER_MCP_NAME)? == *name
        } else {
            meta.protocol_version().is_none()
        };
        is_consistent.then_some(call)
    }

    pub fn answer(self, result: CallToolResult) -> ServerJsonRpcMessage {
        let mut result = ServerResult::CallToolResult(result);
        if self.params.meta.protocol_version().is_none() {
            result.strip_result_type_for_legacy_peer();
        }
        ServerJsonRpcMessage::response(result, self.id)
    }
}

fn only_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (Some(value), None) => value.to_str().ok(),
        _ => None,
    }
}
