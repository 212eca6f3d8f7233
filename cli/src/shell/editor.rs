//! Line editing: history, multi-line input, and completion of commands, tables and columns.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use reedline::{
    ColumnarMenu, Completer, CompletionResult, EditCommand, Emacs, KeyCode, KeyModifiers, MenuBuilder, Prompt,
    PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, Signal, SimpleMatchHighlighter, Span,
    Suggestion, ValidationResult, Validator, default_emacs_keybindings,
};

use sandal_adapters::{Guard, Schema};

use super::history::PrivateHistory;
use super::{Link, dot, intent};
use crate::environment;
use crate::person;
use crate::render::screen;
use crate::secrets::Secrets;

const MENU: &str = "completions";

pub struct Editor {
    line: Reedline,
    database: InUse,
}

/// The database at the prompt, which the editor's helpers share since `.connect` changes it.
#[derive(Clone)]
pub struct InUse(Arc<Mutex<(Guard, Arc<Schema>)>>);

impl InUse {
    pub fn get(&self) -> (Guard, Arc<Schema>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Whether the terminal can move its cursor, as editing needs.
pub fn is_possible() -> bool {
    person::is_present() && io::stdout().is_terminal() && environment::variable("TERM").as_deref() != Some("dumb")
}

fn plain_editor() -> Reedline {
    let mut keys = default_emacs_keybindings();
    let complete = vec![ReedlineEvent::Menu(MENU.to_owned()), ReedlineEvent::MenuNext];
    keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, ReedlineEvent::UntilFound(complete));
    keys.add_binding(KeyModifiers::ALT, KeyCode::Enter, ReedlineEvent::Edit(vec![EditCommand::InsertNewline]));
    Reedline::create()
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_highlighter(Box::new(SimpleMatchHighlighter::default()))
        .with_ansi_colors(screen::has_colour())
        .use_bracketed_paste(true)
}

/// Lets the person change a query. `None` if they give up.
pub fn edit(query: &str) -> Option<String> {
    let mut line = plain_editor();
    line.run_edit_commands(&[EditCommand::InsertString(screen::lines(query))]);
    match is_possible().then(|| line.read_line(&Label("edit"))) {
        Some(Ok(Signal::Success(edited))) => Some(edited),
        Some(Ok(_)) => None,
        _ => person::line("Query:"),
    }
    .filter(|edited| !edited.trim().is_empty())
}

/// The next entry on a terminal that cannot be edited on, or `None` at the end of its input.
pub fn read_plain(label: &str, guard: &Guard) -> io::Result<Option<String>> {
    let mut entry = String::new();
    write!(io::stderr(), "{label}> ")?;
    while io::stdin().read_line(&mut entry)? > 0 {
        if !intent::is_unfinished(entry.strip_suffix('\n').unwrap_or(&entry), guard) {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}

impl Editor {
    pub fn new(secrets: Secrets, link: &Link) -> Self {
        let database = InUse(Arc::new(Mutex::new((link.lexer.clone(), Arc::clone(&link.schema)))));
        let menu = ColumnarMenu::default().with_name(MENU).with_marker("> ");
        let line = plain_editor()
            .with_history(Box::new(PrivateHistory::open(secrets, database.clone())))
            .with_validator(Box::new(Continuation(database.clone())))
            .with_completer(Box::new(Names(database.clone())))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
            .with_quick_completions(true)
            .with_partial_completions(true);
        Self { line, database }
    }

    /// The next entry, which is empty after Ctrl-C, or `None` after Ctrl-D.
    pub fn read(&mut self, label: &str, link: &Link) -> io::Result<Option<String>> {
        *self.database.0.lock().unwrap_or_else(PoisonError::into_inner) =
            (link.lexer.clone(), Arc::clone(&link.schema));
        let signal = self.line.read_line(&Label(label))?;
        // History is a convenience, and a full disk must not end the shell.
        let _ = self.line.sync_history();
        Ok(match signal {
            Signal::Success(entry) => Some(entry),
            Signal::CtrlD => None,
            _ => Some(String::new()),
        })
    }
}

struct Label<'a>(&'a str);

impl Prompt for Label<'_> {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "> ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        format!("{:>1$} ", "…", self.0.len() + 1).into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!(" (search: {})> ", search.term).into()
    }
}

struct Continuation(InUse);

impl Validator for Continuation {
    fn validate(&self, line: &str) -> ValidationResult {
        if intent::is_unfinished(line, &self.0.get().0) {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Complete
        }
    }
}

struct Names(InUse);

impl Completer for Names {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let before = line.get(..position).unwrap_or(line);
        let word = before.rsplit(|c: char| c.is_whitespace() || "(,'{=<>".contains(c)).next().unwrap_or(before);
        let previous = before.strip_suffix(word).and_then(|rest| rest.split_whitespace().next_back()).unwrap_or("");
        let wants_a_table = ["from", "join", "update", "into", "table"].contains(&&*previous.to_lowercase());
        let (_, schema) = self.0.get();
        let tables = || schema.tables.iter().map(|table| table.reference.as_str());
        // The columns of the tables that the line names, or of all while it names none.
        let columns = || {
            let words: Vec<_> = line.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
            let named =
                || schema.tables.iter().filter(|table| words.iter().any(|word| word.eq_ignore_ascii_case(&table.name)));
            let sources: Vec<_> =
                if named().next().is_some() { named().collect() } else { schema.tables.iter().collect() };
            sources.into_iter().flat_map(|table| &table.columns).map(|column| column.reference.as_str())
        };
        let begins = |name: &&str, start: &str| {
            name.trim_start_matches(['"', '`'])
                .to_lowercase()
                .starts_with(&start.trim_start_matches(['"', '`']).to_lowercase())
        };
        let (word, mut names): (_, Vec<_>) = match word.rsplit_once('.') {
            Some(("", _)) if before == word => (word, dot::names().collect()),
            Some(("db", start)) => (start, tables().collect()),
            Some((_, start)) if !tables().any(|table| begins(&table, word)) => (start, columns().collect()),
            _ if line.starts_with(['.', '\\']) || wants_a_table => (word, tables().collect()),
            _ => (word, tables().chain(columns()).collect()),
        };
        names.retain(|name| begins(name, word));
        names.sort_unstable();
        names.dedup();
        let span = Span::new(before.len() - word.len(), before.len());
        let suggest = |name| Suggestion { value: screen::one_line(name).into_owned(), span, ..Suggestion::default() };
        CompletionResult::fresh(names.into_iter().map(suggest).collect::<Vec<_>>())
    }
}
