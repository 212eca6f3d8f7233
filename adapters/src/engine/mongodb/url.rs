//! MongoDB URLs as Atlas, Compass and other drivers give them.

use std::time::Duration;

use mongodb::options::ConnectionString;

use crate::url::{Parts, is_pool_option, same_name};
use crate::{Error, Result, has_password, mask_url};

/// Options that only tune another client's pool, wire or display.
const IGNORED: [&str; 17] = [
    "autoReconnect",
    "compressors",
    "family",
    "keepAlive",
    "keepAliveInitialDelay",
    "maxLifeTimeMS",
    "maxPoolSize",
    "minPoolSize",
    "serverSelectionTryOnce",
    "socketCheckIntervalMS",
    "socketTimeoutMS",
    "useNewUrlParser",
    "useUnifiedTopology",
    "uuidRepresentation",
    "waitQueueMultiple",
    "waitQueueTimeoutMS",
    "zlibCompressionLevel",
];

/// Older names of options that bear on safety.
const RENAMED: [(&str, &str); 4] =
    [("sslCA", "tlsCAFile"), ("ssl_ca_certs", "tlsCAFile"), ("wtimeout", "wtimeoutMS"), ("j", "journal")];

pub(super) struct Url {
    /// It has no password or options.
    pub target: String,
    pub database: String,
    pub parsed: ConnectionString,
    /// Its `timeoutMS`, which the driver does not know.
    pub timeout: Option<Duration>,
}

impl Url {
    pub fn parse(url: &str) -> Result<Self> {
        let parts = Parts::parse(url)?;
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid(url, ""))?;
        let scheme = if scheme.to_ascii_lowercase().ends_with("+srv") { "mongodb+srv" } else { "mongodb" };
        if parts.password.as_ref().is_some_and(|password| ["<password>", "<db_password>"].contains(&password.as_str()))
        {
            return Err(Error::config("the MongoDB URL still has Atlas's placeholder where its password belongs")
                .with_hint("put the password there, without the angle brackets"));
        }
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut options, mut timeout) = (Vec::new(), None);
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            if same_name(name, "timeoutMS") {
                let milliseconds = value.parse().map_err(|_| invalid(url, ": `timeoutMS` takes a number"))?;
                timeout = (milliseconds > 0).then(|| Duration::from_millis(milliseconds));
            } else if !is_ignored(name) {
                let renamed = RENAMED.iter().find(|(old, _)| same_name(old, name));
                options.push(format!("{}={value}", renamed.map_or(name, |(_, new)| new)));
            }
        }
        let slash = if address.contains('/') { "" } else { "/" };
        let parsed = ConnectionString::parse(format!("{scheme}://{address}{slash}?{}", options.join("&")))
            .map_err(|error| explain(url, &options, &error))?;
        let database = parsed.default_database.clone().ok_or_else(|| {
            // A login is looked for in the URL's database, and in `admin` only while there is none.
            let (login, source) = if parts.user.is_some() { ("ana@", "?authSource=admin") } else { ("", "") };
            Error::config("the MongoDB URL names no database")
                .with_hint(format!("add it after the host, as in {scheme}://{login}host/shop{source}"))
        })?;
        let host =
            |(name, port): &(String, Option<u16>)| port.map_or_else(|| name.clone(), |port| format!("{name}:{port}"));
        let user = parts.user.map_or_else(String::new, |user| user + "@");
        let hosts: Vec<_> = parts.hosts.iter().map(host).collect();
        Ok(Self { target: format!("{scheme}://{user}{}/{database}", hosts.join(",")), database, parsed, timeout })
    }
}

/// Studio 3T keeps its own settings in a URL.
fn is_ignored(name: &str) -> bool {
    is_pool_option(name) || name.starts_with("3t.") || IGNORED.iter().any(|option| same_name(option, name))
}

/// The driver may quote a piece of a password that it took for something else, so an option is tried alone.
fn explain(url: &str, options: &[String], error: &mongodb::error::Error) -> Error {
    let masked = mask_url(url);
    let refused = options.iter().filter(|option| masked.contains(option.as_str())).find_map(|option| {
        let error = ConnectionString::parse(format!("mongodb://user:password@host/?{option}")).err()?;
        Some((option.split_once('=')?.0, error))
    });
    match refused {
        Some((name, error)) => invalid(url, &format!(": its option `{name}` cannot be honoured: {}", error.kind)),
        None if has_password(url) => invalid(url, ""),
        None => invalid(url, &format!(": {}", error.kind)),
    }
}

fn invalid(url: &str, why: &str) -> Error {
    Error::config(format!("`{}` is not a valid MongoDB URL{why}", mask_url(url)))
        .with_hint("check its options, and percent-encode any of `:/?#@%` in the password")
}
