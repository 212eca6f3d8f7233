//! Reads the previews that were stored before their format had a version. They knew no rows by key, so they are held
//! to their ceiling.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::domain::ToolUse;
use super::record::{Previewed, Record};
use crate::Value;
use crate::change::{Impact, TableRows};
use crate::ledger::{later, rfc3339};

/// Its id is the digest of these fields, in this order.
#[derive(Serialize, Deserialize)]
struct Unversioned {
    nonce: String,
    target: String,
    scope: String,
    checked_at: u64,
    query: String,
    params: Vec<Value>,
    tool: Option<ToolUse>,
    affected: Option<u64>,
    cascades: Vec<TableRows>,
    lost: Vec<TableRows>,
    ceiling: Option<u64>,
    uncounted: bool,
    atomic: bool,
    triggers: Vec<String>,
    notes: Vec<String>,
    split: Option<Split>,
    selects_every_row: bool,
    must_ask: bool,
}

#[derive(Serialize, Deserialize)]
struct Split {
    own: u64,
    cascades: BTreeMap<String, u64>,
}

/// The id that the fields should have, and their record.
pub(super) fn read(fields: &Map<String, Json>, preview_for: Duration) -> Option<(String, Record)> {
    let old = Unversioned::deserialize(fields).ok()?;
    let (id, expires_at) = (crate::digest(&old), later(old.checked_at, preview_for));
    let Unversioned { nonce, target, scope, checked_at, query, params, tool, must_ask, selects_every_row, .. } = old;
    let Unversioned { affected, cascades, lost, ceiling, uncounted, atomic, triggers, notes, .. } = old;
    let cascaded = cascades.iter().map(|table| table.rows).sum();
    let previewed = vec![Previewed { affected, cascaded, selects_every_row, ..Previewed::default() }];
    let expires = rfc3339(expires_at);
    let impact =
        Impact { affected, cascades, lost, ceiling, uncounted, atomic, expires, triggers, notes, ..Impact::default() };
    let record = Record { nonce, target, scope, checked_at, expires_at, query, params, tool, ..Record::default() };
    Some((id, Record { impact, must_ask, previewed, ..record }))
}
