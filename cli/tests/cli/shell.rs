//! The shell on a terminal: panels, prompts, editing and cancelling.

use sandal_tests::{Database, Engine, PrivateServer};
use serde_json::json;

use crate::support::Home;
use crate::support::provider::{Provider, Reply, plan, text};
use crate::support::shop::{ENDLESS, ENGINES, RUNNING_ENDLESS, by_status, delete_gone, shop, spelled, sqlite, users};

#[test]
fn a_question_is_confirmed_run_summarised_and_answered_on_every_engine() {
    for database in ENGINES.map(shop) {
        let server = Provider::start([plan(by_status(&database), json!(["active"])), text("**Cy** is oldest.")]);
        let home = server.home();
        let mut shell = home.shell(&[database.url()]);
        shell.enter("Who is our oldest active user?").expect("READ QUERY").expect("\"active\"");
        shell.answer("Execute read query? (Y/n", "").shows("\nCy is oldest.").shows("Cy  70 ████");
        shell.shows("│ age    │     3 │     0 │  20 │  70 │   40 │     30 │   26.46 │");
        assert_eq!(server.requests().len(), 2);
        assert_eq!(shell.enter("quit").exit_code(), 0);
    }
}

#[test]
fn typed_queries_need_no_model_on_every_engine() {
    for database in ENGINES.map(shop) {
        let server = Provider::start([]);
        let home = server.home();
        let mut shell = home.shell(&[database.url()]);
        shell.enter(spelled(&database, "select name from users", "db.users.find()")).shows("Ada");
        shell.enter(delete_gone(&database)).expect("DANGEROUS OPERATION").expect("Affected rows: 2").expect("Di");
        shell.expect(spelled(&database, "orders: 3 rows", "Ed"));
        shell.answer("Proceed with dangerous operation? (y/N", "y").shows("2 rows");
        assert_eq!((users(&database), server.requests().len()), (3, 0));
    }
}

#[test]
fn only_a_clear_yes_or_the_offered_default_runs_anything() {
    let (home, database) = (Home::new(), sqlite());
    let (mut shell, before) = (home.shell(&[database.url()]), database.digest());
    for answer in ["cancel", "n", "yep no", "ye"] {
        shell
            .enter("CREATE TABLE notes (id INTEGER)")
            .answer("Apply this structural change? (Y/n", answer)
            .shows("Nothing was run");
    }
    shell.enter(delete_gone(&database)).answer("(y/N", "").shows("Nothing was run");
    shell.enter(delete_gone(&database)).expect("(y/N").press("\x03").shows("Nothing was run");
    for phrase in ["y", "delete all", ""] {
        shell.enter("DELETE FROM users").answer("Type \"DELETE ALL\" to confirm", phrase).shows("Nothing was run");
    }
    assert_eq!(database.digest(), before);
    shell.enter("DELETE FROM users").answer("DELETE ALL\" to confirm", "DELETE ALL").shows("5 rows");
    shell.enter("CREATE TABLE notes (id INTEGER)").answer("(Y/n", "").prompt().enter(".schema notes").shows("id");
}

#[test]
fn keys_pressed_during_a_wait_do_not_approve_a_write() {
    let database = sqlite();
    let server = Provider::start([Reply::RateLimit(2), plan("CREATE TABLE notes (id INTEGER)", json!([]))]);
    let home = server.home();
    let (mut shell, before) = (home.shell(&[database.url()]), database.digest());
    shell.enter("add a table for notes").expect("trying again").press("y\r\r");
    shell.answer("(Y/n", "n").shows("Nothing was run");
    assert_eq!(database.digest(), before);
}

#[test]
fn ddl_shows_its_recommendation_and_can_be_edited_before_it_runs() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    let mut shell = home.shell(&[database.url()]);
    shell.enter("CREATE INDEX by_age ON users (age)").expect("STRUCTURAL DDL OPERATION").expect("Recommendation:");
    shell.expect("CREATE INDEX CONCURRENTLY by_age").answer("(Y/n", "e").expect("edit> CREATE INDEX by_age");
    shell.enter(" WHERE age > 1").answer("(Y/n", "y").prompt();
    assert_eq!(database.count("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%by_age%WHERE%'"), 1);

    shell
        .enter(delete_gone(&database))
        .answer("(y/N", "e")
        .expect("edit> DELETE")
        .enter("; DROP TABLE users")
        .shows("BLOCKED");
    assert_eq!(users(&database), 5);
}

#[test]
fn a_models_query_is_edited_with_its_parameters() {
    let database = sqlite();
    let server = Provider::start([plan("SELECT name FROM users WHERE id = ?", json!([1])), text("Someone.")]);
    let home = server.home();
    let mut shell = home.shell(&[database.url()]);
    shell.enter("who?").answer("(Y/n", "e").expect("edit> SELECT").enter(" OR id = ?");
    shell.answer("Parameters: [1]", "\x7f,3]").expect("[1,3]").answer("(Y/n", "y").shows("Ada").shows("Cy");
}

#[test]
fn wipes_and_admin_tasks_are_blocked_until_unlocked() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    for strict in [&[database.url()][..], &[database.url(), "--strict"]] {
        home.shell(strict).enter("TRUNCATE users, orders").shows("BLOCKED").shows("--allow-full-wipe");
    }
    home.shell(&[database.url(), "--no-strict"]).enter("VACUUM users").expect("ADMIN").answer("(y/N", "n").prompt();
    assert_eq!(users(&database), 5);
    let mut shell = home.shell(&[database.url(), "--allow-full-wipe"]);
    shell.enter("TRUNCATE users, orders").answer("Type \"TRUNCATE\"", "TRUNCATE").prompt();
    assert_eq!(users(&database), 0);
}

#[test]
fn the_threshold_marks_a_write_and_asks_for_the_phrase_when_it_takes_every_row() {
    let (home, database) = (Home::new(), sqlite());
    let update = "UPDATE users SET age = 1 WHERE id > 0";
    home.shell(&[database.url()]).enter(update).answer("(y/N", "n").prompt();
    home.shell(&[database.url(), "--threshold", "4"])
        .enter(update)
        .expect("threshold of 4")
        .expect("Type \"UPDATE ALL\"");
}

#[test]
fn rows_that_arrive_while_the_person_reads_are_left_alone_and_a_stale_write_is_offered_again() {
    let (home, database) = (Home::new(), shop(Engine::Postgres));
    let mut shell = home.shell(&[database.url()]);
    shell.enter(delete_gone(&database)).expect("(y/N");
    database.execute("INSERT INTO users VALUES (6, 'Flo', 'gone', 1)");
    shell.enter("y").shows("Left alone 1 row");
    shell
        .enter("UPDATE users SET age = age + 1 WHERE id = 1")
        .expect("│ id 1 │ age    │ 20     │ 21    │")
        .expect("(y/N");
    database.execute("UPDATE users SET age = 50 WHERE id = 1");
    shell.enter("y").expect("│ 50     │ 51    │").answer("(y/N", "y").shows("Changed 1 row");
    assert_eq!((users(&database), database.count("SELECT age FROM users WHERE id = 1")), (4, 51));
}

#[test]
fn undo_goes_back_one_write_at_a_time() {
    let (home, database) = (Home::new(), sqlite());
    let (mut shell, before) = (home.shell(&[database.url()]), database.digest());
    shell.enter("UPDATE users SET age = 1 WHERE id = 4").answer("(y/N", "y").shows("It can be undone, as write");
    shell.enter(delete_gone(&database)).answer("(y/N", "y").prompt().enter(".writes").shows("applied");
    shell.enter(".undo").expect("UNDO OF").answer("Undo that write?", "n").shows("Nothing was run");
    for _ in 0..2 {
        shell.enter(".undo").answer("Undo that write?", "y").shows("Changed");
    }
    shell.enter(".undo").shows("no write to undo");
    assert_eq!(database.digest(), before);
    shell.enter("DELETE FROM users WHERE id = 99").answer("Proceed with this write?", "n").prompt();
}

#[test]
fn a_person_can_rehearse_a_write_that_fires_a_trigger() {
    let (home, database) = (Home::new(), sqlite());
    database.execute("CREATE TRIGGER spread AFTER UPDATE ON users BEGIN UPDATE orders SET user_id = 1; END");
    let (mut shell, before) = (home.shell(&[database.url()]), database.digest());
    shell.enter("UPDATE users SET age = 1 WHERE id = 1").answer("r to rehearse", "r");
    shell.expect("By a trigger, in orders: 4 rows updated").answer("(y/N", "n").prompt();
    assert_eq!(database.digest(), before);
}

#[test]
fn ctrl_c_cancels_the_call_or_the_query_and_keeps_the_shell() {
    let database = shop(Engine::Postgres);
    let server = Provider::start([Reply::Stall("")]);
    let home = server.home();
    home.write("p.toml", "[limits]\ntimeout = \"10min\"");
    let mut shell = home.shell(&[database.url(), "--policy", "p.toml"]);
    shell.enter("how many users?").expect("Writing a query").press("\x03").shows("Cancelled.");
    shell.enter(ENDLESS).until("the query", |_| database.count(RUNNING_ENDLESS) == 1).press("\x03").shows("Cancelled.");
    shell.until("the query's end", |_| database.count(RUNNING_ENDLESS) == 0);
    shell.enter("SELECT 6 * 7").shows("42");
    assert_eq!(shell.press("\x04").exit_code(), 0);
}

#[test]
fn a_lost_database_is_one_line_and_the_shell_goes_on() {
    let mut server = PrivateServer::start(Engine::Postgres);
    let (home, database) = (Home::new(), Database::empty_on(&server));
    let mut shell = home.shell(&[database.url()]);
    server.stop();
    assert_eq!(
        shell.enter("SELECT 6 * 7").shows("error: ").recent().matches("error: ").count(),
        1,
        "{}",
        shell.screen()
    );
    server.restart();
    shell.enter("SELECT 6 * 7").shows("42");
}

#[test]
fn lines_can_be_completed_continued_and_recalled() {
    let (home, database) = (Home::new(), sqlite());
    let mut shell = home.shell(&[database.url()]);
    shell.press(".sche\t").expect("> .schema").press(" ord\t").expect("> .schema orders").enter("").shows("user_id");
    shell.press("SELECT * FROM users u WHERE u.sta\t").expect("u.status").enter(" = 'gone'").shows("2 rows");
    shell
        .enter("SELECT name,")
        .expect("…")
        .enter("age FROM users")
        .expect("…")
        .enter("WHERE id = 3;")
        .shows("│ Cy   │  70 │");
    assert_eq!(shell.enter(".exit").exit_code(), 0);
    home.shell(&[database.url()]).press("\x1b[A\x1b[A").expect("WHERE id = 3;");
}

#[test]
fn a_narrow_terminal_without_colour_gets_everything_within_its_width() {
    let (home, database) = (Home::new().with("NO_COLOR", "1"), sqlite());
    let mut shell = home.terminal_of_width(26, &[database.url()]);
    shell.prompt().enter("SELECT * FROM users").shows("status  active");
    shell.enter("DROP TABLE users").expect("Type");
    let recent = shell.recent();
    assert!(recent.lines().filter(|line| line.starts_with('│')).all(|line| line.ends_with('│')), "{recent}");
    let colours =
        ["\x1b[3", "\x1b[9", ";3"].map(|start| (0..9).any(|digit| shell.raw().contains(&format!("{start}{digit}m"))));
    assert!(colours == [false; 3] && !shell.raw().contains("38;5"), "{:?}", shell.raw());
}

#[test]
fn the_habits_of_other_shells_work_and_reach_no_model() {
    let (server, database) = (Provider::start([]), shop(Engine::Postgres));
    let home = server.home();
    let mut shell = home.shell(&[database.url()]);
    shell.enter(r"\dt").shows("│ orders").enter(r"\d+ users").shows("character varying");
    shell.enter(r"\l").shows("`.connect` lists").enter("/tabels").shows("unknown command").enter("it").shows("no more");
    shell.enter(r"SELECT name, age FROM users WHERE id = 1\G").shows("name  Ada");
    shell
        .enter(r"\x")
        .shows("is on")
        .enter(r"\timing")
        .shows("is on")
        .enter("SELECT 7 AS n")
        .shows("n  7")
        .shows(" ms");
    shell.enter(r"\x off").prompt().enter(".stats off").prompt().enter("SELECT age FROM users").shows("│   70 │");
    assert!(!shell.recent().contains("Statistics"));
    shell.enter("EXPLAIN SELECT * FROM users WHERE age > 1").shows("\n  Filter: (age > 1)");
    shell.enter(r"SELECT E'a\n  b' AS text").shows("text  a\n        b");
    shell.enter("SELECT 'one'; SELECT nope; SELECT 'thr' || 'ee'").shows("one").shows("nope");
    assert!(!shell.recent().contains("three") && server.requests().is_empty());
}

#[test]
fn it_pages_through_documents() {
    let (home, database) = (Home::new(), shop(Engine::Mongodb));
    home.write("p.toml", "[limits]\ndefault_rows = 2\nmax_rows = 2");
    let names = |script: &str| {
        let lines = home.pipe(&[database.url(), "--policy", "p.toml", "--json"], script).exits(0).json_lines();
        let pages = lines.iter().map(|answer| answer["rows"].as_array().unwrap().clone());
        pages.flatten().map(|user| user["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("db.users.find().sort({_id: 1})\nit\nit\n"), "Ada Bo Cy Di Ed");
    assert_eq!(names("db.users.find().sort({_id: 1}).skip(1).limit(3)\nit\n"), "Bo Cy Di");
    assert_eq!(names("db.users.aggregate([{$sort: {_id: -1}}])\nit\nit\n"), "Ed Di Cy Bo Ada");
    assert_eq!(names("db.users.aggregate([{$sort: {_id: -1}}, {$limit: 3}])\nit\n"), "Ed Di Cy");
}

#[test]
fn output_taller_than_the_terminal_goes_to_the_pager() {
    let (home, database) = (Home::new().with("PAGER", "tee paged.txt"), sqlite());
    let mut shell = home.shell(&[database.url()]);
    shell.enter("SELECT 1").shows("1 row");
    assert!(!home.path("paged.txt").exists());
    shell.enter("SELECT a.id FROM users a, users b, users c, users d LIMIT 625");
    shell.until("the rows", |shell| shell.raw().contains("625 rows"));
    assert_eq!(home.read("paged.txt").lines().count(), 629);
}

#[test]
fn a_mistyped_word_opens_no_prompt_for_a_key() {
    let (home, database) = (Home::new(), sqlite());
    let mut shell = home.shell(&[database.url()]);
    shell.enter("tables").shows("needs a model");
    shell.enter("selct * from users").answer("Enter an API key now?", "").shows("needs a model");
    assert!(!shell.screen().contains("Enter to skip"));
}

#[test]
fn the_dot_commands_describe_the_database() {
    let (home, database) = (Home::new(), sqlite());
    let mut shell = home.shell(&[database.url()]);
    shell.enter(".tables").shows("│ users  │ table │ 5").enter(".collections").shows("orders");
    shell.enter(".schema USERS").shows("│ id     │ integer").shows("primary").enter(".schema").shows("→ users(id)");
    database.execute("CREATE TABLE later (note TEXT)");
    shell.enter(".refresh").shows("3 tables").enter(".schema later").shows("note");
    shell.enter(".md **bold** text").shows("bold text").enter(".nope").shows("unknown command `.nope`");
    shell.enter(".help").shows(".clear-chat").shows("top 5 customers");
    shell.enter(".clear").until("a clear screen", |shell| shell.screen() == "sandal [sqlite]>");
}

#[test]
fn every_way_out_closes_the_shell() {
    let database = sqlite();
    for word in ["exit", "quit", ".exit", ".quit"] {
        Home::new().pipe(&[database.url()], format!("{word}\nSELECT 'late'")).exits(0).never_says("late");
    }
}
