//! Puts masks in place of the values that a verdict names, for every engine.

use aws_lc_rs::hmac;
use sandal_core::{Mask, Masked, Output, Show};

use crate::error::{Error, Result};
use crate::options::Key;
use crate::rows::{Cell, Rows};
use crate::value::Value;

const STARS: &str = "***";

/// The last four characters of a shorter value would be most of it.
const LEAST_FOR_LAST4: usize = 8;

/// Makes the text that stands in for a value.
pub(crate) struct Masker(hmac::Key);

impl Masker {
    /// With no key, its tokens are equal only among themselves.
    pub fn new(key: Option<&Key>) -> Self {
        let random = crate::token();
        let secret = hmac::Key::new(hmac::HMAC_SHA256, key.map_or(random.as_bytes(), Key::bytes));
        // The key also seals undo data, so each use has a key of its own.
        Self(hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&secret, b"sandal tokens").as_ref()))
    }

    /// The mask of a value, given as its text.
    pub fn text(&self, show: Show, value: &str) -> String {
        match show {
            Show::Last4 if value.chars().nth(LEAST_FOR_LAST4 - 1).is_some() => {
                let start = value.char_indices().nth_back(3).map_or(value.len(), |(at, _)| at);
                [STARS, value.split_at(start).1].concat()
            }
            Show::Hidden | Show::Last4 => STARS.to_owned(),
            Show::Token => {
                let tag = hmac::sign(&self.0, value.as_bytes());
                let digits = tag.as_ref().iter().take(8).flat_map(|byte| [byte >> 4, byte & 15]);
                "tok_".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
            }
        }
    }

    /// The mask of a cell, unless it is NULL.
    pub fn show(&self, show: Show, cell: Cell<'_>) -> Option<String> {
        match (cell, cell.as_str()) {
            (Cell::Null, _) => None,
            (_, Some(text)) => Some(self.text(show, text)),
            (_, None) => Some(self.text(show, &cell.to_string())),
        }
    }

    /// Masks the columns of a result. A mask that fits none is an error, since its value may be in another.
    pub fn apply(&self, rows: &mut Rows, masks: &[Masked]) -> Result<()> {
        for Masked { output, mask } in masks {
            match output {
                Output::Column(column) if *column < rows.columns().len() => {
                    rows.replace_column(*column, |cell| self.show(mask.show, cell));
                }
                _ if rows.is_empty() => {}
                _ => {
                    return Err(Error::new(
                        crate::error::ErrorCode::Blocked,
                        "blocked: the result does not have the columns that were to be masked",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Whether a parameter is, or holds, what a mask shows.
pub(crate) fn holds_a_mask(value: &Value) -> bool {
    fn in_json(json: &serde_json::Value) -> bool {
        match json {
            serde_json::Value::String(text) => Mask::resembles(text),
            serde_json::Value::Array(items) => items.iter().any(in_json),
            serde_json::Value::Object(fields) => fields.values().any(in_json),
            _ => false,
        }
    }
    match value {
        Value::Text(text) => Mask::resembles(text),
        Value::Array(items) => items.iter().any(holds_a_mask),
        Value::Json(json) => in_json(json),
        _ => false,
    }
}
