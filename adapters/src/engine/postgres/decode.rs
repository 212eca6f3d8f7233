//! Turns the server's text for each type into cells.

use bytes::Buf;
use postgres_types::{Kind, Type};

use crate::Column;
use crate::rows::{RowsBuilder, Slot, TextKind};

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

#[derive(Debug, Clone, Copy)]
enum Scalar {
    Bool,
    Int,
    Float,
    Bytes,
    Text(TextKind),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Decoder {
    scalar: Scalar,
    /// What separates the elements, if this is an array.
    delimiter: Option<char>,
}

impl Decoder {
    /// The decoder of a built-in type. Any other type is text.
    pub fn of(oid: u32) -> Self {
        let scalar = match Type::from_oid(oid) {
            Some(Type::BOOL) => Scalar::Bool,
            Some(Type::INT2 | Type::INT4 | Type::INT8 | Type::OID) => Scalar::Int,
            Some(Type::FLOAT4 | Type::FLOAT8) => Scalar::Float,
            Some(Type::BYTEA) => Scalar::Bytes,
            Some(Type::NUMERIC) => Scalar::Text(TextKind::Decimal),
            Some(Type::JSON | Type::JSONB) => Scalar::Text(TextKind::Json),
            Some(Type::DATE) => Scalar::Text(TextKind::Date),
            Some(Type::TIME) => Scalar::Text(TextKind::Time),
            Some(Type::TIMESTAMP) => Scalar::Text(TextKind::Timestamp),
            Some(Type::TIMESTAMPTZ) => Scalar::Text(TextKind::TimestampTz),
            Some(Type::UUID) => Scalar::Text(TextKind::Uuid),
            other => match other.as_ref().map(Type::kind) {
                Some(Kind::Array(element)) => {
                    return Self::array(element.oid(), if *element == Type::BOX { ';' } else { ',' });
                }
                _ => Scalar::Text(TextKind::Text),
            },
        };
        Self { scalar, delimiter: None }
    }

    pub fn array(element: u32, delimiter: char) -> Self {
        Self { scalar: Self::of(element).scalar, delimiter: Some(delimiter) }
    }

    /// Text that does not have the form expected of its type stays text, so that nothing is lost.
    #[inline]
    pub fn decode(self, text: &str, rows: &mut RowsBuilder) -> Slot {
        let decoded = match self.delimiter {
            None => self.scalar(text, rows),
            Some(delimiter) => self.elements(&mut { text }, delimiter, MAX_DIMENSIONS, rows),
        };
        decoded.unwrap_or_else(|| rows.text(TextKind::Text, text))
    }

    #[inline]
    fn scalar(self, text: &str, rows: &mut RowsBuilder) -> Option<Slot> {
        let is_iso = || text.as_bytes().get(4) == Some(&b'-') && !text.ends_with("BC");
        Some(match self.scalar {
            Scalar::Bool => Slot::Bool(text == "t"),
            Scalar::Int => Slot::Int(text.parse().ok()?),
            Scalar::Float => Slot::Float(text.parse().ok()?),
            Scalar::Bytes => rows.bytes(&hex::decode(text.strip_prefix("\\x")?).ok()?),
            Scalar::Text(TextKind::Date) if !is_iso() => return None,
            Scalar::Text(TextKind::Time) if text.starts_with("24") => return None,
            Scalar::Text(kind @ (TextKind::Timestamp | TextKind::TimestampTz)) => {
                let (date, time) = is_iso().then(|| text.get(..10).zip(text.get(11..)))??;
                let whole_hours = matches!(time.as_bytes(), [.., b'+' | b'-', _, _]);
                rows.joined(kind, [date, "T", time, if whole_hours { ":00" } else { "" }])
            }
            Scalar::Text(kind) => rows.text(kind, text),
        })
    }

    /// Reads `{…}` from the start of `text`. An array with bounds of its own, `[0:1]={…}`, is left as text.
    fn elements(self, text: &mut &str, delimiter: char, depth: usize, rows: &mut RowsBuilder) -> Option<Slot> {
        let element = Self { delimiter: None, ..self };
        let mut elements = Vec::new();
        *text = text.strip_prefix('{')?;
        while !text.starts_with('}') {
            elements.push(if text.starts_with('{') {
                self.elements(text, delimiter, depth.checked_sub(1)?, rows)?
            } else if let Some(quoted) = text.strip_prefix('"') {
                let (mut value, mut chars) = (String::new(), quoted.chars());
                loop {
                    match chars.next()? {
                        '"' => break,
                        '\\' => value.push(chars.next()?),
                        c => value.push(c),
                    }
                }
                *text = chars.as_str();
                element.decode(&value, rows)
            } else {
                let (value, rest) = text.split_at_checked(text.find([delimiter, '}'])?)?;
                *text = rest;
                if value == "NULL" { Slot::Null } else { element.decode(value, rows) }
            });
            *text = text.strip_prefix(delimiter).unwrap_or(text);
        }
        *text = text.get(1..)?;
        Some(rows.array(&elements))
    }
}

/// The columns of a row description, and their types. A type that is not built in has no name yet.
pub(super) fn description(mut body: &[u8]) -> Option<(Vec<Column>, Vec<u32>)> {
    let count = body.try_get_u16().ok()?;
    let column = |_| {
        let name = std::ffi::CStr::from_bytes_until_nul(body).ok()?;
        let (fields, rest) = body.get(name.count_bytes() + 1..)?.split_at_checked(18)?;
        let oid = fields.get(6..)?.try_get_u32().ok()?;
        body = rest;
        let type_name = Type::from_oid(oid).map(|known| known.name().to_owned()).unwrap_or_default();
        Some((Column { name: name.to_string_lossy().into_owned(), type_name }, oid))
    };
    (0..count).map(column).collect()
}

pub(super) fn row(body: &[u8], decoders: &[Decoder], rows: &mut RowsBuilder) -> Option<()> {
    let mut rest = body.get(2..)?;
    for decoder in decoders {
        let (length, after) = rest.split_first_chunk()?;
        rest = after;
        let slot = match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => {
                let value = rest.split_off(..length)?;
                match std::str::from_utf8(value) {
                    Ok(text) => decoder.decode(text, rows),
                    Err(_) => rows.bytes(value),
                }
            }
            Err(_) => Slot::Null,
        };
        rows.push(slot);
    }
    rows.end_row();
    Some(())
}
