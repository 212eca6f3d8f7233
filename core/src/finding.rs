//! What the guard has to say about an operation. Findings are data: rendering is the caller's job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Rule;

/// One thing that the guard noticed: what it is, where, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The rule's id.
    #[schemars(with = "String")]
    pub rule: Rule,
    /// One lower-case line that says what the operation does.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// The text that caused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Span>,
    /// Safer SQL. Several steps are separated by `;` and a new line, and are sent one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// The table lock that a schema change takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
}

/// The reason why a stage cannot go on.
pub(crate) type Stop = Box<Finding>;

impl Finding {
    /// Fills the rule's message with `subject`, which may be the user's text.
    pub(crate) fn new(rule: Rule, subject: &str, span: Option<Span>) -> Self {
        let message = match rule.template().split_once('{') {
            Some((before, rest)) if let Some(after) = rest.strip_prefix('}') => {
                [before, &excerpt(subject), after].concat()
            }
            _ => rule.template().to_owned(),
        };
        Self::worded(rule, message, span)
    }

    pub(crate) fn worded(rule: Rule, message: String, span: Option<Span>) -> Self {
        Self { rule, message, hint: rule.hint().to_owned(), span, suggestion: None, lock: None }
    }

    pub(crate) fn hinting(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}

/// A table lock, and what must wait while it is held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lock {
    /// The engine's name for it, such as `ACCESS EXCLUSIVE`.
    pub mode: String,
    /// `reads and writes`, `writes` or `other schema changes`.
    pub blocks: String,
}

/// A range of the query, in UTF-8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// The byte after the last.
    pub end: usize,
}

impl Span {
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    /// The same range in code points, as Python indexes `query`.
    pub fn in_chars(self, query: &str) -> Self {
        self.measured(query, |_| 1)
    }

    /// The same range in UTF-16 units, as JavaScript indexes `query`.
    pub fn in_utf16(self, query: &str) -> Self {
        self.measured(query, char::len_utf16)
    }

    fn measured(self, query: &str, width: fn(char) -> usize) -> Self {
        if query.get(..self.end).is_some_and(str::is_ascii) {
            return self;
        }
        let before = |offset| query.char_indices().take_while(|(at, _)| *at < offset).map(|(_, c)| width(c)).sum();
        Self { start: before(self.start), end: before(self.end) }
    }
}

/// Makes the user's text fit a one-line message.
pub(crate) fn excerpt(text: &str) -> String {
    const MOST: usize = 120;
    if text.len() < MOST && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut line = String::with_capacity(text.len().min(MOST));
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == MOST => return line + "…",
            '\n' | '\r' | '\t' => line.push(' '),
            _ if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => {
                line.extend(c.escape_unicode());
            }
            _ => line.push(c),
        }
    }
    line
}
