//! Renders Markdown for a terminal, whole or as it streams in.

use std::iter::Peekable;

use anstyle::Style;
use comfy_table::CellAlignment;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::highlight::highlight;
use super::screen::{self, BOLD, CYAN, DIM, paint};
use super::table;
use super::wrap::{hang, wrap};

/// Quotes and lists nested deeper than this are flattened, which bounds the recursion.
const DEEPEST: usize = 16;

type Events<'a> = Peekable<Parser<'a>>;

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
}

pub fn render(text: &str, width: usize) -> String {
    blocks(&mut parser(text).peekable(), width, 0).join(&String::new()).join("\n")
}

/// Takes from `pending` the blocks that no later text can change, so that an answer can be shown as it arrives.
pub fn take_finished(pending: &mut String) -> String {
    let whole_lines = pending.rfind('\n').and_then(|end| pending.get(..=end)).unwrap_or_default();
    let (mut depth, mut finished) = (0_usize, 0);
    for (event, range) in parser(whole_lines).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                if depth == 0 {
                    let closed = matches!(tag, Tag::Paragraph | Tag::Table(_)) && whole_lines.ends_with("\n\n");
                    let line_start = whole_lines.get(..range.start).and_then(|before| before.rfind('\n'));
                    let done = closed || matches!(tag, Tag::Heading { .. });
                    finished = if done { range.end } else { line_start.map_or(0, |end| end + 1) };
                }
                depth += 1;
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    pending.drain(..finished).collect()
}

/// The lines of each block, up to the end of the enclosing one.
fn blocks(events: &mut Events, width: usize, depth: usize) -> Vec<Vec<String>> {
    let mut out = Vec::new();
    while let Some(next) = events.peek() {
        if is_inline(next) {
            out.push(paragraph(events, Style::new(), width));
            continue;
        }
        match events.next() {
            Some(Event::Start(tag)) => out.push(block(tag, events, width, depth)),
            Some(Event::Rule) => out.push(vec![paint(DIM, "─".repeat(width))]),
            _ => break,
        }
    }
    out
}

fn block(tag: Tag, events: &mut Events, width: usize, depth: usize) -> Vec<String> {
    match tag {
        _ if depth > DEEPEST => wrap([(Style::new(), plain(events).as_str())], width),
        Tag::Heading { level, .. } => {
            let style = if level == HeadingLevel::H1 { CYAN.bold().underline() } else { CYAN.bold() };
            let lines = paragraph(events, style, width);
            events.next();
            lines
        }
        Tag::CodeBlock(kind) => {
            let info = if let CodeBlockKind::Fenced(info) = &kind { info.as_ref() } else { "" };
            let language = info.split([' ', ',']).next().unwrap_or_default();
            hang("    ", highlight(&plain(events), language))
        }
        Tag::BlockQuote(_) => {
            let lines = blocks(events, width.saturating_sub(2), depth + 1).join(&String::new());
            lines.iter().map(|line| format!("{} {line}", paint(DIM, "│"))).collect()
        }
        Tag::List(first) => list(first, events, width, depth),
        Tag::Table(alignments) => grid(&alignments, events, width),
        _ => blocks(events, width, depth + 1).concat(),
    }
}

fn list(first: Option<u64>, events: &mut Events, width: usize, depth: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut number = first;
    while let Some(Event::Start(Tag::Item)) = events.next() {
        let marker = number.map_or_else(|| "• ".to_owned(), |number| format!("{number}. "));
        let mut item = blocks(events, width.saturating_sub(marker.chars().count()), depth + 1).concat();
        if item.is_empty() {
            item.push(String::new());
        }
        lines.extend(hang(&paint(CYAN, marker), item));
        number = number.map(|number| number + 1);
    }
    lines
}

fn grid(alignments: &[Alignment], events: &mut Events, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    while let Some(Event::Start(_)) = events.next() {
        let mut row = Vec::new();
        while let Some(Event::Start(Tag::TableCell)) = events.next() {
            row.push(plain(events));
        }
        rows.push(row);
    }
    let align = |alignment: &Alignment| match alignment {
        Alignment::Right => CellAlignment::Right,
        Alignment::Center => CellAlignment::Center,
        Alignment::Left | Alignment::None => CellAlignment::Left,
    };
    let alignments: Vec<_> = alignments.iter().map(align).collect();
    let Some((header, rows)) = rows.split_first() else { return Vec::new() };
    table::draw(header, rows, &alignments, Some(width)).lines().map(str::to_owned).collect()
}

fn is_inline(event: &Event) -> bool {
    let is_span =
        |tag| matches!(tag, TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image);
    match event {
        Event::Start(tag) => is_span(tag.to_end()),
        Event::End(tag) => is_span(*tag),
        Event::Rule => false,
        _ => true,
    }
}

/// Escaping comes after parsing, since an entity such as `&#27;` only then becomes a control character.
fn escaped(text: &str) -> String {
    screen::lines(text) + if text.ends_with('\n') { "\n" } else { "" }
}

/// The unstyled text up to the end of the enclosing element.
fn plain(events: &mut Events) -> String {
    let (mut text, mut depth) = (String::new(), 0_usize);
    for event in events {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) if depth == 0 => break,
            Event::End(_) => depth -= 1,
            Event::Text(part) | Event::Code(part) | Event::Html(part) | Event::InlineHtml(part) => {
                text += &escaped(&part);
            }
            _ => text.push(' '),
        }
    }
    text
}

fn paragraph(events: &mut Events, base: Style, width: usize) -> Vec<String> {
    let mut runs: Vec<(Style, String)> = Vec::new();
    let mut open: Vec<(Style, Option<String>)> = Vec::new();
    while let Some(event) = events.next_if(is_inline) {
        let style = open.last().map_or(base, |(style, _)| *style);
        match event {
            Event::Start(Tag::Strong) => open.push((style.bold(), None)),
            Event::Start(Tag::Emphasis) => open.push((style.italic(), None)),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                open.push((style.underline(), Some(escaped(&dest_url))));
            }
            Event::Start(_) => open.push((style.strikethrough(), None)),
            Event::End(_) => {
                let address = open.pop().and_then(|(_, address)| address);
                if let Some(address) = address.filter(|address| runs.last().is_none_or(|(_, text)| text != address)) {
                    runs.push((DIM, format!(" ({address})")));
                }
            }
            Event::Code(code) => runs.push((style.fg_color(CYAN.get_fg_color()), escaped(&code))),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => runs.push((style, escaped(&text))),
            Event::HardBreak => runs.push((style, "\n".to_owned())),
            Event::TaskListMarker(done) => runs.push((BOLD, if done { "[x] " } else { "[ ] " }.to_owned())),
            _ => runs.push((style, " ".to_owned())),
        }
    }
    wrap(runs.iter().map(|(style, text)| (*style, text.as_str())), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = "# Sales\n\nTwo **big**\nbuyers:\n\n| a | b |\n|---|--:|\n| é | 2 |\n\n1. one\n\n   more\n\n\
        2. two\n\n```sql\nSELECT 1;\n\nSELECT 2;\n```\nTitle\n-----\n\n    indented\n\n    code\n\n> end\n";

    #[test]
    fn streaming_a_character_at_a_time_renders_the_same_as_the_whole() {
        let (mut pending, mut parts) = (String::new(), Vec::new());
        for c in ANSWER.chars() {
            pending.push(c);
            parts.push(render(&take_finished(&mut pending), 40));
        }
        assert_eq!(pending.trim(), "> end", "every block but the last was shown before the stream ended");
        parts.push(render(&pending, 40));
        parts.retain(|part| !part.is_empty());
        assert_eq!(parts.join("\n\n"), render(ANSWER, 40));
    }

    #[test]
    fn deep_nesting_is_flattened() {
        assert!(render(&format!("{} deep", ">".repeat(50_000)), 80).contains("deep"));
    }
}
