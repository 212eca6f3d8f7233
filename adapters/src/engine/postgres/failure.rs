//! The server's errors and warnings, and how much of their text a caller may see.

use std::borrow::Cow;

use crate::engine::{Settings, lock_hint, timeout_hint, withheld};
use crate::error::{Error, ErrorCode};
use crate::rows::{Warning, WarningLevel};

/// The classes of error whose message names objects and limits, and never a value.
const IMPERSONAL_CLASSES: [&str; 13] = ["08", "0A", "21", "23", "25", "28", "2B", "3D", "40", "53", "54", "55", "57"];

/// What the commonest errors about data mean, for when their own text is withheld.
const MEANINGS: [(&str, &str); 12] = [
    ("22001", "a value is too long for its column"),
    ("22003", "a number is out of range for its type"),
    ("22004", "a null value is not allowed here"),
    ("22007", "a text is not a valid date or time"),
    ("22008", "a date or time is out of range"),
    ("22012", "division by zero"),
    ("2201B", "a regular expression is invalid"),
    ("22021", "a text is not valid in its encoding"),
    ("22023", "an argument is invalid"),
    ("22P02", "a text is not a valid value of the type that it was converted to"),
    ("23", "a constraint was violated"),
    ("P0", "a trigger or function raised an error"),
];

/// How much of the server's text may be passed on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disclosure {
    Everything,
    /// Some data is closed, so nothing that may quote a value.
    NoValues,
    /// The caller's expressions may also have run on other tenants' rows, where `note::regclass` makes a name of one.
    NoValuesOrRuntimeNames,
}

impl Disclosure {
    pub fn under(settings: &Settings) -> Self {
        match (settings.restricted, settings.has_tenants) {
            (_, true) => Self::NoValuesOrRuntimeNames,
            (true, false) => Self::NoValues,
            (false, false) => Self::Everything,
        }
    }
}

/// The fields of an error or notice response, which may have been cut short.
pub(super) struct Failure<'a>(&'a [u8]);

/// The protocol's letter for each field.
mod field {
    pub const SEVERITY: u8 = b'V';
    pub const LOCAL_SEVERITY: u8 = b'S';
    pub const SQLSTATE: u8 = b'C';
    pub const MESSAGE: u8 = b'M';
    pub const DETAIL: u8 = b'D';
    pub const HINT: u8 = b'H';
    pub const POSITION: u8 = b'P';
    pub const CALL_STACK: u8 = b'W';
    pub const ROUTINE: u8 = b'R';
}

impl<'a> Failure<'a> {
    pub fn parse(body: &'a [u8]) -> Self {
        Self(body)
    }

    fn field(&self, tag: u8) -> Option<Cow<'a, str>> {
        self.0.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag])).map(String::from_utf8_lossy)
    }

    /// Debugging output is no warning.
    pub fn into_warning(self, disclosure: Disclosure) -> Option<Warning> {
        let level = match &*self.field(field::SEVERITY)? {
            "WARNING" => WarningLevel::Warning,
            "NOTICE" | "INFO" => WarningLevel::Note,
            _ => return None,
        };
        let message = if disclosure == Disclosure::Everything { self.field(field::MESSAGE) } else { None };
        Some(Warning::new(level, self.field(field::SQLSTATE)?, message.as_deref()))
    }

    pub fn into_error(self, disclosure: Disclosure) -> Error {
        let text = |tag| self.field(tag).unwrap_or(Cow::Borrowed(""));
        let sqlstate = text(field::SQLSTATE);
        let severity = self.field(field::SEVERITY).unwrap_or_else(|| text(field::LOCAL_SEVERITY));
        let (code, own_hint) = match (&*severity, &*sqlstate) {
            ("FATAL" | "PANIC", _) => (ErrorCode::Connection, None),
            (_, "57014") => (ErrorCode::Timeout, Some(timeout_hint())),
            (_, "55P03") => (ErrorCode::Timeout, Some(lock_hint())),
            // The number of parameters is the only thing in a request that can break the protocol.
            (_, "08P01") => (ErrorCode::InvalidArgument, None),
            _ => (ErrorCode::Database, None),
        };
        // The detail quotes whole rows and keys, and a hint may suggest the name of a denied column.
        let (message, hint) = match (disclosure, self.field(field::DETAIL)) {
            (Disclosure::Everything, Some(detail)) => {
                (format!("{}: {detail}", text(field::MESSAGE)), self.field(field::HINT))
            }
            (Disclosure::Everything, None) => (text(field::MESSAGE).into_owned(), self.field(field::HINT)),
            _ if self.quotes_no_value(&sqlstate, disclosure) => (text(field::MESSAGE).into_owned(), None),
            _ => {
                let meaning = MEANINGS.iter().find(|(start, _)| sqlstate.starts_with(start));
                (withheld(meaning.map(|(_, meaning)| *meaning), &sqlstate), None)
            }
        };
        let error = Error::new(code, message.replace('\n', " ")).with_sqlstate(sqlstate);
        match hint.as_deref().or(own_hint) {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }

    fn quotes_no_value(&self, sqlstate: &str, disclosure: Disclosure) -> bool {
        // `RAISE` can give any text any code.
        if self.field(field::ROUTINE).is_some_and(|routine| routine == "exec_stmt_raise") {
            return false;
        }
        let is_about_the_text = self.field(field::POSITION).is_some() && self.field(field::CALL_STACK).is_none();
        let is_about_names = ["42", "3F"].iter().any(|class| sqlstate.starts_with(class));
        is_about_the_text
            || sqlstate == "42501"
            || (is_about_names && disclosure == Disclosure::NoValues)
            || IMPERSONAL_CLASSES.iter().any(|class| sqlstate.starts_with(class))
    }
}
