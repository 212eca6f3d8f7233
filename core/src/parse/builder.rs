//! Puts nodes in the arena, and works out their runs. Neither parser says where a node ends.

use bumpalo::{Bump, collections};

use super::{
    literals,
    tree::{Alias, Body, Cte, Expr, ExprKind, FromItem, Item, Name, NamedTable, Query, Row, Select},
};
use crate::text::{Kind, Run, Tokens};

/// A list that is growing in the arena.
pub(super) type List<'a, T> = collections::Vec<'a, T>;

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub tokens: &'a Tokens<'a>,
    pub arena: &'a Bump,
    /// All but the first item of each long list. The parsers are spared these, in order.
    pub tails: &'a [literals::Tail],
}

impl<'a> Builder<'a> {
    pub fn new(tokens: &'a Tokens<'a>, arena: &'a Bump) -> Self {
        Self { tokens, arena, tails: arena.alloc_slice_fill_iter(literals::long_tails(tokens)) }
    }

    pub fn one<T>(self, node: T) -> &'a T {
        self.arena.alloc(node)
    }

    pub fn text(self, text: &str) -> &'a str {
        self.arena.alloc_str(text)
    }

    pub fn empty<T>(self) -> List<'a, T> {
        List::new_in(self.arena)
    }

    pub fn list<T>(self, nodes: impl IntoIterator<Item = T>) -> &'a [T] {
        List::from_iter_in(nodes, self.arena).into_bump_slice()
    }

    pub fn try_list<T, E>(self, nodes: impl IntoIterator<Item = Result<T, E>>) -> Result<&'a [T], E> {
        let nodes = nodes.into_iter();
        let mut list = List::with_capacity_in(nodes.size_hint().0, self.arena);
        for node in nodes {
            list.push(node?);
        }
        Ok(list.into_bump_slice())
    }

    /// The run from the first to the last of some parts, with the brackets around each.
    pub fn cover(self, own: Run, parts: impl IntoIterator<Item = Run>) -> Run {
        parts.into_iter().filter(|part| !part.is_empty()).fold(own, |all, part| {
            let part = self.tokens.with_brackets(part);
            if all.is_empty() { part } else { all.start.min(part.start)..all.end.max(part.end) }
        })
    }

    /// An expression that covers its own tokens and its parts.
    pub fn expr(self, kind: ExprKind<'a>, own: Run) -> Expr<'a> {
        let mut expr = Expr { kind, run: own };
        let query = expr.query().map(|query| self.brackets_around(&query.run));
        expr.run = self.cover(expr.run.clone(), expr.parts().iter().map(|part| part.run.clone()).chain(query));
        expr
    }

    /// The same with the keywords that start it, such as NOT or CASE.
    pub fn after_keyword(self, mut expr: Expr<'a>, words: &[&str]) -> Expr<'a> {
        expr.run.start -= usize::from(self.tokens.follows(expr.run.start, words));
        expr
    }

    /// The same with the keywords that end it, such as IS NOT NULL.
    pub fn before_keywords(self, mut expr: Expr<'a>, words: &[&str]) -> Expr<'a> {
        while !expr.run.is_empty() && self.tokens.is_any(expr.run.end, words) {
            expr.run.end += 1;
        }
        expr
    }

    pub fn negated_if(self, expr: Expr<'a>, negated: bool) -> Expr<'a> {
        if negated { Expr { run: expr.run.clone(), kind: ExprKind::Not(self.one(expr)) } } else { expr }
    }

    pub fn column(self, name: &str, run: Run) -> Expr<'a> {
        Expr { kind: ExprKind::Column(self.one(Name::bare(self.text(name), run.clone()))), run }
    }

    /// `value IN (…)` from the value and the items that the parser saw.
    pub fn in_list(self, mut parts: List<'a, Expr<'a>>) -> Expr<'a> {
        if let Some(tail) = parts.get(1).and_then(|first| self.tail_after(first.run.start)) {
            parts.reserve_exact(tail.len() / 2);
            parts.extend(literals::list(self, tail));
        }
        let end = parts.last().map_or(0, |last| self.tokens.with_brackets(last.run.clone()).end);
        let close = if parts.len() > 2 && self.tokens.kind(end) == Kind::Close { end..end + 1 } else { 0..0 };
        self.expr(ExprKind::In(parts.into_bump_slice()), close)
    }

    /// What the brackets hold of each row of a VALUES that the parser was spared, from the rows that it saw.
    pub fn spared_rows(self, seen: &[Row<'a>]) -> impl Iterator<Item = Run> + use<'a> {
        let tail = seen.first().and_then(|first| self.tail_after(first.run.start.wrapping_sub(1)));
        let brackets = self.tokens.level(tail.unwrap_or(0..0)).filter(move |at| self.tokens.kind(*at) == Kind::Open);
        brackets.map(move |open| self.tokens.inside(open))
    }

    /// A row whose brackets hold `run`. Its commas show exactly where each value ends.
    pub fn row(self, mut values: List<'a, Expr<'a>>, run: Run) -> Row<'a> {
        for (value, exact) in values.iter_mut().zip(self.tokens.split(run.clone())) {
            value.run = exact;
        }
        Row { values: values.into_bump_slice(), run }
    }

    /// The rest of the list whose first item starts at this token, if the parser was spared it.
    fn tail_after(self, first: usize) -> Option<Run> {
        let position = self.tails.binary_search_by_key(&first, |tail| tail.first_item).ok()?;
        Some(self.tails.get(position)?.run.clone())
    }

    /// A table whose name is written in `name`, with the alias and hints that follow it.
    pub fn table(self, name: Name<'a>, alias: Alias<'a>) -> NamedTable<'a> {
        let run = name.run.start..super::clauses::table_end(self.tokens, name.run.end, alias.name.is_some());
        NamedTable { name: self.one(name), alias, only: false, sample: &[], arguments: None, run }
    }

    pub fn select(self, mut select: Select<'a>) -> Body<'a> {
        let items = select.items.iter().map(|item| item.value.run.clone());
        let exprs = select.filter.iter().chain(select.groups).chain(&select.having).chain(select.windows);
        let runs = items.chain(select.from.iter().map(|item| self.run_of(item)));
        select.run = self.cover(select.run.clone(), runs.chain(exprs.map(|expr| expr.run.clone())));
        Body::Select(self.one(select))
    }

    pub fn run_of(self, item: &FromItem<'a>) -> Run {
        if let FromItem::Query { query, .. } = item { self.brackets_around(&query.run) } else { item.run() }
    }

    /// A query that is only a body.
    pub fn query(self, body: Body<'a>) -> Query<'a> {
        let run = match body {
            Body::Select(select) => select.run.clone(),
            Body::Values(rows) => match rows.first().zip(rows.last()) {
                Some((first, last)) => first.run.start.saturating_sub(2)..last.run.end + 1,
                None => 0..0,
            },
            Body::Nested(query) => self.brackets_around(&query.run),
            Body::SetOperation { branches, .. } => self.cover(0..0, branches.iter().map(|branch| branch.run.clone())),
            Body::Change(change) => change.clauses.whole.clone(),
        };
        Query { ctes: &[], recursive: false, body, order: &[], paging: &[], run }
    }

    pub fn with_clauses(self, query: Query<'a>, order: &'a [Expr<'a>], paging: &'a [Expr<'a>]) -> Query<'a> {
        let run = self.cover(query.run.clone(), order.iter().chain(paging).map(|expr| expr.run.clone()));
        Query { order, paging, run, ..query }
    }

    pub fn with_ctes(self, query: Query<'a>, ctes: &'a [Cte<'a>], recursive: bool) -> Query<'a> {
        let with = ctes.first().map(|first| first.run.start.saturating_sub(1 + usize::from(recursive))..first.run.end);
        Query { ctes, recursive, run: self.cover(query.run.clone(), with), ..query }
    }

    /// The expressions that DDL defines over some tables, as a query that gives their names a scope.
    pub fn definition(self, from: &'a [FromItem<'a>], exprs: impl IntoIterator<Item = Expr<'a>>) -> Query<'a> {
        let items = self.list(exprs.into_iter().map(|value| Item { value, alias: None }));
        self.query(self.select(Select { items, from, ..Select::default() }))
    }

    /// The innermost brackets around a query's run, which may lack its last keywords.
    fn brackets_around(self, run: &Run) -> Run {
        let tokens = self.tokens;
        let holds_it = |at: &usize| tokens.kind(*at) == Kind::Open && tokens.after(*at) > run.end;
        let is_bracketed = tokens.kind(run.start.wrapping_sub(1)) == Kind::Open;
        match tokens.before(run.start).take(usize::from(is_bracketed)).find(holds_it) {
            Some(open) if !run.is_empty() => open..tokens.after(open),
            _ => run.clone(),
        }
    }
}
