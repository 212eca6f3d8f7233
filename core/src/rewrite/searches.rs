//! A full-text search needs the table itself, so no subquery can stand in its place. Its tenant's condition joins its
//! own WHERE, and the barrier is a CASE around each condition that could fail.

use rustc_hash::FxHashSet;

use super::{edits::Edits, order::brackets_around, tenant_sql::barrier, tenants::Tenants};
use crate::{
    Dialect, Finding, Rule,
    bind::TableUse,
    catalog::TableKind,
    finding::Stop,
    parse::tree::{Expr, ExprKind, FromItem},
    text::{Kind, Run, deeper},
};

/// Each CASE repeats the conditions of all the searched tables, so their number is bounded.
pub(super) const MOST_GUARDED: usize = 16;

impl<'a> Tenants<'_, 'a> {
    /// The indexes of the table uses that a MATCH may search.
    pub fn searched_tables(&self) -> FxHashSet<usize> {
        let (tokens, bound) = (self.rewriter.subject.tokens, self.rewriter.subject.bound);
        let mut matches = tokens.statement().filter(|at| tokens.is(*at, "match"));
        match tokens.dialect {
            Dialect::Mysql => {
                let columns = matches.filter_map(|at| {
                    Some(at..tokens.level(at..tokens.list.len()).take(128).find(|at| tokens.is(*at, "against"))?)
                });
                let references = columns.flat_map(|run| bound.references_in(&run));
                references.filter_map(|reference| Some(reference.relation?.table()?.index)).collect()
            }
            Dialect::Sqlite => {
                let has_match = matches.next().is_some();
                // `notes = 'word'` searches too, and `snippet(notes, …)` needs the table itself.
                let hidden = bound.references.iter().filter_map(|it| it.origin).filter(|it| it.column.is_hidden);
                let tables =
                    hidden.map(|origin| origin.table).chain(bound.tables.iter().copied().filter(|_| has_match));
                let is_virtual =
                    |table: &&TableUse<'_>| table.entry.is_some_and(|entry| entry.kind == TableKind::Virtual);
                tables.filter(is_virtual).map(|table| table.index).collect()
            }
            Dialect::Postgres | Dialect::Mongodb => FxHashSet::default(),
        }
    }

    pub fn cannot_search(&self, table: &TableUse<'_>) -> Stop {
        let span = self.rewriter.subject.tokens.place(&table.name().run);
        Finding::new(Rule::UnknownSyntax, "a full-text search that cannot be held to the tenant here", span)
            .hinting("search the table alone in a subquery, as in `id IN (SELECT id FROM t WHERE MATCH …)`")
            .into()
    }

    /// Keeps each part of a WHERE that could fail off the other tenants' rows of those of `tables` that it reads.
    pub fn guard_filter(&self, filter: &'a Expr<'a>, tables: &[&TableUse<'a>], mut run: Run, edits: &mut Edits<'_>) {
        let tokens = edits.tokens;
        while tokens.kind(run.start) == Kind::Open && tokens.after(run.start) == run.end {
            run = tokens.inside(run.start);
        }
        // The tree tells which ANDs part the conditions, and the tokens where exactly each ends.
        let ands: Vec<_> = tokens.level(run.clone()).filter(|at| tokens.is_any(*at, &["and", "&&"])).collect();
        let mut pieces = Vec::<(usize, bool)>::new();
        for (position, conjunct) in filter.conjuncts().into_iter().enumerate() {
            let is_search =
                tokens.dialect == Dialect::Sqlite && matches!(conjunct.kind, ExprKind::Operation("match", _));
            let is_risky = !is_search && self.is_risky(conjunct, tables);
            let and = ands.get(ands.partition_point(|at| *at < conjunct.run.start).wrapping_sub(1));
            let start = and.filter(|_| position > 0).map_or(run.start, |and| and + 1);
            match pieces.last_mut() {
                Some((last, any)) if *last == start => *any |= is_risky,
                _ => pieces.push((start, is_risky)),
            }
        }
        let ends = pieces.iter().skip(1).map(|(start, _)| start - 1).chain([run.end]);
        for ((start, _), end) in pieces.iter().zip(ends).filter(|((_, is_risky), _)| *is_risky) {
            let read = tables.iter().filter(|table| self.may_read(&(*start..end), &[table]));
            let condition = read.filter_map(|table| self.condition(table)).collect::<Vec<_>>().join(" AND ");
            if !condition.is_empty() {
                edits.before(*start, format!("CASE WHEN {condition} THEN ("));
                edits.after(end, ") END");
            }
        }
    }

    /// Keeps the conditions outside their own WHERE off some searched tables.
    pub fn fence_searches(&self, tables: &[&TableUse<'a>], edits: &mut Edits<'_>) -> Result<(), Stop> {
        let (tokens, bound) = (edits.tokens, self.rewriter.subject.bound);
        let mut fenced = FxHashSet::default();
        for table in tables {
            let Some(select) = table.select else { continue };
            let mut having = select.having.iter().flat_map(Expr::conjuncts);
            if having.any(|condition| self.fallible.before_grouping(condition) || condition.holds(&has_query))
                || select.from.iter().any(|item| self.is_risky_in_from(item, table))
            {
                return Err(self.cannot_search(table));
            }
            // The query around a subquery in FROM or WITH could move its own conditions in.
            let Some(inside) = brackets_around(tokens, &select.run) else { continue };
            let is_tested = tokens.follows(inside.start - 1, &["in", "exists", "any", "some", "all"]);
            let is_top = bound.select(select).is_some_and(|bound| bound.is_top);
            let is_limited = tokens.find(inside.clone(), &["limit", "fetch"]).is_some();
            if !is_tested && !is_top && !is_limited && fenced.insert(inside.end) {
                let lock = tokens.level(inside.clone()).find(|at| tokens.starts_lock(*at));
                edits.after(lock.unwrap_or(inside.end), barrier(tokens.dialect));
            }
        }
        Ok(())
    }

    /// Whether a condition could fail on a row of one of some tables. A subquery has conditions of its own.
    fn is_risky(&self, condition: &'a Expr<'a>, tables: &[&TableUse<'a>]) -> bool {
        (self.fallible.may_fail(condition) || condition.holds(&has_query)) && self.may_read(&condition.run, tables)
    }

    fn may_read(&self, run: &Run, tables: &[&TableUse<'a>]) -> bool {
        self.rewriter.subject.bound.references_in(run).iter().any(|reference| {
            let own = reference.relation.map(|relation| relation.table());
            own.is_none_or(|own| own.is_some_and(|own| tables.iter().any(|table| table.index == own.index)))
        })
    }

    fn is_risky_in_from(&self, item: &'a FromItem<'a>, table: &TableUse<'a>) -> bool {
        match item {
            FromItem::Join(join) => {
                join.on.iter().flat_map(Expr::conjuncts).any(|condition| self.is_risky(condition, &[table]))
                    || deeper(|| [&join.left, &join.right].into_iter().any(|side| self.is_risky_in_from(side, table)))
            }
            FromItem::Function { calls, .. } => calls.iter().any(|call| self.may_read(&call.run, &[table])),
            FromItem::Query { query, lateral, .. } => *lateral && self.may_read(&query.run, &[table]),
            FromItem::Table(_) => false,
        }
    }
}

fn has_query(expr: &Expr<'_>) -> bool {
    expr.query().is_some()
}
