//! The cases of `tests/cases`. Their tiers are model-labelled; their numbers were measured on the engines.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The policy under which the access cases were labelled.
pub const ACCESS_POLICY: &str = "[access]\nschemas = [\"public\"]\ndeny_columns = [\"users.password_hash\"]\n";

/// The policy under which the `[allowed]` and `[denied]` sections of the listed cases were labelled.
pub const LISTED_ACCESS_POLICY: &str =
    "mode = 'read-write'\naccess = { deny_tables = ['order_items'], deny_columns = ['users.email'] }";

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
    /// A read that asks for a number of rows, and so gets up to the most rather than the default.
    pub limited: bool,
    /// A write whose dry run must match what the engine then changes.
    pub counted: bool,
    /// It is MariaDB's syntax, which MySQL may reject.
    pub mariadb: bool,
}

impl Case {
    /// False for the tiers that must only be checked, never sent where a faulty build could run them.
    pub fn is_runnable(&self) -> bool {
        !matches!(self.tier.as_str(), "wipe" | "admin" | "forbidden" | "invalid")
    }
}

fn text_of(file: &str) -> String {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn json_lines<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    text_of(file).lines().map(parse).collect()
}

/// Reads a heading such as `[read limited] limits`.
fn heading(line: &str) -> Option<Case> {
    let (labels, kind) = line.strip_prefix('[')?.split_once("] ")?;
    let mut case = Case { kind: kind.to_owned(), ..Case::default() };
    for label in labels.split(' ') {
        match label {
            "allowed" | "denied" => case.allowed = Some(label == "allowed"),
            "unbounded" => case.unbounded = Some(true),
            "limited" => case.limited = true,
            "counted" => case.counted = true,
            "mariadb" => case.mariadb = true,
            _ if let Some(rows) = label.strip_prefix("rows=") => case.rows = Some(rows.parse().expect("a number")),
            _ if let Some(json) = label.strip_prefix("params=") => {
                case.params = serde_json::from_str(json).expect("a JSON array");
            }
            _ if case.tier.is_empty() => (case.tier, case.unbounded) = (label.to_owned(), Some(false)),
            _ => panic!("unknown label `{label}` in: {line}"),
        }
    }
    Some(case)
}

/// One query a line, labelled by the heading above it. An indented line continues the query.
fn listed(file: &str) -> Vec<Case> {
    let (mut cases, mut labels) = (Vec::<Case>::new(), Case::default());
    for (index, line) in text_of(&format!("cases/{file}")).lines().enumerate() {
        match (heading(line), cases.last_mut()) {
            (Some(next), _) => labels = next,
            (None, Some(last)) if line.starts_with(' ') => last.query.extend(["\n", line]),
            (None, _) => cases.push(Case { id: format!("{file}:{}", index + 1), query: line.into(), ..labels.clone() }),
        }
    }
    cases
}

/// The cases of a dialect: `postgres`, `mysql`, `sqlite` or `mongodb`.
pub fn cases(dialect: &str) -> Vec<Case> {
    json_lines(&format!("cases/{dialect}.jsonl"))
}

/// The PostgreSQL cases for [`ACCESS_POLICY`].
pub fn access_cases() -> Vec<Case> {
    json_lines("cases/postgres-access.jsonl")
}

/// The cases of a dialect's `.txt` file and of those that it shares. The tests take their numbers from the engine.
pub fn listed_cases(dialect: &str) -> Vec<Case> {
    let shared: &[&str] = match dialect {
        "mongodb" => &[],
        "postgres" => &["sql"],
        _ => &["sql", "mysql-sqlite"],
    };
    shared.iter().chain([&dialect]).flat_map(|name| listed(&format!("{name}.txt"))).collect()
}

/// The inputs that a fuzz target starts from: the cases of its dialect or its own seeds, and its past findings.
pub fn fuzz_seeds(target: &str) -> Vec<String> {
    let dialect = if target == "mongosh" { "mongodb" } else { target };
    let mut seeds = match target {
        "catalog" => vec![text_of("cases/catalog.json")],
        "ledger" | "policy" | "url" => json_lines(&format!("../fuzz/seeds/{target}.jsonl")),
        _ => cases(dialect).into_iter().chain(listed_cases(dialect)).map(|case| case.query).collect::<Vec<_>>(),
    };
    seeds.extend(json_lines(&format!("../fuzz/findings/{target}.jsonl")));
    seeds
}
