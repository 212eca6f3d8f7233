//! The rules that SQL and MongoDB share, each written once, and the [`Report`] that collects their findings.

pub(crate) mod access;
mod catalogs;
pub(crate) mod filter;
pub(crate) mod functions;
pub(crate) mod limit;
mod pattern_index;
mod report;

use std::sync::Arc;

pub(crate) use self::report::{Report, every_row_phrase};
use self::{access::AccessRules, functions::Functions};
pub(crate) use crate::name::Object;
use crate::{
    Catalog, Dialect, Policy,
    catalog::{Coverage, Known, Table},
    syntax::Syntax,
};

/// A policy, made ready for one dialect and one database.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub dialect: Dialect,
    pub policy: Arc<Policy>,
    pub access: Arc<AccessRules>,
    pub functions: Arc<Functions>,
    pub known: Arc<Known>,
    pub syntax: Syntax,
    /// A name that the catalog lacks is a mistake.
    pub checks_names: bool,
    /// The statement is the operator's own, and may use closed columns for anything but its results.
    pub is_trusted: bool,
}

impl Rules {
    pub fn new(policy: Arc<Policy>, catalog: &Catalog, coverage: Coverage) -> Self {
        let dialect = catalog.dialect;
        Self {
            dialect,
            access: AccessRules::new(dialect, &policy, catalog.search_path.first().map(String::as_str)).into(),
            functions: Functions::new(dialect, &policy, catalog).into(),
            known: Known::new(catalog, coverage).into(),
            syntax: Syntax::new(dialect, policy.placeholders, &catalog.server.sql_mode),
            policy,
            checks_names: coverage == Coverage::Saved,
            is_trusted: false,
        }
    }

    /// The same access rules and catalog under other decisions.
    pub fn with_policy(&self, policy: Policy) -> Self {
        let syntax = Syntax { placeholders: policy.placeholders, ..self.syntax };
        Self { policy: policy.into(), syntax, ..self.clone() }
    }

    pub fn with_tables(&self, tables: Vec<Arc<Table>>) -> Self {
        Self { known: self.known.with_tables(tables).into(), ..self.clone() }
    }

    /// The table that the engine takes a name for, if the catalog has it. PostgreSQL looks in `pg_catalog` first.
    pub fn table(&self, schema: Option<&str>, name: &str) -> Option<&Table> {
        self.known.table(self.access.schema_of(schema, name), name)
    }
}
