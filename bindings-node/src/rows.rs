//! Rows as JSON for `ts/rows.ts`. A value that JSON lacks is an object whose one key names its type.

use sandal_adapters::{Cell, Row, Rows};
use serde::{Serialize, Serializer};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub struct Tagged<T>(pub T);

impl Serialize for Tagged<&Rows> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().filter(|row| row.document().is_none()).map(Tagged))
    }
}

impl Serialize for Tagged<Row<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(Tagged))
    }
}

impl Serialize for Tagged<Cell<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Cell::Int(value) if value.unsigned_abs() > MAX_SAFE_INTEGER => serializer.collect_map([("bigint", self.0)]),
            Cell::UInt(_) => serializer.collect_map([("bigint", self.0)]),
            Cell::Float(value) if !value.is_finite() => serializer.collect_map([("number", self.0)]),
            Cell::TimestampTz(text) => serializer.collect_map([("instant", text)]),
            Cell::Json(text) => serializer.collect_map([("json", text)]),
            Cell::Bytes(bytes) => serializer.collect_map([("bytes", hex::encode(bytes))]),
            Cell::Array(elements) => Tagged(elements).serialize(serializer),
            plain => plain.serialize(serializer),
        }
    }
}

/// MongoDB's documents, one after another.
pub fn documents(rows: &Rows) -> Vec<u8> {
    rows.iter().filter_map(Row::document).map(|document| document.as_bytes()).collect::<Vec<_>>().concat()
}
