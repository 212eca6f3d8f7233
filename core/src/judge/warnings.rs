//! Ways in which a query that runs gives a wrong answer. Each is raised only where the risk is proved.

use super::{Judge, conditions::plain_select};
use crate::{
    Dialect, Finding, Rule,
    bind::{BoundSelect, Origin, TableUse},
    parse::tree::{Call, Expr, ExprKind, FromItem, Query, Select},
    rules::filter::Comparison,
    text::deeper,
};

/// The search for repeated rows takes time that grows faster than the number of tables.
const MOST_TABLES: usize = 64;

/// A column of one of a SELECT's own tables.
type Place<'a> = (usize, &'a str);

/// What ties a SELECT's tables together.
#[derive(Default)]
struct Ties<'a> {
    equal: Vec<(Place<'a>, Place<'a>)>,
    /// The columns that have one value within a group.
    fixed: Vec<Place<'a>>,
    /// The tables that meet something that we do not follow, which may keep their rows from repeating.
    doubtful: Vec<usize>,
}

impl<'a> Judge<'_, 'a, '_> {
    pub(super) fn warnings(&mut self) {
        if self.rules.dialect == Dialect::Postgres {
            self.bound.selects.iter().flat_map(|bound| bound.select.from).for_each(|item| self.keyword_as_table(item));
        }
        if self.rules.known.tables().is_empty() {
            return;
        }
        for bound in &self.bound.selects {
            let select = bound.select;
            if (2..=MOST_TABLES).contains(&bound.relations.len()) {
                let mut aggregates = Vec::new();
                select
                    .items
                    .iter()
                    .map(|item| &item.value)
                    .chain(&select.having)
                    .for_each(|expr| find_aggregates(expr, &mut aggregates));
                aggregates.into_iter().take(MOST_TABLES).for_each(|(call, expr)| self.multiplied(call, expr, bound));
            }
            select.filter.iter().chain(&select.having).for_each(|filter| self.not_in(filter));
        }
        self.bound
            .changes
            .iter()
            .filter_map(|bound| bound.change.filter.as_ref())
            .for_each(|filter| self.not_in(filter));
    }

    /// `SELECT count(*) FROM User` is always 1.
    fn keyword_as_table(&mut self, item: &FromItem<'_>) {
        match item {
            FromItem::Join(join) => {
                deeper(|| [&join.left, &join.right].into_iter().for_each(|side| self.keyword_as_table(side)))
            }
            FromItem::Function { calls: [Expr { run, .. }], .. }
                if run.len() == 1 && self.tokens.is(run.start, "user") =>
            {
                self.report.add(Finding::new(
                    Rule::KeywordAsTable,
                    self.tokens.word(run.start),
                    self.tokens.place(run),
                ));
            }
            FromItem::Table(_) | FromItem::Query { .. } | FromItem::Function { .. } => {}
        }
    }

    /// The column that an expression is, if it is directly one of a table's.
    fn own_column(&self, expr: &Expr<'_>) -> Option<Origin<'a>> {
        let reference = self.bound.reference(expr)?;
        reference.origin.filter(|_| {
            reference
                .relation
                .is_some_and(|relation| relation.table().is_some() || relation.role == crate::bind::Role::Merged)
        })
    }

    fn multiplied(&mut self, call: &'a Call<'a>, expr: &Expr<'_>, bound: &BoundSelect<'a>) {
        let tables: Vec<&TableUse<'_>> = bound.relations.iter().filter_map(|relation| relation.table()).collect();
        let mut settled = Vec::new();
        for reference in self.bound.references_in(&expr.run) {
            match reference.relation.and_then(|relation| relation.table()) {
                Some(table) if tables.iter().any(|own| own.index == table.index) => settled.push(table.index),
                _ => return,
            }
        }
        let Some(summed) = tables.iter().find(|table| settled.first() == Some(&table.index)) else { return };
        let ties = self.ties(bound);
        // A table is settled if it has at most one row for each row of the aggregate's own tables.
        let is_pinned = |place: Place<'_>, settled: &[usize]| {
            let others = ties.equal.iter().flat_map(|(a, b)| [(a, b), (b, a)]).filter(|(own, _)| **own == place);
            ties.fixed.contains(&place)
                || others.into_iter().any(|(_, other)| settled.contains(&other.0) || ties.fixed.contains(other))
        };
        let has_key = |table: &TableUse<'a>, holds: &dyn Fn(Place<'_>) -> bool| {
            table.entry.is_some_and(|entry| {
                entry.unique_keys().any(|key| key.iter().all(|column| holds((table.index, column))))
            })
        };
        while let Some(next) = tables
            .iter()
            .find(|table| !settled.contains(&table.index) && has_key(table, &|place| is_pinned(place, &settled)))
        {
            settled.push(next.index);
        }
        let repeats = |many: &&&TableUse<'a>| {
            let is_joined = |place: Place<'_>| {
                ties.equal.iter().any(|(a, b)| (*a, b.0) == (place, many.index) || (*b, a.0) == (place, many.index))
            };
            let has_own_key = has_key(many, &|_| true);
            !settled.contains(&many.index)
                && !ties.doubtful.contains(&many.index)
                && has_own_key
                && tables.iter().any(|one| settled.contains(&one.index) && has_key(one, &is_joined))
        };
        if let Some(many) = tables.iter().find(repeats) {
            let (function, one, many) = (call.name.name.to_lowercase(), summed.name().name, many.name().name);
            let message =
                format!("`{function}` takes each row of `{one}` once for every row of `{many}` that joins it");
            self.report.add(Finding::new(Rule::MultipliedAggregate, &message, self.tokens.place(&expr.run)));
        }
    }

    fn ties(&self, bound: &BoundSelect<'a>) -> Ties<'a> {
        let place = |origin: Origin<'a>| (origin.table.index, origin.column.name.as_str());
        let mut ties =
            Ties { equal: bound.equated.iter().map(|(a, b)| (place(*a), place(*b))).collect(), ..Ties::default() };
        for key in bound.select.groups {
            let output = if let ExprKind::Number(number) = key.kind {
                bound.outputs.get((number as usize).wrapping_sub(1))
            } else {
                None
            };
            ties.fixed.extend(
                output
                    .and_then(|output| output.origin)
                    .or(self.bound.reference(key).and_then(|key| key.origin))
                    .map(place),
            );
        }
        let mut conditions: Vec<_> = bound.select.filter.iter().collect();
        bound.select.from.iter().for_each(|item| join_conditions(item, &mut conditions));
        for condition in conditions.into_iter().flat_map(Expr::conjuncts) {
            let sides =
                if let ExprKind::Compare(sides, Comparison::Equal) = condition.kind { sides.as_slice() } else { &[] };
            let columns: Vec<_> = sides.iter().filter_map(|side| self.own_column(side)).map(place).collect();
            match *columns {
                [a, b] => ties.equal.push((a, b)),
                [column] if sides.iter().any(Expr::is_literal) => ties.fixed.push(column),
                // `i.id = (SELECT max(…))`, a join on a subquery's column, or `i.id IS NULL` after an outer join.
                _ if !sides.is_empty()
                    || condition.holds(&|expr| expr.query().is_some())
                    || matches!(condition.kind, ExprKind::IsNull(_)) =>
                {
                    let named =
                        self.bound.references_in(&condition.run).iter().filter_map(|reference| reference.origin);
                    ties.doubtful.extend(named.map(|origin| origin.table.index));
                }
                _ => {}
            }
        }
        ties
    }

    fn not_in(&mut self, expr: &'a Expr<'a>) {
        if let ExprKind::Not(Expr { kind: ExprKind::InQuery(_, query), .. }) = expr.kind
            && let Some(column) = self.nullable_output(query)
        {
            let subject = format!("{}.{}", column.table.name().name, column.column.name);
            self.report.add(Finding::new(Rule::NotInNull, &subject, self.tokens.place(&expr.run)));
        }
        expr.parts().iter().for_each(|part| deeper(|| self.not_in(part)));
    }

    /// The one column that a query gives, if it can be NULL and no condition keeps that out.
    fn nullable_output(&self, query: &'a Query<'a>) -> Option<Origin<'a>> {
        let select: &'a Select<'a> = match query.body {
            crate::parse::tree::Body::Select(select) if select.having.is_none() => select,
            _ => plain_select(query)?,
        };
        let [item] = select.items else { return None };
        let column = self.own_column(&item.value)?;
        let entry = column.table.entry.filter(|entry| !entry.is_view())?;
        let is_key = entry.primary_key.contains(&column.column.name);
        let mut conditions: Vec<_> = select.filter.iter().collect();
        select.from.iter().for_each(|item| join_conditions(item, &mut conditions));
        let is_this =
            |origin: Origin<'_>| (origin.table.index, origin.position) == (column.table.index, column.position);
        let is_tested = conditions
            .iter()
            .flat_map(|condition| self.bound.references_in(&condition.run))
            .filter_map(|reference| reference.origin)
            .any(is_this)
            || self
                .bound
                .select(select)
                .is_some_and(|bound| bound.equated.iter().any(|(a, b)| is_this(*a) || is_this(*b)));
        (column.column.nullable && !is_key && !is_tested).then_some(column)
    }
}

/// The sums, averages and counts within an expression that take every row as it comes.
fn find_aggregates<'a>(expr: &'a Expr<'a>, into: &mut Vec<(&'a Call<'a>, &'a Expr<'a>)>) {
    match expr.kind {
        ExprKind::Call(call) if call.is_any(&["sum", "total", "avg", "count"]) && !call.is_window => {
            into.extend((!call.distinct).then_some((call, expr)));
        }
        _ => expr.parts().iter().for_each(|part| deeper(|| find_aggregates(part, into))),
    }
}

fn join_conditions<'a>(item: &'a FromItem<'a>, into: &mut Vec<&'a Expr<'a>>) {
    if let FromItem::Join(join) = item {
        into.extend(&join.on);
        deeper(|| [&join.left, &join.right].into_iter().for_each(|side| join_conditions(side, into)));
    }
}
