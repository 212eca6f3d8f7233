//! Proves from the tokens alone that a statement is a plain read, so that the common case needs no tree.
//!
//! It answers only "plain read" or "ask the tree", and the grammar still checks the text.

use crate::{
    rules::{Rules, functions::Call},
    sql::{
        paging::starts_lock,
        tokens::{Kind, Tokens},
    },
};

/// PostgreSQL cuts longer names short.
const LONGEST_NAME: usize = 63;

pub(super) fn is_plain_read(tokens: &Tokens<'_>, rules: &Rules) -> bool {
    let statement = tokens.statement();
    let starts_query = tokens.is_any(statement.start, &["select", "with", "values", "table"]);
    (starts_query || tokens.kind(statement.start) == Kind::Open)
        && statement.filter(|at| tokens.is_name(*at)).all(|at| is_harmless(tokens, at, rules))
}

fn is_harmless(tokens: &Tokens<'_>, at: usize, rules: &Rules) -> bool {
    let kind = tokens.kind(at);
    let is_keyword = matches!(kind, Kind::Word | Kind::Reserved);
    if is_keyword && (tokens.is_any(at, &["into", "insert", "update", "delete", "merge"]) || starts_lock(tokens, at)) {
        return false;
    }
    let (after_dot, before_bracket) =
        (tokens.kind(at.wrapping_sub(1)) == Kind::Dot, tokens.kind(at + 1) == Kind::Open && tokens.word(at + 1) == "(");
    if is_keyword && !before_bracket {
        return true;
    }
    let written = tokens.word(at);
    let name = if kind == Kind::Quoted {
        written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'))
    } else {
        Some(written)
    };
    // What is left has Unicode escapes or doubled quotes.
    let Some(name) = name.filter(|name| name.len() <= LONGEST_NAME && (kind != Kind::Quoted || !name.contains('"')))
    else {
        return false;
    };
    if rules.access.may_hold_credentials(name) {
        return false;
    }
    if !after_dot && !before_bracket {
        return true;
    }
    let mut buffer = [0; LONGEST_NAME];
    let Some(name) = (if kind == Kind::Quoted { Some(name) } else { fold(name, &mut buffer) }) else { return false };
    let functions = &rules.functions;
    match (after_dot, before_bracket) {
        (true, true) => {
            let is_catalog = tokens.word(at.wrapping_sub(2)).eq_ignore_ascii_case("pg_catalog");
            is_catalog && functions.judge(Call { schema: Some("pg_catalog"), name }).is_none()
        }
        (true, false) => tokens.is_name(at.wrapping_sub(2)) && !functions.hides_behind_dot(name, false),
        (false, _) if kind == Kind::Reserved && !functions.is_listed(name) => true,
        (false, _) => functions.judge(Call::bare(name)).is_none() || cannot_be_call(tokens, at),
    }
}

fn fold<'b>(name: &str, buffer: &'b mut [u8; LONGEST_NAME]) -> Option<&'b str> {
    let folded = buffer.get_mut(..name.len())?;
    folded.copy_from_slice(name.as_bytes());
    folded.make_ascii_lowercase();
    std::str::from_utf8(folded).ok()
}

/// No expression starts right after another, after AS, or in the middle of `ORDER BY` and `LEFT JOIN`.
fn cannot_be_call(tokens: &Tokens<'_>, at: usize) -> bool {
    let before = tokens.get(at.wrapping_sub(1));
    match before.kind {
        Kind::Name | Kind::Quoted | Kind::Text | Kind::Number | Kind::Param => true,
        Kind::Close => !tokens.follows(before.link as usize, &["on", "operator"]),
        _ if tokens.is(at, "by") => tokens.follows(at, &["order", "group"]),
        _ if tokens.is(at, "join") => tokens.follows(at, &["inner", "left", "right", "full", "outer", "cross"]),
        _ => tokens.follows(at, &["as"]) || at == 1 && tokens.is(0, "with"),
    }
}
