//! Plans, and the limit on their cost.

use std::time::SystemTime;

use sandal_core::{Decision, Dialect, Tier, Verdict};
use serde::Serialize;
use serde_json::Value as Json;

use crate::audit::Entry;
use crate::engine::{Read, Statement};
use crate::read::Runnable;
use crate::{Database, Error, ErrorCode, Result, Value};

/// Stands where a plan was cut.
const LEFT_OUT: &str = "… (left out)";

/// The keys of a MySQL plan whose text names parts of the schema. The optimiser reads rows that it finds by a unique
/// key, and prints their values in the conditions.
const MYSQL_NAMES: [&str; 12] = [
    "access_type",
    "alias",
    "index_access_type",
    "index_name",
    "join_algorithm",
    "join_type",
    "key",
    "possible_keys",
    "query_type",
    "schema_name",
    "table_name",
    "used_key_parts",
];

/// How the engine would run a statement.
#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    /// The verdict on the statement itself.
    pub verdict: Verdict,
    /// The engine's plan. Under `tenancy` it has no estimates, which would tell of other tenants' rows.
    pub plan: Json,
    /// The planner's estimate, in its own units. SQLite and MongoDB have none.
    pub cost: Option<f64>,
    /// Parts of the plan were left out, to keep it within `limits.max_bytes`.
    pub truncated: bool,
}

impl Database {
    /// The plan of a read or a change to rows, with its cost. Nothing runs, so a write can be explained in read-only mode.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, it has no plan, or the database fails.
    pub async fn explain(&self, query: &str, params: &[Value]) -> Result<Explanation> {
        let verdict = self.verdict("explain", query, params, SystemTime::now()).await?;
        let entry = Entry::new(self, "explain", Some(&verdict));
        let planned = match self.plan_of(query, params, &verdict).await {
            Err(error) => Err(Box::pin(self.with_repairs(error, query)).await),
            planned => planned,
        };
        let (mut plan, mut cost) = entry.finish(planned)?;
        if self.policy().tenancy.is_some() {
            // A statistic tells how many rows have a value, whoever they belong to.
            cost = None;
            retain(&mut plan, &|key, value| !is_estimate(key, value));
        }
        if self.policy().restricts_data() && self.dialect() == Dialect::Mysql {
            let is_text = |value: &Json| value.is_string() || value.get(0).is_some_and(Json::is_string);
            retain(&mut plan, &|key, value| !is_text(value) || MYSQL_NAMES.contains(&key) || is_estimate(key, value));
        }
        let truncated = shorten(&mut plan, self.policy().limits.max_bytes.try_into().unwrap_or(usize::MAX));
        Ok(Explanation { verdict, plan, cost, truncated })
    }

    async fn plan_of(&self, query: &str, params: &[Value], verdict: &Verdict) -> Result<(Json, Option<f64>)> {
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

    pub(crate) async fn plan_statement(
        &self,
        verdict: &Verdict,
        statement: Statement<'_>,
    ) -> Result<(Json, Option<f64>)> {
        self.engine().explain(Read { explains_write: verdict.tier != Tier::Read, ..self.plain_read(statement) }).await
    }

    pub(crate) async fn check_cost(&self, verdict: &Verdict, statement: Statement<'_>) -> Result<()> {
        let has_costs = matches!(self.dialect(), Dialect::Postgres | Dialect::Mysql) && verdict.plan().explainable;
        let (true, Some(most)) = (has_costs, self.policy().limits.max_cost) else { return Ok(()) };
        match self.plan_statement(verdict, statement).await? {
            (_, Some(cost)) if cost > most => {
                let figure = if self.policy().tenancy.is_some() { String::new() } else { format!(" of {cost}") };
                let message = format!("blocked: the planner's estimate{figure} is above the `max_cost` of {most}");
                Err(Error::new(ErrorCode::TooCostly, message)
                    .with_hint("filter on an indexed column, or join and sort fewer rows"))
            }
            _ => Ok(()),
        }
    }
}

/// A figure of the planner's. MySQL gives some as text.
fn is_estimate(key: &str, value: &Json) -> bool {
    let is_figure = value.is_number() || value.as_str().is_some_and(|text| text.parse::<f64>().is_ok());
    let key = key.to_ascii_lowercase();
    let words = ["rows", "cost", "filtered", "loops", "width", "workers", "partitions"];
    (is_figure && words.iter().any(|word| key.contains(word))) || key == "data_read_per_join"
}

/// Keeps only the fields that pass, at any depth.
fn retain(plan: &mut Json, passes: &dyn Fn(&str, &Json) -> bool) {
    match plan {
        Json::Array(items) => items.iter_mut().for_each(|item| retain(item, passes)),
        Json::Object(fields) => {
            fields.retain(|key, value| passes(key, value));
            fields.values_mut().for_each(|value| retain(value, passes));
        }
        _ => {}
    }
}

/// Cuts a plan to about `max_bytes` of JSON, and says whether it had to.
fn shorten(plan: &mut Json, max_bytes: usize) -> bool {
    let is_too_long = plan.to_string().len() > max_bytes;
    if is_too_long {
        fit(plan, &mut { max_bytes }, max_bytes / 4);
    }
    is_too_long
}

/// Keeps the start of `value`, for as long as there is `room`, and no text longer than `longest`.
fn fit(value: &mut Json, room: &mut usize, longest: usize) {
    match value {
        Json::Array(items) => {
            let count = items.len();
            items.retain_mut(|item| keep(item, 1, room, longest));
            if items.len() < count {
                items.push(LEFT_OUT.into());
            }
        }
        Json::Object(fields) => fields.retain(|key, field| keep(field, key.len() + 4, room, longest)),
        scalar => {
            if let Json::String(text) = scalar
                && text.len() > longest
            {
                text.truncate(text.floor_char_boundary(longest));
                text.push_str(LEFT_OUT);
            }
            *room = room.saturating_sub(scalar.to_string().len());
        }
    }
}

fn keep(value: &mut Json, punctuation: usize, room: &mut usize, longest: usize) -> bool {
    // What is left must hold the longest text, and the marks that close the plan.
    let has_room = *room > longest + punctuation;
    if has_room {
        *room -= punctuation;
        fit(value, room, longest);
    }
    has_room
}
