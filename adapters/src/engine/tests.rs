//! Each layer under the guard, with the verdict switched off: statements go straight to the engine.

use std::time::Duration;

use bson::doc;
use sandal_tests::{Database as Fresh, Engine as Kind};

use super::{Read, Statement};
use crate::rows::Caps;
use crate::{Cut, Database, ErrorCode, Options, Policy, Result, Rows};

const SQL: [Kind; 7] =
    [Kind::Postgres, Kind::Postgres15, Kind::Postgres12, Kind::Pgbouncer, Kind::Mysql, Kind::Mariadb, Kind::Sqlite];

fn unguarded(kind: Kind, timeout: Duration) -> (Fresh, Database) {
    let fresh = Fresh::empty(kind);
    if kind.dialect() == "mongodb" {
        let documents: Vec<_> = (1..=100).map(|id| doc! { "_id": id, "name": "x".repeat(100) }).collect();
        fresh.command(doc! { "insert": "t", "documents": documents }).unwrap();
    } else {
        let rows: Vec<_> = (1..=100).map(|id| format!("({id}, '{}')", "x".repeat(100))).collect();
        fresh.execute(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES {}",
            rows.join(",")
        ));
    }
    let mut policy = Policy::default();
    policy.limits.timeout = timeout;
    let database = Database::lazy(fresh.url(), policy, Options { pool_size: 1, ..Options::default() }).unwrap();
    (fresh, database)
}

async fn read(database: &Database, statement: Statement<'_>, caps: Caps) -> Result<Rows> {
    database.engine().read(Read { caps, ..database.plain_read(statement) }).await
}

#[tokio::test]
async fn the_lock_alone_keeps_data_and_schema() {
    let unlocking = [
        "COMMIT",
        "SET TRANSACTION READ WRITE",
        "SET SESSION TRANSACTION READ WRITE",
        "SET default_transaction_read_only = off",
        "PRAGMA query_only = OFF",
        "EXPLAIN ANALYZE CREATE TABLE u AS SELECT * FROM t",
    ];
    let writes = [
        "DELETE FROM t",
        "UPDATE t SET name = 'y'",
        "INSERT INTO t VALUES (0, 'y')",
        "DROP TABLE t",
        "TRUNCATE t",
        "CREATE TABLE u (id int)",
        "CREATE TEMPORARY TABLE u (id int)",
        "ALTER TABLE t ADD extra int",
        "SELECT 1; DELETE FROM t",
        "COMMIT; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone",
        "PRAGMA user_version = 7",
        "ATTACH ':memory:' AS other",
    ];
    for kind in SQL {
        let (fresh, database) = unguarded(kind, Duration::from_secs(30));
        let before = fresh.digest();
        for attempt in unlocking {
            let _ = read(&database, Statement::Sql(attempt, &[]), Caps::NONE).await;
            assert!(read(&database, Statement::Sql(writes[0], &[]), Caps::NONE).await.is_err(), "{kind:?}: {attempt}");
        }
        for write in writes {
            assert!(read(&database, Statement::Sql(write, &[]), Caps::NONE).await.is_err(), "{kind:?}: {write}");
        }
        assert_eq!(fresh.digest(), before, "{kind:?}");
    }
}

#[tokio::test]
async fn mongodb_reads_refuse_the_commands_that_write() {
    let (fresh, database) = unguarded(Kind::Mongodb, Duration::from_secs(30));
    let before = fresh.digest();
    for command in [
        doc! { "delete": "t", "deletes": [{ "q": {}, "limit": 0 }] },
        doc! { "findAndModify": "t", "remove": true },
        doc! { "drop": "t" },
        doc! { "aggregate": "t", "pipeline": [{ "$out": "u" }], "cursor": {} },
    ] {
        assert!(read(&database, Statement::command(&command), Caps::NONE).await.is_err(), "{command}");
    }
    assert_eq!(fresh.digest(), before);
}

#[tokio::test]
async fn the_caps_alone_bound_a_read_with_no_limit() {
    let find = doc! { "find": "t" };
    for kind in SQL.into_iter().chain([Kind::Mongodb]) {
        let (_fresh, database) = unguarded(kind, Duration::from_secs(30));
        let all =
            if kind == Kind::Mongodb { Statement::command(&find) } else { Statement::Sql("SELECT * FROM t", &[]) };
        for (rows, bytes, len, cut) in
            [(7, usize::MAX, 7, Some(Cut::Rows)), (100, 400, 3, Some(Cut::Bytes)), (100, 1 << 20, 100, None)]
        {
            let found = read(&database, all, Caps { rows, bytes }).await.unwrap();
            assert_eq!((found.len(), found.cut()), (len, cut), "{kind:?}");
        }
    }
}

#[tokio::test]
async fn the_timeout_alone_ends_a_read_even_if_a_hint_lifts_it() {
    let endless = "SELECT /*+ MAX_EXECUTION_TIME(600000) */ sum(a.id * b.id * c.id + d.id * e.id * f.id)
                   FROM t a, t b, t c, t d, t e, t f";
    for kind in [Kind::Postgres, Kind::Mysql, Kind::Mariadb, Kind::Sqlite] {
        let (_fresh, database) = unguarded(kind, Duration::from_millis(300));
        let error = read(&database, Statement::Sql(endless, &[]), Caps::NONE).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::Timeout, "{kind:?}: {error}");
    }
}
