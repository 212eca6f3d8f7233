//! One SQLite connection, with its lock, its limits and the means to stop it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{InterruptHandle, Statement};

use super::authorizer::{read_may, write_may};
use super::file::{File, Opened, Stamp};
use super::functions;
use super::values::{OnLargeValue, bind, collect, in_batches};
use crate::engine::pool::{Connection, Purpose};
use crate::engine::{Settings, timed_out, within};
use crate::rows::Caps;
use crate::{Error, ErrorCode, Result, Rows, Value, locked};

/// How long a read may hold up the caller's thread before it starts again on another.
const AT_ONCE: Duration = Duration::from_millis(2);

/// How many steps SQLite takes between looks at the clock.
const STEPS: i32 = 1000;

/// The steps of a program that only copies stored values into its result, as `SELECT * FROM t LIMIT 5` does.
const COPYING_STEPS: [&str; 14] = [
    "Column",
    "DecrJumpZero",
    "Goto",
    "Halt",
    "Init",
    "Integer",
    "Next",
    "OpenRead",
    "RealAffinity",
    "ResultRow",
    "Rewind",
    "Rowid",
    "SeekRowid",
    "Transaction",
];

/// What the callbacks share with the connection's users.
struct Control {
    deadline: Mutex<Instant>,
    stopped: AtomicBool,
    /// The statement is an EXPLAIN, or on a write connection, runs outside a transaction.
    exempt: AtomicBool,
    /// Functions are refused, since nothing can interrupt one.
    hurried: AtomicBool,
}

pub(super) struct Handle {
    open: Arc<Mutex<Open>>,
    control: Arc<Control>,
    interrupt: InterruptHandle,
    stamp: Stamp,
}

pub(super) struct Open {
    pub sqlite: rusqlite::Connection,
    control: Arc<Control>,
    lock_timeout: Duration,
    file: Opened,
}

impl Handle {
    pub fn open(file: &File, purpose: Purpose, settings: &Settings) -> Result<Self> {
        let (sqlite, file) = file.open()?;
        let (stopped, exempt, hurried) = Default::default();
        let control = Arc::new(Control { deadline: Mutex::new(Instant::now()), stopped, exempt, hurried });
        let stamp = file.stamp;
        let mut open = Open { sqlite, control: Arc::clone(&control), lock_timeout: settings.lock_timeout, file };
        open.configure(purpose, settings)?;
        Ok(Self { interrupt: open.sqlite.get_interrupt_handle(), open: Arc::new(Mutex::new(open)), control, stamp })
    }

    /// Whether the file is as it was when this was opened.
    pub fn is_for(&self, stamp: Stamp) -> bool {
        self.stamp == stamp
    }

    /// Runs `work` on a blocking thread. If one function call outlasts the limit, the caller does not wait for it.
    pub async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&mut Open) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let open = Arc::clone(&self.open);
        *locked(&self.control.deadline) = Instant::now() + limit;
        let task = tokio::task::spawn_blocking(move || work(&mut locked(&open)));
        let done = async { task.await.unwrap_or_else(|error| Err(Error::connection("SQLite's thread ended", &error))) };
        within(limit, done).await.map_err(|error| match error.sqlstate() {
            Some("SQLITE_INTERRUPT") => timed_out(limit).with_sqlstate("SQLITE_INTERRUPT"),
            _ => error,
        })
    }

    /// The rows of a read that calls no function, waits for no lock and ends at once. Any other must be `run`.
    pub fn read_at_once(&self, text: &str, params: &[Value], caps: Caps) -> Option<Rows> {
        let open = locked(&self.open);
        *locked(&self.control.deadline) = Instant::now() + AT_ONCE;
        open.sqlite.busy_timeout(Duration::ZERO).ok()?;
        self.control.hurried.store(true, Relaxed);
        let rows = open.read_once(text, params, caps, false, OnLargeValue::Fail);
        self.control.hurried.store(false, Relaxed);
        open.sqlite.busy_timeout(open.lock_timeout).ok().and(rows.ok())
    }

    /// Whether it can go back to the pool.
    pub fn is_idle(&self) -> bool {
        !self.is_working() && {
            let open = locked(&self.open);
            open.sqlite.is_autocommit() && open.file.may_stay_open()
        }
    }

    pub fn is_working(&self) -> bool {
        Arc::strong_count(&self.open) > 1
    }

    pub fn allow_vacuum(&self) {
        self.control.exempt.store(true, Relaxed);
    }
}

impl Connection for Handle {
    const BOUND_TO_RUNTIME: bool = false;

    fn abandon(self) -> BoxFuture<'static, ()> {
        self.control.stopped.store(true, Relaxed);
        self.interrupt.interrupt();
        Box::pin(async move {
            while self.is_working() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        })
    }
}

impl Open {
    fn configure(&mut self, purpose: Purpose, settings: &Settings) -> Result<()> {
        self.sqlite.busy_timeout(settings.lock_timeout)?;
        self.sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        self.sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
        functions::register(&self.sqlite)?;
        if purpose == Purpose::Read {
            self.sqlite.execute_batch("PRAGMA query_only = ON")?;
            self.sqlite
                .set_limit(Limit::SQLITE_LIMIT_LENGTH, settings.max_value_bytes().try_into().unwrap_or(i32::MAX))?;
        }
        let control = Arc::clone(&self.control);
        let is_over = move || control.stopped.load(Relaxed) || Instant::now() > *locked(&control.deadline);
        self.sqlite.progress_handler(STEPS, Some(is_over))?;
        let control = Arc::clone(&self.control);
        Ok(self.sqlite.authorizer(Some(move |context: AuthContext<'_>| {
            let may_be_slow = matches!(context.action, AuthAction::Function { .. } | AuthAction::Pragma { .. });
            let allowed = match purpose {
                _ if may_be_slow && control.hurried.load(Relaxed) => false,
                Purpose::Read | Purpose::Export => read_may(context.action, control.exempt.load(Relaxed)),
                Purpose::Write => write_may(context.action, control.exempt.load(Relaxed)),
            };
            if allowed { Authorization::Allow } else { Authorization::Deny }
        }))?)
    }

    pub fn is_writable(&self) -> bool {
        self.sqlite.is_readonly("main").is_ok_and(|read_only| !read_only)
    }

    /// A read first runs with a low limit on the size of a value, which keeps one that would only be cut out of memory.
    pub fn read(&self, text: &str, params: &[Value], caps: Caps, explains_write: bool) -> Result<Rows> {
        let read = |on_large_value| self.read_once(text, params, caps, explains_write, on_large_value);
        match read(OnLargeValue::Fail) {
            Err(error) if error.sqlstate() == Some("SQLITE_TOOBIG") => {}
            ended => return ended,
        }
        if caps.bytes < usize::MAX && self.only_copies(text, params)? {
            return read(OnLargeValue::Cut);
        }
        self.with_room(|| read(OnLargeValue::Fail))
    }

    /// Hands over every row of a read, in batches.
    pub fn stream(
        &self,
        text: &str,
        params: &[Value],
        caps: Caps,
        explains_write: bool,
        mut send: impl FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let send = |rows| self.file.confirm_read().and_then(|()| send(rows));
        self.with_room(|| self.reading(text, params, explains_write, |statement| in_batches(statement, caps, send)))
    }

    /// With room for anything that the file holds, a read can compute on every stored value.
    fn with_room<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let number = |name| self.sqlite.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let usual = self.sqlite.limit(Limit::SQLITE_LIMIT_LENGTH)?;
        let room = number("page_count")? * number("page_size")? + 4 * i64::from(usual);
        self.sqlite.set_limit(Limit::SQLITE_LIMIT_LENGTH, room.try_into().unwrap_or(i32::MAX))?;
        let done = read();
        self.sqlite.set_limit(Limit::SQLITE_LIMIT_LENGTH, usual)?;
        done.map_err(|error| match error.sqlstate() {
            Some("SQLITE_TOOBIG") => error.with_hint(
                "the query builds a value that is larger than the database; build less, or raise `max_bytes`",
            ),
            _ => error,
        })
    }

    fn only_copies(&self, text: &str, params: &[Value]) -> Result<bool> {
        let program = self.read_once(&format!("EXPLAIN {text}"), params, Caps::NONE, false, OnLargeValue::Fail)?;
        Ok(program.iter().all(|step| COPYING_STEPS.contains(&step.text(1))))
    }

    fn read_once(
        &self,
        text: &str,
        params: &[Value],
        caps: Caps,
        explains_write: bool,
        on_large_value: OnLargeValue,
    ) -> Result<Rows> {
        self.reading(text, params, explains_write, |statement| collect(statement, caps, false, on_large_value))
    }

    fn reading<T>(
        &self,
        text: &str,
        params: &[Value],
        explains_write: bool,
        fetch: impl FnOnce(&mut Statement<'_>) -> Result<T>,
    ) -> Result<T> {
        self.control.exempt.store(explains_write, Relaxed);
        let rows = self.prepare(text, params).and_then(|mut statement| {
            if explains_write && statement.is_explain() == 0 {
                return Err(Error::new(ErrorCode::Database, "the statement is not an EXPLAIN"));
            }
            fetch(&mut statement)
        });
        self.control.exempt.store(false, Relaxed);
        self.file.confirm_read().and(rows)
    }

    /// Runs a statement to its end, keeping only the rows that fit.
    pub fn write(&self, text: &str, params: &[Value], caps: Caps) -> Result<Rows> {
        collect(&mut self.prepare(text, params)?, caps, true, OnLargeValue::Fail)
    }

    fn prepare(&self, text: &str, params: &[Value]) -> Result<Statement<'_>> {
        let text = &*super::values::with_casts(text, params);
        self.sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        let mut statement = match self.sqlite.prepare(text) {
            // A misspelt "column" must not become a string, but the database's own views and triggers may rely on that.
            Err(error) if unknown_quoted_name(&error).is_some_and(|name| !text.contains(&name)) => {
                self.sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, true)?;
                self.sqlite.prepare(text)?
            }
            prepared => prepared?,
        };
        if statement.parameter_count() != params.len() {
            return Err(Error::parameter_count(statement.parameter_count(), params.len()));
        }
        for (index, param) in params.iter().enumerate() {
            bind(&mut statement, index + 1, param)?;
        }
        Ok(statement)
    }
}

fn unknown_quoted_name(error: &rusqlite::Error) -> Option<String> {
    Some(format!("\"{}\"", error.to_string().strip_prefix("no such column: \"")?.split('"').next()?))
}
