//! SQLite. Work runs on Tokio's blocking threads, except for reads so quick that the hand-over would cost more.

mod authorizer;
mod connection;
mod definition;
mod failure;
mod file;
mod functions;
mod session;
mod tables;
mod tracker;
mod values;

use std::collections::HashMap;
use std::time::Instant;

use async_trait::async_trait;
use sandal_core::catalog::{Server, Table};
use sandal_core::{Catalog, Dialect, TableName};
use serde_json::json;
use tokio::sync::mpsc;

use self::connection::{Handle, Open};
use self::file::File;
use self::tables::Depth;
use super::pool::{Lease, Pool, Purpose};
use super::{Engine, Login, Mode, Read, Session, Settings, Statement, Wanted, look_up, timed_out};
use crate::{Context, Error, Result, Rows, Value};

pub(super) struct Sqlite {
    file: File,
    target: String,
    settings: Settings,
    pool: Pool<Handle>,
}

impl Sqlite {
    pub fn new(url: &str, settings: Settings) -> Result<Self> {
        let file = File::find(url)?;
        Ok(Self {
            target: format!("sqlite:{}", file.resolved.display()),
            file,
            pool: Pool::sized_by(&settings),
            settings,
        })
    }

    /// A connection to the file that has the path now. SQLite itself would go on reading one that was replaced.
    async fn lease(&self, purpose: Purpose) -> Result<Lease<Handle>> {
        loop {
            let mut is_new = false;
            let open = || {
                is_new = true;
                async { Handle::open(&self.file, purpose, &self.settings) }
            };
            let mut lease = self.pool.lease(purpose, open).await?;
            if is_new || lease.connection()?.is_for(self.file.stamp()?) {
                return Ok(lease);
            }
            lease.discard();
        }
    }

    /// Does `work` on a reading connection, on a blocking thread.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&mut Open) -> Result<T> + Send + 'static) -> Result<T> {
        let mut lease = self.lease(Purpose::Read).await?;
        let done = lease.connection()?.run(self.settings.timeout, work).await;
        put_back(lease)?;
        done
    }
}

fn version() -> String {
    format!("SQLite {}", rusqlite::version())
}

/// Keeps the connection if it can be used again. If it is still working, dropping the lease stops it.
fn put_back(mut lease: Lease<Handle>) -> Result<()> {
    let handle = lease.connection()?;
    if handle.is_idle() {
        lease.release();
    } else if !handle.is_working() {
        lease.discard();
    }
    Ok(())
}

#[async_trait]
impl Engine for Sqlite {
    fn target(&self) -> &str {
        &self.target
    }

    fn database(&self) -> &str {
        "main"
    }

    async fn read(&self, read: Read<'_>) -> Result<Rows> {
        let (mut lease, (text, params)) = (self.lease(Purpose::Read).await?, read.statement.sql()?);
        let handle = lease.connection()?;
        let (caps, explains_write) = (read.caps, read.explains_write);
        let rows = match handle.read_at_once(text, params, caps) {
            Some(rows) => Ok(rows),
            None => {
                let (text, params) = (text.to_owned(), params.to_vec());
                handle.run(self.settings.timeout, move |open| open.read(&text, &params, caps, explains_write)).await
            }
        };
        put_back(lease)?;
        rows
    }

    async fn explain(&self, read: Read<'_>) -> Result<(serde_json::Value, Option<f64>)> {
        let (text, params) = read.statement.sql()?;
        let rows = self
            .read(Read { statement: Statement::Sql(&format!("EXPLAIN QUERY PLAN {text}"), params), ..read })
            .await?;
        Ok((
            rows.iter().map(|row| json!({"id": row.get(0), "parent": row.get(1), "detail": row.get(3)})).collect(),
            None,
        ))
    }

    async fn begin<'a>(&'a self, mode: Mode, _: &'a Context) -> Result<Box<dyn Session + 'a>> {
        Ok(Box::new(session::Transaction::begin(self, mode).await?))
    }

    async fn outline(&self, context: &Context) -> Result<Catalog> {
        match look_up(self, context, "SELECT 1 FROM main.sqlite_master LIMIT 1", &[]).await {
            Ok(_) => Ok(Catalog {
                server: Server { version: version(), ..Server::default() },
                search_path: vec!["main".into()],
                ..Catalog::new(Dialect::Sqlite)
            }),
            Err(error) if error.sqlstate() == Some("SQLITE_NOTADB") => {
                Err(Error::config(format!("`{}` is not a SQLite database", self.file.resolved.display())))
            }
            Err(error) => Err(error),
        }
    }

    async fn tables(&self, wanted: Wanted<'_>, _: &Context) -> Result<Vec<Table>> {
        let (names, depth) = match wanted {
            Wanted::Read(names) => (Some(names.to_vec()), Depth::Own),
            Wanted::Written(names) => (Some(names.to_vec()), Depth::Referrers),
            Wanted::Names => (None, Depth::Own),
            Wanted::All => (None, Depth::Rows),
        };
        self.run(move |open| tables::read(open, names.as_deref(), depth)).await
    }

    /// The text that made each. `schema_version` would not do, since a file that replaces this one may have the same.
    async fn stamps(&self, names: &[TableName], context: &Context) -> Result<Vec<String>> {
        let params: Vec<Value> = names.iter().map(|name| name.name.as_str().into()).collect();
        let text = format!(
            "SELECT name, CAST(sql AS blob) FROM main.sqlite_master
             WHERE name COLLATE NOCASE IN ({}) AND type IN ('table', 'view')",
            vec!["?"; names.len()].join(", ")
        );
        let rows = look_up(self, context, &text, &params).await?;
        let definitions: HashMap<_, _> =
            rows.iter().map(|row| (row.text(0).to_ascii_lowercase(), row.get(1))).collect();
        Ok(names.iter().map(|name| crate::digest(&definitions.get(&name.name.to_ascii_lowercase()))).collect())
    }

    async fn stream(&self, read: Read<'_>, batches: &mpsc::Sender<Rows>) -> Result<()> {
        let (text, params) = read.statement.sql()?;
        let (text, params, caps, explains_write) = (text.to_owned(), params.to_vec(), read.caps, read.explains_write);
        let (batches, runtime) = (batches.clone(), tokio::runtime::Handle::current());
        // A reader who has stopped reading must not keep writers out for ever.
        let (limit, started) = (self.settings.timeout, Instant::now());
        let send = move |rows| {
            let sent = runtime.block_on(batches.send_timeout(rows, limit.saturating_sub(started.elapsed())));
            sent.map_err(|_| timed_out(limit))
        };
        self.run(move |open| open.stream(&text, &params, caps, explains_write, send)).await
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        let mut lease = self.lease(Purpose::Write).await?;
        let writable = lease.connection()?.run(self.settings.timeout, |open| Ok(open.is_writable())).await?;
        put_back(lease)?;
        let writable = writable.then(|| "the file".to_owned()).into_iter().collect();
        Ok(Login { server: version(), writable, ..Login::default() })
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
