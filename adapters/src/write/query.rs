//! The reads that a preview makes, and where they run.

use std::collections::HashMap;

use bson::Document;

use crate::engine::{Job, Session, Statement};
use crate::{Database, Error, ErrorCode, Result, Rows, Value};

/// What a server says when a count cannot be had although the write may be sound: no privilege to read, a function
/// that writes, a parameter whose type only the write reveals, or a value too large for a read.
const CANNOT_COUNT: [&str; 7] = ["42501", "25006", "42P18", "42725", "42000", "13", "SQLITE_TOOBIG"];

#[derive(Debug, Clone)]
pub(super) enum Query {
    Sql(String, Vec<Value>),
    Command(Document),
}

impl Query {
    /// SQL that takes those of the caller's parameters that are at `positions`.
    pub fn sql(text: String, positions: &[usize], params: &[Value]) -> Self {
        Self::Sql(text, positions.iter().filter_map(|position| params.get(*position).cloned()).collect())
    }

    pub fn statement(&self) -> Statement<'_> {
        match self {
            Self::Sql(text, params) => Statement::Sql(text, params),
            Self::Command(command) => Statement::command(command),
        }
    }
}

pub(super) enum Source<'a, 's> {
    /// Under the read-only lock.
    Pool(&'a Database),
    /// Within the write's own transaction.
    Session(&'a mut (dyn Session + 's)),
}

/// Runs counting queries, each at most once.
pub(super) struct Counter<'a, 's> {
    source: Source<'a, 's>,
    known: HashMap<String, Option<u64>>,
    /// Why some count could not be had.
    pub gap: Option<String>,
}

impl<'a, 's> Counter<'a, 's> {
    pub fn new(source: Source<'a, 's>) -> Self {
        Self { source, known: HashMap::new(), gap: None }
    }

    pub async fn count(&mut self, query: &Query) -> Result<Option<u64>> {
        let key = format!("{query:?}");
        if let Some(known) = self.known.get(&key) {
            return Ok(*known);
        }
        let count = match &mut self.source {
            // A failure has ended the transaction, so there is no going on without the number.
            Source::Session(session) => number(&session.apply(Job::plain(query.statement())).await?.rows),
            Source::Pool(database) => match database.engine().read(database.plain_read(query.statement())).await {
                Ok(rows) => number(&rows),
                Err(error) if leaves_uncounted(&error) => {
                    self.gap.get_or_insert_with(|| error.message().to_owned());
                    None
                }
                Err(error) => return Err(error),
            },
        };
        self.known.insert(key, count);
        Ok(count)
    }

    pub async fn sum(&mut self, queries: &[Query]) -> Result<Option<u64>> {
        let mut sum = 0;
        for query in queries {
            let Some(count) = self.count(query).await? else { return Ok(None) };
            sum += count;
        }
        Ok(Some(sum))
    }
}

fn leaves_uncounted(error: &Error) -> bool {
    error.code() == ErrorCode::Timeout || error.sqlstate().is_some_and(|state| CANNOT_COUNT.contains(&state))
}

/// A SQL count, or MongoDB's `{n}`, which is missing for zero.
fn number(rows: &Rows) -> Option<u64> {
    let Some(row) = rows.get(0) else { return Some(0) };
    match row.document() {
        Some(document) => document.get_i64("n").or(document.get_i32("n").map(i64::from)).ok()?.try_into().ok(),
        None => row.count(0),
    }
}
