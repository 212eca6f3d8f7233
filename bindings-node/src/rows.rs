//! Rows as a tape for `ts/rows.ts`, from which V8 builds them several times faster than it parses JSON.

use napi::bindgen_prelude::{Buffer, Float64Array, Utf16String};
use sandal_adapters::bson::{Bson, DateTime, Document, RawBsonRef, RawDocument, doc};
use sandal_adapters::{Cell, Row, Rows};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// A `Date` is at most this many milliseconds from 1970.
const MAX_DATE: u64 = 8_640_000_000_000_000;

/// The `Kind` of `ts/rows.ts`. From `Text` on, a cell's number is the length of its text.
#[derive(Clone, Copy)]
enum Kind {
    Null,
    Bool,
    Number,
    Instant,
    /// The instant that follows has this many microseconds more, which a `Date` cannot hold.
    Microseconds,
    List,
    Text,
    BigInt,
    Json,
    Bytes,
}

/// SQL rows as one list of lists, or MongoDB's documents one after another.
#[derive(Default)]
pub struct Tape {
    /// A kind and a number for each cell.
    cells: Vec<f64>,
    /// The texts, end to end. Those that are not ASCII stand apart, with negative lengths, since they take twice the room.
    ascii: String,
    wide: Vec<u16>,
    documents: Vec<u8>,
}

impl Tape {
    pub fn of(rows: &Rows) -> Self {
        let cells = Vec::with_capacity(2 + 2 * rows.len() * (1 + rows.columns().len()));
        let mut tape = Self { cells, ..Self::default() };
        tape.push(Kind::List, rows.len() as f64);
        for row in rows.iter() {
            match row.document() {
                Some(document) => tape.document(document),
                None => tape.list(row),
            }
        }
        tape
    }

    /// The `Tape` of `ts/rows.ts`.
    pub fn into_parts(self) -> (Float64Array, String, Utf16String, Option<Buffer>) {
        let documents = (!self.documents.is_empty()).then(|| self.documents.into());
        (self.cells.into(), self.ascii, self.wide.into(), documents)
    }

    /// The `bson` package would make an invalid `Date` of a far date, so such a date goes as its Extended JSON.
    fn document(&mut self, document: &RawDocument) {
        if has_far_date(RawBsonRef::Document(document))
            && let Ok(owned) = Document::try_from(document)
            && let Bson::Document(spelt) = with_far_dates_spelt(owned.into())
            && let Ok(bytes) = spelt.to_vec()
        {
            return self.documents.extend(bytes);
        }
        self.documents.extend_from_slice(document.as_bytes());
    }

    fn list(&mut self, cells: Row<'_>) {
        self.push(Kind::List, cells.len() as f64);
        cells.iter().for_each(|cell| self.cell(cell));
    }

    fn cell(&mut self, cell: Cell<'_>) {
        match cell {
            Cell::Null | Cell::Document(_) => self.push(Kind::Null, 0.0),
            Cell::Bool(value) => self.push(Kind::Bool, value.into()),
            Cell::Int(value) if value.unsigned_abs() <= MAX_SAFE_INTEGER => self.push(Kind::Number, value as f64),
            Cell::Int(_) | Cell::UInt(_) => self.text(Kind::BigInt, &cell.to_string()),
            Cell::Float(value) => self.push(Kind::Number, value),
            // An old local time can have seconds in its offset. It then stays text.
            Cell::TimestampTz(text) if let Some((milliseconds, microseconds)) = instant(text) => {
                if microseconds > 0 {
                    self.push(Kind::Microseconds, microseconds.into());
                }
                self.push(Kind::Instant, milliseconds as f64);
            }
            Cell::Json(text) => self.text(Kind::Json, text),
            Cell::Bytes(bytes) => self.text(Kind::Bytes, &hex::encode(bytes)),
            Cell::Array(elements) => self.list(elements),
            _ => self.text(Kind::Text, cell.as_str().unwrap_or_default()),
        }
    }

    fn text(&mut self, kind: Kind, text: &str) {
        if text.is_ascii() {
            self.ascii += text;
            return self.push(kind, text.len() as f64);
        }
        let start = self.wide.len();
        self.wide.extend(text.encode_utf16());
        self.push(kind, -((self.wide.len() - start) as f64));
    }

    fn push(&mut self, kind: Kind, number: f64) {
        self.cells.extend([f64::from(kind as u8), number]);
    }
}

/// The milliseconds since 1970, and the microseconds after them.
fn instant(timestamp: &str) -> Option<(i64, u16)> {
    let milliseconds = |text: &str| DateTime::parse_rfc3339_str(text).ok().map(DateTime::timestamp_millis);
    let Some((seconds, rest)) = timestamp.split_once('.') else { return Some((milliseconds(timestamp)?, 0)) };
    let (fraction, zone) = rest.split_at_checked(rest.find(['+', '-', 'Z'])?)?;
    // The fraction is added here, since `bson` would round an earlier time up towards 1970.
    let microseconds = (fraction.parse::<u64>().ok()? * 1_000_000 / 10_u64.checked_pow(fraction.len() as u32)?) as i64;
    Some((milliseconds(&[seconds, zone].concat())? + microseconds / 1000, (microseconds % 1000) as u16))
}

fn is_far(date: DateTime) -> bool {
    date.timestamp_millis().unsigned_abs() > MAX_DATE
}

fn has_far_date(value: RawBsonRef<'_>) -> bool {
    match value {
        RawBsonRef::DateTime(date) => is_far(date),
        RawBsonRef::Document(fields) => fields.into_iter().map_while(Result::ok).any(|(_, value)| has_far_date(value)),
        RawBsonRef::Array(elements) => elements.into_iter().map_while(Result::ok).any(has_far_date),
        _ => false,
    }
}

fn with_far_dates_spelt(value: Bson) -> Bson {
    match value {
        Bson::DateTime(date) if is_far(date) => {
            doc! { "$date": { "$numberLong": date.timestamp_millis().to_string() } }.into()
        }
        Bson::Document(fields) => {
            Bson::Document(fields.into_iter().map(|(key, value)| (key, with_far_dates_spelt(value))).collect())
        }
        Bson::Array(elements) => Bson::Array(elements.into_iter().map(with_far_dates_spelt).collect()),
        other => other,
    }
}
