//! PostgreSQL, spoken directly: its drivers can neither return values as text nor skip a row that is too large to hold.

mod activity;
mod batch;
mod catalog;
mod config;
mod connect;
mod decode;
mod dependents;
mod failure;
mod keys;
mod login;
mod params;
mod passfile;
mod pins;
mod read;
mod rights;
mod session;
mod startup;
mod tls;
mod types;
mod wire;

use std::sync::OnceLock;

use async_trait::async_trait;
use sandal_core::catalog::Table;
use sandal_core::{Catalog, TableName};
use tokio::sync::mpsc;

use self::batch::Batch;
use self::config::Config;
use self::connect::Route;
use self::failure::Disclosure;
use self::params::convert;
use self::pins::{Pins, apply_context};
use self::types::OwnTypes;
use self::wire::{Reply, Wire};
use super::pool::{Lease, Pool, Purpose};
use super::{Conceal, Engine, Login, Mode, Read, Rights, Session, Settings, Statement, Wanted, stamp_after};
use crate::rows::Caps;
use crate::{Context, Error, ErrorCode, Result, Rows};

pub(super) struct Postgres {
    config: Config,
    settings: Settings,
    pool: Pool<Wire>,
    /// Known once the first connection is open.
    pins: OnceLock<Pins>,
    types: OwnTypes,
}

impl Postgres {
    pub fn new(url: &str, settings: Settings) -> Result<Self> {
        let config = Config::new(url, settings.connect_timeout, &|name| std::env::var(name).ok())?;
        Ok(Self {
            config,
            pool: Pool::sized_by(&settings),
            settings,
            pins: OnceLock::new(),
            types: OwnTypes::default(),
        })
    }

    async fn lease(&self) -> Result<Lease<Wire>> {
        self.pool.lease(Purpose::Read, || self.open("")).await
    }

    /// `options` are further command-line options of the session.
    async fn open(&self, options: &str) -> Result<Wire> {
        connect::first_that_suits(&self.config, |route, suitable| self.open_on(route, suitable, options)).await
    }

    async fn open_on(&self, route: Route, suitable: Option<&str>, options: &str) -> Result<Wire> {
        let (channel, canceller) = startup::start(&self.config, route, options).await?;
        let mut wire = Wire::new(channel, canceller, Disclosure::under(&self.settings));
        wire.batch.fetch(&format!("SELECT pg_catalog.pg_backend_pid(), ({})", suitable.unwrap_or("true")), &[])?;
        let rows = wire.exchange(Caps::NONE).await?.rows.finish();
        let Some(row) = rows.get(0).filter(|row| row.flag(1)) else {
            return Err(Error::new(ErrorCode::Connection, "no host fits `target_session_attrs`"));
        };
        wire.is_own_session = !self.config.is_pooled && row.count(0) == wire.canceller.process.try_into().ok();
        if self.pins.get().is_none() {
            let pins = Pins::discover(&mut wire, &self.config, &self.settings).await?;
            self.pins.get_or_init(|| pins);
        }
        Ok(wire)
    }

    /// The server's `server_version_num`.
    async fn version(&self) -> Result<u64> {
        if self.pins.get().is_none() {
            self.lease().await?.release();
        }
        Ok(self.pins()?.version)
    }

    fn pins(&self) -> Result<&Pins> {
        self.pins.get().ok_or_else(super::pool::closed)
    }

    /// Opens a write's transaction. Its settings are local to it, so that nothing leaks through a pooler.
    fn start(&self, begin: &str, mode: Mode) -> Result<Batch> {
        let mut batch = Batch::default();
        batch.run(begin, &[])?;
        self.pins()?.set(&mut batch, "SET LOCAL", &self.settings, mode).map(|()| batch)
    }

    /// Names the types that are not built in, and decodes their arrays.
    async fn finish(&self, wire: &mut Wire, mut reply: Reply) -> Result<Rows> {
        self.types.learn(wire, &reply.types).await?;
        self.types.apply(&mut reply.rows, &reply.types);
        Ok(reply.rows.finish())
    }
}

#[async_trait]
impl Engine for Postgres {
    fn target(&self) -> &str {
        &self.config.target
    }

    fn database(&self) -> &str {
        &self.config.database
    }

    async fn read(&self, read: Read<'_>) -> Result<Rows> {
        self.read_stamped(read, &[]).await.map(|(rows, _)| rows)
    }

    async fn read_and_stamp(
        &self,
        read: Read<'_>,
        names: &[TableName],
        conceal: Conceal<'_>,
    ) -> Result<(Result<Rows>, Vec<String>)> {
        match self.read_stamped(read, names).await {
            Ok((rows, stamps)) if stamps.len() == names.len() => Ok((conceal(rows), stamps)),
            outcome => stamp_after(self, outcome.map(|(rows, _)| rows), names, read.context, conceal).await,
        }
    }

    async fn stream(&self, read: Read<'_>, batches: &mpsc::Sender<Rows>) -> Result<()> {
        self.stream_rows(read, batches).await
    }

    async fn explain(&self, read: Read<'_>) -> Result<(serde_json::Value, Option<f64>)> {
        let (text, params) = read.statement.sql()?;
        let rows = self
            .read(Read { statement: Statement::Sql(&format!("EXPLAIN (FORMAT JSON) {text}"), params), ..read })
            .await?;
        let plans: serde_json::Value = serde_json::from_str(rows.get(0).map_or("", |row| row.text(0)))
            .map_err(|error| Error::new(crate::ErrorCode::Database, format!("the plan cannot be read: {error}")))?;
        let plan = plans.get(0).cloned().unwrap_or(plans);
        let cost = plan.pointer("/Plan/Total Cost").and_then(serde_json::Value::as_f64);
        Ok((plan, cost))
    }

    async fn begin<'a>(&'a self, mode: Mode, context: &'a Context) -> Result<Box<dyn Session + 'a>> {
        Ok(Box::new(session::Transaction::begin(self, mode, context).await?))
    }

    async fn outline(&self, context: &Context) -> Result<Catalog> {
        catalog::outline(self, context).await
    }

    async fn tables(&self, wanted: Wanted<'_>, context: &Context) -> Result<Vec<Table>> {
        catalog::tables(self, wanted, context).await
    }

    async fn stamps(&self, names: &[TableName], context: &Context) -> Result<Vec<String>> {
        catalog::stamps(self, names, context).await
    }

    async fn rights(&self, tables: &[TableName], context: &Context) -> Result<Vec<Rights>> {
        rights::rights(self, tables, context).await
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        login::login(self).await
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
