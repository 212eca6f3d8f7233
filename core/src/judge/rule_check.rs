//! Holds a policy's rules against a whole catalog. A rule that is misspelt would protect nothing.

use super::tenancy::{NoOwner, owner};
use crate::{
    Dialect, PolicyError,
    catalog::Table,
    name::folded,
    rules::{
        Rules,
        access::{TablePattern, glob},
    },
};

pub(crate) fn check(rules: &Rules) -> Result<(), PolicyError> {
    let (access, tenancy) = (&rules.policy.access, rules.policy.tenancy.as_ref());
    let tables = access.deny_tables.iter().map(|pattern| ("access.deny_tables", pattern));
    let ruled =
        tenancy.into_iter().flat_map(|tenancy| tenancy.tables.keys()).map(|pattern| ("tenancy.tables", pattern));
    for (key, pattern) in tables.chain(ruled) {
        misspelt(rules, key, pattern, &[(TablePattern::new(rules.dialect, pattern), None)])?;
    }
    let denied = access.deny_columns.iter().map(|pattern| ("access.deny_columns", pattern));
    let masked = access.masks.keys().map(|pattern| ("access.masks", pattern));
    let tenant = tenancy.and_then(|tenancy| tenancy.column.as_ref()).map(|pattern| ("tenancy.column", pattern));
    for (key, pattern) in denied.chain(masked).chain(tenant) {
        let readings =
            TablePattern::of_column(rules.dialect, pattern).into_iter().map(|(table, column)| (table, Some(column)));
        misspelt(rules, key, pattern, &readings.collect::<Vec<_>>())?;
    }
    if tenancy.is_some_and(|tenancy| !tenancy.tables.is_empty()) && rules.dialect != Dialect::Mongodb {
        for table in rules.known.tables() {
            if let Err(NoOwner::BadRule(reason)) = owner(rules, table) {
                return Err(PolicyError::at("tenancy.tables", reason));
            }
        }
    }
    Ok(())
}

/// Fails if no reading of a pattern matches anything, and one nearly does.
fn misspelt(
    rules: &Rules,
    key: &str,
    pattern: &str,
    readings: &[(TablePattern, Option<String>)],
) -> Result<(), PolicyError> {
    let all = || rules.known.tables().iter().map(AsRef::as_ref);
    let is_table = |wanted: &TablePattern, table: &Table| {
        rules.access.denies(wanted, table.name.schema.as_deref(), &table.name.name)
    };
    let has_column = |wanted: &Option<String>, table: &Table| {
        wanted
            .as_ref()
            .is_none_or(|wanted| table.columns.iter().any(|column| rules.access.covers(wanted, &column.name)))
    };
    let matches =
        readings.iter().any(|(wanted, column)| all().any(|table| is_table(wanted, table) && has_column(column, table)));
    if matches || rules.policy.access.may_be_absent.iter().any(|meant| meant == pattern) {
        return Ok(());
    }
    let near = readings.iter().find_map(|(wanted, column)| {
        let mut own = all().filter(|table| is_table(wanted, table)).peekable();
        if own.peek().is_some() {
            return own
                .flat_map(|table| &table.columns)
                .map(|column| &column.name)
                .find(|name| column.as_ref().is_some_and(|column| is_near(column, name)));
        }
        all().find_map(|table| match (&wanted.schema, &table.name.schema) {
            (Some(schema), Some(own)) if !glob(schema, own, true) => {
                (is_near(schema, own) && glob(&wanted.name, &table.name.name, true)).then_some(own)
            }
            _ => is_near(&wanted.name, &table.name.name).then_some(&table.name.name),
        })
    });
    near.map_or(Ok(()), |near| {
        let message = format!("`{pattern}` matches nothing, and the database has `{near}`: correct the rule, or list it in `access.may_be_absent`");
        Err(PolicyError::at(key, message))
    })
}

/// Whether a name of four or more letters differs from the written one by one edit, a swap or a plural.
fn is_near(written: &str, name: &str) -> bool {
    if written.contains('*') || name.chars().count() < 4 || written.len().abs_diff(name.len()) > 2 {
        return false;
    }
    let (written, name) = (folded(written), folded(name));
    let is_plural = |one: &str, many: &str| {
        many.strip_suffix("es") == Some(one)
            || many.strip_suffix("ies").is_some_and(|stem| one.strip_suffix('y') == Some(stem))
    };
    strsim::osa_distance(&written, &name) == 1 || is_plural(&written, &name) || is_plural(&name, &written)
}
