//! Opens a connection, and pins its session.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Opts, OptsBuilder};
use sandal_core::catalog::Server;
use sandal_core::{Catalog, Dialect, Guard, Policy};

use super::config::{Config, SslMode};
use crate::engine::Settings;
use crate::engine::pool::Purpose;
use crate::error::{Error, ErrorCode, Result};

/// MariaDB's modes with another grammar altogether, which the guard cannot read.
const FOREIGN_MODES: [&str; 2] = ["ORACLE", "MSSQL"];

/// Does nothing, needs no privilege, and is refused by a read-only session.
const HARMLESS_WRITE: &str = "DROP TEMPORARY TABLE IF EXISTS sandal.read_only_check";

/// The server's error for a write in a read-only session.
const IS_READ_ONLY: u16 = 1792;

/// The driver forgives a certificate's name only if the error's text holds this word. rustls no longer prints it, but
/// does print the name that was expected, once the chain has been verified.
const ANY_NAME: &str = "NotValidForName";

/// What the first connection found out. Every later one is given the same `sql_mode`, so that the guard is right of all.
pub(super) struct Profile {
    pub server: Server,
    /// Reads text as the sessions do.
    pub lexer: Guard,
    /// The administrator's limit on a statement, if there is one.
    ceiling: Option<Duration>,
    /// A read-only session refuses writes. Vitess takes that setting and ignores it.
    has_read_lock: OnceLock<bool>,
}

impl Profile {
    async fn discover(conn: &mut Conn) -> mysql_async::Result<Self> {
        let found = conn.query_first("SELECT @@version, @@session.sql_mode, @@lower_case_table_names").await?;
        let (version, sql_mode, folding): (String, Option<String>, u8) = found.unwrap_or_default();
        let (version, limit) = match version.split_once("-MariaDB") {
            Some((number, _)) => (format!("MariaDB {number}"), "SELECT @@session.max_statement_time"),
            None => (format!("MySQL {version}"), "SELECT @@session.max_execution_time / 1000"),
        };
        let seconds: Option<f64> = conn.query_first(limit).await?;
        let server = Server { version, sql_mode: sql_mode.unwrap_or_default(), folds_table_names: folding != 0 };
        let catalog = Catalog { server: server.clone(), ..Catalog::new(Dialect::Mysql) };
        Ok(Self {
            server,
            lexer: Guard::new(Dialect::Mysql, Policy::default()).connected(&catalog),
            ceiling: seconds
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .filter(|time| !time.is_zero()),
            has_read_lock: OnceLock::new(),
        })
    }

    pub fn has_read_lock(&self) -> bool {
        self.has_read_lock.get() == Some(&true)
    }

    /// Sets `limit`, unless the administrator's is stricter.
    pub fn timeout_setting(&self, limit: Duration) -> String {
        let limit = self.ceiling.map_or(limit, |ceiling| ceiling.min(limit));
        match self.server.is_mariadb() {
            true => format!("max_statement_time = {}", limit.as_secs_f64()),
            false => format!("max_execution_time = {}", limit.as_millis()),
        }
    }

    async fn pin(&self, conn: &mut Conn, settings: &Settings, purpose: Purpose) -> mysql_async::Result<()> {
        let (modes, timeout) = (self.server.sql_mode.replace(['\'', '\\'], ""), self.timeout_setting(settings.timeout));
        // MariaDB's EMPTY_STRING_IS_NULL would make NULL of `''`.
        let modes = if modes.is_empty() { "0".to_owned() } else { format!("'{modes}'") };
        let seconds = settings.lock_timeout.as_secs_f64().ceil();
        let waits = ["lock_wait_timeout", "innodb_lock_wait_timeout"];
        let waits =
            waits.map(|name| format!("{name} = CAST(LEAST(@@session.{name}, {seconds}) AS UNSIGNED)")).join(", ");
        // Serializable makes the counts before a write lock what they read.
        let transaction = if purpose == Purpose::Write { "ISOLATION LEVEL SERIALIZABLE" } else { "READ ONLY" };
        let mut pins = format!(
            "SET NAMES utf8mb4; SET SESSION sql_mode = {modes}, autocommit = 1, completion_type = 0, sql_auto_is_null = 0, \
             sql_select_limit = 18446744073709551615, {timeout}, {waits}; SET SESSION TRANSACTION {transaction}"
        );
        // MySQL's newer formats have no plan for a write to one table.
        if purpose == Purpose::Write && !self.server.is_mariadb() && conn.server_version() >= (8, 3, 0) {
            pins += "; SET SESSION explain_format = TRADITIONAL, explain_json_format_version = 1";
        }
        conn.query_drop(pins).await?;
        if purpose != Purpose::Write && self.has_read_lock.get().is_none() {
            let is_refused = match conn.query_drop(HARMLESS_WRITE).await {
                Err(mysql_async::Error::Server(error)) => error.code == IS_READ_ONLY,
                done => done.map(|()| false)?,
            };
            self.has_read_lock.get_or_init(|| is_refused);
        }
        Ok(())
    }
}

pub(super) async fn open(
    config: &Config,
    settings: &Settings,
    known: &OnceLock<Arc<Profile>>,
    purpose: Purpose,
) -> Result<(Conn, Arc<Profile>)> {
    let open = async {
        // The driver loads each row whole, so on a read connection a larger one must fail before it arrives.
        let largest = (purpose == Purpose::Read).then(|| settings.max_value_bytes());
        let options = config.options.clone().max_allowed_packet(largest).wait_timeout(Some(28_800));
        let mut conn = connect(config, options).await.map_err(refusal)?;
        let profile = match known.get() {
            Some(profile) => Arc::clone(profile),
            None => {
                let found = Profile::discover(&mut conn).await.map_err(refusal)?;
                if let Some(mode) = found.server.sql_mode.split(',').find(|mode| FOREIGN_MODES.contains(mode)) {
                    return Err(Error::config(format!("its `sql_mode` has {mode}, whose grammar Sandal cannot read"))
                        .with_hint("have `init_connect` give this login a mode without it"));
                }
                Arc::clone(known.get_or_init(|| found.into()))
            }
        };
        profile.pin(&mut conn, settings, purpose).await.map_err(refusal)?;
        Ok((conn, profile))
    };
    let waited = humantime::format_duration(config.timeout);
    let silence = || Error::new(ErrorCode::Connection, format!("the server did not answer within {waited}"));
    let opened = tokio::time::timeout(config.timeout, open).await.unwrap_or_else(|_| Err(silence()));
    opened.map_err(|error| error.after(&format!("cannot connect to `{}`", config.target)))
}

fn refusal(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => {
            Error::new(ErrorCode::Connection, error.message).with_sqlstate(error.state)
        }
        error if error.to_string().contains("UnsupportedCertVersion") => Error::new(
            ErrorCode::Connection,
            "its certificate is of X.509 version 1, which the MySQL driver cannot use",
        )
        .with_hint("issue it again with any extension, such as its name, or connect with `ssl-mode=DISABLED`"),
        error => Error::connection("the login failed", &error),
    }
}

async fn connect(config: &Config, options: OptsBuilder) -> mysql_async::Result<Conn> {
    let error = match Conn::new(options.clone()).await {
        Ok(conn) => return Ok(conn),
        Err(error) => error,
    };
    let tls = match (config.ssl_mode, &error, Opts::from(options.clone()).ssl_opts()) {
        (SslMode::Preferred, mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer), _) => None,
        // The certificates that MySQL makes for itself have no name at all.
        (SslMode::VerifyCa, _, Some(tls)) if error.to_string().contains("not valid for name") => {
            Some(tls.clone().with_danger_skip_domain_validation(true).with_danger_tls_hostname_override(Some(ANY_NAME)))
        }
        _ => return Err(error),
    };
    Conn::new(options.ssl_opts(tls)).await
}
