//! The ledger: each write's state, who asked and who answered, and the rows that undo needs.

mod entry;
#[cfg(feature = "sqlite")]
mod file;
mod revoked;
mod seal;
mod store;
mod tables;
mod transitions;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use sandal_core::Dialect;

use self::entry::ENTRY_COLUMNS;
pub use self::entry::{LedgerEntry, LedgerFilter, WriteState};
use self::store::{Access, Location, Query, Store};
pub(crate) use self::{
    entry::{Provenance, Question, Summary, later, millis, rfc3339, without_login},
    seal::derive,
    transitions::{Ending, Filing, Spending},
};
use crate::{Error, Result, Rows, Value, locked};

/// A shorter start of an id could be taken for another write's by a slip of the hand.
const LEAST_ID_DIGITS: usize = 8;

/// How often a ledger that stays open erases what has expired.
const TIDY_EVERY: Duration = Duration::from_secs(60);

const POLL_EVERY: Duration = Duration::from_millis(200);

/// The record of writes. It is opened on first use, and clones share it.
#[derive(Clone)]
pub struct Ledger(Arc<Inner>);

struct Inner {
    location: Location,
    store: tokio::sync::OnceCell<Box<dyn Store>>,
    /// When what had expired was last erased.
    tidied: AtomicU64,
    /// For a ledger in memory: the default file, in which stored previews are claimed.
    claims: Mutex<Option<Ledger>>,
}

impl Ledger {
    /// The ledger in a SQLite file, which is created readable by its owner alone, or at a `postgres://` URL.
    ///
    /// # Errors
    ///
    /// If it is the URL of another engine.
    pub fn at(location: &str) -> Result<Self> {
        match crate::dialect_of(location)? {
            Dialect::Postgres => Ok(Self::new(Location::Postgres(location.trim().to_owned()))),
            Dialect::Sqlite => {
                let path = std::path::absolute(location.trim().strip_prefix("sqlite:").unwrap_or(location.trim()));
                Ok(Self::new(Location::File(path.map_err(|error| Error::config(format!("bad ledger: {error}")))?)))
            }
            other => Err(Error::config(format!("a ledger cannot be kept in {other}"))
                .with_hint("give the path of a SQLite file, or a PostgreSQL URL")),
        }
    }

    /// The ledger in `~/.sandal/ledger.db`. If it cannot be opened, writes still run but cannot be undone.
    pub fn default_file() -> Self {
        Self::new(Location::DefaultFile)
    }

    pub(crate) fn in_memory() -> Self {
        Self::new(Location::Memory)
    }

    fn new(location: Location) -> Self {
        let (store, tidied, claims) = Default::default();
        Self(Arc::new(Inner { location, store, tidied, claims }))
    }

    /// Opens it now, and erases what has expired.
    ///
    /// # Errors
    ///
    /// If it cannot be opened or created, or a later release wrote it.
    pub async fn open(&self) -> Result<()> {
        self.store().await.map(drop)
    }

    /// The write with this id, or the only one whose id starts with these eight or more digits.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn get(&self, id: &str) -> Result<Option<LedgerEntry>> {
        let (id, now) = (id.trim().to_ascii_lowercase(), now());
        if id.len() < LEAST_ID_DIGITS || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let text = format!("SELECT {ENTRY_COLUMNS} FROM sandal_ledger_writes w WHERE id >= $2 AND id < $3 LIMIT 2");
        let params = vec![number(now), id.as_str().into(), format!("{id}g").into()];
        let rows = self.run(vec![(text, params)], Access::Read).await?;
        match (rows.get(0), rows.len()) {
            (Some(row), 1) => LedgerEntry::read(row, now).map(Some),
            _ => Ok(None),
        }
    }

    /// The writes that pass a filter, the newest first.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn list(&self, filter: &LedgerFilter) -> Result<Vec<LedgerEntry>> {
        let now = now();
        let (condition, params) = condition(filter, now);
        let [limit, offset] = [filter.limit.unwrap_or(u64::MAX), filter.offset].map(|n| n.min(i64::MAX as u64 / 2));
        let text = format!(
            "SELECT {ENTRY_COLUMNS} FROM sandal_ledger_writes w WHERE {condition}
             ORDER BY created DESC, id LIMIT {limit} OFFSET {offset}"
        );
        self.run(vec![(text, params)], Access::Read).await?.iter().map(|row| LedgerEntry::read(row, now)).collect()
    }

    /// How many writes pass a filter, whatever its `limit` and `offset`.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn count(&self, filter: &LedgerFilter) -> Result<u64> {
        let (condition, params) = condition(filter, now());
        self.number((format!("SELECT count(*) FROM sandal_ledger_writes WHERE {condition}"), params)).await
    }

    /// The write, once it has been answered and has ended, or else as it stands after `patience`.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn wait(&self, id: &str, patience: Duration) -> Result<Option<LedgerEntry>> {
        let started = Instant::now();
        loop {
            let (entry, left) = (self.get(id).await?, patience.saturating_sub(started.elapsed()));
            if left.is_zero() || !entry.as_ref().is_some_and(|e| e.state == WriteState::Pending || e.running) {
                return Ok(entry);
            }
            tokio::time::sleep(left.min(POLL_EVERY)).await;
        }
    }

    /// Closes its connections to PostgreSQL, if it has any.
    pub async fn close(&self) {
        if let Some(store) = self.0.store.get() {
            store.close().await;
        }
    }

    /// Only this process can see it.
    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.0.location, Location::Memory)
    }

    /// Nobody chose it, so a write may go on without it.
    pub(crate) fn is_optional(&self) -> bool {
        matches!(self.0.location, Location::Memory | Location::DefaultFile)
    }

    /// Where a stored preview must be claimed besides, so that other processes see that it has been answered.
    pub(crate) fn shared_claims(&self) -> Option<Self> {
        self.is_in_memory().then(|| locked(&self.0.claims).get_or_insert_with(Self::default_file).clone())
    }

    async fn store(&self) -> Result<&dyn Store> {
        let Inner { location, store, tidied, .. } = &*self.0;
        let open = async || {
            let store = location.open().await?;
            tables::prepare(store.as_ref()).await.map(|()| store)
        };
        let store = store.get_or_try_init(open).await.map_err(|error| self.failure("opened", &error))?.as_ref();
        let now = now();
        if tidied.fetch_update(Relaxed, Relaxed, |last| (now > later(last, TIDY_EVERY)).then_some(now)).is_ok() {
            store.run(tables::tidy(now), Access::Erase).await.map_err(|error| self.failure("written", &error))?;
        }
        Ok(store)
    }

    async fn run(&self, queries: Vec<Query>, access: Access) -> Result<Rows> {
        let verb = if access == Access::Read { "read" } else { "written" };
        Box::pin(self.store()).await?.run(queries, access).await.map_err(|error| self.failure(verb, &error))
    }

    async fn number(&self, query: Query) -> Result<u64> {
        Ok(self.run(vec![query], Access::Read).await?.get(0).and_then(|row| row.count(0)).unwrap_or(0))
    }

    fn failure(&self, verb: &str, cause: &Error) -> Error {
        Error::config(format!("the ledger `{}` cannot be {verb}: {cause}", self.0.location.name()))
            .with_hint(cause.hint().unwrap_or("check it, or name another with `--ledger` or the option `ledger`"))
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ledger").field(&self.0.location.name()).finish()
    }
}

fn now() -> u64 {
    millis(SystemTime::now())
}

fn number(value: u64) -> Value {
    Value::Int(value.try_into().unwrap_or(i64::MAX))
}

/// A filter as SQL. Its first parameter is the time.
fn condition(filter: &LedgerFilter, now: u64) -> Query {
    let state = match filter.state {
        None => "CAST($1 AS bigint) >= 0".to_owned(),
        Some(WriteState::Pending) => "state = 'pending' AND expires >= $1".to_owned(),
        Some(WriteState::Expired) => "(state = 'expired' OR state = 'pending' AND expires < $1)".to_owned(),
        Some(state) => format!("state = '{}' AND CAST($1 AS bigint) >= 0", state.as_str()),
    };
    let listed = |table: &String| {
        format!("%\n{}\n%", table.trim().to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
    };
    let tests = [
        ("target = ?", filter.target.as_deref().map(without_login).map(Value::from)),
        ("tenant = ?", filter.tenant.clone().map(Value::from)),
        ("requester = ?", filter.requester.clone().map(Value::from)),
        ("tables LIKE ? ESCAPE '!'", filter.table.as_ref().map(listed).map(Value::from)),
        ("created >= ?", filter.since.map(millis).map(number)),
        ("created < ?", filter.until.map(millis).map(number)),
    ];
    let (mut text, mut params) = (state, vec![number(now)]);
    for (test, value) in tests.into_iter().filter_map(|(test, value)| Some((test, value?))) {
        params.push(value);
        text = format!("{text} AND {}", test.replace('?', &format!("${}", params.len())));
    }
    (text, params)
}
