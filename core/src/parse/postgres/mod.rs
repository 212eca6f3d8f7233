//! Lowers the tree of PostgreSQL's own grammar.

mod alter;
mod changes;
mod ddl;
mod expressions;
mod lower;
mod offsets;
mod plain_exprs;
mod plain_items;
mod plain_operands;
mod queries;
mod statements;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use self::{lower::Lowering, plain_exprs::STAND_IN, plain_items::PlainItems};
use super::{Statement, builder::Builder, tree::Expr};
use crate::{
    Finding, Rule, Span,
    finding::Stop,
    text::{Kind, Run, Tokens},
};

pub(super) fn statement(build: Builder<'_>) -> Result<Statement<'_>, Stop> {
    let plain_items = plain_items::read(build);
    let plain_exprs = plain_exprs::read(build, plain_items.as_ref().map_or(0, |items| items.run.end));
    match parse(build, plain_items.clone(), plain_exprs) {
        Err(_) if !plain_exprs.is_empty() => parse(build, plain_items, &[]),
        parsed => parsed,
    }
}

/// Parses all but the parts that have been read from the tokens.
fn parse<'a>(
    build: Builder<'a>,
    plain_items: Option<PlainItems<'a>>,
    plain_exprs: &'a [Expr<'a>],
) -> Result<Statement<'a>, Stop> {
    let tokens = build.tokens;
    let blanked = plain_items.iter().map(|items| &items.run).chain(build.tails.iter().map(|tail| &tail.run));
    let replaced = blanked.map(|run| (run, "")).chain(plain_exprs.iter().map(|plain| (&plain.run, STAND_IN)));
    let text = offsets::defuse(tokens, with_replaced(tokens, replaced).into())?;
    if tokens.statement().any(|at| tokens.kind(at) == Kind::Semicolon) {
        check_single(tokens, &text)?;
    }
    let tree = pg_query::parse(&text, 0).map_err(|error| syntax::parse_error(&error, tokens, &text))?;
    let [statement] = &*tree.protobuf.stmts else { return Err(Finding::new(Rule::SeveralStatements, "", None).into()) };
    let mut lowering = Lowering { tokens, build, statement: Statement::default(), shift: 0, plain_items, plain_exprs };
    lowering.top_level(statement.stmt.as_deref());
    Ok(lowering.statement)
}

/// The text with something else in the place of some runs, which are in order. Spaces keep every offset as it was.
fn with_replaced<'r>(tokens: &Tokens<'_>, replaced: impl Iterator<Item = (&'r Run, &'r str)>) -> String {
    let (whole, mut text) = (&*tokens.masked, String::with_capacity(tokens.masked.len()));
    for (run, shown) in replaced {
        let span = tokens.span(run.clone());
        text.extend([whole.get(text.len()..span.start).unwrap_or(""), shown]);
        text.extend(std::iter::repeat_n(' ', span.end.saturating_sub(text.len())));
    }
    text.push_str(whole.get(text.len()..).unwrap_or(""));
    text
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
