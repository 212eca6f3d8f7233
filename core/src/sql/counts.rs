//! Builds the read that selects the rows of a write.
//!
//! A count over a join would count a row once for each match. So the read is always of the target alone, and the
//! other tables stand in an EXISTS.

use super::{
    join_counts,
    render::{Piece, Rendered, Renderer, pieces},
    tree::{Arm, Body, ChangeKind, Query, Side, Source},
    writes::Pending,
};
use crate::{Action, Dialect, DryRun, Rows, Selection, TableName};

pub(super) fn rows(write: &Pending<'_>, renderer: &Renderer<'_, '_, '_, '_>) -> Option<Rows> {
    let (change, tokens) = (write.change, renderer.tokens());
    let clauses = &change.clauses;
    let produced = |pieces: &[Piece]| {
        let Rendered { with, body, params } = renderer.render(pieces)?;
        let table = TableName::new(write.table.qualifier, write.table.name).to_string();
        Some(Rows::Produced(DryRun { table, query: with + &body, params }))
    };
    let from = match &change.kind {
        ChangeKind::Insert(_, None) => return Some(Rows::Listed(1)),
        ChangeKind::Insert(_, Some(Query { body: Body::Values { rows, .. }, .. })) => return Some(Rows::Listed(*rows)),
        ChangeKind::Insert(..) => {
            // MySQL refuses a derived table whose columns share a name, unless a CTE's list renames them.
            return match write.width.filter(|_| tokens.dialect == Dialect::Mysql) {
                Some(width) => {
                    let names: Vec<_> = (1..=width).map(|column| format!("c{column}")).collect();
                    let head = format!("WITH sandal_rows ({}) AS (", names.join(", "));
                    produced(&pieces![head, &clauses.joined, ") SELECT count(*) FROM sandal_rows"])
                }
                None => produced(&pieces!["SELECT count(*) FROM (", &clauses.joined, ") AS sandal_rows"]),
            };
        }
        ChangeKind::Merge(_) if write.is_hidden || clauses.target.is_empty() => return None,
        ChangeKind::Merge(arms) if write.action == Action::Insert => {
            let mut count = Vec::from(pieces!["SELECT count(*) FROM ", &clauses.joined, " WHERE NOT "]);
            count.extend(pieces!["EXISTS (SELECT 1 FROM ", &clauses.target, " WHERE ", &clauses.filter, ")"]);
            count.extend(takes_action(write, arms, Side::SourceOnly)?);
            return produced(&count);
        }
        ChangeKind::Merge(arms) => {
            let mut from = Vec::from(pieces![&clauses.target, " WHERE "]);
            let matches = pieces!["EXISTS (SELECT 1 FROM ", &clauses.joined, " WHERE (", &clauses.filter, ")"];
            let matched =
                takes_action(write, arms, Side::Both).map(|arms| [&matches[..], &arms, &pieces![")"]].concat());
            let unmatched = takes_action(write, arms, Side::TargetOnly)
                .map(|arms| [&pieces!["NOT "][..], &matches, &pieces![")"], &arms].concat());
            from.extend(matched.into_iter().chain(unmatched).collect::<Vec<_>>().join(&Piece::from(" OR ")));
            from
        }
        _ if write.is_guess => return None,
        _ if tokens.dialect == Dialect::Mysql && !matches!(*change.from, [Source::Table { .. }]) => {
            join_counts::from_clause(write, tokens)?
        }
        ChangeKind::Update | ChangeKind::Delete(_) => plain_from_clause(write),
    };
    let Rendered { with, body, params } = renderer.render(&from)?;
    let qualifier = tokens.dialect.quote(write.alias);
    Some(Rows::Selected(Selection {
        with_text: with,
        qualifier,
        from_text: body,
        limited: !clauses.limit.is_empty(),
        params,
        ..Selection::default()
    }))
}

fn plain_from_clause(write: &Pending<'_>) -> Vec<Piece> {
    let clauses = &write.change.clauses;
    let mut from = Vec::from(pieces![&clauses.target]);
    let nests = !clauses.joined.is_empty() || write.is_hidden;
    if nests {
        from.push(" WHERE EXISTS (".into());
        from.extend(write.is_hidden.then_some(Piece::InnerWith));
        from.push("SELECT 1".into());
    }
    let mut add = |keyword: &'static str, run| {
        if !std::ops::Range::is_empty(run) {
            from.extend(pieces![keyword, run]);
        }
    };
    add(" FROM ", &clauses.joined);
    add(" WHERE ", &clauses.filter);
    from.extend(nests.then(|| ")".into()));
    if !clauses.limit.is_empty() {
        from.extend(pieces![" ORDER BY ", &clauses.order].into_iter().filter(|_| !clauses.order.is_empty()));
        from.extend(pieces![" LIMIT ", &clauses.limit]);
    }
    from
}

/// The test that the first WHEN clause that applies on this side takes the write's action. Unset if none does.
fn takes_action(write: &Pending<'_>, arms: &[Arm<'_>], side: Side) -> Option<Vec<Piece>> {
    let arms = || arms.iter().zip(&write.change.clauses.arms).filter(|(arm, _)| arm.side == side);
    arms().find(|(arm, _)| arm.action == Some(write.action))?;
    if arms().next().is_some_and(|(arm, condition)| condition.is_empty() && arm.action == Some(write.action)) {
        return Some(Vec::new());
    }
    let mut test = Vec::from(pieces![" AND CASE"]);
    for (arm, condition) in arms() {
        let condition = if condition.is_empty() { "true".into() } else { Piece::from(condition) };
        test.extend(pieces![
            " WHEN ",
            condition,
            if arm.action == Some(write.action) { " THEN true" } else { " THEN false" }
        ]);
    }
    test.push(" END".into());
    Some(test)
}
