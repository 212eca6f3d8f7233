//! The math functions and REGEXP, which SQLite's shell has and the bundled library lacks.
//!
//! The library's own math functions need a flag in the environment of the build, which a crate cannot set.

use regex_automata::meta::Regex;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Result};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

/// An integer passes through these unchanged: `floor(9007199254740993)`.
const ROUNDING: [(&str, Unary); 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];

/// SQLite turns a NaN, as from `sqrt(-1)`, into NULL.
const UNARY: [(&str, Unary); 20] = [
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| positive(x).ln()),
    ("log", |x| positive(x).log10()),
    ("log10", |x| positive(x).log10()),
    ("log2", |x| positive(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];

const BINARY: [(&str, Binary); 5] = [
    ("atan2", f64::atan2),
    ("log", |base, x| positive(x).ln() / positive(base.ln())),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

pub(super) fn register(sqlite: &Connection) -> Result<()> {
    // So that indexes, checks and generated columns may use them.
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, round) in ROUNDING {
        sqlite.create_scalar_function(name, 1, flags, move |call| {
            Ok(match number(call.get_raw(0)) {
                Value::Real(x) => Value::Real(round(x)),
                other => other,
            })
        })?;
    }
    for (name, apply) in UNARY {
        sqlite.create_scalar_function(name, 1, flags, move |call| Ok(real(call, 0).map(apply)))?;
    }
    for (name, apply) in BINARY {
        sqlite.create_scalar_function(name, 2, flags, move |call| {
            Ok(real(call, 0).zip(real(call, 1)).map(|(x, y)| apply(x, y)))
        })?;
    }
    sqlite.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))?;
    sqlite.create_scalar_function("regexp", 2, flags, |call| regexp(call))
}

/// `ln(0)` is NULL, and not an infinity.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

/// Text that spells a number is that number, and any other is NULL.
fn number(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(x) => Value::Integer(x),
        ValueRef::Real(x) => Value::Real(x),
        // Rust would also read `inf` and `nan`, which have no digit.
        ValueRef::Text(text) if text.iter().any(u8::is_ascii_digit) => {
            let text = String::from_utf8_lossy(text.trim_ascii());
            text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Real)).unwrap_or(Value::Null)
        }
        _ => Value::Null,
    }
}

fn real(call: &Context<'_>, position: usize) -> Option<f64> {
    match number(call.get_raw(position)) {
        Value::Integer(x) => Some(x as f64),
        Value::Real(x) => Some(x),
        _ => None,
    }
}

/// `x REGEXP y` calls `regexp(y, x)`. The match takes time in line with the text, whatever the pattern.
fn regexp(call: &Context<'_>) -> Result<Option<bool>> {
    let (Some(pattern), Some(subject)) = (text(call.get_raw(0)), text(call.get_raw(1))) else { return Ok(None) };
    let compiled = call.get_or_create_aux(0, |_| {
        Regex::new(&pattern).map_err(|_| "the pattern of REGEXP is not valid, or uses a back-reference or look-around")
    })?;
    Ok(Some(compiled.is_match(&*subject)))
}

fn text(value: ValueRef<'_>) -> Option<std::borrow::Cow<'_, str>> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(x) => Some(x.to_string().into()),
        ValueRef::Real(x) => Some(format!("{x:?}").into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}
