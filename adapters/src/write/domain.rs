//! Domain tools: writes that an operator declared in the policy.

use std::fmt;
use std::time::SystemTime;

use sandal_core::{ArgumentType, Decision, RowRange, ToolCall, ToolContext, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::ceiling::Ceiling;
use super::keys::Key;
use super::preview::Record;
use super::run::Run;
use super::survey::Survey;
use super::{Outcome, Preview, Status};
use crate::audit::Entry;
use crate::{Context, Database, Error, ErrorCode, Result, Value};

/// How far [`Database::call_tool`] got.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum ToolProgress {
    /// It has ended.
    Done(Outcome),
    /// A person must approve it. [`Database::execute`] takes it from there.
    NeedsApproval(Preview),
}

/// A call of a domain tool, as a preview stores it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ToolUse {
    name: String,
    arguments: Map<String, Json>,
    idempotency_key: Option<String>,
    /// Who asked, since an argument may be bound from that and another person may approve.
    requester: Option<String>,
}

impl fmt::Display for ToolUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, Json::Object(self.arguments.clone()))
    }
}

/// A stored write, checked anew.
pub(super) struct Checked {
    pub verdict: Verdict,
    pub must_change: Option<RowRange>,
    pub key: Option<Key>,
}

impl Database {
    /// Calls one of the policy's domain tools. With an idempotency key it applies at most once, across retries,
    /// concurrent callers and restarts; see [`idempotency_table`](crate::idempotency_table).
    ///
    /// # Errors
    ///
    /// If the arguments do not fit, the key was used with other arguments, or the database fails.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: Map<String, Json>,
        idempotency_key: Option<&str>,
    ) -> Result<ToolProgress> {
        let (idempotency_key, requester) = (idempotency_key.map(str::to_owned), self.context.requester.clone());
        let tool = ToolUse { name: name.to_owned(), arguments, idempotency_key, requester };
        let (database, now) = (&self.as_tool(Some(&tool)), SystemTime::now());
        let (checked, query, params) = database.bind(&tool, now).await?;
        let mut record = Record::new(database, &query, &params, now);
        record.tool = Some(tool);
        let unasked = checked.verdict.decision == Decision::Allow;
        let mut entry = Entry::new(database, if unasked { "execute" } else { "preview" }, Some(&checked.verdict));
        let progress = database.start_tool(record, &checked, &mut entry).await;
        entry.finish(progress)
    }

    async fn start_tool(&self, record: Record, checked: &Checked, entry: &mut Entry<'_>) -> Result<ToolProgress> {
        let Checked { verdict, must_change, key } = checked;
        self.admit(verdict)?;
        if verdict.decision == Decision::Allow {
            let survey = Survey::of(self, verdict, &record.params).await?;
            if !survey.irreversible {
                let (params, must_change, key) = (&record.params, *must_change, key.clone());
                let run = Run { database: self, verdict, params, survey, ceiling: Ceiling::None, must_change, key };
                return run.run(entry).await.map(ToolProgress::Done);
            }
        }
        let preview = self.count(record, verdict, entry).await?;
        // Nobody is asked about a call that cannot apply. The key comes after the count, which its first use changed.
        let misfit = |rows: &u64| must_change.is_some_and(|range| !(range.min..=range.max).contains(rows));
        let (status, rows) = match (
            key,
            preview
                .affected
                .filter(misfit)
                .filter(|_| preview.affected == preview.split.as_ref().map(|split| split.own)),
        ) {
            (Some(key), _) if key.is_applied(self).await? => (Status::AlreadyApplied, None),
            (_, Some(rows)) => (Status::PreconditionFailed, Some(rows)),
            (_, None) => return entry.settle("needs_approval").map(|()| ToolProgress::NeedsApproval(preview)),
        };
        entry.settle(status.as_str())?;
        Ok(ToolProgress::Done(Outcome::new(verdict, status, rows)))
    }

    /// The same database, with the tool's name in its audit records.
    pub(super) fn as_tool(&self, tool: Option<&ToolUse>) -> Self {
        match tool {
            Some(tool) => self.with_context(Context { tool: Some(tool.name.clone()), ..Context::default() }),
            None => self.clone(),
        }
    }

    /// Validates a call, and gives its statement and parameters. One that does not fit is audited here.
    async fn bind(&self, tool: &ToolUse, now: SystemTime) -> Result<(Checked, String, Vec<Value>)> {
        let context = ToolContext {
            requester: tool.requester.as_deref(),
            tenant: self.context.tenant.as_deref(),
            now: Some(now),
        };
        let check = |guard: &sandal_core::Guard| {
            guard.check_tool(&tool.name, &tool.arguments, context).map_err(|error| Error::argument(error.to_string()))
        };
        let bound = self.judge(check, |call| &call.verdict).await.and_then(|call| {
            let ToolCall { verdict, params, arguments, rows, .. } = call;
            let key =
                tool.idempotency_key.as_ref().map(|key| Key::new(self, key, &tool.name, &arguments)).transpose()?;
            let query = verdict.query.clone().or_else(|| verdict.query_if_approved.clone()).unwrap_or_default();
            let declared = self.policy().tools.get(&tool.name).into_iter().flat_map(|tool| &tool.arguments);
            let times = declared.filter(|(_, argument)| argument.kind == ArgumentType::Timestamp);
            let times: Vec<_> = times.filter_map(|(name, _)| arguments.get(name)).collect();
            let typed = |param: Json| match param.as_str() {
                Some(time) if times.contains(&&param) => Value::Timestamp(time.to_owned()),
                _ => param.into(),
            };
            Ok((Checked { verdict, must_change: rows, key }, query, params.into_iter().map(typed).collect()))
        });
        bound.or_else(|error| Entry::new(self, "execute", None).finish(Err(error)))
    }

    pub(super) async fn recheck(&self, record: &Record) -> Result<Checked> {
        let Some(tool) = &record.tool else {
            let verdict = self.verdict("execute", &record.query, &record.params, record.checked_at()).await?;
            return Ok(Checked { verdict, must_change: None, key: None });
        };
        let (checked, query, params) = self.bind(tool, record.checked_at()).await?;
        if query != record.query || params != record.params {
            let error = Error::new(ErrorCode::PreviewMismatch, "the tool or its context has changed since the preview");
            return Entry::new(self, "execute", Some(&checked.verdict)).finish(Err(error));
        }
        Ok(checked)
    }
}
