//! Signals, output that cannot be written, and MCP clients that misbehave.

use std::fs::File;

use sandal_tests::Engine;
use serde_json::{Value, json};

use crate::support::shop::{shop, sqlite};
use crate::support::{BINARY, Home, eventually};

const UNASKED: &str = "mode = \"read-write\"\n[decisions]\nmutation = \"allow\"\n";

#[test]
fn a_server_that_is_told_to_stop_cancels_its_write_and_records_that() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    database.execute(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NEW; END';
         CREATE TRIGGER slow AFTER UPDATE ON users FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    home.write("p.toml", format!("{UNASKED}[limits]\ntimeout = \"10min\""));
    let sleeping =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    for (signal, code) in [("TERM", 143), ("INT", 130)] {
        let mut session = home.mcp(&["mcp", database.url(), "--policy", "p.toml", "--audit", signal]);
        let arguments = json!({"query": "UPDATE users SET age = 1 WHERE id = 1"});
        session.start("tools/call", json!({"name": "db_execute", "arguments": arguments}));
        eventually("the write", || database.count(sleeping) == 1);
        session.signal(signal);
        assert_eq!(session.wait(), Some(code));
        eventually("the write's end", || database.count(sleeping) == 0);
        let last: Value = serde_json::from_str(home.read(signal).lines().last().unwrap()).unwrap();
        assert!(last["operation"] == "execute" && last["outcome"] != "ok" && last["outcome"] != "started", "{last}");
    }
    assert_eq!(database.count("SELECT count(*) FROM users WHERE age = 1"), 0);
}

#[test]
fn a_committed_write_whose_output_is_lost_has_an_exit_code_of_its_own() {
    let (home, database) = (Home::new(), sqlite());
    home.write("p.toml", UNASKED);
    for (query, code) in [("UPDATE users SET age = 1 WHERE id = 1", 6), ("SELECT 1", 2)] {
        let mut command = home.command(BINARY);
        command.args(["query", database.url(), query, "--policy", "p.toml"]).stdout(File::create("/dev/full").unwrap());
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("committed"), code == 6);
    }
}

#[test]
fn a_request_that_cannot_be_read_is_answered_under_its_id() {
    let (home, database) = (Home::new(), sqlite());
    let mut session = home.mcp(&["mcp", database.url()]);
    let deep = format!(r#"{{"query": "SELECT ?", "params": {}{}}}"#, "[".repeat(200), "]".repeat(200));
    for arguments in
        [r#""SELECT 1""#, r#"{"query": "\ud83d"}"#, r#"{"query": "?", "params": [1e999]}"#, &deep, "{\"query"]
    {
        let params = format!(r#"{{"name": "db_query", "arguments": {arguments}}}"#);
        session.send(&format!(r#"{{"jsonrpc": "2.0", "id": 77, "method": "tools/call", "params": {params}}}"#));
        let answer: Value = serde_json::from_str(&session.line()).unwrap();
        assert!(answer["id"] == 77 && (answer["error"].is_object() || answer["result"]["isError"] == true), "{answer}");
    }
    assert_eq!(session.call("db_query", json!({"query": "SELECT 2"}))["rows"], json!([[2]]));
}

#[test]
fn a_client_that_stops_reading_stops_the_work() {
    let (home, database) = (Home::new(), sqlite());
    home.write("p.toml", "[limits]\nmax_bytes = 2000000");
    let mut session = home.mcp(&["mcp", database.url(), "--policy", "p.toml", "--audit", "audit.jsonl"]);
    let calls = 60;
    for _ in 0..calls {
        session
            .start("tools/call", json!({"name": "db_query", "arguments": {"query": "SELECT hex(zeroblob(200000))"}}));
    }
    let run = || std::fs::read_to_string(home.path("audit.jsonl")).map_or(0, |log| log.lines().count());
    let mut before = 0;
    eventually("the calls to pause", || {
        std::thread::sleep(std::time::Duration::from_millis(400));
        std::mem::replace(&mut before, run()) == before && before > 0
    });
    assert!(run() < calls / 2, "{} calls ran", run());
    assert!((0..calls).all(|_| session.line().len() > 800_000));
}
