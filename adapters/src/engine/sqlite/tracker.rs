//! Counts the rows that a write changes in each table, through SQLite's preupdate hook.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use rusqlite::hooks::{Action, PreUpdateCase};
use sandal_core::TableName;

use super::connection::Open;
use crate::engine::{Activity, Counts};
use crate::rows::Caps;
use crate::{Result, locked};

/// Each table that is watched, whether it lacks a rowid, and the table whose rows it stands for. A full-text or R-tree
/// table has no hook of its own, but one table of its storage has a row for each of its rows.
const TABLES: &str = "
    SELECT name, wr, CASE type WHEN 'table' THEN name ELSE substr(name, 1, length(name) - iif(name GLOB '*_rowid', 6, 8)) END
    FROM pragma_table_list WHERE schema = 'main' AND name NOT GLOB 'sqlite_*'
    AND (type = 'table' OR type = 'shadow' AND (name GLOB '*_docsize' OR name GLOB '*_rowid'))";

/// Past this many rows of a table, a second change to one counts again.
const MAX_REMEMBERED: usize = 200_000;

#[derive(Default)]
struct Seen {
    /// The table that the counts are of.
    name: String,
    counts: Counts,
    /// The rows that have been written, so that a trigger which stamps one adds nothing. It is unset without a rowid.
    written: Option<HashSet<i64>>,
}

#[derive(Default)]
struct Tally {
    tables: HashMap<String, Seen>,
    /// The rows that statements have updated or deleted themselves, and not through a key or a trigger.
    overwritten: u64,
}

#[derive(Clone, Default)]
pub(super) struct Tracker(Arc<Mutex<Tally>>);

impl Tracker {
    pub fn start(&self, open: &mut Open, may_trigger: bool) -> Result<()> {
        let seen = |row: crate::Row<'_>| {
            let written = (may_trigger && !row.flag(1)).then(HashSet::new);
            (row.text(0).to_owned(), Seen { name: row.text(2).to_owned(), written, ..Seen::default() })
        };
        let tables = open.write(TABLES, &[], Caps::NONE)?.iter().map(seen).collect();
        *locked(&self.0) = Tally { tables, overwritten: 0 };
        let tally = Arc::clone(&self.0);
        let hook = move |_: Action, _: &str, table: &str, case: &PreUpdateCase| locked(&tally).record(table, case);
        Ok(open.sqlite.preupdate_hook(Some(hook))?)
    }

    pub fn overwritten(&self) -> u64 {
        locked(&self.0).overwritten
    }

    pub fn stop(open: &mut Open) -> Result<()> {
        Ok(open.sqlite.preupdate_hook(None::<fn(Action, &str, &str, &PreUpdateCase)>)?)
    }

    pub fn take(&self) -> Activity {
        let tables = std::mem::take(&mut *locked(&self.0)).tables.into_values();
        let tables = tables.filter(|seen| seen.counts != Counts::default());
        let tables = tables.map(|seen| (TableName::new(Some("main"), &seen.name), seen.counts)).collect();
        Activity { tables, ..Activity::default() }
    }
}

impl Tally {
    fn record(&mut self, table: &str, case: &PreUpdateCase) {
        let Some(Seen { name, counts, written }) = self.tables.get_mut(table) else { return };
        let mut is_first = |row: i64| match written {
            Some(written) if written.len() < MAX_REMEMBERED => written.insert(row),
            Some(written) => !written.contains(&row),
            None => true,
        };
        match case {
            PreUpdateCase::Insert(new) => {
                is_first(new.get_new_row_id());
                counts.inserted += 1;
            }
            PreUpdateCase::Update { new_value_accessor: new, .. } => {
                let is_own = name == table && new.get_query_depth() == 0;
                counts.updated += u64::from(is_first(new.get_new_row_id()) || is_own);
                self.overwritten += u64::from(is_own);
            }
            PreUpdateCase::Delete(old) => {
                counts.deleted += 1;
                self.overwritten += u64::from(name == table && old.get_query_depth() == 0);
            }
            PreUpdateCase::Unknown => counts.updated += 1,
        }
    }
}
