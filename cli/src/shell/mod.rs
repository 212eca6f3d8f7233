//! The interactive shell.

mod answer;
mod chats;
mod connections;
mod dot;
mod editor;
mod history;
pub mod intent;
mod models;
mod more;
pub mod pipeline;
mod scope;
mod script;
mod statistics;
pub mod view;
mod writes;

use std::sync::Arc;

use sandal_adapters::{Database, Dialect, Ending, Guard, Mode, Policy, Schema};

use self::connections::Opener;
use self::editor::Editor;
pub use self::editor::edit;
use self::intent::Reader;
use self::pipeline::{Pipeline, Turn};
use self::script::{Entry, Script};
use self::view::View;
use crate::args::{Consent, ModelFlags, Shared, ShellArgs};
use crate::environment::Environment;
use crate::failure::{Exit, Failure, Result};
use crate::model::Assistant;
use crate::operation::{Operation, Runner};
use crate::person;
use crate::render::screen::{self, BOLD, DIM, counted, one_line, paint};
use crate::render::sheet::Layout;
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
    view: View,
    /// The read that `it` runs.
    more: Option<Operation>,
}

/// The database in use.
struct Link {
    url: String,
    database: Database,
    /// A guard with no rules, which reads what is typed.
    lexer: Guard,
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
    let mut shell = Shell {
        flags,
        auto_read,
        shared,
        policy,
        environment,
        assistant,
        chat,
        link,
        visited,
        waiter,
        view: View::default(),
        more: None,
    };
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
        let mut editor = editor::is_possible().then(|| Editor::new(self.assistant.secrets.clone(), &self.link));
        loop {
            let label = format!("sandal [{}]", self.link.database.dialect());
            let entry = match editor.as_mut().map(|editor| editor.read(&label, &self.link)) {
                Some(Ok(entry)) => entry,
                // Where the editor cannot drive the terminal, plain lines still work.
                _ => {
                    editor = None;
                    editor::read_plain(&label, &self.link.lexer)?
                }
            };
            let Some(entry) = entry.filter(|entry| !dot::is_exit(entry)) else { return Ok(Exit::Done) };
            match self.handle(&entry) {
                Err(failure) if failure.exit == Exit::Interrupted => {
                    screen::aside("\rCancelled.");
                    failure.hint.iter().for_each(|hint| screen::aside(paint(DIM, hint)));
                }
                Err(failure) if failure.exit == Exit::Terminated => return Err(failure),
                Err(failure) => failure.report(),
                Ok(_) => {}
            }
            if !matches!(entry.trim(), "" | ".clear") {
                screen::say("")?;
            }
        }
    }

    /// Stops at the first entry that is refused or fails, since a later one may count on it.
    fn follow_script(&mut self) -> Result<Exit> {
        let mut script = Script::from_stdin()?;
        loop {
            let exit = match self.waiter.quietly(script.next(&self.reader()))?? {
                Some(Entry::Statement(statement)) => self.statement(&statement)?,
                Some(Entry::Line(line)) if !dot::is_exit(&line) => self.handle(&line)?,
                _ => return Ok(Exit::Done),
            };
            if exit != Exit::Done {
                return Ok(exit);
            }
        }
    }

    fn reader(&self) -> Reader<'_> {
        Reader { guard: &self.link.lexer, schema: &self.link.schema, has_model: self.assistant.model.is_ready() }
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
        if dot::is_more(entry) {
            let Some(operation) = self.more.take() else {
                let way = if self.link.database.dialect() == Dialect::Mongodb { "" } else { " In SQL, add an OFFSET." };
                return screen::say(format_args!("There is no more to show.{way}")).map(|()| Exit::Done);
            };
            return self.take_turn(self.view, false, |pipeline| pipeline.typed(operation));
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
        if let [verb, name] = entry.trim_end_matches(';').split_whitespace().collect::<Vec<_>>()[..]
            && verb == "use"
            && self.link.schema.table(name).is_none()
        {
            return Err(Failure::usage("the shell stays on one database").hint("switch to another with `.connect URL`"));
        }
        if self.reader().is_typed(entry) {
            return self.statements(entry);
        }
        // One word is more likely a mistyped command than a question, and must not open a prompt that hides typing.
        let is_a_sentence = entry.split_whitespace().nth(1).is_some();
        if !self.assistant.model.is_ready() && is_a_sentence && pipeline::in_scope(entry, &self.link.schema) {
            self.offer_key_for_a_question()?;
        }
        self.take_turn(self.view, !self.auto_read, |pipeline| pipeline.question(&entry.replace("\\\n", "\n")))
    }

    /// Runs typed or pasted statements in turn, as a script does.
    fn statements(&mut self, entry: &str) -> Result<Exit> {
        let statements = self.link.lexer.split(entry);
        if statements.len() < 2 || statements.iter().any(|statement| statement.ending == Ending::Unfinished) {
            return self.statement(entry);
        }
        let texts: Vec<_> = statements.iter().filter_map(|each| entry.get(each.span.start..each.span.end)).collect();
        let opener = texts.first().map_or("", |first| intent::first_word(first));
        if ["begin", "start"].iter().any(|word| opener.eq_ignore_ascii_case(word)) {
            return self.take_turn(self.view, false, |pipeline| pipeline.transaction(entry));
        }
        for statement in texts {
            let exit = self.statement(statement)?;
            if exit != Exit::Done {
                return Ok(exit);
            }
        }
        Ok(Exit::Done)
    }

    fn statement(&mut self, text: &str) -> Result<Exit> {
        let (query, view) = match view::without_vertical_mark(text) {
            Some(query) => (query, View { layout: Layout::Expanded, ..self.view }),
            None => (text, self.view),
        };
        self.take_turn(view, false, |pipeline| pipeline.typed(Operation::of(query)))
    }

    fn take_turn(
        &mut self,
        view: View,
        confirm_reads: bool,
        take: impl FnOnce(&Pipeline) -> Result<Turn>,
    ) -> Result<Exit> {
        let consent = Consent::default();
        let runner = Runner::new(&self.link.database, &self.waiter, &consent, self.shared);
        let runner = Runner { may_ask: person::is_present(), confirm_reads, ..runner };
        let (assistant, schema, memory) = (&self.assistant, &self.link.schema, &self.chat.messages);
        let turn = take(&Pipeline {
            assistant,
            runner,
            schema,
            memory,
            view,
            unmasked: self.shared.unmasked,
            json: self.shared.wants_json(),
        })?;
        self.more = turn.more;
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
