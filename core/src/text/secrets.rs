//! Finds the tokens of a text that may be secrets.

use super::tokens::{Kind, Run, Tokens};
use crate::Dialect;

/// Parts of the names that passwords and keys go by, and of the functions that take them.
const SECRET_PARTS: &[&str] =
    &["password", "passwd", "passphrase", "pwd", "secret", "credential", "crypt", "apikey", "api_key", "private_key"];
const SECRET_WORDS: &[&str] = &[
    "identified",
    "connection",
    "token",
    "pass",
    "pw",
    "pin",
    "key_hash",
    "hmac",
    "rekey",
    "hexkey",
    "hexrekey",
    "textkey",
];

/// Whether a column, field, keyword or function is named like something that holds or takes a secret.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let holds = |part: &&str| name.as_bytes().windows(part.len()).any(|window| window.iter().eq(part.as_bytes()));
    SECRET_PARTS.iter().any(holds) || words.any(|word| SECRET_WORDS.contains(&word))
}

/// Whether a column holds a secret itself, unlike `token_count` or `password_changed_at`.
pub(crate) fn is_secret_column(name: &str) -> bool {
    let last = name.rsplit('_').next().unwrap_or(name);
    names_a_secret(last)
        || ["key", "hash", "digest"].iter().any(|word| word.eq_ignore_ascii_case(last)) && names_a_secret(name)
}

/// Whether a string's own text holds a password, as a connection string does.
pub(crate) fn holds_a_secret(text: &str) -> bool {
    let has_login = |rest: &str| {
        rest.split_whitespace()
            .next()
            .and_then(|host| host.rsplit_once('@'))
            .is_some_and(|(login, _)| login.contains(':'))
    };
    let assigns = |(name, _): (&str, &str)| name.split_whitespace().last().is_some_and(names_a_secret);
    text.split("://").skip(1).any(has_login)
        || text.split_inclusive(['=', ':']).any(|part| part.split_once(['=', ':']).is_some_and(assigns))
        || text.split('\'').rev().skip(2).any(names_a_secret)
}

/// Whether a statement names a secret anywhere, so that any of its values may be one.
pub(crate) fn mentions_a_secret(tokens: &Tokens<'_>, statement: Run) -> bool {
    let is_named = |at: usize| tokens.is_name(at) || tokens.word(at).starts_with(['"', '@']);
    // SQLCipher: `PRAGMA key = '…'`, `ATTACH … KEY '…'`.
    let takes_key = tokens.is_any(statement.start, &["pragma", "attach"]);
    let is_key = |at: usize| takes_key && tokens.word(at).eq_ignore_ascii_case("key");
    statement.into_iter().any(|at| is_named(at) && (names_a_secret(tokens.word(at)) || is_key(at)))
}

/// Whether a token is a value as written, or may be one.
pub(crate) fn may_be_value(tokens: &Tokens<'_>, at: usize) -> bool {
    match tokens.kind(at) {
        Kind::Text | Kind::Number => true,
        // `IDENTIFIED BY hunter2`, which the engine would refuse, still shows the password.
        _ if tokens.follows(at, &["by"]) && (2..=4).any(|back| tokens.is(at.wrapping_sub(back), "identified")) => true,
        Kind::Quoted | Kind::Name if tokens.follows(at, &["password"]) && !tokens.is(0, "select") => true,
        Kind::Quoted => tokens.dialect == Dialect::Sqlite && may_be_string(tokens, at),
        // MySQL 9 reads `$$text$$` as a string.
        Kind::Word | Kind::Name => tokens.dialect == Dialect::Mysql && tokens.word(at).starts_with('$'),
        _ => false,
    }
}

/// SQLite reads a name in double quotes as a string wherever a value can stand and no column has that name.
fn may_be_string(tokens: &Tokens<'_>, at: usize) -> bool {
    let before = at.wrapping_sub(1);
    let names_object = tokens.follows(at, &["join", "into", "update", "table", "index", "view", "exists", "as", "set"])
        || tokens.follows(at, &["from"]) && !tokens.follows(before, &["distinct"]);
    let is_part = tokens.kind(before) == Kind::Dot || matches!(tokens.kind(at + 1), Kind::Dot | Kind::Open);
    tokens.word(at).starts_with('"') && !names_object && !is_part
}
