//! What the write sequence asks of an engine: to predict a statement's change set, and to apply and measure it.

use async_trait::async_trait;
use sandal_core::Verdict;

use super::{Mode, Statement};
use crate::change::{ChangeSet, Lens, Pins, UndoData};
use crate::rows::Caps;
use crate::{Context, Error, Result, Rows};

/// The most bytes of rows that a write holds in memory. Past that it is not undoable.
pub(crate) const MAX_HELD_BYTES: usize = 128 << 20;

/// What the operations of one transaction share.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub mode: Mode,
    /// They are predicted, and unless it is a preview applied, one by one and in this order.
    pub operations: &'a [Operation<'a>],
    pub context: &'a Context,
    pub lens: &'a Lens,
}

/// One statement of a write, or the undoing of one.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub work: Work<'a>,
    /// The only rows that its updates and deletes may select.
    pub pins: Option<&'a Pins>,
    /// Its rows are to be kept for undo.
    pub keeps_undo: bool,
    /// Its rows are to be counted. If not, as when that took too long, a prediction reads none and has a gap.
    pub counts: bool,
    /// An earlier step changes the schema, so the catalog may not hold for this one.
    pub follows_ddl: bool,
    /// The most rows that it may change, if it is bounded. It matters where nothing can be rolled back.
    pub most: Option<u64>,
    /// For the rows that it returns.
    pub caps: Caps,
}

#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// What the verdict says to run, which may be a read.
    Run(&'a Verdict, Statement<'a>),
    /// Restores the rows of an [`UndoData`]. A row that has changed since is an `undo_conflict`, which a prediction
    /// gives as its refusal.
    Undo(&'a [u8]),
}

/// Takes the undo data that an operation will have if it does just what was predicted, where an engine knows that
/// before it runs. The ledger's disk then works while the server does.
pub(crate) type UndoSender = tokio::sync::oneshot::Sender<UndoData>;

/// What an operation did.
pub(crate) struct Applied {
    /// The prediction, corrected by what the engine measured.
    pub changes: ChangeSet,
    /// The rows that it returned, before masks, and the server's warnings.
    pub rows: Rows,
    /// Unset if none was asked for, or `changes` says why there is none.
    pub undo: Option<UndoData>,
    /// An undo's rows that triggers left unlike the record: as the record has them, and as they are.
    pub unlike: Vec<crate::change::TableChange>,
}

/// What a login may do to the rows of one table.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rights {
    pub insert: Right,
    pub update: Right,
    pub delete: Right,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Right {
    None,
    SomeColumns,
    Whole,
}

impl Right {
    pub fn new(on_some_columns: bool, on_all: bool) -> Self {
        match (on_some_columns, on_all) {
            (_, true) => Self::Whole,
            (true, false) => Self::SomeColumns,
            (false, false) => Self::None,
        }
    }
}

/// One transaction, or where there is none, one run of statements. Dropping it stops the work, and rolls back.
#[async_trait]
pub(crate) trait Writer: Send {
    /// What an operation would change now, found by reads alone and narrowed to its pins. Rows are listed by key up
    /// to the policy's `pinned_rows`, and only counted past that. A row of another tenant is a `blocked` error.
    async fn predict(&mut self, operation: &Operation<'_>) -> Result<ChangeSet>;

    /// Runs the operation that was `predicted` last, on those rows and no others as far as the engine allows.
    async fn apply(
        &mut self,
        operation: &Operation<'_>,
        predicted: ChangeSet,
        early_undo: UndoSender,
    ) -> Result<Applied>;

    /// Runs a statement of our own, which is not measured: the insert of an idempotency key.
    async fn run(&mut self, statement: Statement<'_>) -> Result<()>;

    /// Whether the server gave the transaction up because it met another, so that a new one may succeed.
    fn is_conflict(&self, error: &Error) -> bool;

    /// Whether everything that it has been given to do can be rolled back.
    fn rolls_back(&self) -> bool;

    async fn commit(self: Box<Self>) -> Result<()>;

    async fn rollback(self: Box<Self>);
}
