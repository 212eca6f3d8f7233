//! The settings of a connection: from the URL, then its service file, then the `PG*` variables.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::url::{Parts, is_pool_option, same_name};

/// Reads an environment variable.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each setting that we honour, and the variable that stands in for it.
const HONOURED: [(&str, &str); 39] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslsni", "PGSSLSNI"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("require_auth", "PGREQUIREAUTH"),
    ("gssencmode", "PGGSSENCMODE"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("timezone", "PGTZ"),
    ("datestyle", "PGDATESTYLE"),
    ("geqo", "PGGEQO"),
    ("search_path", ""),
    ("statement_timeout", ""),
    ("pgbouncer", ""),
    ("sslaccept", ""),
];

/// Those that bear on safety and that we cannot honour, with their variables.
const REFUSED: [(&str, &str); 8] = [
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("requirepeer", "PGREQUIREPEER"),
    ("sslpassword", ""),
    ("sslidentity", ""),
    ("replication", ""),
    ("oauth_issuer", ""),
    ("oauth_client_id", ""),
];

/// Those that only tune another client. Our text is always UTF-8.
const IGNORED: [&str; 19] = [
    "client_encoding",
    "sslcompression",
    "krbsrvname",
    "gsslib",
    "gssdelegation",
    "min_protocol_version",
    "max_protocol_version",
    "supa",
    "workaround",
    "uselibpqcompat",
    "advisory_locks",
    "min_messages",
    "loginTimeout",
    "prepareThreshold",
    "preferQueryMode",
    "reWriteBatchedInserts",
    "defaultRowFetchSize",
    "stringtype",
    "default_query_exec_mode",
];

/// It has no `Debug`, since it holds the password.
pub(super) struct Keys {
    values: HashMap<&'static str, String>,
    /// The password came with the host, and so was meant for it.
    pub is_password_in_url: bool,
}

impl Keys {
    pub fn read(url: &str, variable: Variables<'_>) -> Result<Self> {
        let parts = Parts::parse(url)?;
        let mut keys = Self { values: HashMap::new(), is_password_in_url: false };
        let list = |items: Vec<String>| items.iter().any(|item| !item.is_empty()).then(|| items.join(","));
        let ports = parts.hosts.iter().map(|(_, port)| port.map_or_else(String::new, |port| port.to_string()));
        let given = [
            ("host", list(parts.hosts.iter().map(|(name, _)| name.clone()).collect())),
            ("port", list(ports.collect())),
            ("user", parts.user.clone()),
            ("password", parts.password.clone()),
            ("dbname", parts.database.clone()),
        ];
        keys.values.extend(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        for (name, value) in &parts.parameters {
            if !keys.take(name, value, &parts)? {
                return Err(parts.unknown_parameter(name, &HONOURED.map(|(name, _)| name)));
            }
        }
        keys.is_password_in_url = keys.values.contains_key("password");
        if let Some(service) = keys.get("service").map(str::to_owned).or_else(|| variable("PGSERVICE")) {
            keys.fill_from_service(&service, variable, &parts)?;
        }
        for (name, key) in HONOURED.into_iter().filter(|(_, key)| !key.is_empty()) {
            if let Some(value) = variable(key) {
                keys.values.entry(name).or_insert(value);
            }
        }
        if let Some((_, key)) = REFUSED.iter().find(|(_, key)| !key.is_empty() && variable(key).is_some()) {
            return Err(refusal(key));
        }
        keys.values.retain(|_, value| !value.is_empty());
        Ok(keys)
    }

    /// Takes one parameter under libpq's name for it, and says whether it is known.
    fn take(&mut self, name: &str, value: &str, parts: &Parts) -> Result<bool> {
        let is = |other: &str| same_name(name, other);
        let is_on = !["false", "0"].contains(&value);
        let (name, value) = match value {
            _ if is("schema") => ("search_path", sandal_core::Dialect::Postgres.quote(value)),
            _ if is("currentSchema") || is("schema_search_path") => ("search_path", value.into()),
            _ if is("database") => ("dbname", value.into()),
            _ if is("tcpKeepAlive") => return Ok(true),
            "primary" | "master" if is("targetServerType") => ("target_session_attrs", "primary".into()),
            "secondary" | "slave" if is("targetServerType") => ("target_session_attrs", "standby".into()),
            "preferSecondary" if is("targetServerType") => ("target_session_attrs", "prefer-standby".into()),
            _ if is("targetServerType") => ("target_session_attrs", value.into()),
            "org.postgresql.ssl.NonValidatingFactory" if is("sslfactory") => {
                ("sslaccept", "accept_invalid_certs".into())
            }
            _ if is("sslfactory") => return Err(refusal(name)),
            // An `sslmode` says more, wherever it stands.
            _ if is("ssl") && parts.parameters.iter().any(|(other, _)| same_name(other, "sslmode")) => return Ok(true),
            "true" if is("ssl") && parts.is_jdbc => ("sslmode", "verify-full".into()),
            "true" | "1" if is("ssl") => ("sslmode", "require".into()),
            _ if is("ssl") => ("sslmode", if is_on { value } else { "disable" }.into()),
            _ => match HONOURED.iter().find(|(known, _)| is(known)) {
                Some((known, _)) => (*known, value.into()),
                None if REFUSED.iter().any(|(refused, _)| is(refused)) => return Err(refusal(name)),
                None => return Ok(is_pool_option(name) || IGNORED.into_iter().any(is)),
            },
        };
        self.values.insert(name, value);
        Ok(true)
    }

    fn fill_from_service(&mut self, service: &str, variable: Variables<'_>, parts: &Parts) -> Result<()> {
        let in_folder = |key: &str, file: &str| Some(PathBuf::from(variable(key)?).join(file));
        let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_folder("HOME", ".pg_service.conf"));
        let texts =
            own.into_iter().chain(in_folder("PGSYSCONFDIR", "pg_service.conf")).flat_map(std::fs::read_to_string);
        let heading = format!("[{service}]");
        for text in texts {
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
            if !lines.any(|line| line == heading) {
                continue;
            }
            let mut own = Self { values: HashMap::new(), is_password_in_url: false };
            for line in lines.take_while(|line| !line.starts_with('[')) {
                let (name, value) = line.split_once('=').unwrap_or(("", ""));
                if !own.take(name.trim(), value.trim(), parts)? {
                    return Err(Error::config(format!("the service `{service}` has the unknown setting `{name}`")));
                }
            }
            self.values = own.values.into_iter().chain(std::mem::take(&mut self.values)).collect();
            return Ok(());
        }
        Err(Error::config(format!("no service file has `{service}`, which `PGSERVICE` or the URL names"))
            .with_hint("define it in ~/.pg_service.conf, or in the file that PGSERVICEFILE names"))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The meaning of a setting with fixed choices, of which the first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let value = self.get(name);
        let chosen = choices.iter().find(|(choice, _)| value.is_none_or(|value| value.eq_ignore_ascii_case(choice)));
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
            Error::config(format!("`{name}` cannot be `{}`", value.unwrap_or("")))
                .with_hint(format!("use one of {}", names.join(", ")))
        })
    }

    /// A number, where zero stands for the default.
    pub fn number(&self, name: &str) -> Result<Option<u32>> {
        let parsed = self.get(name).map(|text| text.trim().parse()).transpose();
        Ok(parsed.map_err(|_| Error::config(format!("`{name}` is not a number")))?.filter(|number| *number > 0))
    }

    /// The entry of a comma-separated setting for host `index`. A single entry serves every host.
    pub fn for_host(&self, name: &str, index: usize) -> Option<&str> {
        let list = self.get(name)?;
        if list.contains(',') { list.split(',').nth(index).filter(|entry| !entry.is_empty()) } else { Some(list) }
    }
}

pub(super) fn refusal(name: &str) -> Error {
    Error::config(format!("`{name}` is not supported, and it bears on safety, so it is not ignored"))
        .with_hint("remove it, if the connection is safe without it")
}
