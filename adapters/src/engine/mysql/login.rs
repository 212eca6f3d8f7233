//! What the login could do.

use super::Mysql;
use super::config::SslMode;
use super::grants::Grants;
use crate::engine::{Login, Transport};
use crate::error::Result;

/// The privileges with which a login can give itself any other.
const MIGHTY: [&str; 4] = ["ALL PRIVILEGES", "SUPER", "CREATE USER", "SYSTEM_USER"];

/// The privileges that change nothing.
const READING: [&str; 9] = [
    "USAGE",
    "SELECT",
    "SHOW VIEW",
    "SHOW DATABASES",
    "SHOW_ROUTINE",
    "PROCESS",
    "REFERENCES",
    "REPLICATION CLIENT",
    "CREATE TEMPORARY TABLES",
];

pub(super) async fn login(engine: &Mysql) -> Result<Login> {
    let queries = ["SELECT CURRENT_USER()", "SHOW SESSION STATUS LIKE 'Ssl_version'", "SHOW GRANTS"];
    let mut listings = engine.ask(&queries.map(str::to_owned)).await?.into_iter();
    let mut next_row = || listings.next().into_iter().flatten().flatten().collect::<Vec<_>>();
    let (user, tls, lines) = (next_row(), next_row(), next_row());
    let mut grants = Grants::default();
    lines.iter().for_each(|line| grants.add(line));
    let profile = engine.profile().await?;
    let transport = match tls.into_iter().nth(1).filter(|version| !version.is_empty()) {
        Some(version) => Transport::Tls { version, is_verified: engine.config.ssl_mode >= SslMode::VerifyCa },
        None if engine.config.is_socket => Transport::Socket,
        None => Transport::Plain,
    };
    let mut login = Login {
        server: profile.server.version.clone(),
        user: user.into_iter().next(),
        // What a role may do cannot be seen without taking it.
        stronger_roles: grants.roles,
        lacks_read_lock: !profile.has_read_lock(),
        transport: Some(transport),
        ..Login::default()
    };
    for grant in grants.granted {
        let object = grant.object.join(".").replace(['`', '\\'], "");
        let privileges: Vec<_> = grant.privileges.iter().chain(&grant.column_privileges).map(String::as_str).collect();
        login.superuser |= object == "*.*" && privileges.iter().any(|privilege| MIGHTY.contains(privilege));
        if privileges == ["PROXY"] {
            login.stronger_roles.push(format!("proxy for {object}"));
        } else if privileges.iter().any(|privilege| !READING.contains(privilege)) && !login.writable.contains(&object) {
            login.writable.push(object);
        }
    }
    Ok(login)
}
