//! The dot commands. One table drives dispatch, help and completion.

use std::io::{self, IsTerminal};

use crossterm::cursor::MoveTo;
use crossterm::terminal::{Clear, ClearType};

use sandal_adapters::Policy;

use super::{Link, Shell};
use crate::commands::md;
use crate::failure::{Failure, Result};
use crate::render::screen::{self, counted};
use crate::render::{markdown, schema};

struct Command {
    names: &'static [&'static str],
    argument: &'static str,
    about: &'static str,
    run: fn(&mut Shell, &str) -> Result<()>,
}

const fn command(
    names: &'static [&'static str],
    argument: &'static str,
    about: &'static str,
    run: fn(&mut Shell, &str) -> Result<()>,
) -> Command {
    Command { names, argument, about, run }
}

static COMMANDS: &[Command] = &[
    command(&[".tables", ".collections"], "[pattern]", "List the tables, with their rows", |shell, pattern| {
        shell.tables(pattern)
    }),
    command(&[".schema"], "[table]", "Show columns, types and keys", |shell, name| shell.schema(name)),
    command(&[".refresh"], "", "Read the schema again", |shell, _| shell.refresh_aloud()),
    command(&[".undo"], "[id]", "Undo your last write, or another", |shell, id| shell.undo(id)),
    command(&[".writes"], "", "List the latest writes", |shell, _| shell.writes()),
    command(&[".expanded"], "[on or off]", "Show one field a line", |shell, switch| shell.expanded(switch)),
    command(&[".timing"], "[on or off]", "Show how long each query takes", |shell, switch| shell.timing(switch)),
    command(&[".stats"], "[on or off]", "Show statistics and charts", |shell, switch| shell.statistics(switch)),
    command(&[".connect", ".switch"], "[url]", "Change database, and keep the chat", |shell, url| shell.connect(url)),
    command(&[".model"], "[name]", "Show or change the model", |shell, name| shell.model(name)),
    command(&[".provider"], "[name]", "Change to google, openai or anthropic", |shell, name| shell.provider(name)),
    command(&[".key"], "[set or remove]", "Show, set or remove the API key", |shell, action| shell.key(action)),
    command(&[".chats"], "", "List the saved chats", |shell, _| shell.chats()),
    command(&[".chat"], "number or id", "Go back to a chat", |shell, choice| shell.open_chat(choice)),
    command(&[".new"], "", "Start a chat with no memory", |shell, _| shell.open_chat("new")),
    command(&[".history"], "", "Show this chat", |shell, _| shell.history()),
    command(&[".clear-chat"], "", "Forget this chat's messages", |shell, _| shell.clear_chat()),
    command(&[".md", ".markdown"], "file or text", "Render Markdown", |_, source| render(source)),
    command(&[".clear"], "", "Clear the screen", |_, _| clear()),
    command(&[".help"], "", "Show this", |_, _| help()),
];

/// The commands of psql and mysql that have one of ours to do their work.
const ALIASES: [(&str, &str); 11] = [
    ("\\dt", ".tables"),
    ("\\dv", ".tables"),
    ("\\dm", ".tables"),
    ("\\di", ".schema"),
    ("\\d", ".schema"),
    ("\\x", ".expanded"),
    ("\\timing", ".timing"),
    ("\\c", ".connect"),
    ("\\connect", ".connect"),
    ("\\?", ".help"),
    ("\\h", ".help"),
];

/// mongosh's word for the next documents.
pub const MORE: &str = "it";

const EXITS: [&str; 5] = ["exit", "quit", ".exit", ".quit", "\\q"];

const EXAMPLES: &str = "\
Ask in plain language, or type SQL or mongosh, which needs no model:

- Who are the top 5 customers by total order amount?
- Add an index on orders by customer and date
- `SELECT status, count(*) FROM orders GROUP BY status`

psql’s `\\dt`, `\\d`, `\\x` and `\\timing`, MySQL’s `\\G` and mongosh’s `it` work too.
Tab completes, Alt-Enter adds a line, Ctrl-R searches the history, and Ctrl-C cancels.";

pub fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().flat_map(|command| command.names).copied().chain([".exit", ".quit"])
}

pub fn is_exit(entry: &str) -> bool {
    EXITS.iter().any(|word| entry.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

pub fn is_more(entry: &str) -> bool {
    entry.trim_end_matches(';').eq_ignore_ascii_case(MORE)
}

/// Whether the entry is meant for the shell itself, even if it is mistyped.
pub fn is_command(entry: &str) -> bool {
    entry.starts_with(['.', '\\'])
        || (entry.starts_with('/') && !entry.starts_with("/*") && !entry.starts_with("//"))
        || is_known(entry)
}

/// Whether the entry is one of the shell's commands, and so cannot be a line of a statement.
pub fn is_known(entry: &str) -> bool {
    is_exit(entry)
        || is_more(entry)
        || entry.eq_ignore_ascii_case("help")
        || (entry.starts_with(['.', '\\']) && find(entry).is_ok())
}

/// The command and its argument.
fn find(entry: &str) -> Result<(&'static Command, &str)> {
    let entry = entry.trim_end_matches(';');
    let (typed, argument) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
    let alias = ALIASES.iter().find(|(alias, _)| *alias == typed.trim_end_matches('+'));
    let name = match alias {
        Some(("\\d", _)) if argument.trim().is_empty() => ".tables".to_owned(),
        Some((_, name)) => (*name).to_owned(),
        None => format!(".{}", typed.trim_start_matches(['.', '/']).to_lowercase()),
    };
    let command = COMMANDS.iter().find(|command| command.names.contains(&name.as_str())).ok_or_else(|| {
        let hint = match typed {
            "\\l" | "\\list" | "\\conninfo" => "`.connect` lists the saved databases, and marks the one in use",
            "\\copy" | "\\o" => "export with `sandal-db query URL QUERY --all --csv`",
            "\\i" => "run a file with `sandal-db apply URL FILE`",
            "\\dn" | "\\df" => "`.schema` lists the tables with their schemas, and the functions",
            _ => "`.help` lists the commands",
        };
        Failure::usage(format_args!("unknown command `{typed}`")).hint(hint)
    })?;
    Ok((command, argument.trim()))
}

fn help() -> Result<()> {
    let row =
        |command: &Command| format!("| {} {} | {} |\n", command.names.join(", "), command.argument, command.about);
    let rows: String = COMMANDS.iter().map(row).collect();
    let text = format!(
        "| Command | What it does |\n|-|-|\n{rows}| exit, quit, .exit, .quit | Leave the shell |\n\n{EXAMPLES}"
    );
    screen::say(markdown::render(&text, screen::prose_width()))
}

fn render(source: &str) -> Result<()> {
    if source.is_empty() {
        return Err(Failure::usage("no Markdown given").hint("write `.md FILE` or `.md TEXT`"));
    }
    screen::say(markdown::render(&md::file_or_text(source)?, screen::prose_width()))
}

fn clear() -> Result<()> {
    if io::stdout().is_terminal() {
        crossterm::execute!(io::stdout(), Clear(ClearType::All), MoveTo(0, 0))?;
    }
    Ok(())
}

impl Shell<'_> {
    pub(super) fn command(&mut self, entry: &str) -> Result<()> {
        let (command, argument) = find(entry)?;
        (command.run)(self, argument)
    }

    pub(super) fn refresh(&mut self) -> Result<()> {
        self.link.database.refresh();
        self.link.schema = self.waiter.on("Reading the schema", self.link.database.schema())??;
        Ok(())
    }

    fn refresh_aloud(&mut self) -> Result<()> {
        self.refresh()?;
        screen::say(format_args!("Read the schema again: {}.", counted(self.link.schema.tables.len() as u64, "table")))
    }

    fn tables(&mut self, pattern: &str) -> Result<()> {
        self.refresh()?;
        screen::page(&schema::overview(&self.link.schema, pattern))
    }

    fn schema(&self, name: &str) -> Result<()> {
        let names: Vec<_> = Some(name.trim_end_matches(';')).filter(|name| !name.is_empty()).into_iter().collect();
        let (Link { schema: open, database, .. }, policy) = (&self.link, &self.policy);
        let tables = schema::select(open, &names)?;
        let rest = match tables[..] {
            [table] if !names.is_empty() => {
                let catalog = self.waiter.on("Reading the schema", database.catalog())??;
                let hides_nothing = policy.access == Policy::default().access && policy.tenancy.is_none();
                schema::surroundings(table, open, &catalog, hides_nothing)
            }
            _ => schema::functions(open),
        };
        screen::page(&(schema::details(&tables) + &rest))
    }
}
