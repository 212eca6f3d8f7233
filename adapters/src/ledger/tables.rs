//! The ledger's tables, and the erasing of what has expired in them.

use super::number;
use super::store::{Access, Query, Store};
use crate::{Error, Result};

/// The format of the tables. A later one is refused.
const VERSION: u64 = 1;

/// Times are milliseconds since 1970. `summary`, `question`, `samples` and `provenance` are JSON, and `parked` is the
/// stored preview. `tables` has each changed table's name in lower case on a line of its own.
const TABLES: [&str; 10] = [
    "CREATE TABLE IF NOT EXISTS sandal_ledger_writes (
         id text PRIMARY KEY, state text NOT NULL, target text NOT NULL, requester text, tenant text, approver text,
         answer text, replaced_by text, created bigint NOT NULL, answered bigint, expires bigint NOT NULL,
         running_until bigint, kept_until bigint, tables text NOT NULL, summary text NOT NULL, question text,
         parked text, samples text, provenance text)",
    "CREATE INDEX IF NOT EXISTS sandal_ledger_by_time ON sandal_ledger_writes (created)",
    "CREATE INDEX IF NOT EXISTS sandal_ledger_pending ON sandal_ledger_writes (expires) WHERE state = 'pending'",
    "CREATE INDEX IF NOT EXISTS sandal_ledger_kept ON sandal_ledger_writes (kept_until) WHERE kept_until IS NOT NULL",
    "CREATE TABLE IF NOT EXISTS sandal_ledger_undo (
         id text PRIMARY KEY, kept_until bigint NOT NULL, is_sealed bigint NOT NULL, tables text NOT NULL,
         data bytea NOT NULL)",
    "CREATE INDEX IF NOT EXISTS sandal_ledger_undo_kept ON sandal_ledger_undo (kept_until)",
    "CREATE TABLE IF NOT EXISTS sandal_ledger_spent (
         id text PRIMARY KEY, spender text NOT NULL, spent bigint NOT NULL, spent_at bigint NOT NULL,
         kept_until bigint NOT NULL)",
    "CREATE INDEX IF NOT EXISTS sandal_ledger_by_spender ON sandal_ledger_spent (spender, spent_at)",
    "CREATE TABLE IF NOT EXISTS sandal_ledger_revoked (id text PRIMARY KEY, kept_until bigint NOT NULL)",
    "CREATE TABLE IF NOT EXISTS sandal_ledger_version (version bigint PRIMARY KEY)",
];

/// It names the table that was added last, so that it fails on a ledger that lacks that one.
const READ_VERSION: &str =
    "SELECT max(version), (SELECT max(id) FROM sandal_ledger_revoked) FROM sandal_ledger_version";

/// A ledger in memory keeps this many writes, and about this many bytes besides the undo data of one.
const MAX_WRITES_IN_MEMORY: u64 = 2000;
const MAX_BYTES_IN_MEMORY: u64 = 64 << 20;

/// Makes the tables unless they are there, so that a login which may only use them can.
pub(super) async fn prepare(store: &dyn Store) -> Result<()> {
    let plain = |text: &str| (text.to_owned(), Vec::new());
    let rows = match store.run(vec![plain(READ_VERSION)], Access::Read).await {
        Ok(rows) => rows,
        Err(_) => {
            let version = format!("INSERT INTO sandal_ledger_version VALUES ({VERSION}) ON CONFLICT DO NOTHING");
            let statements = TABLES.into_iter().chain([version.as_str(), READ_VERSION]).map(plain);
            store.run(store.lock().into_iter().chain(statements).collect(), Access::Write).await?
        }
    };
    match rows.get(0).and_then(|row| row.count(0)).unwrap_or(0) {
        VERSION => Ok(()),
        other => Err(Error::config(format!("it has format version {other}, and this release reads {VERSION}"))
            .with_hint("use the release that wrote it")),
    }
}

pub(super) fn tidy(now: u64) -> Vec<Query> {
    let statements = [
        "UPDATE sandal_ledger_writes SET state = 'expired', question = NULL, parked = NULL, provenance = NULL
         WHERE state = 'pending' AND expires < $1",
        "UPDATE sandal_ledger_writes SET samples = NULL, provenance = NULL, kept_until = NULL WHERE kept_until < $1",
        "DELETE FROM sandal_ledger_undo WHERE kept_until < $1",
        "DELETE FROM sandal_ledger_spent WHERE kept_until < $1",
        "DELETE FROM sandal_ledger_revoked WHERE kept_until < $1",
    ];
    statements.map(|text| (text.to_owned(), vec![number(now)])).into()
}

/// Keeps a ledger in memory within its bounds, by forgetting the oldest. Adding up the sizes reads every row, so that
/// waits until the database as a whole is too large, and then frees half.
pub(super) fn forget_oldest() -> [Query; 2] {
    let writes = format!(
        "DELETE FROM sandal_ledger_writes
         WHERE rowid <= (SELECT max(rowid) FROM sandal_ledger_writes) - {MAX_WRITES_IN_MEMORY}"
    );
    let undo = format!(
        "DELETE FROM sandal_ledger_undo WHERE rowid <= (
             SELECT CASE WHEN (page_count - freelist_count) * page_size > {MAX_BYTES_IN_MEMORY} THEN (
                 SELECT max(position) FROM (
                     SELECT rowid AS position, sum(length(data) + 300) OVER (
                         ORDER BY rowid DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS newer
                     FROM sandal_ledger_undo)
                 WHERE newer > {MAX_BYTES_IN_MEMORY} / 2) END
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size)"
    );
    [(writes, Vec::new()), (undo, Vec::new())]
}
