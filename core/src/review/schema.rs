//! The tables as the statements so far have left them.

use std::collections::BTreeMap;

use super::elements::{Constraint, ConstraintKind};
use crate::{
    Dialect, TableName,
    catalog::{Check, ForeignKey, Index, Known, Table, TableKind},
    name::folded,
};

#[derive(Default)]
pub(super) struct Relation {
    pub table: Table,
    /// The script made it, so nobody else uses it yet.
    pub is_new: bool,
    /// The script made it only if it was missing, and there is no catalog to tell.
    pub may_be_old: bool,
    /// The script put rows in it.
    pub is_filled: bool,
    /// All its columns and indexes are listed.
    pub is_complete: bool,
}

pub(super) struct Schema<'r> {
    pub known: &'r Known,
    pub search_path: Vec<String>,
    /// The tables that the script has named. They stand in front of the catalog's.
    touched: BTreeMap<TableName, Relation>,
    /// The tables that the script does not name, and whose entries would improve the advice.
    pub consulted: Vec<TableName>,
}

impl<'r> Schema<'r> {
    pub fn new(known: &'r Known) -> Self {
        Self { known, search_path: known.search_path.clone(), touched: BTreeMap::new(), consulted: Vec::new() }
    }

    /// The name in the schema where CREATE would put it.
    fn qualified(&self, name: &TableName) -> TableName {
        let own = if self.known.server.folds_table_names { folded(&name.name) } else { name.name.clone() };
        TableName { schema: name.schema.as_ref().or(self.search_path.first()).cloned(), name: own }
    }

    /// The one name that all spellings of a table share.
    pub fn resolve(&self, name: &TableName) -> TableName {
        let holds = |schema: &&String| {
            let candidate = TableName::new(Some(schema), &name.name);
            self.touched.contains_key(&candidate) || self.known.table(Some(schema), &name.name).is_some()
        };
        match &self.search_path[..] {
            [_, _, ..] if name.schema.is_none() => {
                self.qualified(&TableName { schema: self.search_path.iter().find(holds).cloned(), ..name.clone() })
            }
            _ => self.qualified(name),
        }
    }

    pub fn get(&mut self, name: &TableName) -> &mut Relation {
        let known = self.known;
        self.touched.entry(self.resolve(name)).or_insert_with_key(|name| {
            let listed = known.table(name.schema.as_deref(), &name.name);
            let table = listed.cloned().unwrap_or_else(|| Table { name: name.clone(), ..Table::default() });
            Relation { table, is_complete: listed.is_some(), ..Relation::default() }
        })
    }

    pub fn create(&mut self, name: &TableName) -> &mut Relation {
        let name = self.qualified(name);
        let table = Table { name: name.clone(), ..Table::default() };
        let relation = Relation { table, is_new: true, is_complete: true, ..Relation::default() };
        self.touched.entry(name).insert_entry(relation).into_mut()
    }

    /// Leaves a blank entry, which hides the catalog's.
    pub fn remove(&mut self, name: &TableName) -> Relation {
        std::mem::take(self.get(name))
    }

    pub fn rename(&mut self, old: &TableName, new: &TableName) {
        let (mut relation, name) = (self.remove(old), self.qualified(new));
        relation.table.name = name.clone();
        self.touched.insert(name, relation);
    }

    pub fn has_catalog(&self) -> bool {
        !self.known.tables().is_empty()
    }

    /// Whether the catalog lacks a table, and the script has not named it before.
    pub fn lacks(&self, name: &TableName) -> bool {
        let name = self.resolve(name);
        self.has_catalog()
            && !self.touched.contains_key(&name)
            && self.known.table(name.schema.as_deref(), &name.name).is_none()
    }

    pub fn is_partitioned(&mut self, name: &TableName) -> bool {
        self.get(name).table.kind == TableKind::Partitioned
    }

    /// The first table that passes the test.
    pub fn find(&self, test: impl Fn(&Table) -> bool) -> Option<TableName> {
        self.tables().find(|table| test(table)).map(|table| table.name.clone())
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        let listed = self.known.tables().iter().filter(|table| !self.touched.contains_key(&table.name));
        self.touched.values().map(|relation| &relation.table).chain(listed.map(AsRef::as_ref))
    }

    pub fn table_of_index(&self, index: &TableName) -> Option<TableName> {
        self.find(|table| {
            let schemas = if index.schema.is_some() { index.schema.as_slice() } else { &self.search_path };
            table.indexes.iter().any(|own| own.name == index.name)
                && table.name.schema.as_ref().is_none_or(|schema| schemas.contains(schema))
        })
    }

    pub fn add_constraint(&mut self, name: &TableName, constraint: &Constraint<'_>) {
        let (own, keys) = (constraint.name.clone(), constraint.columns.clone());
        let parent = constraint.parent.as_ref().map(|parent| self.resolve(parent));
        let is_postgres = self.known.dialect == Dialect::Postgres;
        let table = &mut self.get(name).table;
        let is_unvalidated = !constraint.is_validated();
        match (constraint.kind, parent) {
            (_, Some(parent)) => {
                let own =
                    if own.is_empty() && is_postgres { format!("{}_{}_fkey", name.name, keys.join("_")) } else { own };
                let child = table.name.clone();
                table.foreign_keys.push(ForeignKey {
                    name: own,
                    child,
                    columns: keys,
                    parent,
                    ..ForeignKey::default()
                });
            }
            (ConstraintKind::Primary, _) => table.primary_key = keys,
            (ConstraintKind::Check, _) => {
                let condition =
                    constraint.body.positions().find_map(|mut at| at.bracket()).map_or("", |inside| inside.text());
                table.checks.push(Check { name: own, condition: condition.to_owned(), is_unvalidated });
            }
            (ConstraintKind::NotNull, _) => {
                let condition = format!("{} IS NOT NULL", Dialect::Postgres.quote(&keys.concat()));
                table.checks.push(Check { name: own, condition, is_unvalidated });
            }
            (kind, _) => table.indexes.push(Index {
                name: own,
                keys,
                unique: kind == ConstraintKind::Unique,
                is_fulltext: kind == ConstraintKind::Fulltext,
                predicate: None,
            }),
        }
    }

    /// Forgets a constraint or an index.
    pub fn drop_constraint(&mut self, table: &TableName, name: &str) {
        let table = &mut self.get(table).table;
        table.checks.retain(|check| check.name != name);
        table.indexes.retain(|index| index.name != name);
        table.foreign_keys.retain(|key| key.name != name);
    }
}
