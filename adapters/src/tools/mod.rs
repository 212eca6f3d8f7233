//! The agent tools, as plain definitions and calls that any framework or protocol can wrap.

mod builtin;
mod definitions;
mod output;
mod pending;

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Map, Value as Json};

use self::pending::Waiting;
pub use self::{
    definitions::{Annotations, ToolDefinition},
    output::ToolOutput,
    pending::{Pending, Reply},
};
use crate::{Answer, Approval, Context, Database, Error, ErrorCode, Preview, Result, ToolProgress};

/// How far [`Toolkit::call`] got.
#[derive(Debug)]
pub enum ToolStep {
    /// It has ended, well or not.
    Done(ToolOutput),
    /// A person must be asked. [`Toolkit::resume`] takes their reply.
    Pending(Pending),
}

/// `db_connect`, `db_schema`, `db_query`, `db_explain`, `db_execute` and the policies' domain tools, over connections
/// that the host names. No argument of any tool is a URL, a path or an approval.
#[derive(Debug)]
pub struct Toolkit {
    connections: Vec<(String, Database)>,
    selected: AtomicUsize,
    waiting: Waiting,
}

impl Toolkit {
    /// Tools over named connections, of which the first is selected.
    ///
    /// # Errors
    ///
    /// If there is none, two have the same name, or two declare different domain tools of the same name.
    pub fn new(connections: impl IntoIterator<Item = (String, Database)>) -> Result<Self> {
        let connections: Vec<_> = connections.into_iter().collect();
        if connections.is_empty() {
            return Err(Error::config("the tools need at least one connection"));
        }
        for (position, (name, database)) in connections.iter().enumerate() {
            for (earlier_name, earlier) in connections.iter().take(position) {
                if name == earlier_name {
                    return Err(Error::config(format!("two connections are called `{name}`")));
                }
                let differs = |(tool, own): &(&str, &sandal_core::Tool)| {
                    earlier
                        .shared
                        .guard
                        .tools()
                        .any(|(name, other)| name == *tool && other.input_schema() != own.input_schema())
                };
                if let Some((tool, _)) = database.shared.guard.tools().find(differs) {
                    return Err(Error::config(format!(
                        "`{earlier_name}` and `{name}` give `{tool}` different arguments"
                    )));
                }
            }
        }
        Ok(Self { connections, selected: AtomicUsize::new(0), waiting: Waiting::default() })
    }

    /// Runs a tool as far as it can go without a person. A refusal or failure is an output that says how to go on.
    pub async fn call(&self, name: &str, arguments: Json, context: Context) -> ToolStep {
        let context = Context { tool: Some(name.to_owned()), ..context };
        let arguments = match arguments {
            Json::Object(arguments) => Ok(arguments),
            Json::Null => Ok(Map::new()),
            _ => Err(Error::argument("the arguments must be an object")),
        };
        let step = async {
            match name {
                "db_connect" => self.connect(arguments?, context).map(ToolStep::Done),
                "db_schema" => self.schema(arguments?, context).await.map(ToolStep::Done),
                "db_query" => self.query(arguments?, context).await.map(ToolStep::Done),
                "db_explain" => self.explain(arguments?, context).await.map(ToolStep::Done),
                "db_execute" if self.can_write() => Box::pin(self.execute(arguments?, context)).await,
                _ => Box::pin(self.domain_tool(name, arguments?, context)).await,
            }
        };
        step.await.unwrap_or_else(|error| ToolStep::Done(ToolOutput::failure(&error, None)))
    }

    /// Ends a pending call with a person's reply. Each token works once, and for a limited time.
    pub async fn resume(&self, token: &str, reply: Reply) -> ToolOutput {
        let Some((database, preview)) = self.waiting.take(token) else {
            let error = Error::new(ErrorCode::PreviewUsed, "the request for approval has expired or been answered");
            return ToolOutput::failure(&error.with_hint("call the tool again"), None);
        };
        let declined = |preview: Preview, why| {
            let (affected, cascades) = (preview.affected, preview.cascades.clone());
            Answer { affected, cascades, ..database.decline(preview, why).into() }
        };
        let answer = match reply {
            Reply::Approved(approval) => database.answer(preview, approval).await,
            Reply::Declined => declined(preview, "the person declined"),
            Reply::Cancelled => declined(preview, "the person gave no answer"),
            Reply::Unavailable => {
                let mut answer = database.answer(preview, Approval::none()).await;
                answer.error = answer.error.map(|error| match error.code() {
                    code @ ErrorCode::NeedsApproval => error
                        .meaning(code, "this client cannot ask a person")
                        .with_hint("nothing was changed; show the statement to the person, who can run it themselves"),
                    _ => error,
                });
                answer
            }
        };
        ToolOutput::of_write(&answer)
    }

    /// Runs a tool to its end, calling `ask` if a person must approve.
    pub async fn call_with<F: Future<Output = Reply>>(
        &self,
        name: &str,
        arguments: Json,
        context: Context,
        ask: impl FnOnce(Pending) -> F,
    ) -> ToolOutput {
        match self.call(name, arguments, context).await {
            ToolStep::Done(output) => output,
            ToolStep::Pending(pending) => {
                let token = pending.token.clone();
                self.resume(&token, ask(pending).await).await
            }
        }
    }

    /// Closes every connection, as [`Database::close`] does.
    pub async fn close(&self) {
        futures_util::future::join_all(self.connections.iter().map(|(_, database)| database.close())).await;
    }

    fn can_write(&self) -> bool {
        self.connections.iter().any(|(_, database)| database.policy().mode == sandal_core::Mode::ReadWrite)
    }

    fn selected(&self) -> Result<&(String, Database)> {
        self.connections.get(self.selected.load(Ordering::Relaxed)).ok_or_else(|| Error::config("no connection"))
    }

    fn database(&self, context: Context) -> Result<Database> {
        Ok(self.selected()?.1.with_context(context))
    }

    /// Runs a previewed write if the policy allows it unasked, and otherwise keeps it for a person.
    async fn proceed(&self, database: Database, preview: Preview) -> ToolStep {
        match preview.needs_approval() {
            true => ToolStep::Pending(self.waiting.add(database, preview)),
            false => ToolStep::Done(ToolOutput::of_write(&database.answer(preview, Approval::none()).await)),
        }
    }

    async fn domain_tool(&self, name: &str, mut arguments: Map<String, Json>, context: Context) -> Result<ToolStep> {
        let declares =
            |(_, database): &&(String, Database)| database.shared.guard.tools().any(|(tool, _)| tool == name);
        let owners: Vec<_> = self.connections.iter().filter(declares).collect();
        let (_, database) = match (owners.as_slice(), self.selected()?) {
            ([only], _) => only,
            (_, selected) if declares(&selected) => selected,
            ([], _) => {
                let known: Vec<_> = self.definitions().into_iter().map(|tool| tool.name).collect();
                let error = Error::argument(format!("there is no tool `{name}`"));
                return Err(error.with_hint(format!("the tools are {}", known.join(", "))));
            }
            (_, (selected, _)) => {
                return Err(Error::argument(format!("the connection `{selected}` has no tool `{name}`"))
                    .with_hint("select another with db_connect"));
            }
        };
        let key = match arguments.shift_remove("idempotency_key") {
            None | Some(Json::Null) => None,
            Some(Json::String(key)) => Some(key),
            Some(_) => return Err(Error::argument("`idempotency_key` must be a string")),
        };
        let database = database.with_context(context);
        Ok(match database.call_tool(name, arguments, key.as_deref()).await? {
            ToolProgress::Done(outcome) => ToolStep::Done(ToolOutput::of_write(&outcome.into())),
            ToolProgress::NeedsApproval(preview) => self.proceed(database, preview).await,
        })
    }
}
