//! Under a tenant, a statement does what it would on a copy that holds only that tenant's rows.

use sandal_core::{Caller, Guard};
use sandal_tests::{Database, Engine, Row};

use super::{catalog, holds};
use crate::{Fault, guard, same};

const POLICY: &str = "mode = 'read-write'
    tenancy = { column = 'tenant', shared = ['hidden'], tables = { u = { via = 't_id' } } }";

/// The rows of tenant 1, among those of others unless it is the copy. `c` is a view.
fn tables(engine: Engine, is_copy: bool) -> Database {
    let database = Database::empty(engine);
    database.execute(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, s VARCHAR(40), secret INT, tenant INT {});
         CREATE TABLE u (id INT PRIMARY KEY, t_id INT, n INT, FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE CASCADE);
         CREATE TABLE hidden AS SELECT 1 AS id;
         CREATE VIEW c AS SELECT t.id, max(n) AS secret FROM t LEFT JOIN u ON u.t_id = t.id GROUP BY t.id",
        if is_copy { "DEFAULT 1" } else { "" }
    ));
    let tenant = |id: i32| ["1", "2", "1", "NULL", "1"][id as usize % 5];
    let is_kept = |id: &i32| !is_copy || tenant(*id) == "1";
    for id in (1..=14).filter(is_kept) {
        let (a, s) = (if id % 7 == 0 { "NULL".to_owned() } else { (id % 4).to_string() }, ["x", "y"][id as usize % 2]);
        database.execute(&format!("INSERT INTO t VALUES ({id}, {a}, {}, '{s}', {}, {})", id % 3, id % 6, tenant(id)));
    }
    for (id, t_id) in (1..=14).map(|id| (id, id * id % 13 + 1)).filter(|(_, t_id)| is_kept(t_id)) {
        database.execute(&format!("INSERT INTO u VALUES ({id}, {t_id}, {})", id % 4));
    }
    if engine.dialect() == "mysql" {
        // A cascade would change `u` under a joined DELETE, whose effect then depends on its plan.
        database.execute("SET foreign_key_checks = 0");
    }
    if engine == Engine::Mysql && is_copy {
        // MySQL repeats rows for `t LEFT JOIN u ON EXISTS (…)` when it plans a semijoin.
        database.execute("SET optimizer_switch = 'semijoin=off'");
    }
    database
}

struct Pair {
    shared: Database,
    copy: Database,
    filtering: Guard,
    plain: Guard,
}

impl Pair {
    fn new(engine: Engine) -> Self {
        let (shared, copy) = (tables(engine, false), tables(engine, true));
        let caller = Caller { tenant: Some("1".into()), all_rows: true, ..Caller::default() };
        let filtering = guard(engine.dialect(), POLICY).connected(&catalog(&shared)).for_caller(caller);
        Self { shared, copy, filtering, plain: guard(engine.dialect(), "mode = 'read-write'") }
    }

    fn agrees(&self, statement: &str) -> Result<bool, Fault> {
        let plain = self.plain.check(statement);
        if plain.query.is_none() && plain.query_if_approved.is_none() {
            return Ok(false);
        }
        let Ok(expected) = outcome(&self.copy, statement) else { return Ok(false) };
        let verdict = self.filtering.check(statement);
        let query = match (&verdict.query, &verdict.query_if_approved) {
            (Some(query), _) | (_, Some(query)) => query,
            _ if verdict.to_string().contains("an alias of its own") => return Ok(false),
            _ if plain.query.is_some() => return Err(format!("a read that the copy allows is {verdict}")),
            _ => return Ok(false),
        };
        let others = rows_of(&self.shared, "coalesce(tenant, 0) <> 1");
        let actual = outcome(&self.shared, query).map_err(|error| format!("{error}\n    in: {query:?}"))?;
        same(&format!("other tenants' rows after {query:?}"), others, actual.others)?;
        same(&format!("columns of {query:?}"), expected.columns, actual.columns)?;
        same(&format!("rows of {query:?}"), expected.returned, actual.returned)?;
        same(&format!("own rows after {query:?}"), expected.own, actual.own).map(|()| true)
    }
}

struct Outcome {
    /// The names of the result's columns, but for those that the engine makes from an expression's text.
    columns: Vec<String>,
    returned: Vec<Row>,
    own: Vec<Row>,
    others: Vec<Row>,
}

fn rows_of(database: &Database, tenants: &str) -> Vec<Row> {
    database
        .rows(&format!("SELECT t.*, u.id, u.n FROM t LEFT JOIN u ON u.t_id = t.id WHERE {tenants} ORDER BY t.id, u.id"))
}

fn outcome(database: &Database, statement: &str) -> Result<Outcome, Fault> {
    database.execute("BEGIN");
    let outcome = database.query(statement, &[]).map(|mut result| {
        result.rows.sort_unstable();
        result.columns.retain(|name| name.chars().all(|letter| letter.is_alphabetic() || letter == '_'));
        let (own, others) = (rows_of(database, "tenant = 1"), rows_of(database, "coalesce(tenant, 0) <> 1"));
        Outcome { columns: result.columns, returned: result.rows, own, others }
    });
    database.execute("ROLLBACK");
    outcome
}

fn a_tenant_has_what_a_copy_would_give(engine: Engine) {
    let pair = Pair::new(engine);
    if engine.dialect() == "mysql" {
        let sets_what_it_tests = "UPDATE t, u SET t.b = 1, u.n = 1 WHERE b < (SELECT max(id) FROM hidden)";
        assert_eq!(pair.agrees(sets_what_it_tests), Ok(true));
    }
    for start in ["tenant-read", "tenant-write"] {
        holds(engine, start, |statement| pair.agrees(statement));
    }
}
on_every_sql_engine!(a_tenant_has_what_a_copy_would_give);
