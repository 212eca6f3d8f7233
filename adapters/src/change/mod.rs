//! The change set: which rows of which tables change, how, and why.
//!
//! A preview predicts it, execution measures it, approval compares the two, and the ledger keeps it for undo.

mod impact;
mod lens;
mod marks;
mod set;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

pub use self::impact::Impact;
pub(crate) use self::{
    lens::{Lens, RowDigest, UNKNOWN_TABLE, shortened},
    marks::{Mark, Marks, Pins, RowMap, RowSet, table_id},
    set::{ChangeSet, SAMPLE_ROWS, TableChange, UndoData},
};

/// What a write does to the rows of one table, for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// The table. One that the access rules close, or that the engine cannot name, is described in brackets.
    pub table: String,
    /// What happens to its rows.
    pub action: ChangeAction,
    /// Why.
    pub cause: Cause,
    /// How many rows.
    pub rows: u64,
    /// In a write of several statements, the number of the one that does it, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// Up to five of the rows, with closed columns left out and masks applied.
    pub sample: Vec<Sample>,
}

/// What happens to a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeAction {
    /// It is added.
    Insert,
    /// Some of its values are overwritten.
    Update,
    /// It is removed.
    Delete,
}

/// Why a row changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The statement says so.
    Statement,
    /// It refers to a row that changes.
    ForeignKey,
    /// A trigger, a rule or a function changes it.
    Trigger,
}

/// One row of a [`Change`]. An update shows the columns that it assigns, and long values are cut short.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// The columns of its key, as far as they are known and open.
    pub key: Map<String, Json>,
    /// Its values before the write, unless it is new.
    pub before: Option<Map<String, Json>>,
    /// Its values after the write, unless it is deleted. A value that only the write itself can tell is left out.
    pub after: Option<Map<String, Json>>,
}

/// A number of rows of one table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TableRows {
    /// The table.
    pub table: String,
    /// Its rows.
    pub rows: u64,
}

impl ChangeAction {
    /// The action as it appears in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

impl TableRows {
    /// Adds up the changes of each table, in the order in which the tables first appear.
    pub(crate) fn sum<'a>(changes: impl IntoIterator<Item = &'a TableChange>) -> Vec<Self> {
        let mut tables: Vec<Self> = Vec::new();
        for change in changes.into_iter().filter(|change| change.rows > 0) {
            match tables.iter_mut().find(|table| table.table == change.label) {
                Some(table) => table.rows += change.rows,
                None => tables.push(Self { table: change.label.clone(), rows: change.rows }),
            }
        }
        tables
    }
}

/// One line, such as `id = 3: total 30 → 31`.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = |(name, value): (&String, &Json)| format!("{name} = {value}");
        let values: Vec<String> = match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                let shown = |values: &Map<String, Json>, name, otherwise: &str| {
                    values.get(name).map_or_else(|| otherwise.to_owned(), Json::to_string)
                };
                let names = before.keys().chain(after.keys().filter(|name| !before.contains_key(*name)));
                let change = |name| format!("{name} {} → {}", shown(before, name, "(none)"), shown(after, name, "?"));
                names.map(change).collect()
            }
            (Some(row), None) | (None, Some(row)) => {
                row.iter().filter(|(name, _)| !self.key.contains_key(*name)).map(pair).collect()
            }
            (None, None) => Vec::new(),
        };
        let parts = [self.key.iter().map(pair).collect::<Vec<_>>().join(", "), values.join(", ")];
        f.write_str(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }
}
