//! The schema of a connection, and its cache.

use std::sync::Arc;
use std::time::Instant;

use bson::doc;
use sandal_core::{ArgumentType, Caller, Catalog, Dialect, Guard, Inputs, Ownership};

use crate::audit::Entry;
use crate::engine::{Read, Statement};
use crate::sample::{self, SAMPLE};
use crate::{Database, ErrorCode, Result, Schema, locked};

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

    /// What the rules open of a catalog. A caller with no tenant gets the tables that any tenant would.
    pub(crate) fn listing(&self, catalog: &Catalog, guard: &Guard) -> Schema {
        let tenant = self.context.tenant.clone().or_else(|| {
            Some("0".repeat(match self.policy().tenancy.as_ref()?.kind {
                ArgumentType::ObjectId => 24,
                ArgumentType::Uuid => 32,
                _ => 1,
            }))
        });
        // The schema is for a model, which sees masks even where a person does not.
        Schema::of(catalog, &guard.for_caller(Caller { tenant, ..Caller::default() }))
    }

    async fn read_schema(&self, scope: String) -> Result<Arc<Schema>> {
        let read_at = Instant::now();
        let (mut catalog, guard) = self.whole_catalog().await?;
        if self.dialect() == Dialect::Mongodb && self.policy().tenancy.is_some() {
            self.sample_own_documents(&mut catalog, &guard).await?;
        }
        let schema = Arc::new(self.listing(&catalog, &guard));
        *locked(&self.shared.schema) = Some((scope, read_at, Arc::clone(&schema)));
        Ok(schema)
    }

    /// The names of another tenant's fields are that tenant's data, so a caller with no tenant gets only shared ones.
    async fn sample_own_documents(&self, catalog: &mut Catalog, guard: &Guard) -> Result<()> {
        let size = i64::try_from(SAMPLE.rows).unwrap_or(i64::MAX);
        for table in &mut catalog.tables {
            if !table.is_view() && guard.ownership(&table.name) == Some(Ownership::Shared) {
                continue;
            }
            table.columns.clear();
            let verdict = guard.check_document(&doc! { "find": &table.name.name, "limit": size }, Inputs::default());
            let Some(command) = verdict.plan().commands.first() else { continue };
            match self.engine().read(Read { caps: SAMPLE, ..self.plain_read(Statement::command(command)) }).await {
                Ok(documents) => table.columns = sample::fields(&documents),
                Err(error) if error.code() == ErrorCode::Connection => return Err(error),
                // One view that fails, or is slow, must not hide the rest.
                Err(_) => {}
            }
        }
        Ok(())
    }
}
