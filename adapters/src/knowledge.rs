//! What a connection has learnt of its catalog. A table is read when a query first names it, so that the first answer
//! does not wait for the rest, and a lock on one table stops no query of another.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sandal_core::catalog::Table;
use sandal_core::{Catalog, Guard, TableName};

use crate::context::Context;
use crate::engine::{Engine, Wanted};
use crate::error::{Error, Result};
use crate::locked;

/// Bounds the memory that made-up names can take, and the time that adding a table takes.
const MAX_NAMES: usize = 2000;

/// Bounds the memory of a host that has a role for each tenant.
const MAX_ROLES: usize = 256;

/// How long a name is taken to mean nothing. It may become a view's, which must be judged.
const ABSENT_FOR: Duration = Duration::from_secs(1);

pub(crate) struct Knowledge {
    /// The guard before it knows anything.
    guard: Guard,
    ttl: Duration,
    /// A role has its own grants, and its own `$user` in the search path.
    by_role: Mutex<HashMap<Option<String>, Arc<Cache>>>,
}

#[derive(Default)]
struct Cache {
    current: Mutex<Option<Arc<Known>>>,
    /// Held while `current` is rebuilt, which its readers do not wait for.
    rebuilding: Mutex<()>,
    /// Held while the outline is read, so that a crowd of callers reads it once. It holds the last failure and its
    /// time, so that they do not each wait out a dead server in turn.
    outlining: tokio::sync::Mutex<Option<(Instant, Error)>>,
    names: Mutex<Option<(Instant, Arc<Catalog>)>>,
}

/// The catalog without its tables.
struct Outline {
    catalog: Catalog,
    guard: Guard,
    /// The names, in lower case, of the functions and operators that are judged by a body.
    judged_by_body: Vec<String>,
}

/// What a name meant when it was looked up.
#[derive(Clone)]
struct Entry {
    table: Option<Arc<Table>>,
    /// What [`Engine::stamps`] gave just before, under data rules.
    stamp: Option<String>,
    for_write: bool,
    read_at: Instant,
}

/// One state of the knowledge. It never changes, so a verdict can be held against exactly what it was based on.
pub(crate) struct Known {
    pub guard: Guard,
    pub outlined_at: Instant,
    outline: Arc<Outline>,
    /// By the name as it was written.
    entries: HashMap<TableName, Entry>,
}

/// The knowledge as one call sees it.
pub(crate) struct Inquiry<'a> {
    knowledge: &'a Knowledge,
    engine: &'a dyn Engine,
    context: &'a Context,
    cache: Arc<Cache>,
    /// Whatever has been read since is as fresh as this call can need.
    pub started: Instant,
}

impl Knowledge {
    pub fn new(guard: Guard, ttl: Duration) -> Self {
        Self { guard, ttl, by_role: Mutex::default() }
    }

    pub fn forget(&self) {
        locked(&self.by_role).clear();
    }

    pub fn inquire<'a>(&'a self, engine: &'a dyn Engine, context: &'a Context) -> Inquiry<'a> {
        let mut by_role = locked(&self.by_role);
        if by_role.len() > MAX_ROLES {
            by_role.clear();
        }
        let cache = Arc::clone(by_role.entry(context.role.clone()).or_default());
        Inquiry { knowledge: self, engine, context, cache, started: Instant::now() }
    }
}

impl Inquiry<'_> {
    fn current(&self) -> Option<Arc<Known>> {
        locked(&self.cache.current).clone()
    }

    fn is_fresh(&self, read_at: Instant, ttl: Duration) -> bool {
        read_at >= self.started || self.started.duration_since(read_at) < ttl
    }

    /// What is known now. When the outline has expired, one caller reads it again and the others do not wait.
    pub async fn known(&self) -> Result<Arc<Known>> {
        match self.current() {
            Some(known) if self.is_fresh(known.outlined_at, self.knowledge.ttl) => Ok(known),
            Some(known) if self.cache.outlining.try_lock().is_err() => Ok(known),
            _ => Box::pin(self.outline_unless(|known| self.is_fresh(known.outlined_at, self.knowledge.ttl))).await,
        }
    }

    /// What is known, with the functions as they are now.
    pub async fn reread_outline(&self) -> Result<Arc<Known>> {
        self.outline_unless(|known| known.outlined_at >= self.started).await
    }

    /// Reads the outline, unless the caller before us has read one that `serves`.
    async fn outline_unless(&self, serves: impl Fn(&Known) -> bool) -> Result<Arc<Known>> {
        let mut failure = self.cache.outlining.lock().await;
        let before = self.current();
        if let Some(known) = before.as_ref().filter(|known| serves(known)) {
            return Ok(Arc::clone(known));
        }
        if let Some((_, error)) = failure.as_ref().filter(|(at, _)| *at > self.started) {
            return Err(error.clone());
        }
        self.read_outline(before).await.inspect_err(|error| *failure = Some((Instant::now(), error.clone())))
    }

    async fn read_outline(&self, before: Option<Arc<Known>>) -> Result<Arc<Known>> {
        let outlined_at = Instant::now();
        let catalog = self.engine.outline(self.context).await?;
        let outline = match &before {
            Some(known) if known.outline.catalog == catalog => Arc::clone(&known.outline),
            _ => Arc::new(Outline::new(catalog, &self.knowledge.guard)),
        };
        if before.is_none() && outline.guard.policy().restricts_data() {
            let names = self.names(&outline.catalog).await?;
            outline.guard.check_rules(&names).map_err(|error| Error::config(error.to_string()))?;
        }
        Ok(self.rebuild(|current| match current {
            Some(known) if Arc::ptr_eq(&known.outline, &outline) => {
                Known { guard: known.guard.clone(), outlined_at, outline, entries: known.entries.clone() }
            }
            _ => Known { guard: outline.guard.clone(), outlined_at, outline, entries: HashMap::new() },
        }))
    }

    fn rebuild(&self, build: impl FnOnce(Option<Arc<Known>>) -> Known) -> Arc<Known> {
        let _turn = locked(&self.cache.rebuilding);
        let known = Arc::new(build(self.current()));
        *locked(&self.cache.current) = Some(Arc::clone(&known));
        known
    }

    /// Those of `names` that have to be looked up.
    pub fn lacking(&self, known: &Known, names: &[TableName], for_write: bool, max_age: Duration) -> Vec<TableName> {
        let ttl = self.knowledge.ttl.min(max_age);
        let serves = |entry: &Entry| {
            let ttl = if entry.table.is_some() { ttl } else { ttl.min(ABSENT_FOR) };
            self.is_fresh(entry.read_at, ttl) && (entry.for_write || !for_write)
        };
        names.iter().filter(|name| !known.entries.get(name).is_some_and(serves)).cloned().collect()
    }

    /// Looks `names` up now. What `known` holds of the names in `kept` is in the result too.
    pub async fn learn(
        &self,
        known: &Known,
        names: &[TableName],
        kept: &[TableName],
        for_write: bool,
    ) -> Result<Arc<Known>> {
        let read_at = Instant::now();
        let stamps = match known.guard.policy().restricts_data() {
            true => self.engine.stamps(names, self.context).await?,
            false => Vec::new(),
        };
        let wanted = if for_write { Wanted::Written(names) } else { Wanted::Read(names) };
        let tables = self.engine.tables(wanted, self.context).await?;
        let tables: HashMap<_, _> = tables.into_iter().map(|table| (table.name.clone(), Arc::new(table))).collect();
        // A schema of the search path may have been made since, and the name then means a table in that.
        let is_off_the_path = |table: &TableName| {
            table.schema.as_ref().is_some_and(|schema| !known.outline.catalog.search_path.contains(schema))
                && names.contains(&TableName::new(None, &table.name))
        };
        let outline = match tables.keys().any(is_off_the_path) {
            true => Arc::clone(&self.reread_outline().await?.outline),
            false => Arc::clone(&known.outline),
        };
        let resolver = outline.guard.with_tables(tables.values().cloned().collect());
        let entry = |(position, name): (usize, &TableName)| {
            let table = resolver.table(name).and_then(|table| tables.get(&table.name)).cloned();
            (name.clone(), Entry { table, stamp: stamps.get(position).cloned(), for_write, read_at })
        };
        let learnt = names.iter().enumerate().map(entry).collect();
        Ok(self.rebuild(|current| {
            let current = current.as_deref().unwrap_or(known);
            let mut entries = match current.entries.len() < MAX_NAMES {
                true => current.entries.clone(),
                false => {
                    kept.iter().filter_map(|name| Some((name.clone(), current.entries.get(name)?.clone()))).collect()
                }
            };
            merge(&mut entries, learnt);
            let mut seen = HashSet::new();
            let tables = entries.values().filter_map(|entry| entry.table.as_ref());
            let guard = current.outline.guard.with_tables(tables.filter(|t| seen.insert(&t.name)).cloned().collect());
            Known { guard, outlined_at: current.outlined_at, outline: Arc::clone(&current.outline), entries }
        }))
    }

    /// Whether `names` still mean what `known` says.
    pub async fn confirms(&self, known: &Known, names: &[TableName]) -> Result<bool> {
        let is_new = |name| known.entries.get(name).is_some_and(|entry| entry.read_at >= self.started);
        if names.iter().all(is_new) {
            return Ok(true);
        }
        Ok(known.has_stamps(names, &self.engine.stamps(names, self.context).await?))
    }

    /// A guard that has at least the name, columns and keys of every table, and all that `known` has.
    pub async fn guard_of_all_names(&self, known: &Known) -> Result<Guard> {
        let names = self.names(&known.outline.catalog).await?;
        let listed =
            names.tables.iter().map(|table| known.table(&table.name).cloned().unwrap_or_else(|| table.clone().into()));
        Ok(known.outline.guard.with_tables(listed.collect()))
    }

    async fn names(&self, outline: &Catalog) -> Result<Arc<Catalog>> {
        let cached = locked(&self.cache.names).clone();
        if let Some((_, names)) = cached.filter(|(read_at, _)| self.is_fresh(*read_at, self.knowledge.ttl)) {
            return Ok(names);
        }
        let read_at = Instant::now();
        let tables = self.engine.tables(Wanted::Names, self.context).await?;
        let names = Arc::new(Catalog { tables, ..outline.clone() });
        *locked(&self.cache.names) = Some((read_at, Arc::clone(&names)));
        Ok(names)
    }
}

/// Adds what was learnt, and leaves no older entry that says otherwise. One table can be written in several ways.
fn merge(entries: &mut HashMap<TableName, Entry>, learnt: HashMap<TableName, Entry>) {
    let tables: HashMap<_, _> =
        learnt.values().filter_map(|entry| Some((&entry.table.as_ref()?.name, entry))).collect();
    let unqualified: HashSet<_> =
        learnt.keys().filter(|name| name.schema.is_none()).map(|name| name.name.to_lowercase()).collect();
    let formerly: HashSet<_> =
        learnt.keys().filter_map(|name| Some(entries.get(name)?.table.as_ref()?.name.clone())).collect();
    entries.retain(|_, entry| {
        let Some(old) = &entry.table else { return true };
        match tables.get(&old.name) {
            Some(new) => {
                *entry = (*new).clone();
                true
            }
            // It may be gone, and would then be taken for what the name means now.
            None => !formerly.contains(&old.name) && !unqualified.contains(&old.name.name.to_lowercase()),
        }
    });
    entries.extend(learnt);
}

impl Outline {
    fn new(catalog: Catalog, guard: &Guard) -> Self {
        let functions = catalog.functions.iter().filter(|function| function.body.is_some());
        let functions: HashSet<_> = functions.map(|function| &function.name).collect();
        let operators = catalog.operators.iter().filter(|operator| functions.contains(&operator.function));
        let names = operators.map(|operator| &operator.name).chain(functions.iter().copied());
        let judged_by_body = names.map(|name| name.to_lowercase()).collect();
        Self { guard: guard.connected(&catalog), judged_by_body, catalog }
    }
}

impl Known {
    /// The table that a name meant, if it has been looked up under that name or its own.
    pub fn table(&self, name: &TableName) -> Option<&Arc<Table>> {
        match self.entries.get(name) {
            Some(entry) => entry.table.as_ref(),
            None => {
                let wanted = &self.guard.table(name)?.name;
                self.entries.values().filter_map(|entry| entry.table.as_ref()).find(|table| table.name == *wanted)
            }
        }
    }

    pub fn has_stamps(&self, names: &[TableName], stamps: &[String]) -> bool {
        let held = names.iter().map(|name| self.entries.get(name).and_then(|entry| entry.stamp.as_ref()));
        held.eq(stamps.iter().map(Some))
    }

    /// Whether a query, or a view among `names`, may call a function whose body the guard relied on.
    pub fn may_rely_on_a_body(&self, query: &str, names: &[TableName]) -> bool {
        let routines = &self.outline.judged_by_body;
        let definitions = names.iter().filter_map(|name| self.table(name)?.definition.as_deref());
        let mentions_one = |text: String| routines.iter().any(|routine| text.contains(routine));
        !routines.is_empty() && definitions.chain([query]).map(str::to_lowercase).any(mentions_one)
    }
}
