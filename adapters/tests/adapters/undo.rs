//! Undo: exact values, conflicts, triggers, and closed data.

use sandal_adapters::{Context, Database, ErrorCode, Ledger, Options, Outcome, WriteRequest, connect_with};

use crate::support::*;

on!([Postgres, Mysql, Sqlite]: a_row_that_could_not_be_put_back_is_named_beforehand);
on!([Postgres, Sqlite]: a_shift_under_a_partial_index_comes_back);
on!([Postgres, Postgres12, Mysql, Mariadb, Sqlite]: awkward_values_come_back_exactly);
on!([Postgres, Mysql, Mariadb, Sqlite]: later_work_is_never_destroyed, a_counter_does_not_count_twice);
on!([Postgres, Mysql, Sqlite]: closed_values_are_masked_and_sealed, a_tenant_reaches_only_its_own_rows);
on!([Mysql, Mariadb]: a_zero_key_and_a_zero_date_come_back, a_join_may_delete_what_its_cascade_does);
on!([Mysql, Mariadb]: a_time_in_an_hour_that_repeats_comes_back, a_blank_enum_comes_back);
on!([Postgres, Mysql, Mariadb, Sqlite]: values_that_no_read_foresaw_come_back);
on!([Mysql, Mysql8]: a_decimal_in_json_comes_back, a_cascade_may_come_back_to_the_rows_that_are_deleted);
on!([Postgres, Sqlite]: keys_that_pass_between_rows_come_back, an_undo_holds_only_the_rows_that_went);
on!([Sqlite]: a_preview_says_when_there_is_no_undo, a_replace_and_its_cascades_come_back);
on!([Postgres, Sqlite]: a_row_that_is_updated_before_it_goes_may_fire_triggers);
on!([Mysql, Mariadb, Sqlite]: unique_values_that_were_swapped_come_back);

async fn undo(db: &Database, outcome: &Outcome) -> sandal_adapters::Result<Outcome> {
    db.execute(db.undo(&outcome.id).await?, ana()).await
}

async fn awkward_values_come_back_exactly(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let (table, exact) = match engine.dialect() {
        "postgres" => (
            r#"CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN code AS char(4);
               CREATE TABLE "Odd Things" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v int, j json, b jsonb, f float8, r real,
                   n numeric, x bytea, a text[], m mood[], p pair, c code, i interval, at timestamptz, d date, boxes box[],
                   bits varbit, net inet, twice int GENERATED ALWAYS AS (v * 2) STORED);
               INSERT INTO "Odd Things" (v, j, b, f, r, n, x, a, m, p, c, i, at, d, boxes, bits, net) VALUES
                 (1, '{"b": 1,  "b": 2}', 'null', '-0', 0.1, 1.500, '\x00ff', '[0:1]={"a,b",NULL}', '{ok}', '(1,"x\\y")', 'a',
                  '-1 year 2 days', '2027-01-01 00:00:00.000001+05:30', '0044-03-15 BC', '{(1,1),(0,0);(2,2),(1,1)}', B'101', '10.0.0.1'),
                 (2, NULL, '"é\\"', 'NaN', 'Infinity', 'NaN', '', '{{"NULL","\""},{"",\\}}', '{}', NULL, NULL, NULL, 'infinity', NULL, NULL, NULL, NULL)"#,
            r#"SELECT t::text FROM "Odd Things" t ORDER BY id"#,
        ),
        "mysql" => (
            r#"CREATE TABLE `Odd Things` (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, v int, j json, f double, r float, n decimal(30, 9),
                   x blob, l varchar(9) CHARACTER SET latin1, e enum('1', '0'), s set('a', 'b'), bits bit(9), y year, t time(6),
                   at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), g point,
                   twice int GENERATED ALWAYS AS (v * 2) STORED);
               INSERT INTO `Odd Things` (id, v, j, f, r, n, x, l, e, s, bits, y, t, g) VALUES
                 (1, 1, '{"a": [1.0, "\\\\"]}', 1e-320, 0.1, 123456789012345678901.000000001, X'00ff', 'é'':x\\', '0', 'a,b', b'100000001', 1999,
                  '-100:00:00.5', Point(1, 2)),
                 (18446744073709551000, 2, 'null', NULL, NULL, NULL, '', '', NULL, '', NULL, NULL, NULL, NULL)"#,
            "SELECT id, v, j, f, r + 0e0, n, hex(x), hex(l), e, s, bits + 0, y, t, at, hex(g) FROM `Odd Things` ORDER BY id",
        ),
        _ => (
            r#"CREATE TABLE "Odd Things" (id integer PRIMARY KEY, v int, a, b, c text, f real, twice AS (v * 2));
               INSERT INTO "Odd Things" VALUES (1, 1, 1.0, '1', CAST(X'636166e9' AS TEXT), 0.1 + 0.2),
                   (-9223372036854775808, 2, X'00ff', 4.9e-324, 'a''' || char(0) || 'b', -9e999)"#,
            r#"SELECT id, v, quote(a), quote(b), typeof(c), hex(c), quote(f) FROM "Odd Things" ORDER BY id"#,
        ),
    };
    fresh.execute(table);
    let (db, before) = (writable(&fresh).await, fresh.rows(exact));
    let name = if engine.dialect() == "mysql" { "`Odd Things`" } else { r#""Odd Things""# };
    for query in [format!("DELETE FROM {name} WHERE v > 0"), format!("UPDATE {name} SET v = v + 1 WHERE v > 0")] {
        let outcome = approved(&db, &query).await.unwrap();
        let after = fresh.rows(exact);
        let undone = undo(&db, &outcome).await.unwrap();
        assert_eq!(fresh.rows(exact), before);
        assert_eq!(undo(&db, &outcome).await.unwrap_err().code(), ErrorCode::UndoConflict);
        let redone = undo(&db, &undone).await.unwrap();
        assert_eq!(fresh.rows(exact), after);
        undo(&db, &redone).await.unwrap();
    }
}

async fn a_zero_key_and_a_zero_date_come_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "SET SESSION sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';
         CREATE TABLE legacy (id int AUTO_INCREMENT PRIMARY KEY, born date);
         INSERT INTO legacy VALUES (0, '0000-00-00'), (5, '2020-02-31')",
    );
    let (exact, mode) = ("SELECT id, concat(born) FROM legacy ORDER BY id", "SELECT @@session.sql_mode");
    let (db, before) = (writable(&fresh).await, fresh.rows(exact));
    let usual = db.query(mode, &[]).await.unwrap().rows;
    let deleted =
        db.execute(db.preview("DELETE FROM legacy WHERE id < 9", &[]).await.unwrap(), ana().phrase("DELETE ALL"));
    undo(&db, &deleted.await.unwrap()).await.unwrap();
    assert_eq!(fresh.rows(exact), before);
    assert_eq!(db.query(mode, &[]).await.unwrap().rows.get(0).unwrap().get(0), usual.get(0).unwrap().get(0));
}

async fn a_blank_enum_comes_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE legacy (id int PRIMARY KEY, size enum('s', 'l') NOT NULL, raw enum('a') CHARSET binary);
         INSERT IGNORE INTO legacy VALUES (1, 'xl', 'a'), (2, 's', 'b'), (3, 'l', 'b')",
    );
    let (db, exact) = (writable(&fresh).await, "SELECT id, size + 0, raw + 0 FROM legacy ORDER BY id");
    let queries = [
        "DELETE FROM legacy WHERE id = 1",
        "DELETE FROM legacy WHERE id = 3",
        "UPDATE legacy SET size = 'l' WHERE id < 3",
    ];
    assert_undoes(&fresh, &db, exact, &queries).await;
    assert!(approved(&db, "UPDATE legacy SET size = '' WHERE id = 2").await.is_err());
}

/// Undo data is filed while a write runs, from the values that it is expected to leave.
async fn values_that_no_read_foresaw_come_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let stamp = if engine.dialect() == "mysql" { "datetime(6) ON UPDATE now(6)" } else { "text" };
    fresh.execute(&format!(
        "CREATE TABLE stock (id int PRIMARY KEY, n int, code char(4), twice int GENERATED ALWAYS AS (n * 2) STORED, at {stamp});
         INSERT INTO stock (id, n, code) VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')"
    ));
    let queries = ["UPDATE stock SET n = n + 1 WHERE id < 3", "UPDATE stock SET code = 'z  ' WHERE id < 3"];
    assert_undoes(&fresh, &writable(&fresh).await, "SELECT * FROM stock ORDER BY id", &queries).await;
}

/// Each write is undone, done again by undoing that, and undone once more.
async fn assert_undoes(fresh: &Fresh, db: &Database, exact: &str, queries: &[&str]) {
    let before = fresh.rows(exact);
    for query in queries {
        let mut outcome = approved(db, query).await.unwrap();
        let after = fresh.rows(exact);
        assert_ne!(after, before, "{query}");
        for wanted in [&before, &after, &before] {
            outcome = undo(db, &outcome).await.unwrap_or_else(|error| panic!("{query}: {error}"));
            assert_eq!(&fresh.rows(exact), wanted, "{query}");
        }
    }
}

async fn a_time_in_an_hour_that_repeats_comes_back(engine: Engine) {
    let server = sandal_tests::PrivateServer::start(engine);
    let fresh = Fresh::empty_on(&server);
    // The clocks of this zone go back at 06:00 UTC on 1 November 2026.
    fresh.execute(
        "INSERT INTO mysql.time_zone VALUES (9000, 'N'); INSERT INTO mysql.time_zone_name VALUES ('Seasons', 9000);
         INSERT INTO mysql.time_zone_transition_type VALUES (9000, 0, -18000, 0, 'S'), (9000, 1, -14400, 1, 'D');
         INSERT INTO mysql.time_zone_transition VALUES (9000, 1772953200, 1), (9000, 1793512800, 0);
         CREATE TABLE readings (id int PRIMARY KEY, at timestamp(3) NULL UNIQUE, seen timestamp NULL);
         INSERT INTO readings VALUES (1, '2026-11-01 05:30:00.25', '2026-07-01 12:00:00'), (2, '2026-11-01 06:30:00.25', '2026-11-01 05:10:00'),
             (3, NULL, '2026-12-01 12:00:00');
         SET GLOBAL time_zone = 'Seasons'",
    );
    let (db, exact) =
        (writable(&fresh).await, "SELECT id, unix_timestamp(at), unix_timestamp(seen) FROM readings ORDER BY id");
    let writes =
        ["DELETE FROM readings WHERE id < 9", "UPDATE readings SET at = NULL, seen = '2026-01-01' WHERE id < 9"];
    assert_undoes(&fresh, &db, exact, &writes).await;
    approved(&db, "UPDATE readings SET seen = '2026-12-01 07:00:00' WHERE id = 1").await.unwrap();
    assert_eq!(fresh.count("SELECT hour(seen) FROM readings WHERE id = 1"), 12, "the session has its own zone again");
}

async fn a_decimal_in_json_comes_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        r#"CREATE TABLE prices (id int PRIMARY KEY, j json);
           INSERT INTO prices VALUES (1, JSON_OBJECT('a "b', 1.50, 'é.*', JSON_ARRAY(2.5e0, '1.50', 100.00, 1e20, 1e0, JSON_ARRAY(-0.10)))),
               (2, CAST(12345678901234567890123.000000000000000001 AS JSON)), (3, NULL), (4, '{"plain": 1.5}')"#,
    );
    let writes = ["DELETE FROM prices WHERE id < 9", "UPDATE prices SET j = '[]' WHERE id < 9"];
    let exact = "SELECT id, j, json_type(j) FROM prices ORDER BY id";
    assert_undoes(&fresh, &writable(&fresh).await, exact, &writes).await;
}

async fn a_cascade_may_come_back_to_the_rows_that_are_deleted(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE posts (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES posts (id) ON DELETE CASCADE);
         INSERT INTO posts VALUES (1, 1), (2, 1), (3, 2), (4, 4), (5, NULL), (6, 5); UPDATE posts SET up = 6 WHERE id = 5",
    );
    let writes =
        ["DELETE FROM posts WHERE id <= 2", "DELETE FROM posts WHERE id = 4", "DELETE FROM posts WHERE id = 5"];
    assert_undoes(&fresh, &writable(&fresh).await, "SELECT * FROM posts ORDER BY id", &writes).await;
}

async fn keys_that_pass_between_rows_come_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE seats (id int PRIMARY KEY, name text); INSERT INTO seats VALUES (2, 'a'), (3, 'b'), (4, 'c');
         CREATE TABLE tickets (id int PRIMARY KEY, seat int REFERENCES seats); INSERT INTO tickets VALUES (1, 2), (2, 3)",
    );
    let (exact, shift) = ("SELECT * FROM seats ORDER BY id", "UPDATE seats SET id = id - 1 WHERE id < 9");
    assert_undoes(&fresh, &writable(&fresh).await, exact, &[shift]).await;
}

async fn a_replace_and_its_cascades_come_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE a (id integer PRIMARY KEY, u int UNIQUE, up int REFERENCES a ON DELETE CASCADE);
         CREATE TABLE b (id integer PRIMARY KEY, a int REFERENCES a ON DELETE SET NULL);
         INSERT INTO a VALUES (1, 1, NULL), (2, 2, NULL), (3, 3, 4), (4, 4, 3); INSERT INTO b VALUES (1, 2)",
    );
    let exact = "SELECT * FROM a UNION ALL SELECT id, a, 'b' FROM b";
    let writes = [
        "REPLACE INTO a VALUES (1, 2, NULL)",
        "REPLACE INTO a VALUES (3, 30, NULL)",
        "REPLACE INTO a VALUES (1, 9, NULL), (2, 9, NULL)",
        "REPLACE INTO a VALUES (7, 1, NULL), (1, 8, NULL)",
        "REPLACE INTO a VALUES (1, 2, NULL), (2, 1, NULL)",
        "REPLACE INTO a VALUES (1, 3, NULL), (2, 1, 1), (3, 2, 1)",
        "REPLACE INTO a VALUES (7, 7, 1), (8, 8, 7), (9, 1, NULL)",
    ];
    assert_undoes(&fresh, &writable(&fresh).await, exact, &writes).await;
}

async fn a_row_that_is_updated_before_it_goes_may_fire_triggers(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE a (id integer PRIMARY KEY, up int REFERENCES a ON DELETE SET NULL);
         CREATE TABLE tally (n int); INSERT INTO tally VALUES (0); INSERT INTO a VALUES (1, 2), (2, 1)",
    );
    fresh.execute(&trigger(engine, "counts", "AFTER UPDATE", "a", "UPDATE tally SET n = n + 1"));
    let db = writable(&fresh).await;
    let deleted = approved(&db, "DELETE FROM a WHERE id < 3").await.unwrap();
    let restored = undo(&db, &deleted).await.unwrap();
    assert_eq!(undo(&db, &restored).await.unwrap().affected, Some(2));
}

async fn unique_values_that_were_swapped_come_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE a (id integer PRIMARY KEY, u int NOT NULL UNIQUE, note varchar(9));
         CREATE TABLE b (id integer PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE);
         INSERT INTO a VALUES (1, 1, 'x'), (2, 2, 'y'), (3, 3, 'z'); INSERT INTO b VALUES (1, 2), (2, 3)",
    );
    let exact = "SELECT * FROM a UNION ALL SELECT id, a, 'b' FROM b ORDER BY 3, 1";
    let writes =
        ["REPLACE INTO a VALUES (1, 2, 'x'), (2, 1, NULL)", "REPLACE INTO a (id, u) VALUES (1, 2), (2, 3), (3, 1)"];
    assert_undoes(&fresh, &writable(&fresh).await, exact, &writes).await;
}

/// A delete's undo data goes to the ledger while it runs, and must be put right if it does otherwise.
async fn an_undo_holds_only_the_rows_that_went(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview = db.preview("DELETE FROM toys WHERE id <= 3", &[]).await.unwrap();
    fresh.execute(&match engine {
        Engine::Sqlite => {
            "CREATE TRIGGER spare BEFORE DELETE ON toys WHEN OLD.id = 2 BEGIN SELECT RAISE(IGNORE); END".into()
        }
        _ => trigger(engine, "spare", "BEFORE DELETE", "toys", "IF OLD.id = 2 THEN RETURN NULL; END IF"),
    });
    let (before, outcome) = (fresh.digest(), db.execute(preview, ana()).await.unwrap());
    assert_eq!(db.ledger().get(&outcome.id).await.unwrap().unwrap().affected, Some(2));
    let preview = db.undo(&outcome.id).await.unwrap();
    assert!(preview.to_string().contains("Finding: takes back what an earlier write did to `toys`"), "{preview}");
    assert_eq!((db.execute(preview, ana()).await.unwrap().affected, fresh.digest()), (Some(2), before));
}

async fn a_join_may_delete_what_its_cascade_does(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1), (2);
         CREATE TABLE o (id int PRIMARY KEY, u int, FOREIGN KEY (u) REFERENCES u (id) ON DELETE CASCADE);
         INSERT INTO o VALUES (1, 1), (2, 2)",
    );
    let (db, before) = (writable(&fresh).await, fresh.rows("SELECT * FROM o ORDER BY id"));
    let preview = db.preview("DELETE u, o FROM u JOIN o ON o.u = u.id WHERE u.id = 1", &[]).await.unwrap();
    let deleted = db.execute(preview, ana()).await.unwrap();
    assert_eq!(fresh.rows("SELECT * FROM o").len(), 1);
    undo(&db, &deleted).await.unwrap();
    assert_eq!(fresh.rows("SELECT * FROM o ORDER BY id"), before);
}

async fn later_work_is_never_destroyed(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let cases = [
        ("UPDATE parents SET name = 'old' WHERE id <= 2", "UPDATE parents SET secret = NULL WHERE id = 2"),
        ("INSERT INTO parents VALUES (200, 'new', NULL)", "INSERT INTO children VALUES (900, 200)"),
        ("DELETE FROM toys WHERE id = 9", "INSERT INTO toys VALUES (9, 1)"),
        ("DELETE FROM toys WHERE id = 8", "DELETE FROM children WHERE id = 8"),
        ("UPDATE parents SET secret = NULL WHERE id = 50", "UPDATE parents SET secret = 'hidden-50' WHERE id = 51"),
    ];
    for (query, later) in cases {
        let outcome = approved(&db, query).await.unwrap();
        let preview = db.undo(&outcome.id).await.unwrap();
        fresh.execute(later);
        let before = fresh.digest();
        assert_eq!(db.execute(preview, ana()).await.expect_err(query).code(), ErrorCode::UndoConflict);
        assert_eq!(undo(&db, &outcome).await.unwrap_err().code(), ErrorCode::UndoConflict);
        assert_eq!(fresh.digest(), before);
    }
}

async fn a_counter_does_not_count_twice(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("ALTER TABLE children ADD toys integer DEFAULT 1");
    fresh.execute(&trigger(
        engine,
        "tally",
        "AFTER INSERT",
        "toys",
        "UPDATE children SET toys = toys + 1 WHERE id = NEW.child_id",
    ));
    let db = writable(&fresh).await;
    let outcome = approved(&db, "DELETE FROM children WHERE id = 1").await.unwrap();
    let preview = db.undo(&outcome.id).await.unwrap();
    assert!(preview.notes.iter().any(|note| note.contains("triggers fire again")), "{preview}");
    let error = db.execute(preview, ana()).await.unwrap_err();
    assert_eq!((error.code(), fresh.count("SELECT count(*) FROM children")), (ErrorCode::StalePreview, 199));
    assert!(error.preview().unwrap().to_string().contains("id = 1: toys 1 → 2"), "{}", error.preview().unwrap());
    db.execute(error.preview().unwrap().clone(), ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT toys FROM children WHERE id = 1"), 2);
}

async fn a_preview_says_when_there_is_no_undo(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE TABLE log (n); INSERT INTO log VALUES (1), (2)");
    let db = writable(&fresh).await;
    let erasure = WriteRequest { no_undo: true, ..WriteRequest::new("DELETE FROM toys WHERE id = 1", &[]) };
    for (request, why) in
        [(WriteRequest::new("DELETE FROM log WHERE n = 1", &[]), "has no key"), (erasure, "keep none")]
    {
        let preview = db.preview_write(request).await.unwrap();
        assert!(!preview.undoable && preview.notes[0].contains(why), "{preview}");
        let outcome = db.execute(preview, ana()).await.unwrap();
        assert_eq!((outcome.undoable, undo(&db, &outcome).await.unwrap_err().code()), (false, ErrorCode::UndoConflict));
    }
    assert_eq!(db.undo("0123456789").await.unwrap_err().code(), ErrorCode::NotFound);
}

async fn closed_values_are_masked_and_sealed(engine: Engine) {
    let (fresh, folder) = (family(engine), tempfile::tempdir().unwrap());
    let rules =
        policy("mode = 'read-write'\n[access]\ndeny_tables = ['toys']\nmasks = { 'parents.secret' = 'hidden' }");
    let ledger = Some(Ledger::at(folder.path().join("ledger.db").to_str().unwrap()).unwrap());
    let open = async |key: Option<&str>| {
        let options = Options { ledger: ledger.clone(), key: key.map(Into::into), ..Options::default() };
        connect_with(fresh.url(), rules.clone(), options).await.unwrap()
    };
    let (keyless, keyed, before) = (open(None).await, open(Some("a key of some length")).await, fresh.digest());
    let delete = "DELETE FROM parents WHERE id = 7";
    assert!(!keyless.preview(delete, &[]).await.unwrap().undoable);
    undo(&keyless, &approved(&keyless, "UPDATE parents SET name = 'x' WHERE id = 7").await.unwrap()).await.unwrap();

    let person = keyed.with_context(Context { unmasked: true, ..Context::default() });
    let preview = person.preview(delete, &[]).await.unwrap();
    assert!(preview.to_string().contains("hidden-7"), "{preview}");
    person.park(&preview).await.unwrap();
    assert!(person.recall(preview.id()).await.unwrap().to_string().contains("hidden-7"));
    let recalled = keyed.recall(preview.id()).await.unwrap();
    let stored = json(&preview).to_string() + &recalled.to_string();
    assert!(stored.contains("***") && !stored.contains("hidden-") && !stored.contains("toys"), "{stored}");
    let outcome = keyed.execute(recalled, ana()).await.unwrap();
    assert_eq!(keyless.undo(&outcome.id).await.unwrap_err().code(), ErrorCode::Config);
    let undone = undo(&keyed, &outcome).await.unwrap();
    assert_eq!(fresh.digest(), before);
    assert!(!json(&[outcome.changes, undone.changes]).to_string().contains("hidden-"));
    for file in folder.path().read_dir().unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("hidden-"));
    }
}

async fn a_tenant_reaches_only_its_own_rows(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE users (id integer PRIMARY KEY, org integer NOT NULL, name varchar(9));
         CREATE TABLE orders (id integer PRIMARY KEY, org integer NOT NULL, user_id integer,
             FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE);
         CREATE TABLE items (order_id integer, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
         INSERT INTO users VALUES (1, 1, 'own'), (2, 1, 'own'), (8, 2, 'theirs');
         INSERT INTO orders VALUES (1, 1, 1), (8, 2, 8), (9, 2, 2)",
    );
    let db = open(&fresh, "mode = 'read-write'\n[tenancy]\ncolumn = 'org'\ntables.items = { via = 'order_id' }").await;
    let tenant = |tenant: &str| db.with_context(Context { tenant: Some(tenant.into()), ..Context::default() });
    let (own, before) = (tenant("1"), fresh.digest());
    let conflict =
        if engine.dialect() == "mysql" { "ON DUPLICATE KEY UPDATE" } else { "ON CONFLICT (id) DO UPDATE SET" };
    let upsert = format!("INSERT INTO users (id) VALUES (8) {conflict} name = 'mine'");
    let reaching = [
        "INSERT INTO items VALUES (8)",
        "UPDATE orders SET user_id = 8 WHERE id = 1",
        "DELETE FROM users WHERE id = 2",
        &upsert,
    ];
    for query in reaching {
        let error = approved(&own, query).await.expect_err(query);
        // As a later step it gets past its preview, and is stopped before COMMIT.
        let steps = ["UPDATE users SET name = 'x' WHERE id = 1", query].into_iter().collect();
        let later = own.run_write(steps, sandal_adapters::Intent::Execute(ana())).await;
        assert!(later.error.is_some() && !format!("{error}{}", json(&later)).contains("theirs"), "{query}");
        assert_eq!(fresh.digest(), before, "{query}");
    }
    let outcome = approved(&own, "INSERT INTO orders (id, user_id) VALUES (2, 1)").await.unwrap();
    assert_eq!(tenant("2").undo(&outcome.id).await.unwrap_err().code(), ErrorCode::NotFound);
    undo(&own, &outcome).await.unwrap();
    assert_eq!(fresh.digest(), before);
}

async fn a_row_that_could_not_be_put_back_is_named_beforehand(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(match engine.dialect() {
        "postgres" => {
            "ALTER TABLE toys DROP CONSTRAINT toys_child_id_fkey; INSERT INTO toys VALUES (900, 900);
            ALTER TABLE toys ADD FOREIGN KEY (child_id) REFERENCES children NOT VALID, ADD CHECK (id > 1) NOT VALID"
        }
        "mysql" => "SET foreign_key_checks = 0; INSERT INTO toys VALUES (900, 900)",
        _ => "PRAGMA foreign_keys = OFF; INSERT INTO toys VALUES (900, 900)",
    });
    let db = writable(&fresh).await;
    for (id, is_undoable) in [(900, false), (1, engine != Engine::Postgres), (2, true)] {
        let preview = db.preview(&format!("DELETE FROM toys WHERE id = {id}"), &[]).await.unwrap();
        assert_eq!(preview.undoable, is_undoable, "{preview}");
        assert_eq!(db.execute(preview, ana()).await.unwrap().undoable, is_undoable);
    }
}

async fn a_shift_under_a_partial_index_comes_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, live int); CREATE UNIQUE INDEX places ON t (n) WHERE live = 1;
         INSERT INTO t VALUES (1, 1, 1), (2, 2, 1), (3, 3, 1)",
    );
    let (db, before) = (writable(&fresh).await, fresh.digest());
    let outcome =
        db.execute(db.preview("UPDATE t SET n = n - 1 WHERE id < 9", &[]).await.unwrap(), ana()).await.unwrap();
    undo(&db, &outcome).await.unwrap();
    assert_eq!(fresh.digest(), before);
}
