//! The framed panels that show an operation before a person answers for it.

use anstyle::Style;

use super::screen::{self, paint};
use super::wrap::{hang, width, wrap};

pub struct Panel {
    frame: Style,
    lines: Vec<String>,
    room: usize,
}

impl Panel {
    pub fn new(title: &str, frame: Style) -> Self {
        let room = screen::prose_width() - 4;
        Self { frame, lines: wrap([(frame, title)], room), room }
    }

    /// The columns inside the frame.
    pub fn room(&self) -> usize {
        self.room
    }

    pub fn gap(&mut self) -> &mut Self {
        if self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
        self
    }

    pub fn text(&mut self, style: Style, text: &str) -> &mut Self {
        self.lines.extend(wrap([(style, screen::lines(text).as_str())], self.room));
        self
    }

    /// Text with its line breaks spelled out, so that no part of it can pass for a line of ours.
    pub fn line(&mut self, style: Style, text: &str) -> &mut Self {
        self.text(style, &screen::one_line(text))
    }

    pub fn bullet(&mut self, style: Style, text: &str) -> &mut Self {
        self.marked("- ", style, text)
    }

    pub fn under_bullet(&mut self, style: Style, text: &str) -> &mut Self {
        self.marked("  ", style, text)
    }

    fn marked(&mut self, mark: &str, style: Style, text: &str) -> &mut Self {
        self.lines.extend(hang(mark, wrap([(style, screen::lines(text).as_str())], self.room - mark.len())));
        self
    }

    /// Adds lines that are already escaped and fit the room.
    pub fn drawn(&mut self, text: &str) -> &mut Self {
        self.lines.extend(text.lines().map(str::to_owned));
        self
    }
}

impl std::fmt::Display for Panel {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let lines = self.lines.strip_suffix(&[String::new()]).unwrap_or(&self.lines);
        let inner = lines.iter().map(|line| width(line)).max().unwrap_or(0);
        let (rule, side) = ("─".repeat(inner + 2), paint(self.frame, "│"));
        writeln!(out, "{}", paint(self.frame, format_args!("╭{rule}╮")))?;
        for line in lines {
            writeln!(out, "{side} {line}{} {side}", " ".repeat(inner - width(line)))?;
        }
        write!(out, "{}", paint(self.frame, format_args!("╰{rule}╯")))
    }
}
