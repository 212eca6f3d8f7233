//! What the Python and Node bindings share. A host sends a request as JSON, and gets back JSON, rows and a verdict.
//! Only the last two need converting natively, so each binding is little more than that conversion.

mod answer;
mod audit;
mod check;
mod child;
mod failure;
mod files;
mod handle;
mod placeholders;
mod policy;
mod reply;
mod request;
mod runtime;
mod session;
mod settings;
mod spans;
mod strict;
mod tools;
#[cfg(test)]
mod types;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::{
    audit::Sink,
    check::Checker,
    child::serve_sqlite,
    failure::{Failure, Result},
    handle::Handle,
    reply::Reply,
    runtime::{Canceller, Driver, Start, block_on, spawn},
    session::{Session, idempotency_table},
    spans::Indexing,
};

/// Parses JSON that a host built from its caller's arguments.
fn parse<T: serde::de::DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    // An error goes by way of a value, so that it names no position in a text that the caller never saw.
    serde_json::from_str(json).or_else(|_| serde_json::from_str(json).and_then(serde_json::from_value))
}

/// The JSON of a message, whose types all have one.
pub fn to_json(message: &impl serde::Serialize) -> String {
    serde_json::to_string(message).unwrap_or_else(|_| "null".into())
}

/// Nothing that a lock guards here can be left half changed, so poisoning is ignored.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
