//! Judges each INSERT, UPDATE, DELETE and MERGE by what it changes, and by whether its filter narrows anything.

use super::{Judge, conditions::Conditions};
use crate::{
    Action, Rule, TableName,
    bind::{BoundChange, Quirks, Sources, unlisted_columns},
    parse::tree::{Arm, Body, ChangeKind, Expr, ExprKind, FromItem, InsertForm, JoinKind, Side},
    rules::filter::Condition,
    text::{deeper, secrets::is_secret_column},
};

/// How a join ties two sets of a write's sources together.
struct Link {
    sides: (Sources, Sources),
    kind: JoinKind,
    on: Condition,
}

impl<'a> Judge<'_, 'a, '_> {
    pub(super) fn writes(&mut self) {
        for bound in &self.bound.changes {
            self.change(bound);
            if self.writes_a_secret(bound) {
                self.report.plan().holds_secret = true;
            }
        }
    }

    fn change(&mut self, bound: &BoundChange<'a>) {
        let change = bound.change;
        let conditions = Conditions { tokens: self.tokens, bound: self.bound, change: bound };
        let filter = change.filter.as_ref().map_or(Condition::TRUE, |filter| conditions.of(filter));
        let mut links = Vec::new();
        if Quirks::of(self.rules.dialect).writes_through_joins {
            let mut entries = 0;
            change.from.iter().for_each(|item| _ = links_of(item, &conditions, &mut entries, &mut links));
        }
        for target in &bound.targets {
            let name = target.table.name();
            let (table, span) = (TableName::new(name.qualifier, name.name), self.tokens.place(&name.run));
            let actions = change.actions();
            if actions.is_empty() {
                // A MERGE that does nothing still takes a writer's lock.
                self.report.fact(Rule::LocksRows, "", span);
            }
            for action in actions {
                let filter = match (&change.kind, action) {
                    (ChangeKind::Insert(_), _) | (_, Action::Insert) => None,
                    (ChangeKind::Merge(arms), _) => Some((merge_filter(&filter, arms, &conditions), target.bit)),
                    _ => Some(joined_filter(&filter, &links, target.bit)),
                };
                self.report.changes(&table, action, filter.as_ref().map(|(filter, target)| (filter, *target)), span);
            }
        }
    }

    /// Whether it puts a literal or a parameter in a column that is named like a password.
    fn writes_a_secret(&self, bound: &BoundChange<'a>) -> bool {
        let is_given = |value: &Expr<'_>| value.holds(&|expr| matches!(expr.kind, ExprKind::Text(_) | ExprKind::Param));
        let assigns = bound.change.assignments().into_iter().any(|assignment| {
            assignment.columns.iter().any(|column| is_secret_column(column.name)) && is_given(&assignment.value)
        });
        assigns
            || bound.change.inserts().into_iter().any(|insert| {
                let columns: Vec<&str> =
                    match (&insert.form, bound.targets.first().and_then(|target| target.table.entry)) {
                        (InsertForm::Unlisted, Some(entry)) => unlisted_columns(Quirks::of(self.rules.dialect), entry)
                            .map(|(_, column)| column.name.as_str())
                            .collect(),
                        _ => insert.columns.iter().map(|column| column.name).collect(),
                    };
                let mut secret = columns.iter().enumerate().filter(|(_, column)| is_secret_column(column));
                secret.any(|(position, _)| match insert.rows.body {
                    Body::Values(rows) => rows.iter().filter_map(|row| row.values.get(position)).any(is_given),
                    Body::Select(select) => select.items.iter().any(|item| is_given(&item.value)),
                    _ => true,
                })
            })
    }
}

/// Adds the joins within an entry of FROM, the inner ones first, and gives the sources that it holds.
fn links_of<'a>(
    item: &'a FromItem<'a>,
    conditions: &Conditions<'_, 'a>,
    entries: &mut usize,
    links: &mut Vec<Link>,
) -> Sources {
    let FromItem::Join(join) = item else {
        *entries += 1;
        return 1 << (*entries - 1).min(63);
    };
    let sides = deeper(|| {
        (links_of(&join.left, conditions, entries, links), links_of(&join.right, conditions, entries, links))
    });
    let on = match &join.on {
        Some(on) => conditions.of(on),
        None if join.natural || !join.using.is_empty() => super::conditions::opaque(*join, sides.0 | sides.1),
        None => Condition::TRUE,
    };
    links.push(Link { sides, kind: join.kind, on });
    sides.0 | sides.1
}

/// WHERE with the join conditions that narrow `target`, and the sources that then stand for it.
fn joined_filter(filter: &Condition, links: &[Link], mut target: Sources) -> (Condition, Sources) {
    let mut parts = vec![filter.clone()];
    // Outer joins come first, since one that keeps a whole side cancels the links within its other side.
    let mut optional = 0;
    for link in links.iter().rev() {
        let (kept, other) = if link.kind.keeps_left() { link.sides } else { (link.sides.1, link.sides.0) };
        if link.kind != JoinKind::Inner && other & target == 0 {
            optional |= other;
        } else if (kept | other) & !optional != 0 {
            parts.push(link.on.clone());
        }
    }
    // A side that may be missing narrows nothing, but WHERE can test it, and it varies with the target.
    for link in links.iter().filter(|link| (link.sides.0 | link.sides.1) & optional != 0) {
        if !link.on.can_select_all(target) {
            target |= (link.sides.0 | link.sides.1) & optional;
        }
    }
    (Condition::All(parts), target)
}

/// The condition under which a MERGE changes a row of its target.
fn merge_filter<'a>(on: &Condition, arms: &'a [Arm<'a>], conditions: &Conditions<'_, 'a>) -> Condition {
    let side = |side: Side| {
        arms.iter().rev().filter(|arm| arm.side == side).fold(Condition::FALSE, |later, arm| {
            let applies = arm.condition.as_ref().map_or(Condition::TRUE, |condition| conditions.of(condition));
            match (arm.action(), later) {
                (Some(_), Condition::Any(mut parts)) => {
                    parts.push(applies);
                    Condition::Any(parts)
                }
                (Some(_), later) => Condition::Any(vec![applies, later]),
                (None, later) => Condition::All(vec![applies.without_null().negated(), later]),
            }
        })
    };
    let matched = Condition::All(vec![on.clone(), side(Side::Both)]);
    Condition::Any(vec![matched, Condition::All(vec![on.clone().without_null().negated(), side(Side::TargetOnly)])])
}
