//! `sandal-db serve`, through its endpoints. The official clients, the provider and the browser are in `tests/mcp`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::scope;

use sandal_tests::{Database, Engine};
use serde_json::{Value, json};

use crate::support::server::{Server, token};
use crate::support::{Home, eventually};

const TEAM: &str = r#"
[connections.shop]
url = "env:SHOP"
policy = "shop.toml"
[users]
bot1 = { token = "env:bot1", tenant = 1 }
bot2 = { token = "env:bot2", tenant = "2" }
ana = { token = "env:ana", tenant = "1", approves = true }
bo = { token = "env:bo", approves = true, unmasked = true }
"#;

const POLICY: &str = r#"
mode = "read-write"
access = { functions = ["pg_sleep"], masks = { "notes.phone" = "hidden" } }
tenancy = { column = "tenant_id" }
"#;

fn notes() -> (Home, Database) {
    let database = Database::empty(Engine::Postgres);
    database.execute(
        "CREATE TABLE notes (id int PRIMARY KEY, tenant_id int, n int DEFAULT 0, phone text DEFAULT '555-0199');
         INSERT INTO notes VALUES (1, 1), (2, 2), (3, 1)",
    );
    let home = Home::new().with_tokens().with("SHOP", database.url());
    home.write("etc/shop.toml", POLICY);
    (home, database)
}

fn execute(server: &Server, user: &str, query: &str) -> Value {
    let write = server.call(user, "db_execute", json!({"query": query, "reason": "Asked by a customer."}));
    assert_eq!(write["status"], "pending", "{write}");
    write
}

#[test]
fn it_refuses_to_start_with_unsafe_or_bad_settings() {
    let (home, _database) = notes();
    let shop = "[connections.shop]\nurl = \"env:SHOP\"\n";
    let local = "listen = \"127.0.0.1:0\"\n";
    for (settings, cause) in [
        (format!("{local}{shop}"), "no user and no provider"),
        (format!("listen = \"0.0.0.0:0\"\n{TEAM}"), "behind_tls_proxy"),
        (format!("{local}behind_tls_proxy = true\n{TEAM}"), "`url` is missing"),
        (format!("{local}{shop}[users.a]\ntoken = \"hunter2-hunter2-hunter2\""), "env:NAME"),
        (format!("{local}{shop}[users]\na = \"hunter2-hunter2-hunter2\""), "line 5"),
        (format!("{local}{shop}[users]\na.token = \"env:ana\"\nb.token = \"env:ana\""), "the same token"),
        (format!("{local}{shop}[users.a]\ntoken = \"env:ana\"\naproves = true"), "aproves"),
        (format!("{local}{shop}[users.a]\ntoken = \"env:ana\"\nconnections = [\"shpo\"]"), "`shpo`"),
        (format!("{local}{}", TEAM.replace("env:SHOP", "postgres://a:hunter2@127.0.0.1:1/b")), "env:NAME"),
        (format!("{local}{shop}[oidc]\nissuer = \"http://login.example.test\"\naudience = \"a\""), "https://"),
    ] {
        home.write("etc/serve.toml", settings);
        home.run(&["serve", "etc/serve.toml"]).exits(2).says(cause).never_says("hunter2");
    }
}

#[test]
fn only_a_known_caller_from_our_own_site_gets_in() {
    let (home, _database) = notes();
    let server = home.serve(TEAM);
    assert_eq!(server.send("GET /healthz", &["Host: 10.0.0.1"], "").status, 200);
    for request in ["POST /mcp", "GET /", "GET /history", "GET /metrics", "GET /api/writes", "GET /nothing"] {
        for reply in [server.send(request, &[], ""), server.try_as("stranger", request, &[], "").unwrap()] {
            assert!(reply.status == 401 && reply.headers.contains("www-authenticate: Bearer"), "{reply:?}");
        }
    }
    for header in ["Origin: http://elsewhere.example.test", "Origin: null", "Host: elsewhere.example.test"] {
        assert_eq!(server.post_call("bot1", &[header], "db_connect", json!({})).status, 403);
    }
    assert_eq!(["/", "/api/writes"].map(|path| server.get("bot1", path).status), [403; 2]);
    assert_eq!(server.try_as("bot1", "POST /mcp", &[], r#"{"id": 7, "method""#).unwrap().json()["id"], 7);
}

/// rmcp takes `Accept` in any order, and the server's shortcut only in the usual one.
#[test]
fn a_plain_call_gets_the_answer_that_rmcp_gives() {
    let (home, _database) = notes();
    let server = home.serve(TEAM);
    let meta = |version: &str| json!({"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}});
    let metas = [json!({}), json!({"progressToken": 1}), meta("2026-07-28"), meta("2025-11-25"), json!(7)];
    let purposes = [["Mcp-Method: tools/call", "Mcp-Name: db_query"], ["Mcp-Method: tools/call", "Mcp-Name: other"]];
    let bearer = format!("Authorization: Bearer {}", token("bot1"));
    let mut statuses = std::collections::BTreeSet::new();
    for version in ["2025-06-18", "2025-11-25", "2026-07-28", "1999-01-01"] {
        for (meta, purpose) in metas.iter().flat_map(|meta| purposes.map(|purpose| (meta, purpose))) {
            for arguments in [json!({"query": "SELECT 1 AS one"}), json!({"query": "SELECT ("}), json!([]), json!(null)]
            {
                let params = json!({"name": "db_query", "arguments": arguments, "_meta": meta});
                let call = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params}).to_string();
                let version = format!("MCP-Protocol-Version: {version}");
                let [plain, other] = ["application/json, text/event-stream", "text/event-stream, application/json"]
                    .map(|accepted| {
                        let accept = format!("Accept: {accepted}");
                        let headers =
                            [&bearer, &accept, &version, "Content-Type: application/json", purpose[0], purpose[1]];
                        let reply = server.send("POST /mcp", &headers, &call);
                        (reply.status, reply.body.trim().to_owned())
                    });
                assert_eq!(plain, other, "{version} {purpose:?} {call}");
                statuses.insert(plain.0);
            }
        }
    }
    assert!(statuses.contains(&200) && statuses.contains(&400), "{statuses:?}");
}

#[test]
fn a_session_needs_its_token_on_every_form_and_ends_at_sign_out() {
    let (home, database) = notes();
    let server = home.serve(TEAM);
    let cookie =
        |headers: &str| format!("Cookie: {}", headers.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap());
    let csrf = |page: &str| page.split(r#"name="csrf" value=""#).nth(1).unwrap().split('"').next().unwrap().to_owned();
    let (form, posted) = (server.send("GET /signin", &[], ""), "Content-Type: application/x-www-form-urlencoded");
    let sign_in = |user: &str, csrf: &str| {
        let body = format!("csrf={csrf}&next=//elsewhere.example.test&token={}", token(user));
        server.send("POST /signin", &[posted, &cookie(&form.headers)], &body)
    };
    assert_eq!([sign_in("ana", "guess"), sign_in("bot1", &csrf(&form.body))].map(|reply| reply.status), [403; 2]);
    let signed_in = sign_in("ana", &csrf(&form.body));
    assert!(
        ["location: /\r", "HttpOnly", "SameSite=Lax"].iter().all(|part| signed_in.headers.contains(part)),
        "{signed_in:?}"
    );

    let (session, write) = (cookie(&signed_in.headers), execute(&server, "bot1", "DELETE FROM notes WHERE id = 1"));
    let (page, id) = (server.send("GET /", &[&session], ""), write["id"].as_str().unwrap());
    assert!(page.headers.contains("default-src 'none'") && page.body.contains("Asked by a customer."));
    for path in [format!("/writes/{id}/approve"), format!("/api/writes/{id}/approve")] {
        assert_eq!(server.send(&format!("POST {path}"), &[posted, &session], "csrf=guess").status, 403);
    }
    assert_eq!(server.send("POST /mcp", &[&session], "").status, 401);
    assert_eq!(server.send("GET /", &[&format!("{session}x")], "").status, 401);
    let approved =
        server.send(&format!("POST /writes/{id}/approve"), &[posted, &session], &format!("csrf={}", csrf(&page.body)));
    assert_eq!((approved.status, database.count("SELECT count(*) FROM notes")), (303, 2));

    let other = cookie(&sign_in("ana", &csrf(&form.body)).headers);
    assert_eq!(server.send("POST /signout", &[posted, &session], &format!("csrf={}", csrf(&page.body))).status, 303);
    assert_eq!([&session, &other].map(|kept| server.send("GET /", &[kept], "").status), [401, 200]);
}

#[test]
fn another_person_of_that_tenant_answers_once_and_can_undo() {
    let (home, database) = notes();
    let (server, before) =
        (home.serve(&format!("ledger = \"ledger.db\"\naudit = \"audit.jsonl\"\n{TEAM}")), database.digest());
    let read = json!({"query": "SELECT id, phone FROM notes ORDER BY id"});
    assert_eq!(server.call("bot2", "db_query", read.clone())["rows"], json!([[2, "***"]]));
    let (theirs, own) = (
        execute(&server, "bot2", "DELETE FROM notes WHERE id = 2"),
        execute(&server, "ana", "DELETE FROM notes WHERE id = 1"),
    );
    let approve = |user, write| server.answer(user, write, "approve", json!({})).status;
    assert_eq!([approve("bot2", &theirs), approve("ana", &theirs), approve("ana", &own)], [403, 404, 403]);
    assert_eq!(server.get("ana", "/api/writes?state=pending").json().as_array().unwrap().len(), 1);
    assert_eq!(server.call("bot1", "db_status", json!({"id": theirs["id"]}))["error"]["code"], "not_found");
    assert!(!server.get("ana", "/").body.contains("555-0199") && server.get("bo", "/").body.contains("555-0199"));

    scope(|scope| {
        let status = scope.spawn(|| server.call("bot2", "db_status", json!({"id": theirs["id"], "wait": 60})));
        assert_eq!([approve("bo", &theirs), approve("bo", &theirs)], [200, 409]);
        assert_eq!(status.join().unwrap()["status"], "applied");
    });
    assert_eq!(server.answer("bo", &own, "decline", json!({"reason": "No."})).status, 200);
    assert_eq!(server.call("ana", "db_status", json!({"id": own["id"]}))["reason"], "No.");
    let found = |query: &str| server.get("bo", &format!("/api/writes?{query}")).json().as_array().unwrap().len();
    assert_eq!(["table=notes", "table=other", "requester=bot2", "day=2001-01-01"].map(found), [2, 0, 1, 0]);

    let trace = "0af7651916cd43dd8448eb211c80319c";
    server.post_call("bot1", &[&format!("traceparent: 00-{trace}-b7ad6b7169203331-01")], "db_query", read);
    assert!(home.read("etc/audit.jsonl").lines().last().unwrap().contains(trace));
    let metrics = server.get("bo", "/metrics").body;
    assert!(metrics.contains("sandal_tool_calls_total{tool=\"db_execute\",outcome=\"pending\"} 2\n"), "{metrics}");
    assert_eq!(database.count("SELECT count(*) FROM notes"), 2);
    assert!(database.digest() != before && home.path("etc/ledger.db").exists());
}

#[test]
fn a_stale_or_rehearsed_write_waits_again_and_an_undo_is_parked() {
    let (home, database) = notes();
    let server = home.serve(TEAM);
    let write = execute(&server, "bot1", "UPDATE notes SET n = n + 1 WHERE id = 1");
    database.execute("UPDATE notes SET n = 10 WHERE id = 1");
    let (stale, before) = (server.answer("ana", &write, "approve", json!({})), database.digest());
    assert_eq!((stale.status, &stale.json()["error"]["code"]), (409, &json!("stale_preview")));
    assert_eq!(server.call("bot1", "db_status", json!({"id": write["id"]}))["replaced_by"], stale.json()["id"]);
    let rehearsed = server.answer("ana", &stale.json(), "rehearse", json!({})).json();
    assert_eq!(server.get("ana", "/api/writes?state=pending").json().as_array().unwrap().len(), 1);
    assert_eq!(server.answer("ana", &rehearsed, "approve", json!({})).status, 200);
    assert_eq!(database.count("SELECT n FROM notes WHERE id = 1"), 11);
    let undo = server.answer("ana", &rehearsed, "undo", json!({})).json();
    assert_ne!(database.digest(), before);
    assert_eq!((server.answer("ana", &undo, "approve", json!({})).status, database.digest()), (200, before));

    let everything = execute(&server, "bot1", "DELETE FROM notes");
    assert_eq!(server.answer("ana", &everything, "approve", json!({})).status, 422);
    assert_eq!(server.answer("ana", &everything, "approve", json!({"phrase": "DELETE ALL"})).json()["affected"], 2);
}

#[test]
fn a_user_or_a_group_has_its_own_policy_and_connections() {
    let (home, _database) = notes();
    home.write("etc/narrow.toml", "[access]\ndeny_columns = [\"notes.n\"]");
    let server = home.serve(
        r#"connections = { first.url = "env:SHOP", second.url = "env:SHOP" }
           groups.support = { connections = ["second"], policy = "narrow.toml" }
           users.bot1 = { token = "env:bot1" }
           users.bot2 = { token = "env:bot2", group = "support" }
           users.ana = { token = "env:ana", policy = { first = "narrow.toml" } }"#,
    );
    let read = |user, connection| {
        let output = server.call(user, "db_query", json!({"query": "SELECT n FROM notes", "connection": connection}));
        output["error"]["code"].as_str().unwrap_or("ok").to_owned()
    };
    let outcomes = ["bot1", "bot2", "ana"].map(|user| [read(user, "first"), read(user, "second")]);
    assert_eq!(outcomes, [["ok", "ok"], ["invalid_argument", "blocked"], ["blocked", "ok"]]);
}

#[test]
fn a_busy_caller_is_refused_at_once_and_sigterm_lets_running_calls_end() {
    let (home, database) = notes();
    let limits = "limits = { body_bytes = 2000, calls_in_flight = 1, calls_per_minute = 4, pending_writes = 1 }";
    let mut server = home.serve(&format!("{limits}\n{TEAM}"));
    assert_eq!(server.post_call("bo", &[], "db_query", json!({"query": " ".repeat(2000)})).status, 413);
    execute(&server, "ana", "DELETE FROM notes WHERE id = 1");
    assert!(
        server
            .call("ana", "db_execute", json!({"query": "DELETE FROM notes WHERE id = 3"}))
            .to_string()
            .contains("pending_writes")
    );
    let statuses = [(); 3].map(|()| server.post_call("ana", &[], "db_connect", json!({})));
    assert!(statuses[1].status == 200 && statuses[2].status == 429 && statuses[2].headers.contains("retry-after"));

    scope(|scope| {
        let slow = scope.spawn(|| server.call("bot1", "db_query", json!({"query": "SELECT 7 FROM pg_sleep(2)"})));
        let sleeping =
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        eventually("the slow call", || database.count(sleeping) == 1);
        assert_eq!(
            ["bot1", "bot2"].map(|user| server.post_call(user, &[], "db_connect", json!({})).status),
            [429, 200]
        );
        server.signal("TERM");
        assert_eq!(slow.join().unwrap()["rows"], json!([[7]]));
    });
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn the_webhook_gets_a_link_and_no_value() {
    let (chat, (home, _database)) = (TcpListener::bind("127.0.0.1:0").unwrap(), notes());
    let home = home.with("HOOK", &format!("http://{}/hook", chat.local_addr().unwrap()));
    let server = home.serve(&format!("webhook = \"env:HOOK\"\n{TEAM}"));
    let write = execute(&server, "bot1", "UPDATE notes SET n = 4242 WHERE id = 1");
    let mut request = BufReader::new(chat.accept().unwrap().0);
    let head: Vec<_> = request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
    let message: Value = serde_json::from_reader(request.by_ref().take(length)).unwrap();
    request.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    let link = format!("http://{}/writes/{}", server.address, write["id"].as_str().unwrap());
    assert_eq!(message["text"], format!("bot1 asks to update 1 row of notes on shop. <{link}|Review it>"));
}

#[test]
fn two_copies_apply_each_approved_write_once_while_one_is_killed() {
    const WRITES: usize = 24;
    let ((home, database), ledger) = (notes(), Database::empty(Engine::Postgres));
    database.execute("CREATE TABLE hits (n int, tenant_id int)");
    let (home, settings) = (home.with("LEDGER", ledger.url()), format!("ledger = \"env:LEDGER\"\n{TEAM}"));
    let copies = [home.serve(&settings), home.serve(&settings)];
    let writes: Vec<_> =
        (0..WRITES).map(|n| execute(&copies[n % 2], "bot1", &format!("INSERT INTO hits (n) VALUES ({n})"))).collect();
    let applied = AtomicUsize::new(0);
    scope(|scope| {
        for (copy, user) in copies.iter().flat_map(|copy| [(copy, "ana"), (copy, "bo")]) {
            let (writes, applied, doomed) = (&writes, &applied, &copies[0]);
            scope.spawn(move || {
                for write in writes {
                    let request = format!("POST /api/writes/{}/approve", write["id"].as_str().unwrap());
                    let Some(reply) = copy.try_as(user, &request, &[], "") else { return };
                    assert!([200, 409].contains(&reply.status), "{reply:?}");
                    if reply.status == 200 && applied.fetch_add(1, Ordering::SeqCst) == WRITES / 3 {
                        doomed.signal("KILL");
                    }
                }
            });
        }
    });
    let mut in_doubt = 0;
    for (n, write) in writes.iter().enumerate() {
        let rows = database.count(&format!("SELECT count(*) FROM hits WHERE n = {n}"));
        match copies[1].call("bot1", "db_status", json!({"id": write["id"]}))["status"].as_str().unwrap() {
            "applied" => assert_eq!(rows, 1),
            "unknown" if rows <= 1 => in_doubt += 1,
            state => panic!("write {n} is {state}, with {rows} rows"),
        }
    }
    assert!(in_doubt <= 2, "only the killed copy's two running writes may be in doubt");
}
