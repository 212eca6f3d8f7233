//! What SQLite itself lets a statement do, whatever the verdict said.

use rusqlite::hooks::AuthAction;

/// The pragmas whose argument names what to look at. Any other argument sets something.
const INSPECTING: [&str; 10] = [
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
];

/// The pragmas that act without an argument.
const ACTING: [&str; 4] = ["incremental_vacuum", "optimize", "shrink_memory", "wal_checkpoint"];

/// Opening a virtual table prepares writes to these without running them. `query_only` stops any that is run.
const PREPARED_ON_OPENING: [&str; 4] = ["sqlite_master", "_node", "_rowid", "_parent"];

/// Whether a read may do this. With `planning`, the statement is an EXPLAIN, so its writes are never run.
pub(super) fn read_may(action: AuthAction<'_>, planning: bool) -> bool {
    let among = |names: &[&str], name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    match action {
        // A pragma takes effect while it is prepared, even under EXPLAIN.
        AuthAction::Pragma { pragma_name, pragma_value: Some(_) } => among(&INSPECTING, pragma_name),
        AuthAction::Pragma { pragma_name, pragma_value: None } => !among(&ACTING, pragma_name),
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        AuthAction::Function { .. } => write_may(action, false),
        _ if planning => write_may(action, false),
        AuthAction::Insert { table_name }
        | AuthAction::Delete { table_name }
        | AuthAction::Update { table_name, .. } => PREPARED_ON_OPENING.iter().any(|end| table_name.ends_with(end)),
        _ => false,
    }
}

/// Whether a write may do this. VACUUM, which runs `alone`, attaches a file of its own that has no name.
pub(super) fn write_may(action: AuthAction<'_>, alone: bool) -> bool {
    match action {
        AuthAction::Attach { filename } => alone && filename.is_empty(),
        AuthAction::Function { function_name } => !function_name.eq_ignore_ascii_case("load_extension"),
        // An ATTACH whose file is an expression arrives as this.
        AuthAction::Unknown { .. } => false,
        _ => true,
    }
}
