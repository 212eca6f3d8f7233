//! Guarded reads beside each bare driver in one run, also under masks and tenancy, and
//! the memory that a huge table or value takes.
//!
//! `cargo bench --workspace --bench reads [-- ENGINE…]`. `SANDAL_BENCH_ROWS` sets the size of the huge table.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use bson::{Document, doc};
use futures_util::TryStreamExt;
use mysql_async::prelude::Queryable;
use sandal_adapters::{Context, Database, Policy, connect};
use sandal_tests::{Database as Fresh, Engine};

const ENGINES: [Engine; 4] = [Engine::Postgres, Engine::Mysql, Engine::Sqlite, Engine::Mongodb];

/// Makes this program measure the memory of one query instead, since a peak belongs to a whole process.
const MEASURE: &str = "SANDAL_BENCH_MEASURE";

/// A driver on one connection, as an application would use it without a guard.
enum Bare {
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
    Sqlite(rusqlite::Connection),
    Mongodb(mongodb::Database),
}

impl Bare {
    async fn connect(engine: Engine, url: &str) -> Self {
        match engine {
            Engine::Postgres => {
                let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
                tokio::spawn(connection);
                Self::Postgres(client)
            }
            Engine::Mysql => {
                Self::Mysql(mysql_async::Conn::from_url(format!("{url}?prefer_socket=false")).await.unwrap())
            }
            Engine::Sqlite => Self::Sqlite(rusqlite::Connection::open(url).unwrap()),
            _ => {
                let client = mongodb::Client::with_uri_str(url).await.unwrap();
                Self::Mongodb(client.default_database().unwrap())
            }
        }
    }

    async fn read(&mut self, read: &Read) -> usize {
        match self {
            Self::Postgres(client) => {
                let params: Vec<_> = read.bound.iter().map(|id| id as _).collect();
                black_box(client.query(&read.by_hand, &params).await.unwrap()).len()
            }
            Self::Mysql(conn) => {
                let params = read.bound.map_or(mysql_async::Params::Empty, |id| (id,).into());
                black_box(conn.exec::<mysql_async::Row, _, _>(read.by_hand.as_str(), params).await.unwrap()).len()
            }
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare(&read.by_hand).unwrap();
                let width = statement.column_count();
                let values = |row: &rusqlite::Row<'_>| (0..width).map(|index| row.get(index)).collect();
                let rows = statement.query_map(rusqlite::params_from_iter(read.bound), values).unwrap();
                black_box(rows.collect::<Result<Vec<Vec<rusqlite::types::Value>>, _>>().unwrap()).len()
            }
            Self::Mongodb(database) => {
                let collection = database.collection::<Document>(read.collection);
                let cursor = collection.find(read.filter.clone()).limit(1000).await.unwrap();
                black_box(cursor.try_collect::<Vec<_>>().await.unwrap()).len()
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// One row, by a text that does not repeat, as a model writes it.
    Point,
    /// One row, by the same text with a parameter, for which MySQL's driver reuses its prepared statement.
    BoundPoint,
    ThousandRows,
    /// The same under masks and a tenant's filter, which the bare driver is given by hand.
    MaskedRows,
    /// One of a tenant's rows in a huge table, which is quick only by its index.
    TenantPoint,
}

/// One read, as Sandal and the SQL drivers take it, and as MongoDB's driver does.
struct Read {
    text: String,
    /// What the bare driver runs in its place.
    by_hand: String,
    bound: Option<i32>,
    collection: &'static str,
    filter: Document,
}

impl Read {
    fn new(engine: Engine, shape: Shape, id: i32) -> Self {
        let email = format!("user{id}@example.test");
        let text = match (shape, engine) {
            (Shape::ThousandRows, Engine::Mongodb) => format!("db.users.find({{n: {{$gte: {id}}}}}).limit(1000)"),
            (Shape::MaskedRows, Engine::Mongodb) => format!("db.members.find({{_id: {{$gte: {id}}}}}).limit(1000)"),
            (Shape::TenantPoint, Engine::Mongodb) => format!("db.members.find({{_id: {}}})", id * 2),
            (_, Engine::Mongodb) => format!("db.users.find({{email: '{email}'}})"),
            (Shape::ThousandRows, _) => format!("SELECT * FROM users WHERE id >= {id} LIMIT 1000"),
            (Shape::MaskedRows, _) => format!("SELECT * FROM members WHERE id >= {id} ORDER BY id LIMIT 1000"),
            (Shape::TenantPoint, _) => format!("SELECT * FROM members WHERE id = {}", id * 2),
            (Shape::Point, _) => format!("SELECT * FROM users WHERE id = {id}"),
            (Shape::BoundPoint, Engine::Postgres) => "SELECT * FROM users WHERE id = $1".to_owned(),
            (Shape::BoundPoint, _) => "SELECT * FROM users WHERE id = ?".to_owned(),
        };
        let (collection, filter) = match shape {
            Shape::ThousandRows => ("users", doc! { "n": { "$gte": id } }),
            Shape::MaskedRows => ("members", doc! { "_id": { "$gte": id }, "tenant_id": "0" }),
            Shape::TenantPoint => ("members", doc! { "_id": id * 2, "tenant_id": "0" }),
            Shape::Point | Shape::BoundPoint => ("users", doc! { "email": email }),
        };
        let by_hand = text.replace("members WHERE", "members WHERE tenant_id = 0 AND");
        Self { text, by_hand, bound: (shape == Shape::BoundPoint).then_some(id), collection, filter }
    }
}

/// The median, and the tenth percentile, which other work on the machine disturbs less.
fn typical(mut times: Vec<f64>) -> [f64; 2] {
    times.sort_by(f64::total_cmp);
    [times[times.len() / 2], times[times.len() / 10]]
}

/// The two sides take turns, so that a busy machine slows both.
async fn compare(engine: Engine, db: &Database, bare: &mut Bare, shape: Shape, rounds: i32) {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let read = Read::new(engine, shape, round % 1000 + 1);
        let params: Vec<_> = read.bound.into_iter().map(Into::into).collect();
        for guarded in [round % 2 == 0, round % 2 != 0] {
            let started = Instant::now();
            let found = match guarded {
                true => black_box(db.query(&read.text, &params).await.unwrap()).len(),
                false => bare.read(&read).await,
            };
            if guarded { &mut ours } else { &mut theirs }.push(started.elapsed().as_secs_f64() * 1e6);
            assert_eq!(found, if matches!(shape, Shape::ThousandRows | Shape::MaskedRows) { 1000 } else { 1 });
        }
    }
    print!("{:<9} {:<13}", engine.name(), format!("{shape:?}"));
    for ((label, ours), bare) in ["median", "p10"].into_iter().zip(typical(ours)).zip(typical(theirs)) {
        print!("  {label}: sandal {ours:>7.1} µs, bare {bare:>7.1} µs, ratio {:.2}", ours / bare);
    }
    println!();
}

/// A pipeline that gives the numbers below `rows` as `n`, to the nearest thousand above.
fn numbers(rows: usize) -> Vec<Document> {
    vec![
        doc! { "$limit": 1 },
        doc! { "$project": { "_id": 0, "from": { "$range": [0, rows as i32, 1000] } } },
        doc! { "$unwind": "$from" },
        doc! { "$project": { "n": { "$range": ["$from", { "$add": ["$from", 1000] }] } } },
        doc! { "$unwind": "$n" },
    ]
}

/// Half the members are of tenant 0.
fn add_members(fresh: &Fresh, rows: usize) {
    if fresh.engine() == Engine::Mongodb {
        let text = |before: &str| doc! { "$concat": [before, { "$toString": "$n" }] };
        let member = doc! {
            "_id": "$n", "tenant_id": { "$toString": { "$mod": ["$n", 2] } }, "email": text("member@example.test."),
            "phone": text("+1555"), "status": "active", "age": { "$mod": ["$n", 90] },
        };
        let pipeline = [numbers(rows), vec![doc! { "$project": member }, doc! { "$out": "members" }]].concat();
        fresh.command(doc! { "aggregate": "users", "pipeline": pipeline, "cursor": {} }).unwrap();
        return;
    }
    let id = "(a.id - 1) * 10000 + (b.id - 1) * 10 + c.id";
    fresh.execute(&format!(
        "CREATE TABLE members (id int PRIMARY KEY, tenant_id int, email varchar(80), phone varchar(40), status varchar(16), age int);
         INSERT INTO members SELECT {id}, c.id % 2, b.email, b.name, b.status, b.age FROM users a, users b, users c
         WHERE a.id <= {} AND b.id <= 1000 AND c.id <= 10 ORDER BY 1; ANALYZE {} members",
        rows.div_ceil(10_000),
        if fresh.engine() == Engine::Mysql { "TABLE" } else { "" }
    ));
}

/// One column of six becomes a token, and one is hidden.
async fn protected(fresh: &Fresh, bare: &mut Bare, rounds: i32, rows: usize) {
    add_members(fresh, rows);
    let rules =
        "tenancy.column = 'tenant_id'\naccess.masks = { 'members.email' = 'token', 'members.phone' = 'hidden' }";
    let db = connect(&plain_url(fresh), Policy::from_toml(rules).unwrap()).await.unwrap();
    let db = db.with_context(Context { tenant: Some("0".into()), ..Context::default() });
    compare(fresh.engine(), &db, bare, Shape::MaskedRows, rounds / 10).await;
    compare(fresh.engine(), &db, bare, Shape::TenantPoint, rounds).await;
    db.close().await;
}

/// Both sides go without TLS.
fn plain_url(fresh: &Fresh) -> String {
    match fresh.engine() {
        Engine::Postgres => format!("{}?sslmode=disable", fresh.url()),
        Engine::Mysql => format!("{}?ssl-mode=DISABLED", fresh.url()),
        _ => fresh.url().to_owned(),
    }
}

fn peak_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
}

async fn measure(job: &str) {
    let [url, warm, query] = job.split('\n').collect::<Vec<_>>()[..] else { panic!("a job has three lines") };
    let db = connect(url, Policy::default()).await.unwrap();
    db.query(warm, &[]).await.unwrap();
    let before = peak_kib();
    let rows = db.query(query, &[]).await.unwrap();
    assert!(rows.truncated());
    println!("{} rows kept, peak memory up {:.1} MiB", rows.len(), peak_kib().saturating_sub(before) as f64 / 1024.0);
}

/// Makes the tables `huge` and `large`, and gives the megabytes of the one value in `large`.
fn fill(fresh: &Fresh, rows: usize) -> usize {
    let thousands = rows.div_ceil(1000);
    let huge = format!(
        "huge AS SELECT a.id FROM users a, orders b, products c WHERE a.id <= 1000 AND b.id <= {} AND c.id <= 10",
        thousands.div_ceil(10)
    );
    match fresh.engine() {
        Engine::Postgres => {
            fresh.execute(&format!("CREATE UNLOGGED TABLE {huge}; CREATE TABLE large AS SELECT repeat('x', 100000000)"))
        }
        Engine::Sqlite => {
            fresh.execute(&format!("CREATE TABLE {huge}; CREATE TABLE large AS SELECT zeroblob(100000000)"))
        }
        // The server sends no value above 64 MiB by default, and a document holds 16.
        Engine::Mysql => {
            let huge = huge.replacen(" AS ", " ENGINE = MyISAM AS ", 1);
            fresh.execute(&format!("CREATE TABLE {huge}; CREATE VIEW large AS SELECT repeat('x', 60000000) AS v"));
            return 60;
        }
        _ => {
            let pipeline = [numbers(rows), vec![doc! { "$out": "huge" }]].concat();
            fresh.command(doc! { "aggregate": "users", "pipeline": pipeline, "cursor": {} }).unwrap();
            fresh.command(doc! { "insert": "large", "documents": [{ "v": "x".repeat(15_000_000) }] }).unwrap();
            return 15;
        }
    }
    100
}

fn memory(fresh: &Fresh, rows: usize) {
    let megabytes = fill(fresh, rows);
    let all = |table: &str| match fresh.engine() {
        Engine::Mongodb => format!("db.{table}.find()"),
        _ => format!("SELECT * FROM {table}"),
    };
    for (table, what) in [("huge", format!("a table of {rows} rows")), ("large", format!("a value of {megabytes} MB"))]
    {
        let job = [plain_url(fresh), all("products"), all(table)].join("\n");
        let output = Command::new(std::env::current_exe().unwrap()).env(MEASURE, job).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        print!("{:<9} {what}: {}", fresh.engine().name(), String::from_utf8_lossy(&output.stdout));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if let Ok(job) = std::env::var(MEASURE) {
        return measure(&job).await;
    }
    // Without `--bench`, as under `cargo test`, a short form runs.
    let (flags, named): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    let (rounds, huge) = if flags.iter().any(|flag| flag == "--bench") { (3000, 10_000_000) } else { (100, 10_000) };
    let huge = std::env::var("SANDAL_BENCH_ROWS").map_or(huge, |rows| rows.parse().unwrap());
    for engine in
        ENGINES.into_iter().filter(|engine| named.is_empty() || named.iter().any(|name| name == engine.name()))
    {
        let fresh = Fresh::shop(engine);
        let db = connect(&plain_url(&fresh), Policy::default()).await.unwrap();
        let mut bare = Bare::connect(engine, fresh.url()).await;
        compare(engine, &db, &mut bare, Shape::Point, rounds).await;
        if engine != Engine::Mongodb {
            compare(engine, &db, &mut bare, Shape::BoundPoint, rounds).await;
        }
        compare(engine, &db, &mut bare, Shape::ThousandRows, rounds / 10).await;
        db.close().await;
        protected(&fresh, &mut bare, rounds, huge).await;
        memory(&fresh, huge);
    }
}
