//! Lowers queries and their FROM clauses.

use pg_query::{
    Node, NodeEnum,
    protobuf::{self as pg, JoinType},
};

use super::{
    expressions::parts,
    lower::{Lowering, dotted, each, name_of, offset, strings},
};
use crate::{
    Rule,
    sql::{
        paging::starts_lock,
        tree::{Alias, Body, Cte, Expr, Item, Join, Query, Select, Source},
        walk::deeper,
    },
};

impl Lowering<'_, '_> {
    /// A SELECT, INSERT, UPDATE, DELETE or MERGE.
    pub fn query<'a>(&mut self, node: Option<&'a Node>) -> Query<'a> {
        deeper(|| match node.and_then(|node| node.node.as_ref()) {
            Some(NodeEnum::SelectStmt(select)) => self.select(select),
            Some(NodeEnum::InsertStmt(insert)) => self.insert(insert),
            Some(NodeEnum::UpdateStmt(update)) => self.update(update),
            Some(NodeEnum::DeleteStmt(delete)) => self.delete(delete),
            Some(NodeEnum::MergeStmt(merge)) => self.merge(merge),
            Some(NodeEnum::ExecuteStmt(_)) => {
                self.report.fact(Rule::SessionControl, "EXECUTE", None);
                Query::default()
            }
            other => {
                self.unknown(other);
                Query::default()
            }
        })
    }

    pub fn select<'a>(&mut self, select: &'a pg::SelectStmt) -> Query<'a> {
        let pg::SelectStmt {
            distinct_clause,
            into_clause,
            target_list,
            from_clause,
            where_clause,
            group_clause,
            having_clause,
            window_clause,
            values_lists,
            sort_clause,
            limit_offset,
            limit_count,
            locking_clause,
            with_clause,
            larg,
            rarg,
            group_distinct: _,
            limit_option: _,
            op: _,
            all: _,
        } = select;
        if let Some(into) = into_clause {
            let tokens = self.tokens;
            let keyword = tokens.statement().find(|at| tokens.is(*at, "into"));
            self.report.fact(Rule::ChangesSchema, "`SELECT INTO`", keyword.map(|at| tokens.span(at..at + 1)));
            self.touch(into.rel.as_ref());
        }
        // FOR READ ONLY leaves no clause behind.
        if !locking_clause.is_empty() && !self.report.has(Rule::LocksRows) {
            let tokens = self.tokens;
            let keyword = tokens.statement().find(|at| starts_lock(tokens, *at));
            self.report.fact(Rule::LocksRows, "", keyword.map(|at| tokens.span(at..at + 2)));
        }
        let body = if larg.is_some() {
            Body::Branches(larg.iter().chain(rarg).map(|branch| deeper(|| self.select(branch))).collect())
        } else if !values_lists.is_empty() {
            Body::Values { rows: values_lists.len() as u64, values: parts!(self; values_lists) }
        } else {
            Body::Select(Box::new(Select {
                from: self.sources(from_clause),
                items: self.items(target_list),
                filter: self.expr(where_clause),
                others: parts!(self; group_clause, having_clause, window_clause),
                distinct: !distinct_clause.is_empty(),
            }))
        };
        // DISTINCT ON reads its names as ORDER BY does.
        let mut order = parts!(self; distinct_clause);
        order.extend(each!(SortBy in sort_clause).filter_map(|sort| self.expr(&sort.node)));
        Query { order, paging: parts!(self; limit_offset, limit_count), ..self.with(with_clause.as_ref(), body) }
    }

    pub fn with<'a>(&mut self, with: Option<&'a pg::WithClause>, body: Body<'a>) -> Query<'a> {
        let Some(pg::WithClause { ctes, recursive, location: _ }) = with else { return body.into() };
        let ctes = each!(CommonTableExpr in ctes).map(|cte| {
            // SEARCH and CYCLE hold only names and constants.
            let pg::CommonTableExpr {
                ctename,
                aliascolnames,
                ctequery,
                location,
                search_clause: _,
                cycle_clause: _,
                ctematerialized: _,
                cterecursive: _,
                cterefcount: _,
                ctecolnames: _,
                ctecoltypes: _,
                ctecoltypmods: _,
                ctecolcollations: _,
            } = &**cte;
            let alias = Alias { name: Some(ctename), columns: strings(aliascolnames) };
            Cte { alias, at: offset(*location), query: self.query(ctequery.as_deref()) }
        });
        Query { ctes: ctes.collect(), recursive: *recursive, ..body.into() }
    }

    pub fn items<'a>(&mut self, targets: &'a [Node]) -> Vec<Item<'a>> {
        let item = |target: &'a pg::ResTarget| {
            let alias = Some(target.name.as_str()).filter(|name| !name.is_empty());
            Some(Item { value: self.expr(&target.val)?, alias })
        };
        each!(ResTarget in targets).map(Box::as_ref).filter_map(item).collect()
    }

    pub fn sources<'a>(&mut self, nodes: &'a [Node]) -> Vec<Source<'a>> {
        nodes.iter().map(|node| self.source(Some(node))).collect()
    }

    pub fn source<'a>(&mut self, node: Option<&'a Node>) -> Source<'a> {
        match node.and_then(|node| node.node.as_ref()) {
            Some(NodeEnum::RangeVar(table)) => table_source(table),
            Some(NodeEnum::RangeSubselect(derived)) => {
                let pg::RangeSubselect { lateral, subquery, alias } = &**derived;
                Source::Query {
                    query: Box::new(self.query(subquery.as_deref())),
                    alias: alias_of(alias),
                    lateral: *lateral,
                }
            }
            Some(NodeEnum::JoinExpr(join)) => deeper(|| self.join(join)),
            Some(NodeEnum::RangeTableSample(sampled)) => {
                let pg::RangeTableSample { relation, method, args, repeatable, location } = &**sampled;
                let call = Expr::Call(dotted(method, *location), parts!(self; args, repeatable));
                let mut source = self.source(relation.as_deref());
                match &mut source {
                    Source::Table { sample, .. } => sample.push(call),
                    _ => self.unknown(None),
                }
                source
            }
            Some(NodeEnum::RangeFunction(function)) => {
                let pg::RangeFunction { functions, alias, coldeflist: _, lateral: _, ordinality: _, is_rowsfrom: _ } =
                    function;
                // Each is a call, followed by its column definitions.
                let calls = each!(List in functions).flat_map(|pair| pair.items.first());
                let calls: Vec<_> = calls.flat_map(|call| parts!(self; call)).collect();
                let mut alias = alias_of(alias);
                if let Some(Expr::Call(function, _)) = calls.first() {
                    alias.name.get_or_insert(function.name);
                }
                Source::Function { calls, alias }
            }
            Some(NodeEnum::RangeTableFunc(table)) => {
                Source::Function { calls: parts!(self; table), alias: alias_of(&table.alias) }
            }
            Some(NodeEnum::JsonTable(table)) => {
                Source::Function { calls: parts!(self; table), alias: alias_of(&table.alias) }
            }
            other => {
                self.unknown(other);
                Source::Function { calls: Vec::new(), alias: Alias::default() }
            }
        }
    }

    fn join<'a>(&mut self, join: &'a pg::JoinExpr) -> Source<'a> {
        // The alias of a USING list reaches only the columns in it.
        let pg::JoinExpr {
            is_natural,
            larg,
            rarg,
            using_clause,
            quals,
            alias,
            join_using_alias: _,
            jointype: _,
            rtindex: _,
        } = join;
        let kind = join.jointype();
        Source::Join(Box::new(Join {
            left: self.source(larg.as_deref()),
            right: self.source(rarg.as_deref()),
            keeps: (
                matches!(kind, JoinType::JoinLeft | JoinType::JoinFull),
                matches!(kind, JoinType::JoinRight | JoinType::JoinFull),
            ),
            on: self.expr(quals),
            using: strings(using_clause),
            natural: *is_natural,
            alias: alias_of(alias),
        }))
    }
}

pub(super) fn table_source(table: &pg::RangeVar) -> Source<'_> {
    Source::Table { name: name_of(table), alias: alias_of(&table.alias), only: !table.inh, sample: Vec::new() }
}

fn alias_of(alias: &Option<pg::Alias>) -> Alias<'_> {
    alias
        .as_ref()
        .map_or_else(Alias::default, |alias| Alias { name: Some(&alias.aliasname), columns: strings(&alias.colnames) })
}
