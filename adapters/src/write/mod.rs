//! Writes. The sequence, in `execute.rs`, is the same for every engine and every kind of write.

mod approval;
mod assess;
mod attempt;
mod bounds;
mod claim;
mod display;
mod domain;
mod execute;
mod keys;
mod outcome;
mod parked;
mod plan;
mod predict;
mod preview;
mod record;
mod request;
mod rights;
mod sql;
mod survey;
mod unversioned;

pub(crate) use self::keys::KEY_TABLE;
pub use self::{
    approval::Approval,
    domain::ToolProgress,
    keys::idempotency_table,
    outcome::{Outcome, Status},
    preview::Preview,
    request::{WriteRequest, WriteStep},
};
