//! Verdicts on a connection: the guard is given the tables that it asks for, and never relies on a stale one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sandal_core::catalog::Table;
use sandal_core::{Caller, Catalog, Decision, Dialect, Guard, Inputs, Rule, TableName, Tier, Verdict};

use crate::audit::Entry;
use crate::engine::Wanted;
use crate::knowledge::{Inquiry, Known};
use crate::{Database, Error, ErrorCode, Result, Value};

/// Each round learns one more layer of views, or starts again after a change to the schema.
const MAX_ROUNDS: usize = 200;

/// A function may have been installed since. The list is read again for that no more often than this.
const FUNCTIONS_TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Who makes sure, under data rules, that the tables behind a verdict have not changed since they were read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proof {
    /// The verdict comes with that done.
    Included,
    /// For an allowed read the caller does it, along with the read and before any row goes out.
    WithTheRead,
}

/// Tables as they are now.
pub(crate) struct Tables {
    /// It knows them, and the caller.
    pub guard: Guard,
    known: Arc<Known>,
}

impl Tables {
    pub fn get(&self, name: &TableName) -> Option<&Arc<Table>> {
        self.known.table(name)
    }
}

pub(crate) fn is_allowed_read(verdict: &Verdict) -> bool {
    (verdict.decision, verdict.tier) == (Decision::Allow, Tier::Read)
}

pub(crate) fn unsettled() -> Error {
    Error::new(ErrorCode::Database, "the tables of this query kept changing while it was checked")
        .with_hint("try again when the migration has ended")
}

impl Database {
    /// The verdict on a query, from a guard that knows this database's tables and functions. Nothing runs.
    ///
    /// # Errors
    ///
    /// If the catalog cannot be read. A refusal is a verdict, and no error.
    pub async fn check(&self, query: &str) -> Result<Verdict> {
        let inputs = Inputs { now: Some(SystemTime::now()), params: None };
        self.judge(|guard| Ok(guard.check_with(query, inputs)), |verdict| verdict).await
    }

    /// Everything that the database holds now, closed or not, as [`Guard::with_catalog`] takes it. It is for the host
    /// and the operator: a model should get the [`schema`](Self::schema).
    ///
    /// # Errors
    ///
    /// If the database fails, or a rule of the policy is misspelt.
    pub async fn catalog(&self) -> Result<Catalog> {
        Entry::new(self, "schema", None).finish(self.read_catalog().await)
    }

    /// A guard that knows the whole [`catalog`](Self::catalog) and this caller, for queries that another driver runs.
    ///
    /// # Errors
    ///
    /// If the database fails, or a rule of the policy is misspelt.
    pub async fn guard(&self) -> Result<Guard> {
        Ok(self.shared.guard.with_catalog(&self.catalog().await?).for_caller(self.caller()))
    }

    /// The whole catalog, and a guard that knows it as a connection does.
    pub(crate) async fn whole_catalog(&self) -> Result<(Catalog, Guard)> {
        let catalog = self.read_catalog().await?;
        let guard = self.shared.guard.connected(&catalog).for_caller(self.caller());
        Ok((catalog, guard))
    }

    async fn read_catalog(&self) -> Result<Catalog> {
        let outline = self.engine().outline(&self.context).await?;
        let mut catalog = Catalog { tables: self.engine().tables(Wanted::All, &self.context).await?, ..outline };
        catalog.tables.sort_by(|a, b| a.name.cmp(&b.name));
        self.shared.guard.check_rules(&catalog).map_err(|error| Error::config(error.to_string()))?;
        if self.policy().tenancy.is_some() {
            // An estimate counts the rows of every tenant.
            catalog.tables.iter_mut().for_each(|table| table.rows = None);
        }
        Ok(catalog)
    }

    /// These tables as they were at most `max_age` ago, with their triggers and the keys that point at them.
    pub(crate) async fn tables(&self, names: &[TableName], max_age: Duration) -> Result<Tables> {
        let inquiry = self.inquire();
        let mut known = inquiry.known().await?;
        let (mut asked, mut wanted) = (names.to_vec(), names.to_vec());
        while !wanted.is_empty() {
            let lacking = inquiry.lacking(&known, &wanted, true, max_age);
            if !lacking.is_empty() {
                known = inquiry.learn(&known, &lacking, &asked, true).await?;
            }
            // A rule on a table holds for its partitions.
            let parents = wanted.iter().filter_map(|name| known.table(name)).flat_map(|table| &table.parents);
            wanted = parents.filter(|parent| !asked.contains(parent)).cloned().collect();
            asked.extend_from_slice(&wanted);
        }
        // A foreign key takes the rules of the columns that it leads to.
        for _ in 0..MAX_ROUNDS {
            let behind: Vec<_> = names.iter().flat_map(|name| known.guard.tables_behind(name)).collect();
            let lacking = inquiry.lacking(&known, &behind, false, Duration::MAX);
            if lacking.is_empty() {
                break;
            }
            asked.extend_from_slice(&lacking);
            known = inquiry.learn(&known, &lacking, &asked, false).await?;
        }
        Ok(Tables { guard: known.guard.for_caller(self.caller()), known })
    }

    pub(crate) fn inquire(&self) -> Inquiry<'_> {
        self.shared.knowledge.inquire(self.engine(), &self.context)
    }

    pub(crate) fn caller(&self) -> Caller {
        Caller { tenant: self.context.tenant.clone(), unmasked: self.context.unmasked, all_rows: false }
    }

    /// The verdict on an operation that is about to run. One that cannot be judged is audited here.
    pub(crate) async fn verdict(
        &self,
        operation: &'static str,
        query: &str,
        params: &[Value],
        now: SystemTime,
    ) -> Result<Verdict> {
        let judged = self.judge(|guard| self.check_bound(guard, query, params, now), |verdict| verdict).await;
        judged.or_else(|error| self.fail_unjudged(operation, query, error))
    }

    pub(crate) fn fail_unjudged<T>(&self, operation: &'static str, query: &str, error: Error) -> Result<T> {
        let verdict = self.shared.guard.for_caller(self.caller()).check(query);
        Entry::new(self, operation, Some(&verdict)).finish(Err(error))
    }

    pub(crate) fn check_bound(&self, guard: &Guard, query: &str, params: &[Value], now: SystemTime) -> Result<Verdict> {
        let verdict = if self.dialect() == Dialect::Mongodb {
            let params = params.iter().map(Value::to_bson).collect::<Result<Vec<_>>>()?;
            guard.check_with(query, Inputs { now: Some(now), params: Some(&params) })
        } else {
            guard.check(query)
        };
        self.admit_params(&verdict, params).map(|()| verdict)
    }

    /// Runs `check` on a guard that knows the caller, and every table that the verdict depends on.
    pub(crate) async fn judge<T>(
        &self,
        check: impl Fn(&Guard) -> Result<T>,
        verdict_of: fn(&T) -> &Verdict,
    ) -> Result<T> {
        let inquiry = self.inquire();
        let (checked, _) = self.settle(&inquiry, self.caller(), Proof::Included, check, verdict_of).await?;
        Ok(checked)
    }

    /// Checks, learns what the check lacked, and checks again. It gives the knowledge that the last check used.
    pub(crate) async fn settle<T>(
        &self,
        inquiry: &Inquiry<'_>,
        caller: Caller,
        proof: Proof,
        check: impl Fn(&Guard) -> Result<T>,
        verdict_of: fn(&T) -> &Verdict,
    ) -> Result<(T, Arc<Known>)> {
        let mut known = inquiry.known().await?;
        for _ in 0..MAX_ROUNDS {
            let checked = check(&known.guard.for_caller(caller.clone()))?;
            let verdict = verdict_of(&checked);
            let is_proved_later = proof == Proof::WithTheRead && is_allowed_read(verdict);
            let needs_proof = self.policy().restricts_data() && !is_proved_later;
            let (names, for_write) = (verdict.consulted(), verdict.tier != Tier::Read);
            let lacking = inquiry.lacking(&known, names, for_write, Duration::MAX);
            known = if !lacking.is_empty() {
                Box::pin(inquiry.learn(&known, &lacking, names, for_write)).await?
            } else if self.doubts_functions(inquiry, &known, verdict) {
                Box::pin(inquiry.reread_outline()).await?
            } else if needs_proof && !Box::pin(inquiry.confirms(&known, names)).await? {
                Box::pin(inquiry.learn(&known, names, names, for_write)).await?
            } else {
                return Ok((checked, known));
            };
        }
        Err(unsettled())
    }

    /// Whether a function that has been made or replaced since could change a verdict that matters.
    fn doubts_functions(&self, inquiry: &Inquiry<'_>, known: &Known, verdict: &Verdict) -> bool {
        let age = inquiry.started.saturating_duration_since(known.outlined_at);
        match verdict.query.as_ref().or(verdict.query_if_approved.as_ref()) {
            None => age > FUNCTIONS_TRUSTED_FOR && verdict.findings.iter().any(|f| f.rule == Rule::UnknownFunction),
            // The read-only lock holds a read, but does not keep it from closed data.
            Some(_) if verdict.tier == Tier::Read && !self.policy().restricts_data() => false,
            Some(query) => !age.is_zero() && known.may_rely_on_a_body(query, verdict.consulted()),
        }
    }

    /// Adds to a server's error about a name or a label what was probably meant.
    pub(crate) async fn with_repairs(&self, error: Error, query: &str) -> Error {
        // 22P02 is PostgreSQL's bad enum label. MySQL has 23000 for an ambiguous column, and 01000 for a bad label.
        let is_about_names =
            |code: &str| code.starts_with("42") || ["22P02", "23000", "01000", "SQLITE_ERROR"].contains(&code);
        if error.code() != ErrorCode::Database || !error.sqlstate().is_some_and(is_about_names) {
            return error;
        }
        let inquiry = self.inquire();
        let guard = async { inquiry.guard_of_all_names(&*inquiry.known().await?).await };
        let Ok(guard) = guard.await else { return error };
        let mut hints: Vec<_> = guard.for_caller(self.caller()).repairs(query).into_iter().map(|f| f.hint).collect();
        hints.dedup();
        if hints.is_empty() { error } else { error.with_hint(hints.join("; ")) }
    }
}
