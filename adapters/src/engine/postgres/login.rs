//! What the login could do.

use super::Postgres;
use super::catalog::USER_SCHEMA;
use super::tls::Encryption;
use crate::engine::{Login, Transport, look_up};
use crate::{Cell, Context, Result, Row};

/// A view reads its tables as its owner, and so does a SECURITY DEFINER function. A table's owner is exempt too.
const ROW_SECURITY_GAPS: &str = "
    WITH RECURSIVE secured AS (SELECT oid, relowner, relforcerowsecurity FROM pg_class WHERE relrowsecurity),
    exempt AS (
        SELECT t.oid AS relation, r.oid AS role FROM secured t, pg_roles r
        WHERE r.rolsuper OR r.rolbypassrls OR NOT t.relforcerowsecurity AND pg_has_role(r.oid, t.relowner, 'USAGE')),
    reads AS (
        SELECT DISTINCT v.oid AS view, v.relowner, refobjid AS relation
        FROM pg_class v JOIN pg_rewrite w ON w.ev_class = v.oid
        JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = w.oid AND refclassid = 'pg_class'::regclass
        WHERE v.oid >= 16384 AND v.relkind IN ('v', 'm') AND refobjid <> v.oid
          AND NOT EXISTS (SELECT FROM unnest(v.reloptions) o WHERE o ~* '^security_invoker=(t|on|1|y)')),
    leaky AS (
        SELECT view FROM reads WHERE (relation, relowner) IN (TABLE exempt)
        UNION SELECT reads.view FROM reads JOIN leaky ON leaky.view = reads.relation)
    SELECT 'the view ' || view::regclass FROM leaky WHERE has_any_column_privilege(me.oid, view, 'SELECT')
    UNION ALL
    SELECT 'the function ' || oid::regproc FROM pg_proc
    WHERE oid >= 16384 AND prosecdef AND prorettype <> 'trigger'::regtype AND proowner IN (SELECT role FROM exempt)
      AND has_function_privilege(me.oid, oid, 'EXECUTE')
    UNION ALL
    SELECT 'its own table ' || relation::regclass FROM exempt WHERE role = me.oid AND NOT me.rolsuper AND NOT me.rolbypassrls";

const OWNERS: &str = "
    SELECT rolname::text FROM pg_roles WHERE oid IN (
        SELECT relowner FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't'
        UNION SELECT datdba FROM pg_database WHERE datname = current_database()) ORDER BY 1";

pub(super) fn names(row: Row<'_>, index: usize) -> Vec<String> {
    match row.get(index) {
        Some(Cell::Array(names)) => names.iter().filter_map(Cell::as_str).map(str::to_owned).collect(),
        _ => Vec::new(),
    }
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
                      UNION ALL SELECT 'any that it creates' WHERE me.rolcreaterole AND NOT me.rolsuper),
                ARRAY({ROW_SECURITY_GAPS}), ARRAY({OWNERS}), NOT current_setting('track_counts')::bool
         FROM pg_roles me WHERE me.rolname = session_user"
    );
    let rows = look_up(engine, &Context::default(), &query, &[]).await?;
    let mut lease = engine.lease().await?;
    let wire = lease.connection()?;
    let transport = match (wire.encryption.clone(), wire.canceller.route.host.socket()) {
        (Some(Encryption { version, is_verified, .. }), _) => Transport::Tls { version, is_verified },
        (None, Some(_)) => Transport::Socket,
        (None, None) => Transport::Plain,
    };
    lease.release();
    let lacks_read_lock = !engine.pins()?.has_read_lock;
    Ok(rows.get(0).map_or_else(Login::default, |row| Login {
        server: row.text(0).into(),
        user: row.optional_text(1),
        superuser: row.flag(2),
        bypasses_row_security: row.flag(3),
        writable: names(row, 4),
        stronger_roles: names(row, 5),
        row_security_gaps: names(row, 6),
        table_owners: names(row, 7),
        counts_no_changes: row.flag(8),
        lacks_read_lock,
        transport: Some(transport),
    }))
}
