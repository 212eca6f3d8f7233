//! One write, as the ledger has it.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use sandal_core::{Policy, Tier};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::change::{Change, Impact};
use crate::{Context, Error, Result, Row};

/// Where a write stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteState {
    /// It waits for a person.
    Pending,
    /// A person said no.
    Declined,
    /// Nobody answered in time.
    Expired,
    /// It was committed.
    Applied,
    /// It was rolled back, or stopped where its error says.
    Failed,
    /// It is running, or its process or connection ended before the outcome was known.
    Unknown,
    /// It was committed, and later undone.
    Undone,
}

impl WriteState {
    /// Every state.
    pub const ALL: [Self; 7] =
        [Self::Pending, Self::Declined, Self::Expired, Self::Applied, Self::Failed, Self::Unknown, Self::Undone];

    /// The state as it appears in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Declined => "declined",
            Self::Expired => "expired",
            Self::Applied => "applied",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::Undone => "undone",
        }
    }
}

impl FromStr for WriteState {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            Error::argument(format!("a write's state is one of {}", Self::ALL.map(Self::as_str).join(", ")))
        })
    }
}

/// One write in the [`Ledger`](super::Ledger). Times are in RFC 3339 form.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LedgerEntry {
    /// The id of its preview.
    pub id: String,
    /// Where it stands.
    pub state: WriteState,
    /// Its state is `unknown` only because it has not had the time to end.
    pub running: bool,
    /// Its database, with no login.
    pub target: String,
    /// Its statements. Once it is answered, they have no values or comments.
    pub query: String,
    /// Its parameters, until it is answered.
    pub params: Vec<Json>,
    /// Who asked.
    pub requester: Option<String>,
    /// For which tenant.
    pub tenant: Option<String>,
    /// Who approved or declined it.
    pub approver: Option<String>,
    /// Why the requester wanted it, in their own words.
    pub reason: Option<String>,
    /// Why it was declined, or failed.
    pub answer: Option<String>,
    /// When it was previewed.
    pub created: String,
    /// When it was approved or declined.
    pub answered: Option<String>,
    /// Until when it can be approved.
    pub expires: String,
    /// The tier of its verdict.
    pub tier: Tier,
    /// What an approver must type, while it is pending.
    pub phrase: Option<String>,
    /// What the guard noticed, while it is pending.
    pub findings: Vec<String>,
    /// The rows that its statements changed, or would change.
    pub affected: Option<u64>,
    /// The rows that had come to match since its preview, and were left alone.
    pub left_out: u64,
    /// The ledger holds the rows that an undo needs.
    pub undoable: bool,
    /// The write that this one undoes.
    pub undoes: Option<String>,
    /// The preview that was made when this one went stale or was exceeded.
    pub replaced_by: Option<String>,
    /// What it changed, or would change. The samples go with the undo data.
    pub changes: Vec<Change>,
    /// Its preview, while it is pending.
    pub preview: Option<Impact>,
    /// The policy that it was asked under. It is the default once the write can be neither approved nor undone.
    #[serde(skip)]
    pub policy: Policy,
    /// The audit log that it was asked under.
    #[serde(skip)]
    pub audit_file: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) context: Context,
}

/// Which writes to list. Whatever is unset selects all.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerFilter {
    /// Of this database, as [`Database::target`](crate::Database::target) names it.
    pub target: Option<String>,
    /// In this state.
    pub state: Option<WriteState>,
    /// For this tenant.
    pub tenant: Option<String>,
    /// Asked for by this requester.
    pub requester: Option<String>,
    /// That change this table, in any letter case, with or without its schema.
    pub table: Option<String>,
    /// Previewed at or after this time.
    pub since: Option<SystemTime>,
    /// Previewed before this time.
    pub until: Option<SystemTime>,
    /// The most writes to give.
    pub limit: Option<u64>,
    /// How many of the newest to skip.
    pub offset: u64,
}

/// What is kept of a write for good. It holds no values.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub query: String,
    pub tier: Tier,
    pub reason: Option<String>,
    pub undoes: Option<String>,
    pub affected: Option<u64>,
    pub left_out: u64,
    /// Without their samples.
    pub changes: Vec<Change>,
}

/// What an approver is shown. It is erased with the answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Question {
    pub query: String,
    pub params: Vec<Json>,
    pub phrase: Option<String>,
    pub findings: Vec<String>,
    pub impact: Impact,
}

/// What an approval or an undo in another process runs under.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub context: Context,
    pub policy: Policy,
    pub audit_file: Option<PathBuf>,
}

/// The columns that [`LedgerEntry::read`] takes. `$1` is the time.
pub(super) const ENTRY_COLUMNS: &str = "
    id, state, target, requester, tenant, approver, answer, replaced_by, created, answered, expires, running_until,
    summary, question, CASE WHEN kept_until >= $1 THEN samples END, provenance,
    (SELECT count(*) FROM sandal_ledger_undo u WHERE u.id = w.id AND u.kept_until >= $1)";

impl LedgerEntry {
    /// Whether `reader` closes or masks something that the write's own policy, which made its samples, does not.
    pub fn shows_more_than(&self, reader: &Policy) -> bool {
        let (own, reader) = (&self.policy.access, &reader.access);
        let adds = |own: &[String], rules: &[String]| rules.iter().any(|rule| !own.contains(rule));
        adds(&own.deny_tables, &reader.deny_tables)
            || adds(&own.deny_columns, &reader.deny_columns)
            || reader.masks.iter().any(|(rule, mask)| own.masks.get(rule) != Some(mask))
            || reader.tables.is_some() && reader.tables != own.tables
            || reader.schemas.is_some() && reader.schemas != own.schemas
    }

    /// The entry for someone who has another policy: without its samples, if those could show more than that allows.
    #[must_use]
    pub fn seen_under(mut self, reader: &Policy) -> Self {
        if self.shows_more_than(reader) {
            let previewed = self.preview.iter_mut().flat_map(|impact| &mut impact.changes);
            self.changes.iter_mut().chain(previewed).for_each(|change| change.sample.clear());
        }
        self
    }

    pub(super) fn read(row: Row<'_>, now: u64) -> Result<Self> {
        let summary: Summary = parse(row, 12)?.ok_or_else(damaged)?;
        let expires = row.count(10).unwrap_or(0);
        let state = match row.text(1).parse().map_err(|_| damaged())? {
            WriteState::Pending if expires < now => WriteState::Expired,
            state => state,
        };
        let Provenance { context, policy, audit_file } = parse(row, 15)?.unwrap_or_else(Provenance::default);
        let running = state == WriteState::Unknown && row.count(11).is_some_and(|until| until > now);
        let mut entry = Self {
            id: row.text(0).into(),
            state,
            running,
            target: row.text(2).into(),
            query: summary.query,
            params: Vec::new(),
            requester: row.optional_text(3),
            tenant: row.optional_text(4),
            approver: row.optional_text(5),
            reason: summary.reason,
            answer: row.optional_text(6),
            created: rfc3339(row.count(8).unwrap_or(0)),
            answered: row.count(9).map(rfc3339),
            expires: rfc3339(expires),
            tier: summary.tier,
            phrase: None,
            findings: Vec::new(),
            affected: summary.affected,
            left_out: summary.left_out,
            undoable: row.flag(16) && !running && matches!(state, WriteState::Applied | WriteState::Unknown),
            undoes: summary.undoes,
            replaced_by: row.optional_text(7),
            changes: parse(row, 14)?.unwrap_or(summary.changes),
            preview: None,
            policy,
            audit_file,
            context,
        };
        if let (WriteState::Pending, Some(question)) = (state, parse::<Question>(row, 13)?) {
            (entry.query, entry.params) = (question.query, question.params);
            (entry.phrase, entry.findings) = (question.phrase, question.findings);
            (entry.changes, entry.preview) = (question.impact.changes.clone(), Some(question.impact));
        }
        Ok(entry)
    }
}

fn parse<T: DeserializeOwned>(row: Row<'_>, column: usize) -> Result<Option<T>> {
    row.optional_text(column).map(|text| serde_json::from_str(&text).map_err(|_| damaged())).transpose()
}

pub(super) fn damaged() -> Error {
    Error::config("a write in the ledger is damaged, or in a later format")
        .with_hint("use a backup of the ledger, or the release that wrote it")
}

/// A database's name without the login, so that one login can preview what another executes.
pub(crate) fn without_login(target: &str) -> String {
    let Some((scheme, rest)) = target.split_once("://") else { return target.to_owned() };
    let start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", rest.get(start..).unwrap_or(rest))
}

/// Milliseconds since 1970, as the ledger keeps time.
pub(crate) fn millis(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
    later(0, since)
}

/// A time plus a duration, no later than RFC 3339 can spell.
pub(crate) fn later(time: u64, by: Duration) -> u64 {
    const END_OF_9999: u64 = 253_402_300_799_000;
    time.saturating_add(by.as_millis().try_into().unwrap_or(u64::MAX)).min(END_OF_9999)
}

pub(crate) fn rfc3339(millis: u64) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(later(millis, Duration::ZERO));
    humantime::format_rfc3339_seconds(time).to_string()
}
