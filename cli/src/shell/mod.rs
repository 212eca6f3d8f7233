//! The interactive shell.

mod answer;
mod chats;
mod connections;
mod dot;
mod editor;
mod history;
pub mod intent;
mod models;
pub mod pipeline;
mod scope;
mod script;
mod statistics;

use std::sync::Arc;

use sandal_adapters::{Database, Dialect, Mode, Policy, Schema};

use self::connections::Opener;
use self::editor::Editor;
pub use self::editor::edit;
use self::pipeline::Pipeline;
use self::script::Script;
use crate::args::{Consent, ModelFlags, Shared, ShellArgs};
use crate::environment::Environment;
use crate::failure::{Exit, Failure, Result};
use crate::model::Assistant;
use crate::operation::Runner;
use crate::person;
use crate::render::screen::{self, BOLD, DIM, counted, one_line, paint};
use crate::store::chats::Chat;
use crate::store::config::Config;
use crate::wait::Waiter;

struct Shell<'a> {
    flags: &'a ModelFlags,
    auto_read: bool,
    shared: &'a Shared,
    policy: Policy,
    environment: Environment,
    assistant: Assistant,
    chat: Chat,
    link: Link,
    /// The URLs of this run, with the passwords that were not saved.
    visited: Vec<String>,
    waiter: Waiter,
}

/// The database in use.
struct Link {
    url: String,
    database: Database,
    schema: Arc<Schema>,
}

/// Opens the shell on the database that the settings name.
pub fn run(args: &ShellArgs, shared: &Shared) -> Result<Exit> {
    start(&args.model, args.auto_read, shared, |opener, environment, config| {
        opener.first(args.target.url.as_deref(), environment, config)
    })
}

/// Opens the shell on a database that will not outlive it, and so is not remembered.
pub fn run_on_demo(url: &str, flags: &ModelFlags, shared: &Shared) -> Result<Exit> {
    start(flags, false, shared, |opener, _, _| Ok((opener.link(url)??, false)))
}

/// `open` gives the first database, and whether the person had to be asked for it.
fn start(
    flags: &ModelFlags,
    auto_read: bool,
    shared: &Shared,
    open: impl FnOnce(Opener, &Environment, &Config) -> Result<(Link, bool)>,
) -> Result<Exit> {
    let (environment, config, policy) = (Environment::load()?, Config::load()?, shared.policy(Mode::ReadWrite)?);
    let (assistant, waiter) = (Assistant::new(flags, &environment, &config)?, Waiter::new()?);
    let opener = Opener { shared, policy: &policy, waiter: &waiter, secrets: &assistant.secrets };
    let (link, was_prompted) = open(opener, &environment, &config)?;
    let (chat, visited) = (Chat::default(), vec![link.url.clone()]);
    let mut shell = Shell { flags, auto_read, shared, policy, environment, assistant, chat, link, visited, waiter };
    if was_prompted && !shell.assistant.model.is_ready() {
        shell.offer_key().unwrap_or_else(|failure| failure.report());
    }
    let exit = if person::is_present() { shell.converse() } else { shell.follow_script() };
    shell.waiter.finish(shell.link.database.close());
    exit
}

impl Shell<'_> {
    fn converse(&mut self) -> Result<Exit> {
        self.greet()?;
        let mut editor = editor::is_possible().then(|| Editor::new(self.assistant.secrets.clone()));
        loop {
            let label = format!("sandal [{}]", self.link.database.dialect());
            let tables = self.link.schema.tables.iter().map(|table| table.reference.clone());
            let entry = match editor.as_mut().map(|editor| editor.read(&label, tables.collect())) {
                Some(Ok(entry)) => entry,
                // Where the editor cannot drive the terminal, plain lines still work.
                _ => {
                    editor = None;
                    editor::read_plain(&label)?
                }
            };
            let Some(entry) = entry.filter(|entry| !dot::is_exit(entry)) else { return Ok(Exit::Done) };
            match self.handle(&entry) {
                Err(failure) if failure.exit == Exit::Interrupted => {
                    screen::aside("\rCancelled.");
                    failure.hint.iter().for_each(|hint| screen::aside(paint(DIM, hint)));
                }
                Err(failure) => failure.report(),
                Ok(_) => {}
            }
            if !matches!(entry.trim(), "" | ".clear") {
                screen::say("")?;
            }
        }
    }

    /// Goes on after a refusal or a fault, and exits with the code of the last one.
    fn follow_script(&mut self) -> Result<Exit> {
        let (mut script, mut last_fault) = (Script::from_stdin()?, Exit::Done);
        while let Some(entry) = script.next(&self.waiter)?.filter(|entry| !dot::is_exit(entry)) {
            match self.handle(&entry) {
                Ok(Exit::Done) => {}
                Ok(Exit::Interrupted) => return Ok(Exit::Interrupted),
                Ok(exit) => last_fault = exit,
                Err(failure) if matches!(failure.exit, Exit::Interrupted | Exit::ClosedPipe) => return Err(failure),
                Err(failure) => {
                    failure.report();
                    last_fault = failure.exit;
                }
            }
        }
        Ok(last_fault)
    }

    fn greet(&self) -> Result<()> {
        let model = &self.assistant.model;
        let (model, invitation) = match model.is_ready() {
            true => (self.model_line(), "Ask a question or type a query."),
            false => ("none yet; `.key set` adds one".to_owned(), "Type a query, or add a model to ask questions."),
        };
        screen::say(paint(BOLD, concat!("Sandal ", env!("CARGO_PKG_VERSION"))))?;
        screen::say(format_args!("{} {}", paint(DIM, "database"), self.database_line()))?;
        screen::say(format_args!("{} {model}", paint(DIM, "model   ")))?;
        screen::say(format_args!("{invitation} `.help` lists the commands.\n"))
    }

    fn database_line(&self) -> String {
        let mode = if self.policy.mode == Mode::ReadOnly { "read-only" } else { "read-write" };
        let tables = counted(
            self.link.schema.tables.len() as u64,
            if self.link.database.dialect() == Dialect::Mongodb { "collection" } else { "table" },
        );
        format!("{} ({tables}, {mode})", one_line(&sandal_adapters::mask_url(&self.link.url)))
    }

    fn handle(&mut self, entry: &str) -> Result<Exit> {
        let entry = entry.trim();
        if entry.is_empty() {
            return Ok(Exit::Done);
        }
        if dot::is_command(entry) {
            return self.command(entry).map(|()| Exit::Done);
        }
        if entry.contains("://") && !entry.contains(char::is_whitespace) {
            return Err(Failure::usage("that is a URL").hint("switch to a database with `.connect URL`"));
        }
        // The cache keeps this quick, and a database that is away is reported by the query itself.
        if let Ok(schema) = self.waiter.on("Reading the schema", self.link.database.schema())? {
            self.link.schema = schema;
        }
        let typed =
            pipeline::is_typed(entry, self.link.database.dialect(), &self.link.schema, self.assistant.model.is_ready());
        if !typed && !self.assistant.model.is_ready() && pipeline::in_scope(entry, &self.link.schema) {
            self.offer_key()?;
        }
        let runner = Runner {
            database: &self.link.database,
            waiter: &self.waiter,
            consent: &Consent::default(),
            may_ask: person::is_present(),
            confirm_reads: !typed && !self.auto_read,
            dry_run: false,
        };
        let (assistant, schema, memory) = (&self.assistant, &self.link.schema, &self.chat.messages);
        let pipeline = Pipeline { assistant, runner, schema, memory, json: self.shared.wants_json() };
        let turn = if typed { pipeline.typed(entry)? } else { pipeline.question(&entry.replace("\\\n", "\n"))? };
        if let Some(exchange) = &turn.exchange {
            self.chat
                .append(exchange, &sandal_adapters::mask_url(&self.link.url))
                .unwrap_or_else(|fault| fault.report());
        }
        if turn.changed_schema {
            self.refresh()?;
        }
        Ok(turn.exit)
    }
}
