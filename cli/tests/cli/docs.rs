//! Runs the examples in the manual's pages on the command line, the shell and MCP.

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::{Value, json};

use crate::support::provider::{Provider, plan, text};
use crate::support::server::token;
use crate::support::{BINARY, Home};

/// Each fenced block's language and text.
fn blocks(page: &str) -> Vec<(String, String)> {
    let source = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)).unwrap();
    let (mut events, mut blocks) = (Parser::new(&source), Vec::new());
    while let Some(event) = events.next() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event {
            let body = events
                .by_ref()
                .map_while(|event| if let Event::Text(text) = event { Some(text.to_string()) } else { None });
            blocks.push((language.to_string(), body.collect()));
        }
    }
    blocks
}

/// `shown` is the output, where a line of `…` stands for any lines, and a line that ends in `…` for its start.
fn assert_shows(output: &str, shown: &str, command: &str) {
    let (mut lines, mut may_skip) = (output.lines().map(str::trim_end), false);
    for wanted in shown.lines() {
        let matches = |line: &str| wanted.strip_suffix('…').map_or(line == wanted, |start| line.starts_with(start));
        let found = wanted == "…" || if may_skip { lines.any(matches) } else { lines.next().is_some_and(matches) };
        assert!(found, "$ {command}\ndoes not show `{wanted}`:\n{output}");
        may_skip = wanted == "…";
    }
    assert!(may_skip || lines.next().is_none(), "$ {command}\nshows more:\n{output}");
}

fn run_page(page: &str, home: Home) -> Home {
    let folder = Path::new(BINARY).parent().unwrap().display();
    let home = home.with("PATH", &format!("{folder}:/usr/bin:/bin")).with("SHOP_URL", "shop.db");
    let shop = rusqlite::Connection::open(home.path("shop.db")).unwrap();
    shop.execute_batch(include_str!("../../src/commands/demo.sql")).unwrap();
    for (language, body) in blocks(page) {
        match language.as_str() {
            "toml" => home.write(body.lines().next().unwrap().strip_prefix("# ").unwrap(), &body),
            "json" => serve_as_configured(&home, &serde_json::from_str(&body).unwrap()),
            "console" => format!("\n{body}").split("\n$ ").skip(1).for_each(|example| {
                let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
                let output = home.command("sh").args(["-c", &format!("exec 2>&1; {command}")]).output().unwrap();
                assert_shows(&String::from_utf8(output.stdout).unwrap(), shown, command);
            }),
            "text" if body.contains("sandal [") => replay(&home, &body),
            _ => panic!("{page} has a `{language}` block that no test runs"),
        }
    }
    home
}

/// Starts the server as a client's configuration says, with the demo's shop as its database.
fn serve_as_configured(home: &Home, configuration: &Value) {
    let server = &configuration.get("mcpServers").unwrap_or(&configuration["servers"])["sandal"];
    if let Some(url) = server["url"].as_str() {
        let settings = home.read("serve.toml").replace("listen =", "# listen =").replace("shop.toml", "../shop.toml");
        let bearer = server["headers"]["Authorization"].as_str().unwrap().replace("${BOT_TOKEN}", &token("bot1"));
        assert!(url.ends_with("/mcp") && bearer == format!("Bearer {}", token("bot1")));
        std::fs::create_dir_all(home.path("etc")).unwrap();
        std::fs::copy(home.path("shop.db"), home.path("etc/shop.db")).unwrap();
        let write =
            home.serve(&settings).call("bot1", "db_execute", json!({"query": "DELETE FROM orders WHERE id = 1"}));
        return assert_eq!(write["status"], "pending");
    }
    assert!(server["command"].as_str().unwrap().ends_with("/sandal-db"));
    let (name, _) = server["env"].as_object().unwrap().iter().next().unwrap();
    let args: Vec<_> = server["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
    let client = Home::new().with(name, home.path("shop.db").to_str().unwrap());
    assert_eq!(
        client.mcp(&args).call("db_query", json!({"query": "SELECT count(*) FROM orders"}))["rows"],
        json!([[1200]])
    );
}

/// Types a capture's entries and answers into a real shell, which must show the same screen.
fn replay(home: &Home, capture: &str) {
    let mut shell = home.terminal_of_width(80, &["shop.db"]);
    for line in capture.lines() {
        if let Some((_, entry)) = line.split_once("]> ") {
            shell.prompt().enter(entry);
        } else if let Some((question, answer)) = line.strip_prefix("> ").and_then(|line| line.rsplit_once(": ")) {
            shell.answer(question, answer);
        }
    }
    let screen = shell.prompt().screen();
    assert_shows(&screen, &format!("…\n{capture}…"), "the shell");
}

#[test]
fn the_first_steps_page() {
    run_page("first-steps.md", Home::new());
}

#[test]
fn the_command_line_page() {
    run_page("cli.md", Home::new());
}

#[test]
fn the_shell_page() {
    let count = "SELECT count(*) AS pending FROM orders WHERE status = ?";
    let server = Provider::start([plan(count, json!(["pending"])), text("131 orders are pending.")]);
    run_page("shell.md", server.home().with("MODEL_URL", &server.url));
}

#[test]
fn the_migrations_page() {
    run_page("migrations.md", Home::new());
}

#[test]
fn the_mcp_page() {
    run_page("mcp.md", Home::new());
    run_page("domain-tools.md", Home::new());
}

#[test]
fn the_server_page() {
    let home = run_page("server.md", Home::new().with("BOT_TOKEN", &token("bot1")).with("ANA_TOKEN", &token("ana")));
    let metadata = home.serve(&home.read("provider.toml")).send("GET /.well-known/oauth-protected-resource", &[], "");
    assert_eq!(metadata.json()["authorization_servers"], json!(["https://login.example.com"]));
}
