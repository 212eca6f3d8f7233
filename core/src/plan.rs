//! What an adapter needs to know to preview and run an operation, so that it never reads a query itself.

use std::fmt;

use bson::Document;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How to run an operation, and what it would change.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// Each change to rows. A MERGE has one for each kind of action, and a MongoDB batch one for each statement.
    pub writes: Vec<Write>,
    /// What a DROP, TRUNCATE or replacement would destroy.
    pub lost: Vec<Loss>,
    /// The lost tables are emptied, and not dropped.
    pub truncates: bool,
    /// The DROP or TRUNCATE says CASCADE.
    pub cascades: bool,
    /// It is DDL or administration, which runs under `ddl_timeout`.
    pub is_ddl: bool,
    /// The engine refuses it inside a transaction, or commits on its own.
    pub outside_transaction: bool,
    /// It is a plain EXPLAIN of a write, which a read-only lock may refuse although nothing runs.
    pub explains_write: bool,
    /// The engine can plan it: it is a query or a change to rows, and no EXPLAIN itself.
    pub explainable: bool,
    /// The SQL parameters that it takes, in order: each one's name, if it has one.
    pub parameters: Vec<Option<String>>,
    /// MongoDB: the commands to run, bounded and with their parameters bound. Empty when blocked.
    pub commands: Vec<Document>,
    /// MongoDB: the verdict's `dry_run`, as documents.
    pub counts: Vec<Document>,
    /// MongoDB: the commands go to the `admin` database.
    pub on_admin: bool,
    /// MongoDB: the names in `renameCollection` and `to` lack their database, which the adapter puts in front.
    pub relative_names: bool,
    /// MySQL: where a single-table UPDATE or DELETE has its LIMIT clause or could take one, and its own limit.
    pub(crate) cap: Option<(std::ops::Range<usize>, u64)>,
}

/// A table, view or collection, as the query names it, without quotes. PostgreSQL's names are already folded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// Its schema or database, if written.
    pub schema: Option<String>,
    /// Its own name.
    pub name: String,
}

impl TableName {
    /// Builds a name.
    pub fn new(schema: Option<&str>, name: &str) -> Self {
        Self { schema: schema.map(str::to_owned), name: name.to_owned() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// One change to the rows of one table.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// The table that changes.
    pub table: TableName,
    /// How it changes.
    pub action: Action,
    /// The columns that an update or upsert assigns.
    pub columns: Vec<String>,
    /// PostgreSQL's ONLY: child tables are left alone.
    pub only: bool,
    /// Which rows.
    pub rows: Rows,
}

/// The kind of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Adds rows.
    Insert,
    /// Adds rows, or updates those that conflict.
    Upsert,
    /// Adds rows, after deleting those that conflict.
    Replace,
    /// Changes rows.
    Update,
    /// Removes rows.
    Delete,
}

/// The rows of a [`Write`].
#[derive(Clone, Debug, PartialEq)]
pub enum Rows {
    /// The statement spells out this many new rows.
    Listed(u64),
    /// A query produces the new rows, and this counts them.
    Produced(DryRun),
    /// A SQL filter selects existing rows.
    Selected(Selection),
    /// A MongoDB filter selects existing documents.
    Matched(Match),
    /// No read can tell.
    Unknown,
}

/// A read-only query that counts rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DryRun {
    /// The table that the counted rows belong to.
    pub table: String,
    /// The query. It yields one number; for MongoDB, `{n}` or nothing for zero.
    pub query: String,
    /// The zero-based positions, among the caller's parameters, of those that it takes.
    pub params: Vec<usize>,
}

/// The distinct rows of one table that a SQL write selects, as the makings of a read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub(crate) with: String,
    pub(crate) qualifier: String,
    pub(crate) from: String,
    pub(crate) limited: bool,
    pub(crate) params: Vec<usize>,
}

impl Selection {
    /// The name or alias that qualifies the table's columns in [`select`](Self::select), as SQL.
    pub fn qualifier(&self) -> &str {
        &self.qualifier
    }

    /// A read of the rows with `list` as its select list, which must hold no parameter. The read can start with WITH
    /// and end with the write's own LIMIT, so use it as a derived table.
    pub fn select(&self, list: &str) -> String {
        format!("{}SELECT {list} FROM {}", self.with, self.from)
    }

    /// A query that counts the rows.
    pub fn count(&self) -> String {
        match self.limited {
            true => format!("{}SELECT count(*) FROM (SELECT 1 FROM {}) AS sandal_rows", self.with, self.from),
            false => self.select("count(*)"),
        }
    }

    /// The positions, among the caller's parameters, of those that both queries take.
    pub fn params(&self) -> &[usize] {
        &self.params
    }
}

/// The documents that one statement of a MongoDB write selects.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// The position of its command in [`Plan::commands`].
    pub command: usize,
    /// Its position in that command's `updates` or `deletes`; 0 for `findAndModify`.
    pub statement: usize,
    /// The filter.
    pub filter: Document,
    /// It changes one document at most.
    pub single: bool,
    /// It inserts a document if none matches.
    pub upsert: bool,
    /// Which document comes first.
    pub sort: Option<Document>,
    /// The `collation`, `hint` and `let` that a read needs to select the same documents.
    pub options: Document,
}

/// Something that an operation destroys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Every row of a table or collection.
    Table(TableName),
    /// Every table of a PostgreSQL schema.
    Schema(String),
    /// A database; the connected one if unnamed.
    Database(Option<String>),
}
