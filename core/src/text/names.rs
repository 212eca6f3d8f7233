//! Puts names in quotes, and takes them out.

use std::{borrow::Cow, sync::LazyLock};

use rustc_hash::FxHashSet;

use super::postgres;
use crate::Dialect;

type Words = LazyLock<FxHashSet<&'static str>>;

/// The keywords that the engines refuse as a bare name. MySQL's list holds MariaDB's too.
static MYSQL: Words = LazyLock::new(|| include_str!("../../data/mysql-reserved.txt").split_whitespace().collect());
static SQLITE: Words = LazyLock::new(|| include_str!("../../data/sqlite-reserved.txt").split_whitespace().collect());

/// A name as a query must write it: in quotes only if it would otherwise be read as something else.
pub(crate) fn as_typed(dialect: Dialect, name: &str) -> Cow<'_, str> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_bare = match dialect {
        Dialect::Mongodb => true,
        _ if !is_word => false,
        Dialect::Postgres => !name.bytes().any(|byte| byte.is_ascii_uppercase()) && postgres::is_bare_name(name),
        // `_utf8` names a character set.
        Dialect::Mysql => !name.starts_with('_') && !MYSQL.contains(&*name.to_ascii_lowercase()),
        Dialect::Sqlite => !SQLITE.contains(&*name.to_ascii_lowercase()),
    };
    if is_bare { name.into() } else { dialect.quote(name).into() }
}

/// A name or a string without its quotes. Backslashes stay as they are.
pub(crate) fn unquote(word: &str) -> Cow<'_, str> {
    let inner = word.get(1..word.len().saturating_sub(1)).unwrap_or(word);
    match word.chars().next() {
        Some(quote @ ('\'' | '"' | '`')) if inner.contains(quote) => {
            inner.replace(&format!("{quote}{quote}"), &quote.to_string()).into()
        }
        Some('\'' | '"' | '`' | '[') => inner.into(),
        _ => word.into(),
    }
}
