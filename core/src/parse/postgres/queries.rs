//! Lowers queries and their FROM clauses.

use pg_query::{
    Node, NodeEnum,
    protobuf::{self as pg, JoinType, SetOperation},
};

use super::{
    expressions::{Parts, parts},
    lower::{Lowering, each},
};
use crate::{
    Rule,
    parse::{
        clauses::cte_run,
        literals,
        tree::{
            Alias, Body, Call, Cte, ExprKind, FromItem, Item, Join, JoinKind, NamedTable, Query, Row, Select,
            SelectForm,
        },
    },
    text::{Kind, Run, deeper},
};

impl<'a> Lowering<'a> {
    /// A SELECT, INSERT, UPDATE, DELETE or MERGE.
    pub fn query(&mut self, node: Option<&Node>) -> Query<'a> {
        deeper(|| match node.and_then(|node| node.node.as_ref()) {
            Some(NodeEnum::SelectStmt(select)) => self.select(select),
            Some(NodeEnum::InsertStmt(insert)) => self.insert(insert),
            Some(NodeEnum::UpdateStmt(update)) => self.update(update),
            Some(NodeEnum::DeleteStmt(delete)) => self.delete(delete),
            Some(NodeEnum::MergeStmt(merge)) => self.merge(merge),
            Some(NodeEnum::ExecuteStmt(_)) => {
                self.statement.fact(Rule::SessionControl, "EXECUTE", None);
                self.build.query(Body::Values(&[]))
            }
            other => {
                self.unknown(other);
                self.build.query(Body::Values(&[]))
            }
        })
    }

    pub fn select(&mut self, select: &pg::SelectStmt) -> Query<'a> {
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
            all,
            group_distinct: _,
            limit_option: _,
            op: _,
        } = select;
        let (tokens, build) = (self.tokens, self.build);
        if let Some(into) = into_clause {
            let keyword = tokens.statement().find(|at| tokens.is(*at, "into"));
            self.statement.fact(Rule::ChangesSchema, "`SELECT INTO`", keyword.map(|at| tokens.span(at..at + 1)));
            self.touch(into.rel.as_ref());
        }
        // FOR READ ONLY leaves no clause behind.
        if !locking_clause.is_empty() && !self.statement.does(Rule::LocksRows) {
            let keyword = tokens.statement().find(|at| tokens.starts_lock(*at));
            self.statement.fact(Rule::LocksRows, "", keyword.map(|at| tokens.span(at..at + 2)));
        }
        let body = if larg.is_some() {
            let branches = build.list(larg.iter().chain(rarg).map(|branch| deeper(|| self.select(branch))));
            Body::SetOperation { branches, compares_rows: !(*all && select.op() == SetOperation::SetopUnion) }
        } else if !values_lists.is_empty() {
            self.values(values_lists)
        } else {
            let plain_items = self.plain_items.take();
            let distinct_on = parts!(self; distinct_clause).into_bump_slice();
            let mut lowered = Select {
                distinct: !distinct_clause.is_empty() && distinct_on.is_empty(),
                distinct_on,
                items: self.items(target_list),
                from: self.from(from_clause),
                filter: self.expr(where_clause),
                groups: parts!(self; group_clause).into_bump_slice(),
                having: self.expr(having_clause),
                windows: parts!(self; window_clause).into_bump_slice(),
                ..Select::default()
            };
            match plain_items {
                Some(plain) => (lowered.items, lowered.form, lowered.run) = (plain.items, SelectForm::Written, 0..1),
                None => self.place(&mut lowered, target_list),
            }
            build.select(lowered)
        };
        let order = build.list(each!(SortBy in sort_clause).filter_map(|sort| self.expr(&sort.node)));
        let paging = parts!(self; limit_offset, limit_count).into_bump_slice();
        self.with(with_clause.as_ref(), build.with_clauses(build.query(body), order, paging))
    }

    /// Finds the keyword that starts a SELECT, from its first item.
    fn place(&self, select: &mut Select<'a>, targets: &[Node]) {
        let tokens = self.tokens;
        let Some(first) = each!(ResTarget in targets).next() else { return };
        let (form, keyword, after) = match select.from {
            [FromItem::Table(table)] if first.location < 0 => (SelectForm::Table, "table", table.run.start),
            _ => (SelectForm::Written, "select", self.token(first.location)),
        };
        let Some(at) = tokens.before(after).find(|at| tokens.is(*at, keyword)) else { return };
        (select.form, select.run) = (form, at..at + 1);
        if form == SelectForm::Table {
            let star = ExprKind::Star(self.build.one(crate::parse::tree::Name::bare("", at..at + 1)));
            select.items = self.build.list([Item { value: self.build.expr(star, at..at + 1), alias: None }]);
        }
    }

    fn values(&mut self, lists: &[Node]) -> Body<'a> {
        let tokens = self.tokens;
        let mut rows = self.build.empty();
        let mut open = None;
        for list in each!(List in lists) {
            let values = parts!(self; list);
            let first = values.first().map_or(0, |value| value.run.start);
            let at = *open.get_or_insert_with(|| (0..first).rfind(|at| tokens.follows(*at, &["values"])).unwrap_or(0));
            rows.push(self.build.row(values, if tokens.kind(at) == Kind::Open { tokens.inside(at) } else { 0..0 }));
            open = Some(tokens.after(at) + 1);
        }
        // A first row with no place would hide the rows that the parser was spared.
        if !self.build.tails.is_empty() && rows.first().is_none_or(|first| first.run.is_empty()) {
            self.unknown(None);
        }
        for run in self.build.spared_rows(&rows) {
            rows.push(self.spared_row(run));
        }
        Body::Values(rows.into_bump_slice())
    }

    /// The row whose brackets hold `run`, read by itself. The grammar has taken the whole statement already.
    fn spared_row(&mut self, run: Run) -> Row<'a> {
        const HEAD: &str = "VALUES(";
        let (tokens, build) = (self.tokens, self.build);
        if literals::is_plain_list(tokens, run.start - 1) {
            return Row { values: build.list(literals::list(build, run.clone())), run };
        }
        let span = tokens.span(run.start..run.end + 1);
        let tree = pg_query::parse(&[HEAD, tokens.masked.get(span.start..span.end).unwrap_or("")].concat(), 0);
        let mut values = build.empty();
        self.shift = span.start - HEAD.len();
        match tree.as_ref().ok().and_then(|tree| tree.protobuf.stmts.first()?.stmt.as_ref()?.node.as_ref()) {
            Some(NodeEnum::SelectStmt(select)) => {
                each!(List in select.values_lists).for_each(|list| list.lower(self, &mut values))
            }
            other => self.unknown(other),
        }
        self.shift = 0;
        build.row(values, run)
    }

    pub fn with(&mut self, with: Option<&pg::WithClause>, query: Query<'a>) -> Query<'a> {
        let Some(pg::WithClause { ctes, recursive, location: _ }) = with else { return query };
        let build = self.build;
        let ctes = each!(CommonTableExpr in ctes).map(|cte| {
            let pg::CommonTableExpr {
                ctename,
                aliascolnames,
                ctequery,
                location,
                search_clause,
                cycle_clause,
                ctematerialized: _,
                cterecursive: _,
                cterefcount: _,
                ctecolnames: _,
                ctecoltypes: _,
                ctecoltypmods: _,
                ctecolcollations: _,
            } = &**cte;
            // SEARCH and CYCLE hold only names and constants.
            let sequence = search_clause.iter().map(|search| &search.search_seq_column);
            let marks = cycle_clause.iter().flat_map(|cycle| [&cycle.cycle_mark_column, &cycle.cycle_path_column]);
            Cte {
                name: build.text(ctename),
                columns: self.names(aliascolnames),
                added: build.list(sequence.chain(marks).map(|name| build.text(name))),
                query: self.query(ctequery.as_deref()),
                run: cte_run(self.tokens, self.token(*location)),
            }
        });
        build.with_ctes(query, build.list(ctes), *recursive)
    }

    pub fn items(&mut self, targets: &[Node]) -> &'a [Item<'a>] {
        let mut items = self.build.empty();
        items.reserve_exact(targets.len());
        for target in each!(ResTarget in targets) {
            let alias = (!target.name.is_empty()).then(|| self.build.text(&target.name));
            items.extend(self.expr(&target.val).map(|value| Item { value, alias }));
        }
        items.into_bump_slice()
    }

    pub fn from(&mut self, nodes: &[Node]) -> &'a [FromItem<'a>] {
        let build = self.build;
        build.list(nodes.iter().map(|node| self.source(Some(node))))
    }

    pub fn source(&mut self, node: Option<&Node>) -> FromItem<'a> {
        let build = self.build;
        match node.and_then(|node| node.node.as_ref()) {
            Some(NodeEnum::RangeVar(table)) => FromItem::Table(build.one(self.table(table))),
            Some(NodeEnum::RangeSubselect(derived)) => {
                let pg::RangeSubselect { lateral, subquery, alias } = &**derived;
                let query = build.one(self.query(subquery.as_deref()));
                FromItem::Query { query, alias: self.alias(alias), lateral: *lateral }
            }
            Some(NodeEnum::JoinExpr(join)) => deeper(|| self.join(join)),
            Some(NodeEnum::RangeTableSample(sampled))
                if let Some(NodeEnum::RangeVar(table)) =
                    sampled.relation.as_ref().and_then(|node| node.node.as_ref()) =>
            {
                let pg::RangeTableSample { method, args, repeatable, location, relation: _ } = &**sampled;
                let call = Call::plain(self.name(method, *location), parts!(self; args, repeatable).into_bump_slice());
                let sample = build.list([build.expr(ExprKind::Call(build.one(call)), self.name_at(*location))]);
                FromItem::Table(build.one(NamedTable { sample, ..self.table(table) }))
            }
            Some(NodeEnum::RangeFunction(function)) => {
                let pg::RangeFunction { functions, alias, coldeflist: _, lateral: _, ordinality: _, is_rowsfrom: _ } =
                    function;
                // Each is a call, followed by its column definitions.
                let calls = each!(List in functions).flat_map(|pair| pair.items.first());
                let calls = build.list(calls.flat_map(|call| parts!(self; call)));
                let mut alias = self.alias(alias);
                if let Some(ExprKind::Call(call)) = calls.first().map(|call| call.kind) {
                    alias.name.get_or_insert(call.name.name);
                }
                FromItem::Function { calls, alias }
            }
            Some(NodeEnum::RangeTableFunc(table)) => {
                FromItem::Function { calls: parts!(self; table).into_bump_slice(), alias: self.alias(&table.alias) }
            }
            Some(NodeEnum::JsonTable(table)) => {
                FromItem::Function { calls: parts!(self; table).into_bump_slice(), alias: self.alias(&table.alias) }
            }
            other => {
                self.unknown(other);
                FromItem::Function { calls: &[], alias: Alias::default() }
            }
        }
    }

    fn join(&mut self, join: &pg::JoinExpr) -> FromItem<'a> {
        let pg::JoinExpr {
            is_natural,
            larg,
            rarg,
            using_clause,
            quals,
            alias,
            join_using_alias,
            jointype: _,
            rtindex: _,
        } = join;
        let build = self.build;
        let (left, right, on) = (self.source(larg.as_deref()), self.source(rarg.as_deref()), self.expr(quals));
        let runs = [build.run_of(&left), build.run_of(&right)];
        FromItem::Join(build.one(Join {
            run: build.cover(0..0, runs.into_iter().chain(on.as_ref().map(|on| on.run.clone()))),
            left,
            right,
            kind: match join.jointype() {
                JoinType::JoinLeft => JoinKind::Left,
                JoinType::JoinRight => JoinKind::Right,
                JoinType::JoinFull => JoinKind::Full,
                _ => JoinKind::Inner,
            },
            on,
            using: self.names(using_clause),
            using_alias: self.alias(join_using_alias).name,
            natural: *is_natural,
            alias: self.alias(alias),
        }))
    }

    pub fn table(&self, table: &pg::RangeVar) -> NamedTable<'a> {
        let mut lowered = self.build.table(self.name_of(table), self.alias(&table.alias));
        let tokens = self.tokens;
        if !table.inh {
            lowered.only = true;
            lowered.run.start =
                tokens.before(lowered.run.start).take(2).find(|at| tokens.is(*at, "only")).unwrap_or(lowered.run.start);
        }
        lowered
    }

    fn alias(&self, alias: &Option<pg::Alias>) -> Alias<'a> {
        alias.as_ref().map_or_else(Alias::default, |alias| Alias {
            name: Some(self.build.text(&alias.aliasname)),
            columns: self.names(&alias.colnames),
        })
    }
}
