//! What a write would do, found without changing anything.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use sandal_core::{Count, Decision, Dialect, Verdict};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};

use super::Impact;
use super::domain::ToolUse;
use super::survey::Survey;
use crate::audit::Entry;
use crate::engine::Read;
use crate::{Database, Error, ErrorCode, Result, Rows, Value};

/// All that `execute` relies on. The preview's id is its digest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    nonce: String,
    pub target: String,
    pub scope: String,
    /// When it was checked, in milliseconds since 1970, so that MongoDB's `new Date()` stays the same.
    checked_at: u64,
    pub query: String,
    pub params: Vec<Value>,
    pub tool: Option<ToolUse>,
    #[serde(flatten)]
    pub impact: Impact,
}

impl Record {
    pub fn new(database: &Database, query: &str, params: &[Value], now: SystemTime) -> Self {
        Self {
            nonce: crate::token(),
            target: database.target().to_owned(),
            scope: database.scope(),
            checked_at: now.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64),
            query: query.to_owned(),
            params: params.to_vec(),
            tool: None,
            impact: Impact::default(),
        }
    }

    pub fn checked_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.checked_at)
    }

    /// The verdict with the threshold applied.
    pub fn counted(&self, verdict: Verdict) -> Verdict {
        let Impact { affected: Some(rows), cascades, selects_every_row, .. } = &self.impact else { return verdict };
        let cascaded = cascades.iter().map(|table| table.rows).sum();
        verdict.counted(Count { rows: *rows, cascaded, table_rows: selects_every_row.then_some(*rows) })
    }
}

/// What a write would do. It dereferences to its [`Impact`], and `Display` gives what to show a person.
///
/// It serialises to JSON, which [`Database::load_preview`] reads back in any process. That JSON holds the parameters
/// and the sample, so keep it as safe as the data.
#[derive(Debug)]
pub struct Preview {
    id: String,
    verdict: Verdict,
    sample: Rows,
    pub(super) record: Record,
}

impl Deref for Preview {
    type Target = Impact;

    fn deref(&self) -> &Impact {
        &self.record.impact
    }
}

impl Preview {
    pub(super) fn new(record: Record, verdict: Verdict, sample: Rows) -> Self {
        Self { id: crate::digest(&record), verdict: record.counted(verdict), sample, record }
    }

    /// It is not `Clone`, so that `execute` visibly uses it up.
    pub(crate) fn copy(&self) -> Self {
        Self {
            id: self.id.clone(),
            verdict: self.verdict.clone(),
            sample: self.sample.clone(),
            record: self.record.clone(),
        }
    }

    /// Unique to this preview, and a digest of its statement, parameters, database and counts.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The statement, as it was given.
    pub fn query(&self) -> &str {
        &self.record.query
    }

    /// Its parameters.
    pub fn params(&self) -> &[Value] {
        &self.record.params
    }

    /// The verdict with the threshold applied. Its findings hold the review of any DDL.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// A few of the rows at stake, without the columns that the access rules close. A loaded preview has none.
    pub fn sample(&self) -> &Rows {
        &self.sample
    }

    /// Whether a person must approve it.
    pub fn needs_approval(&self) -> bool {
        self.verdict.decision != Decision::Allow || self.must_ask
    }

    /// What that person must type, if anything.
    pub fn phrase(&self) -> Option<&str> {
        self.verdict.phrase.as_deref()
    }

    /// Why it needs approval, in a few words.
    pub(super) fn reason(&self) -> String {
        let finding = self.verdict.findings.first().map(|finding| finding.message.as_str());
        let note = self.notes.first().map(String::as_str).filter(|_| self.verdict.decision == Decision::Allow);
        let count = self.ceiling.map(|rows| format!(" ({rows} rows in all)")).unwrap_or_default();
        format!("{}{count}", note.or(finding).unwrap_or("the policy says so"))
    }
}

impl Serialize for Preview {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Sample<'a>(&'a Rows);
        impl Serialize for Sample<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut map = serializer.serialize_map(Some(2))?;
                map.serialize_entry("columns", self.0.columns())?;
                map.serialize_entry("rows", self.0)?;
                map.end()
            }
        }
        #[derive(Serialize)]
        struct Shape<'a> {
            id: &'a str,
            verdict: &'a Verdict,
            needs_approval: bool,
            phrase: Option<&'a str>,
            sample: Sample<'a>,
            #[serde(flatten)]
            record: &'a Record,
        }
        let Self { id, verdict, sample, record } = self;
        let (needs_approval, phrase) = (self.needs_approval(), self.phrase());
        Shape { id, verdict, needs_approval, phrase, sample: Sample(sample), record }.serialize(serializer)
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("Database: {}", self.record.target)];
        lines.extend(self.record.tool.iter().map(|tool| format!("Tool: {tool}")));
        // Each line of the statement is marked, so that none can pass for one of ours.
        lines.extend(self.query().lines().map(|line| format!("> {line}")));
        if !self.params().is_empty() && self.record.tool.is_none() {
            lines.push(format!("Parameters: {}", Value::Array(self.params().to_vec()).to_json()));
        }
        lines.extend(self.affected.map(|rows| format!("Rows: {rows}")));
        lines.extend(self.lost.iter().map(|lost| format!("Destroys: {} rows of {}", lost.rows, lost.table)));
        lines.extend(self.cascades.iter().map(|table| format!("Cascades: {} rows of {}", table.rows, table.table)));
        lines.extend(self.triggers.iter().map(|trigger| format!("Fires: {trigger}")));
        lines.extend(self.verdict.findings.iter().map(|finding| format!("Finding: {}", finding.message)));
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        lines.extend(self.ceiling.map(|rows| format!("At most {rows} rows will change.")));
        let hides_text = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let visible = |c: char| if hides_text(c) && c != '\t' { c.escape_default().to_string() } else { c.into() };
        f.write_str(&lines.iter().map(|line| line.chars().map(visible).collect()).collect::<Vec<String>>().join("\n"))
    }
}

impl Database {
    /// Finds what a write would do, with reads alone.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, before or after counting, or the database fails.
    pub async fn preview(&self, query: &str, params: &[Value]) -> Result<Preview> {
        let now = SystemTime::now();
        self.preview_checked(self.verdict("preview", query, params, now).await?, query, params, now, false).await
    }

    /// Reads back the JSON of a [`Preview`], and checks its statement again.
    ///
    /// # Errors
    ///
    /// If it was altered, or is for another database or context, or the guard now blocks it.
    pub async fn load_preview(&self, json: &str) -> Result<Preview> {
        #[derive(Deserialize)]
        struct Stored {
            id: String,
            #[serde(flatten)]
            record: Record,
        }
        let Stored { id, record } = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::argument(format!("this is not the JSON of a preview (line {})", error.line())))?;
        if crate::digest(&record) != id {
            return Err(Error::new(ErrorCode::PreviewMismatch, "the preview has been altered since it was made"));
        }
        let verdict = self.recheck(&record).await?.verdict;
        self.check_origin(&record).and_then(|()| self.admit(&verdict)).map_err(|error| error.with_verdict(&verdict))?;
        Ok(Preview::new(record, verdict, Rows::default()))
    }

    pub(super) fn check_origin(&self, record: &Record) -> Result<()> {
        let mismatch = |what| Err(Error::new(ErrorCode::PreviewMismatch, format!("the preview was made for {what}")));
        match () {
            () if record.target != self.target() => mismatch(format!("another database, `{}`", record.target)),
            () if record.scope != self.scope() => mismatch("another tenant, role or settings".into()),
            () => Ok(()),
        }
    }

    pub(crate) async fn preview_checked(
        &self,
        verdict: Verdict,
        query: &str,
        params: &[Value],
        now: SystemTime,
        will_execute: bool,
    ) -> Result<Preview> {
        let mut entry = Entry::new(self, "preview", Some(&verdict));
        let preview = self.count(Record::new(self, query, params, now), &verdict, &mut entry).await;
        if will_execute && preview.is_ok() {
            entry.defer();
        }
        entry.finish(preview)
    }

    pub(super) async fn count(&self, mut record: Record, verdict: &Verdict, entry: &mut Entry<'_>) -> Result<Preview> {
        self.admit(verdict)?;
        let expected = verdict.plan().parameters.len();
        if self.dialect() != Dialect::Mongodb && expected != record.params.len() && !verdict.plan().writes.is_empty() {
            return Err(Error::parameter_count(expected, record.params.len()));
        }
        self.check_cost(verdict, self.runnable(verdict, &record.params).statement()).await?;
        let survey = Survey::of(self, verdict, &record.params).await?;
        record.impact = self.impact(&survey, verdict).await?;
        let mut sample = Rows::default();
        if let Some(query) = survey.sample.as_ref().filter(|_| record.impact.affected > Some(0)) {
            let read = Read { caps: self.caps(verdict), ..self.plain_read(query.statement()) };
            // A login may be allowed to count rows that it cannot show.
            sample = self.engine().read(read).await.unwrap_or_default();
        }
        let preview = Preview::new(record, verdict.clone(), sample);
        (entry.rows, entry.cascaded) = (preview.affected, Some(preview.cascades.iter().map(|table| table.rows).sum()));
        (entry.decision, entry.preview) = (Some(preview.verdict.decision), Some(preview.id.clone()));
        self.admit(&preview.verdict).map_err(|error| error.with_verdict(&preview.verdict))?;
        Ok(preview)
    }
}
