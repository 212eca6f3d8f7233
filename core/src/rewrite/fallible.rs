//! Whether a statement's own conditions could fail on some row. An engine may try them on rows that our filter would
//! drop, and the failure would then tell of another tenant's values.

use super::Rewriter;
use crate::{
    Dialect,
    bind::{Columns, Origin},
    builtins::builtin,
    judge::TypeClass,
    parse::tree::{Body, Expr, ExprKind, FromItem, Query},
    text::deeper,
};

/// The functions that take any value of their arguments' types.
const TOTAL: &[&str] = &[
    "lower",
    "upper",
    "length",
    "char_length",
    "btrim",
    "trim",
    "ltrim",
    "rtrim",
    "coalesce",
    "ifnull",
    "nullif",
    "greatest",
    "least",
    "now",
    "curdate",
    "starts_with",
    "match",
];

/// SQLite's functions that give NULL where another engine's would fail.
const TOTAL_IN_SQLITE: &[&str] =
    &["date", "datetime", "time", "julianday", "strftime", "unixepoch", "substr", "instr", "cast", "round"];

#[derive(Clone, Copy)]
pub(super) struct Fallible<'r, 'a> {
    rewriter: Rewriter<'r, 'a>,
    /// An output of some subquery or CTE could fail, once a condition further out takes it in.
    has_fallible_output: bool,
}

impl<'r, 'a> Fallible<'r, 'a> {
    pub fn new(rewriter: Rewriter<'r, 'a>) -> Self {
        let without_outputs = Self { rewriter, has_fallible_output: false };
        let inner = rewriter.subject.bound.selects.iter().filter(|bound| !bound.is_top);
        let has_fallible_output =
            inner.flat_map(|bound| bound.select.items).any(|item| without_outputs.before_grouping(&item.value));
        Self { rewriter, has_fallible_output }
    }

    /// Whether any condition of the statement could fail.
    pub fn in_any_condition(self) -> bool {
        let bound = self.rewriter.subject.bound;
        let selects = bound.selects.iter().map(|bound| bound.select);
        let changes = bound.changes.iter().map(|bound| bound.change);
        let filters = selects
            .clone()
            .flat_map(|select| select.filter.iter().chain(&select.having))
            .chain(changes.clone().flat_map(|change| &change.filter));
        let mut from = selects.flat_map(|select| select.from).chain(changes.flat_map(|change| change.from));
        filters.flat_map(Expr::conjuncts).any(|condition| self.before_grouping(condition))
            || from.any(|item| self.in_from(item))
    }

    fn in_from(self, item: &'a FromItem<'a>) -> bool {
        match item {
            FromItem::Join(join) => {
                join.on.iter().any(|on| self.may_fail(on))
                    || deeper(|| self.in_from(&join.left) || self.in_from(&join.right))
            }
            FromItem::Function { calls, .. } => {
                calls.iter().any(|call| call.holds(&|expr| matches!(expr.kind, ExprKind::Column(_))))
            }
            FromItem::Query { lateral, .. } => *lateral && self.has_fallible_output,
            FromItem::Table(_) => false,
        }
    }

    /// What takes in an aggregate is worked out only once the rows are filtered.
    pub fn before_grouping(self, expr: &'a Expr<'a>) -> bool {
        !expr.holds(&|part| self.is_aggregate(part)) && self.may_fail(expr)
    }

    fn is_aggregate(self, expr: &Expr<'_>) -> bool {
        let ExprKind::Call(call) = expr.kind else { return false };
        // In SQLite, `max(a, b)` is no aggregate.
        let is_scalar = call.argument_count > 1 && call.is_any(&["min", "max"]);
        call.is_window
            || !is_scalar && builtin(self.rewriter.rules.dialect, call.name.name).is_some_and(|known| known.aggregate)
    }

    pub fn may_fail(self, expr: &'a Expr<'a>) -> bool {
        use ExprKind as E;
        let dialect = self.rewriter.rules.dialect;
        let is_constant = || !expr.holds(&|part| matches!(part.kind, E::Column(_)) || part.query().is_some());
        let is_total = match expr.kind {
            E::Null | E::Bool(_) | E::Number(_) | E::Text(_) | E::Param | E::Default | E::Words(_) => true,
            E::Star(_) | E::Proposed(_) | E::Exists(_) => true,
            E::Column(_) => !self.is_fallible_column(expr),
            E::Not(_) | E::And(_) | E::Or(_) | E::IsNull(_) | E::IsTrue(_) | E::Case(_) | E::Row(_) | E::Collate(_) => {
                true
            }
            E::Compare(..) | E::Same(_) | E::In(_) | E::InArray(_) | E::Between(_) => !self.converts(expr.parts()),
            // PostgreSQL fails on a pattern that ends in its escape, once a value matches that far.
            E::Like([_, pattern]) => {
                dialect != Dialect::Postgres || matches!(pattern.kind, E::Text(text) if !text.ends_with('\\'))
            }
            E::InQuery(..) => !self.has_fallible_output,
            E::Subquery(query) => {
                !self.has_fallible_output && (dialect == Dialect::Sqlite || self.gives_one_row(query))
            }
            E::Cast(value, _) => value.is_literal(),
            E::Call(call) => call.is_any(TOTAL) || dialect == Dialect::Sqlite && call.is_any(TOTAL_IN_SQLITE),
            E::Operation("coalesce" | "nullif" | "array" | "||" | "match" | "against" | "glob", _) => true,
            E::Operation("->" | "->>" | "@>" | "<@" | "&&" | "?", _) => dialect == Dialect::Postgres,
            E::Operation("interval", _) => is_constant(),
            E::Operation("+" | "-" | "*" | "/" | "%", parts) => match dialect {
                Dialect::Sqlite => true,
                Dialect::Mysql => {
                    is_constant() && parts.iter().any(|part| matches!(part.kind, E::Operation("interval", _)))
                }
                // It works out what is constant before it reads any row.
                _ => is_constant(),
            },
            E::Operation(..) | E::Field(_) | E::Partition(_) => false,
        };
        !is_total || expr.parts().iter().any(|part| deeper(|| self.may_fail(part)))
    }

    fn is_fallible_column(self, expr: &Expr<'_>) -> bool {
        let Some(reference) = self.rewriter.subject.bound.reference(expr) else { return true };
        match reference.origin {
            Some(origin) => self.is_fallible_origin(origin),
            None => {
                self.has_fallible_output
                    && !reference.relation.is_some_and(|relation| matches!(relation.columns, Columns::Table(_)))
            }
        }
    }

    /// Whether it is a column of a view that the view works out in a way that could fail.
    pub fn is_fallible_origin(self, origin: Origin<'_>) -> bool {
        let view = self.rewriter.views.get(origin.table.index).and_then(Option::as_ref);
        view.is_some_and(|view| view.fallible.get(origin.position) != Some(&false))
    }

    /// MySQL reads text as a number or a time to compare it with one, and warns or fails where it is none.
    fn converts(self, sides: &[Expr<'_>]) -> bool {
        let (bound, dialect) = (self.rewriter.subject.bound, self.rewriter.rules.dialect);
        let class = |side: &Expr<'_>| {
            bound
                .reference(side)
                .and_then(|reference| reference.origin)
                .map(|origin| TypeClass::of(dialect, origin.column))
        };
        let is_no_text = |side: &Expr<'_>| {
            matches!(side.kind, ExprKind::Number(_) | ExprKind::Bool(_))
                || class(side).is_some_and(|class| class != TypeClass::Text)
        };
        dialect == Dialect::Mysql
            && sides.iter().any(|side| class(side) == Some(TypeClass::Text))
            && sides.iter().any(is_no_text)
    }

    fn gives_one_row(self, query: &Query<'_>) -> bool {
        let Body::Select(select) = query.body else { return false };
        let aggregates =
            |expr: &Expr<'_>| self.is_aggregate(expr) && !matches!(expr.kind, ExprKind::Call(call) if call.is_window);
        select.groups.is_empty() && select.items.iter().all(|item| aggregates(&item.value))
    }
}
