//! Splits a script into statements where the engine would.

use super::{
    scan_leniently,
    tokens::{Kind, Tokens},
};
use crate::{Dialect, Span, syntax::Syntax};

/// One statement of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptStatement {
    /// From its first word to its last, without the semicolon.
    pub span: Span,
    /// How it ends. Only the last statement can lack a semicolon.
    pub ending: Ending,
}

/// How a statement of a script ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With a semicolon, or MySQL's present delimiter.
    Terminated,
    /// With the text, where a statement could end.
    Bare,
    /// Inside a string, comment, bracket or body, or at something that the engine cannot read.
    Unfinished,
}

const STORED_CODE: &[&str] = &["trigger", "procedure", "function", "event", "package"];

pub(crate) fn split(script: &str, syntax: Syntax) -> Vec<ScriptStatement> {
    let mut statements = Vec::new();
    let mut start = 0;
    while let Some(delimiter_line) = split_at_semicolons(script, start, syntax, &mut statements) {
        start = split_at_delimiters(script, delimiter_line, syntax, &mut statements);
    }
    statements
}

/// Splits the script from `offset` on. It stops at a DELIMITER line of MySQL's client, and gives that line's offset.
fn split_at_semicolons(script: &str, offset: usize, syntax: Syntax, into: &mut Vec<ScriptStatement>) -> Option<usize> {
    let (tokens, unreadable) = scan_leniently(script.get(offset..)?, syntax);
    let mut code =
        tokens.comments.iter().filter(|comment| comment.is_executable).map(|comment| comment.span).peekable();
    let mut first = 0;
    loop {
        if syntax.dialect == Dialect::Mysql && tokens.is(first, "delimiter") {
            return Some(offset + tokens.get(first).range().start);
        }
        let (end, ending) = match statement_end(&tokens, first) {
            (end, Ending::Bare) if unreadable.is_some() => (end, Ending::Unfinished),
            found => found,
        };
        let mut parts = Vec::from_iter((first < end).then(|| tokens.span(first..end)));
        parts.extend(std::iter::from_fn(|| code.next_if(|span| span.start < tokens.get(end).range().start)));
        if ending == Ending::Unfinished {
            parts.push(Span::new(unreadable.unwrap_or(tokens.text.len()), tokens.text.len()));
        }
        let start = parts.iter().map(|part| part.start).min();
        if let Some((start, last)) = start.zip(parts.iter().map(|part| part.end).max()) {
            into.push(ScriptStatement { span: Span::new(offset + start, offset + last), ending });
        }
        if ending != Ending::Terminated {
            return None;
        }
        first = end + 1;
    }
}

/// Splits from a DELIMITER line on, until another makes the semicolon the delimiter again. Gives the offset after it.
fn split_at_delimiters(script: &str, mut start: usize, syntax: Syntax, into: &mut Vec<ScriptStatement>) -> usize {
    let mut delimiter = ";";
    while let Some(rest) = script.get(start..).filter(|rest| !rest.trim().is_empty()) {
        // The delimiter counts only where a semicolon in its place would: outside strings and comments.
        let ends_here = |at: &usize| {
            let text = format!("{};", rest.get(..*at).unwrap_or(rest));
            let (tokens, unreadable) = scan_leniently(&text, syntax);
            unreadable.is_none() && tokens.list.last().is_some_and(|last| last.range().end == text.len())
        };
        let end = rest.match_indices(delimiter).map(|(at, _)| at).find(ends_here);
        let (tokens, unreadable) = scan_leniently(rest.get(..end.unwrap_or(rest.len())).unwrap_or(rest), syntax);
        if tokens.is(0, "delimiter") {
            let after = start + tokens.get(0).range().end;
            let line = script.get(after..).and_then(|rest| rest.split(['\n', '\r']).next()).unwrap_or("");
            start = after + line.len();
            delimiter = line.split_whitespace().next().unwrap_or(";");
            if delimiter == ";" {
                return start;
            }
            continue;
        }
        let ending = match (end, unreadable) {
            (Some(_), _) => Ending::Terminated,
            (None, None) => Ending::Bare,
            (None, Some(_)) => Ending::Unfinished,
        };
        let is_plain = unreadable.is_none() && tokens.comments.is_empty();
        let span = if is_plain { tokens.span(tokens.statement()) } else { Span::new(0, tokens.text.len()) };
        if span.start < span.end {
            into.push(ScriptStatement { span: Span::new(start + span.start, start + span.end), ending });
        }
        start += end.map_or(rest.len(), |end| end + delimiter.len());
    }
    script.len()
}

/// The token after the statement that starts at `first`: its semicolon, if it has one.
pub(crate) fn statement_end(tokens: &Tokens<'_>, first: usize) -> (usize, Ending) {
    let (mut brackets, mut blocks, mut is_code, mut is_heading) = (0_usize, 0_usize, false, true);
    let defines = tokens.is_any(first, &["create", "alter"]);
    for at in first..tokens.list.len() {
        match tokens.kind(at) {
            // Only PostgreSQL has semicolons in brackets: `CREATE RULE … DO (INSERT …; DELETE …)`.
            Kind::Semicolon if blocks == 0 && (brackets == 0 || tokens.dialect != Dialect::Postgres) => {
                return (at, Ending::Terminated);
            }
            Kind::Open => brackets += 1,
            Kind::Close => brackets = brackets.saturating_sub(1),
            _ if !defines => {}
            _ if is_heading && tokens.is_any(at, STORED_CODE) => (is_code, is_heading) = (true, false),
            _ if is_heading => is_heading = !tokens.is_any(at, &["table", "view", "index"]),
            _ if !is_code || brackets > 0 => {}
            _ if opens_block(tokens, at, blocks) => blocks += 1,
            // `END IF` and its kin close what no BEGIN or CASE opened.
            _ if tokens.is(at, "end") && !tokens.is_any(at + 1, &["if", "loop", "while", "repeat", "for"]) => {
                blocks = blocks.saturating_sub(1);
            }
            _ => {}
        }
    }
    (tokens.list.len(), if brackets + blocks == 0 { Ending::Bare } else { Ending::Unfinished })
}

fn opens_block(tokens: &Tokens<'_>, at: usize, open_blocks: usize) -> bool {
    // `CREATE FUNCTION f() RETURNS int AS BEGIN …`: after AS, the scanner takes a keyword for a name.
    let begins = tokens.word(at).eq_ignore_ascii_case("begin") && tokens.kind(at.wrapping_sub(1)) != Kind::Dot;
    let is_column = matches!(tokens.kind(at + 1), Kind::Operator | Kind::Comma | Kind::Dot | Kind::Semicolon);
    match tokens.dialect {
        _ if tokens.is(at, "case") => !tokens.follows(at, &["end"]),
        Dialect::Postgres => begins && tokens.is(at + 1, "atomic"),
        Dialect::Sqlite => begins && !is_column && open_blocks == 0,
        _ => begins && !is_column,
    }
}
