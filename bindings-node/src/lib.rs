//! The native half of the `sandal-db` package. `ts/` holds the public classes, and `ts/native.ts` the types of this.
//!
//! Results cross as JSON text, which V8 parses several times faster than Node-API can build the same objects.

mod audit;
pub mod guard;
mod rows;
pub mod session;
mod verdict;

use napi_derive::napi;
use sandal_bridge::Failure;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An error whose message is JSON, which `ts/errors.ts` reads.
fn thrown(failure: Failure) -> napi::Error {
    napi::Error::new(napi::Status::Unknown, failure_json(&failure))
}

fn failure_json(Failure { details, verdict, .. }: &Failure) -> String {
    let verdict = verdict.as_ref().map(|verdict| verdict::whole(verdict, verdict::Extras::Now));
    json!({"details": details, "verdict": verdict}).to_string()
}

/// The statement that creates the table of idempotency keys.
#[napi(catch_unwind)]
pub fn idempotency_table(dialect: String) -> napi::Result<String> {
    sandal_bridge::idempotency_table(&dialect).map_err(thrown)
}

/// Serves one SQLite connection for the parent process, until that closes it.
#[napi(catch_unwind)]
pub fn serve_sqlite() {
    sandal_bridge::serve_sqlite();
}

/// Runs the command line, whose first item is the program's name, and returns the exit code.
#[napi(catch_unwind)]
pub fn run_cli(args: Vec<String>) -> u8 {
    sandal_cli::run(args)
}
