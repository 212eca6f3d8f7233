//! A fresh database for one test.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tempfile::TempDir;
use url::Url;

use crate::{Engine, Plain, Server, mongodb_fixture};

/// A name that no other test uses, valid unquoted on every engine: for databases, roles and users.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

enum Home {
    Folder(#[expect(dead_code, reason = "held so that the folder is removed on drop")] TempDir),
    Server(Server),
}

/// A uniquely named database, dropped with this value. It dereferences to a [`Plain`] connection.
pub struct Database {
    engine: Engine,
    name: String,
    url: String,
    plain: Plain,
    home: Home,
}

impl Database {
    /// An empty database on the shared server.
    pub fn empty(engine: Engine) -> Self {
        if engine != Engine::Sqlite {
            return Self::empty_on(&Server::shared(engine));
        }
        let folder = TempDir::new().expect("a temporary folder can be made");
        let database =
            Self::open(engine, "main".into(), format!("{}/shop.db", folder.path().display()), Home::Folder(folder));
        database.execute("PRAGMA synchronous = OFF; VACUUM");
        database
    }

    /// An empty database on the given server.
    pub fn empty_on(server: &Server) -> Self {
        let (engine, name) = (server.engine(), unique_name("sandal"));
        if engine.dialect() != "mongodb" {
            Plain::connect(engine, server.url())
                .expect("the server answers")
                .execute(&format!("CREATE DATABASE {name}"));
        }
        let mut url = Url::parse(server.url()).expect("the server's URL is valid");
        url.set_path(&name);
        Self::open(engine, name, url.into(), Home::Server(server.clone()))
    }

    /// A database with the shop of `tests/fixtures`, on which the cases were measured.
    pub fn shop(engine: Engine) -> Self {
        Self::empty(engine).with_shop()
    }

    /// A shop that tests running at the same time share, to save loading it. They must not change it.
    pub fn shared_shop(engine: Engine) -> Arc<Self> {
        static SHOPS: [Mutex<Weak<Database>>; Engine::ALL.len()] =
            [const { Mutex::new(Weak::new()) }; Engine::ALL.len()];
        let mut slot = SHOPS[engine as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let shop = slot.upgrade().unwrap_or_else(|| Arc::new(Self::shop(engine)));
        *slot = Arc::downgrade(&shop);
        shop
    }

    /// Loads the shop into this database.
    pub fn with_shop(self) -> Self {
        match self.engine.dialect() {
            "postgres" => self.execute(include_str!("../fixtures/postgres.sql")),
            "mysql" => include_str!("../fixtures/mysql.sql").split_terminator(";\n").for_each(|sql| self.execute(sql)),
            "sqlite" => self.execute(include_str!("../fixtures/sqlite.sql")),
            _ => mongodb_fixture::load(&self),
        }
        self
    }

    fn open(engine: Engine, name: String, url: String, home: Home) -> Self {
        Self { plain: Plain::connect(engine, &url).expect("the new database opens"), engine, name, url, home }
    }

    /// Which engine it is on.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its URL, with a superuser's login; for SQLite, its path.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its URL with another login.
    pub fn url_as(&self, user: &str, password: &str) -> String {
        let mut url = Url::parse(&self.url).expect("only a server has logins");
        url.set_username(user).and(url.set_password(Some(password))).expect("the URL has a host");
        url.into()
    }

    /// One more plain connection.
    pub fn connect(&self) -> Plain {
        Plain::connect(self.engine, &self.url).expect("the database opens")
    }

    /// A hash of the schema, every row and every sequence, to show that nothing changed.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for query in self.queries_for_everything() {
            let mut rows = self.rows(&query);
            rows.sort_unstable();
            (query, rows).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn queries_for_everything(&self) -> Vec<String> {
        let (schema, listing): (&[&str], _) = match self.engine.dialect() {
            "postgres" => (
                &["SELECT relname, relacl, attname, atttypid, attnotnull FROM pg_class c
                   LEFT JOIN pg_attribute a ON a.attrelid = c.oid WHERE c.oid >= 16384
                   UNION ALL SELECT conname, NULL, NULL, NULL, NULL FROM pg_constraint WHERE oid >= 16384"],
                "SELECT 'SELECT * FROM ' || oid::regclass FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'S')",
            ),
            "mysql" => (
                &[
                    "SELECT table_name, column_name, column_type FROM information_schema.columns
                     WHERE table_schema = DATABASE()",
                    "SELECT table_name, index_name FROM information_schema.statistics WHERE table_schema = DATABASE()",
                ],
                "SELECT CONCAT('SELECT * FROM `', table_name, '`') FROM information_schema.tables
                 WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'",
            ),
            "sqlite" => (
                &["SELECT sql FROM sqlite_master UNION ALL SELECT sql FROM sqlite_temp_master", "PRAGMA user_version"],
                "SELECT printf('SELECT * FROM \"%w\"', name) FROM sqlite_master WHERE type = 'table'",
            ),
            _ => return self.commands_for_everything(),
        };
        let mut queries: Vec<String> = self.rows(listing).into_iter().flatten().flatten().collect();
        queries.sort_unstable();
        queries.extend(schema.iter().map(|&query| query.to_owned()));
        queries
    }

    fn commands_for_everything(&self) -> Vec<String> {
        let collections = self.command(bson::doc! { "listCollections": 1 }).expect("collections can be listed");
        let mut commands = Vec::new();
        for collection in collections {
            let name = collection.get_str("name").expect("a collection has a name");
            commands.push(serde_json::json!({ "find": name }).to_string());
            if collection.get_str("type").is_ok_and(|kind| kind == "collection") {
                commands.push(serde_json::json!({ "listIndexes": name }).to_string());
            }
        }
        commands.sort_unstable();
        commands
    }

    /// Other connections are ended first, since an open transaction would hold the drop up.
    fn remove_from(&self, server: &Server) -> Result<(), String> {
        let name = &self.name;
        if self.engine.dialect() == "mongodb" {
            // A stopped private server is not worth the driver's 30 seconds of waiting.
            let mut url = Url::parse(&self.url).map_err(|error| error.to_string())?;
            url.query_pairs_mut().append_pair("serverSelectionTimeoutMS", "2000");
            return Plain::connect(self.engine, url.as_str())?.try_execute(r#"{"dropDatabase": 1}"#);
        }
        let admin = Plain::connect(self.engine, server.url())?;
        let sessions = match self.engine.dialect() {
            "postgres" => format!(
                "SELECT format('SELECT pg_terminate_backend(%s)', pid) FROM pg_stat_activity WHERE datname = '{name}'"
            ),
            _ => format!("SELECT CONCAT('KILL ', id) FROM information_schema.processlist WHERE db = '{name}'"),
        };
        for end in admin.query(&sessions, &[])?.rows.into_iter().flatten().flatten() {
            // The session may have ended by itself since it was listed.
            let _ = admin.try_execute(&end);
        }
        admin.try_execute(&format!("DROP DATABASE {name}"))
    }
}

impl Deref for Database {
    type Target = Plain;

    fn deref(&self) -> &Plain {
        &self.plain
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Home::Server(server) = &self.home {
            // A test may have stopped its private server, whose data goes with it.
            let _ = self.remove_from(server);
        }
    }
}
