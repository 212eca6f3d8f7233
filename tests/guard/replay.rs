//! The fuzzers' assertions, on their seeds and past findings, and on the public corpora where `CORPORA` names them.

#[path = "../../fuzz/src/lib.rs"]
mod fuzz;

use std::panic::catch_unwind;

use sandal_tests::fuzz_seeds;

fn corpus(dialect: &str) -> Vec<String> {
    let Ok(folder) = std::env::var("CORPORA") else { return Vec::new() };
    let text = std::fs::read_to_string(format!("{folder}/{dialect}-reads.jsonl")).unwrap();
    let query = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["query"].as_str().unwrap().to_owned();
    text.lines().map(query).collect()
}

fn assertions_hold((target, assertions): (&str, fn(&str))) {
    let mut inputs = fuzz_seeds(target);
    if !matches!(target, "mongosh" | "catalog" | "ledger" | "policy" | "url") {
        inputs.extend(corpus(target));
    }
    inputs.retain(|input| catch_unwind(|| assertions(input)).inspect_err(|_| eprintln!("  in: {input:?}")).is_err());
    assert!(inputs.is_empty(), "{} inputs fail", inputs.len());
}
for_each!(assertions_hold:
    postgres = ("postgres", fuzz::postgres), mysql = ("mysql", fuzz::mysql), sqlite = ("sqlite", fuzz::sqlite),
    mongodb = ("mongodb", fuzz::mongodb), mongosh = ("mongosh", fuzz::mongodb), policy = ("policy", fuzz::policy),
    url = ("url", fuzz::url), catalog = ("catalog", fuzz::catalog), ledger = ("ledger", fuzz::ledger),
);
