//! What release 0.1.0 stored still opens whole. `tests/released` holds files that it wrote or accepted.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::Home;
use crate::support::provider::{Provider, text};

const CHAT: &str = ".sandal/chats/chat.json";

fn stored(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)).unwrap()
}

fn restored(home: Home) -> Home {
    for name in ["config.json", "history", "chats/chat.json"] {
        home.write(&format!(".sandal/{name}"), stored(name));
    }
    ["policy.toml", "connections.toml"].iter().for_each(|name| home.write(name, stored(name)));
    rusqlite::Connection::open(home.path("shop.db"))
        .unwrap()
        .execute_batch(include_str!("../../src/commands/demo.sql"))
        .unwrap();
    home
}

#[test]
fn the_config_is_read_and_kept() {
    let home = restored(Home::new());
    let shown = home.run(&["config", "--show", "--connections"]).exits(0);
    shown
        .says("ana:***@127.0.0.1:1/shop")
        .says("openai")
        .says("made-up-model")
        .says("***0002")
        .never_says("made-up-pass");
    home.run(&["config", "--set-markdown", "on"]).exits(0);
    let mut expected: Value = serde_json::from_str(&stored("config.json")).unwrap();
    expected["renderMarkdown"] = json!(true);
    assert_eq!(home.config(), expected);
}

#[test]
fn a_chat_goes_on_and_the_history_is_recalled() {
    let server = Provider::start([text(r#"{"answer": "Yes."}"#)]);
    let home = restored(server.keyless_home());
    let mut shell = home.shell(&["shop.db"]);
    shell.press("\x1b[A\x1b[A\x1b[A").expect("SELECT name,").expect("WHERE id = 1;").enter("").shows("Flip-flop");
    shell.enter(".chat 2").shows("4 messages").enter(".history").shows("131 orders are pending.");
    assert_eq!(shell.enter("is that many?").shows("Yes.").enter("exit").exit_code(), 0);
    assert!(server.requests()[0].body.contains("Flip-flop"));
    let [now, before] =
        [home.read(CHAT), stored("chats/chat.json")].map(|chat| serde_json::from_str::<Value>(&chat).unwrap());
    assert_eq!(now["messages"].as_array().unwrap()[..4], before["messages"].as_array().unwrap()[..]);
    assert!(home.read(".sandal/history").starts_with(&stored("history")));
}

#[test]
fn the_policy_and_the_connections_mean_what_they_did() {
    let home = restored(Home::new().with("SHOP_URL", "shop.db"));
    let verdicts =
        home.pipe(&["check", "--jsonl", "-d", "sqlite", "--policy", "policy.toml"], stored("verdicts.jsonl"));
    for (now, line) in verdicts.json_lines().iter().zip(stored("verdicts.jsonl").lines()) {
        let before: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&now["decision"], &now["row_limit"]), (&before["decision"], &before["row_limit"]), "{line}");
    }
    let mut session = home.mcp(&["mcp", "--connections", "connections.toml", "--requester", "ana"]);
    assert_eq!(session.call("db_connect", json!({}))["selected"], "shop");
    assert!(session.call("db_query", json!({"query": "SELECT email FROM customers"}))["error"].is_object());
    assert_eq!(session.call("cancel_order", json!({"order_id": 9, "expected": "pending"}))["status"], "applied");
    session.call("db_connect", json!({"name": "archive"}));
    assert_eq!(session.call("db_query", json!({"query": "SELECT email FROM customers"}))["truncated"], true);
}
