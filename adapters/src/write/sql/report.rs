//! Turns a trace into a change set: counts, marks and samples, without what the access rules close.

use serde_json::{Map, Value as Json};

use super::SqlWriter;
use super::datum::{Datum, identity};
use super::trace::{Row, Touched, columns_at};
use crate::change::{Cause, ChangeAction, ChangeSet, Mark, Marks, SAMPLE_ROWS, Sample, TableChange};
use crate::engine::{Operation, Work};
use crate::rows::{RowsBuilder, TextKind};
use crate::{Column, Rows};

const ACTIONS: [ChangeAction; 3] = [ChangeAction::Insert, ChangeAction::Update, ChangeAction::Delete];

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

    /// They are unset if the table has no key that may be digested.
    fn marks(&self, touched: &Touched<'_>, rows: &[&Row]) -> Option<Marks> {
        let (table, key) = (touched.name(), touched.key.as_ref()?);
        let is_closed: Vec<_> =
            touched.table.columns.iter().map(|column| self.lens.is_closed(table, &column.name)).collect();
        let is_closed = |column: &usize| is_closed.get(*column).is_none_or(|is_closed| *is_closed);
        let (key_is_closed, has_secret) = (key.iter().any(is_closed), self.lens.secret.is_some());
        if key_is_closed && !has_secret {
            return None;
        }
        let mark = |row: &&Row| {
            let digest = |columns: &[usize], is_closed| {
                self.lens.digest(
                    table,
                    &identity(columns.iter().filter_map(|column| row.before.get(*column))),
                    is_closed,
                )
            };
            let assigned =
                row.assigned.iter().map(|(column, _)| *column).filter(|column| has_secret || !is_closed(column));
            let mut overwritten: Vec<_> = assigned.collect();
            overwritten.sort_unstable();
            let values =
                if overwritten.is_empty() { 0 } else { digest(&overwritten, overwritten.iter().any(is_closed)) };
            Mark { key: digest(key, key_is_closed), values }
        };
        Some(Marks(rows.iter().map(mark).collect()))
    }

    fn sample(&self, touched: &Touched<'_>, row: &Row) -> Sample {
        let (key, all) = (touched.key.clone().unwrap_or_default(), Vec::from_iter(0..touched.table.columns.len()));
        let assigned: Vec<_> = row.assigned.iter().map(|(column, _)| *column).collect();
        let old = |columns: &[usize]| self.shown(touched, columns, |column| row.before.get(column));
        let new = |columns: &[usize]| self.shown(touched, columns, |column| row.new_value(column));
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
