//! Predicts and measures a write on the SQL engines.
//!
//! A prediction lists the rows that the statement selects, and follows foreign keys from them level by level. The same
//! reads serve a preview and, under lock, the write itself. What the engine counts beyond them is a trigger's work.

mod cascade;
mod checks;
mod coerce;
mod conflicts;
mod counted;
mod datum;
mod earlier;
mod images;
mod inserted;
mod json;
mod losses;
mod measure;
mod misfits;
mod policies;
mod predict;
mod query;
mod readback;
mod reader;
mod report;
mod restore;
mod selected;
mod stored;
mod target;
mod text;
mod trace;
mod turns;
mod undo;
mod zones;

use async_trait::async_trait;
use sandal_core::{Dialect, Tier};

use self::datum::Datum;
use self::trace::Trace;
use super::survey::Survey;
use crate::change::{ChangeSet, Lens, RowMap};
use crate::engine::{
    Applied, Counts, Job, Mode, Operation, Session, Statement, TriggerReach, UndoSender, Work, Writer,
};
use crate::rows::Caps;
use crate::{Error, Result};

pub(super) struct SqlWriter<'a> {
    session: Box<dyn Session + 'a>,
    dialect: Dialect,
    mode: Mode,
    survey: &'a Survey,
    lens: &'a Lens,
    /// The operation that was predicted last.
    trace: Trace<'a>,
    /// What its triggers may do unmeasured.
    reach: TriggerReach,
    /// What MySQL counted for its reads, whose temporary tables move the same counters as rows do.
    noise: Counts,
    /// The write has no other step.
    is_only_step: bool,
    /// How many operations that change rows have yet to be applied.
    changes_left: usize,
    /// The rows that earlier operations have written, by the marks of their keys, each with the values that it had
    /// before the first. A new row has none.
    earlier: RowMap<u64, Vec<Datum>>,
}

impl<'a> SqlWriter<'a> {
    pub fn new(session: Box<dyn Session + 'a>, job: Job<'a>, survey: &'a Survey) -> Self {
        let (trace, reach, noise, earlier) = Default::default();
        let changes_left =
            job.operations.iter().filter(|operation| is_measured(operation, job.lens.guard.dialect())).count();
        let (dialect, mode, lens) = (job.lens.guard.dialect(), job.mode, job.lens);
        let is_only_step = job.operations.len() == 1;
        Self { session, dialect, mode, survey, lens, trace, reach, noise, is_only_step, changes_left, earlier }
    }

    fn is_preview(&self) -> bool {
        self.mode == Mode::Preview
    }

    fn has_tenant(&self) -> bool {
        self.lens.guard.policy().tenancy.is_some()
    }
}

/// Whether an operation can set off triggers and foreign keys. SQLite deletes the rows of a table that it drops.
fn is_measured(operation: &Operation<'_>, dialect: Dialect) -> bool {
    let Work::Run(verdict, _) = operation.work else { return true };
    let plan = verdict.plan();
    let empties =
        (plan.truncates && dialect == Dialect::Postgres) || (dialect == Dialect::Sqlite && !plan.lost.is_empty());
    !plan.writes.is_empty() || empties
}

/// Whether the server refused because the login lacks a privilege, or the database can only be read.
pub(super) fn is_not_permitted(error: &Error) -> bool {
    const MYSQL_DENIED: [u16; 7] = [1044, 1142, 1143, 1290, 1345, 1370, 1792];
    let is_denied = |state: &str| ["42501", "25006", "SQLITE_READONLY"].contains(&state);
    error.sqlstate().is_some_and(is_denied) || error.number().is_some_and(|number| MYSQL_DENIED.contains(&number))
}

#[async_trait]
impl Writer for SqlWriter<'_> {
    async fn predict(&mut self, operation: &Operation<'_>) -> Result<ChangeSet> {
        (self.trace, self.reach, self.noise) = Default::default();
        match operation.work {
            Work::Run(verdict, _) if verdict.tier == Tier::Read => return Ok(ChangeSet::default()),
            Work::Run(verdict, statement) => self.predict_statement(operation, verdict, statement.sql()?.1).await?,
            Work::Undo(data) => self.predict_undo(data).await?,
        }
        self.note_hazards(operation).await?;
        Ok(self.change_set(operation))
    }

    async fn apply(
        &mut self,
        operation: &Operation<'_>,
        predicted: ChangeSet,
        early_undo: UndoSender,
    ) -> Result<Applied> {
        if is_measured(operation, self.dialect) {
            self.changes_left = self.changes_left.saturating_sub(1);
            return self.apply_measured(operation, &predicted, early_undo).await;
        }
        let Work::Run(_, statement) = operation.work else { return Err(Error::argument("an undo is always measured")) };
        let (text, params) = statement.sql()?;
        let rows = self.session.run(text, params, operation.caps).await?.rows;
        Ok(Applied { changes: predicted, rows, undo: None, unlike: Vec::new() })
    }

    async fn run(&mut self, statement: Statement<'_>) -> Result<()> {
        let (text, params) = statement.sql()?;
        self.session.run(text, params, Caps::NONE).await.map(drop)
    }

    fn is_conflict(&self, error: &Error) -> bool {
        matches!(error.sqlstate(), Some("40001" | "40P01"))
    }

    fn rolls_back(&self) -> bool {
        self.mode != Mode::Alone && !(self.mode == Mode::Ddl && self.dialect == Dialect::Mysql)
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let Self { session, trace, .. } = *self;
        // The rows are freed while the server waits for its disk.
        futures_util::future::join(session.commit(), async { drop(trace) }).await.0
    }

    async fn rollback(self: Box<Self>) {
        self.session.rollback().await;
    }
}
