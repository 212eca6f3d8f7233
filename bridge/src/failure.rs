//! What a host turns into an exception.

use std::fmt::Display;

use sandal_adapters::{Decision, Error, ErrorCode, Verdict};
use serde::Serialize;

use crate::spans::Written;
use crate::{Indexing, Reply, to_json};

/// The result of a call across the bridge.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A refusal or a failure.
#[derive(Debug)]
pub struct Failure {
    /// The JSON of its code, its text and what else is known.
    pub details: String,
    /// The verdict, if there was one.
    pub verdict: Option<Box<Verdict>>,
    /// The fresh preview of a write that outgrew its approval or went stale.
    pub preview: Option<Box<Reply>>,
}

/// Why an operation did not happen.
#[derive(Default, Serialize)]
pub(crate) struct FailureDetails<'a> {
    code: &'a str,
    /// What happened, in one line.
    message: &'a str,
    /// The cause and what to do about it, for a model.
    text: String,
    /// What to do instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'a str>,
    /// The server's SQLSTATE, or the error code of SQLite or MongoDB.
    #[serde(skip_serializing_if = "Option::is_none")]
    sqlstate: Option<&'a str>,
    /// The rows that were approved, if the write exceeded them.
    #[serde(skip_serializing_if = "Option::is_none")]
    approved: Option<u64>,
    /// The rows that it would have changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    actual: Option<u64>,
}

impl Failure {
    fn new(details: &FailureDetails<'_>, verdict: Option<&Verdict>) -> Self {
        Self { details: to_json(details), verdict: verdict.cloned().map(Box::new), preview: None }
    }

    /// The failure to run what `verdict` does not allow.
    pub fn refusal(verdict: &Verdict) -> Self {
        let code = if verdict.decision == Decision::Confirm { ErrorCode::NeedsApproval } else { ErrorCode::Blocked };
        let finding = verdict.findings.first();
        let details = FailureDetails {
            code: code.as_str(),
            message: finding.map_or("the policy does not allow it", |finding| &finding.message),
            text: verdict.to_string(),
            hint: finding.map(|finding| &*finding.hint),
            ..FailureDetails::default()
        };
        Self::new(&details, Some(verdict))
    }

    pub(crate) fn config(message: impl Display) -> Self {
        Error::new(ErrorCode::Config, message.to_string()).into()
    }

    pub(crate) fn argument(message: impl Display) -> Self {
        Error::new(ErrorCode::InvalidArgument, format!("bad argument: {message}")).into()
    }

    /// A panic's own message is left out, since it may quote data.
    pub(crate) fn panic() -> Self {
        let message = "sandal failed internally; if this was a write, check whether it was applied";
        Self::new(
            &FailureDetails { code: "internal", message, text: message.into(), ..FailureDetails::default() },
            None,
        )
    }

    pub(crate) fn indexed(mut self, indexing: Indexing, written: Option<&Written<'_>>) -> Self {
        if let Some(verdict) = &mut self.verdict {
            indexing.apply(verdict, written);
        }
        self.preview = self.preview.map(|preview| Box::new(preview.indexed(indexing, written)));
        self
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let text = match (error.verdict(), error.hint()) {
            (Some(verdict), _) if verdict.decision == Decision::Block && error.code() == ErrorCode::Blocked => {
                verdict.to_string()
            }
            (_, Some(hint)) => format!("{error}\nhint: {hint}"),
            (_, None) => error.to_string(),
        };
        let details = FailureDetails {
            code: error.code().as_str(),
            message: error.message(),
            text,
            hint: error.hint(),
            sqlstate: error.sqlstate(),
            approved: error.excess().map(|excess| excess.approved),
            actual: error.excess().map(|excess| excess.actual),
        };
        let preview = error.preview().cloned().map(|preview| Box::new(preview.into()));
        Self { preview, ..Self::new(&details, error.verdict()) }
    }
}
