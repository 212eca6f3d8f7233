//! The server's file.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use sandal_adapters::{Error, ErrorCode, Policy, Result, has_password};
use serde::Deserialize;
use toml::Spanned;

/// What the program that starts the server knows: its environment, and how its files are found and read.
pub trait Host {
    /// An environment variable, unless it is blank.
    fn variable(&self, name: &str) -> Option<String>;

    /// Where a path of the server's file leads.
    fn path(&self, path: &Path) -> PathBuf;

    /// A database URL in which a relative SQLite path has been resolved in the same way.
    fn url(&self, url: &str) -> String;

    /// The policy in a file, or the one for a connection that names none.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is no policy.
    fn policy(&self, file: Option<&Path>) -> Result<Policy>;
}

/// The TOML file that `sandal-db serve` takes. The manual's page on the server describes each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_listen")]
    pub(crate) listen: SocketAddr,
    pub(crate) url: Option<String>,
    pub(crate) tls: Option<Tls>,
    #[serde(default)]
    pub(crate) behind_tls_proxy: bool,
    /// The ledger: a SQLite file, a PostgreSQL URL or `env:NAME`.
    pub ledger: Option<String>,
    /// The audit log.
    pub audit: Option<PathBuf>,
    pub(crate) webhook: Option<String>,
    pub(crate) log: Option<String>,
    #[serde(default)]
    pub(crate) limits: Limits,
    #[serde(default)]
    pub(crate) connections: BTreeMap<String, Connection>,
    #[serde(default)]
    pub(crate) users: BTreeMap<String, Member>,
    #[serde(default)]
    pub(crate) groups: BTreeMap<Spanned<String>, Member>,
    pub(crate) oidc: Option<Oidc>,
}

fn default_listen() -> SocketAddr {
    ([127, 0, 0, 1], 8321).into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Each but `body_bytes` is for one caller.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub body_bytes: usize,
    pub calls_in_flight: u32,
    pub calls_per_minute: u32,
    pub pending_writes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { body_bytes: 2 << 20, calls_in_flight: 8, calls_per_minute: 1200, pending_writes: 50 }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Connection {
    pub url: String,
    pub policy: Option<PathBuf>,
    pub pool_size: Option<usize>,
}

/// A user or a group. Only a user has a token, a tenant or a group.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Member {
    pub token: Option<String>,
    pub tenant: Option<Tenant>,
    pub group: Option<String>,
    #[serde(default)]
    pub approves: bool,
    #[serde(default)]
    pub unmasked: bool,
    pub connections: Option<Vec<String>>,
    pub policy: Option<PolicyFiles>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "text or a whole number")]
pub(crate) enum Tenant {
    Text(String),
    Number(i64),
}

impl Tenant {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a file, or a table with a file for each connection")]
pub(crate) enum PolicyFiles {
    ForAll(PathBuf),
    ByConnection(BTreeMap<String, PathBuf>),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Oidc {
    pub issuer: String,
    pub audience: String,
    pub name_claim: Option<String>,
    pub tenant_claim: Option<String>,
    pub groups_claim: Option<String>,
    pub approvers: Option<ClaimTest>,
    pub unmasked: Option<ClaimTest>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scopes: Option<Vec<String>>,
}

/// Holds when the claim is this value, or a list that has it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClaimTest {
    pub claim: String,
    pub value: serde_json::Value,
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Config, message)
}

/// The value of a setting that must be `env:NAME`, so that no secret stands in the file.
pub(crate) fn secret(host: &dyn Host, setting: &str, reference: &str) -> Result<String> {
    let is_a_name = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let name = reference.trim().strip_prefix("env:").filter(is_a_name).ok_or_else(|| {
        invalid(format!("`{setting}` holds a secret")).with_hint("keep it in a variable, and write `env:NAME`")
    })?;
    host.variable(name).ok_or_else(|| invalid(format!("`{setting}` names the variable `{name}`, which is not set")))
}

/// A database URL, which may stand in the file only if it has no password.
pub(crate) fn database_url(host: &dyn Host, setting: &str, url: &str) -> Result<String> {
    if url.trim().starts_with("env:") || has_password(url) {
        return Ok(host.url(&secret(host, setting, url)?));
    }
    Ok(host.url(url.trim()))
}
