//! Writes a value of MySQL's `json` type back. The server prints a decimal in one, but reads any number as a double.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::datum::mysql_string;

/// The server prints a double outside this range with an exponent.
const PLAIN_DOUBLES: std::ops::Range<f64> = 1e-15..1e15;

/// SQL for the value that MySQL prints as `text`.
pub(super) fn mysql_literal(text: &str) -> String {
    let (mut decimals, parsed) = (String::new(), format!("CAST({} AS JSON)", mysql_string(text)));
    add_decimals(text, "$", &mut decimals);
    if decimals.is_empty() { parsed } else { format!("JSON_REPLACE({parsed}{decimals})") }
}

/// Adds the path and the digits of each number that no double or integer prints as.
fn add_decimals(text: &str, path: &str, decimals: &mut String) {
    if text.starts_with('{') {
        for (name, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).into_iter().flatten() {
            add_decimals(value.get(), &format!("{path}.{}", serde_json::Value::from(name)), decimals);
        }
    } else if text.starts_with('[') {
        for (index, value) in serde_json::from_str::<Vec<&RawValue>>(text).into_iter().flatten().enumerate() {
            add_decimals(value.get(), &format!("{path}[{index}]"), decimals);
        }
    } else if is_decimal(text) {
        decimals.push_str(&format!(", {}, {text}", mysql_string(path)));
    }
}

fn is_decimal(text: &str) -> bool {
    let is_plain = text.bytes().all(|byte| b"0123456789.-".contains(&byte));
    match text.parse::<f64>() {
        Ok(_) if !is_plain || text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok() => false,
        Ok(number) if number != 0.0 && !PLAIN_DOUBLES.contains(&number.abs()) => true,
        Ok(number) => number.to_string() != text.strip_suffix(".0").unwrap_or(text),
        Err(_) => false,
    }
}
