//! A ledger with one waiting and one applied write, into whose records any text is put.

use rusqlite::Connection;
use sandal_adapters::{Approval, Database, Ledger, LedgerFilter, Options, Policy, Preview, Result, connect_with};
use tempfile::TempDir;
use tokio::runtime::Runtime;

const COLUMNS: [&str; 9] =
    ["state", "summary", "question", "samples", "provenance", "parked", "created", "expires", "running_until"];

const WAITING: &str = "DELETE FROM users WHERE id = 2";

struct Shop {
    database: Database,
    waiting: String,
    applied: String,
    records: Connection,
    runtime: Runtime,
    _folder: TempDir,
}

thread_local! {
    static SHOP: Shop = Shop::new();
}

impl Shop {
    fn new() -> Self {
        let (folder, runtime) = (tempfile::tempdir().unwrap(), Runtime::new().unwrap());
        let [shop, ledger] = ["shop.db", "ledger.db"].map(|name| folder.path().join(name).display().to_string());
        let users = "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
                     INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c')";
        Connection::open(&shop).unwrap().execute_batch(users).unwrap();
        let open = async {
            let options = Options { ledger: Some(Ledger::at(&ledger)?), ..Options::default() };
            let database = connect_with(&shop, Policy::read_write(), options).await?;
            let update = database.preview("UPDATE users SET name = 'z' WHERE id = 1", &[]).await?;
            let applied = database.execute(update, Approval::by("approver")).await?.id;
            let delete = database.preview(WAITING, &[]).await?;
            database.park(&delete).await?;
            Result::<_>::Ok((database, delete.id().to_owned(), applied))
        };
        let (database, waiting, applied) = runtime.block_on(open).unwrap();
        let records = Connection::open(&ledger).unwrap();
        let copy = "PRAGMA synchronous = OFF; CREATE TEMP TABLE whole AS SELECT * FROM sandal_ledger_writes";
        records.execute_batch(copy).unwrap();
        Self { database, waiting, applied, records, runtime, _folder: folder }
    }

    async fn read(&self) {
        let show = |entry| assert!(serde_json::to_string(&entry).is_ok());
        let listed = self.database.ledger().list(&LedgerFilter::default()).await;
        explained(listed).into_iter().flatten().for_each(show);
        if let Some(preview) = explained(self.database.recall(&self.waiting).await) {
            assert_eq!(preview.query(), WAITING);
            changes_one_row(&preview);
        }
        if let Some(preview) = explained(self.database.undo(&self.applied).await) {
            changes_one_row(&preview);
        }
    }
}

fn explained<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.message().is_empty(), "an error without a message")).ok()
}

fn changes_one_row(preview: &Preview) {
    assert_eq!(preview.affected, Some(1), "{preview}");
}

pub fn hold(column: &str, value: &str) {
    // An audit file that the fuzzer made up would be written to.
    if !COLUMNS.contains(&column) || column == "provenance" && !value.ends_with(r#","audit_file":null}"#) {
        return;
    }
    SHOP.with(|shop| {
        let restore = "DELETE FROM sandal_ledger_writes; INSERT INTO sandal_ledger_writes SELECT * FROM whole";
        shop.records.execute_batch(restore).unwrap();
        shop.records.execute(&format!("UPDATE sandal_ledger_writes SET {column} = ?1"), [value]).unwrap();
        shop.runtime.block_on(shop.read());
    });
}
