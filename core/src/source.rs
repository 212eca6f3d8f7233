//! The operation as given, kept so that its tables, fingerprint and redacted form can wait until they are read.

use crate::{Dialect, Guard, Placeholders, Policy, mongodb, sql};

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Sql {
        dialect: Dialect,
        placeholders: Placeholders,
        text: String,
    },
    /// A command, or an array of them, in canonical Extended JSON.
    Mongodb(String),
    /// Nobody can tell its values from its words, so none of it is kept.
    Unreadable,
}

#[derive(Clone, Debug)]
pub(crate) struct Redacted {
    pub text: String,
    pub fingerprint: String,
}

impl Redacted {
    /// Fingerprints are stored in audit logs, so the hash is one that never changes: 64-bit FNV-1a.
    pub fn new(text: String, shape: impl Iterator<Item = u8>) -> Self {
        let hash =
            shape.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { text, fingerprint: format!("{hash:016x}") }
    }
}

impl Source {
    /// The tables of a read that the screen passed.
    pub fn tables(&self) -> Vec<String> {
        let Self::Sql { dialect, placeholders, text } = self else { return Vec::new() };
        let mut policy = Policy { placeholders: *placeholders, ..Policy::default() };
        policy.limits.max_query_bytes = text.len();
        Guard::new(*dialect, policy).check_without_screen(text).tables.into_inner().unwrap_or_default()
    }

    pub fn redact(&self) -> Redacted {
        let redacted = match self {
            Self::Sql { dialect, placeholders, text } => {
                sql::tokenize(text, *dialect, *placeholders).map(|tokens| sql::redact::redact(&tokens))
            }
            Self::Mongodb(json) => mongodb::redact(json),
            Self::Unreadable => None,
        };
        redacted.unwrap_or_else(|| Redacted::new("?".to_owned(), std::iter::empty()))
    }
}
