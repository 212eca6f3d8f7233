//! All that execution relies on, in the form in which a preview is stored.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::domain::ToolUse;
use super::{WriteRequest, WriteStep, unversioned};
use crate::change::{Cause, ChangeAction, ChangeSet, Impact, Marks, TableChange};
use crate::ledger::{WriteState, later, millis};
use crate::{Database, Error, ErrorCode, Result, Value};

/// The format of a stored preview. A field may be added within a version if an earlier release can safely ignore it.
const VERSION: u64 = 1;

/// What a stored preview holds besides its record. A loaded one works these out again, or goes without.
const DERIVED: [&str; 6] = ["id", "answered", "verdict", "needs_approval", "phrase", "sample"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub version: u64,
    pub nonce: String,
    pub target: String,
    pub scope: String,
    /// When it was checked, in milliseconds since 1970, so that MongoDB's `new Date()` stays the same.
    pub checked_at: u64,
    pub expires_at: u64,
    /// The statement, or all the steps as a script.
    pub query: String,
    pub params: Vec<Value>,
    #[serde(skip_serializing_if = "is_one_step")]
    pub steps: Vec<WriteStep>,
    pub tool: Option<ToolUse>,
    /// The write whose rows it restores. It then has no steps.
    pub undoes: Option<String>,
    pub requester: Option<String>,
    pub tenant: Option<String>,
    pub reason: Option<String>,
    pub no_undo: bool,
    #[serde(flatten)]
    pub impact: Impact,
    /// Something other than the verdict calls for a person.
    pub must_ask: bool,
    /// The engine cannot keep it within any number of rows.
    pub cannot_hold: bool,
    /// It is an undo whose preview showed rows that triggers leave unlike the record.
    pub accepts_unlike: bool,
    /// Its later steps were shown as a run has measured them, after the earlier ones.
    pub is_measured: bool,
    /// This login may not undo it, but its rows are kept for one that may.
    pub lacks_undo_rights: bool,
    /// How often its new values have been found to differ, in the previews that this one has taken the place of.
    pub shifts: u32,
    /// Tells which `SANDAL_KEY` the marks of closed values were made with.
    pub key_id: Option<String>,
    pub previewed: Vec<Previewed>,
}

/// What the preview found for one step.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Previewed {
    pub affected: Option<u64>,
    pub cascaded: u64,
    pub selects_every_row: bool,
    /// Counting took too long, so execution does not try.
    pub skips_count: bool,
    pub tables: Vec<PreviewedRows>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct PreviewedRows {
    /// The table's id.
    pub table: String,
    pub action: ChangeAction,
    pub cause: Cause,
    pub rows: u64,
    pub marks: Option<Marks>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_marks: Option<Marks>,
}

fn is_one_step(steps: &[WriteStep]) -> bool {
    steps.len() == 1
}

impl Previewed {
    pub fn of(set: &ChangeSet, skips_count: bool) -> Self {
        let changes = set.changes.iter().filter(|change| change.cause != Cause::Trigger);
        let tables = changes.map(|change| PreviewedRows {
            table: change.id.clone(),
            action: change.action,
            cause: change.cause,
            rows: change.rows,
            marks: change.marks.clone(),
            new_marks: change.new_marks.clone(),
        });
        Self {
            affected: set.affected,
            cascaded: set.rows(|change| change.cause == Cause::ForeignKey),
            selects_every_row: set.selects_every_row,
            skips_count,
            tables: tables.collect(),
        }
    }

    /// The first change of `set` in which rows get other computed values than these, and how many do.
    pub fn shifted<'s>(&self, set: &'s ChangeSet) -> Option<(&'s TableChange, usize)> {
        set.changes.iter().find_map(|change| {
            let is_like = |table: &&PreviewedRows| {
                (&table.table, table.action, table.cause) == (&change.id, change.action, change.cause)
            };
            let (now, shown) = (change.new_marks.as_ref()?, self.tables.iter().find(is_like)?.new_marks.as_ref()?);
            let rows = if change.overwrites() { now.changed_from(shown) } else { now.missing_from(&[shown]).len() };
            (rows > 0).then_some((change, rows))
        })
    }
}

impl Record {
    pub fn new(database: &Database, request: WriteRequest, now: SystemTime) -> Self {
        let (query, params) = match request.steps.as_slice() {
            [only] => (only.query.clone(), only.params.clone()),
            steps => (script(steps.iter().map(|step| step.query.as_str())), Vec::new()),
        };
        let (context, checked_at) = (&database.context, millis(now));
        Self {
            version: VERSION,
            nonce: crate::token(),
            target: database.target().to_owned(),
            scope: database.scope(),
            checked_at,
            expires_at: later(checked_at, database.policy().limits.preview_for),
            query,
            params,
            steps: request.steps,
            requester: context.requester.clone(),
            tenant: context.tenant.clone(),
            reason: request.reason,
            no_undo: request.no_undo,
            ..Self::default()
        }
    }

    /// The same write, to be previewed again.
    pub fn renewed(&self, database: &Database) -> Self {
        let (steps, reason) = (self.steps.clone(), self.reason.clone());
        let request = WriteRequest { steps, reason, no_undo: self.no_undo, rehearse: false };
        Self {
            query: self.query.clone(),
            tool: self.tool.clone(),
            undoes: self.undoes.clone(),
            requester: self.requester.clone(),
            ..Self::new(database, request, SystemTime::now())
        }
    }

    pub fn checked_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(later(self.checked_at, Duration::ZERO))
    }

    pub fn to_json(&self) -> Result<Map<String, Json>> {
        match serde_json::to_value(self) {
            Ok(Json::Object(fields)) => Ok(fields),
            _ => Err(Error::argument("a parameter cannot be put in a preview")),
        }
    }
}

/// Statements as one text. The semicolon of each that ends in a comment has a line of its own.
pub(super) fn script<'a>(statements: impl Iterator<Item = &'a str>) -> String {
    let ended = |statement: &str| {
        let statement = statement.trim().trim_end_matches(';');
        let has_comment = statement.lines().last().is_some_and(|line| line.contains("--") || line.contains('#'));
        format!("{statement}{};", if has_comment { "\n" } else { "" })
    };
    statements.map(ended).collect::<Vec<_>>().join("\n")
}

/// A stored preview, read back and found unaltered.
pub(super) struct Stored {
    pub id: String,
    pub record: Record,
    /// The record as it was stored, with any fields that this release does not know.
    pub fields: Map<String, Json>,
    /// It had been answered before it was stored.
    pub answered: Option<WriteState>,
}

impl Stored {
    pub fn read(json: &str, preview_for: Duration) -> Result<Self> {
        let no_preview = |detail: String| Error::argument(format!("this is not the JSON of a preview{detail}"));
        let mut fields: Map<String, Json> = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| no_preview(format!(" (line {})", error.line())))?;
        let id = fields.get("id").and_then(Json::as_str).ok_or_else(|| no_preview(String::new()))?.to_owned();
        let answered = fields.get("answered").and_then(|state| WriteState::deserialize(state).ok());
        fields.retain(|name, _| !DERIVED.contains(&name.as_str()));
        let read = match fields.get("version").map(Json::as_u64) {
            None => unversioned::read(&fields, preview_for),
            Some(Some(VERSION)) => Record::deserialize(&fields).ok().map(|record| (digest(&fields), record)),
            Some(_) => {
                return Err(Error::argument(
                    "the preview was stored by a later release, in a format that this one lacks",
                )
                .with_hint("load it with that release, or preview the write again"));
            }
        };
        let (digest, mut record) = read.ok_or_else(|| no_preview(String::new()))?;
        if digest != id {
            return Err(Error::new(ErrorCode::PreviewMismatch, "the preview has been altered since it was made"));
        }
        if record.steps.is_empty() && record.undoes.is_none() {
            record.steps.push(WriteStep { query: record.query.clone(), params: record.params.clone() });
        }
        Ok(Self { id, record, fields, answered })
    }
}

/// A preview's id. It is taken from the JSON, and not from our types, so that a new field alters no old preview.
pub(super) fn digest(fields: &Map<String, Json>) -> String {
    crate::digest(&canonical_object(fields))
}

/// Whatever passes JSON on may sort its keys, and may write `10.0` as `10`.
fn canonical(json: &Json) -> Json {
    match json {
        Json::Number(number) => number.as_f64().map(|number| number + 0.0).into(),
        Json::Array(items) => items.iter().map(canonical).collect(),
        Json::Object(fields) => canonical_object(fields),
        _ => json.clone(),
    }
}

fn canonical_object(fields: &Map<String, Json>) -> Json {
    let mut fields: Map<_, _> = fields.iter().map(|(name, value)| (name.clone(), canonical(value))).collect();
    fields.sort_keys();
    fields.into()
}
