//! Tables, views and collections.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::TableName;

/// A table, view or collection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// Its name, with its schema or database.
    pub name: TableName,
    /// What kind of thing it is.
    pub kind: TableKind,
    /// Its comment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    /// The engine's estimate of its rows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows: Option<u64>,
    /// All its columns, in order. For MongoDB, the fields seen in a sample, with nested ones as dotted paths.
    pub columns: Vec<Column>,
    /// It may have columns that are not listed, as when MySQL's login has grants on only some.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unlisted_columns: bool,
    /// The login may not use it. It is left out of listings and hints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_ungranted: bool,
    /// The columns of its primary key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub primary_key: Vec<String>,
    /// Its indexes and unique constraints, other than the primary key's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub indexes: Vec<Index>,
    /// Its own foreign keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign_keys: Vec<ForeignKey>,
    /// The foreign keys that point at it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub referenced_by: Vec<ForeignKey>,
    /// Its CHECK constraints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
    /// Its triggers, with one entry for each event.
    #[serde(default, skip_serializing_if = "is_default")]
    pub triggers: Vec<Trigger>,
    /// The tables that it is a partition or a child of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parents: Vec<TableName>,
    /// Its own partitions and child tables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: Vec<TableName>,
    /// It is a partition, and not a child by inheritance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_partition: bool,
    /// A view's query or CREATE VIEW statement; for MongoDB, an `aggregate` command as Extended JSON. It is unset
    /// where the login may not read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub definition: Option<String>,
    /// The table whose data it shows without being a view.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shows: Option<Shows>,
    /// MySQL's storage engine, or the module of a virtual table in SQLite.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage: Option<String>,
    /// Row-level security is switched on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_row_security: bool,
    /// PostgreSQL rewrites a write to it by a rule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_rules: bool,
    /// It may have triggers that MySQL does not show to this login.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unlisted_triggers: bool,
    /// Tables of its database may have keys to it that MySQL does not show to this login.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unlisted_keys: bool,
    /// A constraint of it says `ON CONFLICT REPLACE`, so that in SQLite a plain insert or update can delete rows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces_on_conflict: bool,
}

/// What kind of thing a [`Table`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    /// An ordinary table, or a partition that holds rows.
    #[default]
    Table,
    /// A PostgreSQL table whose rows are all in its partitions.
    Partitioned,
    /// A PostgreSQL table whose rows are on another server.
    Foreign,
    /// A SQLite table that a module provides.
    Virtual,
    /// A view.
    View,
    /// A materialized view.
    MaterializedView,
    /// A sequence, which can be read like a table.
    Sequence,
    /// A MongoDB collection.
    Collection,
}

/// How a table shows another's data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shows {
    /// Its columns are those of the same name there, as with `fts5(body, content = 'notes')`.
    ColumnsOf {
        /// That table.
        table: TableName,
        /// The column there that its rowid is, or `rowid`.
        rowid: String,
    },
    /// Any value may come from any column there, as in a shadow or vocabulary table of a full-text index.
    AnythingOf(TableName),
}

/// A column of a table, or a field of a collection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type, as the engine spells it.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The type under its domain, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base_type: Option<String>,
    /// Whether it may be null or missing.
    pub nullable: bool,
    /// Its comment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    /// Its default, as SQL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<String>,
    /// How the engine numbers it, if it does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub identity: Option<Identity>,
    /// The expression that it is computed from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generated: Option<String>,
    /// The labels of its enum, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    /// `*` leaves it out: MySQL's INVISIBLE, or a hidden column of a virtual table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_hidden: bool,
    /// Its collation, where PostgreSQL takes different texts for equal under it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collation: Option<String>,
    /// Its character set in MySQL, unless that is `utf8mb4`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charset: Option<String>,
    /// The login may not read it, although it may be allowed to write it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unreadable: bool,
    /// The login may not use it. It is left out of listings and hints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_ungranted: bool,
}

/// How the engine numbers a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// A write can give a value only with `OVERRIDING SYSTEM VALUE`.
    Always,
    /// Unless a write gives a value, as with AUTO_INCREMENT and SQLite's INTEGER PRIMARY KEY.
    ByDefault,
}

/// An index or a unique constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    /// Its name.
    pub name: String,
    /// Its keys: each a column's name, or else an expression as SQL.
    pub keys: Vec<String>,
    /// No two of its rows have the same keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unique: bool,
    /// The condition of a partial index, as SQL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub predicate: Option<String>,
    /// It is a FULLTEXT index of MySQL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_fulltext: bool,
}

/// A foreign key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForeignKey {
    /// Its name, where it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The table that refers.
    pub child: TableName,
    /// The columns that refer.
    pub columns: Vec<String>,
    /// The table that they refer to.
    pub parent: TableName,
    /// The columns that they refer to, in the same order.
    pub references: Vec<String>,
    /// What deleting the parent does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_delete: OnChange,
    /// What changing the parent's key does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_update: OnChange,
    /// It is checked only at COMMIT.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_deferred: bool,
    /// It is `NOT VALID`, so older rows may break it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unvalidated: bool,
}

/// What a foreign key does to the rows that refer to a changed one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnChange {
    /// It refuses at the end of the statement.
    #[default]
    NoAction,
    /// It refuses at once.
    Restrict,
    /// They go, or follow the new key.
    Cascade,
    /// Their columns become NULL.
    SetNull,
    /// Their columns take their defaults.
    SetDefault,
}

/// A CHECK constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Its name, where it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Its condition, as SQL.
    pub condition: String,
    /// It is NOT VALID, so older rows may break it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unvalidated: bool,
}

/// A PostgreSQL domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    /// Its name, with its schema.
    pub name: TableName,
    /// The type under it.
    pub base_type: String,
    /// It has a constraint, of its own or from a domain under it.
    pub is_constrained: bool,
}

/// A trigger, on one event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// Its name.
    pub name: String,
    /// What sets it off.
    pub event: Event,
    /// It runs before the change or instead of it, and so can alter or skip a row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_before: bool,
}

/// What sets a [`Trigger`] off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A row is added.
    Insert,
    /// A row is changed.
    Update,
    /// A row is removed.
    Delete,
    /// The table is emptied.
    Truncate,
}

impl Table {
    /// The column of this exact name, or else the one that differs only in letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
    }

    /// Whether it is a view, materialized or not.
    pub fn is_view(&self) -> bool {
        matches!(self.kind, TableKind::View | TableKind::MaterializedView)
    }

    /// The sets of keys that no two rows share: the primary key, then each unique index over all rows.
    pub fn unique_keys(&self) -> impl Iterator<Item = &[String]> {
        let indexes = self.indexes.iter().filter(|index| index.unique && index.predicate.is_none());
        let keys = [self.primary_key.as_slice()].into_iter().chain(indexes.map(|index| index.keys.as_slice()));
        keys.filter(|key| !key.is_empty())
    }
}
