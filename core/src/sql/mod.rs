//! What the SQL front ends share: tokens, a neutral tree, name scoping, the limit edit and count queries.

pub(crate) mod clauses;
mod conditions;
mod counts;
mod depth;
pub(crate) mod hints;
mod join_counts;
pub(crate) mod paging;
pub(crate) mod placeholders;
pub(crate) mod redact;
mod render;
mod scope;
pub(crate) mod script;
pub(crate) mod secrets;
mod strays;
pub(crate) mod tokens;
pub(crate) mod tree;
pub(crate) mod walk;
mod writes;

pub(crate) use self::depth::{MAX_DEPTH, with_stack_for};
use self::tokens::{Kind, Syntax, Tokens};
use crate::{Dialect, Finding, Placeholders, Rule, finding::Stop, postgres, rules::Report, sqlite_mysql};

/// Reports on one SQL text.
pub(crate) fn read(text: &str, screen: bool, report: &mut Report<'_>) -> Result<(), Stop> {
    let dialect = report.rules.dialect;
    if let Some(mode) = report.rules.syntax.foreign_mode {
        let finding = Finding::new(Rule::UnknownSyntax, &format!("the grammar of the sql_mode {mode}"), None);
        return Err(finding.hinting("connect with a session whose sql_mode leaves it out").into());
    }
    let masked = placeholders::mask(text, dialect, report.rules.policy.placeholders);
    let outcome = hints::reject_fence(text).and_then(|()| {
        let mut tokens = scan(text, &masked.text, report.rules.syntax)?;
        let parameters = placeholders::number(&mut tokens, &masked.marks, report.rules.policy.placeholders)?;
        if !parameters.is_empty() {
            report.plan().parameters = parameters;
        }
        tokens.pair_brackets()?;
        if tokens.statement().is_empty() && !tokens.comments.iter().any(|comment| comment.is_executable) {
            let finding = Finding::new(Rule::EmptyQuery, "", None);
            let is_blank = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, ';' | '\u{feff}')).is_empty();
            let hint =
                "it is all comment: a line comment runs on to a line feed, in some engines past a carriage return";
            return Err(if is_blank { finding } else { finding.hinting(hint) }.into());
        }
        match dialect {
            Dialect::Postgres => postgres::read(&tokens, &masked.text, screen, report),
            _ => sqlite_mysql::read(&tokens, report),
        }
    });
    outcome.map_err(|finding| hints::improve(*finding, text, dialect).into())
}

/// Splits `masked` into tokens as the engine would. They index `text`, which has the same offsets.
fn scan<'a>(text: &'a str, masked: &str, syntax: Syntax) -> Result<Tokens<'a>, Stop> {
    let dialect = syntax.dialect;
    let (list, comments) = match dialect {
        Dialect::Postgres => (postgres::scan(masked)?, Vec::new()),
        _ => sqlite_mysql::scan(masked, syntax)?,
    };
    let mut tokens = Tokens { dialect, syntax, text, list, comments };
    for token in tokens.list.iter_mut().filter(|token| token.is_word() || token.kind == Kind::Operator) {
        token.link = tokens::initials(text.as_bytes().get(token.range()).unwrap_or_default());
    }
    // After a dot or AS, a keyword is only a name.
    for at in 1..tokens.list.len() {
        let is_label = tokens.is(at - 1, "as") && !tokens.is_any(at, &["select", "with", "values", "table", "not"]);
        let names = is_label || tokens.kind(at - 1) == Kind::Dot;
        if let Some(token) = tokens.list.get_mut(at).filter(|token| names && token.is_word()) {
            token.kind = Kind::Name;
        }
    }
    Ok(tokens)
}

/// The tokens of a text, for work that needs no grammar.
pub(crate) fn tokenize(text: &str, syntax: Syntax) -> Option<Tokens<'_>> {
    let masked = placeholders::mask(text, syntax.dialect, syntax.placeholders);
    let mut tokens = scan(text, &masked.text, syntax).ok()?;
    placeholders::number(&mut tokens, &masked.marks, syntax.placeholders).ok()?;
    Some(tokens)
}

/// The tokens of as much of a text as the engine could read, and the offset at which it could not.
pub(crate) fn scan_leniently(text: &str, syntax: Syntax) -> (Tokens<'_>, Option<usize>) {
    /// PostgreSQL's scanner names the text that it failed at and not its place, so finding that can take several tries.
    const MOST_TRIES: usize = 64;
    let masked = placeholders::mask(text, syntax.dialect, Placeholders::Native).text;
    let mut end = masked.find('\0').unwrap_or(text.len());
    for _ in 0..MOST_TRIES {
        match scan(text, masked.get(..end).unwrap_or(""), syntax) {
            Ok(tokens) => return (tokens, (end < text.len()).then_some(end)),
            Err(finding) => end = finding.span.map_or(0, |span| span.start),
        }
    }
    (Tokens { dialect: syntax.dialect, syntax, text, list: Vec::new(), comments: Vec::new() }, Some(0))
}
