//! What the built-in tools that only read do.

use sandal_core::{Mode, Tier};
use serde_json::json;

use super::arguments::Arguments;
use super::output::UNTRUSTED;
use super::routing::{CONNECTION, Connection};
use super::{ToolOutput, Toolkit};
use crate::audit::Entry;
use crate::{Context, Database, ErrorCode, Result};

/// About 6,000 tokens.
const SCHEMA_BYTES: usize = 24_000;

impl Toolkit {
    pub(super) fn connect(&self, mut arguments: Arguments, context: Context) -> Result<ToolOutput> {
        let name: Option<String> = arguments.optional("name")?.or(arguments.optional(CONNECTION)?);
        arguments.finish()?;
        let chosen = name.map_or(Ok(()), |name| self.select(&name));
        if let Some(connection) = self.selection().or(self.connections.first()) {
            Entry::new(&connection.database.with_context(context), "connect", None).finish(chosen)?;
        }
        let describe = |Connection { name, database }: &Connection| {
            let (writable, tools) = (database.policy().mode == Mode::ReadWrite, database.policy().tools.keys());
            json!({"name": name, "dialect": database.dialect(), "writable": writable, "tools": tools.collect::<Vec<_>>()})
        };
        Ok(ToolOutput::success(&json!({
            "selected": self.selection().map(|connection| &connection.name),
            "connections": self.connections.iter().map(describe).collect::<Vec<_>>(),
        })))
    }
}

pub(super) async fn schema(database: &Database, mut arguments: Arguments) -> Result<ToolOutput> {
    let (search, refresh) = (arguments.optional::<String>("search")?, arguments.optional("refresh")?);
    arguments.finish()?;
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
        "schema": schema.describe(&tables, search.as_deref().unwrap_or(""), SCHEMA_BYTES),
    })))
}

pub(super) async fn query(database: &Database, mut arguments: Arguments) -> Result<ToolOutput> {
    let (query, params) = arguments.statement()?;
    arguments.finish()?;
    let result = database.query(&query, &params).await.map_err(|error| {
        let is_write = error.verdict().is_some_and(|verdict| verdict.tier != Tier::Read);
        match error.code() {
            ErrorCode::NeedsApproval | ErrorCode::InvalidArgument if is_write => error.with_hint("use db_execute"),
            _ => error,
        }
    })?;
    ToolOutput::of_read(&result, database)
}

pub(super) async fn explain(database: &Database, mut arguments: Arguments) -> Result<ToolOutput> {
    let (query, params) = arguments.statement()?;
    arguments.finish()?;
    let explanation = database.explain(&query, &params).await?;
    Ok(ToolOutput::success(
        &json!({"cost": explanation.cost, "truncated": explanation.truncated, "untrusted": UNTRUSTED, "plan": explanation.plan}),
    ))
}
