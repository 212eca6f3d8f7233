//! The call that answers each request, in whichever process has the database open.

mod writes;

use std::sync::Arc;
use std::time::Duration;

use sandal_adapters::{
    self as sandal, Context, Database, Error, ErrorCode, Placeholders, Policy, ToolStep, Toolkit, Value,
};

use crate::check::Knowledge;
use crate::handle::{Held, SharedStream};
use crate::placeholders::{Native, Offsets, to_native};
use crate::reply::ToolDetails;
use crate::request::{Answer, DatabaseRequest, Statement, ToolRequest};
use crate::settings::Settings;
use crate::spans::Written;
use crate::{Failure, Handle, Indexing, Reply, Result, Sink};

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

    pub async fn close(&self) {
        self.database.close().await;
        self.database.ledger().close().await;
    }

    pub async fn answer(&self, request: DatabaseRequest, held: Option<Held>) -> Result<Reply> {
        let mut call = Call { backend: self, database: &self.database, held, written: None };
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
    held: Option<Held>,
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
            DatabaseRequest::Stream(statement) => Box::pin(self.stream(statement)).await?,
            DatabaseRequest::NextBatch {} => Box::pin(next_batch(self.held_stream()?)).await?,
            DatabaseRequest::EndStream {} => {
                self.held_stream()?.lock().await.take();
                Reply::default()
            }
            DatabaseRequest::Explain(statement) => {
                let (query, params) = self.native(statement)?;
                Box::pin(database.explain(&query, &params)).await?.into()
            }
            DatabaseRequest::Write(call) => Box::pin(self.write(call)).await?,
            DatabaseRequest::Schema { search, refresh } => Box::pin(self.schema(search, refresh)).await?,
            DatabaseRequest::Catalog {} => Reply::of(&Box::pin(database.catalog()).await?),
            DatabaseRequest::Knowledge {} => Reply::of(&Knowledge::new(
                Some(&Box::pin(database.catalog()).await?),
                database.context().tenant.clone(),
                database.context().unmasked,
            )),
            DatabaseRequest::Close { within_ms } => {
                let within = within_ms.map_or(Duration::MAX, Duration::from_millis);
                tokio::time::timeout(within, self.backend.close()).await.ok();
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

    /// Gives the first batch, so that the columns are known and a bad query fails here.
    async fn stream(&mut self, statement: Statement) -> sandal::Result<Reply> {
        let (query, params) = self.native(statement)?;
        let mut stream = self.database.stream(&query, &params).await?;
        let rows = stream.next().await?.unwrap_or_else(sandal::Rows::default);
        let reply = Reply::from(stream.verdict().clone());
        let stream = Arc::new(SharedStream::new(Some(stream)));
        Ok(Reply { rows, handle: Some(Handle::here(Held::Stream(stream))), ..reply })
    }

    fn held_stream(&self) -> sandal::Result<&SharedStream> {
        match &self.held {
            Some(Held::Stream(stream)) => Ok(stream),
            _ => Err(stream_has_ended()),
        }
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

/// Rows, or after the last batch, details that say so.
async fn next_batch(stream: &SharedStream) -> sandal::Result<Reply> {
    Ok(match stream.lock().await.as_mut().ok_or_else(stream_has_ended)?.next().await? {
        Some(rows) => Reply { rows, ..Reply::default() },
        None => Reply::of(&"ended"),
    })
}

fn stream_has_ended() -> Error {
    Error::new(ErrorCode::Connection, "the stream was closed before its last row")
}

/// Gives the tool's output, or a preview with the token that resumes the call.
pub(crate) async fn from_tools(toolkit: &Toolkit, request: ToolRequest, indexing: Indexing) -> Reply {
    let step = match request {
        ToolRequest::Call { name, arguments } => toolkit.call_json(&name, &arguments, Context::default()).await,
        ToolRequest::Resume { token, answer } => {
            let reply = match answer {
                Answer::Approved(approval) => sandal::Reply::Approved(approval),
                Answer::Declined => sandal::Reply::Declined,
                Answer::Cancelled => sandal::Reply::Cancelled,
                Answer::Later => sandal::Reply::Later,
                Answer::Unavailable => sandal::Reply::Unavailable,
            };
            toolkit.reply(&token, reply).await
        }
    };
    match step {
        ToolStep::Done(output) => Reply::of(&ToolDetails { output: output.json, is_error: output.is_error }),
        ToolStep::Pending(pending) => {
            let preview = &*pending.preview;
            let written = (preview.steps().len() == 1).then(|| preview.query().into());
            Reply { token: Some(pending.token), ..Reply::from(preview.clone()).indexed(indexing, written.as_ref()) }
        }
    }
}
