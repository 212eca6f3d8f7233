//! The steps of a write that an engine carries out.

use async_trait::async_trait;

use super::{Relation, Statement};
use crate::rows::Caps;
use crate::{Result, Rows};

/// How a write runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Changes to rows, in a transaction.
    Rows,
    /// Changes to rows that no transaction could undo.
    Irreversible,
    /// DDL in a transaction, under `ddl_timeout`.
    Ddl,
    /// Outside any transaction, on a connection of its own, under `ddl_timeout`.
    Alone,
}

/// A write, within a [`Session`].
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub statement: Statement<'a>,
    /// For the rows that it returns.
    pub caps: Caps,
    /// The tables that it names as targets. If there are any, the engine reports what changed in every table.
    pub targets: &'a [Relation],
    /// It is an upsert or a REPLACE, for which MySQL counts a row twice.
    pub replaces: bool,
    /// The most rows that it may change, for an engine that cannot roll back and can pin keys instead.
    pub pin: Option<u64>,
}

impl<'a> Job<'a> {
    pub fn plain(statement: Statement<'a>) -> Self {
        Self { statement, caps: Caps::NONE, targets: &[], replaces: false, pin: None }
    }
}

/// What a [`Job`] did.
#[derive(Default)]
pub(crate) struct Applied {
    pub rows: Rows,
    /// The rows that the statement itself reports.
    pub direct: Option<u64>,
    pub changes: Vec<Change>,
    /// The change that names no table has the cascaded rows in it too.
    pub holds_cascades: bool,
}

/// What the engine saw happen to one table, through cascades and triggers too.
#[derive(Debug, Clone, Default)]
pub(crate) struct Change {
    /// Its [`Relation::id`], or empty where the engine cannot tell the table.
    pub table: String,
    pub inserted: u64,
    /// Updated or deleted.
    pub changed: u64,
}

/// One write from start to end. Dropping it stops the work, and rolls back what can be.
#[async_trait]
pub(crate) trait Session: Send {
    async fn apply(&mut self, job: Job<'_>) -> Result<Applied>;

    /// Keeps other writers away from whole tables until the end, where the engine can and does not already.
    async fn freeze(&mut self, _tables: &[Relation]) -> Result<()> {
        Ok(())
    }

    /// Whether [`Applied::changes`] holds cascaded rows. If not, they are counted again under lock before the write.
    fn sees_cascades(&self) -> bool;

    async fn commit(self: Box<Self>) -> Result<()>;

    async fn rollback(self: Box<Self>);
}
