//! Reads a column, a literal, or a call of a function on those, straight from its tokens.

use crate::{
    parse::{
        builder::Builder,
        literals::literal,
        tree::{Call, Expr, ExprKind, Name},
    },
    text::{Kind, is_unreserved},
};

/// PostgreSQL cuts a longer name.
const LONGEST_NAME: usize = 63;

/// The operand that starts at a token. The caller sees to it that what follows is no part of it.
pub(super) fn operand(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    if build.tokens.kind(start + 1) == Kind::Open { call(build, start) } else { value(build, start) }
}

/// `a`, `t.a`, `*` or `t.*`.
pub(super) fn column_or_star(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    let (qualifier, last) = match build.tokens.kind(start + 1) {
        Kind::Dot => (Some(name(build, start)?), start + 2),
        _ => (None, start),
    };
    let (is_star, run) = (build.tokens.is(last, "*"), start..last + 1);
    let own = if is_star { "" } else { name(build, last)? };
    let name = build.one(Name { schema: None, qualifier, name: own, run: run.clone() });
    Some(Expr { kind: if is_star { ExprKind::Star(name) } else { ExprKind::Column(name) }, run })
}

fn value(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    column_or_star(build, start).or_else(|| literal(build, start)).filter(|value| match value.kind {
        // `0x1F`, `1_000` and `-0` take the parser's rules.
        ExprKind::Number(number) => !number.is_nan() && value.run.len() == 1,
        // A driver's `%%` means one sign.
        ExprKind::Text(text) => !text.contains("%%"),
        ExprKind::Star(_) => false,
        _ => true,
    })
}

/// `count(*)` or `f(a, 1)`. A keyword before a bracket may have a grammar of its own.
fn call(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    let (tokens, mut arguments) = (build.tokens, build.empty());
    let inside = tokens.inside(start + 1);
    if tokens.kind(start) != Kind::Name || tokens.word(start + 1) != "(" || tokens.word(inside.end) != ")" {
        return None;
    }
    let has_arguments = !(inside.is_empty() || inside.len() == 1 && tokens.is(inside.start, "*"));
    let mut before = start + 1;
    while has_arguments && before < inside.end {
        let argument = value(build, before + 1)?;
        before = argument.run.end;
        if before < inside.end && tokens.kind(before) != Kind::Comma {
            return None;
        }
        arguments.push(argument);
    }
    let call = Call::plain(Name::bare(name(build, start)?, start..start + 1), arguments.into_bump_slice());
    Some(Expr { kind: ExprKind::Call(build.one(call)), run: start..inside.end + 1 })
}

/// A name as PostgreSQL folds it.
pub(super) fn name(build: Builder<'_>, at: usize) -> Option<&str> {
    let word = build.tokens.word(at);
    if word.len() > LONGEST_NAME || !word.is_ascii() {
        return None;
    }
    let folded = || {
        let copy = build.arena.alloc_str(word);
        copy.make_ascii_lowercase();
        &*copy
    };
    match build.tokens.kind(at) {
        Kind::Name => Some(folded()),
        Kind::Word => is_unreserved(word).then(folded),
        // A driver's `%%` means one sign.
        Kind::Quoted => word.strip_prefix('"')?.strip_suffix('"').filter(|inner| !inner.contains(['"', '%'])),
        _ => None,
    }
}
