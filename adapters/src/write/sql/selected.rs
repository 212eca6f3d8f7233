//! Lists the rows that an update or delete selects, and narrows them to the pins.

use std::collections::HashMap;

use sandal_core::catalog::Event;
use sandal_core::{Action, Dialect, Piece, Selection, Sql, Write};

use super::SqlWriter;
use super::coerce::Storage;
use super::datum::{Datum, identity, identity_at};
use super::predict::{Subject, fails_the_write, rolls_back};
use super::query::{Query, among};
use super::reader::{Found, Listed, Stop};
use super::target::Target;
use super::trace::{Pin, Row, Shape, columns_at};
use crate::change::{Cause, ChangeAction, RowMap};
use crate::write::survey::may_change;

/// A selection of more rows than this is counted before it is read, so that a huge one is never loaded in vain.
const FIRST_READ: u64 = 5000;

/// A column that an update assigns, by position, and its value if that is read.
pub(super) type Assigned<'s> = (usize, Option<&'s Sql>);

impl<'a> SqlWriter<'a> {
    pub(super) async fn list_selected(
        &mut self,
        subject: Subject<'_>,
        position: usize,
        write: &Write,
        target: &Target<'a>,
        selection: &Selection,
    ) -> Listed<()> {
        // A MERGE can delete some rows of a table before it updates others.
        let alike = subject.plan.writes.iter().filter(|other| other.table == write.table);
        let needed: Vec<_> = alike.flat_map(|write| target.assigned(write)).collect();
        let table = self.touch(target.table, write.only, &needed);
        let action = if write.action == Action::Delete { ChangeAction::Delete } else { ChangeAction::Update };
        let foresees = self.foresees_undo(subject, write, target);
        let mut assigned = self.assignments(subject, write, target, foresees);
        let mut selected = self.select(subject, table, target, selection, &assigned).await;
        // `SET n = 100 / n` may fail only on a row that the pins leave out.
        if foresees
            && matches!(&selected, Err(Stop::Failed(error)) if error.sqlstate().is_some_and(|state| state.starts_with("22")))
        {
            assigned = self.assignments(subject, write, target, false);
            selected = self.select(subject, table, target, selection, &assigned).await;
        }
        let found = match selected {
            // The new values are only shown, so the rows can be listed without them.
            Err(Stop::Failed(error))
                if !fails_the_write(&error) && assigned.iter().any(|(_, value)| value.is_some()) =>
            {
                assigned.iter_mut().for_each(|(_, value)| *value = None);
                self.select(subject, table, target, selection, &assigned).await?
            }
            found => found?,
        };
        self.hold(found.len())?;

        let (lens, dialect, is_preview) = (self.lens, self.dialect, self.is_preview());
        let is_snapshot = self.session.abilities().has_snapshot;
        let touched = self.touched_mut(table)?;
        touched.own_actions.push(action);
        let key = touched.key.clone().unwrap_or_default();
        let key_columns = columns_at(target.table, &key);
        let can_mark = key_columns.iter().all(|column| lens.can_keep(&target.table.name, &column.name));
        let pins = subject.operation.pins.filter(|pins| write.can_pin && can_mark && pins.narrows(&target.table.name));
        let is_closed = key_columns.iter().any(|column| lens.is_closed(&target.table.name, &column.name));
        // A policy for SELECT may hide rows that the one for DELETE does not.
        let is_exact = is_snapshot && selection.tail.is_empty() && !target.table.has_row_security;
        let (mut seen, mut kept, mut left_out) = (RowMap::default(), Vec::with_capacity(found.len()), 0);
        touched.derived.extend(derived(write, target));
        let digest = lens.digest_for(&target.table.name, is_closed);
        let storages = Storage::of_columns(dialect, target.table);
        touched.rows.reserve(found.len());
        touched.positions.reserve(found.len());
        for Found { values, rest, .. } in found {
            let identity = touched.identify(&values, &mut seen);
            let pins = pins.filter(|_| touched.key.is_some());
            let key_mark = pins.map(|_| digest.of(&identity));
            if pins.zip(key_mark).is_some_and(|(pins, mark)| !pins.keys.contains(&mark)) {
                left_out += 1;
                continue;
            }
            let position = *touched.positions.entry(identity).or_insert(touched.rows.len());
            kept.push(position);
            if position < touched.rows.len() {
                touched.repeats += 1;
            } else {
                let assigned = new_values(&storages, &assigned, rest);
                touched.rows.push(Row { key_mark, ..Row::new(action, Cause::Statement, values, assigned) });
            }
        }

        let (has_key, has_cascades) = (touched.key.is_some(), self.has_cascades(write, target));
        let set = &mut self.trace.set;
        set.left_out += left_out;
        set.affected = set.affected.map(|rows| rows + kept.len() as u64);
        if has_key && write.can_pin {
            let shown: Vec<_> = key_columns
                .iter()
                .map(|column| sandal_core::catalog::Column {
                    name: target.name_of(&column.name).unwrap_or(&column.name).to_owned(),
                    ..(*column).clone()
                })
                .collect();
            if (!is_exact || left_out > 0) && !is_preview {
                let rows = &self.touched(table)?.rows;
                let keys: Vec<_> = kept.iter().filter_map(|at| Some(rows.get(*at)?.old_values(&key))).collect();
                let condition = among(dialect, &selection.qualifier, &Vec::from_iter(&shown), &keys);
                self.trace.pins.push(Pin { write: position, condition });
            }
        } else if has_cascades && !selection.tail.is_empty() {
            // A read and a write with the same LIMIT can take different indexes, and so different rows.
            self.cascades_are_unknown("its LIMIT may select other rows than a read does, and they have no key")?;
        } else if dialect == Dialect::Mysql && !rolls_back(target.table) && subject.verdict.capped_query(0).is_none() {
            set.add_gap("this engine cannot hold it to one", false);
        }
        let (table, assigned) = (target.table, target.assigned(write));
        let may_conflict = table.unique_keys().any(|key| may_change(table, &assigned, key));
        if dialect == Dialect::Sqlite && (write.replaces || (table.replaces_on_conflict && may_conflict)) {
            self.trace.set.notes.push("it also deletes any row that it comes to conflict with".into());
        }
        Ok(())
    }

    /// Whether to read an update's new values beforehand, so that its undo data can be filed while it runs.
    fn foresees_undo(&self, subject: Subject<'_>, write: &Write, target: &Target<'_>) -> bool {
        let has_trigger = target.table.triggers.iter().any(|trigger| trigger.event == Event::Update);
        let is_plain_update = write.action == Action::Update && !subject.plan.has_subquery && !has_trigger;
        is_plain_update && self.is_only_step && subject.operation.keeps_undo && !self.is_preview()
    }

    /// What a write assigns. Outside a preview, a value is read only if keys depend on it, if it may have changed, or if
    /// the caller `wants_all`.
    pub(super) fn assignments<'s>(
        &self,
        subject: Subject<'_>,
        write: &'s Write,
        target: &Target<'_>,
        wants_all: bool,
    ) -> Vec<Assigned<'s>> {
        let table = target.table;
        let in_keys = |name: &String| {
            let own = table.unique_keys().chain(table.foreign_keys.iter().map(|key| key.columns.as_slice()));
            own.chain(table.referenced_by.iter().map(|key| key.references.as_slice())).flatten().any(|key| key == name)
        };
        let wants_all = wants_all || self.is_preview() || (self.dialect == Dialect::Mysql && subject.plan.has_subquery);
        let mut assigned: Vec<Assigned<'s>> = Vec::new();
        let unknown = write.columns.iter().map(|column| (column, None, false));
        let known = write.assignments.iter().map(|each| (&each.column, each.value.as_ref(), each.is_derived));
        for (name, value, is_derived) in unknown.chain(known) {
            let Some((position, column)) = target.position(name).and_then(|at| Some((at, table.columns.get(at)?)))
            else {
                continue;
            };
            assigned.retain(|(other, _)| *other != position);
            assigned.push((position, if wants_all || is_derived || in_keys(&column.name) { value } else { None }));
        }
        let names = target.assigned(write);
        let derived = table.columns.iter().enumerate().filter(|(_, column)| {
            column.generated.is_some()
                && in_keys(&column.name)
                && may_change(table, &names, std::slice::from_ref(&column.name))
        });
        assigned.extend(derived.map(|(position, _)| (position, None)));
        assigned
    }

    /// The selected rows, each followed by the new values that are read.
    async fn select(
        &mut self,
        subject: Subject<'_>,
        table: usize,
        target: &Target<'a>,
        selection: &Selection,
        assigned: &[Assigned<'_>],
    ) -> Listed<Vec<Found>> {
        let (touched, qualifier) = (self.touched(table)?, &selection.qualifier);
        let key = touched.key.clone().unwrap_or_default();
        // The statement has its tenant's filter already.
        let (outputs, shape) = if target.is_through_view() {
            let names = columns_at(target.table, &key).into_iter().filter_map(|column| target.name_of(&column.name));
            let outputs = names.map(|name| format!(", {qualifier}.{}", self.dialect.quote(name)));
            (outputs.collect(), Shape { width: key.len(), zoned: Vec::new() })
        } else {
            (format!(", {}", touched.list(self.dialect, qualifier)), touched.shape.clone())
        };
        let mut query = Query::new(self.dialect, subject.params);
        query.sql(&selection.with).push("SELECT ");
        // In `UPDATE t SET day = $1 WHERE at < $1` the filter gives `$1` its type, so it must come first here too.
        let has_param = |sql: &Sql| sql.0.iter().any(|piece| matches!(piece, Piece::Param(_)));
        let may_share = has_param(&selection.filter) && assigned.iter().filter_map(|(_, value)| *value).any(has_param);
        if self.dialect == Dialect::Postgres && may_share {
            query.push("CASE WHEN false AND (").sql(&selection.filter).push("\n) THEN 0 ELSE 1 END");
        } else {
            query.push("1");
        }
        query.push(&outputs);
        for (column, value) in assigned.iter().filter_map(|(at, value)| target.table.columns.get(*at).zip(*value)) {
            query.push(", ").value(value, column, &|_| "NULL".into());
        }
        query.rows_of(selection);

        let is_limited = !selection.tail.is_empty();
        let mut first = query.clone();
        if !is_limited {
            first.push(&format!("LIMIT {}", FIRST_READ.min(self.max_listed()) + 1));
        }
        let held = self.trace.held;
        let mut found = self.list(&first, &shape, Some(qualifier)).await?;
        if !is_limited && found.len() as u64 > FIRST_READ {
            if self.count_selection(subject, selection).await? > self.max_listed() {
                return Err(Stop::TooMany);
            }
            self.trace.held = held;
            found = self.list(&query, &shape, Some(qualifier)).await?;
        }
        if !target.is_through_view() {
            return Ok(found);
        }
        let keys: Vec<_> = found.iter().map(|row| row.values.clone()).collect();
        let mut rests: HashMap<_, _> = found.into_iter().map(|row| (identity(&row.values), row.rest)).collect();
        let mut rows = self.look_up(table, &key, &keys, true).await?;
        if rows.len() < rests.len() {
            return Err(
                crate::Error::new(crate::ErrorCode::Database, "the view shows rows that its table hides").into()
            );
        }
        for row in &mut rows {
            row.rest = rests.remove(&identity_at(&row.values, &key)).unwrap_or_default();
        }
        Ok(rows)
    }
}

/// The columns whose new values a write computes from other data.
pub(super) fn derived(write: &Write, target: &Target<'_>) -> Vec<usize> {
    write.assignments.iter().filter(|each| each.is_derived).filter_map(|each| target.position(&each.column)).collect()
}

/// Pairs the assigned columns with the values that were `read` for them.
pub(super) fn new_values(
    storages: &[Storage],
    assigned: &[Assigned<'_>],
    read: Vec<Datum>,
) -> Vec<(usize, Option<Datum>)> {
    let mut read = read.into_iter();
    let value = |(position, value): &Assigned<'_>| {
        let value = value.and_then(|_| read.next()).zip(storages.get(*position));
        (*position, value.map(|(value, storage)| storage.coerce(value)))
    };
    assigned.iter().map(value).collect()
}
