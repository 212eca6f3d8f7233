//! Access rules hold in everything that an adapter shows.

use sandal_adapters::ErrorCode;

use crate::support::*;

const CLOSED: &str = "mode = 'read-write'\n[access]\ndeny_columns = ['parents.secret']\ndeny_tables = ['toys']";

on!([Postgres, Mysql, Mariadb, Sqlite, Mongodb]: nothing_closed_shows_in_schemas_samples_or_errors, a_new_view_cannot_open_a_closed_column);
on!([Postgres]: an_unqualified_name_is_in_an_open_schema);

async fn nothing_closed_shows_in_schemas_samples_or_errors(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, CLOSED).await;
    let schema = db.schema().await.unwrap();
    let preview = db.preview(delete_first_five(engine), &[]).await.unwrap();
    assert_eq!(preview.sample().len(), 5);
    let failing = pick(engine, "UPDATE parents SET name = NULL WHERE id = 1", "db.parents.insertOne({_id: 1})");
    let error = approved(&db, failing).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Database);
    let shown = format!("{schema} {} {preview} {} {}", json(&*schema), json(&preview), json(&error));
    assert!(
        shown.contains("parents") && !["secret", "hidden-", "toys"].iter().any(|closed| shown.contains(closed)),
        "{shown}"
    );
}

async fn a_new_view_cannot_open_a_closed_column(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, CLOSED).await;
    let view = r#"{"create": "leak", "viewOn": "parents", "pipeline": [{"$project": {"word": "$secret"}}]}"#;
    fresh.execute(pick(engine, "CREATE VIEW leak AS SELECT id, secret AS word FROM parents", view));
    let error = db.query(pick(engine, "SELECT word FROM leak", "db.leak.find({}, {word: 1})"), &[]).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Blocked, "{error}");
}

async fn an_unqualified_name_is_in_an_open_schema(engine: Engine) {
    let fresh = family(engine);
    fresh.execute("CREATE SCHEMA app; CREATE TABLE app.notes AS SELECT 1 AS id");
    let db = open(&fresh, "[access]\nschemas = ['app']").await;
    assert_eq!(db.query("SELECT * FROM notes", &[]).await.unwrap().len(), 1);
    assert_eq!(db.query("SELECT * FROM parents", &[]).await.unwrap_err().sqlstate(), Some("42P01"));
}
