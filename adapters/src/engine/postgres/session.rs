//! One write on PostgreSQL.

use async_trait::async_trait;
use sandal_core::{Action, Dialect, Loss, TableName};

use super::activity::Snapshot;
use super::wire::{Status, Wire};
use super::{Postgres, apply_context, convert, dependents, rights};
use crate::engine::pool::{Lease, Purpose};
use crate::engine::{Abilities, Activity, Dependent, Mode, Ran, RowPolicy, Session, look_up, quoted, within};
use crate::rows::Caps;
use crate::{Context, Error, ErrorCode, Result, Rows, Value};

const INVALID_INDEXES: &str = "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid";

const SETTINGS: &str =
    "SELECT current_setting('track_counts')::bool, current_setting('default_transaction_isolation') = 'serializable'";

/// What the server says of a name that stands for nothing.
const UNDEFINED: [&str; 5] = ["42704", "42P01", "42703", "42883", "3F000"];

pub(super) struct Transaction<'a> {
    engine: &'a Postgres,
    lease: Lease<Wire>,
    mode: Mode,
    /// The server's `track_counts` is on.
    counts: bool,
    /// What the statistics showed when the measuring started, and whether triggers were expected.
    watched: Option<(Snapshot, bool)>,
}

impl<'a> Transaction<'a> {
    pub async fn begin(engine: &'a Postgres, mode: Mode, context: &Context) -> Result<Self> {
        // In one snapshot a write changes just the rows that were read, and a cascade to any other fails. DDL needs to
        // see what was committed while it waited for its lock.
        let mut begin = match mode {
            Mode::Preview => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Mode::Rows => "BEGIN ISOLATION LEVEL REPEATABLE READ",
            Mode::Contended | Mode::Ddl => "BEGIN ISOLATION LEVEL READ COMMITTED",
            Mode::Alone => {
                let lease = engine.pool.lease(Purpose::Write, || alone(engine, context)).await?;
                return Ok(Self { engine, lease, mode, counts: false, watched: None });
            }
        };
        loop {
            let mut lease = engine.lease().await?;
            let wire = lease.connection()?;
            wire.batch.append(&engine.start(begin, mode)?);
            apply_context(&mut wire.batch, context, true)?;
            wire.batch.fetch(SETTINGS, &[])?;
            let settings = match within(engine.settings.timeout, wire.exchange(Caps::NONE)).await {
                Ok(reply) => reply.rows.finish(),
                Err(error) if lease.was_stale(&error) => {
                    lease.discard();
                    continue;
                }
                Err(error) => return Err(error),
            };
            let is_set = |column| settings.get(0).is_some_and(|row| row.flag(column));
            let this = Self { engine, lease, mode, counts: is_set(0), watched: None };
            // Serializable transactions protect each other only while all of them are.
            if !is_set(1) || !matches!(mode, Mode::Rows | Mode::Contended) || begin == "BEGIN" {
                return Ok(this);
            }
            Box::new(this).rollback().await;
            begin = "BEGIN";
        }
    }

    async fn fetch(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran> {
        let wire = self.lease.connection()?;
        let params = convert(wire, text, params).await?;
        wire.batch.fetch(text, &params)?;
        let reply = wire.exchange(caps).await?;
        // A SELECT that returns rows counts those, and one that returns none has made a table of them.
        let counts_changes = !reply.tag.starts_with("SELECT") || reply.types.is_empty();
        let direct = reply.tag.rsplit(' ').next().and_then(|rows| rows.parse().ok()).filter(|_| counts_changes);
        Ok(Ran { rows: self.engine.finish(wire, reply).await?, direct, ..Ran::default() })
    }

    async fn fetch_in_time(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran> {
        within(self.engine.settings.timeout_of(self.mode), self.fetch(text, params, caps)).await
    }

    /// A failed `CREATE INDEX CONCURRENTLY` or `REINDEX` leaves an invalid index, which the error must name.
    async fn run_alone(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran> {
        let names = |rows: crate::Rows| rows.iter().map(|row| format!("`{}`", row.text(0))).collect::<Vec<_>>();
        let wire = self.lease.connection()?;
        wire.batch.fetch(INVALID_INDEXES, &[])?;
        let before = names(wire.exchange(Caps::NONE).await?.rows.finish());
        let error = match within(self.engine.settings.ddl_timeout, self.fetch(text, params, caps)).await {
            Ok(ran) => return Ok(ran),
            Err(error) => error,
        };
        self.lease.stop().await;
        let Ok(after) = look_up(self.engine, &Context::default(), INVALID_INDEXES, &[]).await else {
            return Err(error);
        };
        let left: Vec<_> = names(after).into_iter().filter(|index| !before.contains(index)).collect();
        let code = error.code();
        Err(match left.is_empty() {
            true => error.meaning(
                code,
                "it ran outside a transaction and left no invalid index, but any part that it finished stays",
            ),
            false => error
                .meaning(code, &format!("it left the invalid index {} behind", left.join(", ")))
                .with_hint("remove that with DROP INDEX CONCURRENTLY before trying again"),
        })
    }
}

/// A new connection whose settings come with the login, since without a transaction `SET` would outlive us on a pooler.
async fn alone(engine: &Postgres, context: &Context) -> Result<Wire> {
    let search_path = &engine.pins()?.search_path;
    let escape = |value: &str| value.replace('\\', "\\\\").replace(' ', "\\ ");
    let pinned = engine.pins()?.values(&engine.settings, Mode::Alone).into_iter();
    let options: Vec<_> = pinned.map(|(name, value)| format!("-c {name}={}", escape(&value))).collect();
    let mut wire = match engine.open(&options.join(" ")).await {
        // A pooler refuses options. The timeout is then ours to keep, and the rest must already be right.
        Err(error) if error.sqlstate() == Some("08P01") => engine.open("").await?,
        opened => opened?,
    };
    let current = "SELECT current_setting('standard_conforming_strings')::bool, current_setting('search_path')";
    wire.batch.fetch(current, &[])?;
    let rows = within(engine.settings.timeout, wire.exchange(Caps::NONE)).await?.rows.finish();
    match rows.get(0).filter(|row| row.flag(0)).map(|row| row.text(1)) {
        Some(path) if path == search_path => {
            apply_context(&mut wire.batch, context, false)?;
            wire.exchange(Caps::NONE).await.map(|_| wire)
        }
        Some(_) if engine.settings.schemas.is_none() && context.role.is_none() && context.settings.is_empty() => {
            Ok(wire)
        }
        _ => Err(Error::config("the search path and role cannot be set outside a transaction through a pooler")
            .with_hint("run this statement on a direct connection")),
    }
}

#[async_trait]
impl Session for Transaction<'_> {
    fn abilities(&self) -> Abilities {
        Abilities {
            measures_cascades: self.counts,
            measures_triggers: self.counts,
            has_snapshot: self.mode == Mode::Rows,
            locks_rows: matches!(self.mode, Mode::Contended | Mode::Ddl),
        }
    }

    /// The savepoint and its release travel with other requests, so they cost no round trip.
    async fn read(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Rows> {
        if self.mode == Mode::Alone {
            return Ok(self.fetch_in_time(text, params, caps).await?.rows);
        }
        self.lease.connection()?.batch.run("SAVEPOINT sandal_read", &[])?;
        let read = self.fetch_in_time(text, params, caps).await;
        let wire = self.lease.connection()?;
        if read.is_err() && wire.status() == Status::InTransaction {
            wire.batch.run("ROLLBACK TO sandal_read", &[])?;
        }
        wire.batch.run("RELEASE sandal_read", &[])?;
        read.map(|ran| ran.rows)
    }

    async fn run(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran> {
        match self.mode {
            Mode::Alone => self.run_alone(text, params, caps).await,
            _ => self.fetch_in_time(text, params, caps).await,
        }
    }

    async fn forget_last_id(&mut self) -> Result<()> {
        self.fetch_in_time("DISCARD SEQUENCES", &[], Caps::NONE).await.map(drop)
    }

    async fn watch(&mut self, may_trigger: bool) -> Result<()> {
        if self.counts {
            let before = self.fetch_in_time(&Snapshot::query(may_trigger), &[], Caps::NONE).await?.rows;
            self.watched = Some((Snapshot::read(&before), may_trigger));
        }
        Ok(())
    }

    async fn activity(&mut self, fires_deferred: bool) -> Result<Activity> {
        let Some((before, may_trigger)) = self.watched.take() else { return Ok(Activity::default()) };
        if fires_deferred {
            self.lease.connection()?.batch.run("SET CONSTRAINTS ALL IMMEDIATE", &[])?;
        }
        let after = self.fetch_in_time(&Snapshot::query(may_trigger), &[], Caps::NONE).await?.rows;
        Ok(Snapshot::read(&after).since(&before))
    }

    async fn hides_rows(&mut self, table: &TableName) -> Result<bool> {
        let name = [quoted(Dialect::Postgres, table).into()];
        let active = self.read("SELECT row_security_active($1::text)", &name, Caps::NONE).await?;
        Ok(active.get(0).is_some_and(|row| row.flag(0)))
    }

    async fn row_policy(&mut self, table: &TableName, action: Action) -> Result<RowPolicy> {
        let name = [quoted(Dialect::Postgres, table).into()];
        Ok(rights::policy(&self.read(&rights::policy_query(action), &name, Caps::NONE).await?))
    }

    async fn dependents(&mut self, loss: &Loss, cascades: bool) -> Result<Option<Vec<Dependent>>> {
        let Some((text, params)) = dependents::query(loss, cascades) else { return Ok(None) };
        match self.read(&text, &params, Caps::NONE).await {
            Ok(rows) => Ok(Some(dependents::read(&rows))),
            Err(error) if error.code() != ErrorCode::Database => Err(error),
            Err(error) if error.sqlstate().is_some_and(|state| UNDEFINED.contains(&state)) => Err(error),
            // Without CASCADE, what holds no rows takes none with it.
            Err(_) => Ok((!cascades).then(Vec::new)),
        }
    }

    /// A materialized view cannot be locked, and only a refresh changes it. A table that the login may not lock, it
    /// cannot count either.
    async fn freeze(&mut self, tables: &[&TableName]) -> Result<()> {
        for table in tables.iter().take(if self.mode == Mode::Alone { 0 } else { usize::MAX }) {
            match self.read(&format!("LOCK TABLE {}", quoted(Dialect::Postgres, table)), &[], Caps::NONE).await {
                Err(error) if error.code() != ErrorCode::Database => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        let wire = self.lease.connection()?;
        if self.mode == Mode::Alone {
            self.lease.discard();
            return Ok(());
        }
        wire.batch.fetch("COMMIT", &[])?;
        let reply = within(self.engine.settings.timeout_of(self.mode), wire.exchange(Caps::NONE)).await;
        match (wire.status(), self.mode) {
            (Status::Idle, Mode::Rows | Mode::Contended) => self.lease.release(),
            // DDL may have made temporary tables.
            _ => self.lease.stop().await,
        }
        match reply?.tag.as_str() {
            "COMMIT" => Ok(()),
            _ => Err(Error::new(ErrorCode::Database, "the server rolled the transaction back")),
        }
    }

    async fn rollback(mut self: Box<Self>) {
        let Ok(wire) = self.lease.connection() else { return };
        let _ = tokio::time::timeout(self.engine.settings.timeout, wire.reset()).await;
        match wire.status() == Status::Idle && self.mode != Mode::Alone {
            true => self.lease.release(),
            false => self.lease.stop().await,
        }
    }
}
