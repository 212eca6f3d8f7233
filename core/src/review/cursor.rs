//! Reads a run of tokens from left to right.

use crate::{
    Dialect, Span, TableName,
    text::{Kind, Tokens, unquote},
};

/// PostgreSQL cuts every name to this many bytes.
pub(super) const LONGEST_NAME: usize = 63;

/// The tokens that are still to be read. A phrase is words in lower case, with one space between them.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t> {
    pub tokens: &'t Tokens<'t>,
    pub at: usize,
    pub end: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(tokens: &'t Tokens<'t>) -> Self {
        let statement = tokens.statement();
        Self { tokens, at: statement.start, end: statement.end }
    }

    pub fn is_empty(self) -> bool {
        self.at >= self.end
    }

    pub fn text(self) -> &'t str {
        self.tokens.slice(self.at..self.end)
    }

    pub fn span(self) -> Span {
        self.tokens.span(self.at..self.end)
    }

    pub fn word(self) -> &'t str {
        if self.is_empty() { "" } else { self.tokens.word(self.at) }
    }

    /// The tokens from here to where `later` starts.
    pub fn until(self, later: Self) -> Self {
        Self { end: later.at, ..self }
    }

    /// The tokens before the first of these phrases, or all of them.
    pub fn before(self, phrases: &[&str]) -> Self {
        self.positions().find(|rest| rest.is_any(phrases)).map_or(self, |rest| self.until(rest))
    }

    /// Passes over a token, or over the bracket that it opens.
    pub fn skip(&mut self) {
        self.at = self.tokens.after(self.at).min(self.end);
    }

    #[inline]
    pub fn eat(&mut self, phrase: &str) -> bool {
        self.eat_any(&[phrase])
    }

    /// The first letter settles nearly every test, and most of a review's time goes to these tests.
    #[inline]
    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        let start = self.tokens.get(self.at).start as usize;
        let initial = self.tokens.text.as_bytes().get(start).map(u8::to_ascii_lowercase);
        phrases.iter().any(|phrase| phrase.as_bytes().first() == initial.as_ref() && self.eat_words(phrase))
    }

    fn eat_words(&mut self, mut phrase: &str) -> bool {
        let mut rest = *self;
        while let Some((word, after)) = phrase.split_at_checked(rest.word().len())
            && !word.is_empty()
            && word.eq_ignore_ascii_case(rest.word())
        {
            rest.at += 1;
            if after.is_empty() {
                *self = rest;
                return true;
            }
            let Some(after) = after.strip_prefix(' ') else { break };
            phrase = after;
        }
        false
    }

    #[inline]
    pub fn is(mut self, phrase: &str) -> bool {
        self.eat(phrase)
    }

    #[inline]
    pub fn is_any(mut self, phrases: &[&str]) -> bool {
        self.eat_any(phrases)
    }

    /// The rest from each token on that no bracket holds.
    pub fn positions(self) -> impl Iterator<Item = Self> {
        self.tokens.level(self.at..self.end).map(move |at| Self { at, ..self })
    }

    /// The rest from each token on, within brackets too.
    pub fn all_positions(self) -> impl Iterator<Item = Self> {
        (self.at..self.end).map(move |at| Self { at, ..self })
    }

    /// What follows a phrase that no bracket holds.
    pub fn after(self, phrase: &str) -> Option<Self> {
        self.positions().find_map(|mut rest| rest.eat(phrase).then_some(rest))
    }

    pub fn has(self, phrase: &str) -> bool {
        self.after(phrase).is_some()
    }

    /// The value of an option such as `ENGINE = InnoDB`, in lower case.
    pub fn option(self, name: &str) -> Option<String> {
        let mut value = self.after(name)?;
        value.eat_any(&["=", "to"]);
        Some(unquote(value.word()).to_lowercase())
    }

    /// Reads the bracket that opens here, and gives what it holds.
    pub fn bracket(&mut self) -> Option<Self> {
        if !self.is("(") {
            return None;
        }
        let inside = self.tokens.inside(self.at);
        self.skip();
        Some(Self { at: inside.start, end: inside.end, ..*self })
    }

    /// The parts between its own commas.
    pub fn list(self) -> Vec<Self> {
        let runs = self.tokens.split(self.at..self.end).into_iter().filter(|run| !run.is_empty());
        runs.map(|run| Self { at: run.start, end: run.end, ..self }).collect()
    }

    /// Reads a name, and gives it as the engine stores it.
    pub fn name(&mut self) -> String {
        let mut name = unquote(self.word()).into_owned();
        if self.tokens.dialect == Dialect::Postgres {
            if self.tokens.kind(self.at) != Kind::Quoted {
                name.make_ascii_lowercase();
            }
            name.truncate(name.floor_char_boundary(LONGEST_NAME));
        }
        self.skip();
        name
    }

    /// Reads a dotted name, with the `ONLY` and `*` that may stand around a table's.
    pub fn table(&mut self) -> TableName {
        if self.tokens.dialect == Dialect::Postgres
            && self.eat("only")
            && let Some(mut inside) = self.bracket()
        {
            return inside.table();
        }
        let mut table = TableName { schema: None, name: self.name() };
        while self.eat(".") {
            table = TableName { schema: Some(table.name), name: self.name() };
        }
        self.eat("*");
        table
    }

    /// The name that each part of a list starts with.
    pub fn tables(self) -> Vec<TableName> {
        self.list().into_iter().map(|mut part| part.table()).collect()
    }
}
