//! The core alone. The cases that need an engine are in the `tests` crate.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice,
    reason = "a test fails by panicking"
)]

mod bad_input;
mod catalog;
mod decisions;
mod every_rule;
mod findings;
mod manual;
mod mongodb;
mod parameters;
mod policy;
mod screen;
mod scripts;
mod shop;
mod tools;

use sandal_core::{Dialect, Guard, Policy, Rule, Verdict};

const SQL: [Dialect; 3] = [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite];

fn guard(dialect: Dialect, policy: &str) -> Guard {
    Guard::new(dialect, Policy::from_toml(policy).unwrap())
}

fn writer(dialect: Dialect) -> Guard {
    Guard::new(dialect, Policy::read_write())
}

fn rules(verdict: &Verdict) -> Vec<Rule> {
    verdict.findings.iter().map(|finding| finding.rule).collect()
}
