//! The audit log: one record for each operation, with no values, rows or secrets in it.

mod file;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use sandal_core::{Decision, Rule, Tier, Verdict};
use schemars::JsonSchema;
use serde::Serialize;

use self::file::Log;
use crate::{Context, Error, ErrorCode, Result, locked};

/// One line of the audit log. Later releases only add fields.
#[derive(Debug, Clone, Serialize, JsonSchema)]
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
    /// From the context. It ties the record to the host's own logs and traces.
    pub trace_id: Option<&'a str>,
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
    /// The id of the rule that blocked the operation.
    pub rule: Option<&'a str>,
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
pub struct Audit {
    sink: Arc<Sink>,
    path: Option<PathBuf>,
}

impl Audit {
    /// Appends JSON lines to a file, which is created readable by its owner alone. A write's line reaches the disk
    /// before the write commits. Once the file has been renamed or removed, the next line goes to a new one.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let log = Log::open(path)
            .map_err(|error| Error::config(format!("cannot open the audit log `{}`: {error}", path.display())))?;
        let (path, log) = (Some(log.path().to_owned()), Mutex::new(log));
        let sink = move |record: &AuditRecord<'_>, durable| {
            locked(&log).append(record, durable).map_err(|error| error.to_string())
        };
        Ok(Self { sink: Arc::new(sink), path })
    }

    /// The absolute path of the file, if records go to one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Hands each record to a function, on the thread of the call. An `Err` means that it was not recorded.
    pub fn callback(sink: impl Fn(&AuditRecord<'_>) -> Result<(), String> + Send + Sync + 'static) -> Self {
        let sink = move |record: &AuditRecord<'_>, _| {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| sink(record)))
                .unwrap_or_else(|_| Err("the callback panicked".into()))
        };
        Self { sink: Arc::new(sink), path: None }
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Audit")
    }
}

/// Where an operation's records go, and whom and what they are about.
pub(crate) struct Origin<'a> {
    pub audit: Option<&'a Audit>,
    pub context: &'a Context,
    pub target: &'a str,
}

/// The record of an operation under way. If it is dropped unfinished, it records a cancellation.
pub(crate) struct Entry<'a> {
    origin: Origin<'a>,
    operation: &'static str,
    verdict: Option<&'a Verdict>,
    started: Instant,
    /// Its outcome is on record.
    settled: bool,
    /// The call has reached its end.
    finished: bool,
    /// The outcome to record if the call is dropped now.
    pub if_dropped: &'static str,
    pub decision: Option<Decision>,
    pub preview: Option<String>,
    pub approver: Option<&'a str>,
    pub rows: Option<u64>,
    pub cascaded: Option<u64>,
    pub truncated: bool,
}

impl<'a> Entry<'a> {
    pub fn new(origin: impl Into<Origin<'a>>, operation: &'static str, verdict: Option<&'a Verdict>) -> Self {
        Self {
            origin: origin.into(),
            operation,
            verdict,
            started: Instant::now(),
            settled: false,
            finished: false,
            if_dropped: "cancelled",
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
        let Some(Audit { sink, .. }) = self.origin.audit else { return Ok(()) };
        let context = self.origin.context;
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
            trace_id: context.trace_id.as_deref(),
            role: context.role.as_deref(),
            target: self.origin.target,
            fingerprint: self.verdict.map(Verdict::fingerprint),
            query: self.verdict.map(Verdict::redacted),
            tier: self.verdict.map(|verdict| verdict.tier),
            decision: self.decision,
            rule: self.verdict.and_then(blocking_rule),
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

/// The gravest finding comes first. It may only describe an operation that the policy, by a later one, does not allow.
fn blocking_rule(verdict: &Verdict) -> Option<&'static str> {
    if verdict.decision != Decision::Block {
        return None;
    }
    let rules = || verdict.findings.iter().map(|finding| finding.rule);
    let gravest = rules().next()?;
    let by_policy = rules().find(|rule| matches!(rule, Rule::ReadOnlyMode | Rule::BlockedTier));
    let only_describes = gravest.tier().is_some_and(|tier| tier < Tier::Forbidden);
    Some(if only_describes { by_policy.unwrap_or(gravest) } else { gravest }.id())
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if !self.finished {
            // There is no caller left to tell.
            let _ = self.write(self.if_dropped, None);
        }
    }
}
