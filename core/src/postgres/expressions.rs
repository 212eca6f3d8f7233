//! Lowers expressions. Every struct is taken apart in full, so that a new field fails to compile.

use pg_query::{
    Node, NodeEnum,
    protobuf::{self as pg, AExprKind, BoolExprType, BoolTestType, NullTestType, SubLinkType, a_const::Val},
};

use super::lower::{Lowering, dotted, offset, string};
use crate::{
    Rule,
    rules::filter::{Comparison, matches_any_text},
    sql::{
        tree::{Expr, Name},
        walk::deeper,
    },
};

/// Something that holds expressions.
pub(super) trait Parts {
    fn lower<'a>(&'a self, lowering: &mut Lowering<'_, '_>, into: &mut Vec<Expr<'a>>);
}

impl Parts for Node {
    fn lower<'a>(&'a self, lowering: &mut Lowering<'_, '_>, into: &mut Vec<Expr<'a>>) {
        into.extend(self.node.as_ref().map(|node| deeper(|| lowering.node(node))));
    }
}

impl<T: Parts> Parts for Box<T> {
    fn lower<'a>(&'a self, lowering: &mut Lowering<'_, '_>, into: &mut Vec<Expr<'a>>) {
        T::lower(self, lowering, into);
    }
}

impl<T: Parts> Parts for Option<T> {
    fn lower<'a>(&'a self, lowering: &mut Lowering<'_, '_>, into: &mut Vec<Expr<'a>>) {
        self.iter().for_each(|part| part.lower(lowering, into));
    }
}

impl<T: Parts> Parts for Vec<T> {
    fn lower<'a>(&'a self, lowering: &mut Lowering<'_, '_>, into: &mut Vec<Expr<'a>>) {
        self.iter().for_each(|part| part.lower(lowering, into));
    }
}

/// The expressions in each of several fields.
macro_rules! parts {
    ($lowering:expr; $($field:expr),* $(,)?) => {{
        let mut parts = Vec::new();
        $($crate::postgres::expressions::Parts::lower($field, $lowering, &mut parts);)*
        parts
    }};
}
pub(super) use parts;

/// Nodes that mean nothing to the rules but for what they hold: `Node { fields with expressions | the rest }`.
macro_rules! containers {
    ($($node:ident { $($held:ident)* | $($rest:ident)* })*) => {$(
        impl Parts for pg::$node {
            fn lower<'a>(&'a self, lowering: &mut Lowering<'_, '_>, into: &mut Vec<Expr<'a>>) {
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
    WindowDef { partition_clause order_clause start_offset end_offset | name refname frame_options location }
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

impl Lowering<'_, '_> {
    pub fn expr<'a>(&mut self, node: &'a Option<Box<Node>>) -> Option<Expr<'a>> {
        node.as_ref()?.node.as_ref().map(|node| deeper(|| self.node(node)))
    }

    fn operand<'a>(&mut self, node: &'a Option<Box<Node>>) -> Expr<'a> {
        self.expr(node).unwrap_or(Expr::Null)
    }

    fn node<'a>(&mut self, node: &'a NodeEnum) -> Expr<'a> {
        macro_rules! held {
            ($($kind:ident $label:literal)*) => {
                match node {
                    $(NodeEnum::$kind(inner) => Expr::Other($label, parts!(self; inner)),)*
                    _ => {
                        self.unknown(Some(node));
                        Expr::Null
                    }
                }
            };
        }
        match node {
            NodeEnum::AConst(pg::AConst { val, isnull: _, location: _ }) => match val {
                None => Expr::Null,
                Some(Val::Ival(number)) => Expr::Number(number.ival.into()),
                Some(Val::Fval(number)) => Expr::Number(number.fval.parse().unwrap_or(f64::NAN)),
                Some(Val::Boolval(value)) => Expr::Bool(value.boolval),
                Some(Val::Sval(text)) => Expr::Text(&text.sval),
                Some(Val::Bsval(bits)) => Expr::Other(&bits.bsval, Vec::new()),
            },
            NodeEnum::ParamRef(pg::ParamRef { location, number: _ }) => Expr::Param(offset(*location)),
            NodeEnum::ColumnRef(pg::ColumnRef { fields, location }) => {
                let (name, exact) = (dotted(fields, *location), fields.len() > 2);
                if fields.last().and_then(string).is_some() {
                    Expr::Column { name, exact }
                } else {
                    Expr::Star { name, exact }
                }
            }
            NodeEnum::AExpr(operation) => self.operation(operation),
            NodeEnum::FuncCall(call) => self.call(call),
            NodeEnum::AIndirection(indirection) => self.indirection(indirection),
            NodeEnum::SubLink(link) => self.sublink(link),
            NodeEnum::SelectStmt(select) => Expr::Subquery(Box::new(self.select(select))),
            NodeEnum::BoolExpr(logic) => {
                let pg::BoolExpr { args, boolop: _, xpr: _, location: _ } = &**logic;
                match logic.boolop() {
                    BoolExprType::OrExpr => Expr::Or(parts!(self; args)),
                    kind => Expr::And(parts!(self; args)).negated_if(kind == BoolExprType::NotExpr),
                }
            }
            NodeEnum::NullTest(test) => {
                let pg::NullTest { arg, nulltesttype: _, argisrow: _, xpr: _, location: _ } = &**test;
                Expr::IsNull(Box::new(self.operand(arg))).negated_if(test.nulltesttype() == NullTestType::IsNotNull)
            }
            NodeEnum::BooleanTest(test) => {
                use BoolTestType::{IsFalse, IsNotFalse, IsNotTrue, IsNotUnknown, IsUnknown};
                let pg::BooleanTest { arg, booltesttype: _, xpr: _, location: _ } = &**test;
                let kind = test.booltesttype();
                let value = Box::new(self.operand(arg).negated_if(matches!(kind, IsFalse | IsNotFalse)));
                let test =
                    if matches!(kind, IsUnknown | IsNotUnknown) { Expr::IsNull(value) } else { Expr::IsTrue(value) };
                test.negated_if(matches!(kind, IsNotTrue | IsNotFalse | IsNotUnknown))
            }
            NodeEnum::CaseExpr(case) => {
                let pg::CaseExpr { arg, args, defresult, xpr: _, casetype: _, casecollid: _, location: _ } = &**case;
                let mut parts = parts!(self; arg);
                for when in args {
                    match &when.node {
                        Some(NodeEnum::CaseWhen(when)) => when.lower(self, &mut parts),
                        other => self.unknown(other.as_ref()),
                    }
                }
                defresult.lower(self, &mut parts);
                if arg.is_some() { Expr::Other("case", parts) } else { Expr::Case(parts) }
            }
            NodeEnum::TypeCast(cast) => {
                let pg::TypeCast { arg, type_name, location: _ } = &**cast;
                let plain = type_name.as_ref().filter(|name| name.typmods.is_empty());
                Expr::Other(plain.map_or("", |name| dotted(&name.names, 0).name), parts!(self; arg))
            }
            // Each column of `SET (a, b) = …` repeats the source.
            NodeEnum::MultiAssignRef(assigned) => match &**assigned {
                pg::MultiAssignRef { source, colno: 1, ncolumns: _ } => self.operand(source),
                _ => Expr::Null,
            },
            // The field in `SET column.field = …`.
            NodeEnum::String(_) | NodeEnum::AStar(_) => Expr::Null,
            NodeEnum::CurrentOfExpr(_) => {
                self.report.fact(Rule::SessionControl, "WHERE CURRENT OF", None);
                Expr::Bool(false)
            }
            NodeEnum::SqlvalueFunction(_) | NodeEnum::SetToDefault(_) | NodeEnum::MergeSupportFunc(_) => {
                Expr::Other("", Vec::new())
            }
            _ => held! {
                List "list" RowExpr "row" AArrayExpr "array" CoalesceExpr "coalesce" CollateClause "" AIndices ""
                GroupingFunc "" GroupingSet "" IndexElem "" MinMaxExpr "" NamedArgExpr "" PartitionElem "" ResTarget ""
                SortBy "" StatsElem "" WindowDef "" XmlExpr "" XmlSerialize "" RangeTableFuncCol "" JsonArgument ""
                JsonArrayAgg "" JsonArrayConstructor "" JsonArrayQueryConstructor "" JsonFuncExpr "" JsonIsPredicate ""
                JsonKeyValue "" JsonObjectAgg "" JsonObjectConstructor "" JsonParseExpr "" JsonScalarExpr ""
                JsonSerializeExpr "" JsonTableColumn "" JsonValueExpr ""
            },
        }
    }

    fn operation<'a>(&mut self, operation: &'a pg::AExpr) -> Expr<'a> {
        let pg::AExpr { name, lexpr, rexpr, kind: _, rexpr_list_start: _, rexpr_list_end: _, location: _ } = operation;
        let (kind, operator) = (operation.kind(), dotted(name, 0).name);
        if lexpr.is_none() {
            return Expr::Other(operator, parts!(self; rexpr));
        }
        let (left, right) = (self.operand(lexpr), self.operand(rexpr));
        let list = |left, mut items: Vec<Expr<'a>>| {
            items.insert(0, left);
            items
        };
        match (kind, comparison(operator), right) {
            (AExprKind::AexprOp, Some(comparison), right) => Expr::Compare(Box::new([left, right]), comparison),
            (AExprKind::AexprDistinct | AExprKind::AexprNotDistinct, _, right) => {
                Expr::Same(Box::new([left, right])).negated_if(kind == AExprKind::AexprDistinct)
            }
            (AExprKind::AexprIn, _, Expr::Other("list", items))
            | (AExprKind::AexprOpAny, Some(Comparison::Equal), Expr::Other("array", items))
            | (AExprKind::AexprOpAll, Some(Comparison::NotEqual), Expr::Other("array", items)) => {
                Expr::In(list(left, items)).negated_if(operator == "<>")
            }
            (AExprKind::AexprOp, _, Expr::Text(pattern))
                if matches!(operator, "~" | "~*") && matches_any_text(pattern) =>
            {
                Expr::Like(Box::new([left, Expr::Text("%")]))
            }
            (AExprKind::AexprLike | AExprKind::AexprIlike, _, right) => {
                Expr::Like(Box::new([left, right])).negated_if(operator.starts_with('!'))
            }
            (AExprKind::AexprBetween | AExprKind::AexprNotBetween, _, Expr::Other("list", bounds)) => {
                match <[_; 3]>::try_from(list(left, bounds)) {
                    Ok(parts) => Expr::Between(Box::new(parts)).negated_if(kind == AExprKind::AexprNotBetween),
                    Err(parts) => Expr::Other("", parts),
                }
            }
            (AExprKind::AexprOp, _, right) => Expr::Other(operator, vec![left, right]),
            (_, _, right) => Expr::Other(kind.as_str_name(), vec![Expr::Text(operator), left, right]),
        }
    }

    fn call<'a>(&mut self, call: &'a pg::FuncCall) -> Expr<'a> {
        let pg::FuncCall {
            funcname,
            args,
            agg_order,
            agg_filter,
            over,
            location,
            agg_within_group: _,
            agg_star: _,
            agg_distinct: _,
            func_variadic: _,
            funcformat: _,
        } = call;
        Expr::Call(dotted(funcname, *location), parts!(self; args, agg_order, agg_filter, over))
    }

    fn indirection<'a>(&mut self, pg::AIndirection { arg, indirection }: &'a pg::AIndirection) -> Expr<'a> {
        let (mut is_scalar, at) = match arg.as_ref().and_then(|arg| arg.node.as_ref()) {
            Some(NodeEnum::AConst(constant)) => (true, constant.location),
            Some(NodeEnum::AExpr(operation)) => (true, operation.location),
            Some(NodeEnum::TypeCast(cast)) => {
                let name = cast.type_name.as_ref().map(|name| dotted(&name.names, 0));
                let is_builtin = |name: Name<'_>| {
                    name.qualifier == Some("pg_catalog") || self.report.rules.functions.known(name.name).is_some()
                };
                (name.is_some_and(is_builtin), cast.location)
            }
            Some(NodeEnum::ColumnRef(column)) => (false, column.location),
            Some(NodeEnum::FuncCall(call)) => (false, call.location),
            _ => (false, -1),
        };
        let mut steps = vec![self.operand(arg)];
        for step in indirection {
            let name = |name| Name { qualifier: None, name, at: offset(at) };
            // The steps stand side by side, so that a long chain of them makes no deep tree.
            steps.push(match &step.node {
                // A scalar has no fields, so the name is a function's.
                Some(NodeEnum::String(field)) if is_scalar => Expr::Call(name(&field.sval), Vec::new()),
                Some(NodeEnum::String(field)) => Expr::Field(name(&field.sval)),
                Some(NodeEnum::AStar(_)) => Expr::Other(".*", Vec::new()),
                Some(other) => self.node(other),
                None => Expr::Null,
            });
            is_scalar = false;
        }
        let expands = matches!(steps.last(), Some(Expr::Other(".*", _)));
        Expr::Other(if expands { ".*" } else { "." }, steps)
    }

    fn sublink<'a>(&mut self, link: &'a pg::SubLink) -> Expr<'a> {
        let pg::SubLink { testexpr, oper_name, subselect, sub_link_type: _, sub_link_id: _, xpr: _, location: _ } =
            link;
        let is_in = oper_name.is_empty() || dotted(oper_name, 0).name == "=";
        match (link.sub_link_type(), self.expr(testexpr), self.operand(subselect)) {
            (SubLinkType::ExistsSublink, None, Expr::Subquery(query)) => Expr::Exists(query),
            (SubLinkType::AnySublink, Some(value), Expr::Subquery(query)) if is_in => {
                Expr::InQuery(Box::new(value), query)
            }
            (_, value, query) => Expr::Other("", value.into_iter().chain([query]).collect()),
        }
    }
}

fn comparison(operator: &str) -> Option<Comparison> {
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
