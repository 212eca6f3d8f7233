//! One call for any statement, and the one JSON shape of its answer.

use std::time::SystemTime;

use sandal_core::Verdict;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::read::Checked;
use crate::{
    Approval, Change, Database, Error, Outcome, Preview, QueryResult, Result, Rows, Status, TableRows, Value,
    WriteRequest,
};

/// What [`Database::submit`] did with a statement.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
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
    /// Parks it in the ledger for a person to answer. The answer's error says that it needs approval.
    Propose,
    /// Executes it with this approval, which may be [`Approval::none`].
    Execute(Approval),
}

/// How an operation ended. It serialises as the answer of `sandal-db query --json`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Answer {
    /// The id of the write: of its outcome, or of the preview that this answer has.
    pub id: Option<String>,
    /// The verdict, unless the operation failed before it had one.
    pub verdict: Option<Verdict>,
    /// The rows that were read or returned, and the server's warnings.
    pub rows: Rows,
    /// The rows that a write changed, or would change.
    pub affected: Option<u64>,
    /// The rows that had come to match since its preview, and were left alone.
    pub left_out: u64,
    /// The rows that foreign keys changed besides, or would.
    pub cascades: Vec<TableRows>,
    /// What a write that ran has changed.
    pub changes: Vec<Change>,
    /// A write that ran can be undone.
    pub undoable: bool,
    /// How a write that ran ended.
    pub status: Option<Status>,
    /// The preview of a write that has not run. After `exceeded` or `stale_preview` it is the new one.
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
        self.step(WriteRequest::new(query, params), false).await
    }

    /// Runs any statement as far as `intent` allows. A refusal or failure is part of the answer.
    pub async fn run(&self, query: &str, params: &[Value], intent: Intent) -> Answer {
        self.run_write(WriteRequest::new(query, params), intent).await
    }

    /// The same as [`run`](Self::run), for several statements or with options.
    pub async fn run_write(&self, request: WriteRequest, intent: Intent) -> Answer {
        match (self.step(request, !matches!(intent, Intent::DryRun)).await, intent) {
            (Err(error), _) => error.into(),
            (Ok(Step::Read(result)), _) => result.into(),
            (Ok(Step::Write(preview)), Intent::DryRun) => preview.into(),
            (Ok(Step::Write(preview)), Intent::Propose) => {
                let error = Box::pin(self.park(&preview)).await.err().unwrap_or_else(|| preview.unapproved());
                Answer { error: Some(error), ..preview.into() }
            }
            (Ok(Step::Write(preview)), Intent::Execute(approval)) => self.answer(preview, approval).await,
        }
    }

    /// The same as [`execute`](Self::execute), as an answer. If the write does not run, it keeps the preview's counts.
    pub async fn answer(&self, preview: Preview, approval: Approval) -> Answer {
        match Box::pin(self.execute_preview(&preview, &approval)).await {
            Ok(outcome) => outcome.into(),
            Err(error) => {
                let preview = error.preview().cloned().unwrap_or(preview);
                Answer { error: Some(error), ..preview.into() }
            }
        }
    }

    /// A write that `goes_on` at once gets one audit record, for both steps.
    async fn step(&self, request: WriteRequest, goes_on: bool) -> Result<Step> {
        let now = SystemTime::now();
        let verdict = match request.steps.as_slice() {
            [only] => match self.read_or_verdict(&only.query, &only.params, now).await? {
                Checked::Read(result) => return Ok(Step::Read(result)),
                Checked::Other(verdict) => Some(verdict),
            },
            _ => None,
        };
        Box::pin(self.preview_request(request, verdict, now, goes_on)).await.map(Step::Write)
    }
}

impl From<QueryResult> for Answer {
    fn from(result: QueryResult) -> Self {
        Self { verdict: Some(result.verdict), rows: result.rows, ..Self::default() }
    }
}

impl From<Preview> for Answer {
    fn from(preview: Preview) -> Self {
        let (id, verdict) = (Some(preview.id().to_owned()), Some(preview.verdict().clone()));
        let (affected, cascades) = (preview.affected, preview.cascades.clone());
        Self { id, verdict, affected, cascades, preview: Some(Box::new(preview)), ..Self::default() }
    }
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        let Outcome { id, verdict, status, affected, left_out, cascades, changes, undoable, rows } = outcome;
        let (id, verdict, status) = (Some(id), Some(verdict), Some(status));
        Self { id, verdict, rows, affected, left_out, cascades, changes, undoable, status, preview: None, error: None }
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        match error.preview().cloned() {
            Some(preview) => Self { error: Some(error), ..preview.into() },
            None => Self { verdict: error.verdict().cloned(), error: Some(error), ..Self::default() },
        }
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
        if !self.rows.warnings().is_empty() {
            map.serialize_entry("warnings", self.rows.warnings())?;
        }
        if let Some(id) = &self.id {
            map.serialize_entry("id", id)?;
        }
        if let Some(status) = &self.status {
            map.serialize_entry("status", status)?;
            map.serialize_entry("left_out", &self.left_out)?;
            map.serialize_entry("changes", &self.changes)?;
            map.serialize_entry("undoable", &self.undoable)?;
        }
        match &self.preview {
            Some(preview) if preview.is_revealed() => map.serialize_entry("preview", &preview.shown())?,
            Some(preview) => map.serialize_entry("preview", preview)?,
            None => {}
        }
        map.end()
    }
}
