//! Where the ledger's tables live. Both kinds of store run the same SQL.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use sandal_core::{Dialect, Policy};

use crate::engine::{self, Engine, Mode, Settings};
use crate::rows::Caps;
use crate::{Context, Error, Result, Rows, Value};

/// How long a store waits for another process that is writing to it.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

/// The most connections to a ledger in PostgreSQL.
const CONNECTIONS: usize = 10;

/// A statement, with parameters from `$1`.
pub(super) type Query = (String, Vec<Value>);

/// What is done with the statements of one transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// It outlasts the process, but perhaps not a loss of power.
    Write,
    /// It is on disk when the call returns.
    Durable,
    /// It removes values, of which no copy may stay in a journal.
    Erase,
}

#[async_trait]
pub(super) trait Store: Send + Sync {
    /// Runs the statements in one transaction, and gives the rows of the last.
    async fn run(&self, queries: Vec<Query>, access: Access) -> Result<Rows>;

    /// What must run before the tables are made, so that only one process makes them.
    fn lock(&self) -> Option<Query> {
        None
    }

    async fn close(&self) {}
}

#[derive(Clone)]
pub(super) enum Location {
    Memory,
    /// `~/.sandal/ledger.db`, for the home folder of the moment at which it is first used.
    DefaultFile,
    File(PathBuf),
    /// It may hold a password.
    Postgres(String),
}

impl Location {
    pub async fn open(&self) -> Result<Box<dyn Store>> {
        match self {
            Self::Postgres(url) => {
                let mut policy = Policy::default();
                policy.limits.lock_timeout = PATIENCE;
                let settings = Settings::new(&policy, CONNECTIONS, PATIENCE);
                Ok(Box::new(Postgres(engine::open(Dialect::Postgres, url, settings)?)))
            }
            #[cfg(feature = "sqlite")]
            _ => Ok(Box::new(super::file::File::open(self.path()?).await?)),
            #[cfg(not(feature = "sqlite"))]
            _ => Err(Error::config("this build keeps a ledger only in PostgreSQL")
                .with_hint("turn on the `sqlite` feature of sandal-adapters")),
        }
    }

    fn path(&self) -> Result<Option<PathBuf>> {
        match self {
            Self::Memory | Self::Postgres(_) => Ok(None),
            Self::File(path) => Ok(Some(path.clone())),
            Self::DefaultFile => match std::env::home_dir() {
                Some(home) => Ok(Some(home.join(".sandal").join("ledger.db"))),
                None => Err(Error::config("there is no home folder")),
            },
        }
    }

    /// Its name for people, with no password.
    pub fn name(&self) -> String {
        match (self, self.path()) {
            (Self::Postgres(url), _) => crate::mask_url(url),
            (_, Ok(Some(path))) => path.display().to_string(),
            (Self::DefaultFile, _) => "~/.sandal/ledger.db".into(),
            _ => "memory".into(),
        }
    }
}

struct Postgres(Box<dyn Engine>);

#[async_trait]
impl Store for Postgres {
    async fn run(&self, queries: Vec<Query>, access: Access) -> Result<Rows> {
        let context = Context::default();
        // Read committed, so that the second of two claims waits for the first and then finds it.
        let mut session = self.0.begin(Mode::Contended, &context).await?;
        let durable = ("SET LOCAL synchronous_commit = on".to_owned(), Vec::new());
        let mut rows = Rows::default();
        for (text, params) in (access == Access::Durable).then_some(&durable).into_iter().chain(&queries) {
            match session.run(text, params, Caps::NONE).await {
                Ok(ran) => rows = ran.rows,
                Err(error) => {
                    session.rollback().await;
                    return Err(error);
                }
            }
        }
        session.commit().await.map(|()| rows)
    }

    fn lock(&self) -> Option<Query> {
        Some(("SELECT pg_advisory_xact_lock(hashtext('sandal_ledger'))".into(), Vec::new()))
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
