//! SQLite. Work runs on Tokio's blocking threads, except for reads so quick that the hand-over would cost more.

mod authorizer;
mod catalog;
mod connection;
mod file;
mod functions;
mod session;
mod tracker;

use async_trait::async_trait;
use sandal_core::{Catalog, TableName};
use serde_json::json;

use self::connection::Handle;
use self::file::File;
use super::pool::{Lease, Pool, Purpose};
use super::{Engine, Mode, Read, Relation, Session, Settings, Statement};
use crate::engine::Login;
use crate::{Context, Error, Result, Rows, Schema};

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

    async fn relation(&self, table: &TableName, _: &Context) -> Result<Option<Relation>> {
        catalog::relation(self, table).await
    }

    async fn begin<'a>(&'a self, mode: Mode, _: &'a Context) -> Result<Box<dyn Session + 'a>> {
        Ok(Box::new(session::Transaction::begin(self, mode).await?))
    }

    async fn catalog(&self) -> Result<Catalog> {
        catalog::catalog(self).await.map_err(|error| match error.sqlstate() {
            Some("SQLITE_NOTADB") => {
                Error::config(format!("`{}` is not a SQLite database", self.file.resolved.display()))
            }
            _ => error,
        })
    }

    async fn schema(&self, _: &Context) -> Result<Schema> {
        catalog::schema(self).await
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        let mut lease = self.lease(Purpose::Write).await?;
        let writable = lease.connection()?.run(self.settings.timeout, |open| Ok(open.is_writable())).await?;
        put_back(lease)?;
        let writable = writable.then(|| "the file".to_owned()).into_iter().collect();
        Ok(Login { server: format!("SQLite {}", rusqlite::version()), writable, ..Login::default() })
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
