//! What a write would do, found without changing anything.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use sandal_core::{Decision, Verdict};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json};

use super::plan::{Planned, PlannedStep};
use super::record::{Record, Stored, digest};
use super::{WriteRequest, WriteStep};
use crate::audit::Entry;
use crate::change::Impact;
use crate::ledger::{Filing, Provenance, Summary, WriteState, without_login};
use crate::{Column, Database, Error, ErrorCode, Result, Rows, Value};

/// What a write would do. It dereferences to its [`Impact`], and `Display` gives what to show a person.
///
/// It serialises to JSON, which [`Database::load_preview`] reads back in any process. That JSON holds the parameters
/// and the samples, so keep it as safe as the data. However often it is cloned or stored, it is answered once.
#[derive(Debug, Clone)]
pub struct Preview {
    pub(super) made: Arc<Made>,
    /// The database as the requester had it, for a write that was taken from the ledger.
    pub(super) origin: Option<Database>,
    /// What a caller who is `unmasked` is shown. It is never stored.
    pub(super) revealed: Option<Arc<(Impact, Rows)>>,
}

#[derive(Debug)]
pub(super) struct Made {
    id: String,
    verdict: Verdict,
    sample: Rows,
    pub record: Record,
    /// The record as JSON, of which the id is a digest.
    fields: Map<String, Json>,
    /// The statements without their values.
    pub redacted: String,
    pub holds_secret: bool,
    /// It was read from JSON, so other processes may have it too.
    pub is_loaded: bool,
    /// It has been written as JSON, so other processes may have it too.
    pub is_stored: AtomicBool,
    /// How this process has answered it.
    pub answer: OnceLock<WriteState>,
}

impl Deref for Preview {
    type Target = Impact;

    fn deref(&self) -> &Impact {
        self.revealed.as_ref().map_or(self.masked(), |revealed| &revealed.0)
    }
}

impl Preview {
    pub(super) fn new(record: Record, planned: &Planned, sample: Rows) -> Result<Self> {
        let fields = record.to_json()?;
        Ok(Self::assemble(Stored { id: digest(&fields), record, fields, answered: None }, planned, sample, false))
    }

    fn assemble(stored: Stored, planned: &Planned, sample: Rows, is_loaded: bool) -> Self {
        let Stored { id, record, fields, answered } = stored;
        let made = Made {
            id,
            verdict: planned.counted(&record),
            sample,
            redacted: planned.redacted(&record),
            holds_secret: planned.holds_secret(),
            record,
            fields,
            is_loaded,
            is_stored: AtomicBool::new(false),
            answer: answered.map_or_else(OnceLock::new, OnceLock::from),
        };
        Self { made: Arc::new(made), origin: None, revealed: None }
    }

    pub(super) fn record(&self) -> &Record {
        &self.made.record
    }

    /// Unique to this preview, and a digest of its statements, parameters, database and rows.
    pub fn id(&self) -> &str {
        &self.made.id
    }

    /// The statement, as it was given. Several are joined into a script.
    pub fn query(&self) -> &str {
        &self.record().query
    }

    /// The parameters of its only statement.
    pub fn params(&self) -> &[Value] {
        &self.record().params
    }

    /// Its statements, each with its parameters. An undo has none.
    pub fn steps(&self) -> &[WriteStep] {
        &self.record().steps
    }

    /// The strictest verdict of its statements, with the threshold applied. Its findings hold the review of any DDL.
    pub fn verdict(&self) -> &Verdict {
        &self.made.verdict
    }

    /// A few of the rows at stake, without the columns that the access rules close. A loaded preview has none.
    pub fn sample(&self) -> &Rows {
        self.revealed.as_ref().map_or(&self.made.sample, |revealed| &revealed.1)
    }

    /// Its impact with the masks in place, even for a caller who is `unmasked`: what a model may be told.
    pub fn masked(&self) -> &Impact {
        &self.record().impact
    }

    /// Whether a person must approve it.
    pub fn needs_approval(&self) -> bool {
        self.verdict().decision != Decision::Allow || self.record().must_ask
    }

    /// What that person must type, if anything.
    pub fn phrase(&self) -> Option<&str> {
        self.verdict().phrase.as_deref()
    }

    /// Why the requester wants it, in their own words.
    pub fn reason(&self) -> Option<&str> {
        self.record().reason.as_deref()
    }

    /// The id of the write that it would undo.
    pub fn undoes(&self) -> Option<&str> {
        self.record().undoes.as_deref()
    }

    /// Who asked for it.
    pub fn requester(&self) -> Option<&str> {
        self.record().requester.as_deref()
    }

    /// For which tenant.
    pub fn tenant(&self) -> Option<&str> {
        self.record().tenant.as_deref()
    }

    /// What there is to show of it, as JSON. Unlike the stored form, it cannot be loaded.
    pub fn shown(&self) -> impl Serialize + '_ {
        #[derive(Serialize)]
        struct Shown<'a> {
            target: &'a str,
            query: &'a str,
            params: &'a [Value],
            steps: &'a [WriteStep],
            undoes: Option<&'a str>,
            requester: Option<&'a str>,
            tenant: Option<&'a str>,
            reason: Option<&'a str>,
            #[serde(flatten)]
            impact: &'a Impact,
        }
        let shown = Shown {
            target: &self.record().target,
            query: self.query(),
            params: self.params(),
            steps: self.steps(),
            undoes: self.undoes(),
            requester: self.requester(),
            tenant: self.tenant(),
            reason: self.reason(),
            impact: self,
        };
        self.with_verdict(self.sample(), shown)
    }

    /// Whether it shows values that its stored form masks.
    pub(crate) fn is_revealed(&self) -> bool {
        self.revealed.is_some()
    }

    /// The stored form, without taking note that it has been stored.
    pub(super) fn stored(&self) -> impl Serialize + '_ {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            answered: Option<&'a WriteState>,
            #[serde(flatten)]
            fields: &'a Map<String, Json>,
        }
        self.with_verdict(&self.made.sample, Stored { answered: self.made.answer.get(), fields: &self.made.fields })
    }

    fn with_verdict<'a>(&'a self, sample: &'a Rows, rest: impl Serialize + 'a) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct Sample<'a> {
            columns: &'a [Column],
            rows: &'a Rows,
        }
        #[derive(Serialize)]
        struct Shape<'a, T> {
            id: &'a str,
            verdict: &'a Verdict,
            needs_approval: bool,
            phrase: Option<&'a str>,
            sample: Sample<'a>,
            #[serde(flatten)]
            rest: T,
        }
        let (needs_approval, sample) = (self.needs_approval(), Sample { columns: sample.columns(), rows: sample });
        Shape { id: self.id(), verdict: self.verdict(), needs_approval, phrase: self.phrase(), sample, rest }
    }

    /// The error that says why it needs approval.
    pub(crate) fn unapproved(&self) -> Error {
        let verdict = self.verdict();
        let cause = match (verdict.decision, self.notes.first(), verdict.findings.first()) {
            (Decision::Allow, Some(note), _) => note,
            (_, _, Some(finding)) => &finding.message,
            _ => "the policy says so",
        };
        let count = self.ceiling.map_or_else(String::new, |rows| format!(" ({rows} rows in all)"));
        Error::new(ErrorCode::NeedsApproval, format!("needs approval: {cause}{count}"))
            .with_hint("a person must see the preview and approve it")
    }

    /// How the ledger takes it in.
    pub(super) fn filing(&self, database: &Database) -> Filing<'_> {
        let record = self.record();
        let mut changes = record.impact.changes.clone();
        changes.iter_mut().for_each(|change| change.sample.clear());
        let summary = Summary {
            query: self.made.redacted.clone(),
            tier: self.verdict().tier,
            reason: record.reason.clone(),
            undoes: record.undoes.clone(),
            affected: self.affected,
            left_out: 0,
            changes,
        };
        let requester = record.requester.clone().or_else(|| database.context.requester.clone());
        let provenance = Provenance {
            context: crate::Context { requester, unmasked: false, ..crate::Context::clone(&database.context) },
            policy: database.policy().clone(),
            audit_file: database.shared.audit.as_ref().and_then(|audit| Some(audit.path()?.to_owned())),
        };
        let (created, expires) = (record.checked_at, record.expires_at);
        Filing { id: self.id(), target: &record.target, created, expires, summary, provenance }
    }
}

impl Error {
    /// After [`ErrorCode::Exceeded`] or [`ErrorCode::StalePreview`], a new preview with what was measured. Approving
    /// that one works.
    pub fn preview(&self) -> Option<&Preview> {
        self.offer()
    }
}

impl Serialize for Preview {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.made.is_stored.store(true, SeqCst);
        self.stored().serialize(serializer)
    }
}

impl Database {
    /// Finds what a write would do, with reads alone.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, before or after counting, it is certain to fail, or the database fails.
    pub async fn preview(&self, query: &str, params: &[Value]) -> Result<Preview> {
        self.preview_write(WriteRequest::new(query, params)).await
    }

    /// The same as [`preview`](Self::preview), for several statements or with options.
    ///
    /// # Errors
    ///
    /// As for `preview`, or if a rehearsal is asked for and something could not be rolled back.
    pub async fn preview_write(&self, request: WriteRequest) -> Result<Preview> {
        Box::pin(self.preview_request(request, None, SystemTime::now(), false)).await
    }

    /// A write that `will_execute` at once gets one audit record, for both steps. A `verdict` on its only statement
    /// saves judging that again.
    pub(crate) async fn preview_request(
        &self,
        request: WriteRequest,
        verdict: Option<Verdict>,
        now: SystemTime,
        will_execute: bool,
    ) -> Result<Preview> {
        let (rehearses, record) = (request.rehearse, Record::new(self, request, now));
        let planned = match verdict {
            Some(verdict) => Planned::new(vec![PlannedStep::new(verdict, record.params.clone())])?,
            None => self.plan(&record, "preview").await?,
        };
        self.preview_planned(record, &planned, rehearses, will_execute).await
    }

    pub(super) async fn preview_planned(
        &self,
        record: Record,
        planned: &Planned,
        rehearses: bool,
        will_execute: bool,
    ) -> Result<Preview> {
        let mut entry = Entry::new(self, if rehearses { "rehearse" } else { "preview" }, Some(&planned.verdict));
        let preview = self.make_preview(record, planned, rehearses, &mut entry).await;
        if will_execute && !rehearses && preview.is_ok() {
            entry.defer();
        }
        entry.finish(preview)
    }

    /// A new preview of the same write, for which it is run and rolled back. Triggers fire, and sequences advance.
    /// If the first one was [recalled](Self::recall), the new one waits in the ledger in its place.
    ///
    /// # Errors
    ///
    /// If something could not be rolled back, or the write fails.
    pub async fn rehearse(&self, preview: &Preview) -> Result<Preview> {
        let database = self.acting_for(preview);
        database.check_origin(preview.record())?;
        let record = preview.record().renewed(&database);
        let planned = database.plan(&record, "rehearse").await?;
        let rehearsed = Box::pin(database.preview_planned(record, &planned, true, false)).await?;
        let rehearsed = Preview { origin: preview.origin.clone(), ..rehearsed };
        if preview.origin.is_some() && preview.made.is_loaded {
            database.ledger().supersede(preview.id(), rehearsed.id()).await?;
            database.file_pending(&rehearsed).await?;
        }
        Ok(rehearsed)
    }

    /// Reads back the JSON of a [`Preview`], and checks its statements again.
    ///
    /// # Errors
    ///
    /// If it was altered, or is for another database or context, or the guard now blocks it.
    pub async fn load_preview(&self, json: &str) -> Result<Preview> {
        let stored = Stored::read(json, self.policy().limits.preview_for)?;
        let planned = Box::pin(self.plan(&stored.record, "execute")).await?;
        let admitted = self.check_origin(&stored.record).and_then(|()| self.admit_steps(&planned));
        admitted.map_err(|error| error.with_verdict(&planned.verdict))?;
        Ok(Preview::assemble(stored, &planned, Rows::default(), true))
    }

    pub(super) fn check_origin(&self, record: &Record) -> Result<()> {
        let mismatch = |what| Err(Error::new(ErrorCode::PreviewMismatch, format!("the preview was made for {what}")));
        if without_login(&record.target) != without_login(self.target()) {
            mismatch(format!("another database, `{}`", record.target))
        } else if record.scope != self.scope() {
            mismatch("another tenant, role or settings".into())
        } else {
            Ok(())
        }
    }

    /// The database that a preview runs on: the requester's, if it came from the ledger.
    pub(super) fn acting_for(&self, preview: &Preview) -> Self {
        let origin = preview.origin.as_ref().filter(|origin| origin.target() == self.target());
        origin.unwrap_or(self).as_tool(preview.record().tool.as_ref())
    }
}
