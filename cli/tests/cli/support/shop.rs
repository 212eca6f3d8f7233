//! A tiny database that is the same on every engine: five users, of whom three are active.

use sandal_tests::{Database, Engine};

use super::Home;

pub const ENGINES: [Engine; 4] = [Engine::Postgres, Engine::Mysql, Engine::Sqlite, Engine::MongodbReplicaSet];

const SQL: &str = "
    CREATE TABLE users (id INTEGER PRIMARY KEY, name VARCHAR(40), status VARCHAR(10), age INTEGER);
    CREATE TABLE orders (
      id INTEGER PRIMARY KEY, user_id INTEGER, FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE
    );
    INSERT INTO users VALUES
      (1, 'Ada', 'active', 20), (2, 'Bo', 'active', 30), (3, 'Cy', 'active', 70), (4, 'Di', 'gone', NULL),
      (5, 'Ed', 'gone', 40);
    INSERT INTO orders VALUES (1, 1), (2, 4), (3, 4), (4, 5)";

const DOCUMENTS: &str = r#"{"insert": "users", "documents": [
    {"_id": 1, "name": "Ada", "status": "active", "age": 20}, {"_id": 2, "name": "Bo", "status": "active", "age": 30},
    {"_id": 3, "name": "Cy", "status": "active", "age": 70}, {"_id": 4, "name": "Di", "status": "gone"},
    {"_id": 5, "name": "Ed", "status": "gone", "age": 40}]}"#;

pub fn shop(engine: Engine) -> Database {
    let database = Database::empty(engine);
    database.execute(spelled(&database, SQL, DOCUMENTS));
    database
}

pub fn sqlite() -> Database {
    shop(Engine::Sqlite)
}

/// The SQL or the MongoDB text, as the database needs.
pub fn spelled<'a>(database: &Database, sql: &'a str, mongodb: &'a str) -> &'a str {
    if database.engine().dialect() == "mongodb" { mongodb } else { sql }
}

/// A read of the names of the users whose status is the first parameter.
pub fn by_status(database: &Database) -> &'static str {
    match database.engine().dialect() {
        "postgres" => "SELECT name, age FROM users WHERE status = $1 ORDER BY id",
        "mongodb" => r#"db.users.find({status: {"$param": 0}}, {_id: 0, name: 1, age: 1}).sort({_id: 1})"#,
        _ => "SELECT name, age FROM users WHERE status = ? ORDER BY id",
    }
}

/// Deletes two users, and in SQL three orders with them.
pub fn delete_gone(database: &Database) -> &'static str {
    spelled(database, "DELETE FROM users WHERE status = 'gone'", "db.users.deleteMany({status: 'gone'})")
}

pub fn users(database: &Database) -> u64 {
    let count = r#"{"aggregate": "users", "pipeline": [{"$count": "n"}], "cursor": {}}"#;
    database.count(spelled(database, "SELECT count(*) FROM users", count))
}

/// A PostgreSQL read that outlasts any test, and the count of the backends that are running it.
pub const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 100000) a, generate_series(1, 100000) b";
pub const RUNNING_ENDLESS: &str = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
    AND state = 'active' AND query LIKE '%generate_series%' AND pid <> pg_backend_pid()";

impl Home {
    /// Everything that Sandal has stored, as one text.
    pub fn stored(&self) -> String {
        let folders = [".sandal", ".sandal/chats"].map(|folder| std::fs::read_dir(self.path(folder)));
        let files = folders.into_iter().flatten().flatten().flatten();
        files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect()
    }
}
