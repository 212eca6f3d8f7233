//! The guard. `check` is native from end to end, since a Python frame would be a large part of its time.

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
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
    fn new(py: Python<'_>, dialect: &str, policy: &str, knowledge: &str) -> PyResult<Self> {
        py.detach(|| Checker::new(dialect, policy, knowledge, Indexing::Chars)).map(Self).or_raise(py)
    }

    fn _knowledge(&self) -> String {
        self.0.knowledge()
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
    /// For MongoDB, `query` may be a command as a dict, and `params` fills each `{"$param": n}`. Under a policy with
    /// `tenancy`, `tenant` says whose rows the operation may reach.
    #[pyo3(signature = (query, params=None, *, tenant=None))]
    fn check(
        &self,
        query: &Bound<'_, PyAny>,
        params: Option<&Bound<'_, PyAny>>,
        tenant: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Verdict> {
        let (py, tenant) = (query.py(), tenant.map(tenant_text).transpose()?);
        if let (Ok(Ok(text)), None) = (query.cast::<PyString>().map(|text| text.to_str()), params) {
            return Ok(Verdict(match text {
                text if text.len() < DETACH_FROM_BYTES => self.0.check(text, tenant),
                text => py.detach(|| self.0.check(text, tenant)),
            }));
        }
        let encoded = py.import("sandal_db._params")?.call_method1("guard_input", (query, params))?;
        let (operation, params, written): (String, Option<String>, bool) = encoded.extract()?;
        self.0.check_operation(&operation, params.as_deref(), written, tenant).map(Verdict).or_raise(py)
    }

    /// The query to run in place of `query`.
    ///
    /// Raises `BlockedError` or `ApprovalError`, with the verdict, unless the decision is `allow`.
    #[pyo3(signature = (query, params=None, *, tenant=None))]
    fn enforce(
        &self,
        query: &Bound<'_, PyAny>,
        params: Option<&Bound<'_, PyAny>>,
        tenant: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<String> {
        let Verdict(mut verdict) = self.check(query, params, tenant)?;
        verdict.query.take().ok_or_else(|| Failure::refusal(&verdict)).or_raise(query.py())
    }

    fn _review(&self, py: Python<'_>, script: &str, in_transaction: bool) -> String {
        py.detach(|| self.0.review(script, in_transaction))
    }

    fn _split(&self, py: Python<'_>, script: &str) -> String {
        py.detach(|| self.0.split(script))
    }
}

/// The usual two types are converted here, without a Python frame.
fn tenant_text(tenant: &Bound<'_, PyAny>) -> PyResult<String> {
    if tenant.is_exact_instance_of::<PyString>() || tenant.is_exact_instance_of::<PyInt>() {
        return tenant.str()?.extract();
    }
    tenant.py().import("sandal_db._settings")?.call_method1("tenant_text", (tenant,))?.extract()
}
