//! Fills the catalog from PostgreSQL's own. The server builds each entry as the JSON of the model.
//!
//! To print an expression or a view, the server locks the tables in it. So that a migration on one table holds up no
//! query of another, whatever would wait is left unread: a view or a function without its text cannot be judged, and
//! is refused where that matters.

use sandal_core::catalog::{Server, Table};
use sandal_core::{Catalog, Dialect, TableName};
use serde::de::DeserializeOwned;

use super::Postgres;
use super::batch::text_of;
use crate::context::Context;
use crate::engine::{Wanted, look_up};
use crate::error::{Error, ErrorCode, Result};
use crate::rows::{Cell, Rows};
use crate::value::Value;

/// Whether the schema `n` is neither the system's nor temporary.
pub(super) const USER_SCHEMA: &str = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

/// The kinds of `c` that a query can name.
const READABLE: &str = "c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')";

/// The relations that someone holds, or waits for, a lock on that would make us wait.
const LOCKED: &str = "
    locked AS MATERIALIZED (
        SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))";

/// The relation that the name `w` stands for. `to_regclass` would fail on a schema that the login may not use.
const RESOLVED: &str = "
    CASE w.schema WHEN '' THEN to_regclass(quote_ident(w.name))::oid
    ELSE (SELECT oid FROM pg_class WHERE relname = w.name
          AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = w.schema)) END";

/// The names that [`name_lists`] gives. Hidden in subqueries, they give the server no reason to plan each run anew.
const NAMES: &str = "unnest((SELECT $1::name[]), (SELECT $2::name[])) WITH ORDINALITY AS w(schema, name, position)";

/// A transaction keeps a lock on each view that it prints, and the server's table of locks is small.
const TABLES_AT_ONCE: usize = 500;

/// Stands for an expression that could not be printed without waiting.
const UNREAD: &str = "'(locked)'";

/// The first version with `BEGIN ATOMIC` and `RETURN` bodies.
const STANDARD_BODIES: u64 = 140_000;

pub(super) fn name_lists(names: &[TableName]) -> [Value; 2] {
    let list = |part: fn(&TableName) -> &str| array(names.iter().map(|name| part(name).into()).collect());
    [list(|name| name.schema.as_deref().unwrap_or("")), list(|name| &name.name)]
}

/// As text, an array needs no question about its type.
fn array(items: Vec<Value>) -> Value {
    text_of(&Value::Array(items)).into()
}

/// Compiling these queries would take far longer than running them.
async fn ask(engine: &Postgres, context: &Context, query: &str, params: &[Value]) -> Result<Rows> {
    let context =
        Context { role: context.role.clone(), settings: [("jit".into(), "off".into())].into(), ..Context::default() };
    look_up(engine, &context, query, params).await
}

/// A comment in a `SQL_ASCII` database need not be UTF-8.
fn parse<T: DeserializeOwned>(cell: Option<Cell<'_>>) -> Result<T> {
    let text = match cell {
        Some(Cell::Bytes(bytes)) => String::from_utf8_lossy(bytes),
        cell => cell.and_then(Cell::as_str).unwrap_or("[]").into(),
    };
    serde_json::from_str(&text)
        .map_err(|error| Error::new(ErrorCode::Database, format!("the server's catalog cannot be read: {error}")))
}

/// Whether the object `oid` of `class` depends on no table that is locked.
fn is_free(class: &str, oid: &str) -> String {
    format!(
        "NOT EXISTS (SELECT FROM pg_depend WHERE classid = '{class}'::regclass AND objid = {oid}
                     AND refclassid = 'pg_class'::regclass AND refobjid IN (TABLE locked))"
    )
}

pub(super) async fn outline(engine: &Postgres, context: &Context) -> Result<Catalog> {
    let standard_body = match engine.version().await? >= STANDARD_BODIES {
        true => format!("CASE WHEN {} THEN pg_get_function_sqlbody(p.oid) END", is_free("pg_proc", "p.oid")),
        false => "NULL".to_owned(),
    };
    let query = format!(
        "WITH {LOCKED}
         SELECT 'PostgreSQL ' || current_setting('server_version'),
           array_to_json(array_remove(current_schemas(false), 'pg_catalog')),
           (SELECT json_agg(json_build_object(
              'schema', n.nspname, 'name', p.proname,
              'arguments', ARRAY(SELECT format_type(t, NULL) FROM unnest(p.proargtypes) t),
              'defaults', p.pronargdefaults, 'is_variadic', p.provariadic <> 0,
              'returns', CASE WHEN p.proretset THEN 'SETOF ' ELSE '' END || format_type(p.prorettype, NULL),
              'from_extension', e.is_member, 'volatile', p.provolatile = 'v', 'security_definer', p.prosecdef,
              'takes_row', p.pronargs >= 1 AND p.pronargs - p.pronargdefaults <= 1
                  AND (SELECT typtype IN ('c', 'p', 'd') FROM pg_type WHERE oid = p.proargtypes[0]),
              'is_shadowed', EXISTS (SELECT FROM pg_proc b WHERE b.proname = p.proname AND b.proargtypes = p.proargtypes
                                     AND b.pronamespace = 'pg_catalog'::regnamespace AND b.oid <> p.oid),
              'body', CASE WHEN l.lanname = 'sql' AND NOT e.is_member AND p.prokind = 'f'
                            AND NOT EXISTS (SELECT FROM unnest(p.proconfig) s WHERE s ~ '^(search_path|role)=')
                      THEN CASE p.prosrc WHEN '' THEN {standard_body} ELSE p.prosrc END END) ORDER BY p.oid)
            FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang,
              LATERAL (SELECT count(*) > 0 FROM pg_depend
                       WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e') e(is_member)
            WHERE p.oid >= 16384 AND n.nspname !~ '^pg_temp'),
           (SELECT json_agg(json_build_object(
              'schema', n.nspname, 'name', o.oprname, 'function', p.proname,
              'function_schema', (SELECT nspname FROM pg_namespace WHERE oid = p.pronamespace),
              'own_types', ARRAY(SELECT format_type(t, NULL) FROM unnest(ARRAY[o.oprleft, o.oprright]) t WHERE t >= 16384))
              ORDER BY o.oid)
            FROM pg_operator o JOIN pg_namespace n ON n.oid = o.oprnamespace JOIN pg_proc p ON p.oid = o.oprcode
            WHERE o.oid >= 16384),
           (SELECT json_agg(json_build_object(
              'name', json_build_object('schema', n.nspname, 'name', d.typname),
              'base_type', format_type(d.typbasetype, d.typtypmod),
              'is_constrained', EXISTS (
                  WITH RECURSIVE under(oid) AS (SELECT d.oid UNION SELECT typbasetype FROM pg_type JOIN under USING (oid))
                  SELECT FROM under JOIN pg_type t USING (oid)
                  WHERE t.typnotnull OR EXISTS (SELECT FROM pg_constraint WHERE contypid = t.oid))) ORDER BY d.oid)
            FROM pg_type d JOIN pg_namespace n ON n.oid = d.typnamespace WHERE d.oid >= 16384 AND d.typtype = 'd')"
    );
    let rows = ask(engine, context, &query, &[]).await?;
    let cell = |index| rows.get(0)?.get(index);
    let version = cell(0).and_then(Cell::as_str).unwrap_or("PostgreSQL").to_owned();
    Ok(Catalog {
        server: Server { version, ..Server::default() },
        search_path: parse(cell(1))?,
        functions: parse(cell(2))?,
        operators: parse(cell(3))?,
        domains: parse(cell(4))?,
        ..Catalog::new(Dialect::Postgres)
    })
}

/// Every change to a row of the server's catalog gives it another `xmin`.
pub(super) fn stamps_query() -> String {
    format!(
        "SELECT (SELECT concat(c.oid, ' ', c.xmin,
                  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
                  CASE WHEN c.relhasrules THEN ARRAY(SELECT xmin FROM pg_rewrite WHERE ev_class = c.oid ORDER BY rulename) END,
                  ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
                  CASE WHEN c.relhassubclass THEN (SELECT sum(inhrelid::int8) FROM pg_inherits WHERE inhparent = c.oid) END)
                 FROM pg_class c WHERE c.oid = {RESOLVED})
         FROM {NAMES}"
    )
}

pub(super) async fn stamps(engine: &Postgres, names: &[TableName], context: &Context) -> Result<Vec<String>> {
    let rows = ask(engine, context, &stamps_query(), &name_lists(names)).await?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}

pub(super) async fn tables(engine: &Postgres, wanted: Wanted<'_>, context: &Context) -> Result<Vec<Table>> {
    let entries = Entries { wanted, is_restricted: engine.settings.restricted };
    let read = async |filter: &str, params: &[Value]| {
        let rows = ask(engine, context, &entries.query(filter), params).await?;
        rows.iter().map(|row| parse(row.get(0))).collect::<Result<Vec<Table>>>()
    };
    let mut tables = Vec::new();
    match wanted {
        Wanted::Read(names) | Wanted::Written(names) => {
            let filter = format!("c.oid = ANY (ARRAY(SELECT {RESOLVED} FROM {NAMES}))");
            for names in names.chunks(TABLES_AT_ONCE) {
                tables.extend(read(&filter, &name_lists(names)).await?);
            }
        }
        Wanted::Names => tables = read("true", &[]).await?,
        Wanted::All => {
            let listed = format!("SELECT oid FROM pg_class c WHERE oid >= 16384 AND {READABLE}");
            let listed = ask(engine, context, &listed, &[]).await?;
            let oids: Vec<_> = listed.iter().map(|row| row.get(0).and_then(Cell::as_i64).into()).collect();
            for oids in oids.chunks(TABLES_AT_ONCE) {
                tables.extend(read("c.oid = ANY ($1::oid[])", &[array(oids.to_vec())]).await?);
            }
        }
    }
    Ok(tables)
}

/// Writes the query for the entries of the tables `c`.
struct Entries<'a> {
    wanted: Wanted<'a>,
    is_restricted: bool,
}

impl Entries<'_> {
    fn query(&self, filter: &str) -> String {
        let mut fields = vec![self.basics()];
        if !matches!(self.wanted, Wanted::Names) {
            fields.push(self.details());
        }
        if matches!(self.wanted, Wanted::Written(_) | Wanted::All) {
            fields.push(effects());
        }
        format!(
            "WITH {LOCKED} SELECT json_strip_nulls(json_build_object({}))
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {USER_SCHEMA} AND {READABLE} AND {filter}",
            fields.join(", ")
        )
    }

    /// Whether a verdict depends on what the server prints, so that it is worth the wait for a lock.
    fn insists(&self) -> bool {
        self.is_restricted && matches!(self.wanted, Wanted::Read(_) | Wanted::Written(_))
    }

    fn basics(&self) -> String {
        let more = match self.wanted {
            Wanted::Names => String::new(),
            _ => format!(
                ", 'comment', (SELECT description FROM pg_description
                               WHERE objoid = c.oid AND classoid = c.tableoid AND objsubid = a.attnum),
                 'base_type', (SELECT CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) END
                               FROM pg_type WHERE oid = a.atttypid),
                 'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid =
                            (SELECT coalesce(nullif(typbasetype, 0), nullif(typelem, 0), oid) FROM pg_type WHERE oid = a.atttypid)),
                 'collation', (SELECT collname FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
                 'is_unreadable', NOT has_column_privilege(c.oid, a.attnum, 'SELECT'),
                 'identity', CASE a.attidentity WHEN 'a' THEN 'always' WHEN 'd' THEN 'by_default' END,
                 CASE a.attgenerated WHEN '' THEN 'default' ELSE 'generated' END,
                 (SELECT CASE WHEN a.attgenerated = '' THEN pg_get_expr(adbin, 0)
                              WHEN {} OR {FREE} THEN pg_get_expr(adbin, adrelid) ELSE {UNREAD} END
                  FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum)",
                self.insists()
            ),
        };
        format!(
            "'name', json_build_object('schema', n.nspname, 'name', c.relname),
             'kind', CASE c.relkind WHEN 'p' THEN 'partitioned' WHEN 'f' THEN 'foreign' WHEN 'v' THEN 'view'
                     WHEN 'm' THEN 'materialized_view' WHEN 'S' THEN 'sequence' ELSE 'table' END,
             'is_partition', c.relispartition,
             'is_ungranted', NOT (has_schema_privilege(n.oid, 'USAGE')
                                  AND has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')),
             'columns', (SELECT coalesce(json_agg(json_build_object(
                             'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'nullable', NOT a.attnotnull,
                             'is_ungranted', NOT has_column_privilege(c.oid, a.attnum, 'SELECT, INSERT, UPDATE') {more})
                             ORDER BY a.attnum), '[]')
                         FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
             'primary_key', (SELECT {} FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'p'),
             'parents', (SELECT json_agg({} ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = c.oid),
             'foreign_keys', {}",
            column_names("k.conrelid", "k.conkey"),
            table_name("inhparent"),
            foreign_keys("conrelid")
        )
    }

    fn details(&self) -> String {
        // A query of a plain view waits for the same locks, but one of a materialized view does not.
        let waits = match self.wanted {
            Wanted::Read(_) | Wanted::Written(_) => format!("c.relkind = 'v' OR {}", self.insists()),
            Wanted::Names | Wanted::All => "false".to_owned(),
        };
        format!(
            "'comment', (SELECT description FROM pg_description WHERE objoid = c.oid AND classoid = c.tableoid AND objsubid = 0),
             'rows', CASE WHEN c.reltuples > 0 OR c.reltuples = 0 AND pg_stat_get_analyze_count(c.oid) > 0
                     THEN c.reltuples::int8 END,
             'has_row_security', c.relrowsecurity,
             'children', (SELECT json_agg({} ORDER BY inhrelid) FROM pg_inherits WHERE inhparent = c.oid),
             'definition', (SELECT CASE WHEN {waits} OR {FREE} AND {} THEN pg_get_viewdef(c.oid) END
                            FROM pg_rewrite r WHERE r.ev_class = c.oid AND r.ev_type = '1'),
             'indexes', (SELECT json_agg(json_build_object(
                    'name', i.relname, 'unique', x.indisunique,
                    'keys', ARRAY(SELECT CASE WHEN x.indkey[k] <> 0
                                    THEN (SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = x.indkey[k])
                                    WHEN {FREE} THEN pg_get_indexdef(i.oid, k + 1, true) ELSE {UNREAD} END
                                  FROM generate_series(0, x.indnkeyatts - 1) k),
                    'predicate', CASE WHEN x.indpred IS NULL THEN NULL
                                 WHEN {FREE} THEN pg_get_expr(x.indpred, c.oid, true) ELSE {UNREAD} END) ORDER BY i.relname)
                 FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid
                 WHERE x.indrelid = c.oid AND x.indisvalid AND NOT x.indisprimary)",
            table_name("inhrelid"),
            is_free("pg_rewrite", "r.oid"),
        )
    }
}

/// Whether the table `c` can be opened at once.
const FREE: &str = "c.oid NOT IN (TABLE locked)";

/// What a write to `c` sets off.
fn effects() -> String {
    format!(
        "'referenced_by', {},
         'has_rules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1' AND ev_enabled IN ('O', 'A')),
         'checks', (SELECT json_agg(json_build_object('name', conname, 'is_unvalidated', NOT convalidated, 'condition',
                        CASE WHEN {FREE} THEN pg_get_expr(conbin, conrelid, true) ELSE {UNREAD} END) ORDER BY conname)
                    FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'),
         'triggers', (SELECT json_agg(t ORDER BY name, event) FROM (
             SELECT tgname AS name, event, tgtype & 66 <> 0 AS is_before FROM pg_trigger
             JOIN (VALUES (4, 'insert'), (8, 'delete'), (16, 'update'), (32, 'truncate')) e(bit, event) ON tgtype & bit <> 0
             WHERE tgrelid = c.oid AND NOT tgisinternal AND tgenabled IN ('O', 'A')) t)",
        foreign_keys("confrelid")
    )
}

/// The keys whose `side`, `conrelid` or `confrelid`, is `c`. A key is copied for each partition on either side, and the
/// copies for those of the other side are left out.
fn foreign_keys(side: &str) -> String {
    let rule = |column| {
        format!(
            "CASE {column} WHEN 'c' THEN 'cascade' WHEN 'n' THEN 'set_null' WHEN 'd' THEN 'set_default'
             WHEN 'r' THEN 'restrict' ELSE 'no_action' END"
        )
    };
    // Only `conrelid` has an index, so the keys that point at a table are found through the triggers that enforce them.
    let found = match side {
        "conrelid" => "k.conrelid = c.oid",
        _ => {
            "k.oid = ANY (ARRAY(SELECT tgconstraint FROM pg_trigger WHERE tgrelid = c.oid
                                 UNION SELECT oid FROM pg_constraint WHERE c.relkind = 'p' AND confrelid = c.oid))"
        }
    };
    format!(
        "(SELECT json_agg(json_build_object('name', k.conname, 'child', {}, 'columns', {}, 'parent', {}, 'references', {},
                     'on_delete', {}, 'on_update', {}, 'is_deferred', k.condeferred,
                     'is_unvalidated', NOT k.convalidated) ORDER BY k.conname, k.oid)
          FROM pg_constraint k WHERE {found} AND k.{side} = c.oid AND k.contype = 'f'
          AND NOT EXISTS (SELECT FROM pg_constraint o WHERE o.oid = k.conparentid AND o.{side} = c.oid OFFSET 0))",
        table_name("k.conrelid"),
        column_names("k.conrelid", "k.conkey"),
        table_name("k.confrelid"),
        column_names("k.confrelid", "k.confkey"),
        rule("k.confdeltype"),
        rule("k.confupdtype"),
    )
}

fn table_name(oid: &str) -> String {
    format!(
        "(SELECT json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), 'name', relname)
          FROM pg_class WHERE oid = {oid})"
    )
}

fn column_names(table: &str, numbers: &str) -> String {
    format!(
        "ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = {table} AND attnum = ANY ({numbers})
               ORDER BY array_position({numbers}, attnum))"
    )
}
