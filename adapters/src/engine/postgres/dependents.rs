//! What PostgreSQL drops along with something.

use sandal_core::{Dialect, Loss, TableName};

use crate::engine::Dependent;
use crate::{Cell, Rows, Value};

/// Walks `pg_depend` as DROP does: to what depends on an object, and from an internal part to its owner. A normal
/// dependency (`n`) goes only with CASCADE, which is `$4`. What is an automatic or internal part of something else that
/// goes is not named.
const QUERY: &str = "
    WITH RECURSIVE root AS (ROOT), gone(classid, objid, objsubid) AS (
        SELECT classid, objid, objsubid FROM root
        UNION SELECT next.* FROM gone g, LATERAL (
            SELECT d.classid, d.objid, d.objsubid FROM pg_depend d
            WHERE d.refclassid = g.classid AND d.refobjid = g.objid AND g.objsubid IN (0, d.refobjsubid)
              AND ($4::bool OR d.deptype <> 'n')
            UNION ALL SELECT d.refclassid, d.refobjid, d.refobjsubid FROM pg_depend d
            WHERE (d.classid, d.objid, d.objsubid) = (g.classid, g.objid, g.objsubid) AND d.deptype = 'i') next)
    SELECT CASE WHEN (g.classid, g.objid, g.objsubid) NOT IN (TABLE root) AND NOT EXISTS (
                    SELECT FROM pg_depend d JOIN gone o
                        ON (o.classid, o.objid) = (d.refclassid, d.refobjid) AND o.objsubid IN (0, d.refobjsubid)
                    WHERE (d.classid, d.objid) = (g.classid, g.objid) AND d.deptype <> 'n' AND o.objid <> g.objid)
                THEN pg_describe_object(g.classid, g.objid, g.objsubid) END,
           ARRAY[n.nspname::text, c.relname::text], g.classid = c.tableoid AND c.relkind IN ('r', 'm'),
           (SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = g.objsubid AND g.classid = c.tableoid)
    FROM gone g LEFT JOIN pg_class c ON c.oid = CASE g.classid WHEN 'pg_class'::regclass THEN g.objid
        WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = g.objid) END
    LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE g.objsubid = 0 OR (g.classid, g.objid, 0) NOT IN (TABLE gone)
    ORDER BY n.nspname, c.relname, 1";

const BY_ADDRESS: &str = "SELECT classid, objid, objsubid FROM pg_get_object_address($1, $2::text[], $3::text[])";

/// A table is found by its name whatever its kind, and so is a function that has no namesake.
const BY_NAME: &str = "
    SELECT $1::regclass::oid AS classid, CASE $1::regclass WHEN 'pg_class'::regclass THEN ($2::text[])[1]::regclass::oid
           ELSE ($2::text[])[1]::regproc::oid END AS objid, cardinality($3::text[]) AS objsubid";

/// The query for a loss, unless it is in another database.
pub(super) fn query(loss: &Loss, cascades: bool) -> Option<(String, Vec<Value>)> {
    let parts = |table: &TableName| table.schema.iter().chain([&table.name]).cloned().collect::<Vec<_>>();
    let joined =
        |parts: &[String]| vec![parts.iter().map(|part| Dialect::Postgres.quote(part)).collect::<Vec<_>>().join(".")];
    let (root, kind, name, arguments) = match loss {
        Loss::Table(table) => (BY_NAME, "pg_class", joined(&parts(table)), None),
        Loss::Column(table, column) => {
            (BY_ADDRESS, "table column", [parts(table), vec![column.clone()]].concat(), None)
        }
        Loss::Schema(name) => (BY_ADDRESS, "schema", vec![name.clone()], None),
        Loss::Object { kind, name, arguments } => match (kind.as_str(), arguments) {
            ("function" | "procedure" | "aggregate" | "routine", None) => (BY_NAME, "pg_proc", joined(name), None),
            ("type" | "domain", _) => (BY_ADDRESS, "type", joined(name), None),
            ("routine", _) => (BY_ADDRESS, "function", name.clone(), arguments.clone()),
            (kind, _) => (BY_ADDRESS, kind, name.clone(), arguments.clone()),
        },
        Loss::Database(_) | Loss::Partitions(..) | Loss::Misfits(_) | Loss::Retyped { .. } => return None,
    };
    let list = |texts: Vec<String>| Value::Array(texts.into_iter().map(Value::Text).collect());
    let params = vec![kind.into(), list(name), list(arguments.unwrap_or_else(Vec::new)), cascades.to_string().into()];
    Some((QUERY.replace("ROOT", root), params))
}

pub(super) fn read(rows: &Rows) -> Vec<Dependent> {
    let dependent = |row: crate::Row<'_>| {
        let table = match row.get(1) {
            Some(Cell::Array(names)) => names.optional_text(1).map(|name| TableName::new(Some(names.text(0)), &name)),
            _ => None,
        };
        let column = row.optional_text(3).filter(|_| row.flag(2));
        Dependent { description: row.optional_text(0), table, loses_rows: row.flag(2) && column.is_none(), column }
    };
    rows.iter().map(dependent).collect()
}
