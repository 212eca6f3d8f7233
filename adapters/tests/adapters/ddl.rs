//! DROP, TRUNCATE, and statements that run outside a transaction.

use sandal_adapters::{ErrorCode, Excess};

use crate::support::*;

on!([Mariadb]: a_change_that_deletes_what_does_not_fit_is_destructive);
on!(every: a_drop_shows_and_is_held_to_the_rows_that_it_loses, ddl_runs_and_the_schema_follows);
on!([Postgres, Pgbouncer]: statements_outside_a_transaction_work_and_name_what_they_leave);
on!([Postgres]: truncate_cascade_loses_every_referring_table);
on!([Mysql, Mariadb]: a_change_is_held_to_the_algorithm_that_was_shown);
on!([Sqlite]: vacuum_works_and_a_drop_cascades);

const UNLOCKED: &str = "mode = 'read-write'\nstrict = false\n[limits]\nlock_timeout = '10s'";

async fn a_drop_shows_and_is_held_to_the_rows_that_it_loses(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let (query, table, rows) =
        if is_mongodb(engine) { ("db.parents.drop()", "parents", 100) } else { ("DROP TABLE toys", "toys", 200) };
    let preview = db.preview(query, &[]).await.unwrap();
    assert_eq!((tables(&preview.lost), preview.affected), (vec![(table, rows)], Some(rows)));
    let approval = ana().phrase(preview.phrase().unwrap());
    fresh.execute(pick(engine, "INSERT INTO toys VALUES (500, 1)", r#"{"insert": "parents", "documents": [{}]}"#));
    assert_eq!(
        db.execute(preview, approval.clone()).await.unwrap_err().excess(),
        Some(Excess { approved: rows, actual: rows + 1 })
    );
    assert_eq!(db.execute(db.preview(query, &[]).await.unwrap(), approval).await.unwrap().affected, Some(rows + 1));
    assert!(db.schema().await.unwrap().table(table).is_none());
}

async fn ddl_runs_and_the_schema_follows(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let indexes = async || db.schema().await.unwrap().table("parents").unwrap().indexes.len();
    let before = indexes().await;
    let preview = db
        .preview(pick(engine, "CREATE INDEX by_name ON parents (name)", "db.parents.createIndex({name: 1})"), &[])
        .await
        .unwrap();
    assert_eq!((preview.affected, preview.uncounted), (None, false));
    db.execute(preview, ana()).await.unwrap();
    assert_eq!(indexes().await, before + 1);
}

async fn statements_outside_a_transaction_work_and_name_what_they_leave(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, UNLOCKED).await;
    let execute = async |query| db.execute(db.preview(query, &[]).await.unwrap(), ana()).await;
    execute("VACUUM parents").await.unwrap();
    execute("CREATE INDEX CONCURRENTLY by_name ON parents (name)").await.unwrap();
    let error = execute("CREATE UNIQUE INDEX CONCURRENTLY one_name ON parents (name)").await.unwrap_err();
    assert!(error.message().contains("invalid index `one_name`"), "{error}");
    assert_eq!(fresh.rows("SHOW statement_timeout")[0][0].as_deref(), Some("0"), "nothing leaks through a pooler");

    let hurried = open(&fresh, &format!("{UNLOCKED}\nddl_timeout = '300ms'")).await;
    fresh.execute("CREATE FUNCTION slow(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN 1; END'");
    fresh.execute("ALTER TABLE toys ADD CHECK (slow(id) = 1) NOT VALID");
    let validate = hurried.preview("ALTER TABLE toys VALIDATE CONSTRAINT toys_id_check", &[]).await.unwrap();
    assert_eq!(hurried.execute(validate, ana()).await.unwrap_err().code(), ErrorCode::Timeout);
}

async fn truncate_cascade_loses_every_referring_table(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, UNLOCKED).await;
    assert_eq!(tables(&db.preview("DROP TABLE parents CASCADE", &[]).await.unwrap().lost), [("parents", 100)]);
    let all = [("children", 200), ("notes", 10), ("parents", 100), ("toys", 200)];
    assert_eq!(tables(&db.preview("DROP SCHEMA public CASCADE", &[]).await.unwrap().lost), all);
    let preview = db.preview("TRUNCATE parents CASCADE", &[]).await.unwrap();
    assert_eq!(tables(&preview.lost), all);
    let approval = ana().phrase(preview.phrase().unwrap());
    assert_eq!(db.execute(preview, approval).await.unwrap().affected, Some(510));
}

async fn vacuum_works_and_a_drop_cascades(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, UNLOCKED).await;
    db.execute(db.preview("VACUUM", &[]).await.unwrap(), ana()).await.unwrap();
    let preview = db.preview("DROP TABLE children", &[]).await.unwrap();
    assert_eq!(tables(&preview.cascades), [("toys", 200)]);
    db.execute(preview, ana().phrase("DROP TABLE")).await.unwrap();
    assert_eq!(fresh.count("SELECT count(*) FROM toys"), 0);
}

async fn a_change_is_held_to_the_algorithm_that_was_shown(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    // The catalog does not show the row format, which rules out an instant change.
    fresh.execute("CREATE TABLE packed (id int PRIMARY KEY) ROW_FORMAT = COMPRESSED");
    let preview = db.preview("ALTER TABLE packed ADD n int -- a note", &[]).await.unwrap();
    let shown = preview.verdict().findings.iter().find_map(|finding| finding.lock.clone()).unwrap();
    assert_eq!(shown.mode, "ALGORITHM=INSTANT");
    let error = db.execute(preview, ana()).await.unwrap_err();
    assert!(error.message().contains("ALGORITHM=INSTANT is not supported"), "{error}");
    for change in [
        "ALTER TABLE packed ADD n int, ALGORITHM=INPLACE",
        "CREATE INDEX by_n ON packed (n)",
        "DROP INDEX by_n ON packed",
    ] {
        let preview = db.preview(change, &[]).await.unwrap();
        let approval = ana().phrase(preview.phrase().unwrap_or(""));
        db.execute(preview, approval).await.unwrap();
    }
}

async fn a_change_that_deletes_what_does_not_fit_is_destructive(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 1)");
    let db = open(&fresh, "mode = 'read-write'\n[decisions]\nstructural = 'allow'").await;
    let preview = db.preview("ALTER IGNORE TABLE t ADD UNIQUE (n)", &[]).await.unwrap();
    assert_eq!((preview.phrase(), preview.uncounted), (Some("DROP ROWS"), true), "{preview}");
    db.execute(preview, ana().phrase("DROP ROWS").accept_uncounted()).await.unwrap();
    assert_eq!(fresh.count("SELECT count(*) FROM t"), 1);
}
