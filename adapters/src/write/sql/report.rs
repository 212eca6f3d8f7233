//! Turns a trace into a change set: counts, marks and samples, without what the access rules close.

use std::collections::BTreeSet;

use sandal_core::catalog::Table;
use serde_json::{Map, Value as Json};

use super::SqlWriter;
use super::datum::{Datum, identity};
use super::trace::{Row, Touched, columns_at};
use crate::change::{Cause, ChangeAction, ChangeSet, Mark, Marks, RowDigest, SAMPLE_ROWS, Sample, TableChange};
use crate::engine::{Operation, Work};
use crate::rows::{RowsBuilder, TextKind};
use crate::{Column, Rows};

const ACTIONS: [ChangeAction; 3] = [ChangeAction::Insert, ChangeAction::Update, ChangeAction::Delete];

/// Digests the same columns of many rows.
pub(super) struct Digester {
    digest: RowDigest,
    columns: Vec<usize>,
}

impl Digester {
    /// The digest of those values that are known, or 0 if it has no columns.
    pub fn of<'d>(&self, value: impl Fn(usize) -> Option<&'d Datum>) -> u64 {
        if self.columns.is_empty() {
            return 0;
        }
        self.digest.of(&identity(self.columns.iter().filter_map(|column| value(*column))))
    }
}

impl SqlWriter<'_> {
    pub(super) fn change_set(&self, operation: &Operation<'_>) -> ChangeSet {
        self.report(operation, true)
    }

    /// Without `marks`, the rows are only counted and sampled.
    pub(super) fn report(&self, operation: &Operation<'_>, marks: bool) -> ChangeSet {
        let mut set = self.trace.set.clone();
        for cause in [Cause::Statement, Cause::ForeignKey] {
            for (touched, action) in
                self.trace.tables.iter().flat_map(|touched| ACTIONS.map(|action| (touched, action)))
            {
                let rows: Vec<_> =
                    touched.rows.iter().filter(|row| (row.action, row.cause) == (action, cause)).collect();
                if rows.is_empty() && !(cause == Cause::Statement && touched.own_actions.contains(&action)) {
                    continue;
                }
                let mut change = TableChange::new(self.lens, touched.name(), action, cause, rows.len() as u64);
                if marks && action != ChangeAction::Insert && matches!(operation.work, Work::Run(..)) {
                    change.marks = self.marks(touched, &rows);
                }
                if marks && cause == Cause::Statement {
                    change.new_marks = self.new_marks(touched, &rows, &change);
                }
                if self.lens.guard.allows_table(touched.name()) {
                    change.sample = rows.iter().take(SAMPLE_ROWS).map(|row| self.sample(touched, row)).collect();
                }
                if self.is_preview()
                    && set.sample.is_empty()
                    && cause == Cause::Statement
                    && action != ChangeAction::Insert
                {
                    set.sample = self.whole_rows(touched, &rows, operation);
                }
                set.changes.push(change);
            }
        }
        set.changes.sort_by_key(|change| change.cause);
        if let Some(since) = self.undo_obstacle(operation) {
            set.cannot_undo(since);
        }
        set
    }

    /// It is unset if the table has no key that may be digested.
    pub(super) fn key_digester(&self, touched: &Touched<'_>) -> Option<Digester> {
        let key = self.digester(touched.table, touched.key.clone()?);
        (key.columns.len() == touched.key.as_ref()?.len()).then_some(key)
    }

    fn marks(&self, touched: &Touched<'_>, rows: &[&Row]) -> Option<Marks> {
        let key = self.key_digester(touched)?;
        // Rows that follow each other mostly have the same columns assigned.
        let is_alike = |a: &&Row, b: &&Row| a.assigned.iter().map(|(at, _)| at).eq(b.assigned.iter().map(|(at, _)| at));
        let mut marks = Vec::with_capacity(rows.len());
        for rows in rows.chunk_by(is_alike) {
            let assigned = rows.iter().take(1).flat_map(|row| &row.assigned).map(|(column, _)| *column);
            let overwritten = self.digester(touched.table, BTreeSet::from_iter(assigned));
            marks.extend(rows.iter().map(|row| {
                let key = row.key_mark.unwrap_or_else(|| key.of(|column| row.before.get(column)));
                let at_first = self.earlier.get(&key).unwrap_or(&row.before);
                Mark { key, values: overwritten.of(|column| at_first.get(column)) }
            }));
        }
        Some(Marks(marks))
    }

    /// The marks of the new values that are computed from other data. Rows with no key are told by their old values.
    fn new_marks(&self, touched: &Touched<'_>, rows: &[&Row], change: &TableChange) -> Option<Marks> {
        match change.action {
            ChangeAction::Insert => touched.proposed.clone(),
            ChangeAction::Update if !touched.derived.is_empty() => {
                let is_read = touched.is_read.iter().enumerate().filter_map(|(at, is_read)| is_read.then_some(at));
                let key = touched.key.clone().filter(|_| change.marks.is_some()).unwrap_or_else(|| is_read.collect());
                let key = self.digester(touched.table, key);
                let derived = self.digester(touched.table, touched.derived.iter().copied());
                let mark = |row: &&Row| Mark {
                    key: key.of(|column| row.before.get(column)),
                    values: derived.of(|column| row.expected(column)),
                };
                Some(Marks(rows.iter().map(mark).collect()))
            }
            _ => None,
        }
    }

    /// It leaves out those of the `columns` that may not be digested.
    pub(super) fn digester(&self, table: &Table, columns: impl IntoIterator<Item = usize>) -> Digester {
        let (lens, name) = (self.lens, &table.name);
        let can_keep = |at: &usize| table.columns.get(*at).is_some_and(|column| lens.can_keep(name, &column.name));
        let columns: Vec<_> = columns.into_iter().filter(can_keep).collect();
        let is_closed = columns_at(table, &columns).iter().any(|column| lens.is_closed(name, &column.name));
        Digester { digest: lens.digest_for(name, is_closed), columns }
    }

    fn sample(&self, touched: &Touched<'_>, row: &Row) -> Sample {
        let (key, all) = (touched.key.clone().unwrap_or_default(), Vec::from_iter(0..touched.table.columns.len()));
        let assigned: Vec<_> = row.assigned.iter().map(|(column, _)| *column).collect();
        let old = |columns: &[usize]| self.shown(touched, columns, |column| row.before.get(column));
        let new = |columns: &[usize]| {
            let mut values = self.shown(touched, columns, |column| row.new_value(column));
            values.iter_mut().for_each(|(column, value)| self.lens.hide_guess(touched.name(), column, value));
            values
        };
        match row.action {
            ChangeAction::Insert => Sample { key: new(&key), before: None, after: Some(new(&all)) },
            ChangeAction::Update => {
                Sample { key: old(&key), before: Some(old(&assigned)), after: Some(new(&assigned)) }
            }
            ChangeAction::Delete => Sample { key: old(&key), before: Some(old(&all)), after: None },
        }
    }

    /// Those of some columns that are open and known, with their values.
    pub(super) fn shown<'d>(
        &self,
        touched: &Touched<'_>,
        columns: &[usize],
        value: impl Fn(usize) -> Option<&'d Datum>,
    ) -> Map<String, Json> {
        let entry = |position: &usize| {
            let (table, name) = (touched.name(), &touched.table.columns.get(*position)?.name);
            let is_shown = touched.is_read.get(*position) == Some(&true) && self.lens.is_shown(table, name);
            let value = value(*position).filter(|_| is_shown)?;
            Some((name.clone(), value.with_cell(|cell| self.lens.show(table, name, cell))))
        };
        columns.iter().filter_map(entry).collect()
    }

    fn whole_rows(&self, touched: &Touched<'_>, rows: &[&Row], operation: &Operation<'_>) -> Rows {
        let table = touched.name();
        let is_shown = |(position, is_read): (usize, &bool)| {
            (*is_read && self.lens.is_shown(table, &touched.table.columns.get(position)?.name)).then_some(position)
        };
        let positions: Vec<_> = touched.is_read.iter().enumerate().filter_map(is_shown).collect();
        let columns = columns_at(touched.table, &positions);
        let mut sample = RowsBuilder::new(operation.caps);
        sample.set_columns(
            columns
                .iter()
                .map(|column| Column { name: column.name.clone(), type_name: column.type_name.clone() })
                .collect(),
        );
        for row in rows.iter().take(if columns.is_empty() { 0 } else { SAMPLE_ROWS }) {
            for (column, value) in columns.iter().zip(row.old_values(&positions)) {
                let slot = match value.with_cell(|cell| self.lens.mask(table, &column.name, cell)) {
                    Some(mask) => sample.text(TextKind::Text, &mask),
                    None => value.slot(&mut sample),
                };
                sample.push(slot);
            }
            sample.end_row();
        }
        sample.finish()
    }
}
