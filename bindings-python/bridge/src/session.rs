//! A host's handle on a database, or on the agent tools over several.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sandal_adapters::{Audit, Context, Database, Dialect, Guard, Options, Toolkit};
use serde::Deserialize;
use serde_json::json;

use crate::request::{DatabaseRequest, ToolRequest};
use crate::{Checker, Driver, Failure, Indexing, Reply, Result, parse, policy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    audit_file: Option<PathBuf>,
    pool_size: Option<usize>,
    connect_timeout: Option<f64>,
    schema_ttl: Option<f64>,
    context: Option<Context>,
}

impl Settings {
    fn options(self, callback: Option<Audit>) -> Result<Options> {
        let usual = Options::default();
        let time = |name: &str, seconds: Option<f64>, usual| {
            let time = seconds.map_or(Ok(usual), Duration::try_from_secs_f64);
            time.map_err(|_| Failure::config(format!("the {name} must be a time of zero or more")))
        };
        Ok(Options {
            pool_size: self.pool_size.unwrap_or(usual.pool_size),
            connect_timeout: time("connect timeout", self.connect_timeout, usual.connect_timeout)?,
            schema_ttl: time("schema's time to live", self.schema_ttl, usual.schema_ttl)?,
            context: self.context.unwrap_or_default(),
            audit: self.audit_file.map(Audit::file).transpose()?.or(callback),
            ..usual
        })
    }
}

#[derive(Clone)]
enum Target {
    Database(Database),
    Tools(Arc<Toolkit>),
}

/// What answers requests.
pub struct Session {
    target: Target,
    indexing: Indexing,
    process: u32,
    driver: Driver,
}

impl Session {
    /// A database that is not connected yet. `policy` is as for [`Checker::new`], and times in `settings` are seconds.
    pub fn open(url: &str, policy: &str, settings: &str, audit: Option<Audit>, indexing: Indexing) -> Result<Self> {
        let settings: Settings = parse(settings).map_err(|error| Failure::config(format!("bad option: {error}")))?;
        let calls_back = audit.is_some();
        let database = Database::lazy(url, policy::load(policy)?, settings.options(audit)?)?;
        // The other engines' clients have tasks of their own.
        let driver =
            if database.dialect() == Dialect::Postgres && !calls_back { Driver::Callers } else { Driver::Workers };
        Ok(Self::new(Target::Database(database), indexing, driver))
    }

    /// The agent tools over named databases.
    pub fn tools<'a>(named: impl IntoIterator<Item = (String, &'a Self)>, indexing: Indexing) -> Result<Self> {
        let mut driver = Driver::Callers;
        let databases = named.into_iter().map(|(name, session)| {
            driver = driver.min(session.driver);
            Ok((name, session.database()?.clone()))
        });
        let toolkit = Toolkit::new(databases.collect::<Result<Vec<_>>>()?)?;
        Ok(Self::new(Target::Tools(Arc::new(toolkit)), indexing, driver))
    }

    /// The same database for another caller.
    pub fn with_context(&self, context: &str) -> Result<Self> {
        let context = parse(context).map_err(|error| Failure::config(format!("bad context: {error}")))?;
        Ok(Self::new(Target::Database(self.database()?.with_context(context)), self.indexing, self.driver))
    }

    /// A guard with this database's dialect and policy.
    pub fn checker(&self) -> Result<Checker> {
        let database = self.database()?;
        Ok(Checker { guard: Guard::new(database.dialect(), database.policy().clone()), indexing: self.indexing })
    }

    /// A database's `{dialect, target}`, or the definitions of the tools, as JSON.
    pub fn describe(&self) -> String {
        match &self.target {
            Target::Database(database) => json!({"dialect": database.dialect(), "target": database.target()}),
            Target::Tools(toolkit) => json!(toolkit.definitions()),
        }
        .to_string()
    }

    /// The work that answers a request. Even parsing it waits until the work runs, off the host's thread.
    pub fn perform(&self, request: String) -> Result<impl Future<Output = Result<Reply>> + Send + use<>> {
        let (target, indexing) = (self.target()?.clone(), self.indexing);
        Ok(async move {
            match target {
                Target::Database(database) => {
                    parse::<DatabaseRequest>(&request).map_err(Failure::argument)?.perform(&database, indexing).await
                }
                Target::Tools(toolkit) => {
                    let request: ToolRequest = parse(&request).map_err(Failure::argument)?;
                    Ok(Box::pin(request.perform(&toolkit, indexing)).await)
                }
            }
        })
    }

    /// Whether it came through `fork`, so that its sockets are the parent's.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// The quickest driver that is safe for a blocking call.
    pub fn driver(&self) -> Driver {
        self.driver
    }

    fn new(target: Target, indexing: Indexing, driver: Driver) -> Self {
        Self { target, indexing, driver, process: std::process::id() }
    }

    fn target(&self) -> Result<&Target> {
        match self.is_inherited() {
            true => Err(Failure::config("this connection was opened before `fork`; connect again in the child")),
            false => Ok(&self.target),
        }
    }

    fn database(&self) -> Result<&Database> {
        match self.target()? {
            Target::Database(database) => Ok(database),
            Target::Tools(_) => Err(Failure::argument("expected a connection")),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Closing the sockets here would end the parent's sessions.
        if self.is_inherited() {
            std::mem::forget(self.target.clone());
        }
    }
}

/// The statement that creates the table of idempotency keys.
pub fn idempotency_table(dialect: &str) -> Result<String> {
    dialect.parse().map(sandal_adapters::idempotency_table).map_err(Failure::config)
}
