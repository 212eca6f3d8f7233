//! Runs a predicted operation, and corrects the prediction by what the engine counted.

use std::collections::HashMap;

use sandal_core::Rows::Inserted;
use sandal_core::{Action, Dialect, TableName, Verdict, Write};

use super::SqlWriter;
use super::checks::Broken;
use super::datum::Datum;
use super::images::Locator;
use super::readback::NewKeys;
use super::reader::Stop;
use super::trace::{Row, Touched, columns_at};
use crate::change::{Cause, ChangeAction, ChangeSet, TableChange, UNKNOWN_TABLE};
use crate::engine::{Activity, Applied, Counts, MAX_HELD_BYTES, Operation, Ran, UndoSender, Work};
use crate::rows::{Caps, RowsBuilder};
use crate::{Error, ErrorCode, Result, Rows, Value};

impl SqlWriter<'_> {
    pub(super) async fn apply_measured(
        &mut self,
        operation: &Operation<'_>,
        predicted: &ChangeSet,
        early_undo: UndoSender,
    ) -> Result<Applied> {
        let may_trigger = self.trace.set.may_trigger;
        let is_certain = !may_trigger && predicted.gap.is_none() && predicted.not_undoable.is_none();
        let is_wanted = operation.keeps_undo && is_certain && !early_undo.is_closed();
        let expecting = async { if is_wanted { self.trace.expected_images(self.lens) } else { None } };
        let (watched, expected) = futures_util::future::join(self.session.watch(may_trigger), expecting).await;
        watched?;
        if let Some(undo) = &expected {
            let _ = early_undo.send(undo.clone());
        }

        let (mut ran, new_keys) = match operation.work {
            Work::Run(verdict, statement) => self.run_narrowed(operation, verdict, statement.sql()?).await?,
            Work::Undo(_) => (self.restore_instants().await?, NewKeys::default()),
        };
        let activity = self.session.activity(self.changes_left == 0).await?;

        self.check_hidden_conflicts(operation, &ran)?;
        self.warn_of_shielded(&mut ran);

        let is_undo = matches!(operation.work, Work::Undo(_));
        // MySQL may carry a REPLACE out as an update, which deletes nothing that refers to the row.
        let replaces = self.trace.rows().any(|row| row.is_replaced);
        // MySQL 9.6 can miss rows when a cascade goes round a ring of tables.
        let is_reached = |touched: &Touched<'_>| touched.rows.iter().any(|row| row.cause == Cause::ForeignKey);
        let may_miss = self.dialect == Dialect::Mysql
            && (self.trace.redeleted > 0
                || self.trace.tables.iter().any(|it| !it.own_actions.is_empty() && is_reached(it)));
        let doubts = may_trigger || is_undo || replaces || may_miss || ran.direct != self.trace.set.affected;
        if operation.keeps_undo || doubts || self.has_tenant() {
            self.trace.held.bytes = 0;
            match self.read_back(operation, &new_keys, doubts).await {
                Ok(()) => {}
                Err(Stop::Failed(error)) if error.code() != ErrorCode::Database || self.has_tenant() || is_undo => {
                    return Err(error);
                }
                Err(Stop::Failed(error)) => {
                    self.trace.set.cannot_undo(format!("its rows could not be read back: {error}"))
                }
                Err(Stop::TooLarge | Stop::TooMany) => self.trace.set.cannot_undo("its rows are too large to keep"),
            }
        }
        let unlike = if is_undo { self.unlike_the_record() } else { Vec::new() };
        if is_undo {
            self.warn_of_new_times(&mut ran);
        }
        self.drop_survivors();
        if self.has_tenant()
            && let Some(Broken { key, .. }) = self.without_parent(true).await?
        {
            return Err(self.not_own(&key.parent));
        }

        let mut changes = self.report(operation, false);
        if let Work::Run(verdict, _) = operation.work {
            self.correct_own(&mut changes, verdict, &ran);
        }
        self.add_unforeseen(&mut changes, operation, &activity)?;
        if self.changes_left > 0 {
            self.remember(&mut changes);
        }
        let mut undo = None;
        if operation.keeps_undo && changes.not_undoable.is_none() && changes.gap.is_none() {
            let is_as_expected = !doubts && self.trace.rows().all(Row::is_as_expected);
            let images = match expected {
                Some(expected) if is_as_expected => Ok(expected),
                _ => self.trace.images(self.lens),
            };
            match images {
                Ok(data) => undo = Some(data),
                Err(since) => changes.cannot_undo(since),
            }
        }
        Ok(Applied { changes, rows: ran.rows, undo, unlike })
    }

    /// Runs the caller's statement on the listed rows, and has it return the keys of those that it inserts.
    async fn run_narrowed(
        &mut self,
        operation: &Operation<'_>,
        verdict: &Verdict,
        (text, params): (&str, &[Value]),
    ) -> Result<(Ran, NewKeys)> {
        let wants_keys = operation.keeps_undo || self.has_tenant();
        let inserting =
            self.trace.tables.iter().find(|touched| wants_keys && touched.own_actions.contains(&ChangeAction::Insert));
        let returned = inserting.filter(|touched| matches!(self.locator(touched, operation), Some(Locator::Returned)));
        let key = returned
            .map_or_else(Vec::new, |touched| columns_at(touched.table, touched.key.as_deref().unwrap_or_default()));
        let outputs: Vec<_> = key.iter().map(|column| self.dialect.quote(&column.name)).collect();
        let (returning, pins) = (outputs.join(", "), std::mem::take(&mut self.trace.pins));
        let pins: Vec<_> = pins.iter().map(|pin| (pin.write, pin.condition.as_str())).collect();
        let amended =
            if pins.is_empty() && outputs.is_empty() {
                // Where nothing can be rolled back, a LIMIT holds the rows that no key does.
                operation.most.filter(|_| self.trace.set.is_irreversible).and_then(|most| verdict.capped_query(most))
            } else {
                let amended = verdict.amended(&pins, Some(returning.as_str()).filter(|outputs| !outputs.is_empty()));
                Some(amended.ok_or_else(|| {
                    Error::new(ErrorCode::Blocked, "blocked: the statement cannot be held to its rows")
                })?)
            };
        let caps = if outputs.is_empty() { operation.caps } else { Caps { rows: usize::MAX, bytes: MAX_HELD_BYTES } };
        let mut ran = self.session.run(amended.as_deref().unwrap_or(text), params, caps).await?;
        if let [write] = verdict.plan().writes.as_slice() {
            self.session.refine(&mut ran, write.action);
        }
        let mut new_keys = NewKeys { returned: None, first_id: ran.first_id };
        if !outputs.is_empty() {
            let keys;
            (ran.rows, keys) = split(&ran.rows, outputs.len(), operation.caps);
            new_keys.returned = keys;
        }
        Ok((ran, new_keys))
    }

    /// Row-level security hides another tenant's row from the reads, so only the upsert's count tells that it met one.
    fn check_hidden_conflicts(&self, operation: &Operation<'_>, ran: &Ran) -> Result<()> {
        let Work::Run(verdict, _) = operation.work else { return Ok(()) };
        if let [write @ Write { action: Action::Upsert, rows: Inserted(insertion), .. }] =
            verdict.plan().writes.as_slice()
            && self.has_tenant()
            && insertion.conflict_filter.is_empty()
            && ran.direct < self.trace.set.affected
            && let Some(target) = self.target(write).filter(|target| target.table.has_row_security)
            && !target.table.triggers.iter().any(|trigger| trigger.is_before)
        {
            return Err(self.not_own(&target.table.name));
        }
        Ok(())
    }

    /// Holds the statement's own rows against the number that it reports.
    fn correct_own(&self, set: &mut ChangeSet, verdict: &Verdict, ran: &Ran) {
        let plan = verdict.plan();
        let ([write], Some(direct), false) = (plan.writes.as_slice(), ran.direct, plan.is_ddl) else { return };
        let target = self.target(write);
        // A view's triggers do the work, and SQLite then reports no rows.
        if target.as_ref().is_some_and(|target| target.table.is_view()) && self.dialect == Dialect::Sqlite {
            return;
        }
        let table = target.as_ref().map_or(&write.table, |target| &target.table.name);
        let is_listed =
            self.trace.find(table).is_some_and(|touched| touched.key.is_some() && !touched.own_actions.is_empty());
        let own =
            |set: &ChangeSet, action| set.rows(|change| change.cause == Cause::Statement && change.action == action);
        let action = match write.action {
            Action::Update => ChangeAction::Update,
            Action::Delete => ChangeAction::Delete,
            Action::Insert | Action::Upsert | Action::Replace => ChangeAction::Insert,
        };
        let resolves = matches!(write.action, Action::Upsert | Action::Replace);
        let overwritten = own(set, ChangeAction::Update) + own(set, ChangeAction::Delete);
        let expected = if resolves { set.affected.unwrap_or(0) } else { own(set, action) };
        if direct > expected && !(resolves && set.affected.is_some()) {
            self.add(set, Some(table), action, Cause::Statement, direct - expected);
        } else if direct < expected && !is_listed && !resolves {
            let own = set.changes.iter_mut().find(|change| (change.cause, change.action) == (Cause::Statement, action));
            own.into_iter().for_each(|change| change.rows = direct);
        }
        // A delete does not report a row that a cascade has taken before it got there.
        let is_short = write.action == Action::Delete && is_listed && direct < expected;
        set.affected = Some(if is_short {
            expected
        } else if resolves {
            set.affected.map_or(direct, |rows| rows.min(direct.max(overwritten)))
        } else {
            direct
        });
        if write.action != Action::Delete {
            let foreseen = own(set, ChangeAction::Update) + own(set, ChangeAction::Delete);
            let more = ran
                .overwritten
                .unwrap_or(0)
                .saturating_sub(foreseen + self.trace.find(table).map_or(0, |touched| touched.repeats));
            let action = if write.action == Action::Upsert { ChangeAction::Update } else { ChangeAction::Delete };
            self.add(set, Some(table), action, Cause::Statement, more);
            let is_unmeasured = more > 0 && !self.session.abilities().measures_cascades;
            if is_unmeasured && target.is_some_and(|target| self.has_cascades(write, &target)) {
                set.add_gap("foreign keys cascade from rows that no read could tell", false);
            }
        }
    }

    /// Adds the rows that the engine has counted beyond the change set.
    fn add_unforeseen(&self, set: &mut ChangeSet, operation: &Operation<'_>, activity: &Activity) -> Result<()> {
        let plan = match operation.work {
            Work::Run(verdict, _) => Some(verdict.plan()),
            Work::Undo(_) => None,
        };
        let writes = plan.map_or(&[][..], |plan| &plan.writes);
        let targets: Vec<_> = writes.iter().filter_map(|write| self.target(write)).collect();
        let root = |name: &TableName| self.survey.root(name).clone();
        let cause = |table: &TableName| {
            let is_target = writes.iter().any(|write| {
                self.target(write).map_or(write.table.name == table.name, |target| root(&target.table.name) == *table)
            });
            let is_reached = || {
                targets
                    .iter()
                    .flat_map(|target| self.cascades_from(target.table))
                    .any(|child| root(&child.name) == *table)
            };
            if is_target && (self.trace.own_is_unknown || !set.may_trigger) {
                Cause::Statement
            } else if !set.may_trigger || (self.trace.cascades_are_unknown && is_reached()) {
                Cause::ForeignKey
            } else {
                Cause::Trigger
            }
        };
        let mut measured = HashMap::<&TableName, Counts>::new();
        for (table, counts) in &activity.tables {
            let total = measured.entry(self.survey.root(table)).or_default();
            *total = total.plus(*counts);
        }
        let mut unforeseen: Vec<_> = measured
            .into_iter()
            .map(|(table, counts)| {
                let foreseen = counts_of(set, |change| change.table.as_ref().map(root).as_ref() == Some(table));
                let repeats = self
                    .trace
                    .tables
                    .iter()
                    .filter(|touched| root(touched.name()) == *table)
                    .map(|touched| touched.repeats);
                // An upsert that inserts fewer rows than foreseen has overwritten others itself.
                let has_met_more =
                    counts.inserted < foreseen.inserted && writes.iter().any(|write| write.action == Action::Upsert);
                (
                    Some(table),
                    if has_met_more { Cause::Statement } else { cause(table) },
                    beyond(counts, foreseen, repeats.sum()),
                )
            })
            .collect();
        unforeseen.sort_by_key(|(table, ..)| *table);
        if let Some(counts) = activity.unnamed {
            let measures_cascades = self.session.abilities().measures_cascades;
            let foreseen = counts_of(set, |change| change.cause == Cause::Statement || measures_cascades);
            let repeats: u64 = self.trace.tables.iter().map(|touched| touched.repeats).sum();
            // MariaDB counts a row of a partitioned table twice, which must not pass for a trigger that we missed.
            let repeats = match (measures_cascades, set.may_trigger) {
                (false, false) => repeats + foreseen.overwritten(),
                // `DELETE u, o FROM u JOIN o` counts a row of `o` again after a cascade has taken it.
                (true, false) if writes.len() > 1 && !self.trace.cascades_are_unknown => {
                    repeats + counts_of(set, |change| change.cause == Cause::Statement).deleted
                }
                // So does a delete whose cascade comes back to one of its own rows.
                (true, _) => repeats + self.trace.redeleted,
                _ => repeats,
            };
            let mut more = beyond(counts.minus(self.noise), foreseen, repeats);
            if plan.is_none_or(|plan| plan.has_subquery) || !set.may_trigger {
                more.inserted = 0;
            }
            let cause = if self.trace.own_is_unknown && writes.len() > 1 {
                Cause::Statement
            } else if self.trace.cascades_are_unknown || !set.may_trigger {
                Cause::ForeignKey
            } else {
                Cause::Trigger
            };
            if more.overwritten() > 0 && self.trace.keys_are_hidden {
                set.cannot_undo("foreign keys that this login cannot see may have changed other rows");
            }
            let may_cascade = (more.deleted > 0 && self.reach.cascades_on_delete)
                || (more.updated > 0 && self.reach.cascades_on_update);
            if may_cascade && !measures_cascades {
                set.add_gap(
                    "a trigger changes rows from which foreign keys may cascade, which this server does not count",
                    false,
                );
            }
            unforeseen.push((None, cause, more));
        }
        // All that could not be read has now been measured.
        set.gap = set.gap.take().filter(|gap| !gap.can_hold);
        for (table, cause, more) in unforeseen {
            if self.has_tenant() && cause != Cause::Trigger && more.overwritten() > 0 {
                return Err(Error::new(
                    ErrorCode::Blocked,
                    "blocked: the write would change rows that may not be this tenant's",
                ));
            }
            let inserted =
                if plan.is_some_and(|plan| plan.is_ddl) && cause != Cause::Trigger { 0 } else { more.inserted };
            // No foreign key inserts a row, so a default's function has.
            self.add(
                set,
                table,
                ChangeAction::Insert,
                if cause == Cause::ForeignKey { Cause::Trigger } else { cause },
                inserted,
            );
            self.add(set, table, ChangeAction::Update, cause, more.updated);
            self.add(set, table, ChangeAction::Delete, cause, more.deleted);
        }
        if writes.len() > 1 || set.affected.is_none() {
            let own = set.rows(|change| change.cause == Cause::Statement);
            set.affected = if set.gap.is_some() && own == 0 { set.affected } else { Some(own) };
        }
        let is_lost = |table: &TableName| {
            set.changes.iter().any(|change| change.is_loss && change.table.as_ref().map(root) == Some(root(table)))
        };
        if let Some(table) = activity.emptied.iter().find(|table| !is_lost(table)) {
            set.add_gap(
                format!("a trigger empties `{}`, which the server does not count", self.lens.label(table)),
                false,
            );
        }
        activity.uncounted.into_iter().for_each(|reason| set.add_gap(reason, false));
        Ok(())
    }

    /// Adds rows that were not listed. Unless they are a trigger's, the write can then not be undone.
    fn add(&self, set: &mut ChangeSet, table: Option<&TableName>, action: ChangeAction, cause: Cause, rows: u64) {
        if rows == 0 {
            return;
        }
        if cause != Cause::Trigger {
            set.cannot_undo("it changes rows that no read could tell");
        }
        let unnamed = TableName::new(None, UNKNOWN_TABLE);
        let mut change = TableChange::new(self.lens, table.unwrap_or(&unnamed), action, cause, rows);
        if table.is_none() {
            (change.label, change.table) = (UNKNOWN_TABLE.into(), None);
        }
        match set.changes.iter_mut().find(|other| other.is_like(&change)) {
            Some(alike) => (alike.rows, alike.marks) = (alike.rows + rows, None),
            None => set.changes.push(change),
        }
    }
}

fn counts_of(set: &ChangeSet, test: impl Fn(&TableChange) -> bool) -> Counts {
    let rows = |action| set.rows(|change| change.action == action && test(change));
    Counts {
        inserted: rows(ChangeAction::Insert),
        updated: rows(ChangeAction::Update),
        deleted: rows(ChangeAction::Delete),
    }
}

/// What was `measured` beyond what was `foreseen`. A row that is replaced, or moves to another partition, is foreseen
/// as an update and measured as a delete and an insert.
fn beyond(measured: Counts, foreseen: Counts, repeats: u64) -> Counts {
    let overwritten = measured.overwritten().saturating_sub(foreseen.overwritten() + repeats);
    let moved = foreseen.updated.saturating_sub(measured.updated) + foreseen.deleted.saturating_sub(measured.deleted);
    let deleted = measured.deleted.saturating_sub(foreseen.deleted + moved).min(overwritten);
    Counts {
        inserted: measured.inserted.saturating_sub(foreseen.inserted + moved + repeats),
        updated: overwritten - deleted,
        deleted,
    }
}

/// The rows that the caller asked for, within their caps, and the last `width` values of each unless some were cut.
fn split(rows: &Rows, width: usize, caps: Caps) -> (Rows, Option<Vec<Vec<Datum>>>) {
    let own = rows.columns().len().saturating_sub(width);
    let mut asked = RowsBuilder::new(caps);
    asked.set_columns(rows.columns().iter().take(own).cloned().collect());
    rows.warnings().iter().for_each(|warning| asked.warn(warning.clone()));
    for row in rows.iter().take(if own > 0 { usize::MAX } else { 0 }) {
        if !asked.admits(0) {
            break;
        }
        for cell in row.iter().take(own) {
            let slot = Datum::from(cell).slot(&mut asked);
            asked.push(slot);
        }
        asked.end_row();
    }
    let keys = rows.iter().map(|row| row.iter().skip(own).map(Datum::from).collect());
    (asked.finish(), (!rows.truncated()).then(|| keys.collect()))
}
