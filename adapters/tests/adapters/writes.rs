//! Previews, approvals and ceilings.

use sandal_adapters::{Approval, ErrorCode, Excess, Intent};

use crate::support::*;

on!(every: a_previewed_write_runs_once_approved, rows_added_after_the_preview_are_left_alone);
on!(four: the_threshold_decides_what_runs_unasked, a_preview_can_be_stored_and_is_bound_to_its_write);
on!(sql: inserts_and_upserts_are_held_too, a_slow_write_is_stopped_and_undone);
on!([Postgres, Mariadb, Sqlite]: returning_is_capped_and_the_write_is_whole);
on!([Postgres]: an_uncounted_write_needs_a_ceiling_or_a_waiver, writes_in_common_table_expressions_are_held);
on!([Mysql, Mariadb]: myisam_keeps_its_ceiling_without_a_rollback);
on!([Mongodb, MongodbReplicaSet]: a_mongodb_batch_is_counted_and_its_failure_reported);
on!([Sqlite]: rows_that_replace_deletes_count);

async fn a_previewed_write_runs_once_approved(engine: Engine) {
    let fresh = family(engine);
    let (db, before) = (writable(&fresh).await, fresh.digest());
    let preview = db.preview(delete_first_five(engine), &[]).await.unwrap();
    assert_eq!((preview.affected, preview.sample().len(), preview.atomic), (Some(5), 5, engine != Engine::Mongodb));
    assert_eq!(db.execute(preview, Approval::none()).await.unwrap_err().code(), ErrorCode::NeedsApproval);
    assert_eq!(fresh.digest(), before);
    let outcome = db.execute(db.preview(delete_first_five(engine), &[]).await.unwrap(), ana()).await.unwrap();
    assert_eq!((outcome.affected, parents(&fresh)), (Some(5), 95));
}

async fn rows_added_after_the_preview_are_left_alone(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let rename = pick(
        engine,
        "UPDATE parents SET name = 'old' WHERE id > 97",
        "db.parents.updateMany({_id: {$gt: 97}}, {$set: {name: 'old'}})",
    );
    let (first, second) = (db.preview(rename, &[]).await.unwrap(), db.preview(rename, &[]).await.unwrap());
    add_parent(&fresh, 101);
    let outcome = db.execute(first, ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.left_out), (Some(3), 1));
    assert_eq!(db.execute(second, ana().unseen().max_affected(4)).await.unwrap().affected, Some(4));
}

async fn the_threshold_decides_what_runs_unasked(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "mode = 'read-write'\nthreshold = 10\n[decisions]\nmutation = 'allow'").await;
    let rename = |above: i32| match is_mongodb(engine) {
        true => format!("db.parents.updateMany({{_id: {{$gt: {above}}}}}, {{$set: {{name: 'old'}}}})"),
        false => format!("UPDATE parents SET name = 'old' WHERE id > {above}"),
    };
    let unasked = async |query: &str| db.run(query, &[], Intent::Execute(Approval::none())).await;
    assert_eq!(unasked(&rename(90)).await.error.map(|error| error.to_string()), None);
    let above = unasked(&rename(89)).await;
    assert_eq!(
        (above.error.unwrap().code(), above.affected, above.verdict.unwrap().dangerous),
        (ErrorCode::NeedsApproval, Some(11), true)
    );
    if !is_mongodb(engine) {
        assert!(unasked(delete_first_five(engine)).await.error.is_some(), "cascades count toward the threshold");
    }
    for (approval, runs) in [(ana(), false), (ana().phrase("update all"), false), (ana().phrase("UPDATE ALL"), true)] {
        let preview = db.preview(&rename(0), &[]).await.unwrap();
        assert_eq!(preview.phrase(), Some("UPDATE ALL"));
        assert_eq!(db.execute(preview, approval).await.is_ok(), runs);
    }
}

async fn a_preview_can_be_stored_and_is_bound_to_its_write(engine: Engine) {
    let (fresh, other) = (family(engine), family(engine));
    let preview = writable(&fresh).await.preview(delete_first_five(engine), &[]).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let later = with_ledger(fresh.url(), policy("mode = 'read-write'"), folder.path()).await;
    let stored = serde_json::to_string(&preview).unwrap();
    for altered in
        [stored.replace("<= 5", "<= 50").replace("$lte: 5", "$lte: 50"), stored.replace(r#""rows":5"#, r#""rows":50"#)]
    {
        assert_eq!(later.load_preview(&altered).await.unwrap_err().code(), ErrorCode::PreviewMismatch);
    }
    assert_eq!(writable(&other).await.load_preview(&stored).await.unwrap_err().code(), ErrorCode::PreviewMismatch);
    assert_eq!(open(&fresh, "").await.load_preview(&stored).await.unwrap_err().code(), ErrorCode::Blocked);
    let execute = async |approval| {
        later.execute(later.load_preview(&stored).await.unwrap(), approval).await.map_err(|error| error.code())
    };
    assert_eq!(execute(ana().for_preview("another")).await.unwrap_err(), ErrorCode::PreviewMismatch);
    assert_eq!(execute(ana().for_preview(preview.id())).await.unwrap().affected, Some(5));
    assert_eq!(execute(ana()).await.unwrap_err(), ErrorCode::PreviewUsed);
}

async fn inserts_and_upserts_are_held_too(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let copy = db.preview("INSERT INTO notes SELECT id, id FROM parents WHERE id > 95", &[]).await.unwrap();
    add_parent(&fresh, 101);
    assert_eq!(db.execute(copy, ana()).await.unwrap_err().excess(), Some(Excess { approved: 5, actual: 6 }));
    let on_conflict =
        if engine.dialect() == "mysql" { "ON DUPLICATE KEY UPDATE" } else { "ON CONFLICT (id) DO UPDATE SET" };
    for (values, rows) in [("(1, 'a'), (2, 'b'), (500, 'c')", 3), ("(3, 'a')", 1)] {
        let upsert = format!("INSERT INTO parents (id, name) VALUES {values} {on_conflict} name = 'met'");
        assert_eq!(db.execute(db.preview(&upsert, &[]).await.unwrap(), ana()).await.unwrap().affected, Some(rows));
    }
}

async fn a_slow_write_is_stopped_and_undone(engine: Engine) {
    let fresh = family(engine);
    let (db, before) = (open(&fresh, "mode = 'read-write'\n[limits]\ntimeout = '800ms'").await, fresh.digest());
    let slow = format!("UPDATE toys SET child_id = ({}) % 7 + 1 WHERE id = 1", endless_read(engine));
    let error = db.execute(db.preview(&slow, &[]).await.unwrap(), ana().accept_uncounted()).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Timeout, "{error}");
    eventually("nothing runs", || running(&fresh) == 0).await;
    assert_eq!(fresh.digest(), before);
}

async fn returning_is_capped_and_the_write_is_whole(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "mode = 'read-write'\n[limits]\nmax_rows = 20\ndefault_rows = 20").await;
    let outcome =
        db.execute(db.preview("DELETE FROM toys WHERE id > 50 RETURNING id", &[]).await.unwrap(), ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.rows.len(), outcome.rows.truncated()), (Some(150), 20, true));
    assert_eq!(fresh.count("SELECT count(*) FROM toys"), 50);
}

async fn an_uncounted_write_needs_a_ceiling_or_a_waiver(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE SEQUENCE s");
    let db = open(&fresh, "mode = 'read-write'\n[decisions]\nmutation = 'allow'").await;
    let execute = async |approval| {
        let preview = db.preview("DELETE FROM toys WHERE id <= 5 AND nextval('s') > 0", &[]).await.unwrap();
        assert!(preview.uncounted && preview.needs_approval() && preview.notes[0].contains("no ceiling"), "{preview}");
        db.execute(preview, approval).await.map(|outcome| outcome.affected).map_err(|error| error.code())
    };
    assert_eq!(execute(ana()).await, Err(ErrorCode::NeedsApproval));
    assert_eq!(execute(ana().max_affected(4)).await, Err(ErrorCode::Exceeded));
    assert_eq!(execute(ana().accept_uncounted()).await, Ok(Some(5)));
}

async fn writes_in_common_table_expressions_are_held(engine: Engine) {
    let fresh = family(engine);
    let (db, query) = (
        writable(&fresh).await,
        "WITH gone AS (DELETE FROM notes WHERE id > 8 RETURNING id) SELECT count(*) FROM gone",
    );
    let preview = db.preview(query, &[]).await.unwrap();
    fresh.execute("INSERT INTO notes VALUES (11, 1)");
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().excess(), Some(Excess { approved: 2, actual: 3 }));
    assert_eq!(db.execute(db.preview(query, &[]).await.unwrap(), ana()).await.unwrap().affected, Some(3));
}

async fn myisam_keeps_its_ceiling_without_a_rollback(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE old ENGINE = MyISAM AS SELECT id FROM parents");
    let (db, delete) =
        (open(&fresh, "mode = 'read-write'\n[decisions]\nmutation = 'allow'").await, "DELETE FROM old WHERE id > 97");
    let preview = db.preview(delete, &[]).await.unwrap();
    assert!(!preview.atomic && preview.needs_approval() && preview.to_string().contains("half done"), "{preview}");
    fresh.execute("INSERT INTO old VALUES (101)");
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().excess(), Some(Excess { approved: 3, actual: 4 }));
    assert_eq!(fresh.count("SELECT count(*) FROM old"), 101);
    assert_eq!(db.execute(db.preview(delete, &[]).await.unwrap(), ana()).await.unwrap().affected, Some(4));
}

async fn a_mongodb_batch_is_counted_and_its_failure_reported(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let execute = async |query| db.execute(db.preview(query, &[]).await.unwrap(), ana()).await;
    let batch = "db.parents.bulkWrite([{insertOne: {document: {_id: 101}}}, {deleteMany: {filter: {_id: {$gt: 98}}}},
        {updateOne: {filter: {_id: 500}, update: {$set: {name: 'x'}}, upsert: true}}])";
    assert_eq!((execute(batch).await.unwrap().affected, parents(&fresh)), (Some(5), 99));
    let found = execute("db.parents.findOneAndUpdate({_id: 1}, {$set: {name: 'old'}})").await.unwrap();
    assert_eq!((found.affected, &json(&found.rows)[0]["secret"]), (Some(1), &"hidden-1".into()));
    let preview = db.preview("db.parents.insertMany([{_id: 200}, {_id: 201}])", &[]).await.unwrap();
    add_parent(&fresh, 201);
    let error = db.execute(preview, ana()).await.unwrap_err();
    let half_done = engine == Engine::Mongodb;
    assert_eq!((error.sqlstate(), error.message().contains("stay changed")), (Some("11000"), half_done));
    assert_eq!(parents(&fresh), 100 + u64::from(half_done));
}

async fn rows_that_replace_deletes_count(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, a UNIQUE ON CONFLICT REPLACE); INSERT INTO t VALUES (1, 1), (2, 2)",
    );
    let db = writable(&fresh).await;
    let preview = db.preview("UPDATE t SET a = 2 WHERE id = 1", &[]).await.unwrap();
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().excess(), Some(Excess { approved: 1, actual: 2 }));
}
