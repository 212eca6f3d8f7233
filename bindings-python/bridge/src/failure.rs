//! What a host turns into an exception.

use std::fmt::Display;

use sandal_adapters::{Decision, Error, ErrorCode, Verdict};
use serde_json::{Value as Json, json};

use crate::Indexing;

/// The result of a call across the bridge.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A refusal or a failure.
#[derive(Debug)]
pub struct Failure {
    /// `code`, `message`, `hint`, `sqlstate`, `approved` and `actual`, and in `text` the whole of it for a model.
    pub details: Json,
    /// The verdict, if there was one.
    pub verdict: Option<Box<Verdict>>,
}

impl Failure {
    /// The failure to run what `verdict` does not allow.
    pub fn refusal(verdict: &Verdict) -> Self {
        let code = if verdict.decision == Decision::Confirm { ErrorCode::NeedsApproval } else { ErrorCode::Blocked };
        let finding = verdict.findings.first();
        let (message, hint) =
            (finding.map_or("the policy does not allow it", |f| &f.message), finding.map(|f| &f.hint));
        let details = json!({"code": code.as_str(), "message": message, "hint": hint, "text": verdict.to_string()});
        Self { details, verdict: Some(Box::new(verdict.clone())) }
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
        Self { details: json!({"code": "internal", "message": message, "text": message}), verdict: None }
    }

    pub(crate) fn indexed(mut self, indexing: Indexing, query: Option<&str>) -> Self {
        self.verdict.iter_mut().for_each(|verdict| indexing.apply(verdict, query));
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
        Self {
            details: crate::reply::extended(json!(error), "text", text),
            verdict: error.verdict().cloned().map(Box::new),
        }
    }
}
