//! Lowers sqlparser's expressions.

use sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, InTarget,
    OrderByExpr, UnaryOperator, Value, WindowFrameBound, WindowSpec, WindowType,
};

use super::queries::{Lowering, foreign, offset};
use crate::{
    finding::Stop,
    rules::filter::Comparison,
    sql::{tree::Expr, walk::deeper},
};

impl Lowering<'_> {
    pub fn exprs<'a>(self, exprs: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Vec<Expr<'a>>, Stop> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn boxed<'a>(self, expr: &'a ast::Expr) -> Result<Box<Expr<'a>>, Stop> {
        self.expr(expr).map(Box::new)
    }

    fn pair<'a>(self, left: &'a ast::Expr, right: &'a ast::Expr) -> Result<Box<[Expr<'a>; 2]>, Stop> {
        Ok(Box::new([self.expr(left)?, self.expr(right)?]))
    }

    pub fn expr<'a>(self, expr: &'a ast::Expr) -> Result<Expr<'a>, Stop> {
        use ast::Expr as E;
        Ok(match expr {
            E::Identifier(column) => Expr::column(None, self.name(column)?, offset(column)),
            E::CompoundIdentifier(parts) => Expr::Column { name: self.dotted(parts.iter())?, exact: parts.len() > 2 },
            E::Value(value) => match &value.value {
                Value::Null => Expr::Null,
                Value::Boolean(value) => Expr::Bool(*value),
                Value::Number(number, _) => Expr::Number(number.parse().unwrap_or(f64::NAN)),
                Value::SingleQuotedString(text) => Expr::Text(text),
                _ => Expr::Param((value.span.start.column as usize).wrapping_sub(1)),
            },
            _ => deeper(|| self.compound(expr))?,
        })
    }

    fn compound<'a>(self, expr: &'a ast::Expr) -> Result<Expr<'a>, Stop> {
        use ast::Expr as E;
        Ok(match expr {
            E::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            E::Function(function) => self.call(function)?,
            E::Nested(inner) => self.expr(inner)?,
            E::UnaryOp { op, expr } => match (op, self.expr(expr)?) {
                (UnaryOperator::Not, value) => value.negated_if(true),
                (UnaryOperator::Minus, Expr::Number(number)) => Expr::Number(-number),
                (UnaryOperator::Minus, value) => Expr::Other("-", vec![value]),
                // A plus also stands in for operators that change the value.
                (_, value) => Expr::Other("+", vec![value]),
            },
            E::IsNull(value) | E::IsUnknown(value) => Expr::IsNull(self.boxed(value)?),
            E::IsNotNull(value) | E::IsNotUnknown(value) => Expr::IsNull(self.boxed(value)?).negated_if(true),
            E::IsTrue(value) | E::IsNotTrue(value) => {
                Expr::IsTrue(self.boxed(value)?).negated_if(matches!(expr, E::IsNotTrue(_)))
            }
            E::IsFalse(value) | E::IsNotFalse(value) => {
                Expr::IsTrue(Box::new(Expr::Not(self.boxed(value)?))).negated_if(matches!(expr, E::IsNotFalse(_)))
            }
            E::IsDistinctFrom(left, right) => Expr::Same(self.pair(left, right)?).negated_if(true),
            E::IsNotDistinctFrom(left, right) => Expr::Same(self.pair(left, right)?),
            E::In { expr, target, negated, global: _ } => match target {
                InTarget::List(list) => Expr::In(self.exprs([&**expr].into_iter().chain(list))?),
                InTarget::Subquery(query) => Expr::InQuery(self.boxed(expr)?, Box::new(self.query(query)?)),
                _ => return Err(foreign("an IN")),
            }
            .negated_if(*negated),
            E::Between { expr, negated, low, high } => {
                Expr::Between(Box::new([self.expr(expr)?, self.expr(low)?, self.expr(high)?])).negated_if(*negated)
            }
            E::Like { negated, expr, pattern, escape_char, any: false } => match escape_char {
                None => Expr::Like(self.pair(expr, pattern)?),
                Some(escape) => Expr::Other("like", self.exprs([&**expr, pattern, escape])?),
            }
            .negated_if(*negated),
            E::AnyOp { left, right, compare_op: _, is_some: _ } | E::AllOp { left, right, compare_op: _ } => {
                Expr::Other("", self.exprs([&**left, right])?)
            }
            E::Case { operand, conditions, else_result, case_token: _, end_token: _ } => {
                let arms = conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]);
                let parts = self.exprs(operand.as_deref().into_iter().chain(arms).chain(else_result.as_deref()))?;
                if operand.is_some() { Expr::Other("case", parts) } else { Expr::Case(parts) }
            }
            E::Exists { subquery, negated } => Expr::Exists(Box::new(self.query(subquery)?)).negated_if(*negated),
            E::Subquery(query) => Expr::Subquery(Box::new(self.query(query)?)),
            E::Tuple(values) => Expr::Other("row", self.exprs(values)?),
            _ => return Err(foreign("an expression")),
        })
    }

    fn binary<'a>(
        self,
        mut left: &'a ast::Expr,
        op: &'a BinaryOperator,
        right: &'a ast::Expr,
    ) -> Result<Expr<'a>, Stop> {
        use BinaryOperator as B;
        let compare = |comparison| Ok(Expr::Compare(self.pair(left, right)?, comparison));
        let label = match op {
            B::And | B::Or => {
                // A chain of any length nests to the left, and no depth limit counts it.
                let mut parts = vec![self.expr(right)?];
                while let ast::Expr::BinaryOp { left: further, op: inner, right } = left
                    && inner == op
                {
                    parts.push(self.expr(right)?);
                    left = further;
                }
                parts.push(self.expr(left)?);
                parts.reverse();
                return Ok(if *op == B::And { Expr::And(parts) } else { Expr::Or(parts) });
            }
            B::Eq => return compare(Comparison::Equal),
            B::NotEq => return compare(Comparison::NotEqual),
            B::Lt => return compare(Comparison::Less),
            B::LtEq => return compare(Comparison::AtMost),
            B::Gt => return compare(Comparison::Greater),
            B::GtEq => return compare(Comparison::AtLeast),
            B::Spaceship | B::Is | B::IsNot => {
                return Ok(Expr::Same(self.pair(left, right)?).negated_if(*op == B::IsNot));
            }
            B::Plus => "+",
            B::Minus => "-",
            B::Multiply => "*",
            B::Divide => "/",
            B::Modulo => "%",
            B::Xor => "xor",
            _ => return Err(foreign("an operator")),
        };
        Ok(Expr::Other(label, vec![self.expr(left)?, self.expr(right)?]))
    }

    fn call<'a>(self, function: &'a ast::Function) -> Result<Expr<'a>, Stop> {
        let ast::Function {
            name,
            args,
            within_group,
            filter,
            over,
            parameters,
            uses_odbc_syntax: _,
            null_treatment: _,
        } = function;
        if *parameters != FunctionArguments::None {
            return Err(foreign("a call"));
        }
        let mut parts = Vec::new();
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => parts.push(Expr::Subquery(Box::new(self.query(query)?))),
            FunctionArguments::List(ast::FunctionArgumentList { args, clauses, duplicate_treatment: _ }) => {
                self.arguments(args, &mut parts)?;
                for clause in clauses {
                    match clause {
                        FunctionArgumentClause::OrderBy(keys) => self.sort_keys(keys, &mut parts)?,
                        FunctionArgumentClause::Limit(limit) => parts.push(self.expr(limit)?),
                        FunctionArgumentClause::Separator(_) => {}
                        _ => return Err(foreign("a call")),
                    }
                }
            }
        }
        self.sort_keys(within_group, &mut parts)?;
        parts.extend(filter.as_ref().map(|filter| self.expr(filter)).transpose()?);
        if let Some(WindowType::WindowSpec(spec)) = over {
            self.window(spec, &mut parts)?;
        }
        Ok(Expr::Call(self.object_name(name)?, parts))
    }

    pub fn arguments<'a>(self, args: &'a [FunctionArg], into: &mut Vec<Expr<'a>>) -> Result<(), Stop> {
        for arg in args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => into.push(self.expr(value)?),
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => into.push(self.star_of(table)?),
                // `count(*)` reads no column.
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {}
                _ => return Err(foreign("an argument")),
            }
        }
        Ok(())
    }

    pub fn sort_keys<'a>(self, keys: &'a [OrderByExpr], into: &mut Vec<Expr<'a>>) -> Result<(), Stop> {
        for OrderByExpr { expr, with_fill, options: _ } in keys {
            into.push(if with_fill.is_none() { self.expr(expr)? } else { return Err(foreign("an ORDER BY")) });
        }
        Ok(())
    }

    pub fn window<'a>(self, spec: &'a WindowSpec, into: &mut Vec<Expr<'a>>) -> Result<(), Stop> {
        let WindowSpec { partition_by, order_by, window_frame, window_name: _ } = spec;
        let bounds = window_frame.iter().flat_map(|frame| [&frame.start_bound].into_iter().chain(&frame.end_bound));
        let offsets = bounds.filter_map(|bound| match bound {
            WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => offset.as_deref(),
            WindowFrameBound::CurrentRow => None,
        });
        into.extend(self.exprs(partition_by.iter().chain(offsets))?);
        self.sort_keys(order_by, into)
    }
}
