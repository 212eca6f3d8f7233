//! What a guard can say about its tables, columns and functions, for listings and for the write path.

use std::sync::Arc;

use super::Guard;
use crate::{
    Catalog, Dialect, Finding, Mask, Ownership, PolicyError, Rule, TableName, ViewBase,
    catalog::{Coverage, Function, Known, Table},
    judge::{
        Label, Masks, Protection, Stored, rule_check,
        tenancy::{Owner, owner},
    },
    rewrite::tenant_sql::TenantSql,
    rules::{Rules, functions::Call},
    text::as_typed,
};

impl Guard {
    /// The table that the engine takes a name for, if the guard knows it.
    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.rules.table(name.schema.as_deref(), &name.name)
    }

    /// Whether the access rules open a table, view or collection.
    pub fn allows_table(&self, table: &TableName) -> bool {
        self.protection(table).refusal.is_none()
    }

    /// Whether the access rules open a column of an open table, if only masked. For MongoDB, `column` is a dotted path.
    pub fn allows_column(&self, table: &TableName, column: &str) -> bool {
        !matches!(self.label(table, column), Label::Closed(_))
    }

    /// How a column is masked for this caller, if it is. For MongoDB, `column` is a dotted path.
    pub fn mask_of(&self, table: &TableName, column: &str) -> Option<Mask> {
        if let Label::Masked(masking) = self.label(table, column) { Some(masking.mask) } else { None }
    }

    /// Whether any column of a table is denied or masked, so that its whole rows must not be shown.
    pub fn hides_columns(&self, table: &TableName) -> bool {
        let entry = if self.dialect() == Dialect::Mongodb { None } else { self.table(table) };
        !self.protection(table).row(entry, &table.name, None).is_open()
    }

    /// The tables that a guard must also know, to tell what the rules make of a table's columns.
    pub fn tables_behind(&self, table: &TableName) -> Vec<TableName> {
        let protection = self.protection(table);
        protection.behind.iter().chain(&protection.key_parents).cloned().collect()
    }

    /// Whether `access.write_tables` lets a table be written.
    pub fn can_write(&self, table: &TableName) -> bool {
        self.rules.access.lets_write(table.schema.as_deref(), &table.name)
    }

    /// Whether a query may call a function of the catalog.
    pub fn allows_function(&self, function: &Function) -> bool {
        let (functions, call) =
            (&self.rules.functions, Call { schema: Some(&function.schema), ..Call::bare(&function.name) });
        let routine = || self.definitions().routine(function);
        match functions.judge(call) {
            None => self.policy().tenancy.is_none() || function.from_extension || !routine().reads_tenants,
            Some(Rule::UnknownFunction) => routine().fault.is_none() && !routine().reads_tenants,
            Some(_) => false,
        }
    }

    /// A name as a query must write it: in quotes if it is a keyword, or would not be read back as it is.
    pub fn quote(&self, name: &str) -> String {
        as_typed(self.dialect(), name).into_owned()
    }

    /// What the policy's tenancy says of a table. It is unset if the policy has none.
    pub fn ownership(&self, table: &TableName) -> Option<Ownership> {
        let tenancy = self.policy().tenancy.as_ref()?;
        let is_named = |pattern: &String| self.rules.access.names(pattern, table);
        Some(match self.table(table).map(|entry| owner(&self.rules, entry)) {
            // A collection's fields are only a sample, and any of its documents may have the tenant.
            _ if self.dialect() == Dialect::Mongodb && tenancy.shared.iter().any(is_named) => Ownership::Shared,
            _ if self.dialect() == Dialect::Mongodb
                && (tenancy.column.is_some() || tenancy.tables.keys().any(is_named)) =>
            {
                Ownership::Filtered
            }
            Some(Ok(Owner::Shared)) => Ownership::Shared,
            None if tenancy.shared.iter().any(is_named) => Ownership::Shared,
            Some(Ok(_)) => Ownership::Filtered,
            Some(Err(_)) | None => Ownership::NoRule,
        })
    }

    /// The condition that a SQL table's row, qualified by `qualifier`, is the caller's tenant's. It has no parameters.
    /// It is unset for a shared table and where the policy has no tenancy, and never true where no rule tells.
    pub fn tenant_filter(&self, table: &TableName, qualifier: &str) -> Option<String> {
        if self.ownership(table)? == Ownership::Shared {
            return None;
        }
        let condition = || {
            let sql =
                TenantSql { rules: &self.rules, tenant: self.caller.tenant.as_deref()?, written: &[], has_ctes: true };
            sql.condition(&owner(&self.rules, self.table(table)?).ok()?, &|column| {
                format!("{qualifier}.{}", self.dialect().quote(column))
            })
        };
        Some(condition().unwrap_or_else(|| "1 = 0".to_owned()))
    }

    /// The table that a write to a view changes, if the view only selects rows and columns of that one.
    pub fn base_of_view(&self, view: &TableName) -> Option<ViewBase> {
        self.definitions().base_of(self.table(view).filter(|_| self.dialect() != Dialect::Mongodb)?)
    }

    /// Checks that the policy's rules fit a database. It needs only the names and keys of all its tables.
    pub fn check_rules(&self, catalog: &Catalog) -> Result<(), PolicyError> {
        if !self.policy().restricts_data() {
            return Ok(());
        }
        let rules = Rules::new(
            self.rules.policy.clone(),
            &Catalog { search_path: catalog.search_path.clone(), ..Catalog::new(catalog.dialect) },
            Coverage::Saved,
        );
        rule_check::check(&Rules { known: Known::new(catalog, Coverage::Saved).into(), ..rules })
    }

    /// The names in a query that the guard's catalog lacks, each with what was probably meant.
    pub fn repairs(&self, query: &str) -> Vec<Finding> {
        let guard = Self { rules: Arc::new(Rules { checks_names: true, ..Rules::clone(&self.rules) }), ..self.clone() };
        let mut findings = guard.check(query).findings;
        findings.retain(|finding| {
            matches!(
                finding.rule,
                Rule::UnknownTable
                    | Rule::UnknownColumn
                    | Rule::AmbiguousColumn
                    | Rule::UnknownLabel
                    | Rule::KeywordAsTable
            )
        });
        findings
    }

    /// A table's protection as a connection has it. MongoDB's views are followed with the operation that reads them.
    fn protection(&self, table: &TableName) -> Arc<Protection> {
        if self.dialect() != Dialect::Mongodb {
            return self.definitions().applying_masks().protection(table.schema.as_deref(), &table.name);
        }
        let masks = if self.caller.unmasked { Masks::Lifted } else { Masks::Applied };
        Protection::by_name(&self.rules, masks, table.schema.as_deref(), &table.name).into()
    }

    fn label(&self, table: &TableName, column: &str) -> Label {
        let protection = self.protection(table);
        if self.dialect() != Dialect::Mongodb {
            return protection.label(self.table(table), &table.name, column);
        }
        let covering = protection.patterns.iter().filter(|(pattern, _)| self.rules.access.covers(pattern, column));
        covering.fold(Label::Open, |label, (pattern, _)| label.and(protection.by_pattern(&table.name, pattern, None)))
    }
}
