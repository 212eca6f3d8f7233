//! Runs a survey's counts.

use std::collections::BTreeMap;

use sandal_core::Dialect;

use super::TableRows;
use super::ceiling::key_of;
use super::query::Counter;
use super::survey::{Own, Survey, TableCount, all_rows};
use crate::Result;

/// The rows of several tables.
#[derive(Default)]
pub(super) struct Tables {
    /// Those that have any, for people.
    pub rows: Vec<TableRows>,
    /// The most changes that the engine may report for each, by [`key_of`] its id.
    pub changes: BTreeMap<String, u64>,
}

impl Tables {
    pub fn total(&self) -> u64 {
        self.rows.iter().map(|table| table.rows).sum()
    }
}

/// The rows that the statement changes itself.
#[derive(Clone, Copy)]
pub(super) struct OwnRows {
    /// If no row is matched twice.
    pub expected: u64,
    /// At most.
    pub most: u64,
}

impl Survey {
    pub async fn count_own(&self, dialect: Dialect, counter: &mut Counter<'_, '_>) -> Result<Option<OwnRows>> {
        if self.own_gap.is_some() {
            return Ok(None);
        }
        let (mut rows, mut inserted) = (OwnRows { expected: 0, most: 0 }, 0);
        for own in &self.own {
            let count = match own {
                Own::Listed(rows) => Some(*rows),
                Own::Produced(rows) => counter.count(rows).await?,
                Own::Selected { rows, upsert, .. } => counter.count(rows).await?.map(|n| n.max(u64::from(*upsert))),
            };
            let Some(count) = count else { return Ok(None) };
            rows.expected += count;
            rows.most += count;
            // Unlike the parts of one SQL statement, each statement of a MongoDB batch sees those before it.
            match own {
                Own::Selected { upsert, .. } if dialect == Dialect::Mongodb => {
                    rows.most += inserted;
                    inserted += u64::from(*upsert);
                }
                _ => inserted += count,
            }
        }
        Ok(Some(rows))
    }

    /// Whether the write selects every row of some table. A count that cannot be had is taken for a yes.
    pub async fn selects_every_row(&self, dialect: Dialect, counter: &mut Counter<'_, '_>) -> Result<bool> {
        let mut selected = BTreeMap::new();
        for own in &self.own {
            if let Own::Selected { rows, target: Some(target), only, .. } = own {
                *selected.entry((*target, *only)).or_insert(0) += counter.count(rows).await?.unwrap_or(0);
            }
        }
        for ((target, only), rows) in selected {
            let Some(relation) = self.targets.get(target).filter(|_| rows > 0) else { continue };
            if counter.count(&all_rows(dialect, relation, only, Some(rows + 1))).await?.is_none_or(|all| all <= rows) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) async fn count_tables(counts: &[TableCount], counter: &mut Counter<'_, '_>) -> Result<Option<Tables>> {
    let mut tables = Tables::default();
    for count in counts {
        let Some(rows) = counter.count(&count.rows).await? else { return Ok(None) };
        let Some(changes) = counter.sum(&count.changes).await? else { return Ok(None) };
        if let Some(earlier) = &count.earlier
            && counter.count(earlier).await? != Some(rows)
        {
            counter.gap = Some("its foreign keys form a cycle that is too long to follow".into());
            return Ok(None);
        }
        *tables.changes.entry(key_of(&count.id)).or_default() += rows.max(changes);
        match tables.rows.iter_mut().find(|table| table.table == count.label) {
            Some(table) => table.rows += rows,
            None if rows > 0 => tables.rows.push(TableRows { table: count.label.clone(), rows }),
            None => {}
        }
    }
    Ok(Some(tables))
}
