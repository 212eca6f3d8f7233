//! Encodes statements and their parameters, so that several go to the server in one write.

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use postgres_types::{Kind, Type};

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

    /// Asks for the types of the parameters and columns of `text`, without running it.
    pub fn describe(&mut self, text: &str, params: &[Value]) -> Result<()> {
        self.parse(text, params)?;
        frontend::describe(b'S', "", &mut self.0).map_err(unsendable)
    }

    /// Has the session keep a statement, in place of any of that name.
    pub fn prepare(&mut self, name: &str, text: &str) -> Result<()> {
        frontend::close(b'S', name, &mut self.0).map_err(unsendable)?;
        frontend::parse(name, text, [], &mut self.0).map_err(unsendable)
    }

    pub fn run_prepared(&mut self, name: &str, params: &[Value]) -> Result<()> {
        self.bind_values(name, params)?;
        frontend::execute("", 0, &mut self.0).map_err(unsendable)
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    fn parse(&mut self, text: &str, params: &[Value]) -> Result<()> {
        let types = params.iter().map(|param| declared_type(param).map_or(0, |known| known.oid()));
        frontend::parse("", text, types, &mut self.0).map_err(unsendable)
    }

    fn bind(&mut self, text: &str, params: &[Value]) -> Result<()> {
        self.parse(text, params)?;
        self.bind_values("", params)
    }

    fn bind_values(&mut self, statement: &str, params: &[Value]) -> Result<()> {
        let encode = |param: &Value, out: &mut BytesMut| {
            let Some(text) = text_of(param) else { return Ok(IsNull::Yes) };
            out.extend_from_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind("", statement, [], params, encode, [], &mut self.0)
            .map_err(|_| Error::argument("the parameters are too many or too large to send"))
    }
}

fn unsendable(error: std::io::Error) -> Error {
    Error::argument(format!("the statement cannot be sent: {error}"))
}

/// The type that a parameter is sent as. Without one, the server converts it as it would a quoted literal.
pub(super) fn declared_type(value: &Value) -> Option<Type> {
    let has_zone = |time: &str| time.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-', 'Z', 'z']));
    Some(match value {
        Value::Null | Value::Text(_) | Value::Json(_) => return None,
        Value::Array(items) => return array_type(items),
        Value::Bool(_) => Type::BOOL,
        Value::Int(number) if i32::try_from(*number).is_ok() => Type::INT4,
        Value::Int(_) => Type::INT8,
        Value::Float(_) => Type::FLOAT8,
        Value::Decimal(_) => Type::NUMERIC,
        Value::Timestamp(text) if has_zone(text) => Type::TIMESTAMPTZ,
        Value::Timestamp(_) => Type::TIMESTAMP,
        Value::Date(_) => Type::DATE,
        Value::Time(text) if has_zone(text) => Type::TIMETZ,
        Value::Time(_) => Type::TIME,
        Value::Interval(_) => Type::INTERVAL,
        Value::Uuid(_) => Type::UUID,
        Value::Bytes(_) => Type::BYTEA,
    })
}

/// A list of numbers, dates or the like is an array of their type.
fn array_type(items: &[Value]) -> Option<Type> {
    const ARRAYS: [Type; 9] = [
        Type::BOOL_ARRAY,
        Type::INT4_ARRAY,
        Type::INT8_ARRAY,
        Type::FLOAT8_ARRAY,
        Type::NUMERIC_ARRAY,
        Type::DATE_ARRAY,
        Type::TIMESTAMP_ARRAY,
        Type::TIMESTAMPTZ_ARRAY,
        Type::UUID_ARRAY,
    ];
    let is_integer = |kind: &Type| [Type::INT4, Type::INT8].contains(kind);
    let mut kinds = items.iter().filter(|item| **item != Value::Null).map(declared_type);
    let first = kinds.next()??;
    let element = kinds.try_fold(first, |so_far, kind| match kind? {
        kind if kind == so_far => Some(kind),
        kind => (is_integer(&kind) && is_integer(&so_far)).then_some(Type::INT8),
    })?;
    ARRAYS.into_iter().find(|array| *array.kind() == Kind::Array(element.clone()))
}

pub(super) fn text_of(value: &Value) -> Option<String> {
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
