//! What a write did.

use sandal_core::Verdict;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Rows;
use crate::change::{Change, TableRows};

/// How a write ended, when it did not end in an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It was committed.
    Applied,
    /// A domain tool would have changed another number of rows than it must, so it changed none.
    PreconditionFailed,
    /// A call with the same idempotency key and arguments was applied before, so this one changed nothing.
    AlreadyApplied,
}

impl Status {
    /// The status as it appears in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::PreconditionFailed => "precondition_failed",
            Self::AlreadyApplied => "already_applied",
        }
    }
}

/// What a write did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The id of its preview, by which [`Database::undo`](crate::Database::undo) finds it.
    pub id: String,
    /// The verdict that it ran under.
    pub verdict: Verdict,
    /// Always `Applied`, except for a domain tool.
    pub status: Status,
    /// The rows that the statements changed, or for a failed precondition, would have changed.
    pub affected: Option<u64>,
    /// The rows that had come to match since the preview, and were left alone.
    pub left_out: u64,
    /// The rows that foreign keys changed besides.
    pub cascades: Vec<TableRows>,
    /// Which rows of which tables changed, how, and why.
    pub changes: Vec<Change>,
    /// The ledger holds the rows that an undo needs, and the login may restore them.
    pub undoable: bool,
    /// The rows that it returned, bounded like a read's, and the server's warnings.
    pub rows: Rows,
}

impl Outcome {
    pub(super) fn new(id: &str, verdict: &Verdict, status: Status, affected: Option<u64>) -> Self {
        let (cascades, changes, rows) = Default::default();
        let (id, verdict) = (id.to_owned(), verdict.clone());
        Self { id, verdict, status, affected, left_out: 0, cascades, changes, undoable: false, rows }
    }
}
