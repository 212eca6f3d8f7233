//! What is particular to a SQLite file.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use sandal_adapters::{Cut, Database, ErrorCode, Policy, connect};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::support::{self, ana};

fn file(folder: &TempDir, name: &str, script: &str) -> PathBuf {
    let path = folder.path().join(name);
    Connection::open(&path).unwrap().execute_batch(script).unwrap();
    path
}

async fn open(path: &Path) -> Database {
    connect(path.to_str().unwrap(), Policy::read_write()).await.unwrap()
}

async fn rows(db: &Database, query: &str) -> Json {
    support::json(&db.query(query, &[]).await.unwrap_or_else(|error| panic!("{query}: {error}")).rows)
}

#[tokio::test]
async fn a_replaced_file_is_the_one_that_is_read() {
    for journal in ["DELETE", "WAL"] {
        let folder = TempDir::new().unwrap();
        let version = |name: &str| {
            let script =
                format!("PRAGMA journal_mode = {journal}; CREATE TABLE t (v); INSERT INTO t VALUES ('{name}')");
            file(&folder, name, &script)
        };
        let path = version("first");
        let db = open(&path).await;
        assert_eq!(rows(&db, "SELECT v FROM t").await, json!([["first"]]));
        Connection::open(&path).unwrap().execute_batch("UPDATE t SET v = 'edited'").unwrap();
        fs::rename(version("renamed"), &path).unwrap();
        assert_eq!(rows(&db, "SELECT v FROM t").await, json!([["renamed"]]), "{journal}");
        fs::copy(version("copied"), &path).unwrap();
        assert_eq!(rows(&db, "SELECT v FROM t").await, json!([["copied"]]), "{journal}");
        fs::remove_file(&path).unwrap();
        assert_eq!(db.query("SELECT v FROM t", &[]).await.unwrap_err().code(), ErrorCode::Connection);
        std::os::unix::fs::symlink(version("linked"), &path).unwrap();
        assert_eq!(rows(&db, "SELECT v FROM t").await, json!([["linked"]]), "{journal}");
    }
}

#[tokio::test]
async fn a_large_value_changes_no_answer() {
    let folder = TempDir::new().unwrap();
    let script = "CREATE TABLE pages (id integer PRIMARY KEY, html text);
                  INSERT INTO pages VALUES (1, 'a'), (2, printf('%.20000000c', 'b')), (3, 'a')";
    let db = open(&file(&folder, "site.db", script)).await;
    assert_eq!(rows(&db, "SELECT count(*) FROM pages WHERE html LIKE 'a%'").await, json!([[2]]));
    assert_eq!(rows(&db, "SELECT id, substr(html, 1, 2) FROM pages").await, json!([[1, "a"], [2, "bb"], [3, "a"]]));
    for query in ["SELECT * FROM pages", "SELECT html FROM pages WHERE html <> '' ORDER BY id"] {
        let result = db.query(query, &[]).await.unwrap();
        assert_eq!((result.len(), result.cut()), (1, Some(Cut::Bytes)));
    }
    let error = db.query("SELECT length(hex(zeroblob(400000000)))", &[]).await.unwrap_err();
    assert_eq!(error.sqlstate(), Some("SQLITE_TOOBIG"));
}

#[tokio::test]
async fn math_functions_and_regexp_answer_as_in_the_shell() {
    let folder = TempDir::new().unwrap();
    let db = open(&file(&folder, "math.db", "CREATE TABLE t (x)")).await;
    for (expressions, expected) in [
        ("floor(-1.5), ceil(' 1.5 '), trunc('7'), floor(9007199254740993)", json!([-2.0, 2.0, 7, "9007199254740993"])),
        ("floor('inf'), sqrt('4 m'), sqrt(-1), ln(0), log(1, 8), mod(1, 0), exp(NULL)", json!(vec![Json::Null; 7])),
        ("log(100), log(2, 8), pow(2, 10), mod(-7, 4), degrees(pi())", json!([2.0, 3.0, 1024.0, -3.0, 180.0])),
        (r"'Zoë' REGEXP '^Z..$', 'ab' REGEXP '^B', 42 REGEXP '^\d+$', 'a' REGEXP NULL", json!([1, 0, 1, null])),
    ] {
        assert_eq!(rows(&db, &format!("SELECT {expressions}")).await, json!([expected]), "{expressions}");
    }
    assert!(db.query("SELECT 'a' REGEXP '('", &[]).await.unwrap_err().message().contains("REGEXP"));
    let preview = db.preview("INSERT INTO t VALUES (sqrt(9))", &[]).await.unwrap();
    db.execute(preview, ana()).await.unwrap();
    assert_eq!(rows(&db, "SELECT x FROM t").await, json!([[3.0]]));
}

#[tokio::test]
async fn text_that_is_not_utf8_hides_nothing_else() {
    let folder = TempDir::new().unwrap();
    let script = "CREATE TABLE menus (dish text, caf_ text); CREATE TABLE prices (cents int);
                  INSERT INTO menus VALUES (CAST(x'636166e9' AS text), '');
                  PRAGMA writable_schema = ON;
                  UPDATE sqlite_master SET sql = replace(sql, 'caf_', CAST(x'636166e9' AS text))";
    let db = open(&file(&folder, "latin1.db", script)).await;
    assert_eq!(rows(&db, "SELECT dish FROM menus").await, json!([[r"\x636166e9"]]));
    assert!(db.query("SELECT * FROM menus", &[]).await.unwrap_err().message().contains("UTF-8"));
    let schema = db.schema().await.unwrap().to_string();
    assert!(schema.contains("dish") && schema.contains("cents"), "{schema}");
}

#[tokio::test]
async fn a_url_may_ask_for_a_read_only_file() {
    let folder = TempDir::new().unwrap();
    let path = file(&folder, "my shop.db", "CREATE TABLE t (x)");
    let url = |parameters| format!("sqlite:///{}?{parameters}", path.to_str().unwrap().replace(' ', "%20"));
    let db = connect(&url("mode=ro&connection_limit=1"), Policy::read_write()).await.unwrap();
    let written = async { db.execute(db.preview("INSERT INTO t VALUES (1)", &[]).await?, ana()).await };
    assert_eq!(written.await.unwrap_err().sqlstate(), Some("SQLITE_READONLY"));
    assert!(connect(&url("nolock=1"), Policy::default()).await.unwrap_err().message().contains("`nolock`"));
}

const ODD_SCHEMA: &str = r#"
    CREATE TABLE "Odd ""Parents" (a int, B text, PRIMARY KEY (B, a)) WITHOUT ROWID;
    CREATE TABLE users (
        id INTEGER PRIMARY KEY, -- CHECK (nothing), AS (nothing)
        email text NOT NULL ON CONFLICT REPLACE DEFAULT 'a, (b' CHECK (email <> ')' /* why */),
        [shouted mail] AS (upper(email)),
        boss REFERENCES USERS (ID) ON DELETE SET NULL NOT DEFERRABLE INITIALLY DEFERRED,
        x, y,
        CONSTRAINT "in order" CHECK (CAST(x AS int) < y),
        CONSTRAINT parent FOREIGN KEY (x, y) REFERENCES "odd ""parents" ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED
    );
    CREATE TABLE tags (name text PRIMARY KEY ON CONFLICT REPLACE);
    CREATE UNIQUE INDEX by_mail ON users (lower(email) DESC, x) WHERE boss IS NOT NULL;
    CREATE TRIGGER after DELETE ON users BEGIN INSERT INTO tags VALUES ('gone'); END;
    CREATE TRIGGER IF NOT EXISTS main."update" AFTER INSERT ON USERS BEGIN SELECT 1; END;
    CREATE VIEW broken AS SELECT * FROM dropped;
    CREATE VIRTUAL TABLE found USING fts5(email, cont = 'USERS', content_rowid = id);
    CREATE VIRTUAL TABLE renamed USING fts5(email, content = users, content_rowid = x);
    CREATE VIRTUAL TABLE words USING fts5vocab(found, row);
    CREATE TABLE found_items (x);
"#;

#[tokio::test]
async fn the_catalog_has_what_only_the_definitions_tell() {
    let folder = TempDir::new().unwrap();
    let catalog = json!(open(&file(&folder, "odd.db", ODD_SCHEMA)).await.catalog().await.unwrap());
    let tables = catalog["tables"].as_array().unwrap();
    let table = |name: &str| tables.iter().find(|table| table["name"]["name"] == name).unwrap();
    let name = |name: &str| table(name)["name"].clone();
    let users = table("users");
    assert_eq!(
        (&users["columns"][0]["identity"], &table("tags")["columns"][0]["identity"]),
        (&json!("by_default"), &Json::Null)
    );
    assert_eq!(
        (&users["columns"][1]["default"], &users["columns"][2]["generated"]),
        (&json!("'a, (b'"), &json!("upper(email)"))
    );
    assert_eq!(
        users["checks"],
        json!([{"condition": "email <> ')'"}, {"name": "in order", "condition": "CAST(x AS int) < y"}])
    );
    assert_eq!(
        users["indexes"],
        json!([{"name": "by_mail", "keys": ["lower(email)", "x"], "unique": true, "predicate": "boss IS NOT NULL"}])
    );
    assert_eq!(
        users["triggers"],
        json!([{"name": "after", "event": "delete", "is_before": true}, {"name": "update", "event": "insert"}])
    );
    let boss = json!({"child": name("users"), "columns": ["boss"], "parent": name("users"), "references": ["id"], "on_delete": "set_null"});
    let parent = json!({
        "name": "parent", "child": name("users"), "columns": ["x", "y"], "parent": name("Odd \"Parents"),
        "references": ["B", "a"], "on_update": "cascade", "is_deferred": true,
    });
    assert_eq!(users["foreign_keys"], json!([boss, parent]));
    assert_eq!(table("Odd \"Parents")["referenced_by"], json!([parent]));
    assert_eq!((&users["replaces_on_conflict"], &table("tags")["replaces_on_conflict"]), (&Json::Null, &json!(true)));
    assert_eq!(table("broken")["has_unlisted_columns"], true);

    assert_eq!(table("found")["columns"][1]["is_hidden"], true);
    for (shower, shows) in [
        ("found", json!({"columns_of": {"table": name("users"), "rowid": "id"}})),
        ("renamed", json!({"anything_of": name("users")})),
        ("words", json!({"anything_of": name("found")})),
        ("found_data", json!({"anything_of": name("found")})),
        ("found_items", Json::Null),
    ] {
        assert_eq!(table(shower)["shows"], shows, "{shower}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_nobody_reads_lets_writers_in_once_its_time_is_up() {
    let folder = TempDir::new().unwrap();
    let script = "CREATE TABLE t AS WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 50000) SELECT i FROM n";
    let path = file(&folder, "long.db", script);
    let policy = Policy::from_toml("limits.timeout = '500ms'").unwrap();
    let db = connect(path.to_str().unwrap(), policy).await.unwrap();
    let mut stream = db.stream("SELECT i FROM t", &[]).await.unwrap();
    assert!(stream.next().await.unwrap().unwrap().len() < 50_000);
    let write = move || Connection::open(&path).unwrap().execute_batch("DELETE FROM t WHERE i = 1");
    tokio::task::spawn_blocking(write).await.unwrap().unwrap();
    let error = loop {
        match stream.next().await {
            Ok(batch) => assert!(batch.is_some(), "a part passed for the whole"),
            Err(error) => break error,
        }
    };
    assert_eq!(error.code(), ErrorCode::Timeout);
}
