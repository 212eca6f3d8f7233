//! The decoded parts of a server's URL.

use percent_encoding::percent_decode_str;

use super::secrets::{MASK, mask_url};
use super::{keywords, without_jdbc};
use crate::error::{Error, Result};

/// What Prisma, Rails, SQLAlchemy and others put in a URL to tune their own pool or driver. `readOnly` is held against
/// the policy before a URL is read.
const POOL_OPTIONS: [&str; 25] = [
    "connection_limit",
    "pool_timeout",
    "socket_timeout",
    "statement_cache_size",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pool",
    "timeout",
    "checkout_timeout",
    "idle_timeout",
    "reaping_frequency",
    "reconnect",
    "prepared_statements",
    "statement_limit",
    "encoding",
    "pool_size",
    "pool_recycle",
    "pool_pre_ping",
    "max_overflow",
    "prepared_statement_cache_size",
    "pool_max_conns",
    "pool_min_conns",
    "pool_max_conn_lifetime",
    "pool_max_conn_idle_time",
    "readOnly",
];

/// Clients spell one name as `ssl-mode`, `ssl_mode`, `sslmode` and `sslMode`.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.replace(['-', '_'], "");
    letters(a).eq_ignore_ascii_case(&letters(b))
}

pub(crate) fn is_pool_option(name: &str) -> bool {
    POOL_OPTIONS.iter().any(|option| same_name(name, option))
}

/// The error for a parameter that the engine does not take.
fn unknown_parameter(url: &str, name: &str, known: &[&str]) -> Error {
    let name = if mask_url(url).contains(name) { name } else { MASK };
    Error::config(format!("the database URL has the unknown parameter `{name}`"))
        .with_hint(format!("the known ones are {}", known.join(", ")))
}

/// It has no `Debug`, since it holds the password.
#[derive(Default)]
pub(crate) struct Parts {
    pub user: Option<String>,
    pub password: Option<String>,
    /// Each host, which may be empty or a socket's folder, and its port.
    pub hosts: Vec<(String, Option<u16>)>,
    pub database: Option<String>,
    pub parameters: Vec<(String, String)>,
    /// Some parameters mean more, or have other units, in JDBC.
    pub is_jdbc: bool,
    masked: String,
}

impl Parts {
    /// Takes several hosts and an empty host, which general URL parsers refuse.
    pub fn parse(url: &str) -> Result<Self> {
        let masked = mask_url(url);
        if let Some(keywords) = keywords::parse(url) {
            let parameters = keywords.into_iter().map(|keyword| (keyword.name.to_owned(), keyword.value)).collect();
            return Ok(Self { parameters, masked, ..Self::default() });
        }
        // With a stray `?`, the start of a password would be taken for a host or port, so no part is quoted.
        let malformed = |problem: &str| {
            Error::config(format!("the database URL has {problem}"))
                .with_hint("percent-encode any of `:/?#@%&` in a user name or password")
        };
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(malformed("an escape that is not UTF-8")),
        };
        let present = |text: &str| decode(text).map(|text| Some(text).filter(|text| !text.is_empty()));

        let (_, rest) = url.split_once("://").ok_or_else(|| malformed("no scheme"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts = hosts.split(',').map(|host| {
            let (name, port) = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""));
            let port = Some(port).filter(|port| !port.is_empty()).map(str::parse).transpose();
            Ok((decode(name.trim_matches(['[', ']']))?, port.map_err(|_| malformed("a port that is not a number"))?))
        });
        let parameters = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').ok_or_else(|| malformed("a parameter without a value"))?;
            Ok((decode(name)?, decode(value)?))
        });
        Ok(Self {
            user: present(user)?,
            password: present(password)?,
            hosts: hosts.collect::<Result<_>>()?,
            database: present(database)?,
            parameters: parameters.collect::<Result<_>>()?,
            is_jdbc: without_jdbc(url).len() < url.len(),
            masked,
        })
    }

    pub fn unknown_parameter(&self, name: &str, known: &[&str]) -> Error {
        unknown_parameter(&self.masked, name, known)
    }
}
