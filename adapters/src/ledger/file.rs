//! The ledger in a SQLite file, or in memory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::store::{Access, PATIENCE, Query, Store};
use crate::rows::{Caps, RowsBuilder, Slot, TextKind};
use crate::{Error, Result, Rows, Value, locked};

pub(super) struct File {
    connection: Arc<Mutex<Connection>>,
    /// It never waits for a disk or a lock, so it needs no thread of its own.
    is_in_memory: bool,
}

impl File {
    pub async fn open(path: Option<PathBuf>) -> Result<Self> {
        let is_in_memory = path.is_none();
        let connection = blocking(move || match path {
            Some(path) => open(&path),
            None => Ok(Connection::open_in_memory()?),
        });
        Ok(Self { connection: Arc::new(Mutex::new(connection.await?)), is_in_memory })
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::connection("the ledger's thread ended", &error))?
}

fn open(path: &Path) -> Result<Connection> {
    create(path).map_err(|error| Error::config(error.to_string()))?;
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(PATIENCE)?;
    // Changing the journal mode does not wait for a process that is doing the same.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) || started.elapsed() > PATIENCE {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    connection.pragma_update(None, "secure_delete", true)?;
    if connection.is_readonly("main")? { Err(Error::config("it cannot be written")) } else { Ok(connection) }
}

/// Makes the file for its owner alone; its journals take the same mode. One that exists is not opened here, since
/// closing it would drop the locks of this process's connections.
fn create(path: &Path) -> std::io::Result<()> {
    let (mut folder, mut file) = (std::fs::DirBuilder::new(), std::fs::OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    if let Some(parent) = path.parent() {
        folder.recursive(true).create(parent)?;
    }
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

#[async_trait]
impl Store for File {
    async fn run(&self, queries: Vec<Query>, access: Access) -> Result<Rows> {
        let connection = Arc::clone(&self.connection);
        let work = move || transact(&mut locked(&connection), &queries, access);
        if self.is_in_memory { work() } else { blocking(work).await }
    }
}

fn transact(connection: &mut Connection, queries: &[Query], access: Access) -> Result<Rows> {
    connection.pragma_update(None, "synchronous", if access == Access::Durable { "FULL" } else { "NORMAL" })?;
    let behavior = if access == Access::Read { TransactionBehavior::Deferred } else { TransactionBehavior::Immediate };
    let changes = connection.total_changes();
    let transaction = connection.transaction_with_behavior(behavior)?;
    let mut rows = Rows::default();
    for (text, params) in queries {
        rows = fetch(&transaction, text, params)?;
    }
    transaction.commit()?;
    if access == Access::Erase && connection.total_changes() > changes {
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    }
    Ok(rows)
}

fn fetch(connection: &Connection, text: &str, params: &[Value]) -> Result<Rows> {
    // SQLite takes `$1` for a name, and `?1` for a number.
    let mut statement = connection.prepare_cached(&text.replace('$', "?"))?;
    for (index, param) in params.iter().enumerate() {
        let value = match param {
            Value::Int(number) => ValueRef::Integer(*number),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
            _ => ValueRef::Null,
        };
        statement.raw_bind_parameter(index + 1, value)?;
    }
    let (width, mut rows) = (statement.column_count(), RowsBuilder::new(Caps::NONE));
    let mut cursor = statement.raw_query();
    while let Some(row) = cursor.next()? {
        for index in 0..width {
            let slot = match row.get_ref(index)? {
                ValueRef::Integer(number) => Slot::Int(number),
                ValueRef::Text(text) => rows.utf8(TextKind::Text, text),
                ValueRef::Blob(bytes) => rows.bytes(bytes),
                ValueRef::Null | ValueRef::Real(_) => Slot::Null,
            };
            rows.push(slot);
        }
        rows.end_row();
    }
    Ok(rows.finish())
}
