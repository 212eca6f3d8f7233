//! The one error type, with codes that stay the same in every release.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use sandal_core::Verdict;
use schemars::JsonSchema;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// The longest message kept. A server may quote a whole value in its error.
const MAX_MESSAGE_BYTES: usize = 2000;

/// The result of a call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation did not happen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// A bad URL, path, policy or option.
    Config,
    /// Parameters or tool arguments that do not fit, or a call of the wrong kind for the statement.
    InvalidArgument,
    /// The guard blocked the operation.
    Blocked,
    /// The planner's estimate is above `max_cost`.
    TooCostly,
    /// The write needs an approval, its phrase, or a ceiling.
    NeedsApproval,
    /// The person who was asked said no, or did not answer.
    Declined,
    /// The write would have changed more rows than were approved, so it changed none.
    Exceeded,
    /// The preview was altered, or belongs to another database, context or approval.
    PreviewMismatch,
    /// The preview has already been executed or declined.
    PreviewUsed,
    /// The preview is older than `limits.preview_for`.
    PreviewExpired,
    /// The rows are no longer as the preview showed them, so nothing was changed.
    StalePreview,
    /// The write cannot be undone, as when one of its rows has changed since.
    UndoConflict,
    /// The ledger has no such write.
    NotFound,
    /// The idempotency key was used before with other arguments.
    IdempotencyConflict,
    /// The audit record could not be written.
    Audit,
    /// The server could not be reached, refused the login, or went away.
    Connection,
    /// The statement ran out of time, or waited too long for a lock.
    Timeout,
    /// The connection died at a point where the write may or may not have been applied.
    OutcomeUnknown,
    /// The server refused the statement.
    Database,
}

impl ErrorCode {
    /// The code as it appears in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::InvalidArgument => "invalid_argument",
            Self::Blocked => "blocked",
            Self::TooCostly => "too_costly",
            Self::NeedsApproval => "needs_approval",
            Self::Declined => "declined",
            Self::Exceeded => "exceeded",
            Self::PreviewMismatch => "preview_mismatch",
            Self::PreviewUsed => "preview_used",
            Self::PreviewExpired => "preview_expired",
            Self::StalePreview => "stale_preview",
            Self::UndoConflict => "undo_conflict",
            Self::NotFound => "not_found",
            Self::IdempotencyConflict => "idempotency_conflict",
            Self::Audit => "audit",
            Self::Connection => "connection",
            Self::Timeout => "timeout",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Database => "database",
        }
    }

    /// The broad kind of failure, which picks an exit code or an exception class.
    pub fn class(self) -> ErrorClass {
        match self {
            Self::Config | Self::InvalidArgument | Self::Audit | Self::NotFound => ErrorClass::Usage,
            Self::Blocked
            | Self::TooCostly
            | Self::Exceeded
            | Self::IdempotencyConflict
            | Self::StalePreview
            | Self::UndoConflict => ErrorClass::Blocked,
            Self::NeedsApproval | Self::Declined | Self::PreviewMismatch | Self::PreviewUsed | Self::PreviewExpired => {
                ErrorClass::Unapproved
            }
            Self::Connection | Self::Timeout | Self::OutcomeUnknown | Self::Database => ErrorClass::Database,
        }
    }
}

/// The four kinds of [`ErrorCode`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// Sandal refused the operation, or rolled it back.
    Blocked,
    /// Bad usage or configuration.
    Usage,
    /// No valid approval.
    Unapproved,
    /// The database failed.
    Database,
}

/// Both numbers of an [`ErrorCode::Exceeded`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Excess {
    /// The rows that were approved.
    pub approved: u64,
    /// The rows that the write would have changed.
    pub actual: u64,
}

/// A refusal or a failure. It never holds a password.
///
/// It serialises as `{code, message}`, with `hint`, `sqlstate`, `approved` and `actual` where it has them.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    code: ErrorCode,
    message: String,
    hint: Option<String>,
    sqlstate: Option<String>,
    /// MySQL's own number for it.
    number: Option<u16>,
    excess: Option<Excess>,
    verdict: Option<Verdict>,
    /// The preview that it offers. Its type is not named here, since everything depends on errors.
    offer: Option<Arc<dyn Any + Send + Sync>>,
}

fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn were(number: u64) -> String {
    format!("{number} {}", if number == 1 { "was" } else { "were" })
}

impl Error {
    /// An error with this code and message.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self(Box::new(Details {
            code,
            message,
            hint: None,
            sqlstate: None,
            number: None,
            excess: None,
            verdict: None,
            offer: None,
        }))
    }

    /// Adds advice on what to do instead.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Why it happened.
    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// What happened, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do instead.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The server's SQLSTATE, or the error code of SQLite or MongoDB.
    pub fn sqlstate(&self) -> Option<&str> {
        self.0.sqlstate.as_deref()
    }

    /// The approved and actual numbers of rows, when a write exceeded its approval.
    pub fn excess(&self) -> Option<Excess> {
        self.0.excess
    }

    /// The verdict, if the operation got as far as having one.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.0.verdict.as_ref()
    }

    pub(crate) fn offer<T: Any>(&self) -> Option<&T> {
        self.0.offer.as_ref()?.downcast_ref()
    }

    pub(crate) fn with_offer(mut self, offer: impl Any + Send + Sync) -> Self {
        self.0.offer = Some(Arc::new(offer));
        self
    }

    pub(crate) fn stale(since: String) -> Self {
        Self::new(ErrorCode::StalePreview, format!("nothing was changed, since {since}")).with_hint("preview it again")
    }

    pub(crate) fn answered(state: &str) -> Self {
        let message = format!("the preview has already been answered, and its state is `{state}`");
        Self::new(ErrorCode::PreviewUsed, message).with_hint("preview it again")
    }

    pub(crate) fn expired(at: &str) -> Self {
        Self::new(ErrorCode::PreviewExpired, format!("the preview expired at {at}")).with_hint("preview it again")
    }

    /// Says which of several steps failed.
    pub(crate) fn in_step(mut self, position: usize, steps: usize) -> Self {
        if steps > 1 {
            self.0.message = format!("step {}: {}", position + 1, self.0.message);
        }
        self
    }

    /// What kind of failure it is, without any value that its message may quote.
    pub(crate) fn summary(&self) -> String {
        self.sqlstate()
            .map_or_else(|| self.code().as_str().to_owned(), |state| format!("{} {state}", self.code().as_str()))
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Config, message)
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    /// A connection error that says `what` failed, followed by the chain of causes.
    pub(crate) fn connection(what: &str, cause: &dyn std::error::Error) -> Self {
        let mut message = what.to_owned();
        for cause in std::iter::successors(Some(cause), |cause| cause.source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(ErrorCode::Connection, message)
    }

    pub(crate) fn parameter_count(expected: usize, given: usize) -> Self {
        Self::argument(format!(
            "the statement takes {}, but {} given",
            counted(expected as u64, "parameter"),
            were(given as u64)
        ))
        .with_hint("pass one value for each placeholder, in order")
    }

    pub(crate) fn exceeded(excess: Excess, place: &str) -> Self {
        let Excess { approved, actual } = excess;
        let (actual, approved) = (counted(actual, "row"), were(approved));
        let message = format!("rolled back: the write would change {actual}{place}, but {approved} approved");
        let mut error = Self::new(ErrorCode::Exceeded, message)
            .with_hint("preview it again, or approve a higher ceiling, which counts cascaded rows too");
        error.0.excess = Some(excess);
        error
    }

    /// A write that cannot be rolled back was stopped short of its ceiling, when it had changed `done` rows.
    pub(crate) fn exceeded_after(excess: Excess, done: u64) -> Self {
        let (mut error, Excess { approved, actual }) = (Self::exceeded(excess, ""), excess);
        let (done, approved) = (counted(done, "row"), were(approved));
        error.0.message =
            format!("stopped after {done}: the write would change at least {actual}, but {approved} approved");
        error
    }

    pub(crate) fn with_sqlstate(mut self, sqlstate: impl Into<String>) -> Self {
        self.0.sqlstate = Some(sqlstate.into());
        self
    }

    pub(crate) fn with_number(mut self, number: u16) -> Self {
        self.0.number = Some(number);
        self
    }

    /// MySQL's own number for the error, which says more than its SQLSTATE.
    pub fn number(&self) -> Option<u16> {
        self.0.number
    }

    pub(crate) fn with_verdict(mut self, verdict: &Verdict) -> Self {
        self.0.verdict.get_or_insert_with(|| verdict.clone());
        self
    }

    /// Says what failed, before the message that says why.
    pub(crate) fn after(mut self, what: &str) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    /// Says which earlier steps stand, and takes back any word that nothing has changed.
    pub(crate) fn after_steps(self, standing: &str) -> Self {
        let code = self.code();
        let mut error = self.meaning(code, standing);
        if matches!(code, ErrorCode::Exceeded | ErrorCode::StalePreview) {
            error.0.message =
                error.0.message.replace("rolled back:", "not run:").replace("nothing was changed,", "not run,");
            error = error.with_hint("preview only the steps that are left");
        }
        error
    }

    /// Changes the code, and adds to the message what the failure means for the data.
    pub(crate) fn meaning(mut self, code: ErrorCode, consequence: &str) -> Self {
        self.0.code = code;
        self.0.message = format!("{}; {consequence}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("code", self.code().as_str())?;
        map.serialize_entry("message", self.message())?;
        for (key, text) in [("hint", self.hint()), ("sqlstate", self.sqlstate())] {
            if let Some(text) = text {
                map.serialize_entry(key, text)?;
            }
        }
        if let Some(excess) = self.excess() {
            map.serialize_entry("approved", &excess.approved)?;
            map.serialize_entry("actual", &excess.actual)?;
        }
        map.end()
    }
}
