//! Finds the long lists that are read an item at a time, and reads plain literals straight from the tokens. Both
//! parsers take hundreds of bytes for each one.

use std::borrow::Cow;

use super::{
    builder::Builder,
    tree::{Expr, ExprKind},
};
use crate::text::{Kind, Run, Tokens, unquote};

/// A shorter list goes to the parser whole.
const LONG: usize = 256;

/// A list after its first item: from the first comma to the end of the last item.
pub(super) struct Tail {
    pub first_item: usize,
    pub run: Run,
}

/// The tail of each long `IN (1, 2, …)` and `VALUES (1, 2), (3, 4), …` that holds only plain literals. The rows of an
/// INSERT can also hold short expressions.
pub(super) fn long_tails(tokens: &Tokens<'_>) -> Vec<Tail> {
    let mut tails: Vec<Tail> = Vec::new();
    let Some(last) = tokens.list.len().checked_sub(LONG) else { return tails };
    let inserted = inserted_values(tokens);
    for at in 0..last {
        // The list of `PARTITION OF … VALUES IN (…)` is no expression.
        let starts_list = tokens.is_any(at, &["in", "values"]) && !tokens.follows(at, &["values"]);
        let can_spare = |open: usize| {
            tokens.word(open) == "("
                && (is_plain_list(tokens, open) || inserted == Some(at) && is_short_row(tokens, open))
        };
        if !starts_list || tails.last().is_some_and(|tail| at < tail.run.end) || !can_spare(at + 1) {
            continue;
        }
        let tail = if tokens.is(at, "in") {
            Tail { first_item: at + 2, run: end_of(tokens, at + 2).unwrap_or(at)..tokens.inside(at + 1).end }
        } else {
            let mut end = tokens.after(at + 1);
            while tokens.kind(end) == Kind::Comma && can_spare(end + 1) {
                end = tokens.after(end + 1);
            }
            let is_whole = tokens.kind(end) != Kind::Comma;
            Tail { first_item: at + 1, run: if is_whole { tokens.after(at + 1)..end } else { 0..0 } }
        };
        if tail.run.len() > LONG {
            tails.push(tail);
        }
    }
    tails
}

/// The literals of a run in which commas stand between them.
pub(super) fn list<'a>(build: Builder<'a>, run: Run) -> impl Iterator<Item = Expr<'a>> {
    let mut at = run.start;
    std::iter::from_fn(move || {
        at += usize::from(build.tokens.kind(at) == Kind::Comma);
        let literal = if at < run.end { literal(build, at) } else { None }?;
        at = literal.run.end;
        Some(literal)
    })
}

/// The plain literal that starts at a token.
pub(super) fn literal<'a>(build: Builder<'a>, at: usize) -> Option<Expr<'a>> {
    let tokens = build.tokens;
    let end = end_of(tokens, at)?;
    let kind = match tokens.kind(end - 1) {
        Kind::Number => {
            let sign = if end > at + 1 { -1.0 } else { 1.0 };
            ExprKind::Number(sign * tokens.word(end - 1).parse().unwrap_or(f64::NAN))
        }
        Kind::Text => ExprKind::Text(match unquote(tokens.word(at)) {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => build.text(&text),
        }),
        Kind::Param => ExprKind::Param,
        _ if tokens.is(at, "null") => ExprKind::Null,
        _ => ExprKind::Bool(tokens.is(at, "true")),
    };
    Some(Expr { kind, run: at..end })
}

/// Where VALUES can only start an INSERT's rows. Elsewhere it can be a function, or a name.
fn inserted_values(tokens: &Tokens<'_>) -> Option<usize> {
    let start = tokens.statement().start;
    let into = tokens.find(start..start + 4, &["into"]).filter(|_| tokens.is_any(start, &["insert", "replace"]))?;
    let end = tokens.dotted(into + 1).end;
    let end = if tokens.is(end, "as") { end + 2 } else { end };
    let at = if tokens.kind(end) == Kind::Open { tokens.after(end) } else { end };
    tokens.is(at, "values").then_some(at)
}

fn is_short_row(tokens: &Tokens<'_>, open: usize) -> bool {
    let mut row = tokens.inside(open);
    (1..16 * LONG).contains(&row.len()) && !row.any(|at| tokens.is_any(at, &["values", "select", "table"]))
}

pub(super) fn is_plain_list(tokens: &Tokens<'_>, open: usize) -> bool {
    let mut at = open;
    while let Some(end) = end_of(tokens, at + 1) {
        if tokens.kind(end) != Kind::Comma {
            return tokens.word(end) == ")";
        }
        at = end;
    }
    false
}

fn end_of(tokens: &Tokens<'_>, at: usize) -> Option<usize> {
    match tokens.kind(at) {
        Kind::Number | Kind::Param => Some(at + 1),
        // PostgreSQL's `'a'`, a new line and `'b'` are one token.
        Kind::Text if tokens.word(at).starts_with('\'') && !tokens.word(at).contains(['\n', '\r']) => Some(at + 1),
        Kind::Operator if tokens.is(at, "-") && tokens.kind(at + 1) == Kind::Number => Some(at + 2),
        _ => tokens.is_any(at, &["null", "true", "false"]).then_some(at + 1),
    }
}
