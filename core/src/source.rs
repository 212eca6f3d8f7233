//! The operation as given, kept so that its tables, fingerprint and redacted form can wait until they are read.

use crate::{Dialect, Placeholders};

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Sql { dialect: Dialect, placeholders: Placeholders, text: String },
    Unreadable,
}

#[derive(Clone, Debug)]
pub(crate) struct Redacted {
    pub text: String,
    pub fingerprint: String,
}

impl Source {
    pub fn tables(&self) -> Vec<String> {
        Vec::new()
    }
    pub fn redact(&self) -> Redacted {
        Redacted { text: String::new(), fingerprint: "0".repeat(16) }
    }
}
