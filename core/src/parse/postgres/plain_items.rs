//! Reads a statement's first select list from its tokens, if that holds only columns and stars. The parser's tree takes
//! a microsecond for each, and PostgreSQL's grammar allows a SELECT with no list.

use crate::{
    parse::{
        builder::Builder,
        tree::{Expr, ExprKind, Item, Name},
    },
    text::{Kind, Run, postgres::is_bare_name},
};

/// PostgreSQL cuts a longer name.
const LONGEST_NAME: usize = 63;

pub(super) struct PlainItems<'a> {
    pub items: &'a [Item<'a>],
    /// From the token after SELECT up to FROM.
    pub run: Run,
}

pub(super) fn read(build: Builder<'_>) -> Option<PlainItems<'_>> {
    let (tokens, mut items) = (build.tokens, build.empty());
    let mut end = tokens.is(0, "select").then_some(0)?;
    while items.is_empty() || tokens.kind(end) == Kind::Comma {
        let value = column(build, end + 1)?;
        end = value.run.end;
        let alias = if tokens.is(end, "as") && matches!(value.kind, ExprKind::Column(_)) {
            end += 2;
            Some(name(build, end - 1)?)
        } else {
            None
        };
        items.push(Item { value, alias });
    }
    tokens.is(end, "from").then(|| PlainItems { items: items.into_bump_slice(), run: 1..end })
}

/// `a`, `t.a`, `*` or `t.*`.
fn column(build: Builder<'_>, start: usize) -> Option<Expr<'_>> {
    let (qualifier, last) = match build.tokens.kind(start + 1) {
        Kind::Dot => (Some(name(build, start)?), start + 2),
        _ => (None, start),
    };
    let (is_star, run) = (build.tokens.is(last, "*"), start..last + 1);
    let own = if is_star { "" } else { name(build, last)? };
    let name = build.one(Name { schema: None, qualifier, name: own, run: run.clone() });
    Some(Expr { kind: if is_star { ExprKind::Star(name) } else { ExprKind::Column(name) }, run })
}

/// A name as PostgreSQL folds it.
fn name(build: Builder<'_>, at: usize) -> Option<&str> {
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
        Kind::Word => Some(folded()).filter(|word| is_bare_name(word)),
        // A driver's `%%` means one sign.
        Kind::Quoted => word.strip_prefix('"')?.strip_suffix('"').filter(|inner| !inner.contains(['"', '%'])),
        _ => None,
    }
}
