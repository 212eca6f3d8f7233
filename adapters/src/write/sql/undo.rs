//! Predicts an undo: finds the rows as the write left them, and what each must become.

use std::collections::{HashMap, HashSet};

use sandal_core::Dialect;
use sandal_core::catalog::{Column, OnChange};

use super::SqlWriter;
use super::checks::Broken;
use super::datum::{Datum, identity, identity_at};
use super::images::{self, RowImage, TableImages};
use super::reader::{Listed, Stop};
use super::target::acts;
use super::trace::{Row, Touched, pick, positions};
use super::turns::replace_rings;
use crate::change::{Cause, ChangeAction, SAMPLE_ROWS, Sample, TableChange};
use crate::engine::Ran;
use crate::rows::{Caps, RowsBuilder};
use crate::{Error, ErrorCode, Result, Warning, WarningLevel};

impl SqlWriter<'_> {
    pub(super) async fn predict_undo(&mut self, data: &[u8]) -> Result<()> {
        match self.list_undo(images::read(data)?).await {
            Ok(()) => Ok(()),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::TooLarge | Stop::TooMany) => Err(undo_conflict(
                "its rows, with those that now refer to them, are more than the policy lets a write hold",
            )),
        }
    }

    async fn list_undo(&mut self, tables: Vec<TableImages>) -> Listed<()> {
        let mut affected = 0;
        for images in tables {
            affected += images.rows.len() as u64;
            self.list_restored(images).await?;
        }
        self.trace.set.affected = Some(affected);
        self.order_keys();
        if self.trace.set.refusal.is_some() {
            return Ok(());
        }
        if let Some(key) = self.left_referring(|_| true).await? {
            let (parent, child) = (self.lens.label(&key.parent), self.lens.label(&key.child));
            self.conflict(&format!("a newer row of `{child}` depends on a row of `{parent}` that would go"));
        } else if let Some(Broken { key, is_unknown: false }) = self.without_parent(false).await? {
            let (parent, child) = (self.lens.label(&key.parent), self.lens.label(&key.child));
            self.conflict(&format!("a row of `{child}` would refer to a row of `{parent}` that has gone since"));
        }
        let goes = |touched: &&Touched<'_>| touched.has(ChangeAction::Delete);
        let losing: Vec<_> = self.trace.tables.iter().filter(goes).map(|touched| touched.table).collect();
        for table in losing {
            if table.has_unlisted_keys {
                self.keys_are_hidden()?;
            }
            for key in self.survey.keys_to(table).into_iter().filter(|key| acts(key.on_delete)) {
                let Some(child) = self.survey.get(&key.child) else { continue };
                self.check_visible(child).await?;
            }
        }
        Ok(())
    }

    /// Puts one table's rows in the trace. One that is not as the write left it is a conflict.
    async fn list_restored(&mut self, images: TableImages) -> Listed<()> {
        let label = self.lens.label(&images.table);
        let table = self.survey.get(&images.table).ok_or_else(|| undo_conflict(&format!("`{label}` has gone")))?;
        let now = positions(table, &images.columns)
            .ok_or_else(|| undo_conflict(&format!("a column of `{label}` has gone")))?;
        let moved =
            |columns: &[usize]| columns.iter().filter_map(|column| now.get(*column).copied()).collect::<Vec<_>>();
        let (key, digested) = (moved(&images.key), moved(&images.digested));
        let at = self.touch(table, true, &[]);
        self.touched_mut(at)?.key = Some(key.clone());
        let keys: Vec<_> = images.rows.iter().map(|RowImage(key, ..)| key.clone()).collect();
        let found = self.look_up(at, &key, &keys, true).await?;
        let mut found: HashMap<_, _> = found.into_iter().map(|row| (identity(&pick(&row.values, &key)), row)).collect();
        // The key of a row that was deleted may be held by another that the same write gave it to.
        let held: HashSet<_> =
            images.rows.iter().filter(|image| image.1.is_some()).map(|image| identity(&image.0)).collect();

        // An earlier step of this undo has checked such a row, and may have set off a trigger that stamps it.
        let marks = self.digester(table, key.iter().copied());
        let is_restored = |row: &super::reader::Found| self.earlier.contains_key(&marks.of(|at| row.values.get(at)));
        let restored: HashSet<_> =
            found.iter().filter(|(_, row)| is_restored(row)).map(|(key, _)| key.clone()).collect();

        let (lens, mut changed) = (self.lens, 0);
        let touched = self.touched_mut(at)?;
        for RowImage(row_key, digest, lost) in images.rows {
            let row_identity = identity(&row_key);
            let action = match (digest, &lost) {
                (None, _) => ChangeAction::Insert,
                (Some(_), Some(_)) => ChangeAction::Update,
                (Some(_), None) => ChangeAction::Delete,
            };
            let assigned = lost
                .into_iter()
                .flatten()
                .filter_map(|(column, value)| Some((*now.get(column)?, Some(value))))
                .collect();
            let mut row = Row::new(action, Cause::Statement, Vec::new(), assigned);
            if action == ChangeAction::Insert {
                changed += u64::from(found.contains_key(&row_identity) && !held.contains(&row_identity));
                touched.rows.push(row);
                continue;
            }
            let current = found.remove(&row_identity).filter(|current| current.is_own);
            let is_as_left = |current: &super::reader::Found| {
                restored.contains(&row_identity)
                    || Some(lens.digest(&table.name, &identity_at(&current.values, &digested), false)) == digest
            };
            changed += u64::from(!current.as_ref().is_some_and(is_as_left));
            row.before = current.map_or_else(Vec::new, |current| current.values);
            touched.add(row_identity, row);
        }
        if changed > 0 {
            self.conflict(&format!("{changed} of its rows of `{label}` changed after it ran"));
        } else if self.dialect != Dialect::Postgres {
            replace_rings(self.touched_mut(at)?);
        }
        Ok(())
    }

    /// Works out which columns depend on what the undo does to their parents.
    fn order_keys(&mut self) {
        for child in 0..self.trace.tables.len() {
            let Some(table) = self.trace.tables.get(child).map(|touched| touched.table) else { continue };
            for key in &table.foreign_keys {
                let is_parent =
                    |parent: &&Touched<'_>| self.survey.root(parent.name()) == self.survey.root(&key.parent);
                let (mut moving, mut going, mut coming) = (HashSet::new(), HashSet::new(), HashSet::new());
                for parent in self.trace.tables.iter().filter(is_parent) {
                    let referenced = positions(parent.table, &key.references).unwrap_or_default();
                    for row in parent
                        .rows
                        .iter()
                        .filter(|row| row.action == ChangeAction::Delete || row.may_change(&referenced))
                    {
                        let old = if row.action == ChangeAction::Delete { &mut going } else { &mut moving };
                        old.insert(identity(&row.old_values(&referenced)));
                        if row.action != ChangeAction::Delete {
                            coming.extend(row.new_values(&referenced).map(|values| identity(&values)));
                        }
                    }
                }
                let (Some(touched), Some(columns)) = (self.trace.tables.get_mut(child), positions(table, &key.columns))
                else {
                    continue;
                };
                for row in touched.rows.iter_mut().filter(|row| row.action != ChangeAction::Insert) {
                    let now = identity(&row.old_values(&columns));
                    // The engine changes such a row itself, before we do.
                    touched.repeats += u64::from(moving.contains(&now) || going.contains(&now));
                    if row.action == ChangeAction::Delete {
                        touched.updates_deleted |= (moving.contains(&now) && acts(key.on_update))
                            || (going.contains(&now) && acts(key.on_delete) && key.on_delete != OnChange::Cascade);
                        continue;
                    }
                    if going.contains(&now) {
                        row.releases.extend(&columns);
                    }
                    if moving.contains(&now) && acts(key.on_update) {
                        row.follows.extend(&columns);
                        row.waits.extend(&columns);
                    } else if row.new_values(&columns).is_some_and(|values| coming.contains(&identity(&values)))
                        && row.may_change(&columns)
                    {
                        row.waits.extend(&columns);
                        touched.repeats += 1;
                    }
                }
            }
        }
    }

    fn conflict(&mut self, since: &str) {
        self.trace.set.refusal.get_or_insert_with(|| undo_conflict(since));
    }

    /// Names the timestamps that triggers kept the undo from restoring.
    pub(super) fn warn_of_new_times(&self, ran: &mut Ran) {
        let mut warned = RowsBuilder::new(Caps::NONE);
        for touched in &self.trace.tables {
            let differs = |(at, column): &(usize, &Column)| {
                let is_unlike = |row: &Row| {
                    let found = row.after.as_ref().and_then(|after| after.get(*at)).filter(|_| row.assigns(*at));
                    found.zip(row.expected(*at)).is_some_and(|(found, wanted)| !found.is_same(wanted))
                };
                is_timestamp(self.dialect, column)
                    && column.generated.is_none()
                    && self.lens.is_shown(touched.name(), &column.name)
                    && touched.rows.iter().any(is_unlike)
            };
            for (_, column) in touched.table.columns.iter().enumerate().filter(differs) {
                let (column, table) = (&column.name, self.lens.label(touched.name()));
                let message = format!("a trigger set `{column}` of `{table}` anew, so its old time is not restored");
                warned.warn(Warning::new(WarningLevel::Warning, "01000", Some(&message)));
            }
        }
        ran.rows.followed_by(warned.finish());
    }

    /// The rows that are not what the undo made them, timestamps aside, each as it should be and as it is.
    pub(super) fn unlike_the_record(&self) -> Vec<TableChange> {
        let unlike = |touched: &Touched<'_>| {
            let differences = |row: &Row| {
                let Some(after) = &row.after else { return (row.action != ChangeAction::Delete).then(Vec::new) };
                let differs = |(position, column): &(usize, &Column)| {
                    let is_exempt = column.generated.is_some() || is_timestamp(self.dialect, column);
                    !is_exempt
                        && row
                            .expected(*position)
                            .zip(after.get(*position))
                            .is_some_and(|(wanted, found)| !wanted.is_same(found))
                };
                let columns: Vec<_> =
                    touched.table.columns.iter().enumerate().filter(differs).map(|(at, _)| at).collect();
                (!columns.is_empty() || row.action == ChangeAction::Delete).then_some(columns)
            };
            let rows: Vec<_> = touched.rows.iter().filter_map(|row| Some((row, differences(row)?))).collect();
            let sample = |(row, columns): &(&Row, Vec<usize>)| Sample {
                key: self.shown(touched, touched.key.as_deref().unwrap_or_default(), |column| row.expected(column)),
                before: Some(self.shown(touched, columns, |column| row.expected(column))),
                after: Some(self.shown(touched, columns, |column| row.after.as_ref()?.get(column))),
            };
            let mut change =
                TableChange::new(self.lens, touched.name(), ChangeAction::Update, Cause::Trigger, rows.len() as u64);
            change.sample = rows.iter().take(SAMPLE_ROWS).map(sample).collect();
            (!rows.is_empty()).then_some(change)
        };
        self.trace.tables.iter().filter_map(unlike).collect()
    }
}

pub(super) fn undo_conflict(since: &str) -> Error {
    Error::new(ErrorCode::UndoConflict, format!("the write cannot be undone, since {since}"))
        .with_hint("nothing was changed; undo the later writes first, or restore the rows with a write of your own")
}

/// SQLite has no type for a time, so there the name tells too.
pub(super) fn is_timestamp(dialect: Dialect, column: &Column) -> bool {
    let (kind, name) = (column.base_type.as_ref().unwrap_or(&column.type_name), column.name.to_lowercase());
    let is_named_so = name.ends_with("_at") || ["updated", "modified", "stamp"].iter().any(|word| name.contains(word));
    kind.starts_with("timestamp") || kind.starts_with("datetime") || (dialect == Dialect::Sqlite && is_named_so)
}

/// The value that a row of an undo is to have in a column.
pub(super) fn wanted(row: &Row, column: usize) -> &Datum {
    row.expected(column).unwrap_or(&Datum::Null)
}
