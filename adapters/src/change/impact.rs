//! What a preview tells a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, TableRows};

/// What a [`Preview`](crate::Preview) found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Impact {
    /// The rows that the statements select, insert or destroy, without cascades.
    pub affected: Option<u64>,
    /// Which rows of which tables would change, how, and why.
    pub changes: Vec<Change>,
    /// The rows that foreign keys would delete or update besides, in each table that has any.
    pub cascades: Vec<TableRows>,
    /// The rows that DDL would destroy, or destroy values of, in each table that has any.
    pub lost: Vec<TableRows>,
    /// The most rows that the statements and their foreign keys may change, unless an approval names another number.
    pub ceiling: Option<u64>,
    /// The most rows that triggers may update or delete besides.
    pub trigger_rows: u64,
    /// It updates or deletes rows, and an approval holds only for those very rows, by key.
    pub pinned: bool,
    /// It changes rows that could not all be counted, so an approval must name a ceiling or accept that there is none.
    pub uncounted: bool,
    /// A failure undoes all of it.
    pub atomic: bool,
    /// It can be undone after it has been committed.
    pub undoable: bool,
    /// It was run and rolled back, so its numbers are measured.
    pub rehearsed: bool,
    /// Until when it can be approved, in RFC 3339 form.
    pub expires: String,
    /// The triggers that would fire, as `name on table`.
    pub triggers: Vec<String>,
    /// What else a person should know before approving.
    pub notes: Vec<String>,
}
