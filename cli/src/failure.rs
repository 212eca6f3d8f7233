//! What ends a command, and the exit code that it maps to.

use std::fmt::Display;
use std::io;

use sandal_adapters::{Error, ErrorClass, ErrorCode};

use crate::render::screen::{self, DIM, RED, paint};

/// The process's exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    #[default]
    Done = 0,
    Blocked = 1,
    Usage = 2,
    NeedsApproval = 3,
    Failed = 4,
    /// An export holds only part of the result.
    Cut = 5,
    /// A write was committed, and the answer could not be printed. A script must not run it again.
    Unreported = 6,
    Interrupted = 130,
    ClosedPipe = 141,
    Terminated = 143,
}

/// A fault to show to the person: one line, and advice apart from it.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    pub hint: Option<String>,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), hint: None }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub fn interrupted() -> Self {
        Self::new(Exit::Interrupted, "cancelled")
    }

    pub fn terminated() -> Self {
        Self::new(Exit::Terminated, "told to stop")
    }

    /// Ends with this code and no further word.
    pub fn already_reported(exit: Exit) -> Self {
        Self::new(exit, "")
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Prints the fault on standard error. A reader that closed its pipe has asked for no more, so it gets none.
    pub fn report(&self) {
        if self.exit == Exit::ClosedPipe || self.message.is_empty() {
            return;
        }
        screen::aside(format_args!("{} {}", paint(RED, "error:"), screen::one_line(&self.message)));
        if let Some(hint) = &self.hint {
            screen::aside(paint(DIM, format_args!("  help: {}", screen::one_line(hint))));
        }
    }
}

impl From<ErrorClass> for Exit {
    fn from(class: ErrorClass) -> Self {
        match class {
            ErrorClass::Blocked => Self::Blocked,
            ErrorClass::Usage => Self::Usage,
            ErrorClass::Unapproved => Self::NeedsApproval,
            ErrorClass::Database => Self::Failed,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut hint = error.hint().map(str::to_owned);
        if error.code() == ErrorCode::Timeout && !format!("{error} {hint:?}").contains("lock") {
            let flag = "`--timeout TIME` sets the limit for one command";
            hint = Some(hint.map_or_else(|| flag.to_owned(), |hint| format!("{hint}; {flag}")));
        }
        if ["permission denied for", "command denied to user"].iter().any(|words| error.message().contains(words)) {
            hint.get_or_insert_with(|| {
                "`sandal-db role`, run as an administrator, prints the grants that reads and writes need".to_owned()
            });
        }
        Self { hint, ..Self::new(error.code().class().into(), error) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let exit = if error.kind() == io::ErrorKind::BrokenPipe { Exit::ClosedPipe } else { Exit::Usage };
        Self::new(exit, error)
    }
}
