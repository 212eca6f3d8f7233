//! Everything that a person reads. Nothing here decides anything.

pub mod approval;
pub mod chart;
mod csv;
pub mod diagnostics;
mod highlight;
pub mod markdown;
pub mod outcome;
pub mod panel;
pub mod schema;
pub mod screen;
pub mod sheet;
pub mod table;
mod wrap;
