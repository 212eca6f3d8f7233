//! Lowers sqlparser's queries. It also parses other dialects' syntax, and whatever of that is present blocks.

use sqlparser::ast::{
    self, FunctionArg, GroupByExpr, Ident, JoinConstraint, JoinOperator, LimitClause, NamedWindowExpr, ObjectName,
    OrderByKind, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, TableAlias,
    TableFactor, TableWithJoins,
};

use super::{
    Reader,
    feed::{run_of, tables::check_alias_holds},
};
use crate::{
    Finding, Rule,
    finding::Stop,
    parse::{
        clauses::cte_run,
        tree::{
            Alias, Body, Call, Cte, Expr, ExprKind, FromItem, Item, Join, JoinKind, Name, NamedTable, Query, Select,
            SelectForm,
        },
    },
    text::{Kind, deeper},
};

/// The columns of SQLite's `json_each` and `json_tree`.
const JSON_COLUMNS: &[&str] = &["key", "value", "type", "atom", "id", "parent", "fullkey", "path"];

pub(super) fn foreign(what: &str) -> Stop {
    Finding::new(Rule::UnknownSyntax, &format!("{what} of another dialect"), None).into()
}

impl<'a> Reader<'a> {
    fn ident(&self, ident: &Ident) -> Result<&'a str, Stop> {
        let is_reserved = ident.value.is_empty() && ident.quote_style.is_none();
        if is_reserved {
            Err(self.tokens.unexpected(run_of(ident.span).start))
        } else {
            Ok(self.build.text(&ident.value))
        }
    }

    pub fn dotted<'i>(&self, mut parts: impl DoubleEndedIterator<Item = &'i Ident>) -> Result<Name<'a>, Stop> {
        let last = parts.next_back().ok_or_else(|| foreign("a name"))?;
        let (qualifier, schema) = (parts.next_back(), parts.next_back());
        let run = run_of(parts.next().or(schema).or(qualifier).unwrap_or(last).span).start..run_of(last.span).end;
        let text = |part: &Ident| self.build.text(&part.value);
        Ok(Name { schema: schema.map(text), qualifier: qualifier.map(text), name: self.ident(last)?, run })
    }

    pub fn object_name(&self, name: &ObjectName) -> Result<Name<'a>, Stop> {
        if name.0.iter().any(|part| part.as_ident().is_none()) {
            return Err(foreign("a name"));
        }
        self.dotted(name.0.iter().filter_map(|part| part.as_ident()))
    }

    pub fn star_of(&self, table: &ObjectName) -> Result<Expr<'a>, Stop> {
        let table = self.object_name(table)?;
        let run = table.run.start..table.run.end + 2;
        let name = Name { schema: table.qualifier, qualifier: Some(table.name), name: "", run: run.clone() };
        Ok(Expr { kind: ExprKind::Star(self.build.one(name)), run })
    }

    fn alias(&self, alias: Option<&TableAlias>) -> Result<Alias<'a>, Stop> {
        let Some(TableAlias { name, columns, .. }) = alias else { return Ok(Alias::default()) };
        let run = run_of(name.span);
        check_alias_holds(self.tokens, if run.is_empty() { self.tokens.list.len() } else { run.start })?;
        let columns = self.build.list(columns.iter().map(|column| self.build.text(&column.name.value)));
        Ok(Alias { name: Some(self.ident(name)?), columns })
    }

    pub fn query(&mut self, query: &ast::Query) -> Result<Query<'a>, Stop> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        if !locks.is_empty()
            || for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !pipe_operators.is_empty()
        {
            return Err(foreign("a clause"));
        }
        let (tokens, build) = (self.tokens, self.build);
        let ctes = with.as_ref().map_or(Ok(&[][..]), |with| self.ctes(&with.cte_tables))?;
        let body = build.query(deeper(|| self.body(body))?);
        let mut order = build.empty();
        match order_by {
            None => {}
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => {
                self.sort_keys(keys, &mut order)?
            }
            Some(_) => return Err(foreign("an ORDER BY")),
        }
        let paging = match limit_clause {
            None => [None, None],
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => [Some(offset), Some(limit)],
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                [limit.as_ref(), offset.as_ref().map(|offset| &offset.value)]
            }
            Some(_) => return Err(foreign("a LIMIT")),
        };
        if fetch.is_some() && !self.is_mysql() {
            return Err(tokens.unexpected(tokens.statement().find(|at| tokens.is(*at, "fetch")).unwrap_or(0)));
        }
        let paging =
            self.exprs(paging.into_iter().flatten().chain(fetch.iter().filter_map(|fetch| fetch.quantity.as_ref())))?;
        let query = build.with_clauses(body, order.into_bump_slice(), paging.into_bump_slice());
        Ok(build.with_ctes(query, ctes, with.as_ref().is_some_and(|with| with.recursive)))
    }

    pub fn ctes(&mut self, ctes: &[ast::Cte]) -> Result<&'a [Cte<'a>], Stop> {
        let build = self.build;
        build.try_list(ctes.iter().map(|ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ }| {
            if from.is_some() {
                return Err(foreign("a CTE"));
            }
            Ok(Cte {
                name: self.ident(&alias.name)?,
                columns: self.alias(Some(alias))?.columns,
                added: &[],
                query: deeper(|| self.query(query))?,
                run: cte_run(self.tokens, run_of(alias.name.span).start),
            })
        }))
    }

    fn body(&mut self, mut body: &SetExpr) -> Result<Body<'a>, Stop> {
        let build = self.build;
        Ok(match body {
            SetExpr::Select(select) => self.select(select)?,
            SetExpr::Query(query) => Body::Nested(build.one(self.query(query)?)),
            SetExpr::Values(values) => {
                let mut rows = build.empty();
                for row in &values.rows {
                    let inside = self.tokens.inside(run_of(row.opening_token.0.span).start);
                    rows.push(build.row(self.exprs(&row.content)?, inside));
                }
                for run in build.spared_rows(&rows) {
                    rows.push(self.read_row(run)?);
                }
                Body::Values(rows.into_bump_slice())
            }
            SetExpr::SetOperation { .. } => {
                let (mut branches, mut compares_rows) = (Vec::new(), false);
                while let SetExpr::SetOperation { left, right, op, set_quantifier } = body {
                    compares_rows |= (op, set_quantifier) != (&SetOperator::Union, &SetQuantifier::All);
                    branches.push(&**right);
                    body = left;
                }
                let branches = [body].into_iter().chain(branches.into_iter().rev());
                let branches = build
                    .try_list(branches.map(|branch| deeper(|| self.body(branch)).map(|body| build.query(body))))?;
                Body::SetOperation { branches, compares_rows }
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) | SetExpr::Table(_) => {
                return Err(foreign("a query"));
            }
        })
    }

    fn select(&mut self, select: &ast::Select) -> Result<Body<'a>, Stop> {
        let ast::Select {
            select_token,
            distinct,
            projection,
            from,
            selection,
            group_by,
            having,
            named_window,
            top,
            exclude,
            into,
            lateral_views,
            prewhere,
            connect_by,
            cluster_by,
            distribute_by,
            sort_by,
            qualify,
            value_table_mode,
            flavor,
            optimizer_hints: _,
            select_modifiers: _,
            top_before_distinct: _,
            window_before_qualify: _,
        } = select;
        let has_foreign_clause = top.is_some()
            || exclude.is_some()
            || into.is_some()
            || prewhere.is_some()
            || qualify.is_some()
            || value_table_mode.is_some()
            || *flavor != ast::SelectFlavor::Standard
            || matches!(distinct, Some(ast::Distinct::On(_)))
            || lateral_views.len() + connect_by.len() + cluster_by.len() + distribute_by.len() + sort_by.len() > 0;
        let (GroupByExpr::Expressions(groups, modifiers), false) = (group_by, has_foreign_clause) else {
            return Err(foreign("a clause"));
        };
        if !modifiers.is_empty() {
            return Err(foreign("a GROUP BY"));
        }
        let (tokens, run, from) = (self.tokens, run_of(select_token.0.span), self.from(from)?);
        let form = match from {
            _ if tokens.is(run.start, "select") => SelectForm::Written,
            // The feed put this SELECT around a query that sqlparser would not see.
            [FromItem::Query { query, .. }] => return Ok(Body::Nested(query)),
            _ if tokens.is(run.start, "table") => SelectForm::Table,
            _ => SelectForm::BareName,
        };
        let mut windows = self.build.empty();
        for window in named_window {
            if let NamedWindowExpr::WindowSpec(spec) = &window.1 {
                self.window(spec, &mut windows)?;
            }
        }
        let select = Select {
            form,
            distinct: matches!(distinct, Some(ast::Distinct::Distinct)),
            distinct_on: &[],
            items: self.items(projection)?,
            from,
            filter: selection.as_ref().map(|filter| self.expr(filter)).transpose()?,
            groups: self.exprs(groups)?.into_bump_slice(),
            having: having.as_ref().map(|having| self.expr(having)).transpose()?,
            windows: windows.into_bump_slice(),
            run,
        };
        Ok(self.build.select(select))
    }

    pub fn items(&mut self, items: &[SelectItem]) -> Result<&'a [Item<'a>], Stop> {
        let build = self.build;
        build.try_list(items.iter().map(|item| {
            let (value, alias) = match item {
                SelectItem::UnnamedExpr(value) => (self.expr(value)?, None),
                SelectItem::ExprWithAlias { expr, alias } => (self.expr(expr)?, Some(self.ident(alias)?)),
                SelectItem::Wildcard(options) => {
                    let run = run_of(options.wildcard_token.0.span);
                    (Expr { kind: ExprKind::Star(build.one(Name::bare("", run.clone()))), run }, None)
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                    (self.star_of(table)?, None)
                }
                SelectItem::QualifiedWildcard(..) | SelectItem::ExprWithAliases { .. } => {
                    return Err(foreign("a select list"));
                }
            };
            Ok(Item { value, alias })
        }))
    }

    pub fn from(&mut self, entries: &[TableWithJoins]) -> Result<&'a [FromItem<'a>], Stop> {
        let mut items = self.build.empty();
        for TableWithJoins { relation, joins } in entries {
            let mut left = self.source(relation)?;
            // In SQLite a comma is a join like any other: `a, b RIGHT JOIN c` is `(a, b) RIGHT JOIN c`.
            if !self.is_mysql() && !joins.is_empty() {
                let earlier = items.drain(..).chain([left]).reduce(|left, right| self.join(plain_join(left, right)));
                left = earlier.unwrap_or(left);
            }
            items.push(self.joined(left, joins)?);
        }
        Ok(items.into_bump_slice())
    }

    fn joined(&mut self, mut left: FromItem<'a>, joins: &[ast::Join]) -> Result<FromItem<'a>, Stop> {
        use JoinOperator as J;
        for ast::Join { relation, join_operator, global: _ } in joins {
            let (constraint, kind) = match join_operator {
                J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (on, JoinKind::Inner),
                J::Left(on) | J::LeftOuter(on) => (on, JoinKind::Left),
                J::Right(on) | J::RightOuter(on) => (on, JoinKind::Right),
                J::FullOuter(on) => (on, JoinKind::Full),
                _ => return Err(foreign("a join")),
            };
            let mut join = Join { kind, ..plain_join(left, self.source(relation)?) };
            match constraint {
                JoinConstraint::On(on) => join.on = Some(self.expr(on)?),
                JoinConstraint::Using(columns) => {
                    join.using = self
                        .build
                        .try_list(columns.iter().map(|column| self.object_name(column).map(|name| name.name)))?;
                }
                JoinConstraint::Natural => join.natural = true,
                JoinConstraint::None => {}
                JoinConstraint::UsingAlias(..) => return Err(foreign("a join")),
            }
            left = self.join(join);
        }
        Ok(left)
    }

    fn join(&self, join: Join<'a>) -> FromItem<'a> {
        let sides = [self.build.run_of(&join.left), self.build.run_of(&join.right)];
        let run = self.build.cover(0..0, sides.into_iter().chain(join.on.as_ref().map(|on| on.run.clone())));
        FromItem::Join(self.build.one(Join { run, ..join }))
    }

    fn source(&mut self, factor: &TableFactor) -> Result<FromItem<'a>, Stop> {
        Ok(match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: false,
                json_path: None,
                sample: None,
                inheritance: None,
                partitions: _,
                index_directives: _,
            } if with_hints.is_empty() && name.0.len() <= 2 => {
                let args = args.as_ref().map(|args| &*args.args);
                self.named_item(self.object_name(name)?, args, self.alias(alias.as_ref())?)?
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => FromItem::Query {
                query: self.build.one(deeper(|| self.query(subquery))?),
                alias: self.alias(alias.as_ref())?,
                lateral: *lateral,
            },
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let TableWithJoins { relation, joins } = &**table_with_joins;
                let first = deeper(|| self.source(relation))?;
                match (deeper(|| self.joined(first, joins))?, alias) {
                    (FromItem::Join(join), Some(_)) => {
                        let alias = self.alias(alias.as_ref())?;
                        self.join(Join { alias, on: join.on.clone(), run: 0..0, ..*join })
                    }
                    (_, Some(alias)) => return Err(self.tokens.unexpected(run_of(alias.name.span).start)),
                    (item, None) => item,
                }
            }
            _ => return Err(foreign("a FROM clause")),
        })
    }

    /// A table, or a function that gives rows.
    fn named_item(
        &mut self,
        name: Name<'a>,
        args: Option<&[FunctionArg]>,
        mut alias: Alias<'a>,
    ) -> Result<FromItem<'a>, Stop> {
        let build = self.build;
        let mut arguments = build.empty();
        self.arguments(args.unwrap_or(&[]), &mut arguments)?;
        let mut calls = arguments.into_bump_slice();
        let call = |name: Name<'a>| {
            let run = name.run.clone();
            build.list([build.expr(ExprKind::Call(build.one(Call::plain(name, calls))), run)])
        };
        let lower = name.name.to_ascii_lowercase();
        let is_bare = name.qualifier.is_none() && self.tokens.kind(name.run.start) != Kind::Quoted;
        match (self.is_mysql(), lower.as_str(), args.is_some()) {
            (true, "dual", false) if is_bare => {}
            (true, _, true) => calls = call(name.clone()),
            (false, "pragma_optimize", _) | (false, "fsdir" | "zipfile" | "csv", true) => {
                calls = call(Name { qualifier: None, ..name.clone() });
            }
            (false, "json_each" | "json_tree" | "jsonb_each" | "jsonb_tree", true) => alias.columns = JSON_COLUMNS,
            (false, "generate_series", true) => alias.columns = &["value"],
            (false, pragma, is_call) if pragma.starts_with("pragma_") && (is_call || pragma.ends_with("_list")) => {
                // The table that it describes is subject to the access rules.
                if let Some(Expr { kind: ExprKind::Text(table), .. }) = calls.first()
                    && !matches!(pragma, "pragma_index_info" | "pragma_index_xinfo")
                {
                    self.statement.table(None, table, self.tokens.place(&name.run));
                }
            }
            (_, _, is_call) => {
                let table = NamedTable { arguments: is_call.then_some(calls), ..build.table(name, alias) };
                return Ok(FromItem::Table(build.one(table)));
            }
        }
        alias.name.get_or_insert(name.name);
        Ok(FromItem::Function { calls, alias })
    }
}

fn plain_join<'a>(left: FromItem<'a>, right: FromItem<'a>) -> Join<'a> {
    let alias = Alias::default();
    Join {
        left,
        right,
        kind: JoinKind::Inner,
        on: None,
        using: &[],
        using_alias: None,
        natural: false,
        alias,
        run: 0..0,
    }
}
