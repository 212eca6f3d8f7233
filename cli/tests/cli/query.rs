//! `sandal-db query`, `schema`, `role`, `doctor`, `tool` and `demo`.

use sandal_tests::Engine;
use serde_json::{Value, json};

use crate::support::shop::{ENDLESS, ENGINES, RUNNING_ENDLESS, by_status, delete_gone, shop, spelled, sqlite, users};
use crate::support::{Home, Output};

fn write(url: &str, query: &str, flags: &[&str]) -> Output {
    Home::new().run(&[&["query", url, query, "--mode", "read-write"], flags].concat())
}

#[test]
fn reads_bind_their_parameters_on_every_engine() {
    for database in ENGINES.map(shop) {
        let args = ["query", database.url(), by_status(&database), "--param", "active"];
        Home::new().run(&args).exits(0).says("│ Ada  │  20 │").says("3 rows").never_says("Ed");
        assert_eq!(Home::new().run(&[&args[..], &["--csv"]].concat()).out, "name,age\nAda,20\nBo,30\nCy,70\n");
        let answer = Home::new().run(&[&args[..], &["--json"]].concat()).json();
        let first: Value =
            serde_json::from_str(spelled(&database, r#"["Ada", 20]"#, r#"{"name": "Ada", "age": 20}"#)).unwrap();
        assert_eq!((&answer["rows"][0], &answer["truncated"], &answer["error"]), (&first, &json!(false), &json!(null)));
    }
}

#[test]
fn a_write_runs_only_with_approval_and_within_its_ceiling() {
    for database in ENGINES.map(shop) {
        let (url, delete) = (database.url(), delete_gone(&database));
        Home::new().run(&["query", url, delete, "--yes"]).exits(1);
        write(url, delete, &[]).exits(3).says("Affected rows: 2").says("--yes");
        let preview = write(url, delete, &["--dry-run", "--yes", "--json"]).exits(0).json();
        assert_eq!(preview["affected"], 2);
        assert_eq!(preview["cascades"].to_string(), spelled(&database, r#"[{"table":"orders","rows":3}]"#, "[]"));
        write(url, delete, &["--yes", "--max-affected", "1"]).exits(1);
        assert_eq!(users(&database), 5);
        assert_eq!(write(url, delete, &["--yes", "--json"]).exits(0).json()["affected"], 2);
        assert_eq!(users(&database), 3);
    }
}

#[test]
fn an_unbounded_write_needs_its_exact_phrase() {
    let database = sqlite();
    write(database.url(), "DELETE FROM users", &["--yes"]).exits(3).says("DELETE ALL");
    write(database.url(), "DELETE FROM users", &["--confirm", "DROP TABLE"]).exits(3);
    assert_eq!(users(&database), 5);
    write(database.url(), "DELETE FROM users", &["--confirm", "DELETE ALL"]).exits(0).says("5 rows");
    assert_eq!(users(&database), 0);
}

#[test]
fn a_terminal_shows_the_preview_and_asks() {
    let (home, database) = (Home::new(), sqlite());
    let args = ["query", database.url(), delete_gone(&database), "--mode", "read-write"];
    assert_eq!(home.terminal(&args).expect("Affected rows: 2").answer("(y/N", "").exit_code(), 3);
    assert_eq!(users(&database), 5);
    assert_eq!(home.terminal(&args).answer("(y/N", "y").exit_code(), 0);
    assert_eq!(users(&database), 3);
}

#[test]
fn every_line_of_a_stream_gets_an_answer_of_one_shape() {
    let database = sqlite();
    let input = r#"{"query": "SELECT ?, ?", "params": [9007199254740993, "x"]}
        oops
        {"query": "SELECT nothing FROM users"}
        {"query": "DROP TABLE users"}"#;
    let answers = Home::new().pipe(&["query", database.url(), "--jsonl"], input).exits(0).json_lines();
    assert_eq!(answers[0]["rows"], json!([["9007199254740993", "x"]]));
    let codes: Vec<_> = answers.iter().map(|answer| answer["error"]["code"].as_str()).collect();
    assert_eq!(codes, [None, Some("invalid_argument"), Some("database"), Some("blocked")]);
    for key in ["verdict", "columns", "rows", "truncated", "affected", "cascades", "error"] {
        assert!(answers.iter().all(|answer| answer.get(key).is_some()), "{key}");
    }
}

#[test]
fn data_stays_text_in_a_spreadsheet_and_on_a_terminal() {
    let (home, database) = (Home::new(), sqlite());
    let cells = r#"SELECT '=1+1' AS "@a", -5 AS b, ' +x' AS c, 'a;=b' AS d, '' AS e, NULL AS f, 'say "hi"' AS g"#;
    let csv = home.run(&["query", database.url(), cells, "--csv"]).out;
    assert_eq!(csv, "'@a,b,c,d,e,f,g\n'=1+1,-5,' +x,\"a;=b\",\"\",,\"say \"\"hi\"\"\"\n");
    let phones = "SELECT '+1 (555) 010-0199' AS a, '+49301234' AS b, '+1+A1' AS c, '-2+3' AS d";
    assert_eq!(
        home.run(&["query", database.url(), phones, "--csv"]).out,
        "a,b,c,d\n+1 (555) 010-0199,+49301234,'+1+A1,'-2+3\n"
    );
    for format in [&[][..], &["--csv"], &["--json"]] {
        let args = [&["query", database.url(), "SELECT char(27, 93, 7, 155, 8238) || 'end' AS x"], format].concat();
        let mut terminal = home.terminal(&args);
        assert_eq!(terminal.exit_code(), 0);
        let raw = terminal.expect("end").raw();
        assert!(!raw.contains("\x1b]") && !raw.contains(['\x07', '\u{9b}', '\u{202e}']), "{raw:?}");
    }
}

#[test]
fn a_cut_result_says_so_in_every_format() {
    let (home, database) = (Home::new(), sqlite());
    home.write("p.toml", "[limits]\ndefault_rows = 2");
    let args = ["query", database.url(), "SELECT * FROM users", "--policy", "p.toml"];
    home.run(&args).exits(0).says("more exist");
    assert!(home.run(&[&args[..], &["--csv"]].concat()).exits(5).err.contains("more exist"));
    assert_eq!(home.run(&[&args[..], &["--json"]].concat()).json()["truncated"], true);
}

#[test]
fn a_servers_warning_reaches_people_and_models() {
    let (home, database) = (Home::new(), shop(Engine::Mysql));
    let query = "SELECT CAST('12abc' AS SIGNED) AS n";
    for format in [&[][..], &["--csv"]] {
        assert!(home.run(&[&["query", database.url(), query], format].concat()).exits(0).err.contains("warning 1292"));
    }
    assert_eq!(
        home.mcp(&["mcp", database.url()]).call("db_query", json!({"query": query}))["warnings"][0]["code"],
        "1292"
    );
}

#[test]
fn failures_have_their_exit_codes_and_no_password() {
    let (home, database) = (Home::new(), sqlite());
    home.run(&["query", "absent.db", "SELECT 1"]).exits(2).says("absent.db");
    assert!(!home.path("absent.db").exists());
    home.run(&["query", database.url(), "SELECT nothing FROM users"]).exits(4).says("nothing");
    let away = "postgres://ana:hunter2@127.0.0.1:1/shop?password=hunter2";
    home.run(&["query", away, "SELECT 1"]).exits(4).never_says("hunter2");
    let answer = home.run(&["query", away, "SELECT 1", "--json"]).exits(4).never_says("hunter2").json();
    assert_eq!(answer["error"]["code"], "connection");
    home.with("SHOP", database.url()).run(&["query", "env:SHOP", "SELECT 1"]).exits(0);
}

#[test]
fn the_audit_log_has_blocked_operations_and_no_values() {
    let (home, database) = (Home::new().with("USER", "ana"), sqlite());
    for query in ["SELECT 1 FROM users WHERE name = 'Ada'", "DROP TABLE users"] {
        home.run(&["query", database.url(), query, "--audit", "audit.jsonl"]);
    }
    let log = home.read("audit.jsonl");
    assert!(
        log.lines().count() == 2 && log.contains("\"block\"") && log.contains("\"ana\"") && !log.contains("Ada"),
        "{log}"
    );
}

#[test]
fn ctrl_c_stops_the_query_on_the_server() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    home.write("p.toml", "[limits]\ntimeout = \"10min\"");
    let mut terminal = home.terminal(&["query", database.url(), ENDLESS, "--policy", "p.toml"]);
    terminal.until("the query", |_| database.count(RUNNING_ENDLESS) == 1).press("\x03");
    assert_eq!(terminal.exit_code(), 130);
    terminal.until("the query's end", |_| database.count(RUNNING_ENDLESS) == 0);
}

#[test]
fn schema_role_and_doctor_work_on_every_engine() {
    let home = Home::new();
    home.write("p.toml", "[access]\ndeny_columns = [\"users.age\"]");
    for database in ENGINES.map(shop) {
        home.run(&["schema", database.url(), "--policy", "p.toml"]).exits(0).says("status").never_says(" age ");
        home.run(&["schema", database.url(), "USERS", "--compact"]).exits(0).says("users").never_says("user_id");
        home.run(&["schema", database.url(), "user"]).exits(2).says("did you mean `users`");
        assert!(home.run(&["schema", database.url(), "--json"]).json()["tables"].is_array());
        let role = home.run(&["role", database.url(), "--name", "reader"]).exits(0);
        assert!(role.out.contains("reader") || database.engine() == Engine::Sqlite, "{role:?}");
        home.run(&["doctor", database.url()]).exits(0).says("write");
    }
}

#[test]
fn the_demo_shows_a_diff_a_row_left_alone_and_an_undo_and_keeps_its_shop() {
    let home = Home::new();
    let output =
        home.run(&["demo"]).exits(0).says("100 rows").says("BLOCKED").says("Left alone 1 row").never_says("@example");
    insta::assert_snapshot!("demo", output.out);
    home.run(&["query", "shop.db", "SELECT count(*) FROM orders"]).exits(0).says("1200");
    home.write("shop.db", "someone's own file");
    home.run(&["demo"]).exits(0).says("left as it is");
    assert_eq!(home.read("shop.db"), "someone's own file");
}

#[test]
fn on_a_terminal_the_demo_ends_in_the_shell() {
    let home = Home::new();
    let mut shell = home.shell(&["demo"]);
    shell.enter("SELECT count(*) FROM customers").shows("250");
    assert_eq!(shell.enter("exit").exit_code(), 0);
    assert!(!home.path(".sandal/config.json").exists(), "the demo's database is not remembered");
}
