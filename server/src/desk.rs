//! What an approver can do, for the page and its API alike.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use sandal_adapters::{
    Answer, Approval, Context, Database, Error, ErrorClass, ErrorCode, LedgerEntry, LedgerFilter, Preview, WriteState,
};
use serde::{Deserialize, Serialize};

use crate::identity::Caller;
use crate::team::Team;

/// Why a request was not carried out.
pub struct Refusal {
    pub status: StatusCode,
    pub error: Error,
}

impl Refusal {
    pub fn forbidden(message: &str) -> Self {
        Self { status: StatusCode::FORBIDDEN, error: Error::new(ErrorCode::Blocked, message) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { status: status_of(&error), error }
    }
}

pub fn status_of(error: &Error) -> StatusCode {
    match (error.code(), error.code().class()) {
        (ErrorCode::NotFound, _) => StatusCode::NOT_FOUND,
        (ErrorCode::InvalidArgument, _) => StatusCode::BAD_REQUEST,
        (ErrorCode::NeedsApproval | ErrorCode::Database, _) => StatusCode::UNPROCESSABLE_ENTITY,
        (ErrorCode::Blocked | ErrorCode::TooCostly, _) => StatusCode::FORBIDDEN,
        (_, ErrorClass::Blocked | ErrorClass::Unapproved) => StatusCode::CONFLICT,
        (_, ErrorClass::Usage | ErrorClass::Database) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// What an approver says besides yes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    pub phrase: Option<String>,
    pub max_affected: Option<u64>,
    pub accept_uncounted: bool,
}

/// Which writes to list, as a URL's query says it. An empty field selects all.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    pub state: String,
    pub table: String,
    pub requester: String,
    /// `2027-01-31`, in UTC.
    pub day: String,
    pub offset: u64,
}

impl Search {
    pub fn parse(query: Option<&str>) -> Result<Self> {
        serde_urlencoded::from_str(query.unwrap_or(""))
            .map_err(|error| Error::new(ErrorCode::InvalidArgument, error.to_string()).into())
    }

    pub fn filter(&self, limit: u64) -> Result<LedgerFilter> {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let since = given(&self.day).map(|day| humantime::parse_rfc3339(&format!("{day}T00:00:00Z"))).transpose();
        let since = since.map_err(|_| Error::new(ErrorCode::InvalidArgument, "a day is written as 2027-01-31"))?;
        Ok(LedgerFilter {
            state: given(&self.state).map(|state| state.parse()).transpose()?,
            table: given(&self.table),
            requester: given(&self.requester),
            until: since.map(|since| since + Duration::from_hours(24)),
            since,
            limit: Some(limit),
            offset: self.offset.min(u64::from(u32::MAX)),
            ..LedgerFilter::default()
        })
    }
}

/// The ledger as one approver has it: the writes on their connections, and of their tenant if they have one.
#[derive(Clone)]
pub struct Desk {
    pub team: Arc<Team>,
    pub approver: Caller,
}

type Result<T> = std::result::Result<T, Refusal>;

impl Desk {
    pub fn open(team: Arc<Team>, approver: Caller) -> Result<Self> {
        if !approver.approves {
            return Err(Refusal::forbidden("only an approver may see and answer writes"));
        }
        Ok(Self { team, approver })
    }

    /// Newest first.
    pub async fn list(&self, filter: &LedgerFilter) -> Result<Vec<LedgerEntry>> {
        let mut entries = Vec::new();
        let limit = filter.limit.map(|limit| limit.saturating_add(filter.offset));
        for target in self.team.workspace(&self.approver).targets() {
            let (target, tenant) = (Some(target), self.approver.tenant.clone().or(filter.tenant.clone()));
            entries.extend(
                self.team.ledger.list(&LedgerFilter { target, tenant, limit, offset: 0, ..filter.clone() }).await?,
            );
        }
        entries.sort_by(|a, b| b.created.cmp(&a.created));
        let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        let page = entries.into_iter().skip(size(filter.offset)).take(size(filter.limit.unwrap_or(u64::MAX)));
        page.map(|entry| self.as_seen(entry)).collect()
    }

    pub async fn count_pending(&self) -> Result<u64> {
        let mut count = 0;
        for target in self.team.workspace(&self.approver).targets() {
            let (target, tenant) = (Some(target), self.approver.tenant.clone());
            count += self
                .team
                .ledger
                .count(&LedgerFilter { target, tenant, state: Some(WriteState::Pending), ..LedgerFilter::default() })
                .await?;
        }
        Ok(count)
    }

    pub async fn find(&self, id: &str) -> Result<LedgerEntry> {
        let is_theirs = |entry: &LedgerEntry| self.approver.tenant.is_none() || entry.tenant == self.approver.tenant;
        self.as_seen(self.team.ledger.get(id).await?.filter(is_theirs).ok_or_else(no_such_write)?)
    }

    fn as_seen(&self, entry: LedgerEntry) -> Result<LedgerEntry> {
        let database = self.database(&entry)?;
        Ok(entry.seen_under(database.policy()))
    }

    /// The name of the connection that a write is on.
    pub fn connection<'a>(&'a self, entry: &'a LedgerEntry) -> &'a str {
        self.team.workspace(&self.approver).connection_to(&entry.target).map_or(&entry.target, |(name, _)| name)
    }

    /// Nobody approves their own write, except an undo, which only restores what was there.
    pub fn may_approve(&self, entry: &LedgerEntry) -> bool {
        entry.undoes.is_some() || entry.requester.as_ref() != Some(&self.approver.name)
    }

    pub async fn shown(&self, id: &str) -> Result<LedgerEntry> {
        Ok(self.sampled(self.find(id).await?).await)
    }

    /// The samples of a waiting write are made again for an approver who may see more than its requester, or less.
    pub async fn sampled(&self, mut entry: LedgerEntry) -> LedgerEntry {
        let sees_less = self.database(&entry).is_ok_and(|database| entry.shows_more_than(database.policy()));
        if (self.approver.unmasked || sees_less)
            && entry.state == WriteState::Pending
            && let Ok(preview) = self.preview(&entry).await
        {
            entry.changes = preview.changes.clone();
        }
        entry
    }

    async fn preview(&self, entry: &LedgerEntry) -> Result<Preview> {
        Ok(self.database(entry)?.recall(&entry.id).await?)
    }

    /// A write that went stale or past its approval waits again, as the answer's `id`.
    pub async fn approve(&self, id: &str, terms: Terms) -> Result<Answer> {
        let entry = self.approvable(id).await?;
        let (database, preview) = (self.database(&entry)?, self.preview(&entry).await?);
        let mut approval = terms.phrase.into_iter().fold(Approval::by(&self.approver.name), Approval::phrase);
        approval = terms.max_affected.into_iter().fold(approval, Approval::max_affected);
        if terms.accept_uncounted {
            approval = approval.accept_uncounted();
        }
        // A task of its own, so that closing the browser does not cancel a write that was approved.
        let answer = tokio::spawn(async move { database.answer(preview, approval).await }).await;
        let answer =
            answer.map_err(|_| Error::new(ErrorCode::OutcomeUnknown, "the server stopped during the write"))?;
        let outcome = answer.error.as_ref().map_or("applied", |error| error.code().as_str());
        self.record(&entry, outcome);
        if let Some(measured) = answer.error.as_ref().and_then(Error::preview) {
            self.team.announce(measured, self.connection(&entry));
        }
        Ok(answer)
    }

    pub async fn decline(&self, id: &str, reason: Option<&str>) -> Result<LedgerEntry> {
        let entry = self.pending(id).await?;
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        self.database(&entry)?.decline_parked(&entry.id, &self.approver.name, reason).await?;
        self.record(&entry, "declined");
        self.find(&entry.id).await
    }

    /// Runs the write and rolls it back. What that measured waits in its place.
    pub async fn rehearse(&self, id: &str) -> Result<LedgerEntry> {
        let entry = self.approvable(id).await?;
        let database = self.database(&entry)?;
        let rehearsed = database.rehearse(&self.preview(&entry).await?).await?;
        self.find(rehearsed.id()).await
    }

    /// Parks the write that would undo this one.
    pub async fn undo(&self, id: &str) -> Result<LedgerEntry> {
        let entry = self.find(id).await?;
        if !matches!(entry.state, WriteState::Applied | WriteState::Unknown) {
            return Err(conflict(&entry, "so there is nothing to undo"));
        }
        let database = self.database(&entry)?;
        let preview = database.undo(&entry.id).await?;
        database.park(&preview).await?;
        self.team.announce(&preview, self.connection(&entry));
        self.find(preview.id()).await
    }

    async fn pending(&self, id: &str) -> Result<LedgerEntry> {
        let entry = self.find(id).await?;
        if entry.state == WriteState::Pending { Ok(entry) } else { Err(conflict(&entry, "so it no longer waits")) }
    }

    async fn approvable(&self, id: &str) -> Result<LedgerEntry> {
        let entry = self.pending(id).await?;
        if self.may_approve(&entry) { Ok(entry) } else { Err(Refusal::forbidden("nobody approves their own write")) }
    }

    fn database(&self, entry: &LedgerEntry) -> Result<Database> {
        let (_, database) =
            self.team.workspace(&self.approver).connection_to(&entry.target).ok_or_else(no_such_write)?;
        let (unmasked, tool) = (self.approver.unmasked, Some("approval page".to_owned()));
        Ok(database.with_context(Context { unmasked, tool, ..self.approver.context() }))
    }

    fn record(&self, entry: &LedgerEntry, outcome: &'static str) {
        self.team.metrics.answer(outcome);
        tracing::info!(id = entry.id, approver = self.approver.name, outcome, "a write was answered");
    }
}

fn no_such_write() -> Refusal {
    Error::new(ErrorCode::NotFound, "there is no such write").into()
}

fn conflict(entry: &LedgerEntry, consequence: &str) -> Refusal {
    let code = if entry.state == WriteState::Expired { ErrorCode::PreviewExpired } else { ErrorCode::PreviewUsed };
    Error::new(code, format!("the write's state is {}, {consequence}", entry.state.as_str())).into()
}
