//! The JSON and text forms of rows.

use std::fmt;

use bson::{Bson, RawBsonRef, RawDocument};
use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::value::RawValue;

use super::{Cell, Row, Rows};

/// The largest integer that every JSON reader keeps exact.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// The years 1970 to 9999 in milliseconds. `bson` would clamp a later date to the end of them.
const RELAXED_DATES: std::ops::Range<i64> = 0..253_402_300_800_000;

/// Bytes as PostgreSQL prints them.
pub(crate) struct Hex<'a>(pub &'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\\x{}", hex::encode(self.0))
    }
}

pub(crate) fn non_finite_name(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.document() {
            Some(document) => relaxed_document(document, serializer),
            None => serializer.collect_seq(self.iter()),
        }
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Int(value) if value.unsigned_abs() <= MAX_SAFE_INTEGER => serializer.serialize_i64(value),
            Self::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            Self::Array(elements) => elements.serialize(serializer),
            Self::Document(document) => relaxed_document(document, serializer),
            Self::Json(text) => embedded_json(text, serializer),
            _ => match self.as_str() {
                Some(text) => serializer.serialize_str(text),
                None => serializer.collect_str(self),
            },
        }
    }
}

/// Embeds the server's own text, so that long numbers and repeated keys survive.
fn embedded_json<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    // Valid JSON has line breaks only between tokens, and an answer must stay on one line.
    let line = text.contains(['\n', '\r']).then(|| text.replace(['\n', '\r'], " "));
    match serde_json::from_str::<&RawValue>(line.as_deref().unwrap_or(text)) {
        Ok(json) => json.serialize(serializer),
        Err(_) => serializer.serialize_str(text),
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) if !value.is_finite() => f.write_str(non_finite_name(value)),
            Self::Bytes(bytes) => Hex(bytes).fmt(f),
            Self::Float(_) | Self::Array(_) | Self::Document(_) => {
                f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
            }
            _ => f.write_str(self.as_str().unwrap_or_default()),
        }
    }
}

fn relaxed_document<S: Serializer>(document: &RawDocument, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    for field in document {
        let (key, value) = field.map_err(S::Error::custom)?;
        map.serialize_entry(key.as_str(), &Relaxed(value))?;
    }
    map.end()
}

/// Relaxed Extended JSON straight from the wire bytes, except that long integers keep `$numberLong`.
struct Relaxed<'a>(RawBsonRef<'a>);

impl Serialize for Relaxed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            RawBsonRef::Null => serializer.serialize_unit(),
            RawBsonRef::Boolean(value) => serializer.serialize_bool(value),
            RawBsonRef::String(text) => serializer.serialize_str(text),
            RawBsonRef::Int32(value) => serializer.serialize_i32(value),
            RawBsonRef::Int64(value) if value.unsigned_abs() <= MAX_SAFE_INTEGER => serializer.serialize_i64(value),
            RawBsonRef::Int64(value) => serializer.collect_map([("$numberLong", value.to_string())]),
            RawBsonRef::Double(value) if value.is_finite() => serializer.serialize_f64(value),
            RawBsonRef::ObjectId(id) => serializer.collect_map([("$oid", id.to_hex())]),
            RawBsonRef::DateTime(date) if !RELAXED_DATES.contains(&date.timestamp_millis()) => {
                Bson::DateTime(date).into_canonical_extjson().serialize(serializer)
            }
            RawBsonRef::Document(document) => relaxed_document(document, serializer),
            RawBsonRef::Array(array) => {
                let mut elements = serializer.serialize_seq(None)?;
                for element in array {
                    elements.serialize_element(&Relaxed(element.map_err(S::Error::custom)?))?;
                }
                elements.end()
            }
            other => Bson::try_from(other).map_err(S::Error::custom)?.into_relaxed_extjson().serialize(serializer),
        }
    }
}
