//! Guesses the tenant column, and how each table that lacks it finds its tenant.

use std::collections::{BTreeMap, HashSet};

use sandal_core::catalog::{Column, ForeignKey, Table};
use sandal_core::{Catalog, Dialect, TableName};

use super::{columns, list, pattern, quoted, snake_case};

/// What a tenant is called. Two tables with such a column are enough.
const CLEAR_NAMES: [&str; 5] = ["tenant", "org", "organization", "organisation", "workspace"];

/// These are often something else, so a third of the tables must have the column.
const LOOSE_NAMES: [&str; 6] = ["account", "company", "team", "shop", "store", "merchant"];

const NO_TENANTS: &str = "\
# No tenant column was found. If the database holds several customers' rows, name it:
# [tenancy]
# column = \"tenant_id\"
";

/// The name of the column that the most tables have, and what it calls a tenant.
fn tenant_column<'a>(tables: &[&'a Table]) -> Option<(&'a Column, String)> {
    let mut found = BTreeMap::<&str, (usize, &Column)>::new();
    for column in tables.iter().flat_map(|table| &table.columns) {
        found.entry(&column.name).or_insert((0, column)).0 += 1;
    }
    let candidate = |(count, column): (usize, &'a Column)| {
        let name = snake_case(&column.name);
        let noun = name.strip_suffix("_id").unwrap_or(&name).to_owned();
        let is_clear = CLEAR_NAMES.contains(&noun.as_str());
        let is_likely = is_clear || (LOOSE_NAMES.contains(&noun.as_str()) && noun != name && count * 3 >= tables.len());
        (is_likely && count >= 2).then_some(((is_clear, count), (column, noun)))
    };
    found.into_values().filter_map(candidate).max_by_key(|(rank, _)| *rank).map(|(_, found)| found)
}

/// A `closed` table gets a rule too where it can have one, since a cascade may reach it.
pub(super) fn write(catalog: &Catalog, tables: &[&Table], closed: &[&Table]) -> String {
    let Some((column, noun)) = tenant_column(tables) else { return NO_TENANTS.to_owned() };
    let (direct, mut rest): (Vec<&Table>, Vec<&Table>) =
        tables.iter().chain(closed).partition(|table| table.column(&column.name).is_some());
    let mut governed: HashSet<&TableName> = direct.iter().map(|table| &table.name).collect();
    let mut rules = String::new();

    // The table of tenants is the one that the column points at, or is named for.
    let keys = direct.iter().flat_map(|table| &table.foreign_keys).filter(|key| key.columns == [column.name.as_str()]);
    let pointed_at: HashSet<_> = keys.map(|key| &key.parent).collect();
    let plurals = [noun.clone(), format!("{noun}s"), format!("{}ies", noun.trim_end_matches('y'))];
    let mut tenants = Vec::new();
    rest.retain(|table| {
        let name = snake_case(&table.name.name);
        let is_spelt_out = noun == "org" && ["organizations", "organisations"].contains(&&*name);
        let is_of_tenants = pointed_at.contains(&table.name) || plurals.contains(&name) || is_spelt_out;
        let (true, [key]) = (is_of_tenants, table.primary_key.as_slice()) else { return true };
        rules += &format!("{} = {}\n", quoted(&pattern(catalog, &table.name)), quoted(key));
        governed.insert(&table.name);
        tenants.push((&table.name, &table.primary_key));
        false
    });

    // A column that holds the tenant itself, under another name, can be filled in for an insert.
    rest.retain(|table| {
        let holds_tenant = |key: &&ForeignKey| tenants.contains(&(&key.parent, &key.references));
        let pointing = table.foreign_keys.iter().find(holds_tenant).and_then(|key| key.columns.first());
        let nested = table.columns.iter().map(|own| &own.name).find(|own| *own == &format!("meta.{}", column.name));
        let Some(own) = pointing.or(nested) else { return true };
        rules += &format!("{} = {}\n", quoted(&pattern(catalog, &table.name)), quoted(own));
        governed.insert(&table.name);
        false
    });

    // Each round goes one key further, so every path is a shortest one and none runs in a circle.
    loop {
        let paths: Vec<_> = rest.iter().filter_map(|table| Some((&table.name, via(table, &governed)?))).collect();
        if paths.is_empty() {
            break;
        }
        for (table, via) in paths {
            rules += &format!("{} = {{ via = {} }}\n", quoted(&pattern(catalog, table)), quoted(via));
            governed.insert(table);
        }
        rest.retain(|table| !governed.contains(&table.name));
    }

    rest.retain(|table| closed.iter().all(|other| other.name != table.name));
    // Sharing opens a table to every tenant, so it is guessed only for plain lists that their rows refer to.
    let owned = tables.iter().filter(|table| governed.contains(&table.name));
    let referred: HashSet<_> = owned.flat_map(|table| &table.foreign_keys).map(|key| &key.parent).collect();
    let is_plain = |table: &Table| table.columns.iter().all(|column| columns::treatment(table, column).is_none());
    let (shared, loose): (Vec<&Table>, Vec<&Table>) =
        rest.iter().partition(|table| referred.contains(&table.name) && is_plain(table));
    let shared: Vec<_> = shared.iter().map(|table| pattern(catalog, &table.name)).collect();
    let loose: String = loose.iter().map(|table| format!("#   {}\n", quoted(&pattern(catalog, &table.name)))).collect();
    let loose = match loose.as_str() {
        "" => loose,
        _ => format!(
            "\n# These have no path to a tenant, and are blocked until you give them a rule or share them:\n{loose}"
        ),
    };
    format!(
        "# Each caller reaches only the rows of the tenant that the host names. Remove this if one caller may see all.
[tenancy]
column = {}
{}# Every tenant reads all of these, and none writes them.
shared = {}

# These find their tenant in another column, or through a foreign key.
[tenancy.tables]
{rules}{loose}",
        quoted(&column.name),
        engine_setting(catalog.dialect, column),
        list(&shared),
    )
}

/// A column of a foreign key to a table that has a tenant. One that cannot be null gives every row a tenant.
fn via<'a>(table: &'a Table, governed: &HashSet<&TableName>) -> Option<&'a str> {
    let can_be_null =
        |key: &&ForeignKey| key.columns.iter().any(|name| table.column(name).is_none_or(|column| column.nullable));
    let key = table.foreign_keys.iter().filter(|key| governed.contains(&key.parent)).min_by_key(can_be_null)?;
    key.columns.first().map(String::as_str)
}

fn engine_setting(dialect: Dialect, column: &Column) -> &'static str {
    match (dialect, column.type_name.as_str()) {
        (Dialect::Postgres, _) => {
            "# Row-level security can read the tenant from this setting.\nsetting = \"app.tenant\"\n"
        }
        (Dialect::Mongodb, "objectId") => "type = \"object_id\"\n",
        (Dialect::Mongodb, "int" | "long") => "type = \"integer\"\n",
        _ => "",
    }
}
