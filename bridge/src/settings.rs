//! The options of `connect`, other than the policy.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use sandal_adapters::{Audit, Context, Key, Ledger, Options};
use serde::Deserialize;

use crate::{Failure, Result, Sink};

/// Times are in seconds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub audit_file: Option<PathBuf>,
    pool_size: Option<usize>,
    connect_timeout: Option<f64>,
    schema_ttl: Option<f64>,
    context: Option<Context>,
    key: Option<String>,
    /// The path of a SQLite file, or a PostgreSQL URL.
    ledger: Option<String>,
    pub sqlite_process: Launcher,
}

/// How to start a process of the host's language that calls [`serve_sqlite`](crate::serve_sqlite).
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Launcher {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Variables to set over the host's own.
    pub environment: BTreeMap<String, String>,
}

impl Settings {
    pub fn parse(json: &str) -> Result<Self> {
        crate::parse(json).map_err(|error| Failure::config(format!("bad option: {error}")))
    }

    pub fn options(self, sink: Option<Sink>) -> Result<Options> {
        let usual = Options::default();
        let time = |name: &str, seconds: Option<f64>, usual| {
            let time = seconds.map_or(Ok(usual), Duration::try_from_secs_f64);
            time.map_err(|_| Failure::config(format!("the {name} must be a time of zero or more")))
        };
        Ok(Options {
            pool_size: self.pool_size.unwrap_or(usual.pool_size),
            connect_timeout: time("connect timeout", self.connect_timeout, usual.connect_timeout)?,
            schema_ttl: time("schema's time to live", self.schema_ttl, usual.schema_ttl)?,
            context: self.context.unwrap_or(usual.context),
            key: self.key.map(Key::from),
            ledger: self.ledger.as_deref().map(Ledger::at).transpose()?,
            audit: self.audit_file.map(Audit::file).transpose()?.or(sink.map(Sink::into_audit)),
        })
    }
}
