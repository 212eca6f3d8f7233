//! Where passwords and keys may go.

use sandal_tests::Engine;

use crate::support::Home;
use crate::support::provider::{PROVIDERS, Provider, Reply, text};
use crate::support::shop::{shop, sqlite};

fn fine() -> Reply {
    text(r#"{"answer": "fine"}"#)
}

#[test]
fn a_typed_password_reaches_no_file_and_no_model() {
    let postgres = [
        "ALTER ROLE nobody PASSWORD $x$hunter2$x$;",
        "CREATE SUBSCRIPTION s CONNECTION 'dbname=x password=hunter2' PUBLICATION p;",
        "update users set password = crypt('hunter2', 'x') where id = 1",
        "SELECT 'hunter2'::int AS password;",
        "why does create role ana password 'hunter2' fail?",
    ];
    let mysql = [r"CREATE USER nobody IDENTIFIED  BY 'it\'s hunter2';", "SET PASSWORD FOR 'nobody'@'%'='hunter2';"];
    let mongodb = [r#"db.auth("nobody", "hunter2")"#, r#"db.users.updateOne({}, {$set: {pwd: "hunter2"}})"#];
    for (engine, lines) in [(Engine::Postgres, &postgres[..]), (Engine::Mysql, &mysql), (Engine::Mongodb, &mongodb)] {
        let (database, server) = (shop(engine), Provider::start((0..3).map(|_| fine())));
        let home = server.home();
        let mut shell = home.shell(&[database.url(), "--mode", "read-only", "--audit", "audit.jsonl"]);
        lines.iter().for_each(|line| _ = shell.enter(line).prompt());
        assert_eq!(shell.enter("and now?").shows("fine").enter("exit").exit_code(), 0);
        let sent: String = server.requests().iter().map(|request| request.body.as_str()).collect();
        for place in [home.stored(), home.read("audit.jsonl"), sent] {
            assert!(!place.contains("hunter2"), "{place}");
        }
    }
}

#[test]
fn a_key_goes_only_to_the_server_that_it_was_given_for() {
    let database = sqlite();
    for provider in PROVIDERS {
        let (own, other) = (Provider::start([]), Provider::start([fine(), fine()]));
        let ask = ["ask", database.url(), "well?", "-p", provider, "--base-url", &other.url];
        own.home().run(&ask).exits(0);
        let stored = Home::new();
        stored.run(&["config", "--set-provider", provider, "--set-key", "stored-test-key"]).exits(0);
        stored.run(&ask).exits(0);
        assert!(other.requests().iter().all(|request| !request.headers.contains("test-key")), "{provider}");

        let (third, before) = (Provider::start([Reply::Redirect(other.url.clone())]), other.requests().len());
        third.home().run(&["ask", database.url(), "well?", "-p", provider]).exits(2).says("redirects");
        assert!(third.requests()[0].headers.contains("test-key") && other.requests().len() == before);
    }
}

#[test]
fn a_url_in_place_of_a_variables_name_is_not_echoed() {
    Home::new()
        .run(&["query", "env:postgres://ana:hunter2@127.0.0.1:1/shop", "SELECT 1"])
        .exits(2)
        .never_says("hunter2");
}
