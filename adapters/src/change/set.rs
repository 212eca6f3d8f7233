//! What one statement changes, as an engine predicts or measures it.

use sandal_core::TableName;

use super::{Cause, Change, ChangeAction, Lens, Marks, Sample, table_id};
use crate::{Error, Rows};

/// How many rows of a change are shown.
pub(crate) const SAMPLE_ROWS: usize = 5;

#[derive(Debug, Clone, Default)]
pub(crate) struct ChangeSet {
    /// An update or delete that selects no rows is listed too, so that it is pinned to none.
    pub changes: Vec<TableChange>,
    /// The rows that the statement itself selects, inserts or destroys. A row that it replaces counts once.
    pub affected: Option<u64>,
    /// The rows that it selects but that the pins leave alone.
    pub left_out: u64,
    /// Why the changes are not all counted.
    pub gap: Option<Gap>,
    /// The failure that is certain, unless an earlier step mends it.
    pub refusal: Option<Error>,
    /// A failure can leave it half done.
    pub is_irreversible: bool,
    /// Why it cannot be undone, as the end of the sentence "it cannot be undone, since …".
    pub not_undoable: Option<String>,
    /// The triggers that fire, as `name on table`.
    pub triggers: Vec<String>,
    /// Triggers, rules or functions may change further rows.
    pub may_trigger: bool,
    /// It selects every row of some table. Only a preview above the threshold looks.
    pub selects_every_row: bool,
    /// What a person should know.
    pub notes: Vec<String>,
    /// A few of the rows that it selects, whole, with closed columns left out and masks applied.
    pub sample: Rows,
}

/// The rows of one table that change in one way, for one reason.
#[derive(Debug, Clone)]
pub(crate) struct TableChange {
    /// The table's [`table_id`].
    pub id: String,
    /// Its name for people.
    pub label: String,
    /// Its name, if the engine can tell.
    pub table: Option<TableName>,
    pub action: ChangeAction,
    pub cause: Cause,
    pub rows: u64,
    /// The rows or their values are destroyed by DDL.
    pub is_loss: bool,
    /// One for each row that is updated or deleted, if they are all known by their keys.
    pub marks: Option<Marks>,
    /// The same of the new values, where those are computed from other data. A new row has its values for a key.
    pub new_marks: Option<Marks>,
    /// Once it has run and if steps follow, the [`Mark::key`](super::Mark::key) of each row, old and new.
    pub written: Option<Vec<u64>>,
    pub sample: Vec<Sample>,
}

/// Why a write is not fully counted.
#[derive(Debug, Clone)]
pub(crate) struct Gap {
    /// The end of the sentence "there is no full count and no ceiling: …".
    pub reason: String,
    /// The engine can still keep the write within a number of rows.
    pub can_hold: bool,
}

/// What an engine needs to restore the rows that one statement changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UndoData {
    /// In a form of the engine's own, which later releases must still read.
    pub bytes: Vec<u8>,
    /// It holds values that are denied or masked, and so is stored only sealed.
    pub holds_closed: bool,
}

impl TableChange {
    pub fn new(lens: &Lens, table: &TableName, action: ChangeAction, cause: Cause, rows: u64) -> Self {
        let (id, label, table) = (table_id(table), lens.label(table), Some(table.clone()));
        let (marks, new_marks, written, sample) = Default::default();
        Self { id, label, table, action, cause, rows, is_loss: false, marks, new_marks, written, sample }
    }

    /// Whether it is of the same table, action and cause.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.id, self.action, self.cause) == (&other.id, other.action, other.cause)
    }

    pub fn overwrites(&self) -> bool {
        self.action != ChangeAction::Insert
    }

    /// Whether its rows count against a ceiling. What a trigger adds, as to a history table, harms nothing.
    pub fn counts(&self) -> bool {
        self.cause != Cause::Trigger || self.overwrites()
    }

    pub fn shown(&self, step: Option<usize>) -> Change {
        let Self { action, cause, rows, .. } = *self;
        Change { table: self.label.clone(), action, cause, rows, step, sample: self.sample.clone() }
    }
}

impl ChangeSet {
    /// Records a reason why rows go uncounted. The first reason is kept, and the weakest hold.
    pub fn add_gap(&mut self, reason: impl Into<String>, can_hold: bool) {
        match &mut self.gap {
            Some(gap) if can_hold || !gap.can_hold => {}
            gap => *gap = Some(Gap { reason: reason.into(), can_hold }),
        }
    }

    /// Records a reason why it cannot be undone. The first one is kept.
    pub fn cannot_undo(&mut self, since: impl Into<String>) {
        self.not_undoable.get_or_insert_with(|| since.into());
    }

    /// Takes over the marks of the rows that were `predicted`, for each change that was measured to have no others.
    pub fn keep_marks(&mut self, predicted: Self) {
        for listed in predicted.changes {
            let alike = self.changes.iter_mut().find(|change| change.is_like(&listed) && change.rows <= listed.rows);
            if let Some(measured) = alike {
                (measured.marks, measured.new_marks) = (listed.marks, listed.new_marks);
            }
        }
    }

    /// The rows of those changes that pass a test.
    pub fn rows(&self, test: impl Fn(&TableChange) -> bool) -> u64 {
        self.changes.iter().filter(|change| test(change)).map(|change| change.rows).sum()
    }
}
