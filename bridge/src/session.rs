//! A host's handle on a database, or on the agent tools over several.

use std::collections::HashMap;
use std::sync::Arc;

use sandal_adapters::{Context, Dialect, Policy, Toolkit};
use tokio::sync::Semaphore;

use crate::answer::Backend;
use crate::child::{Opening, Remote};
use crate::reply::{Description, ToolDescription};
use crate::request::DatabaseRequest;
use crate::settings::Settings;
use crate::tools::Tools;
use crate::{Driver, Failure, Handle, Indexing, Reply, Result, Sink, Start, parse, policy, to_json};

/// Each call that waits for an audit function holds a thread, so any more than these wait their turn without one.
const MAX_AUDITED_CALLS: usize = 256;

/// The check of a longer one could hold up the host's event loop.
const MAX_SHORT_READ_BYTES: usize = 2048;

#[derive(Clone)]
enum Target {
    Database(Backend),
    /// A SQLite file. The `Backend` gives its policy and name, and is never opened in this process.
    Remote(Backend, Remote),
    Tools(Arc<Tools>),
}

/// What answers requests.
pub struct Session {
    target: Target,
    indexing: Indexing,
    process: u32,
    driver: Driver,
    /// Only with an audit function.
    turns: Option<Arc<Semaphore>>,
    /// Where a short read may start.
    reads_start: Start,
}

impl Session {
    /// A database that is not connected yet. `policy` is as for [`Checker::new`](crate::Checker::new), and `settings` is the other options.
    pub fn open(url: &str, policy: &str, settings: &str, sink: Option<Sink>, indexing: Indexing) -> Result<Self> {
        let (policy, parsed) = (policy::load(policy)?, Settings::parse(settings)?);
        let launcher = parsed.sqlite_process.clone();
        let is_audited = sink.is_some() || parsed.audit_file.is_some();
        let backend = Backend::open(url, policy.clone(), parsed, sink.clone(), indexing)?;
        let (dialect, calls_back) = (backend.database.dialect(), sink.is_some());
        // The other engines' clients have tasks of their own.
        let driver = if dialect == Dialect::Postgres && !calls_back { Driver::Callers } else { Driver::Workers };
        let target = if dialect == Dialect::Sqlite {
            let opening =
                Opening { url: url.into(), policy: to_json(&policy), settings: settings.into(), calls_back, indexing };
            Target::Remote(backend, Remote::new(launcher, opening, sink))
        } else {
            Target::Database(backend)
        };
        let mut session = Self::new(target, indexing, driver, calls_back);
        // A refusal's record would be written on the host's thread, and so would a SQLite child be started.
        if !is_audited && dialect != Dialect::Sqlite {
            session.reads_start = Start::Here;
        }
        Ok(session)
    }

    /// The agent tools over named databases.
    pub fn tools<'a>(named: impl IntoIterator<Item = (String, &'a Self)>, indexing: Indexing) -> Result<Self> {
        let (mut databases, mut remotes) = (Vec::new(), HashMap::new());
        let (mut driver, mut calls_back) = (Driver::Callers, false);
        for (name, session) in named {
            driver = driver.min(session.driver);
            calls_back |= session.turns.is_some();
            if let Target::Remote(_, remote) = session.target()? {
                remotes.insert(name.clone(), remote.clone());
            }
            databases.push((name, session.backend()?.database.clone()));
        }
        let tools = Tools::new(Toolkit::new(databases)?, remotes);
        Ok(Self::new(Target::Tools(Arc::new(tools)), indexing, driver, calls_back))
    }

    /// The same database for another caller.
    pub fn with_context(&self, json: &str) -> Result<Self> {
        let context: Context = parse(json).map_err(|error| Failure::config(format!("bad context: {error}")))?;
        let backend = self.backend()?.with_context(context);
        let target = match self.target()? {
            Target::Remote(_, remote) => Target::Remote(backend, remote.with_context(json)),
            _ => Target::Database(backend),
        };
        Ok(Self { target, turns: self.turns.clone(), ..*self })
    }

    /// The database's whole policy, as JSON.
    pub fn policy(&self) -> Result<String> {
        let Backend { database, placeholders, .. } = self.backend()?;
        Ok(to_json(&Policy { placeholders: *placeholders, ..database.policy().clone() }))
    }

    /// A database's `{dialect, target}`, or the definitions of the tools, as JSON.
    pub fn describe(&self) -> String {
        match &self.target {
            Target::Database(Backend { database, .. }) | Target::Remote(Backend { database, .. }, _) => {
                to_json(&Description { dialect: database.dialect(), target: database.target() })
            }
            Target::Tools(tools) => {
                to_json(&Vec::from_iter(tools.toolkit.definitions().into_iter().map(ToolDescription::from)))
            }
        }
    }

    /// The work that answers a request. Even parsing it waits until the work runs.
    pub fn perform(
        &self,
        json: String,
        handle: Option<Handle>,
    ) -> Result<impl Future<Output = Result<Reply>> + Send + use<>> {
        let (target, indexing, turns) = (self.target()?.clone(), self.indexing, self.turns.clone());
        Ok(async move {
            let _turn = match &turns {
                Some(turns) => turns.acquire().await.ok(),
                None => None,
            };
            let request = || parse::<DatabaseRequest>(&json).map_err(Failure::argument);
            match target {
                Target::Database(backend) => {
                    let held = match &handle {
                        Some(handle) => Some(Box::pin(handle.held()).await?),
                        None => None,
                    };
                    backend.answer(request()?, held).await
                }
                Target::Remote(_, remote) => match request()? {
                    DatabaseRequest::Close { .. } => Box::pin(remote.close(json)).await,
                    request => Box::pin(remote.request(json, handle, request.may_write())).await,
                },
                Target::Tools(tools) => Box::pin(tools.answer(json, indexing)).await,
            }
        })
    }

    /// Where a request's work may take its first step, if it runs in the background.
    pub fn start_of(&self, json: &str) -> Start {
        if json.len() <= MAX_SHORT_READ_BYTES && json.starts_with(r#"{"query":"#) {
            self.reads_start
        } else {
            Start::Away
        }
    }

    /// Whether it came through `fork`, so that its sockets are the parent's.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// The quickest driver that is safe for a blocking call.
    pub fn driver(&self) -> Driver {
        self.driver
    }

    fn new(target: Target, indexing: Indexing, driver: Driver, calls_back: bool) -> Self {
        let turns = calls_back.then(|| Arc::new(Semaphore::new(MAX_AUDITED_CALLS)));
        Self { target, indexing, driver, turns, reads_start: Start::Away, process: std::process::id() }
    }

    fn target(&self) -> Result<&Target> {
        if self.is_inherited() {
            return Err(Failure::config("this connection was opened before `fork`; connect again in the child"));
        }
        Ok(&self.target)
    }

    fn backend(&self) -> Result<&Backend> {
        match self.target()? {
            Target::Database(backend) | Target::Remote(backend, _) => Ok(backend),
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
