//! A later step is held to the rows that a person saw, and to those that earlier steps wrote.

use sandal_adapters::{Database, ErrorCode, Preview, Status, ToolProgress, WriteRequest};
use serde_json::json;

use crate::support::*;

on!([Postgres, Mysql, Mariadb, Sqlite, MongodbReplicaSet]: another_writers_value_is_not_overwritten, an_unseen_row_is_not_deleted);
on!([Postgres, Mysql, Sqlite]: two_steps_on_a_stamped_row_are_undone);
on!([Postgres, Mysql, Mariadb, Sqlite]: only_a_later_step_gets_the_last_id);
on!([Mariadb]: a_sequence_forgets_an_earlier_call);
on!([Mysql, Mongodb]: without_a_transaction_a_failure_says_what_stands, without_a_transaction_a_tool_is_refused_whole);

async fn preview(db: &Database, steps: &[&str]) -> Preview {
    db.preview_write(steps.iter().copied().collect()).await.unwrap()
}

/// Sets a column of one parent, as Sandal and the plain driver both take it.
fn set(engine: Engine, id: i32, column: &str, value: &str) -> String {
    let update = json!({"update": "parents", "updates": [{"q": {"_id": id}, "u": {"$set": {column: value}}}]});
    pick(engine, &format!("UPDATE parents SET {column} = '{value}' WHERE id = {id}"), &update.to_string()).to_owned()
}

async fn another_writers_value_is_not_overwritten(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    for (id, rehearse) in [(1, false), (2, false), (1, true)] {
        let steps = [set(engine, 1, "name", "first"), set(engine, id, "secret", &format!("mine {id}"))];
        let request = WriteRequest { rehearse, ..steps.iter().map(String::as_str).collect() };
        let shown = db.preview_write(request).await.unwrap();
        fresh.execute(&set(engine, id, "secret", &format!("theirs {id}")));
        let error = db.execute(shown, ana()).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::StalePreview, "{error}");
        let again = error.preview().unwrap().clone();
        assert!(again.to_string().contains(&format!("theirs {id}")), "{again}");
        db.execute(again, ana()).await.unwrap();
    }
    let twice = preview(&db, &[&set(engine, 3, "name", "a"), &set(engine, 3, "name", "b")]).await;
    assert_eq!(db.execute(twice, ana()).await.unwrap().affected, Some(2));
}

async fn an_unseen_row_is_not_deleted(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(pick(engine, "DELETE FROM children", r#"{"ping": 1}"#));
    let db = writable(&fresh).await;
    let purge = pick(engine, "DELETE FROM parents WHERE name = 'old'", "db.parents.deleteMany({name: 'old'})");
    let shown = preview(&db, &[&set(engine, 1, "secret", "x"), purge]).await;
    fresh.execute(&set(engine, 50, "name", "old"));
    assert!(db.execute(shown, ana()).await.unwrap_err().preview().is_some());
    assert_eq!(parents(&fresh), 100);

    let shown = preview(&db, &[&set(engine, 51, "name", "old"), purge]).await;
    db.execute(shown, ana()).await.unwrap();
    assert_eq!(parents(&fresh), 98);
}

async fn two_steps_on_a_stamped_row_are_undone(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(match engine.dialect() {
        "postgres" => "CREATE TABLE t (id int PRIMARY KEY, a int, b int, updated_at timestamp);
            CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.updated_at = clock_timestamp(); RETURN NEW; END$$;
            CREATE TRIGGER stamp BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION stamp()",
        "mysql" => "CREATE TABLE t (id int PRIMARY KEY, a int, b int, updated_at datetime(6));
            CREATE TRIGGER stamp BEFORE UPDATE ON t FOR EACH ROW SET NEW.updated_at = now(6)",
        _ => "CREATE TABLE t (id int PRIMARY KEY, a int, b int, updated_at text);
            CREATE TRIGGER stamp AFTER UPDATE OF a, b ON t BEGIN UPDATE t SET updated_at = random() WHERE id = new.id; END",
    });
    fresh.execute("INSERT INTO t (id, a, b) VALUES (1, 0, 0)");
    let db = writable(&fresh).await;
    let shown = preview(&db, &["UPDATE t SET a = 1 WHERE id = 1", "UPDATE t SET b = 1 WHERE id = 1"]).await;
    let outcome = db.execute(shown, ana()).await.unwrap();
    let undone = db.execute(db.undo(&outcome.id).await.unwrap(), ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT a + b FROM t"), 0);
    assert!(undone.rows.warnings().iter().any(|warning| warning.to_string().contains("`updated_at` of `t`")));
}

fn without_transactions(engine: Engine) -> Fresh {
    if is_mongodb(engine) {
        return family(engine);
    }
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE parents (id int PRIMARY KEY, name text, secret text) ENGINE = MyISAM;
         INSERT INTO parents (id, name) VALUES (1, 'new'), (2, 'new'), (3, 'new')",
    );
    fresh
}

async fn without_a_transaction_a_failure_says_what_stands(engine: Engine) {
    let fresh = without_transactions(engine);
    let db = writable(&fresh).await;
    let purge = pick(engine, "DELETE FROM parents WHERE name = 'old'", "db.parents.deleteMany({name: 'old'})");
    let shown = preview(&db, &[&set(engine, 1, "secret", "x"), purge]).await;
    fresh.execute(&set(engine, 2, "name", "old"));
    let error = db.execute(shown, ana()).await.unwrap_err().to_string();
    assert!(error.contains("step 1 stands") && !error.contains("nothing was changed"), "{error}");
}

async fn without_a_transaction_a_tool_is_refused_whole(engine: Engine) {
    let fresh = without_transactions(engine);
    let steps = json!([set(engine, 1, "name", "paid"), set(engine, 999, "name", "paid")]);
    let db = open(&fresh, &format!("[tools.pay]\ndescription = 'Pays.'\nrows = 2\nsteps = {steps}")).await;
    let before = fresh.digest();
    let outcome = match db.call_tool("pay", serde_json::Map::new(), None).await.unwrap() {
        ToolProgress::NeedsApproval(shown) => db.execute(shown, ana()).await.unwrap(),
        ToolProgress::Done(outcome) => outcome,
    };
    assert_eq!((outcome.status, fresh.digest()), (Status::PreconditionFailed, before));
}

async fn only_a_later_step_gets_the_last_id(engine: Engine) {
    let (key, last_id) = match engine.dialect() {
        "postgres" => ("serial PRIMARY KEY", "lastval()"),
        "mysql" => ("int AUTO_INCREMENT PRIMARY KEY", "LAST_INSERT_ID()"),
        _ => ("integer PRIMARY KEY", "last_insert_rowid()"),
    };
    let fresh = Fresh::empty(engine);
    fresh.execute(&format!("CREATE TABLE carts (id {key}, owner text); CREATE TABLE items (cart_id int PRIMARY KEY)"));
    let (db, item) = (writable(&fresh).await, format!("INSERT INTO items VALUES ({last_id})"));
    approved(&db, "INSERT INTO carts (owner) VALUES ('another caller')").await.unwrap();
    assert!(approved(&db, &item).await.is_err());
    assert_eq!(db.query(&format!("SELECT {last_id}"), &[]).await.unwrap_err().code(), ErrorCode::Blocked);
    // PostgreSQL refuses this, and the others store the 0 of a new session.
    let _ = db.execute(preview(&db, &["UPDATE carts SET owner = 'x' WHERE id = 9", &item]).await, ana()).await;
    assert_eq!(fresh.count("SELECT count(*) FROM items JOIN carts ON id = cart_id"), 0);
    match engine.dialect() {
        "postgres" => _ = approved(&db, "INSERT INTO carts (owner) VALUES (currval('carts_id_seq'))").await.unwrap(),
        "mysql" => {
            for variable in ["@@last_insert_id", "@@SESSION.identity"] {
                let error = approved(&db, &format!("INSERT INTO items VALUES ({variable})")).await.unwrap_err();
                assert_eq!(error.code(), ErrorCode::Blocked);
            }
        }
        _ => {}
    }
    db.execute(preview(&db, &["INSERT INTO carts (owner) VALUES ('ours')", &item]).await, ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT count(*) FROM items JOIN carts ON id = cart_id WHERE owner = 'ours'"), 1);
}

async fn a_sequence_forgets_an_earlier_call(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE SEQUENCE s; CREATE TABLE carts (id int PRIMARY KEY DEFAULT (NEXT VALUE FOR s), n int);
         CREATE TABLE items (id int PRIMARY KEY, cart_id int)",
    );
    let (db, cart) = (writable(&fresh).await, "INSERT INTO carts (n) VALUES (1)");
    approved(&db, cart).await.unwrap();
    let steps = ["INSERT INTO items VALUES (1, NULL)", "INSERT INTO items VALUES (2, PREVIOUS VALUE FOR s)"];
    db.execute(preview(&db, &steps).await, ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT count(cart_id) FROM items"), 0);
    let steps = [cart, "INSERT INTO items VALUES (3, PREVIOUS VALUE FOR s)"];
    db.execute(preview(&db, &steps).await, ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT count(*) FROM items WHERE cart_id = (SELECT max(id) FROM carts)"), 1);
}
