//! What a transaction has done to each table, by the server's own statistics and locks.

use std::collections::{HashMap, HashSet};

use sandal_core::TableName;

use crate::engine::{Activity, Counts};
use crate::rows::Rows;

/// The rows that this backend has changed in each table, through cascades and triggers too. Earlier transactions may be
/// in it, so only a difference means anything.
const COUNTS: &str = "
    SELECT 'rows', (pg_identify_object_as_address('pg_class'::regclass, oid, 0)).object_names,
           pg_stat_get_xact_tuples_inserted(oid), pg_stat_get_xact_tuples_updated(oid), pg_stat_get_xact_tuples_deleted(oid)
    FROM pg_class WHERE oid >= 16384 AND relkind = 'r' AND relpersistence <> 't'
    AND pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) > 0";

/// What the statistics miss, but the locks show: a table that has a new file was emptied, one that is locked and gone
/// was dropped, and a foreign one was written on another server.
const LOCKS: &str = "
    SELECT CASE WHEN c.oid IS NULL THEN 'dropped' WHEN relkind = 'f' THEN 'foreign' ELSE 'emptied' END,
           ARRAY[nspname::text, relname::text], l.relation::int8, coalesce(relfilenode::int8, 0), 0
    FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation LEFT JOIN pg_namespace n ON n.oid = relnamespace
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND l.relation >= 16384
    AND (l.mode = 'AccessExclusiveLock' AND (c.oid IS NULL OR relkind = 'r' AND relpersistence <> 't' AND relfilenode <> c.oid)
         OR l.mode = 'RowExclusiveLock' AND relkind = 'f')";

#[derive(Default)]
pub(super) struct Snapshot {
    counts: HashMap<TableName, Counts>,
    /// What happened, to which table, with its OID and its file.
    locks: HashSet<(String, TableName, u64, u64)>,
}

impl Snapshot {
    /// Only where something `may_trigger` can more happen than the statistics show.
    pub fn query(may_trigger: bool) -> String {
        if may_trigger { format!("{COUNTS} UNION ALL {LOCKS}") } else { COUNTS.to_owned() }
    }

    pub fn read(rows: &Rows) -> Self {
        let mut snapshot = Self::default();
        for row in rows.iter() {
            let table = match row.get(1) {
                Some(crate::Cell::Array(names)) => TableName::new(Some(names.text(0)), names.text(1)),
                _ => TableName::default(),
            };
            let [inserted, updated, deleted] = [2, 3, 4].map(|column| row.count(column).unwrap_or(0));
            if row.text(0) == "rows" {
                snapshot.counts.insert(table, Counts { inserted, updated, deleted });
            } else {
                snapshot.locks.insert((row.text(0).to_owned(), table, inserted, updated));
            }
        }
        snapshot
    }

    pub fn since(self, before: &Self) -> Activity {
        let mut activity = Activity::default();
        for (table, counts) in self.counts {
            let counts = counts.minus(before.counts.get(&table).copied().unwrap_or_else(Counts::default));
            activity.tables.extend((counts != Counts::default()).then_some((table, counts)));
        }
        for (what, table, ..) in self.locks.difference(&before.locks) {
            match what.as_str() {
                "emptied" => activity.emptied.push(table.clone()),
                "foreign" => activity.uncounted = Some("it writes to a foreign table, whose server does not count"),
                _ => activity.uncounted = Some("a trigger drops a table or an index"),
            }
        }
        activity
    }
}
