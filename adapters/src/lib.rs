//! Runs what Sandal's core allows on PostgreSQL, MySQL, SQLite and MongoDB: bounded reads, and writes that cannot
//! exceed their approval. It re-exports what a program needs of the core, and all of it as [`sandal_core`].
//!
//! ```no_run
//! use sandal_adapters::{Approval, Policy, connect};
//!
//! # async fn example() -> sandal_adapters::Result<()> {
//! let db = connect("postgres://localhost/shop", Policy::read_write()).await?;
//! let rows = db.query("SELECT * FROM users WHERE id = $1", &[7.into()]).await?;
//! let preview = db.preview("DELETE FROM orders WHERE status = 'void'", &[]).await?;
//! let outcome = db.execute(preview, Approval::by("ana")).await?;
//! # Ok(())
//! # }
//! ```

#![cfg_attr(
    not(all(feature = "postgres", feature = "mysql", feature = "sqlite", feature = "mongodb")),
    allow(dead_code, unused, reason = "each engine uses its own share of the common code")
)]

mod answer;
mod audit;
mod change;
mod context;
mod database;
mod doctor;
mod documents;
mod engine;
mod error;
mod explain;
mod judge;
mod key;
mod knowledge;
mod ledger;
mod listing;
mod masks;
mod options;
mod patterns;
mod read;
mod role;
mod rows;
mod sample;
mod schema;
mod starter;
mod stream;
mod tools;
mod url;
mod value;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use sandal_core::{
    self, Access, Argument, ArgumentType, Budget, Caller, Catalog, CatalogError, ContextValue, Count, Decision,
    Decisions, Dialect, DryRun, Ending, Finding, Guard, Inputs, Limits, Lock, Mask, Mode, PackedVerdict, Placeholder,
    Placeholders, Policy, PolicyError, ReviewFinding, RowRange, Rule, ScriptStatement, Severity, Show, Span, TableName,
    Tenancy, TenantRule, Tier, Tool, ToolCall, ToolContext, ToolError, UnknownDialect, Verdict, bson, catalog,
};

pub use crate::{
    answer::{Answer, Intent, Step},
    audit::{Audit, AuditRecord},
    change::{Cause, Change, ChangeAction, Impact, Sample, TableRows},
    context::Context,
    database::{Database, connect, connect_with},
    doctor::{Check, Diagnosis},
    error::{Error, ErrorClass, ErrorCode, Excess, Result},
    explain::Explanation,
    key::Key,
    ledger::{Ledger, LedgerEntry, LedgerFilter, WriteState},
    options::Options,
    read::QueryResult,
    rows::{Cell, Column, Cut, PackedRows, Row, Rows, Warning, WarningLevel},
    schema::{Field, ForeignKey, Index, Schema, Table, TableKind},
    stream::RowStream,
    tools::{Annotations, Pending, Reply, ToolDefinition, ToolOutput, ToolStep, Toolkit},
    url::{dialect_of, has_password, mask_url, without_password},
    value::Value,
    write::{Approval, Outcome, Preview, Status, ToolProgress, WriteRequest, WriteStep, idempotency_table},
};

/// Nothing that a lock guards here can be left half changed, so poisoning is ignored.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The SHA-256 of a value's JSON, in hexadecimal.
fn digest(value: &impl serde::Serialize) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

/// A random name that cannot be guessed.
fn token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
