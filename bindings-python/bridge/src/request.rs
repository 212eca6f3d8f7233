//! What a host can ask, and the call that answers each.

use std::time::Duration;

use sandal_adapters::{self as sandal, Approval, Context, Database, Schema, ToolProgress, ToolStep, Toolkit, Value};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::{Failure, Indexing, Reply, Result};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum DatabaseRequest {
    Connect {},
    Statement { action: Action, query: String, params: Vec<Value>, written: bool },
    LoadPreview { stored: String },
    Execute { stored: String, approval: Approval },
    Decline { stored: String, reason: String },
    CallTool { name: String, arguments: Map<String, Json>, idempotency_key: Option<String> },
    Schema { search: Option<String>, refresh: bool },
    Close { within_ms: Option<u64> },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Check,
    Query,
    Explain,
    Preview,
}

impl DatabaseRequest {
    pub async fn perform(self, database: &Database, indexing: Indexing) -> Result<Reply> {
        // The text that the verdict's spans index.
        let mut source = None;
        match self.dispatch(database, &mut source).await {
            Ok(reply) => Ok(reply.indexed(indexing, source.as_deref())),
            Err(error) => Err(Failure::from(error).indexed(indexing, source.as_deref())),
        }
    }

    async fn dispatch(self, database: &Database, source: &mut Option<String>) -> sandal::Result<Reply> {
        let mut load = async |stored: &str| {
            database.load_preview(stored).await.inspect(|preview| *source = Some(preview.query().to_owned()))
        };
        Ok(match self {
            // A database opens on first use, and a check is the least use.
            Self::Connect {} => database.check("SELECT 1").await.map(|_| Reply::default())?,
            Self::Statement { action, query, params, written } => {
                *source = written.then(|| query.clone());
                match action {
                    Action::Check => database.check(&query).await?.into(),
                    Action::Query => database.query(&query, &params).await?.into(),
                    Action::Explain => Box::pin(database.explain(&query, &params)).await?.into(),
                    Action::Preview => Reply::from(&Box::pin(database.preview(&query, &params)).await?),
                }
            }
            Self::LoadPreview { stored } => Reply::from(&load(&stored).await?),
            Self::Execute { stored, approval } => {
                Box::pin(database.execute(load(&stored).await?, approval)).await?.into()
            }
            Self::Decline { stored, reason } => match database.decline(load(&stored).await?, &reason) {
                error if error.code() == sandal::ErrorCode::Declined => Reply::default(),
                error => return Err(error),
            },
            Self::CallTool { name, arguments, idempotency_key } => {
                match Box::pin(database.call_tool(&name, arguments, idempotency_key.as_deref())).await? {
                    ToolProgress::Done(outcome) => outcome.into(),
                    ToolProgress::NeedsApproval(preview) => Reply::from(&preview),
                }
            }
            Self::Schema { search, refresh } => {
                if refresh {
                    database.refresh();
                }
                let schema = database.schema().await?;
                match search.filter(|terms| !terms.trim().is_empty()) {
                    Some(terms) => {
                        Reply::from(&Schema { tables: schema.search(&terms).into_iter().cloned().collect() })
                    }
                    None => Reply::from(&*schema),
                }
            }
            Self::Close { within_ms } => {
                let within = within_ms.map_or(Duration::MAX, Duration::from_millis);
                tokio::time::timeout(within, database.close()).await.ok();
                Reply::default()
            }
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum ToolRequest {
    Call { name: String, arguments: String },
    Resume { token: String, answer: Answer },
}

/// What became of asking a person.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Approved(Approval),
    Declined,
    Cancelled,
    Unavailable,
}

impl ToolRequest {
    /// Gives `{output}`, or a preview with the `token` that resumes the call.
    pub async fn perform(self, toolkit: &Toolkit, indexing: Indexing) -> Reply {
        let output = match self {
            Self::Call { name, arguments } => match toolkit.call(&name, lenient(arguments), Context::default()).await {
                ToolStep::Done(output) => output,
                ToolStep::Pending(pending) => {
                    let reply = Reply::from(&*pending.preview).with("token", &pending.token);
                    return reply.indexed(indexing, Some(pending.preview.query()));
                }
            },
            Self::Resume { token, answer } => {
                let reply = match answer {
                    Answer::Approved(approval) => sandal::Reply::Approved(approval),
                    Answer::Declined => sandal::Reply::Declined,
                    Answer::Cancelled => sandal::Reply::Cancelled,
                    Answer::Unavailable => sandal::Reply::Unavailable,
                };
                toolkit.resume(&token, reply).await
            }
        };
        json!({"output": output.json}).into()
    }
}

/// A model's arguments that are not JSON go on as a string, so that it gets a refusal and its host gets no exception.
fn lenient(arguments: String) -> Json {
    serde_json::from_str(&arguments).unwrap_or(Json::String(arguments))
}
