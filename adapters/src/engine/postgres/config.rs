//! Where and how to connect, with libpq's defaults.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::keys::{Keys, Variables, refusal};
use super::tls::{Tls, TlsOptions, Verify};
use crate::error::{Error, Result};

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The ways to log in that `require_auth` can name.
const METHODS: [&str; 7] = ["password", "md5", "scram-sha-256", "none", "gss", "sspi", "oauth"];

const IS_STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";

/// For each `target_session_attrs`, what to ask of the hosts in each pass over them.
const SESSION_ATTRIBUTES: [(&str, &[Option<&str>]); 6] = [
    ("any", &[None]),
    ("read-write", &[Some("SELECT NOT pg_catalog.current_setting('transaction_read_only')::bool")]),
    ("read-only", &[Some("SELECT pg_catalog.current_setting('transaction_read_only')::bool")]),
    ("primary", &[Some("SELECT NOT pg_catalog.pg_is_in_recovery()")]),
    ("standby", &[Some(IS_STANDBY)]),
    ("prefer-standby", &[Some(IS_STANDBY), None]),
];

/// One server to try.
#[derive(Clone)]
pub(super) struct Host {
    /// A host name, or the folder of a Unix socket.
    pub name: String,
    /// The address to dial, where it differs from the name on the certificate.
    pub address: Option<String>,
    pub port: u16,
    pub password: Option<String>,
}

impl Host {
    pub fn socket(&self) -> Option<PathBuf> {
        self.name.starts_with('/').then(|| socket_in(&self.name, self.port))
    }
}

fn socket_in(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

/// How much something is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Want {
    Never,
    IfOffered,
    Always,
}

/// How a dead peer is noticed.
#[derive(Clone)]
pub(super) struct Liveness {
    pub keepalive: Option<socket2::TcpKeepalive>,
    pub user_timeout: Option<Duration>,
}

pub(super) struct Config {
    pub hosts: Vec<Host>,
    pub shuffles_hosts: bool,
    pub user: String,
    pub database: String,
    /// The other parameters of the start-up message.
    pub startup: Vec<(&'static str, String)>,
    pub encryption: Want,
    pub tls: Tls,
    /// TLS starts at once, with no request for it.
    pub is_tls_direct: bool,
    pub channel_binding: Want,
    /// Those of [`METHODS`] that the server may ask for.
    pub methods: Vec<&'static str>,
    pub is_password_in_url: bool,
    pub liveness: Liveness,
    pub timeout: Duration,
    /// For each pass over the hosts, a query that is true on one that suits.
    pub suitable: &'static [Option<&'static str>],
    /// The search path that the URL names, as a setting's text.
    pub search_path: Option<String>,
    /// The URL says that a pooler stands before the server.
    pub is_pooled: bool,
    /// Names the database without the password.
    pub target: String,
}

impl Config {
    pub fn new(url: &str, timeout: Duration, variable: Variables<'_>) -> Result<Self> {
        let variable = &|name: &str| variable(name).filter(|value| !value.is_empty());
        let keys = Keys::read(url, variable)?;
        let home = variable("HOME").map(PathBuf::from);
        let file = |name: &str, default: &str| match keys.get(name) {
            Some(path) => {
                Some(path.strip_prefix("~/").zip(home.as_ref()).map_or(path.into(), |(path, home)| home.join(path)))
            }
            None => home.as_ref().map(|home| home.join(default)).filter(|path| path.exists()),
        };
        let (encryption, tls) = tls_of(&keys, &file)?;
        let user = keys.get("user").map(str::to_owned).or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| Error::config("the database URL names no user"))?;
        let database = keys.get("dbname").unwrap_or(&user).to_owned();
        keys.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;

        let count = keys.get("host").or(keys.get("hostaddr")).map_or(1, |hosts| hosts.split(',').count());
        let hosts = (0..count).map(|index| {
            let port = keys.for_host("port", index).map_or(Ok(5432), |port| port.trim().parse());
            let port = port.map_err(|_| Error::config("`port` is not a number"))?;
            let address = keys.for_host("hostaddr", index);
            let local = || SOCKET_FOLDERS.into_iter().find(|folder| socket_in(folder, port).exists());
            let name = keys.for_host("host", index).or(address).or_else(local).unwrap_or("localhost");
            let password = match (keys.get("password"), file("passfile", ".pgpass")) {
                (None, Some(path)) => super::passfile::look_up(&path, name, port, &database, &user),
                (password, _) => password.map(str::to_owned),
            };
            Ok(Host { name: name.to_owned(), address: address.map(str::to_owned), port, password })
        });
        let hosts = hosts.collect::<Result<Vec<_>>>()?;
        let places = hosts.iter().map(|host| format!("{}:{}", host.address.as_ref().unwrap_or(&host.name), host.port));
        let name = keys.get("application_name").or(keys.get("fallback_application_name")).unwrap_or("sandal");
        let passed = ["options", "timezone", "datestyle", "geqo", "statement_timeout"];
        let passed = passed.into_iter().filter_map(|name| Some((name, keys.get(name)?.to_owned())));
        let bindings = [("prefer", Want::IfOffered), ("disable", Want::Never), ("require", Want::Always)];
        Ok(Self {
            target: format!("postgres://{user}@{}/{database}", places.collect::<Vec<_>>().join(",")),
            shuffles_hosts: keys.choice("load_balance_hosts", &[("disable", false), ("random", true)])?,
            startup: passed.chain([("application_name", name.to_owned())]).collect(),
            is_tls_direct: keys.choice("sslnegotiation", &[("postgres", false), ("direct", true)])?,
            channel_binding: keys.choice("channel_binding", &bindings)?,
            methods: methods(keys.get("require_auth"))?,
            is_password_in_url: keys.is_password_in_url,
            liveness: liveness(&keys)?,
            timeout: keys.number("connect_timeout")?.map_or(timeout, |seconds| Duration::from_secs(seconds.into())),
            suitable: keys.choice("target_session_attrs", &SESSION_ATTRIBUTES)?,
            search_path: keys.get("search_path").map(str::to_owned),
            is_pooled: keys.choice("pgbouncer", &[("false", false), ("true", true)])?,
            hosts,
            user,
            database,
            encryption,
            tls,
        })
    }
}

/// `require_auth` lists the methods that are allowed, or, each after a `!`, those that are not.
fn methods(listed: Option<&str>) -> Result<Vec<&'static str>> {
    let Some(listed) = listed else { return Ok(METHODS.into()) };
    let prefix = if listed.starts_with('!') { "!" } else { "" };
    let named = listed.split(',').map(|name| name.trim().strip_prefix(prefix).filter(|name| METHODS.contains(name)));
    let named: Vec<_> = named.collect::<Option<_>>().ok_or_else(|| {
        Error::config(format!("`require_auth` cannot be `{listed}`"))
            .with_hint(format!("list some of {}, or put `!` before each", METHODS.join(", ")))
    })?;
    Ok(METHODS.into_iter().filter(|method| named.contains(method) == prefix.is_empty()).collect())
}

fn liveness(keys: &Keys) -> Result<Liveness> {
    let seconds =
        |name, default: u32| Ok::<_, Error>(Duration::from_secs(keys.number(name)?.unwrap_or(default).into()));
    let keepalive = socket2::TcpKeepalive::new()
        .with_time(seconds("keepalives_idle", 60)?)
        .with_interval(seconds("keepalives_interval", 10)?)
        .with_retries(keys.number("keepalives_count")?.unwrap_or(3));
    Ok(Liveness {
        keepalive: keys.choice("keepalives", &[("1", true), ("0", false)])?.then_some(keepalive),
        user_timeout: keys.number("tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into())),
    })
}

fn tls_of(keys: &Keys, file: &dyn Fn(&str, &str) -> Option<PathBuf>) -> Result<(Want, Tls)> {
    let system = keys.get("sslrootcert") == Some("system");
    let roots = if system { None } else { file("sslrootcert", ".postgresql/root.crt") };
    // As in libpq, a root certificate turns `require` into `verify-ca`, and the system's roots into `verify-full`.
    let required = if roots.is_some() { Verify::Chain } else { Verify::Nothing };
    let modes = [
        ("prefer", (Want::IfOffered, Verify::Nothing)),
        ("disable", (Want::Never, Verify::Nothing)),
        ("allow", (Want::IfOffered, Verify::Nothing)),
        ("no-verify", (Want::Always, Verify::Nothing)),
        ("require", (Want::Always, required)),
        ("verify-ca", (Want::Always, Verify::Chain)),
        ("verify-full", (Want::Always, Verify::ChainAndName)),
    ];
    let accepts = [("", None), ("strict", Some(Verify::ChainAndName)), ("accept_invalid_certs", Some(Verify::Nothing))];
    let insists = keys.get("requiressl").is_some_and(|value| value.starts_with('1'))
        || keys.get("sslnegotiation").is_some_and(|value| value.eq_ignore_ascii_case("direct"));
    let (encryption, verify) = match (keys.choice("sslmode", &modes)?, keys.choice("sslaccept", &accepts)?) {
        _ if system => (Want::Always, Verify::ChainAndName),
        (_, Some(Verify::ChainAndName)) => (Want::Always, Verify::ChainAndName),
        ((encryption, _), Some(_)) => (encryption, Verify::Nothing),
        ((Want::IfOffered, _), None) if insists => (Want::Always, required),
        // Anyone can get some certificate from a public root, so without a named root only the name proves anything.
        ((encryption, Verify::Chain), None) if roots.is_none() => (encryption, Verify::ChainAndName),
        (chosen, None) => chosen,
    };
    if verify != Verify::Nothing && file("sslcrl", ".postgresql/root.crl").is_some() {
        return Err(refusal("~/.postgresql/root.crl"));
    }
    let identifies = keys.choice("sslcertmode", &[("allow", true), ("disable", false)])? && encryption != Want::Never;
    let identity = match (file("sslcert", ".postgresql/postgresql.crt"), file("sslkey", ".postgresql/postgresql.key")) {
        (Some(_), None) if keys.get("sslcert").is_some() => {
            return Err(Error::config("`sslcert` needs `sslkey`")
                .with_hint("if it is the server's authority, as in a Prisma URL, call it `sslrootcert`"));
        }
        (Some(certificate), Some(key)) if identifies => Some((certificate, key)),
        _ => None,
    };
    let least = [("TLSv1.2", true), ("TLSv1", true), ("TLSv1.1", true), ("TLSv1.3", false)];
    let options = TlsOptions {
        verify,
        roots,
        identity,
        allows_1_2: keys.choice("ssl_min_protocol_version", &least)?,
        allows_1_3: keys.choice("ssl_max_protocol_version", &[("TLSv1.3", true), ("TLSv1.2", false)])?,
        sends_name: keys.choice("sslsni", &[("1", true), ("0", false)])?,
    };
    Ok((encryption, Tls::new(&options)?))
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
        assert_eq!(config(r"host=a user = 'o\'b'", &variables).unwrap().target, "postgres://o'b@a:6000/shop");
    }

    #[test]
    fn a_service_comes_between_the_url_and_the_variables() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "\u{feff}[live]\r\nhost=live\r\n\r\n[test]\r\n# c\r\nhost=test\r\nuser=t\r\ndbname=t\r\n",
        )
        .unwrap();
        let variables =
            |service| [("PGSERVICE", service), ("PGSERVICEFILE", file.path().to_str().unwrap()), ("PGHOST", "far")];
        assert_eq!(config("postgres:///shop", &variables("test")).unwrap().target, "postgres://t@test:5432/shop");
        assert!(config("postgres://h/shop", &variables("tset")).err().unwrap().message().contains("PGSERVICE"));
    }

    #[test]
    fn a_variable_is_honoured_or_refused_by_name() {
        let with = |name, value| config("postgres://u@h/d", &[(name, value)]);
        assert!(with("PGTZ", "Asia/Tokyo").unwrap().startup.contains(&("timezone", "Asia/Tokyo".into())));
        assert!(with("PGREQUIRESSL", "1").unwrap().encryption == Want::Always);
        assert_eq!(with("PGREQUIREAUTH", "md5,none").unwrap().methods, ["md5", "none"]);
        assert!(!with("PGREQUIREAUTH", "!password,!md5").unwrap().methods.contains(&"md5"));
        for name in ["PGSSLCRL", "PGSSLCRLDIR", "PGREQUIREPEER"] {
            assert!(with(name, "x").err().unwrap().message().contains(name));
        }
    }

    #[test]
    fn a_misspelt_setting_is_an_error_and_never_a_weaker_mode() {
        for query in ["sslmode=verify_full", "sslmod=require", "port=x", "require_auth=md5,!none", "sslaccept=yes"] {
            let error = config(&format!("postgres://h/d?{query}"), &[]).err().unwrap();
            assert_eq!(error.code(), crate::error::ErrorCode::Config, "{query}");
        }
    }
}
