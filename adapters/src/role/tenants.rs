//! How each table's rows find their tenant: the columns that the filter reads, and PostgreSQL's policies for the same.

use sandal_core::catalog::{Column, ForeignKey, Table, TableKind};
use sandal_core::{Catalog, Dialect, Guard, Ownership, TableName, Tenancy, TenantRule};

use crate::patterns::Pattern;

/// A table that holds the rows of several tenants.
pub(super) struct Governed<'a> {
    pub table: &'a Table,
    path: Path<'a>,
}

enum Path<'a> {
    Column(&'a Column),
    Via(&'a ForeignKey),
}

pub(super) fn governed<'a>(catalog: &'a Catalog, guard: &Guard, tenancy: &Tenancy) -> Vec<Governed<'a>> {
    let rules: Vec<_> = tenancy.tables.iter().map(|(name, rule)| (Pattern::of_tables(name, catalog), rule)).collect();
    let path = |table: &'a Table| match rules.iter().find(|(pattern, _)| pattern.matches_table(&table.name)) {
        Some((_, TenantRule::Via { via })) => {
            let has_column = |key: &&ForeignKey| key.columns.iter().any(|column| column.eq_ignore_ascii_case(via));
            table.foreign_keys.iter().find(has_column).map(Path::Via)
        }
        Some((_, TenantRule::Column(name))) => table.column(name).map(Path::Column),
        None => table.column(tenancy.column.as_ref()?).map(Path::Column),
    };
    let holds_rows =
        |table: &&Table| matches!(table.kind, TableKind::Table | TableKind::Partitioned) && !table.is_partition;
    let filtered = |table: &&Table| guard.ownership(&table.name) == Some(Ownership::Filtered);
    let tables = catalog.tables.iter().filter(holds_rows).filter(filtered);
    tables.filter_map(|table| Some(Governed { table, path: path(table)? })).collect()
}

impl<'a> Governed<'a> {
    /// The columns that its filter reads, in it and in its parent, closed or not.
    pub fn read_columns(&self) -> Vec<(&'a TableName, &'a str)> {
        let of = |table: &'a TableName, names: &'a [String]| names.iter().map(move |name| (table, name.as_str()));
        match self.path {
            Path::Column(column) => vec![(&self.table.name, &column.name)],
            Path::Via(key) => of(&key.child, &key.columns).chain(of(&key.parent, &key.references)).collect(),
        }
    }

    /// The statements that hold `role` to the rows of the tenant in `setting`, and leave other roles as they are.
    pub fn row_security(&self, role: &str, setting: &str) -> Vec<String> {
        let quote = |name: &str| Dialect::Postgres.quote(name);
        let table = super::qualified(Dialect::Postgres, &self.table.name);
        let condition = match self.path {
            Path::Column(column) => {
                let tenant = format!("nullif(current_setting('{}', true), '')", setting.replace('\'', "''"));
                // A cast to `varchar(8)` or `numeric(4)` would cut or round one tenant into another.
                let type_name = column.base_type.as_ref().unwrap_or(&column.type_name);
                match type_name.split('(').next() {
                    Some("character" | "character varying" | "text") | None => {
                        format!("{} = {tenant}", quote(&column.name))
                    }
                    Some(plain) => format!("{} = {tenant}::{plain}", quote(&column.name)),
                }
            }
            // The parent's own policy applies within the subquery.
            Path::Via(key) => {
                let pairs = key.columns.iter().zip(&key.references);
                let pairs =
                    pairs.map(|(own, theirs)| format!("sandal_parent.{} = {table}.{}", quote(theirs), quote(own)));
                let parent = super::qualified(Dialect::Postgres, &key.parent);
                format!("EXISTS (SELECT FROM {parent} sandal_parent WHERE {})", pairs.collect::<Vec<_>>().join(" AND "))
            }
        };
        let mut lines = Vec::new();
        if !self.table.has_row_security {
            // Switched on with no policy, it would hide every row from the application's own roles.
            lines.push(format!("CREATE POLICY every_row ON {table} USING (true);"));
            lines.push(format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;"));
        }
        let (name, role) = (quote(&format!("{role}_tenant")), quote(role));
        lines.push(format!("CREATE POLICY {name} ON {table} AS RESTRICTIVE TO {role} USING ({condition});"));
        lines
    }
}
