//! A ledger whose records have been damaged gives a clear error, and never restores a wrong value.
//!
//! `SANDAL_DAMAGE_RUNS` sets how many kinds of damage each column gets.

use std::hash::{DefaultHasher, Hash, Hasher};

use sandal_adapters::{Database, ErrorCode, Ledger, LedgerFilter, Options, Result, connect_with};

use crate::support::*;

on!([Sqlite, MongodbReplicaSet]: damaged_undo_data_restores_nothing);
on!([Sqlite]: a_damaged_record_never_changes_other_rows);

/// A column of one write in the ledger.
struct Stored<'a> {
    home: &'a Fresh,
    id: &'a str,
    table: &'a str,
    column: &'a str,
}

impl Stored<'_> {
    fn read(&self) -> Vec<u8> {
        let Self { home, id, table, column } = self;
        let rows = home.rows(&format!("SELECT hex({column}) FROM sandal_ledger_{table} WHERE id = '{id}'"));
        let digits = rows[0][0].as_ref().unwrap();
        (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
    }

    fn write(&self, bytes: &[u8]) {
        let Self { home, id, table, column } = self;
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let kind = if *column == "data" { "blob" } else { "text" };
        home.execute(&format!(
            "UPDATE sandal_ledger_{table} SET {column} = CAST(X'{digits}' AS {kind}) WHERE id = '{id}'"
        ));
    }
}

/// Cuts the bytes short, flips a bit, takes a stretch out, or raises the last, where undo data has its version.
fn damaged(bytes: &[u8], seed: u64) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let (mut bytes, number) = (bytes.to_vec(), hasher.finish() as usize);
    let (at, last) = (number % bytes.len(), bytes.len() - 1);
    match seed % 8 {
        0 => bytes[last] = bytes[last].wrapping_add(1),
        1 | 2 => bytes.truncate(at),
        3 => drop(bytes.drain(at..=last.min(at + 16))),
        _ => bytes[at] ^= 1 << ((number >> 20) % 8),
    }
    bytes
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SANDAL_DAMAGE_RUNS").map_or(16, |runs| runs.parse().unwrap())
}

async fn open_with(shop: &Fresh, home: &Fresh, rules: &str) -> Database {
    let (ledger, key) = (Some(Ledger::at(home.url()).unwrap()), Some("a key of some length".into()));
    let rules = policy(&format!("mode = 'read-write'\n{rules}"));
    connect_with(shop.url(), rules, Options { ledger, key, ..Options::default() }).await.unwrap()
}

async fn undo(db: &Database, id: &str) -> Result<()> {
    db.execute(db.undo(id).await?, ana()).await.map(drop)
}

async fn damaged_undo_data_restores_nothing(engine: Engine) {
    for rules in ["", "[access]\nmasks = { 'parents.secret' = 'hidden' }"] {
        let (shop, home) = (family(engine), Fresh::empty(Engine::Sqlite));
        let (db, before) = (open_with(&shop, &home, rules).await, shop.digest());
        let id = &approved(&db, delete_first_five(engine)).await.unwrap().id;
        let after = shop.digest();
        for column in ["data", "tables", "is_sealed"] {
            let stored = Stored { home: &home, id, table: "undo", column };
            let whole = stored.read();
            for seed in seeds() {
                stored.write(&if column == "is_sealed" { vec![whole[0] ^ 1] } else { damaged(&whole, seed) });
                let error = undo(&db, id).await.expect_err(column);
                assert!(
                    error.code() == ErrorCode::Config && error.message().contains("damaged"),
                    "{column}, {seed}: {error}"
                );
            }
            stored.write(&whole);
        }
        assert_eq!(shop.digest(), after);
        undo(&db, id).await.unwrap();
        assert_eq!(shop.digest(), before);
    }
}

/// Damage to what is only shown may go unnoticed. The write then does just what it would have done.
async fn a_damaged_record_never_changes_other_rows(engine: Engine) {
    let (shop, home) = (family(engine), Fresh::empty(Engine::Sqlite));
    let (db, before) = (open_with(&shop, &home, "").await, shop.digest());
    let (query, mut refused) = ("UPDATE parents SET name = 'old' WHERE id = 7", 0);
    let first = approved(&db, query).await.unwrap();
    let after = shop.digest();
    undo(&db, &first.id).await.unwrap();
    let parked = ["state", "summary", "question", "parked", "provenance"].map(|column| (column, true));
    let applied = ["state", "summary", "samples", "provenance"].map(|column| (column, false));
    for ((column, is_parked), seed) in
        parked.into_iter().chain(applied).flat_map(|case| seeds().map(move |seed| (case, seed)))
    {
        let preview = db.preview(query, &[]).await.unwrap();
        let id = &preview.id().to_owned();
        db.park(&preview).await.unwrap();
        let approve = async || db.execute(db.recall(id).await?, ana()).await.map(drop);
        if !is_parked {
            approve().await.unwrap();
        }
        let stored = Stored { home: &home, id, table: "writes", column };
        let whole = stored.read();
        stored.write(&damaged(&whole, seed));
        let listed = db.ledger().list(&LedgerFilter { limit: Some(1), ..LedgerFilter::default() }).await;
        assert!(listed.is_ok() || listed.is_err_and(|error| error.message().contains("damaged")), "{column}, {seed}");
        let ended = if is_parked { approve().await } else { undo(&db, id).await };
        assert_eq!(shop.digest(), if ended.is_ok() == is_parked { after } else { before }, "{column}, {seed}");
        refused += u64::from(ended.is_err());
        shop.execute("UPDATE parents SET name = 'new' WHERE id = 7");
        home.execute("DELETE FROM sandal_ledger_writes");
    }
    assert!(refused > seeds().end * 9 / 2, "only {refused} were noticed");
}
