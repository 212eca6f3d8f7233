//! What is kept for undo: each changed row's old values, and a digest of the row as the write left it.

use sandal_core::catalog::Identity;
use sandal_core::{Dialect, TableName};
use serde::{Deserialize, Serialize};

use super::SqlWriter;
use super::datum::{Datum, identity};
use super::trace::{Row, Touched, Trace, known, positions};
use crate::change::{ChangeAction, Lens, UndoData};
use crate::engine::{Operation, Work};
use crate::{Error, Result};

/// The ledger holds these as MessagePack with named fields, so a field may be added if it has a default.
#[derive(Serialize, Deserialize)]
pub(super) struct TableImages<D = Datum> {
    pub table: TableName,
    /// The names that the positions below stand for.
    pub columns: Vec<String>,
    pub key: Vec<usize>,
    /// The columns that each row's digest covers.
    pub digested: Vec<usize>,
    pub rows: Vec<RowImage<D>>,
}

/// Its key after the write; the digest of the row then, unless it was deleted; and the values that it lost, unless
/// it was inserted.
#[derive(Serialize, Deserialize)]
pub(super) struct RowImage<D = Datum>(pub Vec<D>, pub Option<u64>, pub Option<Vec<(usize, D)>>);

/// How a new row is found again.
pub(super) enum Locator {
    /// By these columns of a unique key, whose values are known.
    Values(Vec<usize>),
    /// By the key that the statement is made to return.
    Returned,
    /// By the numbers that MySQL's AUTO_INCREMENT gave this column.
    Numbered(usize),
}

pub(super) fn read(data: &[u8]) -> Result<Vec<TableImages>> {
    rmp_serde::from_slice(data).map_err(|_| {
        Error::config("the rows of this write cannot be read from the ledger")
            .with_hint("if a later release wrote them, use that release")
    })
}

impl SqlWriter<'_> {
    /// How the rows that a statement inserts into a table can be read back.
    pub(super) fn locator(&self, touched: &Touched<'_>, operation: &Operation<'_>) -> Option<Locator> {
        let (table, key) = (touched.table, touched.key.as_ref()?);
        let inserted = || touched.rows.iter().filter(|row| row.action == ChangeAction::Insert);
        let is_known = |columns: &Vec<usize>| inserted().all(|row| known(row, columns).is_some());
        let by_values =
            table.unique_keys().filter_map(|names| positions(table, names)).find(is_known).map(Locator::Values);
        let Work::Run(verdict, _) = operation.work else { return by_values };
        let write = verdict
            .plan()
            .writes
            .iter()
            .find(|write| self.target(write).is_some_and(|target| target.table.name == table.name))?;
        let is_alone = verdict.plan().writes.len() == 1;
        let is_direct = self.target(write).is_some_and(|target| !target.is_through_view());
        // With RETURNING, a row must also pass the policy for SELECT.
        if write.can_return && is_alone && is_direct && !(table.has_row_security && by_values.is_some()) {
            return Some(Locator::Returned);
        }
        let is_numbered = |column: &usize| {
            table.columns.get(*column).is_some_and(|column| column.identity.is_some())
                && inserted().all(|row| row.expected(*column).is_none())
        };
        let numbered = key
            .iter()
            .copied()
            .find(is_numbered)
            .filter(|_| self.dialect == Dialect::Mysql && is_alone && key.len() == 1);
        by_values.or(numbered.map(Locator::Numbered))
    }

    /// Why the listed rows could not be restored, as far as that shows before the write.
    pub(super) fn undo_obstacle(&self, operation: &Operation<'_>) -> Option<String> {
        // The rows of an undo's later step can be read only once the earlier ones have run.
        if matches!(operation.work, Work::Undo(_)) && self.trace.set.refusal.is_some() {
            return None;
        }
        if self.trace.is_narrow && operation.keeps_undo {
            return Some("its rows are too large to keep".into());
        }
        self.trace.tables.iter().filter(|touched| !touched.rows.is_empty()).find_map(|touched| {
            let (table, label) = (touched.table, self.lens.label(touched.name()));
            let Some(key) = &touched.key else { return Some(format!("`{label}` has no key")) };
            let deletes = touched.rows.iter().any(|row| row.action == ChangeAction::Delete || row.is_replaced);
            let updates = || touched.rows.iter().filter(|row| row.action == ChangeAction::Update);
            let kept = || {
                let is_kept =
                    |position: &usize| deletes || key.contains(position) || updates().any(|row| row.assigns(*position));
                table.columns.iter().enumerate().filter(move |(position, _)| is_kept(position))
            };
            let renumbers = |(position, column): (usize, &sandal_core::catalog::Column)| {
                column.identity == Some(Identity::Always) && updates().any(|row| row.assigns(position))
            };
            if kept().any(|(_, column)| column.is_unreadable) || (deletes && table.has_unlisted_columns) {
                Some(format!("this login cannot read every column of `{label}`"))
            } else if kept().any(|(_, column)| !self.lens.can_keep(&table.name, &column.name)) {
                Some("it would keep closed values, and there is no SANDAL_KEY to seal them with".into())
            } else if updates().any(|row| key.iter().any(|column| row.new_value(*column).is_none()))
                || table.columns.iter().enumerate().any(renumbers)
            {
                Some(format!("no read can tell the new keys of `{label}`"))
            } else if touched.has(ChangeAction::Insert) && self.locator(touched, operation).is_none() {
                Some(format!("the keys of its new rows of `{label}` cannot be known"))
            } else {
                None
            }
        })
    }
}

impl Trace<'_> {
    /// The undo data of rows that have been read back, or why there can be none.
    pub(super) fn images(&self, lens: &Lens) -> std::result::Result<UndoData, String> {
        self.images_with(lens, |row, column| row.after.as_ref()?.get(column))
    }

    /// The undo data of rows that have yet to be written, if reads have told all their new values.
    pub(super) fn expected_images(&self, lens: &Lens) -> Option<UndoData> {
        if self.rows().any(|row| row.action == ChangeAction::Insert) {
            return None;
        }
        self.images_with(lens, Row::expected).ok()
    }

    fn images_with<'s>(
        &'s self,
        lens: &Lens,
        new_value: impl Fn(&'s Row, usize) -> Option<&'s Datum>,
    ) -> std::result::Result<UndoData, String> {
        let (mut tables, mut holds_closed, mut after) = (Vec::new(), false, Vec::new());
        for touched in self.tables.iter().filter(|touched| !touched.rows.is_empty()) {
            let (table, label) = (touched.table, lens.label(touched.name()));
            let key = touched.key.clone().ok_or_else(|| format!("`{label}` has no key"))?;
            let can_keep: Vec<_> =
                table.columns.iter().map(|column| lens.can_keep(&table.name, &column.name)).collect();
            let is_read = |position: &usize| touched.is_read.get(*position) == Some(&true);
            let can_keep = |position: &usize| can_keep.get(*position) == Some(&true);
            let is_stored = |position: &usize| {
                table.columns.get(*position).is_some_and(|column| column.generated.is_none()) || key.contains(position)
            };
            let digested: Vec<_> = (0..table.columns.len()).filter(|at| is_read(at) && can_keep(at)).collect();
            holds_closed |=
                lens.secret.is_some() && table.columns.iter().any(|column| lens.is_closed(&table.name, &column.name));
            let (digest, mut rows) = (lens.digest_for(&table.name, false), Vec::with_capacity(touched.rows.len()));
            for row in &touched.rows {
                after.clear();
                if row.action != ChangeAction::Delete {
                    after.extend((0..table.columns.len()).map_while(|column| new_value(row, column)));
                    if after.len() < table.columns.len() {
                        return Err(format!("its rows of `{label}` could not be read back"));
                    }
                }
                let is_lost = |(position, value): &(usize, &Datum)| {
                    is_stored(position) && after.get(*position).is_none_or(|after| !after.is_same(value))
                };
                let mut lost = Vec::with_capacity(row.before.len());
                lost.extend(row.before.iter().enumerate().filter(is_lost));
                if !lost.iter().all(|(position, _)| can_keep(position)) {
                    return Err("a trigger changed closed values, and there is no SANDAL_KEY to seal them with".into());
                }
                let new_values = |columns| picked(&after, columns).copied();
                match row.action {
                    ChangeAction::Delete => rows.push(RowImage(picked(&row.before, &key).collect(), None, Some(lost))),
                    ChangeAction::Update if lost.is_empty() => {}
                    action => {
                        let digest = Some(digest.of(&identity(new_values(&digested))));
                        let lost = (action == ChangeAction::Update).then_some(lost);
                        rows.push(RowImage(new_values(&key).collect(), digest, lost));
                    }
                }
            }
            let columns = table.columns.iter().map(|column| column.name.clone()).collect();
            tables.push(TableImages { table: table.name.clone(), columns, key, digested, rows });
        }
        let mut bytes = Vec::with_capacity(self.held.bytes);
        rmp_serde::encode::write_named(&mut bytes, &tables).map_err(|error| error.to_string())?;
        bytes.shrink_to_fit();
        Ok(UndoData { bytes, holds_closed })
    }
}

fn picked<'v, T>(values: &'v [T], columns: &[usize]) -> impl Iterator<Item = &'v T> {
    columns.iter().filter_map(|column| values.get(*column))
}
