//! Encodes statements and their parameters, so that several go to the server in one write.

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use tokio_postgres::types::Type;

use crate::{Error, Result, Value};

/// Unnamed statements in the extended protocol. The server takes only one statement for each, and after an error it
/// skips the rest of the batch.
#[derive(Clone, Default)]
pub(super) struct Batch(pub BytesMut);

impl Batch {
    /// Adds a statement whose result is ignored.
    pub fn run(&mut self, text: &str, params: &[Value]) -> Result<()> {
        self.bind(text, params)?;
        frontend::execute("", 0, &mut self.0).map_err(unsendable)
    }

    /// Adds the one statement whose result is kept. It has no row limit here, which would rule out parallel plans.
    pub fn fetch(&mut self, text: &str, params: &[Value]) -> Result<()> {
        self.bind(text, params)?;
        frontend::describe(b'P', "", &mut self.0).map_err(unsendable)?;
        frontend::execute("", 0, &mut self.0).map_err(unsendable)
    }

    /// Asks for the types that the server infers for the parameters of `text`, without running it.
    pub fn infer(&mut self, text: &str) -> Result<()> {
        frontend::parse("", text, [], &mut self.0).map_err(unsendable)?;
        frontend::describe(b'S', "", &mut self.0).map_err(unsendable)
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    /// Parameters go as untyped text, which the server converts as it would a quoted literal.
    fn bind(&mut self, text: &str, params: &[Value]) -> Result<()> {
        let types = params.iter().map(|param| if matches!(param, Value::Bytes(_)) { Type::BYTEA.oid() } else { 0 });
        frontend::parse("", text, types, &mut self.0).map_err(unsendable)?;
        let encode = |param: &Value, out: &mut BytesMut| {
            let Some(text) = text_of(param) else { return Ok(IsNull::Yes) };
            out.extend_from_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind("", "", [], params, encode, [], &mut self.0)
            .map_err(|_| Error::argument("the parameters are too many or too large to send"))
    }
}

fn unsendable(error: std::io::Error) -> Error {
    Error::argument(format!("the statement cannot be sent: {error}"))
}

fn text_of(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        // A whole double such as 7.0 prints as `7`, which an integer column takes too.
        Value::Float(number) if number.is_finite() => number.to_string(),
        Value::Json(json) => json.to_string(),
        Value::Array(items) => {
            let element = |item: &Value| match (item, text_of(item)) {
                (_, None) => "NULL".to_owned(),
                (Value::Array(_), Some(nested)) => nested,
                (_, Some(text)) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            };
            format!("{{{}}}", items.iter().map(element).collect::<Vec<_>>().join(","))
        }
        other => match other.to_json() {
            serde_json::Value::String(text) => text,
            scalar => scalar.to_string(),
        },
    })
}

/// Whether some parameter is written one way for an array and another way for JSON.
pub(super) fn depends_on_types(params: &[Value]) -> bool {
    params.iter().any(|param| matches!(param, Value::Array(_)))
}

/// `params`, with each array that the server wants as JSON turned into JSON.
pub(super) fn for_types(params: &[Value], types: &[u32]) -> Vec<Value> {
    let is_json = |index| types.get(index).is_some_and(|oid| [Type::JSON.oid(), Type::JSONB.oid()].contains(oid));
    let convert = |(index, param): (usize, &Value)| match param {
        Value::Array(_) if is_json(index) => Value::Json(param.to_json()),
        _ => param.clone(),
    };
    params.iter().enumerate().map(convert).collect()
}
