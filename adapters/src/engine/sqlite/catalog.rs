//! What SQLite's schema table and pragmas say.

use sandal_core::{Dialect, TableName};

use super::Sqlite;
use crate::engine::{Engine, Event, Read, Reference, Relation, Statement, Trigger, look_up};
use crate::rows::Caps;
use crate::{Context, ErrorCode, Result, Rows, Value};

/// The user's own ordinary tables, as `t`.
const TABLES: &str =
    "pragma_table_list t ON t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite\\_%' ESCAPE '\\'";

/// The column that the row `k` of a foreign key refers to. Left out, it is the parent's primary key.
const PARENT_COLUMN: &str =
    "coalesce(k.\"to\", (SELECT name FROM pragma_table_info(k.\"table\") WHERE pk = k.seq + 1))";

/// One row for each column that a query can name.
const COLUMNS: &str = "SELECT name, pk, hidden, lower(type), \"notnull\" FROM pragma_table_xinfo(?) WHERE hidden <> 1";

async fn query(engine: &Sqlite, text: &str, params: &[Value]) -> Result<Rows> {
    look_up(engine, &Context::default(), text, params).await
}

/// No rows if the statement cannot be prepared, as for a view of a dropped table or a module that we lack.
fn unless_broken(rows: Result<Rows>) -> Result<Rows> {
    rows.or_else(|error| if error.code() == ErrorCode::Database { Ok(Rows::default()) } else { Err(error) })
}

pub(super) async fn relation(engine: &Sqlite, table: &TableName) -> Result<Option<Relation>> {
    let text = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE";
    let found = query(engine, text, &[table.name.as_str().into()]).await?;
    let Some(row) = found.get(0) else { return Ok(None) };
    let (name, param) = (row.text(0), [Value::from(row.text(0))]);
    let sql = format!("main.{}", Dialect::Sqlite.quote(name));
    let columns = unless_broken(query(engine, COLUMNS, &param).await)?;
    let names =
        |keep: fn(&crate::Row<'_>) -> bool| columns.iter().filter(keep).map(|row| row.text(0).to_owned()).collect();
    let children = format!(
        "SELECT k.id, 'main', t.name, k.\"from\", {PARENT_COLUMN}, k.on_delete, k.on_update
         FROM (SELECT 1) JOIN {TABLES} JOIN pragma_foreign_key_list(t.name) k
         WHERE k.\"table\" = ? COLLATE NOCASE ORDER BY t.name, k.id, k.seq"
    );
    Ok(Some(Relation {
        id: name.into(),
        name: TableName::new(Some("main"), name),
        label: name.into(),
        is_view: row.text(1) == "view",
        rolls_back: true,
        columns: names(|_| true),
        primary_key: names(|row| row.flag(1)),
        triggers: triggers(engine, name, &sql, names(|row| !row.flag(2))).await?,
        children: Reference::from_rows(&query(engine, &children, &param).await?),
        sql_alone: sql.clone(),
        sql,
        ..Relation::default()
    }))
}

/// SQLite keeps only the text of a trigger, so its event is learnt from which kind of statement compiles it in.
async fn triggers(engine: &Sqlite, name: &str, sql: &str, assignable: Vec<String>) -> Result<Vec<Trigger>> {
    let text = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE";
    let own = query(engine, text, &[name.into()]).await?;
    let assignments: Vec<_> = assignable.iter().map(|name| format!("{} = NULL", Dialect::Sqlite.quote(name))).collect();
    let statements = [
        (Event::Insert, format!("EXPLAIN INSERT INTO {sql} DEFAULT VALUES")),
        (Event::Update, format!("EXPLAIN UPDATE {sql} SET {}", assignments.join(", "))),
        (Event::Delete, format!("EXPLAIN DELETE FROM {sql}")),
    ];
    let (mut triggers, context) = (Vec::new(), &Context::default());
    for (event, text) in statements.iter().filter(|_| !own.is_empty()) {
        let read = Read { statement: Statement::Sql(text, &[]), caps: Caps::NONE, context, explains_write: true };
        let program = unless_broken(engine.read(read).await)?;
        let is_compiled =
            |name: &&str| program.iter().any(|step| step.text(5).strip_prefix("-- TRIGGER ") == Some(name));
        let names = own.iter().map(|row| row.text(0)).filter(is_compiled);
        triggers.extend(names.map(|name| Trigger { name: name.into(), event: *event }));
    }
    Ok(triggers)
}
