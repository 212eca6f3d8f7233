//! MySQL and MariaDB. Reads have connections of their own, which are read-only for their whole session.

mod catalog;
mod config;
mod connect;
mod connection;
mod failure;
mod grants;
mod login;
mod session;
mod tables;
mod triggers;
mod values;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use sandal_core::catalog::Table;
use sandal_core::{Catalog, TableName};
use serde_json::Value as Json;
use tokio::sync::mpsc;

use self::config::Config;
use self::connect::Profile;
use self::connection::{Link, Listing};
use super::cancel::CANCEL_WITHIN;
use super::pool::{Lease, Pool, Purpose};
use super::{Engine, GRACE, Mode, Read, Rights, Session, Settings, Statement, Wanted, timed_out, unanswered, within};
use crate::engine::Login;
use crate::rows::Caps;
use crate::{Context, Error, ErrorCode, Result, Rows};

pub(super) struct Mysql {
    config: Config,
    settings: Settings,
    pool: Pool<Link>,
    /// Known once the first connection is open.
    profile: OnceLock<Arc<Profile>>,
}

impl Mysql {
    pub fn new(url: &str, settings: Settings) -> Result<Self> {
        let config = Config::new(url, settings.connect_timeout)?;
        Ok(Self { config, pool: Pool::sized_by(&settings), settings, profile: OnceLock::new() })
    }

    async fn lease(&self, purpose: Purpose) -> Result<Lease<Link>> {
        self.pool.lease(purpose, || self.open(purpose)).await
    }

    async fn open(&self, purpose: Purpose) -> Result<Link> {
        let (conn, profile) = connect::open(&self.config, &self.settings, &self.profile, purpose).await?;
        Link::new(conn, profile, &self.settings).await
    }

    async fn profile(&self) -> Result<&Profile> {
        if self.profile.get().is_none() {
            self.lease(Purpose::Read).await?.release();
        }
        self.profile.get().map(Arc::as_ref).ok_or_else(super::pool::closed)
    }

    /// Runs a read under the lock and the timeout. With `batches`, its rows go there and none are given back.
    async fn run_read(&self, read: Read<'_>, batches: Option<&mpsc::Sender<Rows>>) -> Result<Rows> {
        let limit = self.settings.timeout;
        loop {
            let mut lease = self.lease(if batches.is_some() { Purpose::Export } else { Purpose::Read }).await?;
            let link = lease.connection()?;
            let Ok(rows) = tokio::time::timeout(limit + GRACE, read_on(link, read, batches)).await else {
                return Err(Box::pin(time_out(&mut lease, limit)).await);
            };
            let (busy, has_sent_rows) = (link.busy, batches.is_some() && link.returned > 0);
            match &rows {
                Err(error) if !has_sent_rows && lease.was_stale(error) => continue,
                // Whatever returns no columns was no read, and may have changed the session. Exports are rare.
                Ok(rows) if rows.columns().is_empty() => lease.stop().await,
                _ if busy => lease.stop().await,
                _ => lease.release(),
            }
            return rows;
        }
    }

    /// Runs catalog queries of our own in one round trip, and gives the result of each.
    async fn ask(&self, queries: &[String]) -> Result<Vec<Listing>> {
        loop {
            let mut lease = self.lease(Purpose::Read).await?;
            let listings = within(self.settings.timeout, lease.connection()?.list(&queries.join("; "))).await;
            match &listings {
                Err(error) if lease.was_stale(error) => continue,
                _ if lease.connection()?.busy => {}
                _ => lease.release(),
            }
            return listings;
        }
    }

    /// The read-only lock refuses even to plan a write, so that happens in a transaction that is never committed.
    async fn plan_write(&self, read: Read<'_>) -> Result<Rows> {
        let (text, params) = read.statement.sql()?;
        let mut session = self.begin(Mode::Rows, read.context).await?;
        let rows = session.read(text, params, read.caps).await;
        session.rollback().await;
        rows
    }
}

/// A server that ignores a read-only session gets a read-only transaction for each read, which is rolled back.
async fn read_on(link: &mut Link, read: Read<'_>, batches: Option<&mpsc::Sender<Rows>>) -> Result<Rows> {
    let ((text, params), is_locked) = (read.statement.sql()?, link.profile.has_read_lock());
    if !is_locked {
        link.command("START TRANSACTION READ ONLY").await?;
    }
    let rows = match batches {
        Some(batches) => Box::pin(link.stream(text, params, read.caps, batches)).await.map(|()| Rows::default()),
        None => link.fetch(text, params, read.caps, false).await,
    };
    if !is_locked && !link.busy {
        link.command("ROLLBACK").await.inspect_err(|_| link.busy = true)?;
    }
    rows
}

/// Ends a statement that has outlasted `limit`, and says whether the server confirmed that.
async fn time_out(lease: &mut Lease<Link>, limit: Duration) -> Error {
    let is_stopped = match lease.connection() {
        Ok(link) => tokio::time::timeout(CANCEL_WITHIN, link.kill()).await == Ok(true),
        Err(_) => false,
    };
    lease.discard();
    // This is the SQLSTATE that the server gives a statement that it has killed.
    if is_stopped { timed_out(limit).with_sqlstate("70100") } else { unanswered(limit) }
}

/// MariaDB pastes a condition into its plan as SQL, one to a line: `"attached_condition": ""t"."name" = 'it\'s'"`.
fn with_escapes(plan: &str) -> String {
    let mend = |line: &str| {
        let (key, rest) = line.split_once("\": \"")?;
        let (text, comma) = rest.rsplit_once('"')?;
        Some(format!("{key}\": {}{comma}", Json::from(text)))
    };
    plan.lines().map(|line| mend(line).unwrap_or_else(|| line.to_owned())).collect()
}

/// The numbers under any of `keys`, at any depth of a plan.
fn numbers(plan: &Json, keys: &[&str], found: &mut Vec<f64>) {
    match plan {
        Json::Array(items) => items.iter().for_each(|item| numbers(item, keys, found)),
        Json::Object(fields) => fields.iter().for_each(|(key, value)| match keys.contains(&key.as_str()) {
            true => found.extend(value.as_f64().or_else(|| value.as_str()?.parse().ok())),
            false => numbers(value, keys, found),
        }),
        _ => {}
    }
}

/// The highest cost in a plan. Where it has none, as before MariaDB 11, the rows that its joins would examine.
fn cost(plan: &Json) -> f64 {
    let (mut costs, mut rows) = (Vec::new(), Vec::new());
    numbers(plan, &["query_cost", "estimated_total_cost", "cost"], &mut costs);
    numbers(plan, &["rows", "rows_examined_per_scan", "estimated_rows"], &mut rows);
    costs.into_iter().reduce(f64::max).unwrap_or_else(|| rows.into_iter().map(|rows| rows.max(1.0)).product())
}

#[async_trait]
impl Engine for Mysql {
    fn target(&self) -> &str {
        &self.config.target
    }

    fn database(&self) -> &str {
        &self.config.database
    }

    async fn read(&self, read: Read<'_>) -> Result<Rows> {
        if read.explains_write {
            return self.plan_write(read).await;
        }
        self.run_read(read, None).await
    }

    async fn stream(&self, read: Read<'_>, batches: &mpsc::Sender<Rows>) -> Result<()> {
        if read.explains_write {
            let _ = batches.send(self.plan_write(Read { caps: Caps::NONE, ..read }).await?).await;
            return Ok(());
        }
        self.run_read(read, Some(batches)).await.map(drop)
    }

    async fn explain(&self, read: Read<'_>) -> Result<(Json, Option<f64>)> {
        let (text, params) = read.statement.sql()?;
        let rows = self
            .read(Read { statement: Statement::Sql(&format!("EXPLAIN FORMAT=JSON {text}"), params), ..read })
            .await?;
        let text = rows.get(0).map_or("", |row| row.text(0));
        let plan: Json = serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(&with_escapes(text)))
            .map_err(|error| Error::new(ErrorCode::Database, format!("the plan cannot be read: {error}")))?;
        let cost = cost(&plan);
        Ok((plan, Some(cost)))
    }

    async fn begin<'a>(&'a self, mode: Mode, _: &'a Context) -> Result<Box<dyn Session + 'a>> {
        Ok(Box::new(session::Transaction::begin(self, mode).await?))
    }

    async fn outline(&self, _: &Context) -> Result<Catalog> {
        catalog::outline(self).await
    }

    async fn tables(&self, wanted: Wanted<'_>, _: &Context) -> Result<Vec<Table>> {
        tables::read(self, wanted).await
    }

    async fn stamps(&self, names: &[TableName], _: &Context) -> Result<Vec<String>> {
        catalog::stamps(self, names).await
    }

    async fn rights(&self, tables: &[TableName], _: &Context) -> Result<Vec<Rights>> {
        let mut grants = grants::Grants::default();
        self.ask(&["SHOW GRANTS".into()]).await?.into_iter().flatten().flatten().for_each(|line| grants.add(&line));
        let in_full =
            |table: &TableName| TableName::new(table.schema.as_deref().or(Some(self.database())), &table.name);
        Ok(tables.iter().map(|table| grants.rights(&in_full(table))).collect())
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        login::login(self).await
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
