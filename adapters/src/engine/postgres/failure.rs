//! The server's errors and warnings.

use std::borrow::Cow;

use crate::{Error, ErrorCode, Warning, WarningLevel};

/// The fields of an error or notice response, which may have been cut short.
pub(super) struct Failure<'a>(&'a [u8]);

impl<'a> Failure<'a> {
    pub fn parse(body: &'a [u8]) -> Self {
        Self(body)
    }

    fn field(&self, tag: u8) -> Option<Cow<'a, str>> {
        self.0.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag])).map(String::from_utf8_lossy)
    }

    /// The text may quote values, so it is kept only if `detailed`. Debugging output is no warning.
    pub fn into_warning(self, detailed: bool) -> Option<Warning> {
        let level = match &*self.field(b'V')? {
            "WARNING" => WarningLevel::Warning,
            "NOTICE" | "INFO" => WarningLevel::Note,
            _ => return None,
        };
        let message = if detailed { self.field(b'M') } else { None };
        Some(Warning::new(level, self.field(b'C')?, message.as_deref()))
    }

    /// The detail quotes whole rows and keys, so it is kept only if `detailed`.
    pub fn into_error(self, detailed: bool) -> Error {
        let sqlstate = self.field(b'C').unwrap_or_default();
        let severity = self.field(b'V').or_else(|| self.field(b'S')).unwrap_or_default();
        let code = match (&*severity, &*sqlstate) {
            ("FATAL" | "PANIC", _) => ErrorCode::Connection,
            (_, "57014" | "55P03") => ErrorCode::Timeout,
            // The number of parameters is the only thing in a request that can break the protocol.
            (_, "08P01") => ErrorCode::InvalidArgument,
            _ => ErrorCode::Database,
        };
        let mut message = self.field(b'M').unwrap_or_default().into_owned();
        if let Some(detail) = self.field(b'D').filter(|_| detailed) {
            message = format!("{message}: {detail}");
        }
        let error = Error::new(code, message.replace('\n', " ")).with_sqlstate(sqlstate);
        // A hint may suggest the name of a denied column.
        match self.field(b'H').filter(|_| detailed) {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }
}
