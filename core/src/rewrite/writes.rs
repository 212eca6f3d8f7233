//! Describes each write for the plan, and makes the edits that belong to the write alone and to no read of its rows.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    Rewriter,
    edits::{Edits, Mark},
    reads::{Part, Reads, parts},
    selection::{self, SelectionParts},
    tenants::Tenants,
};
use crate::{
    Action, Assignment, Dialect, DryRun, Insertion, NewRows, Piece, Rows, Selection, Sql, TableName, Write,
    bind::{BoundChange, Quirks, Target},
    parse::tree::{self, Body, ChangeKind, ExprKind, FromItem, Insert, Side},
    plan::Places,
};

/// Each count can repeat the whole WITH clause, so a statement with more writes than this gets none.
const MOST_COUNTS: usize = 32;

struct Planner<'p, 'r, 'a> {
    reads: &'p Reads<'r, 'a>,
    tenants: Option<&'p Tenants<'r, 'a>>,
    bound: &'r BoundChange<'a>,
    target: &'r Target<'a>,
}

/// Each write of the statement, and the reads whose results add up to the rows that they select.
pub(super) fn plan<'r, 'a>(
    rewriter: Rewriter<'r, 'a>,
    tenants: Option<&Tenants<'r, 'a>>,
    edits: &Edits<'r>,
) -> (Vec<Write>, Vec<DryRun>) {
    let changes = &rewriter.subject.bound.changes;
    if changes.is_empty() || rewriter.subject.statement.explain.is_some_and(|explain| !explain.runs) {
        return Default::default();
    }
    let reads = Reads::new(rewriter, edits.clone());
    let (mut writes, mut counts, mut is_counted) = (Vec::new(), Vec::new(), true);
    // Two counts of one table could hold the same row.
    let mut mentions = FxHashMap::default();
    for (bound, target) in changes.iter().flat_map(|bound| bound.targets.iter().map(move |target| (bound, target))) {
        for action in bound.change.actions() {
            let planner = Planner { reads: &reads, tenants, bound, target };
            let mut write = planner.write(action);
            let count = if writes.len() < MOST_COUNTS { planner.rows(&mut write) } else { None };
            if !matches!(bound.change.kind, ChangeKind::Insert(_)) {
                let overlaps = action != Action::Insert
                    && *mentions.entry(target.table.name().name).or_insert(target.table.index) != target.table.index;
                is_counted &= count.is_some() && !overlaps;
                counts.extend(count);
            }
            writes.push(write);
        }
    }
    (writes, if is_counted { counts } else { Vec::new() })
}

impl<'a> Planner<'_, '_, 'a> {
    /// All of a write but its rows.
    fn write(&self, action: Action) -> Write {
        let (change, name) = (self.bound.change, self.target.table.name());
        let assigned = self.target.assignments.iter().flat_map(|assignment| assignment.columns);
        let columns: Vec<_> = if matches!(action, Action::Update | Action::Upsert) {
            assigned.map(|column| column.name.to_owned()).collect()
        } else {
            Vec::new()
        };
        let is_alone = self.bound.is_top && self.bound.targets.len() == 1 && !self.target.is_guess;
        Write {
            assignments: columns
                .iter()
                .map(|column| Assignment { column: column.clone(), value: None, is_derived: false })
                .collect(),
            columns,
            only: self.target.table.written.only,
            ignores_errors: change.ignores_errors,
            replaces: change.replaces && action == Action::Update,
            can_pin: is_alone && matches!(change.kind, ChangeKind::Update(_) | ChangeKind::Delete(_)),
            can_return: is_alone
                && self.reads.rewriter.rules.dialect != Dialect::Mysql
                && !matches!(change.kind, ChangeKind::Merge(_)),
            ..Write::new(TableName::new(name.qualifier, name.name), action, Rows::Unknown)
        }
    }

    /// Fills in which rows a write changes and how, as far as a read can tell. It gives the count of those it selects.
    fn rows(&self, write: &mut Write) -> Option<DryRun> {
        let (reads, table) = (self.reads, write.table.to_string());
        let parts = match &self.bound.change.kind {
            ChangeKind::Insert(insert) => {
                write.rows = Rows::Inserted(self.insertion(insert, write)?);
                return None;
            }
            ChangeKind::Merge(_) if self.target.is_hidden => return None,
            ChangeKind::Merge(_) if write.action == Action::Insert => {
                let count = reads.dry_run(table, &selection::merge_inserts(self.bound, self.tenants)?)?;
                write.rows = Rows::Produced(count.clone());
                return Some(count);
            }
            ChangeKind::Merge(_) => selection::of_merge(self.bound, write.action, self.tenants)?,
            ChangeKind::Update(_) | ChangeKind::Delete(_) => {
                selection::of_mutation(reads, self.bound, self.target, self.tenants)?
            }
        };
        let count = reads.dry_run(table, &parts.count())?;
        write.rows = Rows::Selected(self.selection(&parts, write)?);
        Some(count)
    }

    fn selection(&self, parts: &SelectionParts, write: &mut Write) -> Option<Selection> {
        let reads = self.reads;
        let own = [parts.from.as_slice(), &parts.filter, &parts.tail].concat();
        let values = if matches!(self.bound.change.kind, ChangeKind::Update(_))
            || parts.joined.is_some() && write.action == Action::Update
        {
            self.values(parts.joined.as_deref())
        } else {
            Vec::new()
        };
        let with = self.with_for(&own, values.iter().flatten())?;
        self.assign(write, &values, &with);
        Some(Selection {
            with: if self.target.is_hidden { Sql::default() } else { reads.sql(&with, &[]) },
            qualifier: reads.rewriter.quote(self.target.table.alias()),
            from: reads.sql(&parts.from, &with),
            filter: reads.sql(&parts.filter, &with),
            tail: reads.sql(&parts.tail, &with),
            repeatable: reads.is_repeatable(&own) && reads.is_repeatable(&with),
        })
    }

    fn with_for<'v>(&self, own: &[Part], values: impl Iterator<Item = &'v Vec<Part>>) -> Option<Vec<Part>> {
        self.reads.with_clause(&own.iter().cloned().chain(values.flatten().cloned()).collect::<Vec<_>>())
    }

    fn assign(&self, write: &mut Write, values: &[Option<Vec<Part>>], with: &[Part]) {
        let written = self.target.assignments.iter().flat_map(|each| each.columns.iter().map(move |_| &each.value));
        for ((assignment, value), written) in write.assignments.iter_mut().zip(values).zip(written) {
            assignment.value = value.as_ref().map(|value| self.reads.sql(value, with));
            assignment.is_derived = value.is_some() && self.is_derived(written, &assignment.column);
        }
    }

    /// Whether a value for `column` may depend on more than that column and the row that an upsert proposes.
    fn is_derived(&self, value: &tree::Expr<'_>, column: &str) -> bool {
        if value.is_literal() {
            return false;
        }
        let (named, mut parts) = (self.reads.rewriter.subject.bound.references_in(&value.run), parts![&value.run]);
        let mut stored = named.iter().filter(|own| !own.is_proposed);
        let may_read = self.reads.has_brackets(&parts)
            || stored.any(|own| own.reads & !self.target.bit != 0 || own.name.name != column);
        if named.iter().any(|own| own.is_proposed) {
            parts.extend(self.bound.change.clauses.joined.as_ref().map(Part::from));
        }
        may_read && !self.reads.is_momentary(&parts)
    }

    /// The new value of each assigned column, where a read can tell it. `joined` finds the rows of the other tables.
    fn values(&self, joined: Option<&[Part]>) -> Vec<Option<Vec<Part>>> {
        let (bound, quirks) = (self.reads.rewriter.subject.bound, Quirks::of(self.reads.rewriter.rules.dialect));
        let mut earlier: Vec<&str> = Vec::new();
        let mut values = Vec::new();
        for tree::Assignment { columns, subscripts, value } in &self.target.assignments {
            let named = bound.references_in(&value.run);
            // In MySQL a value sees what the assignments before it wrote.
            let sees_earlier = quirks.writes_through_joins
                && named
                    .iter()
                    .any(|own| !own.is_proposed && earlier.iter().any(|column| quirks.same(column, own.name.name)));
            let is_own = value.query().is_none()
                && named.iter().all(|own| own.reads & !self.target.bit == 0)
                && !self.target.is_hidden
                || value.is_literal();
            let with = self.target.is_hidden.then_some(Part::InnerWith);
            let parts = match joined {
                Some(joined) if !is_own => [
                    parts!["("],
                    Vec::from_iter(with),
                    parts!["SELECT ", &value.run],
                    joined.to_vec(),
                    parts![" LIMIT 1)"],
                ]
                .concat(),
                _ => parts![&value.run],
            };
            let can_tell = columns.len() == 1 && subscripts.is_empty() && !sees_earlier && self.reads.can_tell(value);
            values.extend(columns.iter().map(|_| can_tell.then(|| parts.clone())));
            earlier.extend(
                columns.iter().map(|column| column.name).filter(|name| !earlier.contains(name)).collect::<Vec<_>>(),
            );
        }
        values
    }

    fn insertion(&self, insert: &'a Insert<'a>, write: &mut Write) -> Option<Insertion> {
        let (reads, rewriter) = (self.reads, self.reads.rewriter);
        let fill = self.tenants.and_then(|tenants| tenants.fill_of(self.bound, insert));
        let added = fill.as_ref().filter(|fill| fill.position.is_none());
        let conflict = if let [only] = insert.conflicts { Some(only) } else { None };
        let (query, filter) =
            (self.bound.change.clauses.joined.clone()?, conflict.and_then(|conflict| conflict.filter.as_ref()));

        // Only the target and the proposed row are at hand, and not the tables of the insert's query.
        let mut values = self.values(None);
        let is_foreign = |assignment: &&tree::Assignment<'_>| {
            let named = rewriter.subject.bound.references_in(&assignment.value.run);
            assignment.value.query().is_none() && named.iter().any(|own| !own.is_proposed && own.reads == 0)
        };
        if conflict.is_none() || self.target.assignments.iter().any(is_foreign) {
            values.fill(None);
        }
        let mut own: Vec<Part> = filter.map(|filter| Part::from(&filter.run)).into_iter().collect();
        let rows = match insert.rows.body {
            Body::Values(rows) if insert.rows.ctes.is_empty() && insert.rows.paging.is_empty() => {
                let tenant = |position: usize, value: &tree::Expr<'_>| {
                    fill.as_ref().is_some_and(|fill| fill.position == Some(position))
                        && matches!(value.kind, ExprKind::Default)
                };
                let rows = rows.iter().map(|row| {
                    let given = row.values.iter().enumerate().map(|(position, value)| {
                        // In MySQL a value can read the columns before it in its own row.
                        let reads_row = value.holds(&|expr| matches!(expr.kind, ExprKind::Column(_)));
                        let can_tell = tenant(position, value) || !reads_row && reads.can_tell(value);
                        own.extend((can_tell && !value.is_literal()).then(|| Part::from(&value.run)));
                        can_tell.then(|| reads.sql(&[Part::from(&value.run)], &[]))
                    });
                    given.chain(added.map(|fill| Some(Sql(vec![Piece::Text(fill.literal.clone())])))).collect()
                });
                NewRows::Values(rows.collect())
            }
            _ => {
                own.push(Part::from(&query));
                let repeatable = reads.is_repeatable(&own) && reads.is_repeatable(&reads.with_clause(&own)?);
                NewRows::Query { query: self.derived(&query), repeatable }
            }
        };
        let with = self.with_for(&own, values.iter().flatten())?;
        self.assign(write, &values, &with);
        let may_read = matches!(rows, NewRows::Query { .. }) || reads.has_brackets(&own);
        let key_name = |key: &tree::Expr<'_>| {
            if let ExprKind::Column(name) = key.kind { Some(name.name.to_owned()) } else { None }
        };
        let keys = conflict
            .filter(|conflict| conflict.predicate.is_none())
            .and_then(|conflict| conflict.keys.iter().map(key_name).collect());
        Some(Insertion {
            columns: insert
                .columns
                .iter()
                .map(|name| name.name.to_owned())
                .chain(added.map(|fill| fill.column.name.clone()))
                .collect(),
            with: reads.sql(&with, &[]),
            rows,
            is_derived: may_read && !reads.is_momentary(&own),
            skips_conflicts: self.bound.change.ignores_errors
                || insert.conflicts.iter().any(|conflict| conflict.assignments.is_empty()),
            conflict_columns: keys.unwrap_or_else(Vec::new),
            conflict_filter: filter.map_or_else(Sql::default, |filter| reads.sql(&[(&filter.run).into()], &[])),
            qualifier: rewriter.quote(self.target.table.alias()),
        })
    }

    /// An insert's query, such that it can be a derived table. MySQL refuses one whose columns share a name.
    fn derived(&self, query: &Range<usize>) -> Sql {
        match self.bound.width {
            Some(width) if self.reads.rewriter.rules.dialect == Dialect::Mysql => {
                let is_filled = self.bound.change.inserts().iter().any(|insert| {
                    self.tenants
                        .and_then(|tenants| tenants.fill_of(self.bound, insert))
                        .is_some_and(|fill| fill.position.is_none())
                });
                let names: Vec<_> = (1..=width + usize::from(is_filled)).map(|column| format!("c{column}")).collect();
                let with = format!("WITH sandal_query ({}) AS (", names.join(", "));
                self.reads.sql(&[with.into(), query.into(), ") SELECT * FROM sandal_query".into()], &[])
            }
            _ => self.reads.sql(&[query.into()], &[]),
        }
    }
}

/// Filters each write's targets by tenant, and marks where an adapter can add to the statement's own write.
pub(super) fn finish<'a>(rewriter: Rewriter<'_, 'a>, tenants: Option<&Tenants<'_, 'a>>, edits: &mut Edits<'_>) {
    for bound in &rewriter.subject.bound.changes {
        let (change, clauses) = (bound.change, &bound.change.clauses);
        let is_mutation = matches!(change.kind, ChangeKind::Update(_) | ChangeKind::Delete(_));
        if bound.is_top
            && is_mutation
            && let Some(filter) = &clauses.filter
        {
            edits.before(filter.start, Mark::FilterStart);
        }
        if let Some(tenants) = tenants {
            filter_targets(bound, tenants, edits);
        }
        if !bound.is_top {
            continue;
        }
        if is_mutation {
            edits.after(clauses.after_filter(), Mark::FilterEnd);
        }
        edits.after(clauses.after_returning(), Mark::Returning);
        if own_limit(rewriter, bound).is_some() {
            let end = clauses.returning.as_ref().map_or(clauses.whole.end, |returning| returning.start - 1);
            edits.after(clauses.limit.as_ref().map_or(end, |limit| limit.start - 1), Mark::LimitStart);
            edits.after(end, Mark::LimitEnd);
        }
    }
}

fn filter_targets<'a>(bound: &BoundChange<'a>, tenants: &Tenants<'_, 'a>, edits: &mut Edits<'_>) {
    let (change, condition) = (bound.change, tenants.of_targets(bound));
    match (&change.kind, change.filter.as_ref().zip(change.clauses.filter.as_ref())) {
        (ChangeKind::Insert(insert), _) => return tenants.guard_conflicts(bound, insert, edits),
        // For `UPDATE t, u SET t.b = 1, u.n = 1 WHERE b < 1`, one CASE about both tables would make MariaDB test `b`
        // again after it has set it.
        (_, Some((filter, run))) if bound.targets.len() > 1 => {
            let targets: Vec<_> = bound.targets.iter().map(|target| target.table).collect();
            edits.before(run.start, format!("{condition} AND ("));
            tenants.guard_filter(filter, &targets, run.clone(), edits);
            edits.after(run.end, ")");
        }
        (_, Some((filter, run))) => {
            let guarded = tenants.guard(&condition, filter);
            guarded.before.into_iter().for_each(|content| edits.before(run.start, content));
            edits.after(run.end, guarded.after);
        }
        (_, None) => {
            edits.after(change.clauses.after_filter(), " WHERE ");
            if bound.is_top {
                edits.after(change.clauses.after_filter(), Mark::FilterStart);
            }
            edits.after(change.clauses.after_filter(), condition.clone());
        }
    }
    let ChangeKind::Merge(arms) = change.kind else { return };
    for arm in arms.iter().filter(|arm| arm.side == Side::TargetOnly) {
        match &arm.condition {
            Some(own) => {
                edits.before(own.run.start, format!("CASE WHEN {condition} THEN ("));
                edits.after(own.run.end, ") END");
            }
            None => edits.before(arm.then, format!("AND {condition} ")),
        }
    }
}

/// The LIMIT of a plain MySQL UPDATE or DELETE of one table, which is the most if it has none.
fn own_limit(rewriter: Rewriter<'_, '_>, bound: &BoundChange<'_>) -> Option<u64> {
    let (change, tokens) = (bound.change, rewriter.subject.tokens);
    let is_plain = matches!(change.kind, ChangeKind::Update(_) | ChangeKind::Delete([]))
        && matches!(change.from, [FromItem::Table(_)]);
    if tokens.dialect != Dialect::Mysql || !is_plain || !tokens.is_any(tokens.statement().start, &["update", "delete"])
    {
        return None;
    }
    change
        .clauses
        .limit
        .as_ref()
        .map_or(Some(u64::MAX), |limit| tokens.digits(limit.start).filter(|_| limit.len() == 1))
}

/// Where the marks of the statement's own write came to stand.
pub(super) fn places(rewriter: Rewriter<'_, '_>, marks: &[(Mark, Range<usize>)]) -> Places {
    let Some(bound) = rewriter.subject.bound.changes.iter().find(|bound| bound.is_top) else {
        return Places::default();
    };
    let at = |wanted: Mark| marks.iter().find(|(mark, _)| *mark == wanted).map(|(_, range)| range.start);
    Places {
        filter: at(Mark::FilterEnd).map(|end| at(Mark::FilterStart).unwrap_or(end)..end),
        has_filter: at(Mark::FilterStart).is_some(),
        returning: at(Mark::Returning),
        has_returning: bound.change.clauses.returning.is_some(),
        limit: at(Mark::LimitStart)
            .zip(at(Mark::LimitEnd))
            .map(|(start, end)| start..end)
            .zip(own_limit(rewriter, bound)),
    }
}
