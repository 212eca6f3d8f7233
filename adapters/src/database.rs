//! A guarded database: the engine, the guard that stands before it, and who is calling.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use sandal_core::{Decision, Dialect, Guard, Mode, Placeholders, Plan, Policy, Verdict};

use crate::audit::Origin;
use crate::documents::Concealer;
use crate::engine::{self, Engine, OpenStreams, Settings};
use crate::knowledge::Knowledge;
use crate::ledger::Ledger;
use crate::masks::{Masker, holds_a_mask};
use crate::{Audit, Context, Error, ErrorCode, Key, Options, Result, Rows, Schema, Value, dialect_of};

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
    database.inquire().known().await?;
    Ok(database)
}

/// A database behind a guard. Clones share one pool, and any thread of any Tokio runtime may use them.
///
/// Dropping the future of a call cancels its work on the server.
#[derive(Clone)]
pub struct Database {
    pub(crate) shared: Arc<Shared>,
    pub(crate) context: Arc<Context>,
    /// The context as it was before it had a tenant. Another tenant's starts from this one.
    untenanted: Arc<Context>,
}

pub(crate) struct Shared {
    pub engine: Arc<dyn Engine>,
    /// The guard before it knows the catalog.
    pub guard: Guard,
    pub knowledge: Knowledge,
    pub schema: Mutex<Option<(String, Instant, Arc<Schema>)>>,
    pub audit: Option<Audit>,
    pub key: Option<Key>,
    pub options: Options,
    pub streams: Arc<OpenStreams>,
    pub ledger: Ledger,
    pub masker: Arc<Masker>,
    /// It may hold a password.
    url: String,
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
        let (dialect, key) = (dialect_of(url)?, options.key_or_variable()?);
        let guard = guard_of(url, policy)?;
        let engine = engine::open(dialect, url.trim(), settings(guard.policy(), &options))?;
        let context = options.context.clone();
        let untenanted = match context.tenant {
            // The role stays, since without it a call would have the login's own power.
            Some(_) => Context { role: context.role.clone(), ..Context::default() },
            None => context.clone(),
        };
        let shared = Shared {
            engine: engine.into(),
            knowledge: Knowledge::new(guard.clone(), options.schema_ttl),
            guard,
            schema: Mutex::default(),
            audit: options.audit.clone(),
            ledger: options.ledger.clone().unwrap_or_else(Ledger::in_memory),
            masker: Masker::new(key.as_ref()).into(),
            key,
            options,
            streams: Arc::default(),
            url: url.trim().to_owned(),
        };
        Ok(Self::assemble(shared.into(), context, untenanted.into()))
    }

    /// Gives PostgreSQL's row-level security the tenant too, if the policy names a setting for it.
    fn assemble(shared: Arc<Shared>, mut context: Context, untenanted: Arc<Context>) -> Self {
        let setting = shared.guard.policy().tenancy.as_ref().and_then(|tenancy| tenancy.setting.as_ref());
        if let (Dialect::Postgres, Some(setting), Some(tenant)) = (shared.guard.dialect(), setting, &context.tenant) {
            context.settings.retain(|name, _| !name.eq_ignore_ascii_case(setting));
            context.settings.insert(setting.clone(), tenant.clone());
        }
        Self { shared, context: Arc::new(context), untenanted }
    }

    /// The same database for another caller. Whatever `context` leaves unset stays as it is here, except that another
    /// tenant keeps nothing that came with this one.
    #[must_use]
    pub fn with_context(&self, context: Context) -> Self {
        let changes_tenant = context.tenant.is_some() && context.tenant != self.context.tenant;
        let context = context.over(if changes_tenant { &self.untenanted } else { &self.context });
        let untenanted = match context.tenant {
            Some(_) => Arc::clone(&self.untenanted),
            None => Arc::new(context.clone()),
        };
        Self::assemble(Arc::clone(&self.shared), context, untenanted)
    }

    /// The same database with this very context, which takes nothing from the present one.
    pub(crate) fn as_caller(&self, context: Context) -> Self {
        Self::assemble(Arc::clone(&self.shared), context, Arc::clone(&self.untenanted))
    }

    /// The same database and caller under another policy. It shares the pool, unless the policy has other timeouts,
    /// schemas or data rules to set its connections up for.
    ///
    /// # Errors
    ///
    /// If the policy is bad.
    pub fn with_policy(&self, policy: Policy) -> Result<Self> {
        let (shared, guard) = (&*self.shared, guard_of(&self.shared.url, policy)?);
        let wanted = settings(guard.policy(), &shared.options);
        let engine = match wanted == settings(self.policy(), &shared.options) {
            true => Arc::clone(&shared.engine),
            false => engine::open(self.dialect(), &shared.url, wanted)?.into(),
        };
        let shared = Shared {
            engine,
            knowledge: Knowledge::new(guard.clone(), shared.options.schema_ttl),
            guard,
            schema: Mutex::default(),
            audit: shared.audit.clone(),
            ledger: shared.ledger.clone(),
            masker: Arc::clone(&shared.masker),
            key: shared.key.clone(),
            options: shared.options.clone(),
            streams: Arc::clone(&shared.streams),
            url: shared.url.clone(),
        };
        Ok(Self::assemble(shared.into(), Context::clone(&self.context), Arc::clone(&self.untenanted)))
    }

    /// Its dialect.
    pub fn dialect(&self) -> Dialect {
        self.shared.guard.dialect()
    }

    /// Its policy.
    pub fn policy(&self) -> &Policy {
        self.shared.guard.policy()
    }

    /// Who is calling.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its URL or path, with no password or parameters.
    pub fn target(&self) -> &str {
        self.shared.engine.target()
    }

    /// Cancels open streams, waits for running calls and for cancellations to reach the server, then closes every connection.
    pub async fn close(&self) {
        self.shared.streams.cancel();
        self.shared.engine.close().await;
    }

    pub(crate) fn engine(&self) -> &dyn Engine {
        self.shared.engine.as_ref()
    }

    pub(crate) fn masker(&self) -> &Masker {
        &self.shared.masker
    }

    /// Makes a result fit to leave, by the plan of the statement that gave it.
    pub(crate) fn conceal(&self, rows: &mut Rows, plan: &Plan) -> Result<()> {
        match self.dialect() {
            Dialect::Mongodb => Concealer::new(plan, self.masker()).rows(rows),
            _ => self.masker().apply(rows, plan),
        }
    }

    /// Refuses the parameters that the guard would have refused as literals.
    pub(crate) fn admit_params(&self, verdict: &Verdict, params: &[Value]) -> Result<()> {
        let plan = verdict.plan();
        let at =
            |positions: &[usize]| positions.iter().filter_map(|position| params.get(*position)).collect::<Vec<_>>();
        let is_tenant = |param: &Value| match param {
            Value::Int(number) => Some(number.to_string()) == self.context.tenant,
            Value::Text(text) | Value::Uuid(text) | Value::Decimal(text) => Some(text) == self.context.tenant.as_ref(),
            _ => false,
        };
        let (problem, hint) = if !self.policy().access.masks.is_empty() && params.iter().any(holds_a_mask) {
            (
                "a parameter is a mask, which only stands for a value",
                "pick the row by its key, or join on the masked column",
            )
        } else if !at(&plan.text_parameters).iter().all(|param| matches!(param, Value::Text(_) | Value::Null)) {
            ("a masked column of text is compared with a parameter that is not text", "pass the value as a string")
        } else if !at(&plan.tenant_parameters).into_iter().all(is_tenant) {
            (
                "a parameter for the tenant column is not the caller's tenant",
                "leave that column out, and it is filled in",
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorCode::Blocked, format!("blocked: {problem}")).with_hint(hint))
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

pub(crate) fn settings(policy: &Policy, options: &Options) -> Settings {
    Settings::new(policy, options.pool_size, options.connect_timeout)
}

fn guard_of(url: &str, policy: Policy) -> Result<Guard> {
    if crate::url::is_read_only(url) && (policy.mode == Mode::ReadWrite || !policy.tools.is_empty()) {
        return Err(Error::config("the database URL says that it is read-only, but the policy allows writes")
            .with_hint("remove that parameter from the URL, or use a read-only policy with no tools"));
    }
    policy.validate().map_err(|error| Error::config(error.to_string()))?;
    // The other styles are for applications that bring their own driver.
    let guard = Guard::new(dialect_of(url)?, Policy { placeholders: Placeholders::Native, ..policy });
    guard.validate_tools().map_err(|error| Error::config(error.to_string()))?;
    Ok(guard)
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("target", &self.target()).finish_non_exhaustive()
    }
}
