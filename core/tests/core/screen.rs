use sandal_core::Dialect;

use crate::writer;

const CASES: &str = include_str!("../../../tests/cases/postgres.jsonl");

/// Calls that stand where a keyword usually does.
const LOOKALIKES: &[&str] = &[
    "SELECT DISTINCT ON (a) filter(b) FROM t",
    "SELECT a OPERATOR(pg_catalog.+) over(b) FROM t",
    "SELECT join(1)",
    "SELECT by(2)",
    "SELECT NOT materialized(3)",
    "SELECT s.pg_sleep FROM generate_series(1, 2) s",
    "SELECT (1).my_function",
    "SELECT (ARRAY[1])[1].pg_sleep",
    "SELECT public.lower(a), \"pg_catalog\".lower(a) FROM t",
    "SELECT 1 AS as LIMIT 5000",
    "SELECT t.limit FROM t TABLESAMPLE my_method(1)",
    "SELECT 1 FROM t FOR KEY SHARE",
    "SELECT 1 FROM U&\"pg\\005fauthid\"",
];

/// The public corpora get the same check in the `tests` crate.
#[test]
fn the_screen_and_the_tree_agree() {
    let guard = writer(Dialect::Postgres);
    let cases = CASES
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["query"].as_str().unwrap().to_owned());
    for query in cases.chain(LOOKALIKES.iter().map(|&query| query.to_owned())) {
        assert_eq!(guard.check(&query), guard.check_without_screen(&query), "{query}");
    }
}
