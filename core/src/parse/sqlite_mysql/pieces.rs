//! Has sqlparser read one run of tokens as one part of the grammar.

use sqlparser::{
    parser::{Parser, ParserError},
    tokenizer::Token,
};

use super::{Reader, feed::Feed, grammar::Grammar};
use crate::{
    Finding, Rule,
    finding::Stop,
    parse::{
        Effect, Purpose, literals,
        tree::{Alias, Cte, Expr, ExprKind, FromItem, Item, Query},
    },
    text::{MAX_DEPTH, Run},
};

impl<'a> Reader<'a> {
    /// `feed` gives the tokens that start at `start`, and `parse` must take them all.
    fn piece<T>(
        &mut self,
        start: usize,
        feed: impl Fn(&mut Feed<'_, 'a>) -> Result<(), Stop>,
        parse: impl Fn(&mut Parser<'_>) -> Result<T, ParserError>,
    ) -> Result<T, Stop> {
        let (tokens, is_mysql) = (self.tokens, self.is_mysql());
        let mut attempt = |nests_joins| {
            let mut fed = Feed::new(self.build, &mut self.statement, start);
            feed(&mut fed)?;
            let (fed, end) = fed.finish();
            let grammar = Grammar { is_mysql, nests_joins };
            let mut parser = Parser::new(&grammar).with_recursion_limit(2 * MAX_DEPTH).with_tokens_with_locations(fed);
            let at_column =
                |column: Option<usize>| tokens.unexpected(column.and_then(|at| at.checked_sub(1)).unwrap_or(end));
            match parse(&mut parser) {
                Ok(parsed) if parser.peek_token_ref().token == Token::EOF => Ok(parsed),
                Ok(_) => Err(at_column(usize::try_from(parser.peek_token_ref().span.start.column).ok())),
                Err(ParserError::RecursionLimitExceeded) => {
                    Err(Finding::new(Rule::NestedTooDeeply, &MAX_DEPTH.to_string(), None).into())
                }
                Err(error) => {
                    Err(at_column(error.to_string().rsplit_once(", Column: ").and_then(|(_, at)| at.parse().ok())))
                }
            }
        };
        let is_join_condition = |finding: &Finding| {
            finding.span.is_some_and(|span| tokens.is_any(tokens.at_offset(span.start), &["on", "using"]))
        };
        match attempt(false) {
            Err(finding) if is_mysql && is_join_condition(&finding) => attempt(true),
            outcome => outcome,
        }
    }

    pub fn read_query(&mut self, run: Run) -> Result<Query<'a>, Stop> {
        let parsed = self.piece(run.start, |feed| feed.required(run.clone()), |parser| parser.parse_query())?;
        self.query(&parsed)
    }

    pub fn add_query(&mut self, run: Run, purpose: Purpose) -> Result<(), Stop> {
        let query = self.read_query(run)?;
        self.statement.effects.push(Effect::Query(self.build.one(query), purpose));
        Ok(())
    }

    pub fn read_expr(&mut self, run: Run) -> Result<Expr<'a>, Stop> {
        if let Some(literal) = literals::literal(self.build, run.start).filter(|literal| literal.run == run) {
            return Ok(literal);
        }
        let parsed = self.piece(run.start, |feed| feed.required(run.clone()), |parser| parser.parse_expr())?;
        Ok(Expr { run, ..self.expr(&parsed)? })
    }

    /// A value to write, which can be DEFAULT.
    pub fn read_value(&mut self, run: Run) -> Result<Expr<'a>, Stop> {
        let is_default = run.len() == 1 && self.tokens.is(run.start, "default") && self.is_mysql();
        if is_default { Ok(Expr { kind: ExprKind::Default, run }) } else { self.read_expr(run) }
    }

    pub fn read_items(&mut self, run: Run) -> Result<&'a [Item<'a>], Stop> {
        let parsed = self.piece(run.start, |feed| feed.required(run.clone()), |parser| parser.parse_projection())?;
        self.items(&parsed)
    }

    pub fn read_sort_keys(&mut self, run: Run) -> Result<&'a [Expr<'a>], Stop> {
        let parse = |parser: &mut Parser<'_>| parser.parse_comma_separated(|parser| parser.parse_order_by_expr());
        let parsed = self.piece(run.start, |feed| feed.required(run.clone()), parse)?;
        let mut keys = self.build.empty();
        self.sort_keys(&parsed, &mut keys)?;
        Ok(keys.into_bump_slice())
    }

    pub fn read_tables(&mut self, run: Run) -> Result<&'a [FromItem<'a>], Stop> {
        let feed = |feed: &mut Feed<'_, 'a>| {
            feed.note_tables(run.clone());
            feed.required(run.clone())
        };
        let parsed = self
            .piece(run.start, feed, |parser| parser.parse_comma_separated(|parser| parser.parse_table_and_joins()))?;
        self.from(&parsed)
    }

    pub fn read_ctes(&mut self, run: Run) -> Result<&'a [Cte<'a>], Stop> {
        let parse = |parser: &mut Parser<'_>| parser.parse_comma_separated(|parser| parser.parse_cte());
        let parsed = self.piece(run.start, |feed| feed.required(run.clone()), parse)?;
        self.ctes(&parsed)
    }

    /// Notes the expressions that DDL defines over the table whose name is in `table`. Each is read as if in brackets.
    pub fn definition(&mut self, table: Option<Run>, exprs: &[Run]) -> Result<(), Stop> {
        let build = self.build;
        let name = table.map(|table| self.dotted_name(table.start, 2)).transpose()?;
        let from = build.list(name.map(|name| FromItem::Table(build.one(build.table(name, Alias::default())))));
        let exprs = build.try_list(exprs.iter().map(|run| {
            let parsed = self.piece(run.start, |feed| feed.bracketed(run.clone()), |parser| parser.parse_expr())?;
            self.expr(&parsed)
        }))?;
        let query = build.definition(from, exprs.iter().cloned());
        self.statement.effects.push(Effect::Query(build.one(query), Purpose::Defines));
        Ok(())
    }
}
