//! Makes a preview: predicts each step's change set, or measures it in a rehearsal.

use std::time::Duration;

use sandal_core::{Dialect, Tier};

use super::assess::{Prediction, first_sample, shown_changes};
use super::attempt::Attempt;
use super::bounds::Bounds;
use super::plan::{Planned, PlannedStep};
use super::record::{Previewed, Record};
use super::survey::Survey;
use super::{Preview, sql};
use crate::audit::Entry;
use crate::change::ChangeSet;
use crate::engine::{Job, Mode, Operation, Work, Writer};
use crate::{Database, Error, ErrorCode, Result};

/// New values that have come out differently this often follow busy data or a hidden clock, and no approval could
/// hold them.
const MOST_SHIFTS: u32 = 2;

impl Database {
    pub(super) async fn make_preview(
        &self,
        mut record: Record,
        planned: &Planned,
        rehearses: bool,
        entry: &mut Entry<'_>,
    ) -> Result<Preview> {
        let mut predictions = self.predict(&record, planned, false).await?;
        if rehearses {
            Box::pin(self.run_and_roll_back(&record, planned, &mut predictions)).await?;
            (record.impact.rehearsed, record.is_measured) = (true, true);
        }
        let preview = self.assess(record, planned, predictions).await?;
        (entry.rows, entry.cascaded) = (preview.affected, Some(preview.cascades.iter().map(|table| table.rows).sum()));
        (entry.decision, entry.preview) = (Some(preview.verdict().decision), Some(preview.id().to_owned()));
        self.admit(preview.verdict()).map_err(|error| error.with_verdict(preview.verdict()))?;
        Ok(self.reveal(preview, planned).await)
    }

    /// The preview that takes the place of one that was exceeded or stale, with what its run had `seen` of each step.
    pub(super) async fn preview_again(&self, old: &Record, seen: &[ChangeSet], is_unlike: bool) -> Result<Preview> {
        let mut record = old.renewed(self);
        let planned = self.plan(&record, "preview").await?;
        let mut predictions = self.predict(&record, &planned, false).await?;
        let has_shifted = old.previewed.iter().zip(seen).any(|(shown, seen)| shown.shifted(seen).is_some());
        let mut now = predictions.iter().zip(seen);
        let shifts_still = now.any(|(fresh, seen)| Previewed::of(seen, false).shifted(&fresh.set).is_some());
        record.shifts = old.shifts.saturating_add(u32::from(has_shifted) + u32::from(shifts_still));
        for (position, (prediction, seen)) in predictions.iter_mut().zip(seen).enumerate() {
            correct(&mut prediction.set, seen, position > 0);
        }
        if record.shifts >= MOST_SHIFTS {
            predictions.iter_mut().for_each(|prediction| release_new_values(&mut prediction.set));
        }
        (record.impact.trigger_rows, record.is_measured) = (old.impact.trigger_rows, seen.len() > 1);
        (record.must_ask, record.accepts_unlike) = (true, old.accepts_unlike || is_unlike);
        let preview = self.assess(record, &planned, predictions).await?;
        self.admit(preview.verdict())?;
        Ok(self.reveal(preview, &planned).await)
    }

    /// Gives a caller who is `unmasked` samples with the real values, as they are now.
    pub(super) async fn reveal(&self, preview: Preview, planned: &Planned) -> Preview {
        if !self.context.unmasked || self.policy().access.masks.is_empty() {
            return preview;
        }
        match Box::pin(self.predict(preview.record(), planned, true)).await {
            Ok(predictions) => with_samples(preview, predictions, Unsampled::Keep),
            // What is certain to fail by now is still shown, so that it can be declined.
            Err(_) => preview,
        }
    }

    /// Gives a preview that was made under other rules the samples that these ones allow.
    pub(super) async fn sampled_again(&self, preview: Preview, planned: &Planned) -> Preview {
        let predictions = Box::pin(self.predict(preview.record(), planned, self.context.unmasked)).await;
        with_samples(preview, predictions.unwrap_or_else(|_| Vec::new()), Unsampled::Clear)
    }

    /// Opens a transaction for some operations, on whichever engine this is.
    pub(super) async fn writer<'a>(&'a self, job: Job<'a>, survey: &'a Survey) -> Result<Box<dyn Writer + 'a>> {
        if let Some(writer) = self.engine().writer(job).await? {
            return Ok(writer);
        }
        let mut session = self.engine().begin(job.mode, job.context).await?;
        let names_last_id =
            |operation: &Operation<'_>| matches!(operation.work, Work::Run(verdict, _) if verdict.plan().names_last_id);
        if job.operations.iter().any(names_last_id) {
            session.forget_last_id().await?;
        }
        Ok(Box::new(sql::SqlWriter::new(session, job, survey)))
    }

    /// Each step's change set, from one snapshot. If counting takes longer than the timeout, it goes without.
    async fn predict(&self, record: &Record, planned: &Planned, is_unmasked: bool) -> Result<Vec<Prediction>> {
        self.admit_steps(planned)?;
        let (steps, timeout) = (planned.steps(), self.policy().limits.timeout);
        let deadline = tokio::time::Instant::now() + timeout;
        let runnables = self.runnables(steps);
        let mut operations = self.operations(steps, &runnables, !record.no_undo);
        for (position, operation) in operations.iter().enumerate().filter(|(_, operation)| !operation.follows_ddl) {
            if let Err(error) = self.check_statement(operation).await {
                let query = record.steps.get(position).map_or("", |step| &step.query);
                return Err(Box::pin(self.with_repairs(error, query)).await.in_step(position, steps.len()));
            }
        }
        let mut survey = Survey::of(self, steps, &planned.restored, Duration::ZERO).await?;
        survey.lens.is_unmasked = is_unmasked;
        match tokio::time::timeout_at(deadline, self.predict_each(&operations, &survey)).await {
            Ok(Err(error)) if error.code() == ErrorCode::Timeout => {}
            Ok(predictions) => return predictions,
            Err(_) => {}
        }
        operations.iter_mut().for_each(|operation| operation.counts = false);
        let mut predictions = self.predict_each(&operations, &survey).await?;
        for gap in predictions.iter_mut().filter_map(|prediction| prediction.set.gap.as_mut()) {
            gap.reason = "counting them ran out of time, or waited too long for a lock".into();
        }
        Ok(predictions)
    }

    /// Has the server plan a statement, which finds unknown names and values of the wrong type.
    async fn check_statement(&self, operation: &Operation<'_>) -> Result<()> {
        let Work::Run(verdict, statement) = operation.work else { return Ok(()) };
        let planned = match self.check_cost(verdict, statement).await {
            Ok(()) if verdict.plan().explainable && self.dialect() != Dialect::Mongodb => {
                self.plan_statement(verdict, statement).await.map(drop)
            }
            checked => checked,
        };
        match planned {
            // Another login may run what this one previews.
            Err(error) if sql::is_not_permitted(&error) => Ok(()),
            Err(error) if error.code() == ErrorCode::Timeout && self.policy().limits.max_cost.is_none() => Ok(()),
            planned => planned,
        }
    }

    async fn predict_each(&self, operations: &[Operation<'_>], survey: &Survey) -> Result<Vec<Prediction>> {
        let job = Job { mode: Mode::Preview, operations, context: &self.context, lens: &survey.lens };
        let mut writer = self.writer(job, survey).await?;
        let mut predictions = Vec::new();
        for (position, operation) in operations.iter().enumerate() {
            match predict_step(writer.as_mut(), operation, position).await {
                Ok(set) => predictions.push(Prediction { set, skips_count: !operation.counts }),
                Err(error) => {
                    writer.rollback().await;
                    return Err(error.in_step(position, operations.len()));
                }
            }
        }
        writer.rollback().await;
        Ok(predictions)
    }

    /// Replaces the predictions with what a run measures.
    async fn run_and_roll_back(
        &self,
        record: &Record,
        planned: &Planned,
        predictions: &mut [Prediction],
    ) -> Result<()> {
        let is_lasting = |step: &PlannedStep| {
            step.stands_alone(self.dialect()) || step.has_other_effects() || step.verdict.tier == Tier::Admin
        };
        let is_unseen = |set: &ChangeSet| set.is_irreversible || set.gap.as_ref().is_some_and(|gap| !gap.can_hold);
        if planned.steps().iter().any(is_lasting) || predictions.iter().any(|prediction| is_unseen(&prediction.set)) {
            return Err(Error::new(
                ErrorCode::Blocked,
                "blocked: part of this write could not be measured and rolled back",
            )
            .with_hint("preview it without a rehearsal"));
        }
        let previewed = predictions.iter().map(|prediction| Previewed::of(&prediction.set, prediction.skips_count));
        let record = Record { previewed: previewed.collect(), ..record.clone() };
        let bounds = Bounds::none(&record);
        let mut attempt = Attempt::new(self, planned, &bounds, !record.no_undo);
        attempt.rehearse().await?;
        for (prediction, measured) in predictions.iter_mut().zip(attempt.seen) {
            let ChangeSet { selects_every_row, sample, .. } = std::mem::take(&mut prediction.set);
            prediction.set = ChangeSet { selects_every_row, sample, ..measured };
        }
        Ok(())
    }
}

/// What becomes of the sample of a change that new predictions lack.
#[derive(PartialEq, Eq)]
enum Unsampled {
    Keep,
    Clear,
}

fn with_samples(mut preview: Preview, predictions: Vec<Prediction>, unsampled: Unsampled) -> Preview {
    let sets: Vec<_> = predictions.into_iter().map(|prediction| prediction.set).collect();
    let (mut impact, fresh) = (preview.masked().clone(), shown_changes(&sets));
    let kind = |change: &crate::Change| (change.table.clone(), change.action, change.cause, change.step);
    for change in &mut impact.changes {
        match fresh.iter().find(|fresh| kind(fresh) == kind(change)) {
            Some(fresh) => change.sample.clone_from(&fresh.sample),
            None if unsampled == Unsampled::Clear => change.sample.clear(),
            None => {}
        }
    }
    preview.revealed = Some((impact, first_sample(sets)).into());
    preview
}

/// A step does not fail for what an earlier one may mend or create.
async fn predict_step(writer: &mut dyn Writer, operation: &Operation<'_>, position: usize) -> Result<ChangeSet> {
    let mut set = match writer.predict(operation).await {
        Err(error) if operation.follows_ddl && error.code() == ErrorCode::Database => {
            let mut set = writer.predict(&Operation { counts: false, ..*operation }).await?;
            if let Some(gap) = &mut set.gap {
                gap.reason = format!("step {} depends on what an earlier one creates", position + 1);
            }
            set
        }
        predicted => predicted?,
    };
    match set.refusal.take() {
        Some(refusal) if position == 0 => return Err(refusal),
        // The rows that an undo restores second are as the record has them only after those it restores first.
        Some(refusal) if refusal.code() != ErrorCode::UndoConflict => {
            set.notes.push(format!("step {} fails unless an earlier one mends this: {refusal}", position + 1));
        }
        _ => {}
    }
    Ok(set)
}

fn release_new_values(set: &mut ChangeSet) {
    if set.changes.iter_mut().filter_map(|change| change.new_marks.take()).count() > 0 {
        set.notes
            .push("its new values keep changing, so they will be stored as they come out, and not as shown".into());
    }
}

/// Raises a new prediction to what a run has seen. A step that `follows` others saw the rows as they left them.
fn correct(fresh: &mut ChangeSet, seen: &ChangeSet, follows: bool) {
    if follows || (fresh.gap.is_some() && seen.gap.is_none()) {
        (fresh.changes, fresh.affected, fresh.gap) = (seen.changes.clone(), seen.affected, seen.gap.clone());
    }
    for change in &seen.changes {
        match fresh.changes.iter_mut().find(|other| other.is_like(change)) {
            Some(alike) if alike.rows < change.rows => *alike = change.clone(),
            Some(_) => {}
            None => fresh.changes.push(change.clone()),
        }
    }
    fresh.affected = fresh.affected.max(seen.affected);
    if let Some(gap) = &seen.gap {
        fresh.add_gap(&gap.reason, gap.can_hold);
    }
    fresh.not_undoable = fresh.not_undoable.take().or_else(|| seen.not_undoable.clone());
    fresh.notes.extend(seen.notes.iter().cloned());
}
