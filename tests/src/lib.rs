//! What the tests of every crate share: real servers, fresh databases, plain drivers and the cases.
//!
//! Nothing here depends on Sandal, so it can serve as the witness. Every call blocks, and works the same in a plain
//! test and in an async one. A call that cannot do its job panics, which fails the test.

mod cases;
mod database;
mod engine;
mod mongodb_fixture;
mod plain;
mod server;

pub use cases::{ACCESS_POLICY, Case, LISTED_ACCESS_POLICY, access_cases, cases, fuzz_seeds, listed_cases};
pub use database::{Database, unique_name};
pub use engine::Engine;
pub use plain::{Plain, Row, Table};
pub use server::{PrivateServer, Server};
