//! What one pattern of a policy matches. The guard is asked, so that patterns are read in one place.

use sandal_core::catalog::Table;
use sandal_core::{Access, Catalog, Guard, Policy, TableName};

pub(crate) struct Pattern(Guard);

impl Pattern {
    /// A pattern such as `orders` or `sales.*`.
    pub fn of_tables(pattern: &str, catalog: &Catalog) -> Self {
        Self::denying(Access { deny_tables: vec![pattern.to_owned()], ..Access::default() }, catalog)
    }

    /// A pattern such as `*.ssn`.
    pub fn of_columns(pattern: &str, catalog: &Catalog) -> Self {
        Self::denying(Access { deny_columns: vec![pattern.to_owned()], ..Access::default() }, catalog)
    }

    fn denying(access: Access, catalog: &Catalog) -> Self {
        let (server, search_path) = (catalog.server.clone(), catalog.search_path.clone());
        let outline = Catalog { server, search_path, ..Catalog::new(catalog.dialect) };
        Self(Guard::new(catalog.dialect, Policy { access, ..Policy::default() }).connected(&outline))
    }

    pub fn matches_table(&self, table: &TableName) -> bool {
        !self.0.allows_table(table)
    }

    pub fn matches_a_column_of(&self, table: &Table) -> bool {
        table.columns.iter().any(|column| !self.0.allows_column(&table.name, &column.name))
    }
}
