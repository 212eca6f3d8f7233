//! Who is given a password, and which certificates prove who a server is.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sandal_adapters::{Database, ErrorCode, Options, Policy, connect, without_password};
use sandal_tests::{PrivateServer, unique_name};

use crate::support::*;

const WORD: &str = "made-up-word";

/// Connects to a stand-in that declines TLS and asks for the password in clear. Gives the error, and what it heard.
async fn ask_in_clear(login: &str, parameters: &str) -> (String, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://{login}@{}/shop?{parameters}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut client, mut heard) = (listener.accept().unwrap().0, Vec::new());
        for answer in [&b"N"[..], b"R\0\0\0\x08\0\0\0\x03", b""] {
            let mut buffer = [0; 1024];
            let length = client.read(&mut buffer).unwrap_or(0);
            heard.extend_from_slice(&buffer[..length]);
            let _ = client.write_all(answer);
        }
        String::from_utf8_lossy(&heard).into_owned()
    });
    (connect(&url, Policy::default()).await.unwrap_err().to_string(), server.join().unwrap())
}

#[tokio::test]
async fn only_a_password_that_came_with_the_host_is_sent_to_it_in_clear() {
    let (file, login) = (tempfile::NamedTempFile::new().unwrap(), format!("ana:{WORD}"));
    std::fs::write(&file, format!("*:*:*:{login}")).unwrap();
    assert!(ask_in_clear(&login, "").await.1.contains(WORD));
    for (login, parameters, cause) in [
        ("ana", &*format!("passfile={}", file.path().display()), "in clear"),
        (&login, "require_auth=scram-sha-256", "require_auth"),
        (&login, "channel_binding=require", "channel binding"),
        (&login, "requiressl=1", "TLS"),
        (&login, "sslmode=no-verify", "TLS"),
    ] {
        let (error, heard) = ask_in_clear(login, parameters).await;
        assert!(error.contains(cause) && !heard.contains(WORD), "{parameters}: {error}");
    }
}

fn shell(folder: &Path, script: &str) {
    let done = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

#[tokio::test]
async fn postgres_takes_the_certificates_and_logins_that_libpq_does() {
    let mut server = PrivateServer::start(Engine::Postgres);
    let (fresh, folder) = (Fresh::empty_on(&server), Path::new(server.socket()).to_owned());
    fresh.execute(&format!("SET password_encryption = md5; CREATE ROLE old LOGIN PASSWORD '{WORD}'"));
    fresh.execute(&format!("CREATE ROLE clear LOGIN PASSWORD '{WORD}'; CREATE ROLE plain LOGIN"));
    // With no extensions the certificate is of version 1. `expired.crt` has the name and key of the authority.
    shell(
        &folder,
        &format!(
            "openssl req -new -key localhost.key -subj /CN=localhost | openssl x509 -req -CA ca.crt -CAkey ca.key -out new.crt
             cat new.crt > localhost.crt
             openssl req -new -key ca.key -subj /CN=ca | openssl x509 -req -signkey ca.key -days -1 -out expired.crt
             printf '%s\\n' 'hostssl all clear all password' 'hostnossl all plain all trust' 'hostssl all plain all reject' \
                 'host all all all md5' > data/pg_hba.conf
             umask 077; echo '*:*:*:*:{WORD}' > passwords"
        ),
    );
    server.restart();
    let (by_name, at) =
        (fresh.url().replace("127.0.0.1", "localhost"), |file: &str| folder.join(file).display().to_string());
    let verified = |mode: &str, root: &str| format!("sslmode=verify-{mode}&sslrootcert={}", at(root));
    let from_file = format!("{}?passfile={}", without_password(&fresh.url_as("clear", WORD)), at("passwords"));
    for (url, expected) in [
        (fresh.url().to_owned(), Ok("not verified")),
        (format!("{}?ssl_max_protocol_version=TLSv1.2", fresh.url()), Ok("TLSv1.2")),
        (format!("{by_name}?{}", verified("full", "ca.crt")), Ok("is verified")),
        (format!("{}?{}", fresh.url(), verified("full", "ca.crt")), Err("certificate")),
        (format!("{by_name}?{}", verified("ca", "other-ca.crt")), Err("certificate")),
        (format!("{by_name}?{}", verified("ca", "expired.crt")), Err("expired")),
        (fresh.url_as("old", WORD), Ok("TLSv1.3")),
        (fresh.url_as("plain", WORD), Ok("not encrypted")),
        (from_file.clone(), Err("in clear")),
        (format!("{from_file}&{}", verified("ca", "ca.crt")), Ok("is verified")),
    ] {
        match (connect(&url, Policy::default()).await, expected) {
            (Ok(db), Ok(part)) => {
                let tls = db.doctor().await.unwrap().checks.into_iter().find(|check| check.name == "tls").unwrap();
                assert!(tls.message.contains(part), "{url}: {}", tls.message);
            }
            (Err(error), Err(part)) => assert!(error.message().contains(part), "{url}: {error}"),
            (outcome, _) => panic!("{url}: {outcome:?}"),
        }
    }
}

#[tokio::test]
async fn mariadb_logs_in_with_ed25519() {
    let server = PrivateServer::start(Engine::Mariadb);
    let (fresh, name) = (Fresh::empty_on(&server), unique_name("ed"));
    fresh.execute("INSTALL SONAME 'auth_ed25519'");
    fresh.execute(&format!(
        "CREATE USER {name} IDENTIFIED VIA ed25519 USING PASSWORD('{WORD}'); GRANT SELECT ON * TO {name}"
    ));
    assert!(connect(&fresh.url_as(&name, WORD), Policy::default()).await.is_ok());
    assert!(connect(&fresh.url_as(&name, "wrong"), Policy::default()).await.unwrap_err().message().contains("denied"));
}

#[tokio::test]
async fn a_crowd_shares_one_wait_for_a_server_that_never_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = Options { connect_timeout: Duration::from_millis(200), ..Options::default() };
    let db =
        Database::lazy(&format!("postgres://ana@{}/shop", silent.local_addr().unwrap()), policy(""), options).unwrap();
    let outcomes = futures_util::future::join_all((0..20).map(|_| db.query("SELECT 1", &[]))).await;
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::Connection)));
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}
