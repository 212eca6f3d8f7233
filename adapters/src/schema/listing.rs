//! The schema of a connection, and its cache.

use std::sync::Arc;
use std::time::Instant;

use sandal_core::TableName;

use crate::audit::Entry;
use crate::{Database, Result, Schema, Table, locked};

impl Database {
    /// The tables, views and collections that the access rules leave open. It is cached for `schema_ttl`.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn schema(&self) -> Result<Arc<Schema>> {
        let scope = self.scope();
        let entry = Entry::new(self, "schema", None);
        let cached = locked(&self.shared.schema).clone();
        entry.finish(match cached.filter(|(of, at, _)| *of == scope && at.elapsed() < self.shared.options.schema_ttl) {
            Some((_, _, schema)) => Ok(schema),
            None => self.read_schema(scope).await,
        })
    }

    /// Forgets the cached schema and catalog, as after a migration. DDL that runs through Sandal does so itself.
    pub fn refresh(&self) {
        *locked(&self.shared.schema) = None;
        self.shared.knowledge.forget();
    }

    /// Leaves out of `schema` whatever the access rules close.
    pub(crate) async fn restrict(&self, mut schema: Schema) -> Result<Schema> {
        let (_, guard) = self.whole_catalog().await?;
        let name = |table: &Table| TableName::new(table.schema.as_deref(), &table.name);
        schema.restrict(
            |table| guard.allows_table(&name(table)),
            |table, column| guard.allows_column(&name(table), column),
        );
        Ok(schema)
    }

    async fn read_schema(&self, scope: String) -> Result<Arc<Schema>> {
        let read_at = Instant::now();
        let schema = Arc::new(self.restrict(self.engine().schema(&self.context).await?).await?);
        *locked(&self.shared.schema) = Some((scope, read_at, Arc::clone(&schema)));
        Ok(schema)
    }
}
