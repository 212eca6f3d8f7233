//! What a database holds: the one model that the guard, the schema listing and the write path read.

mod known;
mod routine;
mod table;

use serde::{Deserialize, Serialize};

pub(crate) use self::known::{Coverage, Known};
pub use self::{
    routine::{Function, Operator},
    table::{Check, Column, Domain, Event, ForeignKey, Identity, Index, OnChange, Shows, Table, TableKind, Trigger},
};
use crate::{Dialect, finding::excerpt};

/// The format of a saved catalog. A later one is refused, since it may hold facts that this one would miss.
const VERSION: u32 = 1;

/// The tables, functions and settings of one database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    /// The version of the format.
    pub version: u32,
    /// The language that the database speaks.
    pub dialect: Dialect,
    /// The server, and how it reads text.
    #[serde(default)]
    pub server: Server,
    /// The schemas that an unqualified name is looked for in, in order, without `pg_catalog`. For MySQL and MongoDB it
    /// is the connected database, and for SQLite `main`.
    pub search_path: Vec<String>,
    /// The tables, views and collections outside the system's own schemas, partitions included.
    pub tables: Vec<Table>,
    /// Every function that is not built in, with one entry for each overload.
    pub functions: Vec<Function>,
    /// Every operator that is not built in.
    pub operators: Vec<Operator>,
    /// Every domain that is not built in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domains: Vec<Domain>,
}

/// A server's version, and the settings that change what a text means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Its product and version, such as `PostgreSQL 18.1` or `MariaDB 10.11.6`.
    pub version: String,
    /// MySQL's `sql_mode`, as the session reports it.
    pub sql_mode: String,
    /// MySQL ignores the letter case of table names: `lower_case_table_names` is not 0.
    pub folds_table_names: bool,
}

impl Server {
    /// Whether it is MariaDB, which speaks MySQL's dialect with differences of its own.
    pub fn is_mariadb(&self) -> bool {
        self.version.contains("MariaDB")
    }
}

/// A saved catalog that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; save it again with `sandal-db schema URL --catalog`")]
pub struct CatalogError(String);

impl Catalog {
    /// A catalog of a database that holds nothing.
    pub fn new(dialect: Dialect) -> Self {
        let (search_path, tables, functions, operators, domains) = Default::default();
        Self {
            version: VERSION,
            dialect,
            server: Server::default(),
            search_path,
            tables,
            functions,
            operators,
            domains,
        }
    }

    /// Reads a saved catalog, which must be of this dialect.
    pub fn from_json(text: &str, dialect: Dialect) -> Result<Self, CatalogError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error: serde_json::Error| {
            CatalogError(format!("the catalog is damaged, or is no catalog: {}", excerpt(&error.to_string())))
        };
        let text = text.trim_start_matches('\u{feff}');
        let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
        if version != VERSION {
            return Err(CatalogError(format!("the catalog has format version {version}, and we read only {VERSION}")));
        }
        let catalog: Self = serde_json::from_str(text).map_err(damaged)?;
        if catalog.dialect != dialect {
            return Err(CatalogError(format!("the catalog is of {}, and the dialect is {dialect}", catalog.dialect)));
        }
        Ok(catalog)
    }
}

/// Keeps a saved catalog short.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
