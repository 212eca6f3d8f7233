//! What the shell keeps: settings, connections, keys and chats.

use sandal_tests::{Database, Engine, unique_name};
use serde_json::{Value, json};

use crate::config::{CONFIG, mode};
use crate::support::Home;
use crate::support::provider::{Provider, plan, text};
use crate::support::shop::{shop, sqlite};

const CHAT: &str = include_str!("../dot-sandal/chats/chat-1790000000000.json");

fn said(answer: &str) -> crate::support::provider::Reply {
    text(&json!({"answer": answer}).to_string())
}

#[test]
fn settings_come_from_flags_then_the_environment_then_dotenv_then_the_config() {
    let databases = [(); 4].map(|()| sqlite());
    let [flag, variable, dotenv, stored] = [0, 1, 2, 3].map(|index| databases[index].url());
    let check = |home: &Home, args: &[&str], url: &str, key: &str| {
        home.shell(args).expect(url).enter(".key").shows(&format!("OpenAI key is ***{key}."));
    };
    let home = Home::new();
    home.write(".sandal/config.json", json!({"dbUrl": stored, "openaiApiKey": "a-made-up-key-file"}).to_string());
    check(&home, &[], stored, "file");
    home.write(
        ".env",
        format!("\u{feff}OTHER=it's odd\r\nexport DB_URL=\"{dotenv}\"\r\nOPENAI_API_KEY=a-made-up-key$HOME # mine\r\n"),
    );
    check(&home, &[], dotenv, "HOME");
    let home = home.with("DATABASE_URL", variable).with("OPENAI_API_KEY", "a-made-up-key-vars");
    check(&home, &[], variable, "vars");
    check(&home, &[flag, "-k", "a-made-up-key-flag"], flag, "flag");
}

#[test]
fn dotenv_is_read_only_here_and_never_names_a_server() {
    let (server, database, home) = (Provider::start([]), sqlite(), Home::new());
    home.write(".env", format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=dot\nDATABASE_URL={}", server.url, database.url()));
    home.pipe(&[], ".model").exits(0).says("(openai)").never_says(&server.url);
    home.write("below/empty", "");
    let below = home.command(crate::support::BINARY).current_dir(home.path("below")).output().unwrap();
    assert!(String::from_utf8_lossy(&below.stderr).contains("no database given"));
    home.write(".env", "\nOPENAI_API_KEY=\"hunter2");
    home.run(&[database.url()]).exits(2).says("line 2 of `.env`").never_says("hunter2");
}

#[test]
fn a_new_user_is_asked_for_a_database_and_a_key() {
    let (home, database) = (Home::new(), sqlite());
    let mut first = home.terminal(&[]);
    first.answer("Database URL", "absent.db").expect("error: ").answer("Database URL", database.url());
    first
        .answer("by default?", "y")
        .answer("API key", "sk-ant-typed-at-the-prompt")
        .answer("Save the key", "y")
        .prompt();
    assert!(!first.raw().contains("typed-at-the-prompt"));
    home.shell(&[]).enter(".key").shows("Anthropic Claude key is ***ompt");
}

#[test]
fn a_password_is_stored_only_after_asking_and_reaches_nothing_else() {
    let (database, user) = (shop(Engine::Postgres), unique_name("reader"));
    database.execute(&format!("CREATE ROLE {user} LOGIN PASSWORD 'hunter2'"));
    let url = database.url_as(&user, "hunter2");
    let server = Provider::start([said("No."), said("No.")]);
    let home = server.home();
    let mut shell = home.shell(&[&url]);
    shell.enter("is hunter2 or google-test-key a good name?").shows("No.");
    shell.enter("ALTER ROLE ana PASSWORD 'swordfish'").shows("BLOCKED");
    shell.enter(".key set swordfish").answer("Save the key", "").prompt();
    shell.enter(&format!(".connect {url}")).answer("Save its password", "").shows("Connected");
    assert_eq!(shell.enter("and now?").shows("No.").enter("exit").exit_code(), 0);
    let bodies: String = server.requests().iter().map(|request| request.body.as_str()).collect();
    for secret in ["hunter2", "swordfish", "google-test-key"] {
        assert!(!home.stored().contains(secret) && !bodies.contains(secret), "{secret}");
    }
    assert!(home.read(".sandal/history").contains("and now?"));
    let chat = format!(".sandal/chats/{}.json", home.chats()[0]["id"].as_str().unwrap());
    assert_eq!([".sandal/history", &chat, ".sandal/chats"].map(|name| mode(&home, name)), [0o600, 0o600, 0o700]);

    let mut later = home.terminal(&[]);
    later
        .answer("Select a connection", "1")
        .answer("Password for", "hunter2")
        .answer("Save its password", "y")
        .prompt();
    home.terminal(&[]).answer("Select a connection", "1").shows(":***@");
    database.execute(&format!("DROP ROLE {user}"));
}

#[test]
fn memory_resolves_follow_ups_and_survives_a_change_of_database() {
    let (first, second) = (sqlite(), shop(Engine::Mongodb));
    let server =
        Provider::start([plan("SELECT name FROM users WHERE id = ?", json!([3])), text("It is Cy."), said("Yes.")]);
    let home = server.home();
    let mut shell = home.shell(&[first.url(), "--auto-read"]);
    shell.enter("Who is user three?").shows("It is Cy.");
    shell.enter(".connect absent.db").shows("error: ").shows("sandal [sqlite]>");
    shell.enter(".switch").expect("(current)").answer("Select a connection", "N").answer("Database URL", second.url());
    shell.shows("sandal [mongodb]>").enter("Is he here too?").shows("Yes.");
    let follow_up = server.requests().pop().unwrap().body;
    for remembered in ["Who is user three?", "Query on sqlite: SELECT name", "It is Cy.", "a MongoDB database"] {
        assert!(follow_up.contains(remembered), "{remembered}");
    }
    shell.enter(".connect").answer("Select a connection", "C").shows("sandal [mongodb]>");
    shell.enter(".connect").answer("Select a connection", "2").shows("sandal [sqlite]>");
}

#[test]
fn the_files_of_the_node_tool_open_whole() {
    let (server, database) = (Provider::start([said("Nine hundred.")]), sqlite());
    let home = server.keyless_home();
    home.write(".sandal/config.json", CONFIG);
    home.write(".sandal/chats/chat-1790000000000.json", CHAT);
    home.write(".sandal/chats/chat-1.json", "{broken");
    let script = ".chats\n.chat 1\n.history\nand the active ones?\n.connect\n";
    let output = home.pipe(&[database.url()], script).says("chat-1.json` does not parse").says("Count users by status");
    output.says("900 users are active").says("GROUP BY status").says("app:***@127.0.0.1:27017").never_says("made-up");
    let request = &server.requests()[0];
    assert!(request.body.contains("gpt-4o") && request.body.contains("churned"));
    home.run(&["config"]).says("openai key     ***");

    let chat: Value = serde_json::from_str(&home.read(".sandal/chats/chat-1790000000000.json")).unwrap();
    let original: Value = serde_json::from_str(CHAT).unwrap();
    assert_eq!(chat["messages"].as_array().unwrap()[..2], original["messages"].as_array().unwrap()[..]);
    assert_eq!((&chat["title"], &chat["createdAt"]), (&original["title"], &original["createdAt"]));
    assert_eq!(home.read(".sandal/chats/chat-1.json"), "{broken");
}

#[test]
fn chats_can_be_started_reopened_and_cleared() {
    let (home, database) = (Home::new(), sqlite());
    let long = "SELECT 'a request that is longer than forty-five characters'";
    home.pipe(&[database.url()], format!("{long}\n.new\nSELECT 2\n.chat new\n.history")).says("no messages");
    let chats = home.chats();
    assert_eq!((chats.len(), &chats[0]["title"]), (2, &json!(long.get(..45))));
    let reopen = format!(".chat {}\n.history\n.clear-chat", chats[0]["id"].as_str().unwrap());
    home.pipe(&[database.url()], reopen).exits(0).says(long);
    assert_eq!((&home.chats()[0]["messages"], &home.chats()[1]), (&json!([]), &chats[1]));
    home.pipe(&[database.url()], ".chat 9").exits(2).says("no chat `9`");
}

#[test]
fn two_shells_in_one_chat_lose_nothing() {
    let (home, database) = (Home::new(), sqlite());
    home.pipe(&[database.url()], "SELECT 'first'");
    let mut shells = [(); 2].map(|()| home.shell(&[database.url()]));
    shells.iter_mut().for_each(|shell| _ = shell.enter(".chat 1").shows("Back in"));
    shells
        .iter_mut()
        .zip(["'left'", "'right'"])
        .for_each(|(shell, word)| _ = shell.enter(&format!("SELECT {word}")).prompt());
    assert_eq!(home.chats()[0]["messages"].as_array().unwrap().len(), 6);
    assert!(home.read(".sandal/history").contains("'left'") && home.read(".sandal/history").contains("'right'"));
}

#[test]
fn provider_model_and_key_change_live() {
    let (server, database) = (Provider::start((0..4).map(|_| said("fine"))), sqlite());
    let home = server.home();
    let mut shell = home.shell(&[database.url(), "-p", "openai", "-m", "first", "-k", "only-for-openai"]);
    let mut after = |command: &str, answer: Option<(&str, &str)>| {
        shell.enter(command);
        answer.into_iter().for_each(|(question, answer)| _ = shell.answer(question, answer));
        shell.prompt().enter("anything new?").shows("fine");
        let request = server.requests().pop().unwrap();
        format!("{} {} {}", request.path, request.headers, request.body)
    };
    let request = after(".model second", None);
    assert!(request.contains("\"second\"") && request.contains("only-for-openai"));
    let request = after(".provider anthropic", None);
    assert!(request.contains("\"claude-") && request.contains("anthropic-test-key") && !request.contains("only-for"));
    assert!(after(".provider", Some(("Provider [", "1"))).starts_with("/v1beta/models/gemini-"));
    assert!(after(".key set a-brand-new-key-1234", Some(("Save the key", "y"))).contains("a-brand-new-key-1234"));
    shell.enter(".model").answer("Model [", "third").shows("The model is third");
    shell.enter(".provider gogle").shows("unknown provider").enter(".key").shows("***1234");
    assert_eq!(home.config()["serverKeys"][&server.url], "a-brand-new-key-1234");
    shell.enter(".key remove").shows("Removed the stored key of http");
    assert_eq!(home.config()["serverKeys"], Value::Null);
}

#[test]
fn long_flags_version_and_help_work() {
    let (server, database) = (Provider::start([said("fine")]), sqlite());
    let home = server.home();
    home.pipe(&[database.url(), "--provider", "anthropic", "--model", "m1", "--key", "k1"], "well?").exits(0);
    let request = &server.requests()[0];
    assert!(request.headers.contains("x-api-key: k1") && request.body.contains("\"m1\""));
    for (flag, text) in
        [("-V", env!("CARGO_PKG_VERSION")), ("--version", "sandal-db"), ("-h", "Usage"), ("--help", "Exit codes")]
    {
        home.run(&[flag]).exits(0).says(text);
    }
}

#[test]
fn the_schema_commands_take_a_pattern_and_show_what_surrounds_a_table() {
    let (database, home) = (Database::empty(Engine::Postgres), Home::new());
    database.execute(
        "CREATE TABLE teams (id int PRIMARY KEY, secret text); CREATE SCHEMA hr; CREATE TABLE hr.staff (team int REFERENCES teams);
         CREATE TRIGGER quiet BEFORE UPDATE ON teams FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
         CREATE VIEW few AS SELECT id FROM teams WHERE id < 3",
    );
    home.pipe(&[database.url()], r"\dt hr.*").exits(0).says("hr.staff").never_says("teams");
    home.pipe(&[database.url()], r"\d teams").says("referenced by hr.staff (team)").says("trigger quiet on update");
    home.pipe(&[database.url()], r"\d few").says("id < 3");
    home.write("policy.toml", "access.deny_tables = ['hr.staff']");
    home.pipe(&[database.url(), "--policy", "policy.toml"], "\\d teams\n\\d few")
        .exits(0)
        .never_says("staff")
        .never_says("id < 3");
}

#[test]
fn a_typed_transaction_is_one_write_and_undo_says_why_it_cannot() {
    let (database, home) = (sqlite(), Home::new());
    let mut shell = home.shell(&[database.url()]);
    shell.enter("BEGIN; UPDATE users SET age = 1 WHERE id = 1; UPDATE users SET age = 1 WHERE id = 2; COMMIT;");
    shell.expect("Step 2").answer("(y/N)", "y").shows("Changed 2 rows.");
    shell.enter("CREATE TABLE later (id int);").answer("(Y/n)", "y").shows("Done.");
    shell.enter(".undo").shows("your last write, `CREATE TABLE later (id int)`, cannot be undone");
    shell.enter("use archive").shows("`.connect URL`");
    assert_eq!(database.count("SELECT count(*) FROM users WHERE age = 1"), 2);
}

#[test]
fn messages_count_in_words_and_name_the_deed() {
    let (database, home) = (sqlite(), Home::new());
    let write =
        |query, flags: &[&str]| home.run(&[&["query", database.url(), query, "--mode", "read-write"], flags].concat());
    write("DELETE FROM users WHERE id > 3", &["--yes", "--max-affected", "1"])
        .says("but 1 was approved")
        .says("deletes rows of `users`");
    write("DELETE FROM users WHERE id = 0", &["--dry-run"]).says("No row matches").never_says("DANGEROUS");
    write("SELECT ?", &[]).says("takes 1 parameter,");
}
