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
