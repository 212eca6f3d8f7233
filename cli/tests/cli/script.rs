//! A script that is piped to the shell.

use sandal_tests::{Database, Engine};
use serde_json::{Value, json};

use crate::support::Output;
use crate::support::provider::{Provider, plan, text};
use crate::support::shop::{shop, sqlite, users};

const SQL: [Engine; 3] = [Engine::Postgres, Engine::Mysql, Engine::Sqlite];

/// Runs it under a policy that lets small writes run unasked. No part of it may reach the model.
fn pipe(database: &Database, script: &str) -> Output {
    let server = Provider::start([]);
    let home = server.home();
    home.write("p.toml", "[decisions]\nwrite = \"allow\"\nmutation = \"allow\"");
    let output = home.pipe(&[database.url(), "--json", "--policy", "p.toml"], script);
    assert!(server.requests().is_empty(), "{script}");
    output
}

fn first_values(output: &Output) -> Value {
    output.json_lines().iter().map(|answer| answer["rows"][0][0].clone()).collect()
}

#[test]
fn a_statement_goes_on_past_comments_and_blank_lines() {
    for database in SQL.map(shop) {
        for gap in ["-- only this; really\n", "/* only\nthis; */\n", "\n", "\r\n"] {
            for opening in ["DELETE FROM users\nWHERE status = 'gone'", "delete from users where status = 'gone'"] {
                pipe(&database, &format!("\u{feff}-- tidy up\n{opening}\n{gap}AND age > 99;\n")).exits(0);
            }
        }
        pipe(&database, "update users\nset age = 1\n\nwhere id = 1").exits(0);
        assert_eq!((users(&database), database.count("SELECT count(*) FROM users WHERE age = 1")), (5, 1));
        let output = pipe(&database, "SELECT 'a;\r\nb'; SELECT\n2; -- two\nSELECT 3\nSELECT 4\\G\nSELECT 5").exits(0);
        assert_eq!(first_values(&output), json!(["a;\r\nb", 2, 3, 4, 5]));
    }
}

#[test]
fn no_piece_of_a_broken_statement_or_of_a_body_runs() {
    let gone = "DELETE FROM users WHERE status = 'gone'";
    for database in SQL.map(shop) {
        for script in [
            format!("{gone}\nAND AND age > 99;"),
            format!("{}\nan age > 99;", gone.to_lowercase()),
            format!("{gone}\nSELECT 1;"),
            format!("BEGIN;\n{gone};\nROLLBACK;"),
            format!("SELECT FROM WHERE;\n{gone};"),
            format!("INSERT INTO users (id) VALUES (1);\n{gone};"),
            format!("DROP TABLE orders;\n{gone};"),
            format!("CREATE FUNCTION f() RETURNS void AS $$\nBEGIN\n  PERFORM 1;\n  {gone};\nEND;\n$$;"),
            format!("CREATE TRIGGER t AFTER DELETE ON orders FOR EACH ROW BEGIN\nSELECT 1;\n{gone};\nEND;"),
            format!("{gone}\n{}AND age > 99;", "-- a long note\n".repeat(80_000)),
        ] {
            assert_ne!(pipe(&database, &script).code, 0, "{script:.200}");
            assert_eq!(users(&database), 5, "{script:.200}");
        }
    }
}

#[test]
fn each_engine_has_its_own_way_to_end_a_statement() {
    let script = "DELIMITER //\nSELECT 1//\nSELECT\n'a//b' //\nDELIMITER ;\nSELECT 3;\n";
    assert_eq!(first_values(&pipe(&shop(Engine::Mysql), script).exits(0)), json!([1, "a//b", 3]));
    let database = shop(Engine::MongodbReplicaSet);
    let script =
        "db.users.deleteMany({\n  status: 'gone',\n\n  // old\n  age: 40\n})\ndb.users\n  .find()\n  .limit(1)\n";
    let answers = pipe(&database, script).exits(0).json_lines();
    assert_eq!((users(&database), answers[1]["rows"].as_array().unwrap().len()), (4, 1));
}

#[test]
fn questions_and_commands_stand_between_statements() {
    let database = sqlite();
    let server =
        Provider::start([plan("SELECT 6 * 7", json!([])), text("Quite a lot."), text(r#"{"answer": "Ada."}"#)]);
    let script = "SELECT name FROM users WHERE id = 2\nhow many?\n.tables\nShow me Bo's friends\nSELECT 'ear' || 'ly'\nexit\nSELECT 'late'";
    let output = server.home().pipe(&[database.url()], script).exits(0);
    output.says("│ Bo   │").says("Quite a lot.").says("orders").says("Ada.").says("early").never_says("late");
    server.home().pipe(&[database.url()], "DELETE FROM users WHERE id = 1;\ny\n").exits(3);
    assert_eq!(users(&database), 5);
}
