//! Keeps our SQLite out of the host's process.
//!
//! File locks belong to a process. Two copies of SQLite in one cannot see each other's locks, and each drops the other's
//! when it closes the file, which loses commits and corrupts data. A host often has a copy of its own, so each
//! connection to a SQLite file is an ordinary `Database` in a child process, reached through its standard streams.

mod messages;
mod process;
mod remote;
mod serve;

pub use self::serve::serve_sqlite;
pub(crate) use self::{messages::Opening, process::Lent, remote::Remote};
