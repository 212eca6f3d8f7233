//! What a server says about a statement that did not fail.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A server may quote a whole value in a warning.
const MAX_MESSAGE_BYTES: usize = 500;

/// A warning from the server. `Display` gives it as one line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// How much it matters, in the server's view.
    pub level: WarningLevel,
    /// PostgreSQL's SQLSTATE, or MySQL's error number.
    pub code: String,
    /// The server's text. It may quote values, so it is withheld when the policy has data rules.
    pub message: Option<String>,
}

/// How much a [`Warning`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningLevel {
    /// Something expected, such as a table that `IF EXISTS` did not find.
    Note,
    /// The result or the effect may not be what the statement asked for.
    Warning,
}

impl Warning {
    pub(crate) fn new(level: WarningLevel, code: impl Into<String>, message: Option<&str>) -> Self {
        let shorten = |text: &str| match text.split_at_checked(text.floor_char_boundary(MAX_MESSAGE_BYTES)) {
            Some((start, rest)) if !rest.is_empty() => format!("{start}…"),
            _ => text.to_owned(),
        };
        Self { level, code: code.into(), message: message.map(|text| shorten(text).replace('\n', " ")) }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            WarningLevel::Note => "note",
            WarningLevel::Warning => "warning",
        };
        let message = self.message.as_deref().unwrap_or("its text is withheld, since it may quote closed data");
        write!(f, "server {level} {}: {message}", self.code)
    }
}
