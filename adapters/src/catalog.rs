//! What is cached about a database: the catalog that the guard knows, and the schema.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sandal_core::{Catalog, Decision, Guard, TableName, Verdict};

use crate::audit::Entry;
use crate::{Database, Result, Schema, Table, locked};

/// Bounds the memory that made-up table names can take.
const MAX_NAMES: usize = 20_000;

pub(crate) struct Knowledge {
    ttl: Duration,
    informed: Mutex<Option<Informed>>,
    /// Held while the catalog is read, so that a crowd of callers reads it once.
    loading: tokio::sync::Mutex<()>,
    /// The tables that were named before the catalog was last read.
    names: Mutex<HashSet<String>>,
    schema: Mutex<Option<(String, Instant, Arc<Schema>)>>,
}

#[derive(Clone)]
struct Informed {
    guard: Guard,
    catalog: Arc<Catalog>,
    read_at: Instant,
}

impl Knowledge {
    pub fn new(ttl: Duration) -> Self {
        Self {
            ttl,
            informed: Mutex::default(),
            loading: tokio::sync::Mutex::default(),
            names: Mutex::default(),
            schema: Mutex::default(),
        }
    }
}

impl Database {
    /// The guard, knowing the catalog as it was at most `schema_ttl` ago.
    pub(crate) async fn guard(&self) -> Result<Guard> {
        let knowledge = &self.shared.knowledge;
        let fresh = |known: &&Informed| known.read_at.elapsed() < knowledge.ttl;
        let known = locked(&knowledge.informed).as_ref().filter(fresh).map(|known| known.guard.clone());
        match known {
            Some(guard) => Ok(guard),
            None => Box::pin(self.read_catalog()).await,
        }
    }

    async fn read_catalog(&self) -> Result<Guard> {
        let (knowledge, asked_at) = (&self.shared.knowledge, Instant::now());
        let _turn = knowledge.loading.lock().await;
        let known = locked(&knowledge.informed).clone();
        if let Some(known) = known.as_ref().filter(|known| known.read_at > asked_at) {
            return Ok(known.guard.clone());
        }
        let read_at = Instant::now();
        let catalog = Arc::new(self.engine().catalog().await?);
        let unchanged = known.filter(|known| known.catalog == catalog);
        let guard = unchanged.map_or_else(|| self.shared.guard.connected(&catalog), |known| known.guard);
        *locked(&knowledge.informed) = Some(Informed { guard: guard.clone(), catalog, read_at });
        Ok(guard)
    }

    /// Runs `check` on the guard. Under access rules, a name that is new to us may be a view made since the catalog
    /// was read, so the catalog is read again first.
    pub(crate) async fn judge<T>(
        &self,
        check: impl Fn(&Guard) -> Result<T>,
        verdict_of: fn(&T) -> &Verdict,
    ) -> Result<T> {
        let checked = check(&self.guard().await?)?;
        let (verdict, names) = (verdict_of(&checked), &self.shared.knowledge.names);
        let settled = !self.policy().access.restricts_data() || verdict.decision == Decision::Block;
        if settled || verdict.tables().iter().all(|table| locked(names).contains(table)) {
            return Ok(checked);
        }
        let guard = Box::pin(self.read_catalog()).await?;
        let mut names = locked(names);
        if names.len() > MAX_NAMES {
            names.clear();
        }
        names.extend(verdict.tables().iter().cloned());
        drop(names);
        check(&guard)
    }

    /// The tables, views and collections that the access rules leave open. It is cached for `schema_ttl`.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn schema(&self) -> Result<Arc<Schema>> {
        let (knowledge, scope) = (&self.shared.knowledge, self.scope());
        let entry = Entry::new(self, "schema", None);
        let cached = locked(&knowledge.schema).clone();
        entry.finish(match cached.filter(|(of, at, _)| *of == scope && at.elapsed() < knowledge.ttl) {
            Some((_, _, schema)) => Ok(schema),
            None => self.read_schema(scope).await,
        })
    }

    /// Forgets the cached schema and catalog, as after a migration. DDL that runs through Sandal does so itself.
    pub fn refresh(&self) {
        *locked(&self.shared.knowledge.schema) = None;
        *locked(&self.shared.knowledge.informed) = None;
    }

    /// Leaves out of `schema` whatever the access rules close.
    pub(crate) async fn restrict(&self, mut schema: Schema) -> Result<Schema> {
        let restricted = self.policy().access.restricts_data();
        let guard = if restricted { self.read_catalog().await? } else { self.guard().await? };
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
        *locked(&self.shared.knowledge.schema) = Some((scope, read_at, Arc::clone(&schema)));
        Ok(schema)
    }
}
