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
            return Err(Finding::new(Rule::EmptyQuery, "", None).into());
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
    let (mut list, comments) = match dialect {
        Dialect::Postgres => (postgres::scan(masked)?, Vec::new()),
        _ => sqlite_mysql::scan(masked, dialect)?,
    };
    // After a dot or AS, a keyword is only a name.
    let mut names_next = (false, false);
    for token in &mut list {
        let word = if token.is_word() { masked.get(token.range()).unwrap_or_default() } else { "" };
        let starts_clause =
            || ["select", "with", "values", "table", "not"].iter().any(|w| w.eq_ignore_ascii_case(word));
        if token.is_word() && (names_next.0 || names_next.1 && !starts_clause()) {
            token.kind = Kind::Name;
        }
        names_next = (token.kind == Kind::Dot, token.is_word() && word.eq_ignore_ascii_case("as"));
    }
    Ok(Tokens { dialect, text, list, comments })
}

/// The tokens of a text, for work that needs no grammar.
pub(crate) fn tokenize(text: &str, dialect: Dialect, style: Placeholders) -> Option<Tokens<'_>> {
    let masked = placeholders::mask(text, dialect, style);
    let mut tokens = scan(text, &masked.text, dialect).ok()?;
    placeholders::number(&mut tokens, &masked.marks, style).ok()?;
    Some(tokens)
}
