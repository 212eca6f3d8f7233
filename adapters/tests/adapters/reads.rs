//! Bounds, timeouts, cancellation, plans and contexts of reads.

use sandal_adapters::{Cell, Context, Cut, ErrorCode};
use sandal_tests::unique_name;

use crate::support::*;

on!(every: truncated_means_that_something_was_cut, a_timeout_leaves_nothing_running, dropping_the_future_cancels_the_read);
on!(four: a_refusal_carries_its_verdict);
on!(sql: a_value_far_above_max_bytes_is_cut_and_the_pool_goes_on, a_write_can_be_explained_in_read_only_mode);
on!([Postgres, Mysql, Mariadb]: max_cost_refuses_a_query_before_it_runs, a_read_does_not_wait_long_for_a_lock);
on!([Postgres, Pgbouncer]: a_context_applies_row_level_security_for_its_own_call_only);
on!([Postgres]: reads_keep_parallel_plans_and_admit_extension_functions);
on!([Sqlite]: a_misspelt_quoted_column_is_an_error);
on!([Mongodb]: a_mongodb_read_has_a_plan);

async fn truncated_means_that_something_was_cut(engine: Engine) {
    let fresh = family(engine);
    let (db, all) = (open(&fresh, "").await, pick(engine, "SELECT * FROM parents", "db.parents.find()"));
    assert_eq!(db.query(all, &[]).await.map(|rows| (rows.len(), rows.cut())).unwrap(), (100, None));
    add_parent(&fresh, 101);
    assert_eq!(db.query(all, &[]).await.map(|rows| (rows.len(), rows.cut())).unwrap(), (100, Some(Cut::Rows)));
    let three = pick(engine, "SELECT * FROM parents LIMIT 3", "db.parents.find().limit(3)");
    assert_eq!(db.query(three, &[]).await.map(|rows| (rows.len(), rows.cut())).unwrap(), (3, None));
    let small = open(&fresh, "[limits]\nmax_bytes = 200").await.query(all, &[]).await.unwrap();
    assert!((1..10).contains(&small.len()) && small.cut() == Some(Cut::Bytes), "{small:?}");
}

async fn a_value_far_above_max_bytes_is_cut_and_the_pool_goes_on(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "").await;
    let huge =
        if engine == Engine::Sqlite { "zeroblob(id * id * id * 1000)" } else { "repeat('x', id * id * id * 1000)" };
    let rows = db.query(&format!("SELECT {huge} FROM parents WHERE id IN (1, 20) ORDER BY id"), &[]).await.unwrap();
    assert_eq!((rows.len(), rows.cut()), (1, Some(Cut::Bytes)));
    assert_eq!(json(&db.query(one_parent(engine), &[7.into()]).await.unwrap().rows), serde_json::json!([["hidden-7"]]));
}

async fn a_timeout_leaves_nothing_running(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "[limits]\ntimeout = '600ms'").await;
    let error = db.query(endless_read(engine), &[]).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Timeout, "{error}");
    assert!(error.sqlstate().is_some(), "the engine itself must end it: {error}");
    eventually("nothing runs", || running(&fresh) == 0).await;
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
}

async fn dropping_the_future_cancels_the_read(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "[limits]\ntimeout = '1min'").await;
    tokio::select! {
        ended = db.query(endless_read(engine), &[]) => panic!("it ended by itself: {ended:?}"),
        () = async {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            eventually("it runs", || running(&fresh) > 0).await;
        } => {}
    }
    eventually("nothing runs", || running(&fresh) == 0).await;
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
    db.close().await;
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap_err().code(), ErrorCode::Connection);
}

async fn a_refusal_carries_its_verdict(engine: Engine) {
    let fresh = family(engine);
    let error = open(&fresh, "").await.query(delete_first_five(engine), &[]).await.unwrap_err();
    assert_eq!((error.code(), error.verdict().unwrap().tier.as_str()), (ErrorCode::Blocked, "mutation"));
    assert!(error.hint().is_some());
    let error = writable(&fresh).await.query(delete_first_five(engine), &[]).await.unwrap_err();
    assert_eq!((error.code(), parents(&fresh)), (ErrorCode::NeedsApproval, 100));
    assert!(open(&fresh, "").await.query(one_parent(engine), &[]).await.is_err(), "a parameter is missing");
}

async fn a_write_can_be_explained_in_read_only_mode(engine: Engine) {
    let fresh = family(engine);
    let (db, before) = (open(&fresh, "").await, fresh.digest());
    assert!(!db.query("EXPLAIN DELETE FROM parents WHERE id > 3", &[]).await.unwrap().is_empty());
    for query in ["DELETE FROM parents WHERE id > 3", "SELECT * FROM parents WHERE name = 'it''s'"] {
        let explanation = db.explain(query, &[]).await.unwrap();
        assert!(explanation.plan.to_string().contains("parents"), "{}", explanation.plan);
        assert_eq!(explanation.cost.is_some(), engine != Engine::Sqlite);
    }
    assert_eq!(db.explain("DROP TABLE toys", &[]).await.map(drop).map_err(|_| ()), Err(()));
    assert_eq!(fresh.digest(), before);
}

async fn a_mongodb_read_has_a_plan(engine: Engine) {
    let fresh = family(engine);
    let explanation = open(&fresh, "").await.explain("db.parents.find({name: 'new'})", &[]).await.unwrap();
    assert!(explanation.plan.to_string().contains("COLLSCAN"), "{}", explanation.plan);
}

async fn max_cost_refuses_a_query_before_it_runs(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "[limits]\nmax_cost = 1e5").await;
    assert_eq!(db.query(endless_read(engine), &[]).await.unwrap_err().code(), ErrorCode::TooCostly);
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
}

async fn a_read_does_not_wait_long_for_a_lock(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "[limits]\nlock_timeout = '100ms'\ntimeout = '1min'").await;
    fresh.execute(if engine == Engine::Postgres { "BEGIN; LOCK TABLE toys" } else { "LOCK TABLES toys WRITE" });
    let error = db.query("SELECT * FROM toys", &[]).await.unwrap_err();
    fresh.execute(if engine == Engine::Postgres { "ROLLBACK" } else { "UNLOCK TABLES" });
    assert!(error.code() == ErrorCode::Timeout && error.message().to_lowercase().contains("lock"), "{error}");
}

async fn a_context_applies_row_level_security_for_its_own_call_only(engine: Engine) {
    let (fresh, role) = (family(engine), unique_name("tenant"));
    fresh.execute(&format!(
        "CREATE ROLE {role}; GRANT ALL ON parents, children, toys, notes TO {role}; ALTER TABLE parents ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON parents USING (id <= current_setting('app.most')::int)"
    ));
    let db = writable(&fresh).await;
    let of = |name: &str, value: &str| {
        db.with_context(Context {
            role: Some(role.clone()),
            settings: [(name.into(), value.into())].into(),
            ..Context::default()
        })
    };
    let count = "SELECT count(*) FROM parents";
    assert_eq!(of("app.most", "3").query(count, &[]).await.unwrap().get(0).unwrap().get(0), Some(Cell::Int(3)));
    assert_eq!(db.query(count, &[]).await.unwrap().get(0).unwrap().get(0), Some(Cell::Int(100)));
    assert_eq!(of("statement_timeout", "0").query(count, &[]).await.unwrap_err().code(), ErrorCode::Config);

    let rename = "UPDATE parents SET name = 'old' WHERE id < 50";
    let preview = of("app.most", "3").preview(rename, &[]).await.unwrap();
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().code(), ErrorCode::PreviewMismatch);
    let preview = of("app.most", "3").preview(rename, &[]).await.unwrap();
    assert_eq!(of("app.most", "3").execute(preview, ana()).await.unwrap().affected, Some(3));
    fresh.execute(&format!("DROP OWNED BY {role}; DROP ROLE {role}"));
}

async fn reads_keep_parallel_plans_and_admit_extension_functions(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(&format!(
        "CREATE EXTENSION pg_trgm; ALTER DATABASE {} SET debug_parallel_query = on;
         CREATE FUNCTION mine() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'",
        fresh.name()
    ));
    let db = open(&fresh, "").await;
    assert_eq!(db.query("SELECT similarity(name, 'new') FROM parents", &[]).await.unwrap().len(), 100);
    assert_eq!(db.query("SELECT mine()", &[]).await.unwrap_err().code(), ErrorCode::Blocked);
    let plan = json(&db.query("EXPLAIN ANALYZE SELECT count(*) FROM parents", &[]).await.unwrap().rows).to_string();
    assert!(plan.contains("Workers Launched: 1"), "{plan}");
}

async fn a_misspelt_quoted_column_is_an_error(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(r#"CREATE VIEW old AS SELECT id FROM parents WHERE name = "new""#);
    let db = writable(&fresh).await;
    let error = db.preview(r#"DELETE FROM parents WHERE "nmae" <> 'new'"#, &[]).await.unwrap_err();
    assert!(error.message().contains("no such column"), "{error}");
    assert_eq!(db.query("SELECT * FROM old", &[]).await.unwrap().len(), 100);
}
