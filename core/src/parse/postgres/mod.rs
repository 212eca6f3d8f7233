//! Lowers the tree of PostgreSQL's own grammar.

mod alter;
mod changes;
mod ddl;
mod expressions;
mod lower;
mod offsets;
mod plain_items;
mod queries;
mod statements;
mod syntax;

use std::borrow::Cow;

use self::lower::Lowering;
use super::{Statement, builder::Builder};
use crate::{
    Finding, Rule, Span,
    finding::Stop,
    text::{Kind, Tokens},
};

pub(super) fn statement(build: Builder<'_>) -> Result<Statement<'_>, Stop> {
    let tokens = build.tokens;
    let mut text = Cow::Borrowed(&*tokens.masked);
    let plain_items = plain_items::read(build);
    for spared in build.tails.iter().map(|tail| &tail.run).chain(plain_items.iter().map(|items| &items.run)) {
        let span = tokens.span(spared.clone());
        text.to_mut().replace_range(span.start..span.end, &" ".repeat(span.end - span.start));
    }
    let text = offsets::defuse(tokens, text)?;
    if tokens.statement().any(|at| tokens.kind(at) == Kind::Semicolon) {
        check_single(tokens, &text)?;
    }
    let tree = pg_query::parse(&text, 0).map_err(|error| syntax::parse_error(&error, tokens, &text))?;
    let [statement] = &*tree.protobuf.stmts else { return Err(Finding::new(Rule::SeveralStatements, "", None).into()) };
    let mut lowering = Lowering { tokens, build, statement: Statement::default(), shift: 0, plain_items };
    lowering.top_level(statement.stmt.as_deref());
    Ok(lowering.statement)
}

pub(super) fn check_grammar(tokens: &Tokens<'_>) -> Result<(), Stop> {
    tokens.check_depth()?;
    check_single(tokens, &offsets::defuse(tokens, Cow::Borrowed(&tokens.masked))?)
}

fn check_single(tokens: &Tokens<'_>, text: &str) -> Result<(), Stop> {
    let statements = pg_query::split_with_parser(text).map_err(|error| syntax::parse_error(&error, tokens, text))?;
    let Some(second) = statements.get(1) else { return Ok(()) };
    let start = second.trim_start().as_ptr().addr() - text.as_ptr().addr();
    Err(Finding::new(Rule::SeveralStatements, "", Some(Span::new(start, start + second.trim().len()))).into())
}
