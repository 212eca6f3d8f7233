//! The database file: which one a URL names, how it is opened, and whether it is still the same.

use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use rusqlite::{Connection, OpenFlags, ffi};

use crate::url::{is_sqlite, split_scheme};
use crate::{Error, ErrorCode, Result, mask_url};

/// These tune another client's pool or cache.
const IGNORED_PARAMETERS: [&str; 8] =
    ["cache", "check_same_thread", "connection_limit", "pool", "pool_timeout", "socket_timeout", "timeout", "uri"];

pub(super) struct File {
    /// Absolute, with its links kept, since one may be pointed at another file later.
    path: PathBuf,
    /// The URL said `mode=ro`.
    read_only: bool,
    /// The path with its links followed, which names the database in records.
    pub resolved: PathBuf,
}

impl File {
    /// Opens nothing: closing a descriptor would drop every lock that this process has on the file.
    pub fn find(url: &str) -> Result<Self> {
        let after_scheme = split_scheme(url).filter(|(scheme, _)| is_sqlite(scheme)).map(|(_, rest)| rest);
        let without_scheme = after_scheme.map(|rest| rest.strip_prefix("//").unwrap_or(rest));
        let mut candidates = vec![(without_scheme.unwrap_or(url).to_owned(), "")];
        if let Some(rest) = without_scheme {
            let (name, parameters) = rest.split_once('?').unwrap_or((rest, ""));
            let name = percent_decode_str(name).decode_utf8_lossy();
            candidates.push((name.to_string(), parameters));
            // To SQLAlchemy, `sqlite:///dev.db` is relative.
            if let Some(relative) = url.contains(":///").then(|| name.strip_prefix('/')).flatten() {
                candidates.push((relative.to_owned(), parameters));
            }
        }
        for (name, parameters) in &candidates {
            if let Ok(path) = path::absolute(with_home(name))
                && let Ok(resolved) = fs::canonicalize(&path)
                && resolved.is_file()
            {
                return Ok(Self { path, resolved, read_only: asks_read_only(parameters)? });
            }
        }
        Err(Error::config(format!("there is no SQLite file `{}`", mask_url(without_scheme.unwrap_or(url))))
            .with_hint("check the path; a database is never created"))
    }

    pub fn stamp(&self) -> Result<Stamp> {
        Stamp::of(&self.path).ok_or_else(|| self.gone())
    }

    /// Even for reads the file is opened for writing, so that the journal of a crashed writer can be recovered.
    pub fn open(&self) -> Result<(Connection, Opened)> {
        let path = fs::canonicalize(&self.path).map_err(|_| self.gone())?;
        let mut opened = Opened { stamp: self.stamp()?, log: beside(&path, "-wal"), path, unlocked: None };
        let access = if self.read_only { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
        let sqlite = Connection::open_with_flags(&opened.path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        if !lacks_wal_files(&sqlite)? || beside(&opened.path, "-journal").exists() {
            return Ok((sqlite, opened));
        }
        drop(sqlite);
        let log = Stamp::of(&opened.log);
        let sqlite = open_unlocked(&opened.path, log.is_some())?;
        opened.unlocked = Some(Unlocked { log });
        Ok((sqlite, opened))
    }

    fn gone(&self) -> Error {
        Error::new(ErrorCode::Connection, format!("the SQLite file `{}` is no longer there", self.path.display()))
    }
}

/// The file as one connection found it.
#[derive(Clone)]
pub(super) struct Opened {
    pub stamp: Stamp,
    path: PathBuf,
    /// Where its write-ahead log is, if it has one.
    log: PathBuf,
    unlocked: Option<Unlocked>,
}

/// No lock keeps a writer away, so each read is checked afterwards.
#[derive(Clone)]
struct Unlocked {
    log: Option<Stamp>,
}

impl Opened {
    /// An open connection keeps a write-ahead log on disk, and SQLite would apply that log to a file that replaces
    /// this one. So such a file is open only during a call.
    pub fn may_stay_open(&self) -> bool {
        self.unlocked.is_none() && !self.log.exists()
    }

    /// Fails if a writer may have changed pages under a read.
    pub fn confirm_read(&self) -> Result<()> {
        match &self.unlocked {
            Some(Unlocked { log }) if Stamp::of(&self.path) != Some(self.stamp) || Stamp::of(&self.log) != *log => {
                Err(Error::new(ErrorCode::Database, "the file changed during the read, and cannot be locked here")
                    .with_hint("try again"))
            }
            _ => Ok(()),
        }
    }
}

/// It differs once a file has been written, or replaced by a rename or a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    #[cfg(unix)]
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(&metadata),
            bytes: metadata.len(),
            modified: metadata.modified().ok(),
        })
    }
}

/// Whether the file is in WAL mode, in a folder where its log and index cannot be made.
fn lacks_wal_files(sqlite: &Connection) -> Result<bool> {
    sqlite.busy_timeout(Duration::ZERO)?;
    let failure = sqlite.execute_batch("PRAGMA schema_version").err();
    let code = failure.as_ref().and_then(rusqlite::Error::sqlite_error).map(|error| error.extended_code.get());
    Ok(matches!(code, Some(ffi::SQLITE_READONLY_DIRECTORY | ffi::SQLITE_CANTOPEN)))
}

fn open_unlocked(path: &Path, has_log: bool) -> Result<Connection> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    // `immutable` would ignore the commits in a log. In exclusive mode, SQLite indexes the log in its own memory.
    let parameters = if has_log && cfg!(unix) {
        "vfs=unix-none"
    } else if has_log {
        "vfs=win32-none"
    } else {
        "immutable=1"
    };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let sqlite = Connection::open_with_flags(format!("file:{path}?{parameters}"), flags)?;
    sqlite.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    sqlite.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(sqlite)
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(path);
    name.push(suffix);
    name.into()
}

fn with_home(name: &str) -> PathBuf {
    match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => name.into(),
    }
}

fn asks_read_only(parameters: &str) -> Result<bool> {
    let mut read_only = false;
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=').unwrap_or((parameter, "")) {
            ("mode", "ro") | ("immutable", "1" | "true") => read_only = true,
            ("mode", "rw" | "rwc") => {}
            (name, _) if IGNORED_PARAMETERS.contains(&name) => {}
            (name, _) => {
                return Err(Error::config(format!("the SQLite URL has a parameter `{name}` that is not supported"))
                    .with_hint("leave it out; `mode=ro` opens the file for reading only"));
            }
        }
    }
    Ok(read_only)
}
