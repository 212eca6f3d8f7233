//! Exports give every row, a batch at a time, under every rule but the caps.

use sandal_adapters::{Database, ErrorCode, Options, Rows, connect_with};

use crate::support::*;

on!(sql: every_row_arrives_in_batches, an_abandoned_export_leaves_nothing_running);
on!([Postgres, Pgbouncer, Mysql, Mariadb]: a_row_may_be_larger_than_any_cap, a_late_failure_is_not_taken_for_the_end);
on!([Postgres]: an_export_has_the_types_of_a_read);

async fn batches(db: &Database, query: &str) -> Vec<Rows> {
    let (mut stream, mut batches) = (db.stream(query, &[]).await.unwrap(), Vec::new());
    while let Some(batch) = stream.next().await.unwrap() {
        batches.push(batch);
    }
    batches
}

async fn every_row_arrives_in_batches(engine: Engine) {
    let (fresh, (options, records)) = (family(engine), recorded());
    let db = connect_with(fresh.url(), policy("[limits]\nmax_bytes = 100"), options).await.unwrap();
    let query = "SELECT (a.id - 1) * 100 + b.id AS n FROM parents a, parents b ORDER BY 1";
    let all = batches(&db, query).await;
    assert!(all.len() > 2 && all.iter().all(|batch| !batch.truncated() && batch.columns()[0].name == "n"));
    assert!(all.iter().flat_map(Rows::iter).map(|row| row.get(0).unwrap().as_i64().unwrap()).eq(1..=10_000));
    assert_eq!(records.lock().unwrap().last().unwrap()["rows"], 10_000);
    assert_eq!(batches(&db, &format!("{query} LIMIT 1500")).await.iter().map(Rows::len).sum::<usize>(), 1500);
    assert_eq!(batches(&db, "SELECT id FROM parents WHERE id < 0").await[0].columns().len(), 1);
    assert_eq!(db.stream("DELETE FROM notes", &[]).await.unwrap_err().code(), ErrorCode::Blocked);
}

async fn an_abandoned_export_leaves_nothing_running(engine: Engine) {
    let fresh = family(engine);
    let db = connect_with(fresh.url(), policy(""), Options { pool_size: 1, ..Options::default() }).await.unwrap();
    let mut stream =
        db.stream("SELECT a.id FROM parents a, parents b, parents c, parents d, parents e", &[]).await.unwrap();
    assert!(!stream.next().await.unwrap().unwrap().is_empty());
    drop(stream);
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
    eventually("nothing runs", || running(&fresh) == 0).await;

    let mut forgotten = db.stream("SELECT a.id FROM parents a, parents b, parents c, parents d", &[]).await.unwrap();
    forgotten.next().await.unwrap();
    db.close().await;
    while let Ok(batch) = forgotten.next().await {
        assert!(batch.is_some(), "a part passed for the whole");
    }
}

async fn a_row_may_be_larger_than_any_cap(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let all = batches(&open(&fresh, "").await, "SELECT repeat('x', 6000000)").await;
    assert_eq!(all[0].get(0).unwrap().get(0).unwrap().as_str().unwrap().len(), 6_000_000);
}

async fn a_late_failure_is_not_taken_for_the_end(engine: Engine) {
    let fresh = family(engine);
    let query = "SELECT exp(CASE WHEN a.id + b.id = 200 THEN 1e9 ELSE 1 END * a.id) FROM parents a, parents b";
    let db = open(&fresh, "").await;
    let mut stream = db.stream(query, &[]).await.unwrap();
    let error = loop {
        if let Err(error) = stream.next().await.map(|batch| assert!(batch.is_some(), "it ended well")) {
            break error;
        }
    };
    assert_eq!(error.sqlstate(), Some("22003"), "{error}");
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
}

async fn an_export_has_the_types_of_a_read(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE TYPE mood AS ENUM ('sad')");
    let all = batches(&open(&fresh, "").await, "SELECT ARRAY['sad']::mood[] FROM generate_series(1, 3000)").await;
    assert!(all.iter().all(|batch| batch.columns()[0].type_name == "_mood" && json(batch)[0][0][0] == "sad"));
}
