//! What an adapter needs to know to preview and run an operation, so that it never reads a query itself.

use bson::Document;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Mask, TableName};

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
    /// The DROP says IF EXISTS.
    pub if_exists: bool,
    /// The statement reads rows through a subquery, a CTE or a join, besides those that it changes.
    pub has_subquery: bool,
    /// The statement may hold a password or a key, and so must not be stored.
    pub holds_secret: bool,
    /// It calls a function that is not built in, which could change rows as a trigger can.
    pub calls_unknown: bool,
    /// It names the id that its session made last, as `LAST_INSERT_ID()` and `lastval()` do.
    pub names_last_id: bool,
    /// The positions of the parameters that must be text or null, since the engine would convert a masked column to
    /// compare it with anything else.
    pub text_parameters: Vec<usize>,
    /// The positions of the parameters that a write puts in a tenant column. Each must be the caller's tenant.
    pub tenant_parameters: Vec<usize>,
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
    /// The outputs that the adapter must mask.
    pub masks: Vec<Masked>,
    /// SQL: how many columns a result with masks has, if that is known. In any other, the masks would be misplaced.
    pub width: Option<usize>,
    /// MongoDB: the denied fields, which the adapter drops from each result. A projection misses other letter cases.
    pub withheld: Vec<FieldPath>,
    /// MongoDB: the commands to run, bounded and with their parameters bound. Empty when blocked.
    pub commands: Vec<Document>,
    /// MongoDB: the verdict's `dry_run`, as documents.
    pub counts: Vec<Document>,
    /// MongoDB: the commands go to the `admin` database.
    pub on_admin: bool,
    /// MongoDB: the names in `renameCollection` and `to` lack their database, which the adapter puts in front.
    pub relative_names: bool,
    pub(crate) places: Places,
}

/// Where an adapter can add to the text of a SQL statement's own write, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Places {
    /// The condition of an UPDATE or DELETE. Without one, it is empty, and stands where WHERE would.
    pub filter: Option<std::ops::Range<usize>>,
    pub has_filter: bool,
    /// The end of RETURNING, or the place for it.
    pub returning: Option<usize>,
    pub has_returning: bool,
    /// MySQL: where a single-table UPDATE or DELETE has its LIMIT clause or could take one, and its own limit.
    pub limit: Option<(std::ops::Range<usize>, u64)>,
}

/// An output that holds masked values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Masked {
    /// Where they are.
    pub output: Output,
    /// How they are shown.
    pub mask: Mask,
}

/// A place in a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// A SQL column, by its position from 0.
    Column(usize),
    /// A MongoDB field.
    Path(FieldPath),
}

/// A place in MongoDB documents. It passes through arrays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath {
    /// The names that the operation has put in front, which match exactly.
    pub(crate) names: Vec<String>,
    /// The parts of the policy's rule, which may hold `*` and match in any letter case.
    pub(crate) patterns: Vec<String>,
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
    /// SQL: a row that fails is skipped or altered, as with IGNORE.
    pub ignores_errors: bool,
    /// SQL: an update deletes the rows that it comes to conflict with, as with `UPDATE OR REPLACE`.
    pub replaces: bool,
    /// SQL: what an update or upsert assigns, in the order written.
    pub assignments: Vec<Assignment>,
    /// SQL: [`Verdict::amended`](crate::Verdict::amended) can add a condition on its rows.
    pub can_pin: bool,
    /// SQL: [`Verdict::amended`](crate::Verdict::amended) can add to what the statement returns, for this write.
    pub can_return: bool,
}

impl Write {
    pub(crate) fn new(table: TableName, action: Action, rows: Rows) -> Self {
        Self {
            table,
            action,
            columns: Vec::new(),
            only: false,
            ignores_errors: false,
            replaces: false,
            rows,
            assignments: Vec::new(),
            can_pin: false,
            can_return: false,
        }
    }
}

/// A part of a statement, with its parameters told apart from its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sql(pub Vec<Piece>);

/// A piece of [`Sql`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Text, in the style of the caller's placeholders.
    Text(String),
    /// The caller's parameter at this position, from 0.
    Param(usize),
    /// This column of the row that an upsert proposes, as in `excluded.price` or `VALUES(price)`.
    Proposed(String),
}

impl Sql {
    /// Whether the statement has no such part.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One column that a write assigns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The column's name, without quotes.
    pub column: String,
    /// Its new value, as an expression for the select list of the write's [`Selection`], or for an upsert over the
    /// existing row and [`Piece::Proposed`]. It is unset where no read can tell: for DEFAULT, a part of a column, a
    /// value that differs each time, or a call that is not harmless.
    pub value: Option<Sql>,
    /// The value may depend on data that the write does not overwrite, and names neither the clock nor the session.
    pub is_derived: bool,
}

/// The rows that a SQL insert proposes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Insertion {
    /// The columns that it lists. If it lists none, the values fill the table's columns in order.
    pub columns: Vec<String>,
    /// Nothing, or the WITH clause that the rows and the assignments need, and a space.
    pub with: Sql,
    /// The rows.
    pub rows: NewRows,
    /// They may depend on stored data, and name neither the clock nor the session.
    pub is_derived: bool,
    /// A row that conflicts is left out, as with DO NOTHING or IGNORE.
    pub skips_conflicts: bool,
    /// The columns of its conflict target. If it is empty, a conflict on any unique key may count.
    pub conflict_columns: Vec<String>,
    /// Nothing, or the condition under which an upsert updates a row that conflicts.
    pub conflict_filter: Sql,
    /// The name or alias that qualifies the existing row's columns, as SQL.
    pub qualifier: String,
}

/// Where the rows of an [`Insertion`] come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NewRows {
    /// The statement spells them out. A value is unset where no read can tell it, as for an [`Assignment`].
    Values(Vec<Vec<Option<Sql>>>),
    /// A query produces them.
    Query {
        /// The query, which can start with a WITH clause of its own.
        query: Sql,
        /// It calls nothing whose value differs each time.
        repeatable: bool,
    },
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
    /// A MongoDB command spells out this many new documents.
    Listed(u64),
    /// A MERGE produces the new rows, and this counts them.
    Produced(DryRun),
    /// A SQL insert proposes them.
    Inserted(Insertion),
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

/// The distinct rows of one table that a SQL write selects, as the makings of the read
/// `{with}SELECT … FROM {from} WHERE {filter}{tail}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Nothing, or a WITH clause and a space.
    pub with: Sql,
    /// The name or alias that qualifies the table's columns, as SQL.
    pub qualifier: String,
    /// The table alone, with its alias. Any other tables of the write stand in the filter.
    pub from: Sql,
    /// Nothing, or the condition.
    pub filter: Sql,
    /// Nothing, or a space and the write's own ORDER BY and LIMIT.
    pub tail: Sql,
    /// It calls nothing whose value differs each time.
    pub repeatable: bool,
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
    /// Every row of these partitions of a MySQL table; of all of them if none is named.
    Partitions(TableName, Vec<String>),
    /// The values of a column that is dropped.
    Column(TableName, String),
    /// Whatever values of a column do not survive its new type.
    Retyped {
        /// Its table.
        table: TableName,
        /// Its name.
        column: String,
        /// The new type, as SQL.
        to: String,
        /// PostgreSQL's USING expression, as SQL.
        using: Option<String>,
    },
    /// Whatever rows of a table do not fit its new definition, which MariaDB's `ALTER IGNORE` deletes.
    Misfits(TableName),
    /// Something that holds no rows itself, and whatever depends on it.
    Object {
        /// In lower case, such as `view` or `type`; for PostgreSQL, as `pg_get_object_address` takes it.
        kind: String,
        /// The parts of its name, such as its schema, its table and its own name.
        name: Vec<String>,
        /// The types of a function's arguments, as SQL, if the statement lists them.
        arguments: Option<Vec<String>>,
    },
    /// Every table of a PostgreSQL schema.
    Schema(String),
    /// A database; the connected one if unnamed.
    Database(Option<String>),
}

/// The table behind a view that can be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ViewBase {
    /// The table, which may be a view itself.
    pub table: TableName,
    /// Each column of the view that is one of the table's, as its name in the view and its name in the table.
    pub columns: Vec<(String, String)>,
}

/// What a policy's tenancy says of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Every tenant reads all its rows, and none writes them.
    Shared,
    /// Each tenant reaches its own rows.
    Filtered,
    /// No rule covers it, so it is blocked.
    NoRule,
}
