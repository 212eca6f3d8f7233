//! How a session reads SQL text.

use crate::{Dialect, Placeholders};

/// Everything that decides how a text is split and read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub dialect: Dialect,
    pub placeholders: Placeholders,
    /// `"a"` is a string, as in MySQL without ANSI_QUOTES.
    pub double_quotes_hold_text: bool,
    /// `'it\'s'` is one string, as in MySQL without NO_BACKSLASH_ESCAPES.
    pub backslash_escapes: bool,
    /// `a || b` is `a OR b`, as in MySQL without PIPES_AS_CONCAT.
    pub pipes_mean_or: bool,
    /// `NOT a = b` is `(NOT a) = b`, under HIGH_NOT_PRECEDENCE.
    pub not_binds_tightly: bool,
    /// A mode of MariaDB's that brings a grammar of its own.
    pub foreign_mode: Option<&'static str>,
}

impl Syntax {
    pub fn new(dialect: Dialect, placeholders: Placeholders, sql_mode: &str) -> Self {
        let has = |wanted: &str| sql_mode.split(',').any(|mode| mode.trim().eq_ignore_ascii_case(wanted));
        let is_mysql = dialect == Dialect::Mysql;
        Self {
            dialect,
            placeholders,
            double_quotes_hold_text: is_mysql && !has("ANSI_QUOTES") && !has("ANSI"),
            backslash_escapes: is_mysql && !has("NO_BACKSLASH_ESCAPES"),
            pipes_mean_or: is_mysql && !has("PIPES_AS_CONCAT") && !has("ANSI"),
            not_binds_tightly: has("HIGH_NOT_PRECEDENCE"),
            foreign_mode: ["ORACLE", "MSSQL"].into_iter().find(|mode| has(mode)),
        }
    }
}
