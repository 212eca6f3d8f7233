//! Reads qualified columns, and plain calls and comparisons, from their tokens. The parser is shown `$1` for each, and
//! so builds one node in place of three or more.
//!
//! After the tokens that are looked for here, the grammar takes a parameter only where it takes any operand. So a
//! statement that parses with the stand-ins has the same tree around them. One that does not is parsed as it was written.

use super::{expressions::comparison, plain_operands::operand};
use crate::{
    parse::{
        builder::Builder,
        tree::{Expr, ExprKind},
    },
    text::{Kind, Tokens},
};

/// What the parser is shown. All that it stands for is longer.
pub(super) const STAND_IN: &str = "$1";

/// No operator that binds more tightly than a comparison stands on either side of one between these words.
const BEFORE_CONDITION: &[&str] = &["where", "on", "and", "or", "having", "when"];
const AFTER_CONDITION: &[&str] =
    &["and", "or", "then", "join", "inner", "left", "where", "group", "order", "limit", "union", "returning"];

const BEFORE_OPERAND: &[&str] = &["select", "distinct", "then", "else"];

/// The scanner can join these to the next word even after a dot: `t.not LIKE 'a'` is a syntax error.
const JOINED_TO_NEXT: &[&str] = &["not", "nulls", "with", "without", "format"];

/// What can start after a token.
enum Next {
    Condition,
    Operand,
    Other,
}

/// What the keywords so far tell of the place.
#[derive(Default)]
struct Place {
    /// In FROM, `a.b` after a comma is most likely a table. Taking it for a column would cost a second parse.
    is_in_from: bool,
    /// `a BETWEEN 1 AND b = c` compares the whole BETWEEN with `c`.
    follows_between: bool,
}

impl Place {
    fn after(&mut self, tokens: &Tokens<'_>, at: usize) -> Next {
        match tokens.kind(at) {
            Kind::Word | Kind::Reserved => self.after_keyword(tokens, at),
            // pg_query takes a parameter for the field in `extract(day FROM a)`.
            Kind::Comma | Kind::Open if !self.is_in_from && !tokens.follows(at, &["extract"]) => Next::Operand,
            Kind::Operator if !tokens.is(at, "::") => Next::Operand,
            _ => Next::Other,
        }
    }

    fn after_keyword(&mut self, tokens: &Tokens<'_>, at: usize) -> Next {
        self.follows_between |= tokens.is(at, "between");
        if tokens.is_any(at, &["from", "select", "where", "by"]) {
            self.is_in_from = tokens.is(at, "from");
        }
        // In `WHERE"a"=1`, the stand-in would join the keyword.
        let is_apart = tokens.get(at).end < tokens.get(at + 1).start;
        // A `by` on its own can name a type, and pg_query reads `by $1` as a constant of that type.
        let starts_key = tokens.is(at, "by") && tokens.follows(at, &["order", "group", "partition"]);
        if !is_apart || self.follows_between && tokens.is(at, "and") {
            Next::Other
        } else if tokens.is_any(at, BEFORE_CONDITION) {
            Next::Condition
        } else if starts_key || tokens.is_any(at, BEFORE_OPERAND) {
            Next::Operand
        } else {
            Next::Other
        }
    }
}

/// Those from the token `start` on, in order.
pub(super) fn read<'a>(build: Builder<'a>, start: usize) -> &'a [Expr<'a>] {
    let (tokens, mut found) = (build.tokens, build.empty());
    if !tokens.is_any(0, &["select", "with", "update", "delete", "insert"]) || !build.tails.is_empty() {
        return &[];
    }
    let (mut at, mut place) = (start, Place::default());
    while at < tokens.list.len() {
        let plain = match place.after(tokens, at) {
            Next::Condition => condition(build, at + 1).or_else(|| column_or_call(build, at + 1)),
            Next::Operand => column_or_call(build, at + 1),
            Next::Other => None,
        };
        at = plain.as_ref().map_or(at + 1, |plain| plain.run.end);
        found.extend(plain);
    }
    found.into_bump_slice()
}

/// `a = 1`, `t.a < u.b` and their like.
fn condition(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    let (tokens, left) = (build.tokens, operand(build, start)?);
    let sign = left.run.end;
    let comparison = comparison(if tokens.is(sign, "!=") { "<>" } else { tokens.word(sign) })?;
    let right = operand(build, sign + 1)?;
    let end = right.run.end;
    let is_whole =
        matches!(tokens.kind(end), Kind::Close | Kind::Semicolon | Kind::End) || tokens.is_any(end, AFTER_CONDITION);
    is_whole.then(|| Expr { kind: ExprKind::Compare(build.one([left, right]), comparison), run: start..end })
}

/// `t.a` or `f(a)`, unless what follows makes it a type, or the start of something longer. A bare name is left to the
/// parser, since it can stand for much else than a column.
fn column_or_call(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    let tokens = build.tokens;
    if !matches!(tokens.kind(start + 1), Kind::Dot | Kind::Open) {
        return None;
    }
    operand(build, start).filter(|Expr { run, .. }| {
        let goes_on = matches!(tokens.kind(run.end), Kind::Open | Kind::Dot | Kind::Text)
            || tokens.is_any(run.end, &["over", "filter", "within"]);
        let last = tokens.word(run.end - 1);
        run.len() > 1 && !goes_on && !JOINED_TO_NEXT.iter().any(|word| word.eq_ignore_ascii_case(last))
    })
}
