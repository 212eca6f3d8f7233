//! Schemas, roles and the doctor.

use bson::doc;
use sandal_adapters::{Field, Policy, Schema, Table, connect};
use sandal_tests::{Server, unique_name};

use crate::support::*;

on!(sql: tables_come_with_columns_keys_and_indexes);
on!([Postgres]: the_schema_holds_what_a_model_needs_and_nothing_closed);
on!([Mysql, Mariadb, Sqlite]: checks_defaults_and_generated_columns_are_listed);
on!([Mongodb]: fields_are_inferred_from_a_sample);
on!([Postgres, Postgres12, Mysql, Mariadb]: the_printed_role_can_read_what_is_open_and_nothing_else);
on!([Postgres]: the_doctor_finds_a_way_to_a_stronger_role);
on!([MongodbAuth]: the_doctor_checks_the_mongodb_role);

async fn tables_come_with_columns_keys_and_indexes(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE VIEW named AS SELECT name FROM parents; CREATE INDEX pair ON parents (name, id)");
    match engine.dialect() {
        "postgres" => fresh.execute("COMMENT ON TABLE parents IS E'who\\nraises'; ANALYZE parents"),
        "mysql" => fresh.execute("ALTER TABLE parents COMMENT 'who\\nraises'; ANALYZE TABLE parents"),
        _ => {}
    }
    let db = open(&fresh, "").await;
    let schema = db.schema().await.unwrap();
    let text = schema.to_string();
    let comment = if engine == Engine::Sqlite { "" } else { " /* who raises */" };
    for part in [
        &format!("parents (~100 rows){comment}: id int"),
        " PK, name ",
        "(20)?",
        "unique(secret)",
        "index(name, id)",
        "named (view): name",
        "-> parents(id) cascade",
    ] {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
    assert_eq!(text.lines().count(), 6);
    fresh.execute("DROP VIEW named");
    assert_eq!(db.schema().await.unwrap(), schema, "it is cached");
    db.refresh();
    assert_eq!(db.schema().await.unwrap().tables.len(), 4);
}

async fn the_schema_holds_what_a_model_needs_and_nothing_closed(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        r#"CREATE TYPE "Stage" AS ENUM ('DRAFT', 'SENT');
           CREATE TABLE "Order" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "totalCents" int DEFAULT 4242,
               stage "Stage", kind text CHECK (kind <> 'x'), email text, pin text CHECK (pin <> '0000'), gone date);
           CREATE UNIQUE INDEX ON "Order" (lower(kind)) WHERE gone IS NULL;
           CREATE INDEX ON "Order" (upper(pin));
           CREATE SCHEMA other; CREATE TABLE other.days (n serial) PARTITION BY LIST (n);
           CREATE TABLE first_day PARTITION OF other.days FOR VALUES IN (1);
           CREATE FUNCTION tax(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 / 5';
           CREATE FUNCTION purge() RETURNS void LANGUAGE plpgsql AS 'BEGIN END'"#,
    );
    let access =
        "[access]\ndeny_columns = ['pin']\nmasks = { email = 'last4' }\nfunctions = ['tax']\nwrite_tables = ['Order']";
    let text = open(&fresh, access).await.schema().await.unwrap().to_string();
    for part in [
        r#"id integer PK identity always, "totalCents" integer? default 4242, stage "Stage"? in ('DRAFT', 'SENT')"#,
        "email text? masked(last4)",
        "kind <> 'x'",
        "unique(lower(kind)) where ",
        "read-only): n integer identity",
        "other.days",
        "-- functions: tax(integer) -> integer\n-- PostgreSQL ",
    ] {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
    assert!(["pin", "0000", "first_day", "purge"].iter().all(|word| !text.contains(word)), "{text}");
}

async fn checks_defaults_and_generated_columns_are_listed(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (`unit price` int DEFAULT 4242 CHECK (`unit price` <> 77), twice int AS (`unit price` * 2))",
    );
    let schema = open(&fresh, "").await.schema().await.unwrap();
    let (text, first) = (schema.to_string(), &schema.tables[0].columns[0]);
    assert!(["default 4242", "77", "generated as"].iter().all(|part| text.contains(part)), "{text}");
    fresh.execute(&format!("INSERT INTO t ({}) VALUES (1)", first.reference));
}

#[test]
fn one_wide_table_does_not_push_the_others_out_of_a_prompt() {
    let field = |name: String| Field { reference: name.clone(), name, type_name: "text".into(), ..Field::default() };
    let table = |name: &str, width: usize| Table {
        name: name.into(),
        reference: name.into(),
        columns: (0..width).map(|number| field(format!("column_{number}"))).chain([field("refund".into())]).collect(),
        ..Table::default()
    };
    let schema =
        Schema { tables: vec![table("events", 1500), table("users", 5), table("zones", 5)], ..Schema::default() };
    let prompt = schema.prompt("events with a refund", 2000);
    assert!(prompt.len() <= 2000 && prompt.len() > 1800 && prompt.contains("more columns"), "{prompt}");
    assert!(prompt.lines().count() == 3 && prompt.lines().all(|line| line.contains("refund text")), "{prompt}");
}

async fn fields_are_inferred_from_a_sample(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.command(doc! { "insert": "t", "documents": [{ "_id": 1, "a": { "b": 1 }, "c": ["x"] }, { "_id": 2, "a": { "b": "y" } }] }).unwrap();
    fresh
        .command(doc! { "createIndexes": "t", "indexes": [{ "key": { "a.b": 1 }, "name": "b", "unique": true }] })
        .unwrap();
    let text = open(&fresh, "").await.schema().await.unwrap().to_string();
    let expected = "t (~2 rows): _id int PK, a object, a.b int|string, c array<string>?; unique(a.b)\n-- MongoDB ";
    assert!(text.starts_with(expected), "{text}");
}

#[test]
fn a_prompt_fits_its_budget_with_the_relevant_tables_first() {
    let table = |name: String| Table { reference: name.clone(), name, rows: Some(1), ..Table::default() };
    let names = (0..2000).map(|number| format!("table_{number}")).chain(["categories".to_owned()]);
    let prompt =
        Schema { tables: names.map(table).collect(), ..Schema::default() }.prompt("which category sells best?", 2000);
    assert!(prompt.starts_with("categories (") && prompt.len() <= 2000 && prompt.contains("not described"), "{prompt}");
}

async fn the_printed_role_can_read_what_is_open_and_nothing_else(engine: Engine) {
    for access in ["", "[access]\ndeny_columns = ['parents.secret']\ndeny_tables = ['toys']"] {
        let (fresh, name) = (family(engine), unique_name("agent"));
        let admin = open(&fresh, access).await;
        let diagnosis = admin.doctor().await.unwrap();
        assert!(diagnosis.can_write && diagnosis.superuser && !diagnosis.is_healthy(), "{diagnosis:?}");
        fresh.execute(&admin.role(&name).await.unwrap());
        let (password, removal) = match engine.dialect() {
            "postgres" => (
                format!("ALTER ROLE {name} PASSWORD 'pw'; REVOKE CREATE ON SCHEMA public FROM PUBLIC"),
                format!("DROP OWNED BY {name}; DROP ROLE {name}"),
            ),
            _ => (format!("ALTER USER {name} IDENTIFIED BY 'pw' ACCOUNT UNLOCK"), format!("DROP USER {name}")),
        };
        fresh.execute(&password);
        let agent = connect(&fresh.url_as(&name, "pw"), Policy::read_write()).await.unwrap();
        let diagnosis = agent.doctor().await.unwrap();
        assert!(!diagnosis.can_write && !diagnosis.superuser && diagnosis.is_healthy(), "{diagnosis:?}");
        assert_eq!(agent.query("SELECT name FROM parents", &[]).await.unwrap().len(), 100);
        assert_eq!(agent.query("SELECT secret FROM parents", &[]).await.is_ok(), access.is_empty());
        assert_eq!(agent.schema().await.unwrap().table("toys").is_some(), access.is_empty());
        assert!(
            agent.execute(agent.preview("DELETE FROM notes WHERE id = 1", &[]).await.unwrap(), ana()).await.is_err()
        );
        agent.close().await;
        fresh.execute(&removal);
    }
}

async fn the_doctor_finds_a_way_to_a_stronger_role(engine: Engine) {
    let (fresh, weak, strong) = (family(engine), unique_name("weak"), unique_name("strong"));
    fresh.execute(&format!("CREATE ROLE {strong}; GRANT DELETE ON toys TO {strong}; CREATE ROLE {weak} LOGIN NOINHERIT PASSWORD 'pw' IN ROLE {strong}"));
    let diagnosis = connect(&fresh.url_as(&weak, "pw"), Policy::default()).await.unwrap().doctor().await.unwrap();
    fresh.execute(&format!("DROP OWNED BY {strong}; DROP ROLE {weak}, {strong}"));
    assert_eq!((diagnosis.can_write, diagnosis.is_healthy(), diagnosis.stronger_roles), (false, false, vec![strong]));
}

async fn the_doctor_checks_the_mongodb_role(engine: Engine) {
    let (fresh, name) = (with_family(Fresh::empty_on(&Server::shared(engine))), unique_name("agent"));
    let admin = open(&fresh, "").await;
    let diagnosis = admin.doctor().await.unwrap();
    assert!(diagnosis.can_write && diagnosis.superuser && !diagnosis.is_healthy(), "{diagnosis:?}");
    let script = admin.role(&name).await.unwrap();
    let privileges: Vec<_> = script.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix(',')).collect();
    fresh.execute(&format!(r#"{{"createRole": "{name}", "roles": [], "privileges": [{}]}}"#, privileges.join(",")));
    fresh.command(doc! { "createUser": &name, "pwd": "pw", "roles": [&name] }).unwrap();
    let url = fresh.url_as(&name, "pw").replace("authSource=admin", &format!("authSource={}", fresh.name()));
    let agent = connect(&url, Policy::read_write()).await.unwrap();
    let diagnosis = agent.doctor().await.unwrap();
    assert!(!diagnosis.can_write && !diagnosis.superuser, "{diagnosis:?}");
    assert_eq!(agent.schema().await.unwrap().tables[0].rows, Some(100));
    let refused = agent.execute(agent.preview(delete_first_five(engine), &[]).await.unwrap(), ana()).await.unwrap_err();
    fresh.command(doc! { "dropUser": &name }).and(fresh.command(doc! { "dropRole": &name })).unwrap();
    assert_eq!((refused.sqlstate(), parents(&fresh)), (Some("13"), 100));
}
