//! Looks for what could stand in the way of an undo: old rows that break a constraint, and the triggers of an insert.

use std::collections::HashSet;

use sandal_core::Dialect;
use sandal_core::catalog::{Event, ForeignKey};

use super::SqlWriter;
use super::datum::{Datum, Identity, identity};
use super::predict::fails_the_write;
use super::query::among;
use super::reader::KEYS_AT_ONCE;
use super::trace::{Row, Touched, columns_at, from, positions};
use crate::Result;
use crate::change::ChangeAction;
use crate::engine::Operation;

impl SqlWriter<'_> {
    pub(super) async fn check_old_rows(&mut self, operation: &Operation<'_>) -> Result<()> {
        if !operation.keeps_undo || self.trace.set.not_undoable.is_some() {
            return Ok(());
        }
        let (mut reads, mut labels) = (Vec::new(), Vec::new());
        for touched in &self.trace.tables {
            let Some(key) = &touched.key else { continue };
            if touched.has(ChangeAction::Delete) && touched.table.triggers.iter().any(|it| it.event == Event::Insert) {
                let label = self.lens.label(touched.name());
                self.trace.set.notes.push(format!("an undo would fire the triggers of an insert into `{label}`"));
            }
            let unvalidated = touched.table.checks.iter().filter(|check| check.is_unvalidated);
            let checks = unvalidated.filter(|_| self.dialect == Dialect::Postgres);
            let checks = checks.map(|check| (format!("NOT ({})", check.condition), old_rows(touched).collect()));
            let orphans = touched.table.foreign_keys.iter().filter_map(|key| self.orphans(touched, key));
            for (condition, rows) in checks.chain(orphans) {
                let keys: Vec<_> = rows.iter().map(|row| row.old_values(key)).collect();
                for keys in keys.chunks(KEYS_AT_ONCE) {
                    let is_listed = among(self.dialect, "sandal_row", &columns_at(touched.table, key), keys);
                    reads.push(format!(
                        "SELECT 1 FROM {} AS sandal_row WHERE {is_listed} AND {condition}",
                        touched.from
                    ));
                    labels.push(self.lens.label(touched.name()));
                }
            }
        }
        let found = match self.probe(&reads).await {
            Err(error) if !fails_the_write(&error) => return Ok(()),
            found => found?,
        };
        if let Some((label, _)) = labels.iter().zip(found).find(|(_, is_found)| *is_found) {
            self.trace
                .set
                .cannot_undo(format!("a row of `{label}` breaks a constraint as it is, and could not be put back"));
        }
        Ok(())
    }

    /// The condition that a row has no parent, and a row for each parent that is in doubt. MySQL and SQLite let a
    /// session switch foreign keys off.
    fn orphans<'t>(&self, touched: &'t Touched<'_>, key: &ForeignKey) -> Option<(String, Vec<&'t Row>)> {
        let parent = self.survey.get(&key.parent).filter(|parent| !parent.is_ungranted && !parent.has_row_security)?;
        let columns = positions(touched.table, &key.columns)?;
        if self.dialect == Dialect::Postgres && !key.is_unvalidated {
            return None;
        }
        let mut seen = HashSet::<Identity>::new();
        if let Some((listed, referenced)) = self.trace.find(&key.parent).zip(positions(parent, &key.references)) {
            seen.extend(old_rows(listed).map(|row| identity(&row.old_values(&referenced))));
        }
        let is_doubtful = |row: &&Row| {
            let values = row.old_values(&columns);
            (row.action == ChangeAction::Delete || row.may_change(&columns))
                && !values.iter().any(Datum::is_null)
                && seen.insert(identity(&values))
        };
        let equal = |(own, other): (&String, &String)| {
            format!("sandal_parent.{} = sandal_row.{}", self.dialect.quote(other), self.dialect.quote(own))
        };
        let on: Vec<_> = key.columns.iter().zip(&key.references).map(equal).collect();
        let parent = from(self.dialect, parent, true);
        let condition = format!("NOT EXISTS (SELECT 1 FROM {parent} AS sandal_parent WHERE {})", on.join(" AND "));
        Some((condition, old_rows(touched).filter(is_doubtful).collect()))
    }
}

fn old_rows<'t>(touched: &'t Touched<'_>) -> impl Iterator<Item = &'t Row> {
    touched.rows.iter().filter(|row| row.action != ChangeAction::Insert)
}
