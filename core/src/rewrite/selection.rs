//! Builds the read that selects the rows of an UPDATE, DELETE or MERGE.
//!
//! A count over a join would count a row once for each match. So the read is always of the target alone, and the
//! other tables stand in an EXISTS.

use super::{
    join_counts,
    reads::{Part, Reads, parts},
    tenants::Tenants,
};
use crate::{
    Action, Dialect,
    bind::{BoundChange, Target},
    parse::tree::{Arm, ChangeKind, FromItem, Side},
};

/// `SELECT … FROM {from} WHERE {filter}{tail}`
pub(super) struct SelectionParts {
    pub from: Vec<Part>,
    pub filter: Vec<Part>,
    pub tail: Vec<Part>,
    /// What follows the select list of a subquery that finds the rows which the target's row is joined with.
    pub joined: Option<Vec<Part>>,
}

impl SelectionParts {
    pub fn count(&self) -> Vec<Part> {
        let keyword = if self.filter.is_empty() { "" } else { " WHERE " };
        let rows = [self.from.clone(), parts![keyword], self.filter.clone(), self.tail.clone()].concat();
        match self.tail.is_empty() {
            true => [parts!["SELECT count(*) FROM "], rows].concat(),
            false => [parts!["SELECT count(*) FROM (SELECT 1 FROM "], rows, parts![") AS sandal_rows"]].concat(),
        }
    }
}

/// A write's filter, or a MERGE's ON, with the condition on its tenant.
fn filter_of<'a>(bound: &BoundChange<'a>, tenants: Option<&Tenants<'_, 'a>>) -> Vec<Part> {
    let change = bound.change;
    match (change.filter.as_ref().zip(change.clauses.filter.as_ref()), tenants) {
        (Some((filter, run)), Some(tenants)) => {
            let guarded = tenants.guard(&tenants.of_targets(bound), filter);
            guarded.before.into_iter().map(Part::from).chain(parts![run, guarded.after]).collect()
        }
        (Some((_, run)), None) => parts![run],
        (None, Some(tenants)) => parts![tenants.of_targets(bound)],
        (None, None) => Vec::new(),
    }
}

pub(super) fn of_mutation<'a>(
    reads: &Reads<'_, 'a>,
    bound: &BoundChange<'a>,
    target: &Target<'a>,
    tenants: Option<&Tenants<'_, 'a>>,
) -> Option<SelectionParts> {
    let (change, filter) = (bound.change, filter_of(bound, tenants));
    let clauses = &change.clauses;
    let with = if target.is_hidden { vec![Part::InnerWith] } else { Vec::new() };
    let exists =
        |joined: &[Part]| [parts!["EXISTS ("], with.clone(), parts!["SELECT 1"], joined.to_vec(), parts![")"]].concat();
    if target.is_guess {
        return None;
    }
    if reads.rewriter.rules.dialect == Dialect::Mysql && !matches!(change.from, [FromItem::Table(_)]) {
        let joined = join_counts::joined(reads, change, target.table, filter)?;
        return Some(SelectionParts {
            from: parts![&target.table.written.run],
            filter: exists(&joined),
            tail: Vec::new(),
            joined: Some(joined),
        });
    }
    let mut tail = Vec::new();
    if let Some(limit) = &clauses.limit {
        tail.extend(clauses.order.iter().flat_map(|order| parts![" ORDER BY ", order]));
        tail.extend(parts![" LIMIT ", limit]);
    }
    let from = parts![&clauses.target];
    if clauses.joined.is_none() && !target.is_hidden {
        return Some(SelectionParts { from, filter, tail, joined: None });
    }
    let mut joined: Vec<_> = clauses.joined.iter().flat_map(|tables| parts![" FROM ", tables]).collect();
    joined.extend((!filter.is_empty()).then(|| " WHERE ".into()).into_iter().chain(filter));
    Some(SelectionParts { from, filter: exists(&joined), tail, joined: Some(joined) })
}

/// The target's rows that a MERGE updates or deletes.
pub(super) fn of_merge<'a>(
    bound: &BoundChange<'a>,
    action: Action,
    tenants: Option<&Tenants<'_, 'a>>,
) -> Option<SelectionParts> {
    let (clauses, ChangeKind::Merge(arms)) = (&bound.change.clauses, &bound.change.kind) else { return None };
    let matches = [
        parts!["EXISTS (SELECT 1 FROM ", clauses.joined.as_ref()?, " WHERE ("],
        filter_of(bound, tenants),
        parts![")"],
    ]
    .concat();
    let matched = takes_action(arms, action, Side::Both).map(|test| [matches.clone(), test, parts![")"]].concat());
    let unmatched = takes_action(arms, action, Side::TargetOnly).map(|test| {
        let unmatched = [parts!["NOT "], matches.clone(), parts![")"], test].concat();
        match tenants {
            Some(tenants) => {
                [parts![format!("CASE WHEN {} THEN ", tenants.of_targets(bound))], unmatched, parts![" END"]].concat()
            }
            None => unmatched,
        }
    });
    let filter = matched.into_iter().chain(unmatched).collect::<Vec<_>>().join(&Part::from(" OR "));
    let joined = match Vec::from_iter(arms.iter().filter(|arm| arm.action() == Some(Action::Update))).as_slice() {
        [Arm { side: Side::Both, .. }] if action == Action::Update => {
            let source = parts![" FROM ", clauses.joined.as_ref()?, " WHERE ("];
            Some([source, filter_of(bound, tenants), parts![")"], takes_action(arms, action, Side::Both)?].concat())
        }
        _ => None,
    };
    Some(SelectionParts { from: parts![&clauses.target], filter, tail: Vec::new(), joined })
}

/// The count of the rows that a MERGE inserts.
pub(super) fn merge_inserts<'a>(bound: &BoundChange<'a>, tenants: Option<&Tenants<'_, 'a>>) -> Option<Vec<Part>> {
    let (clauses, ChangeKind::Merge(arms)) = (&bound.change.clauses, &bound.change.kind) else { return None };
    let source = parts![
        "SELECT count(*) FROM ",
        clauses.joined.as_ref()?,
        " WHERE NOT EXISTS (SELECT 1 FROM ",
        &clauses.target,
        " WHERE "
    ];
    Some(
        [source, filter_of(bound, tenants), parts![")"], takes_action(arms, Action::Insert, Side::SourceOnly)?]
            .concat(),
    )
}

/// The test that the first WHEN clause that applies on this side takes an action. Unset if none does.
fn takes_action(arms: &[Arm<'_>], action: Action, side: Side) -> Option<Vec<Part>> {
    let arms = || arms.iter().filter(|arm| arm.side == side);
    arms().find(|arm| arm.action() == Some(action))?;
    if arms().next().is_some_and(|arm| arm.condition.is_none() && arm.action() == Some(action)) {
        return Some(Vec::new());
    }
    let mut test = parts![" AND CASE"];
    for arm in arms() {
        let condition = arm.condition.as_ref().map_or("true".into(), |condition| Part::from(&condition.run));
        test.extend(parts![
            " WHEN ",
            condition,
            if arm.action() == Some(action) { " THEN true" } else { " THEN false" }
        ]);
    }
    test.push(" END".into());
    Some(test)
}
