//! What a database holds, as far as the access rules let a caller see it.

mod open;
mod search;
mod text;

use sandal_core::Mask;
use schemars::JsonSchema;
use serde::Serialize;

/// The tables, views and collections of a database. `Display` gives the compact text form for prompts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Schema {
    /// The server's product and version.
    pub server: String,
    /// In order of schema, then name.
    pub tables: Vec<Table>,
    /// The database's own functions that a query may call, such as `tax(numeric) -> numeric`. Those of extensions
    /// follow, by name alone.
    pub functions: Vec<String>,
}

/// What kind of thing a [`Table`] is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    /// A table. Its partitions are not listed.
    #[default]
    Table,
    /// A view.
    View,
    /// A materialized view.
    MaterializedView,
    /// A MongoDB collection.
    Collection,
}

/// A table, view or collection. `Display` gives its compact text form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Table {
    /// Its PostgreSQL schema, or its database in MySQL.
    pub schema: Option<String>,
    /// Its own name.
    pub name: String,
    /// How a query names it: qualified and quoted only where it must be.
    pub reference: String,
    /// Its kind.
    pub kind: TableKind,
    /// Its comment.
    pub comment: Option<String>,
    /// The engine's estimate of its rows.
    pub rows: Option<u64>,
    /// Its columns. For MongoDB, the fields seen in a sample, with nested ones as dotted paths.
    pub columns: Vec<Field>,
    /// The columns of its primary key.
    pub primary_key: Vec<String>,
    /// Its foreign keys.
    pub foreign_keys: Vec<ForeignKey>,
    /// Its indexes, other than the primary key's.
    pub indexes: Vec<Index>,
    /// The conditions of its CHECK constraints, or its MongoDB validator.
    pub checks: Vec<String>,
    /// The policy lets other tables be written, and not this one.
    pub read_only: bool,
}

/// A column of a table, or a field of a collection.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// How a query names it: quoted only where it must be.
    pub reference: String,
    /// Its type, as the engine spells it.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Whether it may be null or missing.
    pub nullable: bool,
    /// Its comment.
    pub comment: Option<String>,
    /// Its default, as SQL.
    pub default: Option<String>,
    /// `always` or `by default`, if the engine numbers it.
    pub identity: Option<String>,
    /// The expression that it is computed from, or `(expression)` if that names a closed column.
    pub generated: Option<String>,
    /// The labels of its enum, in order.
    pub labels: Vec<String>,
    /// How it is masked.
    pub mask: Option<Mask>,
}

/// A foreign key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct ForeignKey {
    /// The referring columns.
    pub columns: Vec<String>,
    /// The [`Table::reference`] of the table that they refer to.
    pub table: String,
    /// The columns that they refer to.
    pub references: Vec<String>,
    /// What deleting the parent does: `cascade`, `set null`, `set default`, `restrict` or `no action`.
    pub on_delete: String,
}

/// An index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Index {
    /// Its name.
    pub name: String,
    /// Its keys: each a column's name, or else an expression.
    pub columns: Vec<String>,
    /// Whether it is unique.
    pub unique: bool,
    /// The condition of a partial index.
    pub predicate: Option<String>,
}

impl Schema {
    /// The table that a query would call `name`, or else the first of that name in any schema.
    pub fn table(&self, name: &str) -> Option<&Table> {
        let tables = || self.tables.iter();
        tables().find(|table| table.reference == name).or_else(|| tables().find(|table| table.name == name))
    }
}
