//! One write on SQLite.

use async_trait::async_trait;

use super::Sqlite;
use super::connection::Handle;
use super::tracker::Tracker;
use crate::engine::pool::{Lease, Purpose};
use crate::engine::{Applied, Job, Mode, Session};
use crate::{ErrorCode, Result};

pub(super) struct Transaction<'a> {
    engine: &'a Sqlite,
    lease: Lease<Handle>,
    mode: Mode,
    /// Nothing has run that could leave a setting or a temporary object on the connection.
    reusable: bool,
}

impl<'a> Transaction<'a> {
    pub async fn begin(engine: &'a Sqlite, mode: Mode) -> Result<Self> {
        let mut this = Self { engine, lease: engine.lease(Purpose::Write).await?, mode, reusable: mode == Mode::Rows };
        match mode {
            Mode::Alone => this.lease.connection()?.allow_vacuum(),
            // Taking the write lock now keeps every count in this transaction true.
            _ => this.command("BEGIN IMMEDIATE").await?,
        }
        Ok(this)
    }

    async fn command(&mut self, command: &'static str) -> Result<()> {
        let limit = self.engine.settings.timeout_of(self.mode) + self.engine.settings.lock_timeout;
        self.lease.connection()?.run(limit, move |open| Ok(open.sqlite.execute_batch(command)?)).await
    }

    async fn end(&mut self, command: &'static str) -> Result<()> {
        let ended = if self.mode == Mode::Alone { Ok(()) } else { self.command(command).await };
        match self.reusable && self.lease.connection()?.is_idle() {
            true => self.lease.release(),
            false => self.lease.stop().await,
        }
        ended
    }
}

#[async_trait]
impl Session for Transaction<'_> {
    async fn apply(&mut self, job: Job<'_>) -> Result<Applied> {
        let (text, params) = job.statement.sql()?;
        let (text, params, caps, targets) = (text.to_owned(), params.to_vec(), job.caps, job.targets.to_vec());
        let reusable = std::mem::take(&mut self.reusable);
        let run = self.lease.connection()?.run(self.engine.settings.timeout_of(self.mode), move |open| {
            let tracker = (!targets.is_empty()).then(|| Tracker::start(open, &text, &targets)).transpose()?;
            let rows = open.write(&text, &params, caps)?;
            let Some(tracker) = tracker else { return Ok((Applied { rows, ..Applied::default() }, false)) };
            // A view's triggers do the work, and the statement itself reports none.
            let direct = Some(open.sqlite.changes()).filter(|_| targets.iter().all(|target| !target.is_view));
            let has_triggers = tracker.has_triggers;
            Ok((Applied { rows, direct, changes: tracker.finish(open)?, holds_cascades: false }, has_triggers))
        });
        let (applied, has_triggers) = run.await?;
        self.reusable = reusable && !has_triggers;
        Ok(applied)
    }

    fn sees_cascades(&self) -> bool {
        true
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.end("COMMIT").await.map_err(|error| match error.sqlstate() {
            Some("SQLITE_BUSY") => {
                error.meaning(ErrorCode::Database, "a reader held the commit up, so it was rolled back")
            }
            _ => error,
        })
    }

    async fn rollback(mut self: Box<Self>) {
        // Closing the connection, which follows a failure here, rolls back too.
        let _ = self.end("ROLLBACK").await;
    }
}
