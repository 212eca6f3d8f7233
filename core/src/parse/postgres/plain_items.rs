//! Reads a statement's first select list from its tokens, if that holds only plain operands and stars. The parser's
//! tree takes a microsecond for each, and PostgreSQL's grammar allows a SELECT with no list.

use super::plain_operands::{column_or_star, name, operand};
use crate::{
    parse::{
        builder::Builder,
        tree::{ExprKind, Item},
    },
    text::{Kind, Run},
};

#[derive(Clone)]
pub(super) struct PlainItems<'a> {
    pub items: &'a [Item<'a>],
    /// From the token after SELECT up to FROM.
    pub run: Run,
}

pub(super) fn read(build: Builder<'_>) -> Option<PlainItems<'_>> {
    let (tokens, mut items) = (build.tokens, build.empty());
    let mut end = tokens.is(0, "select").then_some(0)?;
    while items.is_empty() || tokens.kind(end) == Kind::Comma {
        let value = operand(build, end + 1).or_else(|| column_or_star(build, end + 1))?;
        end = value.run.end;
        let alias = if tokens.is(end, "as") && !matches!(value.kind, ExprKind::Star(_)) {
            end += 2;
            Some(name(build, end - 1)?)
        } else {
            None
        };
        items.push(Item { value, alias });
    }
    tokens.is(end, "from").then(|| PlainItems { items: items.into_bump_slice(), run: 1..end })
}
