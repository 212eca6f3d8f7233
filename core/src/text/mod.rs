//! The first stage: SQL text as tokens, and all that can be told from them without a grammar.

mod depth;
pub(crate) mod hints;
mod lexer;
mod names;
pub(crate) mod placeholders;
pub(crate) mod postgres;
mod postgres_plain;
pub(crate) mod redact;
pub(crate) mod script;
pub(crate) mod secrets;
mod tokens;

use std::borrow::Cow;

pub(crate) use self::{
    depth::{MAX_DEPTH, deeper, with_stack_for},
    names::{as_typed, unquote},
    postgres_plain::is_unreserved,
    tokens::{Kind, Run, Tokens},
};
use crate::{Dialect, Finding, Placeholders, Rule, finding::Stop, syntax::Syntax};

/// The tokens of a text that holds something, with its parameters numbered and its brackets paired.
pub(crate) fn read(text: &str, syntax: Syntax) -> Result<Tokens<'_>, Stop> {
    if let Some(mode) = syntax.foreign_mode {
        let finding = Finding::new(Rule::UnknownSyntax, &format!("the grammar of the sql_mode {mode}"), None);
        return Err(finding.hinting("connect with a session whose sql_mode leaves it out").into());
    }
    let mut tokens = tokenize(text, syntax)?;
    tokens.pair_brackets()?;
    if tokens.statement().is_empty() && !tokens.comments.iter().any(|comment| comment.is_executable) {
        let finding = Finding::new(Rule::EmptyQuery, "", None);
        let is_blank = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, ';' | '\u{feff}')).is_empty();
        let hint = "it is all comment: a line comment runs on to a line feed, in some engines past a carriage return";
        return Err(if is_blank { finding } else { finding.hinting(hint) }.into());
    }
    Ok(tokens)
}

/// The tokens of a text whose brackets need not pair.
pub(crate) fn tokenize(text: &str, syntax: Syntax) -> Result<Tokens<'_>, Stop> {
    let masked = placeholders::mask(text, syntax.dialect, syntax.placeholders);
    let mut tokens = scan(text, masked.text, syntax)?;
    tokens.parameters = placeholders::number(&mut tokens, &masked.marks, syntax.placeholders)?;
    Ok(tokens)
}

/// The tokens of as much of a text as the engine could read, and the offset at which it could not.
pub(crate) fn scan_leniently(text: &str, syntax: Syntax) -> (Tokens<'_>, Option<usize>) {
    /// PostgreSQL's scanner names the text that it failed at and not its place, so finding that can take several tries.
    const MOST_TRIES: usize = 64;
    let masked = placeholders::mask(text, syntax.dialect, Placeholders::Native).text;
    let mut end = masked.find('\0').unwrap_or(text.len());
    for _ in 0..MOST_TRIES {
        match scan(text, masked.get(..end).unwrap_or("").to_owned().into(), syntax) {
            Ok(tokens) => return (tokens, (end < text.len()).then_some(end)),
            Err(finding) => end = finding.span.map_or(0, |span| span.start),
        }
    }
    let (masked, list, parameters, comments) = Default::default();
    (Tokens { dialect: syntax.dialect, syntax, text, masked, list, parameters, comments }, Some(0))
}

/// Splits `masked` into tokens as the engine would. They index `text`, which has the same offsets.
fn scan<'a>(text: &'a str, masked: Cow<'a, str>, syntax: Syntax) -> Result<Tokens<'a>, Stop> {
    let dialect = syntax.dialect;
    let (list, comments) = match dialect {
        Dialect::Postgres => (postgres::scan(&masked)?, Vec::new()),
        _ => lexer::scan(&masked, syntax)?,
    };
    let mut tokens = Tokens { dialect, syntax, text, masked, list, parameters: Vec::new(), comments };
    for token in tokens.list.iter_mut().filter(|token| token.is_word() || token.kind == Kind::Operator) {
        token.link = tokens::initials(text.as_bytes().get(token.range()).unwrap_or_default());
    }
    // After a dot or AS, a keyword is only a name.
    for at in 1..tokens.list.len() {
        if !tokens.get(at).is_word() {
            continue;
        }
        let is_label = tokens.is(at - 1, "as") && !tokens.is_any(at, &["select", "with", "values", "table", "not"]);
        if (is_label || tokens.kind(at - 1) == Kind::Dot)
            && let Some(token) = tokens.list.get_mut(at)
        {
            token.kind = Kind::Name;
        }
    }
    Ok(tokens)
}
