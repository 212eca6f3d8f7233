//! The verdict. Each attribute is converted when it is read.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::PyString;
use sandal_adapters::{Count, Decision};
use serde_json::json;

/// What an operation is, and whether it may run.
///
/// It is true only if the decision is `allow`. `str()` gives the findings and hints, fit to hand back to a model.
#[pyclass(frozen, eq, module = "sandal_db")]
#[derive(PartialEq)]
pub struct Verdict(pub sandal_adapters::Verdict);

#[pymethods]
impl Verdict {
    /// `allow`, `confirm` or `block`.
    #[getter]
    fn decision(&self) -> &'static str {
        self.0.decision.as_str()
    }

    /// The highest tier that any part of the operation reaches.
    #[getter]
    fn tier(&self) -> &'static str {
        self.0.tier.as_str()
    }

    /// Whether it is a mutation with no real filter.
    #[getter]
    fn unbounded(&self) -> bool {
        self.0.unbounded
    }

    /// Whether it was counted, and changes more rows than the threshold.
    #[getter]
    fn dangerous(&self) -> bool {
        self.0.dangerous
    }

    /// What a person must type to approve it, if anything.
    #[getter]
    fn phrase(&self) -> Option<&str> {
        self.0.phrase.as_deref()
    }

    /// What to run. None unless the decision is `allow`.
    #[getter]
    fn query(&self) -> Option<&str> {
        self.0.query.as_deref()
    }

    /// The most rows that the read returns, where a limit fits.
    #[getter]
    fn row_limit(&self) -> Option<u64> {
        self.0.row_limit
    }

    /// Whether Sandal added or lowered the limit, so that there may be more rows than `query` returns.
    #[getter]
    fn limited(&self) -> bool {
        self.0.limited
    }

    /// `query`, asking for one row past `row_limit` if it is `limited`. If that row comes back, the result was cut.
    #[getter]
    fn query_plus_one(&self) -> Option<Cow<'_, str>> {
        self.0.query.as_ref().and(self.0.query_plus_one())
    }

    /// What to run once a person approves. None unless the decision is `confirm`.
    #[getter]
    fn query_if_approved(&self) -> Option<&str> {
        self.0.query_if_approved.as_deref()
    }

    /// Reads whose results add up to the rows that it selects. Empty when none can be built.
    #[getter]
    fn dry_run<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("sandal_db._records")?.call_method1("dry_runs", (json!(self.0.dry_run).to_string(),))
    }

    /// The tables and collections that it names, each once.
    #[getter]
    fn tables(&self) -> &[String] {
        self.0.tables()
    }

    /// Sixteen hex digits that are the same for queries that differ only in their values.
    #[getter]
    fn fingerprint(&self) -> &str {
        self.0.fingerprint()
    }

    /// What the guard noticed, the gravest first.
    #[getter]
    fn findings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("sandal_db._records")?.call_method1("findings", (json!(self.0.findings).to_string(),))
    }

    /// The verdict once `dry_run` has given `rows`, with the policy's threshold applied.
    ///
    /// `cascaded` is the rows that foreign keys would change besides, and `table_rows` is all the table's rows.
    #[pyo3(signature = (rows, *, cascaded=0, table_rows=None))]
    fn counted(&self, rows: u64, cascaded: u64, table_rows: Option<u64>) -> Self {
        Self(self.0.clone().counted(Count { rows, cascaded, table_rows }))
    }

    /// The JSON shape that every interface shares.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (json!(self.0).to_string(),))
    }

    fn __bool__(&self) -> bool {
        self.0.decision == Decision::Allow
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let rules: Vec<_> = self.0.findings.iter().map(|finding| finding.rule.to_string()).collect();
        let detail = match &self.0.query {
            Some(query) => PyString::new(py, query).repr()?.to_string(),
            None => rules.join(", "),
        };
        Ok(format!("<Verdict {} {}: {detail}>", self.0.decision, self.0.tier))
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }
}
