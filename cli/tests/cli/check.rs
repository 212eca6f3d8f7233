//! `sandal-db check` and `completions`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{BINARY, Home};

fn read_write(query: &str) -> crate::support::Output {
    Home::new().run(&["check", "--mode", "read-write", query])
}

#[test]
fn a_read_is_allowed_and_bounded() {
    let output = Home::new().run(&["check", "SELECT * FROM users"]).exits(0).says("LIMIT 100");
    assert_snapshot!("read", output.out);
}

#[test]
fn findings_underline_their_cause() {
    let output = Home::new().run(&["check", "SELECT id,\n  pg_sleep(10)\nFROM users"]).exits(1).says("^^^^^^^^");
    assert_snapshot!("forbidden_function", output.out);
    assert_snapshot!(
        "syntax_error",
        Home::new().run(&["check", "SELECT TOP 5 * FROM users"]).exits(1).says("LIMIT").out
    );
    assert_snapshot!("read_only", Home::new().run(&["check", "DROP TABLE users"]).exits(1).says("blocked").out);
}

#[test]
fn a_write_shows_its_count_phrase_and_review() {
    assert_snapshot!("mutation", read_write("UPDATE users SET age = $1 WHERE id < $2").exits(3).says("count(*)").out);
    assert_snapshot!("unbounded", read_write("DELETE FROM users WHERE 1 = 1").exits(3).says("`DELETE ALL`").out);
    assert_snapshot!("ddl_review", read_write("CREATE INDEX i ON orders (user_id)").exits(3).says("CONCURRENTLY").out);
}

#[test]
fn the_query_comes_from_an_argument_a_file_or_a_pipe() {
    let (home, query) = (Home::new(), "-- é\nSELECT 1");
    let expected = home.run(&["check", "--json", query]).exits(0).json();
    assert_eq!(home.pipe(&["check", "--json"], query).json(), expected);
    let utf16: Vec<_> = format!("\u{feff}{query}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [query.as_bytes(), format!("\u{feff}{query}").as_bytes(), &utf16] {
        home.write("q.sql", saved);
        assert_eq!(home.run(&["check", "--json", "--file", "q.sql"]).json(), expected);
    }
    home.write("q.sql", b"SELECT '\xe9'");
    home.run(&["check", "--file", "q.sql"]).exits(2).says("UTF-8");
    home.run(&["check", "--file", "absent.sql"]).exits(2).says("`absent.sql`");
}

#[test]
fn bad_text_is_invalid_and_names_the_cause() {
    let long = format!("SELECT '{}'", "é".repeat(2 << 20));
    for (text, cause) in [("", "empty"), ("SELECT\0 1", "nul"), (&long, "1048576")] {
        let verdict = Home::new().pipe(&["check", "--json"], text).exits(1).json();
        assert_eq!(verdict["tier"], "invalid");
        assert!(verdict["findings"].to_string().to_lowercase().contains(cause), "{verdict}");
    }
}

#[test]
fn a_bad_line_gets_an_answer_and_the_stream_goes_on() {
    let input = b"\xef\xbb\xbf{\"query\": \"SELECT 1\"}\r\n\r\nnot json\n{\"query\": 7}\n[\"SELECT 1\", []]\n\
        {\"query\": \"\xff\"}\n{\"query\": \"DROP TABLE t\", \"params\": null}";
    let answers = Home::new().pipe(&["check", "--jsonl"], input).exits(0).json_lines();
    let tiers: Vec<_> = answers.iter().map(|answer| answer["tier"].as_str().unwrap()).collect();
    assert_eq!(tiers, ["read", "invalid", "invalid", "invalid", "invalid", "destructive"]);
    assert!(answers[1]["findings"][0]["message"].as_str().unwrap().starts_with("line 3 "));
    assert_eq!((&answers[1]["decision"], &answers[1]["query"]), (&json!("block"), &json!(null)));
}

#[test]
fn each_line_is_answered_before_the_next_is_sent() {
    let home = Home::new();
    let mut child =
        home.command(BINARY).args(["check", "--jsonl"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answers) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (query, decision) in [("SELECT 1", "\"allow\""), ("DROP TABLE t", "\"block\"")] {
        writeln!(input, "{}", json!({"query": query})).unwrap();
        assert!(answers.next().unwrap().unwrap().contains(decision));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn flags_override_the_policy_file() {
    let home = Home::new();
    home.write("p.toml", "mode = \"read-write\"\n[limits]\ndefault_rows = 7\n");
    home.run(&["check", "--policy", "p.toml", "SELECT * FROM t"]).says("LIMIT 7");
    home.run(&["check", "--policy", "p.toml", "DROP TABLE t"]).exits(3);
    home.run(&["--policy", "p.toml", "check", "--mode", "read-only", "DROP TABLE t"]).exits(1);
    home.write("p.toml", "\nthreshhold = 5\n");
    home.run(&["check", "--policy", "p.toml", "SELECT 1"])
        .exits(2)
        .says("line 2")
        .says("threshhold")
        .says("`threshold`");
}

#[test]
fn each_unlock_opens_only_its_own_tiers() {
    let code =
        |flags: &[&str], query| Home::new().run(&[&["check", "--mode", "read-write", query], flags].concat()).code;
    let both = |flags: &[&str]| (code(flags, "DROP DATABASE shop"), code(flags, "GRANT ALL ON t TO ana"));
    assert_eq!(both(&[]), (1, 1));
    assert_eq!(both(&["--allow-admin"]), (1, 3));
    assert_eq!(both(&["--allow-full-wipe"]), (3, 3));
    assert_eq!(both(&["--no-strict"]), (3, 3));
    assert_eq!(both(&["--no-strict", "--strict"]), (1, 1));
    assert_eq!(both(&["--allow-full-wipe", "--mode", "read-only"]), (1, 1));
}

#[test]
fn each_dialect_is_read_as_its_engine_reads_it() {
    let home = Home::new();
    home.run(&["check", "--dialect", "mysql", "SELECT `id` FROM t LIMIT 5, 10"]).exits(0);
    home.run(&["check", "--dialect", "sqlite", "PRAGMA user_version = 7"]).exits(1);
    let recent = "db.t.find({at: {$gt: new Date()}, name: {$param: 0}})";
    home.run(&["check", "--dialect", "mongodb", recent, "--param", "Ana"]).exits(0).says("$date").says("Ana");
    home.run(&["check", "--dialect", "oracle", "SELECT 1"]).exits(2);
}

#[test]
fn colour_is_only_for_a_terminal_and_control_characters_never_reach_one() {
    let args = ["check", "SELECT pg_sleep(1), '\x1b]0;x\x07\u{9b}2J\u{202e}'"];
    Home::new().run(&args).never_says("\x1b");
    let mut terminal = Home::new().terminal(&args);
    let raw = terminal.expect("blocked").raw();
    assert!(
        raw.contains("\x1b[1m") && !raw.contains("\x1b]0") && !raw.contains(['\x07', '\u{9b}', '\u{202e}']),
        "{raw:?}"
    );
    assert!(!Home::new().with("NO_COLOR", "1").terminal(&args).expect("blocked").raw().contains('\x1b'));
}

#[test]
fn usage_mistakes_exit_2_and_show_no_password() {
    let home = Home::new();
    home.run(&["check", "--jsno"]).exits(2).says("no such option");
    home.run(&["check", "--jsonl", "SELECT 1"]).exits(2).says("--json");
    home.run(&["check", "SELECT 1", "postgres://ana:hunter2@db/shop"]).exits(2).never_says("hunter2");
    home.run(&["--no-rows", "ask", "shop.db", "why?"]).exits(2).says("--no-rows");
}

#[test]
fn completions_cover_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        Home::new().run(&["completions", shell]).exits(0).says("sandal-db").says("max-affected");
    }
}
