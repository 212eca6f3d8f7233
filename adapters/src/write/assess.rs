//! What the predicted change sets mean for an approval: the ceiling, the pins, the notes, and who must be asked.

use sandal_core::{Decision, Dialect, Tier};

use super::Preview;
use super::plan::{Planned, PlannedStep};
use super::record::{Previewed, Record};
use crate::change::{Cause, ChangeSet, Impact, TableChange, TableRows};
use crate::ledger::{Spending, derive, rfc3339, without_login};
use crate::{Database, Error, ErrorCode, Result};

/// One step's change set, and whether its rows were counted at all.
pub(super) struct Prediction {
    pub set: ChangeSet,
    pub skips_count: bool,
}

impl Database {
    /// Puts the predictions in the record, with what follows from them.
    pub(super) async fn assess(
        &self,
        mut record: Record,
        planned: &Planned,
        predictions: Vec<Prediction>,
    ) -> Result<Preview> {
        record.previewed = predictions.iter().map(|each| Previewed::of(&each.set, each.skips_count)).collect();
        let sets: Vec<_> = predictions.into_iter().map(|prediction| prediction.set).collect();
        let changes = || sets.iter().flat_map(|set| &set.changes);
        let rows = |test: fn(&TableChange) -> bool| sets.iter().map(|set| set.rows(test)).sum::<u64>();
        let (limits, dialect, steps) = (&self.policy().limits, self.dialect(), planned.steps());
        let gap = sets.iter().filter_map(|set| set.gap.as_ref()).min_by_key(|gap| gap.can_hold);
        let has_rows = steps.iter().any(PlannedStep::has_rows);
        let previewed = rows(|change| change.cause != Cause::Trigger);
        let triggered = rows(|change| change.cause == Cause::Trigger && change.overwrites());
        let allowance =
            if sets.iter().any(|set| set.may_trigger) { limits.trigger_rows.saturating_mul(previewed) } else { 0 };
        let overwriting = || changes().filter(|change| change.cause == Cause::Statement && change.overwrites());
        let stands_alone = steps.iter().any(|step| step.stands_alone(dialect));
        let irreversible = sets.iter().any(|set| set.is_irreversible);
        let counted_steps = steps.iter().zip(&sets).filter(|(step, _)| step.has_rows());
        let mut impact = Impact {
            affected: if has_rows { counted_steps.map(|(_, set)| set.affected).sum() } else { None },
            changes: shown_changes(&sets),
            cascades: TableRows::sum(changes().filter(|change| change.cause == Cause::ForeignKey)),
            lost: TableRows::sum(changes().filter(|change| change.is_loss)),
            ceiling: (has_rows && gap.is_none()).then_some(previewed),
            trigger_rows: allowance.max(triggered).max(record.impact.trigger_rows),
            pinned: steps.len() == 1 && overwriting().count() > 0 && overwriting().all(|change| change.marks.is_some()),
            uncounted: gap.is_some(),
            atomic: !stands_alone && !irreversible,
            rehearsed: record.impact.rehearsed,
            expires: rfc3339(record.expires_at),
            triggers: distinct(sets.iter().flat_map(|set| &set.triggers)),
            ..Impact::default()
        };

        // MySQL and MongoDB commit all DDL on its own, but undo a statement that fails.
        let undoes_ddl = matches!(dialect, Dialect::Mysql | Dialect::Mongodb)
            && steps.iter().all(|step| step.verdict.plan().writes.is_empty());
        let reaches_closed = changes().any(|change| {
            change.cause == Cause::ForeignKey
                && change.rows > 0
                && change.table.as_ref().is_some_and(|table| !self.shared.guard.allows_table(table))
        });
        let overwritten = rows(TableChange::overwrites);
        let mut cautions = Vec::new();
        if record.tool.is_none() || planned.verdict.decision != Decision::Allow {
            cautions.extend(gap.map(|gap| format!("there is no full count and no ceiling: {}", gap.reason)));
            cautions.extend(reaches_closed.then(|| "foreign keys reach a table that the access rules close".into()));
            cautions.extend(self.check_overwrites(planned, &sets)?);
            if overwritten > self.policy().threshold && planned.counted(&record).decision == Decision::Allow {
                cautions.push(format!("it updates or deletes {overwritten} rows in all, more than the threshold"));
            }
        }
        if !impact.atomic && steps.len() > 1 {
            cautions
                .push("its steps cannot share one transaction, so a failure leaves those before it in place".into());
        } else if !impact.atomic && !undoes_ddl {
            cautions.push("it cannot be rolled back, so a failure can leave it half done".into());
        }
        if let (true, Some(spending)) = (cautions.is_empty(), self.spending()) {
            let is_unasked = !record.must_ask && planned.counted(&record).decision == Decision::Allow;
            if is_unasked && previewed > self.ledger().unspent(&spending).await.unwrap_or(0) {
                cautions.push(spending.exhausted());
            }
        }
        record.must_ask |= !cautions.is_empty();
        impact.notes = distinct(cautions.iter().chain(sets.iter().flat_map(|set| &set.notes)));

        if steps.iter().filter(|step| step.has_rows()).count() > 1 && !impact.rehearsed {
            let note = "each step is shown as if the earlier ones had not run; a rehearsal runs them in order";
            impact.notes.push(note.into());
        }

        if has_rows {
            let obstacle = self.undo_obstacle(&record, planned, &sets, &impact).await?;
            impact.undoable = obstacle.is_none();
            impact.notes.extend(obstacle.map(|since| format!("it cannot be undone, since {since}")));
        }
        if impact.undoable
            && let Some(lacking) = self.lacking_for_undo(planned, &sets).await?
        {
            (impact.undoable, record.lacks_undo_rights) = (false, true);
            impact.notes.push(format!(
                "this login cannot undo it, since it may not {lacking}; the rows are kept for one that may"
            ));
        }
        let may_trigger = sets.iter().any(|set| set.may_trigger);
        if !impact.triggers.is_empty() && record.undoes.is_some() {
            impact.notes.push("triggers fire again, and what they did the first time is not restored".into());
        } else if may_trigger && impact.undoable {
            let note = "an undo would not restore what triggers do in other rows, and fails if those are in its way";
            impact.notes.push(note.into());
        }
        record.cannot_hold = gap.is_some_and(|gap| !gap.can_hold);
        record.key_id = self.key_id();
        record.impact = impact;
        Preview::new(record, planned, first_sample(sets))
    }

    /// An insert that a table turns into a replacement is held to the policy's decision on mutations.
    fn check_overwrites(&self, planned: &Planned, sets: &[ChangeSet]) -> Result<Option<String>> {
        let overwrites =
            |set: &ChangeSet| set.rows(|change| change.cause == Cause::Statement && change.overwrites()) > 0;
        let mut inserts = planned.steps().iter().zip(sets).filter(|(step, _)| step.only_inserts());
        let message = "the insert would replace rows that are there";
        match self.policy().decision(Tier::Mutation) {
            _ if planned.must_change.is_some() || !inserts.any(|(_, set)| overwrites(set)) => Ok(None),
            Decision::Allow => Ok(None),
            Decision::Confirm => Ok(Some(message.into())),
            Decision::Block => Err(Error::new(ErrorCode::Blocked, format!("blocked: {message}"))
                .with_hint("the policy blocks mutations; insert only rows that conflict with none")),
        }
    }

    /// Why a write could not be undone.
    async fn undo_obstacle(
        &self,
        record: &Record,
        planned: &Planned,
        sets: &[ChangeSet],
        impact: &Impact,
    ) -> Result<Option<String>> {
        let is_unrecorded = |step: &PlannedStep| {
            step.verdict.plan().is_ddl || !step.verdict.plan().lost.is_empty() || step.has_other_effects()
        };
        let obstacle = if record.no_undo {
            "it was asked to keep none of its rows"
        } else if planned.steps().iter().any(is_unrecorded) {
            "only changes to rows are kept, and it does more"
        } else if let Some(since) = sets.iter().find_map(|set| set.not_undoable.as_ref()) {
            since
        } else if impact.uncounted {
            "its rows are not all known"
        } else if !impact.atomic {
            "it does not run in a transaction"
        } else {
            return match self.ledger().open().await {
                Err(error) if self.ledger().is_optional() => Ok(Some(error.message().to_owned())),
                opened => opened.map(|()| None),
            };
        };
        Ok(Some(obstacle.to_owned()))
    }

    /// This requester's budget for unasked writes, if the policy has one.
    pub(super) fn spending(&self) -> Option<Spending> {
        let spender = crate::digest(&(without_login(self.target()), &self.context.tenant, &self.context.requester));
        Some(Spending { spender, budget: self.policy().limits.unasked? })
    }

    /// Tells `SANDAL_KEY` from another, where marks may depend on it.
    pub(super) fn key_id(&self) -> Option<String> {
        let key = self.shared.key.as_ref().filter(|_| self.policy().access.restricts_data())?;
        Some(hex::encode(derive(key, "sandal key id")).chars().take(8).collect())
    }
}

pub(super) fn shown_changes(sets: &[ChangeSet]) -> Vec<crate::Change> {
    let shown = sets.iter().enumerate().flat_map(|(position, set)| {
        let step = (sets.len() > 1).then_some(position + 1);
        set.changes.iter().filter(|change| change.rows > 0).map(move |change| change.shown(step))
    });
    shown.collect()
}

pub(super) fn first_sample(sets: Vec<ChangeSet>) -> crate::Rows {
    sets.into_iter().map(|set| set.sample).find(|sample| !sample.is_empty()).unwrap_or_default()
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    texts.filter(|text| seen.insert(*text)).cloned().collect()
}
