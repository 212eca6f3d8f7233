//! SQLite. Work runs on Tokio's blocking threads, except for reads so quick that the hand-over would cost more.

mod authorizer;
mod catalog;
mod connection;
mod session;
mod tracker;

use std::path::PathBuf;

use async_trait::async_trait;
use sandal_core::{Catalog, TableName};
use serde_json::json;

use self::connection::Handle;
use super::pool::{Lease, Pool, Purpose};
use super::{Engine, Mode, Read, Relation, Session, Settings, Statement};
use crate::engine::Login;
use crate::{Context, Error, Result, Rows, Schema};

pub(super) struct Sqlite {
    path: PathBuf,
    target: String,
    settings: Settings,
    pool: Pool<Handle>,
}

impl Sqlite {
    pub fn new(url: &str, settings: Settings) -> Result<Self> {
        let prefixed = url.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite:"));
        let path = prefixed.map_or(url, |(_, rest)| rest.strip_prefix("//").unwrap_or(rest));
        let missing = || {
            Error::config(format!("there is no SQLite file `{}`", crate::mask_url(path)))
                .with_hint("check the path; a database is never created")
        };
        let path = std::fs::canonicalize(path).ok().filter(|path| path.is_file()).ok_or_else(missing)?;
        Ok(Self { target: format!("sqlite:{}", path.display()), path, pool: Pool::new(settings.pool_size), settings })
    }

    async fn lease(&self, purpose: Purpose) -> Result<Lease<Handle>> {
        self.pool.lease(purpose, || async { Handle::open(&self.path, purpose, &self.settings) }).await
    }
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
        if handle.is_idle() {
            lease.release();
        }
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
            Some("SQLITE_NOTADB") => Error::config(format!("`{}` is not a SQLite database", self.path.display())),
            _ => error,
        })
    }

    async fn schema(&self, _: &Context) -> Result<Schema> {
        catalog::schema(self).await
    }

    async fn login(&self, _: &Context) -> Result<Login> {
        let mut lease = self.lease(Purpose::Write).await?;
        let writable = lease.connection()?.run(self.settings.timeout, |open| Ok(open.is_writable())).await?;
        lease.release();
        let writable = writable.then(|| "the file".to_owned()).into_iter().collect();
        Ok(Login { server: format!("SQLite {}", rusqlite::version()), writable, ..Login::default() })
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
