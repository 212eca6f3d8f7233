//! The guard. `check` is native from end to end, since a Python frame would be a large part of its time.

use pyo3::prelude::*;
use pyo3::types::PyString;
use sandal_adapters::Decision;
use sandal_bridge::{Checker, Failure, Indexing};

use crate::OrRaise;
use crate::verdict::Verdict;

/// A shorter check is over before another thread could make use of the interpreter.
const DETACH_FROM_BYTES: usize = 4096;

/// The base of `sandal_db.Guard`.
#[pyclass(frozen, subclass, module = "sandal_db._native")]
pub struct Guard(Checker);

#[pymethods]
impl Guard {
    #[new]
    fn new(py: Python<'_>, dialect: &str, policy: &str) -> PyResult<Self> {
        Checker::new(dialect, policy, Indexing::Chars).map(Self).or_raise(py)
    }

    /// `postgres`, `mysql`, `sqlite` or `mongodb`.
    #[getter]
    fn dialect(&self) -> &'static str {
        self.0.dialect().as_str()
    }

    /// A copy of the whole policy, defaults included, with the keys of a policy file.
    #[getter]
    fn policy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (self.0.policy(),))
    }

    /// The verdict on one operation. A refusal is a verdict too, and raises nothing.
    ///
    /// For MongoDB, `query` may be a command as a dict, and `params` fills each `{"$param": n}`.
    #[pyo3(signature = (query, params=None))]
    fn check(&self, query: &Bound<'_, PyAny>, params: Option<&Bound<'_, PyAny>>) -> PyResult<Verdict> {
        let py = query.py();
        if let (Ok(Ok(text)), None) = (query.cast::<PyString>().map(|text| text.to_str()), params) {
            return Ok(Verdict(match text {
                text if text.len() < DETACH_FROM_BYTES => self.0.check(text),
                text => py.detach(|| self.0.check(text)),
            }));
        }
        let encoded = py.import("sandal_db._params")?.call_method1("guard_input", (query, params))?;
        let (operation, params, written): (String, Option<String>, bool) = encoded.extract()?;
        self.0.check_operation(&operation, params.as_deref(), written).map(Verdict).or_raise(py)
    }

    /// The query to run in place of `query`.
    ///
    /// Raises `BlockedError` or `ApprovalError`, with the verdict, unless the decision is `allow`.
    #[pyo3(signature = (query, params=None))]
    fn enforce(&self, query: &Bound<'_, PyAny>, params: Option<&Bound<'_, PyAny>>) -> PyResult<String> {
        let Verdict(mut verdict) = self.check(query, params)?;
        let allowed = verdict.query.take().filter(|_| verdict.decision == Decision::Allow);
        allowed.ok_or_else(|| Failure::refusal(&verdict)).or_raise(query.py())
    }
}
