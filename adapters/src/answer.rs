//! One call for any statement, and the one JSON shape of its answer.

use std::time::SystemTime;

use sandal_core::Verdict;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::read::Checked;
use crate::{Approval, Database, Error, Outcome, Preview, QueryResult, Result, Rows, Status, TableRows, Value};

/// What [`Database::submit`] did with a statement.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum Step {
    /// It was a read, and has run.
    Read(QueryResult),
    /// It is a write, and has been previewed.
    Write(Preview),
}

/// What [`Database::run`] does with a write.
#[derive(Debug, Clone)]
pub enum Intent {
    /// Previews it, and no more.
    DryRun,
    /// Executes it with this approval, which may be [`Approval::none`].
    Execute(Approval),
}

/// How an operation ended. It serialises as the answer of `sandal-db query --json`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Answer {
    /// The verdict, unless the operation failed before it had one.
    pub verdict: Option<Verdict>,
    /// The rows that were read or returned.
    pub rows: Rows,
    /// The rows that a write changed, or would change.
    pub affected: Option<u64>,
    /// The rows that foreign keys changed besides, or would.
    pub cascades: Vec<TableRows>,
    /// How a write that ran ended.
    pub status: Option<Status>,
    /// The preview of a write that has not run.
    pub preview: Option<Box<Preview>>,
    /// Why it was blocked, unapproved or failed.
    pub error: Option<Error>,
}

impl Database {
    /// Runs a statement if it is a read, and previews it otherwise.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, or the database fails.
    pub async fn submit(&self, query: &str, params: &[Value]) -> Result<Step> {
        self.step(query, params, false).await
    }

    /// Runs any statement as far as `intent` allows. A refusal or failure is part of the answer.
    pub async fn run(&self, query: &str, params: &[Value], intent: Intent) -> Answer {
        match (self.step(query, params, matches!(intent, Intent::Execute(_))).await, intent) {
            (Err(error), _) => error.into(),
            (Ok(Step::Read(result)), _) => result.into(),
            (Ok(Step::Write(preview)), Intent::DryRun) => preview.into(),
            (Ok(Step::Write(preview)), Intent::Execute(approval)) => self.answer(preview, approval).await,
        }
    }

    /// The same as [`execute`](Self::execute), as an answer. If the write does not run, it keeps the preview's counts.
    pub async fn answer(&self, preview: Preview, approval: Approval) -> Answer {
        match Box::pin(self.execute_preview(&preview, &approval)).await {
            Ok(outcome) => outcome.into(),
            Err(error) => Answer { error: Some(error), ..preview.into() },
        }
    }

    /// A write that `will_execute` at once gets one audit record, for both steps.
    async fn step(&self, query: &str, params: &[Value], will_execute: bool) -> Result<Step> {
        let now = SystemTime::now();
        let verdict = match self.read_or_verdict(query, params, now).await? {
            Checked::Read(result) => return Ok(Step::Read(result)),
            Checked::Other(verdict) => verdict,
        };
        Box::pin(self.preview_checked(verdict, query, params, now, will_execute)).await.map(Step::Write)
    }
}

impl From<QueryResult> for Answer {
    fn from(result: QueryResult) -> Self {
        Self { verdict: Some(result.verdict), rows: result.rows, ..Self::default() }
    }
}

impl From<Preview> for Answer {
    fn from(preview: Preview) -> Self {
        let (verdict, affected, cascades) = (preview.verdict().clone(), preview.affected, preview.cascades.clone());
        Self { verdict: Some(verdict), affected, cascades, preview: Some(Box::new(preview)), ..Self::default() }
    }
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        let Outcome { verdict, status, affected, cascades, rows } = outcome;
        Self { verdict: Some(verdict), rows, affected, cascades, status: Some(status), ..Self::default() }
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self { verdict: error.verdict().cloned(), error: Some(error), ..Self::default() }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("verdict", &self.verdict)?;
        map.serialize_entry("columns", self.rows.columns())?;
        map.serialize_entry("rows", &self.rows)?;
        map.serialize_entry("truncated", &self.rows.truncated())?;
        map.serialize_entry("affected", &self.affected)?;
        map.serialize_entry("cascades", &self.cascades)?;
        map.serialize_entry("error", &self.error)?;
        if let Some(status) = &self.status {
            map.serialize_entry("status", status)?;
        }
        if let Some(preview) = &self.preview {
            map.serialize_entry("preview", preview)?;
        }
        map.end()
    }
}
