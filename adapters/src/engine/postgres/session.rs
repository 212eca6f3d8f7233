//! One write on PostgreSQL.

use std::collections::HashMap;

use async_trait::async_trait;

use super::wire::{Status, Wire};
use super::{Postgres, apply_context, convert};
use crate::engine::pool::{Lease, Purpose};
use crate::engine::{Applied, Change, Job, Mode, Relation, Session, look_up, within};
use crate::rows::Caps;
use crate::{Context, Error, ErrorCode, Result};

/// The rows that this backend has inserted and changed in each table, through cascades and triggers too, under the
/// root of its family. Earlier transactions may be in it, so only a difference means anything.
const ACTIVITY: &str = "
    WITH RECURSIVE touched AS (
        SELECT oid, pg_stat_get_xact_tuples_inserted(oid) AS inserted,
               pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) AS changed
        FROM pg_class WHERE relkind = 'r' AND oid >= 16384
    ), family AS (
        SELECT * FROM touched WHERE inserted + changed > 0
        UNION ALL
        SELECT inhparent, inserted, changed FROM family JOIN pg_inherits ON inhrelid = oid AND inhseqno = 1
    )
    SELECT oid::text, sum(inserted), sum(changed) FROM family
    WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = oid) GROUP BY oid";

const INVALID_INDEXES: &str = "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid";

pub(super) struct Transaction<'a> {
    engine: &'a Postgres,
    lease: Lease<Wire>,
    mode: Mode,
    /// The server's `track_counts` is on.
    counts: bool,
}

impl<'a> Transaction<'a> {
    pub async fn begin(engine: &'a Postgres, mode: Mode, context: &Context) -> Result<Self> {
        if mode == Mode::Alone {
            let lease = engine.pool.lease(Purpose::Write, || alone(engine, context)).await?;
            return Ok(Self { engine, lease, mode, counts: false });
        }
        loop {
            let mut lease = engine.lease().await?;
            let wire = lease.connection()?;
            wire.batch.append(&engine.start("BEGIN", mode)?);
            apply_context(&mut wire.batch, context, true)?;
            wire.batch.fetch("SELECT current_setting('track_counts')::bool", &[])?;
            match within(engine.settings.timeout, wire.exchange(Caps::NONE)).await {
                Ok(reply) => {
                    let counts = reply.rows.finish().get(0).is_some_and(|row| row.flag(0));
                    return Ok(Self { engine, lease, mode, counts });
                }
                Err(error) if lease.was_stale(&error) => lease.discard(),
                Err(error) => return Err(error),
            }
        }
    }

    async fn activity(&mut self) -> Result<HashMap<String, (u64, u64)>> {
        let wire = self.lease.connection()?;
        wire.batch.fetch(ACTIVITY, &[])?;
        let rows = wire.exchange(Caps::NONE).await?.rows.finish();
        Ok(rows
            .iter()
            .map(|row| (row.text(0).into(), (row.count(1).unwrap_or(0), row.count(2).unwrap_or(0))))
            .collect())
    }

    async fn run(&mut self, job: Job<'_>) -> Result<Applied> {
        let watched = self.counts && !job.targets.is_empty();
        let before = if watched { self.activity().await? } else { HashMap::new() };
        let (wire, (text, params)) = (self.lease.connection()?, job.statement.sql()?);
        let params = convert(wire, text, params).await?;
        wire.batch.fetch(text, &params)?;
        if watched {
            // Deferred triggers would otherwise change rows after the count.
            wire.batch.run("SET CONSTRAINTS ALL IMMEDIATE", &[])?;
        }
        let reply = wire.exchange(job.caps).await?;
        // A SELECT that returns rows counts those, and one that returns none has made a table of them.
        let counts_changes = !reply.tag.starts_with("SELECT") || reply.types.is_empty();
        let direct = reply.tag.rsplit(' ').next().and_then(|rows| rows.parse().ok()).filter(|_| counts_changes);
        let rows = self.engine.finish(wire, reply).await?;
        let after = if watched { self.activity().await? } else { HashMap::new() };
        let changes = after.into_iter().map(|(table, (inserted, changed))| {
            let (old_inserted, old_changed) = before.get(&table).copied().unwrap_or_default();
            Change {
                table,
                inserted: inserted.saturating_sub(old_inserted),
                changed: changed.saturating_sub(old_changed),
            }
        });
        Ok(Applied { rows, direct, changes: changes.collect(), holds_cascades: false })
    }

    /// A failed `CREATE INDEX CONCURRENTLY` or `REINDEX` leaves an invalid index, which the error must name.
    async fn run_alone(&mut self, job: Job<'_>) -> Result<Applied> {
        let names = |rows: crate::Rows| rows.iter().map(|row| format!("`{}`", row.text(0))).collect::<Vec<_>>();
        let wire = self.lease.connection()?;
        wire.batch.fetch(INVALID_INDEXES, &[])?;
        let before = names(wire.exchange(Caps::NONE).await?.rows.finish());
        let error = match within(self.engine.settings.ddl_timeout, self.run(job)).await {
            Ok(applied) => return Ok(applied),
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
    async fn apply(&mut self, job: Job<'_>) -> Result<Applied> {
        match self.mode {
            Mode::Alone => self.run_alone(job).await,
            mode => within(self.engine.settings.timeout_of(mode), self.run(job)).await,
        }
    }

    async fn freeze(&mut self, tables: &[Relation]) -> Result<()> {
        // A materialized view cannot be locked, and only a refresh changes it.
        for table in tables.iter().filter(|table| self.mode != Mode::Alone && table.is_table) {
            self.lease.connection()?.batch.run(&format!("LOCK TABLE {}", table.sql), &[])?;
        }
        Ok(())
    }

    fn sees_cascades(&self) -> bool {
        self.counts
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
            (Status::Idle, Mode::Rows) => self.lease.release(),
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
