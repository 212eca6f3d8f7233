//! What the Python and Node bindings share. A host sends a request as JSON, and gets back JSON, rows and a verdict.
//! Only the last two need converting natively, so each binding is little more than that conversion.

mod check;
mod failure;
mod policy;
mod reply;
mod request;
mod runtime;
mod session;

pub use crate::{
    check::{Checker, Indexing},
    failure::{Failure, Result},
    reply::Reply,
    runtime::{Canceller, Driver, audit, block_on, spawn},
    session::{Session, idempotency_table},
};

/// Parses JSON that a host built from its caller's arguments.
fn parse<T: serde::de::DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    // By way of a value, so that an error names no position in a text that the caller never saw.
    serde_json::from_str(json).and_then(serde_json::from_value)
}
