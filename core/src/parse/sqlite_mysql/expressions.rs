//! Lowers sqlparser's expressions.

use sqlparser::ast::{
    self, BinaryOperator, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    InTarget, OrderByExpr, UnaryOperator, Value, WindowFrameBound, WindowSpec, WindowType,
};

use super::{Reader, feed::run_of, queries::foreign};
use crate::{
    finding::Stop,
    parse::{
        builder::List,
        tree::{Call, Expr, ExprKind},
    },
    rules::filter::Comparison,
    text::{Kind, deeper},
};

impl<'a> Reader<'a> {
    pub fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<List<'a, Expr<'a>>, Stop> {
        let exprs = exprs.into_iter();
        let mut list = List::with_capacity_in(exprs.size_hint().0, self.build.arena);
        for expr in exprs {
            list.push(self.expr(expr)?);
        }
        Ok(list)
    }

    fn one(&mut self, expr: &ast::Expr) -> Result<&'a Expr<'a>, Stop> {
        Ok(self.build.one(self.expr(expr)?))
    }

    fn pair(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<&'a [Expr<'a>; 2], Stop> {
        Ok(self.build.one([self.expr(left)?, self.expr(right)?]))
    }

    pub fn expr(&mut self, expr: &ast::Expr) -> Result<Expr<'a>, Stop> {
        let build = self.build;
        let name = match expr {
            ast::Expr::Identifier(column) => self.dotted([column].into_iter())?,
            ast::Expr::CompoundIdentifier(parts) => self.dotted(parts.iter())?,
            ast::Expr::Value(value) => {
                let run = run_of(value.span);
                let kind = match &value.value {
                    Value::Null => ExprKind::Null,
                    Value::Boolean(value) => ExprKind::Bool(*value),
                    Value::Number(number, _) => ExprKind::Number(number.parse().unwrap_or(f64::NAN)),
                    Value::SingleQuotedString(text) => ExprKind::Text(build.text(text)),
                    _ if self.tokens.kind(run.start) == Kind::Param => ExprKind::Param,
                    _ => ExprKind::Words(self.tokens.slice(run.clone())),
                };
                return Ok(Expr { kind, run });
            }
            _ => return deeper(|| self.compound(expr)),
        };
        let run = name.run.clone();
        // SQLite takes these for names, except where a value stands.
        let is_now =
            run.len() == 1 && self.tokens.is_any(run.start, &["current_date", "current_time", "current_timestamp"]);
        Ok(Expr { kind: if is_now { ExprKind::Words(name.name) } else { ExprKind::Column(build.one(name)) }, run })
    }

    fn compound(&mut self, expr: &ast::Expr) -> Result<Expr<'a>, Stop> {
        use ast::Expr as E;
        let (tokens, build) = (self.tokens, self.build);
        let node = |kind| build.expr(kind, 0..0);
        let named = |name, parts: List<'a, Expr<'a>>| node(ExprKind::Operation(name, parts.into_bump_slice()));
        let tested = |kind, is_negated| {
            let words = ["is", "not", "null", "unknown", "true", "false", "isnull", "notnull"];
            build.negated_if(build.before_keywords(node(kind), &words), is_negated)
        };
        Ok(match expr {
            E::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            E::Function(function) => self.call(function)?,
            E::Nested(inner) => self.expr(inner)?,
            E::UnaryOp { op, expr } => {
                let value = self.one(expr)?;
                let operation = match (op, value.kind) {
                    (UnaryOperator::Not, _) => node(ExprKind::Not(value)),
                    (UnaryOperator::Minus, ExprKind::Number(number)) => {
                        build.expr(ExprKind::Number(-number), tokens.with_brackets(value.run.clone()))
                    }
                    (UnaryOperator::Minus, _) => node(ExprKind::Operation("-", std::slice::from_ref(value))),
                    (UnaryOperator::Plus, _) => node(ExprKind::Operation("+", std::slice::from_ref(value))),
                    _ => return Err(foreign("an operator")),
                };
                build.after_keyword(operation, &["not", "-", "+"])
            }
            E::Prefixed { prefix, value } => {
                let (run, value) = (run_of(prefix.span), self.one(value)?);
                let kind = match tokens.word(run.start).to_ascii_lowercase().as_str() {
                    "!" | "not" => ExprKind::Not(value),
                    operator => ExprKind::Operation(build.text(operator), std::slice::from_ref(value)),
                };
                build.expr(kind, run)
            }
            E::Collate { expr, collation } => {
                build.expr(ExprKind::Collate(self.one(expr)?), self.object_name(collation)?.run)
            }
            E::IsNull(value) | E::IsUnknown(value) => tested(ExprKind::IsNull(self.one(value)?), false),
            E::IsNotNull(value) | E::IsNotUnknown(value) => tested(ExprKind::IsNull(self.one(value)?), true),
            E::IsTrue(value) | E::IsNotTrue(value) => {
                tested(ExprKind::IsTrue(self.one(value)?), matches!(expr, E::IsNotTrue(_)))
            }
            E::IsFalse(value) | E::IsNotFalse(value) => {
                let is_false = build.one(build.negated_if(self.expr(value)?, true));
                tested(ExprKind::IsTrue(is_false), matches!(expr, E::IsNotFalse(_)))
            }
            E::IsDistinctFrom(left, right) => build.negated_if(node(ExprKind::Same(self.pair(left, right)?)), true),
            E::IsNotDistinctFrom(left, right) => node(ExprKind::Same(self.pair(left, right)?)),
            E::In { expr, target, negated, global: _ } => {
                let is_in = match target {
                    InTarget::List(list) => build.in_list(self.exprs([&**expr].into_iter().chain(list))?),
                    InTarget::Subquery(query) => {
                        node(ExprKind::InQuery(self.one(expr)?, build.one(self.query(query)?)))
                    }
                    _ => return Err(foreign("an IN")),
                };
                build.negated_if(is_in, *negated)
            }
            E::Between { expr, negated, low, high } => {
                let parts = build.one([self.expr(expr)?, self.expr(low)?, self.expr(high)?]);
                build.negated_if(node(ExprKind::Between(parts)), *negated)
            }
            E::Like { negated, expr, pattern, escape_char, any: false } => {
                let like = match escape_char {
                    None => node(ExprKind::Like(self.pair(expr, pattern)?)),
                    Some(escape) => named("like", self.exprs([&**expr, pattern, escape])?),
                };
                build.negated_if(like, *negated)
            }
            E::AnyOp { left, right, compare_op: _, is_some: _ } | E::AllOp { left, right, compare_op: _ } => {
                let is_any = matches!(expr, E::AnyOp { compare_op: BinaryOperator::Eq, .. });
                match self.pair(left, right)? {
                    [value, Expr { kind: ExprKind::Subquery(query), .. }] if is_any => {
                        node(ExprKind::InQuery(value, query))
                    }
                    sides => node(ExprKind::Operation("", sides)),
                }
            }
            E::Case { operand, conditions, else_result, case_token, end_token } => {
                let arms = conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]);
                let parts = self
                    .exprs(operand.as_deref().into_iter().chain(arms).chain(else_result.as_deref()))?
                    .into_bump_slice();
                let kind = if operand.is_some() { ExprKind::Operation("case", parts) } else { ExprKind::Case(parts) };
                build.expr(kind, run_of(case_token.0.span).start..run_of(end_token.0.span).end)
            }
            E::Exists { subquery, negated } => {
                let exists = build.after_keyword(node(ExprKind::Exists(build.one(self.query(subquery)?))), &["exists"]);
                build.negated_if(exists, *negated)
            }
            E::Subquery(query) => node(ExprKind::Subquery(build.one(self.query(query)?))),
            E::Tuple(values) => node(ExprKind::Row(self.exprs(values)?.into_bump_slice())),
            _ => return Err(foreign("an expression")),
        })
    }

    fn binary(&mut self, mut left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr<'a>, Stop> {
        use BinaryOperator as B;
        let build = self.build;
        if matches!(op, B::And | B::Or) {
            // A chain of any length nests to the left, and no depth limit counts it.
            let mut parts = vec![right];
            while let ast::Expr::BinaryOp { left: further, op: inner, right } = left
                && inner == op
            {
                parts.push(right);
                left = further;
            }
            let parts = self.exprs([left].into_iter().chain(parts.into_iter().rev()))?.into_bump_slice();
            return Ok(build.expr(if *op == B::And { ExprKind::And(parts) } else { ExprKind::Or(parts) }, 0..0));
        }
        let sides = self.pair(left, right)?;
        let (kind, is_negated) = match op {
            B::Eq => (ExprKind::Compare(sides, Comparison::Equal), false),
            B::NotEq => (ExprKind::Compare(sides, Comparison::NotEqual), false),
            B::Lt => (ExprKind::Compare(sides, Comparison::Less), false),
            B::LtEq => (ExprKind::Compare(sides, Comparison::AtMost), false),
            B::Gt => (ExprKind::Compare(sides, Comparison::Greater), false),
            B::GtEq => (ExprKind::Compare(sides, Comparison::AtLeast), false),
            B::Spaceship | B::Is | B::IsNot => (ExprKind::Same(sides), *op == B::IsNot),
            B::Plus => (ExprKind::Operation("+", sides), false),
            B::Minus => (ExprKind::Operation("-", sides), false),
            B::Multiply => (ExprKind::Operation("*", sides), false),
            B::Divide => (ExprKind::Operation("/", sides), false),
            B::Xor => (ExprKind::Operation("xor", sides), false),
            B::Custom(name) => {
                let positive = name.strip_prefix("not ");
                (ExprKind::Operation(build.text(positive.unwrap_or(name)), sides), positive.is_some())
            }
            _ => return Err(foreign("an operator")),
        };
        Ok(build.negated_if(build.expr(kind, 0..0), is_negated))
    }

    fn call(&mut self, function: &ast::Function) -> Result<Expr<'a>, Stop> {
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
        let (tokens, build, name) = (self.tokens, self.build, self.object_name(name)?);
        let (mut parts, mut clauses, mut distinct) = (build.empty(), &[][..], false);
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => {
                parts.push(build.expr(ExprKind::Subquery(build.one(self.query(query)?)), 0..0))
            }
            FunctionArguments::List(list) => {
                self.arguments(&list.args, &mut parts)?;
                (clauses, distinct) = (&list.clauses, list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
            }
        }
        let argument_count = parts.len();
        for clause in clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => self.sort_keys(keys, &mut parts)?,
                FunctionArgumentClause::Limit(limit) => parts.push(self.expr(limit)?),
                FunctionArgumentClause::Separator(_) => {}
                _ => return Err(foreign("a call")),
            }
        }
        self.sort_keys(within_group, &mut parts)?;
        parts.extend(filter.as_ref().map(|filter| self.expr(filter)).transpose()?);
        if let Some(WindowType::WindowSpec(spec)) = over {
            self.window(spec, &mut parts)?;
        }
        let own = name.run.start..if tokens.kind(name.run.end) == Kind::Open {
            tokens.after(name.run.end)
        } else {
            name.run.end
        };
        let call = Call { name, parts: parts.into_bump_slice(), argument_count, distinct, is_window: over.is_some() };
        Ok(match call.parts {
            [Expr { kind: ExprKind::Column(column), .. }] if self.is_mysql() && call.is_any(&["values", "value"]) => {
                Expr { kind: ExprKind::Proposed(column), run: own }
            }
            _ => build.expr(ExprKind::Call(build.one(call)), own),
        })
    }

    pub fn arguments(&mut self, args: &[FunctionArg], into: &mut List<'a, Expr<'a>>) -> Result<(), Stop> {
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

    pub fn sort_keys(&mut self, keys: &[OrderByExpr], into: &mut List<'a, Expr<'a>>) -> Result<(), Stop> {
        for OrderByExpr { expr, with_fill, options: _ } in keys {
            into.push(if with_fill.is_none() { self.expr(expr)? } else { return Err(foreign("an ORDER BY")) });
        }
        Ok(())
    }

    pub fn window(&mut self, spec: &WindowSpec, into: &mut List<'a, Expr<'a>>) -> Result<(), Stop> {
        let WindowSpec { partition_by, order_by, window_frame, window_name: _ } = spec;
        let bounds = window_frame.iter().flat_map(|frame| [&frame.start_bound].into_iter().chain(&frame.end_bound));
        let offsets = bounds.filter_map(|bound| match bound {
            WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => offset.as_deref(),
            WindowFrameBound::CurrentRow => None,
        });
        let keys = ExprKind::Partition(self.exprs(partition_by)?.into_bump_slice());
        into.push(self.build.expr(keys, 0..0));
        let frame = ExprKind::Operation("frame", self.exprs(offsets)?.into_bump_slice());
        into.push(self.build.expr(frame, 0..0));
        self.sort_keys(order_by, into)
    }
}
