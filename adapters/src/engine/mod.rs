//! The steps that an engine carries out. What is checked, counted, approved and audited is decided above it.

mod cancel;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "mysql")]
mod mysql;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod session;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(test)]
mod tests;
mod writer;

use std::time::Duration;

use async_trait::async_trait;
use bson::Document;
use sandal_core::catalog::Table;
use sandal_core::{Catalog, Dialect, Policy, TableName};
use tokio::sync::mpsc;

pub(crate) use self::cancel::{OpenStreams, Reading, in_background};
pub(crate) use self::session::{
    Abilities, Activity, Counts, Dependent, Mode, Ran, RowPolicy, Session, TriggerReach, quoted,
};
pub(crate) use self::writer::{Applied, Job, MAX_HELD_BYTES, Operation, Right, Rights, UndoSender, Work, Writer};
use crate::rows::Caps;
use crate::{Context, Error, ErrorCode, Result, Rows, Value};

/// How long past a statement's timeout we wait for the server to report it, before giving the connection up.
const GRACE: Duration = Duration::from_secs(2);

/// Something to run.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Statement<'a> {
    Sql(&'a str, &'a [Value]),
    /// MongoDB commands, for the connected database or for `admin`.
    Commands {
        commands: &'a [Document],
        on_admin: bool,
    },
}

impl<'a> Statement<'a> {
    pub fn command(command: &'a Document) -> Self {
        Self::Commands { commands: std::slice::from_ref(command), on_admin: false }
    }

    pub fn sql(self) -> Result<(&'a str, &'a [Value])> {
        match self {
            Self::Sql(text, params) => Ok((text, params)),
            Self::Commands { .. } => Err(Error::argument("a MongoDB command is not SQL")),
        }
    }
}

/// A read under the engine's own lock.
#[derive(Clone, Copy)]
pub(crate) struct Read<'a> {
    pub statement: Statement<'a>,
    pub caps: Caps,
    pub context: &'a Context,
    /// It is a plain EXPLAIN of a write, which the lock may refuse.
    pub explains_write: bool,
}

/// Which tables to read from the catalog, and how much of each.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// Those that these names, as written, stand for. What only a write or a listing needs may be left out.
    Read(&'a [TableName]),
    /// The same, with their checks, their triggers and the keys that point at them.
    Written(&'a [TableName]),
    /// Every table, with at least its name, kind, columns, primary key and foreign keys.
    Names,
    /// Everything of every table.
    All,
}

/// What an engine finds out about its login.
#[derive(Default)]
pub(crate) struct Login {
    pub server: String,
    pub user: Option<String>,
    /// What it can change.
    pub writable: Vec<String>,
    pub superuser: bool,
    pub stronger_roles: Vec<String>,
    /// It ignores row-level security.
    pub bypasses_row_security: bool,
    /// The views, functions and tables through which it gets past row-level security all the same.
    pub row_security_gaps: Vec<String>,
    /// The roles that own the database or a table in it.
    pub table_owners: Vec<String>,
    /// The server keeps no count of the rows that a transaction changes.
    pub counts_no_changes: bool,
    /// The server speaks the protocol, but lets a read-only session or transaction write.
    pub lacks_read_lock: bool,
    /// What protects the connection, where the engine can tell.
    pub transport: Option<Transport>,
}

/// How a connection reaches its server.
pub(crate) enum Transport {
    /// A Unix socket.
    Socket,
    Plain,
    Tls {
        version: String,
        /// The server has proved who it is.
        is_verified: bool,
    },
}

#[async_trait]
pub(crate) trait Engine: Send + Sync {
    /// Names the database, with no secret in it.
    fn target(&self) -> &str;

    /// The name of the connected database.
    fn database(&self) -> &str;

    async fn read(&self, read: Read<'_>) -> Result<Rows>;

    /// The plan of a statement, which is not run, and its cost if the planner has one.
    async fn explain(&self, read: Read<'_>) -> Result<(serde_json::Value, Option<f64>)>;

    /// A transaction of a SQL engine.
    async fn begin<'a>(&'a self, _: Mode, _: &'a Context) -> Result<Box<dyn Session + 'a>> {
        Err(Error::argument("this engine does not run SQL"))
    }

    /// The writer of an engine that predicts and measures in its own way. The SQL engines share one, on a session.
    async fn writer<'a>(&'a self, _: Job<'a>) -> Result<Option<Box<dyn Writer + 'a>>> {
        Ok(None)
    }

    /// The catalog without its tables. It is the first thing that a new connection is asked.
    async fn outline(&self, context: &Context) -> Result<Catalog>;

    async fn tables(&self, wanted: Wanted<'_>, context: &Context) -> Result<Vec<Table>>;

    /// For each name, a text that changes when the name comes to mean another table, or that one's columns or
    /// definition change. It is far cheaper than the table's entry.
    async fn stamps(&self, names: &[TableName], context: &Context) -> Result<Vec<String>>;

    /// A read's outcome with its rows concealed, and the stamps of `names` after it.
    async fn read_and_stamp(
        &self,
        read: Read<'_>,
        names: &[TableName],
        conceal: Conceal<'_>,
    ) -> Result<(Result<Rows>, Vec<String>)> {
        stamp_after(self, self.read(read).await, names, read.context, conceal).await
    }

    /// Sends every row of a read, in batches of about its caps. The first has the columns, even if it has no row.
    async fn stream(&self, read: Read<'_>, batches: &mpsc::Sender<Rows>) -> Result<()> {
        let _ = batches.send(self.read(Read { caps: Caps::NONE, ..read }).await?).await;
        Ok(())
    }

    /// What the login may do to the rows of each table. It is empty if the engine has no such rules, or cannot tell.
    async fn rights(&self, _: &[TableName], _: &Context) -> Result<Vec<Rights>> {
        Ok(Vec::new())
    }

    async fn login(&self, context: &Context) -> Result<Login>;

    async fn close(&self);
}

/// Masks a read's rows, which can be done while the server is asked for the stamps.
pub(crate) type Conceal<'a> = &'a (dyn Fn(Rows) -> Result<Rows> + Sync);

/// The server's refusal may come of a table that has changed, so it is stamped as rows are. Other failures end the call.
async fn stamp_after<E: Engine + ?Sized>(
    engine: &E,
    outcome: Result<Rows>,
    names: &[TableName],
    context: &Context,
    conceal: Conceal<'_>,
) -> Result<(Result<Rows>, Vec<String>)> {
    match outcome {
        Err(error) if error.code() != ErrorCode::Database => Err(error),
        outcome => {
            let concealing = async { outcome.and_then(conceal) };
            let (stamps, outcome) = futures_util::future::join(engine.stamps(names, context), concealing).await;
            Ok((outcome, stamps?))
        }
    }
}

/// The parts of the policy and options that an engine enforces.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Settings {
    pub timeout: Duration,
    pub lock_timeout: Duration,
    pub ddl_timeout: Duration,
    pub max_bytes: usize,
    pub schemas: Option<Vec<String>>,
    /// Some data is closed, so the server's errors must not quote rows.
    pub restricted: bool,
    /// Rows are filtered by tenant.
    pub has_tenants: bool,
    pub pool_size: usize,
    pub connect_timeout: Duration,
}

impl Settings {
    pub fn new(policy: &Policy, pool_size: usize, connect_timeout: Duration) -> Self {
        // Zero would switch a server's timeout off, and every engine counts milliseconds in 31 bits.
        let bounded = |time: Duration| time.clamp(Duration::from_millis(1), Duration::from_millis(i32::MAX as u64));
        Self {
            timeout: bounded(policy.limits.timeout),
            lock_timeout: bounded(policy.limits.lock_timeout),
            ddl_timeout: bounded(policy.limits.ddl_timeout),
            max_bytes: policy.limits.max_bytes.try_into().unwrap_or(usize::MAX),
            schemas: policy.access.schemas.clone(),
            restricted: policy.restricts_data(),
            has_tenants: policy.tenancy.is_some(),
            pool_size,
            connect_timeout,
        }
    }

    fn timeout_of(&self, mode: Mode) -> Duration {
        if matches!(mode, Mode::Ddl | Mode::Alone) { self.ddl_timeout } else { self.timeout }
    }

    /// How long a server lets our open transaction go without a request. After that it rolls back and frees the
    /// locks, which nothing else would do once the network has gone silent.
    pub fn silence_limit(&self) -> Duration {
        self.timeout.max(Duration::from_secs(10))
    }

    /// The largest value that a driver without streaming may load for a read.
    fn max_value_bytes(&self) -> usize {
        self.max_bytes.saturating_mul(4).clamp(4 << 20, 1_000_000_000)
    }
}

/// Gives `work` up if the server has not ended it soon after `limit`, as when the network has gone silent.
async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit + GRACE, work).await.unwrap_or_else(|_| Err(unanswered(limit)))
}

/// Time ran out, and nothing shows that the statement has stopped.
fn unanswered(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    let message = format!(
        "the database gave no answer within {limit}, so the connection was given up; the statement may still be running"
    );
    Error::new(ErrorCode::Timeout, message).with_hint(timeout_hint())
}

fn timeout_hint() -> &'static str {
    "ask for less, or raise `limits.timeout`; a stricter timeout on the server holds too"
}

fn lock_hint() -> &'static str {
    "another session holds a lock: try again, or raise `limits.lock_timeout`"
}

/// Stands in for a server's message under data rules.
fn withheld(meaning: Option<&str>, code: &str) -> String {
    let meaning = meaning.unwrap_or("the server refused the statement");
    format!("{meaning} (error {code}; the server's text is withheld, since it may quote closed data)")
}

/// Time ran out, and the statement is known to have stopped.
fn timed_out(limit: Duration) -> Error {
    Error::new(ErrorCode::Timeout, format!("the statement was stopped after {}", humantime::format_duration(limit)))
        .with_hint(timeout_hint())
}

/// Does no I/O beyond reading the files that the URL names.
pub(crate) fn open(dialect: Dialect, url: &str, settings: Settings) -> Result<Box<dyn Engine>> {
    match dialect {
        #[cfg(feature = "postgres")]
        Dialect::Postgres => Ok(Box::new(postgres::Postgres::new(url, settings)?)),
        #[cfg(feature = "mysql")]
        Dialect::Mysql => Ok(Box::new(mysql::Mysql::new(url, settings)?)),
        #[cfg(feature = "sqlite")]
        Dialect::Sqlite => Ok(Box::new(sqlite::Sqlite::new(url, settings)?)),
        #[cfg(feature = "mongodb")]
        Dialect::Mongodb => Ok(Box::new(mongodb::Mongodb::new(url, settings)?)),
        #[allow(unreachable_patterns, reason = "it is reachable when a feature is off")]
        _ => Err(Error::config(format!("this build has no adapter for {dialect}"))
            .with_hint(format!("turn on the `{dialect}` feature of sandal-adapters"))),
    }
}

/// Runs one of our own catalog queries.
async fn look_up(engine: &dyn Engine, context: &Context, text: &str, params: &[Value]) -> Result<Rows> {
    engine
        .read(Read { statement: Statement::Sql(text, params), caps: Caps::NONE, context, explains_write: false })
        .await
}
