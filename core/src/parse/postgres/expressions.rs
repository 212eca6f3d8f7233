//! Lowers expressions. Every struct is taken apart in full, so that a new field fails to compile.

use pg_query::{
    Node, NodeEnum,
    protobuf::{self as pg, AExprKind, BoolExprType, BoolTestType, NullTestType, SubLinkType, a_const::Val},
};

use super::lower::{Lowering, last_name, string};
use crate::{
    Dialect, Rule,
    builtins::builtin,
    parse::{
        builder::List,
        tree::{Call, Expr, ExprKind, Name},
    },
    rules::filter::Comparison,
    text::{Kind, Run, deeper},
};

/// Something that holds expressions.
pub(super) trait Parts {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>);
}

impl Parts for Node {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
        if let Some(node) = &self.node {
            into.push(lowering.node(node));
        }
    }
}

impl<T: Parts> Parts for Box<T> {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
        T::lower(self, lowering, into);
    }
}

impl<T: Parts> Parts for Option<T> {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
        self.iter().for_each(|part| part.lower(lowering, into));
    }
}

impl<T: Parts> Parts for [T] {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
        into.reserve(self.len());
        self.iter().for_each(|part| part.lower(lowering, into));
    }
}

impl<T: Parts> Parts for Vec<T> {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
        self.as_slice().lower(lowering, into);
    }
}

/// The expressions in each of several fields.
macro_rules! parts {
    ($lowering:expr; $($field:expr),* $(,)?) => {{
        let mut parts = $lowering.build.empty();
        $($crate::parse::postgres::expressions::Parts::lower($field, $lowering, &mut parts);)*
        parts
    }};
}
pub(super) use parts;

/// Nodes that mean nothing to the rules but for what they hold: `Node { fields with expressions | the rest }`.
macro_rules! containers {
    ($($node:ident { $($held:ident)* | $($rest:ident)* })*) => {$(
        impl Parts for pg::$node {
            fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
                let Self { $($held,)* $($rest: _,)* } = self;
                $($held.lower(lowering, into);)*
            }
        }
    )*};
}

containers! {
    List { items | }
    AArrayExpr { elements | list_start list_end location }
    AIndices { lidx uidx | is_slice }
    CaseWhen { expr result | xpr location }
    CoalesceExpr { args | xpr coalescetype coalescecollid location }
    CollateClause { arg | collname location }
    GroupingFunc { args | xpr refs agglevelsup location }
    GroupingSet { content | kind location }
    IndexElem { expr | name indexcolname collation opclass opclassopts ordering nulls_ordering }
    MinMaxExpr { args | xpr minmaxtype minmaxcollid inputcollid op location }
    NamedArgExpr { arg | xpr name argnumber location }
    PartitionBoundSpec { listdatums lowerdatums upperdatums | strategy is_default modulus remainder location }
    PartitionElem { expr | name collation opclass location }
    PartitionSpec { part_params | strategy location }
    ResTarget { val indirection | name location }
    RowExpr { args | xpr row_typeid row_format colnames location }
    SortBy { node | sortby_dir sortby_nulls use_op location }
    StatsElem { expr | name }
    XmlExpr { named_args args | xpr op name arg_names xmloption indent r#type typmod location }
    XmlSerialize { expr | xmloption type_name indent location }
    RangeTableFunc { docexpr rowexpr namespaces columns | lateral alias location }
    RangeTableFuncCol { colexpr coldefexpr | colname type_name for_ordinality is_not_null location }
    JsonAggConstructor { agg_filter agg_order over | output location }
    JsonArgument { val | name }
    JsonArrayAgg { constructor arg | absent_on_null }
    JsonArrayConstructor { exprs | output absent_on_null location }
    JsonArrayQueryConstructor { query | output format absent_on_null location }
    JsonBehavior { expr | btype coerce location }
    JsonFuncExpr { context_item pathspec passing on_empty on_error | op column_name output wrapper quotes location }
    JsonIsPredicate { expr | format item_type unique_keys location }
    JsonKeyValue { key value | }
    JsonObjectAgg { constructor arg | absent_on_null unique }
    JsonObjectConstructor { exprs | output absent_on_null unique location }
    JsonParseExpr { expr | output unique_keys location }
    JsonScalarExpr { expr | output location }
    JsonSerializeExpr { expr | output location }
    JsonTable { context_item pathspec passing columns on_error | alias lateral location }
    JsonTableColumn { pathspec columns on_empty on_error | coltype name type_name format wrapper quotes location }
    JsonTablePathSpec { string | name name_location location }
    JsonValueExpr { raw_expr formatted_expr | format }
}

impl Parts for pg::WindowDef {
    fn lower<'a>(&self, lowering: &mut Lowering<'a>, into: &mut List<'a, Expr<'a>>) {
        let Self {
            partition_clause,
            order_clause,
            start_offset,
            end_offset,
            location,
            name: _,
            refname: _,
            frame_options: _,
        } = self;
        let keys = ExprKind::Partition(parts!(lowering; partition_clause).into_bump_slice());
        into.push(lowering.build.expr(keys, lowering.word_at(*location)));
        into.extend(parts!(lowering; order_clause, start_offset, end_offset));
    }
}

impl<'a> Lowering<'a> {
    pub fn expr(&mut self, node: &Option<Box<Node>>) -> Option<Expr<'a>> {
        node.as_ref()?.node.as_ref().map(|node| self.node(node))
    }

    pub fn operand(&mut self, node: &Option<Box<Node>>) -> Expr<'a> {
        self.expr(node).unwrap_or(Expr { kind: ExprKind::Null, run: 0..0 })
    }

    fn node(&mut self, node: &NodeEnum) -> Expr<'a> {
        let build = self.build;
        match node {
            NodeEnum::AConst(pg::AConst { val, location, isnull: _ }) => {
                let kind = match val {
                    None => ExprKind::Null,
                    Some(Val::Ival(number)) => ExprKind::Number(number.ival.into()),
                    Some(Val::Fval(number)) => ExprKind::Number(number.fval.parse().unwrap_or(f64::NAN)),
                    Some(Val::Boolval(value)) => ExprKind::Bool(value.boolval),
                    Some(Val::Sval(text)) => ExprKind::Text(build.text(&text.sval)),
                    Some(Val::Bsval(bits)) => ExprKind::Words(build.text(&bits.bsval)),
                };
                let mut run = self.word_at(*location);
                // The grammar folds `-1`, and `-(1)`, into one constant.
                while !run.is_empty() && self.tokens.follows(run.end, &["-"]) {
                    run.end = self.tokens.after(run.end);
                }
                Expr { kind, run }
            }
            NodeEnum::ParamRef(pg::ParamRef { location, number: _ }) => {
                let run = self.word_at(*location);
                let stands_for = self.plain_exprs.binary_search_by_key(&run.start, |plain| plain.run.start);
                stands_for
                    .ok()
                    .and_then(|at| self.plain_exprs.get(at))
                    .cloned()
                    .unwrap_or(Expr { kind: ExprKind::Param, run })
            }
            NodeEnum::ColumnRef(pg::ColumnRef { fields, location }) => {
                let name = build.one(self.name(fields, *location));
                let is_star = fields.last().and_then(string).is_none();
                Expr {
                    kind: if is_star { ExprKind::Star(name) } else { ExprKind::Column(name) },
                    run: name.run.clone(),
                }
            }
            _ => deeper(|| self.compound(node)),
        }
    }

    fn compound(&mut self, node: &NodeEnum) -> Expr<'a> {
        let build = self.build;
        let words = |run: Run| Expr { kind: ExprKind::Words(build.tokens.slice(run.clone())), run };
        match node {
            NodeEnum::AExpr(operation) => self.operation(operation),
            NodeEnum::FuncCall(call) => self.call(call),
            NodeEnum::AIndirection(indirection) => self.indirection(indirection),
            NodeEnum::SubLink(link) => self.sublink(link),
            NodeEnum::SelectStmt(select) => build.expr(ExprKind::Subquery(build.one(self.select(select))), 0..0),
            NodeEnum::BoolExpr(logic) => {
                let pg::BoolExpr { args, location, boolop: _, xpr: _ } = &**logic;
                let kind = match (logic.boolop(), parts!(self; args).into_bump_slice()) {
                    (BoolExprType::NotExpr, [inner]) => ExprKind::Not(inner),
                    (BoolExprType::OrExpr, parts) => ExprKind::Or(parts),
                    (_, parts) => ExprKind::And(parts),
                };
                build.expr(kind, self.word_at(*location))
            }
            NodeEnum::NullTest(test) => {
                let pg::NullTest { arg, location, nulltesttype: _, argisrow: _, xpr: _ } = &**test;
                let is_null = build.expr(ExprKind::IsNull(build.one(self.operand(arg))), self.word_at(*location));
                let is_negated = test.nulltesttype() == NullTestType::IsNotNull;
                build.negated_if(build.before_keywords(is_null, &["not", "null"]), is_negated)
            }
            NodeEnum::BooleanTest(test) => {
                use BoolTestType::{IsFalse, IsNotFalse, IsNotTrue, IsNotUnknown, IsUnknown};
                let pg::BooleanTest { arg, location, booltesttype: _, xpr: _ } = &**test;
                let kind = test.booltesttype();
                let value = build.one(build.negated_if(self.operand(arg), matches!(kind, IsFalse | IsNotFalse)));
                let test = if matches!(kind, IsUnknown | IsNotUnknown) { ExprKind::IsNull } else { ExprKind::IsTrue };
                let test = build.expr(test(value), self.word_at(*location));
                let test = build.before_keywords(test, &["not", "true", "false", "unknown"]);
                build.negated_if(test, matches!(kind, IsNotTrue | IsNotFalse | IsNotUnknown))
            }
            NodeEnum::CaseExpr(case) => {
                let pg::CaseExpr { arg, args, defresult, location, xpr: _, casetype: _, casecollid: _ } = &**case;
                let mut parts = parts!(self; arg);
                for when in args {
                    match &when.node {
                        Some(NodeEnum::CaseWhen(when)) => when.lower(self, &mut parts),
                        other => self.unknown(other.as_ref()),
                    }
                }
                defresult.lower(self, &mut parts);
                let parts = parts.into_bump_slice();
                let kind = if arg.is_some() { ExprKind::Operation("case", parts) } else { ExprKind::Case(parts) };
                let mut case = build.expr(kind, self.word_at(*location));
                case.run.end += usize::from(self.tokens.is(case.run.end, "end"));
                case
            }
            NodeEnum::TypeCast(cast) => {
                let pg::TypeCast { arg, type_name, location } = &**cast;
                let type_run = type_name.as_ref().map_or(0..0, |name| self.with_arguments(self.name_at(name.location)));
                let type_name = match type_name {
                    Some(name) if name.typmods.is_empty() && name.array_bounds.is_empty() => {
                        build.text(last_name(&name.names))
                    }
                    _ => self.tokens.slice(type_run.clone()),
                };
                let own = build.cover(self.with_arguments(self.word_at(*location)), [type_run]);
                build.expr(ExprKind::Cast(build.one(self.operand(arg)), type_name), own)
            }
            NodeEnum::CollateClause(collate) => {
                let pg::CollateClause { arg, location, collname: _ } = &**collate;
                let keyword = self.token(*location);
                build
                    .expr(ExprKind::Collate(build.one(self.operand(arg))), keyword..self.tokens.dotted(keyword + 1).end)
            }
            NodeEnum::RowExpr(row) => build.expr(
                ExprKind::Row(parts!(self; row).into_bump_slice()),
                self.with_arguments(self.word_at(row.location)),
            ),
            // The field in `SET column.field = …`.
            NodeEnum::String(field) => Expr { kind: ExprKind::Words(build.text(&field.sval)), run: 0..0 },
            NodeEnum::AStar(_) => Expr { kind: ExprKind::Words("*"), run: 0..0 },
            NodeEnum::CurrentOfExpr(_) => {
                self.statement.fact(Rule::SessionControl, "WHERE CURRENT OF", None);
                Expr { kind: ExprKind::Bool(false), run: 0..0 }
            }
            NodeEnum::SetToDefault(default) => Expr { kind: ExprKind::Default, run: self.word_at(default.location) },
            NodeEnum::SqlvalueFunction(value) => words(self.with_arguments(self.word_at(value.location))),
            NodeEnum::MergeSupportFunc(action) => words(self.with_arguments(self.word_at(action.location))),
            _ => self.container(node),
        }
    }

    fn container(&mut self, node: &NodeEnum) -> Expr<'a> {
        macro_rules! held {
            (placed: $($placed:ident $placed_name:literal)*; unplaced: $($unplaced:ident $unplaced_name:literal)*) => {
                match node {
                    $(NodeEnum::$placed(inner) => ($placed_name, parts!(self; inner), inner.location),)*
                    $(NodeEnum::$unplaced(inner) => ($unplaced_name, parts!(self; inner), -1),)*
                    _ => {
                        self.unknown(Some(node));
                        ("", self.build.empty(), -1)
                    }
                }
            };
        }
        let (name, parts, location) = held! {
            placed: AArrayExpr "array" CoalesceExpr "coalesce" GroupingFunc "grouping" GroupingSet "grouping set"
                MinMaxExpr "" NamedArgExpr "" XmlExpr "" XmlSerialize "" JsonArrayConstructor ""
                JsonArrayQueryConstructor "" JsonFuncExpr "" JsonObjectConstructor "" JsonParseExpr "" JsonScalarExpr ""
                JsonSerializeExpr "";
            unplaced: List "list" AIndices "" IndexElem "" PartitionElem "" ResTarget "" SortBy "" StatsElem ""
                WindowDef "" RangeTableFuncCol "" JsonArgument "" JsonArrayAgg "" JsonIsPredicate "" JsonKeyValue ""
                JsonObjectAgg "" JsonTableColumn "" JsonValueExpr ""
        };
        self.build.expr(ExprKind::Operation(name, parts.into_bump_slice()), self.with_arguments(self.word_at(location)))
    }

    /// A name with the brackets that follow it.
    fn with_arguments(&self, name: Run) -> Run {
        let is_call = !name.is_empty() && self.tokens.is_name(name.start) && self.tokens.kind(name.end) == Kind::Open;
        if is_call { name.start..self.tokens.after(name.end) } else { name }
    }

    fn operation(&mut self, operation: &pg::AExpr) -> Expr<'a> {
        use AExprKind as A;
        let pg::AExpr { name, lexpr, rexpr, location, kind: _, rexpr_list_start: _, rexpr_list_end: _ } = operation;
        let (build, kind, operator) = (self.build, operation.kind(), last_name(name));
        let own =
            if kind == A::AexprNullif { self.with_arguments(self.word_at(*location)) } else { self.word_at(*location) };
        let named =
            |name: &str, parts: &'a [Expr<'a>]| build.expr(ExprKind::Operation(build.text(name), parts), own.clone());
        if lexpr.is_none() {
            return named(operator, parts!(self; rexpr).into_bump_slice());
        }
        // `OPERATOR(mine.=)` is whatever its function makes it.
        let comparison = if name.len() == 1 { comparison(operator) } else { None };
        let sides = build.one([self.operand(lexpr), self.operand(rexpr)]);
        let [left, right] = sides;
        let with_left = |items: &[Expr<'a>]| List::from_iter_in([left].into_iter().chain(items).cloned(), build.arena);
        let (kind, is_negated) = match (kind, comparison, right.kind) {
            (A::AexprOp, Some(comparison), _) => (ExprKind::Compare(sides, comparison), false),
            (A::AexprDistinct | A::AexprNotDistinct, ..) => (ExprKind::Same(sides), kind == A::AexprDistinct),
            (A::AexprIn, _, ExprKind::Operation("list", items))
            | (A::AexprOpAny, Some(Comparison::Equal), ExprKind::Operation("array", items))
            | (A::AexprOpAll, Some(Comparison::NotEqual), ExprKind::Operation("array", items)) => {
                return build.negated_if(build.in_list(with_left(items)), operator == "<>");
            }
            (A::AexprOpAny, Some(Comparison::Equal), _) => (ExprKind::InArray(sides), false),
            (A::AexprOpAll, Some(Comparison::NotEqual), _) => (ExprKind::InArray(sides), true),
            (A::AexprLike | A::AexprIlike, ..) => (ExprKind::Like(sides), operator.starts_with('!')),
            (A::AexprBetween | A::AexprNotBetween, _, ExprKind::Operation("list", [low, high])) => {
                (ExprKind::Between(build.one([left.clone(), low.clone(), high.clone()])), kind == A::AexprNotBetween)
            }
            (A::AexprOp, ..) => return named(operator, sides),
            (A::AexprNullif, ..) => return named("nullif", sides),
            _ => return named(&format!("{} {operator}", kind.as_str_name()), sides),
        };
        build.negated_if(build.expr(kind, own), is_negated)
    }

    fn call(&mut self, call: &pg::FuncCall) -> Expr<'a> {
        let pg::FuncCall {
            funcname,
            args,
            agg_order,
            agg_filter,
            over,
            location,
            agg_distinct,
            agg_within_group: _,
            agg_star: _,
            func_variadic: _,
            funcformat: _,
        } = call;
        let name = self.name(funcname, *location);
        let own = self.with_arguments(name.run.clone());
        let parts = parts!(self; args, agg_order, agg_filter, over).into_bump_slice();
        let call = Call { name, parts, argument_count: args.len(), distinct: *agg_distinct, is_window: over.is_some() };
        self.build.expr(ExprKind::Call(self.build.one(call)), own)
    }

    fn indirection(&mut self, pg::AIndirection { arg, indirection }: &pg::AIndirection) -> Expr<'a> {
        let build = self.build;
        let mut is_scalar = match arg.as_ref().and_then(|arg| arg.node.as_ref()) {
            Some(NodeEnum::AConst(_) | NodeEnum::AExpr(_)) => true,
            Some(NodeEnum::TypeCast(cast)) => cast.type_name.as_ref().is_some_and(|name| {
                name.names.iter().rev().nth(1).and_then(string) == Some("pg_catalog")
                    || builtin(Dialect::Postgres, last_name(&name.names)).is_some()
            }),
            _ => false,
        };
        let value = self.operand(arg);
        let mut run = self.tokens.with_brackets(value.run.clone());
        // The steps stand side by side, so that a long chain of them makes no deep tree.
        let mut steps = List::from_iter_in([value], build.arena);
        for step in indirection {
            let own =
                run.end..if self.tokens.kind(run.end) == Kind::Dot { run.end + 2 } else { self.tokens.after(run.end) };
            run.end = own.end.min(self.tokens.list.len());
            let name = |field: &pg::String| Name::bare(build.text(&field.sval), run.clone());
            steps.push(match &step.node {
                // A scalar has no fields, so the name is a function's.
                Some(NodeEnum::String(field)) if is_scalar => {
                    Expr { kind: ExprKind::Call(build.one(Call::plain(name(field), &[]))), run: own }
                }
                Some(NodeEnum::String(field)) => Expr { kind: ExprKind::Field(build.one(name(field))), run: own },
                Some(other) => self.node(other),
                None => Expr { kind: ExprKind::Null, run: own },
            });
            is_scalar = false;
        }
        let expands = matches!(steps.last().map(|step| step.kind), Some(ExprKind::Words("*")));
        build.expr(ExprKind::Operation(if expands { ".*" } else { "." }, steps.into_bump_slice()), run)
    }

    fn sublink(&mut self, link: &pg::SubLink) -> Expr<'a> {
        let pg::SubLink { testexpr, oper_name, subselect, location, sub_link_type: _, sub_link_id: _, xpr: _ } = link;
        let build = self.build;
        let is_in = oper_name.is_empty() || oper_name.len() == 1 && last_name(oper_name) == "=";
        let (value, subquery) = (self.expr(testexpr), self.operand(subselect));
        let kind = match (link.sub_link_type(), value, subquery.kind) {
            (SubLinkType::ExistsSublink, None, ExprKind::Subquery(query)) => ExprKind::Exists(query),
            (SubLinkType::ExprSublink, None, kind) => kind,
            (SubLinkType::AnySublink, Some(value), ExprKind::Subquery(query)) if is_in => {
                ExprKind::InQuery(build.one(value), query)
            }
            (_, value, _) => ExprKind::Operation("", build.list(value.into_iter().chain([subquery]))),
        };
        build.expr(kind, self.with_arguments(self.word_at(*location)))
    }
}

pub(super) fn comparison(operator: &str) -> Option<Comparison> {
    Some(match operator {
        "=" => Comparison::Equal,
        "<>" => Comparison::NotEqual,
        "<" => Comparison::Less,
        "<=" => Comparison::AtMost,
        ">" => Comparison::Greater,
        ">=" => Comparison::AtLeast,
        _ => return None,
    })
}
