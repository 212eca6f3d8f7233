//! One stored value, exact, and the SQL that writes it back.

use std::fmt::Write;

use sandal_core::Dialect;
use sandal_core::catalog::Column;
use smallvec::SmallVec;

use super::text::{SharedText, Text};
use crate::rows::{Caps, RowsBuilder, Slot, TextKind, non_finite_name};
use crate::{Cell, Row, Rows};

/// A [`Cell`] that owns its value.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Datum {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    /// Its bits, so that `-0` and `NaN` are equal to themselves alone.
    Float(u64),
    Text(TextKind, Text),
    Bytes(Vec<u8>),
    Array(Vec<Datum>),
}

impl From<Cell<'_>> for Datum {
    fn from(cell: Cell<'_>) -> Self {
        Self::new(cell, None)
    }
}

impl Datum {
    #[inline]
    pub fn new(cell: Cell<'_>, shared: Option<&SharedText<'_>>) -> Self {
        let text = |kind, text: &str| Self::Text(kind, shared.map_or_else(|| text.into(), |shared| shared.part(text)));
        match cell {
            Cell::Null | Cell::Document(_) => Self::Null,
            Cell::Bool(value) => Self::Bool(value),
            Cell::Int(value) => Self::Int(value),
            Cell::UInt(value) => Self::UInt(value),
            Cell::Float(value) => Self::Float(value.to_bits()),
            Cell::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Cell::Array(elements) => Self::Array(data(elements)),
            Cell::Decimal(value) => text(TextKind::Decimal, value),
            Cell::Text(value) => text(TextKind::Text, value),
            Cell::Json(value) => text(TextKind::Json, value),
            Cell::Date(value) => text(TextKind::Date, value),
            Cell::Time(value) => text(TextKind::Time, value),
            Cell::Timestamp(value) => text(TextKind::Timestamp, value),
            Cell::TimestampTz(value) => text(TextKind::TimestampTz, value),
            Cell::Uuid(value) => text(TextKind::Uuid, value),
        }
    }
}

pub(super) fn data(row: Row<'_>) -> Vec<Datum> {
    row.iter().map(Datum::from).collect()
}

/// Bytes that are equal for equal values, whatever the session's time zone. Those of most keys need no allocation.
pub(super) type Identity = SmallVec<[u8; 64]>;

pub(super) fn identity<'a>(values: impl IntoIterator<Item = &'a Datum>) -> Identity {
    let mut bytes = Identity::new();
    values.into_iter().for_each(|value| value.identify(&mut bytes));
    bytes
}

/// The identity of the values that a row has in some columns.
pub(super) fn identity_at(values: &[Datum], columns: &[usize]) -> Identity {
    identity(columns.iter().filter_map(|column| values.get(*column)))
}

impl Datum {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(TextKind::TimestampTz, _), Self::Text(..)) | (Self::Array(_), Self::Array(_)) => {
                identity([self]) == identity([other])
            }
            (Self::Text(_, own), Self::Text(_, other)) => own == other,
            _ => self == other,
        }
    }

    fn identify(&self, into: &mut Identity) {
        let mut put = |tag: u8, bytes: &[u8]| {
            let [a, b, c, d] = (bytes.len() as u32).to_be_bytes();
            into.extend_from_slice(&[tag, a, b, c, d]);
            into.extend_from_slice(bytes);
        };
        match self {
            Self::Null => put(b'n', &[]),
            Self::Bool(value) => put(b'b', &[u8::from(*value)]),
            Self::Int(value) => put(b'i', &value.to_be_bytes()),
            Self::UInt(value) => put(b'u', &value.to_be_bytes()),
            Self::Float(bits) => put(b'f', &bits.to_be_bytes()),
            Self::Text(TextKind::TimestampTz, text) => put(b't', instant(text).as_deref().unwrap_or(text).as_bytes()),
            Self::Text(_, text) => put(b't', text.as_bytes()),
            Self::Bytes(bytes) => put(b'x', bytes),
            Self::Array(elements) => put(b'a', &identity(elements)),
        }
    }

    pub fn slot(&self, rows: &mut RowsBuilder) -> Slot {
        match self {
            Self::Null => Slot::Null,
            Self::Bool(value) => Slot::Bool(*value),
            Self::Int(value) => Slot::Int(*value),
            Self::UInt(value) => Slot::UInt(*value),
            Self::Float(bits) => Slot::Float(f64::from_bits(*bits)),
            Self::Text(kind, text) => rows.text(*kind, text),
            Self::Bytes(bytes) => rows.bytes(bytes),
            Self::Array(elements) => {
                let slots: Vec<_> = elements.iter().map(|element| element.slot(rows)).collect();
                rows.array(&slots)
            }
        }
    }

    /// Lends the value as a cell.
    pub fn with_cell<T>(&self, with: impl FnOnce(Cell<'_>) -> T) -> T {
        let mut rows = RowsBuilder::new(Caps::NONE);
        let slot = self.slot(&mut rows);
        rows.push(slot);
        rows.end_row();
        let rows: Rows = rows.finish();
        with(rows.get(0).and_then(|row| row.get(0)).unwrap_or(Cell::Null))
    }

    /// SQL for the value, as one of `column`. It reads the same under every setting, and stays a value whatever it holds.
    pub fn literal(&self, dialect: Dialect, column: &Column) -> String {
        match (dialect, self) {
            (Dialect::Postgres, Self::Null) => format!("NULL::{}", column.type_name),
            (Dialect::Postgres, _) => format!("{}::{}", postgres_string(&self.postgres_text(column)), column.type_name),
            (_, Self::Null | Self::Array(_)) => "NULL".into(),
            (_, Self::Bool(value)) => u8::from(*value).to_string(),
            (_, Self::Int(value)) => value.to_string(),
            (_, Self::UInt(value)) => value.to_string(),
            (Dialect::Sqlite, Self::Float(bits)) => sqlite_float(f64::from_bits(*bits)),
            (_, Self::Float(bits)) => format!("{:e}", f64::from_bits(*bits)),
            // In a column of text, bytes that are not UTF-8 were text before they were read.
            (Dialect::Sqlite, Self::Bytes(bytes))
                if has_text_affinity(column) && std::str::from_utf8(bytes).is_err() =>
            {
                format!("CAST(X'{}' AS TEXT)", hex::encode(bytes))
            }
            (_, Self::Bytes(bytes)) => format!("X'{}'", hex::encode(bytes)),
            (Dialect::Sqlite, Self::Text(_, text)) => {
                let parts: Vec<_> = text.split('\0').map(|part| format!("'{}'", part.replace('\'', "''"))).collect();
                format!("({})", parts.join(" || char(0) || "))
            }
            (_, Self::Text(_, text)) if column.type_name == "json" => super::json::mysql_literal(text),
            // As a string, it would be compared as a double.
            (_, Self::Text(TextKind::Decimal, text)) if text.bytes().all(|byte| b"0123456789.-".contains(&byte)) => {
                text.to_string()
            }
            (_, Self::Text(_, text))
                if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -:._@+".contains(&byte)) =>
            {
                format!("'{text}'")
            }
            (_, Self::Text(_, text)) => mysql_string(text),
        }
    }

    /// The text that PostgreSQL reads as this value.
    fn postgres_text(&self, column: &Column) -> String {
        match self {
            Self::Null => "NULL".into(),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::UInt(value) => value.to_string(),
            Self::Float(bits) if f64::from_bits(*bits).is_finite() => format!("{:e}", f64::from_bits(*bits)),
            Self::Float(bits) => non_finite_name(f64::from_bits(*bits)).into(),
            Self::Text(_, text) => text.to_string(),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
            Self::Array(elements) => postgres_array(elements, column),
        }
    }
}

/// The text of an array whose elements are values of `column`, or of its arrays.
pub(super) fn postgres_array<'a>(elements: impl IntoIterator<Item = &'a Datum>, column: &Column) -> String {
    let delimiter = if column.type_name.starts_with("box") { ';' } else { ',' };
    let mut text = String::from("{");
    for element in elements {
        if text.len() > 1 {
            text.push(delimiter);
        }
        let _ = match element {
            Datum::Int(number) => write!(text, "{number}"),
            Datum::Null | Datum::Array(_) => write!(text, "{}", element.postgres_text(column)),
            _ => write!(text, "\"{}\"", element.postgres_text(column).replace('\\', "\\\\").replace('"', "\\\"")),
        };
    }
    text + "}"
}

pub(super) fn postgres_string(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub(super) fn mysql_string(text: &str) -> String {
    format!("_utf8mb4 X'{}'", hex::encode(text))
}

pub(super) fn has_text_affinity(column: &Column) -> bool {
    !column.type_name.contains("int") && ["char", "clob", "text"].iter().any(|word| column.type_name.contains(word))
}

/// SQLite does not always read decimal digits back as the same double, but scaling by a power of two is exact.
fn sqlite_float(value: f64) -> String {
    let (bits, sign) = (value.to_bits(), if value.is_sign_negative() { "-" } else { "" });
    let (exponent, fraction) = ((bits >> 52) & 0x7ff, bits & ((1 << 52) - 1));
    let (mantissa, power) = match exponent {
        _ if value == 0.0 => return format!("{sign}0.0"),
        0x7ff => return format!("{sign}9e999"),
        0 => (fraction, -1074),
        _ => (fraction | 1 << 52, exponent.cast_signed() - 1075),
    };
    let (operator, steps) = (if power < 0 { '/' } else { '*' }, power.unsigned_abs());
    let factors =
        (0..steps / 62).map(|_| 62).chain([steps % 62]).map(|shift| format!(" {operator} {}", 1_u64 << shift));
    format!("(CAST({sign}{mantissa} AS REAL){})", factors.collect::<String>())
}

/// A time with a zone as milliseconds since 1970, followed by the digits of its fraction.
fn instant(text: &str) -> Option<String> {
    let fraction = text.split_once('.').and_then(|(_, rest)| rest.split(['+', '-']).next()).unwrap_or("");
    Some(format!("{} {fraction}", bson::DateTime::parse_rfc3339_str(text).ok()?.timestamp_millis()))
}
