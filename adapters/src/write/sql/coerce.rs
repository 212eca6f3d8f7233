//! What MySQL and SQLite make of a value that is stored in a column. PostgreSQL tells that itself, through a cast.

use sandal_core::Dialect;
use sandal_core::catalog::Column;

use super::datum::{Datum, has_text_affinity};
use crate::rows::TextKind;

/// The value as the column would hold it, as far as a preview needs to know.
pub(super) fn coerce(dialect: Dialect, column: &Column, value: Datum) -> Datum {
    let kind = column.type_name.as_str();
    let base = kind.split(['(', ' ']).next().unwrap_or(kind);
    let text = |value: &Datum| Datum::Text(TextKind::Text, value.with_cell(|cell| cell.to_string()).into());
    match (dialect, &value) {
        (Dialect::Sqlite, Datum::Int(_) | Datum::Float(_)) if has_text_affinity(column) => text(&value),
        (Dialect::Sqlite, _) if has_text_affinity(column) || matches!(base, "" | "blob" | "any") => value,
        (Dialect::Sqlite, _) => {
            let is_real = !kind.contains("int") && ["real", "floa", "doub"].iter().any(|word| kind.contains(word));
            match (whole(&value), number(&value)) {
                (Some(whole), _) if !is_real => whole,
                (_, Some(number)) => Datum::Float(number.to_bits()),
                _ => value,
            }
        }
        (Dialect::Mysql, _) if is_integer(base) => {
            let rounded = || whole(&Datum::Float(number(&value)?.round().to_bits()));
            whole(&value).or_else(rounded).unwrap_or(value)
        }
        (Dialect::Mysql, _) if base == "decimal" => match (number(&value), size(kind, 1)) {
            (Some(number), Some(scale)) if number.abs() * 10_f64.powi(scale as i32) < 1e15 => {
                let factor = 10_f64.powi(scale as i32);
                // The nudge makes a half round away from zero, although a double holds it a little short.
                let rounded = (number * factor * (1.0 + 4.0 * f64::EPSILON)).round() / factor;
                Datum::Text(TextKind::Decimal, format!("{rounded:.scale$}").into())
            }
            _ => value,
        },
        (Dialect::Mysql, _) if matches!(base, "float" | "double") => {
            number(&value).map_or(value, |number| Datum::Float(number.to_bits()))
        }
        (Dialect::Mysql, Datum::Text(_, text)) if base.ends_with("binary") || base.ends_with("blob") => {
            Datum::Bytes(text.as_bytes().to_vec())
        }
        (Dialect::Mysql, Datum::Text(_, text)) if matches!(base, "datetime" | "timestamp") => match text.len() {
            10 => Datum::Text(TextKind::Timestamp, format!("{text}T00:00:00").into()),
            _ => Datum::Text(TextKind::Timestamp, text.replacen(' ', "T", 1).into()),
        },
        (Dialect::Mysql, Datum::Int(_) | Datum::UInt(_) | Datum::Float(_))
            if base.ends_with("char") || base.ends_with("text") =>
        {
            text(&value)
        }
        _ => value,
    }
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
