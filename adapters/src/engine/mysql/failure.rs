//! The server's errors, and how much of their text a caller may see.

use mysql_async::{DriverError, ServerError};

use crate::engine::{lock_hint, timeout_hint, withheld};
use crate::error::{Error, ErrorCode};

const LOCK_WAIT_TIMED_OUT: u16 = 1205;

/// MariaDB's and MySQL's.
const STATEMENT_TIMED_OUT: [u16; 2] = [1969, 3024];

/// The server is shutting down, has killed the session, or found it idle for too long.
const DISCONNECTED: [u16; 3] = [1053, 1927, 4031];

/// The classes of SQLSTATE whose message names objects, and never a value.
const IMPERSONAL_CLASSES: [&str; 7] = ["08", "21", "25", "3D", "40", "42", "70"];

/// Such as a date that does not exist. Its SQLSTATE is the general one.
const WRONG_VALUE: u16 = 1525;

/// The other errors of that kind.
const IMPERSONAL: [u16; 24] = [
    1048, // a column cannot be null
    1052, // a column is ambiguous
    1093, // the target of a write is read in its subquery
    1111, // an aggregate is misplaced
    1175, // safe updates
    1264, // out of range for a column
    1265, // truncated for a column
    1267, // collations do not mix
    1288, // a view cannot be updated
    1290, // the server is read-only
    1356, // a view is broken
    1364, // a column has no default
    1365, // division by zero
    1406, // too long for a column
    1451, // a foreign key holds the parent
    1452, // a foreign key has no parent
    3065, // DISTINCT is sorted by what it does not select
    3105, // a generated column is assigned
    3579, // a window is not defined
    3593, // a window function is misplaced
    3594, // so is its alias
    3636, // too many recursions
    3819, // MySQL's failed check
    4025, // MariaDB's failed check
];

/// What the commonest errors about data mean, for when their own text is withheld.
const MEANINGS: [(&str, &str); 4] = [
    ("23000", "duplicate entry for a unique key"),
    ("22003", "a number is out of range for its type"),
    ("22", "a value does not fit the type that it was converted to"),
    ("45", "a trigger or function raised an error"),
];

/// Under `restricted`, some data is closed, so the error must not quote a value.
pub(super) fn failure(error: mysql_async::Error, restricted: bool) -> Error {
    match error {
        mysql_async::Error::Server(error) => refusal(error, restricted),
        mysql_async::Error::Driver(DriverError::StmtParamsMismatch { required, supplied }) => {
            Error::parameter_count(required.into(), supplied)
        }
        error if is_too_large(&error) => Error::argument("the statement or a row is larger than one packet may be")
            .with_hint("send less at once, or raise `limits.max_bytes`"),
        error => Error::connection("the connection to the server was lost", &error),
    }
}

fn refusal(ServerError { code: number, message, state }: ServerError, restricted: bool) -> Error {
    // A SIGNAL can give any text any SQLSTATE.
    let is_signal = [1642, 1643, 1644].contains(&number);
    let is_impersonal = IMPERSONAL.contains(&number) || IMPERSONAL_CLASSES.iter().any(|class| state.starts_with(class));
    let error = match number {
        LOCK_WAIT_TIMED_OUT => Error::new(ErrorCode::Timeout, message).with_hint(lock_hint()),
        _ if STATEMENT_TIMED_OUT.contains(&number) => Error::new(ErrorCode::Timeout, message).with_hint(timeout_hint()),
        _ if DISCONNECTED.contains(&number) => Error::new(ErrorCode::Connection, message),
        _ if restricted && (is_signal || !is_impersonal) => {
            let class = if number == WRONG_VALUE { "22" } else { &state };
            let meaning = MEANINGS.iter().find(|(start, _)| class.starts_with(start)).map(|(_, meaning)| *meaning);
            Error::new(ErrorCode::Database, withheld(meaning, &number.to_string()))
        }
        _ => Error::new(ErrorCode::Database, message.replace('\n', " ")),
    };
    error.with_sqlstate(state).with_number(number)
}

pub(super) fn is_too_large(error: &mysql_async::Error) -> bool {
    !matches!(error, mysql_async::Error::Server(_)) && format!("{error:?}").contains("PacketTooLarge")
}
