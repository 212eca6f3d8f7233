//! `init`, `role` and `doctor`, followed to the letter.

use sandal_adapters::{Context, Database, Diagnosis, Policy, Show, TenantRule, connect};
use sandal_tests::{Plain, unique_name};
use serde_json::json;

use crate::support::*;

on!([Postgres, Sqlite]: the_first_policy_lets_a_cascade_reach_a_denied_table);
on!([Postgres, Mysql, Sqlite]: the_first_policy_finds_secrets_people_and_tenants, the_doctor_lists_what_escapes_the_policy);
on!([Postgres, Mysql, Mariadb]: the_printed_login_works_with_a_table_added_later, the_printed_login_serves_one_tenant);
on!([Postgres]: the_doctor_finds_the_ways_past_row_security);
on!([Mongodb]: the_first_policy_for_documents_finds_nested_fields);

fn saas(engine: Engine) -> Fresh {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE plans (id int PRIMARY KEY, name varchar(9), token_limit int);
         CREATE TABLE tenants (id int PRIMARY KEY, plan_id int, FOREIGN KEY (plan_id) REFERENCES plans (id));
         CREATE TABLE users (id int PRIMARY KEY, tenant_id int, name varchar(9), email varchar(20), email_verified boolean,
             passwordHash varchar(9), password_changed date, card_number varchar(20), phone varchar(9));
         CREATE TABLE orders (id int PRIMARY KEY, tenant_id int, address_id int, input_tokens int);
         CREATE TABLE items (id int PRIMARY KEY, order_id int NOT NULL, FOREIGN KEY (order_id) REFERENCES orders (id));
         CREATE TABLE parts (id int PRIMARY KEY, item_id int, FOREIGN KEY (item_id) REFERENCES items (id));
         CREATE TABLE api_keys (tenant_id int, word varchar(9)); CREATE TABLE jobs (id int);
         CREATE VIEW order_ids AS SELECT id FROM orders;
         INSERT INTO tenants (id) VALUES (1), (2); INSERT INTO users (id, tenant_id, phone) VALUES (1, 1, '555'), (2, 2, '556');
         INSERT INTO orders (id, tenant_id) VALUES (1, 1), (2, 2); INSERT INTO items VALUES (1, 1), (2, 2);
         INSERT INTO parts VALUES (1, 1), (2, 2)",
    );
    fresh
}

async fn first_policy(fresh: &Fresh) -> Policy {
    policy(&open(fresh, "").await.starter_policy().await.unwrap())
}

fn of_tenant(db: &Database, tenant: &str) -> Database {
    db.with_context(Context { tenant: Some(tenant.into()), ..Context::default() })
}

fn failed(diagnosis: &Diagnosis, name: &str) -> String {
    diagnosis
        .checks
        .iter()
        .filter(|check| check.name == name && !check.ok)
        .map(|check| check.message.as_str())
        .collect()
}

/// The login that `role` prints, with the password `pw`. It is dropped with this value.
struct Printed<'a> {
    fresh: &'a Fresh,
    name: String,
}

impl<'a> Printed<'a> {
    async fn create(fresh: &'a Fresh, policy: &Policy) -> Self {
        let name = unique_name("agent");
        fresh.execute(&connect(fresh.url(), policy.clone()).await.unwrap().role(&name).await.unwrap());
        fresh.execute(&match fresh.engine().dialect() {
            "postgres" => format!("ALTER ROLE {name} PASSWORD 'pw'"),
            _ => format!("ALTER USER {name} IDENTIFIED BY 'pw' ACCOUNT UNLOCK"),
        });
        Self { fresh, name }
    }

    fn url(&self) -> String {
        self.fresh.url_as(&self.name, "pw")
    }
}

impl Drop for Printed<'_> {
    fn drop(&mut self) {
        let _ = self.fresh.try_execute(&format!("DROP OWNED BY {}", self.name));
        let _ = self.fresh.try_execute(&format!("DROP USER {}", self.name));
    }
}

async fn the_first_policy_finds_secrets_people_and_tenants(engine: Engine) {
    let fresh = saas(engine);
    let policy = first_policy(&fresh).await;
    assert_eq!(policy.access.deny_tables, ["api_keys"]);
    assert_eq!(policy.access.deny_columns.concat().to_lowercase(), "users.passwordhash");
    let masks: Vec<_> = policy.access.masks.iter().map(|(name, mask)| (name.as_str(), mask.show)).collect();
    let expected = [
        ("users.card_number", Show::Last4),
        ("users.email", Show::Token),
        ("users.name", Show::Token),
        ("users.phone", Show::Hidden),
    ];
    assert_eq!(masks, expected);
    let tenancy = policy.tenancy.clone().unwrap();
    assert_eq!((tenancy.column.as_deref(), tenancy.shared.concat()), (Some("tenant_id"), "plans".into()));
    let via = |column: &str| TenantRule::Via { via: column.into() };
    let rules = [("items", via("order_id")), ("parts", via("item_id")), ("tenants", TenantRule::Column("id".into()))];
    assert_eq!(tenancy.tables, rules.map(|(name, rule)| (name.to_owned(), rule)).into());
    let db = of_tenant(&connect(fresh.url(), policy).await.unwrap(), "2");
    assert_eq!(
        json(&db.query("SELECT u.phone, p.id FROM users u, parts p", &[]).await.unwrap().rows),
        json!([["***", 2]])
    );
    assert!(first_policy(&family(engine)).await.tenancy.is_none());
}

async fn the_first_policy_for_documents_finds_nested_fields(engine: Engine) {
    let fresh = Fresh::empty(engine);
    for (name, fields) in
        [("users", r#""auth": {"apiKey": "k"}, "cards": [{"number": "1"}]"#), ("orders", r#""total": 1"#)]
    {
        let org = r#""orgId": {"$oid": "64a000000000000000000042"}"#;
        fresh.execute(&format!(r#"{{"insert": "{name}", "documents": [{{{org}, {fields}}}]}}"#));
    }
    let policy = first_policy(&fresh).await;
    assert_eq!(policy.access.deny_columns, ["users.auth.apiKey"]);
    assert_eq!(policy.access.masks.keys().collect::<Vec<_>>(), ["users.cards.number"]);
    let db = of_tenant(&connect(fresh.url(), policy).await.unwrap(), "64a000000000000000000042");
    assert_eq!(json(&db.query("db.users.find()", &[]).await.unwrap().rows)[0]["cards"], json!([{"number": "***"}]));
}

async fn the_doctor_lists_what_escapes_the_policy(engine: Engine) {
    let fresh = saas(engine);
    let mut policy = first_policy(&fresh).await;
    policy.access.deny_columns.extend(["*.passport_number".to_owned(), "*.blood_group".to_owned()]);
    policy.access.may_be_absent.push("*.blood_group".into());
    let diagnosis = connect(fresh.url(), policy).await.unwrap().doctor().await.unwrap();
    assert_eq!(failed(&diagnosis, "rules"), "these rules match nothing: `*.passport_number`");
    let loose = failed(&diagnosis, "tenant_rules");
    assert!(loose.ends_with(".jobs") && !loose.contains("api_keys") && !loose.contains("order_ids"), "{loose}");
    assert_eq!(failed(&diagnosis, "tenant_policies").contains("orders"), engine == Engine::Postgres);
}

async fn the_printed_login_works_with_a_table_added_later(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let login = Printed::create(&fresh, &Policy::read_write()).await;
    fresh.execute("CREATE TABLE later (id serial PRIMARY KEY, word varchar(9))");
    let db = connect(&login.url(), Policy::read_write()).await.unwrap();
    db.execute(db.preview("INSERT INTO later (word) VALUES ('a')", &[]).await.unwrap(), ana()).await.unwrap();
    assert_eq!(db.query("SELECT * FROM later", &[]).await.unwrap().len(), 1);
    let diagnosis = db.doctor().await.unwrap();
    assert!(diagnosis.is_healthy() && diagnosis.checks.iter().all(|check| check.name != "read_lock"), "{diagnosis:?}");
}

async fn the_printed_login_serves_one_tenant(engine: Engine) {
    let fresh = saas(engine);
    fresh.execute("DROP TABLE jobs");
    let policy = Policy { mode: sandal_adapters::Mode::ReadWrite, ..first_policy(&fresh).await };
    let login = Printed::create(&fresh, &policy).await;
    let db = of_tenant(&connect(&login.url(), policy).await.unwrap(), "2");
    for table in ["parts", "order_ids", "users"] {
        assert_eq!(
            json(&db.query(&format!("SELECT id FROM {table}"), &[]).await.unwrap().rows),
            json!([[2]]),
            "{table}"
        );
    }
    assert_eq!(
        db.execute(db.preview("DELETE FROM parts WHERE id < 9", &[]).await.unwrap(), ana()).await.unwrap().affected,
        Some(1)
    );

    let bare = Plain::connect(engine, &login.url()).unwrap();
    for closed in ["SELECT passwordHash FROM users", "SELECT word FROM api_keys", "DELETE FROM plans"] {
        assert!(bare.try_execute(closed).is_err(), "{closed}");
    }
    if engine == Engine::Postgres {
        assert_eq!(bare.count("SELECT count(*) FROM items"), 0);
        bare.execute("SET app.tenant = '1'");
        assert_eq!((bare.count("SELECT max(id) FROM items"), fresh.count("SELECT count(*) FROM items")), (1, 2));
        assert!(bare.try_execute("INSERT INTO items VALUES (9, 2)").is_err());
    }
}

async fn the_doctor_finds_the_ways_past_row_security(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "ALTER TABLE toys ENABLE ROW LEVEL SECURITY; CREATE VIEW all_toys AS TABLE toys; CREATE VIEW outer_view AS TABLE all_toys;
         CREATE VIEW own_toys WITH (security_invoker) AS TABLE toys; CREATE VIEW all_notes AS TABLE notes;
         CREATE FUNCTION peek() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT max(id) FROM toys'",
    );
    let login = Printed::create(&fresh, &Policy::default()).await;
    let found =
        failed(&connect(&login.url(), Policy::default()).await.unwrap().doctor().await.unwrap(), "row_security");
    assert!(["all_toys", "outer_view", "peek"].iter().all(|name| found.contains(name)), "{found}");
    assert!(!found.contains("own_toys") && !found.contains("all_notes"), "{found}");
}

async fn the_first_policy_lets_a_cascade_reach_a_denied_table(engine: Engine) {
    let fresh = saas(engine);
    fresh.execute(
        "DROP TABLE api_keys; CREATE TABLE api_keys (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE);
         CREATE TABLE invoices (id int PRIMARY KEY, owner int NOT NULL REFERENCES tenants (id)); INSERT INTO api_keys VALUES (1, 1)",
    );
    let rules = Policy { mode: sandal_adapters::Mode::ReadWrite, ..first_policy(&fresh).await };
    let db = of_tenant(&sandal_adapters::connect(fresh.url(), rules).await.unwrap(), "1");
    for write in ["DELETE FROM users WHERE id = 1", "INSERT INTO invoices (id) VALUES (1)"] {
        db.execute(db.preview(write, &[]).await.unwrap(), ana()).await.unwrap();
    }
    assert_eq!((fresh.count("SELECT count(*) FROM api_keys"), fresh.count("SELECT owner FROM invoices")), (0, 1));
}
