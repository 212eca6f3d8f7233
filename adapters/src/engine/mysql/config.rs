//! Where and how to connect to MySQL or MariaDB.

use std::path::PathBuf;
use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};

use crate::error::{Error, Result};
use crate::url::{Parts, is_pool_option, same_name};

/// Each parameter that we honour, and other clients' names for it.
const PARAMETERS: [(&str, &[&str]); 8] = [
    ("ssl-mode", &[]),
    ("ssl-ca", &["sslrootcert", "serverSslCert"]),
    ("ssl-cert", &[]),
    ("ssl-key", &[]),
    ("socket", &["unix_socket", "socketPath"]),
    ("user", &["username"]),
    ("password", &[]),
    ("connect-timeout", &[]),
];

/// Those that only tune another client. Our text is always UTF-8, and times are never converted on our side.
const IGNORED: [&str; 22] = [
    "charset",
    "characterEncoding",
    "useUnicode",
    "allowPublicKeyRetrieval",
    "autoReconnect",
    "serverTimezone",
    "connectionTimeZone",
    "useLegacyDatetimeCode",
    "zeroDateTimeBehavior",
    "parseTime",
    "interpolateParams",
    "rewriteBatchedStatements",
    "useServerPrepStmts",
    "cachePrepStmts",
    "prepStmtCacheSize",
    "prepStmtCacheSqlLimit",
    "allowMultiQueries",
    "multipleStatements",
    "read_timeout",
    "write_timeout",
    "tcpKeepAlive",
    "compress",
];

/// Those that bear on safety or on what a query means, and that we cannot honour.
const REFUSED: [&str; 10] = [
    "ssl-crl",
    "ssl-crlpath",
    "ssl-cipher",
    "sslidentity",
    "tls-version",
    "enabledTLSProtocols",
    "trustCertificateKeyStoreUrl",
    "sessionVariables",
    "init_command",
    "sql_mode",
];

/// From the least to the most demanding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

pub(super) struct Config {
    pub options: OptsBuilder,
    pub ssl_mode: SslMode,
    pub is_socket: bool,
    pub timeout: Duration,
    pub database: String,
    pub target: String,
}

impl Config {
    pub fn new(url: &str, timeout: Duration) -> Result<Self> {
        let parts = Parts::parse(url)?;
        let (mut given, mut demands) = (Vec::new(), Vec::new());
        for (name, value) in &parts.parameters {
            let is = |other: &&str| same_name(name, other);
            if let Some(demand) = tls_demand(name, value)? {
                demands.extend(demand);
            } else if let Some((ours, _)) = PARAMETERS.iter().find(|(ours, others)| is(ours) || others.iter().any(is)) {
                given.push((*ours, value.as_str()));
            } else if REFUSED.iter().any(is) {
                return Err(Error::config(format!("`{name}` is not supported, and it matters too much to be ignored"))
                    .with_hint("remove it, if the connection is right without it"));
            } else if !is_pool_option(name) && !IGNORED.iter().any(is) {
                return Err(parts.unknown_parameter(name, &PARAMETERS.map(|(name, _)| name)));
            }
        }
        let get = |wanted: &str| given.iter().rfind(|(name, _)| *name == wanted).map(|(_, value)| *value);
        let [(host, port)] = parts.hosts.as_slice() else { return Err(Error::config("a MySQL URL names one host")) };
        let (host, port) = (if host.is_empty() { "localhost" } else { host }, port.unwrap_or(3306));
        let socket = get("socket").or(host.starts_with('/').then_some(host));
        let file = |name: &str| match get(name).map(PathBuf::from) {
            Some(path) if !path.is_file() => {
                Err(Error::config(format!("there is no `{name}` file `{}`", path.display())))
            }
            path => Ok(path),
        };

        let authority = file("ssl-ca")?;
        let ssl_mode = match (demands.into_iter().max(), &authority) {
            (None, None) => SslMode::Preferred,
            (None, Some(_)) => SslMode::VerifyCa,
            // Anyone can get some certificate from a public root, so without a named one only the name proves anything.
            (Some(SslMode::VerifyCa), None) => SslMode::VerifyIdentity,
            (Some(mode), _) => mode,
        };
        let tls = SslOpts::default()
            .with_danger_accept_invalid_certs(ssl_mode < SslMode::VerifyCa)
            .with_disable_built_in_roots(authority.is_some())
            .with_root_certs(authority.iter().map(|path| path.clone().into()).collect())
            .with_client_identity(match (file("ssl-cert")?, file("ssl-key")?) {
                (Some(certificate), Some(key)) => Some(ClientIdentity::new(certificate.into(), key.into())),
                (None, None) => None,
                _ => {
                    return Err(Error::config("`ssl-cert` and `ssl-key` go together")
                        .with_hint("if it is the server's authority, as in a Prisma URL, call it `ssl-ca`"));
                }
            });
        let unit = if parts.is_jdbc { Duration::from_millis(1) } else { Duration::from_secs(1) };
        let count = get("connect-timeout").map(str::parse::<u32>).transpose();
        let count = count.map_err(|_| Error::config("`connect-timeout` is not a number"))?.filter(|count| *count > 0);
        let (user, database) = (get("user").or(parts.user.as_deref()), parts.database.clone().unwrap_or_default());
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .socket(socket)
            .prefer_socket(false)
            .user(user)
            .pass(get("password").or(parts.password.as_deref()))
            .db_name(parts.database.as_deref())
            .ssl_opts((ssl_mode != SslMode::Disabled && socket.is_none()).then_some(tls))
            .tcp_keepalive(Some(Duration::from_secs(60)))
            .client_found_rows(true);
        let place = socket.map_or_else(|| format!("{host}:{port}"), str::to_owned);
        Ok(Self {
            options,
            ssl_mode,
            is_socket: socket.is_some(),
            timeout: count.map_or(timeout, |count| unit * count),
            target: format!("mysql://{}@{place}/{database}", user.unwrap_or("")),
            database,
        })
    }
}

/// If a parameter is one of the many that choose TLS, the mode that it asks for, unless it leaves that to the others.
fn tls_demand(name: &str, value: &str) -> Result<Option<Option<SslMode>>> {
    use SslMode::{Disabled, Preferred, Required, VerifyCa, VerifyIdentity};
    let switch = |on, off| vec![("true", Some(on)), ("1", Some(on)), ("false", off), ("0", off)];
    let is = |other| same_name(name, other);
    let choices = if is("ssl-mode") {
        let ours = [("DISABLED", Disabled), ("PREFERRED", Preferred), ("REQUIRED", Required), ("VERIFY_CA", VerifyCa)];
        let mariadb = [("disable", Disabled), ("trust", Required), ("verify-full", VerifyIdentity)];
        let all = ours.into_iter().chain([("VERIFY_IDENTITY", VerifyIdentity)]).chain(mariadb);
        all.map(|(word, mode)| (word, Some(mode))).collect()
    } else if is("sslaccept") {
        vec![("strict", Some(VerifyIdentity)), ("accept_invalid_certs", Some(Required))]
    } else if is("ssl") || is("tls") {
        let others = [
            (r#"{"rejectUnauthorized":true}"#, Some(VerifyIdentity)),
            (r#"{"rejectUnauthorized":false}"#, Some(Required)),
            ("skip-verify", Some(Required)),
            ("preferred", Some(Preferred)),
        ];
        [switch(VerifyIdentity, Some(Disabled)), others.into()].concat()
    } else if is("useSSL") {
        switch(Required, Some(Disabled))
    } else if is("requireSSL") {
        switch(Required, None)
    } else if is("verifyServerCertificate") || is("ssl_verify_cert") {
        switch(VerifyCa, None)
    } else if is("ssl_verify_identity") {
        switch(VerifyIdentity, None)
    } else if is("ssl_disabled") {
        switch(Disabled, None)
    } else {
        return Ok(None);
    };
    match choices.iter().find(|(word, _)| same_name(word, &value.replace(' ', ""))) {
        Some((_, mode)) => Ok(Some(*mode)),
        None => {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            Err(Error::config(format!("`{name}` cannot be `{value}`"))
                .with_hint(format!("use one of {}", words.join(", "))))
        }
    }
}
