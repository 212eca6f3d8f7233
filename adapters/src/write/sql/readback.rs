//! Reads the listed rows again once the write has run, since only the engine knows what it made of them.

use std::collections::{HashMap, HashSet};

use sandal_core::{Dialect, NewRows};

use super::SqlWriter;
use super::datum::{Datum, identity, identity_at};
use super::images::Locator;
use super::query::Query;
use super::reader::{Found, Listed};
use super::trace::{Row, known};
use crate::change::{Cause, ChangeAction, RowMap};
use crate::engine::{Operation, Work};

/// What a statement has told of the rows that it inserted.
#[derive(Default)]
pub(super) struct NewKeys {
    /// The key of each row that it returned. An upsert returns those that it updated too.
    pub returned: Option<Vec<Vec<Datum>>>,
    pub first_id: Option<u64>,
}

impl SqlWriter<'_> {
    /// Gives each row that is still there its values. With `doubts`, a row that was to go may have stayed.
    pub(super) async fn read_back(
        &mut self,
        operation: &Operation<'_>,
        new_keys: &NewKeys,
        doubts: bool,
    ) -> Listed<()> {
        for table in 0..self.trace.tables.len() {
            let touched = self.touched(table)?;
            let Some(key) = touched.key.clone() else { continue };
            let locator = if touched.has(ChangeAction::Insert) { self.locator(touched, operation) } else { None };
            let key_now = |row: &Row| match row.action {
                ChangeAction::Update => row.new_values(&key),
                ChangeAction::Delete if doubts => Some(row.old_values(&key)),
                ChangeAction::Delete | ChangeAction::Insert => None,
            };
            let (sought, wanted): (Vec<_>, Vec<_>) =
                touched.rows.iter().enumerate().filter_map(|(at, row)| Some((at, key_now(row)?))).unzip();
            let found = self.read_own(table, &key, &wanted).await?;
            let mut found: RowMap<_, _> =
                found.into_iter().map(|values| (identity_at(&values, &key), values)).collect();
            let inserted = self.read_inserted(operation, table, locator, new_keys).await?;

            let touched = self.touched_mut(table)?;
            // A row that has taken the key of a deleted one is no sign that the deleted one stayed.
            for action in [ChangeAction::Update, ChangeAction::Delete] {
                for (at, key) in sought.iter().zip(&wanted) {
                    if let Some(row) = touched.rows.get_mut(*at).filter(|row| row.action == action) {
                        row.after = found.remove(&identity(key));
                    }
                }
            }
            // The cascade of a REPLACE's later row can take an earlier one.
            for row in touched.rows.iter_mut().filter(|row| row.is_replaced && row.after.is_none()) {
                (row.action, row.assigned) = (ChangeAction::Delete, Vec::new());
            }
            let Some(mut inserted) = inserted else { continue };
            let is_updated = |at: &usize| touched.rows.get(*at).is_some_and(|row| row.action == ChangeAction::Update);
            let updated = sought.iter().zip(&wanted).filter(|(at, _)| is_updated(at));
            let taken: HashSet<_> = updated.map(|(_, key)| identity(key)).collect();
            inserted.retain(|values| !taken.contains(&identity_at(values, &key)));
            let new: HashSet<_> = inserted.iter().map(|values| identity_at(values, &key)).collect();
            let mut foreseen =
                touched.rows.iter_mut().filter(|row| row.action == ChangeAction::Insert).collect::<Vec<_>>();
            if matches!(operation.work, Work::Undo(_)) {
                let mut inserted: HashMap<_, _> =
                    inserted.into_iter().map(|values| (identity_at(&values, &key), values)).collect();
                foreseen
                    .iter_mut()
                    .for_each(|row| row.after = known(row, &key).and_then(|key| inserted.remove(&identity(&key))));
            } else if inserted.len() == foreseen.len() || new_keys.returned.is_some() {
                touched.rows.retain(|row| row.action != ChangeAction::Insert);
                let row = |after| Row {
                    after: Some(after),
                    ..Row::new(ChangeAction::Insert, Cause::Statement, Vec::new(), Vec::new())
                };
                touched.rows.extend(inserted.into_iter().map(row));
            }
            for row in touched.rows.iter_mut().filter(|row| row.action == ChangeAction::Delete) {
                row.after = row.after.take().filter(|after| !new.contains(&identity_at(after, &key)));
            }
        }
        Ok(())
    }

    /// A deleted row that is still there was skipped by a trigger or a policy, or was updated in its place.
    pub(super) fn drop_survivors(&mut self) {
        for touched in &mut self.trace.tables {
            touched.rows.retain_mut(|row| match (&row.after, row.action) {
                (Some(after), ChangeAction::Delete) => {
                    let changed = after.iter().zip(&row.before).enumerate().filter(|(_, (new, old))| !new.is_same(old));
                    (row.action, row.assigned) =
                        (ChangeAction::Update, changed.map(|(column, _)| (column, None)).collect());
                    !row.assigned.is_empty()
                }
                _ => true,
            });
        }
    }

    /// Rows that the write has left, which must all still be the tenant's.
    async fn read_own(&mut self, table: usize, columns: &[usize], lists: &[Vec<Datum>]) -> Listed<Vec<Vec<Datum>>> {
        let found = self.look_up(table, columns, lists, false).await?;
        self.all_own(table, found)
    }

    fn all_own(&self, table: usize, found: Vec<Found>) -> Listed<Vec<Vec<Datum>>> {
        if found.iter().any(|row| !row.is_own) {
            return Err(self.not_own(self.touched(table)?.name()).into());
        }
        Ok(found.into_iter().map(|row| row.values).collect())
    }

    /// The rows that were inserted, unless they cannot be found.
    async fn read_inserted(
        &mut self,
        operation: &Operation<'_>,
        table: usize,
        locator: Option<Locator>,
        new_keys: &NewKeys,
    ) -> Listed<Option<Vec<Vec<Datum>>>> {
        let touched = self.touched(table)?;
        let foreseen: Vec<_> = touched.rows.iter().filter(|row| row.action == ChangeAction::Insert).collect();
        match (locator, &new_keys.returned, new_keys.first_id) {
            (_, Some(keys), _) if !touched.own_actions.is_empty() => {
                let key = touched.key.clone().unwrap_or_default();
                self.read_own(table, &key, keys).await.map(Some)
            }
            (Some(Locator::Values(columns)), ..) => {
                let lists: Vec<_> = foreseen.iter().filter_map(|row| known(row, &columns)).collect();
                self.read_own(table, &columns, &lists).await.map(Some)
            }
            (Some(Locator::Numbered(column)), _, Some(first)) => {
                let name = touched
                    .table
                    .columns
                    .get(column)
                    .map_or_else(String::new, |column| Dialect::Mysql.quote(&column.name));
                let mut query = Query::new(self.dialect, &[]);
                let outputs = self.outputs(touched, "sandal_row");
                query.push(&format!("SELECT {outputs} FROM {} AS sandal_row WHERE {name} >= {first}", touched.from));
                // Only rows that are spelt out get their numbers in one run. Otherwise one more row shows that another
                // session's may be among them.
                let is_one_run = touched.rows.len() == foreseen.len() && spells_out_rows(operation);
                if is_one_run {
                    query.push(&format!(" AND {name} < {first} + {} * @@auto_increment_increment", foreseen.len()));
                }
                query.push(&format!(" ORDER BY {name} LIMIT {}", foreseen.len() + usize::from(!is_one_run)));
                let (shape, expected) = (touched.shape.clone(), foreseen.len());
                let found = self.list(&query, &shape, None).await?;
                if found.len() == expected { self.all_own(table, found).map(Some) } else { Ok(None) }
            }
            _ => Ok(None),
        }
    }
}

fn spells_out_rows(operation: &Operation<'_>) -> bool {
    let Work::Run(verdict, _) = operation.work else { return false };
    verdict.plan().writes.iter().all(|write| {
        matches!(&write.rows, sandal_core::Rows::Inserted(insertion) if matches!(insertion.rows, NewRows::Values(_)))
    })
}
