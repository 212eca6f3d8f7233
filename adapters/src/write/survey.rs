//! The tables that a write can reach, read from the catalog before its transaction starts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sandal_core::catalog::{ForeignKey, OnChange, Table};
use sandal_core::{Action, Caller, Dialect, Loss, TableName};

use super::plan::PlannedStep;
use crate::change::Lens;
use crate::ledger::derive;
use crate::{Database, Result};

/// An execution that follows its preview at once need not read the catalog again.
pub(super) const FRESH_FOR: Duration = Duration::from_secs(1);

pub(super) struct Survey {
    pub lens: Lens,
    /// By the name as it was written, and by the table's own.
    tables: HashMap<TableName, Arc<Table>>,
}

/// How far the keys that point at a table must be followed.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Reach {
    /// Its rows are only looked at.
    Read,
    /// It gains rows.
    Insert,
    /// These of its columns are assigned.
    Update(Vec<String>),
    /// Its rows change in any way.
    Any,
    /// It is emptied, and so is every table that refers to it.
    Truncate,
}

impl Survey {
    /// It takes one look at the catalog for each level of foreign keys.
    pub async fn of(
        database: &Database,
        steps: &[PlannedStep],
        restored: &[TableName],
        max_age: Duration,
    ) -> Result<Self> {
        let started = Instant::now();
        let mut wanted: Vec<_> = restored.iter().map(|table| (table.clone(), Reach::Any)).collect();
        wanted.extend(steps.iter().filter(|step| step.undo.is_none()).flat_map(|step| roots(database, step)));
        let (mut seen, mut tables) = (HashSet::new(), HashMap::new());
        let has_tenants = database.policy().tenancy.is_some();
        let guard = loop {
            wanted.retain(|wanted| seen.insert(wanted.clone()));
            let names: HashSet<_> = wanted.iter().map(|(name, _)| name.clone()).collect();
            let found = database.tables(&Vec::from_iter(names), max_age + started.elapsed()).await?;
            if wanted.is_empty() {
                break found.guard;
            }
            for (name, reach) in std::mem::take(&mut wanted) {
                let Some(table) = found.get(&name) else { continue };
                if table.is_view() {
                    // Judging a read of the view makes the guard learn what stands behind it.
                    wanted.extend(base_of(database, table).await?.map(|base| (base, reach.clone())));
                }
                wanted.extend(neighbours(table, &reach, has_tenants));
                tables.insert(table.name.clone(), Arc::clone(table));
                tables.insert(name, Arc::clone(table));
            }
        };
        let lens = Lens {
            guard: guard.for_caller(Caller { unmasked: false, ..database.caller() }),
            masker: Arc::clone(&database.shared.masker),
            is_unmasked: false,
            secret: database.shared.key.as_ref().map(|key| derive(key, "sandal marks")),
        };
        Ok(Self { lens, tables })
    }

    pub fn get(&self, name: &TableName) -> Option<&Arc<Table>> {
        self.tables.get(name)
    }

    /// A table with its partitions and child tables, at any depth.
    pub fn family<'a>(&'a self, table: &'a Table) -> Vec<&'a Table> {
        let children = table.children.iter().filter_map(|child| self.get(child));
        [table].into_iter().chain(children.flat_map(|child| self.family(child))).collect()
    }

    /// A table, and then each that it is a partition or a child of.
    pub fn lineage<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Table> {
        std::iter::successors(Some(table), |table| self.get(table.parents.first()?).map(Arc::as_ref))
    }

    /// The table at the top of a table's family. The engines count the rows of a family together.
    pub fn root<'a>(&'a self, name: &'a TableName) -> &'a TableName {
        self.get(name).and_then(|table| self.lineage(table).last()).map_or(name, |root| &root.name)
    }

    /// The tables whose keys and triggers hold for some row of this one.
    pub fn kin<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Table> {
        let above = self.lineage(table).skip(1).take(if table.is_partition { usize::MAX } else { 0 });
        above.chain(self.family(table))
    }

    /// The foreign keys that point at a table's rows. PostgreSQL copies a key for each partition, and one is enough.
    pub fn keys_to<'a>(&'a self, table: &'a Table) -> Vec<&'a ForeignKey> {
        let mut keys: Vec<&ForeignKey> = Vec::new();
        for key in self.kin(table).flat_map(|table| &table.referenced_by) {
            let is_copy = |other: &&ForeignKey| {
                (&other.child, &other.columns, &other.references) == (&key.child, &key.columns, &key.references)
            };
            if !keys.iter().any(is_copy) {
                keys.push(key);
            }
        }
        keys
    }
}

/// The tables that a statement names as what it changes.
fn roots(database: &Database, step: &PlannedStep) -> Vec<(TableName, Reach)> {
    let plan = step.verdict.plan();
    let written = plan.writes.iter().map(|write| {
        let reach = match write.action {
            // Only SQLite's tables can turn a conflict into a delete.
            _ if database.dialect() == Dialect::Sqlite => Reach::Any,
            Action::Insert => Reach::Insert,
            Action::Update | Action::Upsert => Reach::Update(write.columns.clone()),
            Action::Delete | Action::Replace => Reach::Any,
        };
        (write.table.clone(), reach)
    });
    let lost = plan.lost.iter().filter_map(|loss| match loss {
        Loss::Table(table) if plan.truncates && plan.cascades => Some((table.clone(), Reach::Truncate)),
        Loss::Table(table) if database.dialect() == Dialect::Sqlite => Some((table.clone(), Reach::Any)),
        Loss::Table(table) | Loss::Partitions(table, _) | Loss::Column(table, _) | Loss::Retyped { table, .. } => {
            Some((table.clone(), Reach::Insert))
        }
        Loss::Misfits(_) | Loss::Object { .. } | Loss::Schema(_) | Loss::Database(_) => None,
    });
    written.chain(lost).collect()
}

async fn base_of(database: &Database, view: &Table) -> Result<Option<TableName>> {
    if database.dialect() == Dialect::Mongodb {
        return Ok(None);
    }
    let parts = view.name.schema.iter().chain([&view.name.name]).map(|part| database.dialect().quote(part));
    database.check(&format!("SELECT 1 FROM {}", parts.collect::<Vec<_>>().join("."))).await?;
    let guard = database.tables(&[], FRESH_FOR).await?.guard;
    Ok(guard.base_of_view(&view.name).map(|base| base.table))
}

/// The tables that must be known besides, when this one is reached.
fn neighbours(table: &Table, reach: &Reach, has_tenants: bool) -> Vec<(TableName, Reach)> {
    // A tenant can be found through any number of foreign keys.
    let parents = table.foreign_keys.iter().filter(|_| *reach != Reach::Read || has_tenants).map(|key| &key.parent);
    let mut found: Vec<_> = parents.map(|parent| (parent.clone(), Reach::Read)).collect();
    if *reach == Reach::Read {
        found.extend(table.parents.iter().map(|parent| (parent.clone(), Reach::Read)));
        return found;
    }
    found.extend(table.parents.iter().chain(&table.children).map(|kin| (kin.clone(), reach.clone())));
    let acts = |rule: OnChange| !matches!(rule, OnChange::NoAction | OnChange::Restrict);
    for key in &table.referenced_by {
        let further = match reach {
            Reach::Read | Reach::Insert => continue,
            Reach::Update(columns) if !may_change(table, columns, &key.references) => continue,
            Reach::Truncate => Reach::Truncate,
            Reach::Update(_) | Reach::Any if acts(key.on_delete) || acts(key.on_update) => Reach::Any,
            Reach::Update(_) | Reach::Any => Reach::Read,
        };
        found.push((key.child.clone(), further));
    }
    found
}

/// Whether assigning some columns of a table may change any of `others`. A generated column may depend on any.
pub(super) fn may_change(table: &Table, assigned: &[String], others: &[String]) -> bool {
    others.iter().filter_map(|name| table.column(name)).any(|column| {
        let is_assigned = |name: &String| table.column(name).is_some_and(|assigned| assigned.name == column.name);
        let mentions = |expression: &String| {
            assigned
                .iter()
                .any(|name| expression.is_empty() || expression.to_lowercase().contains(&name.to_lowercase()))
        };
        assigned.iter().any(is_assigned) || column.generated.as_ref().is_some_and(mentions)
    })
}
