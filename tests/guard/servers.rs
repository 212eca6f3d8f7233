//! The test support itself, since every other test leans on it.

use sandal_tests::{Database, Engine, Plain, PrivateServer};

#[test]
fn a_private_server_keeps_its_data_across_a_crash_and_leaves_nothing_behind() {
    let mut server = PrivateServer::start(Engine::Postgres);
    let (url, folder) = (server.url().to_owned(), server.socket().to_owned());
    let connect = || Plain::connect(Engine::Postgres, &url);
    connect().unwrap().execute("CREATE TABLE kept AS SELECT 7");

    server.crash();
    assert!(connect().is_err());
    server.restart();
    assert_eq!(connect().unwrap().count("TABLE kept"), 7);

    drop(server);
    assert!(connect().is_err());
    assert!(!std::path::Path::new(&folder).exists());
}

fn the_digest_sees_changes(engine: Engine) {
    let database = Database::empty(engine);
    let changes: &[&str] = match engine {
        Engine::Mongodb => &[r#"{"create": "t"}"#, r#"{"insert": "t", "documents": [{}]}"#],
        _ => &["CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)", "UPDATE t SET n = 2", "CREATE INDEX i ON t (n)"],
    };
    for change in changes {
        let before = database.digest();
        assert_eq!(before, database.digest());
        database.execute(change);
        assert_ne!(before, database.digest(), "{change}");
    }
}
for_each!(the_digest_sees_changes:
    postgres = Engine::Postgres, mysql = Engine::Mysql, sqlite = Engine::Sqlite, mongodb = Engine::Mongodb,
);
