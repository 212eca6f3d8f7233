//! The agent tools, as plain definitions and calls that any framework or protocol can wrap.

mod arguments;
mod builtin;
mod definitions;
mod output;
mod pending;
mod routing;
mod status;

use std::sync::atomic::AtomicUsize;

use serde_json::Value as Json;

use self::arguments::Arguments;
use self::pending::{Call, Held, Waiting};
use self::routing::Connection;
pub use self::{
    definitions::{Annotations, ToolDefinition},
    output::ToolOutput,
    pending::{Pending, Reply},
};
use crate::{
    Answer, Approval, Context, Database, Error, ErrorCode, Outcome, Preview, QueryResult, Result, ToolProgress,
};

/// How far [`Toolkit::call`] got.
#[derive(Debug)]
pub enum ToolStep {
    /// It has ended, well or not.
    Done(ToolOutput),
    /// A person must be asked. [`Toolkit::resume`] takes their reply.
    Pending(Pending),
}

/// `db_connect`, `db_schema`, `db_query`, `db_explain`, `db_execute`, `db_status` and the policies' domain tools, over connections
/// that the host names. No argument of any tool is a URL, a path or an approval.
#[derive(Debug)]
pub struct Toolkit {
    connections: Vec<Connection>,
    /// The position of the connection that `db_connect` last chose, unless the toolkit keeps no such state.
    selected: Option<AtomicUsize>,
    waiting: Waiting,
}

impl Toolkit {
    /// Tools over named connections. A read that names none goes to the first, until `db_connect` selects another.
    ///
    /// # Errors
    ///
    /// If there is none, two have the same name, or two declare different domain tools of the same name.
    pub fn new(connections: impl IntoIterator<Item = (String, Database)>) -> Result<Self> {
        let connections: Vec<_> =
            connections.into_iter().map(|(name, database)| Connection { name, database }).collect();
        if connections.is_empty() {
            return Err(Error::config("the tools need at least one connection"));
        }
        for (position, later) in connections.iter().enumerate() {
            for earlier in connections.iter().take(position) {
                if later.name == earlier.name {
                    return Err(Error::config(format!("two connections are called `{}`", later.name)));
                }
                for (tool, own) in &later.database.policy().tools {
                    if earlier.tool(tool).is_some_and(|other| other.input_schema() != own.input_schema()) {
                        let (earlier, later) = (&earlier.name, &later.name);
                        return Err(Error::config(format!(
                            "`{earlier}` and `{later}` give `{tool}` different arguments"
                        )));
                    }
                }
            }
        }
        Ok(Self { connections, selected: Some(AtomicUsize::new(0)), waiting: Waiting::default() })
    }

    /// For many callers at once: `db_connect` selects nothing, so with several connections every call names one.
    #[must_use]
    pub fn without_selection(self) -> Self {
        Self { selected: None, ..self }
    }

    /// Runs a tool as far as it can go without a person. A refusal or failure is an output that says how to go on.
    pub async fn call(&self, name: &str, arguments: Json, context: Context) -> ToolStep {
        self.call_json(name, &arguments.to_string(), context).await
    }

    /// The same as [`call`](Self::call), with the arguments as JSON text, whose long numbers stay exact.
    pub async fn call_json(&self, name: &str, arguments: &str, context: Context) -> ToolStep {
        let context = Context { tool: Some(name.to_owned()), ..context };
        let step = async {
            let mut fields = Arguments::parse(arguments)?;
            if name == "db_connect" {
                return self.connect(fields, context).map(ToolStep::Done);
            }
            if name == "db_status" && self.can_park() {
                return Box::pin(self.status(fields, context)).await.map(ToolStep::Done);
            }
            let connection = self.route(name, &mut fields)?;
            let call = Call { tool: name, arguments, connection: &connection.name };
            let step = self.run(call, connection.database.with_context(context), fields).await;
            Ok(step.unwrap_or_else(|error| call.done(ToolOutput::failure(&error, None))))
        };
        step.await.unwrap_or_else(|error| ToolStep::Done(ToolOutput::failure(&error, None)))
    }

    async fn run(&self, call: Call<'_>, database: Database, arguments: Arguments) -> Result<ToolStep> {
        match call.tool {
            "db_schema" => builtin::schema(&database, arguments).await.map(|output| call.done(output)),
            "db_query" => builtin::query(&database, arguments).await.map(|output| call.done(output)),
            "db_explain" => builtin::explain(&database, arguments).await.map(|output| call.done(output)),
            "db_execute" => Box::pin(self.execute(call, database, arguments)).await,
            _ => Box::pin(self.domain_tool(call, database, arguments)).await,
        }
    }

    /// Ends a pending call with a person's reply. Each token works once, and for a limited time. A write that went stale
    /// or past its approval is parked as it was measured, and the output gives its `id`.
    pub async fn resume(&self, token: &str, reply: Reply) -> ToolOutput {
        match self.reply(token, reply).await {
            ToolStep::Done(output) => output,
            ToolStep::Pending(again) => self.leave_measured(&again.token).await,
        }
    }

    /// The same as [`resume`](Self::resume), but such a write comes back as a new question for the person.
    pub async fn reply(&self, token: &str, reply: Reply) -> ToolStep {
        self.settle(self.waiting.take(token, None), reply).await
    }

    /// The same as [`reply`](Self::reply), for a client that repeats its call with the reply. The token holds only for
    /// the tool and the arguments that it was given for.
    pub async fn reply_to_call(&self, name: &str, arguments: &str, token: &str, reply: Reply) -> ToolStep {
        self.settle(self.waiting.take(token, Some(&pending::identity(name, arguments))), reply).await
    }

    async fn settle(&self, held: Result<Held>, reply: Reply) -> ToolStep {
        let held = match held {
            Ok(held) => held,
            Err(error) => return ToolStep::Done(ToolOutput::failure(&error, None)),
        };
        let (database, preview) = (&held.database, Preview::clone(&held.preview));
        let declined = |preview: Preview, why| {
            let (affected, cascades) = (preview.affected, preview.cascades.clone());
            Answer { affected, cascades, ..database.decline(preview, why).into() }
        };
        let answer = match reply {
            Reply::Approved(approval) => database.answer(preview, approval).await,
            Reply::Declined => declined(preview, "the person declined"),
            Reply::Cancelled => declined(preview, "the person gave no answer"),
            Reply::Later => match database.park(&preview).await {
                Ok(()) => return ToolStep::Done(ToolOutput::parked(&preview).on(&held.connection)),
                Err(error) => error.into(),
            },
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
        self.after_write(answer, held)
    }

    /// A write that was rolled back with a measured preview is put to a person again.
    fn after_write(&self, answer: Answer, held: Held) -> ToolStep {
        match answer.error.as_ref().and_then(|error| Some((error.preview()?.clone(), error.clone()))) {
            Some((measured, error)) => {
                ToolStep::Pending(self.waiting.add(Held { preview: measured.into(), setback: Some(error), ..held }))
            }
            None => ToolStep::Done(ToolOutput::of_write(&answer, &held.database).on(&held.connection)),
        }
    }

    async fn leave_measured(&self, token: &str) -> ToolOutput {
        let Held { database, preview, connection, setback, .. } = match self.waiting.take(token, None) {
            Ok(held) => held,
            Err(error) => return ToolOutput::failure(&error, None),
        };
        let unparked = database.park(&preview).await.err();
        let mut answer = Answer::from(Preview::clone(&preview));
        answer.error = setback.or(unparked);
        ToolOutput::of_write(&answer, &database).on(&connection)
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
        futures_util::future::join_all(self.connections.iter().map(|connection| connection.database.close())).await;
    }

    fn can_write(&self) -> bool {
        self.connections.iter().any(|connection| connection.database.policy().mode == sandal_core::Mode::ReadWrite)
    }

    /// Whether some tool may leave a write for a person.
    fn can_park(&self) -> bool {
        self.can_write()
            || self
                .connections
                .iter()
                .any(|connection| connection.database.policy().tools.values().any(|tool| !tool.is_read()))
    }

    async fn execute(&self, call: Call<'_>, database: Database, mut arguments: Arguments) -> Result<ToolStep> {
        let request = arguments.write()?;
        arguments.finish()?;
        let preview = database.preview_write(request).await?;
        Ok(self.proceed(call, database, preview).await)
    }

    async fn domain_tool(&self, call: Call<'_>, database: Database, mut arguments: Arguments) -> Result<ToolStep> {
        let key: Option<String> = arguments.optional("idempotency_key")?;
        Ok(match database.call_tool(call.tool, arguments.into_object()?, key.as_deref()).await? {
            ToolProgress::Done(Outcome { verdict, rows, .. }) if verdict.tier == sandal_core::Tier::Read => {
                call.done(ToolOutput::of_read(&QueryResult { verdict, rows }, &database)?)
            }
            ToolProgress::Done(outcome) => call.done(ToolOutput::of_write(&outcome.into(), &database)),
            ToolProgress::NeedsApproval(preview) => self.proceed(call, database, preview).await,
        })
    }

    /// Runs a previewed write if the policy allows it unasked, and otherwise keeps it for a person.
    async fn proceed(&self, call: Call<'_>, database: Database, preview: Preview) -> ToolStep {
        let held = Held::new(call, database, preview);
        if held.preview.needs_approval() {
            return ToolStep::Pending(self.waiting.add(held));
        }
        let answer = held.database.answer(Preview::clone(&held.preview), Approval::none()).await;
        self.after_write(answer, held)
    }
}

impl Call<'_> {
    fn done(self, output: ToolOutput) -> ToolStep {
        ToolStep::Done(output.on(self.connection))
    }
}
