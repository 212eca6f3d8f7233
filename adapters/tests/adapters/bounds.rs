//! The ways in which a write could change more than its preview showed, and correct writes that must still apply.

use sandal_adapters::{Approval, Database, ErrorCode, Intent, WriteRequest, connect};

use crate::support::*;

on!([Postgres, Postgres12]: what_statistics_miss_is_uncounted, rows_that_a_login_cannot_see_are_uncounted, a_drop_names_and_counts_what_goes);
on!([Postgres, Mysql, Mariadb]: a_write_through_a_view_is_followed, lost_values_count, a_reader_previews_what_a_writer_executes);
on!([Mysql, Mariadb]: what_mysql_cannot_measure_or_undo_is_uncounted, a_limit_is_pinned_to_its_rows, a_value_is_never_cut);
on!([Sqlite]: sqlite_measures_what_clears_or_replaces);

const UNLOCKED: &str = "mode = 'read-write'\nstrict = false\n[limits]\nlock_timeout = '10s'";

/// The write does not run on a plain approval, or under a named ceiling, and its preview says why.
async fn assert_uncounted(fresh: &Fresh, db: &Database, query: &str, why: &str) {
    let before = fresh.digest();
    let mut preview = db.preview(query, &[]).await.unwrap();
    let approval = ana().phrase(preview.phrase().unwrap_or(""));
    if !preview.uncounted {
        preview = db.execute(preview, approval.clone()).await.unwrap_err().preview().unwrap().clone();
    }
    assert!(preview.uncounted && preview.notes.iter().any(|note| note.contains(why)), "{preview}");
    for approval in [approval.clone(), approval.max_affected(1)] {
        assert!(db.execute(preview.clone(), approval).await.is_err());
    }
    assert_eq!(fresh.digest(), before);
}

async fn what_statistics_miss_is_uncounted(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(&trigger(engine, "clear", "AFTER UPDATE", "notes", "TRUNCATE toys"));
    let (db, update) = (writable(&fresh).await, "UPDATE notes SET parent_id = 2 WHERE id = 1");
    assert_uncounted(&fresh, &db, update, "empties `toys`").await;
    let blind = connect(&with_parameter(fresh.url(), "options=-ctrack_counts%3Doff"), policy(UNLOCKED)).await.unwrap();
    assert_uncounted(&fresh, &blind, update, "track_counts").await;
    let rehearsal = WriteRequest { rehearse: true, ..WriteRequest::new(update, &[]) };
    assert_eq!(blind.preview_write(rehearsal).await.unwrap_err().code(), ErrorCode::Blocked);
    assert_eq!(approved(&blind, "DELETE FROM toys WHERE id = 1").await.unwrap().affected, Some(1));
}

async fn rows_that_a_login_cannot_see_are_uncounted(engine: Engine) {
    let (fresh, user) = (family(engine), sandal_tests::unique_name("owner"));
    fresh.execute(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'x'; GRANT ALL ON parents, children, notes TO {user};
         CREATE POLICY own ON toys USING (id = 1);
         ALTER TABLE toys OWNER TO {user}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    ));
    let db = connect(&fresh.url_as(&user, "x"), policy(UNLOCKED)).await.unwrap();
    for query in ["TRUNCATE toys", "DROP TABLE toys", "DELETE FROM children WHERE id = 2"] {
        assert_uncounted(&fresh, &db, query, "row-level security").await;
    }
    let preview = db.preview("DELETE FROM children WHERE id = 2", &[]).await.unwrap();
    let outcome = db.execute(preview, ana().accept_uncounted()).await.unwrap();
    assert_eq!((tables(&outcome.cascades), outcome.undoable), (vec![("toys", 1)], false));
    fresh.execute(&format!("DROP OWNED BY {user}; DROP ROLE {user}"));
}

async fn a_drop_names_and_counts_what_goes(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE VIEW names AS SELECT name FROM parents; CREATE MATERIALIZED VIEW report AS SELECT * FROM names;
         CREATE TYPE size AS ENUM ('small'); ALTER TABLE notes ADD size size DEFAULT 'small';
         CREATE SCHEMA archive; CREATE TABLE events (year integer) PARTITION BY LIST (year);
         CREATE TABLE archive.old PARTITION OF events FOR VALUES IN (1); INSERT INTO events VALUES (1), (1)",
    );
    let db = open(&fresh, UNLOCKED).await;
    let preview = async |query| db.preview(query, &[]).await.unwrap();
    let drop = preview("DROP TABLE parents CASCADE").await;
    assert_eq!(tables(&drop.lost), [("parents", 100), ("report", 100)]);
    for name in ["view names", "materialized view report", "children_parent_id_fkey"] {
        assert!(drop.notes.iter().any(|note| note.contains(name)), "{drop}");
    }
    assert_eq!(tables(&preview("DROP VIEW names CASCADE").await.lost), [("report", 100)]);
    assert_eq!(tables(&preview("DROP TYPE size CASCADE").await.lost), [("notes", 10)]);
    assert_eq!(tables(&preview("DROP SCHEMA archive CASCADE").await.lost), [("archive.old", 2)]);
    assert_eq!(preview("DROP TABLE IF EXISTS nope").await.ceiling, Some(0));
}

async fn a_write_through_a_view_is_followed(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE VIEW people AS SELECT id AS number, name FROM parents WHERE id < 50");
    let (db, before) = (writable(&fresh).await, fresh.digest());
    let outcome = approved(&db, "DELETE FROM people WHERE number IN (20, 70)").await.unwrap();
    assert_eq!(
        summary(&outcome.changes),
        ["children delete ForeignKey 2", "parents delete Statement 1", "toys delete ForeignKey 2"]
    );
    db.execute(db.undo(&outcome.id).await.unwrap(), ana()).await.unwrap();
    assert_eq!(fresh.digest(), before);
}

async fn lost_values_count(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE prices (id integer, price decimal(6, 2)); INSERT INTO prices VALUES (1, 9.99), (2, 5), (3, NULL)",
    );
    let db = open(&fresh, UNLOCKED).await;
    let retype = if engine.dialect() == "mysql" { "MODIFY price" } else { "ALTER price TYPE" };
    for (change, lost) in
        [("DROP COLUMN price".into(), 2), (format!("{retype} integer"), 1), (format!("{retype} decimal(9, 3)"), 0)]
    {
        assert_eq!(
            db.preview(&format!("ALTER TABLE prices {change}"), &[]).await.unwrap().ceiling,
            Some(lost),
            "{change}"
        );
    }
    if engine.dialect() == "mysql" {
        fresh.execute("ALTER TABLE prices PARTITION BY RANGE (id) (PARTITION old VALUES LESS THAN (3), PARTITION new VALUES LESS THAN MAXVALUE)");
        assert_eq!(approved(&db, "ALTER TABLE prices DROP PARTITION old").await.unwrap().affected, Some(2));
    }
}

async fn a_reader_previews_what_a_writer_executes(engine: Engine) {
    let (fresh, user) = (family(engine), sandal_tests::unique_name("reader"));
    let (create, drop) = match engine.dialect() {
        "postgres" => (
            format!("CREATE ROLE {user} LOGIN PASSWORD 'x'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}"),
            format!("DROP OWNED BY {user}; DROP ROLE {user}"),
        ),
        _ => (
            format!("CREATE USER {user} IDENTIFIED BY 'x'; GRANT SELECT, REFERENCES ON {}.* TO {user}", fresh.name()),
            format!("DROP USER {user}"),
        ),
    };
    fresh.execute(&create);
    let (folder, rules) = (tempfile::tempdir().unwrap(), policy(UNLOCKED));
    let reader = with_ledger(&fresh.url_as(&user, "x"), rules.clone(), folder.path()).await;
    let parked = reader.run("DELETE FROM parents WHERE id = 1", &[], Intent::Propose).await;
    let writer = with_ledger(fresh.url(), rules, folder.path()).await;
    let outcome = writer.execute(writer.recall(&parked.id.unwrap()).await.unwrap(), ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.undoable, parents(&fresh)), (Some(1), true, 99));
    fresh.execute(&drop);
}

async fn what_mysql_cannot_measure_or_undo_is_uncounted(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE plain (id integer PRIMARY KEY); INSERT INTO plain VALUES (1), (2)");
    fresh.execute(&trigger(engine, "tidy", "AFTER DELETE", "plain", "DELETE FROM parents WHERE id <= 3"));
    let db = writable(&fresh).await;
    // MariaDB counts the three parents, which are within the allowance, and not what cascades from them.
    if engine == Engine::Mariadb {
        assert_uncounted(&fresh, &db, "DELETE FROM plain WHERE id = 1", "may cascade").await;
    } else {
        assert_eq!(approved(&db, "DELETE FROM plain WHERE id = 1").await.unwrap_err().code(), ErrorCode::Exceeded);
    }
    fresh.execute("CREATE TABLE old ENGINE = MyISAM AS SELECT id FROM parents");
    fresh.execute(&trigger(engine, "wipe", "AFTER UPDATE", "plain", "DELETE FROM old"));
    assert_uncounted(&fresh, &db, "UPDATE plain SET id = 9 WHERE id = 1", "cannot roll back").await;
    assert_eq!(approved(&db, "DELETE FROM toys WHERE id = 1").await.unwrap().affected, Some(1));
}

async fn a_limit_is_pinned_to_its_rows(engine: Engine) {
    let fresh = family(engine);
    // A read takes the index on `secret`, and a delete takes the primary key. They run in opposite orders.
    fresh.execute("UPDATE parents SET secret = concat(1000 - id, 'x') WHERE id > 0");
    let db = writable(&fresh).await;
    let preview = db.preview("DELETE FROM parents WHERE secret LIKE '%x' LIMIT 2", &[]).await.unwrap();
    let shown: Vec<_> = preview.changes[0].sample.iter().map(|row| row.key["id"].to_string()).collect();
    db.execute(preview, ana()).await.unwrap();
    let left = fresh.count(&format!("SELECT count(*) FROM parents WHERE id IN ({})", shown.join(", ")));
    assert_eq!((left, parents(&fresh)), (0, 98));
}

async fn a_value_is_never_cut(engine: Engine) {
    let fresh = family(engine);
    let (db, before) = (writable(&fresh).await, fresh.digest());
    // IGNORE makes a strict session store the start of the value, as one that is not strict does.
    let error = approved(&db, "UPDATE IGNORE parents SET name = repeat('x', 30) WHERE id = 1").await.unwrap_err();
    assert!(error.message().contains("another value"), "{error}");
    assert_eq!(fresh.digest(), before);
    let skipped = approved(&db, "INSERT IGNORE INTO parents VALUES (1, 'again', NULL)").await.unwrap();
    assert_eq!((skipped.affected, skipped.rows.warnings()[0].code.as_str()), (Some(0), "1062"));
}

async fn sqlite_measures_what_clears_or_replaces(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE TABLE settings (name text UNIQUE ON CONFLICT REPLACE, value); INSERT INTO settings VALUES ('a', 1);
         CREATE VIRTUAL TABLE search USING fts5(body, content = ''); INSERT INTO search (rowid, body) VALUES (1, 'word')",
    );
    fresh.execute(&trigger(engine, "clear", "AFTER UPDATE", "notes", "DELETE FROM toys"));
    let db = writable(&fresh).await;
    assert_eq!(
        approved(&db, "UPDATE notes SET parent_id = 2 WHERE id = 1").await.unwrap_err().code(),
        ErrorCode::Exceeded
    );
    fresh.execute("CREATE VIRTUAL TABLE words USING fts5(word); INSERT INTO words SELECT name FROM parents");
    fresh.execute(&trigger(engine, "forget", "AFTER DELETE", "notes", "DELETE FROM words"));
    let before = fresh.digest();
    assert_eq!(approved(&db, "DELETE FROM notes WHERE id = 1").await.unwrap_err().code(), ErrorCode::Exceeded);
    let inserts = open(&fresh, "mode = 'read-write'\n[decisions]\nwrite = 'allow'\nmutation = 'block'").await;
    for query in ["INSERT INTO settings VALUES ('a', 2)", "INSERT INTO search (search) VALUES ('delete-all')"] {
        assert!(inserts.run(query, &[], Intent::Execute(Approval::none())).await.error.is_some(), "{query}");
    }
    assert_eq!(fresh.digest(), before);
    for query in ["UPDATE words SET word = 'old' WHERE rowid <= 2", "DELETE FROM words WHERE rowid <= 2"] {
        assert_eq!(approved(&db, query).await.unwrap().affected, Some(2));
    }
}
