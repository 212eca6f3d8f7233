//! Many callers at once. `SANDAL_LOAD_SECONDS=60` runs the full minute, and then also checks memory.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use sandal_adapters::{Database, Intent, Options, connect_with};

use crate::support::*;

on!([Postgres, Pgbouncer, Mysql, Sqlite, MongodbReplicaSet]: sixty_four_callers_get_their_own_answers);
on!(four: one_database_serves_runtimes_that_come_and_go);

static NEXT_NOTE: AtomicU32 = AtomicU32::new(1);

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
}

fn connections(fresh: &Fresh) -> Option<u64> {
    let others = match fresh.engine() {
        Engine::Postgres => {
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sandal'"
        }
        Engine::Mysql => {
            "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        }
        _ => return None,
    };
    Some(fresh.count(others))
}

/// Reads its own row, adds a note now and then, and gives the number of times that it did.
async fn caller(db: Database, engine: Engine, id: i32, until: Instant) -> u64 {
    let mut notes = 0;
    for round in 0.. {
        let rows = db.query(one_parent(engine), &[id.into()]).await.unwrap();
        assert!(json(&rows.rows).to_string().contains(&format!("\"hidden-{id}\"")));
        if id % 8 == 0 && round % 10 == 0 {
            let sql = format!("INSERT INTO notes VALUES ({}, {id})", NEXT_NOTE.fetch_add(1, Ordering::Relaxed));
            let answer = db.run(pick(engine, &sql, "db.notes.insertOne({})"), &[], Intent::Execute(ana())).await;
            assert_eq!((answer.error.map(|error| error.to_string()), answer.affected), (None, Some(1)));
            notes += 1;
        }
        if Instant::now() > until {
            break;
        }
        tokio::task::yield_now().await;
    }
    notes
}

async fn sixty_four_callers_get_their_own_answers(engine: Engine) {
    let seconds = std::env::var("SANDAL_LOAD_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let (fresh, half) = (family(engine), Duration::from_secs(seconds.unwrap_or(1)) / 2);
    fresh.execute(pick(engine, "DELETE FROM notes", r#"{"create": "notes"}"#));
    let rules = policy("mode = 'read-write'\n[limits]\nlock_timeout = '25s'");
    let db = connect_with(fresh.url(), rules, Options { pool_size: 6, ..Options::default() }).await.unwrap();
    let (mut written, mut memory) = (0, Vec::new());
    for _ in 0..2 {
        let until = Instant::now() + half;
        let callers: tokio::task::JoinSet<_> = (1..=64).map(|id| caller(db.clone(), engine, id, until)).collect();
        written += callers.join_all().await.into_iter().sum::<u64>();
        memory.push(resident_kib());
        eventually("the pool is within its size", || connections(&fresh).is_none_or(|open| open <= 6)).await;
    }
    assert_eq!(fresh.count(pick(engine, "SELECT count(*) FROM notes", r#"{"count": "notes"}"#)), written);
    // Other tests share this process's memory, so only a run of this one alone can judge it.
    assert!(seconds.is_none() || memory[1] < memory[0] + 8 * 1024, "{memory:?} KiB");
    db.close().await;
    eventually("every connection is closed", || connections(&fresh).is_none_or(|open| open == 0)).await;
}

async fn one_database_serves_runtimes_that_come_and_go(engine: Engine) {
    let fresh = family(engine);
    let db = connect_with(fresh.url(), policy(""), Options { pool_size: 2, ..Options::default() }).await.unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..2 {
                    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                    assert_eq!(runtime.block_on(db.query(one_parent(engine), &[7.into()])).unwrap().len(), 1);
                }
            });
        }
    });
    assert_eq!(db.query(one_parent(engine), &[7.into()]).await.unwrap().len(), 1);
}
