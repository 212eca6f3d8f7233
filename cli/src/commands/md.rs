//! `sandal-db md`, and the shell's `.md`.

use std::io::{self, IsTerminal};
use std::path::Path;

use crate::args::MdArgs;
use crate::failure::{Exit, Failure, Result};
use crate::input;
use crate::render::{markdown, screen};

pub fn run(args: &MdArgs) -> Result<Exit> {
    let text = match args.source.as_deref().filter(|source| *source != "-") {
        Some(source) => file_or_text(source)?,
        None if io::stdin().is_terminal() => {
            return Err(Failure::usage("no Markdown given").hint("pass a file or text, or pipe it in"));
        }
        None => io::read_to_string(input::open(None)?)?,
    };
    screen::say(markdown::render(&text, args.width.map_or_else(screen::prose_width, usize::from)))?;
    Ok(Exit::Done)
}

/// The file of that name, or else the text itself. A mistyped `notes.md` is an error, not one line of Markdown.
pub fn file_or_text(source: &str) -> Result<String> {
    let path = Path::new(source);
    let is_a_name = !source.contains(char::is_whitespace) && (source.ends_with(".md") || source.ends_with(".markdown"));
    if path.is_file() || is_a_name {
        return input::read_file(path).map_err(|error| input::unreadable(path, &error));
    }
    Ok(source.to_owned())
}
