//! The terminal: styles, width, and the escaping that keeps data from acting as control codes.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use sandal_adapters::{Answer, Status};
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

static HAS_COMMITTED: AtomicBool = AtomicBool::new(false);

/// Notes a committed write, after which a failure to print must not read as a failure to write.
pub fn note_commit(answer: &Answer) {
    if answer.status == Some(Status::Applied) {
        HAS_COMMITTED.store(true, Ordering::Relaxed);
    }
}

/// The fault for standard output that cannot be written.
pub fn unwritable(error: io::Error) -> Failure {
    if !HAS_COMMITTED.load(Ordering::Relaxed) {
        return error.into();
    }
    Failure::new(Exit::Unreported, format_args!("a write was committed, and then the output failed: {error}"))
        .hint("do not run it again")
}

/// Prints a line on standard output. Styles are dropped unless it is a terminal that wants colour.
pub fn say(text: impl Display) -> Result<()> {
    anstream::stdout().write_all(format!("{text}\n").as_bytes()).map_err(unwritable)
}

/// As [`say`], but text that is taller than the terminal goes to `PAGER`, or else to `less`.
pub fn page(text: &str) -> Result<()> {
    let height = crossterm::terminal::size().map_or(0, |(_, rows)| usize::from(rows));
    let is_tall = height > 0 && text.lines().nth(height).is_some();
    if is_tall && io::stdout().is_terminal() && io::stdin().is_terminal() && run_pager(text).is_ok() {
        return Ok(());
    }
    say(text)
}

fn run_pager(text: &str) -> io::Result<()> {
    let pager = std::env::var("PAGER").unwrap_or_else(|_| "less".to_owned());
    let mut words = pager.split_whitespace();
    let mut command = Command::new(words.next().ok_or(io::ErrorKind::NotFound)?);
    if std::env::var_os("LESS").is_none() {
        command.env("LESS", "FRX");
    }
    let mut child = command.args(words).stdin(Stdio::piped()).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // The person may leave the pager before it has read everything.
        let _ = writeln!(input, "{}", anstream::adapter::strip_str(text));
    }
    child.wait().map(drop)
}

/// Prints a line on standard error, where a failure to print has nowhere to be reported.
pub fn aside(text: impl Display) {
    let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Prints a value as one line of JSON, at once.
pub fn say_json(value: &impl Serialize) -> Result<()> {
    put(&(json(value)? + "\n"))
}

/// A value as one line of JSON that is safe to print.
pub fn json(value: &impl Serialize) -> Result<String> {
    let mut line = serde_json::to_string(value).map_err(Failure::usage)?;
    // JSON lets DEL, C1 controls and direction marks stand raw. They can only be inside strings, so escaping is exact.
    if !line.is_ascii() || line.contains('\x7f') {
        line = replace(&line, is_control, |c, out| write!(out, "\\u{:04x}", u32::from(c))).into_owned();
    }
    Ok(line)
}

/// Prints text as it is, at once.
pub fn put(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(unwritable)
}

/// Prints many pieces as they are, without first joining them.
pub fn put_all<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    pieces
        .into_iter()
        .try_for_each(|piece| out.write_all(piece.as_bytes()))
        .and_then(|()| out.flush())
        .map_err(unwritable)
}

pub fn has_colour() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// The terminal's width, or `None` when standard output is not one.
pub fn terminal_width() -> Option<usize> {
    let (columns, _) = io::stdout().is_terminal().then(crossterm::terminal::size)?.ok()?;
    (columns > 0).then_some(usize::from(columns))
}

/// The width to wrap prose at.
pub fn prose_width() -> usize {
    terminal_width().unwrap_or(100).clamp(16, 100)
}

/// Control characters, and the marks that reorder text so that a query reads as another.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

fn replace(
    text: &str,
    matches: impl Fn(char) -> bool,
    write: impl Fn(char, &mut String) -> std::fmt::Result,
) -> Cow<'_, str> {
    if !text.chars().any(&matches) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if matches(c) {
            let _ = write(c, &mut out);
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

/// The text with every control character spelled out, line breaks too.
pub fn one_line(text: &str) -> Cow<'_, str> {
    replace(text, is_control, |c, out| write!(out, "{}", c.escape_default()))
}

/// The text with its line breaks kept, tabs as spaces, and every other control character spelled out.
pub fn lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| one_line(&line.replace('\t', "    ")).into_owned()).collect();
    lines.join("\n")
}

/// At most `limit` characters, with an ellipsis where some were cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit).and_then(|(end, _)| text.get(..end)) {
        Some(start) => Cow::Owned(format!("{start}…")),
        None => Cow::Borrowed(text),
    }
}

/// `14821` as `14,821`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row`, `14,821 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}
