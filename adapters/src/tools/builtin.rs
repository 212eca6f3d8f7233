//! What the five built-in tools do.

use std::sync::atomic::Ordering;

use sandal_core::Mode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};

use super::output::{Table, UNTRUSTED};
use super::{ToolOutput, ToolStep, Toolkit};
use crate::{Context, Error, ErrorCode, Result, Schema, Value};

/// About 6,000 tokens.
const SCHEMA_BYTES: usize = 24_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Connect {
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    search: Option<String>,
    refresh: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    query: String,
    params: Option<Vec<Json>>,
}

fn parse<T: DeserializeOwned>(arguments: Map<String, Json>) -> Result<T> {
    T::deserialize(Json::Object(arguments)).map_err(|error| Error::argument(format!("bad arguments: {error}")))
}

fn statement(arguments: Map<String, Json>) -> Result<(String, Vec<Value>)> {
    let Statement { query, params } = parse(arguments)?;
    Ok((query, params.into_iter().flatten().map(Value::from).collect()))
}

impl Toolkit {
    pub(super) fn connect(&self, arguments: Map<String, Json>, context: Context) -> Result<ToolOutput> {
        let selected = parse(arguments).and_then(|Connect { name }| self.select(name.as_deref()));
        let database = self.database(context)?;
        crate::audit::Entry::new(&database, "connect", None).finish(selected)?;
        let connections = self.connections.iter().map(|(name, database)| {
            let writable = database.policy().mode == Mode::ReadWrite;
            let tools: Vec<_> = database.shared.guard.tools().map(|(tool, _)| tool).collect();
            json!({"name": name, "dialect": database.dialect(), "writable": writable, "tools": tools})
        });
        Ok(ToolOutput::success(
            &json!({"selected": self.selected()?.0, "connections": connections.collect::<Vec<_>>()}),
        ))
    }

    fn select(&self, name: Option<&str>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        let names = || self.connections.iter().map(|(name, _)| name.as_str());
        // The name is not repeated, since it may be a URL with a password.
        let position = names().position(|known| known == name).ok_or_else(|| {
            Error::argument("there is no connection of that name, and a URL or path is never accepted")
                .with_hint(format!("the connections are {}", names().collect::<Vec<_>>().join(", ")))
        })?;
        self.selected.store(position, Ordering::Relaxed);
        Ok(())
    }

    pub(super) async fn schema(&self, arguments: Map<String, Json>, context: Context) -> Result<ToolOutput> {
        let (Search { search, refresh }, database) = (parse(arguments)?, self.database(context)?);
        if refresh == Some(true) {
            database.refresh();
        }
        let schema = database.schema().await?;
        let tables = match search.as_deref().filter(|terms| !terms.trim().is_empty()) {
            Some(terms) => schema.search(terms),
            None => schema.tables.iter().collect(),
        };
        Ok(ToolOutput::success(&json!({
            "dialect": database.dialect(),
            "tables": schema.tables.len(),
            "matched": tables.len(),
            "untrusted": UNTRUSTED,
            "schema": Schema::describe(&tables, SCHEMA_BYTES),
        })))
    }

    pub(super) async fn query(&self, arguments: Map<String, Json>, context: Context) -> Result<ToolOutput> {
        let (query, params) = statement(arguments)?;
        let result = self.database(context)?.query(&query, &params).await.map_err(|error| {
            let is_write = error.verdict().is_some_and(|verdict| verdict.tier != sandal_core::Tier::Read);
            match error.code() {
                ErrorCode::NeedsApproval | ErrorCode::InvalidArgument if is_write => error.with_hint("use db_execute"),
                _ => error,
            }
        })?;
        Ok(ToolOutput::success(&Table::new(&result.rows)))
    }

    pub(super) async fn explain(&self, arguments: Map<String, Json>, context: Context) -> Result<ToolOutput> {
        let (query, params) = statement(arguments)?;
        let explanation = self.database(context)?.explain(&query, &params).await?;
        Ok(ToolOutput::success(&json!({"cost": explanation.cost, "untrusted": UNTRUSTED, "plan": explanation.plan})))
    }

    pub(super) async fn execute(&self, arguments: Map<String, Json>, context: Context) -> Result<ToolStep> {
        let ((query, params), database) = (statement(arguments)?, self.database(context)?);
        let preview = database.preview(&query, &params).await?;
        Ok(self.proceed(database, preview).await)
    }
}
