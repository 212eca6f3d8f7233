//! The sequence of a write: plan, approve, claim, apply and measure, record, commit.
//!
//! It serves free-form writes, steps, domain tools and undo alike.

use std::time::SystemTime;

use sandal_core::{Decision, TableName, Verdict};

use super::assess::shown_changes;
use super::attempt::{Attempt, Finish};
use super::bounds::Bounds;
use super::claim::{Claim, Reply};
use super::plan::Planned;
use super::{Approval, Outcome, Preview, Status};
use crate::audit::Entry;
use crate::change::{Cause, Change, ChangeSet, TableChange, TableRows, UndoData};
use crate::engine::Writer;
use crate::ledger::{Ending, Filing, WriteState, millis};
use crate::{Database, Error, ErrorCode, Result};

impl Database {
    /// Runs a previewed write, once. Its statements are checked again, it changes only the rows that were approved,
    /// and it is rolled back if it would change others.
    ///
    /// # Errors
    ///
    /// If the approval does not cover it, it exceeds its preview, or the database fails. Nothing has changed unless
    /// the code is [`ErrorCode::OutcomeUnknown`] or the message names what was left behind. An error that is
    /// [`ErrorCode::Exceeded`] or [`ErrorCode::StalePreview`] has a new [`preview`](Error::preview) to approve.
    pub async fn execute(&self, preview: Preview, approval: Approval) -> Result<Outcome> {
        Box::pin(self.execute_preview(&preview, &approval)).await
    }

    pub(crate) async fn execute_preview(&self, preview: &Preview, approval: &Approval) -> Result<Outcome> {
        let database = &self.acting_for(preview);
        let planned = database.plan(preview.record(), "execute").await?;
        let verdict = planned.counted(preview.record());
        let mut entry = Entry::new(database, "execute", Some(&verdict));
        (entry.preview, entry.approver) = (Some(preview.id().to_owned()), approval.approver());
        entry.rows = preview.affected;
        let outcome = async {
            database.check_approval(preview, &planned, &verdict, approval)?;
            if let ([read], true) = (planned.steps(), planned.is_read()) {
                let rows = database.read(&verdict, &read.params, &mut entry).await?;
                return Ok(Outcome { rows, ..Outcome::new(preview.id(), &verdict, Status::Applied, None) });
            }
            let bounds = Bounds::new(preview.record(), &planned, approval, database.policy())?;
            let filing = preview.filing(database);
            let claim = Claim::take(database, preview, &filing, approval.approver(), Reply::Run).await?;
            let outcome = Outcome::new(preview.id(), &verdict, Status::Applied, None);
            let (entry, is_announced) = (&mut entry, false);
            Run { database, preview, planned: &planned, entry, filing, claim, outcome, is_announced, filed: None }
                .run(&bounds)
                .await
        }
        .await;
        entry.finish(outcome)
    }

    fn check_approval(
        &self,
        preview: &Preview,
        planned: &Planned,
        verdict: &Verdict,
        approval: &Approval,
    ) -> Result<()> {
        let record = preview.record();
        self.check_origin(record)?;
        self.admit_steps(planned)?;
        self.admit(verdict)?;
        if millis(SystemTime::now()) > record.expires_at {
            return Err(Error::expired(&preview.expires));
        }
        if record.key_id.is_some() && record.key_id != self.key_id() {
            return Err(Error::config("the preview was made with a `SANDAL_KEY` that this process does not have")
                .with_hint("set the same key here, or preview the write again"));
        }
        approval.covers(preview, verdict.decision != Decision::Allow || record.must_ask, verdict.phrase.as_deref())
    }
}

/// A write that has been approved and claimed.
struct Run<'a, 'e> {
    database: &'a Database,
    preview: &'a Preview,
    planned: &'a Planned,
    entry: &'a mut Entry<'e>,
    filing: Filing<'a>,
    claim: Claim,
    outcome: Outcome,
    /// Its start is on record, since something in it cannot be rolled back.
    is_announced: bool,
    /// What the ledger has on disk.
    filed: Option<Filed>,
}

/// What the ledger is told of a write's effect.
#[derive(PartialEq)]
struct Filed {
    affected: Option<u64>,
    left_out: u64,
    changes: Vec<Change>,
    undo: Option<Vec<UndoData>>,
}

impl Run<'_, '_> {
    async fn run(mut self, bounds: &Bounds<'_>) -> Result<Outcome> {
        let (database, record) = (self.database, self.preview.record());
        let is_kept = record.impact.undoable || record.lacks_undo_rights || record.version == 0;
        let keeps_undo = self.claim.ledger.is_some() && is_kept;
        let mut attempt = Attempt::new(database, self.planned, bounds, keeps_undo);
        let mut ended = Ok(Status::Applied);
        for segment in self.planned.segments(database.dialect()) {
            ended = Box::pin(attempt.transact(segment.clone(), &mut self)).await;
            if self.planned.steps().iter().any(|step| step.verdict.plan().is_ddl) {
                database.refresh();
            }
            if !matches!(ended, Ok(Status::Applied)) {
                break;
            }
            (attempt.standing, attempt.has_lasting_effects) = (Vec::from_iter(1..=segment.end), false);
        }
        let mut ending = Ending { state: WriteState::Failed, answer: None, replaced_by: None, undone: None };
        let outcome = match ended {
            Ok(Status::Applied) => {
                (ending.state, ending.undone) = (WriteState::Applied, record.undoes.clone());
                if self.is_announced && self.entry.settle("ok").is_err() {
                    // It is done and its start is on record, so an error now would invite a second run.
                    self.entry.defer();
                }
                let undoable = self.outcome.undoable && self.may_undo(&attempt.seen).await;
                Ok(Outcome { undoable, ..self.outcome })
            }
            Ok(status) => {
                let affected = if status == Status::PreconditionFailed { attempt.affected() } else { None };
                (ending.answer, self.entry.rows) = (Some(status.as_str().into()), affected);
                self.entry.settle(status.as_str()).map(|()| Outcome { status, affected, ..self.outcome })
            }
            Err(error) => {
                let error = self.explain(error, &attempt).await;
                if error.code() == ErrorCode::OutcomeUnknown {
                    ending.state = WriteState::Unknown;
                }
                // A server's message may quote the statement's values.
                let is_private = self.planned.holds_secret() || record.no_undo || error.code() == ErrorCode::Database;
                ending.answer = Some(if is_private { error.summary() } else { error.message().into() });
                ending.replaced_by = error.preview().map(|preview| preview.id().to_owned());
                Err(error)
            }
        };
        self.claim.end(ending).await;
        outcome
    }

    /// The preview has asked already, unless another login made it.
    async fn may_undo(&self, sets: &[ChangeSet]) -> bool {
        let record = self.preview.record();
        if record.target == self.database.target() {
            return !record.lacks_undo_rights;
        }
        !matches!(Box::pin(self.database.lacking_for_undo(self.planned, sets)).await, Ok(Some(_)))
    }

    /// Says what a failure has left behind. If it left nothing and an approval can mend it, it gets a new preview.
    async fn explain(&self, error: Error, attempt: &Attempt<'_>) -> Error {
        let (code, failed) = (error.code(), self.planned.steps().get(attempt.seen.len().saturating_sub(1)));
        let changes_rows = failed.is_some_and(|step| !step.verdict.plan().writes.is_empty());
        let error = match code {
            ErrorCode::Connection if attempt.has_lasting_effects => unknown(error, "it cannot be rolled back"),
            ErrorCode::Database | ErrorCode::Timeout if attempt.has_lasting_effects && changes_rows => {
                error.meaning(code, "it cannot be rolled back, so rows changed before the failure stay changed")
            }
            _ => error,
        };
        let code = error.code();
        let standing = match attempt.standing.as_slice() {
            [] if !attempt.has_lasting_effects && matches!(code, ErrorCode::Exceeded | ErrorCode::StalePreview) => {
                return match Box::pin(self.offer_again(attempt)).await {
                    Ok(preview) => error
                        .with_offer(preview)
                        .with_hint("a new preview shows what it does now; a person can approve that one"),
                    Err(why) => error.with_hint(format!("it cannot be previewed again: {why}")),
                };
            }
            [] => return error,
            [only] => format!("step {only} stands, and no later one does"),
            [1, .., last] if *last == attempt.standing.len() => {
                format!("steps 1 to {last} stand, and no later one does")
            }
            some => format!("of its steps, only {some:?} stand"),
        };
        error.after_steps(&standing)
    }

    async fn offer_again(&self, attempt: &Attempt<'_>) -> Result<Preview> {
        let (database, origin) = (self.database, self.preview.origin.clone());
        let preview = database.preview_again(self.preview.record(), &attempt.seen, attempt.is_unlike).await?;
        let preview = Preview { origin, ..preview };
        let is_shared = !database.ledger().is_in_memory() || preview.origin.is_some();
        if is_shared && self.claim.ledger.is_some() && !preview.made.holds_secret {
            database.file_pending(&preview).await?;
        }
        Ok(preview)
    }

    /// Puts what was measured in the outcome, the budget, the ledger and the audit log.
    async fn record(&mut self, attempt: &mut Attempt<'_>) -> Result<()> {
        let (database, sets, steps) = (self.database, &attempt.seen, self.planned.steps());
        let changes = || sets.iter().flat_map(|set| &set.changes);
        let outcome = &mut self.outcome;
        (outcome.affected, outcome.left_out) = (attempt.affected(), sets.iter().map(|set| set.left_out).sum());
        outcome.cascades = TableRows::sum(changes().filter(|change| change.cause == Cause::ForeignKey));
        outcome.changes = shown_changes(sets);
        outcome.rows.followed_by(std::mem::take(&mut attempt.rows));
        (self.entry.rows, self.entry.truncated) = (outcome.affected, outcome.rows.truncated());
        self.entry.cascaded = Some(outcome.cascades.iter().map(|table| table.rows).sum());
        if sets.len() < steps.len() {
            return Ok(());
        }
        if let (None, Some(spending)) = (self.entry.approver, database.spending()) {
            let rows = sets.iter().map(|set| set.rows(TableChange::counts)).sum();
            database.ledger().spend(self.preview.id(), &spending, rows).await?;
        }
        let changing_steps = steps.iter().filter(|step| step.has_rows()).count();
        outcome.undoable = changing_steps > 0 && attempt.undo.len() == changing_steps;
        let undo = outcome.undoable.then(|| std::mem::take(&mut attempt.undo));
        let filed = self.file(sets, undo).await;
        // What cannot be rolled back has happened, whether or not it is in the ledger.
        if !self.is_announced {
            filed?;
            self.audit_other_steps("ok")?;
            self.entry.settle("ok")?;
        }
        Ok(())
    }

    /// Puts the changes and their undo data on disk, unless just those are there already.
    async fn file(&mut self, sets: &[ChangeSet], undo: Option<Vec<UndoData>>) -> Result<()> {
        let affected = sets.iter().filter_map(|set| set.affected).reduce(u64::saturating_add);
        let filed =
            Filed { affected, left_out: sets.iter().map(|set| set.left_out).sum(), changes: shown_changes(sets), undo };
        let (Some(ledger), false) = (&self.claim.ledger, self.filed.take().as_ref() == Some(&filed)) else {
            return Ok(());
        };
        let own = sets.iter().flat_map(|set| &set.changes).filter(|change| change.cause == Cause::Statement);
        let tables: Vec<TableName> = match self.planned.restored.as_slice() {
            [] => own.filter_map(|change| change.table.clone()).collect(),
            restored => restored.to_vec(),
        };
        let summary = &mut self.filing.summary;
        (summary.affected, summary.left_out) = (filed.affected, filed.left_out);
        summary.changes.clone_from(&filed.changes);
        summary.changes.iter_mut().for_each(|change| change.sample.clear());
        let keeps_values = !self.preview.record().no_undo && !self.planned.holds_secret();
        let samples = keeps_values.then_some(filed.changes.as_slice());
        let undo = filed.undo.as_deref().map(|steps| (tables.as_slice(), steps));
        ledger.record(&self.filing, samples, undo, self.database.shared.key.as_ref()).await?;
        self.filed = Some(filed);
        Ok(())
    }

    /// The write's own record has the verdict of its strictest step, so each other statement gets a line too.
    fn audit_other_steps(&self, outcome: &str) -> Result<()> {
        let steps = self.planned.steps();
        let strictest = steps.iter().position(|step| step.verdict.fingerprint() == self.outcome.verdict.fingerprint());
        for (_, step) in steps.iter().enumerate().filter(|(at, step)| Some(*at) != strictest && step.undo.is_none()) {
            let mut entry = Entry::new(self.database, "execute", Some(&step.verdict));
            (entry.preview, entry.approver) = (self.entry.preview.clone(), self.entry.approver);
            let settled = entry.settle(outcome);
            entry.finish(settled)?;
        }
        Ok(())
    }
}

impl Finish for Run<'_, '_> {
    async fn announce(&mut self) -> Result<()> {
        if !self.is_announced {
            if let Some(ledger) = &self.claim.ledger {
                ledger.record(&self.filing, None, None, None).await?;
            }
            self.audit_other_steps("started")?;
            self.entry.announce()?;
            (self.is_announced, self.claim.is_reversible) = (true, false);
            self.entry.if_dropped = ErrorCode::OutcomeUnknown.as_str();
        }
        Ok(())
    }

    /// A failure here is met again when the write is recorded.
    async fn expect(&mut self, predicted: &ChangeSet, undo: UndoData) {
        let _ = self.file(std::slice::from_ref(predicted), Some(vec![undo])).await;
    }

    async fn finish(&mut self, attempt: &mut Attempt<'_>, writer: Box<dyn Writer + '_>) -> Result<()> {
        let has_more = attempt.seen.len() < self.planned.steps().len();
        let recorded = async {
            if has_more {
                self.announce().await?;
            }
            self.record(attempt).await
        };
        if let Err(error) = recorded.await {
            writer.rollback().await;
            return Err(error);
        }
        (self.claim.is_reversible, self.entry.if_dropped) = (false, ErrorCode::OutcomeUnknown.as_str());
        let rolls_back = writer.rolls_back();
        writer.commit().await.map_err(|error| match error.code() {
            ErrorCode::Connection | ErrorCode::Timeout if rolls_back => unknown(error, "it was committing"),
            _ => error,
        })
    }
}

fn unknown(error: Error, since: &str) -> Error {
    error
        .meaning(ErrorCode::OutcomeUnknown, &format!("{since}, so the outcome of the write is unknown"))
        .with_hint("read the data to see whether it was applied, before you run it again")
}
