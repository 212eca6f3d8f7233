//! The tables that a guard knows, ready to be looked up as the engine would.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Catalog, Domain, Server, Table};
use crate::{Dialect, name::folded};

/// Where a guard's knowledge comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// It has no catalog.
    Nothing,
    /// A saved catalog holds every table, so a name that is not in it is wrong.
    Saved,
    /// A connection hands over the tables that are asked for. Its server judges names, and its adapter can mask.
    Connected,
}

#[derive(Clone, Debug)]
pub(crate) struct Known {
    pub dialect: Dialect,
    pub coverage: Coverage,
    pub server: Server,
    pub search_path: Vec<String>,
    pub domains: Arc<[Domain]>,
    tables: Vec<Arc<Table>>,
    /// Positions in `tables`, by lower-case name.
    by_name: FxHashMap<String, Vec<usize>>,
}

impl Known {
    pub fn new(catalog: &Catalog, coverage: Coverage) -> Self {
        let usual_schema = match catalog.dialect {
            Dialect::Postgres if coverage == Coverage::Nothing => Some("public".to_owned()),
            Dialect::Sqlite if catalog.search_path.is_empty() => Some("main".to_owned()),
            _ => None,
        };
        let known = Self {
            dialect: catalog.dialect,
            coverage,
            server: catalog.server.clone(),
            search_path: catalog.search_path.iter().cloned().chain(usual_schema).collect(),
            domains: catalog.domains.as_slice().into(),
            tables: Vec::new(),
            by_name: FxHashMap::default(),
        };
        known.with_tables(catalog.tables.iter().cloned().map(Arc::new).collect())
    }

    pub fn with_tables(&self, tables: Vec<Arc<Table>>) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (position, table) in tables.iter().enumerate() {
            by_name.entry(folded(&table.name.name)).or_default().push(position);
        }
        Self {
            tables,
            by_name,
            server: self.server.clone(),
            search_path: self.search_path.clone(),
            domains: self.domains.clone(),
            ..*self
        }
    }

    pub fn tables(&self) -> &[Arc<Table>] {
        &self.tables
    }

    /// The table that the engine takes this name for.
    pub fn table(&self, schema: Option<&str>, name: &str) -> Option<&Table> {
        self.tables.get(self.position(schema, name)?).map(Arc::as_ref)
    }

    /// Its place among [`tables`](Self::tables).
    pub fn position(&self, schema: Option<&str>, name: &str) -> Option<usize> {
        if self.tables.is_empty() {
            return None;
        }
        let alike = self.by_name.get(name).or_else(|| self.by_name.get(&folded(name)))?;
        let in_schema = |schema: &str| {
            alike.iter().copied().find(|position| {
                self.tables.get(*position).is_some_and(|table| {
                    self.same_table_name(&table.name.name, name)
                        && table.name.schema.as_ref().is_none_or(|own| self.same_table_name(own, schema))
                })
            })
        };
        match schema {
            Some(schema) => in_schema(schema),
            None if self.search_path.is_empty() => in_schema(""),
            None => self.search_path.iter().find_map(|schema| in_schema(schema)),
        }
    }

    /// Whether two names of tables, or of schemas, are the same to the engine.
    pub fn same_table_name(&self, a: &str, b: &str) -> bool {
        match self.dialect {
            _ if a == b => true,
            Dialect::Sqlite => a.eq_ignore_ascii_case(b),
            Dialect::Mysql => self.server.folds_table_names && folded(a) == folded(b),
            Dialect::Postgres | Dialect::Mongodb => false,
        }
    }
}
