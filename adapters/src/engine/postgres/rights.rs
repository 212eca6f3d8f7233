//! What the session's role may do to a table's rows, by its grants and by row-level security.

use sandal_core::{Action, Dialect, TableName};

use super::Postgres;
use super::batch::text_of;
use crate::engine::{Right, Rights, RowPolicy, look_up, quoted};
use crate::{Context, Result, Rows, Value};

/// Whether the policy `p` is of the table `t`, and for this role.
const APPLIES: &str = "
    p.polrelid = t AND EXISTS (SELECT FROM unnest(p.polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)";

pub(super) async fn rights(engine: &Postgres, tables: &[TableName], context: &Context) -> Result<Vec<Rights>> {
    let has_policy = |command: char| {
        format!(
            "(NOT row_security_active(t)
              OR EXISTS (SELECT FROM pg_policy p WHERE {APPLIES} AND polpermissive AND polcmd IN ('*', '{command}')))"
        )
    };
    let on_columns = |privilege: &str, command: char| {
        format!(
            "has_any_column_privilege(t, '{privilege}') AND {0},
             (SELECT bool_and(has_column_privilege(t, attnum, '{privilege}')) FROM pg_attribute
              WHERE attrelid = t AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AND {0}",
            has_policy(command)
        )
    };
    let query = format!(
        "SELECT {}, {}, has_table_privilege(t, 'DELETE') AND {}
         FROM unnest($1::text[]) WITH ORDINALITY AS w(name, position), LATERAL (SELECT to_regclass(name)::oid) AS c(t)
         ORDER BY position",
        on_columns("INSERT", 'a'),
        on_columns("UPDATE", 'w'),
        has_policy('d'),
    );
    let names = Value::Array(tables.iter().map(|table| quoted(Dialect::Postgres, table).into()).collect());
    let rows = look_up(engine, context, &query, &[text_of(&names).into()]).await?;
    let rights = |row: crate::Row<'_>| {
        let right = |some, all| Right::new(row.flag(some), row.flag(all));
        Rights { insert: right(0, 1), update: right(2, 3), delete: right(4, 4) }
    };
    Ok(rows.iter().map(rights).collect())
}

/// Asks for the policies of an update or delete on the table `$1`. If all are for every command, a read has them too.
pub(super) fn policy_query(action: Action) -> String {
    let (command, is_granted) = match action {
        Action::Delete => ('d', "has_table_privilege(t, 'DELETE')"),
        _ => ('w', "has_any_column_privilege(t, 'UPDATE')"),
    };
    let joined = |kind: &str, by: &str| {
        format!(
            "(SELECT string_agg('(' || pg_get_expr(polqual, t) || ')', ' {by} ') FROM pg_policy p
              WHERE {APPLIES} AND polcmd IN ('*', '{command}') AND {kind})"
        )
    };
    format!(
        "SELECT row_security_active(t), {is_granted},
             EXISTS (SELECT FROM pg_policy p WHERE {APPLIES} AND polcmd IN ('r', '{command}')),
             concat_ws(' AND ', '(' || coalesce({}, 'false') || ')', {})
         FROM (SELECT $1::text::regclass::oid) AS c(t)",
        joined("polpermissive", "OR"),
        joined("NOT polpermissive", "AND"),
    )
}

pub(super) fn policy(answer: &Rows) -> RowPolicy {
    let Some(row) = answer.get(0) else { return RowPolicy::Unknown };
    match (row.flag(0), row.flag(1), row.flag(2)) {
        (_, false, _) => RowPolicy::Unknown,
        (true, true, true) => RowPolicy::Condition(row.text(3).to_owned()),
        _ => RowPolicy::All,
    }
}
