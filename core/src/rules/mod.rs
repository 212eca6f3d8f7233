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
use crate::{Catalog, Dialect, Policy};

/// A policy, made ready for one dialect and one database.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub dialect: Dialect,
    pub policy: Policy,
    pub access: AccessRules,
    pub functions: std::sync::Arc<Functions>,
    pub grants_show_passwords: bool,
}

impl Rules {
    pub fn new(dialect: Dialect, policy: Policy, catalog: &Catalog) -> Self {
        Self {
            dialect,
            access: AccessRules::new(dialect, &policy.access, catalog.default_schema.as_deref()),
            functions: Functions::new(dialect, &policy.access.functions, catalog).into(),
            grants_show_passwords: catalog.grants_show_passwords,
            policy,
        }
    }

    /// The same access rules and catalog under other decisions.
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self { policy, access: self.access.clone(), functions: self.functions.clone(), ..*self }
    }
}
