//! The two places where a message's JSON is handled as text. Parsing a tool's arguments or its result into rmcp's
//! values would round long numbers, and cost more than the query.

use std::fmt;
use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{RequestId, ServerJsonRpcMessage, ServerResult};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A tool call's arguments, as the client wrote them.
#[derive(Clone)]
pub struct RawArguments(pub Arc<str>);

/// The outer fields of a JSON-RPC message.
#[derive(Default)]
pub struct Envelope<'a> {
    id: Option<&'a RawValue>,
    method: Option<String>,
    params: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    /// Reads as much as it can, so that a message which breaks off is still answered under its id.
    pub fn read(&mut self, message: &'a [u8]) -> Result<(), ErrorData> {
        let mut json = serde_json::Deserializer::from_slice(message);
        let read = json.deserialize_map(&mut *self).and_then(|()| json.end());
        read.map_err(|error| match error.is_data() {
            true => ErrorData::invalid_request("a message must be one JSON-RPC object", None),
            false => ErrorData::parse_error(format!("the message is not JSON: {error}"), None),
        })?;
        if self.id.is_some() && self.method.is_some() && self.id().is_none() {
            return Err(ErrorData::invalid_request("a request's id must be a string or an integer", None));
        }
        Ok(())
    }

    pub fn id(&self) -> Option<RequestId> {
        serde_json::from_str(self.id?.get()).ok()
    }

    pub fn has_method(&self) -> bool {
        self.method.is_some()
    }

    /// For a tool call: the message with empty arguments, and the arguments.
    pub fn without_arguments(&self, message: &[u8]) -> Option<(Vec<u8>, RawArguments)> {
        #[derive(Deserialize)]
        struct Call<'a> {
            #[serde(borrow)]
            arguments: &'a RawValue,
        }
        if self.method.as_deref() != Some("tools/call") {
            return None;
        }
        let arguments = serde_json::from_str::<Call>(self.params?.get()).ok()?.arguments.get();
        let start = arguments.as_ptr().addr().checked_sub(message.as_ptr().addr())?;
        let rest = [message.get(..start)?, b"{}", message.get(start + arguments.len()..)?].concat();
        Some((rest, RawArguments(arguments.into())))
    }
}

impl<'a> Visitor<'a> for &mut Envelope<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "id" => self.id = Some(fields.next_value()?),
                "method" => self.method = Some(fields.next_value()?),
                "params" => self.params = Some(fields.next_value()?),
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// The message as one line, in which a tool's output stands both as text and as structured content.
pub fn encode(message: &ServerJsonRpcMessage) -> serde_json::Result<Vec<u8>> {
    let tool_output = match message {
        ServerJsonRpcMessage::Response(response) => match &response.result {
            ServerResult::CallToolResult(result) => result.content.first().and_then(|content| content.as_text()),
            _ => None,
        },
        _ => None,
    };
    let mut line = Vec::with_capacity(256 + tool_output.map_or(0, |output| output.text.len() * 5 / 2));
    serde_json::to_writer(&mut line, message)?;
    if let Some(output) = tool_output {
        add_structured_content(&mut line, &output.text);
    }
    line.push(b'\n');
    Ok(line)
}

/// Adds `json` as the structured content of a serialised response, whose last field is its result.
pub fn add_structured_content(response: &mut Vec<u8>, json: &str) {
    if response.ends_with(b"}}") {
        response.truncate(response.len() - 2);
        for part in [r#","structuredContent":"#, json, "}}"] {
            response.extend(part.as_bytes());
        }
    }
}
