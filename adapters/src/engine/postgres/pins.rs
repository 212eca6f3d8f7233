//! The settings that every statement runs under.
//!
//! A session that is ours alone is given them once. Behind a pooler each transaction sets them for itself, since the
//! session may be left by another client, and is handed on to one.

use std::time::Duration;

use sandal_core::Dialect;

use super::batch::Batch;
use super::config::Config;
use super::wire::Wire;
use crate::context::Context;
use crate::engine::{Mode, Settings};
use crate::error::{Error, ErrorCode, Result};
use crate::rows::Caps;
use crate::value::Value;

/// The server must read the text as the guard did, and print values as the decoder expects.
const FIXED: [(&str, &str); 4] =
    [("standard_conforming_strings", "on"), ("datestyle", "ISO"), ("bytea_output", "hex"), ("extra_float_digits", "1")];

/// Those that we set from the policy, unless the administrator has made them stricter.
const TIMEOUTS: [&str; 3] = ["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"];

/// The other settings that a context cannot change.
const RESERVED: [&str; 5] =
    ["client_encoding", "search_path", "transaction_read_only", "role", "session_authorization"];

/// What the first connection found out about the server.
pub(super) struct Pins {
    /// Its `server_version_num`.
    pub version: u64,
    /// It has read-only transactions, as not every server that speaks the protocol does.
    pub has_read_lock: bool,
    /// As SQL.
    pub search_path: String,
    client_encoding: &'static str,
    /// The administrator's value of each of [`TIMEOUTS`], if there is one.
    ceilings: [Option<Duration>; 3],
}

impl Pins {
    pub async fn discover(wire: &mut Wire, config: &Config, settings: &Settings) -> Result<Self> {
        wire.batch.run("BEGIN READ ONLY", &[])?;
        // The defaults are the login's own, whatever another client of a pooler has set since.
        for name in TIMEOUTS.into_iter().chain(["search_path"]) {
            wire.batch.run(&format!("SET LOCAL {name} TO DEFAULT"), &[])?;
        }
        let names = ["server_version_num", "server_encoding", "transaction_read_only", "search_path"];
        let values = names.into_iter().chain(TIMEOUTS).map(|name| format!("pg_catalog.current_setting('{name}')"));
        wire.batch.fetch(&format!("SELECT {}", values.collect::<Vec<_>>().join(", ")), &[])?;
        wire.batch.run("ROLLBACK", &[])?;
        let rows = wire.exchange(Caps::NONE).await?.rows.finish();
        let row =
            rows.get(0).ok_or_else(|| Error::new(ErrorCode::Connection, "the server did not tell its settings"))?;
        let schemas = match (&settings.schemas, &config.search_path) {
            (Some(open), Some(named)) => {
                // The URL's schemas come first, as far as they are open.
                let first = split_path(named).into_iter().filter(|schema| open.contains(schema));
                first.chain(open.iter().cloned()).collect()
            }
            (Some(open), None) => open.clone(),
            (None, named) => split_path(named.as_deref().unwrap_or(row.text(3))),
        };
        // Left unnamed, `pg_catalog` comes first without becoming the schema that new tables go to.
        let kept = schemas.iter().filter(|schema| !["pg_catalog", "pg_temp", ""].contains(&schema.as_str()));
        let quoted: Vec<_> = kept.map(|schema| Dialect::Postgres.quote(schema)).chain(["pg_temp".into()]).collect();
        Ok(Self {
            version: row.text(0).parse().unwrap_or(0),
            // Such a database holds any bytes, and would refuse to send those that are not UTF-8.
            client_encoding: if row.text(1) == "SQL_ASCII" { "SQL_ASCII" } else { "UTF8" },
            has_read_lock: row.text(2) == "on",
            search_path: quoted.join(","),
            ceilings: [4, 5, 6].map(|column| humantime::parse_duration(row.text(column)).ok().filter(|t| !t.is_zero())),
        })
    }

    /// The value of each setting.
    pub fn values(&self, settings: &Settings, mode: Mode) -> Vec<(&'static str, String)> {
        let ours = [settings.timeout_of(mode), settings.lock_timeout, settings.silence_limit()];
        let times =
            ours.into_iter().zip(self.ceilings).map(|(ours, ceiling)| ceiling.map_or(ours, |most| most.min(ours)));
        let times = TIMEOUTS.into_iter().zip(times.map(|time| time.as_millis().to_string()));
        let fixed = [("client_encoding", self.client_encoding)].into_iter().chain(FIXED);
        let fixed = fixed.map(|(name, value)| (name, value.to_owned()));
        fixed.chain(times).chain([("search_path", self.search_path.clone())]).collect()
    }

    /// Adds the statements that set them. `command` is `SET` or `SET LOCAL`.
    pub fn set(&self, batch: &mut Batch, command: &str, settings: &Settings, mode: Mode) -> Result<()> {
        self.values(settings, mode).into_iter().try_for_each(|(name, value)| {
            let quote = if name == "search_path" { "" } else { "'" };
            batch.run(&format!("{command} {name} = {quote}{value}{quote}"), &[])
        })
    }
}

/// The schemas of a search path, which need quotes only for a comma, a space or a capital: `$user, tenant-1, "App"`.
fn split_path(path: &str) -> Vec<String> {
    let (mut schemas, mut schema, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut chars = path.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if is_quoted && chars.next_if_eq(&'"').is_some() => schema.push(c),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => schema.push(c),
            ',' => schemas.push(std::mem::take(&mut schema)),
            _ if c.is_ascii_whitespace() => {}
            _ => schema.push(c.to_ascii_lowercase()),
        }
    }
    schemas.push(schema);
    schemas
}

/// Takes the context's settings, and then its role, which may not be allowed to change them.
pub(super) fn apply_context(batch: &mut Batch, context: &Context, local: bool) -> Result<()> {
    if context.settings.is_empty() && context.role.is_none() {
        return Ok(());
    }
    let ours = || RESERVED.into_iter().chain(TIMEOUTS).chain(FIXED.map(|(name, _)| name));
    if let Some(name) = context.settings.keys().find(|name| ours().any(|ours| ours.eq_ignore_ascii_case(name))) {
        return Err(Error::config(format!("a context cannot set `{name}`"))
            .with_hint("use the policy, or the context's `role`"));
    }
    // The server takes this name for "no role", which would leave the login's own power.
    if context.role.as_deref().is_some_and(|role| role == "none" || role.is_empty()) {
        return Err(Error::config("a context's `role` must name a role"));
    }
    let settings = context.settings.iter().map(|(name, value)| [name.as_str(), value]);
    let role = context.role.iter().map(|role| ["role", role]);
    let params: Vec<Value> = settings.chain(role).flatten().map(Value::from).collect();
    let calls = (1..params.len()).step_by(2).map(|at| format!("pg_catalog.set_config(${at}, ${}, {local})", at + 1));
    batch.run(&format!("SELECT {}", calls.collect::<Vec<_>>().join(", ")), &params)
}
