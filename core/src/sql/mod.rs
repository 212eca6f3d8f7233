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
mod strays;
pub(crate) mod tokens;
pub(crate) mod tree;
pub(crate) mod walk;
mod writes;

pub(crate) use self::depth::{MAX_DEPTH, with_stack_for};
use self::tokens::{Kind, Tokens};
use crate::{Dialect, Finding, Placeholders, Rule, guard::Stop, postgres, rules::Report, sqlite_mysql};

/// Reports on one SQL text.
pub(crate) fn read(text: &str, screen: bool, report: &mut Report<'_>) -> Result<(), Stop> {
    let dialect = report.rules.dialect;
    let masked = placeholders::mask(text, dialect, report.rules.policy.placeholders);
    let outcome = hints::reject_fence(text).and_then(|()| {
        let mut tokens = scan(text, &masked.text, dialect)?;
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
fn scan<'a>(text: &'a str, masked: &str, dialect: Dialect) -> Result<Tokens<'a>, Stop> {
    let (list, comments) = match dialect {
        Dialect::Postgres => (postgres::scan(masked)?, Vec::new()),
        _ => sqlite_mysql::scan(masked, dialect)?,
    };
    let mut tokens = Tokens { dialect, text, list, comments };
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
pub(crate) fn tokenize(text: &str, dialect: Dialect, style: Placeholders) -> Option<Tokens<'_>> {
    let masked = placeholders::mask(text, dialect, style);
    let mut tokens = scan(text, &masked.text, dialect).ok()?;
    placeholders::number(&mut tokens, &masked.marks, style).ok()?;
    Some(tokens)
}
