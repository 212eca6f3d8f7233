//! PostgreSQL. A read is one round trip: a read-only transaction, its settings, the query and a rollback.

mod batch;
mod catalog;
mod config;
mod connect;
mod decode;
mod failure;
mod login;
mod passfile;
mod relation;
mod session;
mod tls;
mod wire;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use async_trait::async_trait;
use sandal_core::catalog::Table;
use sandal_core::{Catalog, Dialect, TableName};

use self::batch::Batch;
use self::config::Config;
use self::decode::Decoder;
use self::wire::{Reply, Status, Wire};
use super::pool::{Lease, Pool, Purpose};
use super::{Engine, Mode, Read, Relation, Session, Settings, Statement, Wanted, within};
use crate::engine::Login;
use crate::rows::Caps;
use crate::{Context, Error, Result, Rows, Value, locked};

/// The server must read the text as the guard did.
const READING: [(&str, &str); 2] = [("standard_conforming_strings", "on"), ("client_encoding", "UTF8")];

/// It must print values as the decoder expects.
const PRINTING: [(&str, &str); 3] = [("datestyle", "ISO"), ("bytea_output", "hex"), ("extra_float_digits", "1")];

/// The session's own search path, and whether it reads and prints that way already.
const INHERITED: &str = "
    SELECT pg_catalog.current_setting('search_path'),
           pg_catalog.current_setting('datestyle') LIKE 'ISO%' AND pg_catalog.current_setting('bytea_output') = 'hex'
               AND pg_catalog.current_setting('extra_float_digits')::int > 0
               AND pg_catalog.current_setting('standard_conforming_strings')::bool,
           pg_catalog.current_setting('server_version_num')::int";

/// The other settings that a context cannot change.
const RESERVED: [&str; 6] =
    ["search_path", "statement_timeout", "lock_timeout", "transaction_read_only", "role", "session_authorization"];

pub(super) struct Postgres {
    config: Config,
    settings: Settings,
    pool: Pool<Wire>,
    /// Known once the first connection has told its search path.
    pins: OnceLock<Pins>,
    /// The name of each type that is not built in, and its decoder if it is an array.
    types: Mutex<HashMap<u32, (String, Option<Decoder>)>>,
}

struct Pins {
    version: u64,
    search_path: String,
    /// Starts a read.
    read: Batch,
    /// Starts a read of ASCII with no backslash, which no setting can make the server read in another way.
    plain_read: Batch,
}

impl Postgres {
    pub fn new(url: &str, settings: Settings) -> Result<Self> {
        let config = Config::new(url, settings.connect_timeout, &|name| std::env::var(name).ok())?;
        Ok(Self { config, pool: Pool::sized_by(&settings), settings, pins: OnceLock::new(), types: Mutex::default() })
    }

    async fn lease(&self) -> Result<Lease<Wire>> {
        self.pool.lease(Purpose::Read, || self.open("")).await
    }

    async fn open(&self, options: &str) -> Result<Wire> {
        let mut wire = connect::open(&self.config, options).await?;
        if self.pins.get().is_none() {
            wire.batch.fetch(INHERITED, &[])?;
            let rows = within(self.config.timeout, wire.exchange(Caps::NONE)).await?.rows.finish();
            let search_path = self.search_path(rows.get(0).map_or("", |row| row.text(0)));
            let is_usual = rows.get(0).is_some_and(|row| row.flag(1));
            let start = |spared: &[_]| {
                self.start("BEGIN READ ONLY", Mode::Rows, &search_path, if is_usual { spared } else { &[] })
            };
            let (read, plain_read) = (start(&PRINTING)?, start(&[&PRINTING[..], &READING].concat())?);
            self.pins.get_or_init(|| Pins {
                version: rows.get(0).and_then(|row| row.count(2)).unwrap_or(0),
                search_path,
                read,
                plain_read,
            });
        }
        Ok(wire)
    }

    /// Left unnamed, `pg_catalog` comes first without becoming the schema that new tables go to.
    fn search_path(&self, inherited: &str) -> String {
        let schemas: Vec<_> = match &self.settings.schemas {
            Some(schemas) => schemas.iter().map(|schema| Dialect::Postgres.quote(schema)).collect(),
            None => inherited.split(',').map(str::to_owned).collect(),
        };
        let kept = |schema: &&String| {
            !["pg_catalog", "pg_temp", ""].contains(&&*schema.trim().trim_matches('"').to_lowercase())
        };
        schemas.iter().filter(kept).map(String::as_str).chain(["pg_temp"]).collect::<Vec<_>>().join(",")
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

    /// The value of each setting that we pin.
    fn pinned(&self, mode: Mode, search_path: &str) -> Vec<(&'static str, String)> {
        let own = [
            ("statement_timeout", self.settings.timeout_of(mode).as_millis().to_string()),
            ("lock_timeout", self.settings.lock_timeout.as_millis().to_string()),
            ("search_path", search_path.to_owned()),
        ];
        READING.into_iter().chain(PRINTING).map(|(name, value)| (name, value.to_owned())).chain(own).collect()
    }

    /// Opens a transaction. Its settings are local to it, so that nothing leaks through a pooler.
    /// Each costs a few microseconds, so a read leaves out those that it can be `spared`.
    fn start(&self, begin: &str, mode: Mode, search_path: &str, spared: &[(&str, &str)]) -> Result<Batch> {
        let mut batch = Batch::default();
        batch.run(begin, &[])?;
        let is_needed = |(name, _): &(&str, _)| spared.iter().all(|(other, _)| other != name);
        for (name, value) in self.pinned(mode, search_path).into_iter().filter(is_needed) {
            let quote = if name == "search_path" { "" } else { "'" };
            batch.run(&format!("SET LOCAL {name} = {quote}{value}{quote}"), &[])?;
        }
        Ok(batch)
    }

    /// Runs a read on a lease, which is released if it ends clean.
    async fn read_on(&self, lease: &mut Lease<Wire>, read: Read<'_>) -> Result<Rows> {
        let (wire, (text, params)) = (lease.connection()?, read.statement.sql()?);
        let (pins, is_plain) = (self.pins()?, text.is_ascii() && !text.contains('\\'));
        wire.batch.append(if is_plain { &pins.plain_read } else { &pins.read });
        apply_context(&mut wire.batch, read.context, true)?;
        let reply = async {
            let params = convert(wire, text, params).await?;
            wire.batch.fetch(text, &params)?;
            wire.batch.run("ROLLBACK", &[])?;
            wire.may_stop_early = true;
            wire.exchange_for(read.caps, !self.settings.restricted).await
        }
        .await;
        wire.reset().await;
        let reply = match (wire.status(), reply) {
            (Status::Idle, Ok(reply)) => self.finish(wire, reply).await,
            (_, Ok(reply)) => {
                lease.stop().await;
                *lease = self.lease().await?;
                self.finish(lease.connection()?, reply).await
            }
            (_, Err(error)) => Err(error),
        };
        if lease.connection()?.status() == Status::Idle {
            lease.release();
        }
        reply
    }

    /// Names the types that are not built in, and decodes their arrays.
    async fn finish(&self, wire: &mut Wire, mut reply: Reply) -> Result<Rows> {
        let unnamed = reply.rows.columns_mut().iter().zip(&reply.types).enumerate();
        let unnamed: Vec<_> =
            unnamed.filter(|(_, (column, _))| column.type_name.is_empty()).map(|(i, (_, oid))| (i, *oid)).collect();
        if unnamed.iter().any(|(_, oid)| !locked(&self.types).contains_key(oid)) {
            wire.batch
                .fetch(catalog::TYPES, &[Value::Array(unnamed.iter().map(|(_, oid)| (*oid).into()).collect())])?;
            let found = wire.exchange(Caps::NONE).await?.rows.finish();
            let oid = |row: crate::Row<'_>, index| u32::try_from(row.count(index)?).ok();
            locked(&self.types).extend(found.iter().filter_map(|row| {
                let array =
                    oid(row, 2).zip(row.text(3).chars().next()).map(|(element, by)| Decoder::array(element, by));
                Some((oid(row, 0)?, (row.text(1).to_owned(), array)))
            }));
        }
        for (index, oid) in unnamed {
            let Some((name, array)) = locked(&self.types).get(&oid).cloned() else { continue };
            reply.rows.columns_mut().get_mut(index).into_iter().for_each(|column| column.type_name.clone_from(&name));
            if let Some(array) = array {
                reply.rows.redo_column(index, |text, rows| array.decode(text, rows));
            }
        }
        Ok(reply.rows.finish())
    }
}

/// Takes the context's settings, and then its role, which may not be allowed to change them.
fn apply_context(batch: &mut Batch, context: &Context, local: bool) -> Result<()> {
    let is_ours = |name: &str| {
        RESERVED
            .into_iter()
            .chain(READING.into_iter().chain(PRINTING).map(|(name, _)| name))
            .any(|ours| ours.eq_ignore_ascii_case(name))
    };
    if let Some(name) = context.settings.keys().find(|name| is_ours(name)) {
        return Err(Error::config(format!("a context cannot set `{name}`"))
            .with_hint("use the policy, or the context's `role`"));
    }
    // The server takes this name for "no role", which would leave the login's own power.
    if context.role.as_deref().is_some_and(|role| role == "none" || role.is_empty()) {
        return Err(Error::config("a context's `role` must name a role"));
    }
    let role = context.role.iter().map(|role| ("role", role));
    context.settings.iter().map(|(name, value)| (name.as_str(), value)).chain(role).try_for_each(|(name, value)| {
        batch.run("SELECT pg_catalog.set_config($1, $2, $3)", &[name.into(), value.as_str().into(), local.into()])
    })
}

/// Asks the server which array parameters it wants as JSON.
async fn convert<'a>(wire: &mut Wire, text: &str, params: &'a [Value]) -> Result<Cow<'a, [Value]>> {
    if !batch::depends_on_types(params) {
        return Ok(params.into());
    }
    wire.batch.infer(text)?;
    Ok(batch::for_types(params, &wire.exchange(Caps::NONE).await?.parameter_types).into())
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
        loop {
            let mut lease = self.lease().await?;
            match within(self.settings.timeout, self.read_on(&mut lease, read)).await {
                Err(error) if lease.was_stale(&error) => lease.discard(),
                result => return result,
            }
        }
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

    async fn relation(&self, table: &TableName, context: &Context) -> Result<Option<Relation>> {
        relation::relation(self, table, context).await
    }

    async fn begin<'a>(&'a self, mode: Mode, context: &'a Context) -> Result<Box<dyn Session + 'a>> {
        Ok(Box::new(session::Transaction::begin(self, mode, context).await?))
    }

    async fn outline(&self, context: &Context) -> Result<Catalog> {
        locked(&self.types).clear();
        catalog::outline(self, context).await
    }

    async fn tables(&self, wanted: Wanted<'_>, context: &Context) -> Result<Vec<Table>> {
        catalog::tables(self, wanted, context).await
    }

    async fn stamps(&self, names: &[TableName], context: &Context) -> Result<Vec<String>> {
        catalog::stamps(self, names, context).await
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        login::login(self).await
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
