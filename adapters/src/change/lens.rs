//! What a change set may show and keep of the rows that it has seen.

use std::hash::Hasher;

use sandal_core::catalog::Table;
use sandal_core::{Guard, Mask, Show, TableName};
use serde_json::Value as Json;
use siphasher::sip::SipHasher;

use crate::Cell;
use crate::masks::Masker;

/// Stands for the name of a table that the access rules close.
const CLOSED_TABLE: &str = "(closed table)";

/// Stands for the tables in which MySQL's triggers change rows, which its counters do not tell.
pub(crate) const UNKNOWN_TABLE: &str = "(unknown table)";

/// The most characters of one value that a sample shows.
const MAX_SHOWN: usize = 200;

#[derive(Clone)]
pub(crate) struct Lens {
    /// It knows every table at stake. Its masks hold whoever asks, since previews are stored and passed on.
    pub guard: Guard,
    pub masker: std::sync::Arc<Masker>,
    /// Samples show masked columns as they are. Such a sample is never stored.
    pub is_unmasked: bool,
    /// Comes from `SANDAL_KEY`. Without it, closed values can be neither digested nor kept for undo.
    pub secret: Option<[u8; 32]>,
}

impl Lens {
    /// A table's name for people.
    pub fn label(&self, table: &TableName) -> String {
        let bare = TableName::new(None, &table.name);
        // A table that only a trigger or a DROP reaches is not known, so the search path is tried on a stand-in.
        let on_path = || {
            let guard = self.guard.with_tables(vec![Table { name: table.clone(), ..Table::default() }.into()]);
            guard.table(&bare).is_some()
        };
        if !self.guard.allows_table(table) {
            CLOSED_TABLE.into()
        } else if self.guard.table(&bare).map_or_else(on_path, |found| found.name == *table) {
            table.name.clone()
        } else {
            table.to_string()
        }
    }

    /// Whether a column is denied or masked.
    pub fn is_closed(&self, table: &TableName, column: &str) -> bool {
        !self.is_shown(table, column) || self.guard.mask_of(table, column).is_some()
    }

    /// Whether a sample has the column at all.
    pub fn is_shown(&self, table: &TableName, column: &str) -> bool {
        self.guard.allows_table(table) && self.guard.allows_column(table, column)
    }

    /// Whether a column's values may go into a digest or into undo data. A digest of a short value gives it away.
    pub fn can_keep(&self, table: &TableName, column: &str) -> bool {
        self.secret.is_some() || !self.is_closed(table, column)
    }

    /// What stands in for a value, if its column is masked.
    pub fn mask(&self, table: &TableName, column: &str, cell: Cell<'_>) -> Option<String> {
        let mask = self.guard.mask_of(table, column)?;
        if self.is_unmasked { None } else { self.masker.show(mask.show, cell) }
    }

    /// A value as a sample shows it.
    pub fn show(&self, table: &TableName, column: &str, cell: Cell<'_>) -> Json {
        match self.mask(table, column, cell) {
            Some(mask) => mask.into(),
            None => shortened(serde_json::to_value(cell).unwrap_or_else(|_| cell.to_string().into())),
        }
    }

    /// A new value may be a guess, whose token would tell whether it was right.
    pub fn hide_guess(&self, table: &TableName, column: &str, shown: &mut Json) {
        let is_secret = self.guard.mask_of(table, column) == Some(Mask { show: Show::Token, lookup: false });
        if is_secret && !self.is_unmasked && !shown.is_null() {
            *shown = self.masker.text(Show::Hidden, "").into();
        }
    }

    /// A digest of some values of a table's row, the same in every process. It is keyed if any of them `is_closed`.
    pub fn digest(&self, table: &TableName, values: &[u8], is_closed: bool) -> u64 {
        self.digest_for(table, is_closed).of(values)
    }

    /// The same for many rows.
    pub fn digest_for(&self, table: &TableName, is_closed: bool) -> RowDigest {
        let secret = self.secret.filter(|_| is_closed).and_then(|secret| secret.first_chunk().copied());
        let mut hasher = SipHasher::new_with_key(&secret.unwrap_or([0; 16]));
        for part in table.schema.iter().chain([&table.name]) {
            hasher.write(part.as_bytes());
            hasher.write(&[0]);
        }
        RowDigest(hasher)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RowDigest(SipHasher);

impl RowDigest {
    pub fn of(mut self, values: &[u8]) -> u64 {
        self.0.write(values);
        self.0.finish()
    }
}

/// A value, or the start of its text if it is long.
pub(crate) fn shortened(value: Json) -> Json {
    let text = match &value {
        Json::String(text) => std::borrow::Cow::Borrowed(text.as_str()),
        Json::Array(_) | Json::Object(_) => value.to_string().into(),
        _ => return value,
    };
    match text.char_indices().nth(MAX_SHOWN).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…").into(),
        None => value,
    }
}
