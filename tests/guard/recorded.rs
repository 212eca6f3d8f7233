//! The verdicts that the released version gave on the cases. Every difference from them is listed here.
//!
//! A line of `tests/cases/released/DIALECT.txt` holds the hash of a query, and its verdict in read-write mode.

use std::collections::{BTreeSet, HashMap};

use crate::{READ_WRITE, all_hold, check, guard, same, tiered_cases};

/// Each query whose verdict was changed on purpose, with its verdict now.
const MEANT: &[(&str, &str)] = &[(r#"db.getSiblingDB("other").users.drop()"#, "block forbidden remote-access")];

/// FNV-1a.
fn hash(query: &str) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", query.bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

fn verdicts_are_as_released(dialect: &str) {
    let file = std::fs::read_to_string(format!("{}/cases/released/{dialect}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let released: HashMap<_, _> = file.lines().filter_map(|line| line.split_once(' ')).collect();
    let guard = guard(dialect, READ_WRITE);
    all_hold(tiered_cases(dialect), |case| {
        let Some(recorded) = released.get(hash(&case.query).as_str()) else { return Ok(false) };
        let meant = MEANT.iter().find(|(query, _)| *query == case.query).map_or(*recorded, |(_, now)| now);
        let verdict = check(&guard, &case.query);
        let rules: BTreeSet<_> = verdict.findings.iter().map(|finding| finding.rule.id()).collect();
        let words = [verdict.decision.as_str(), verdict.tier.as_str()].into_iter().chain(rules);
        same("verdict", meant, words.collect::<Vec<_>>().join(" ").as_str()).map(|()| true)
    });
}
for_each!(verdicts_are_as_released: postgres = "postgres", mysql = "mysql", sqlite = "sqlite", mongodb = "mongodb");
