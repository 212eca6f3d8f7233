//! The call that answers each request, in whichever process has the database open.

use std::time::Duration;

use sandal_adapters::{
    self as sandal, Context, Database, Placeholders, Policy, Preview, ToolProgress, ToolStep, Toolkit, Value,
};

use crate::placeholders::{Native, Offsets, to_native};
use crate::reply::ToolDetails;
use crate::request::{Answer, DatabaseRequest, Statement, ToolRequest};
use crate::settings::Settings;
use crate::spans::Written;
use crate::{Failure, Indexing, Reply, Result, Sink};

/// A database, with the ways of the host that opened it.
#[derive(Clone)]
pub(crate) struct Backend {
    pub database: Database,
    indexing: Indexing,
    /// The policy's style. The database itself reads only the engine's own.
    pub placeholders: Placeholders,
}

impl Backend {
    /// It connects on first use.
    pub fn open(url: &str, policy: Policy, settings: Settings, sink: Option<Sink>, indexing: Indexing) -> Result<Self> {
        let placeholders = policy.placeholders;
        Ok(Self { database: Database::lazy(url, policy, settings.options(sink)?)?, indexing, placeholders })
    }

    pub fn with_context(&self, context: Context) -> Self {
        Self { database: self.database.with_context(context), ..self.clone() }
    }

    pub async fn answer(&self, request: DatabaseRequest) -> Result<Reply> {
        let mut call = Call { backend: self, database: &self.database, written: None };
        let answered = call.answer(request).await;
        let written = call.written.as_ref().map(|(text, offsets)| Written { text, offsets });
        match answered {
            Ok(reply) => Ok(reply.indexed(self.indexing, written.as_ref())),
            Err(error) => Err(Failure::from(error).indexed(self.indexing, written.as_ref())),
        }
    }
}

struct Call<'a> {
    backend: &'a Backend,
    database: &'a Database,
    /// The caller's text, which the verdict's spans must index.
    written: Option<(String, Offsets)>,
}

impl Call<'_> {
    /// The rarer calls are boxed, so that a read does not carry their large futures.
    async fn answer(&mut self, request: DatabaseRequest) -> sandal::Result<Reply> {
        let database = self.database;
        Ok(match request {
            // A database opens on first use, and a check is the least use.
            DatabaseRequest::Connect {} => database.check("SELECT 1").await.map(|_| Reply::default())?,
            DatabaseRequest::Check(statement) => database.check(&self.native(statement)?.0).await?.into(),
            DatabaseRequest::Query(statement) => {
                let (query, params) = self.native(statement)?;
                database.query(&query, &params).await?.into()
            }
            DatabaseRequest::Explain(statement) => {
                let (query, params) = self.native(statement)?;
                Box::pin(database.explain(&query, &params)).await?.into()
            }
            DatabaseRequest::Preview(statement) => {
                let (query, params) = self.native(statement)?;
                Reply::from(&Box::pin(database.preview(&query, &params)).await?)
            }
            DatabaseRequest::LoadPreview { stored } => Reply::from(&self.load(&stored).await?),
            DatabaseRequest::Execute { stored, approval } => {
                Box::pin(database.execute(self.load(&stored).await?, approval)).await?.into()
            }
            DatabaseRequest::Decline { stored, reason } => match database.decline(self.load(&stored).await?, &reason) {
                error if error.code() == sandal::ErrorCode::Declined => Reply::default(),
                error => return Err(error),
            },
            DatabaseRequest::CallTool { name, arguments, idempotency_key } => {
                match Box::pin(database.call_tool(&name, arguments, idempotency_key.as_deref())).await? {
                    ToolProgress::Done(outcome) => outcome.into(),
                    ToolProgress::NeedsApproval(preview) => Reply::from(&preview),
                }
            }
            DatabaseRequest::Schema { search, refresh } => Box::pin(self.schema(search, refresh)).await?,
            DatabaseRequest::Close { within_ms } => {
                let within = within_ms.map_or(Duration::MAX, Duration::from_millis);
                tokio::time::timeout(within, database.close()).await.ok();
                Reply::default()
            }
        })
    }

    /// The query and its parameters, as the engine takes them.
    fn native(&mut self, statement: Statement) -> sandal::Result<(String, Vec<Value>)> {
        let style = statement.placeholders.unwrap_or(self.backend.placeholders);
        let Native { query, params, offsets } =
            to_native(self.database.dialect(), style, &statement.query, statement.params)?;
        self.written = statement.written.then_some((statement.query, offsets));
        Ok((query, params))
    }

    async fn load(&mut self, stored: &str) -> sandal::Result<Preview> {
        let preview = Box::pin(self.database.load_preview(stored)).await?;
        self.written = Some((preview.query().to_owned(), Offsets::SAME));
        Ok(preview)
    }

    async fn schema(&self, search: Option<String>, refresh: bool) -> sandal::Result<Reply> {
        if refresh {
            self.database.refresh();
        }
        let schema = self.database.schema().await?;
        Ok(match search.filter(|terms| !terms.trim().is_empty()) {
            Some(terms) => Reply::from(&schema.matching(&terms)),
            None => Reply::from(&*schema),
        })
    }
}

/// Gives the tool's output, or a preview with the token that resumes the call.
pub(crate) async fn from_tools(toolkit: &Toolkit, request: ToolRequest, indexing: Indexing) -> Reply {
    let output = match request {
        ToolRequest::Call { name, arguments } => match toolkit.call_json(&name, &arguments, Context::default()).await {
            ToolStep::Done(output) => output,
            ToolStep::Pending(pending) => {
                let reply = Reply::from(&*pending.preview).indexed(indexing, Some(&pending.preview.query().into()));
                return Reply { token: Some(pending.token), ..reply };
            }
        },
        ToolRequest::Resume { token, answer } => {
            let reply = match answer {
                Answer::Approved(approval) => sandal::Reply::Approved(approval),
                Answer::Declined => sandal::Reply::Declined,
                Answer::Cancelled => sandal::Reply::Cancelled,
                Answer::Unavailable => sandal::Reply::Unavailable,
            };
            toolkit.resume(&token, reply).await
        }
    };
    Reply::of(&ToolDetails { output: output.json })
}
