//! Turns the filter of a write into the logic that the always-true test reads.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHasher};

use super::{
    scope::{Origin, Relation, same},
    tree::{Body, Expr, Item, Name, Query, Select, Source},
    walk::{Walker, deeper},
};
use crate::{
    Dialect,
    rules::filter::{Comparison, Condition, Constant, Operand, Sources, Subject},
};

/// What PostgreSQL reads as false.
const FALSE: &[&str] = &["f", "false", "n", "no", "off", "0"];

/// Past this many parts a CASE is opaque, since spelling it out copies its conditions.
const LONGEST_CASE: usize = 33;

impl<'a> Walker<'_, '_, 'a> {
    /// Walks an expression, and gives its logic.
    pub(super) fn condition(&mut self, expr: &'a Expr<'a>) -> Condition {
        deeper(|| match expr {
            Expr::Not(inner) => self.condition(inner).negated(),
            Expr::IsTrue(inner) => self.condition(inner).without_null(),
            Expr::And(parts) => Condition::All(parts.iter().map(|part| self.condition(part)).collect()),
            Expr::Or(parts) => Condition::Any(parts.iter().map(|part| self.condition(part)).collect()),
            Expr::IsNull(inner) if is_never_null(self.tokens.dialect, inner) => {
                self.expr(inner);
                Condition::FALSE
            }
            Expr::IsNull(inner) => is_null(self.operand(inner)),
            Expr::Compare(sides, comparison) => self.comparison(sides, *comparison),
            Expr::Same(sides) => match &**sides {
                [Expr::Null, other] | [other, Expr::Null] => is_null(self.operand(other)),
                _ => self.comparison(sides, Comparison::Equal).without_null(),
            },
            Expr::In(parts) => {
                let mut operands = parts.iter().map(|part| self.operand(part));
                let value = operands.next().unwrap_or(Operand::Null);
                Condition::Any(
                    operands.map(|item| Condition::compare(value.clone(), Comparison::Equal, item)).collect(),
                )
            }
            Expr::Between(parts) => {
                let [value, low, high] = parts.each_ref().map(|part| self.operand(part));
                let above = Condition::compare(value.clone(), Comparison::AtLeast, low);
                Condition::All(vec![above, Condition::compare(value, Comparison::AtMost, high)])
            }
            Expr::Like(sides) => match sides.each_ref().map(|side| self.operand(side)) {
                [_, Operand::Constant(Constant::Text(pattern))] if is_only_wildcards(&pattern) => Condition::TRUE,
                [Operand::Subject(value), Operand::Subject(pattern)] if value == pattern => Condition::TRUE,
                sides => Condition::holds(Subject {
                    key: self.key(expr),
                    reads: sides.iter().fold(0, |all, side| all | reads(side)),
                }),
            },
            Expr::Case(parts) if parts.len() <= LONGEST_CASE && !parts.iter().any(holds_case) => self.case(parts),
            Expr::Exists(query) => self.exists(query),
            Expr::Text(text)
                if self.tokens.dialect == Dialect::Postgres && FALSE.iter().any(|no| no.eq_ignore_ascii_case(text)) =>
            {
                Condition::FALSE
            }
            Expr::Other("coalesce", parts) | Expr::Call(Name { name: "coalesce" | "COALESCE", .. }, parts)
                if matches!(parts.first(), Some(Expr::Bool(true) | Expr::Number(1.0))) =>
            {
                self.expr(expr);
                Condition::TRUE
            }
            Expr::InQuery(value, query) if self.lists_own_column(value, query) => {
                let (filter, reads) = self.reading(|walker| {
                    walker.expr(value);
                    walker.query(query).filter
                });
                if filter.is_some_and(|filter| filter.is_plainly_true()) {
                    Condition::TRUE
                } else {
                    self.opaque(expr, reads)
                }
            }
            _ => match self.operand(expr) {
                Operand::Null => Condition::Constant(None),
                Operand::Constant(Constant::Number(number)) => Condition::Constant(Some(number != 0.0)),
                Operand::Constant(Constant::Text(_)) => Condition::UNKNOWN,
                Operand::Subject(subject) => Condition::holds(subject),
            },
        })
    }

    /// A condition about which only its sources are known.
    pub(super) fn opaque<T>(&self, node: &T, reads: Sources) -> Condition {
        Condition::holds(Subject { key: std::ptr::from_ref(node).addr() as u64, reads })
    }

    fn operand(&mut self, expr: &'a Expr<'a>) -> Operand {
        match expr {
            Expr::Null => Operand::Null,
            Expr::Bool(value) => Operand::Constant(Constant::Number(f64::from(*value))),
            Expr::Number(number) if !number.is_nan() => Operand::Constant(Constant::Number(*number)),
            Expr::Text(text) => Operand::Constant(Constant::Text((*text).to_owned())),
            Expr::Other("bool" | "boolean", parts) if matches!(**parts, [Expr::Bool(_)]) => {
                parts.first().map_or(Operand::Null, |value| self.operand(value))
            }
            Expr::Other(operator @ ("+" | "-" | "*"), parts) if parts.len() == 2 => {
                deeper(|| self.arithmetic(operator, parts))
            }
            _ => Operand::Subject(Subject { reads: self.reading(|walker| walker.expr(expr)).1, key: self.key(expr) }),
        }
    }

    /// Folds whole numbers, and the forms that only seem to depend on a column: `a * 0`, `a - a`, `a + 0`.
    fn arithmetic(&mut self, operator: &str, sides: &'a [Expr<'a>]) -> Operand {
        let mut operands = sides.iter().map(|side| self.operand(side));
        let (Some(left), Some(right)) = (operands.next(), operands.next()) else { return Operand::Null };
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

    /// Does some walking, and says which sources that alone depended on.
    fn reading<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, Sources) {
        let before = std::mem::take(&mut self.reads);
        let result = work(self);
        let reads = self.reads;
        self.reads |= before;
        (result, reads)
    }

    fn comparison(&mut self, sides: &'a [Expr<'a>; 2], comparison: Comparison) -> Condition {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        if let ([Expr::Bool(value), other] | [other, Expr::Bool(value)], true) = (sides, is_equality) {
            let condition = self.condition(other);
            return if *value == (comparison == Comparison::Equal) { condition } else { condition.negated() };
        }
        let [mut left, right] = sides.each_ref().map(|side| self.operand(side));
        // In a subquery, `users.id = user_id` qualifies the inner column precisely because the other is the outer one.
        if let ([Expr::Column { name: a, .. }, Expr::Column { name: b, .. }], Operand::Subject(subject)) =
            (sides, &mut left)
            && comparison == Comparison::Equal
            && a.qualifier.is_some() != b.qualifier.is_some()
            && !same(self.tokens.dialect, a.name, b.name)
            && subject.reads | reads(&right) == 0
            && self.frames.last().is_some_and(|frame| frame.relations.len() == 1)
        {
            subject.reads =
                self.own_sources().filter(|source| source.is_open()).fold(0, |all, source| all | source.reads);
            self.reads |= subject.reads;
        }
        Condition::compare(left, comparison, right)
    }

    fn case(&mut self, parts: &'a [Expr<'a>]) -> Condition {
        match parts {
            [] => Condition::Constant(None),
            [otherwise] => self.condition(otherwise),
            [when, then, rest @ ..] => {
                let when = self.condition(when).without_null();
                let taken = Condition::All(vec![when.clone(), self.condition(then)]);
                Condition::Any(vec![taken, Condition::All(vec![when.negated(), self.case(rest)])])
            }
        }
    }

    fn exists(&mut self, query: &'a Query<'a>) -> Condition {
        let (output, reads) = self.reading(|walker| walker.query(query));
        let (Some(select), Some(filter)) = (plain_select(query), output.filter) else {
            return self.opaque(query, reads);
        };
        let functions = &self.report.rules.functions;
        let aggregates = |item: &Item<'_>| matches!(&item.value, Expr::Call(name, _) if functions.known(name.name).is_some_and(|known| known.aggregate));
        let only_filter_correlates = matches!(*select.from, [] | [Source::Table { .. }]);
        if select.items.iter().any(aggregates) {
            // An aggregate over no rows is still a row.
            Condition::TRUE
        } else if only_filter_correlates && filter.can_select_all(Sources::MAX) {
            Condition::UNKNOWN
        } else {
            self.opaque(query, reads)
        }
    }

    /// `id IN (SELECT id FROM the_same_table)`.
    fn lists_own_column(&self, value: &Expr<'_>, query: &Query<'_>) -> bool {
        let same = |a: &str, b: &str| same(self.tokens.dialect, a, b);
        let Some(Select { from, items, .. }) = plain_select(query) else { return false };
        let ([Source::Table { name: table, .. }], [Item { value: Expr::Column { name: listed, .. }, .. }]) =
            (&**from, &**items)
        else {
            return false;
        };
        let Expr::Column { name: column, .. } = value else { return false };
        let is_cte = self.ctes_in_sight.find(self.tokens.dialect, table.name).is_some();
        let is_that_table = |source: &Relation<'_>| {
            matches!(source.origin, Origin::Table(own) if same(own.name, table.name) && own.qualifier == table.qualifier)
                && column.qualifier.is_none_or(|alias| same(alias, source.alias))
        };
        !is_cte
            && same(column.name, listed.name)
            && self.frames.last().is_some_and(|frame| frame.is_change)
            && self.own_sources().any(is_that_table)
    }

    fn own_sources(&self) -> impl Iterator<Item = &Relation<'a>> {
        self.frames.iter().filter(|frame| frame.is_change).flat_map(|frame| &frame.relations)
    }

    /// A hash of an expression's form. Columns count by name, since `Subject::reads` tells their tables apart.
    fn key(&self, expr: &Expr<'_>) -> u64 {
        let mut hasher = FxHasher::default();
        std::mem::discriminant(expr).hash(&mut hasher);
        match expr {
            Expr::Bool(value) => value.hash(&mut hasher),
            Expr::Number(number) => number.to_bits().hash(&mut hasher),
            Expr::Param(at) => self.tokens.get(self.tokens.at_offset(*at)).link.hash(&mut hasher),
            Expr::Column { name, .. } | Expr::Call(name, _) | Expr::Field(name) => {
                name.name.to_lowercase().hash(&mut hasher)
            }
            Expr::Compare(_, comparison) => comparison.hash(&mut hasher),
            Expr::Other("", _) | Expr::Exists(_) | Expr::InQuery(..) | Expr::Subquery(_) => {
                std::ptr::hash(expr, &mut hasher)
            }
            Expr::Text(text) | Expr::Other(text, _) => text.hash(&mut hasher),
            _ => {}
        }
        expr.parts().iter().for_each(|part| deeper(|| self.key(part)).hash(&mut hasher));
        hasher.finish()
    }
}

fn plain_select<'q, 'a>(query: &'q Query<'a>) -> Option<&'q Select<'a>> {
    match &query.body {
        Body::Select(select) if select.others.is_empty() && query.paging.is_empty() && query.ctes.is_empty() => {
            Some(select)
        }
        _ => None,
    }
}

fn holds_case(expr: &Expr<'_>) -> bool {
    matches!(expr, Expr::Case(_)) || expr.parts().iter().any(holds_case)
}

/// A row's address, or a value with a constant to fall back on.
fn is_never_null(dialect: Dialect, expr: &Expr<'_>) -> bool {
    let falls_back = |parts: &[Expr<'_>]| matches!(parts.last(), Some(Expr::Bool(_) | Expr::Number(_) | Expr::Text(_)));
    match (expr, dialect) {
        (Expr::Column { name: Name { qualifier: None, name, .. }, .. }, Dialect::Postgres) => *name == "ctid",
        (Expr::Column { name: Name { qualifier: None, name, .. }, .. }, Dialect::Sqlite) => {
            same(dialect, name, "rowid")
        }
        (Expr::Other("coalesce", parts), _) => falls_back(parts),
        (Expr::Call(function, parts), _) => {
            ["coalesce", "ifnull"].iter().any(|name| same(dialect, function.name, name)) && falls_back(parts)
        }
        _ => false,
    }
}

fn is_only_wildcards(pattern: &str) -> bool {
    !pattern.is_empty() && pattern.bytes().all(|byte| byte == b'%')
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
