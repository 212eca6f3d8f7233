//! The ledger on the command line: `--propose`, `writes`, `approve`, `decline`, `undo` and `apply`.

use sandal_tests::Database;
use serde_json::Value;

use crate::support::shop::{ENGINES, delete_gone, shop, spelled, sqlite, users};
use crate::support::{Home, Output};

fn write(home: &Home, database: &Database, query: &str, flags: &[&str]) -> Output {
    home.run(&[&["query", database.url(), query, "--mode", "read-write"], flags].concat())
}

fn id(output: Output) -> String {
    output.json()["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_proposed_write_is_shown_approved_once_and_undone_on_every_engine() {
    for database in ENGINES.map(shop) {
        let (home, url, before) = (Home::new(), database.url(), database.digest());
        let update = spelled(
            &database,
            "UPDATE users SET age = 21 WHERE id = 1",
            "db.users.updateOne({_id: 1}, {$set: {age: 21}})",
        );
        write(&home, &database, update, &["--propose", "--reason", "A birthday."])
            .exits(3)
            .says("│ 20     │ 21    │")
            .says("sandal-db approve");
        let listed = home.run(&["writes", url, "--state", "pending", "--json"]).exits(0).json();
        let short = listed[0]["id"].as_str().unwrap().get(..8).unwrap();
        home.run(&["approve", url, short, "--dry-run"]).exits(0).says("A birthday.").says("│ 20     │ 21    │");
        home.run(&["approve", url, short]).exits(3).says("--yes");
        assert_eq!(database.digest(), before);
        home.run(&["approve", url, short, "--yes"]).exits(0).says("Changed 1 row");
        home.run(&["approve", url, short, "--yes"]).exits(3);
        home.run(&["writes", url, short]).exits(0).says("APPLIED").says("It can be undone");
        home.run(&["undo", url, short]).exits(3).says("│ 21     │ 20    │");
        home.run(&["undo", url, short, "--yes"]).exits(0);
        assert_eq!(database.digest(), before);
        home.run(&["writes", url]).exits(0).says("undone");
    }
}

#[test]
fn a_stale_write_is_parked_again_and_a_declined_one_never_runs() {
    let (home, database) = (Home::new(), sqlite());
    let first = id(write(&home, &database, "UPDATE users SET age = age * 2 WHERE id = 1", &["--propose", "--json"]));
    database.execute("UPDATE users SET age = 50 WHERE id = 1");
    let shown = home.run(&["approve", database.url(), &first, "--yes"]).exits(1).says("│ 50     │ 100   │");
    let fresh = shown.out.split("waits as write ").nth(1).unwrap().split('.').next().unwrap();
    assert_eq!(
        home.terminal(&["approve", database.url(), fresh]).answer("(y/N", "n").expect("still waits").exit_code(),
        3
    );
    home.run(&["decline", database.url(), fresh, "--reason", "Too old."]).exits(0);
    home.run(&["approve", database.url(), fresh, "--yes"]).exits(3);
    home.run(&["writes", database.url(), fresh]).says("DECLINED").says("Too old.");
    assert_eq!(
        home.run(&["approve", database.url(), "0123456789", "--json"]).exits(2).json()["error"]["code"],
        "not_found"
    );
    assert_eq!(database.count("SELECT age FROM users WHERE id = 1"), 50);
}

#[test]
fn an_approval_keeps_the_writes_own_policy_and_audit_log_and_obeys_a_present_policy() {
    let (home, database) = (Home::new().with("USER", "ana"), sqlite());
    home.write("now.toml", "[access]\ndeny_tables = [\"users\"]");
    let flags = ["--propose", "--json", "--audit", "audit.jsonl", "--ledger", "own.db", "--requester", "bot"];
    let id = id(write(&home, &database, delete_gone(&database), &flags));
    home.run(&["approve", database.url(), &id, "--yes"]).exits(2).says("--ledger");
    let approve = ["approve", database.url(), &id, "--yes", "--ledger", "own.db"];
    home.run(&[&approve[..], &["--policy", "now.toml"]].concat()).exits(1);
    home.run(&approve).exits(0);
    let last: Value = serde_json::from_str(home.read("audit.jsonl").lines().last().unwrap()).unwrap();
    assert_eq!(
        (last["requester"].as_str(), last["approver"].as_str(), users(&database)),
        (Some("bot"), Some("ana"), 3)
    );
}

#[test]
fn an_erasure_leaves_no_value_behind() {
    let (home, database) = (Home::new(), sqlite());
    database.execute("UPDATE users SET name = 'Forget-me' WHERE id = 2");
    let erased =
        id(write(&home, &database, "DELETE FROM users WHERE name = 'Forget-me'", &["--yes", "--no-undo", "--json"])
            .exits(0));
    assert_ne!(home.run(&["undo", database.url(), &erased, "--yes"]).code, 0);
    for file in std::fs::read_dir(home.path(".sandal")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("Forget-me"));
    }
}

#[test]
fn a_file_applies_all_or_none() {
    let (home, database) = (Home::new(), sqlite());
    let before = database.digest();
    let apply = |script: &str, flag| {
        home.write("steps.sql", script);
        home.run(&["apply", database.url(), "steps.sql", "--mode", "read-write", flag])
    };
    let script = "\u{feff}BEGIN;\r\n-- move; then drop\r\nUPDATE orders SET user_id = 1 WHERE user_id = 4;\r\nDELETE FROM users WHERE id = 4;\r\nCOMMIT;\r\n";
    apply(script, "--dry-run").exits(0).says("Step 1. In orders: 2 rows updated").says("Step 2");
    apply("DELETE FROM orders WHERE id = 1; INSERT INTO users (id) VALUES (1)", "--yes").exits(4);
    apply("DELETE FROM orders WHERE id = 1; DELETE FORM users", "--yes").exits(1).says("FORM");
    apply("-- nothing", "--yes").exits(2);
    assert_eq!(database.digest(), before);
    apply(script, "--yes").exits(0);
    assert_eq!((users(&database), database.count("SELECT count(*) FROM orders")), (4, 4));
}
