//! Where and how to connect: the URL first, then the `PG*` variables, then libpq's defaults.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};

use super::tls::{Tls, Verify};
use crate::url::Parts;
use crate::{Error, Result};

/// Each parameter that a URL may hold, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 19] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("client_encoding", "PGCLIENTENCODING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// One server to try.
#[derive(Clone)]
pub(super) struct Host {
    /// A host name, or the folder of a Unix socket.
    pub name: String,
    /// The address to dial, where it differs from the name on the certificate.
    pub address: Option<String>,
    pub port: u16,
    pub login: tokio_postgres::Config,
}

impl Host {
    pub fn socket(&self) -> Option<PathBuf> {
        self.name.starts_with('/').then(|| socket_in(&self.name, self.port))
    }
}

fn socket_in(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

pub(super) struct Config {
    pub hosts: Vec<Host>,
    pub tls: Tls,
    pub timeout: Duration,
    /// A query that is true on a server that `target_session_attrs` accepts.
    pub suitable: Option<&'static str>,
    pub database: String,
    /// Names the database without the password.
    pub target: String,
}

struct Settings(HashMap<&'static str, String>);

impl Settings {
    fn read(url: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let parts = Parts::parse(url)?;
        let names = parts.hosts.iter().map(|(name, _)| name.clone());
        let ports = parts.hosts.iter().map(|(_, port)| port.map(|port| port.to_string()).unwrap_or_default());
        let list = |items: Vec<String>| items.iter().any(|item| !item.is_empty()).then(|| items.join(","));
        let given = [
            ("host", list(names.collect())),
            ("port", list(ports.collect())),
            ("user", parts.user.clone()),
            ("password", parts.password.clone()),
            ("dbname", parts.database.clone()),
        ];
        let inherited = PARAMETERS.map(|(name, key)| (name, variable(key)));
        let mut values: HashMap<_, _> =
            inherited.into_iter().chain(given).filter_map(|(name, value)| Some((name, value?))).collect();
        for (name, value) in &parts.parameters {
            let known = PARAMETERS.map(|(name, _)| name);
            match known.iter().find(|known| *known == name) {
                Some(name) => values.insert(name, value.clone()),
                None if name == "ssl" && value == "true" => values.insert("sslmode", "require".into()),
                None => return Err(parts.unknown_parameter(name, &known)),
            };
        }
        values.retain(|_, value| !value.is_empty());
        if variable("PGSERVICE").is_some() && !values.contains_key("host") {
            return Err(Error::config("`PGSERVICE` is not supported").with_hint("name the host in the URL or PGHOST"));
        }
        Ok(Self(values))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The meaning of a setting with fixed choices, of which the first is the default.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let value = self.get(name);
        let chosen = choices.iter().find(|(choice, _)| value.is_none_or(|value| value.eq_ignore_ascii_case(choice)));
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
            Error::config(format!("`{name}` cannot be `{}`", value.unwrap_or_default()))
                .with_hint(format!("use one of {}", names.join(", ")))
        })
    }

    /// The entry of a comma-separated setting for host `index`. A single entry serves every host.
    fn for_host(&self, name: &str, index: usize) -> Option<&str> {
        let list = self.get(name)?;
        if list.contains(',') { list.split(',').nth(index).filter(|entry| !entry.is_empty()) } else { Some(list) }
    }
}

fn number<T: std::str::FromStr>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    text.map(|text| text.trim().parse().map_err(|_| Error::config(format!("`{name}` is not a number")))).transpose()
}

impl Config {
    pub fn new(url: &str, timeout: Duration, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let settings = Settings::read(url, variable)?;
        let home = variable("HOME").map(PathBuf::from);
        let file = |name: &str, default: &str| match settings.get(name) {
            Some(path) => Some(PathBuf::from(path)),
            None => home.as_ref().map(|home| home.join(default)).filter(|path| path.exists()),
        };
        let (ssl_mode, tls) = tls_of(&settings, &file)?;
        let user = settings.get("user").map(str::to_owned).or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| Error::config("the database URL names no user"))?;
        let database = settings.get("dbname").unwrap_or(&user).to_owned();

        let mut login = tokio_postgres::Config::new();
        login.user(&user).dbname(&database).application_name(settings.get("application_name").unwrap_or("sandal"));
        if let Some(options) = settings.get("options") {
            login.options(options);
        }
        let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        login.ssl_negotiation(settings.choice("sslnegotiation", &negotiations)?);
        let (prefer, disable, require) = (ChannelBinding::Prefer, ChannelBinding::Disable, ChannelBinding::Require);
        let bindings = [("prefer", prefer), ("disable", disable), ("require", require)];
        login.channel_binding(settings.choice("channel_binding", &bindings)?);
        settings.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;

        let count = settings.get("host").or(settings.get("hostaddr")).map_or(1, |hosts| hosts.split(',').count());
        let hosts = (0..count).map(|index| {
            let port = number("port", settings.for_host("port", index))?.unwrap_or(5432);
            let address = settings.for_host("hostaddr", index);
            let local = || SOCKET_FOLDERS.into_iter().find(|folder| socket_in(folder, port).exists());
            let name = settings.for_host("host", index).or(address).or_else(local).unwrap_or("localhost");
            let mut login = login.clone();
            login.ssl_mode(if name.starts_with('/') { SslMode::Disable } else { ssl_mode });
            let password = match (settings.get("password"), file("passfile", ".pgpass")) {
                (None, Some(path)) => super::passfile::look_up(&path, name, port, &database, &user),
                (password, _) => password.map(str::to_owned),
            };
            if let Some(password) = password {
                login.password(password);
            }
            Ok(Host { name: name.to_owned(), address: address.map(str::to_owned), port, login })
        });
        let hosts = hosts.collect::<Result<Vec<_>>>()?;
        let places = hosts.iter().map(|host| format!("{}:{}", host.address.as_ref().unwrap_or(&host.name), host.port));
        let seconds = number("connect_timeout", settings.get("connect_timeout"))?.filter(|seconds| *seconds > 0);
        Ok(Self {
            target: format!("postgres://{user}@{}/{database}", places.collect::<Vec<_>>().join(",")),
            timeout: seconds.map_or(timeout, Duration::from_secs),
            suitable: settings.choice("target_session_attrs", &SESSION_ATTRIBUTES)?,
            hosts,
            tls,
            database,
        })
    }
}

const SESSION_ATTRIBUTES: [(&str, Option<&str>); 5] = [
    ("any", None),
    ("read-write", Some("SELECT NOT pg_catalog.current_setting('transaction_read_only')::bool")),
    ("read-only", Some("SELECT pg_catalog.current_setting('transaction_read_only')::bool")),
    ("primary", Some("SELECT NOT pg_catalog.pg_is_in_recovery()")),
    ("standby", Some("SELECT pg_catalog.pg_is_in_recovery()")),
];

fn tls_of(settings: &Settings, file: &dyn Fn(&str, &str) -> Option<PathBuf>) -> Result<(SslMode, Tls)> {
    let system = settings.get("sslrootcert") == Some("system");
    let roots = file("sslrootcert", ".postgresql/root.crt").filter(|_| !system);
    // As in libpq, a root certificate turns `require` into `verify-ca`, and the system's roots into `verify-full`.
    let required = if roots.is_some() { Verify::Chain } else { Verify::Nothing };
    let modes = [
        ("prefer", (SslMode::Prefer, Verify::Nothing)),
        ("disable", (SslMode::Disable, Verify::Nothing)),
        ("allow", (SslMode::Prefer, Verify::Nothing)),
        ("require", (SslMode::Require, required)),
        ("verify-ca", (SslMode::Require, Verify::Chain)),
        ("verify-full", (SslMode::Require, Verify::ChainAndName)),
    ];
    let (mode, verify) = match settings.choice("sslmode", &modes)? {
        _ if system => (SslMode::Require, Verify::ChainAndName),
        // Anyone can get some certificate from a public root, so without a named root only the name proves anything.
        (mode, Verify::Chain) if roots.is_none() => (mode, Verify::ChainAndName),
        chosen => chosen,
    };
    let identity = match (file("sslcert", ".postgresql/postgresql.crt"), file("sslkey", ".postgresql/postgresql.key")) {
        (Some(_), None) if settings.get("sslcert").is_some() => return Err(Error::config("`sslcert` needs `sslkey`")),
        (certificate, key) => certificate.zip(key).filter(|_| mode != SslMode::Disable),
    };
    Ok((mode, Tls::new(verify, roots.as_deref(), identity)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(url: &str, variables: &[(&str, &str)]) -> Result<Config> {
        let variable = |key: &str| variables.iter().find(|(name, _)| *name == key).map(|(_, value)| value.to_string());
        Config::new(url, Duration::from_secs(1), &variable)
    }

    #[test]
    fn the_url_wins_over_variables_which_fill_its_gaps() {
        let variables = [("PGHOST", "far"), ("PGPORT", "6000"), ("PGUSER", "bo"), ("PGDATABASE", "shop")];
        assert_eq!(config("postgres://", &variables).unwrap().target, "postgres://bo@far:6000/shop");
        assert_eq!(config("postgres://ana:x@near/a", &variables).unwrap().target, "postgres://ana@near:6000/a");
        assert_eq!(config("postgres://u@a:1,[::1]/d", &[]).unwrap().target, "postgres://u@a:1,::1:5432/d");
    }

    #[test]
    fn a_misspelt_setting_is_an_error_and_never_a_weaker_mode() {
        for url in ["postgres://h/d?sslmode=verify_full", "postgres://h/d?ssl_mode=require", "postgres://h:x/d"] {
            assert_eq!(config(url, &[]).err().unwrap().code(), crate::ErrorCode::Config, "{url}");
        }
    }
}
