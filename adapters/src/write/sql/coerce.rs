//! What MySQL and SQLite make of a value that is stored in a column. PostgreSQL tells that itself, through a cast.

use sandal_core::Dialect;
use sandal_core::catalog::{Column, Table};

use super::datum::{Datum, has_text_affinity};
use crate::rows::TextKind;

/// What a column turns the values that it is given into.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    AsGiven,
    Text,
    Bytes,
    Integer,
    /// With this many digits after the point.
    Decimal(usize),
    Float,
    /// SQLite: a whole number if it is one, and else a double.
    Numeric,
    Timestamp,
}

impl Storage {
    pub fn of(dialect: Dialect, column: &Column) -> Self {
        let kind = column.type_name.as_str();
        let is_real = || !kind.contains("int") && ["real", "floa", "doub"].iter().any(|word| kind.contains(word));
        match (dialect, kind.split(['(', ' ']).next().unwrap_or(kind)) {
            (Dialect::Sqlite, _) if has_text_affinity(column) => Self::Text,
            (Dialect::Sqlite, "" | "blob" | "any") => Self::AsGiven,
            (Dialect::Sqlite, _) if is_real() => Self::Float,
            (Dialect::Sqlite, _) => Self::Numeric,
            (Dialect::Mysql, base) if is_integer(base) => Self::Integer,
            (Dialect::Mysql, "decimal") => size(kind, 1).map_or(Self::AsGiven, Self::Decimal),
            (Dialect::Mysql, "float" | "double") => Self::Float,
            (Dialect::Mysql, "datetime" | "timestamp") => Self::Timestamp,
            (Dialect::Mysql, base) if base.ends_with("binary") || base.ends_with("blob") => Self::Bytes,
            (Dialect::Mysql, base) if base.ends_with("char") || base.ends_with("text") => Self::Text,
            _ => Self::AsGiven,
        }
    }

    pub fn of_columns(dialect: Dialect, table: &Table) -> Vec<Self> {
        table.columns.iter().map(|column| Self::of(dialect, column)).collect()
    }

    /// The value as the column would hold it, as far as a prediction needs to know.
    pub fn coerce(self, value: Datum) -> Datum {
        let float = |value: &Datum| number(value).map(|number| Datum::Float(number.to_bits()));
        let coerced = match (self, &value) {
            (Self::Text, Datum::Int(_) | Datum::UInt(_) | Datum::Float(_)) => {
                Some(Datum::Text(TextKind::Text, value.with_cell(|cell| cell.to_string()).into()))
            }
            (Self::Bytes, Datum::Text(_, text)) => Some(Datum::Bytes(text.as_bytes().to_vec())),
            (Self::Integer, _) => whole(&value).or_else(|| whole(&Datum::Float(number(&value)?.round().to_bits()))),
            (Self::Decimal(scale), Datum::Text(TextKind::Decimal, digits)) if scale_of(digits) == scale => None,
            (Self::Decimal(scale), _) => number(&value).and_then(|number| rounded(number, scale)),
            (Self::Float, _) => float(&value),
            (Self::Numeric, _) => whole(&value).or_else(|| float(&value)),
            (Self::Timestamp, Datum::Text(_, text)) => {
                let text = if text.len() == 10 { format!("{text}T00:00:00") } else { text.replacen(' ', "T", 1) };
                Some(Datum::Text(TextKind::Timestamp, text.into()))
            }
            _ => None,
        };
        coerced.unwrap_or(value)
    }
}

fn scale_of(digits: &str) -> usize {
    digits.bytes().rev().position(|byte| byte == b'.').unwrap_or(0)
}

/// It is unset if a double does not hold that many digits.
fn rounded(number: f64, scale: usize) -> Option<Datum> {
    let factor = 10_f64.powi(scale as i32);
    // The nudge makes a half round away from zero, although a double holds it a little short.
    let rounded = (number * factor * (1.0 + 4.0 * f64::EPSILON)).round() / factor;
    (number.abs() * factor < 1e15).then(|| Datum::Text(TextKind::Decimal, format!("{rounded:.scale$}").into()))
}

/// A column's default, if that is a plain whole number or text.
pub(super) fn constant_default(column: &Column) -> Option<Datum> {
    let (default, kind) = (column.default.as_deref()?.trim(), column.base_type.as_ref().unwrap_or(&column.type_name));
    let base = kind.split(['(', ' ']).next().unwrap_or(kind);
    // PostgreSQL prints `'new'::character varying`.
    let is_type = |name: &str| name.chars().all(|c| c.is_alphanumeric() || " _.\"".contains(c));
    let value = default.rsplit_once("::").filter(|(_, name)| is_type(name)).map_or(default, |(value, _)| value);
    let text = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    if is_integer(base) || base == "integer" {
        return text.unwrap_or(value).parse().ok().map(Datum::Int);
    }
    let is_text =
        matches!(base, "text" | "varchar") || kind.starts_with("character varying") || !column.labels.is_empty();
    let text = text.filter(|text| is_text && !kind.ends_with(']') && !text.replace("''", "").contains(['\'', '\\']))?;
    Some(Datum::Text(TextKind::Text, text.replace("''", "'").into()))
}

/// Why MySQL could not store a value, as it has been coerced, without changing it.
pub(super) fn misfit(dialect: Dialect, column: &Column, value: &Datum) -> Option<&'static str> {
    let kind = column.type_name.as_str();
    let base = kind.split(['(', ' ']).next().unwrap_or(kind);
    let is_number = is_integer(base) || matches!(base, "decimal" | "float" | "double");
    let is_label =
        |text: &str| column.labels.iter().any(|label| label.to_lowercase() == text.trim_end().to_lowercase());
    match (dialect, value) {
        (Dialect::Mysql, Datum::Text(..)) if is_number && number(value).is_none() => Some("is not a number"),
        (Dialect::Mysql, Datum::Int(number))
            if is_integer(base) && !range(base, kind).contains(&i128::from(*number)) =>
        {
            Some("is out of range")
        }
        (Dialect::Mysql, Datum::Text(_, text)) if base.ends_with("char") => {
            size(kind, 0).is_some_and(|most| text.trim_end_matches(' ').chars().count() > most).then_some("is too long")
        }
        (Dialect::Mysql, Datum::Text(_, text)) if base == "enum" && text.is_ascii() => {
            let may_match =
                is_label(text) || number(value).is_some() || column.labels.iter().any(|label| !label.is_ascii());
            (!may_match && !column.labels.is_empty()).then_some("is none of its labels")
        }
        (Dialect::Mysql, Datum::Text(_, text)) if matches!(base, "date" | "datetime" | "timestamp") => {
            (!text.trim_start().starts_with(|c: char| c.is_ascii_digit())).then_some("is not a date")
        }
        _ => None,
    }
}

fn is_integer(base: &str) -> bool {
    matches!(base, "tinyint" | "smallint" | "mediumint" | "int" | "bigint")
}

fn range(base: &str, kind: &str) -> std::ops::Range<i128> {
    let bits = match base {
        "tinyint" => 8,
        "smallint" => 16,
        "mediumint" => 24,
        "int" => 32,
        _ => 64,
    };
    if kind.contains("unsigned") { 0..1 << bits } else { -(1 << (bits - 1))..1 << (bits - 1) }
}

/// One of the numbers in a type such as `decimal(10,2)`.
fn size(kind: &str, position: usize) -> Option<usize> {
    kind.split(['(', ')']).nth(1)?.split(',').nth(position)?.trim().parse().ok()
}

fn number(value: &Datum) -> Option<f64> {
    match value {
        Datum::Int(number) => Some(*number as f64),
        Datum::UInt(number) => Some(*number as f64),
        Datum::Float(bits) => Some(f64::from_bits(*bits)),
        Datum::Text(_, text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
        _ => None,
    }
}

fn whole(value: &Datum) -> Option<Datum> {
    match value {
        Datum::Int(_) | Datum::UInt(_) => return Some(value.clone()),
        Datum::Text(_, text) => {
            if let Ok(exact) = text.trim().parse().map(Datum::Int).or_else(|_| text.trim().parse().map(Datum::UInt)) {
                return Some(exact);
            }
        }
        _ => {}
    }
    let number = number(value).filter(|number| number.fract() == 0.0 && number.abs() < 9e15)?;
    Some(Datum::Int(number as i64))
}
