//! SQLite's schema table and pragmas, as the catalog.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use sandal_core::catalog::{Column, ForeignKey, Identity, Index, OnChange, Shows, Table, TableKind};
use sandal_core::{Dialect, TableName};

use super::connection::Open;
use super::definition::{self, Module, TableDefinition};
use crate::rows::Caps;
use crate::{Cell, ErrorCode, Result, Row, Rows};

/// The tables in which each built-in module keeps its data: `notes_content` for `CREATE VIRTUAL TABLE notes USING fts5`.
const SHADOW_SUFFIXES: [(&[&str], &[&str]); 4] = [
    (&["fts5"], &["config", "content", "data", "docsize", "idx"]),
    (&["fts3", "fts4"], &["content", "docsize", "segdir", "segments", "stat"]),
    (&["rtree", "rtree_i32", "geopoly"], &["node", "parent", "rowid"]),
    (&["fts5vocab", "fts4aux", "fts3tokenize", "dbstat"], &[]),
];

/// A table of fewer rows is counted.
const SMALL_TABLE: u64 = 10_000;

/// How much is read about each table, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    /// Without its rows, and the foreign keys that point at it.
    Own,
    Referrers,
    Rows,
}

/// These tables and views, or all. A name that does not exist is left out.
pub(super) fn read(open: &Open, names: Option<&[TableName]>, depth: Depth) -> Result<Vec<Table>> {
    let schema = Schema::read(open)?;
    let wanted: BTreeMap<_, _> = match names {
        Some(names) => names.iter().filter_map(|name| schema.objects.get_key_value(&key_of(name)?)).collect(),
        None => schema.objects.iter().collect(),
    };
    let mut tables = wanted.values().map(|object| schema.table(object)).collect::<Result<Vec<_>>>()?;
    if depth >= Depth::Referrers {
        let keys = match names {
            Some(_) => schema.keys_that_may_refer_to(&tables)?,
            None => tables.iter().flat_map(|table| table.foreign_keys.clone()).collect(),
        };
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        for key in keys {
            by_parent.entry(key.parent.name.clone()).or_default().push(key);
        }
        for table in &mut tables {
            table.referenced_by.extend(by_parent.remove(&table.name.name).into_iter().flatten());
        }
    }
    if depth >= Depth::Rows {
        for table in tables.iter_mut().filter(|table| table.kind == TableKind::Table) {
            table.rows = estimate(open, &Dialect::Sqlite.quote(&table.name.name))?;
        }
    }
    Ok(tables)
}

fn key_of(name: &TableName) -> Option<String> {
    name.schema
        .as_ref()
        .is_none_or(|schema| schema.eq_ignore_ascii_case("main"))
        .then(|| name.name.to_ascii_lowercase())
}

/// A table or view of the schema table, with the text of its indexes and triggers by name.
#[derive(Default)]
struct Object {
    name: String,
    is_view: bool,
    sql: String,
    module: Option<Module>,
    indexes: HashMap<String, String>,
    triggers: BTreeMap<String, String>,
}

struct Schema<'a> {
    open: &'a Open,
    /// By lower-case name.
    objects: BTreeMap<String, Object>,
}

impl<'a> Schema<'a> {
    fn read(open: &'a Open) -> Result<Self> {
        let rows = open.read("SELECT type, name, tbl_name, sql FROM main.sqlite_master", &[], Caps::NONE, false)?;
        let mut objects = BTreeMap::<String, Object>::new();
        for row in rows.iter() {
            let (name, sql) = (lossy(row, 1).into_owned(), lossy(row, 3).into_owned());
            let object = objects.entry(row.text(2).to_ascii_lowercase()).or_default();
            match row.text(0) {
                "index" => drop(object.indexes.insert(name, sql)),
                "trigger" => drop(object.triggers.insert(name, sql)),
                kind => {
                    object.module = definition::module(&sql);
                    (object.name, object.is_view, object.sql) = (name, kind == "view", sql);
                }
            }
        }
        // No query can name a table whose name is not UTF-8, and such a name reads as empty.
        objects.retain(|key, object| object.name.eq_ignore_ascii_case(key) && !key.starts_with("sqlite_"));
        Ok(Self { open, objects })
    }

    fn object(&self, name: &str) -> Option<&Object> {
        self.objects.get(&name.to_ascii_lowercase())
    }

    /// The name as the table itself spells it, if there is such a table.
    fn name(&self, written: &str) -> TableName {
        TableName::new(Some("main"), self.object(written).map_or(written, |object| &object.name))
    }

    fn pragma(&self, pragma: &str, name: &str) -> Result<Rows> {
        unless_broken(self.open, &format!("PRAGMA main.{pragma}({})", Dialect::Sqlite.quote(name)))
    }

    fn table(&self, object: &Object) -> Result<Table> {
        let kind = match &object.module {
            _ if object.is_view => TableKind::View,
            Some(_) => TableKind::Virtual,
            None => TableKind::Table,
        };
        let mut table = Table { name: self.name(&object.name), kind, ..self.columns(&object.name)? };
        table.triggers = object.triggers.iter().filter_map(|(name, sql)| definition::trigger(name, sql)).collect();
        if object.is_view {
            table.definition = Some(object.sql.clone());
        } else if let Some(module) = &object.module {
            table.storage = Some(module.name.clone());
            table.shows = self.source_of(module)?;
        } else {
            let defined = definition::table(&object.sql);
            table.foreign_keys = self.foreign_keys(object, &defined)?;
            table.shows = self.owner_of_shadow(&object.name).map(Shows::AnythingOf);
            self.add_indexes(object, &mut table)?;
            for (name, expression) in defined.generated {
                if let Some(column) = table.columns.iter_mut().find(|column| column.name == name) {
                    column.generated = Some(expression);
                }
            }
            (table.checks, table.replaces_on_conflict) = (defined.checks, defined.replaces_on_conflict);
        }
        Ok(table)
    }

    /// A table with only its columns and primary key.
    fn columns(&self, name: &str) -> Result<Table> {
        let rows = self.pragma("table_xinfo", name)?;
        let (mut columns, mut key) = (Vec::new(), BTreeMap::new());
        for row in rows.iter() {
            let Some(Cell::Text(name)) = row.get(1) else { continue };
            if row.flag(5) {
                key.insert(row.count(5), name.to_owned());
            }
            columns.push(Column {
                name: name.to_owned(),
                type_name: lossy(row, 2).to_ascii_lowercase(),
                nullable: !row.flag(3) && !row.flag(5),
                default: row.optional_text(4),
                is_hidden: row.count(6) == Some(1),
                ..Column::default()
            });
        }
        let has_unlisted_columns = rows.is_empty() || columns.len() < rows.len();
        Ok(Table { columns, has_unlisted_columns, primary_key: key.into_values().collect(), ..Table::default() })
    }

    fn add_indexes(&self, object: &Object, table: &mut Table) -> Result<()> {
        let listed = self.pragma("index_list", &object.name)?;
        let is_for_key = |row: &Row<'_>| row.text(3) == "pk";
        for row in listed.iter().filter(|row| !is_for_key(row)) {
            let name = lossy(row, 1).into_owned();
            let defined = definition::index(object.indexes.get(&name).map_or("", String::as_str));
            let columns = self.pragma("index_info", &name)?;
            let key = |(at, key): (usize, Row<'_>)| key.optional_text(2).or_else(|| defined.keys.get(at).cloned());
            if let Some(keys) = columns.iter().enumerate().map(key).collect() {
                table.indexes.push(Index {
                    name,
                    keys,
                    unique: row.flag(2),
                    predicate: defined.predicate,
                    ..Index::default()
                });
            }
        }
        table.indexes.sort_by(|a, b| a.name.cmp(&b.name));
        // `id INTEGER PRIMARY KEY` is the rowid itself, and so the one kind of key that has no index.
        if !listed.iter().any(|row| is_for_key(&row)) {
            for column in table.columns.iter_mut().filter(|column| table.primary_key.contains(&column.name)) {
                column.identity = Some(Identity::ByDefault);
            }
        }
        Ok(())
    }

    fn foreign_keys(&self, child: &Object, defined: &TableDefinition) -> Result<Vec<ForeignKey>> {
        if defined.foreign_keys.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.pragma("foreign_key_list", &child.name)?;
        let rows: Vec<_> = listed.iter().collect();
        let mut keys = Vec::new();
        // The pragma lists the keys from last to first.
        for (parts, defined) in rows.chunk_by(|a, b| a.count(0) == b.count(0)).rev().zip(&defined.foreign_keys) {
            let Some(first) = parts.first() else { continue };
            let parent = self.columns(first.text(2))?;
            let own_spelling = |name: String| parent.column(&name).map_or(name, |column| column.name.clone());
            // `REFERENCES users` means its primary key.
            let named: Option<Vec<_>> = parts.iter().map(|part| part.optional_text(4).map(own_spelling)).collect();
            keys.push(ForeignKey {
                name: defined.name.clone(),
                child: self.name(&child.name),
                columns: parts.iter().map(|part| lossy(*part, 3).into_owned()).collect(),
                parent: self.name(first.text(2)),
                references: named.unwrap_or(parent.primary_key),
                on_update: on_change(first.text(5)),
                on_delete: on_change(first.text(6)),
                is_deferred: defined.is_deferred,
                is_unvalidated: false,
            });
        }
        Ok(keys)
    }

    /// Only a table whose text holds a parent's name can refer to it, so most need no pragma.
    fn keys_that_may_refer_to(&self, parents: &[Table]) -> Result<Vec<ForeignKey>> {
        // A quote within a name may be doubled in the text.
        let stem = |parent: &Table| parent.name.name.split(['"', '\'', '`']).next().map(str::to_ascii_lowercase);
        let stems: Vec<_> = parents.iter().filter_map(stem).collect();
        let mut keys = Vec::new();
        for object in self.objects.values().filter(|object| !object.is_view && object.module.is_none()) {
            let sql = object.sql.to_ascii_lowercase();
            if sql.split_once("references").is_some_and(|(_, rest)| stems.iter().any(|stem| rest.contains(stem))) {
                keys.extend(self.foreign_keys(object, &definition::table(&object.sql))?);
            }
        }
        Ok(keys)
    }

    /// The table whose data a virtual table shows.
    fn source_of(&self, module: &Module) -> Result<Option<Shows>> {
        let arguments = &module.arguments;
        Ok(match module.name.as_str() {
            // `fts5vocab(notes, row)` or `fts5vocab(main, notes, row)`
            "fts5vocab" => arguments.iter().nth_back(1).map(|index| Shows::AnythingOf(self.name(index))),
            // `fts4aux(notes)` or `fts4aux(main, notes)`
            "fts4aux" => arguments.last().map(|index| Shows::AnythingOf(self.name(index))),
            "fts4" | "fts5" => self.content_of(module)?,
            _ => None,
        })
    }

    fn content_of(&self, module: &Module) -> Result<Option<Shows>> {
        // FTS5 takes any start of an option's name: `fts5(body, cont = 'notes')`.
        let content = module.options.iter().find(|(key, value)| "content".starts_with(key) && !value.is_empty());
        let Some((_, content)) = content else { return Ok(None) };
        let key = self.columns(content)?.primary_key;
        // With `content_rowid = 'ssn'`, the rowid shows a column under another name.
        let is_another_column = |column: &String| {
            !column.eq_ignore_ascii_case("rowid") && !matches!(&key[..], [key] if key.eq_ignore_ascii_case(column))
        };
        let rowid = module.options.iter().find(|(key, _)| key.starts_with("content_")).map(|(_, column)| column);
        let table = self.name(content);
        Ok(Some(match rowid {
            Some(column) if is_another_column(column) => Shows::AnythingOf(table),
            _ => Shows::ColumnsOf { table, rowid: rowid.map_or("rowid", |column| column).to_owned() },
        }))
    }

    /// The virtual table that keeps its data in this one. A module that we lack may use any suffix.
    fn owner_of_shadow(&self, name: &str) -> Option<TableName> {
        name.rmatch_indices('_').find_map(|(at, _)| {
            let (owner, suffix) = (self.object(name.get(..at)?)?, name.get(at + 1..)?.to_ascii_lowercase());
            let module = owner.module.as_ref()?.name.as_str();
            let known = SHADOW_SUFFIXES.iter().find(|(modules, _)| modules.contains(&module));
            known.is_none_or(|(_, suffixes)| suffixes.contains(&suffix.as_str())).then(|| self.name(&owner.name))
        })
    }
}

fn on_change(action: &str) -> OnChange {
    match action {
        "CASCADE" => OnChange::Cascade,
        "SET NULL" => OnChange::SetNull,
        "SET DEFAULT" => OnChange::SetDefault,
        "RESTRICT" => OnChange::Restrict,
        _ => OnChange::NoAction,
    }
}

/// A small table is counted. For a large one, the span of its rowids is known at once.
fn estimate(open: &Open, table: &str) -> Result<Option<u64>> {
    let number = |text: String| unless_broken(open, &text).map(|rows| rows.get(0).and_then(|row| row.count(0)));
    match number(format!("SELECT count(*) FROM (SELECT 1 FROM main.{table} LIMIT {SMALL_TABLE})"))? {
        Some(SMALL_TABLE) => {
            number(format!("SELECT (SELECT max(rowid) FROM main.{table}) - (SELECT min(rowid) FROM main.{table}) + 1"))
        }
        counted => Ok(counted),
    }
}

/// No rows if the statement cannot be prepared, as for a view of a dropped table or a module that we lack.
fn unless_broken(open: &Open, text: &str) -> Result<Rows> {
    match open.read(text, &[], Caps::NONE, false) {
        Err(error)
            if error.code() == ErrorCode::Database && matches!(error.sqlstate(), None | Some("SQLITE_ERROR")) =>
        {
            Ok(Rows::default())
        }
        rows => rows,
    }
}

/// SQLite stores a definition's bytes as it was given them.
fn lossy(row: Row<'_>, index: usize) -> Cow<'_, str> {
    match row.get(index) {
        Some(Cell::Bytes(bytes)) => String::from_utf8_lossy(bytes),
        _ => row.text(index).into(),
    }
}
