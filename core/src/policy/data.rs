//! The rules about data: what is open, what is masked, and whose rows are whose.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ArgumentType;

/// What can be named. `*` in a pattern stands for any run of characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// The open schemas (databases, in MySQL and SQLite). All are open if unset.
    pub schemas: Option<Vec<String>>,
    /// The open tables, as `table` or `schema.table`. All are open if unset.
    pub tables: Option<Vec<String>>,
    /// Tables that are closed whatever else is open.
    pub deny_tables: Vec<String>,
    /// Closed columns, as `column`, `table.column` or `schema.table.column`; for MongoDB, `collection.path`.
    pub deny_columns: Vec<String>,
    /// Functions that are harmless, besides the built-ins.
    pub functions: Vec<String>,
    /// The tables that can be written. All open tables can if it is unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_tables: Option<Vec<String>>,
    /// How each masked column is shown, by the same patterns as `deny_columns`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub masks: BTreeMap<String, Mask>,
    /// The rules that are meant as written, although they match nothing and a near name exists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub may_be_absent: Vec<String>,
}

impl Access {
    /// Whether any schema, table or column is closed or masked.
    pub fn restricts_data(&self) -> bool {
        let closes_tables = self.schemas.is_some() || self.tables.is_some() || !self.deny_tables.is_empty();
        closes_tables || !self.deny_columns.is_empty() || !self.masks.is_empty()
    }
}

/// How a masked column is shown and searched: `"hidden"`, or `{ show = "token", lookup = true }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "WrittenMask")]
pub struct Mask {
    /// What stands in for a value.
    pub show: Show,
    /// A filter may test it for a value that the caller already knows.
    pub lookup: bool,
}

/// What stands in for a masked value, from least to most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Show {
    /// `***`.
    Hidden,
    /// `tok_` and 16 hexadecimal digits of a keyed hash.
    Token,
    /// `***` and the last four characters of a value that has at least eight.
    Last4,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected \"hidden\", \"last4\", \"token\", or `{ show = \"token\", lookup = true }`")]
enum WrittenMask {
    Show(Show),
    Full {
        show: Show,
        #[serde(default)]
        lookup: bool,
    },
}

impl From<WrittenMask> for Mask {
    fn from(written: WrittenMask) -> Self {
        match written {
            WrittenMask::Show(show) => Self { show, lookup: false },
            WrittenMask::Full { show, lookup } => Self { show, lookup },
        }
    }
}

impl Mask {
    /// Whether a text is what a mask shows, and so must never be taken for a value.
    pub fn resembles(text: &str) -> bool {
        let is_token = |digits: &str| digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.strip_prefix("***").is_some_and(|tail| matches!(tail.chars().count(), 0 | 4))
            || text.strip_prefix("tok_").is_some_and(is_token)
    }
}

/// Whose rows are whose.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tenancy {
    /// The column or field that holds the tenant, in every table that has it.
    pub column: Option<String>,
    /// The tables that every tenant reads, and none writes.
    pub shared: Vec<String>,
    /// A PostgreSQL setting that is given the tenant in each transaction, for row-level security.
    pub setting: Option<String>,
    /// The type of the tenant in MongoDB; `string` unless set.
    #[serde(rename = "type")]
    pub kind: ArgumentType,
    /// The tables that find their tenant in another way.
    pub tables: BTreeMap<String, TenantRule>,
}

/// How one table finds the tenant of a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a column's name, or `{ via = \"column\" }`")]
pub enum TenantRule {
    /// This column holds it.
    Column(String),
    /// It is that of the row which a foreign key points at.
    Via {
        /// A column of that foreign key.
        via: String,
    },
}
