//! What a caller asks to have written.

use sandal_core::Ending;
use serde::{Deserialize, Serialize};

use crate::{Database, Error, Result, Value};

/// One or more statements that run under one approval, all or none.
#[derive(Debug, Clone, Default)]
pub struct WriteRequest {
    /// The statements, in order.
    pub steps: Vec<WriteStep>,
    /// The preview runs the write and rolls it back, for exact numbers. A person or the host asks for that, never a
    /// model.
    pub rehearse: bool,
    /// None of its rows are kept for undo, as when they are being erased for good.
    pub no_undo: bool,
    /// Why it is wanted, in the requester's own words, for whoever approves it.
    pub reason: Option<String>,
}

/// One statement of a [`WriteRequest`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteStep {
    /// Its text.
    pub query: String,
    /// Its parameters.
    pub params: Vec<Value>,
}

impl WriteRequest {
    /// A request for one statement.
    pub fn new(query: &str, params: &[Value]) -> Self {
        [WriteStep { query: query.to_owned(), params: params.to_vec() }].into_iter().collect()
    }
}

impl<S: Into<WriteStep>> FromIterator<S> for WriteRequest {
    fn from_iter<I: IntoIterator<Item = S>>(steps: I) -> Self {
        Self { steps: steps.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

impl From<&str> for WriteStep {
    fn from(query: &str) -> Self {
        Self { query: query.to_owned(), params: Vec::new() }
    }
}

impl Database {
    /// The statements of a script, as one request. A BEGIN at its start and a COMMIT at its end are left out, since
    /// the steps run in one transaction anyway.
    ///
    /// # Errors
    ///
    /// If it has no statement, breaks off inside one, or has a BEGIN that no COMMIT at its end matches.
    pub fn script(&self, text: &str) -> Result<WriteRequest> {
        let (guard, text) = (&self.shared.guard, text.trim_start_matches('\u{feff}'));
        let statements = guard.split(text);
        if let Some(last) = statements.last().filter(|last| last.ending == Ending::Unfinished) {
            let line = text.get(..last.span.start).map_or(1, |before| before.split('\n').count());
            return Err(Error::argument(format!("the statement on line {line} of the script does not end"))
                .with_hint("close its string, comment, bracket or body"));
        }
        let texts: Vec<_> = statements.iter().filter_map(|part| text.get(part.span.start..part.span.end)).collect();
        let is_one_of = |text: &str, forms: &[&str]| {
            let words = guard.redact(text).to_ascii_lowercase();
            let words = words.split_whitespace().filter(|word| !["transaction", "work"].contains(word));
            forms.contains(&words.collect::<Vec<_>>().join(" ").as_str())
        };
        let begins =
            |text| is_one_of(text, &["begin", "start", "begin deferred", "begin immediate", "begin exclusive"]);
        let steps = match texts.as_slice() {
            [first, steps @ .., last] if begins(first) && is_one_of(last, &["commit", "end"]) => steps,
            [first, ..] if begins(first) => {
                return Err(Error::argument("the script starts with BEGIN, and does not end with COMMIT")
                    .with_hint("end it with COMMIT, or leave both out; `--rehearse` runs a write and rolls it back"));
            }
            steps => steps,
        };
        if steps.is_empty() {
            return Err(Error::argument("the script has no statement"));
        }
        Ok(steps.iter().copied().collect())
    }
}
