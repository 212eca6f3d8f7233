//! `sandal-db config`, and the files under `~/.sandal`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Home;
use crate::support::provider::Provider;

pub const CONFIG: &str = include_str!("../dot-sandal/config.json");

fn configured() -> Home {
    let home = Home::new();
    home.write(".sandal/config.json", CONFIG);
    home
}

pub fn mode(home: &Home, name: &str) -> u32 {
    home.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn each_setter_stores_its_key() {
    let home = Home::new();
    let url = "postgresql://ana:hunter2@127.0.0.1/shop";
    home.run(&["config", "--set-db", url]).exits(0).never_says("hunter2");
    home.run(&["config", "--set-gemini", "g-key", "--set-openai", "o-key", "--set-anthropic", "a-key"])
        .never_says("-key");
    home.run(&["config", "--set-provider", "OpenAI", "--set-model", "m1", "--set-markdown", "false"]).exits(0);
    let expected = json!({
        "savedConnections": [url], "dbUrl": url, "defaultProvider": "openai", "defaultModel": "m1",
        "renderMarkdown": false, "geminiApiKey": "g-key", "openaiApiKey": "o-key", "anthropicApiKey": "a-key",
    });
    assert_eq!(home.config(), expected);
    assert_eq!((mode(&home, ".sandal"), mode(&home, ".sandal/config.json")), (0o700, 0o600));

    home.run(&["config", "--set-key", "for-the-default"]).exits(0);
    home.run(&["config", "--set-key", "sk-ant-by-its-shape"]).exits(0);
    assert_eq!(home.config()["openaiApiKey"], "for-the-default");
    assert_eq!(home.config()["anthropicApiKey"], "sk-ant-by-its-shape");
    home.run(&["config", "--set-provider", "google"]).exits(0);
    assert_eq!(home.config()["defaultModel"], Value::Null, "OpenAI's model does not follow to Google");
    home.run(&["config", "--set-provider", "gogle"]).exits(2).says("unknown provider `gogle`");
}

#[test]
fn shows_everything_but_secrets() {
    let home = configured();
    for args in [&["config", "--show"][..], &["config"]] {
        home.run(args).says("analyst:***@127.0.0.1:5432/shop").says("gpt-4o").says("openai").never_says("made-up");
    }
    home.run(&["config", "--connections"]).says("[2] mongodb://app:***@127.0.0.1:27017/shop").never_says("made-up");
    assert_eq!(home.run(&["config", "--path"]).out.trim(), home.path(".sandal/config.json").to_str().unwrap());
    home.run(&["config", "--set-db", "postgres://db/shop?password=hunter2", "--show"]).never_says("hunter2");
}

#[test]
fn removes_keys_and_connections() {
    let home = configured();
    let keys = || ["gemini", "openai", "anthropic"].map(|name| home.config()[format!("{name}ApiKey")].is_string());
    home.run(&["config", "--remove-key", "google"]).exits(0);
    assert_eq!(keys(), [false, true, true]);
    for all in [&["config", "--remove-key"][..], &["config", "--remove-key", "all"]] {
        home.write(".sandal/config.json", CONFIG);
        home.run(all).exits(0);
        assert_eq!(keys(), [false; 3]);
    }
    home.run(&["config", "--remove-connection", "3"]).exits(2).says("no saved connection `3`");
    home.run(&["config", "--remove-connection", "2"]).exits(0).never_says("made-up");
    assert_eq!(home.config()["savedConnections"], json!([home.config()["dbUrl"]]));
    home.run(&["config", "--remove-connection", "postgresql://analyst@127.0.0.1:5432/shop"]).exits(0);
    assert!(!home.read(".sandal/config.json").contains("made-up"));
}

#[test]
fn a_write_keeps_every_other_key_and_a_link() {
    let home = Home::new();
    let mut expected: Value = serde_json::from_str(CONFIG).unwrap();
    expected["fromALaterRelease"] = json!({"deep": [1, null]});
    home.write("dotfiles/config.json", format!("\u{feff}{expected:#}").replace('\n', "\r\n"));
    home.write(".sandal/other", "");
    std::os::unix::fs::symlink(home.path("dotfiles/config.json"), home.path(".sandal/config.json")).unwrap();
    home.run(&["config", "--set-model", "m2"]).exits(0);
    expected["defaultModel"] = json!("m2");
    assert_eq!(home.config(), expected);
    assert!(home.path(".sandal/config.json").is_symlink());
}

#[test]
fn a_file_that_does_not_parse_is_reported_and_left_alone() {
    let home = Home::new();
    for broken in [r#"{"openaiApiKey": "hunter2","#, r#"{"savedConnections": "hunter2"}"#, ""] {
        home.write(".sandal/config.json", broken);
        for args in [&["config", "--set-model", "m"][..], &["config"], &["shop.db"]] {
            home.run(args).exits(2).says("config.json` does not parse").never_says("hunter2");
        }
        assert_eq!(home.read(".sandal/config.json"), broken);
    }
    home.write(".sandal/config.json", r#"{"defaultProvider": "mistral"}"#);
    home.run(&["shop.db"]).exits(2).says("unknown provider `mistral`");
}

#[test]
fn writers_at_the_same_time_lose_nothing_and_twenty_connections_are_kept() {
    let home = Home::new();
    let save = |number: u32| home.run(&["config", "--set-db", &format!("mysql://db/shop{number}")]).exits(0);
    std::thread::scope(|scope| (0..20).for_each(|number| drop(scope.spawn(move || save(number)))));
    assert_eq!(home.config()["savedConnections"].as_array().unwrap().len(), 20);
    save(20);
    let saved = home.config()["savedConnections"].clone();
    assert_eq!((saved.as_array().unwrap().len(), &saved[0]), (20, &json!("mysql://db/shop20")));
}

#[test]
fn lists_and_selects_models() {
    Home::new().run(&["--models"]).exits(0).says("gemini-").says("gpt-").says("claude-");
    let server = Provider::start([]);
    let home = server.home();
    for (provider, other) in [("google", "gpt-"), ("openai", "claude-"), ("anthropic", "gemini-")] {
        home.run(&["config", "--models", provider]).exits(0).says("listed-model").never_says(other);
    }
    let mut terminal = home.terminal(&["--select-model"]);
    terminal.answer("Provider", "3").answer("Model [", "claude-custom");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(home.config(), json!({"defaultProvider": "anthropic", "defaultModel": "claude-custom"}));
}
