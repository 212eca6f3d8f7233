//! A guarded database: the engine, the guard that stands before it, and who is calling.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use sandal_core::{Decision, Dialect, Guard, Inputs, Placeholders, Policy, Verdict};

use crate::audit::{Entry, Origin};
use crate::catalog::Knowledge;
use crate::engine::{self, Engine, Settings};
use crate::{Audit, Context, Error, ErrorCode, Options, Result, Value, dialect_of};

/// Connects to a database, with the default [`Options`].
///
/// `url` starts with `postgres://`, `mysql://`, `mongodb://` or `mongodb+srv://`, or is the path of a SQLite file.
///
/// # Errors
///
/// If the URL or the policy is bad, or the database cannot be reached.
pub async fn connect(url: &str, policy: Policy) -> Result<Database> {
    connect_with(url, policy, Options::default()).await
}

/// The same as [`connect`], with options.
///
/// # Errors
///
/// If the URL, the policy or an option is bad, or the database cannot be reached.
pub async fn connect_with(url: &str, policy: Policy, options: Options) -> Result<Database> {
    let database = Database::lazy(url, policy, options)?;
    database.guard().await?;
    Ok(database)
}

/// A database behind a guard. Clones share one pool, and any thread of any Tokio runtime may use them.
///
/// Dropping the future of a call cancels its work on the server.
#[derive(Clone)]
pub struct Database {
    pub(crate) shared: Arc<Shared>,
    pub(crate) context: Arc<Context>,
}

pub(crate) struct Shared {
    pub engine: Box<dyn Engine>,
    /// The guard before it knows the catalog.
    pub guard: Guard,
    pub knowledge: Knowledge,
    pub audit: Option<Audit>,
}

impl Database {
    /// A database that connects on first use, so that a server can start while its database is down.
    ///
    /// # Errors
    ///
    /// If the URL, the policy or an option is bad.
    pub fn lazy(url: &str, policy: Policy, options: Options) -> Result<Self> {
        if !(1..=10_000).contains(&options.pool_size) {
            return Err(Error::config("`pool_size` must be between 1 and 10000"));
        }
        policy.validate().map_err(|error| Error::config(error.to_string()))?;
        let dialect = dialect_of(url)?;
        let engine = engine::open(dialect, url.trim(), Settings::new(&policy, &options))?;
        // The other styles are for applications that bring their own driver.
        let guard = Guard::new(dialect, Policy { placeholders: Placeholders::Native, ..policy });
        guard.validate_tools().map_err(|error| Error::config(error.to_string()))?;
        let shared = Shared { engine, guard, knowledge: Knowledge::new(options.schema_ttl), audit: options.audit };
        Ok(Self { shared: Arc::new(shared), context: Arc::new(options.context) })
    }

    /// The same database for another caller. Whatever `context` leaves unset stays as it is here.
    #[must_use]
    pub fn with_context(&self, context: Context) -> Self {
        Self { shared: Arc::clone(&self.shared), context: Arc::new(context.over(&self.context)) }
    }

    /// Its dialect.
    pub fn dialect(&self) -> Dialect {
        self.shared.guard.dialect()
    }

    /// Its policy.
    pub fn policy(&self) -> &Policy {
        self.shared.guard.policy()
    }

    /// Its URL or path, with no password or parameters.
    pub fn target(&self) -> &str {
        self.shared.engine.target()
    }

    /// The verdict on a query, from a guard that knows this database's functions and views. Nothing runs.
    ///
    /// # Errors
    ///
    /// If the catalog cannot be read. A refusal is a verdict, and no error.
    pub async fn check(&self, query: &str) -> Result<Verdict> {
        let inputs = Inputs { now: Some(SystemTime::now()), params: None };
        self.judge(|guard| Ok(guard.check_with(query, inputs)), |verdict| verdict).await
    }

    /// Waits for running calls and for cancellations to reach the server, then closes every connection.
    pub async fn close(&self) {
        self.shared.engine.close().await;
    }

    pub(crate) fn engine(&self) -> &dyn Engine {
        self.shared.engine.as_ref()
    }

    /// The verdict on an operation that is about to run. One that cannot be judged is audited here.
    pub(crate) async fn verdict(
        &self,
        operation: &'static str,
        query: &str,
        params: &[Value],
        now: SystemTime,
    ) -> Result<Verdict> {
        let check = |guard: &Guard| match self.dialect() {
            Dialect::Mongodb => {
                let params = params.iter().map(Value::to_bson).collect::<Result<Vec<_>>>()?;
                Ok(guard.check_with(query, Inputs { now: Some(now), params: Some(&params) }))
            }
            _ => Ok(guard.check(query)),
        };
        match self.judge(check, |verdict| verdict).await {
            Ok(verdict) => Ok(verdict),
            Err(error) => Entry::new(self, operation, Some(&self.shared.guard.check(query))).finish(Err(error)),
        }
    }

    /// Refuses what the guard blocks, and a context that this engine would ignore.
    pub(crate) fn admit(&self, verdict: &Verdict) -> Result<()> {
        if verdict.decision == Decision::Block {
            let error = |message: &str| Error::new(ErrorCode::Blocked, format!("blocked: {message}"));
            return Err(match verdict.findings.first() {
                Some(finding) => error(&finding.message).with_hint(&*finding.hint),
                None => error("the policy does not allow it"),
            });
        }
        if self.dialect() != Dialect::Postgres && (self.context.role.is_some() || !self.context.settings.is_empty()) {
            return Err(Error::config(format!("{} cannot apply a context's `role` or `settings`", self.dialect())));
        }
        Ok(())
    }

    /// Stands for the parts of the context that decide which rows a statement sees.
    pub(crate) fn scope(&self) -> String {
        crate::digest(&(&self.context.tenant, &self.context.role, &self.context.settings))
    }
}

impl<'a> From<&'a Database> for Origin<'a> {
    fn from(database: &'a Database) -> Self {
        Self { audit: database.shared.audit.as_ref(), context: &database.context, target: database.target() }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("target", &self.target()).finish_non_exhaustive()
    }
}
