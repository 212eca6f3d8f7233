//! The SQL that tells one tenant's rows from the others.

use crate::{
    Dialect, TableName,
    catalog::{Column, Table},
    judge::{
        names::table_as_typed,
        tenancy::{Owner, TenantValue},
    },
    rules::Rules,
};

#[derive(Clone, Copy)]
pub(crate) struct TenantSql<'t> {
    pub rules: &'t Rules,
    pub tenant: &'t str,
    /// The tables that the statement writes, which MySQL lets no plain subquery read.
    pub written: &'t [&'t TableName],
    /// A CTE could have the name of a table that a filter reads.
    pub has_ctes: bool,
}

/// What keeps an engine from merging a subquery into the query around it, and from moving conditions into it.
pub(super) fn barrier(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Mysql => " LIMIT 18446744073709551615",
        Dialect::Sqlite => " LIMIT -1 OFFSET 0",
        Dialect::Postgres | Dialect::Mongodb => " OFFSET 0",
    }
}

impl TenantSql<'_> {
    /// The condition that a row is the tenant's. `column` gives the SQL for a column of that row.
    pub fn condition(self, owner: &Owner<'_>, column: &dyn Fn(&str) -> String) -> Option<String> {
        let dialect = self.rules.dialect;
        let (key, parent, owner) = match owner {
            Owner::Shared | Owner::View(_) => return None,
            Owner::Column(own) => {
                return Some(self.test(&column(&own.name), own).unwrap_or_else(|| "1 = 0".to_owned()));
            }
            Owner::Via { key, parent, owner } => (key, parent, owner),
        };
        let children: Vec<_> = key.columns.iter().map(|name| column(name)).collect();
        // The alias must not hide the row that the condition is about.
        let is_free = |alias: &String| !children.iter().any(|child| child.to_lowercase().contains(alias.as_str()));
        let alias = (1..).map(|number| format!("sandal_{number}_")).find(is_free)?;
        let of_parent = |name: &str| format!("{alias}.{}", dialect.quote(name));
        let links: Vec<_> =
            key.references.iter().zip(&children).map(|(own, child)| format!("{} = {child}", of_parent(own))).collect();
        let (table, filter, links) = (self.table(parent), self.condition(owner, &of_parent)?, links.join(" AND "));
        Some(if dialect == Dialect::Mysql && self.written.contains(&&parent.name) {
            let keys: Vec<_> = key.references.iter().map(|name| of_parent(name)).collect();
            let own = format!("SELECT {} FROM {table} AS {alias} WHERE {filter}{}", keys.join(", "), barrier(dialect));
            format!("EXISTS (SELECT 1 FROM ({own}) AS {alias} WHERE {links})")
        } else {
            format!("EXISTS (SELECT 1 FROM {table} AS {alias} WHERE {links} AND {filter})")
        })
    }

    /// A table's name, such that nothing in the statement can stand for it.
    pub fn table(self, table: &Table) -> String {
        let dialect = self.rules.dialect;
        match &table.name.schema {
            Some(schema) if self.has_ctes => format!("{}.{}", dialect.quote(schema), dialect.quote(&table.name.name)),
            _ => table_as_typed(self.rules, table),
        }
    }

    /// The tenant as a value to write to a column.
    pub fn literal(self, column: &Column) -> Option<String> {
        let dialect = self.rules.dialect;
        Some(match TenantValue::new(dialect, column, self.tenant)? {
            TenantValue::Integer(digits) | TenantValue::IntegerOrText(digits) => digits.to_owned(),
            TenantValue::Bytes(hex) => format!("x'{hex}'"),
            // A bare string in a branch of a set operation would be taken for text.
            TenantValue::Uuid(text) if dialect == Dialect::Postgres => format!("CAST('{text}' AS pg_catalog.uuid)"),
            TenantValue::Text(text) | TenantValue::Uuid(text) => string(dialect, text),
        })
    }

    /// Compares a column with the tenant: first so that an index serves, and then exactly, whatever the collation.
    fn test(self, sql: &str, column: &Column) -> Option<String> {
        let (dialect, literal) = (self.rules.dialect, self.literal(column)?);
        let is_citext = column.base_type.as_deref().unwrap_or(&column.type_name).contains("citext");
        Some(match (TenantValue::new(dialect, column, self.tenant)?, dialect) {
            (TenantValue::IntegerOrText(digits), _) => format!("{sql} IN ({digits}, '{digits}')"),
            (TenantValue::Text(text), Dialect::Mysql) => {
                format!("{sql} = {literal} AND CAST(CONVERT({sql} USING utf8mb4) AS BINARY) = x'{}'", hex(text))
            }
            (TenantValue::Text(_), Dialect::Sqlite) => {
                format!("{sql} = {literal} AND {sql} = {literal} COLLATE BINARY")
            }
            (TenantValue::Text(_), _) if is_citext || column.collation.is_some() => {
                format!("{sql} = {literal} AND CAST({sql} AS pg_catalog.text) COLLATE pg_catalog.\"C\" = {literal}")
            }
            _ => format!("{sql} = {literal}"),
        })
    }
}

/// A string literal that means the same under any setting of the session.
fn string(dialect: Dialect, text: &str) -> String {
    let quoted = text.replace('\'', "''");
    match dialect {
        Dialect::Mysql if text.contains('\\') => format!("_utf8mb4 x'{}'", hex(text)),
        Dialect::Postgres if text.contains('\\') => format!("E'{}'", quoted.replace('\\', "\\\\")),
        _ => format!("'{quoted}'"),
    }
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}
