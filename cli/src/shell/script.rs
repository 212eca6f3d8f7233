//! The shell's input from a pipe or a file: commands, questions, and statements that end where the engine ends them.

use std::collections::VecDeque;
use std::io::{self, BufRead};

use sandal_adapters::{Dialect, Ending, Guard, Tier};
use tokio::sync::mpsc::Receiver;

use super::intent::{self, Reader};
use super::{dot, view};
use crate::failure::{Failure, Result};
use crate::input;

/// One thing for the shell to do.
pub enum Entry {
    Statement(String),
    /// A command or a question.
    Line(String),
}

pub struct Script {
    /// Each with its line break.
    lines: Receiver<io::Result<String>>,
    /// Lines that were read and turned out to belong to a later entry.
    put_back: VecDeque<String>,
    /// Whole statements that wait for their turn.
    ready: VecDeque<String>,
    /// MySQL's latest DELIMITER line, which the splitter must see before each statement.
    delimiter_line: String,
}

impl Script {
    pub fn from_stdin() -> Result<Self> {
        let mut source = input::open(None)?;
        let lines = std::iter::from_fn(move || {
            let mut line = String::new();
            source.read_line(&mut line).map(|length| (length > 0).then_some(line)).transpose()
        });
        let lines = input::in_background(lines);
        Ok(Self { lines, put_back: VecDeque::new(), ready: VecDeque::new(), delimiter_line: String::new() })
    }

    pub async fn next(&mut self, reader: &Reader<'_>) -> Result<Option<Entry>> {
        let guard = reader.guard;
        loop {
            if let Some(statement) = self.ready.pop_front() {
                return Ok(Some(Entry::Statement(statement)));
            }
            let Some(line) = self.line().await? else { return Ok(None) };
            let text = line.trim();
            if guard.dialect() == Dialect::Mysql && intent::first_word(text).eq_ignore_ascii_case("delimiter") {
                self.delimiter_line = format!("{text}\n");
                continue;
            }
            if text.starts_with('#') || text.starts_with("//") || guard.split(&line).is_empty() {
                continue;
            }
            let is_code = text.ends_with(';') || reader.is_typed(text);
            let may_be_code = intent::opens_like_a_query(text) && !text.ends_with(['?', '.']);
            if dot::is_command(text) || !(is_code || may_be_code) {
                return self.whole_line(line).await.map(Some);
            }
            let gathered = self.gather(line.clone(), guard).await?;
            let (statements, rest) = self.divide(&gathered, guard);
            // `update jobs` may open a statement or a request. The lines after it tell which.
            let following = gathered.get(line.len()..).unwrap_or("");
            let is_statement = statements.first().is_some_and(|first| reader.is_typed(first) && is_valid(first, guard));
            if is_code || is_statement || intent::continues(following) {
                self.ready.extend(statements);
                self.put_back(rest);
            } else {
                self.put_back(following);
                return self.whole_line(line).await.map(Some);
            }
        }
    }

    /// Adds lines to `text` until it holds a whole statement.
    async fn gather(&mut self, mut text: String, guard: &Guard) -> Result<String> {
        let (longest, mut latest_line) = (guard.policy().limits.max_query_bytes, 0);
        while !self.has_ended(&text, latest_line, guard) {
            if text.len() > longest {
                return Err(Failure::usage(format_args!("a statement of the script is longer than {longest} bytes"))
                    .hint("look for a missing `;` or an open quote, or raise `limits.max_query_bytes`"));
            }
            let Some(next) = self.line().await? else { break };
            if ends_before(&text, next.trim(), guard) {
                self.put_back.push_front(next);
                break;
            }
            latest_line = text.len();
            text.push_str(&next);
        }
        Ok(text)
    }

    /// The text is split only when its latest line could end a statement, so that a long one is not read over and over.
    fn has_ended(&self, text: &str, latest_line: usize, guard: &Guard) -> bool {
        let latest = text.get(latest_line..).unwrap_or(text);
        let delimiter = self.delimiter_line.split_whitespace().nth(1).unwrap_or(";");
        let starts_a_call = guard.dialect() == Dialect::Mongodb && latest.trim_start().starts_with("db");
        if let Some(before) = view::without_vertical_mark(text) {
            return guard.split(before).last().is_some_and(|last| last.ending != Ending::Unfinished);
        }
        (latest.contains(delimiter) || starts_a_call)
            && guard
                .split(&format!("{}{text}", self.delimiter_line))
                .first()
                .is_some_and(|first| first.ending == Ending::Terminated)
    }

    /// The statements of gathered text, and the start of one more that its last line only begins.
    fn divide<'a>(&self, text: &'a str, guard: &Guard) -> (Vec<String>, &'a str) {
        let mut statements = guard.split(&format!("{}{text}", self.delimiter_line));
        let place = |offset: usize| offset.saturating_sub(self.delimiter_line.len());
        let has_several = statements.len() > 1;
        let begun = statements.pop_if(|last| has_several && last.ending != Ending::Terminated);
        let whole = statements.iter().filter_map(|each| text.get(place(each.span.start)..place(each.span.end)));
        (whole.map(str::to_owned).collect(), begun.and_then(|begun| text.get(place(begun.span.start)..)).unwrap_or(""))
    }

    /// A command or a question, which a closing backslash carries on to the next line.
    async fn whole_line(&mut self, mut line: String) -> Result<Entry> {
        if let Some(end) = line.trim_end().find('\r') {
            self.put_back(&line.split_off(end + 1));
        }
        while line.trim_end().ends_with('\\') {
            let Some(next) = self.line().await? else { break };
            line = format!("{}\n{next}", line.trim_end());
        }
        Ok(Entry::Line(line))
    }

    fn put_back(&mut self, text: &str) {
        for line in text.split_inclusive('\n').rev() {
            self.put_back.push_front(line.to_owned());
        }
    }

    async fn line(&mut self) -> io::Result<Option<String>> {
        match self.put_back.pop_front() {
            Some(line) => Ok(Some(line)),
            None => self.lines.recv().await.transpose(),
        }
    }
}

fn is_valid(statement: &str, guard: &Guard) -> bool {
    guard.check(statement).tier != Tier::Invalid
}

/// Whether a statement with no semicolon is over when `next` comes. Any whole statement ends at a command of the
/// shell. Only a read also ends at a question or another statement, since a wrong guess there changes no data.
fn ends_before(statement: &str, next: &str, guard: &Guard) -> bool {
    if dot::is_known(next) {
        return is_valid(statement, guard);
    }
    intent::starts_afresh(next) && guard.check(statement).tier == Tier::Read
}
