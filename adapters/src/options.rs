//! What the host decides once for a database.

use std::time::Duration;

use crate::audit::Audit;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::ledger::Ledger;

/// Tokens of guessable values would let a shorter key be searched for.
const LEAST_KEY_BYTES: usize = 16;

/// How a [`Database`](crate::Database) connects and records.
#[derive(Debug, Clone)]
pub struct Options {
    /// Where audit records go. The default is nowhere.
    pub audit: Option<Audit>,
    /// The most connections open at once. The default is 10.
    pub pool_size: usize,
    /// How long opening a connection may take, unless the URL says. The default is 10 seconds.
    pub connect_timeout: Duration,
    /// How long the schema and the catalog are cached. The default is a minute.
    pub schema_ttl: Duration,
    /// The context of calls that are given no other.
    pub context: Context,
    /// The secret behind tokens and sealed undo data. The default is `SANDAL_KEY`, if that is set.
    pub key: Option<Key>,
    /// Where writes are recorded, parked and kept for undo. The default is this process's memory.
    pub ledger: Option<Ledger>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            audit: None,
            pool_size: 10,
            connect_timeout: Duration::from_secs(10),
            schema_ttl: Duration::from_secs(60),
            context: Context::default(),
            key: None,
            ledger: None,
        }
    }
}

impl Options {
    pub(crate) fn key_or_variable(&self) -> Result<Option<Key>> {
        let variable = || std::env::var_os("SANDAL_KEY").filter(|key| !key.is_empty());
        match self.key.clone().or_else(|| Some(Key(variable()?.as_encoded_bytes().into()))) {
            Some(key) if key.bytes().len() < LEAST_KEY_BYTES => Err(Error::config(format!(
                "`SANDAL_KEY`, or the option `key`, needs at least {LEAST_KEY_BYTES} characters"
            ))
            .with_hint("make one with `openssl rand -hex 32`")),
            key => Ok(key),
        }
    }
}
