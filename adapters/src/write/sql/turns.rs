//! Orders the updates of an undo in which unique values pass from row to row.

use std::collections::{HashMap, VecDeque};

use super::datum::identity;
use super::trace::{Row, Touched, known, positions};
use crate::change::{Cause, ChangeAction};

/// The turn of rows that wait for each other. They go together, which a deferred constraint accepts.
const IN_A_RING: usize = usize::MAX;

/// For each updated row, how many must come before it, one after the other: it waits for the row that holds a unique
/// value which it takes back.
pub(super) fn turns(touched: &Touched<'_>, rows: &[&Row]) -> Vec<usize> {
    // A partial index may hold none of these rows, so it must not make a ring of them.
    let partial = touched.table.indexes.iter().filter(|index| index.unique && index.predicate.is_some());
    let turns = turns_by(touched.table.unique_keys().chain(partial.map(|index| &*index.keys)), touched, rows);
    if turns.contains(&IN_A_RING) { turns_by(touched.table.unique_keys(), touched, rows) } else { turns }
}

fn turns_by<'k>(keys: impl Iterator<Item = &'k [String]>, touched: &Touched<'_>, rows: &[&Row]) -> Vec<usize> {
    let (mut waiting, mut blocks) = (HashMap::<usize, usize>::new(), HashMap::<usize, Vec<usize>>::new());
    for key in keys.filter_map(|names| positions(touched.table, names)) {
        let changing =
            || rows.iter().enumerate().filter(|(_, row)| row.action == ChangeAction::Update && row.may_change(&key));
        let holders: HashMap<_, _> = changing().map(|(at, row)| (identity(&row.old_values(&key)), at)).collect();
        for (at, row) in changing() {
            if let Some(holder) = known(row, &key).and_then(|values| holders.get(&identity(&values))) {
                *waiting.entry(at).or_default() += 1;
                blocks.entry(*holder).or_default().push(at);
            }
        }
    }
    let mut ready: VecDeque<_> = (0..rows.len()).filter(|at| !waiting.contains_key(at)).map(|at| (at, 0)).collect();
    let mut turns = HashMap::new();
    while let Some((at, turn)) = ready.pop_front() {
        turns.insert(at, turn);
        for next in blocks.remove(&at).into_iter().flatten() {
            let count = waiting.entry(next).or_insert(1);
            *count -= 1;
            ready.extend((*count == 0).then_some((next, turn + 1)));
        }
    }
    (0..rows.len()).map(|at| turns.get(&at).copied().unwrap_or(IN_A_RING)).collect()
}

/// Has the rows of a ring deleted and inserted again, for the engines that cannot defer a unique constraint.
/// `REPLACE INTO t (id, u) VALUES (1, 2), (2, 1)` makes such a ring, in the same way.
pub(super) fn replace_rings(touched: &mut Touched<'_>) {
    if touched.is_read.contains(&false) {
        return;
    }
    let turns = turns(touched, &touched.rows.iter().collect::<Vec<_>>());
    let mut inserted = Vec::new();
    for (row, _) in touched.rows.iter_mut().zip(turns).filter(|(_, turn)| *turn == IN_A_RING) {
        let whole = (0..touched.table.columns.len()).map(|at| (at, row.expected(at).cloned())).collect();
        inserted.push(Row::new(ChangeAction::Insert, Cause::Statement, Vec::new(), whole));
        (row.action, row.assigned) = (ChangeAction::Delete, Vec::new());
    }
    touched.rows.extend(inserted);
}
