//! What a database holds, as far as the access rules let a caller see it.

mod listing;
mod text;

use serde::Serialize;

/// The tables, views and collections of a database. `Display` gives the compact text form for prompts.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Schema {
    /// In order of schema, then name.
    pub tables: Vec<Table>,
}

/// What kind of thing a [`Table`] is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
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
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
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
}

/// A column of a table, or a field of a collection.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type, as the engine spells it.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Whether it may be null or missing.
    pub nullable: bool,
    /// Its comment.
    pub comment: Option<String>,
}

/// A foreign key.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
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
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Index {
    /// Its name.
    pub name: String,
    /// Its columns. An expression appears as `(expression)`.
    pub columns: Vec<String>,
    /// Whether it is unique.
    pub unique: bool,
}

impl Index {
    pub(crate) const EXPRESSION: &str = "(expression)";
}

impl Schema {
    /// The table that a query would call `name`, or else the first of that name in any schema.
    pub fn table(&self, name: &str) -> Option<&Table> {
        let tables = || self.tables.iter();
        tables().find(|table| table.reference == name).or_else(|| tables().find(|table| table.name == name))
    }

    /// Keeps only the tables and columns that pass, and the keys and indexes that name nothing else.
    pub(crate) fn restrict(&mut self, table_passes: impl Fn(&Table) -> bool, passes: impl Fn(&Table, &str) -> bool) {
        self.tables.retain(table_passes);
        let mut visible = std::collections::HashMap::new();
        for table in &mut self.tables {
            let all_pass = |table: &Table, columns: &[String]| columns.iter().all(|column| passes(table, column));
            let Table { mut columns, mut indexes, mut foreign_keys, .. } = table.clone();
            columns.retain(|column| passes(table, &column.name));
            indexes.retain(|index| all_pass(table, &index.columns));
            foreign_keys.retain(|key| all_pass(table, &key.columns));
            if !all_pass(table, &table.primary_key) {
                table.primary_key.clear();
            }
            visible.insert(table.reference.clone(), columns.iter().map(|c| c.name.clone()).collect::<Vec<_>>());
            (table.columns, table.indexes, table.foreign_keys) = (columns, indexes, foreign_keys);
        }
        for table in &mut self.tables {
            table.foreign_keys.retain(|key| {
                let has = |columns: &[String], name: &String| columns.iter().any(|c| c.eq_ignore_ascii_case(name));
                visible.get(&key.table).is_some_and(|columns| key.references.iter().all(|name| has(columns, name)))
            });
        }
    }
}
