//! Tables and their columns, for a person.

use sandal_adapters::{Field, Schema, Table, TableKind};

use super::screen::{BOLD, DIM, counted, grouped, one_line, paint};
use super::table;
use crate::failure::{Failure, Result};

fn kind(table: &Table) -> &'static str {
    match table.kind {
        TableKind::Table => "table",
        TableKind::View => "view",
        TableKind::MaterializedView => "materialized view",
        TableKind::Collection => "collection",
    }
}

/// One line for each table, with the engine's estimate of its rows.
pub fn overview(schema: &Schema) -> String {
    if schema.tables.is_empty() {
        return "No tables.".to_owned();
    }
    let row = |table: &Table| {
        let rows = table.rows.map(grouped).unwrap_or_default();
        vec![table.reference.clone(), kind(table).to_owned(), rows, table.columns.len().to_string()]
    };
    table::list(&["name", "kind", "rows (estimate)", "columns"], &schema.tables.iter().map(row).collect::<Vec<_>>())
}

/// The tables with these names, in any letter case, or every table if there are no names.
pub fn select<'a>(schema: &'a Schema, names: &[&str]) -> Result<Vec<&'a Table>> {
    let find = |name: &&str| {
        let is_named = |table: &&Table| {
            let qualified = format!("{}.{}", table.schema.as_deref().unwrap_or_default(), table.name);
            [&table.reference, &table.name, &qualified].iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        schema.table(name).or_else(|| schema.tables.iter().find(is_named)).ok_or_else(|| {
            let failure = Failure::usage(format_args!("there is no table `{name}`"));
            match schema.search(name).first() {
                Some(nearest) => failure.hint(format_args!("did you mean `{}`?", nearest.reference)),
                None => failure,
            }
        })
    };
    if names.is_empty() { Ok(schema.tables.iter().collect()) } else { names.iter().map(find).collect() }
}

/// Each table's columns, keys, indexes and comments.
pub fn details(tables: &[&Table]) -> String {
    if tables.is_empty() {
        return "No tables.".to_owned();
    }
    tables.iter().map(|table| detail(table)).collect::<Vec<_>>().join("\n\n")
}

fn detail(table: &Table) -> String {
    let size = table.rows.map(|rows| format!(", about {}", counted(rows, "row"))).unwrap_or_default();
    let mut lines = vec![format!("{} ({}{size})", paint(BOLD, one_line(&table.reference)), kind(table))];
    lines.extend(table.comment.iter().map(|comment| paint(DIM, one_line(comment))));
    let shown = if table.columns.iter().any(|column| column.comment.is_some()) { 5 } else { 4 };
    let row = |column: &Field| {
        let nullable = if column.nullable { "yes" } else { "no" }.to_owned();
        let comment = column.comment.clone().unwrap_or_default();
        [column.name.clone(), column.type_name.clone(), nullable, keys(table, column), comment].into_iter().take(shown)
    };
    let header: Vec<_> = ["column", "type", "nullable", "key", "comment"].into_iter().take(shown).collect();
    lines.push(table::list(&header, &table.columns.iter().map(|column| row(column).collect()).collect::<Vec<_>>()));
    for index in &table.indexes {
        let kind = if index.unique { "unique index" } else { "index" };
        lines.push(one_line(&format!("{kind} {} ({})", index.name, index.columns.join(", "))).into_owned());
    }
    lines.join("\n")
}

fn keys(table: &Table, column: &Field) -> String {
    let primary = table.primary_key.contains(&column.name).then(|| "primary".to_owned());
    let foreign = table.foreign_keys.iter().filter(|key| key.columns.contains(&column.name)).map(|key| {
        let action = if key.on_delete == "cascade" { ", cascades" } else { "" };
        format!("→ {}({}){action}", key.table, key.references.join(", "))
    });
    primary.into_iter().chain(foreign).collect::<Vec<_>>().join("; ")
}
