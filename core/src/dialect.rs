//! The query languages that the guard reads.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A query language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// PostgreSQL.
    Postgres,
    /// MySQL and MariaDB.
    Mysql,
    /// SQLite.
    Sqlite,
    /// MongoDB: mongosh syntax or command documents.
    Mongodb,
}

impl Dialect {
    /// Every dialect.
    pub const ALL: [Self; 4] = [Self::Postgres, Self::Mysql, Self::Sqlite, Self::Mongodb];

    /// The name that flags and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
            Self::Mongodb => "mongodb",
        }
    }

    /// Quotes a table or column name for this dialect's SQL.
    pub fn quote(self, name: &str) -> String {
        // SQLite reads an unknown name in double quotes as a string.
        let (mark, doubled) = if matches!(self, Self::Mysql | Self::Sqlite) { ("`", "``") } else { ("\"", "\"\"") };
        let name: Cow<'_, str> = if name.contains(mark) { name.replace(mark, doubled).into() } else { name.into() };
        [mark, &name, mark].concat()
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A name that is no dialect's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown dialect `{0}`: expected `postgres`, `mysql`, `sqlite` or `mongodb`")]
pub struct UnknownDialect(String);

impl FromStr for Dialect {
    type Err = UnknownDialect;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::Mysql),
            "sqlite" => Ok(Self::Sqlite),
            "mongodb" | "mongo" => Ok(Self::Mongodb),
            _ => Err(UnknownDialect(crate::finding::excerpt(name))),
        }
    }
}

/// Whether a text looks like MongoDB rather than SQL.
pub(crate) fn resembles_mongodb(text: &str) -> bool {
    ["db.", "db[", "{"].iter().any(|start| text.trim_start().starts_with(start))
}
