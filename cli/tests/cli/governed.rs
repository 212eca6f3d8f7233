//! Catalogs, masks and tenants through the command.

use serde_json::json;

use crate::support::Home;
use crate::support::provider::{Provider, plan, text};
use crate::support::shop::sqlite;

const MASKS: &str = "[access.masks]\n\"users.name\" = \"hidden\"";
const TENANCY: &str = "[tenancy]\ncolumn = \"status\"\n[tenancy.tables]\norders = { via = \"user_id\" }";

#[test]
fn a_saved_catalog_finds_wrong_names_and_filters_by_tenant() {
    let (home, database) = (Home::new(), sqlite());
    home.write("c.json", home.run(&["schema", database.url(), "--catalog"]).exits(0).out);
    home.write("p.toml", TENANCY);
    home.run(&["check", "--catalog", "c.json", "SELECT nmae FROM users"])
        .exits(1)
        .says("unknown-column")
        .says("`name`");
    let check = ["check", "--catalog", "c.json", "--policy", "p.toml", "--json", "SELECT count(*) FROM orders"];
    home.run(&check).exits(1);
    let verdict = home.run(&[&check[..], &["--tenant", "gone"]].concat()).exits(0).json();
    assert_eq!(database.count(verdict["query"].as_str().unwrap()), 3);
    home.run(&["query", database.url(), "SELECT count(*) FROM orders", "--policy", "p.toml", "--tenant", "active"])
        .says("│        1 │");

    home.run(&["check", "--catalog", "c.json", "-d", "mysql", "SELECT 1"]).exits(2).says("sqlite");
    home.write("p.toml", "[access]\ndeny_columns = [\"users.statuss\"]");
    home.run(&check).exits(2).says("status");
    home.write("c.json", "{\"version\": 1");
    home.run(&check).exits(2).says("damaged");
}

#[test]
fn a_misleading_query_warns_the_person_and_the_model() {
    let (database, sum) = (sqlite(), "SELECT sum(u.age) FROM users u JOIN orders o ON o.user_id = u.id");
    let server = Provider::start([plan(sum, json!([])), text("Perhaps 60.")]);
    server.home().run(&["ask", database.url(), "total age?"]).exits(0).says("warning[multiplied-aggregate]");
    assert!(server.requests()[1].body.contains("multiplied-aggregate"));
    let output = Home::new().mcp(&["mcp", database.url()]).call("db_query", json!({"query": sum}));
    assert_eq!(output["findings"][0]["rule"], "multiplied-aggregate");
}

#[test]
fn unmasked_values_are_for_the_screen_alone() {
    let database = sqlite();
    let query = |text| plan(text, json!([]));
    let server = Provider::start([
        query("SELECT name, age FROM users"),
        text("Five."),
        query("SELECT upper(name) FROM users"),
        text(r#"{"answer": "No."}"#),
    ]);
    let home = server.home();
    home.write("p.toml", MASKS);
    home.run(&["query", database.url(), "SELECT name FROM users", "--policy", "p.toml"]).says("***").never_says("Ada");
    let script = "who is here?\nin capitals?\nSELECT id FROM users WHERE name = 'Ada';\nanything else?\n";
    home.pipe(&[database.url(), "--policy", "p.toml", "--unmasked"], script)
        .exits(0)
        .says("Ada")
        .says("ADA")
        .says("No.");
    let sent: String = server.requests().iter().map(|request| request.body.as_str()).collect();
    assert!(sent.contains("***") && !format!("{sent}{}", home.stored()).to_lowercase().contains("ada"), "{sent}");
    home.run(&["mcp", database.url(), "--unmasked"]).exits(2).says("for a person");
}

#[test]
fn the_schema_shows_all_that_the_catalog_knows() {
    let (home, database) = (Home::new(), sqlite());
    database.execute(
        "CREATE TABLE t (kind TEXT DEFAULT 'a' CHECK (length(kind) < 9), n INT, twice INT AS (n * 2));
         CREATE INDEX live ON t (n) WHERE n > 0",
    );
    home.write("p.toml", MASKS);
    let shown = home.pipe(&[database.url(), "--policy", "p.toml"], ".schema").exits(0);
    shown
        .says("default 'a'")
        .says("length(kind) < 9")
        .says("generated")
        .says("where n > 0")
        .says("masked (hidden)")
        .says("SQLite");
}

#[test]
fn a_read_tool_may_be_trusted_with_a_masked_column_and_its_result_stays_masked() {
    let (home, database) = (Home::new(), sqlite());
    let tool = "[tools.by_initial]\ndescription = \"Finds users.\"\ntrusted = true\narguments.initial = {}\n\
        statement = \"SELECT id, name FROM users WHERE substr(name, 1, 1) = :initial\"";
    home.write("p.toml", format!("{MASKS}\n{tool}"));
    let call = ["tool", "call", database.url(), "by_initial", "initial=B", "--policy", "p.toml", "--json"];
    assert_eq!(home.run(&call).exits(0).json()["rows"], json!([[2, "***"]]));
    let mut session = home.mcp(&["mcp", database.url(), "--policy", "p.toml"]);
    assert_eq!(session.call("by_initial", json!({"initial": "B"}))["rows"], json!([[2, "***"]]));
    let tools = session.request("tools/list", json!({}))["tools"].clone();
    assert!(tools.as_array().unwrap().iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
}

#[test]
fn a_pasted_sqlite_path_opens_in_the_shell_and_from_a_connections_file() {
    let (home, database) = (Home::new(), sqlite());
    home.write("etc/dev.db", std::fs::read(database.url()).unwrap());
    for url in [
        "~/etc/dev.db",
        "file:./etc/dev.db?mode=ro",
        "sqlite3:etc/dev.db",
        "jdbc:sqlite:etc/dev.db",
        "sqlite:///etc/dev.db",
    ] {
        home.pipe(&[url], "SELECT name FROM users;").exits(0).says("Ada");
    }
    home.write("etc/c.toml", "[dev]\nurl = 'file:dev.db'");
    assert!(
        home.mcp(&["mcp", "--connections", "etc/c.toml"]).call("db_query", json!({"query": "SELECT 1"}))["rows"]
            .is_array()
    );
}
