//! Keeps the rows that a step has written, so that later steps can tell its work from another writer's.

use super::SqlWriter;
use super::trace::Row;
use crate::change::{ChangeAction, ChangeSet};

impl SqlWriter<'_> {
    /// Notes the rows of the operation that has just run, and gives each change of `set` the keys of its own.
    pub(super) fn remember(&mut self, set: &mut ChangeSet) {
        for touched in self.trace.tables.iter().filter(|_| !self.trace.is_narrow) {
            let Some(key) = self.key_digester(touched) else { continue };
            let columns = touched.key.as_deref().unwrap_or_default();
            let old = |row: &Row| (row.action != ChangeAction::Insert).then(|| key.of(|column| row.before.get(column)));
            let new = |row: &Row| {
                let is_known = row.action != ChangeAction::Delete && row.new_values(columns).is_some();
                is_known.then(|| key.of(|column| row.new_value(column)))
            };
            for (mark, row) in touched.rows.iter().filter_map(|row| Some((old(row)?, row))) {
                self.earlier.entry(mark).or_insert_with(|| row.before.clone());
            }
            for mark in touched.rows.iter().filter_map(new) {
                self.earlier.entry(mark).or_default();
            }
            for change in set.changes.iter_mut().filter(|change| change.table.as_ref() == Some(touched.name())) {
                let rows =
                    || touched.rows.iter().filter(|row| (row.action, row.cause) == (change.action, change.cause));
                let known = rows().filter(|row| row.action == ChangeAction::Delete || new(row).is_some());
                if known.count() as u64 == change.rows {
                    change.written = Some(rows().flat_map(|row| old(row).into_iter().chain(new(row))).collect());
                }
            }
        }
    }
}
