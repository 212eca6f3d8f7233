//! The guard.

use napi::Result;
use napi_derive::napi;
use sandal_adapters::{Count, Verdict};
use sandal_bridge::{Checker, Failure, Indexing};

use crate::thrown;
use crate::verdict::{self, Extras};

/// What a dry run found.
#[napi(object)]
pub struct Counted {
    /// The sum of the dry runs.
    pub rows: i64,
    /// The rows that foreign keys would change besides.
    pub cascaded: i64,
    /// All the rows of the table.
    pub table_rows: Option<i64>,
}

/// Checks operations. Each method that gives a verdict gives it as text.
#[napi]
pub struct Guard(Checker);

#[napi]
impl Guard {
    /// See `Checker::new`.
    #[napi(constructor, catch_unwind)]
    pub fn new(dialect: String, policy: String, knowledge: String) -> Result<Self> {
        Checker::new(&dialect, &policy, &knowledge, Indexing::Utf16).map(Self).map_err(thrown)
    }

    /// The name of its dialect.
    #[napi(catch_unwind)]
    pub fn dialect(&self) -> &'static str {
        self.0.dialect().as_str()
    }

    /// The verdict on a text, in brief if it is a plain read.
    #[napi(catch_unwind)]
    pub fn check(&self, query: String, tenant: Option<String>) -> String {
        verdict::brief(&self.0.check(&query, tenant), self.0.dialect(), Extras::Later)
    }

    /// The whole verdict, with the threshold applied if its rows have been counted.
    #[napi(catch_unwind)]
    pub fn whole(
        &self,
        query: String,
        params: Option<String>,
        written: bool,
        tenant: Option<String>,
        count: Option<Counted>,
    ) -> Result<String> {
        let verdict = self.judge(&query, params, written, tenant)?;
        let verdict = match count {
            Some(Counted { rows, cascaded, table_rows }) => verdict.counted(Count {
                rows: rows.unsigned_abs(),
                cascaded: cascaded.unsigned_abs(),
                table_rows: table_rows.map(i64::unsigned_abs),
            }),
            None => verdict,
        };
        Ok(verdict::whole(&verdict, Extras::Now))
    }

    /// The query to run, or else the refusal.
    #[napi(catch_unwind)]
    pub fn enforce(
        &self,
        query: String,
        params: Option<String>,
        written: bool,
        tenant: Option<String>,
    ) -> Result<String> {
        let mut verdict = self.judge(&query, params, written, tenant)?;
        verdict.query.take().ok_or_else(|| thrown(Failure::refusal(&verdict)))
    }

    /// The statements of a script, as JSON.
    #[napi(catch_unwind)]
    pub fn split(&self, script: String) -> String {
        self.0.split(&script)
    }

    /// The findings on a migration, as JSON.
    #[napi(catch_unwind)]
    pub fn review(&self, script: String, in_transaction: bool) -> String {
        self.0.review(&script, in_transaction)
    }

    fn judge(&self, query: &str, params: Option<String>, written: bool, tenant: Option<String>) -> Result<Verdict> {
        match (params, written) {
            (None, true) => Ok(self.0.check(query, tenant)),
            (params, _) => self.0.check_operation(query, params.as_deref(), written, tenant).map_err(thrown),
        }
    }
}
