//! `sandal-db mcp` and `sandal-db tool`. The official clients' tests are in `tests/mcp`.

use sandal_tests::{Database, Engine, PrivateServer};
use serde_json::json;

use crate::support::shop::{ENDLESS, ENGINES, RUNNING_ENDLESS, by_status, delete_gone, shop, sqlite, users};
use crate::support::{Home, eventually};

const POLICY: &str = include_str!("../mcp/policy.toml");

#[test]
fn reads_refusals_and_approved_writes_work_on_every_engine() {
    for database in ENGINES.map(shop) {
        let (home, delete) = (Home::new(), json!({"query": delete_gone(&database)}));
        let mut reader = home.mcp(&["mcp", database.url()]);
        assert_eq!(reader.tool_names(), ["db_connect", "db_schema", "db_query", "db_explain"]);
        let read = reader.call("db_query", json!({"query": by_status(&database), "params": ["gone"]}));
        assert!(read["rows"].as_array().unwrap().len() == 2 && read["untrusted"].is_string(), "{read}");
        assert!(reader.call("db_query", delete.clone())["findings"][0]["hint"].is_string());
        assert!(reader.call("db_execute", delete.clone())["error"].is_object());
        assert_eq!((reader.close(), users(&database)), (Some(0), 5));

        let mut writer = home.modern_mcp(&["mcp", database.url(), "--mode", "read-write"]);
        let mut call = json!({"name": "db_execute", "arguments": delete});
        call["requestState"] = writer.request("tools/call", call.clone())["requestState"].clone();
        call["inputResponses"] = json!({"approval": {"action": "accept", "content": {"approve": true}}});
        assert_eq!(writer.request("tools/call", call.clone())["structuredContent"]["affected"], 2);
        assert_eq!(writer.request("tools/call", call)["structuredContent"]["error"]["code"], "preview_used");
        assert_eq!(users(&database), 3);
    }
}

#[test]
fn a_long_number_in_a_json_column_stays_exact() {
    let (home, database) = (Home::new(), Database::empty(Engine::Postgres));
    let mut session = home.mcp(&["mcp", database.url()]);
    session.start(
        "tools/call",
        json!({"name": "db_query", "arguments": {"query": "SELECT '[0.12345678901234567890123]'::jsonb"}}),
    );
    assert_eq!(
        session.line().matches("0.12345678901234567890123").count(),
        2,
        "in the text and the structured content"
    );
}

#[test]
fn a_long_number_in_a_parameter_stays_exact() {
    let (home, database) = (Home::new(), Database::empty(Engine::Postgres));
    let mut session = home.mcp(&["mcp", database.url()]);
    let arguments = r#"{"query": "SELECT $1::numeric::text", "params": [123456789012345678901]}"#;
    let params = format!(r#"{{"name": "db_query", "arguments": {arguments}}}"#);
    session.send(&format!(r#"{{"jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": {params}}}"#));
    assert!(session.line().contains(r#""rows":[["123456789012345678901"]]"#));
}

#[test]
fn a_write_names_its_connection_and_an_approval_holds_only_for_its_call() {
    let (first, second, home) = (sqlite(), sqlite(), Home::new());
    home.write("c.toml", format!("[first]\nurl = '{}'\n[second]\nurl = '{}'", first.url(), second.url()));
    let mut session = home.modern_mcp(&["mcp", "--connections", "c.toml", "--mode", "read-write"]);
    session.call("db_connect", json!({"name": "second"}));
    assert_eq!(session.call("db_query", json!({"query": "SELECT 1"}))["connection"], "second");
    let unnamed = session.call("db_execute", json!({"query": delete_gone(&first)}));
    assert!(unnamed["error"]["message"].as_str().unwrap().contains("needs `connection`"));

    let mut call = json!({"name": "db_execute", "arguments": {"query": delete_gone(&first), "connection": "first"}});
    call["requestState"] = session.request("tools/call", call.clone())["requestState"].clone();
    call["inputResponses"] = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    let mut other = call.clone();
    other["arguments"]["connection"] = json!("second");
    assert_eq!(session.request("tools/call", other)["structuredContent"]["error"]["code"], "preview_mismatch");
    assert_eq!(session.request("tools/call", call)["structuredContent"]["connection"], "first");
    assert_eq!((users(&first), users(&second)), (3, 5));
}

#[test]
fn a_result_fits_a_context_and_says_how_to_go_on() {
    let (home, database) = (Home::new(), sqlite());
    let wide = json!({"query": "SELECT hex(zeroblob(1000)) FROM users a, users b, users c LIMIT 50"});
    let page = home.mcp(&["mcp", database.url()]).call("db_query", wide.clone());
    assert!(page["truncated"] == true && page.to_string().len() < 61_000);
    let advice = format!("add {} to the OFFSET", page["rows"].as_array().unwrap().len());
    assert!(page["notice"].as_str().unwrap().contains(&advice), "{}", page["notice"]);
    home.write("p.toml", "[limits]\nmax_bytes = 200000");
    assert_eq!(home.mcp(&["mcp", database.url(), "--policy", "p.toml"]).call("db_query", wide)["truncated"], false);
}

#[test]
fn steps_share_one_form_and_a_stale_write_brings_a_new_one() {
    let (home, database) = (Home::new(), sqlite());
    let mut session = home.modern_mcp(&["mcp", database.url(), "--mode", "read-write"]);
    let steps =
        json!(["DELETE FROM orders WHERE id = 1", {"query": "UPDATE users SET age = ? WHERE id = 1", "params": [21]}]);
    let mut call = json!({"name": "db_execute", "arguments": {"steps": steps, "query": "", "params": []}});
    call["inputResponses"] = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    let mut next = |call: &mut serde_json::Value| {
        let result = session.request("tools/call", call.clone());
        call.as_object_mut().unwrap().remove("requestState");
        result.get("requestState").iter().for_each(|state| call["requestState"] = (*state).clone());
        result
    };
    assert!(next(&mut call).to_string().contains("20 → 21"));
    assert_eq!(next(&mut call)["structuredContent"]["affected"], 2);

    call["arguments"] = json!({"query": "UPDATE users SET age = age * 2 WHERE id = 1"});
    assert!(next(&mut call).to_string().contains("21 → 42"));
    database.execute("UPDATE users SET age = 30 WHERE id = 1");
    assert!(next(&mut call).to_string().contains("30 → 60"));
    assert_eq!(next(&mut call)["structuredContent"]["undoable"], true);
    assert_eq!(database.count("SELECT age FROM users WHERE id = 1"), 60);
}

#[test]
fn nothing_but_a_reply_to_the_form_approves() {
    let (home, database) = (Home::new(), sqlite());
    let mut session = home.modern_mcp(&["mcp", database.url(), "--mode", "read-write"]);
    let yes = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    let call = json!({"name": "db_execute", "arguments": {"query": delete_gone(&database)}, "inputResponses": yes});
    let asked = session.request("tools/call", call.clone());
    assert_eq!(asked["resultType"], "input_required");
    let empty_form = json!({"approval": {"action": "accept", "content": {}}});
    for (state, responses) in [(json!("made-up"), yes), (asked["requestState"].clone(), empty_form)] {
        let mut retry = call.clone();
        (retry["requestState"], retry["inputResponses"]) = (state, responses);
        assert_eq!(session.request("tools/call", retry)["isError"], true);
    }
    assert!(session.call("db_execute", json!({"query": delete_gone(&database), "approve": true}))["error"].is_object());
    assert_eq!(users(&database), 5);
}

#[test]
fn a_client_that_cannot_ask_runs_only_what_the_policy_allows_and_is_audited_by_name() {
    let (home, database) = (Home::new(), sqlite());
    home.write("p.toml", "mode = \"read-write\"\nthreshold = 2\n[decisions]\nmutation = \"allow\"");
    let mut session = home.mcp(&["mcp", database.url(), "--policy", "p.toml", "--audit", "audit.jsonl"]);
    assert_eq!(session.call("db_execute", json!({"query": "UPDATE users SET age = 1 WHERE id = 1"}))["affected"], 1);
    let parked = session.call("db_execute", json!({"query": delete_gone(&database), "reason": "They left."}));
    assert_eq!((&parked["status"], users(&database)), (&json!("pending"), 5));
    assert!(!parked.to_string().contains("Di"), "the sample is for the approver");
    session.call("db_schema", json!({}));
    let log = home.read("audit.jsonl");
    assert!(log.contains("db_schema") && log.lines().all(|line| line.contains("bare-client")), "{log}");

    let id = parked["id"].as_str().unwrap();
    assert_eq!(session.call("db_status", json!({"id": id}))["status"], "pending");
    home.run(&["writes", database.url(), id]).exits(0).says("They left.");
    home.run(&["decline", database.url(), id, "--reason", "Not yet."]).exits(0);
    let status = session.call("db_status", json!({"id": id, "wait": 60}));
    assert_eq!((&status["status"], &status["reason"]), (&json!("declined"), &json!("Not yet.")));
    assert_eq!(session.call("db_status", json!({"id": "0123456789abcdef"}))["error"]["code"], "not_found");
}

#[test]
fn named_connections_have_their_own_policies_and_a_model_cannot_add_one() {
    let (first, second) = (sqlite(), shop(Engine::Postgres));
    let home = Home::new().with("SECOND_URL", second.url());
    home.write("etc/narrow.toml", "[access]\ntables = [\"orders\"]");
    let file = format!("[zoo]\nurl = '{}'\n[app]\nurl = 'env:SECOND_URL'\npolicy = 'narrow.toml'", first.url());
    home.write("etc/connections.toml", file);
    let mut session = home.mcp(&["mcp", "--connections", "etc/connections.toml"]);
    let read = json!({"query": "SELECT name FROM users"});
    assert_eq!(session.call("db_connect", json!({}))["selected"], "zoo");
    assert!(session.call("db_query", read.clone())["rows"].is_array());
    assert!(session.call("db_connect", json!({"name": first.url()}))["error"].is_object());
    assert!(!session.call("db_connect", json!({"name": "app"})).to_string().contains("127.0.0.1"));
    assert_eq!(session.call("db_query", read)["findings"][0]["rule"], "denied-table");

    for bad in
        ["[a]\nurl = 'mysql://ana:hunter2@db/shop'", "a = 'mysql://ana:hunter2@db/shop'", "[a]\nurl = 'env:UNSET'"]
    {
        home.write("bad.toml", bad);
        assert_eq!(home.run(&["mcp", "--connections", "bad.toml"]).exits(2).never_says("hunter2").out, "");
    }
}

#[test]
fn malformed_messages_and_an_outage_do_not_end_the_server() {
    let mut server = PrivateServer::start(Engine::Postgres);
    let (home, database) = (Home::new(), Database::empty_on(&server));
    server.stop();
    let mut session = home.mcp(&["mcp", database.url()]);
    for line in
        ["not json", "[]", r#"{"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": 7}"#, "{\"id\": {}}"]
    {
        session.send(line);
    }
    assert!(session.line().contains("\"error\""));
    assert_eq!(session.call("db_query", json!({"query": "SELECT 1"}))["error"]["code"], "connection");
    server.restart();
    assert_eq!(session.call("db_query", json!({"query": "SELECT 1"}))["rows"], json!([[1]]));
}

#[test]
fn cancelling_a_request_or_leaving_cancels_the_query() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    home.write("p.toml", "[limits]\ntimeout = \"10min\"");
    let mut session = home.mcp(&["mcp", database.url(), "--policy", "p.toml"]);
    let running = |count| eventually("the query to start or end", || database.count(RUNNING_ENDLESS) == count);
    let call = json!({"name": "db_query", "arguments": {"query": ENDLESS}});
    let id = session.start("tools/call", call.clone());
    running(1);
    session
        .send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}).to_string());
    running(0);
    session.start("tools/call", call);
    running(1);
    session.close();
    running(0);
}

#[test]
fn domain_tools_are_listed_and_called_from_the_command_line() {
    let (home, database) = (Home::new(), sqlite());
    home.write("p.toml", POLICY.replace("mode = \"read-write\"", ""));
    home.run(&["tool", "list", "--policy", "p.toml"]).exits(0).says("set_status").says("expected id status");
    database.execute(&home.run(&["tool", "key-table", "--dialect", "sqlite"]).exits(0).out);
    let call = |words: &[&str]| {
        home.run(&[&["tool", "call", database.url(), "set_status", "--policy", "p.toml"], words].concat())
    };
    let once = ["id=1", "status=gone", "expected=active", "idempotency_key=k1"];
    call(&once).exits(0).says("Changed 1 row");
    call(&once).exits(0).says("Already applied");
    call(&["id=2", "status=gone", "expected=active", "idempotency_key=k1"]).exits(1);
    let failed = call(&[r#"{"id": 1, "status": "gone", "expected": "active"}"#, "--json"]).exits(1).json();
    assert_eq!(failed["status"], "precondition_failed");
    call(&["id=one", "status=gone", "expected=active"]).exits(2).says("`id`");

    home.write("p.toml", POLICY.replace("approval = false", ""));
    call(&["id=2", "status=gone", "expected=active"]).exits(3).says("--yes");
    assert_eq!(database.count("SELECT count(*) FROM users WHERE status = 'gone'"), 3);
    call(&["id=2", "status=gone", "expected=active", "--yes"]).exits(0);
    assert_eq!(database.count("SELECT count(*) FROM users WHERE status = 'gone'"), 4);
}
