//! The rows that one statement reaches, each with its values.

use sandal_core::catalog::{Column, Table, TableKind};
use sandal_core::{Dialect, TableName};

use super::datum::{Datum, Identity, identity, identity_at};
use super::policies::Shielded;
use super::zones::{is_zoned, offset_of, split_offset};
use crate::change::{Cause, ChangeAction, ChangeSet, Marks, RowMap};
use crate::engine::quoted;

/// What is known of a statement before it runs.
#[derive(Default)]
pub(super) struct Trace<'a> {
    /// The tables whose rows are listed.
    pub tables: Vec<Touched<'a>>,
    /// The rows that are only counted, and everything else that a change set tells.
    pub set: ChangeSet,
    /// For each write that could select other rows than were listed, the keys that it is narrowed to.
    pub pins: Vec<Pin>,
    /// No read could tell which rows the statement changes itself.
    pub own_is_unknown: bool,
    /// No read could tell which rows foreign keys change.
    pub cascades_are_unknown: bool,
    /// Keys that the catalog does not show may change further rows, which the engine measures.
    pub keys_are_hidden: bool,
    /// Only the columns that keys and pins need were read, so nothing can be kept for undo.
    pub is_narrow: bool,
    /// How often a cascade comes to a row that the statement deletes itself.
    pub redeleted: u64,
    /// A cascade comes back to a row that is replaced.
    pub reaches_replaced: bool,
    /// The rows that match, but that row-level security keeps from the write.
    pub shielded: Shielded,
    /// The rows and bytes that are held.
    pub held: Held,
}

#[derive(Default, Clone, Copy)]
pub(super) struct Held {
    pub rows: u64,
    pub bytes: usize,
}

pub(super) struct Pin {
    /// The write's position in the plan.
    pub write: usize,
    pub condition: String,
}

/// What a read selects of each row: its columns, and then an offset for each of those that are `zoned`.
#[derive(Clone)]
pub(super) struct Shape {
    pub width: usize,
    pub zoned: Vec<usize>,
}

/// The listed rows of one table.
pub(super) struct Touched<'a> {
    pub table: &'a Table,
    /// Its name in SQL, leaving out child tables if they are not meant.
    pub from: String,
    /// The positions of the columns that tell its rows apart, unless it has none.
    pub key: Option<Vec<usize>>,
    /// For each column, whether it is read. The others are listed as NULL.
    pub is_read: Vec<bool>,
    pub shape: Shape,
    pub rows: Vec<Row>,
    /// The position of each row that was there before, by its identity.
    pub positions: RowMap<Identity, usize>,
    /// How many more changes than rows the engine may report, since it can reach a row in several ways.
    pub repeats: u64,
    /// A key may update one of the rows before it is deleted, which fires the triggers of an update.
    pub updates_deleted: bool,
    /// The actions that the statement itself takes here, even on no rows.
    pub own_actions: Vec<ChangeAction>,
    /// The columns whose new values the statement computes from other data.
    pub derived: Vec<usize>,
    /// The marks of the rows that an insert computes from other data.
    pub proposed: Option<Marks>,
}

#[derive(Clone)]
pub(super) struct Row {
    pub action: ChangeAction,
    pub cause: Cause,
    /// One value for each column, or none for a new row.
    pub before: Vec<Datum>,
    /// The columns that get a value, by position, with the value if a read can tell it.
    pub assigned: Vec<(usize, Option<Datum>)>,
    /// Those of them that change with a parent's key.
    pub follows: Vec<usize>,
    /// In an undo, those of them that can be set only once their parent is back.
    pub waits: Vec<usize>,
    /// In an undo, those of them that refer to a row that goes, and so must be set before that.
    pub releases: Vec<usize>,
    /// A REPLACE deletes it and inserts it again, so foreign keys take it for deleted.
    pub is_replaced: bool,
    /// One value for each column, once it has been read back.
    pub after: Option<Vec<Datum>>,
    /// The digest of its key, if that has been made.
    pub key_mark: Option<u64>,
}

impl Row {
    pub fn new(action: ChangeAction, cause: Cause, before: Vec<Datum>, assigned: Vec<(usize, Option<Datum>)>) -> Self {
        Self {
            action,
            cause,
            before,
            assigned,
            follows: Vec::new(),
            waits: Vec::new(),
            releases: Vec::new(),
            is_replaced: false,
            after: None,
            key_mark: None,
        }
    }

    pub fn assigns(&self, column: usize) -> bool {
        self.assigned.iter().any(|(assigned, _)| *assigned == column)
    }

    pub fn assign(&mut self, column: usize, value: Option<Datum>) {
        self.assigned.retain(|(assigned, _)| *assigned != column);
        self.assigned.push((column, value));
    }

    /// The value that a column is expected to have afterwards, if a read can tell.
    pub fn expected(&self, column: usize) -> Option<&Datum> {
        match self.assigned.iter().find(|(assigned, _)| *assigned == column) {
            Some((_, value)) => value.as_ref(),
            None => self.before.get(column),
        }
    }

    /// The value that a column has afterwards: as it was read back, or else as expected.
    pub fn new_value(&self, column: usize) -> Option<&Datum> {
        self.after.as_ref().map_or_else(|| self.expected(column), |after| after.get(column))
    }

    /// Whether it has been read back with just the values that were expected, or is deleted as expected.
    pub fn is_as_expected(&self) -> bool {
        let is_expected = |(column, value): (usize, &Datum)| self.expected(column) == Some(value);
        match &self.after {
            Some(after) => after.iter().enumerate().all(is_expected),
            None => self.action == ChangeAction::Delete,
        }
    }

    pub fn old_values(&self, columns: &[usize]) -> Vec<Datum> {
        pick(&self.before, columns)
    }

    pub fn new_values(&self, columns: &[usize]) -> Option<Vec<Datum>> {
        columns.iter().map(|column| self.new_value(*column).cloned()).collect()
    }

    /// Whether any of these columns may end up with another value.
    pub fn may_change(&self, columns: &[usize]) -> bool {
        let is_kept = |column: &usize| {
            self.new_value(*column).zip(self.before.get(*column)).is_some_and(|(new, old)| new.is_same(old))
        };
        !columns.iter().all(is_kept)
    }
}

/// The values that a row has in some columns, if they are all known and none is NULL.
pub(super) fn known(row: &Row, columns: &[usize]) -> Option<Vec<Datum>> {
    row.new_values(columns).filter(|values| !values.iter().any(Datum::is_null))
}

pub(super) fn pick(values: &[Datum], columns: &[usize]) -> Vec<Datum> {
    columns.iter().filter_map(|column| values.get(*column).cloned()).collect()
}

/// The position of a column. SQLite's `rowid` is its INTEGER PRIMARY KEY, if it has one.
pub(super) fn position(table: &Table, name: &str) -> Option<usize> {
    let is_rowid = ["rowid", "_rowid_", "oid"].iter().any(|alias| alias.eq_ignore_ascii_case(name));
    let rowid = || table.columns.iter().find(|column| is_rowid && column.identity.is_some());
    let column = table.column(name).or_else(rowid)?;
    table.columns.iter().position(|other| std::ptr::eq(other, column))
}

pub(super) fn positions(table: &Table, names: &[String]) -> Option<Vec<usize>> {
    names.iter().map(|name| position(table, name)).collect()
}

pub(super) fn columns_at<'a>(table: &'a Table, positions: &[usize]) -> Vec<&'a Column> {
    positions.iter().filter_map(|position| table.columns.get(*position)).collect()
}

/// A table's name in SQL. A foreign key reaches a PostgreSQL table `alone`, without those that inherit from it.
pub(super) fn from(dialect: Dialect, table: &Table, alone: bool) -> String {
    let is_parent = table.kind == TableKind::Table && !table.children.is_empty();
    format!("{}{}", if alone && is_parent { "ONLY " } else { "" }, quoted(dialect, &table.name))
}

impl<'a> Touched<'a> {
    /// With `needed` columns, only those and the ones in keys are read.
    pub fn new(dialect: Dialect, table: &'a Table, alone: bool, needed: Option<&[String]>) -> Self {
        // A key holds within one table, and not across those that inherit from it.
        let spans_children = !alone && table.kind == TableKind::Table && !table.children.is_empty();
        let is_key = |(rank, names): (usize, &[String])| {
            let is_primary = rank == 0 && !table.primary_key.is_empty();
            // MySQL compares a FLOAT as a double, so the value that it gives does not find it again.
            let fits = |column: &&Column| {
                let is_inexact = dialect == Dialect::Mysql && column.type_name.starts_with("float");
                (is_primary || !column.nullable) && !column.is_unreadable && !is_inexact
            };
            positions(table, names).filter(|key| !spans_children && columns_at(table, key).iter().all(fits))
        };
        let key = table.unique_keys().enumerate().find_map(is_key);
        let in_keys = || {
            let foreign = table.foreign_keys.iter().flat_map(|key| &key.columns);
            table
                .unique_keys()
                .flatten()
                .chain(foreign)
                .chain(table.referenced_by.iter().flat_map(|key| &key.references))
        };
        let is_read = |column: &Column| {
            let is_needed = |needed: &[String]| {
                let is_it = |name: &String| name.eq_ignore_ascii_case(&column.name);
                needed.iter().any(is_it) || in_keys().any(is_it)
            };
            let is_internal = column.is_hidden && table.kind == TableKind::Virtual;
            !column.is_unreadable && !is_internal && needed.is_none_or(is_needed)
        };
        let has_zone = |(at, column)| (is_read(column) && is_zoned(dialect, column)).then_some(at);
        let zoned = table.columns.iter().enumerate().filter_map(has_zone).collect();
        Self {
            table,
            shape: Shape { width: table.columns.len(), zoned },
            derived: Vec::new(),
            proposed: None,
            from: from(dialect, table, alone),
            key,
            is_read: table.columns.iter().map(is_read).collect(),
            rows: Vec::new(),
            positions: RowMap::default(),
            repeats: 0,
            updates_deleted: false,
            own_actions: Vec::new(),
        }
    }

    pub fn name(&self) -> &'a TableName {
        &self.table.name
    }

    /// The select list of its columns.
    pub fn list(&self, dialect: Dialect, qualifier: &str) -> String {
        let output = |(column, is_read): (&Column, &bool)| {
            if *is_read { format!("{qualifier}.{}", dialect.quote(&column.name)) } else { "NULL".to_owned() }
        };
        let zoned = columns_at(self.table, &self.shape.zoned);
        let offsets = zoned.iter().map(|column| offset_of(&output((column, &true))));
        self.table.columns.iter().zip(&self.is_read).map(output).chain(offsets).collect::<Vec<_>>().join(", ")
    }

    /// What tells a row from the others. Rows with no key are told by their values, and equal ones by how many such
    /// have been `seen` in the same result, since whatever reaches one reaches all.
    pub fn identify(&mut self, values: &[Datum], seen: &mut RowMap<Identity, u64>) -> Identity {
        if let Some(key) = &self.key {
            // SQLite lets a primary key be NULL, and MySQL has no literal for a time in an hour that repeats.
            let finds_row = |column: &usize| {
                let is_ambiguous = |value| self.shape.zoned.contains(column) && split_offset(value).is_some();
                values.get(*column).is_none_or(|value| !value.is_null() && !is_ambiguous(value))
            };
            if key.iter().all(finds_row) {
                return identity_at(values, key);
            }
            self.key = None;
        }
        let mut whole = identity(values);
        let count = seen.entry(whole.clone()).or_default();
        *count += 1;
        whole.extend(count.to_be_bytes());
        whole
    }

    /// Adds a row that is there already, and gives its position.
    pub fn add(&mut self, identity: Identity, row: Row) -> usize {
        self.positions.insert(identity, self.rows.len());
        self.rows.push(row);
        self.rows.len() - 1
    }

    pub fn has(&self, action: ChangeAction) -> bool {
        self.rows.iter().any(|row| row.action == action)
    }
}

impl<'a> Trace<'a> {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.tables.iter().flat_map(|touched| &touched.rows)
    }

    pub fn find(&self, table: &TableName) -> Option<&Touched<'a>> {
        self.tables.iter().find(|touched| touched.name() == table)
    }
}
