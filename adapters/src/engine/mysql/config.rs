//! Where and how to connect to MySQL or MariaDB.

use std::path::PathBuf;
use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};

use crate::url::Parts;
use crate::{Error, Result};

const PARAMETERS: [&str; 9] =
    ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "user", "password", "connect-timeout", "charset"];

pub(super) struct Config {
    pub options: OptsBuilder,
    /// `ssl-mode` is `PREFERRED`, so a server without TLS will do.
    pub may_go_plain: bool,
    /// `ssl-mode` is `VERIFY_CA`, so the certificate may be for any name.
    pub any_name: bool,
    pub timeout: Duration,
    pub database: String,
    pub target: String,
}

impl Config {
    pub fn new(url: &str, timeout: Duration) -> Result<Self> {
        let parts = Parts::parse(url)?;
        // Clients spell one name as `ssl-mode`, `ssl_mode`, `sslmode` and `sslMode`.
        let same = |a: &str, b: &str| a.replace(['-', '_'], "").eq_ignore_ascii_case(&b.replace(['-', '_'], ""));
        if let Some((name, _)) =
            parts.parameters.iter().find(|(name, _)| !PARAMETERS.iter().any(|known| same(name, known)))
        {
            return Err(parts.unknown_parameter(name, &PARAMETERS));
        }
        let get = |wanted: &str| {
            parts.parameters.iter().rfind(|(name, _)| same(name, wanted)).map(|(_, value)| value.as_str())
        };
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
        let mode = get("ssl-mode").unwrap_or(if authority.is_some() { "VERIFY_CA" } else { "PREFERRED" });
        let tls = SslOpts::default()
            .with_disable_built_in_roots(authority.is_some())
            .with_root_certs(authority.iter().map(|path| path.clone().into()).collect())
            .with_client_identity(match (file("ssl-cert")?, file("ssl-key")?) {
                (Some(certificate), Some(key)) => Some(ClientIdentity::new(certificate.into(), key.into())),
                (None, None) => None,
                _ => return Err(Error::config("`ssl-cert` and `ssl-key` go together")),
            });
        let tls = match () {
            () if same(mode, "DISABLED") => None,
            () if same(mode, "PREFERRED") || same(mode, "REQUIRED") => Some(tls.with_danger_accept_invalid_certs(true)),
            () if same(mode, "VERIFY_CA") || same(mode, "VERIFY_IDENTITY") => Some(tls),
            () => {
                return Err(Error::config(format!("`ssl-mode` cannot be `{mode}`"))
                    .with_hint("use one of DISABLED, PREFERRED, REQUIRED, VERIFY_CA, VERIFY_IDENTITY"));
            }
        };
        let seconds = get("connect-timeout").map(str::parse).transpose();
        let seconds =
            seconds.map_err(|_| Error::config("`connect-timeout` is not a number"))?.filter(|seconds| *seconds > 0);
        let (user, database) = (get("user").or(parts.user.as_deref()), parts.database.clone().unwrap_or_default());
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .socket(socket)
            .prefer_socket(false)
            .user(user)
            .pass(get("password").or(parts.password.as_deref()))
            .db_name(parts.database.as_deref())
            .ssl_opts(tls.filter(|_| socket.is_none()))
            .tcp_keepalive(Some(Duration::from_secs(60)))
            .client_found_rows(true);
        let place = socket.map_or_else(|| format!("{host}:{port}"), str::to_owned);
        Ok(Self {
            options,
            may_go_plain: same(mode, "PREFERRED"),
            // Anyone can get some certificate from a public root, so without a named one only the name proves anything.
            any_name: same(mode, "VERIFY_CA") && authority.is_some(),
            timeout: seconds.map_or(timeout, Duration::from_secs),
            target: format!("mysql://{}@{place}/{database}", user.unwrap_or_default()),
            database,
        })
    }
}
