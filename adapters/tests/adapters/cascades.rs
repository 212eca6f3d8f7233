//! What foreign keys and triggers add to a write.

use sandal_adapters::{ErrorCode, Excess};

use crate::support::*;

on!(sql: cascades_are_counted_in_every_table_and_held, a_table_that_refers_to_itself_is_followed_to_the_end);
on!(sql: triggers_are_named_and_what_they_destroy_counts, a_row_reached_by_two_keys_counts_once);
on!([Postgres, Mysql, Sqlite]: a_cycle_of_tables_is_followed);
on!([Postgres, Postgres12]: partitions_count_as_their_table);
on!([Sqlite]: tables_without_a_rowid_and_stamping_triggers_are_counted_right);

async fn cascades_are_counted_in_every_table_and_held(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview = async || db.preview(delete_first_five(engine), &[]).await.unwrap();
    let first = preview().await;
    assert_eq!(
        (tables(&first.cascades), first.ceiling),
        (vec![("children", 10), ("notes", 5), ("toys", 10)], Some(30))
    );
    // One table shrinks as another grows, so that only a ceiling for each can tell.
    fresh.execute("INSERT INTO toys VALUES (500, 1); DELETE FROM notes WHERE id = 1");
    let before = fresh.digest();
    let error = db.execute(first, ana()).await.unwrap_err();
    assert!(
        error.excess() == Some(Excess { approved: 10, actual: 11 }) && error.message().contains("`toys`"),
        "{error}"
    );
    assert_eq!(
        db.execute(preview().await, ana().max_affected(29)).await.unwrap_err().excess(),
        Some(Excess { approved: 29, actual: 30 })
    );
    assert_eq!(fresh.digest(), before);
    let outcome = db.execute(preview().await, ana()).await.unwrap();
    assert_eq!(tables(&outcome.cascades), [("children", 10), ("notes", 4), ("toys", 11)]);

    let renumber = db.preview("UPDATE parents SET id = 900 WHERE id = 50", &[]).await.unwrap();
    assert_eq!(tables(&renumber.cascades), [("children", 2)]);
    assert_eq!(tables(&db.execute(renumber, ana()).await.unwrap().cascades), [("children", 2)]);
}

async fn a_table_that_refers_to_itself_is_followed_to_the_end(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE tree (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
         INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, 4), (6, 2), (7, NULL), (8, 7), (9, NULL)",
    );
    let (db, delete) = (writable(&fresh).await, "DELETE FROM tree WHERE id IN (1, 2)");
    let preview = db.preview(delete, &[]).await.unwrap();
    assert_eq!((preview.affected, tables(&preview.cascades)), (Some(2), vec![("tree", 4)]));
    fresh.execute("INSERT INTO tree VALUES (10, 5)");
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().excess(), Some(Excess { approved: 6, actual: 7 }));
    db.execute(db.preview(delete, &[]).await.unwrap(), ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT count(*) FROM tree"), 3);
}

async fn a_row_reached_by_two_keys_counts_once(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE TABLE pairs (a integer, b integer, FOREIGN KEY (a) REFERENCES toys (id) ON DELETE SET NULL,
             FOREIGN KEY (b) REFERENCES toys (id) ON DELETE SET NULL);
         INSERT INTO pairs VALUES (1, 2), (1, 9), (8, 9)",
    );
    let db = writable(&fresh).await;
    let preview = db.preview("DELETE FROM toys WHERE id < 3", &[]).await.unwrap();
    assert_eq!(tables(&preview.cascades), [("pairs", 2)]);
    assert_eq!(db.execute(preview, ana()).await.unwrap().affected, Some(2));
}

async fn a_cycle_of_tables_is_followed(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let back = "REFERENCES b (id) ON DELETE CASCADE";
    fresh.execute(&format!(
        "CREATE TABLE a (id int PRIMARY KEY, b_id int {});
         CREATE TABLE b (id int PRIMARY KEY, a_id int, FOREIGN KEY (a_id) REFERENCES a (id) ON DELETE CASCADE);
         INSERT INTO a VALUES (1, NULL), (9, NULL); INSERT INTO b VALUES (1, 1); INSERT INTO a VALUES (2, 1); INSERT INTO b VALUES (2, 2)",
        if engine == Engine::Sqlite { back } else { "" }
    ));
    if engine != Engine::Sqlite {
        fresh.execute(&format!("ALTER TABLE a ADD FOREIGN KEY (b_id) {back}"));
    }
    let db = writable(&fresh).await;
    let preview = db.preview("DELETE FROM a WHERE id = 1", &[]).await.unwrap();
    assert_eq!(tables(&preview.cascades), [("a", 1), ("b", 2)]);
    db.execute(preview, ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT count(*) FROM a"), 1);
}

fn add_trigger(fresh: &Fresh, name: &str, event: &str, body: &str) {
    fresh.execute(&trigger(fresh.engine(), name, &format!("AFTER {event}"), "toys", body));
}

async fn triggers_are_named_and_what_they_destroy_counts(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE history (id int)");
    add_trigger(&fresh, "remember", "UPDATE", "INSERT INTO history VALUES (OLD.id)");
    add_trigger(&fresh, "purge_notes", "DELETE", "DELETE FROM notes WHERE id > 0");
    let db = open(&fresh, "mode = 'read-write'\n[limits]\ntrigger_rows = 9\nlock_timeout = '10s'").await;
    let update = db.preview("UPDATE toys SET child_id = 9 WHERE id < 3", &[]).await.unwrap();
    assert_eq!(update.triggers, ["remember on toys"]);
    assert_eq!(db.execute(update, ana()).await.unwrap().affected, Some(2));
    let delete = db.preview("DELETE FROM toys WHERE id = 1", &[]).await.unwrap();
    assert_eq!(delete.triggers, ["purge_notes on toys"]);
    assert_eq!(db.execute(delete, ana()).await.unwrap_err().excess(), Some(Excess { approved: 9, actual: 10 }));
    assert_eq!(fresh.count("SELECT count(*) FROM notes"), 10);

    // A trigger and a cascade together, each counted once.
    fresh.execute("CREATE TABLE parts (toy_id integer, FOREIGN KEY (toy_id) REFERENCES toys (id) ON DELETE CASCADE)");
    fresh.execute("INSERT INTO parts VALUES (1), (1), (1)");
    let delete = async |most| {
        db.execute(db.preview("DELETE FROM toys WHERE id = 1", &[]).await.unwrap(), ana().max_affected(most)).await
    };
    assert_eq!(delete(13).await.unwrap_err().excess(), Some(Excess { approved: 13, actual: 14 }));
    assert_eq!(tables(&delete(14).await.unwrap().cascades), [("parts", 3)]);
}

async fn partitions_count_as_their_table(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE TABLE events (id int, toy_id int REFERENCES toys ON DELETE CASCADE) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
         CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (99);
         INSERT INTO events VALUES (1, 1), (11, 1), (2, 2)",
    );
    let db = writable(&fresh).await;
    let moved = db.preview("UPDATE events SET id = 20 WHERE id = 2", &[]).await.unwrap();
    assert_eq!(db.execute(moved, ana()).await.unwrap().affected, Some(1));
    let preview = db.preview("DELETE FROM toys WHERE id = 1", &[]).await.unwrap();
    assert_eq!(tables(&preview.cascades), [("events", 2)]);
    fresh.execute("INSERT INTO events VALUES (12, 1)");
    assert_eq!(db.execute(preview, ana()).await.unwrap_err().code(), ErrorCode::Exceeded);
}

async fn tables_without_a_rowid_and_stamping_triggers_are_counted_right(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE TABLE tags (toy_id REFERENCES toys ON DELETE CASCADE, tag, PRIMARY KEY (toy_id, tag)) WITHOUT ROWID;
         INSERT INTO tags VALUES (1, 'a'); ALTER TABLE toys ADD stamp; CREATE VIRTUAL TABLE words USING fts5(word)",
    );
    add_trigger(
        &fresh,
        "stamp",
        "UPDATE OF child_id",
        "UPDATE toys SET stamp = 1 WHERE id = NEW.id; INSERT INTO words VALUES ('x')",
    );
    let db = writable(&fresh).await;
    let update = db.preview("UPDATE toys SET child_id = 9 WHERE id < 3", &[]).await.unwrap();
    assert_eq!(db.execute(update, ana()).await.unwrap().affected, Some(2));
    assert_eq!(db.query("SELECT * FROM words WHERE words MATCH 'x'", &[]).await.unwrap().len(), 2);
    let delete = db.preview("DELETE FROM toys WHERE id = 1", &[]).await.unwrap();
    fresh.execute("INSERT INTO tags VALUES (1, 'b')");
    assert_eq!(db.execute(delete, ana()).await.unwrap_err().excess(), Some(Excess { approved: 1, actual: 2 }));
}
