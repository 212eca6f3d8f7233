//! The shell's input when there is no line editor: a pipe, a file or a dumb terminal.

use std::io::{self, BufRead};
use std::time::Duration;

use tokio::sync::mpsc::Receiver;

use super::intent;
use crate::failure::Result;
use crate::input;
use crate::wait::Waiter;

/// How long to wait for a line that may continue a statement. A program that sends a line and awaits its answer
/// sends none.
const LOOKAHEAD: Duration = Duration::from_millis(50);

pub struct Script {
    /// Each line, and whether more input had already arrived behind it.
    lines: Receiver<(io::Result<String>, bool)>,
    has_more: bool,
    ahead: Option<String>,
}

impl Script {
    pub fn from_stdin() -> Result<Self> {
        let mut source = input::open(None)?;
        let lines = std::iter::from_fn(move || Some(((&mut source).lines().next()?, !source.buffer().is_empty())));
        Ok(Self { lines: input::in_background(lines), has_more: false, ahead: None })
    }

    /// The next command, question or statement, which may span lines.
    pub fn next(&mut self, waiter: &Waiter) -> Result<Option<String>> {
        waiter.quietly(self.entry())?
    }

    async fn entry(&mut self) -> Result<Option<String>> {
        let Some(mut entry) = self.line().await? else { return Ok(None) };
        if ["--", "//", "#"].iter().any(|comment| entry.trim_start().starts_with(comment)) {
            return Ok(Some(String::new()));
        }
        loop {
            let must_continue = intent::is_unfinished(&entry.replace('\n', " "));
            let next = match intent::opens_like_a_query(entry.trim()) && !entry.trim_end().ends_with(';') {
                _ if must_continue => self.line().await?,
                true if self.has_more => self.line().await?,
                true => tokio::time::timeout(LOOKAHEAD, self.line()).await.unwrap_or(Ok(None))?,
                false => None,
            };
            match next {
                Some(next) if must_continue || intent::continues(&next) => entry = format!("{entry}\n{next}"),
                ahead => {
                    self.ahead = ahead;
                    return Ok(Some(entry));
                }
            }
        }
    }

    async fn line(&mut self) -> io::Result<Option<String>> {
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        let Some((line, has_more)) = self.lines.recv().await else { return Ok(None) };
        self.has_more = has_more;
        line.map(Some)
    }
}
