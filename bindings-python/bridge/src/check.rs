//! The guard alone, for applications that bring their own driver.

use std::time::SystemTime;

use sandal_adapters::bson::Bson;
use sandal_adapters::{Dialect, Guard, Inputs, Verdict};

use crate::{Failure, Result, policy};

/// How a host indexes its strings.
#[derive(Clone, Copy, Debug)]
pub enum Indexing {
    /// Code points, as in Python.
    Chars,
    /// UTF-16 units, as in JavaScript.
    Utf16,
}

impl Indexing {
    /// Converts the spans. Without `query` the caller gave no text for them to index, so they are dropped.
    pub(crate) fn apply(self, verdict: &mut Verdict, query: Option<&str>) {
        for finding in &mut verdict.findings {
            finding.span = finding.span.zip(query).map(|(span, query)| match self {
                Self::Chars => span.in_chars(query),
                Self::Utf16 => span.in_utf16(query),
            });
        }
    }
}

/// A guard whose spans index the host's strings.
#[derive(Clone, Debug)]
pub struct Checker {
    pub(crate) guard: Guard,
    pub(crate) indexing: Indexing,
}

impl Checker {
    /// `policy` is `{file, layers}`: an optional path, and objects with the file's keys to lay over it.
    pub fn new(dialect: &str, policy: &str, indexing: Indexing) -> Result<Self> {
        let guard = Guard::new(dialect.parse().map_err(Failure::config)?, policy::load(policy)?);
        guard.validate_tools().map_err(Failure::config)?;
        Ok(Self { guard, indexing })
    }

    /// Its dialect.
    pub fn dialect(&self) -> Dialect {
        self.guard.dialect()
    }

    /// The whole policy as JSON, with its defaults.
    pub fn policy(&self) -> String {
        serde_json::json!(self.guard.policy()).to_string()
    }

    /// Checks a query as its caller wrote it.
    pub fn check(&self, query: &str) -> Verdict {
        self.judge(query, None, true)
    }

    /// Checks a MongoDB operation. `params` is an array in Extended JSON, and `written` is false for a document.
    pub fn check_operation(&self, operation: &str, params: Option<&str>, written: bool) -> Result<Verdict> {
        if self.dialect() != Dialect::Mongodb {
            return Err(Failure::argument("a SQL guard takes only the text of a query; parameters go to the driver"));
        }
        let params: Option<Vec<Bson>> = params.map(crate::parse).transpose().map_err(Failure::argument)?;
        Ok(self.judge(operation, params.as_deref(), written))
    }

    fn judge(&self, query: &str, params: Option<&[Bson]>, written: bool) -> Verdict {
        let now = (self.dialect() == Dialect::Mongodb).then(SystemTime::now);
        let mut verdict = self.guard.check_with(query, Inputs { now, params });
        self.indexing.apply(&mut verdict, written.then_some(query));
        verdict
    }
}
