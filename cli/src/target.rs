//! Which database a command works on, and the connection to it.

use std::path::Path;

use sandal_adapters::{Audit, Context, Database, Dialect, Options, Policy, dialect_of, without_password};

use crate::args::{Caller, Shared, Target};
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
    let path = url.strip_prefix("sqlite:").unwrap_or(url);
    let is_relative_file =
        dialect_of(url).is_ok_and(|dialect| dialect == Dialect::Sqlite) && !path.starts_with([':', '/']);
    let absolute = is_relative_file.then(|| std::path::absolute(folder.join(path)).ok()).flatten();
    absolute.map_or_else(|| url.to_owned(), |path| path.display().to_string())
}

/// Whether two URLs differ at most in their passwords.
pub fn same(a: &str, b: &str) -> bool {
    without_password(a) == without_password(b)
}

/// The person at the keyboard, for the audit log.
pub fn user() -> String {
    ["USER", "USERNAME"].into_iter().find_map(environment::variable).unwrap_or_else(|| "local user".to_owned())
}

impl Caller {
    /// A domain tool may bind the requester, so here it is only ever what a flag says.
    pub fn options(&self, shared: &Shared, command: &str) -> Result<Options> {
        let mut options = options(shared, command)?;
        (options.context.requester, options.context.tenant) = (self.requester.clone(), self.tenant.clone());
        Ok(options)
    }
}

/// `command` names the caller in the audit log.
pub fn options(shared: &Shared, command: &str) -> Result<Options> {
    let context = Context { requester: Some(user()), tool: Some(command.to_owned()), ..Context::default() };
    Ok(Options { audit: shared.audit.as_ref().map(Audit::file).transpose()?, context, ..Options::default() })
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
