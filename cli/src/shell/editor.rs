//! Line editing: history, multi-line input, and completion of commands and table names.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use reedline::{
    ColumnarMenu, Completer, CompletionResult, EditCommand, Emacs, KeyCode, KeyModifiers, MenuBuilder, Prompt,
    PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, Signal, SimpleMatchHighlighter, Span,
    Suggestion, ValidationResult, Validator, default_emacs_keybindings,
};

use super::history::PrivateHistory;
use super::{dot, intent};
use crate::environment;
use crate::person;
use crate::render::screen;
use crate::secrets::Secrets;

const MENU: &str = "completions";

pub struct Editor {
    line: Reedline,
    tables: Arc<Mutex<Vec<String>>>,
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
pub fn read_plain(label: &str) -> io::Result<Option<String>> {
    let mut entry = String::new();
    write!(io::stderr(), "{label}> ")?;
    while io::stdin().read_line(&mut entry)? > 0 {
        if !intent::is_unfinished(entry.strip_suffix('\n').unwrap_or(&entry)) {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}

impl Editor {
    pub fn new(secrets: Secrets) -> Self {
        let tables = Arc::default();
        let menu = ColumnarMenu::default().with_name(MENU).with_marker("> ");
        let line = plain_editor()
            .with_history(Box::new(PrivateHistory::open(secrets)))
            .with_validator(Box::new(Continuation))
            .with_completer(Box::new(Names(Arc::clone(&tables))))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
            .with_quick_completions(true)
            .with_partial_completions(true);
        Self { line, tables }
    }

    /// The next entry, which is empty after Ctrl-C, or `None` after Ctrl-D.
    pub fn read(&mut self, label: &str, tables: Vec<String>) -> io::Result<Option<String>> {
        *self.tables.lock().unwrap_or_else(PoisonError::into_inner) = tables;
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

struct Continuation;

impl Validator for Continuation {
    fn validate(&self, line: &str) -> ValidationResult {
        if intent::is_unfinished(line) { ValidationResult::Incomplete } else { ValidationResult::Complete }
    }
}

struct Names(Arc<Mutex<Vec<String>>>);

impl Completer for Names {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let before = line.get(..position).unwrap_or(line);
        let word = before.rsplit(|c: char| c.is_whitespace() || "(,'".contains(c)).next().unwrap_or_default();
        let word = word.strip_prefix("db.").unwrap_or(word);
        let tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let candidates: Vec<&str> = match before == word && word.starts_with('.') {
            true => dot::names().collect(),
            false => tables.iter().map(String::as_str).collect(),
        };
        let (span, typed) = (Span::new(before.len() - word.len(), before.len()), word.to_lowercase());
        let matches = candidates.into_iter().filter(|name| name.to_lowercase().starts_with(&typed));
        let suggest = |name| Suggestion { value: screen::one_line(name).into_owned(), span, ..Suggestion::default() };
        CompletionResult::fresh(matches.map(suggest).collect::<Vec<_>>())
    }
}
