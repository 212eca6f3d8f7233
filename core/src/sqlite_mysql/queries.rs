//! Lowers sqlparser's queries. It also parses other dialects' syntax, and whatever of that is present blocks.

use sqlparser::ast::{
    self, FunctionArg, GroupByExpr, Ident, JoinConstraint, JoinOperator, LimitClause, NamedWindowExpr, ObjectName,
    OrderByKind, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor, TableWithJoins,
};

use super::tables::check_alias_holds;
use crate::{
    Dialect, Finding, Rule,
    finding::Stop,
    sql::{
        tokens::Tokens,
        tree::{Alias, Body, Cte, Expr, Item, Join, Name, Query, Select, Source},
        walk::deeper,
    },
};

/// The columns of SQLite's `json_each` and `json_tree`.
const JSON_COLUMNS: &[&str] = &["key", "value", "type", "atom", "id", "parent", "fullkey", "path"];

#[derive(Clone, Copy)]
pub(super) struct Lowering<'l> {
    pub tokens: &'l Tokens<'l>,
}

pub(super) fn foreign(what: &str) -> Stop {
    Finding::new(Rule::UnknownSyntax, &format!("{what} of another dialect"), None).into()
}

pub(super) fn offset(ident: &Ident) -> usize {
    (ident.span.start.column as usize).wrapping_sub(1)
}

impl Lowering<'_> {
    pub fn name(self, ident: &Ident) -> Result<&str, Stop> {
        let is_reserved = ident.value.is_empty() && ident.quote_style.is_none();
        if is_reserved { Err(self.tokens.unexpected(self.tokens.at_offset(offset(ident)))) } else { Ok(&ident.value) }
    }

    /// The last part of a dotted name, and the one before it.
    pub fn dotted<'a>(self, mut parts: impl DoubleEndedIterator<Item = &'a Ident>) -> Result<Name<'a>, Stop> {
        let last = parts.next_back().ok_or_else(|| foreign("a name"))?;
        let qualifier = parts.next_back();
        let at = offset(parts.next().or(qualifier).unwrap_or(last));
        Ok(Name { qualifier: qualifier.map(|part| &*part.value), name: self.name(last)?, at })
    }

    pub fn object_name(self, name: &ObjectName) -> Result<Name<'_>, Stop> {
        if name.0.iter().any(|part| part.as_ident().is_none()) {
            return Err(foreign("a name"));
        }
        self.dotted(name.0.iter().filter_map(|part| part.as_ident()))
    }

    pub fn star_of(self, table: &ObjectName) -> Result<Expr<'_>, Stop> {
        let Name { qualifier, name, at } = self.object_name(table)?;
        Ok(Expr::Star { name: Name { qualifier: Some(name), name: "", at }, exact: qualifier.is_some() })
    }

    fn alias(self, alias: Option<&TableAlias>) -> Result<Alias<'_>, Stop> {
        let Some(TableAlias { name, columns, .. }) = alias else { return Ok(Alias::default()) };
        check_alias_holds(self.tokens, self.tokens.at_offset(offset(name)))?;
        Ok(Alias { name: Some(self.name(name)?), columns: columns.iter().map(|column| &*column.name.value).collect() })
    }

    pub fn query<'a>(self, query: &'a ast::Query) -> Result<Query<'a>, Stop> {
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
        let mut lowered = Query::from(deeper(|| self.body(body))?);
        for ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } in
            with.iter().flat_map(|with| &with.cte_tables)
        {
            if from.is_some() {
                return Err(foreign("a CTE"));
            }
            lowered.ctes.push(Cte {
                alias: self.alias(Some(alias))?,
                at: offset(&alias.name),
                query: deeper(|| self.query(query))?,
            });
        }
        lowered.recursive = with.as_ref().is_some_and(|with| with.recursive);
        match order_by {
            None => {}
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => {
                self.sort_keys(keys, &mut lowered.order)?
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
        if fetch.is_some() && self.tokens.dialect == Dialect::Sqlite {
            return Err(self
                .tokens
                .unexpected(self.tokens.statement().find(|at| self.tokens.is(*at, "fetch")).unwrap_or_default()));
        }
        lowered.paging =
            self.exprs(paging.into_iter().flatten().chain(fetch.iter().filter_map(|fetch| fetch.quantity.as_ref())))?;
        Ok(lowered)
    }

    fn body<'a>(self, mut body: &'a SetExpr) -> Result<Body<'a>, Stop> {
        Ok(match body {
            SetExpr::Select(select) => Body::Select(Box::new(self.select(select)?)),
            SetExpr::Query(query) => Body::Branches(vec![self.query(query)?]),
            SetExpr::Values(values) => Body::Values {
                rows: values.rows.len() as u64,
                values: self.exprs(values.rows.iter().flat_map(|row| &row.content))?,
            },
            SetExpr::SetOperation { .. } => {
                let mut branches = Vec::new();
                while let SetExpr::SetOperation { left, right, op: _, set_quantifier: _ } = body {
                    branches.push(deeper(|| self.body(right))?.into());
                    body = left;
                }
                branches.push(self.body(body)?.into());
                branches.reverse();
                Body::Branches(branches)
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) | SetExpr::Table(_) => {
                return Err(foreign("a query"));
            }
        })
    }

    fn select<'a>(self, select: &'a ast::Select) -> Result<Select<'a>, Stop> {
        let ast::Select {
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
            select_token: _,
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
        let mut others = self.exprs(groups.iter().chain(having))?;
        for window in named_window {
            if let NamedWindowExpr::WindowSpec(spec) = &window.1 {
                self.window(spec, &mut others)?;
            }
        }
        let mut items = Vec::with_capacity(projection.len());
        for item in projection {
            items.push(self.item(item)?);
        }
        let mut sources = Vec::with_capacity(from.len());
        for tables in from {
            sources.push(self.joined(tables)?);
        }
        let filter = selection.as_ref().map(|filter| self.expr(filter)).transpose()?;
        Ok(Select { from: sources, items, filter, others, distinct: distinct.is_some() })
    }

    fn item<'a>(self, item: &'a SelectItem) -> Result<Item<'a>, Stop> {
        let (value, alias) = match item {
            SelectItem::UnnamedExpr(value) => (self.expr(value)?, None),
            SelectItem::ExprWithAlias { expr, alias } => (self.expr(expr)?, Some(self.name(alias)?)),
            SelectItem::Wildcard(options) => {
                (Expr::star((options.wildcard_token.0.span.start.column as usize).wrapping_sub(1)), None)
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                (self.star_of(table)?, None)
            }
            SelectItem::QualifiedWildcard(..) | SelectItem::ExprWithAliases { .. } => {
                return Err(foreign("a select list"));
            }
        };
        Ok(Item { value, alias })
    }

    fn joined<'a>(self, TableWithJoins { relation, joins }: &'a TableWithJoins) -> Result<Source<'a>, Stop> {
        use JoinOperator as J;
        let mut left = self.source(relation)?;
        for ast::Join { relation, join_operator, global: _ } in joins {
            let (constraint, keeps) = match join_operator {
                J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (on, (false, false)),
                J::Left(on) | J::LeftOuter(on) => (on, (true, false)),
                J::Right(on) | J::RightOuter(on) => (on, (false, true)),
                J::FullOuter(on) => (on, (true, true)),
                _ => return Err(foreign("a join")),
            };
            let mut join = Join {
                left,
                right: self.source(relation)?,
                keeps,
                on: None,
                using: Vec::new(),
                natural: false,
                alias: Alias::default(),
            };
            match constraint {
                JoinConstraint::On(on) => join.on = Some(self.expr(on)?),
                JoinConstraint::Using(columns) => {
                    join.using =
                        columns.iter().map(|column| Ok(self.object_name(column)?.name)).collect::<Result<_, Stop>>()?;
                }
                JoinConstraint::Natural => join.natural = true,
                JoinConstraint::None => {}
                JoinConstraint::UsingAlias(..) => return Err(foreign("a join")),
            }
            left = Source::Join(Box::new(join));
        }
        Ok(left)
    }

    fn source<'a>(self, factor: &'a TableFactor) -> Result<Source<'a>, Stop> {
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
                let is_bare =
                    name.0.first().and_then(|part| part.as_ident()).is_some_and(|ident| ident.quote_style.is_none());
                self.named_source(
                    self.object_name(name)?,
                    is_bare,
                    args.as_ref().map(|args| &*args.args),
                    self.alias(alias.as_ref())?,
                )?
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => Source::Query {
                query: Box::new(deeper(|| self.query(subquery))?),
                alias: self.alias(alias.as_ref())?,
                lateral: *lateral,
            },
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut source = deeper(|| self.joined(table_with_joins))?;
                if let (Source::Join(join), Some(_)) = (&mut source, alias) {
                    join.alias = self.alias(alias.as_ref())?;
                }
                source
            }
            _ => return Err(foreign("a FROM clause")),
        })
    }

    fn named_source<'a>(
        self,
        name: Name<'a>,
        is_bare: bool,
        args: Option<&'a [FunctionArg]>,
        mut alias: Alias<'a>,
    ) -> Result<Source<'a>, Stop> {
        let is_mysql = self.tokens.dialect == Dialect::Mysql;
        let mut calls = Vec::new();
        self.arguments(args.unwrap_or_default(), &mut calls)?;
        let starts =
            |prefix: &str| name.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        let is = |word: &str| name.name.eq_ignore_ascii_case(word);
        let is_json = || ["json_each", "json_tree", "jsonb_each", "jsonb_tree"].into_iter().any(is);
        match (is_mysql, args) {
            (true, None) if is_bare && is("dual") && name.qualifier.is_none() => {}
            (true, Some(_)) => calls = vec![Expr::Call(name, calls)],
            (false, _) if is("pragma_optimize") || args.is_some() && (is("fsdir") || is("zipfile") || is("csv")) => {
                calls = vec![Expr::Call(Name { qualifier: None, ..name }, calls)];
            }
            (false, Some(_)) if is_json() => alias.columns.extend(JSON_COLUMNS),
            (false, Some(_)) if is("generate_series") => alias.columns.push("value"),
            (false, _) if starts("pragma_") && (args.is_some() || name.name.ends_with("_list")) => {
                // The table that it describes is subject to the access rules.
                if let Some(Expr::Text(table)) =
                    calls.first().filter(|_| !starts("pragma_index_info") && !starts("pragma_index_xinfo"))
                {
                    let described = Select {
                        from: vec![Source::table(Name { qualifier: None, name: table, at: name.at })],
                        ..Select::default()
                    };
                    calls.push(Expr::Subquery(Box::new(Body::Select(Box::new(described)).into())));
                }
            }
            // SQLite's other table-valued functions are virtual tables, whose arguments search every column.
            (false, Some(_)) => {
                alias.columns.push("");
                return Ok(Source::Table { name, alias, only: false, sample: calls });
            }
            (_, None) => return Ok(Source::Table { name, alias, only: false, sample: Vec::new() }),
        }
        alias.name.get_or_insert(name.name);
        Ok(Source::Function { calls, alias })
    }
}
