//! With a saved catalog, the guard accepts the names that the engine accepts.

use sandal_core::{Dialect, Rule};
use sandal_tests::{Database, Engine};

use super::{catalog, holds, tables};
use crate::{all_hold, guard, same};

/// How the engines say that a name is unknown or ambiguous.
const NAME_ERRORS: &[&str] = &[
    "does not exist",
    "missing FROM-clause",
    "invalid reference",
    "is ambiguous",
    "Unknown column",
    "Unknown table",
    "doesn't exist",
    "no such column",
    "no such table",
];

fn the_binder_accepts_what_the_engine_accepts(engine: Engine) {
    let database = tables(engine, 1);
    let guard = guard(engine.dialect(), "").with_catalog(&catalog(&database));
    let is_name_error =
        |error: &str| NAME_ERRORS.iter().any(|words| error.contains(words)) && !error.contains("operator");
    // The dialect has MySQL's names, and MariaDB lets no derived table see the query around it.
    let mysql = (engine == Engine::Mariadb).then(|| tables(Engine::Mysql, 1));
    let mysql_takes_names = |statement: &str| {
        mysql.as_ref().is_some_and(|mysql| !mysql.query(statement, &[]).is_err_and(|error| is_name_error(&error)))
    };
    let agrees = |statement: &str| {
        let verdict = guard.check(statement);
        let is_about_names = |rule| matches!(rule, Rule::UnknownTable | Rule::UnknownColumn | Rule::AmbiguousColumn);
        let objects = verdict.findings.iter().any(|finding| is_about_names(finding.rule));
        match database.query(statement, &[]) {
            Ok(_) if objects => Err(format!("the engine accepts it, but it is {verdict}")),
            Ok(_) => Ok(true),
            // SQLite finds ambiguity in stars and in merged columns, where the guard leaves it to the engine.
            Err(error) if error.contains("ambiguous column name") && verdict.query.is_some() => Ok(false),
            Err(error) if is_name_error(&error) && !mysql_takes_names(statement) => {
                same(&format!("is allowed, despite {error}"), false, verdict.query.is_some()).map(|()| true)
            }
            Err(_) => Ok(false),
        }
    };
    // SQLite resolves a CTE's names at each use.
    for from in ["u", "u, w", "u WHERE id IN (SELECT 1 FROM w) UNION SELECT 1 FROM w"] {
        let statement = format!("WITH w AS (SELECT n FROM hidden) SELECT (SELECT count(*) FROM w) FROM {from}");
        assert!(agrees(&statement).is_ok(), "{statement}");
    }
    holds(engine, "named-read", agrees);
}
on_every_sql_engine!(the_binder_accepts_what_the_engine_accepts);

fn keywords(database: &Database) -> Vec<String> {
    let listed = match database.engine().dialect().parse().unwrap() {
        Dialect::Postgres => database.rows("SELECT word FROM pg_get_keywords()"),
        Dialect::Mysql => database.rows("SELECT word FROM information_schema.keywords"),
        _ => return include_str!("sqlite-keywords.txt").split_whitespace().map(str::to_owned).collect(),
    };
    let words = listed.into_iter().filter_map(|mut row| row.remove(0));
    words.filter(|word| word.starts_with(char::is_alphabetic)).collect()
}

fn a_keyword_is_a_name_wherever_the_engine_allows(engine: Engine) {
    let (database, guard) = (Database::empty(engine), guard(engine.dialect(), "access.deny_columns = ['users.hash']"));
    let forms = [
        "WITH {} AS (SELECT 1 AS a) SELECT {}.a FROM {} JOIN {} AS b ON b.a = {}.a",
        "SELECT {}, 1 FROM (SELECT 1 AS {}) AS d WHERE {} = 1 AND 1 = {} GROUP BY {} ORDER BY {}",
        "SELECT d.{} FROM (SELECT 1 AS {}) AS d",
        "SELECT 1 {} FROM (SELECT 1 AS a) {} WHERE a = 1",
    ];
    let queries = keywords(&database).into_iter().flat_map(|word| forms.map(|form| form.replace("{}", &word)));
    all_hold(queries.map(|query| sandal_tests::Case { query, ..Default::default() }), |case| {
        let verdict = guard.check(&case.query);
        match verdict.query {
            None if database.query(&case.query, &[]).is_ok() => Err(verdict.to_string()),
            _ => Ok(true),
        }
    });
}
on_every_sql_engine!(a_keyword_is_a_name_wherever_the_engine_allows);
