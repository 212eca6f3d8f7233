//! SQLite's errors, as ours.

use rusqlite::ErrorCode as Code;

use crate::{Error, ErrorCode};

pub(super) fn unreadable_name() -> Error {
    Error::new(ErrorCode::Database, "the statement uses a table or column whose name or type is not UTF-8")
        .with_hint("name the other columns in place of `*`")
}

#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg),
            other => (other.sqlite_error_code(), other.to_string()),
        };
        // The authorizer lets every column be read, but rusqlite refuses for it where a name is not UTF-8.
        if message == "authorizer malfunction" || (message.starts_with("access to ") && message.ends_with("prohibited"))
        {
            return unreadable_name();
        }
        let (code, name) = match code {
            Some(Code::DatabaseBusy | Code::DatabaseLocked) => (ErrorCode::Timeout, "SQLITE_BUSY"),
            Some(Code::OperationInterrupted) => (ErrorCode::Timeout, "SQLITE_INTERRUPT"),
            Some(Code::CannotOpen) => (ErrorCode::Connection, "SQLITE_CANTOPEN"),
            Some(Code::ConstraintViolation) => (ErrorCode::Database, "SQLITE_CONSTRAINT"),
            Some(Code::AuthorizationForStatementDenied) => (ErrorCode::Database, "SQLITE_AUTH"),
            Some(Code::ReadOnly) => (ErrorCode::Database, "SQLITE_READONLY"),
            Some(Code::NotADatabase) => (ErrorCode::Database, "SQLITE_NOTADB"),
            Some(Code::DatabaseCorrupt) => (ErrorCode::Database, "SQLITE_CORRUPT"),
            Some(Code::DiskFull) => (ErrorCode::Database, "SQLITE_FULL"),
            Some(Code::TooBig) => (ErrorCode::Database, "SQLITE_TOOBIG"),
            _ => (ErrorCode::Database, "SQLITE_ERROR"),
        };
        Self::new(code, message).with_sqlstate(name)
    }
}
