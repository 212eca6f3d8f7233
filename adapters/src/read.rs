//! Bounded reads, and plans.

use std::borrow::Cow;
use std::ops::Deref;
use std::time::SystemTime;

use bson::Document;
use sandal_core::{Decision, Dialect, Tier, Verdict};
use serde::Serialize;

use crate::audit::Entry;
use crate::engine::{Read, Statement};
use crate::rows::Caps;
use crate::{Database, Error, ErrorCode, Result, Rows, Value};

/// The answer to a read. It dereferences to its [`Rows`].
#[derive(Debug, Clone)]
pub struct QueryResult {
    /// Why it was allowed, and what ran.
    pub verdict: Verdict,
    /// The rows.
    pub rows: Rows,
}

impl Deref for QueryResult {
    type Target = Rows;

    fn deref(&self) -> &Rows {
        &self.rows
    }
}

/// How the engine would run a statement.
#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    /// The verdict on the statement itself.
    pub verdict: Verdict,
    /// The engine's plan.
    pub plan: serde_json::Value,
    /// The planner's estimate, in its own units. SQLite and MongoDB have none.
    pub cost: Option<f64>,
}

/// What a verdict says to run, in the form that its engine takes.
pub(crate) enum Runnable<'a> {
    Sql(Cow<'a, str>, &'a [Value]),
    Commands(Cow<'a, [Document]>, bool),
}

impl Runnable<'_> {
    pub fn statement(&self) -> Statement<'_> {
        match self {
            Self::Sql(text, params) => Statement::Sql(text, params),
            Self::Commands(commands, on_admin) => Statement::Commands { commands, on_admin: *on_admin },
        }
    }
}

impl Database {
    /// Runs a read, bounded in rows, bytes and time, under the engine's own read-only lock.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, it is no read, or the database fails. The error carries the verdict.
    pub async fn query(&self, query: &str, params: &[Value]) -> Result<QueryResult> {
        let verdict = self.verdict("query", query, params, SystemTime::now()).await?;
        self.query_checked(verdict, params).await
    }

    pub(crate) async fn query_checked(&self, verdict: Verdict, params: &[Value]) -> Result<QueryResult> {
        let mut entry = Entry::new(self, "query", Some(&verdict));
        let rows = match (verdict.decision, verdict.tier) {
            (Decision::Allow, Tier::Read) | (Decision::Block, _) => self.read(&verdict, params, &mut entry).await,
            (decision, tier) => {
                let code =
                    if decision == Decision::Confirm { ErrorCode::NeedsApproval } else { ErrorCode::InvalidArgument };
                Err(Error::new(code, format!("only reads that need no approval run here, and this is `{tier}`"))
                    .with_hint("preview it, and then execute the preview"))
            }
        };
        let rows = entry.finish(rows)?;
        Ok(QueryResult { verdict, rows })
    }

    pub(crate) async fn read(&self, verdict: &Verdict, params: &[Value], entry: &mut Entry<'_>) -> Result<Rows> {
        self.admit(verdict)?;
        let runnable = self.runnable(verdict, params);
        if self.policy().limits.max_cost.is_some() {
            self.check_cost(verdict, runnable.statement()).await?;
        }
        let (caps, explains_write) = (self.caps(verdict), verdict.plan().explains_write);
        let rows = self.engine().read(Read { caps, explains_write, ..self.plain_read(runnable.statement()) }).await?;
        (entry.rows, entry.truncated) = (Some(rows.len() as u64), rows.truncated());
        Ok(rows)
    }

    /// The plan of a read or a change to rows, with its cost. Nothing runs, so a write can be explained in read-only mode.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, it has no plan, or the database fails.
    pub async fn explain(&self, query: &str, params: &[Value]) -> Result<Explanation> {
        let verdict = self.verdict("explain", query, params, SystemTime::now()).await?;
        let entry = Entry::new(self, "explain", Some(&verdict));
        let (plan, cost) = entry.finish(self.plan_of(query, params, &verdict).await)?;
        Ok(Explanation { verdict, plan, cost })
    }

    async fn plan_of(
        &self,
        query: &str,
        params: &[Value],
        verdict: &Verdict,
    ) -> Result<(serde_json::Value, Option<f64>)> {
        let changes_rows = matches!(verdict.tier, Tier::Write | Tier::Mutation | Tier::Destructive);
        let runnable = if verdict.decision == Decision::Block && changes_rows && self.dialect() != Dialect::Mongodb {
            self.admit(&self.check(&format!("EXPLAIN {query}")).await?)?;
            Runnable::Sql(query.into(), params)
        } else {
            self.admit(verdict)?;
            self.runnable(verdict, params)
        };
        if !verdict.plan().explainable {
            return Err(Error::argument("only a query or a change to rows has a plan")
                .with_hint("pass the statement itself, without EXPLAIN"));
        }
        self.plan_statement(verdict, runnable.statement()).await
    }

    async fn plan_statement(
        &self,
        verdict: &Verdict,
        statement: Statement<'_>,
    ) -> Result<(serde_json::Value, Option<f64>)> {
        self.engine().explain(Read { explains_write: verdict.tier != Tier::Read, ..self.plain_read(statement) }).await
    }

    pub(crate) async fn check_cost(&self, verdict: &Verdict, statement: Statement<'_>) -> Result<()> {
        let has_costs = matches!(self.dialect(), Dialect::Postgres | Dialect::Mysql) && verdict.plan().explainable;
        let Some(most) = self.policy().limits.max_cost.filter(|_| has_costs) else { return Ok(()) };
        match self.plan_statement(verdict, statement).await? {
            (_, Some(cost)) if cost > most => {
                let message = format!("blocked: the planner's estimate of {cost} is above the `max_cost` of {most}");
                Err(Error::new(ErrorCode::TooCostly, message)
                    .with_hint("filter on an indexed column, or join and sort fewer rows"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn plain_read<'a>(&'a self, statement: Statement<'a>) -> Read<'a> {
        Read { statement, caps: Caps::NONE, context: &self.context, explains_write: false }
    }

    pub(crate) fn caps(&self, verdict: &Verdict) -> Caps {
        let (limits, size) = (&self.policy().limits, |number: u64| number.try_into().unwrap_or(usize::MAX));
        Caps { rows: size(verdict.row_limit.unwrap_or(limits.max_rows)), bytes: size(limits.max_bytes) }
    }

    /// A blocked verdict gives nothing to run.
    pub(crate) fn runnable<'a>(&self, verdict: &'a Verdict, params: &'a [Value]) -> Runnable<'a> {
        let plan = verdict.plan();
        if self.dialect() != Dialect::Mongodb {
            return Runnable::Sql(verdict.probe_query().unwrap_or_default(), params);
        }
        let mut commands = match verdict.tier {
            Tier::Read => Cow::Owned(verdict.probe_command().into_iter().collect()),
            _ => Cow::Borrowed(plan.commands.as_slice()),
        };
        if plan.relative_names {
            for (key, name) in commands.to_mut().iter_mut().flat_map(Document::iter_mut) {
                if let ("renameCollection" | "to", Some(relative)) = (key.as_str(), name.as_str()) {
                    *name = format!("{}.{relative}", self.engine().database()).into();
                }
            }
        }
        Runnable::Commands(commands, plan.on_admin)
    }
}
