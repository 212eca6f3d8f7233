//! Sends requests to a database, blocking or in the background.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sandal_bridge::{Canceller, Indexing, Reply, Sink, locked};

use crate::bell::Bell;
use crate::verdict::Verdict;
use crate::{OrRaise, rows};

thread_local! {
    /// Ctrl-C or `sys.exit` inside an audit callback, kept for the blocked caller on the same thread.
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// A database, or the agent tools over several.
#[pyclass(frozen, module = "sandal_db._native")]
pub struct Session(sandal_bridge::Session);

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, url: &str, policy: &str, settings: &str, audit: Option<Py<PyAny>>) -> PyResult<Self> {
        sandal_bridge::Session::open(url, policy, settings, audit.map(sink), Indexing::Chars).map(Self).or_raise(py)
    }

    #[staticmethod]
    fn tools(py: Python<'_>, named: Vec<(String, Py<Self>)>) -> PyResult<Self> {
        let named = named.iter().map(|(name, session)| (name.clone(), &session.get().0));
        sandal_bridge::Session::tools(named, Indexing::Chars).map(Self).or_raise(py)
    }

    fn with_context(&self, py: Python<'_>, context: &str) -> PyResult<Self> {
        self.0.with_context(context).map(Self).or_raise(py)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn policy(&self, py: Python<'_>) -> PyResult<String> {
        self.0.policy().or_raise(py)
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Blocks without the interpreter's lock. A signal handler that raises cancels the request.
    fn run<'py>(&self, py: Python<'py>, request: String, handle: Option<&Handle>) -> PyResult<Bound<'py, PyTuple>> {
        let work = self.0.perform(request, handle.map(|handle| handle.0.clone())).or_raise(py)?;
        let interrupted = || Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
        let result = py.detach(sandal_bridge::block_on(self.0.driver(), work, interrupted).or_raise(py)?);
        match INTERRUPTION.take() {
            Some(interruption) => Err(interruption),
            None => unpack(py, result?.or_raise(py)?),
        }
    }

    /// Starts a request, and rings `bell` with `number` when it has ended.
    fn start(
        &self,
        py: Python<'_>,
        request: String,
        handle: Option<&Handle>,
        bell: &Bell,
        number: u64,
    ) -> PyResult<Call> {
        let result = Arc::new(Mutex::new(None));
        let (slot, bell, start) = (Arc::clone(&result), Arc::clone(&bell.0), self.0.start_of(&request));
        let finish = move |ended| {
            *locked(&slot) = ended;
            bell.ring(number);
        };
        let work = self.0.perform(request, handle.map(|handle| handle.0.clone()));
        let canceller = work.and_then(|work| sandal_bridge::spawn(start, work, finish)).or_raise(py)?;
        Ok(Call { canceller: Mutex::new(Some(canceller)), result })
    }
}

/// A preview or a stream.
#[pyclass(frozen, module = "sandal_db._native")]
pub struct Handle(sandal_bridge::Handle);

#[pymethods]
impl Handle {
    fn stored(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.stored_now()).or_raise(py)
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }
}

/// A request that runs in the background.
#[pyclass(frozen, module = "sandal_db._native")]
pub struct Call {
    canceller: Mutex<Option<Canceller>>,
    result: Arc<Mutex<Option<sandal_bridge::Result<Reply>>>>,
}

#[pymethods]
impl Call {
    fn cancel(&self) {
        locked(&self.canceller).take();
    }

    /// The reply, once the bell has rung for it.
    fn result<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let result = locked(&self.result).take();
        unpack(py, result.ok_or_else(|| pyo3::exceptions::asyncio::InvalidStateError::new_err(()))?.or_raise(py)?)
    }
}

/// The `_Reply` of `_native.pyi`.
pub fn unpack(py: Python<'_>, Reply { details, rows, verdict, token, handle }: Reply) -> PyResult<Bound<'_, PyTuple>> {
    let columns: Vec<_> = rows.columns().iter().map(|column| (&column.name, &column.type_name)).collect();
    let warnings = (!rows.warnings().is_empty()).then(|| serde_json::json!(rows.warnings()).to_string());
    let values = rows::to_list(py, &rows)?;
    (details, verdict.map(Verdict), (columns, values, rows.notice(), warnings), token, handle.map(Handle))
        .into_pyobject(py)
}

/// Only an exception's type is reported, since the error may go on to a model and its text may hold a secret.
fn sink(callback: Py<PyAny>) -> Sink {
    Sink::new(move |record| {
        let call = |py: Python<'_>| {
            callback.call1(py, (record,)).map(drop).map_err(|error| {
                let kind = error.get_type(py).name().map(|name| name.to_string()).unwrap_or_default();
                if !error.is_instance_of::<PyException>(py) {
                    INTERRUPTION.set(Some(error));
                }
                format!("the callback raised `{kind}`")
            })
        };
        Python::try_attach(call).unwrap_or_else(|| Err("the interpreter is shutting down".into()))
    })
}
