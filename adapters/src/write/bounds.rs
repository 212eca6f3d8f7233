//! Holds a change set against what was approved.

use sandal_core::{Decision, Policy, TableName, Tier};

use super::Approval;
use super::plan::{Planned, PlannedStep};
use super::record::{Previewed, Record};
use crate::change::{Cause, ChangeSet, Pins, RowSet, TableChange};
use crate::{Error, ErrorCode, Excess, Result};

pub(super) struct Bounds<'a> {
    pub record: &'a Record,
    limits: Vec<Limit>,
    /// The rows that its only statement is narrowed to.
    pub pins: Option<Pins>,
    /// A person saw the values that it overwrites, and what its preview promised.
    pub was_seen: bool,
    /// The approval names more rows than were previewed.
    is_lifted: bool,
    /// The tables that each step names.
    named: Vec<Vec<TableName>>,
}

#[derive(Clone, Copy)]
enum Limit {
    /// Each table is held to its previewed rows, and triggers to their allowance.
    Previewed,
    /// One number for all tables together.
    Total(u64),
    /// The threshold, for all that a write updates or deletes with no approval.
    Unasked(u64),
    /// With no approval an insert may not replace a row.
    OnlyInserts,
}

impl<'a> Bounds<'a> {
    pub fn none(record: &'a Record) -> Self {
        Self { record, limits: Vec::new(), pins: None, was_seen: false, is_lifted: false, named: Vec::new() }
    }

    /// What an approval that covers the preview lets the write do.
    pub fn new(record: &'a Record, planned: &Planned, approval: &Approval, policy: &Policy) -> Result<Self> {
        let (impact, mut bounds) = (&record.impact, Self::none(record));
        if approval.max_affected.is_some() && record.cannot_hold {
            return Err(Error::new(ErrorCode::NeedsApproval, "no ceiling can be enforced on this write")
                .with_hint("the approval must accept that none is, and name none"));
        }
        bounds.limits.extend(approval.max_affected.map(Limit::Total));
        if approval.approver().is_none() {
            // A domain tool is bounded by the rows that it must change.
            if planned.must_change.is_none() {
                bounds.limits.push(Limit::Unasked(policy.threshold));
                if planned.steps().iter().all(PlannedStep::only_inserts)
                    && policy.decision(Tier::Mutation) != Decision::Allow
                {
                    bounds.limits.push(Limit::OnlyInserts);
                }
            }
            return Ok(bounds);
        }
        match (approval.max_affected, impact.ceiling) {
            (None, Some(ceiling)) if record.version == 0 => bounds.limits.push(Limit::Total(ceiling)),
            (None, Some(_)) => bounds.limits.push(Limit::Previewed),
            _ => {}
        }
        let is_lifted = approval.max_affected.is_some_and(|most| impact.ceiling.is_none_or(|ceiling| most > ceiling));
        if let ([only], false) = (record.previewed.as_slice(), is_lifted) {
            bounds.pins = Some(pins(only));
        }
        (bounds.was_seen, bounds.is_lifted) = (!approval.is_unseen, is_lifted);
        bounds.named = planned.steps().iter().map(|step| step.verdict.consulted().to_vec()).collect();
        Ok(bounds)
    }

    /// The most rows that a step may change after the `earlier` ones, if it is bounded.
    pub fn most(&self, earlier: &[ChangeSet]) -> Option<u64> {
        let sum = |test: fn(&TableChange) -> bool| earlier.iter().map(|set| set.rows(test)).sum::<u64>();
        let most = self.limits.iter().filter_map(|limit| match *limit {
            Limit::Previewed => {
                let tables = &self.record.previewed.get(earlier.len())?.tables;
                Some(tables.iter().map(|table| table.rows).sum::<u64>() + sum(TableChange::counts))
            }
            Limit::Total(total) => Some(total.saturating_sub(sum(TableChange::counts))),
            Limit::Unasked(_) | Limit::OnlyInserts => None,
        });
        most.min()
    }

    /// Checks the last of `sets`, which are those of the steps so far.
    pub fn hold(&self, sets: &[ChangeSet]) -> Result<()> {
        let Some((set, earlier)) = sets.split_last() else { return Ok(()) };
        let previewed = self.record.previewed.get(earlier.len());
        if let (true, Some(previewed)) = (self.was_seen, previewed) {
            check_values(previewed, set, if self.record.is_measured { earlier } else { &[] })?;
        }
        if let Some(gap) = set.gap.as_ref().filter(|gap| !gap.can_hold && !self.limits.is_empty()) {
            return Err(Error::stale(format!("its rows cannot all be counted: {}", gap.reason)));
        }
        let sum = |test: &dyn Fn(&TableChange) -> bool| sets.iter().map(|set| set.rows(test)).sum::<u64>();
        self.limits.iter().try_for_each(|limit| match *limit {
            Limit::Previewed => {
                previewed.into_iter().try_for_each(|previewed| check_tables(previewed, set, earlier))?;
                let triggered = sum(&|change| change.cause == Cause::Trigger && change.overwrites());
                at_most(self.record.impact.trigger_rows, triggered, " through triggers")
            }
            Limit::Total(total) => at_most(total, sum(&TableChange::counts), besides(sets)),
            Limit::Unasked(threshold) => at_most(threshold, sum(&TableChange::overwrites), besides(sets)),
            Limit::OnlyInserts => {
                at_most(0, sum(&|change| change.cause == Cause::Statement && change.overwrites()), " that are there")
            }
        })?;
        match previewed.filter(|_| self.was_seen && !self.reads_own_work(earlier)).and_then(|shown| shown.shifted(set))
        {
            Some((change, rows)) if change.overwrites() || !self.is_lifted => Err(Error::stale(format!(
                "its new values come out differently now, in {rows} of the rows of `{}`",
                change.label
            ))),
            _ => Ok(()),
        }
    }

    /// Whether a step may read what the `earlier` ones have written, which its preview could not show.
    fn reads_own_work(&self, earlier: &[ChangeSet]) -> bool {
        let mut written = earlier.iter().flat_map(|set| &set.changes).filter(|change| change.rows > 0);
        let named = || self.named.get(earlier.len()).into_iter().flatten();
        let is_named = |table: &TableName| named().any(|named| named.name.eq_ignore_ascii_case(&table.name));
        written.any(|change| change.table.as_ref().is_none_or(is_named))
    }
}

fn pins(previewed: &Previewed) -> Pins {
    let mut pins = Pins::default();
    for table in previewed.tables.iter().filter(|table| table.cause == Cause::Statement) {
        if let Some(marks) = &table.marks {
            pins.tables.insert(table.table.clone());
            pins.keys.extend(marks.0.iter().map(|mark| mark.key));
        }
    }
    pins
}

fn at_most(approved: u64, actual: u64, place: &str) -> Result<()> {
    if actual > approved { Err(Error::exceeded(Excess { approved, actual }, place)) } else { Ok(()) }
}

/// What a total counts besides the statement's own rows.
fn besides(sets: &[ChangeSet]) -> &'static str {
    let has = |cause| sets.iter().any(|set| set.rows(|change| change.cause == cause && change.counts()) > 0);
    match (has(Cause::ForeignKey), has(Cause::Trigger)) {
        (true, true) => ", counting cascades and triggers",
        (true, false) => ", counting cascades",
        (false, true) => ", counting those of its triggers",
        (false, false) => "",
    }
}

/// What the `earlier` steps did to the table of a change.
fn written<'s>(earlier: &'s [ChangeSet], change: &'s TableChange) -> impl Iterator<Item = &'s TableChange> {
    earlier.iter().flat_map(|set| &set.changes).filter(|other| other.id == change.id)
}

/// How many of those rows are not known by key, as a trigger's are not.
fn unlisted(earlier: &[ChangeSet], change: &TableChange) -> u64 {
    written(earlier, change).filter(|other| other.written.is_none()).map(|other| other.rows).sum()
}

/// No value that an update overwrites may have changed. If the preview showed what `measured` steps left in rows that
/// are not known, that may be another time on each run.
fn check_values(previewed: &Previewed, set: &ChangeSet, measured: &[ChangeSet]) -> Result<()> {
    for change in set.changes.iter().filter(|change| change.cause == Cause::Statement) {
        let own = previewed.tables.iter().filter(|table| table.cause == Cause::Statement && table.table == change.id);
        let pairs = own.filter_map(|table| change.marks.as_ref().zip(table.marks.as_ref()));
        let changed: usize = pairs.map(|(now, shown)| now.changed_from(shown)).sum();
        if changed > 0 && unlisted(measured, change) == 0 {
            let label = &change.label;
            return Err(Error::stale(format!(
                "values that it would overwrite or copy have changed, in {changed} of the rows of `{label}`"
            )));
        }
    }
    Ok(())
}

/// Each table is held to its previewed rows, plus those that the `earlier` steps have written in it.
fn check_tables(previewed: &Previewed, set: &ChangeSet, earlier: &[ChangeSet]) -> Result<()> {
    let changes = || set.changes.iter().filter(|change| change.cause != Cause::Trigger);
    for change in changes().filter(|change| change.rows > 0) {
        let approved = || previewed.tables.iter().filter(|table| table.table == change.id);
        let leeway: u64 = written(earlier, change).map(|other| other.rows).sum();
        let place = match change.cause {
            Cause::ForeignKey => format!(" of `{}` through a cascade", change.label),
            _ if changes().all(|other| other.id == change.id) => String::new(),
            _ => format!(" of `{}`", change.label),
        };
        let of_table = |other: &TableChange| other.id == change.id && other.cause != Cause::Trigger;
        at_most(approved().map(|table| table.rows).sum::<u64>() + leeway, set.rows(of_table), &place)?;
        if !change.overwrites() {
            continue;
        }
        // An upsert may insert a row that it was to overwrite, but not the other way round.
        let overwriting = || approved().filter(|table| table.action != crate::ChangeAction::Insert);
        let overwritten = set.rows(|other| of_table(other) && other.overwrites());
        at_most(overwriting().map(|table| table.rows).sum::<u64>() + leeway, overwritten, &place)?;
        let known: Option<Vec<_>> = overwriting().map(|table| table.marks.as_ref()).collect();
        if let (Some(known), Some(marks)) = (known, &change.marks) {
            let mut others: RowSet<_> = marks.missing_from(&known).into_iter().collect();
            if !others.is_empty() {
                written(earlier, change)
                    .flat_map(|other| other.written.iter().flatten())
                    .for_each(|key| _ = others.remove(key));
            }
            let others = others.len() as u64;
            if others > unlisted(earlier, change) {
                return Err(Error::stale(format!(
                    "it would change rows{place} that were not in the preview ({others} in all)"
                )));
            }
        }
    }
    Ok(())
}
