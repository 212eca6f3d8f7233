//! Counts the rows that a write changes in each table.
//!
//! The update hook reports most of them. It misses tables without a rowid, which get temporary triggers, and the rows
//! that REPLACE deletes, which show in the size of the table.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use rusqlite::hooks::Action;
use sandal_core::Dialect;

use super::connection::Open;
use crate::engine::{Change, Relation};
use crate::rows::Caps;
use crate::{Result, locked};

/// Each ordinary table, whether its definition mentions REPLACE, and the key of a row if it has no rowid.
const TABLES: &str = "
    SELECT t.name, instr(lower(m.sql), 'replace'),
           CASE WHEN t.wr THEN (SELECT group_concat(printf('quote(ROW.\"%w\")', name), ' || '','' || ')
                                FROM pragma_table_info(t.name) WHERE pk) END
    FROM pragma_table_list t JOIN sqlite_master m ON m.name = t.name AND m.type = 'table'
    WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite\\_%' ESCAPE '\\'";

#[derive(Default)]
struct Seen {
    inserted: u64,
    deleted: u64,
    /// Updated or deleted, each row once, so that a trigger which stamps the same row adds nothing.
    changed: u64,
    rows: HashSet<i64>,
}

impl Seen {
    fn record(&mut self, action: Action, row: i64) {
        match action {
            Action::SQLITE_INSERT => {
                self.inserted += 1;
                self.rows.insert(row);
            }
            Action::SQLITE_DELETE => {
                self.deleted += 1;
                self.changed += u64::from(!self.rows.remove(&row));
            }
            _ => self.changed += u64::from(self.rows.insert(row)),
        }
    }
}

pub(super) struct Tracker {
    seen: Arc<Mutex<HashMap<String, Seen>>>,
    /// The targets that REPLACE may delete from, with their sizes.
    sizes: Vec<(String, u64)>,
    /// The connection now has temporary triggers, and must not be reused.
    pub has_triggers: bool,
}

impl Tracker {
    pub fn start(open: &mut Open, text: &str, targets: &[Relation]) -> Result<Self> {
        let mut tracker = Self { seen: Arc::default(), sizes: Vec::new(), has_triggers: false };
        let may_replace = text.to_ascii_lowercase().contains("replace");
        for (number, row) in open.write(TABLES, &[], Caps::NONE)?.iter().enumerate() {
            let name = row.text(0);
            locked(&tracker.seen).insert(name.to_owned(), Seen::default());
            if (may_replace || row.flag(1)) && targets.iter().any(|target| target.id == name) {
                tracker.sizes.push((name.to_owned(), size(open, name)?));
            }
            let Some(key) = row.optional_text(2) else { continue };
            tracker.has_triggers = true;
            for (event, which) in [("INSERT", "NEW."), ("UPDATE", "NEW."), ("DELETE", "OLD.")] {
                open.sqlite.execute_batch(&format!(
                    "CREATE TEMP TABLE IF NOT EXISTS sandal_seen (name, event, key);
                     CREATE TEMP TRIGGER sandal_{event}_{number} AFTER {event} ON main.{} BEGIN
                         INSERT INTO sandal_seen VALUES ('{}', '{event}', {});
                     END",
                    Dialect::Sqlite.quote(name),
                    name.replace('\'', "''"),
                    key.replace("quote(ROW.", &format!("quote({which}")),
                ))?;
            }
        }
        let seen = Arc::clone(&tracker.seen);
        open.sqlite.update_hook(Some(move |action, _: &str, table: &str, row| {
            locked(&seen).get_mut(table).into_iter().for_each(|seen| seen.record(action, row));
        }))?;
        Ok(tracker)
    }

    pub fn finish(self, open: &mut Open) -> Result<Vec<Change>> {
        open.sqlite.update_hook(None::<fn(Action, &str, &str, i64)>)?;
        let (mut seen, hasher) = (std::mem::take(&mut *locked(&self.seen)), RandomState::new());
        if self.has_triggers {
            for row in open.write("SELECT * FROM sandal_seen", &[], Caps::NONE)?.iter() {
                let action = match row.text(1) {
                    "INSERT" => Action::SQLITE_INSERT,
                    "DELETE" => Action::SQLITE_DELETE,
                    _ => Action::SQLITE_UPDATE,
                };
                let key = hasher.hash_one(row.text(2)).cast_signed();
                seen.get_mut(row.text(0)).into_iter().for_each(|seen| seen.record(action, key));
            }
        }
        for (name, before) in self.sizes {
            let Some(seen) = seen.get_mut(&name) else { continue };
            // Each new row may take the place of one. Any more that are gone count as changes.
            seen.changed += before.saturating_sub(seen.deleted + size(open, &name)?);
        }
        let changes = seen.into_iter().filter(|(_, seen)| seen.inserted + seen.changed > 0);
        Ok(changes.map(|(table, seen)| Change { table, inserted: seen.inserted, changed: seen.changed }).collect())
    }
}

fn size(open: &Open, table: &str) -> Result<u64> {
    let rows = open.write(&format!("SELECT count(*) FROM main.{}", Dialect::Sqlite.quote(table)), &[], Caps::NONE)?;
    Ok(rows.get(0).and_then(|row| row.count(0)).unwrap_or(0))
}
