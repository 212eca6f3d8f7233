//! Rows as JSON for `ts/rows.ts`. A value that JSON lacks is an object whose one key names its type.

use sandal_adapters::bson::DateTime;
use sandal_adapters::{Cell, Row, Rows};
use serde::{Serialize, Serializer};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// The SQL rows, and the positions of the columns that hold instants. In those, an instant is a bare number of
/// milliseconds, which V8 reads several times faster than an object or a date's text.
pub fn table(rows: &Rows) -> (impl Serialize, Vec<usize>) {
    let holds_instants = |at: usize| {
        let mut cells = rows.iter().filter_map(|row| row.get(at)).filter(|cell| *cell != Cell::Null).peekable();
        cells.peek().is_some() && cells.all(|cell| matches!(cell, Cell::TimestampTz(_)))
    };
    let instants: Vec<bool> = (0..rows.columns().len()).map(holds_instants).collect();
    let positions = instants.iter().enumerate().filter_map(|(at, holds)| holds.then_some(at)).collect();
    (Table { rows, instants }, positions)
}

struct Table<'a> {
    rows: &'a Rows,
    instants: Vec<bool>,
}

struct Tagged<T>(T);

impl Serialize for Table<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rows = self.rows.iter().filter(|row| row.document().is_none());
        serializer.collect_seq(rows.map(|row| Tagged((row, self.instants.as_slice()))))
    }
}

impl Serialize for Tagged<(Row<'_>, &[bool])> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (row, instants) = self.0;
        serializer.collect_seq(row.iter().zip(instants).map(|(cell, bare)| match cell {
            Cell::TimestampTz(text) if *bare => Tagged(milliseconds(text).map_or(Cell::Text(text), Cell::Int)),
            _ => Tagged(cell),
        }))
    }
}

/// An old local time can have seconds in its offset. It then stays text.
fn milliseconds(instant: &str) -> Option<i64> {
    DateTime::parse_rfc3339_str(instant).ok().map(DateTime::timestamp_millis)
}

impl Serialize for Tagged<Cell<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Cell::Int(value) if value.unsigned_abs() > MAX_SAFE_INTEGER => serializer.collect_map([("bigint", self.0)]),
            Cell::UInt(_) => serializer.collect_map([("bigint", self.0)]),
            Cell::Float(value) if !value.is_finite() => serializer.collect_map([("number", self.0)]),
            Cell::TimestampTz(text) if let Some(time) = milliseconds(text) => {
                serializer.collect_map([("instant", time)])
            }
            Cell::Json(text) => serializer.collect_map([("json", text)]),
            Cell::Bytes(bytes) => serializer.collect_map([("bytes", hex::encode(bytes))]),
            Cell::Array(elements) => serializer.collect_seq(elements.iter().map(Tagged)),
            plain => plain.serialize(serializer),
        }
    }
}

/// MongoDB's documents, one after another.
pub fn documents(rows: &Rows) -> Vec<u8> {
    rows.iter().filter_map(Row::document).map(|document| document.as_bytes()).collect::<Vec<_>>().concat()
}
