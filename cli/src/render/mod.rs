//! Everything that a person reads. Nothing here decides anything.

pub mod diagnostics;
mod highlight;
pub mod markdown;
pub mod screen;
pub mod table;
mod wrap;
