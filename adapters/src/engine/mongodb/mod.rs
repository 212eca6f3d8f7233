//! MongoDB. It has no read-only lock, so reads go only as the commands that cannot write.

mod catalog;
mod client;
mod failure;
mod login;
mod reply;
mod server;
mod url;
mod write;

use async_trait::async_trait;
use bson::{Bson, Document, RawDocumentBuf, doc};
use sandal_core::catalog::Table;
use sandal_core::{Catalog, TableName};
use tokio::sync::mpsc;

use self::client::{Clients, Turn};
use super::pool::{Lease, Pool, Purpose};
use super::{Engine, Job, Read, Rights, Settings, Statement, Wanted, Writer, timed_out, within};
use crate::engine::Login;
use crate::rows::{Caps, RowsBuilder};
use crate::{Cell, Context, Error, ErrorCode, Result, Rows};

/// The commands that change data, schema or users. A stronger guarantee than this list takes a role.
const WRITING: [&str; 12] = [
    "insert",
    "update",
    "delete",
    "findandmodify",
    "bulkwrite",
    "mapreduce",
    "create",
    "drop",
    "rename",
    "collmod",
    "grant",
    "revoke",
];

/// The code with which the server ends a command for its `maxTimeMS`.
const TIME_LIMIT_EXCEEDED: &str = "50";

pub(super) struct Mongodb {
    clients: Clients,
    settings: Settings,
    pool: Pool<Turn>,
    has_transactions: tokio::sync::OnceCell<bool>,
    read_limit: tokio::sync::OnceCell<server::ReadLimit>,
}

impl Mongodb {
    pub fn new(url: &str, mut settings: Settings) -> Result<Self> {
        let url = url::Url::parse(url)?;
        settings.timeout = url.timeout.map_or(settings.timeout, |own| own.min(settings.timeout));
        let (clients, pool) = (Clients::new(url, &settings), Pool::sized_by(&settings));
        let (has_transactions, read_limit) = Default::default();
        Ok(Self { clients, settings, pool, has_transactions, read_limit })
    }

    async fn lease(&self) -> Result<Lease<Turn>> {
        let mut lease = self.pool.lease(Purpose::Read, || self.clients.turn()).await?;
        let turn = lease.connection()?;
        let ask = || Box::pin(within(self.settings.connect_timeout, server::read_limit(turn)));
        (turn.read_limit, turn.in_use) = (*self.read_limit.get_or_try_init(ask).await?, true);
        Ok(lease)
    }

    /// Runs one of our own commands, and gives its cursor's documents or its reply.
    async fn ask(&self, command: Document) -> Result<Vec<Document>> {
        let (statement, context) = (Statement::command(&command), &Context::default());
        documents(&self.read(Read { statement, caps: Caps::NONE, context, explains_write: false }).await?)
    }
}

fn documents(rows: &Rows) -> Result<Vec<Document>> {
    let documents = rows.iter().filter_map(crate::Row::document).map(Document::try_from);
    documents.collect::<Result<_, _>>().map_err(|error| Error::new(ErrorCode::Database, error.to_string()))
}

fn commands_of(statement: Statement<'_>) -> Result<(&[Document], bool)> {
    match statement {
        Statement::Commands { commands, on_admin } => Ok((commands, on_admin)),
        Statement::Sql(..) => Err(Error::argument("SQL is not a MongoDB command")),
    }
}

/// The command of a read, which must be none that can write.
fn only_read(statement: Statement<'_>) -> Result<(&Document, bool)> {
    match commands_of(statement)? {
        ([command], _) if writes(command) => {
            Err(Error::new(ErrorCode::Database, format!("`{}` cannot run as a read", name_of(command))))
        }
        ([command], on_admin) => Ok((command, on_admin)),
        _ => Err(Error::argument("a read is one command")),
    }
}

/// Nothing, if the login may not ask or the collection cannot answer.
fn or_nothing<T: Default>(answer: Result<T>) -> Result<T> {
    answer.or_else(|error| {
        if error.sqlstate().is_some() && error.code() != ErrorCode::Connection { Ok(T::default()) } else { Err(error) }
    })
}

/// The `n` of a reply.
fn count_in(reply: &Document) -> Option<u64> {
    reply.get_i64("n").or(reply.get_i32("n").map(i64::from)).ok().map(i64::unsigned_abs)
}

fn name_of(command: &Document) -> &str {
    command.keys().next().map_or("", String::as_str)
}

fn writes(command: &Document) -> bool {
    let name = name_of(command).to_ascii_lowercase();
    let stages = command.get_array("pipeline").into_iter().flatten().filter_map(Bson::as_document);
    WRITING.iter().any(|start| name.starts_with(start))
        || stages.map(name_of).any(|stage| stage == "$out" || stage == "$merge")
}

#[async_trait]
impl Engine for Mongodb {
    fn target(&self) -> &str {
        &self.clients.target
    }

    fn database(&self) -> &str {
        &self.clients.database
    }

    async fn read(&self, read: Read<'_>) -> Result<Rows> {
        let (command, on_admin) = only_read(read.statement)?;
        loop {
            let (mut lease, mut rows) = (self.lease().await?, RowsBuilder::new(read.caps));
            let (turn, limit) = (lease.connection()?, self.settings.timeout);
            let fetch = turn.fetch(command, on_admin, limit, read.caps.rows, &mut rows);
            let fetched = if turn.is_untimed(command) {
                let limit = turn.time_for(command, limit);
                let Ok(fetched) = tokio::time::timeout(limit, fetch).await else {
                    Box::pin(lease.stop()).await;
                    return Err(timed_out(limit).with_sqlstate(TIME_LIMIT_EXCEEDED));
                };
                fetched
            } else {
                within(limit + self.settings.connect_timeout, fetch).await
            };
            match fetched {
                Err(error) if lease.was_stale(&error) => lease.discard(),
                Err(error) if error.sqlstate().is_none() => return Err(error),
                done => {
                    lease.connection()?.in_use = false;
                    lease.release();
                    return done.map(|()| rows.finish());
                }
            }
        }
    }

    async fn explain(&self, read: Read<'_>) -> Result<(serde_json::Value, Option<f64>)> {
        let mut plans = Vec::new();
        for command in commands_of(read.statement)?.0 {
            let replies = self.ask(doc! { "explain": command, "verbosity": "queryPlanner" }).await?;
            let fields = replies
                .into_iter()
                .flatten()
                .filter(|(key, _)| ["queryPlanner", "stages", "shards"].contains(&key.as_str()));
            let plan = RawDocumentBuf::try_from(&fields.collect::<Document>()).map_err(failure::unreadable)?;
            plans.push(serde_json::json!(Cell::Document(&plan)));
        }
        Ok((if plans.len() == 1 { plans.remove(0) } else { plans.into() }, None))
    }

    async fn writer<'a>(&'a self, job: Job<'a>) -> Result<Option<Box<dyn Writer + 'a>>> {
        Ok(Some(Box::new(write::MongodbWriter::open(self, job).await?)))
    }

    async fn outline(&self, _: &Context) -> Result<Catalog> {
        server::outline(self).await
    }

    async fn tables(&self, wanted: Wanted<'_>, _: &Context) -> Result<Vec<Table>> {
        catalog::tables(self, wanted).await
    }

    async fn stamps(&self, names: &[TableName], _: &Context) -> Result<Vec<String>> {
        catalog::stamps(self, names).await
    }

    async fn stream(&self, read: Read<'_>, batches: &mpsc::Sender<Rows>) -> Result<()> {
        let (command, on_admin) = only_read(read.statement)?;
        let (mut lease, limit) = (self.lease().await?, self.settings.timeout);
        let sent = within(limit, lease.connection()?.stream(command, on_admin, limit, read.caps, batches)).await;
        if sent.as_ref().err().is_none_or(|error| error.sqlstate().is_some()) {
            lease.connection()?.in_use = false;
            lease.release();
        }
        sent
    }

    async fn rights(&self, tables: &[TableName], _: &Context) -> Result<Vec<Rights>> {
        login::rights(self, tables).await
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        login::login(self).await
    }

    async fn close(&self) {
        self.pool.close().await;
        self.clients.close().await;
    }
}
