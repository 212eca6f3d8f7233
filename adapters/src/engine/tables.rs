//! Assembles a schema from four catalog queries, which have the same shape on every SQL engine.

use std::collections::HashMap;

use sandal_core::Dialect;

use super::{Engine, look_up};
use crate::{Context, Field, ForeignKey, Index, Result, Row, Rows, Schema, Table, TableKind};

/// Every row starts with a value that identifies its table. The rows of one index or key are together and in order.
pub(super) struct SchemaQueries<'a> {
    /// Schema, name, how a query names it, kind, comment and estimated rows.
    pub tables: &'a str,
    /// Name, type, whether it is nullable, and comment.
    pub columns: &'a str,
    /// The index's name, whether it is the primary key, whether it is unique, and a column, null for an expression.
    pub indexes: &'a str,
    /// The key's name, a column, the parent table's identifier, the parent's column and the delete rule.
    pub foreign_keys: &'a str,
}

pub(super) async fn read_schema(engine: &dyn Engine, context: &Context, queries: SchemaQueries<'_>) -> Result<Schema> {
    let listed = look_up(engine, context, queries.tables, &[]).await?;
    let positions: HashMap<_, _> = listed.iter().enumerate().map(|(position, row)| (row.text(0), position)).collect();
    let mut tables: Vec<_> = listed.iter().map(table).collect();
    let references: Vec<_> = tables.iter().map(|table| table.reference.clone()).collect();
    let position = |row: &Row<'_>, column| positions.get(row.text(column)).copied();

    for row in look_up(engine, context, queries.columns, &[]).await?.iter() {
        if let Some(table) = position(&row, 0).and_then(|position| tables.get_mut(position)) {
            let (name, type_name) = (row.text(1).into(), row.text(2).into());
            table.columns.push(Field { name, type_name, nullable: row.flag(3), comment: row.optional_text(4) });
        }
    }
    for (first, rows) in groups(&look_up(engine, context, queries.indexes, &[]).await?) {
        let Some(table) = position(&first, 0).and_then(|position| tables.get_mut(position)) else { continue };
        let columns = rows.iter().map(|row| row.optional_text(4).unwrap_or_else(|| Index::EXPRESSION.into())).collect();
        match first.flag(2) {
            true => table.primary_key = columns,
            false => table.indexes.push(Index { name: first.text(1).into(), columns, unique: first.flag(3) }),
        }
    }
    for (first, rows) in groups(&look_up(engine, context, queries.foreign_keys, &[]).await?) {
        let parent = position(&first, 3).and_then(|position| references.get(position));
        if let Some((table, parent)) = position(&first, 0).and_then(|position| tables.get_mut(position)).zip(parent) {
            let names = |column| rows.iter().map(|row| row.text(column).to_owned()).collect();
            let on_delete = first.text(5).to_lowercase();
            table.foreign_keys.push(ForeignKey {
                columns: names(2),
                table: parent.clone(),
                references: names(4),
                on_delete,
            });
        }
    }
    Ok(Schema { tables })
}

fn table(row: Row<'_>) -> Table {
    let kind = match row.text(4) {
        "view" => TableKind::View,
        "materialized view" => TableKind::MaterializedView,
        _ => TableKind::Table,
    };
    let name = row.text(2);
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_') && !name.starts_with(|c: char| c.is_numeric());
    // MySQL and SQLite have no function that quotes only where needed, and both take backticks.
    let quoted = || if is_plain { name.to_owned() } else { Dialect::Mysql.quote(name) };
    let (schema, reference) = (row.optional_text(1), row.optional_text(3).unwrap_or_else(quoted));
    Table {
        schema,
        name: name.into(),
        reference,
        kind,
        comment: row.optional_text(5),
        rows: row.count(6),
        ..Table::default()
    }
}

/// The runs of rows that share their first two values, each with its first row.
fn groups(rows: &Rows) -> Vec<(Row<'_>, Vec<Row<'_>>)> {
    let rows: Vec<_> = rows.iter().collect();
    let runs = rows.chunk_by(|a, b| (a.get(0), a.get(1)) == (b.get(0), b.get(1)));
    runs.filter_map(|run| Some((*run.first()?, run.to_vec()))).collect()
}
