//! Wraps styled text to a width.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::screen::paint;

/// The columns that a styled line takes.
pub fn width(line: &str) -> usize {
    anstream::adapter::strip_str(line).map(UnicodeWidthStr::width).sum()
}

/// Breaks runs of styled text into lines, at spaces where it can. Only the spaces at a break are dropped.
pub fn wrap<'a>(runs: impl IntoIterator<Item = (Style, &'a str)>, limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line: Vec<(Style, char)> = Vec::new();
    let mut used = 0;
    for (style, c) in runs.into_iter().flat_map(|(style, text)| text.chars().map(move |c| (style, c))) {
        let overflows = used + c.width().unwrap_or(0) > limit && !line.is_empty();
        if c == '\n' || (overflows && c == ' ') {
            lines.push(styled(&line));
            line.clear();
            used = 0;
            continue;
        }
        if overflows {
            let indent = line.iter().take_while(|(_, c)| *c == ' ').count();
            let space = line.iter().rposition(|(_, c)| *c == ' ').filter(|space| *space > indent);
            let rest = space.map(|space| line.drain(space..).skip(1).collect()).unwrap_or_default();
            lines.push(styled(&line));
            line = rest;
            used = line.iter().filter_map(|(_, c)| c.width()).sum();
        }
        used += c.width().unwrap_or(0);
        line.push((style, c));
    }
    if !line.is_empty() || lines.is_empty() {
        lines.push(styled(&line));
    }
    lines
}

fn styled(line: &[(Style, char)]) -> String {
    let runs = line.chunk_by(|a, b| a.0 == b.0);
    runs.filter_map(|run| Some(paint(run.first()?.0, run.iter().map(|(_, c)| c).collect::<String>()))).collect()
}

/// Puts `first` before the first line, and as many spaces before the others.
pub fn hang(first: &str, lines: Vec<String>) -> Vec<String> {
    let indent = " ".repeat(width(first));
    let prefixes = std::iter::once(first).chain(std::iter::repeat(indent.as_str()));
    prefixes.zip(lines).map(|(prefix, line)| format!("{prefix}{line}").trim_end().to_owned()).collect()
}
