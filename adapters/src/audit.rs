//! The audit log: one record for each operation, with no values, rows or secrets in it.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use sandal_core::{Decision, Tier, Verdict};
use serde::Serialize;

use crate::{Database, Error, ErrorCode, Result, locked};

/// One line of the audit log. Later releases only add fields.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AuditRecord<'a> {
    /// When it was written, in RFC 3339 form.
    pub time: String,
    /// `query`, `explain`, `preview`, `execute`, `schema`, `connect`, `role` or `doctor`.
    pub operation: &'a str,
    /// `ok`, `started`, `cancelled`, `precondition_failed`, `already_applied`, or the code of the error.
    pub outcome: &'a str,
    /// From the context.
    pub requester: Option<&'a str>,
    /// From the context.
    pub tenant: Option<&'a str>,
    /// From the context, or the name of the domain tool.
    pub tool: Option<&'a str>,
    /// From the context.
    pub client: Option<&'a str>,
    /// From the context.
    pub model: Option<&'a str>,
    /// From the context.
    pub prompt_version: Option<&'a str>,
    /// From the context, or else Sandal's version.
    pub contract_version: &'a str,
    /// The PostgreSQL role of the context.
    pub role: Option<&'a str>,
    /// The database, with no password.
    pub target: &'a str,
    /// The verdict's fingerprint.
    pub fingerprint: Option<&'a str>,
    /// The query without its values and comments.
    pub query: Option<&'a str>,
    /// The verdict's tier.
    pub tier: Option<Tier>,
    /// The verdict's decision.
    pub decision: Option<Decision>,
    /// The id of the preview, which ties a write's records together.
    pub preview: Option<&'a str>,
    /// Who approved the write.
    pub approver: Option<&'a str>,
    /// The rows returned, counted or changed.
    pub rows: Option<u64>,
    /// The rows that foreign keys change besides.
    pub cascaded: Option<u64>,
    /// How long it had taken, in milliseconds.
    pub duration_ms: f64,
    /// The server's SQLSTATE or error code.
    pub sqlstate: Option<&'a str>,
    /// Whether rows were left out of the result.
    pub truncated: bool,
}

type Sink = dyn Fn(&AuditRecord<'_>, bool) -> Result<(), String> + Send + Sync;

/// Where audit records go. If one cannot be written, a write does not take effect and a read returns no rows.
#[derive(Clone)]
pub struct Audit(Arc<Sink>);

impl Audit {
    /// Appends JSON lines to a file, which is created readable by its owner alone. A write's line reaches the disk
    /// before the write commits.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let log = Log::open(path)
            .map_err(|error| Error::config(format!("cannot open the audit log `{}`: {error}", path.display())))?;
        let log = Mutex::new(log);
        Ok(Self(Arc::new(move |record, durable| {
            locked(&log).append(record, durable).map_err(|error| error.to_string())
        })))
    }

    /// Hands each record to a function, on the thread of the call. An `Err` means that it was not recorded.
    pub fn callback(sink: impl Fn(&AuditRecord<'_>) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |record, _| {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| sink(record)))
                .unwrap_or_else(|_| Err("the callback panicked".into()))
        }))
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Audit")
    }
}

struct Log {
    file: File,
    /// A pipe or a terminal cannot be synced.
    on_disk: bool,
    /// The last line may be incomplete, so the next one must start afresh.
    torn: bool,
}

impl Log {
    fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.create(true).append(true).open(path)?;
        Ok(Self { on_disk: file.metadata()?.is_file(), file, torn: false })
    }

    fn append(&mut self, record: &AuditRecord<'_>, durable: bool) -> io::Result<()> {
        let mut line = if self.torn { b"\n".to_vec() } else { Vec::with_capacity(512) };
        serde_json::to_writer(&mut line, record)?;
        line.push(b'\n');
        // One write keeps the lines of several processes apart.
        let written = self.file.write(&line)?;
        self.torn = true;
        self.file.write_all(line.get(written..).unwrap_or_default())?;
        self.torn = false;
        if durable && self.on_disk { self.file.sync_data() } else { Ok(()) }
    }
}

/// The record of an operation under way. If it is dropped unfinished, it records a cancellation.
pub(crate) struct Entry<'a> {
    database: &'a Database,
    operation: &'static str,
    verdict: Option<&'a Verdict>,
    started: Instant,
    /// Its outcome is on record.
    settled: bool,
    /// The call has reached its end.
    finished: bool,
    pub decision: Option<Decision>,
    pub preview: Option<String>,
    pub approver: Option<&'a str>,
    pub rows: Option<u64>,
    pub cascaded: Option<u64>,
    pub truncated: bool,
}

impl<'a> Entry<'a> {
    pub fn new(database: &'a Database, operation: &'static str, verdict: Option<&'a Verdict>) -> Self {
        Self {
            database,
            operation,
            verdict,
            started: Instant::now(),
            settled: false,
            finished: false,
            decision: verdict.map(|verdict| verdict.decision),
            preview: None,
            approver: None,
            rows: None,
            cascaded: None,
            truncated: false,
        }
    }

    /// Records that a write which cannot be undone is about to run.
    pub fn announce(&self) -> Result<()> {
        self.write("started", None)
    }

    /// Records the outcome ahead of the end of the call. Only a later error adds another record.
    pub fn settle(&mut self, outcome: &str) -> Result<()> {
        self.write(outcome, None)?;
        self.settled = true;
        Ok(())
    }

    /// Leaves the record to a later step of the same operation.
    pub fn defer(&mut self) {
        self.settled = true;
    }

    /// Records how the call ended, and gives its error the verdict.
    pub fn finish<T>(mut self, result: Result<T>) -> Result<T> {
        let result = result.and_then(|value| if self.settled { Ok(value) } else { self.settle("ok").map(|()| value) });
        self.finished = true;
        result.map_err(|error| {
            // The caller needs the first error more than news of a second.
            let _ = self.write(error.code().as_str(), error.sqlstate());
            match self.verdict {
                Some(verdict) => error.with_verdict(verdict),
                None => error,
            }
        })
    }

    fn write(&self, outcome: &str, sqlstate: Option<&str>) -> Result<()> {
        let Some(Audit(sink)) = &self.database.shared.audit else { return Ok(()) };
        let context = &self.database.context;
        let record = AuditRecord {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            operation: self.operation,
            outcome,
            requester: context.requester.as_deref(),
            tenant: context.tenant.as_deref(),
            tool: context.tool.as_deref(),
            client: context.client.as_deref(),
            model: context.model.as_deref(),
            prompt_version: context.prompt_version.as_deref(),
            contract_version: context.contract_version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION")),
            role: context.role.as_deref(),
            target: self.database.target(),
            fingerprint: self.verdict.map(Verdict::fingerprint),
            query: self.verdict.map(Verdict::redacted),
            tier: self.verdict.map(|verdict| verdict.tier),
            decision: self.decision,
            preview: self.preview.as_deref(),
            approver: self.approver,
            rows: self.rows,
            cascaded: self.cascaded,
            duration_ms: self.started.elapsed().as_micros() as f64 / 1000.0,
            sqlstate,
            truncated: self.truncated,
        };
        sink(&record, self.operation == "execute").map_err(|why| {
            Error::new(ErrorCode::Audit, format!("refused, since its audit record cannot be written: {why}"))
        })
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if !self.finished {
            // There is no caller left to tell.
            let _ = self.write("cancelled", None);
        }
    }
}
