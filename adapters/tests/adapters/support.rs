//! A small family of tables that every engine can hold, and ways to watch a server.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bson::doc;
use sandal_adapters::{Approval, Audit, Database, Options, Policy, TableRows, connect_with};
pub use sandal_tests::{Database as Fresh, Engine};
use serde_json::Value as Json;

/// 100 parents, each with two children, each with a toy; and a note on each of the first ten parents.
pub fn family(engine: Engine) -> Fresh {
    with_family(Fresh::empty(engine))
}

pub fn with_family(fresh: Fresh) -> Fresh {
    if is_mongodb(fresh.engine()) {
        let parents: Vec<_> =
            (1..=100).map(|id| doc! { "_id": id, "name": "new", "secret": format!("hidden-{id}") }).collect();
        fresh.command(doc! { "insert": "parents", "documents": parents }).unwrap();
        return fresh;
    }
    let parents: Vec<_> = (1..=100).map(|id| format!("({id}, 'new', 'hidden-{id}')")).collect();
    fresh.execute(&format!(
        "CREATE TABLE parents (id integer PRIMARY KEY, name varchar(20) NOT NULL, secret varchar(20) UNIQUE);
         CREATE TABLE children (id integer PRIMARY KEY, parent_id integer,
             FOREIGN KEY (parent_id) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE toys (id integer PRIMARY KEY, child_id integer,
             FOREIGN KEY (child_id) REFERENCES children (id) ON DELETE CASCADE);
         CREATE TABLE notes (id integer PRIMARY KEY, parent_id integer,
             FOREIGN KEY (parent_id) REFERENCES parents (id) ON DELETE SET NULL);
         INSERT INTO parents VALUES {};
         INSERT INTO children SELECT id, id FROM parents UNION ALL SELECT id + 100, id FROM parents;
         INSERT INTO toys SELECT id, id FROM children;
         INSERT INTO notes SELECT id, id FROM parents WHERE id <= 10",
        parents.join(", ")
    ));
    fresh
}

pub fn is_mongodb(engine: Engine) -> bool {
    engine.dialect() == "mongodb"
}

/// Whichever of two spellings the engine takes.
pub fn pick<'a>(engine: Engine, sql: &'a str, mongodb: &'a str) -> &'a str {
    if is_mongodb(engine) { mongodb } else { sql }
}

pub fn delete_first_five(engine: Engine) -> &'static str {
    pick(engine, "DELETE FROM parents WHERE id <= 5", "db.parents.deleteMany({_id: {$lte: 5}})")
}

pub fn one_parent(engine: Engine) -> &'static str {
    match engine.dialect() {
        "postgres" => "SELECT secret FROM parents WHERE id = $1",
        "mongodb" => r#"db.parents.find({_id: {"$param": 0}}, {secret: 1, _id: 0})"#,
        _ => "SELECT secret FROM parents WHERE id = ?",
    }
}

pub fn endless_read(engine: Engine) -> &'static str {
    let sql = "SELECT sum(a.id * b.id * c.id + d.id * e.id * f.id) FROM parents a, parents b, parents c, parents d, parents e, parents f";
    let mongodb = "db.parents.aggregate([{$project: {r: {$range: [0, 20000]}}}, {$unwind: '$r'},
        {$project: {r: {$range: [0, 20000]}}}, {$unwind: '$r'}, {$count: 'n'}])";
    pick(engine, sql, mongodb)
}

pub fn add_parent(fresh: &Fresh, id: i32) {
    let sql = format!("INSERT INTO parents VALUES ({id}, 'new', NULL)");
    fresh.execute(pick(fresh.engine(), &sql, &format!(r#"{{"insert": "parents", "documents": [{{"_id": {id}}}]}}"#)));
}

pub fn parents(fresh: &Fresh) -> u64 {
    fresh.count(pick(fresh.engine(), "SELECT count(*) FROM parents", r#"{"count": "parents"}"#))
}

pub fn policy(toml: &str) -> Policy {
    Policy::from_toml(toml).unwrap()
}

/// Generous with locks, since the servers are busy with other tests.
pub async fn writable(fresh: &Fresh) -> Database {
    open(fresh, "mode = 'read-write'\n[limits]\nlock_timeout = '10s'").await
}

pub async fn open(fresh: &Fresh, toml: &str) -> Database {
    connect_with(fresh.url(), policy(toml), Options::default()).await.unwrap()
}

pub fn ana() -> Approval {
    Approval::by("ana")
}

pub fn json(value: &impl serde::Serialize) -> Json {
    serde_json::to_value(value).unwrap()
}

pub fn tables(rows: &[TableRows]) -> Vec<(&str, u64)> {
    let mut tables: Vec<_> = rows.iter().map(|table| (table.table.as_str(), table.rows)).collect();
    tables.sort_unstable();
    tables
}

/// Options whose audit records collect in the list.
pub fn recorded() -> (Options, Arc<Mutex<Vec<Json>>>) {
    let records = Arc::<Mutex<Vec<Json>>>::default();
    let sink = Arc::clone(&records);
    let audit = Audit::callback(move |record| {
        sink.lock().unwrap().push(json(record));
        Ok(())
    });
    (Options { audit: Some(audit), ..Options::default() }, records)
}

/// `url` with one more parameter.
pub fn with_parameter(url: &str, parameter: &str) -> String {
    format!("{url}{}{parameter}", if url.contains('?') { '&' } else { '?' })
}

/// The statements that others are running in this database.
pub fn running(fresh: &Fresh) -> u64 {
    match fresh.engine().dialect() {
        "postgres" => fresh.count(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
             AND state <> 'idle' AND backend_type = 'client backend'",
        ),
        "mysql" => fresh.count(
            "SELECT count(*) FROM information_schema.processlist
             WHERE db = DATABASE() AND id <> CONNECTION_ID() AND command <> 'Sleep'",
        ),
        "mongodb" => {
            let admin =
                sandal_tests::Plain::connect(fresh.engine(), &fresh.url().replace(fresh.name(), "admin")).unwrap();
            let reply =
                admin.command(doc! { "currentOp": 1, "active": true, "ns": format!("{}.parents", fresh.name()) });
            reply.unwrap()[0].get_array("inprog").unwrap().len() as u64
        }
        // A statement under way holds a lock on the file.
        _ => u64::from(fresh.try_execute("PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; ROLLBACK").is_err()),
    }
}

pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(15), "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The SQL that makes a trigger run one statement for each row, on an `event` such as `AFTER UPDATE`.
pub fn trigger(engine: Engine, name: &str, event: &str, table: &str, body: &str) -> String {
    match engine.dialect() {
        "postgres" => format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN coalesce(NEW, OLD); END$$;
             CREATE TRIGGER {name} {event} ON {table} FOR EACH ROW EXECUTE FUNCTION {name}()"
        ),
        _ => format!("CREATE TRIGGER {name} {event} ON {table} FOR EACH ROW BEGIN {body}; END"),
    }
}

/// Previews a write, and executes it with an approval that has its phrase.
pub async fn approved(db: &Database, query: &str) -> sandal_adapters::Result<sandal_adapters::Outcome> {
    let preview = db.preview(query, &[]).await?;
    let approval = ana().phrase(preview.phrase().unwrap_or(""));
    db.execute(preview, approval).await
}

/// Each change as its table, action, cause and rows.
pub fn summary(changes: &[sandal_adapters::Change]) -> Vec<String> {
    let line = |change: &sandal_adapters::Change| {
        format!("{} {} {:?} {}", change.table, change.action.as_str(), change.cause, change.rows)
    };
    let mut lines: Vec<_> = changes.iter().map(line).collect();
    lines.sort_unstable();
    lines
}

/// A database whose ledger is a file in `folder`.
pub async fn with_ledger(url: &str, policy: Policy, folder: &std::path::Path) -> Database {
    let ledger = sandal_adapters::Ledger::at(folder.join("ledger.db").to_str().unwrap()).unwrap();
    connect_with(url, policy, Options { ledger: Some(ledger), ..Options::default() }).await.unwrap()
}
