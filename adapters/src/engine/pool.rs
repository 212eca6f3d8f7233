//! The connection pool of the SQL engines.
//!
//! A connection goes back only when its user says that it is clean. Dropping a lease instead, as dropping a future
//! does, stops the work on the server and discards the connection. The pool runs no task or thread while idle.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::runtime::{self, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Settings;
use super::cancel::in_background;
use crate::{Error, ErrorCode, Result, locked};

/// Firewalls silently drop connections that have been idle for long.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(240);

/// A connection that has been idle for longer must show that it is alive before it is used.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);

/// How long it has for that. Opening another costs less than waiting longer.
const PING_WITHIN: Duration = Duration::from_secs(1);

/// A reused connection that fails this soon was dead already, and was not killed for what it ran.
const STALE_WITHIN: Duration = Duration::from_secs(1);

pub(crate) trait Connection: Send + Sized + 'static {
    /// Whether it works only on the runtime that opened it, as a socket does.
    const BOUND_TO_RUNTIME: bool = true;

    /// Asks the server for a sign of life.
    fn ping(&mut self) -> impl Future<Output = bool> + Send {
        async { true }
    }

    /// Stops whatever it is running, and closes it. The future runs on another runtime.
    fn abandon(self) -> BoxFuture<'static, ()>;
}

/// What a connection was set up for. MySQL's read-only lock belongs to the session, so the two never mix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    /// A read with no cap on the size of a row.
    Export,
    Write,
}

type Key = (Purpose, Option<runtime::Id>);

struct Idle<C> {
    connection: C,
    key: Key,
    since: Instant,
}

pub(crate) struct Pool<C> {
    size: usize,
    /// How long a call waits for its turn.
    patience: Duration,
    permits: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Idle<C>>>>,
}

impl<C: Connection> Pool<C> {
    pub fn sized_by(settings: &Settings) -> Self {
        // By then any one read that held a connection has ended.
        let (size, patience) = (settings.pool_size, settings.timeout.saturating_add(settings.connect_timeout));
        Self { size, patience, permits: Arc::new(Semaphore::new(size)), idle: Arc::default() }
    }

    /// Waits for a turn, then takes an idle connection or opens one.
    pub async fn lease<F>(&self, purpose: Purpose, open: impl FnOnce() -> F) -> Result<Lease<C>>
    where
        F: Future<Output = Result<C>>,
    {
        let permit = match Arc::clone(&self.permits).try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => Box::pin(self.wait_for_turn()).await?,
        };
        let key = (purpose, C::BOUND_TO_RUNTIME.then(|| Handle::current().id()));
        // Pinging and opening are rare and their futures are large, so they stay out of every caller's.
        let reused = match self.take_idle(key) {
            Some(idle) if idle.since.elapsed() < TRUSTED_IDLE => Some(idle.connection),
            Some(idle) => Box::pin(self.if_alive(idle.connection)).await,
            None => None,
        };
        let (connection, reused_at) = match reused {
            Some(connection) => (connection, Some(Instant::now())),
            None => (Box::pin(open()).await?, None),
        };
        Ok(Lease { held: Some((connection, permit)), key, reused_at, idle: Arc::clone(&self.idle) })
    }

    async fn wait_for_turn(&self) -> Result<OwnedSemaphorePermit> {
        let Ok(turn) = tokio::time::timeout(self.patience, Arc::clone(&self.permits).acquire_owned()).await else {
            let waited = humantime::format_duration(self.patience);
            let message = format!("every connection of the pool stayed busy for {waited}, so this step did not start");
            return Err(Error::new(ErrorCode::Timeout, message)
                .with_hint(format!("make fewer calls at once, or raise `pool_size` from {}", self.size)));
        };
        turn.map_err(|_| closed())
    }

    /// What has cut one idle connection off has most likely cut the others off too.
    async fn if_alive(&self, mut connection: C) -> Option<C> {
        if tokio::time::timeout(PING_WITHIN, connection.ping()).await == Ok(true) {
            return Some(connection);
        }
        locked(&self.idle).retain(|idle| idle.since.elapsed() < TRUSTED_IDLE);
        None
    }

    fn take_idle(&self, key: Key) -> Option<Idle<C>> {
        let mut idle = locked(&self.idle);
        let now = Instant::now();
        idle.retain(|idle| now.duration_since(idle.since) < MAX_IDLE);
        if let Some(index) = idle.iter().rposition(|idle| idle.key == key) {
            return Some(idle.remove(index));
        }
        let surplus = idle.len().saturating_sub(self.permits.available_permits());
        idle.drain(..surplus);
        None
    }

    /// Waits for running calls and cancellations, then closes every connection.
    pub async fn close(&self) {
        let _all = self.permits.acquire_many(self.size.try_into().unwrap_or(u32::MAX)).await;
        self.permits.close();
        // Drivers that say goodbye from a task would wait for a runtime that may never run again.
        let idle = std::mem::take(&mut *locked(&self.idle));
        let goodbyes = futures_util::future::join_all(idle.into_iter().map(|idle| idle.connection.abandon()));
        let _ = tokio::time::timeout(Duration::from_secs(1), goodbyes).await;
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorCode::Connection, "the database has been closed")
}

pub(crate) struct Lease<C: Connection> {
    held: Option<(C, OwnedSemaphorePermit)>,
    key: Key,
    reused_at: Option<Instant>,
    idle: Arc<Mutex<Vec<Idle<C>>>>,
}

impl<C: Connection> Lease<C> {
    pub fn connection(&mut self) -> Result<&mut C> {
        self.held.as_mut().map(|(connection, _)| connection).ok_or_else(closed)
    }

    /// Returns the connection to the pool. It must be outside any transaction, with nothing left to read.
    pub fn release(&mut self) {
        if let Some((connection, _permit)) = self.held.take() {
            locked(&self.idle).push(Idle { connection, key: self.key, since: Instant::now() });
        }
    }

    /// Stops the connection's work and waits for that, then closes it.
    pub async fn stop(&mut self) {
        if let Some((connection, _permit)) = self.held.take() {
            let _ = tokio::time::timeout(super::cancel::CANCEL_WITHIN, connection.abandon()).await;
        }
    }

    /// Closes a connection on which nothing is running.
    pub fn discard(&mut self) {
        self.held = None;
    }

    /// Whether `error` shows that the connection had died while idle, as after a restart. If so, its idle siblings
    /// are closed too, and a step that changed nothing may be tried again.
    pub fn was_stale(&mut self, error: &Error) -> bool {
        let stale =
            error.code() == ErrorCode::Connection && self.reused_at.is_some_and(|at| at.elapsed() < STALE_WITHIN);
        if stale {
            locked(&self.idle).clear();
        }
        stale
    }
}

impl<C: Connection> Drop for Lease<C> {
    fn drop(&mut self) {
        if let Some((connection, permit)) = self.held.take() {
            in_background(connection.abandon(), permit);
        }
    }
}
