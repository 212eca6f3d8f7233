//! Each provider's wire format, and each way that a call can fail.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::Home;
use crate::support::provider::{PROVIDERS, Provider, Reply, plan, text};
use crate::support::shop::sqlite;

#[test]
fn each_provider_gets_its_own_format_key_and_default_model() {
    let database = sqlite();
    let marks = [
        ("x-goog-api-key: google", "gemini-"),
        ("authorization: Bearer openai", "gpt-"),
        ("x-api-key: anthropic", "claude-"),
    ];
    for (provider, (header, model)) in PROVIDERS.into_iter().zip(marks) {
        let server = Provider::start([plan("SELECT 6 * 7", json!([])), text("# Résumé\n\nIt is **42**.")]);
        let home = server.home();
        home.shell(&[database.url(), "--provider", provider, "--auto-read"])
            .enter("how many?")
            .shows("Résumé\n\nIt is 42.");
        for request in server.requests() {
            assert!(request.headers.contains(header) && format!("{}{}", request.path, request.body).contains(model));
            assert!(!request.body.contains("temperature") && !request.body.contains("test-key"), "{request:?}");
        }
    }
}

#[test]
fn a_base_url_reaches_a_compatible_server_with_no_key() {
    let database = sqlite();
    for (suffix, path) in
        [("", "/v1/chat/completions"), ("/v1/", "/v1/chat/completions"), ("/v1/responses", "/v1/responses")]
    {
        let server = Provider::start([plan("SELECT 6 * 7", json!([])), text("It is 42.")]);
        let url = format!("{}{suffix}", server.url);
        Home::new()
            .run(&["ask", database.url(), "how many?", "--base-url", &url, "-m", "local"])
            .exits(0)
            .says("It is 42.");
        let request = &server.requests()[0];
        assert_eq!(request.path, path);
        assert!(path != "/v1/responses" || request.body.contains("\"store\":false"), "{request:?}");
    }
}

#[test]
fn each_fault_is_one_clear_line_and_the_shell_goes_on() {
    let database = sqlite();
    for provider in PROVIDERS {
        let faults = [
            (Reply::BadKey, "rejected the API key"),
            (Reply::UnknownModel, "does not know the model `m1`"),
            (Reply::RateLimit(3600), "rate limit"),
            (Reply::Cut(r#"{"query": "SELECT 1"}"#), "was cut off"),
            (Reply::Garbage, "cannot be read"),
            (Reply::Broken("the sky fell"), "the sky fell"),
        ];
        let (replies, lines): (Vec<_>, Vec<_>) = faults.into_iter().unzip();
        let server = Provider::start(replies);
        let home = server.home();
        let mut shell = home.shell(&[database.url(), "-p", provider, "-m", "m1"]);
        for line in lines {
            let shown = shell.enter("how many users?").shows(line).recent();
            assert!(shown.starts_with("error: ") && shown.lines().count() <= 4, "{provider}: {shown}");
        }
        shell.enter("SELECT 6 * 7").shows("42");
        assert!(!shell.raw().contains("test-key"));
    }
}

#[test]
fn a_stall_and_an_absent_server_end_the_wait() {
    let database = sqlite();
    for provider in PROVIDERS {
        let server = Provider::start([Reply::Stall("{")]);
        let args = ["ask", database.url(), "how many?", "-p", provider, "--model-timeout", "1"];
        server.home().run(&args).exits(4).says("sent nothing for 1s");
    }
    Home::new()
        .run(&["ask", database.url(), "how many?", "--base-url", "http://127.0.0.1:1"])
        .exits(4)
        .says("cannot reach");
}

#[test]
fn a_rate_limit_is_retried_after_the_wait_that_the_provider_asks_for() {
    let database = sqlite();
    for provider in PROVIDERS {
        let (server, start) = (Provider::start([Reply::RateLimit(2), text(r#"{"answer": "Five."}"#)]), Instant::now());
        server.home().run(&["ask", database.url(), "how many?", "-p", provider]).exits(0).says("Five.");
        assert!(start.elapsed() >= Duration::from_secs(2), "{provider}");
    }
    let server = Provider::start((0..9).map(|_| Reply::RateLimit(0)));
    server.home().run(&["ask", database.url(), "how many?"]).exits(4).says("rate limit");
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn an_answer_is_shown_as_it_arrives_and_a_cut_one_keeps_its_rows() {
    let database = sqlite();
    let query = || plan("SELECT 6 * 7", json!([]));
    let server =
        Provider::start([query(), Reply::Stall("First **part**.\n\nStill typing"), query(), Reply::Cut("Half an")]);
    let home = server.home();
    let mut shell = home.shell(&[database.url(), "--auto-read"]);
    shell.enter("how many?").expect("First part.").expect("Still typing").press("\x03").prompt();
    shell.enter("how many?").shows("42").shows("Half an").shows("was cut off");
}

#[test]
fn a_reply_that_cannot_be_read_is_asked_for_again_twice() {
    let database = sqlite();
    let server = Provider::start([text(r#"{"query": "SELECT 1",}"#), text("select name from users"), text("Five.")]);
    server.home().run(&["ask", database.url(), "who?"]).exits(0).says("Ada").says("Five.");
    let server = Provider::start((0..9).map(|_| text("I would rather chat.")));
    server.home().run(&["ask", database.url(), "who?"]).exits(4).says("neither a query nor an answer");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_passing_failure_is_retried() {
    let database = sqlite();
    let server =
        Provider::start([408, 500, 504].map(Reply::Status).into_iter().chain([text(r#"{"answer": "Five."}"#)]));
    server.home().run(&["ask", database.url(), "how many?"]).exits(0).says("Five.");
}

#[test]
fn a_model_is_asked_for_by_its_whole_name_at_the_gateways_own_path() {
    let database = sqlite();
    for (provider, base, path) in [
        ("openai", "/gateway/v1", "/gateway/v1/chat/completions"),
        ("anthropic", "/gateway", "/gateway/v1/messages"),
        ("google", "/gateway", "/gateway/v1beta/models/mistral-medium:streamGenerateContent?alt=sse"),
    ] {
        let server = Provider::start([text(r#"{"answer": "Five."}"#)]);
        let url = format!("{}{base}", server.url);
        Home::new()
            .run(&["ask", database.url(), "who?", "-p", provider, "-m", "mistral-medium", "--base-url", &url])
            .exits(0);
        let request = &server.requests()[0];
        assert_eq!(request.path, path);
        assert!(provider == "google" || request.body.contains(r#""model":"mistral-medium""#), "{request:?}");
    }
}

#[test]
fn every_page_of_models_is_listed() {
    let server = Provider::start([]);
    for provider in PROVIDERS {
        server.home().run(&["--models", provider]).exits(0).says("listed-model").says("later-model");
    }
}
