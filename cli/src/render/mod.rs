//! Everything that a person reads. Nothing here decides anything.

pub mod approval;
mod changes;
pub mod chart;
pub mod csv;
pub mod diagnostics;
mod highlight;
pub mod ledger;
pub mod markdown;
pub mod outcome;
pub mod panel;
pub mod schema;
pub mod screen;
pub mod sheet;
pub mod table;
mod wrap;
