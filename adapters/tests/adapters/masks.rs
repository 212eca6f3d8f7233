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

on!([Postgres, Pgbouncer, Mysql, Mariadb, Sqlite]: reads_and_exports_show_only_masks, a_parameter_cannot_get_past_a_mask);
on!([Postgres, Mysql, Mariadb]: a_plan_tells_of_no_value_and_no_other_tenant, a_plan_keeps_to_the_byte_limit);
on!([Postgres, Pgbouncer]: another_tenant_keeps_nothing_of_the_first);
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
