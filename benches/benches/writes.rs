//! An undoable 1,000-row update and delete beside the bare statement, and the memory that a huge write takes.
//!
//! `cargo bench --workspace --bench writes [-- ENGINE…]`. `SANDAL_BENCH_ROWS` sets the size of the huge write.

use std::process::Command;
use std::time::{Duration, Instant};

use sandal_adapters::{Approval, Database, Ledger, Options, Policy, connect_with};
use sandal_tests::{Database as Fresh, Engine};

/// The allocator of the command, the server and both bindings.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ENGINES: [Engine; 5] =
    [Engine::Postgres, Engine::Mysql, Engine::Mariadb, Engine::Sqlite, Engine::MongodbReplicaSet];

const ROWS: u64 = 1000;

/// Makes this program measure the memory of one write instead, since a peak belongs to a whole process.
const MEASURE: &str = "SANDAL_BENCH_MEASURE";

fn is_mongodb(fresh: &Fresh) -> bool {
    fresh.engine().dialect() == "mongodb"
}

/// Orders with the ids from 0, a secondary index, and a few columns of the usual kinds.
fn fill(fresh: &Fresh, rows: u64) {
    if is_mongodb(fresh) {
        fresh.command(bson::doc! { "createIndexes": "orders", "indexes": [{ "key": { "customer": 1 }, "name": "by_customer" }] }).unwrap();
    } else {
        fresh.execute(
            "CREATE TABLE orders (id integer PRIMARY KEY, customer integer, status varchar(10), total decimal(10, 2), note varchar(80));
             CREATE INDEX by_customer ON orders (customer)",
        );
    }
    for first in (0..rows).step_by(5000) {
        let ids = (first..rows.min(first + 5000)).map(|id| (id, id * 7919 % 5000));
        if is_mongodb(fresh) {
            let order = |(id, customer): (u64, u64)| {
                bson::doc! { "_id": id as i32, "customer": customer as i32, "status": "paid", "total": 19.99, "note": format!("Leave parcel {id} at the door") }
            };
            fresh.command(bson::doc! { "insert": "orders", "documents": ids.map(order).collect::<Vec<_>>() }).unwrap();
        } else {
            let rows: Vec<_> = ids
                .map(|(id, customer)| format!("({id}, {customer}, 'paid', 19.99, 'Leave parcel {id} at the door')"))
                .collect();
            fresh.execute(&format!("INSERT INTO orders VALUES {}", rows.join(", ")));
        }
    }
    match fresh.engine().dialect() {
        "postgres" => fresh.execute("VACUUM ANALYZE orders"),
        // The tests' connection does not wait for the disk, and Sandal's does.
        "sqlite" => fresh.execute("PRAGMA synchronous = FULL"),
        _ => {}
    }
}

/// A write of the rows from `first` to just before `end`. On MongoDB it is a command, which both sides take.
fn statement(fresh: &Fresh, verb: &str, first: u64, end: u64) -> String {
    let (sql, filter) =
        (format!("WHERE id >= {first} AND id < {end}"), format!(r#"{{"_id": {{"$gte": {first}, "$lt": {end}}}}}"#));
    match (verb, is_mongodb(fresh)) {
        ("update", false) => format!("UPDATE orders SET total = total + 1, status = 'sent' {sql}"),
        (_, false) => format!("DELETE FROM orders {sql}"),
        ("update", true) => format!(
            r#"{{"update": "orders", "updates": [{{"q": {filter}, "u": {{"$inc": {{"total": 1}}, "$set": {{"status": "sent"}}}}, "multi": true}}]}}"#
        ),
        (_, true) => format!(r#"{{"delete": "orders", "deletes": [{{"q": {filter}, "limit": 0}}]}}"#),
    }
}

async fn open(url: &str, ledger: Option<Ledger>) -> Database {
    let policy = Policy::from_toml("mode = 'read-write'\n[limits]\ntimeout = '10m'").unwrap();
    // The bare driver has no TLS.
    let url = match url.split(':').next() {
        Some("postgres" | "postgresql") => format!("{url}?sslmode=disable"),
        Some("mysql") => format!("{url}?ssl-mode=DISABLED"),
        _ => url.to_owned(),
    };
    connect_with(&url, policy, Options { ledger, ..Options::default() }).await.unwrap()
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

/// Each round takes fresh rows, first for the bare statement and then for each ledger.
async fn compare(engine: Engine, rounds: u64) {
    let (fresh, folder) = (Fresh::empty(engine), tempfile::tempdir().unwrap());
    fill(&fresh, (3 * rounds + 1) * ROWS);
    let file = Ledger::at(folder.path().join("ledger.db").to_str().unwrap()).unwrap();
    let guarded = [("memory", open(fresh.url(), None).await), ("a file", open(fresh.url(), Some(file)).await)];
    for verb in ["update", "delete"] {
        let (mut bare, mut previews, mut executions) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        let mut statements = (0..).map(|part| statement(&fresh, verb, part * ROWS, (part + 1) * ROWS));
        for _ in 0..rounds {
            let (text, started) = (statements.next().unwrap(), Instant::now());
            fresh.execute(&text);
            bare.push(started.elapsed());
            for ((_, db), times) in guarded.iter().zip(&mut executions) {
                let (text, started) = (statements.next().unwrap(), Instant::now());
                let preview = db.preview(&text, &[]).await.unwrap();
                previews.push(started.elapsed());
                let started = Instant::now();
                let outcome = db.execute(preview, Approval::by("bench")).await.unwrap();
                times.push(started.elapsed());
                assert!(outcome.undoable && outcome.affected == Some(ROWS));
            }
        }
        let (bare, name) = (median(bare), engine.name());
        println!("{name}, {verb} of {ROWS} rows: bare {bare:.2} ms, preview {:.2} ms", median(previews));
        for ((ledger, _), times) in guarded.iter().zip(executions) {
            let time = median(times);
            println!(
                "{name}, {verb} of {ROWS} rows: executed with its ledger in {ledger} {time:.2} ms, {:.2} times bare",
                time / bare
            );
        }
    }
}

fn peak_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
}

async fn measure(job: &str) {
    let [url, warm, query] = job.split('\n').collect::<Vec<_>>()[..] else { panic!("a job has three lines") };
    let db = open(url, None).await;
    let run = async |query| db.execute(db.preview(query, &[]).await.unwrap(), Approval::by("bench")).await.unwrap();
    run(warm).await;
    let before = peak_kib();
    let rows = run(query).await.affected.unwrap();
    println!("{rows} rows updated, peak memory up {:.1} MiB", peak_kib().saturating_sub(before) as f64 / 1024.0);
}

fn memory(engine: Engine, rows: u64) {
    // MongoDB cannot hold so many documents in one transaction.
    let fresh = Fresh::empty(if engine == Engine::MongodbReplicaSet { Engine::Mongodb } else { engine });
    fill(&fresh, rows + 1);
    let job =
        [fresh.url().to_owned(), statement(&fresh, "update", 0, 1), statement(&fresh, "update", 0, rows)].join("\n");
    let output = Command::new(std::env::current_exe().unwrap()).env(MEASURE, job).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    print!("{}, {}", fresh.engine().name(), String::from_utf8_lossy(&output.stdout));
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if let Ok(job) = std::env::var(MEASURE) {
        return measure(&job).await;
    }
    // Without `--bench`, as under `cargo test`, a short form runs.
    let (flags, named): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    let (rounds, huge) = if flags.iter().any(|flag| flag == "--bench") { (41, 1_000_000) } else { (3, 10_000) };
    let huge = std::env::var("SANDAL_BENCH_ROWS").map_or(huge, |rows| rows.parse().unwrap());
    for engine in
        ENGINES.into_iter().filter(|engine| named.is_empty() || named.iter().any(|name| name == engine.name()))
    {
        compare(engine, rounds).await;
        memory(engine, huge);
    }
}
