//! What PostgreSQL's catalog says about tables, functions, views and the login.

use sandal_core::catalog::{Column, Function, Table, TableKind};
use sandal_core::{Catalog, Dialect, TableName};

use super::Postgres;
use crate::doctor::Login;
use crate::engine::tables::{SchemaQueries, read_schema};
use crate::engine::{Reference, Relation, Trigger, look_up};
use crate::{Cell, Context, Result, Row, Schema, Value};

/// Each type's name and, for an array, its elements' base type and delimiter. It may run outside our search path.
pub(super) const TYPES: &str = "
    SELECT t.oid, t.typname, CASE e.typtype WHEN 'd' THEN e.typbasetype ELSE e.oid END, e.typdelim::text
    FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_type e ON e.typarray = t.oid WHERE t.oid = ANY ($1)";

/// Whether the schema `n` is neither the system's nor temporary.
const USER_SCHEMA: &str = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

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

fn names(row: Row<'_>, index: usize) -> Vec<String> {
    match row.get(index) {
        Some(Cell::Array(names)) => names.iter().filter_map(Cell::as_str).map(str::to_owned).collect(),
        _ => Vec::new(),
    }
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

/// Everything in one round trip, since a server's first answer waits for it. The first column tells the kind of row.
fn catalog_query() -> String {
    format!(
        "SELECT 'schema', NULL::text, NULL, NULL, current_schemas(false)::text[], false, false, false, false
         UNION ALL
         SELECT 'function', n.nspname, p.proname, NULL, NULL,
                EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'),
                p.provolatile = 'v', p.prosecdef,
                p.pronargs >= 1 AND p.pronargs - p.pronargdefaults <= 1
                    AND (SELECT typtype IN ('c', 'p', 'd') FROM pg_type WHERE oid = p.proargtypes[0])
         FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace WHERE p.oid >= 16384
         UNION ALL
         SELECT 'view', n.nspname, c.relname, pg_get_viewdef(c.oid),
                ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
                false, false, false, false
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('v', 'm') AND {USER_SCHEMA}
         UNION ALL
         SELECT 'child', n.nspname, c.relname, NULL, (pg_identify_object_as_address('pg_class'::regclass, inhparent, 0)).object_names,
                false, false, false, false
         FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE c.relkind IN ('r', 'p', 'f')"
    )
}

pub(super) async fn catalog(engine: &Postgres) -> Result<Catalog> {
    let mut catalog = Catalog::new(Dialect::Postgres);
    for row in look_up(engine, &Context::default(), &catalog_query(), &[]).await?.iter() {
        let name = || TableName::new(Some(row.text(1)), row.text(2));
        match (row.text(0), names(row, 4)) {
            ("schema", path) => catalog.search_path = path,
            ("function", _) => catalog.functions.push(Function {
                schema: row.text(1).into(),
                name: row.text(2).into(),
                from_extension: row.flag(5),
                volatile: row.flag(6),
                security_definer: row.flag(7),
                takes_row: row.flag(8),
                ..Function::default()
            }),
            ("view", columns) => catalog.tables.push(Table {
                name: name(),
                kind: TableKind::View,
                columns: columns.into_iter().map(|name| Column { name, ..Column::default() }).collect(),
                definition: row.optional_text(3),
                ..Table::default()
            }),
            (_, parent) => {
                if let [schema, parent] = parent.as_slice() {
                    catalog.tables.push(Table {
                        name: name(),
                        parents: vec![TableName::new(Some(schema), parent)],
                        has_unlisted_columns: true,
                        ..Table::default()
                    });
                }
            }
        }
    }
    Ok(catalog)
}

pub(super) async fn schema(engine: &Postgres, context: &Context) -> Result<Schema> {
    let listed = format!(
        "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND {USER_SCHEMA}
         AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND has_schema_privilege(n.oid, 'USAGE')
         AND has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')"
    );
    let tables = &format!(
        "SELECT c.oid::text, n.nspname, c.relname, c.oid::regclass::text,
                CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' END,
                (SELECT description FROM pg_description WHERE objoid = c.oid AND classoid = c.tableoid AND objsubid = 0),
                CASE WHEN c.reltuples > 0 OR pg_stat_get_analyze_count(c.oid) > 0 THEN c.reltuples::int8 END
         FROM {listed} ORDER BY 2, 3"
    );
    let columns = &format!(
        "SELECT c.oid::text, attname, format_type(atttypid, atttypmod), NOT attnotnull, description
         FROM {listed} JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
         LEFT JOIN pg_description ON objoid = c.oid AND classoid = c.tableoid AND objsubid = attnum
         WHERE has_column_privilege(c.oid, attnum, 'SELECT, INSERT, UPDATE') ORDER BY c.oid, attnum"
    );
    let indexes = "
        SELECT indrelid::text, i.relname, indisprimary, indisunique AND indpred IS NULL, attname
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid
        CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS u(number, position)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
        WHERE indrelid >= 16384 AND indisvalid AND position <= indnkeyatts ORDER BY indrelid, i.relname, position";
    let foreign_keys = &format!(
        "SELECT conrelid::text, conname, child.attname, confrelid::text, parent.attname, {} FROM {KEY_COLUMNS}
         WHERE contype = 'f' AND conparentid = 0 ORDER BY conrelid, conname, position",
        rule("confdeltype")
    );
    read_schema(engine, context, SchemaQueries { tables, columns, indexes, foreign_keys }).await
}

/// The things that the role `who` can write to, as rows of one name.
fn writable(who: &str) -> String {
    format!(
        "SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE {USER_SCHEMA} AND c.relkind IN ('r', 'p', 'v', 'f') AND has_schema_privilege({who}, n.oid, 'USAGE')
           AND (has_table_privilege({who}, c.oid, 'DELETE, TRUNCATE') OR pg_has_role({who}, c.relowner, 'USAGE')
                OR has_any_column_privilege({who}, c.oid, 'INSERT, UPDATE'))
         UNION ALL SELECT 'schema ' || n.nspname FROM pg_namespace n
         WHERE {USER_SCHEMA} AND has_schema_privilege({who}, n.oid, 'CREATE')
         UNION ALL SELECT 'the database' WHERE has_database_privilege({who}, current_database(), 'CREATE')"
    )
}

pub(super) async fn login(engine: &Postgres) -> Result<Login> {
    let (own, theirs) = (writable("me.oid"), writable("r.oid"));
    let query = format!(
        "SELECT 'PostgreSQL ' || current_setting('server_version'), me.rolname, me.rolsuper, me.rolbypassrls, ARRAY({own}),
                ARRAY(SELECT r.rolname::text FROM pg_roles r
                      WHERE r.oid <> me.oid AND NOT me.rolsuper AND pg_has_role(me.oid, r.oid, 'MEMBER')
                        AND (r.rolsuper OR r.rolcreaterole OR r.rolcreatedb OR r.rolbypassrls OR r.rolreplication
                             OR r.rolname ~ '^pg_(read_server|write_|execute_)' OR EXISTS (({theirs}) EXCEPT ({own})))
                      UNION ALL SELECT 'any that it creates' WHERE me.rolcreaterole AND NOT me.rolsuper)
         FROM pg_roles me WHERE me.rolname = session_user"
    );
    let rows = look_up(engine, &Context::default(), &query, &[]).await?;
    Ok(rows.get(0).map_or_else(Login::default, |row| Login {
        server: row.text(0).into(),
        user: row.optional_text(1),
        superuser: row.flag(2),
        bypasses_row_security: row.flag(3),
        writable: names(row, 4),
        stronger_roles: names(row, 5),
    }))
}
