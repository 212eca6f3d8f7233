//! Domain tools: reads and writes that an operator declared in the policy.

use std::fmt;
use std::time::SystemTime;

use sandal_core::{ArgumentType, Decision, Guard, ToolCall, ToolContext, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::keys::Key;
use super::plan::{Planned, PlannedStep};
use super::record::Record;
use super::{Approval, Outcome, Preview, Status, WriteStep};
use crate::audit::Entry;
use crate::{Cause, ChangeAction, Context, Database, Error, Result, Value};

/// How far [`Database::call_tool`] got.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum ToolProgress {
    /// It has ended. A tool that is a read has its result in the outcome's rows.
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
        let (planned, steps) = database.bind(&tool, now).await?;
        let verdict = &planned.verdict;
        if let ([read], true) = (planned.steps(), planned.is_read() && verdict.decision == Decision::Allow) {
            let mut entry = Entry::new(database, "query", Some(verdict));
            let rows = database.read(verdict, &read.params, &mut entry).await;
            let outcome = Outcome::new(&crate::token(), verdict, Status::Applied, None);
            return entry.finish(rows).map(|rows| ToolProgress::Done(Outcome { rows, ..outcome }));
        }
        let record = Record { tool: Some(tool), ..Record::new(database, steps.into_iter().collect(), now) };
        let operation = if verdict.decision == Decision::Allow { "execute" } else { "preview" };
        let mut entry = Entry::new(database, operation, Some(verdict));
        let progress = Box::pin(database.start_tool(record, &planned, &mut entry)).await;
        match entry.finish(progress)? {
            ToolProgress::NeedsApproval(preview) if !preview.needs_approval() => {
                database.execute(preview, Approval::none()).await.map(ToolProgress::Done)
            }
            progress => Ok(progress),
        }
    }

    /// Previews a call. Nobody is asked about one that cannot apply.
    async fn start_tool(&self, record: Record, planned: &Planned, entry: &mut Entry<'_>) -> Result<ToolProgress> {
        let preview = self.make_preview(record.clone(), planned, false, entry).await;
        // The key comes after the preview, which its first use may have changed or made impossible.
        let is_applied = match &planned.key {
            Some(key) => key.is_applied(self).await?,
            None => false,
        };
        if is_applied {
            entry.settle(Status::AlreadyApplied.as_str())?;
            let id = super::record::digest(&record.to_json()?);
            return Ok(ToolProgress::Done(Outcome::new(&id, &planned.verdict, Status::AlreadyApplied, None)));
        }
        let preview = preview?;
        // What a later step changes depends on those before it.
        let is_known = planned.steps().len() == 1;
        let own = preview.changes.iter().filter(|change| change.cause == Cause::Statement);
        let inserted: u64 = own.filter(|change| change.action == ChangeAction::Insert).map(|change| change.rows).sum();
        // MongoDB's count leaves out the document that an upsert inserts.
        let rows = preview.affected.map(|rows| rows.max(inserted));
        let fits = |rows: u64| planned.must_change.is_none_or(|range| (range.min..=range.max).contains(&rows));
        if is_known && !rows.is_none_or(fits) {
            let status = Status::PreconditionFailed;
            entry.settle(status.as_str())?;
            return Ok(ToolProgress::Done(Outcome::new(preview.id(), &planned.verdict, status, rows)));
        }
        if preview.needs_approval() {
            entry.settle("needs_approval")?;
        } else {
            entry.defer();
        }
        Ok(ToolProgress::NeedsApproval(preview))
    }

    /// The same database, with the tool's name in its audit records.
    pub(super) fn as_tool(&self, tool: Option<&ToolUse>) -> Self {
        match tool {
            Some(tool) => self.with_context(Context { tool: Some(tool.name.clone()), ..Context::default() }),
            None => self.clone(),
        }
    }

    /// Validates a call, and gives its statements and parameters. One that does not fit is audited here.
    pub(super) async fn bind(&self, tool: &ToolUse, now: SystemTime) -> Result<(Planned, Vec<WriteStep>)> {
        let context = ToolContext {
            requester: tool.requester.as_deref(),
            tenant: self.context.tenant.as_deref(),
            now: Some(now),
        };
        let check = |guard: &Guard| {
            guard.check_tool(&tool.name, &tool.arguments, context).map_err(|error| Error::argument(error.to_string()))
        };
        let bound = self.judge(check, |call| &call.verdict).await.and_then(|call| self.plan_call(tool, call));
        bound.or_else(|error| Entry::new(self, "execute", None).finish(Err(error)))
    }

    fn plan_call(&self, tool: &ToolUse, call: ToolCall) -> Result<(Planned, Vec<WriteStep>)> {
        let ToolCall { verdict, params, more_steps, arguments, rows } = call;
        let declared = self.policy().tools.get(&tool.name).into_iter().flat_map(|tool| &tool.arguments);
        let times = declared.filter(|(_, argument)| argument.kind == ArgumentType::Timestamp);
        let times: Vec<_> = times.filter_map(|(name, _)| arguments.get(name)).collect();
        let typed = |param: Json| match param.as_str() {
            Some(time) if times.contains(&&param) => Value::Timestamp(time.to_owned()),
            _ => param.into(),
        };
        let step = |(verdict, params): (Verdict, Vec<Json>)| {
            let params: Vec<_> = params.into_iter().map(typed).collect();
            self.admit_params(&verdict, &params).map(|()| PlannedStep::new(verdict, params))
        };
        let mut planned =
            Planned::new([(verdict, params)].into_iter().chain(more_steps).map(step).collect::<Result<_>>()?)?;
        planned.must_change = rows;
        planned.key =
            tool.idempotency_key.as_ref().map(|key| Key::new(self, key, &tool.name, &arguments)).transpose()?;
        let written = |PlannedStep { verdict, params, .. }: &PlannedStep| WriteStep {
            query: verdict.query.iter().chain(&verdict.query_if_approved).cloned().collect(),
            params: params.clone(),
        };
        let steps = planned.steps().iter().map(written).collect();
        Ok((planned, steps))
    }
}
