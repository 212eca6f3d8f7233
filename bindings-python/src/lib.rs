//! The native half of the `sandal_db` package. `python/sandal_db` holds the public classes.

mod bell;
mod guard;
mod rows;
mod session;
mod verdict;

use std::ffi::OsString;

use pyo3::prelude::*;
use sandal_bridge::Failure;

use crate::verdict::Verdict;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Makes a failure the exception that `sandal_db` has for its code.
trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Failure> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|Failure { details, verdict, preview }| {
            let preview = preview.map(|preview| session::unpack(py, *preview)).transpose()?;
            let arguments = (details, verdict.map(|verdict| Verdict(*verdict)), preview);
            Err(PyErr::from_value(py.import("sandal_db._errors")?.call_method1("from_failure", arguments)?))
        })
    }
}

/// The statement that creates the table where domain tools record their idempotency keys.
#[pyfunction]
fn idempotency_table(py: Python<'_>, dialect: &str) -> PyResult<String> {
    sandal_bridge::idempotency_table(dialect).or_raise(py)
}

/// Runs the command line, whose first item is the program's name, and returns the exit code.
#[pyfunction]
fn run_cli(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| sandal_cli::run(args))
}

/// Serves one SQLite connection for the parent process, until that closes it.
#[pyfunction]
fn serve_sqlite(py: Python<'_>) {
    py.detach(sandal_bridge::serve_sqlite);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<bell::Bell>()?;
    module.add_class::<guard::Guard>()?;
    module.add_class::<Verdict>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Call>()?;
    module.add_class::<session::Handle>()?;
    module.add_function(wrap_pyfunction!(idempotency_table, module)?)?;
    module.add_function(wrap_pyfunction!(serve_sqlite, module)?)?;
    module.add_function(wrap_pyfunction!(run_cli, module)?)
}
