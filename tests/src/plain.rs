//! A plain driver's connection, behind one blocking interface for every engine.

use std::error::Error;
use std::sync::{Arc, LazyLock, mpsc};

use bson::{Bson, Document};
use futures_util::TryStreamExt;
use mysql_async::prelude::Queryable;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{Value as SqliteValue, ValueRef};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::Engine;

/// One row, each value as text. A MongoDB row is one value: the document in relaxed Extended JSON.
pub type Row = Vec<Option<String>>;

/// What a statement gave back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The rows.
    pub rows: Vec<Row>,
    /// The rows that a write matched.
    pub affected: u64,
}

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// SQLite computes rows as they are asked for, and a recursive query may never end.
const SQLITE_ROW_CAP: usize = 100_000;

enum Driver {
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
    Sqlite(rusqlite::Connection),
    Mongodb(mongodb::Database),
}

/// One connection, with nothing of Sandal in it. Session state, such as an open transaction, lasts between calls.
pub struct Plain(Arc<Mutex<Driver>>);

/// Runs on a runtime of our own, so that callers may be inside another.
fn wait<T: Send + 'static>(work: impl Future<Output = Outcome<T>> + Send + 'static) -> Result<T, String> {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime starts"));
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(work.await) });
    receiver.recv().expect("the driver does not panic").map_err(|error| match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    })
}

impl Plain {
    /// Connects to a URL, or opens a SQLite path.
    pub fn connect(engine: Engine, url: &str) -> Result<Self, String> {
        let url = url.to_owned();
        let driver = wait(async move {
            Ok(match engine.dialect() {
                "postgres" => {
                    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
                    tokio::spawn(connection);
                    Driver::Postgres(client)
                }
                "mysql" => {
                    let options = mysql_async::OptsBuilder::from_opts(mysql_async::Opts::from_url(&url)?);
                    Driver::Mysql(mysql_async::Conn::new(options.prefer_socket(false).client_found_rows(true)).await?)
                }
                "sqlite" => Driver::Sqlite(rusqlite::Connection::open(url)?),
                _ => {
                    let client = mongodb::Client::with_uri_str(url).await?;
                    Driver::Mongodb(client.default_database().unwrap_or_else(|| client.database("admin")))
                }
            })
        })?;
        Ok(Self(Arc::new(Mutex::new(driver))))
    }

    /// Runs one statement with parameters, or one MongoDB command in Extended JSON.
    pub fn query(&self, query: &str, params: &[Value]) -> Result<Table, String> {
        let (driver, query, params) = (Arc::clone(&self.0), query.to_owned(), params.to_vec());
        wait(async move {
            match &mut *driver.lock().await {
                Driver::Postgres(client) => postgres(client, &query, &params).await,
                Driver::Mysql(connection) => mysql(connection, &query, &params).await,
                Driver::Sqlite(connection) => sqlite(connection, &query, &params),
                Driver::Mongodb(database) => {
                    let command = Bson::try_from(serde_json::from_str::<Value>(&query)?)?;
                    let documents = mongodb(database, command.as_document().ok_or("not a command")?.clone()).await?;
                    let text = |document| vec![Some(Bson::Document(document).into_relaxed_extjson().to_string())];
                    Ok(Table { rows: documents.into_iter().map(text).collect(), ..Table::default() })
                }
            }
        })
    }

    /// Runs any number of SQL statements, or one MongoDB command.
    pub fn try_execute(&self, script: &str) -> Result<(), String> {
        let (driver, text) = (Arc::clone(&self.0), script.to_owned());
        let ran_as_sql = wait(async move {
            match &mut *driver.lock().await {
                Driver::Postgres(client) => client.batch_execute(&text).await?,
                Driver::Mysql(connection) => connection.query_drop(text).await?,
                Driver::Sqlite(connection) => connection.execute_batch(&text)?,
                Driver::Mongodb(_) => return Ok(false),
            }
            Ok(true)
        })?;
        if ran_as_sql { Ok(()) } else { self.query(script, &[]).map(drop) }
    }

    /// As [`Self::try_execute`], for a script that must succeed.
    #[track_caller]
    pub fn execute(&self, script: &str) {
        self.try_execute(script).unwrap_or_else(|error| panic!("{error}\n  in: {script}"));
    }

    /// The rows of a query that must succeed.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<Row> {
        self.query(query, &[]).unwrap_or_else(|error| panic!("{error}\n  in: {query}")).rows
    }

    /// The number that a counting query gives: its first value, or for MongoDB the field `n`, and 0 without a row.
    pub fn try_count(&self, query: &str, params: &[Value]) -> Result<u64, String> {
        let rows = self.query(query, params)?.rows;
        let Some(first) = rows.first() else { return Ok(0) };
        let value: Option<Value> = first[0].as_ref().and_then(|text| serde_json::from_str(text).ok());
        value.and_then(|value| value.as_u64().or(value["n"].as_u64())).ok_or_else(|| format!("{first:?} is no count"))
    }

    /// As [`Self::try_count`], for a query without parameters that must succeed.
    #[track_caller]
    pub fn count(&self, query: &str) -> u64 {
        self.try_count(query, &[]).unwrap_or_else(|error| panic!("{error}\n  in: {query}"))
    }

    /// Runs a MongoDB command, and gives its cursor's documents, or else its reply. A failed write is an error.
    pub fn command(&self, command: Document) -> Result<Vec<Document>, String> {
        let driver = Arc::clone(&self.0);
        wait(async move {
            match &*driver.lock().await {
                Driver::Mongodb(database) => mongodb(database, command).await,
                _ => Err("only MongoDB takes a command document".into()),
            }
        })
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        // The drivers say goodbye from a task, which needs our runtime.
        let placeholder = Driver::Sqlite(rusqlite::Connection::open_in_memory().expect("SQLite opens"));
        let driver = std::mem::replace(&mut self.0, Arc::new(Mutex::new(placeholder)));
        let _ = wait(async move {
            if let Some(Driver::Mysql(connection)) = Arc::into_inner(driver).map(Mutex::into_inner) {
                connection.disconnect().await?;
            }
            Ok(())
        });
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Uses the simple protocol, the only one in which this driver returns every type as text.
async fn postgres(client: &tokio_postgres::Client, query: &str, params: &[Value]) -> Outcome<Table> {
    let literal = |value: &Value| match value {
        Value::Null => "NULL".to_owned(),
        Value::Array(_) => format!("$p${}$p$", value.to_string().replace('[', "{").replace(']', "}")),
        _ => format!("$p${}$p$", text_of(value)),
    };
    let messages = if params.is_empty() {
        client.simple_query(query).await?
    } else {
        let arguments = params.iter().map(literal).collect::<Vec<_>>().join(", ");
        client.simple_query(&format!("DEALLOCATE ALL; PREPARE plain AS {query}\n; EXECUTE plain({arguments})")).await?
    };
    let mut table = Table::default();
    for message in messages {
        match message {
            SimpleQueryMessage::RowDescription(columns) => {
                table.columns = columns.iter().map(|column| column.name().to_owned()).collect();
            }
            SimpleQueryMessage::Row(row) => {
                table.rows.push((0..row.len()).map(|index| row.get(index).map(str::to_owned)).collect());
            }
            SimpleQueryMessage::CommandComplete(affected) => table.affected = affected,
            _ => {}
        }
    }
    Ok(table)
}

async fn mysql(connection: &mut mysql_async::Conn, query: &str, params: &[Value]) -> Outcome<Table> {
    use mysql_async::Value as My;
    let bind = |value: &Value| match value {
        Value::Null => My::NULL,
        Value::Bool(flag) => My::from(*flag),
        _ => value.as_i64().map_or_else(|| My::from(text_of(value)), My::Int),
    };
    let rows: Vec<mysql_async::Row> = if params.is_empty() {
        connection.query(query).await?
    } else {
        connection.exec(query, params.iter().map(bind).collect::<Vec<_>>()).await?
    };
    let text = |value: My| match value {
        My::NULL => None,
        My::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        other => Some(other.as_sql(true).trim_matches('\'').to_owned()),
    };
    let columns = rows.first().map(mysql_async::Row::columns).unwrap_or_default();
    Ok(Table {
        columns: columns.iter().map(|column| column.name_str().into_owned()).collect(),
        rows: rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect(),
        affected: connection.affected_rows(),
    })
}

fn sqlite(connection: &rusqlite::Connection, query: &str, params: &[Value]) -> Outcome<Table> {
    let bind = |value: &Value| match value {
        Value::Null => SqliteValue::Null,
        Value::Bool(flag) => SqliteValue::from(*flag),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), SqliteValue::Integer),
        _ => SqliteValue::Text(text_of(value)),
    };
    let text = |value: ValueRef| match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
    };
    let mut statement = connection.prepare(query)?;
    let columns: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let rows = statement
        .query(rusqlite::params_from_iter(params.iter().map(bind)))?
        .map(|row| (0..columns.len()).map(|index| row.get_ref(index).map(text)).collect())
        .take(SQLITE_ROW_CAP)
        .collect()?;
    Ok(Table { columns, rows, affected: connection.changes() })
}

async fn mongodb(database: &mongodb::Database, command: Document) -> Outcome<Vec<Document>> {
    let name = command.keys().next().map(String::as_str);
    if matches!(name, Some("find" | "aggregate" | "listCollections" | "listIndexes"))
        && !command.contains_key("explain")
    {
        return Ok(database.run_cursor_command(command).await?.try_collect().await?);
    }
    let reply = database.run_command(command).await?;
    match reply.get("writeErrors") {
        Some(errors) => Err(errors.to_string().into()),
        None => Ok(vec![reply]),
    }
}
