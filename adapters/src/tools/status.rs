//! `db_status`: what became of a write that was left for a person.

use std::time::Duration;

use serde_json::json;

use super::arguments::Arguments;
use super::routing::{CONNECTION, Connection};
use super::{ToolOutput, Toolkit};
use crate::{Context, Error, ErrorCode, LedgerEntry, Result, WriteState};

pub(super) const LONGEST_WAIT_SECONDS: u64 = 60;

impl Toolkit {
    /// An id names its connection too, so this needs none.
    pub(super) async fn status(&self, mut arguments: Arguments, context: Context) -> Result<ToolOutput> {
        let (id, wait) = (arguments.required::<String>("id")?, arguments.optional::<f64>("wait")?);
        arguments.optional::<String>(CONNECTION)?;
        arguments.finish()?;
        let wait = Duration::try_from_secs_f64(wait.unwrap_or(0.0).min(LONGEST_WAIT_SECONDS as f64))
            .map_err(|_| Error::argument("`wait` is a number of seconds, from 0 to 60"))?;
        for Connection { name, database } in &self.connections {
            let database = database.with_context(context.clone());
            let Context { tenant, requester, .. } = &*database.context;
            let is_theirs = |entry: &LedgerEntry| {
                entry.target == database.ledger_target()
                    && (tenant.is_none() || entry.tenant == *tenant)
                    && (requester.is_none() || entry.requester == *requester)
            };
            if let Some(entry) = database.ledger().get(id.trim()).await?.filter(is_theirs) {
                return Ok(describe(&database.ledger().wait(&entry.id, wait).await?.unwrap_or(entry)).on(name));
            }
        }
        Err(Error::new(ErrorCode::NotFound, "you have no write with that id")
            .with_hint("pass the `id` that the write gave"))
    }
}

/// It holds no row of the preview, which is for the approver alone.
fn describe(entry: &LedgerEntry) -> ToolOutput {
    let notice = match entry.state {
        WriteState::Pending => "nothing has changed yet; it still waits for a person",
        WriteState::Applied => "it was approved and committed",
        WriteState::Declined => "a person declined it, so nothing changed; do not send it again as it is",
        WriteState::Expired | WriteState::Failed if entry.replaced_by.is_some() => {
            "nothing was applied, and a fresh preview took its place: ask about the id in `replaced_by`"
        }
        WriteState::Expired => "nobody answered in time, so nothing changed",
        WriteState::Failed => "it was approved, and then failed",
        WriteState::Unknown if entry.running => "it was approved, and is running",
        WriteState::Unknown => "it may or may not have been committed; read the data before you send it again",
        WriteState::Undone => "it was committed, and later undone",
    };
    let has_run = matches!(entry.state, WriteState::Applied | WriteState::Undone);
    let mut output = json!({"id": entry.id, "status": entry.state, "notice": notice});
    if let Some(fields) = output.as_object_mut() {
        fields.extend(entry.answer.iter().map(|reason| ("reason".to_owned(), json!(reason))));
        fields.extend(entry.replaced_by.iter().map(|id| ("replaced_by".to_owned(), json!(id))));
        if has_run {
            fields.extend([
                ("affected".to_owned(), json!(entry.affected)),
                ("left_out".to_owned(), json!(entry.left_out)),
            ]);
        }
    }
    ToolOutput::success(&output)
}
