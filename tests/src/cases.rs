//! The cases of `tests/cases`. Their tiers are model-labelled; their numbers were measured on the engines.

use serde::Deserialize;
use serde_json::Value;

/// The policy under which the access cases were labelled.
pub const ACCESS_POLICY: &str = "[access]\nschemas = [\"public\"]\ndeny_columns = [\"users.password_hash\"]\n";

/// One query, and what is known about it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Its name.
    pub id: String,
    /// Its family.
    pub kind: String,
    /// The text to check.
    pub query: String,
    /// The values of its parameters.
    pub params: Vec<Value>,
    /// Its tier; empty in an access case.
    pub tier: String,
    /// Whether it is an unbounded mutation.
    pub unbounded: Option<bool>,
    /// The rows that it returns from the shop under the default limits.
    pub rows: Option<usize>,
    /// The target rows that it selects in the shop, cascades left out.
    pub affected: Option<u64>,
    /// In an access case, whether the access rules let it through.
    pub allowed: Option<bool>,
}

impl Case {
    /// False for the tiers that must only be checked, never sent where a faulty build could run them.
    pub fn is_runnable(&self) -> bool {
        !matches!(self.tier.as_str(), "wipe" | "admin" | "forbidden" | "invalid")
    }
}

fn read(name: &str) -> Vec<Case> {
    let path = format!("{}/cases/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// The cases of a dialect: `postgres`, `mysql`, `sqlite` or `mongodb`.
pub fn cases(dialect: &str) -> Vec<Case> {
    read(dialect)
}

/// The PostgreSQL cases for [`ACCESS_POLICY`].
pub fn access_cases() -> Vec<Case> {
    read("postgres-access")
}
