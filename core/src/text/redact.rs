//! Takes the values out of a statement.

use super::{
    script::statement_end,
    secrets::{holds_a_secret, may_be_value, mentions_a_secret},
    tokens::{Kind, Run, Tokens},
};
use crate::{Dialect, redacted::Redacted};

pub(crate) fn redact(tokens: &Tokens<'_>) -> Redacted {
    let mut text = String::with_capacity(tokens.text.len());
    let mut shape: Vec<&str> = Vec::with_capacity(tokens.list.len());
    let mut lists = Vec::new();
    let mut written_to = None;
    for at in tokens.statement() {
        match tokens.kind(at) {
            Kind::Open => {
                lists.push(tokens.follows(at, &["in", "values", "array"]) || shape.ends_with(&["?", ")", ","]))
            }
            Kind::Close => drop(lists.pop()),
            _ => {}
        }
        let is_value = is_value(tokens, at, lists.last() == Some(&true));
        let range = tokens.get(at).range();
        if written_to.replace(range.end).is_some_and(|end| end < range.start) {
            text.push(' ');
        }
        let word = if is_value { "?" } else { tokens.word(at) };
        text += match tokens.kind(at) {
            Kind::Param => tokens.word(at),
            _ if may_be_value(tokens, at) => "?",
            _ => word,
        };

        // A sign belongs to its value, and neither a list's length nor the number of rows is part of the shape.
        let is_sign = |at: usize| tokens.is_any(at, &["-", "+"]) && !ends_operand(tokens, at.wrapping_sub(1));
        if is_value && is_sign(at.wrapping_sub(1)) {
            shape.pop();
        }
        shape.push(word);
        for repeated in [&["?", ",", "?"][..], &["(", "?", ")", ",", "(", "?", ")"]] {
            if shape.ends_with(repeated) && (repeated.len() > 3 || lists.last() == Some(&true)) {
                shape.truncate(shape.len() - repeated.len() / 2 - 1);
            }
        }
    }
    let folded = shape.iter().flat_map(|word| {
        let is_quoted = word.starts_with(['"', '`', '[']);
        word.bytes().map(move |byte| if is_quoted { byte } else { byte.to_ascii_lowercase() }).chain([b' '])
    });
    Redacted::new(text, folded)
}

/// The text with `***` for each value that may be a secret, and the rest as it was typed. `unreadable` is where the
/// tokens end, and `is_delicate` says whether a statement that names no secret may hold one all the same.
pub(crate) fn hide_secrets(
    tokens: &Tokens<'_>,
    unreadable: Option<usize>,
    is_delicate: impl Fn(Run) -> bool,
) -> String {
    const HIDDEN: &str = "***";
    let text = |range| tokens.text.get(range).unwrap_or("");
    let (mut hidden, mut copied, mut first) = (String::new(), 0, 0);
    loop {
        let (end, _) = statement_end(tokens, first);
        let hides_all = mentions_a_secret(tokens, first..end) || is_delicate(first..end);
        for at in first..=end {
            let token = tokens.get(at).range();
            let gap = text(copied..token.start);
            let is_cut = unreadable.is_some() && tokens.kind(at) == Kind::End;
            let gap_is_secret = holds_a_secret(gap) || super::secrets::names_a_secret(gap) || hides_all && is_cut;
            hidden += if gap_is_secret { " *** " } else { gap };
            let word = text(token.clone());
            hidden += if may_be_value(tokens, at) && (hides_all || holds_a_secret(word)) { HIDDEN } else { word };
            copied = token.end;
        }
        if end >= tokens.list.len() {
            return hidden;
        }
        first = end + 1;
    }
}

fn ends_operand(tokens: &Tokens<'_>, at: usize) -> bool {
    let is_clause = tokens.is_any(at, &["select", "where", "and", "or", "between", "when", "then", "else", "limit"]);
    !is_clause && !matches!(tokens.kind(at), Kind::Operator | Kind::Open | Kind::Comma | Kind::End)
}

fn is_value(tokens: &Tokens<'_>, at: usize, in_list: bool) -> bool {
    match tokens.kind(at) {
        Kind::Text | Kind::Number | Kind::Param => true,
        Kind::Word | Kind::Reserved => {
            tokens.is_any(at, &["true", "false", "null"]) && !tokens.follows(at, &["is", "not"])
        }
        // SQLite reads a name in double quotes as a string if no column has it.
        Kind::Quoted if tokens.dialect == Dialect::Sqlite && tokens.word(at).starts_with('"') => {
            let compared = tokens.kind(at.wrapping_sub(1)) == Kind::Operator || tokens.follows(at, &["like", "glob"]);
            (compared || in_list) && tokens.kind(at + 1) != Kind::Dot && tokens.kind(at.wrapping_sub(1)) != Kind::Dot
        }
        _ => false,
    }
}
