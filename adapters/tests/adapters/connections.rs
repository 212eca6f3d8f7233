//! TLS, sockets, passwords and paths.

use std::os::unix::fs::PermissionsExt;

use sandal_adapters::{ErrorCode, Policy, connect, without_password};
use sandal_tests::Server;

use crate::support::*;

on!([Postgres, Postgres15, Mysql, Mariadb]: tls_verification_accepts_and_refuses, a_unix_socket_works);
on!([MongodbAuth]: mongodb_tls_accepts_and_refuses);
on!([Postgres, Mysql, MongodbAuth]: a_wrong_password_is_not_repeated);
on!([Postgres]: a_passfile_gives_the_password_unless_others_can_read_it, the_first_host_that_answers_is_used);

async fn connects(url: &str) -> Result<(), String> {
    connect(url, Policy::default()).await.map(drop).map_err(|error| error.to_string())
}

async fn tls_verification_accepts_and_refuses(engine: Engine) {
    let (fresh, server) = (Fresh::empty(engine), Server::shared(engine));
    let is_postgres = engine.dialect() == "postgres";
    let (by_address, by_name) = (fresh.url(), &fresh.url().replace("127.0.0.1", "localhost"));
    let (chain, full, root) = match is_postgres {
        true => ("sslmode=verify-ca", "sslmode=verify-full&channel_binding=require", "sslrootcert"),
        false => ("ssl-mode=VERIFY_CA", "ssl-mode=VERIFY_IDENTITY", "ssl-ca"),
    };
    for (url, mode, authority, accepted) in [
        (by_name.as_str(), full, server.ca(), true),
        (by_address, full, server.ca(), false),
        (by_name, full, server.other_ca(), false),
        (by_address, chain, server.ca(), true),
        (by_address, chain, server.other_ca(), false),
    ] {
        let result = connects(&format!("{url}?{mode}&{root}={authority}")).await;
        assert_eq!(result.is_ok(), accepted, "{mode} {authority}: {result:?}");
        assert!(result.err().is_none_or(|error| error.contains("certificate")));
    }
    assert!(connects(&format!("{by_name}?{full}")).await.is_err(), "the system's roots did not sign it");
    let (encrypted, modes) = match is_postgres {
        true => {
            ("SELECT 1 FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl", ["sslmode=disable", "sslmode=require"])
        }
        false => (
            "SHOW SESSION STATUS WHERE variable_name = 'Ssl_cipher' AND value <> ''",
            ["ssl-mode=DISABLED", "ssl-mode=REQUIRED"],
        ),
    };
    for (rows, mode) in modes.into_iter().enumerate() {
        let db = connect(&format!("{by_address}?{mode}"), Policy::default()).await.unwrap();
        assert_eq!(db.query(encrypted, &[]).await.unwrap().len(), rows, "{mode}");
    }
}

async fn mongodb_tls_accepts_and_refuses(engine: Engine) {
    let (fresh, server) = (Fresh::empty(engine), Server::shared(engine));
    let url = |authority| {
        with_parameter(&fresh.url().replace("127.0.0.1", "localhost"), &format!("tls=true&tlsCAFile={authority}"))
    };
    assert_eq!(connects(&url(server.ca())).await, Ok(()));
    let error = connects(&format!("{}&serverSelectionTimeoutMS=1500", url(server.other_ca()))).await.unwrap_err();
    assert!(error.contains("certificate"), "{error}");
}

async fn a_unix_socket_works(engine: Engine) {
    let (fresh, server) = (family(engine), Server::shared(engine));
    let key = if engine.dialect() == "postgres" { "host" } else { "socket" };
    let db = connect(&format!("{}?{key}={}", fresh.url(), server.socket()), Policy::default()).await.unwrap();
    assert!(db.target().contains(server.socket()));
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap().len(), 1);
}

async fn a_wrong_password_is_not_repeated(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let wrong = fresh.url_as("sandal", "s3cret-word");
    for url in
        [wrong.replace("s3cret-", "s3cret?-"), with_parameter(&without_password(&wrong), "password=s3cret-word"), wrong]
    {
        let error = connect(&url, Policy::default()).await.unwrap_err();
        assert!(!format!("{error:?}").contains("s3cret") && !format!("{error:?}").contains("-word"), "{error:?}");
    }
    assert!(!format!("{:?}", open(&fresh, "").await).contains("throwaway"));
}

async fn a_passfile_gives_the_password_unless_others_can_read_it(engine: Engine) {
    let (fresh, file) = (Fresh::empty(engine), tempfile::NamedTempFile::new().unwrap());
    let password = fresh.url().split([':', '@']).nth(2).unwrap();
    std::fs::write(&file, format!("\u{feff}# a comment\r\nother:*:*:*:wrong\r\n127.0.0.1:*:*:sandal:{password}\r\n"))
        .unwrap();
    let url = format!("{}?passfile={}", without_password(fresh.url()), file.path().display());
    assert_eq!(connects(&url).await, Ok(()));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert!(connects(&url).await.unwrap_err().contains("wants a password"));
}

async fn the_first_host_that_answers_is_used(engine: Engine) {
    let (fresh, folder) = (Fresh::empty(engine), tempfile::tempdir().unwrap());
    let nobody = folder.path().display().to_string().replace('/', "%2F");
    let url = fresh.url().replace('@', &format!("@{nobody},"));
    assert_eq!(connects(&format!("{url}?target_session_attrs=read-write")).await, Ok(()));
    assert!(connects(&format!("{url}?target_session_attrs=standby")).await.is_err());
}

#[tokio::test]
async fn a_mistyped_sqlite_path_is_an_error_and_creates_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shpo.db");
    for url in [path.display().to_string(), format!("sqlite:{}", path.display())] {
        assert_eq!(connect(&url, Policy::read_write()).await.unwrap_err().code(), ErrorCode::Config);
    }
    assert!(!path.exists());
    std::fs::write(&path, "these are not the pages of a database".repeat(9)).unwrap();
    assert!(connects(&path.display().to_string()).await.unwrap_err().contains("not a SQLite database"));
}

#[test]
fn an_srv_url_is_taken_without_a_lookup_until_first_use() {
    let url = "mongodb+srv://ana:s3cret@cluster.example.invalid/shop?appName=x";
    let db = sandal_adapters::Database::lazy(url, Policy::default(), sandal_adapters::Options::default()).unwrap();
    assert_eq!(db.target(), "mongodb+srv://ana@cluster.example.invalid/shop");
}
