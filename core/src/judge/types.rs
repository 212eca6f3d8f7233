//! The few kinds of type that the rules tell apart.

use crate::{Dialect, catalog::Column};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeClass {
    Integer,
    Number,
    Text,
    Uuid,
    Time,
    Bytes,
    /// A column of SQLite's that takes any value as it comes.
    Untyped,
    Other,
}

impl TypeClass {
    pub fn of(dialect: Dialect, column: &Column) -> Self {
        if !column.labels.is_empty() && !column.type_name.ends_with("[]") {
            return Self::Text;
        }
        Self::of_name(dialect, column.base_type.as_deref().unwrap_or(&column.type_name))
    }

    pub fn of_name(dialect: Dialect, type_name: &str) -> Self {
        let name = type_name.to_ascii_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let word = name.split(['(', ' ']).next().and_then(|word| word.rsplit('.').next()).unwrap_or("");
        match word {
            _ if name.ends_with("[]") => Self::Other,
            // SQLite goes by parts of the name, in this order.
            _ if dialect == Dialect::Sqlite && has(&["int"]) => Self::Integer,
            _ if dialect == Dialect::Sqlite && has(&["char", "clob", "text"]) => Self::Text,
            _ if dialect == Dialect::Sqlite && has(&["real", "floa", "doub", "numeric", "decimal"]) => Self::Number,
            _ if dialect == Dialect::Sqlite => Self::Untyped,
            "int" | "integer" | "int2" | "int4" | "int8" | "tinyint" | "smallint" | "mediumint" | "bigint" => {
                Self::Integer
            }
            "numeric" | "decimal" | "real" | "double" | "float" | "float4" | "float8" => Self::Number,
            "char" | "character" | "varchar" | "bpchar" | "citext" | "name" | "enum" => Self::Text,
            "text" | "tinytext" | "mediumtext" | "longtext" => Self::Text,
            "uuid" => Self::Uuid,
            "date" | "datetime" | "time" | "timestamp" | "timestamptz" | "timetz" => Self::Time,
            "binary" | "varbinary" | "bytea" | "blob" | "tinyblob" | "mediumblob" | "longblob" => Self::Bytes,
            _ => Self::Other,
        }
    }
}
