//! Limits for one command, and `query --all`.

use sandal_tests::{Database, Engine};
use serde_json::json;

use crate::support::Home;
use crate::support::shop::{ENDLESS, ENGINES, shop, spelled, sqlite};

/// A read of 3,125 rows, which is more than one batch.
fn many(database: &Database) -> &'static str {
    spelled(
        database,
        "SELECT a.id, e.name FROM users a, users b, users c, users d, users e ORDER BY 1",
        "db.users.aggregate([{$sort: {_id: 1}}, {$project: {name: 1, n: {$range: [0, 625]}}}, {$unwind: '$n'}, {$unset: 'n'}])",
    )
}

#[test]
fn all_streams_every_row_in_each_format() {
    let home = Home::new();
    home.write("p.toml", "[limits]\nmax_rows = 10\nmax_bytes = 1000");
    for database in ENGINES.map(shop) {
        let export = |flags: &[&str]| {
            home.run(&[&["query", database.url(), many(&database), "--policy", "p.toml"], flags].concat())
        };
        let csv = export(&["--all", "--csv"]).exits(0).out;
        assert!(csv.lines().count() == 3126 && csv.lines().last().unwrap().starts_with("5,"));
        let answer = export(&["--all", "--json"]).exits(0).json();
        assert_eq!(
            (answer["rows"].as_array().unwrap().len(), &answer["truncated"], &answer["error"]),
            (3125, &json!(false), &json!(null))
        );
        export(&["--all"]).exits(0).says("3,125 rows");
        assert_eq!(export(&["--csv", "--max-rows", "12"]).exits(5).says("--max-rows").out.lines().count(), 13);
        export(&["--csv", "--max-rows", "3125"]).exits(5).says("`query --all`");
    }
}

#[test]
fn a_field_that_only_a_late_document_has_gets_its_column() {
    let database = shop(Engine::Mongodb);
    let late = "db.users.aggregate([{$sort: {_id: 1}}, {$project: {n: {$range: [0, 900]}}}, {$unwind: '$n'}, \
        {$set: {late: {$cond: [{$eq: ['$_id', 5]}, 'a,b', '$$REMOVE']}}}])";
    let csv = Home::new().run(&["query", database.url(), late, "--all", "--csv"]).exits(0).out;
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!((lines[0], lines[1], lines[4500]), ("_id,n,late", "1,0,", "5,899,\"a,b\""));
}

#[test]
fn all_keeps_the_querys_limit_and_the_policys_rules() {
    let (home, database) = (Home::new(), sqlite());
    home.write("p.toml", "[access]\ndeny_columns = [\"users.age\"]");
    let export = |query, format| home.run(&["query", database.url(), query, "--all", format, "--policy", "p.toml"]);
    assert_eq!(export("SELECT id FROM users LIMIT 2", "--csv").exits(0).out, "id\n1\n2\n");
    assert_eq!(export("SELECT id FROM users WHERE id < 0", "--csv").exits(0).out, "id\n");
    assert_eq!(export("SELECT id FROM users WHERE id < 0", "--json").exits(0).json()["rows"], json!([]));
    assert_eq!(export("SELECT age FROM users", "--csv").exits(1).out, "");
    assert_eq!(export("DELETE FROM users", "--json").exits(1).json()["error"]["code"], "blocked");
}

#[test]
fn an_export_that_breaks_off_or_runs_out_of_time_fails() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    let failing = "SELECT 1 / (9000 - n) FROM generate_series(1, 9000) n";
    home.run(&["query", database.url(), failing, "--all", "--csv"]).exits(4).says("division by zero");
    assert_eq!(home.run(&["query", database.url(), failing, "--all", "--json"]).exits(4).json()["truncated"], true);
    home.run(&["query", database.url(), ENDLESS, "--timeout", "50ms"]).exits(4).says("`--timeout");
    home.run(&["query", database.url(), ENDLESS, "--timeout", "soon"]).exits(2).says("such as `500ms`");
}
