//! The name of a table, and of anything else that lives in a schema.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A table, view or collection, without quotes. PostgreSQL's names are already folded.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TableName {
    /// Its schema or database, if written or known.
    pub schema: Option<String>,
    /// Its own name.
    pub name: String,
}

impl TableName {
    /// Builds a name.
    pub fn new(schema: Option<&str>, name: &str) -> Self {
        Self { schema: schema.map(str::to_owned), name: name.to_owned() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Lower case as MySQL has it, one letter for one: `İ` is `i`.
pub(crate) fn folded(name: &str) -> String {
    name.chars().filter_map(|letter| letter.to_lowercase().next()).collect()
}

/// The candidate that a mistyped name most likely means, if any is close.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // `UnitPrice` and `unit_price` are one name in two styles.
    let letters = |name: &str| folded(name).replace(['_', ' ', '-'], "");
    let wanted = letters(name);
    let distance = |candidate: &str| {
        let found = letters(candidate);
        let (shorter, longer) = if found.len() < wanted.len() { (&found, &wanted) } else { (&wanted, &found) };
        let extra = longer.len() - shorter.len();
        let edits = if extra <= 3 { strsim::osa_distance(&wanted, &found) } else { usize::MAX };
        if edits <= (longer.len() / 4).min(3) {
            return Some(edits);
        }
        // `name` for `full_name`, and `customer_email` for `email`.
        (shorter.len() >= 4 && (longer.starts_with(shorter) || longer.ends_with(shorter))).then_some(4 + extra)
    };
    candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate))).min().map(|(_, name)| name)
}

/// A thing that a statement drops, truncates, renames or replaces.
#[derive(Clone)]
pub(crate) struct Object {
    /// In lower case, such as `table` or `materialized view`.
    pub kind: String,
    pub name: String,
}

impl Object {
    pub fn new(kind: &str, name: impl ToString) -> Self {
        Self { kind: kind.to_owned(), name: name.to_string() }
    }

    pub fn describe(&self) -> String {
        if self.name.is_empty() { format!("the {}", self.kind) } else { format!("the {} `{}`", self.kind, self.name) }
    }
}
