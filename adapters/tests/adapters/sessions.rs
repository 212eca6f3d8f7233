//! What the server, its administrator or a pooler has set is honoured, and what we set stays ours.

use sandal_adapters::{ErrorCode, Policy, Value, connect};
use sandal_tests::{PrivateServer, unique_name};
use serde_json::json;

use crate::proxy::Proxy;
use crate::support::*;

on!([Postgres, Postgres12]: a_stricter_timeout_on_the_role_holds, any_search_path_works, a_trigger_cannot_unpin_the_session);
on!([Postgres]: a_database_of_any_bytes_can_be_read, pasted_postgres_urls_connect);
on!([Pgbouncer]: nothing_passes_between_the_clients_of_a_pooler);
on!([Mysql, Mariadb]: the_mode_and_limits_of_the_server_hold, a_cut_value_comes_with_its_warning);
on!([Mysql]: pasted_mysql_urls_connect, a_server_that_ignores_the_read_only_session_is_found_out);
on!([Postgres, Mysql]: an_error_about_data_loses_its_text_under_data_rules);
on!([Postgres, Mysql]: a_connection_that_went_silent_while_idle_is_replaced);

async fn answer(url: &str, query: &str) -> serde_json::Value {
    json(&connect(url, Policy::default()).await.unwrap().query(query, &[]).await.unwrap().rows)
}

async fn a_stricter_timeout_on_the_role_holds(engine: Engine) {
    let fresh = Fresh::empty(engine);
    for setting in ["statement_timeout = '5s'", "lock_timeout = '1min'"] {
        fresh.execute(&format!("ALTER ROLE CURRENT_USER IN DATABASE {} SET {setting}", fresh.name()));
    }
    let query = "SELECT current_setting('statement_timeout'), current_setting('lock_timeout')";
    assert_eq!(answer(fresh.url(), query).await, json!([["5s", "1s"]]));
}

async fn any_search_path_works(engine: Engine) {
    let fresh = Fresh::empty(engine);
    for schema in ["tenant-1", "2024_data", "A, \"\"b", "public"] {
        fresh.execute(&format!(
            r#"CREATE SCHEMA IF NOT EXISTS "{schema}"; CREATE TABLE "{schema}".t AS SELECT '{schema}'::text"#
        ));
    }
    for (parameter, schema) in [
        ("options=-csearch_path%3Dtenant-1", "tenant-1"),
        ("options=-csearch_path%3D$user,PUBLIC", "public"),
        ("currentSchema=2024_data,public", "2024_data"),
        ("schema=A,%20%22b", "A, \"\"b"),
    ] {
        assert_eq!(answer(&with_parameter(fresh.url(), parameter), "TABLE t").await, json!([[schema]]), "{parameter}");
    }
}

async fn a_trigger_cannot_unpin_the_session(engine: Engine) {
    let fresh = family(engine);
    fresh.execute(
        "CREATE FUNCTION unpin() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET statement_timeout = 0; RETURN NEW; END';
         CREATE TRIGGER unpin BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION unpin()",
    );
    let db = writable(&fresh).await;
    db.execute(db.preview("INSERT INTO notes VALUES (99, 1)", &[]).await.unwrap(), ana()).await.unwrap();
    assert_eq!(json(&db.query("SHOW statement_timeout", &[]).await.unwrap().rows), json!([["30s"]]));
}

async fn nothing_passes_between_the_clients_of_a_pooler(engine: Engine) {
    let fresh = family(engine);
    for _ in 0..8 {
        fresh.execute("SET search_path = elsewhere; SET bytea_output = 'escape'");
    }
    let query = r"SELECT count(*), '\x00'::bytea FROM parents";
    assert_eq!(answer(fresh.url(), query).await, json!([[100, r"\x00"]]));
    for _ in 0..8 {
        assert_eq!(fresh.rows("SHOW statement_timeout"), [[Some("0".to_owned())]]);
    }
}

async fn a_database_of_any_bytes_can_be_read(engine: Engine) {
    let (fresh, name) = (Fresh::empty(engine), unique_name("ascii"));
    fresh.execute(&format!("CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"));
    let url = fresh.url().replace(fresh.name(), &name);
    sandal_tests::Plain::connect(engine, &url).unwrap().execute(
        r"CREATE TABLE menus AS SELECT E'caf\351'::text AS dish, 'é'::text; COMMENT ON TABLE menus IS E'caf\351'",
    );
    let db = connect(&url, Policy::default()).await.unwrap();
    let (rows, catalog) = (db.query("TABLE menus", &[]).await, db.catalog().await);
    fresh.execute(&format!("DROP DATABASE {name} WITH (FORCE)"));
    assert_eq!(json(&rows.unwrap().rows), json!([[r"\x636166e9", "é"]]));
    assert_eq!(catalog.unwrap().tables[0].comment.as_deref(), Some("caf\u{fffd}"));
}

/// Each form with the parts of this database's URL in it.
async fn assert_each_connects(fresh: &Fresh, forms: &[&str]) {
    let rest = fresh.url().split_once("://").unwrap().1;
    let [user, password, host, port, name] = rest.split([':', '@', '/']).collect::<Vec<_>>()[..] else {
        panic!("{rest}")
    };
    for form in forms {
        let parts =
            [("REST", rest), ("USER", user), ("WORD", password), ("HOST", host), ("PORT", port), ("NAME", name)];
        let url = parts.iter().fold((*form).to_owned(), |url, (mark, part)| url.replace(mark, part));
        assert_eq!(answer(&url, "SELECT count(*) FROM parents").await, json!([[100]]), "{form}");
        assert!(!sandal_adapters::mask_url(&url).contains(password), "{form}");
    }
}

async fn pasted_postgres_urls_connect(engine: Engine) {
    let fresh = family(engine);
    let forms = [
        "postgresql://REST?schema=public&connection_limit=5&pool_timeout=2&pgbouncer=true",
        "postgres://REST?supa=base-pooler.x&sslmode=no-verify",
        "postgresql+psycopg2://REST?pool=5&encoding=unicode",
        "jdbc:postgresql://HOST:PORT/NAME?user=USER&password=WORD&ApplicationName=x&targetServerType=primary",
        "host=HOST port = PORT dbname=NAME user=USER password='WORD' keepalives_idle=30 tcp_user_timeout=9000",
        "postgres://REST?ssl_max_protocol_version=TLSv1.2&channel_binding=require&require_auth=scram-sha-256",
        "postgres://REST?target_session_attrs=prefer-standby&load_balance_hosts=random&sslnegotiation=direct",
    ];
    assert_each_connects(&fresh, &forms).await;
    for parameter in ["sslmod=require", "sslcrl=revoked.pem", "readOnly=true"] {
        let error = connect(&with_parameter(fresh.url(), parameter), Policy::read_write()).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::Config, "{parameter}");
    }
}

async fn pasted_mysql_urls_connect(engine: Engine) {
    let fresh = family(engine);
    let forms = [
        "mysql://REST?connection_limit=5&sslaccept=accept_invalid_certs",
        "mysql+pymysql://REST?charset=utf8mb4",
        "mysql2://REST?reconnect=true",
        "jdbc:mysql://HOST:PORT/NAME?user=USER&password=WORD&useSSL=false&connectTimeout=9000&serverTimezone=UTC",
    ];
    assert_each_connects(&fresh, &forms).await;
    for demand in ["sslaccept=strict", r#"ssl={"rejectUnauthorized":true}"#, "useSSL=true&verifyServerCertificate=true"]
    {
        let error = connect(&with_parameter(fresh.url(), demand), Policy::default()).await.unwrap_err();
        assert!(error.message().contains("certificate"), "{demand}: {error}");
    }
    for parameter in ["ssl-mod=REQUIRED", "ssl=maybe", "sessionVariables=sql_mode%3DANSI"] {
        let error = connect(&with_parameter(fresh.url(), parameter), Policy::default()).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::Config, "{parameter}");
    }
}

async fn the_mode_and_limits_of_the_server_hold(engine: Engine) {
    let server = PrivateServer::start(engine);
    let fresh = with_family(Fresh::empty_on(&server));
    let (limit, value) =
        if engine == Engine::Mariadb { ("max_statement_time", 7) } else { ("max_execution_time", 7000) };
    fresh.execute(&format!("SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES', GLOBAL {limit} = {value}"));
    let db = open(&fresh, "mode = 'read-write'\n[access]\ndeny_columns = ['parents.secret']").await;
    let query = r#"SELECT "name" || '\' FROM parents WHERE id = 1"#;
    assert_eq!(json(&db.query(query, &[]).await.unwrap().rows), json!([[r"new\"]]));
    for closed in [r#"SELECT "secret" FROM parents"#, r"SELECT '\', secret FROM parents -- '"] {
        assert_eq!(db.query(closed, &[]).await.unwrap_err().code(), ErrorCode::Blocked, "{closed}");
    }
    let preview = db.preview(r#"DELETE FROM notes WHERE "id" <> 1 AND id < 4"#, &[]).await.unwrap();
    assert_eq!(db.execute(preview, ana()).await.unwrap().affected, Some(2));
    assert_eq!(answer(fresh.url(), &format!("SELECT @@{limit} = {value}")).await, json!([[1]]));

    if engine == Engine::Mariadb {
        fresh.execute("SET GLOBAL sql_mode = 'ORACLE'");
        assert!(connect(fresh.url(), Policy::default()).await.unwrap_err().message().contains("ORACLE"));
        return;
    }
    // A server is slow to start, so this one also shows the certificates that MySQL makes for itself.
    let own = |file: &str| server.ca().replace("ca.crt", &format!("data/{file}.pem"));
    let (ca, certificate, key) = (own("ca"), own("server-cert"), own("server-key"));
    fresh.execute(&format!("SET GLOBAL ssl_ca = '{ca}', GLOBAL ssl_cert = '{certificate}', GLOBAL ssl_key = '{key}'"));
    fresh.execute("ALTER INSTANCE RELOAD TLS");
    for (mode, authority, accepted) in [("CA", &*ca, true), ("CA", server.ca(), false), ("IDENTITY", &ca, false)] {
        let url = format!("{}?ssl-mode=VERIFY_{mode}&ssl-ca={authority}", fresh.url());
        let connected = connect(&url, Policy::default()).await;
        assert_eq!(connected.is_ok(), accepted, "{mode} {authority}: {connected:?}");
    }
}

async fn a_cut_value_comes_with_its_warning(engine: Engine) {
    let fresh = family(engine);
    let query = "SELECT length(group_concat(repeat(name, 9000))) FROM parents";
    let open_text = open(&fresh, "").await.query(query, &[]).await.unwrap();
    assert!(open_text.warnings()[0].to_string().to_lowercase().contains("group_concat"), "{:?}", open_text.warnings());
    let closed = open(&fresh, "[access]\ndeny_tables = ['toys']").await.query(query, &[]).await.unwrap();
    assert_eq!((closed.warnings()[0].code.as_str(), &closed.warnings()[0].message), ("1260", &None));
}

async fn a_server_that_ignores_the_read_only_session_is_found_out(engine: Engine) {
    let fresh = family(engine);
    let proxy = Proxy::before(&with_parameter(fresh.url(), "ssl-mode=DISABLED"));
    proxy.replace("SET SESSION TRANSACTION READ ONLY", "DO 1");
    fresh.execute("CREATE FUNCTION clear() RETURNS int DETERMINISTIC BEGIN DELETE FROM notes; RETURN 1; END");
    let db = connect(&proxy.url, policy("[access]\nfunctions = ['clear']")).await.unwrap();
    assert_eq!(db.query("SELECT clear()", &[]).await.unwrap_err().sqlstate(), Some("25006"));
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
    assert_eq!(fresh.count("SELECT count(*) FROM notes"), 10);
    let warns =
        async |db: sandal_adapters::Database| db.doctor().await.unwrap().checks.iter().any(|c| c.name == "read_lock");
    assert!(warns(db).await && !warns(open(&fresh, "").await).await);
}

async fn an_error_about_data_loses_its_text_under_data_rules(engine: Engine) {
    let fresh = family(engine);
    let query = match engine.dialect() {
        "postgres" => "SELECT secret::int FROM parents",
        _ => "SELECT uuid_to_bin(secret) FROM parents",
    };
    assert!(open(&fresh, "").await.query(query, &[]).await.unwrap_err().message().contains("hidden-"));
    let db = open(&fresh, "[access]\ndeny_tables = ['toys']").await;
    let error = db.query(query, &[]).await.unwrap_err();
    assert!(error.message().contains("withheld") && !format!("{error:?}").contains("hidden-"), "{error:?}");
    assert!(db.query("SELECT nmae FROM parents", &[]).await.unwrap_err().message().contains("nmae"));
}

async fn a_connection_that_went_silent_while_idle_is_replaced(engine: Engine) {
    let fresh = family(engine);
    let proxy = Proxy::before(fresh.url());
    let db = connect(&proxy.url, policy("[limits]\ntimeout = '1min'")).await.unwrap();
    proxy.silence_open_connections();
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    assert_eq!(db.query(one_parent(engine), &[Value::Int(1)]).await.unwrap().len(), 1);
}
