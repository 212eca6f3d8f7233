//! Writes: check, count, approve, run, audit. The sequence is the same for every engine.

mod approval;
mod cascade;
mod ceiling;
mod domain;
mod execute;
mod impact;
mod keys;
mod preview;
mod query;
mod run;
mod survey;
mod tally;

pub(crate) use self::keys::KEY_TABLE;
pub use self::{
    approval::Approval,
    domain::ToolProgress,
    execute::{Outcome, Status},
    impact::{Impact, TableRows},
    keys::idempotency_table,
    preview::Preview,
};
