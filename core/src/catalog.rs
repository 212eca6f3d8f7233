//! What a connected adapter can tell the guard about its database.

use crate::TableName;

/// Facts from a live database, for [`Guard::with_catalog`](crate::Guard::with_catalog).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// The schema, or MySQL or MongoDB database, that an unqualified name is in when `access.schemas` is empty.
    pub default_schema: Option<String>,
    /// Every function that is not built in, one entry for each overload.
    pub functions: Vec<Function>,
    /// Every view and materialized view outside the system schemas.
    pub views: Vec<View>,
    /// Each partition or child table with its parent. A rule that denies one holds for the other.
    pub inheritance: Vec<(TableName, TableName)>,
    /// `SHOW GRANTS` prints password hashes, as on MariaDB.
    pub grants_show_passwords: bool,
}

/// A function that is not built in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its schema.
    pub schema: String,
    /// Its name.
    pub name: String,
    /// It belongs to an extension.
    pub from_extension: bool,
    /// It is VOLATILE.
    pub volatile: bool,
    /// It is SECURITY DEFINER.
    pub security_definer: bool,
    /// It can be called with one argument that is a table's row, and so as `alias.name`.
    pub takes_row: bool,
}

/// A view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// Its name.
    pub name: TableName,
    /// Its columns, in order. Empty for MongoDB.
    pub columns: Vec<String>,
    /// Its query or its CREATE VIEW statement; for MongoDB, an `aggregate` command as Extended JSON.
    pub definition: String,
}
