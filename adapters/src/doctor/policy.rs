//! What escapes the policy, and what keeps previews from being whole, as far as the catalog shows.

use sandal_core::catalog::{ForeignKey, OnChange, Table, TableKind};
use sandal_core::{Catalog, Dialect, Guard, Mode, Ownership, Policy};

use super::{Check, check, listed};
use crate::patterns::Pattern;

pub(super) fn checks(catalog: &Catalog, guard: &Guard, can_write: bool) -> Vec<Check> {
    let policy = guard.policy();
    let is_listed = |table: &&Table| !table.is_ungranted && !table.is_partition && table.kind != TableKind::Sequence;
    let names = |is_meant: &dyn Fn(&Table) -> bool| -> Vec<String> {
        let tables = catalog.tables.iter().filter(is_listed).filter(|table| is_meant(table));
        tables.map(|table| table.name.to_string()).collect()
    };
    let mut checks = Vec::new();
    if policy.restricts_data() || policy.access.write_tables.is_some() {
        let hint =
            "correct or remove each; if it is meant for what does not exist yet, list it in `access.may_be_absent`";
        checks.push(none_of(
            "rules",
            &idle_rules(policy, catalog),
            "every rule matches something",
            "these rules match nothing",
            hint,
        ));
    }
    if let Some(tenancy) = &policy.tenancy {
        let is = |table: &Table, ownership| guard.ownership(&table.name) == Some(ownership);
        let closed: Vec<_> = policy.access.deny_tables.iter().map(|rule| Pattern::of_tables(rule, catalog)).collect();
        // A cascade reaches a denied table too.
        let follows_tenants =
            |key: &ForeignKey| cascades(key) && guard.ownership(&key.parent) == Some(Ownership::Filtered);
        let is_reached = |table: &Table| {
            table.foreign_keys.iter().any(follows_tenants) || !closed.iter().any(|rule| rule.matches_table(&table.name))
        };
        let loose = names(&|table| is(table, Ownership::NoRule) && is_reached(table));
        let hint = "name each in `tenancy.tables` or `tenancy.shared`, or deny it if no cascade reaches it";
        checks.push(none_of(
            "tenant_rules",
            &loose,
            "every table has a tenant rule",
            "these have no tenant rule, and are blocked",
            hint,
        ));
        if catalog.dialect == Dialect::Postgres && tenancy.setting.is_some() {
            let bare = names(&|table| is(table, Ownership::Filtered) && !table.is_view() && !table.has_row_security);
            let (fine, faulty) =
                ("every tenant's table has row-level security", "these have no row-level security under the guard");
            checks.push(none_of(
                "tenant_policies",
                &bare,
                fine,
                faulty,
                "run the policies that `sandal-db role` prints",
            ));
        }
    }
    if can_write && (policy.mode == Mode::ReadWrite || !policy.tools.is_empty()) {
        let blind = names(&|table| table.has_unlisted_keys);
        if !blind.is_empty() {
            let message = format!("this login cannot see the foreign keys that point at {}", listed(&blind));
            checks.push(check("previews", false, message, "grant it REFERENCES on the whole database"));
        }
        // Neither is a fault. The privilege that shows triggers would also let the login create them.
        for (tables, what) in [
            (names(&|table| table.has_unlisted_triggers), "cannot list the triggers of"),
            (
                names(&|table| table.has_row_security && table.foreign_keys.iter().any(cascades)),
                "may not see every row that a cascade reaches in",
            ),
        ] {
            if !tables.is_empty() {
                let message = format!("a preview {what} {}, so they are measured when the write runs", listed(&tables));
                checks.push(check("previews", true, message, ""));
            }
        }
    }
    checks
}

fn cascades(key: &ForeignKey) -> bool {
    !matches!(key.on_delete, OnChange::NoAction | OnChange::Restrict)
}

fn none_of(name: &'static str, found: &[String], fine: &str, faulty: &str, hint: &'static str) -> Check {
    let message = if found.is_empty() { fine.to_owned() } else { format!("{faulty}: {}", listed(found)) };
    check(name, found.is_empty(), message, hint)
}

fn idle_rules(policy: &Policy, catalog: &Catalog) -> Vec<String> {
    let access = &policy.access;
    let tenancy = policy.tenancy.iter().flat_map(|tenancy| tenancy.shared.iter().chain(tenancy.tables.keys()));
    let lists = access.tables.iter().chain(&access.write_tables).flatten();
    let of_tables = lists.chain(&access.deny_tables).chain(tenancy).filter(|rule| {
        let pattern = Pattern::of_tables(rule, catalog);
        !catalog.tables.iter().any(|table| pattern.matches_table(&table.name))
    });
    let of_columns = access.deny_columns.iter().chain(access.masks.keys()).filter(|rule| {
        let pattern = Pattern::of_columns(rule, catalog);
        // The login that `role` prints is not shown the columns that are denied.
        !catalog.tables.iter().any(|table| table.has_unlisted_columns || pattern.matches_a_column_of(table))
    });
    // Nor does MySQL show it the tables that are.
    let sees_all = catalog.dialect != Dialect::Mysql || catalog.tables.iter().all(|table| !table.has_unlisted_keys);
    let idle = of_tables.filter(|rule| sees_all || !access.deny_tables.contains(rule)).chain(of_columns);
    idle.filter(|rule| !access.may_be_absent.contains(rule)).map(|rule| format!("`{rule}`")).collect()
}
