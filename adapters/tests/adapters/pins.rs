//! What a preview shows, and how an approval is held to it.

use sandal_adapters::{Approval, ErrorCode, Intent, WriteRequest};
use serde_json::json;

use crate::support::*;

on!([Postgres, Mysql, Mariadb]: a_row_that_is_left_out_cannot_fail_the_write);
on!([Postgres]: a_parameter_takes_its_type_from_the_filter);
on!([Postgres]: a_merge_shows_its_values_and_may_do_all_three_things);
on!([Postgres, Postgres12, Mysql, Mariadb, Sqlite]: a_preview_shows_each_change, what_cannot_run_fails_in_its_preview);
on!([Postgres, Pgbouncer, Mysql, Mariadb, Sqlite]: an_approval_holds_for_the_previewed_rows);
on!([Postgres, Mysql, Mariadb, Sqlite]: triggers_have_an_allowance_and_no_dead_end, steps_apply_together_or_not_at_all);
on!([Postgres, Mysql, Sqlite]: too_many_rows_to_pin_are_counted, writers_of_one_row_all_succeed);
on!([Postgres, Mysql, Sqlite]: a_rehearsed_preview_is_pinned_too);
on!([Postgres, Mysql, Mariadb, Sqlite]: computed_values_are_held_to_those_shown, long_runs_of_keys_are_pinned_exactly);
on!([Postgres]: values_that_never_settle_are_no_dead_end);
on!([Postgres, Mysql]: steps_with_ddl_say_what_stands);
on!([Sqlite]: a_script_may_have_its_own_transaction, unasked_writes_are_bounded);

async fn a_preview_shows_each_change(engine: Engine) {
    let fresh = family(engine);
    let (db, before) = (writable(&fresh).await, fresh.digest());
    let update = db.preview("UPDATE parents SET name = upper(name) WHERE id = 3", &[]).await.unwrap();
    let sample = json!([{"key": {"id": 3}, "before": {"name": "new"}, "after": {"name": "NEW"}}]);
    assert_eq!((json(&update.changes[0].sample), update.pinned, update.undoable), (sample, true, true));
    assert!(update.to_string().contains(r#"id = 3: name "new" → "NEW""#), "{update}");

    let delete = db.preview("DELETE FROM parents WHERE id = 3", &[]).await.unwrap();
    let cascades = [
        "children delete ForeignKey 2",
        "notes update ForeignKey 1",
        "parents delete Statement 1",
        "toys delete ForeignKey 2",
    ];
    assert_eq!(summary(&delete.changes), cascades);

    let conflict = match engine.dialect() {
        "mysql" => "ON DUPLICATE KEY UPDATE name = VALUES(name)",
        _ => "ON CONFLICT (id) DO UPDATE SET name = excluded.name",
    };
    let upsert = format!("INSERT INTO parents (id, name) VALUES (1, 'a'), (500, 'b'), (501, 'c') {conflict}");
    let upsert = db.preview(&upsert, &[]).await.unwrap();
    assert_eq!(summary(&upsert.changes), ["parents insert Statement 2", "parents update Statement 1"]);
    assert_eq!(json(&upsert.changes[1].sample[0].after), json!({"name": "a"}));
    assert_eq!(fresh.digest(), before);
}

async fn what_cannot_run_fails_in_its_preview(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE bills (id integer PRIMARY KEY, parent_id integer, FOREIGN KEY (parent_id) REFERENCES parents (id));
                   INSERT INTO bills VALUES (1, 7)");
    let db = writable(&fresh).await;
    let wrong_type = (engine != Engine::Sqlite).then_some("UPDATE toys SET child_id = 'many' WHERE id = 1");
    let failing = [
        "UPDATE parents SET nope = 1 WHERE id = 1",
        "INSERT INTO nope VALUES (1)",
        "ALTER TABLE parents DROP COLUMN nope",
        "UPDATE parents SET name = NULL WHERE id = 1",
        "INSERT INTO parents VALUES (1, 'again', NULL)",
        "INSERT INTO bills VALUES (2, 999)",
        "DELETE FROM parents WHERE id = 7",
    ];
    for query in failing.into_iter().chain(wrong_type) {
        assert_eq!(db.preview(query, &[]).await.expect_err(query).code(), ErrorCode::Database, "{query}");
    }
    fresh.execute(&trigger(engine, "settle", "BEFORE DELETE", "parents", "DELETE FROM bills WHERE parent_id = OLD.id"));
    db.refresh();
    let mended = db.preview("DELETE FROM parents WHERE id = 7", &[]).await.unwrap();
    assert!(mended.notes.iter().any(|note| note.contains("unless a trigger")), "{mended}");
    assert_eq!(db.execute(mended, ana()).await.unwrap().affected, Some(1));
}

async fn an_approval_holds_for_the_previewed_rows(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview = async |query| db.preview(query, &[]).await.unwrap();
    fresh.execute("UPDATE parents SET name = 'void' WHERE id IN (1, 2)");
    let delete = preview("DELETE FROM parents WHERE name = 'void'").await;
    fresh.execute("UPDATE parents SET name = 'new' WHERE id = 2; UPDATE parents SET name = 'void' WHERE id IN (7, 8)");
    let outcome = db.execute(delete, ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.left_out, parents(&fresh)), (Some(1), 2, 99));

    let rename = "UPDATE parents SET name = 'old' WHERE id IN (3, 4)";
    let (seen, unseen) = (preview(rename).await, preview(rename).await);
    fresh.execute("UPDATE parents SET name = 'mine' WHERE id = 4");
    let before = fresh.digest();
    let error = db.execute(seen, ana()).await.unwrap_err();
    assert_eq!((error.code(), fresh.digest()), (ErrorCode::StalePreview, before));
    assert!(error.preview().unwrap().to_string().contains(r#""mine" → "old""#));
    assert_eq!(db.execute(unseen, ana().unseen()).await.unwrap().affected, Some(2));

    // As many rows as were previewed, but not the same.
    let delete = preview("DELETE FROM parents WHERE id = 20").await;
    fresh.execute("UPDATE toys SET id = 999 WHERE id = 20");
    let error = db.execute(delete, ana()).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::StalePreview, "{error}");
    assert_eq!(db.execute(error.preview().unwrap().clone(), ana()).await.unwrap().affected, Some(1));
}

async fn computed_values_are_held_to_those_shown(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, m int, at varchar(40)); INSERT INTO t VALUES (1, 0, 0, ''), (2, 0, 0, '');
         CREATE TABLE s (id int PRIMARY KEY, v int); INSERT INTO s VALUES (1, 10), (2, 20)",
    );
    let (db, is_mysql) = (writable(&fresh).await, engine.dialect() == "mysql");
    let (joined, conflict) = match is_mysql {
        true => ("UPDATE t JOIN s ON s.id = t.id SET n = s.v WHERE t.id = 1", "ON DUPLICATE KEY UPDATE"),
        false => ("UPDATE t SET n = s.v FROM s WHERE s.id = t.id AND t.id = 1", "ON CONFLICT (id) DO UPDATE SET"),
    };
    let upsert = format!("INSERT INTO t (id) VALUES (1) {conflict} n = (SELECT min(v) FROM s)");
    let cases: [(&[&str], u64); 7] = [
        (&[joined], 1),
        (&["UPDATE t SET n = 0 + (SELECT min(v) FROM s) WHERE id = 1"], 1),
        (&["UPDATE t SET n = m WHERE id = 1"], 1),
        (&[&upsert], 1),
        (&["INSERT INTO t (id, n) SELECT 3, v FROM s WHERE id = 1"], 3),
        (&["INSERT INTO t (id, n) VALUES (4, (SELECT min(v) FROM s))"], 4),
        (&["UPDATE t SET n = (SELECT min(v) FROM s) WHERE id = 2", "DELETE FROM t WHERE id = 4"], 2),
    ];
    for (value, (steps, id)) in (1..).zip(cases) {
        let preview = db.preview_write(steps.iter().copied().collect()).await.unwrap();
        fresh.execute(&format!("UPDATE s SET v = {value} WHERE id = 1; UPDATE t SET m = {value}"));
        let (before, error) = (fresh.digest(), db.execute(preview, ana()).await.expect_err(steps[0]));
        assert_eq!((error.code(), fresh.digest()), (ErrorCode::StalePreview, before), "{error}");
        db.execute(error.preview().unwrap().clone(), ana()).await.unwrap();
        assert_eq!(fresh.count(&format!("SELECT n FROM t WHERE id = {id}")), value);
    }

    let (random, clock) = match engine.dialect() {
        "mysql" => ("rand()", "concat(now(6), m)"),
        "postgres" => ("random()", "concat(now(), m)"),
        _ => ("random()", "strftime('%f', 'now') || m"),
    };
    let moving = [random, clock].map(|value| vec![format!("UPDATE t SET at = {value} WHERE id = 1")]);
    let own_work = ["UPDATE s SET v = 99 WHERE id = 2", "UPDATE t SET n = (SELECT max(v) FROM s) WHERE id = 1"];
    for steps in moving.into_iter().chain([own_work.map(String::from).into()]) {
        let preview = db.preview_write(steps.iter().map(String::as_str).collect()).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        db.execute(preview, ana()).await.unwrap();
    }
}

async fn values_that_never_settle_are_no_dead_end(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE VIEW moment AS SELECT to_char(now(), 'SS.US') AS at");
    let db = writable(&fresh).await;
    let error = approved(&db, "UPDATE parents SET name = (SELECT at FROM moment) WHERE id = 1").await.unwrap_err();
    let again = error.preview().unwrap().clone();
    assert!(again.notes.iter().any(|note| note.contains("keep changing")), "{again}");
    assert_eq!(db.execute(again, ana()).await.unwrap().affected, Some(1));
}

async fn long_runs_of_keys_are_pinned_exactly(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("UPDATE parents SET name = 'void' WHERE id NOT IN (1, 30, 32, 34, 100)");
    let db = writable(&fresh).await;
    let preview = db.preview("UPDATE parents SET secret = NULL WHERE name = 'void'", &[]).await.unwrap();
    fresh.execute("UPDATE parents SET name = 'void'");
    let (before, outcome) = (fresh.digest(), db.execute(preview, ana()).await.unwrap());
    assert_eq!((outcome.affected, outcome.left_out), (Some(95), 5));
    assert_eq!(fresh.count("SELECT sum(id) FROM parents WHERE secret IS NOT NULL"), 197);
    db.execute(db.undo(&outcome.id).await.unwrap(), ana()).await.unwrap();
    assert_eq!(fresh.digest(), before);
}

async fn a_rehearsed_preview_is_pinned_too(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE TABLE jobs (id int PRIMARY KEY, tries int); INSERT INTO jobs VALUES (1, 0), (2, 0), (9, 0)");
    let db = writable(&fresh).await;
    let rehearsed =
        async || db.rehearse(&db.preview("UPDATE jobs SET tries = 1 WHERE id < 5", &[]).await.unwrap()).await.unwrap();
    let preview = rehearsed().await;
    assert!(preview.pinned && preview.rehearsed);
    fresh.execute("UPDATE jobs SET tries = 7 WHERE id = 1");
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().code(), ErrorCode::StalePreview);

    let preview = rehearsed().await;
    fresh.execute("INSERT INTO jobs VALUES (3, 0)");
    assert_eq!(db.execute(preview, ana()).await.unwrap().left_out, 1);
}

async fn triggers_have_an_allowance_and_no_dead_end(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE TABLE counters (id integer PRIMARY KEY, n integer); INSERT INTO counters SELECT id, 0 FROM parents",
    );
    fresh.execute(&trigger(engine, "count_one", "AFTER INSERT", "notes", "UPDATE counters SET n = n + 1 WHERE id = 1"));
    fresh.execute(&trigger(
        engine,
        "count_all",
        "AFTER UPDATE",
        "notes",
        "UPDATE counters SET n = n + 1 WHERE id <= 40",
    ));
    let db = writable(&fresh).await;
    let insert = db.preview("INSERT INTO notes VALUES (11, 1), (12, 1)", &[]).await.unwrap();
    assert_eq!(insert.trigger_rows, 20);
    assert_eq!(db.execute(insert, ana()).await.unwrap().affected, Some(2));

    let (before, update) = (fresh.digest(), "UPDATE notes SET parent_id = 2 WHERE id = 1");
    let rehearsed = db.preview_write(WriteRequest { rehearse: true, ..WriteRequest::new(update, &[]) }).await.unwrap();
    let error = approved(&db, update).await.unwrap_err();
    assert_eq!((error.code(), fresh.digest()), (ErrorCode::Exceeded, before));
    for preview in [&rehearsed, error.preview().unwrap()] {
        assert!(summary(&preview.changes).iter().any(|line| line.ends_with("update Trigger 40")), "{preview}");
    }
    assert!(rehearsed.rehearsed);
    db.execute(error.preview().unwrap().clone(), ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT sum(n) FROM counters"), 42);
}

async fn steps_apply_together_or_not_at_all(engine: Engine) {
    let fresh = family(engine);
    let (db, before) = (writable(&fresh).await, fresh.digest());
    let run = async |steps: &[&str]| db.run_write(steps.iter().copied().collect(), Intent::Execute(ana())).await;
    let failed = run(&["DELETE FROM toys WHERE id = 1", "INSERT INTO parents VALUES (1, 'twice', NULL)"]).await;
    assert!(failed.error.unwrap().message().starts_with("step 2: "));
    let unphrased = run(&["DELETE FROM toys WHERE id = 1", "DELETE FROM notes"]).await;
    assert_eq!((unphrased.error.unwrap().code(), fresh.digest()), (ErrorCode::NeedsApproval, before));

    let steps = [
        "INSERT INTO parents VALUES (200, 'merged', NULL)",
        "UPDATE children SET parent_id = 200 WHERE parent_id = 1",
        "UPDATE parents SET name = 'done' WHERE name = 'merged'",
        "DELETE FROM parents WHERE id = 1",
    ];
    let merged = run(&steps).await;
    assert_eq!((merged.error.map(|error| error.to_string()), merged.affected), (None, Some(5)));
    assert_eq!(fresh.count("SELECT count(*) FROM children WHERE parent_id = 200"), 2);
    db.execute(db.undo(&merged.id.unwrap()).await.unwrap(), ana()).await.unwrap();
    assert_eq!(fresh.digest(), before);
}

async fn steps_with_ddl_say_what_stands(engine: Engine) {
    let fresh = family(engine);
    let (db, is_atomic) = (writable(&fresh).await, engine.dialect() == "postgres");
    let steps = [
        "CREATE TABLE pets (id integer PRIMARY KEY)",
        "INSERT INTO pets VALUES (1), (2)",
        "INSERT INTO pets VALUES (2)",
    ];
    let preview = db.preview_write(steps.into_iter().collect()).await.unwrap();
    assert_eq!((preview.atomic, preview.undoable, preview.ceiling), (is_atomic, false, Some(3)), "{preview}");
    let error = db.execute(preview, ana()).await.unwrap_err();
    assert_eq!(error.message().contains("step 1 stands"), !is_atomic, "{error}");
    assert_eq!(fresh.try_count("SELECT count(*) FROM pets", &[]).ok(), (!is_atomic).then_some(0));

    let steps = ["ALTER TABLE toys ADD size integer", "UPDATE toys SET size = 1 WHERE id <= 3"];
    let answer = db.run_write(steps.into_iter().collect(), Intent::Execute(ana())).await;
    assert_eq!((answer.error.map(|error| error.to_string()), answer.affected), (None, Some(3)));
}

async fn too_many_rows_to_pin_are_counted(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "mode = 'read-write'\n[limits]\npinned_rows = 20\nlock_timeout = '10s'").await;
    let preview = db.preview("DELETE FROM parents WHERE id <= 30", &[]).await.unwrap();
    assert_eq!(tables(&preview.cascades), [("children", 60), ("notes", 10), ("toys", 60)]);
    assert_eq!((preview.pinned, preview.undoable, preview.ceiling), (false, false, Some(160)), "{preview}");
    fresh.execute("INSERT INTO toys VALUES (500, 1)");
    let error = db.execute(preview, ana()).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Exceeded, "{error}");
    assert_eq!(db.execute(error.preview().unwrap().clone(), ana()).await.unwrap().affected, Some(30));
}

async fn writers_of_one_row_all_succeed(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE totals (id integer PRIMARY KEY, n integer); INSERT INTO totals VALUES (1, 0)");
    let db = open(&fresh, "mode = 'read-write'\n[decisions]\nmutation = 'allow'\n[limits]\nlock_timeout = '20s'").await;
    let add = async || db.run("UPDATE totals SET n = n + 1 WHERE id = 1", &[], Intent::Execute(Approval::none())).await;
    let answers = futures_util::future::join_all((0..12).map(|_| add())).await;
    assert!(answers.iter().all(|answer| answer.error.is_none()), "{answers:?}");
    assert_eq!(fresh.count("SELECT n FROM totals"), 12);
}

async fn a_script_may_have_its_own_transaction(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let steps = |script| db.script(script).map(|request| request.steps.len()).map_err(|error| error.code());
    let script = "\u{feff}-- both\r\nBegin Transaction;\r\nDELETE FROM toys WHERE id = 1;\r\n\r\nDELETE FROM toys -- ; one\r\nWHERE id = 2;\r\ncommit;\r\n";
    assert_eq!(steps(script), Ok(2));
    for bad in ["", "BEGIN; DELETE FROM toys WHERE id = 1; ROLLBACK;", "DELETE FROM toys WHERE id = '1"] {
        assert_eq!(steps(bad), Err(ErrorCode::InvalidArgument), "{bad}");
    }
    let halfway = db.script("DELETE FROM toys WHERE id = 1; COMMIT; DELETE FROM toys WHERE id = 2").unwrap();
    assert_eq!(db.preview_write(halfway).await.unwrap_err().code(), ErrorCode::Blocked);
}

async fn unasked_writes_are_bounded(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(&trigger(engine, "purge", "AFTER UPDATE", "notes", "DELETE FROM toys WHERE id > 100"));
    let db = open(
        &fresh,
        "mode = 'read-write'\n[decisions]\nmutation = 'allow'\n[limits]\nunasked = { rows = 12, per = '1h' }",
    )
    .await;
    let unasked = async |db: &sandal_adapters::Database, query: &str| {
        db.run(query, &[], Intent::Execute(Approval::none())).await.error.map(|error| error.code())
    };
    assert_eq!(unasked(&db, "UPDATE notes SET parent_id = 2 WHERE id = 1").await, Some(ErrorCode::Exceeded));
    let delete = |first: u32| format!("DELETE FROM toys WHERE id BETWEEN {first} AND {}", first + 4);
    for (first, error) in [(1, None), (6, None), (11, Some(ErrorCode::NeedsApproval))] {
        assert_eq!(unasked(&db, &delete(first)).await, error);
    }
    let other = db.with_context(sandal_adapters::Context { requester: Some("cy".into()), ..Default::default() });
    assert_eq!(unasked(&other, &delete(11)).await, None);
    assert_eq!(approved(&db, &delete(16)).await.unwrap().affected, Some(5));
}

async fn a_merge_shows_its_values_and_may_do_all_three_things(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE news (id int, name text); INSERT INTO news VALUES (1, 'Ada'), (2, NULL), (900, 'Bo')");
    let db = writable(&fresh).await;
    let merge = "MERGE INTO parents p USING news n ON p.id = n.id WHEN MATCHED AND n.name IS NULL THEN DELETE
        WHEN MATCHED THEN UPDATE SET name = n.name WHEN NOT MATCHED THEN INSERT (id, name) VALUES (n.id, n.name)";
    let preview = db.preview(merge, &[]).await.unwrap();
    assert!(preview.to_string().contains(r#"name "new" → "Ada""#), "{preview}");
    fresh.execute("UPDATE news SET name = 'Eve' WHERE id = 1");
    let error = db.execute(preview, ana()).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::StalePreview);
    assert_eq!(db.execute(error.preview().unwrap().clone(), ana()).await.unwrap().affected, Some(3));
}

async fn a_row_that_is_left_out_cannot_fail_the_write(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE TABLE t (id int PRIMARY KEY, n bigint); INSERT INTO t VALUES (1, 5), (9, 5)");
    let db = writable(&fresh).await;
    let preview = db.preview("UPDATE t SET n = n + 1 WHERE id < 5", &[]).await.unwrap();
    fresh.execute(&format!("INSERT INTO t VALUES (2, {})", i64::MAX));
    let outcome = db.execute(preview, ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.left_out, outcome.undoable), (Some(1), 1, true));
}

async fn a_parameter_takes_its_type_from_the_filter(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (id int PRIMARY KEY, day date, at timestamp);
         INSERT INTO t VALUES (1, NULL, '2019-01-01'), (2, NULL, '2020-01-01 06:00'), (3, NULL, '2021-01-01')",
    );
    let db = writable(&fresh).await;
    let preview = db.preview("UPDATE t SET day = $1 WHERE at < $1", &["2020-01-01 12:00".into()]).await.unwrap();
    assert_eq!(preview.affected, Some(2));
    let outcome = db.execute(preview, ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.undoable), (Some(2), true));
}
