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
    text::Kind,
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

/// Those from the token `start` on, in order.
pub(super) fn read<'a>(build: Builder<'a>, start: usize) -> &'a [Expr<'a>] {
    let (tokens, mut found) = (build.tokens, build.empty());
    if !tokens.is_any(0, &["select", "with", "update", "delete", "insert"]) || !build.tails.is_empty() {
        return &[];
    }
    let (mut at, mut may_list_tables, mut has_between) = (start, false, false);
    while at < tokens.list.len() {
        let before = tokens.get(at);
        let (starts_condition, starts_operand) = match before.kind {
            Kind::Word | Kind::Reserved => {
                has_between |= tokens.is(at, "between");
                may_list_tables =
                    tokens.is(at, "from") || may_list_tables && !tokens.is_any(at, &["select", "where", "by"]);
                // `a BETWEEN 1 AND b = c` compares the whole BETWEEN with `c`.
                let starts_condition = tokens.is_any(at, BEFORE_CONDITION) && !(has_between && tokens.is(at, "and"));
                // pg_query also takes a parameter after a type's name, which `by` can be.
                let starts_key = tokens.is(at, "by") && tokens.follows(at, &["order", "group", "partition"]);
                let starts_operand = starts_condition || starts_key || tokens.is_any(at, BEFORE_OPERAND);
                // In `WHERE"a"=1`, the stand-in would join the keyword.
                let is_apart = before.end < tokens.get(at + 1).start;
                (is_apart && starts_condition, is_apart && starts_operand)
            }
            // And it takes one for the field in `extract(day FROM a)`.
            Kind::Comma | Kind::Open => (false, !may_list_tables && !tokens.follows(at, &["extract"])),
            Kind::Operator => (false, !tokens.is(at, "::")),
            _ => (false, false),
        };
        let plain = starts_condition.then(|| condition(build, at + 1)).flatten();
        let plain = plain.or_else(|| starts_operand.then(|| column_or_call(build, at + 1)).flatten());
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
