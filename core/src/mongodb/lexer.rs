//! Cuts any text into the tokens of mongosh syntax. It never fails, so it also serves text that does not parse.

use super::parser::Parser;
use crate::{Inputs, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A name or a number.
    Word,
    /// A string, with its quotes.
    Text,
    Regex,
    /// The first byte of any other character.
    Symbol(u8),
    /// A string or comment that the text ends in.
    Unclosed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
    /// A line ends between the token before and this one.
    pub starts_line: bool,
}

impl<'a> Token<'a> {
    /// A name, or what stands between a string's quotes.
    pub fn content(&self) -> &'a str {
        match self.kind {
            Kind::Text => self.text.get(1..self.text.len() - 1).unwrap_or(self.text),
            _ => self.text,
        }
    }

    /// After a value a slash divides, and a line's end can end the statement.
    pub fn ends_value(&self) -> bool {
        !matches!(self.kind, Kind::Symbol(byte) if !b")]}".contains(&byte))
    }
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut parser = Parser::new(text, Inputs::default());
    let mut follows_value = false;
    std::iter::from_fn(move || {
        let gap_start = parser.at;
        let first = parser.peek();
        let (start, rest) = (parser.at, parser.rest());
        let first_length = rest.chars().next()?.len_utf8();
        let (kind, length) = match first {
            b'"' | b'\'' | b'`' => string_length(rest).map_or((Kind::Unclosed, rest.len()), |end| (Kind::Text, end)),
            b'/' if rest.starts_with("/*") => (Kind::Unclosed, rest.len()),
            b'/' if !follows_value => {
                (Kind::Regex, regex_length(rest).or_else(|| rest.find('\n')).unwrap_or(rest.len()))
            }
            _ => match parser.name().len() {
                0 => (Kind::Symbol(first), first_length),
                length => (Kind::Word, length),
            },
        };
        parser.at = start + length;
        let starts_line = text.get(gap_start..start)?.contains(['\n', '\r', '\u{2028}', '\u{2029}']);
        let token = Token { kind, text: rest.get(..length)?, span: Span::new(start, parser.at), starts_line };
        follows_value = token.ends_value();
        Some(token)
    })
}

/// From the opening quote to the closing one. A line break does not end it: the parser refuses that string whole.
fn string_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate();
    let (_, quote) = bytes.next()?;
    while let Some((at, byte)) = bytes.next() {
        if byte == quote {
            return Some(at + 1);
        }
        if byte == b'\\' {
            bytes.next();
        }
    }
    None
}

/// From the opening slash to the closing one, which is on the same line. The flags follow as a name.
pub(super) fn regex_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    let mut in_class = false;
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\n' => break,
            b'\\' => _ = bytes.next(),
            b'[' | b']' => in_class = byte == b'[',
            b'/' if !in_class => return Some(at + 1),
            _ => {}
        }
    }
    None
}
