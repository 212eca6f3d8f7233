//! A host's audit function.

use std::sync::Arc;

use sandal_adapters::Audit;

/// Takes a record's JSON, and returns once it is recorded. It may block, and may make other calls.
#[derive(Clone)]
pub struct Sink(Arc<dyn Fn(String) -> Result<(), String> + Send + Sync>);

impl Sink {
    /// An `Err` says why the record was not written.
    pub fn new(callback: impl Fn(String) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }

    /// The runtime's other tasks move to another thread meanwhile.
    pub(crate) fn record(&self, record: String) -> Result<(), String> {
        tokio::task::block_in_place(|| self.0(record))
    }

    pub(crate) fn into_audit(self) -> Audit {
        Audit::callback(move |record| self.record(crate::to_json(record)))
    }
}
