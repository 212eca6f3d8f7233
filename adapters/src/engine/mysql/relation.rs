//! What a write to one table would set off.

use sandal_core::{Dialect, TableName};

use super::Mysql;
use crate::engine::{Reference, Relation, Trigger, look_up};
use crate::{Context, Result, Rows, Value};

const RELATION: &str = "
    SELECT t.table_schema, t.table_name, t.table_type = 'VIEW', t.table_type = 'VIEW' OR e.transactions = 'YES'
    FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
    WHERE t.table_schema = ? AND t.table_name = ?";

const COLUMNS: &str = "
    SELECT column_name, column_key = 'PRI' FROM information_schema.columns
    WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";

const TRIGGERS: &str = "
    SELECT trigger_name, event_manipulation FROM information_schema.triggers
    WHERE event_object_schema = ? AND event_object_table = ? ORDER BY 1";

/// The keys that point at a table are found in two steps, since a join makes MariaDB open every table twice.
const RULES: &str = "
    SELECT DISTINCT constraint_schema, table_name FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = ? AND referenced_table_name = ? ORDER BY 1, 2";

const KEYS: &str = "
    SELECT k.constraint_name, k.table_schema, k.table_name, k.column_name, k.referenced_column_name, r.delete_rule, r.update_rule
    FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r
        ON r.constraint_name = k.constraint_name
    WHERE k.table_schema = ? AND k.table_name = ? AND r.constraint_schema = ? AND r.table_name = ?
      AND k.referenced_table_schema = ? AND k.referenced_table_name = ?
    ORDER BY k.constraint_name, k.ordinal_position";

async fn query(engine: &Mysql, text: &str, params: &[Value]) -> Result<Rows> {
    look_up(engine, &Context::default(), text, params).await
}

pub(super) async fn relation(engine: &Mysql, table: &TableName) -> Result<Option<Relation>> {
    let database = engine.config.database.as_str();
    let found =
        query(engine, RELATION, &[table.schema.as_deref().unwrap_or(database).into(), table.name.as_str().into()])
            .await?;
    let Some(row) = found.iter().max_by_key(|row| row.text(1) == table.name) else { return Ok(None) };
    let (schema, name) = (row.text(0), row.text(1));
    let params = [Value::from(schema), Value::from(name)];
    let sql = format!("{}.{}", Dialect::Mysql.quote(schema), Dialect::Mysql.quote(name));
    let columns = query(engine, COLUMNS, &params).await?;
    let mut children = Vec::new();
    for child in query(engine, RULES, &params).await?.iter() {
        let names = [child.text(0), child.text(1), child.text(0), child.text(1), schema, name];
        children.extend(Reference::from_rows(&query(engine, KEYS, &names.map(Value::from)).await?));
    }
    Ok(Some(Relation {
        id: sql.clone(),
        name: TableName::new(Some(schema), name),
        label: if schema == database { name.into() } else { format!("{schema}.{name}") },
        is_view: row.flag(2),
        rolls_back: row.flag(3),
        columns: columns.iter().map(|column| column.text(0).into()).collect(),
        primary_key: columns.iter().filter(|column| column.flag(1)).map(|column| column.text(0).into()).collect(),
        triggers: Trigger::from_rows(&query(engine, TRIGGERS, &params).await?),
        children,
        sql_alone: sql.clone(),
        sql,
        ..Relation::default()
    }))
}
