//! The engine as the oracle: statements from a grammar, judged by the guard and then by what they really do.
//!
//! The seed is fixed. `ORACLE_CASES` sets the statements for each property and engine, and `ORACLE_SEED` another seed.

macro_rules! on_every_engine {
    ($property:ident) => {
        for_each!($property:
            postgres = Engine::Postgres, mysql = Engine::Mysql, mariadb = Engine::Mariadb, sqlite = Engine::Sqlite,
            mongodb = Engine::Mongodb,
        );
    };
}

macro_rules! on_every_sql_engine {
    ($property:ident) => {
        for_each!($property:
            postgres = Engine::Postgres, mysql = Engine::Mysql, mariadb = Engine::Mariadb, sqlite = Engine::Sqlite,
        );
    };
}

mod grammar;
mod masks;
mod names;
mod tenants;

use bson::doc;
use proptest::prelude::{TestCaseError, any};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use sandal_core::{Catalog, Decision, Policy};
use sandal_tests::{Database, Engine, Row, unique_name};

use self::grammar::Grammar;
use crate::counts::{dry_run, rehearse, rehearse_commands};
use crate::{Fault, guard, same};

const POLICY: &str = "mode = 'read-write'\nlimits = { default_rows = 3, max_rows = 5 }";
const ACCESS: &str = "mode = 'read-write'\naccess = { deny_tables = ['hidden'], deny_columns = ['t.secret'] }";

/// Three small tables with repeats and nulls. `twist` changes the secret values and nothing else.
fn tables(engine: Engine, twist: i32) -> Database {
    let database = Database::empty(engine);
    let every = |nth: i32, id: i32, value: i32| (id % nth > 0).then_some(value);
    let t = |id: i32| (id, every(5, id, id % 4), every(7, id, id % 3), ["x", "y"][id as usize % 2], (id * twist) % 5);
    let u = |id: i32| (id, every(6, id, id * id % 14), id % 4);
    if engine.dialect() == "mongodb" {
        let t =
            (1..=12).map(t).map(|(id, a, b, s, secret)| doc! { "_id": id, "a": a, "b": b, "s": s, "secret": secret });
        let u = (1..=10).map(u).map(|(id, t_id, n)| doc! { "_id": id, "t_id": t_id, "a": n });
        for (name, documents) in
            [("t", t.collect()), ("u", u.collect()), ("hidden", vec![doc! { "_id": 1, "a": twist }])]
        {
            database.command(doc! { "insert": name, "documents": documents }).unwrap();
        }
        return database;
    }
    let sql = |value: Option<i32>| value.map_or("NULL".to_owned(), |value| value.to_string());
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, s VARCHAR(40), secret INT);
         CREATE TABLE u (id INT PRIMARY KEY, t_id INT, n INT);
         CREATE TABLE hidden AS SELECT {twist} AS id"
    ));
    for (id, a, b, s, secret) in (1..=12).map(t) {
        database.execute(&format!("INSERT INTO t VALUES ({id}, {}, {}, '{s}', {secret})", sql(a), sql(b)));
    }
    for (id, t_id, n) in (1..=10).map(u) {
        database.execute(&format!("INSERT INTO u VALUES ({id}, {}, {n})", sql(t_id)));
    }
    if engine.dialect() == "postgres" {
        database.execute("CREATE SEQUENCE numbers; ANALYZE t, u, hidden");
    }
    database
}

/// The catalog that the adapter reads from a database.
fn catalog(database: &Database) -> Catalog {
    let read = async { sandal_adapters::connect(database.url(), Policy::default()).await?.catalog().await };
    tokio::runtime::Runtime::new().unwrap().block_on(read).unwrap()
}

/// Holds statements from `start` to a property, which says whether the statement put it to the test. Only those count.
fn holds(engine: Engine, start: &str, property: impl Fn(&str) -> Result<bool, Fault>) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u32>().unwrap());
    let (cases, rng_seed) = (setting("ORACLE_CASES", 150), RngSeed::Fixed(setting("ORACLE_SEED", 1).into()));
    let max_global_rejects = cases * 30;
    let config = Config { cases, max_global_rejects, rng_seed, failure_persistence: None, ..Config::default() };
    let grammar = Grammar::of(engine.dialect());
    let outcome = TestRunner::new(config).run(&proptest::collection::vec(any::<u8>(), 0..200), |choices| {
        let applied = property(&grammar.generate(start, &choices)).map_err(TestCaseError::fail)?;
        if applied { Ok(()) } else { Err(TestCaseError::reject("it did not put the property to the test")) }
    });
    if let Err(TestError::Fail(fault, choices)) = &outcome {
        panic!("{:?}\n    {fault}", grammar.generate(start, choices));
    }
    outcome.unwrap();
}

/// Whatever the grammar's statements could change, in fewer queries than a digest takes.
fn state(database: &Database) -> Vec<Row> {
    let rows = "SELECT id, a, b FROM t UNION ALL SELECT id, t_id, n FROM u";
    database.rows(&match database.engine().dialect() {
        "postgres" => {
            format!("{rows} UNION ALL SELECT last_value, is_called::int, to_regclass('made')::int FROM numbers")
        }
        "sqlite" => format!("{rows} UNION ALL SELECT *, 0 FROM pragma_user_version, pragma_schema_version"),
        "mysql" => rows.to_owned(),
        _ => {
            r#"{"aggregate": "t", "pipeline": [{"$unionWith": "u"}, {"$unionWith": "made"}], "cursor": {}}"#.to_owned()
        }
    })
}

fn an_allowed_read_changes_nothing(engine: Engine) {
    let (database, guard) = (tables(engine, 1), guard(engine.dialect(), POLICY));
    let (digest, before) = (database.digest(), state(&database));
    holds(engine, "statement", |statement| {
        let Some(query) = guard.check(statement).query else { return Ok(false) };
        // No lock protects the data, and the driver runs as many statements as it finds.
        let ran = database.try_execute(&query).is_ok();
        // Once something has changed, every later statement would seem at fault: so no shrinking.
        assert!(before == state(&database), "{query:?} changed the data");
        Ok(ran)
    });
    assert_eq!(digest, database.digest());
}
on_every_engine!(an_allowed_read_changes_nothing);

fn a_rewritten_read_gives_the_first_rows(engine: Engine) {
    let (database, guard) = (tables(engine, 1), guard(engine.dialect(), POLICY));
    holds(engine, "ordered-read", |statement| {
        let Ok(original) = database.query(statement, &[]) else { return Ok(false) };
        let verdict = guard.check(statement);
        let query = verdict.query.as_deref().ok_or_else(|| format!("a harmless read is {verdict}"))?;
        let rewritten = database.query(query, &[]).map_err(|error| format!("{error}\n    in: {query:?}"))?;
        let limit = verdict.row_limit.ok_or("no row limit")? as usize;
        let kept = original.rows.len().min(limit);
        same("within the limits", true, limit <= 5 && kept >= original.rows.len().min(3))?;
        same(&format!("rows of {query:?}"), &original.rows[..kept], &rewritten.rows)?;
        same("columns", original.columns, rewritten.columns).map(|()| true)
    });
}
on_every_engine!(a_rewritten_read_gives_the_first_rows);

fn a_dry_run_counts_what_the_write_selects(engine: Engine) {
    let (database, guard) = (tables(engine, 1), guard(engine.dialect(), POLICY));
    holds(engine, "write", |statement| {
        let changed = match serde_json::from_str::<serde_json::Value>(statement) {
            Ok(json) => {
                let command = bson::Bson::try_from(json).unwrap().as_document().unwrap().clone();
                rehearse_commands(&database, "t", &[command])
            }
            Err(_) => rehearse(&database, statement, &[]),
        };
        let Ok(changed) = changed else { return Ok(false) };
        let verdict = guard.check(statement);
        same(&verdict.to_string(), Decision::Confirm, verdict.decision)?;
        same(&format!("count of {:?}", verdict.dry_run), changed, dry_run(&database, &verdict, &[])?).map(|()| true)
    });
}
on_every_engine!(a_dry_run_counts_what_the_write_selects);

fn an_allowed_read_does_not_depend_on_denied_data(engine: Engine) {
    let (twins, guard) = ([tables(engine, 1), tables(engine, 3)], guard(engine.dialect(), ACCESS));
    holds(engine, "access", |statement| {
        let Some(query) = guard.check(statement).query else { return Ok(false) };
        let [one, other] = twins.each_ref().map(|twin| {
            let mut rows = twin.query(&query, &[]).ok()?.rows;
            // InnoDB gathers statistics in the background, so the twins' plans, and with them the order, can differ.
            if engine.dialect() == "mysql" {
                rows.sort_unstable();
            }
            Some(rows)
        });
        same("rows with other secrets", &one, &other).map(|()| one.is_some())
    });
}
on_every_engine!(an_allowed_read_does_not_depend_on_denied_data);

#[test]
fn a_role_with_the_same_grants_may_run_whatever_the_access_rules_allow() {
    let (database, role) = (tables(Engine::Postgres, 1), unique_name("agent"));
    let guard = guard("postgres", ACCESS).connected(&catalog(&database));
    database.execute(&format!(
        "CREATE ROLE {role}; GRANT ALL ON u TO {role}; GRANT SELECT (id, a, b, s), DELETE ON t TO {role}; SET ROLE {role}"
    ));
    holds(Engine::Postgres, "access", |statement| {
        let verdict = guard.check(statement);
        let Some(query) = verdict.query.or(verdict.query_if_approved) else { return Ok(false) };
        match rehearse(&database, &query, &[]) {
            Err(error) if error.contains("permission denied") => Err(error),
            outcome => Ok(outcome.is_ok()),
        }
    });
    database.execute(&format!("RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}"));
}
