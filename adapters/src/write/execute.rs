//! Decides whether a preview and an approval let a write run, and under which ceiling.

use std::collections::{HashSet, VecDeque};
use std::sync::{LazyLock, Mutex};

use sandal_core::{Decision, Tier, Verdict};
use serde::Serialize;

use super::ceiling::Ceiling;
use super::domain::Checked;
use super::run::Run;
use super::survey::Survey;
use super::{Approval, Preview, TableRows};
use crate::audit::Entry;
use crate::{Database, Error, ErrorCode, Result, Rows, locked};

/// How many executed previews a process remembers.
const MAX_REMEMBERED: usize = 50_000;

/// How a write ended, when it did not end in an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It was committed.
    Applied,
    /// A domain tool would have changed another number of rows than it must, so it changed none.
    PreconditionFailed,
    /// A call with the same idempotency key and arguments was applied before, so this one changed nothing.
    AlreadyApplied,
}

impl Status {
    /// The status as it appears in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::PreconditionFailed => "precondition_failed",
            Self::AlreadyApplied => "already_applied",
        }
    }
}

/// What a write did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The verdict that it ran under.
    pub verdict: Verdict,
    /// Always `Applied`, except for a domain tool.
    pub status: Status,
    /// The rows that the statement changed, or for a failed precondition, would have changed.
    pub affected: Option<u64>,
    /// The rows that foreign keys changed besides.
    pub cascades: Vec<TableRows>,
    /// The rows that it returned, bounded like a read's.
    pub rows: Rows,
}

impl Outcome {
    pub(super) fn new(verdict: &Verdict, status: Status, affected: Option<u64>) -> Self {
        Self { verdict: verdict.clone(), status, affected, cascades: Vec::new(), rows: Rows::default() }
    }
}

impl Database {
    /// Runs a previewed write, once. Its statement is checked again, and it is rolled back if it would change more
    /// rows than were approved. It is never retried.
    ///
    /// # Errors
    ///
    /// If the approval does not cover it, it exceeds its ceiling, or the database fails. Nothing has changed unless
    /// the code is [`ErrorCode::OutcomeUnknown`] or the message names what was left behind.
    pub async fn execute(&self, preview: Preview, approval: Approval) -> Result<Outcome> {
        self.execute_preview(&preview, &approval).await
    }

    pub(crate) async fn execute_preview(&self, preview: &Preview, approval: &Approval) -> Result<Outcome> {
        let database = &self.as_tool(preview.record.tool.as_ref());
        let mut checked = database.recheck(&preview.record).await?;
        checked.verdict = preview.record.counted(checked.verdict);
        let mut entry = Entry::new(database, "execute", Some(&checked.verdict));
        (entry.preview, entry.approver) = (Some(preview.id().to_owned()), approval.by.as_deref());
        let outcome = database.execute_checked(preview, approval, &checked, &mut entry).await;
        entry.finish(outcome)
    }

    /// Records that a person was asked about a preview and did not approve it.
    pub fn decline(&self, preview: Preview, why: &str) -> Error {
        let error = Error::new(ErrorCode::Declined, format!("not approved: {why}"))
            .with_hint("nothing was changed; do not try again unless the person asks");
        let database = self.as_tool(preview.record.tool.as_ref());
        let mut entry = Entry::new(&database, "execute", Some(preview.verdict()));
        (entry.preview, entry.rows) = (Some(preview.id().to_owned()), preview.affected);
        entry.finish::<()>(Err(error.clone())).err().unwrap_or(error)
    }

    async fn execute_checked(
        &self,
        preview: &Preview,
        approval: &Approval,
        checked: &Checked,
        entry: &mut Entry<'_>,
    ) -> Result<Outcome> {
        let (verdict, params) = (&checked.verdict, preview.params());
        entry.rows = preview.affected;
        self.check_origin(&preview.record)?;
        self.admit(verdict)?;
        approval.covers(preview, verdict.decision != Decision::Allow || preview.must_ask, verdict.phrase.as_deref())?;
        if verdict.tier == Tier::Read {
            let rows = self.read(verdict, params, entry).await?;
            return Ok(Outcome { rows, ..Outcome::new(verdict, Status::Applied, None) });
        }
        let ceiling = match (approval.max_affected, &preview.split) {
            // Without a person's approval, a number can only lower what the policy allows.
            (Some(most), split) if approval.by.is_some() || split.as_ref().is_none_or(|split| most < split.total()) => {
                Ceiling::Total(most)
            }
            (_, Some(split)) => Ceiling::Previewed(split.clone()),
            (_, None) => Ceiling::None,
        };
        let survey = Survey::of(self, verdict, params).await?;
        let (must_change, key) = (checked.must_change, checked.key.clone());
        let mut run = Run { database: self, verdict, params, survey, ceiling, must_change, key };
        if !run.survey.can_hold_ceiling(self.dialect(), verdict) && !matches!(run.ceiling, Ceiling::None) {
            if approval.max_affected.is_some() || !approval.accept_uncounted {
                return Err(Error::new(ErrorCode::NeedsApproval, "no ceiling can be enforced on this write")
                    .with_hint("the approval must accept that none is, and name none"));
            }
            run.ceiling = Ceiling::None;
        }
        spend(preview.id())?;
        run.run(entry).await
    }
}

/// Marks a preview as executed, so that a copy of its JSON cannot run it again in this process.
fn spend(id: &str) -> Result<()> {
    static SPENT: LazyLock<Mutex<(HashSet<u128>, VecDeque<u128>)>> = LazyLock::new(Mutex::default);
    let id = id.get(..32).and_then(|digits| u128::from_str_radix(digits, 16).ok()).unwrap_or(0);
    let (ids, order) = &mut *locked(&SPENT);
    if !ids.insert(id) {
        return Err(
            Error::new(ErrorCode::PreviewUsed, "the preview has already been executed").with_hint("preview it again")
        );
    }
    order.push_back(id);
    if order.len() > MAX_REMEMBERED {
        ids.remove(&order.pop_front().unwrap_or(0));
    }
    Ok(())
}
