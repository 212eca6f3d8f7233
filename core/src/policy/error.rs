//! What is wrong with a policy.

use std::fmt;

use crate::finding::excerpt;

/// A policy that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    /// The line of the TOML text, from 1.
    pub line: Option<usize>,
    /// The dotted path of the key.
    pub key: Option<String>,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if let Some(key) = &self.key {
            write!(f, "`{key}`: ")?;
        }
        f.write_str(&self.message)
    }
}

impl PolicyError {
    pub(crate) fn at(key: &str, message: impl Into<String>) -> Self {
        Self { line: None, key: Some(excerpt(key)), message: message.into() }
    }
}
