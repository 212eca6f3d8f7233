//! Bounded reads.

use std::borrow::Cow;
use std::ops::Deref;
use std::time::SystemTime;

use bson::Document;
use sandal_core::{Caller, Decision, Dialect, Guard, Tier, Verdict};

use crate::audit::Entry;
use crate::engine::{Read, Statement};
use crate::judge::{Proof, is_allowed_read, unsettled};
use crate::knowledge::Known;
use crate::rows::Caps;
use crate::{Database, Error, ErrorCode, Result, Rows, Value};

/// How often a read is judged, when its tables keep changing.
const MAX_ATTEMPTS: usize = 4;

/// The answer to a read. It dereferences to its [`Rows`].
#[derive(Debug, Clone)]
pub struct QueryResult {
    /// Why it was allowed, and what ran.
    pub verdict: Verdict,
    /// The rows.
    pub rows: Rows,
}

impl Deref for QueryResult {
    type Target = Rows;

    fn deref(&self) -> &Rows {
        &self.rows
    }
}

/// What became of an operation that may be a read.
pub(crate) enum Checked {
    Read(QueryResult),
    /// It is not blocked, but is no read or needs approval. Nothing has run.
    Other(Verdict),
}

/// What a verdict says to run, in the form that its engine takes.
pub(crate) enum Runnable<'a> {
    Sql(Cow<'a, str>, &'a [Value]),
    Commands(Cow<'a, [Document]>, bool),
}

impl Runnable<'_> {
    pub fn statement(&self) -> Statement<'_> {
        match self {
            Self::Sql(text, params) => Statement::Sql(text, params),
            Self::Commands(commands, on_admin) => Statement::Commands { commands, on_admin: *on_admin },
        }
    }
}

impl Database {
    /// Runs a read, bounded in rows, bytes and time, under the engine's own read-only lock.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, it is no read, or the database fails. The error carries the verdict.
    pub async fn query(&self, query: &str, params: &[Value]) -> Result<QueryResult> {
        match self.read_or_verdict(query, params, SystemTime::now()).await? {
            Checked::Read(result) => Ok(result),
            Checked::Other(verdict) => Entry::new(self, "query", Some(&verdict)).finish(Err(no_read(&verdict))),
        }
    }

    /// The rows of `result` as a caller who is not `unmasked` would have got them for that query. Nothing runs.
    ///
    /// # Errors
    ///
    /// If such a caller's query would have been blocked, or the catalog cannot be read.
    pub async fn masked_rows(&self, query: &str, params: &[Value], result: &QueryResult) -> Result<Rows> {
        let mut rows = result.rows.clone();
        if self.context.unmasked && !self.policy().access.masks.is_empty() {
            let (inquiry, caller) = (self.inquire(), Caller { unmasked: false, ..self.caller() });
            let check = |guard: &Guard| self.check_bound(guard, query, params, SystemTime::now());
            let (verdict, _) = self.settle(&inquiry, caller, Proof::Included, check, |verdict| verdict).await?;
            self.admit(&verdict)?;
            self.conceal(&mut rows, verdict.plan())?;
        }
        Ok(rows)
    }

    /// Judges an operation, and runs it if it is an allowed read. If a table has changed under its verdict, what the
    /// server said is thrown away unseen, and it is judged again.
    pub(crate) async fn read_or_verdict(&self, query: &str, params: &[Value], now: SystemTime) -> Result<Checked> {
        let (inquiry, check) = (self.inquire(), |guard: &Guard| self.check_bound(guard, query, params, now));
        let mut proof = Proof::WithTheRead;
        for _ in 0..MAX_ATTEMPTS {
            let settled = self.settle(&inquiry, self.caller(), proof, check, |verdict| verdict).await;
            let (verdict, known) = settled.or_else(|error| self.fail_unjudged("query", query, error))?;
            if verdict.decision != Decision::Block && !is_allowed_read(&verdict) {
                return Ok(Checked::Other(verdict));
            }
            let mut entry = Entry::new(self, "query", Some(&verdict));
            let rows = match self.read_unless_stale(&verdict, params, &known).await {
                Some(Ok(rows)) => Ok(noted(rows, &mut entry)),
                Some(Err(error)) => Err(Box::pin(self.with_repairs(error, query)).await),
                None => {
                    let names = verdict.consulted();
                    match Box::pin(inquiry.learn(&known, names, names, false)).await {
                        Ok(_) => {
                            entry.defer();
                            proof = Proof::Included;
                            continue;
                        }
                        Err(error) => Err(error),
                    }
                }
            };
            let rows = entry.finish(rows)?;
            return Ok(Checked::Read(QueryResult { verdict, rows }));
        }
        self.fail_unjudged("query", query, unsettled())
    }

    /// Gives nothing if the verdict was based on tables that have changed.
    async fn read_unless_stale(&self, verdict: &Verdict, params: &[Value], known: &Known) -> Option<Result<Rows>> {
        let runnable = self.runnable(verdict, params);
        let read = match self.admit_read(verdict, runnable.statement()).await {
            Ok(read) => read,
            Err(error) => return Some(Err(error)),
        };
        let (names, conceal) = (verdict.consulted(), |rows| self.concealed(rows, verdict));
        if names.is_empty() || !self.policy().restricts_data() {
            return Some(self.engine().read(read).await.and_then(conceal));
        }
        match self.engine().read_and_stamp(read, names, &conceal).await {
            Ok((rows, stamps)) => known.has_stamps(names, &stamps).then_some(rows),
            Err(error) => Some(Err(error)),
        }
    }

    /// Runs a read whose verdict has just been made.
    pub(crate) async fn read(&self, verdict: &Verdict, params: &[Value], entry: &mut Entry<'_>) -> Result<Rows> {
        let runnable = self.runnable(verdict, params);
        let rows = self.engine().read(self.admit_read(verdict, runnable.statement()).await?).await?;
        Ok(noted(self.concealed(rows, verdict)?, entry))
    }

    pub(crate) async fn admit_read<'a>(&'a self, verdict: &Verdict, statement: Statement<'a>) -> Result<Read<'a>> {
        self.admit(verdict)?;
        if verdict.plan().names_last_id {
            return Err(no_last_id().with_verdict(verdict));
        }
        if self.policy().limits.max_cost.is_some() {
            Box::pin(self.check_cost(verdict, statement)).await?;
        }
        let (caps, explains_write) = (self.caps(verdict), verdict.plan().explains_write);
        Ok(Read { caps, explains_write, ..self.plain_read(statement) })
    }

    fn concealed(&self, mut rows: Rows, verdict: &Verdict) -> Result<Rows> {
        self.conceal(&mut rows, verdict.plan()).map(|()| rows)
    }

    pub(crate) fn plain_read<'a>(&'a self, statement: Statement<'a>) -> Read<'a> {
        Read { statement, caps: Caps::NONE, context: &self.context, explains_write: false }
    }

    pub(crate) fn caps(&self, verdict: &Verdict) -> Caps {
        let (limits, size) = (&self.policy().limits, |number: u64| number.try_into().unwrap_or(usize::MAX));
        Caps { rows: size(verdict.row_limit.unwrap_or(limits.max_rows)), bytes: size(limits.max_bytes) }
    }

    /// A blocked verdict gives nothing to run.
    pub(crate) fn runnable<'a>(&self, verdict: &'a Verdict, params: &'a [Value]) -> Runnable<'a> {
        let plan = verdict.plan();
        if self.dialect() != Dialect::Mongodb {
            return Runnable::Sql(verdict.probe_query().unwrap_or_default(), params);
        }
        let mut commands = match verdict.tier {
            Tier::Read => Cow::Owned(verdict.probe_command().into_iter().collect()),
            _ => Cow::Borrowed(plan.commands.as_slice()),
        };
        if plan.relative_names {
            for (key, name) in commands.to_mut().iter_mut().flat_map(Document::iter_mut) {
                if let ("renameCollection" | "to", Some(relative)) = (key.as_str(), name.as_str()) {
                    *name = format!("{}.{relative}", self.engine().database()).into();
                }
            }
        }
        Runnable::Commands(commands, plan.on_admin)
    }
}

fn noted(rows: Rows, entry: &mut Entry<'_>) -> Rows {
    (entry.rows, entry.truncated) = (Some(rows.len() as u64), rows.truncated());
    rows
}

pub(crate) fn no_read(verdict: &Verdict) -> Error {
    let code =
        if verdict.decision == Decision::Confirm { ErrorCode::NeedsApproval } else { ErrorCode::InvalidArgument };
    Error::new(code, format!("only reads that need no approval run here, and this is `{}`", verdict.tier))
        .with_hint("preview it, and then execute the preview")
}

/// Callers take turns with a pooled session, so its `LAST_INSERT_ID()` would be that of anybody's row, or of none.
pub(crate) fn no_last_id() -> Error {
    Error::new(ErrorCode::Blocked, "blocked: it asks for the last inserted id, but follows no insert in its session")
        .with_hint("separate calls share no session: make this and the insert two steps of one write")
}
