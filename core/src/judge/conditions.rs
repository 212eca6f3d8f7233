//! Turns the filter of a write into the logic that the always-true test reads.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHasher};

use crate::{
    Dialect,
    bind::{Bound, BoundChange, Quirks, Relation},
    builtins::builtin,
    parse::tree::{Body, Expr, ExprKind, FromItem, Item, Name, Query, Select},
    rules::filter::{Comparison, Condition, Constant, Operand, Sources, Subject, matches_any_text},
    text::{Tokens, deeper},
};

/// What PostgreSQL reads as false.
const FALSE: &[&str] = &["f", "false", "n", "no", "off", "0"];

/// Past this many parts a CASE is opaque, since spelling it out copies its conditions.
const LONGEST_CASE: usize = 33;

pub(super) struct Conditions<'c, 'a> {
    pub tokens: &'a Tokens<'a>,
    pub bound: &'c Bound<'a>,
    pub change: &'c BoundChange<'a>,
}

/// A condition about which only its sources are known.
pub(super) fn opaque<T>(node: &T, reads: Sources) -> Condition {
    Condition::holds(Subject { key: std::ptr::from_ref(node).addr() as u64, reads })
}

impl<'a> Conditions<'_, 'a> {
    /// The logic of an expression.
    pub fn of(&self, expr: &'a Expr<'a>) -> Condition {
        use ExprKind as E;
        deeper(|| match expr.kind {
            E::Not(inner) => self.of(inner).negated(),
            E::IsTrue(inner) => self.of(inner).without_null(),
            E::And(parts) => Condition::All(parts.iter().map(|part| self.of(part)).collect()),
            E::Or(parts) => Condition::Any(parts.iter().map(|part| self.of(part)).collect()),
            E::IsNull(inner) if self.is_never_null(inner) => Condition::FALSE,
            E::IsNull(inner) => is_null(self.operand(inner)),
            E::Compare(sides, comparison) => self.comparison(sides, comparison),
            E::Same([Expr { kind: E::Null, .. }, other] | [other, Expr { kind: E::Null, .. }]) => {
                is_null(self.operand(other))
            }
            E::Same(sides) => self.comparison(sides, Comparison::Equal).without_null(),
            E::In([value, items @ ..]) => {
                let value = self.operand(value);
                let equals = |item| Condition::compare(value.clone(), Comparison::Equal, self.operand(item));
                Condition::Any(items.iter().map(equals).collect())
            }
            E::Between(parts) => {
                let [value, low, high] = parts.each_ref().map(|part| self.operand(part));
                let above = Condition::compare(value.clone(), Comparison::AtLeast, low);
                Condition::All(vec![above, Condition::compare(value, Comparison::AtMost, high)])
            }
            E::Like(sides) => match sides.each_ref().map(|side| self.operand(side)) {
                [_, Operand::Constant(Constant::Text(pattern))] if is_only('%', &pattern) => Condition::TRUE,
                [Operand::Subject(value), Operand::Subject(pattern)] if value == pattern => Condition::TRUE,
                [value, pattern] => {
                    Condition::holds(Subject { key: self.key(expr), reads: reads(&value) | reads(&pattern) })
                }
            },
            E::Operation("glob", [_, Expr { kind: E::Text(pattern), .. }]) if is_only('*', pattern) => Condition::TRUE,
            E::Operation("~" | "~*" | "regexp" | "rlike" | "match", [_, Expr { kind: E::Text(pattern), .. }])
                if matches_any_text(pattern) =>
            {
                Condition::TRUE
            }
            E::Case(parts) if parts.len() <= LONGEST_CASE && !parts.iter().any(|part| part.holds(&is_case)) => {
                self.case(parts)
            }
            E::Exists(query) => self.exists(query, expr),
            E::Text(text)
                if self.tokens.dialect == Dialect::Postgres && FALSE.iter().any(|no| no.eq_ignore_ascii_case(text)) =>
            {
                Condition::FALSE
            }
            _ if matches!(coalesced(expr).first().map(|first| first.kind), Some(E::Bool(true) | E::Number(1.0))) => {
                Condition::TRUE
            }
            E::InQuery(value, query) if self.lists_own_column(value, query) => Condition::TRUE,
            _ => match self.operand(expr) {
                Operand::Null => Condition::Constant(None),
                Operand::Constant(Constant::Number(number)) => Condition::Constant(Some(number != 0.0)),
                Operand::Constant(Constant::Text(_)) => Condition::UNKNOWN,
                Operand::Subject(subject) => Condition::holds(subject),
            },
        })
    }

    fn operand(&self, expr: &'a Expr<'a>) -> Operand {
        match expr.kind {
            ExprKind::Null => Operand::Null,
            ExprKind::Bool(value) => Operand::Constant(Constant::Number(f64::from(value))),
            ExprKind::Number(number) if !number.is_nan() => Operand::Constant(Constant::Number(number)),
            ExprKind::Text(text) => Operand::Constant(Constant::Text(text.to_owned())),
            ExprKind::Cast(value @ Expr { kind: ExprKind::Bool(_), .. }, "bool" | "boolean") => self.operand(value),
            ExprKind::Collate(value) => deeper(|| self.operand(value)),
            ExprKind::Operation(operator @ ("+" | "-" | "*"), [left, right]) => {
                deeper(|| arithmetic(self.operand(left), operator, self.operand(right)))
            }
            _ => Operand::Subject(Subject { reads: self.bound.reads(&expr.run), key: self.key(expr) }),
        }
    }

    fn comparison(&self, sides: &'a [Expr<'a>; 2], comparison: Comparison) -> Condition {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        match sides {
            [Expr { kind: ExprKind::Bool(value), .. }, other] | [other, Expr { kind: ExprKind::Bool(value), .. }]
                if is_equality =>
            {
                let condition = self.of(other);
                if *value == (comparison == Comparison::Equal) { condition } else { condition.negated() }
            }
            [left, right] => Condition::compare(self.operand(left), comparison, self.operand(right)),
        }
    }

    fn case(&self, parts: &'a [Expr<'a>]) -> Condition {
        match parts {
            [] => Condition::Constant(None),
            [otherwise] => self.of(otherwise),
            [when, then, rest @ ..] => {
                let when = self.of(when).without_null();
                let taken = Condition::All(vec![when.clone(), self.of(then)]);
                Condition::Any(vec![taken, Condition::All(vec![when.negated(), self.case(rest)])])
            }
        }
    }

    fn exists(&self, query: &'a Query<'a>, expr: &Expr<'_>) -> Condition {
        let unknown = || opaque(query, self.bound.reads(&expr.run));
        let Some(select) = plain_select(query) else { return unknown() };
        let aggregates = |item: &Item<'_>| match item.value.kind {
            ExprKind::Call(call) => builtin(self.tokens.dialect, call.name.name).is_some_and(|known| known.aggregate),
            _ => false,
        };
        let only_filter_correlates = matches!(select.from, [] | [FromItem::Table(_)]);
        if select.items.iter().any(aggregates) {
            // An aggregate over no rows is still a row.
            Condition::TRUE
        } else if only_filter_correlates && self.filter_of(select).can_select_all(Sources::MAX) {
            Condition::UNKNOWN
        } else {
            unknown()
        }
    }

    fn filter_of(&self, select: &'a Select<'a>) -> Condition {
        select.filter.as_ref().map_or(Condition::TRUE, |filter| self.of(filter))
    }

    /// `id IN (SELECT id FROM the_same_table)`.
    fn lists_own_column(&self, value: &Expr<'_>, query: &'a Query<'a>) -> bool {
        let quirks = Quirks::of(self.tokens.dialect);
        let Some(select @ Select { from: [FromItem::Table(table)], items: [item], .. }) = plain_select(query) else {
            return false;
        };
        let (ExprKind::Column(column), ExprKind::Column(listed)) = (value.kind, item.value.kind) else { return false };
        let is_that_table = |relation: &&Relation<'_>| {
            let is_alike =
                |own: &Name<'_>| quirks.same(own.name, table.name.name) && own.qualifier == table.name.qualifier;
            relation.table().is_some_and(|own| is_alike(own.name()))
                && column.qualifier.is_none_or(|alias| quirks.same(alias, relation.alias))
        };
        let is_cte = self.bound.cte_uses.binary_search_by_key(&table.name.run.start, |(at, _)| *at).is_ok();
        !is_cte
            && quirks.same(column.name, listed.name)
            && self.bound.reads(&value.run) != 0
            && self.change.relations.iter().any(is_that_table)
            && self.filter_of(select).is_plainly_true()
    }

    /// A row's address, or a value with a constant to fall back on.
    fn is_never_null(&self, expr: &Expr<'_>) -> bool {
        match (expr.kind, self.tokens.dialect) {
            (ExprKind::Column(Name { qualifier: None, name, .. }), Dialect::Postgres) => *name == "ctid",
            (ExprKind::Column(Name { qualifier: None, name, .. }), Dialect::Sqlite) => {
                name.eq_ignore_ascii_case("rowid")
            }
            _ => matches!(
                coalesced(expr).last().map(|last| last.kind),
                Some(ExprKind::Bool(_) | ExprKind::Number(_) | ExprKind::Text(_))
            ),
        }
    }

    /// A hash of an expression's form. Columns count by name, since `Subject::reads` tells their tables apart.
    fn key(&self, expr: &Expr<'_>) -> u64 {
        use ExprKind as E;
        let mut hasher = FxHasher::default();
        std::mem::discriminant(&expr.kind).hash(&mut hasher);
        let mut any_case = |name: &str| name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
        match expr.kind {
            E::Column(name) | E::Field(name) | E::Proposed(name) => any_case(name.name),
            E::Call(call) => any_case(call.name.name),
            E::Words(words) => any_case(words),
            E::Bool(value) => value.hash(&mut hasher),
            E::Number(number) => number.to_bits().hash(&mut hasher),
            E::Param => self.tokens.get(expr.run.start).link.hash(&mut hasher),
            E::Compare(_, comparison) => comparison.hash(&mut hasher),
            E::Operation("", _) | E::Exists(_) | E::InQuery(..) | E::Subquery(_) => std::ptr::hash(expr, &mut hasher),
            E::Text(text) | E::Operation(text, _) | E::Cast(_, text) => text.hash(&mut hasher),
            _ => {}
        }
        expr.parts().iter().for_each(|part| deeper(|| self.key(part)).hash(&mut hasher));
        hasher.finish()
    }
}

/// Folds whole numbers, and the forms that only seem to depend on a column: `a * 0`, `a - a`, `a + 0`.
fn arithmetic(left: Operand, operator: &str, right: Operand) -> Operand {
    let whole = |operand: &Operand| match operand {
        Operand::Constant(Constant::Number(number)) if number.fract() == 0.0 && number.abs() < 1e7 => {
            Some(*number as i64)
        }
        _ => None,
    };
    let result = match (whole(&left), operator, whole(&right)) {
        (Some(left), "+", Some(right)) => left + right,
        (Some(left), "-", Some(right)) => left - right,
        (Some(left), _, Some(right)) => left * right,
        (Some(0), "*", _) | (_, "*", Some(0)) => 0,
        (_, "-", _) if left == right && reads(&left) != 0 => 0,
        (_, "+" | "-", Some(0)) | (_, "*", Some(1)) => return left,
        (Some(0), "+", _) | (Some(1), "*", _) => return right,
        _ => {
            let part = |operand: &Operand| match operand {
                Operand::Subject(subject) => subject.key,
                other => FxBuildHasher.hash_one(format!("{other:?}")),
            };
            let key = FxBuildHasher.hash_one((part(&left), operator, part(&right)));
            return Operand::Subject(Subject { key, reads: reads(&left) | reads(&right) });
        }
    };
    Operand::Constant(Constant::Number(result as f64))
}

pub(super) fn plain_select<'a>(query: &Query<'a>) -> Option<&'a Select<'a>> {
    let Body::Select(select) = query.body else { return None };
    let is_grouped = !select.groups.is_empty() || select.having.is_some() || !select.windows.is_empty();
    (!is_grouped && query.paging.is_empty() && query.ctes.is_empty()).then_some(select)
}

/// The arguments of a COALESCE, or none.
fn coalesced<'a>(expr: &Expr<'a>) -> &'a [Expr<'a>] {
    match expr.kind {
        ExprKind::Operation("coalesce", parts) => parts,
        ExprKind::Call(call) if call.is_any(&["coalesce", "ifnull"]) => call.parts,
        _ => &[],
    }
}

fn is_case(expr: &Expr<'_>) -> bool {
    matches!(expr.kind, ExprKind::Case(_))
}

fn is_only(wildcard: char, pattern: &str) -> bool {
    !pattern.is_empty() && pattern.chars().all(|c| c == wildcard)
}

fn reads(operand: &Operand) -> Sources {
    match operand {
        Operand::Subject(subject) => subject.reads,
        Operand::Null | Operand::Constant(_) => 0,
    }
}

fn is_null(operand: Operand) -> Condition {
    match operand {
        Operand::Null => Condition::TRUE,
        Operand::Constant(_) => Condition::FALSE,
        Operand::Subject(subject) => Condition::IsNull(subject),
    }
}
