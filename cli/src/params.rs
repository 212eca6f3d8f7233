//! Parameters as people, scripts and models write them.

use sandal_adapters::Value;

use crate::failure::Result;

/// A `--param`: JSON if the text is JSON, and otherwise the text. Nothing marks `1.10` or `12e3` as text here, so a
/// number is a double only if it reads back as it was typed.
pub fn parse_typed(text: &str) -> Result<Value> {
    if serde_json::from_str::<serde_json::Value>(text).is_err() {
        return Ok(Value::Text(text.to_owned()));
    }
    Ok(match Value::parse_json(text)? {
        Value::Float(_) | Value::Decimal(_) if text.contains(['e', 'E']) => Value::Text(text.to_owned()),
        Value::Float(double) if double.to_string() != text => Value::Decimal(text.to_owned()),
        value => value,
    })
}

/// The values in the JSON text of a list. Models also send one bare value, or `null` or `{}` for none.
pub fn parse_list(text: &str) -> Result<Vec<Value>> {
    Ok(match Value::parse_json(text)? {
        Value::Null => Vec::new(),
        Value::Json(json) if json == serde_json::json!({}) => Vec::new(),
        Value::Array(values) => values,
        only => vec![only],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_value_keeps_what_was_typed() {
        for exact in ["1.10", "100.0", "123456789012345678901234567890"] {
            assert_eq!(parse_typed(exact).unwrap(), Value::Decimal(exact.to_owned()));
        }
        for text in ["007", "12e3", "1e999", "active", ""] {
            assert_eq!(parse_typed(text).unwrap(), Value::Text(text.to_owned()));
        }
    }
}
