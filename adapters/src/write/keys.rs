//! Idempotency keys. A key is inserted in the transaction of its write, so the two commit together or not at all.

use bson::doc;
use sandal_core::Dialect;

use crate::engine::{Statement, Writer};
use crate::{Database, Error, ErrorCode, Result};

pub(crate) const KEY_TABLE: &str = "sandal_idempotency";

const MAX_KEY_BYTES: usize = 255;

/// What each engine says when another transaction holds or has committed the same key.
const CONTENDED: [&str; 6] = ["23505", "23000", "40001", "SQLITE_CONSTRAINT", "11000", "112"];

/// The statement that creates the table in which idempotency keys are kept. An operator runs it once.
pub fn idempotency_table(dialect: Dialect) -> String {
    let (text, time, options) = match dialect {
        Dialect::Mongodb => return format!("db.createCollection(\"{KEY_TABLE}\")"),
        Dialect::Postgres => ("text", "timestamptz", ""),
        Dialect::Mysql => ("char(64)", "timestamp", " ENGINE = InnoDB"),
        Dialect::Sqlite => ("text", "text", ""),
    };
    format!(
        "CREATE TABLE {KEY_TABLE} (\n    id {text} PRIMARY KEY,\n    tool {text} NOT NULL,\n    \
         arguments {text} NOT NULL,\n    applied_at {time} NOT NULL DEFAULT CURRENT_TIMESTAMP\n){options};"
    )
}

/// Both digests hide what they stand for, since a model may be able to read the table.
#[derive(Clone)]
pub(super) struct Key {
    /// Of the tenant and the key.
    id: String,
    tool: String,
    /// Of the tool, its arguments and the key.
    arguments: String,
}

impl Key {
    pub fn new(database: &Database, key: &str, tool: &str, arguments: &impl serde::Serialize) -> Result<Self> {
        if key.is_empty() || key.len() > MAX_KEY_BYTES {
            return Err(Error::argument(format!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes")));
        }
        let id = crate::digest(&(&database.context.tenant, key));
        Ok(Self { id, tool: tool.to_owned(), arguments: crate::digest(&(key, tool, arguments)) })
    }

    /// Whether this call was applied before.
    pub async fn is_applied(&self, database: &Database) -> Result<bool> {
        let (command, params) = (doc! { "find": KEY_TABLE, "filter": { "_id": &self.id } }, [self.id.as_str().into()]);
        let text = format!("SELECT arguments FROM {KEY_TABLE} WHERE id = {}", placeholders(database.dialect(), 1));
        let statement = match database.dialect() {
            Dialect::Mongodb => Statement::command(&command),
            _ => Statement::Sql(&text, &params),
        };
        let rows = database.engine().read(database.plain_read(statement)).await.map_err(|error| {
            if error.code() != ErrorCode::Database {
                return error;
            }
            let statement = idempotency_table(database.dialect()).split_whitespace().collect::<Vec<_>>().join(" ");
            Error::config(format!("idempotency keys need the table `{KEY_TABLE}`: {error}"))
                .with_hint(format!("an operator creates it with: {statement}"))
        })?;
        let Some(row) = rows.get(0) else { return Ok(false) };
        if row.document().map_or(Some(row.text(0)), |found| found.get_str("arguments").ok()) == Some(&self.arguments) {
            return Ok(true);
        }
        Err(Error::new(ErrorCode::IdempotencyConflict, "the idempotency key was already used with other arguments")
            .with_hint("repeat the first call exactly, or use a new key for a new action"))
    }

    pub async fn insert(&self, dialect: Dialect, writer: &mut dyn Writer) -> Result<()> {
        let Self { id, tool, arguments } = self;
        if dialect == Dialect::Mongodb {
            let document =
                doc! { "_id": id, "tool": tool, "arguments": arguments, "applied_at": bson::DateTime::now() };
            return writer.run(Statement::command(&doc! { "insert": KEY_TABLE, "documents": [document] })).await;
        }
        let text = format!("INSERT INTO {KEY_TABLE} (id, tool, arguments) VALUES ({})", placeholders(dialect, 3));
        writer.run(Statement::Sql(&text, &[id, tool, arguments].map(|text| text.as_str().into()))).await
    }
}

/// Whether inserting a key failed because another transaction holds it, or has committed it.
pub(super) fn is_contended(error: &Error) -> bool {
    error.code() == ErrorCode::Timeout || error.sqlstate().is_some_and(|state| CONTENDED.contains(&state))
}

pub(super) fn needs_transaction() -> Error {
    Error::config("an idempotency key needs a transaction, and this table has none")
        .with_hint("use InnoDB in MySQL, and a replica set in MongoDB")
}

fn placeholders(dialect: Dialect, count: usize) -> String {
    let placeholder = |number| if dialect == Dialect::Postgres { format!("${number}") } else { "?".to_owned() };
    (1..=count).map(placeholder).collect::<Vec<_>>().join(", ")
}
