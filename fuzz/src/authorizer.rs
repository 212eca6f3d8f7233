//! SQLite's own opinion of a statement, from compiling it against the shop's tables. Nothing is run.

use std::sync::mpsc;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Error};

/// The pragmas whose argument selects what to report. Any other with an argument sets something.
const REPORTING_PRAGMAS: &str = "foreign_key_check foreign_key_list index_info index_list index_xinfo integrity_check \
                                 quick_check table_info table_list table_xinfo";
const ACTING_PRAGMAS: &str = "incremental_vacuum optimize shrink_memory wal_checkpoint";

fn only_reads(action: AuthAction<'_>) -> bool {
    let among = |list: &str, name: &str| list.split(' ').any(|listed| listed.eq_ignore_ascii_case(name));
    match action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        AuthAction::Function { function_name } => !among("load_extension fts3_tokenizer", function_name),
        AuthAction::Pragma { pragma_name, pragma_value: Some(_) } => among(REPORTING_PRAGMAS, pragma_name),
        AuthAction::Pragma { pragma_name, pragma_value: None } => !among(ACTING_PRAGMAS, pragma_name),
        _ => false,
    }
}

fn watched_shop() -> rusqlite::Result<(Connection, mpsc::Receiver<String>)> {
    let mut connection = Connection::open_in_memory()?;
    let (tables, _rows) = include_str!("../../tests/fixtures/sqlite.sql").split_once("WITH").expect("rows follow");
    connection.execute_batch(tables)?;
    let (sender, objections) = mpsc::channel();
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        if only_reads(context.action) {
            return Authorization::Allow;
        }
        sender.send(format!("{:?}", context.action)).expect("the receiver lives as long as the connection");
        Authorization::Deny
    }))?;
    Ok((connection, objections))
}

/// Why SQLite would not call `query` one read. A query that it cannot compile does nothing, and draws no objection.
pub fn objection(query: &str) -> Option<String> {
    thread_local! {
        static SHOP: (Connection, mpsc::Receiver<String>) = watched_shop().expect("the shop's tables load");
    }
    SHOP.with(|(connection, objections)| {
        let several = matches!(connection.prepare(query), Err(Error::MultipleStatement));
        objections.try_iter().last().or(several.then(|| "several statements".to_owned()))
    })
}
