//! One write on SQLite.

use async_trait::async_trait;

use super::Sqlite;
use super::connection::{Handle, Open};
use super::tracker::Tracker;
use crate::engine::pool::{Lease, Purpose};
use crate::engine::{Abilities, Activity, Mode, Ran, Session};
use crate::rows::Caps;
use crate::{ErrorCode, Result, Rows, Value};

pub(super) struct Transaction<'a> {
    engine: &'a Sqlite,
    lease: Lease<Handle>,
    mode: Mode,
    tracker: Tracker,
}

impl<'a> Transaction<'a> {
    pub async fn begin(engine: &'a Sqlite, mode: Mode) -> Result<Self> {
        let mut this = Self { engine, lease: engine.lease(Purpose::Write).await?, mode, tracker: Tracker::default() };
        match mode {
            Mode::Alone => this.lease.connection()?.allow_vacuum(),
            Mode::Preview => this.command("PRAGMA query_only = ON; BEGIN").await?,
            // Taking the write lock now keeps every read in this transaction true.
            _ => this.command("BEGIN IMMEDIATE").await?,
        }
        Ok(this)
    }

    async fn on_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Open) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.lease.connection()?.run(self.engine.settings.timeout_of(self.mode), work).await
    }

    async fn command(&mut self, command: &'static str) -> Result<()> {
        let limit = self.engine.settings.timeout_of(self.mode) + self.engine.settings.lock_timeout;
        let run = move |open: &mut Open| Ok(open.sqlite.execute_batch(command)?);
        self.lease.connection()?.run(limit, run).await
    }

    async fn end(&mut self, command: &'static str) -> Result<()> {
        let ended = match self.mode {
            Mode::Alone => Ok(()),
            Mode::Preview => self.command("ROLLBACK; PRAGMA query_only = OFF").await,
            _ => self.command(command).await,
        };
        // DDL may have left a setting or a temporary object on the connection.
        let is_clean = ended.is_ok() && !matches!(self.mode, Mode::Ddl | Mode::Alone);
        if is_clean && self.lease.connection()?.is_idle() {
            self.lease.release();
        } else {
            self.lease.stop().await;
        }
        ended
    }
}

#[async_trait]
impl Session for Transaction<'_> {
    fn abilities(&self) -> Abilities {
        // The clock moves between statements, so a filter on the time can select other rows than a read just did.
        Abilities { measures_cascades: true, measures_triggers: true, has_snapshot: false, locks_rows: false }
    }

    async fn read(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Rows> {
        let (text, params) = (text.to_owned(), params.to_vec());
        self.on_thread(move |open| open.write(&text, &params, caps)).await
    }

    async fn run(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran> {
        let (text, params) = (text.to_owned(), params.to_vec());
        let (rows, direct) =
            self.on_thread(move |open| Ok((open.write(&text, &params, caps)?, open.sqlite.changes()))).await?;
        Ok(Ran { rows, direct: Some(direct), overwritten: Some(self.tracker.overwritten()), first_id: None })
    }

    /// In SQL, only another insert sets it.
    async fn forget_last_id(&mut self) -> Result<()> {
        self.command(
            "PRAGMA query_only = OFF; CREATE TEMP TABLE sandal_id (id); INSERT INTO temp.sandal_id (rowid) VALUES (0);
             DROP TABLE temp.sandal_id",
        )
        .await?;
        if self.mode == Mode::Preview { self.command("PRAGMA query_only = ON").await } else { Ok(()) }
    }

    async fn watch(&mut self, may_trigger: bool) -> Result<()> {
        let tracker = self.tracker.clone();
        self.on_thread(move |open| tracker.start(open, may_trigger)).await
    }

    async fn activity(&mut self, _: bool) -> Result<Activity> {
        self.on_thread(Tracker::stop).await.map(|()| self.tracker.take())
    }

    /// Switching it off again would forget the rows that break a key, so it ends with the transaction.
    async fn put_off_keys(&mut self, is_put_off: bool) -> Result<()> {
        if is_put_off { self.command("PRAGMA defer_foreign_keys = ON").await } else { Ok(()) }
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
