//! The operation as given, kept so that its fingerprint and redacted form can wait until they are read.

use crate::{mongodb, redacted::Redacted, syntax::Syntax, text};

#[derive(Clone, Debug)]
pub(crate) enum Original {
    Sql {
        syntax: Syntax,
        text: String,
    },
    /// A command, or an array of them, in canonical Extended JSON.
    Mongodb(String),
    /// Nobody can tell its values from its words, so none of it is kept.
    Unreadable,
}

impl Original {
    pub fn redact(&self) -> Redacted {
        let redacted = match self {
            Self::Sql { syntax, text } => {
                text::tokenize(text, *syntax).ok().map(|tokens| text::redact::redact(&tokens))
            }
            Self::Mongodb(json) => mongodb::redact(json),
            Self::Unreadable => None,
        };
        redacted.unwrap_or_else(|| Redacted::new("?".to_owned(), std::iter::empty()))
    }
}
