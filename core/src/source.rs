//! The operation as given, kept so that its tables, fingerprint and redacted form can wait until they are read.

use crate::{Guard, Policy, mongodb, redacted::Redacted, sql};

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Sql {
        syntax: sql::tokens::Syntax,
        text: String,
    },
    /// A command, or an array of them, in canonical Extended JSON.
    Mongodb(String),
    /// Nobody can tell its values from its words, so none of it is kept.
    Unreadable,
}

impl Source {
    /// The tables of a read that the screen passed.
    pub fn tables(&self) -> Vec<String> {
        let Self::Sql { syntax, text } = self else { return Vec::new() };
        let mut policy = Policy { placeholders: syntax.placeholders, ..Policy::default() };
        policy.limits.max_query_bytes = text.len();
        Guard::new(syntax.dialect, policy).check_without_screen(text).tables.into_inner().unwrap_or_default()
    }

    pub fn redact(&self) -> Redacted {
        let redacted = match self {
            Self::Sql { syntax, text } => sql::tokenize(text, *syntax).map(|tokens| sql::redact::redact(&tokens)),
            Self::Mongodb(json) => mongodb::redact(json),
            Self::Unreadable => None,
        };
        redacted.unwrap_or_else(|| Redacted::new("?".to_owned(), std::iter::empty()))
    }
}
