//! One write on MySQL.

use async_trait::async_trait;

use super::Mysql;
use super::connection::Link;
use crate::Result;
use crate::engine::pool::{Lease, Purpose};
use crate::engine::{Applied, Change, Job, Mode, Session, within};
use crate::rows::Caps;

/// The rows that this session has updated and deleted, in triggers too.
const HANDLED: &str = "SHOW SESSION STATUS WHERE variable_name IN ('Handler_update', 'Handler_delete')";

/// Has a row on a server that carries out cascades above InnoDB, as MySQL does from 9.6, where the counters see them.
const CASCADES_HANDLED: &str = "SHOW VARIABLES WHERE variable_name = 'innodb_native_foreign_keys' AND value = 'OFF'";

pub(super) struct Transaction<'a> {
    engine: &'a Mysql,
    lease: Lease<Link>,
    mode: Mode,
}

impl<'a> Transaction<'a> {
    pub async fn begin(engine: &'a Mysql, mode: Mode) -> Result<Self> {
        loop {
            let mut lease = engine.lease(Purpose::Write).await?;
            let link = lease.connection()?;
            let start = match mode {
                Mode::Rows | Mode::Irreversible => "START TRANSACTION".to_owned(),
                Mode::Ddl | Mode::Alone => format!("SET SESSION {}", link.timeout_setting(engine.settings.ddl_timeout)),
            };
            match within(engine.settings.timeout, link.command(&start)).await {
                Ok(()) => return Ok(Self { engine, lease, mode }),
                Err(error) if lease.was_stale(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn end(&mut self, command: &str) -> Result<()> {
        let link = self.lease.connection()?;
        let is_transaction = matches!(self.mode, Mode::Rows | Mode::Irreversible);
        let ended = if is_transaction && !link.busy {
            within(self.engine.settings.timeout, link.command(command)).await
        } else {
            Ok(())
        };
        match is_transaction && ended.is_ok() && !link.busy {
            true => self.lease.release(),
            false => self.lease.stop().await,
        }
        ended
    }
}

async fn handled(link: &mut Link) -> Result<u64> {
    Ok(link.fetch(HANDLED, &[], Caps::NONE, true).await?.iter().filter_map(|row| row.text(1).parse::<u64>().ok()).sum())
}

async fn run(link: &mut Link, job: Job<'_>) -> Result<Applied> {
    let (text, params) = job.statement.sql()?;
    // The counters also move for a statement's own temporary tables, so they are read only where they can tell more.
    let watched = job.targets.iter().any(|target| !target.triggers.is_empty());
    let holds_cascades = watched && !link.fetch(CASCADES_HANDLED, &[], Caps::NONE, true).await?.is_empty();
    let before = if watched { handled(link).await? } else { 0 };
    let rows = link.fetch(text, params, job.caps, true).await?;
    let direct = rows.columns().is_empty().then(|| link.affected(job.replaces)).filter(|_| !job.targets.is_empty());
    let changed = if watched { handled(link).await?.saturating_sub(before) } else { 0 };
    // MariaDB's RETURNING gives a row for each that changed, and no count.
    let direct = direct.or((!job.targets.is_empty()).then_some(link.returned));
    Ok(Applied { rows, direct, changes: vec![Change { changed, ..Change::default() }], holds_cascades })
}

#[async_trait]
impl Session for Transaction<'_> {
    async fn apply(&mut self, job: Job<'_>) -> Result<Applied> {
        // MySQL's own timeout ignores writes, so this one is ours to enforce.
        let limit = self.engine.settings.timeout_of(self.mode);
        let Ok(applied) = tokio::time::timeout(limit, run(self.lease.connection()?, job)).await else {
            return Err(super::time_out(&mut self.lease, limit).await);
        };
        applied
    }

    fn sees_cascades(&self) -> bool {
        false
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.end("COMMIT").await
    }

    async fn rollback(mut self: Box<Self>) {
        // Closing the connection, which follows a failure here, rolls back too.
        let _ = self.end("ROLLBACK").await;
    }
}
