//! Parameters as people, scripts and models write them.

use sandal_adapters::Value;
use serde_json::Value as Json;

/// JSON if the text is JSON, and otherwise the text. A number that a double would round keeps its digits.
pub fn parse(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(Json::Number(number)) if number.is_f64() && is_inexact(text, number.as_f64()) => {
            Value::Decimal(text.to_owned())
        }
        Ok(json) => Value::from(json),
        Err(_) => Value::Text(text.to_owned()),
    }
}

fn is_inexact(text: &str, double: Option<f64>) -> bool {
    let digits = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    !text.contains(['e', 'E']) && double.is_none_or(|double| double.to_string() != digits)
}

/// As [`parse`], for the command line, where nothing marks `1.10` or `12e3` as text: a number is one only if it
/// reads back as it was typed.
pub fn parse_typed(text: &str) -> Value {
    match parse(text) {
        Value::Float(_) if text.contains(['e', 'E']) => Value::Text(text.to_owned()),
        Value::Float(double) if double.to_string() != text => Value::Decimal(text.to_owned()),
        value => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_digit_is_lost() {
        assert_eq!(parse("9007199254740993"), Value::Int(9_007_199_254_740_993));
        assert_eq!(parse("19.90"), Value::Float(19.9));
        for long in ["0.12345678901234567890", "123456789012345678901234567890"] {
            assert_eq!(parse(long), Value::Decimal(long.to_owned()));
        }
        assert_eq!(parse_typed("1.10"), Value::Decimal("1.10".to_owned()));
        for text in ["007", "12e3", "active", ""] {
            assert_eq!(parse_typed(text), Value::Text(text.to_owned()));
        }
    }
}
