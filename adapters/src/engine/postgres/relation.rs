//! What a write to one table would set off.

use sandal_core::{Dialect, TableName};

use super::Postgres;
use super::login::names;
use crate::engine::{Reference, Relation, Trigger, look_up};
use crate::{Cell, Context, Result, Value};

const RELATION: &str = "
    WITH RECURSIVE up(oid, depth) AS (
        SELECT to_regclass($1)::oid, 0
        UNION ALL SELECT inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = up.oid AND inhseqno = 1
    )
    SELECT c.oid, (SELECT oid::text FROM up ORDER BY depth DESC LIMIT 1), n.nspname, c.relname,
           CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END,
           c.relkind::text,
           ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
           ARRAY(SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                 WHERE conrelid = c.oid AND contype = 'p')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')";

/// The table `$1` with its partitions and child tables.
const FAMILY: &str = "
    WITH RECURSIVE family(oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = oid)";

const TRIGGERS: &str = "
    SELECT DISTINCT tgname, event FROM pg_trigger
    JOIN (VALUES (4, 'insert'), (8, 'delete'), (16, 'update'), (32, 'truncate')) AS e(bit, event) ON tgtype & bit <> 0
    WHERE tgrelid IN (TABLE family) AND NOT tgisinternal AND tgenabled IN ('O', 'A') ORDER BY 1";

/// The columns of each foreign key `k`, as `child` and `parent`.
const KEY_COLUMNS: &str = "
    pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS u(child, parent, position)
    JOIN pg_attribute child ON child.attrelid = k.conrelid AND child.attnum = u.child
    JOIN pg_attribute parent ON parent.attrelid = k.confrelid AND parent.attnum = u.parent";

fn rule(column: &str) -> String {
    format!(
        "CASE {column} WHEN 'c' THEN 'cascade' WHEN 'n' THEN 'set null' WHEN 'd' THEN 'set default'
         WHEN 'r' THEN 'restrict' ELSE 'no action' END"
    )
}

fn quoted(table: &TableName) -> String {
    table.schema.iter().chain([&table.name]).map(|part| Dialect::Postgres.quote(part)).collect::<Vec<_>>().join(".")
}

pub(super) async fn relation(engine: &Postgres, table: &TableName, context: &Context) -> Result<Option<Relation>> {
    let found = match look_up(engine, context, RELATION, &[quoted(table).into()]).await {
        // The login may not look into that schema, although a foreign key leads there.
        Err(error) if error.sqlstate() == Some("42501") => return Ok(None),
        found => found?,
    };
    let Some(row) = found.get(0) else { return Ok(None) };
    let oid = [Value::from(row.get(0).and_then(Cell::as_i64))];
    // A key is copied for each partition on either side, and only one copy is wanted.
    let children = format!(
        "{FAMILY} SELECT k.oid, n.nspname, c.relname, child.attname, parent.attname, {}, {} FROM {KEY_COLUMNS}
         JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE k.contype = 'f' AND k.confrelid IN (TABLE family)
           AND NOT EXISTS (SELECT FROM pg_constraint o WHERE o.oid = k.conparentid AND o.confrelid IN (TABLE family))
         ORDER BY c.relname, k.oid, position",
        rule("confdeltype"),
        rule("confupdtype")
    );
    let name = TableName::new(Some(row.text(2)), row.text(3));
    let (sql, kind) = (quoted(&name), row.text(5));
    Ok(Some(Relation {
        id: row.text(1).into(),
        label: row.text(4).into(),
        sql_alone: if kind == "r" { format!("ONLY {sql}") } else { sql.clone() },
        is_view: kind == "v",
        is_table: kind == "r" || kind == "p",
        rolls_back: true,
        columns: names(row, 6),
        primary_key: names(row, 7),
        triggers: Trigger::from_rows(&look_up(engine, context, &format!("{FAMILY}{TRIGGERS}"), &oid).await?),
        children: Reference::from_rows(&look_up(engine, context, &children, &oid).await?),
        name,
        sql,
    }))
}
