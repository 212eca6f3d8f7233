//! Tables and their columns, for a person.

use sandal_adapters::{Catalog, Field, Schema, Table, TableKind, catalog};

use super::screen::{BOLD, DIM, counted, grouped, lines, one_line, paint};
use super::table;
use crate::failure::{Failure, Result};

const HEADER: [&str; 6] = ["column", "type", "nullable", "key", "values", "comment"];

fn kind(table: &Table) -> &'static str {
    match table.kind {
        TableKind::Table => "table",
        TableKind::View => "view",
        TableKind::MaterializedView => "materialized view",
        TableKind::Collection => "collection",
    }
}

fn qualified(table: &Table) -> String {
    format!("{}.{}", table.schema.as_deref().unwrap_or_default(), table.name)
}

/// Whether a name fits a pattern in which `*` stands for any text.
fn fits(name: &str, pattern: &str) -> bool {
    match pattern.split_once('*') {
        None => name == pattern,
        Some((start, rest)) => name
            .strip_prefix(start)
            .is_some_and(|name| (0..=name.len()).filter_map(|at| name.get(at..)).any(|end| fits(end, rest))),
    }
}

/// One line for each table that fits the pattern, if there is one, with the engine's estimate of its rows.
pub fn overview(schema: &Schema, pattern: &str) -> String {
    let pattern = pattern.to_lowercase().replace('"', "");
    let is_wanted = |table: &&Table| {
        pattern.is_empty() || [&table.name, &qualified(table)].iter().any(|name| fits(&name.to_lowercase(), &pattern))
    };
    let tables: Vec<_> = schema.tables.iter().filter(is_wanted).collect();
    if tables.is_empty() {
        return "No tables.".to_owned();
    }
    let row = |table: &Table| {
        let rows = table.rows.map(grouped).unwrap_or_default();
        vec![table.reference.clone(), kind(table).to_owned(), rows, table.columns.len().to_string()]
    };
    table::list(&["name", "kind", "rows (estimate)", "columns"], &tables.into_iter().map(row).collect::<Vec<_>>())
}

/// The tables with these names, in any letter case, or every table if there are no names.
pub fn select<'a>(schema: &'a Schema, names: &[&str]) -> Result<Vec<&'a Table>> {
    let find = |name: &&str| {
        let is_named = |table: &&Table| {
            [&table.reference, &table.name, &qualified(table)].iter().any(|known| known.eq_ignore_ascii_case(name))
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

/// The database's own functions that the policy lets a caller use, and the server's version.
pub fn functions(schema: &Schema) -> String {
    let functions = schema.functions.iter().map(|function| format!("\nfunction {}", one_line(function)));
    format!("\n{}\n{}", functions.collect::<String>(), paint(DIM, one_line(&schema.server)))
}

/// The keys that point at a table, and its triggers. Its partitions and its definition can name what a policy closes,
/// so they are shown only if the policy `hides_nothing`.
pub fn surroundings(table: &Table, open: &Schema, catalog: &Catalog, hides_nothing: bool) -> String {
    let mut facts = Vec::new();
    for other in &open.tables {
        let keys = other.foreign_keys.iter().filter(|key| key.table == table.reference);
        facts.extend(keys.map(|key| format!("referenced by {} ({})", other.reference, key.columns.join(", "))));
    }
    let is_own = |own: &&catalog::Table| own.name.name == table.name && own.name.schema == table.schema;
    let own = catalog.tables.iter().find(is_own).cloned().unwrap_or_default();
    facts.extend(
        own.triggers.iter().map(|it| format!("trigger {} on {}", it.name, format!("{:?}", it.event).to_lowercase())),
    );
    facts.extend(own.has_row_security.then(|| "row-level security is on".to_owned()));
    facts.extend(own.children.iter().filter(|_| hides_nothing).map(|child| format!("has the rows of {child}")));
    let definition = own.definition.iter().filter(|_| hides_nothing).map(|text| format!("\n{}", lines(text.trim())));
    facts.iter().map(|fact| format!("\n{}", one_line(fact))).chain(definition).collect()
}

fn detail(table: &Table) -> String {
    let size = table.rows.map(|rows| format!(", about {}", counted(rows, "row"))).unwrap_or_default();
    let mut lines = vec![format!("{} ({}{size})", paint(BOLD, one_line(&table.reference)), kind(table))];
    lines.extend(table.comment.iter().map(|comment| paint(DIM, one_line(comment))));
    let row = |column: &Field| {
        let nullable = if column.nullable { "yes" } else { "no" }.to_owned();
        let comment = column.comment.clone().unwrap_or_default();
        [column.reference.clone(), column.type_name.clone(), nullable, keys(table, column), values(column), comment]
    };
    let rows: Vec<_> = table.columns.iter().map(row).collect();
    // The last two columns are left out where they would be empty.
    let is_shown =
        |index: &usize| *index < 4 || rows.iter().any(|row| row.get(*index).is_some_and(|cell| !cell.is_empty()));
    let shown: Vec<_> = (0..HEADER.len()).filter(is_shown).collect();
    let header: Vec<_> = shown.iter().filter_map(|index| HEADER.get(*index).copied()).collect();
    let cells = |row: &[String; 6]| shown.iter().filter_map(|index| row.get(*index).cloned()).collect();
    lines.push(table::list(&header, &rows.iter().map(cells).collect::<Vec<_>>()));
    for index in &table.indexes {
        let kind = if index.unique { "unique index" } else { "index" };
        let predicate = index.predicate.as_ref().map_or_else(String::new, |predicate| format!(" where {predicate}"));
        lines.push(one_line(&format!("{kind} {} ({}){predicate}", index.name, index.columns.join(", "))).into_owned());
    }
    lines.extend(table.checks.iter().map(|check| format!("check {}", one_line(check))));
    if table.read_only {
        lines.push(paint(DIM, "The policy lets nobody write to it."));
    }
    lines.join("\n")
}

/// Where a column's values come from, which ones it takes, and how they are shown.
fn values(column: &Field) -> String {
    let mask = column.mask.map(|mask| {
        let show = serde_json::to_value(mask.show).ok().and_then(|show| show.as_str().map(str::to_owned));
        format!("masked ({}{})", show.as_deref().unwrap_or("hidden"), if mask.lookup { ", with lookup" } else { "" })
    });
    let facts = [
        column.default.as_ref().map(|default| format!("default {default}")),
        column.identity.as_ref().map(|kind| format!("identity ({kind})")),
        column.generated.as_ref().map(|expression| format!("generated as {expression}")),
        (!column.labels.is_empty()).then(|| format!("one of {}", column.labels.join(", "))),
        mask,
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn keys(table: &Table, column: &Field) -> String {
    let primary = table.primary_key.contains(&column.name).then(|| "primary".to_owned());
    let foreign = table.foreign_keys.iter().filter(|key| key.columns.contains(&column.name)).map(|key| {
        let action = match key.on_delete.as_str() {
            "cascade" => ", cascades",
            "set null" => ", set to NULL on delete",
            "set default" => ", set to its default on delete",
            _ => "",
        };
        format!("→ {}({}){action}", key.table, key.references.join(", "))
    });
    primary.into_iter().chain(foreign).collect::<Vec<_>>().join("; ")
}
