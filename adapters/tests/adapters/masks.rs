//! Masks and tenants hold on every way that rows and plans leave a SQL connection.

use sandal_adapters::{Context, Database, ErrorCode, Options, Value, connect_with};
use serde_json::json;

use crate::support::*;

const RULES: &str = r#"
    [access.masks]
    "users.email" = { show = "token", lookup = true }
    "users.card" = "last4"
    "users.pin" = "hidden"
    [tenancy]
    column = "org"
    setting = "app.tenant"
"#;

on!([Postgres, Mysql, Mariadb, Sqlite]: a_preview_confirms_no_guess);
on!([Postgres, Pgbouncer, Mysql, Mariadb, Sqlite]: reads_and_exports_show_only_masks, a_parameter_cannot_get_past_a_mask);
on!([Postgres, Mysql, Mariadb]: a_plan_tells_of_no_value_and_no_other_tenant, a_plan_keeps_to_the_byte_limit);
on!([Postgres, Pgbouncer]: another_tenant_keeps_nothing_of_the_first);
on!([Postgres, Mysql, Mariadb, Sqlite]: groups_come_in_no_order_of_their_masked_values, a_mask_passes_down_a_chain_of_keys);
on!([Mysql, Mariadb, Sqlite]: a_search_keeps_to_its_tenant);
on!([Postgres]: namesakes_of_two_schemas_are_filtered_apart);
on!([Sqlite]: a_mask_keeps_its_place_in_a_join_of_repeated_names);
on!([Mysql, Mariadb]: no_tenant_replaces_a_row_by_a_prefix);

fn people(engine: Engine) -> Fresh {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE users (id int PRIMARY KEY, org int, email varchar(20), card varchar(20), pin int, note varchar(9));
         INSERT INTO users VALUES (1, 1, 'secret-a', 'secret-4242', 7, ''), (2, 1, 'secret-a', 'secret', NULL, ''),
             (3, 2, 'secret-b', NULL, 8, 'theirs')",
    );
    fresh
}

async fn as_tenant_one(fresh: &Fresh, key: Option<&str>) -> Database {
    let context = Context { tenant: Some("1".into()), ..Context::default() };
    connect_with(fresh.url(), policy(RULES), Options { key: key.map(Into::into), context, ..Options::default() })
        .await
        .unwrap()
}

async fn reads_and_exports_show_only_masks(engine: Engine) {
    let (fresh, query) = (people(engine), "SELECT email, card, pin FROM users ORDER BY id");
    let db = as_tenant_one(&fresh, Some("a key that is long enough")).await;
    let rows = json(&db.query(query, &[]).await.unwrap().rows);
    let token = rows[0][0].as_str().unwrap();
    assert!(token.len() == 20 && sandal_adapters::Mask::resembles(token), "{token}");
    assert_eq!(rows, json!([[token, "***4242", "***"], [token, "***", null]]));
    assert_eq!(json(&db.stream(query, &[]).await.unwrap().next().await.unwrap()), rows);

    for (key, is_same) in
        [(Some("a key that is long enough"), true), (Some("another key, as long"), false), (None, false)]
    {
        let other = as_tenant_one(&fresh, key).await.query(query, &[]).await.unwrap();
        assert_eq!(json(&other.rows) == rows, is_same, "{key:?}");
    }
    let short = Options { key: Some("short".into()), ..Options::default() };
    assert!(!format!("{short:?}").contains("short"));
    assert_eq!(Database::lazy(fresh.url(), policy(RULES), short).unwrap_err().code(), ErrorCode::Config);

    let person = db.with_context(Context { unmasked: true, ..Context::default() });
    let seen = person.query(query, &[]).await.unwrap();
    assert_eq!(json(&seen.rows)[0], json!(["secret-a", "secret-4242", 7]));
    assert_eq!(json(&person.masked_rows(query, &[], &seen).await.unwrap()), rows);
    let revealing = "SELECT upper(email) FROM users";
    let seen = person.query(revealing, &[]).await.unwrap();
    assert_eq!(person.masked_rows(revealing, &[], &seen).await.unwrap_err().code(), ErrorCode::Blocked);
}

async fn a_parameter_cannot_get_past_a_mask(engine: Engine) {
    let fresh = people(engine);
    let db = as_tenant_one(&fresh, None).await;
    let query =
        format!("SELECT id FROM users WHERE email = {}", if engine.dialect() == "postgres" { "$1" } else { "?" });
    assert_eq!(db.query(&query, &["secret-a".into()]).await.unwrap().len(), 2);
    assert_eq!(db.query(&query, &["tok_0123456789abcdef".into()]).await.unwrap_err().code(), ErrorCode::Blocked);
    // MySQL would take every text for the number 0.
    match db.query(&query, &[Value::Int(0)]).await {
        Ok(rows) => assert!(rows.is_empty()),
        Err(error) => assert_eq!(error.code(), ErrorCode::Blocked),
    }
}

async fn a_plan_tells_of_no_value_and_no_other_tenant(engine: Engine) {
    let fresh = people(engine);
    let query = "SELECT b.id FROM users a JOIN users b ON b.email = a.email WHERE a.id = 1";
    let explanation = as_tenant_one(&fresh, None).await.explain(query, &[]).await.unwrap();
    let plan = explanation.plan.to_string().to_lowercase();
    assert!(explanation.cost.is_none() && plan.contains("\"b\""), "{plan}");
    assert!(!["secret", "rows\"", "cost\""].iter().any(|telling| plan.contains(telling)), "{plan}");
}

async fn a_plan_keeps_to_the_byte_limit(engine: Engine) {
    let fresh = people(engine);
    let db = open(&fresh, "[limits]\nmax_bytes = 3000").await;
    let steps: Vec<_> = (0..100).map(|n| format!("SELECT id FROM users WHERE pin = {n}")).collect();
    for query in [steps.join(" UNION ALL "), format!("SELECT id FROM users WHERE note > '{}'", "x".repeat(9000))] {
        let explanation = db.explain(&query, &[]).await.unwrap();
        let plan = explanation.plan.to_string();
        assert!(explanation.truncated && plan.len() < 3300 && plan.contains("users"), "{} bytes: {plan}", plan.len());
    }
    assert!(!db.explain("SELECT id FROM users", &[]).await.unwrap().truncated);
}

async fn another_tenant_keeps_nothing_of_the_first(engine: Engine) {
    let fresh = people(engine);
    let base = open(&fresh, RULES).await.with_context(Context { client: Some("desk".into()), ..Context::default() });
    let settings = [("app.user".into(), "ana".into()), ("APP.tenant".into(), "9".into())].into();
    let first = base.with_context(Context { tenant: Some("1".into()), unmasked: true, settings, ..Context::default() });
    assert_eq!(first.context().settings, [("app.tenant".into(), "1".into()), ("app.user".into(), "ana".into())].into());
    let second = first.with_context(Context { tenant: Some("2".into()), ..Context::default() });
    assert_eq!((second.context().client.as_deref(), second.context().settings.len()), (Some("desk"), 1));
    assert_eq!(json(&second.query("SELECT id, pin FROM users", &[]).await.unwrap().rows), json!([[3, "***"]]));
    for cast in ["int", "regclass", "regtype"] {
        let outcome = first.query(&format!("SELECT id FROM users WHERE note::{cast} IS NULL"), &[]).await;
        assert!(!format!("{outcome:?}").contains("theirs"), "{outcome:?}");
    }
}

async fn no_tenant_replaces_a_row_by_a_prefix(engine: Engine) {
    for key in ["UNIQUE (note(3))", "PRIMARY KEY (note(3))"] {
        let fresh = Fresh::empty(engine);
        fresh.execute(&format!("CREATE TABLE notes (org int, note varchar(9), {key})"));
        let db = open(&fresh, "mode = 'read-write'\ntenancy.column = 'org'").await;
        let db = db.with_context(Context { tenant: Some("1".into()), ..Context::default() });
        let refusal = db.preview("REPLACE INTO notes (note) VALUES ('them')", &[]).await.unwrap_err();
        assert_eq!(refusal.code(), ErrorCode::Blocked, "{key}");
    }
}

async fn rows(db: &Database, query: &str) -> serde_json::Value {
    json(&db.query(query, &[]).await.unwrap_or_else(|error| panic!("{query}: {error}")).rows)
}

async fn is_blocked(db: &Database, query: &str) -> bool {
    db.check(query).await.unwrap().decision == sandal_adapters::Decision::Block
}

async fn groups_come_in_no_order_of_their_masked_values(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let cards: Vec<_> = (1..=30).map(|id| format!("({id}, 'secret-{}')", 9999 - id)).collect();
    fresh.execute(&format!(
        "CREATE TABLE cards (id int PRIMARY KEY, number varchar(20)); INSERT INTO cards VALUES {};
         CREATE INDEX by_number ON cards (number);
         CREATE VIEW firsts AS SELECT min(id) AS id FROM cards GROUP BY number",
        cards.join(", ")
    ));
    let db = open(&fresh, "access.masks = { 'cards.number' = 'last4' }").await;
    for query in [
        "SELECT min(id) FROM cards GROUP BY number LIMIT 2",
        "SELECT id FROM firsts LIMIT 2",
        "SELECT id FROM (SELECT min(id) AS id, count(*) AS n FROM cards GROUP BY number ORDER BY n LIMIT 2) AS d",
        "WITH d AS (SELECT DISTINCT number, id FROM cards) SELECT id FROM d LIMIT 2",
        "SELECT id * count(*) OVER (PARTITION BY number) AS n FROM cards ORDER BY n LIMIT 2",
    ] {
        assert_eq!(rows(&db, query).await, json!([[1], [2]]), "{query}");
    }
    for query in ["SELECT DISTINCT number FROM cards", "SELECT number FROM cards UNION SELECT number FROM cards"] {
        let shown: Vec<[String; 1]> = serde_json::from_value(rows(&db, query).await).unwrap();
        assert!(shown.len() == 30 && !shown.is_sorted() && !shown.iter().rev().is_sorted(), "{query}: {shown:?}");
    }
    assert!(is_blocked(&db, "SELECT min(id), row_number() OVER () FROM cards GROUP BY number").await);
    assert!(!is_blocked(&db, "SELECT row_number() OVER (PARTITION BY number ORDER BY id) FROM cards").await);
    match engine.dialect() {
        "mysql" => assert!(is_blocked(&db, "SELECT id FROM cards FORCE INDEX (by_number)").await),
        "sqlite" => assert!(is_blocked(&db, "SELECT id FROM cards INDEXED BY by_number").await),
        _ => {
            for rest in ["FROM firsts", ", count(DISTINCT number) FROM cards", "FROM cards GROUP BY ROLLUP (number)"] {
                assert!(is_blocked(&db, &format!("SELECT array_agg(id) {rest}")).await, "{rest}");
            }
            assert!(!is_blocked(&db, "SELECT array_agg(id), count(number) FROM cards GROUP BY number").await);
        }
    }
}

async fn a_mask_passes_down_a_chain_of_keys(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE a (code varchar(9) PRIMARY KEY);
         CREATE TABLE b (of_a varchar(9) PRIMARY KEY, FOREIGN KEY (of_a) REFERENCES a (code));
         CREATE TABLE c (of_b varchar(9) PRIMARY KEY, FOREIGN KEY (of_b) REFERENCES b (of_a));
         CREATE TABLE d (id int PRIMARY KEY, of_c varchar(9), FOREIGN KEY (of_c) REFERENCES c (of_b));
         INSERT INTO a VALUES ('secret'); INSERT INTO b VALUES ('secret'); INSERT INTO c VALUES ('secret');
         INSERT INTO d VALUES (1, 'secret')",
    );
    let connect = || open(&fresh, "mode = 'read-write'\naccess.masks = { 'a.code' = 'hidden' }");
    assert_eq!(rows(&connect().await, "SELECT of_c FROM d").await, json!([["***"]]));
    let preview = connect().await.preview("DELETE FROM d WHERE id = 1", &[]).await.unwrap();
    assert!(preview.sample().len() == 1 && !json(&preview).to_string().contains("secret"), "{preview}");
}

async fn a_mask_keeps_its_place_in_a_join_of_repeated_names(engine: Engine) {
    let fresh = people(engine);
    let db = open(&fresh, "access.masks = { 'users.email' = 'hidden' }").await;
    let query = "SELECT * FROM (SELECT 1 AS id, 1 + 1), (SELECT id, email FROM users WHERE id = 1) AS u
        JOIN (SELECT 1 AS id) AS v USING (id)";
    assert_eq!(rows(&db, query).await, json!([[1, 2, 1, "***"]]));
}

async fn a_search_keeps_to_its_tenant(engine: Engine) {
    let (fresh, is_sqlite) = (people(engine), engine.dialect() == "sqlite");
    fresh.execute("UPDATE users SET card = 'hello', note = CASE org WHEN 1 THEN '1' ELSE 'theirs' END");
    let (index, search, can_fail) = match is_sqlite {
        true => (
            "CREATE VIRTUAL TABLE found USING fts5(card, note, content = users, content_rowid = id);
             INSERT INTO found (found) VALUES ('rebuild')",
            "SELECT rowid AS id, note FROM found WHERE found MATCH 'hello'",
            "json(note)",
        ),
        false => (
            "ALTER TABLE users ADD FULLTEXT (card)",
            "SELECT id, note FROM users WHERE MATCH (card) AGAINST ('hello' IN BOOLEAN MODE)",
            "note + 1 > 0",
        ),
    };
    fresh.execute(index);
    let db = open(&fresh, "mode = 'read-write'\ntenancy.column = 'org'").await;
    let db = db.with_context(Context { tenant: Some("1".into()), ..Context::default() });
    for query in [
        format!("{search} ORDER BY 1"),
        format!("{search} AND {can_fail} AND note BETWEEN '0' AND '2' ORDER BY 1"),
        format!("SELECT * FROM ({search}) AS d WHERE {can_fail} ORDER BY 1"),
    ] {
        let result = db.query(&query, &[]).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        assert_eq!((json(&result.rows), result.warnings()), (json!([[1, "1"], [2, "1"]]), &[][..]), "{query}");
    }
    let across = match is_sqlite {
        true => ["INSERT INTO found (found) VALUES ('delete-all')", "SELECT total_changes()"],
        false => ["SELECT id FROM users WHERE MATCH (card) AGAINST ('a' WITH QUERY EXPANSION)", "SELECT found_rows()"],
    };
    for query in across {
        assert!(is_blocked(&db, query).await, "{query}");
    }
}

async fn namesakes_of_two_schemas_are_filtered_apart(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE SCHEMA a; CREATE TABLE a.t (id int PRIMARY KEY, org int); INSERT INTO a.t VALUES (1, 1), (2, 1), (9, 2);
         CREATE SCHEMA b; CREATE TABLE b.t (id int PRIMARY KEY, org int); INSERT INTO b.t VALUES (1, 2), (2, 1)",
    );
    let db = open(&fresh, "mode = 'read-write'\ntenancy.column = 'org'").await;
    let db = db.with_context(Context { tenant: Some("1".into()), ..Context::default() });
    for (query, expected) in [
        ("SELECT * FROM a.t, b.t ORDER BY 1", json!([[1, 1, 2, 1], [2, 1, 2, 1]])),
        ("SELECT b.t.id FROM a.t LEFT JOIN b.t ON a.t.id / 1 = b.t.id ORDER BY a.t.id", json!([[null], [2]])),
        ("SELECT id FROM a.t WHERE EXISTS (SELECT 1 FROM b.t WHERE b.t.id / 1 = a.t.id)", json!([[2]])),
    ] {
        assert_eq!(rows(&db, query).await, expected, "{query}");
    }
    approved(&db, "DELETE FROM a.t USING b.t WHERE a.t.id = b.t.id").await.unwrap();
    assert_eq!(fresh.count("SELECT sum(id) FROM a.t"), 10);
}

async fn a_preview_confirms_no_guess(engine: Engine) {
    let fresh = people(engine);
    let db = open(&fresh, "mode = 'read-write'\naccess.masks = { 'users.card' = 'token' }").await;
    let (conflict, proposed) = match engine.dialect() {
        "mysql" => ("ON DUPLICATE KEY UPDATE", "VALUES(card)"),
        _ => ("ON CONFLICT (id) DO UPDATE SET", "excluded.card"),
    };
    let upsert = |assignment: &str| format!("INSERT INTO users (id, card) VALUES (1, 'guess') {conflict} {assignment}");
    let test = upsert(&format!("note = CASE WHEN users.card = {proposed} THEN 'yes' END"));
    assert_eq!(db.preview(&test, &[]).await.unwrap_err().code(), ErrorCode::Blocked);
    let preview = db.preview(&upsert(&format!("card = {proposed}")), &[]).await.unwrap();
    assert_eq!(json(&preview.changes[0].sample[0].after), json!({"card": "***"}));
}
