//! The rules, each written once for all dialects. Front ends report facts to a [`Report`], and decide nothing.

pub(crate) mod access;
pub(crate) mod filter;
pub(crate) mod functions;
mod judge;
pub(crate) mod limit;
mod report;
pub(crate) mod views;

pub(crate) use self::report::{Object, Report};
use self::{access::AccessRules, functions::Functions};
use crate::{
    Catalog, Dialect, Policy,
    catalog::{Coverage, Known, Table},
    sql::tokens::Syntax,
};
use std::sync::Arc;

/// A policy, made ready for one dialect and one database.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub dialect: Dialect,
    pub policy: Policy,
    pub access: AccessRules,
    pub functions: std::sync::Arc<Functions>,
    pub known: Arc<Known>,
    pub syntax: Syntax,
}

impl Rules {
    pub fn new(policy: Policy, catalog: &Catalog, coverage: Coverage) -> Self {
        let dialect = catalog.dialect;
        Self {
            dialect,
            access: AccessRules::new(dialect, &policy, catalog.search_path.first().map(String::as_str)),
            functions: Functions::new(dialect, &policy.access.functions, catalog).into(),
            known: Known::new(catalog, coverage).into(),
            syntax: Syntax::new(dialect, policy.placeholders, &catalog.server.sql_mode),
            policy,
        }
    }

    /// The same access rules and catalog under other decisions.
    pub fn with_policy(&self, policy: Policy) -> Self {
        let syntax = Syntax { placeholders: policy.placeholders, ..self.syntax };
        Self { policy, syntax, ..self.clone() }
    }

    pub fn with_tables(&self, tables: Vec<Arc<Table>>) -> Self {
        let access = AccessRules::new(self.dialect, &self.policy, self.known.search_path.first().map(String::as_str));
        Self { access, known: self.known.with_tables(tables).into(), ..self.clone() }
    }
}
