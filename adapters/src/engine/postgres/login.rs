//! What the login could do.

use super::Postgres;
use super::catalog::USER_SCHEMA;
use super::tls::Encryption;
use crate::engine::{Login, Transport, look_up};
use crate::{Cell, Context, Result, Row};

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
                      UNION ALL SELECT 'any that it creates' WHERE me.rolcreaterole AND NOT me.rolsuper)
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
        lacks_read_lock,
        transport: Some(transport),
    }))
}
