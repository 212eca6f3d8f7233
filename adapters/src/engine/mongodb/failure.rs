//! Turns the driver's and the server's errors into ours.

use mongodb::error::ErrorKind;

use crate::{Error, ErrorCode};

/// What an error may say. The server quotes whole documents in many, and any value in most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wording {
    Servers,
    /// Some data is closed, so the server's text passes only for codes whose text never holds any.
    Guarded,
}

const UNAUTHORIZED: i32 = 13;
const DUPLICATE_KEY: i32 = 11000;
const TIMED_OUT: [i32; 3] = [24, 50, 262];
const STEPPING_DOWN: [i32; 7] = [91, 189, 10107, 11600, 11602, 13435, 13436];

/// Errors about names, options, indexes and transactions.
const WITHOUT_DATA: [i32; 22] =
    [18, 20, 26, 27, 40, 48, 59, 68, 72, 73, 85, 86, 112, 115, 121, 166, 168, 251, 263, 292, 40324, 40415];

impl Wording {
    pub fn failure(self, error: mongodb::error::Error) -> Error {
        match *error.kind {
            ErrorKind::Command(refusal) => self.refusal(refusal.code, &refusal.message),
            ErrorKind::InvalidArgument { message, .. } => Error::argument(message),
            ErrorKind::Write(failure) => {
                Error::new(ErrorCode::Timeout, format!("the write concern was not met: {failure:?}"))
            }
            ErrorKind::ServerSelection { message, .. } => {
                // The rest describes the whole topology, with the cause at the end of a server's entry.
                let cause = message.split_once("Error: Kind: ").and_then(|(_, cause)| cause.split(", labels").next());
                Error::new(ErrorCode::Connection, format!("no MongoDB server answers: {}", cause.unwrap_or(&message)))
            }
            kind => Error::connection("the connection to the server failed", &kind),
        }
    }

    pub fn refusal(self, number: i32, message: &str) -> Error {
        let (code, message) = match number {
            _ if TIMED_OUT.contains(&number) => (ErrorCode::Timeout, message),
            _ if STEPPING_DOWN.contains(&number) => (ErrorCode::Connection, message),
            // The rest repeats the command.
            UNAUTHORIZED => (ErrorCode::Database, message.split_once(" { ").map_or(message, |(start, _)| start)),
            _ if self == Self::Servers || WITHOUT_DATA.contains(&number) => (ErrorCode::Database, message),
            DUPLICATE_KEY => (ErrorCode::Database, "duplicate entry for a unique index"),
            _ => return withheld(number),
        };
        Error::new(code, message.replace('\n', " ")).with_sqlstate(number.to_string())
    }
}

fn withheld(number: i32) -> Error {
    let cause = match number {
        14 => "a value has the wrong type for its operator",
        28 => "a path leads through an array or a plain value; name an array's elements with `$`, `$[]` or a position",
        66 => "the write would change `_id`",
        241 => "a value cannot be converted; use `$convert` with `onError`",
        291 => "the query needs an index that does not exist",
        16755 => "a geospatial index cannot take a document's location",
        40228 => "the new root is missing or is no document; `$match` the documents that have one first",
        _ => "the command is not valid, or does not fit a document that it met",
    };
    Error::new(ErrorCode::Database, format!("MongoDB error {number}: {cause}"))
        .with_hint("the server's own text is withheld, since it may quote data that the policy closes")
        .with_sqlstate(number.to_string())
}

/// Whether an error that planning alone gives can be shown. Choosing between plans runs each for a moment.
pub(super) fn precedes_data(message: &str) -> bool {
    !["error during", "error while"].iter().any(|running| message.contains(running))
}

pub(super) fn unreadable(error: bson::error::Error) -> Error {
    Error::new(ErrorCode::Database, format!("the server's reply cannot be read: {error}"))
}
