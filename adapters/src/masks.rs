//! Puts masks in place of the values that a verdict names, for every engine.

use std::borrow::Cow;

use sandal_core::{Mask, Masked, Output, Plan, Show};
use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher24;

use crate::error::{Error, ErrorCode, Result};
use crate::key::Key;
use crate::rows::{Cell, Rows};
use crate::value::Value;

const STARS: &str = "***";

/// The last four characters of a shorter value would be most of it.
const LEAST_FOR_LAST4: usize = 8;

/// Makes the text that stands in for a value. A token is its SipHash-2-4, a pseudorandom function made for short input.
pub(crate) struct Masker(SipHasher24);

impl Masker {
    /// With no key, its tokens are equal only among themselves.
    pub fn new(key: Option<&Key>) -> Self {
        let random = crate::token();
        // The key also seals undo data, so each use has a key of its own.
        let own = Sha256::new().chain_update(b"sandal tokens").chain_update(key.map_or(random.as_bytes(), Key::bytes));
        let (half, _) = own.finalize().split::<sha2::digest::consts::U16>();
        Self(SipHasher24::new_with_key(&half.into()))
    }

    /// The mask of a value, given as its text.
    pub fn text(&self, show: Show, value: &str) -> String {
        let mut mask = String::new();
        self.write(show, value, &mut mask);
        mask
    }

    fn write(&self, show: Show, value: &str, mask: &mut String) {
        match show {
            Show::Last4 if value.chars().nth(LEAST_FOR_LAST4 - 1).is_some() => {
                let start = value.char_indices().nth_back(3).map_or(value.len(), |(at, _)| at);
                mask.extend([STARS, value.split_at(start).1]);
            }
            Show::Hidden | Show::Last4 => mask.push_str(STARS),
            Show::Token => {
                let mut digits = [0; 16];
                let written = hex::encode_to_slice(self.0.hash(value.as_bytes()).to_be_bytes(), &mut digits);
                mask.push_str("tok_");
                mask.extend(written.ok().and_then(|()| str::from_utf8(&digits).ok()));
            }
        }
    }

    /// The mask of a cell, unless it is NULL.
    pub fn show(&self, show: Show, cell: Cell<'_>) -> Option<String> {
        (cell != Cell::Null).then(|| self.text(show, &text_of(cell)))
    }

    /// Masks the columns of a result. A mask that fits none is an error, since its value may be in another.
    pub fn apply(&self, rows: &mut Rows, plan: &Plan) -> Result<()> {
        let is_as_planned = plan.width.is_none_or(|width| width == rows.columns().len());
        for Masked { output, mask } in &plan.masks {
            match output {
                Output::Column(column) if is_as_planned && *column < rows.columns().len() => {
                    rows.replace_column(*column, |cell, text| self.write(mask.show, &text_of(cell), text));
                }
                _ if rows.is_empty() => {}
                _ => {
                    return Err(Error::new(
                        ErrorCode::Blocked,
                        "blocked: the result does not have the columns that were to be masked",
                    ));
                }
            }
        }
        Ok(())
    }
}

fn text_of(cell: Cell<'_>) -> Cow<'_, str> {
    cell.as_str().map_or_else(|| cell.to_string().into(), Cow::Borrowed)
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
