//! Works out what each INSERT, UPDATE, DELETE and MERGE changes.

use super::{
    counts,
    render::Renderer,
    scope::{Columns, Frame, Origin, Relation, same},
    tree::{Arm, Body, Change, ChangeKind, Name, Side, Source},
    walk::{Link, Walker},
};
use crate::{
    Action, Dialect, DryRun, Rows, TableName, Write,
    rules::filter::{Condition, Sources},
};

/// Each count can repeat the whole WITH clause, so a statement with more writes than this gets none.
const MOST_COUNTS: usize = 32;

/// A change to one table. Its count waits for the end of the walk, when every CTE is known.
pub(super) struct Pending<'a> {
    pub change: &'a Change<'a>,
    pub table: Name<'a>,
    pub alias: &'a str,
    pub action: Action,
    /// MySQL assigns an unqualified column, which any of several tables could own.
    pub is_guess: bool,
    /// The width of an INSERT's query, if it has no star.
    pub width: Option<usize>,
    /// A CTE has the table's name. It would hide the table from a read, though not from the write.
    pub is_hidden: bool,
    columns: Vec<String>,
    filter: Option<(Condition, Sources)>,
}

impl<'a> Walker<'_, '_, 'a> {
    pub(super) fn change(&mut self, change: &'a Change<'a>) -> Columns<'a> {
        let dialect = self.tokens.dialect;
        self.impure.push(self.tokens.get(change.clauses.target.start).range().start);
        let mut width = None;
        let mut inserted = Vec::new();
        if let ChangeKind::Insert(_, Some(query)) = &change.kind {
            self.query(query);
            if let Body::Select(select) = &query.body {
                let has_star = select.items.iter().any(|item| matches!(item.value, super::tree::Expr::Star { .. }));
                width = (!has_star).then_some(select.items.len());
                // MySQL's ON DUPLICATE KEY UPDATE can read the query's tables.
                inserted
                    .extend(select.from.iter().filter(|_| dialect == Dialect::Mysql && !change.assigned.is_empty()));
            }
        }
        self.tracks_columns = true;
        self.frames.push(Frame { is_change: true, ..Frame::default() });
        let outer_links = std::mem::take(&mut self.links);
        for (position, source) in change.from.iter().chain(inserted).enumerate() {
            self.source(source, position == 0 && dialect != Dialect::Mysql);
        }
        self.close_from();
        let targets = self.targets(change);
        if let Some(frame) = self.frames.last_mut()
            && let Some(&Relation { origin: Origin::Table(table), guarded, .. }) = frame.relations.first()
        {
            let again = |alias: &&'a str| Relation { alias, origin: Origin::Table(table), reads: 0, guarded };
            frame.relations.extend(change.row_aliases.iter().map(again));
        }
        let filter = change.filter.as_ref().map_or(Condition::TRUE, |filter| self.condition(filter));
        let links = std::mem::replace(&mut self.links, outer_links);
        let arms: Vec<_> = match &change.kind {
            ChangeKind::Merge(arms) => {
                arms.iter().map(|arm| (arm, arm.condition.as_ref().map(|c| self.condition(c)))).collect()
            }
            _ => Vec::new(),
        };
        let is_only_table = matches!(*change.from, [Source::Table { .. }]);
        for (table, alias, own, is_guess) in targets {
            let owns =
                |column: &&Name<'_>| column.qualifier.is_none_or(|name| same(dialect, name, alias) || is_only_table);
            let columns: Vec<_> = change.assigned.iter().filter(owns).collect();
            if change.fills_all {
                self.report.whole_row(table.qualifier, table.name, self.tokens.name_span(table.at));
            }
            for column in columns.iter().copied().chain(&change.inserted) {
                self.report.column(table.qualifier, table.name, column.name, self.tokens.name_span(column.at));
            }
            let actions = match &change.kind {
                ChangeKind::Insert(action, _) => vec![(*action, None)],
                ChangeKind::Update => vec![(Action::Update, Some(joined_filter(&filter, &links, own)))],
                ChangeKind::Delete(_) => vec![(Action::Delete, Some(joined_filter(&filter, &links, own)))],
                ChangeKind::Merge(_) => {
                    let acts = |action: &Action| arms.iter().any(|(arm, _)| arm.action == Some(*action));
                    let changed = || (merge_filter(&filter, &arms), own);
                    let actions = [Action::Delete, Action::Update, Action::Insert].into_iter().filter(acts);
                    actions.map(|action| (action, (action != Action::Insert).then(changed))).collect()
                }
            };
            if actions.is_empty() {
                // A MERGE that does nothing still takes a writer's lock.
                self.report.fact(crate::Rule::LocksRows, "", self.tokens.name_span(table.at));
            }
            for (action, filter) in actions {
                let assigns = matches!(action, Action::Update | Action::Upsert);
                let columns = columns.iter().filter(|_| assigns).map(|column| column.name.to_owned()).collect();
                let is_hidden = table.qualifier.is_none() && self.ctes_in_sight.find(dialect, table.name).is_some();
                self.pending.push(Pending {
                    change,
                    table,
                    alias,
                    action,
                    is_guess,
                    width,
                    is_hidden,
                    columns,
                    filter,
                });
            }
        }
        self.exprs(&change.others);
        let columns = self.items(&change.returning, false);
        self.frames.pop();
        columns
    }

    /// Each table that changes, with its alias, its bit, and whether it only may.
    fn targets(&mut self, change: &'a Change<'a>) -> Vec<(Name<'a>, &'a str, Sources, bool)> {
        let dialect = self.tokens.dialect;
        let relations = self.frames.last().map_or(&[][..], |frame| &frame.relations);
        let tables = || {
            relations.iter().enumerate().filter_map(|(position, relation)| match relation.origin {
                Origin::Table(table) => Some((table, relation.alias, 1 << position.min(63))),
                _ => None,
            })
        };
        let names: Vec<_> = match &change.kind {
            ChangeKind::Update if dialect == Dialect::Mysql && relations.len() > 1 => {
                change.assigned.iter().map(|column| column.qualifier).collect()
            }
            ChangeKind::Delete(names) if !names.is_empty() => names.iter().map(|name| Some(name.name)).collect(),
            _ => vec![relations.first().map(|relation| relation.alias)],
        };
        let is_named = |alias: &str| names.iter().flatten().any(|name| same(dialect, name, alias));
        let may_own = names.contains(&None);
        let is_ambiguous = may_own && tables().count() > 1;
        let is_single = dialect != Dialect::Mysql || matches!(change.kind, ChangeKind::Insert(..));
        let chosen =
            tables().filter(|(_, alias, _)| may_own || is_named(alias)).take(if is_single { 1 } else { usize::MAX });
        let targets: Vec<_> = chosen.map(|(table, alias, bit)| (table, alias, bit, is_ambiguous)).collect();
        let is_missing = |name: &&str| !targets.iter().any(|(_, alias, ..)| same(dialect, name, alias));
        if targets.is_empty() || names.iter().flatten().any(is_missing) {
            let span = Some(self.tokens.span(change.clauses.target.clone()));
            self.report.fact(crate::Rule::UnknownSyntax, "a write whose target is not one of its tables", span);
        }
        targets
    }

    /// Builds the counts, and reports every write.
    pub(super) fn report_writes(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        self.cte_uses.sort_unstable();
        // PostgreSQL's grammar takes an INTO in any subquery.
        if !pending.is_empty() && self.report.has(crate::Rule::ChangesSchema) {
            let intos = self.tokens.statement().filter(|at| self.tokens.is(*at, "into"));
            self.impure.extend(intos.map(|at| self.tokens.get(at).range().start));
        }
        self.impure.sort_unstable();
        // Two counts of one table could hold the same row.
        let mut places = rustc_hash::FxHashMap::default();
        let mut filtered = pending.iter().filter(|write| write.filter.is_some());
        let overlaps =
            filtered.any(|write| *places.entry(write.table.name).or_insert(write.table.at) != write.table.at);
        let mut dry_run = Some(Vec::new());
        let mut writes = Vec::new();
        for (position, write) in pending.iter().enumerate() {
            let table = TableName::new(write.table.qualifier, write.table.name);
            let rows = (position < MOST_COUNTS)
                .then(|| counts::rows(write, &Renderer::new(self, write)))
                .flatten()
                .unwrap_or(Rows::Unknown);
            let is_merge = matches!(write.change.kind, ChangeKind::Merge(_));
            match (&rows, &mut dry_run) {
                (Rows::Selected(selection), Some(counts)) if !overlaps => {
                    counts.push(DryRun {
                        table: table.to_string(),
                        query: selection.count(),
                        params: selection.params.clone(),
                    });
                }
                (Rows::Produced(count), Some(counts)) if is_merge => counts.push(count.clone()),
                _ if is_merge || write.filter.is_some() => dry_run = None,
                _ => {}
            }
            let only = matches!(write.change.from.first(), Some(Source::Table { only: true, .. }));
            writes.push(Write { columns: write.columns.clone(), only, ..Write::new(table, write.action, rows) });
        }
        for (write, pending) in writes.into_iter().zip(&pending) {
            let filter = pending.filter.as_ref().map(|(filter, target)| (filter, *target));
            self.report.write(write, filter, self.tokens.name_span(pending.table.at));
        }
        if !self.report.planning_only {
            self.report.dry_run.extend(dry_run.into_iter().flatten());
        }
    }
}

/// WHERE with the join conditions that narrow `target`, and the sources that then stand for it.
fn joined_filter(filter: &Condition, links: &[Link], mut target: Sources) -> (Condition, Sources) {
    let mut parts = vec![filter.clone()];
    // Outer joins come first, since one that keeps a whole side cancels the links within its other side.
    let mut optional = 0;
    for link in links.iter().rev() {
        let (kept, other) = if link.keeps.0 { link.sides } else { (link.sides.1, link.sides.0) };
        if (link.keeps.0 || link.keeps.1) && other & target == 0 {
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
fn merge_filter(on: &Condition, arms: &[(&Arm<'_>, Option<Condition>)]) -> Condition {
    let side = |side: Side| {
        let own = arms.iter().rev().filter(|(arm, _)| arm.side == side);
        own.fold(Condition::FALSE, |later, (arm, condition)| {
            let applies = condition.clone().unwrap_or(Condition::TRUE);
            match (arm.action, later) {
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
