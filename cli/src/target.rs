//! Which database a command works on, and the connection to it.

use std::path::Path;

use sandal_adapters::{Audit, Context, Database, Dialect, Ledger, Options, Policy, dialect_of, without_password};

use crate::args::{Shared, Target};
use crate::environment::{self, Environment};
use crate::failure::{Failure, Result};
use crate::store::config::Config;
use crate::wait::Waiter;

/// The URL itself, or for `env:NAME` that variable's value, which keeps a password off the command line.
pub fn expand(url: &str) -> Result<String> {
    let Some(name) = url.strip_prefix("env:") else { return Ok(url.trim().to_owned()) };
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Failure::usage("what follows `env:` is not the name of a variable")
            .hint("write `env:NAME` without a `$`, or the URL without `env:`"));
    }
    environment::variable(name).ok_or_else(|| Failure::usage(format_args!("the variable `{name}` is not set")))
}

/// The URL from the command line, then the environment, then the config file.
pub fn configured(flag: Option<&str>, environment: &Environment, config: &Config) -> Result<Option<String>> {
    let stored = || config.db_url.clone().filter(|url| !url.trim().is_empty());
    Ok(flag.map(expand).transpose()?.or_else(|| environment.database_url()).or_else(stored))
}

pub fn missing() -> Failure {
    Failure::usage("no database given").hint("pass a URL or a SQLite file, set `DATABASE_URL`, or try `sandal-db demo`")
}

impl Target {
    /// As [`configured`], but the files are read only if they are needed.
    pub fn resolve(&self) -> Result<String> {
        match &self.url {
            Some(url) => expand(url),
            None => configured(None, &Environment::load()?, &Config::load()?)?.ok_or_else(missing),
        }
    }
}

/// The URL in a form that means the same from anywhere. A relative SQLite path starts at `folder`.
pub fn portable(url: &str, folder: &Path) -> String {
    let scheme = ["jdbc:sqlite:", "sqlite3:", "sqlite:", "file:"].into_iter().find(|scheme| url.starts_with(scheme));
    let path = url.get(scheme.map_or(0, str::len)..).unwrap_or(url);
    let is_a_file = dialect_of(url).is_ok_and(|dialect| dialect == Dialect::Sqlite);
    if !is_a_file || path.starts_with([':', '/', '~']) || path.contains("://") {
        return url.to_owned();
    }
    // Only a URL has options and escapes.
    let scheme = if path.contains(['?', '%']) { scheme.unwrap_or("") } else { "" };
    std::path::absolute(folder.join(path)).map_or_else(|_| url.to_owned(), |path| format!("{scheme}{}", path.display()))
}

/// Whether two URLs differ at most in their passwords.
pub fn same(a: &str, b: &str) -> bool {
    without_password(a) == without_password(b)
}

/// The person at the keyboard, for the audit log.
pub fn user() -> String {
    ["USER", "USERNAME"].into_iter().find_map(environment::variable).unwrap_or_else(|| "local user".to_owned())
}

/// The options of a person's command. `command` names it in the audit log.
pub fn options(shared: &Shared, command: &str) -> Result<Options> {
    let mut options = tool_options(shared, command)?;
    options.context.requester.get_or_insert_with(user);
    Ok(options)
}

/// A domain tool may bind the requester, so for one it is only ever what a flag says.
pub fn tool_options(shared: &Shared, command: &str) -> Result<Options> {
    let context = Context {
        requester: shared.requester.clone(),
        tenant: shared.tenant.clone(),
        unmasked: shared.unmasked,
        tool: Some(command.to_owned()),
        ..Context::default()
    };
    let ledger = match &shared.ledger {
        Some(place) => Ledger::at(&expand(place)?)?,
        None => Ledger::default_file(),
    };
    Ok(Options {
        ledger: Some(ledger),
        audit: shared.audit.as_ref().map(Audit::file).transpose()?,
        context,
        ..Options::default()
    })
}

/// Does the work, which connects, and closes, which waits for a cancelled query to stop on the server.
pub fn using<T>(
    url: &str,
    policy: Policy,
    options: Options,
    work: impl FnOnce(&Database, &Waiter) -> Result<T>,
) -> Result<T> {
    let waiter = Waiter::single_threaded()?;
    let database = waiter.quietly(async { Database::lazy(url, policy, options) })??;
    let done = work(&database, &waiter);
    waiter.finish(database.close());
    done
}
