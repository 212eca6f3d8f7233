//! A statement's tokens, in one form for all SQL dialects.

use std::ops::Range;

use crate::{Dialect, Finding, Placeholders, Rule, Span, finding::Stop};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A bare word that may be a keyword.
    Word,
    /// A PostgreSQL keyword that cannot name a function.
    Reserved,
    /// A bare word that is no keyword here.
    Name,
    Quoted,
    Text,
    Number,
    Param,
    /// MySQL's `@name` or `@@name`.
    Variable,
    Open,
    Close,
    Comma,
    Dot,
    Semicolon,
    Operator,
    /// Past the last token.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
    /// The index of a bracket's partner, a parameter's position, or the [`initials`] of a word or operator.
    pub link: u32,
}

impl Token {
    #[inline]
    pub fn new(kind: Kind, start: usize, end: usize) -> Self {
        Self { kind, start: start as u32, end: end as u32, link: 0 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_word(self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Reserved)
    }
}

/// The first four bytes, whatever their case. Comparing these settles nearly every test for a keyword.
#[inline(always)]
pub(super) fn initials(word: &[u8]) -> u32 {
    let bytes = match *word {
        [a, b, c, d, ..] => [a, b, c, d],
        [a, b, c] => [a, b, c, 0],
        [a, b] => [a, b, 0, 0],
        [a] => [a, 0, 0, 0],
        [] => [0; 4],
    };
    u32::from_le_bytes(bytes) | 0x2020_2020
}

/// A MySQL comment that the server reads: an optimizer hint, or code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Comment {
    pub span: Span,
    pub is_executable: bool,
}

/// Everything that decides how a text is split and read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub dialect: Dialect,
    pub placeholders: Placeholders,
    /// `"a"` is a string, as in MySQL without ANSI_QUOTES.
    pub double_quotes_hold_text: bool,
    /// `'it\'s'` is one string, as in MySQL without NO_BACKSLASH_ESCAPES.
    pub backslash_escapes: bool,
    /// `a || b` is `a OR b`, as in MySQL without PIPES_AS_CONCAT.
    pub pipes_mean_or: bool,
    /// `NOT a = b` is `(NOT a) = b`, under HIGH_NOT_PRECEDENCE.
    pub not_binds_tightly: bool,
    /// A mode of MariaDB's that brings a grammar of its own.
    pub foreign_mode: Option<&'static str>,
}

impl Syntax {
    pub fn new(dialect: Dialect, placeholders: Placeholders, sql_mode: &str) -> Self {
        let has = |wanted: &str| sql_mode.split(',').any(|mode| mode.trim().eq_ignore_ascii_case(wanted));
        let is_mysql = dialect == Dialect::Mysql;
        Self {
            dialect,
            placeholders,
            double_quotes_hold_text: is_mysql && !has("ANSI_QUOTES") && !has("ANSI"),
            backslash_escapes: is_mysql && !has("NO_BACKSLASH_ESCAPES"),
            pipes_mean_or: is_mysql && !has("PIPES_AS_CONCAT") && !has("ANSI"),
            not_binds_tightly: has("HIGH_NOT_PRECEDENCE"),
            foreign_mode: ["ORACLE", "MSSQL"].into_iter().find(|mode| has(mode)),
        }
    }
}

/// A run of tokens, by index.
pub(crate) type Run = Range<usize>;

pub(crate) struct Tokens<'a> {
    pub dialect: Dialect,
    pub syntax: Syntax,
    pub text: &'a str,
    pub list: Vec<Token>,
    pub comments: Vec<Comment>,
}

impl<'a> Tokens<'a> {
    #[inline]
    pub fn get(&self, at: usize) -> Token {
        self.list.get(at).copied().unwrap_or(Token::new(Kind::End, self.text.len(), self.text.len()))
    }

    #[inline]
    pub fn kind(&self, at: usize) -> Kind {
        self.list.get(at).map_or(Kind::End, |token| token.kind)
    }

    #[inline]
    pub fn word(&self, at: usize) -> &'a str {
        self.text.get(self.get(at).range()).unwrap_or_default()
    }

    /// Whether the token is this keyword or operator, given in lower case.
    #[inline(always)]
    pub fn is(&self, at: usize, word: &str) -> bool {
        self.list.get(at).is_some_and(|token| token.link == initials(word.as_bytes())) && self.is_exactly(at, word)
    }

    fn is_exactly(&self, at: usize, word: &str) -> bool {
        let token = self.get(at);
        (token.is_word() || token.kind == Kind::Operator) && self.word(at).eq_ignore_ascii_case(word)
    }

    #[inline(always)]
    pub fn is_any(&self, at: usize, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(at, word))
    }

    /// Whether the token before `at` is one of these.
    #[inline(always)]
    pub fn follows(&self, at: usize, words: &[&str]) -> bool {
        self.is_any(at.wrapping_sub(1), words)
    }

    /// Whether these words stand in a row from `at`.
    #[inline]
    pub fn are(&self, at: usize, words: &[&str]) -> bool {
        words.iter().zip(at..).all(|(word, at)| self.is(at, word))
    }

    #[inline]
    pub fn is_name(&self, at: usize) -> bool {
        matches!(self.kind(at), Kind::Word | Kind::Reserved | Kind::Name | Kind::Quoted)
    }

    /// The index after this token, or after the whole bracket that it opens.
    #[inline]
    pub fn after(&self, at: usize) -> usize {
        let token = self.get(at);
        if token.kind == Kind::Open { token.link as usize + 1 } else { at + 1 }
    }

    /// What the bracket that opens at `at` holds.
    pub fn inside(&self, at: usize) -> Run {
        at + 1..self.after(at) - 1
    }

    /// The tokens of a run that no bracket within it holds, up to the bracket that closes around it.
    pub fn level(&self, run: Run) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(run.start), |at| Some(self.after(*at)))
            .take_while(move |at| *at < run.end && !matches!(self.kind(*at), Kind::Close | Kind::End))
    }

    pub fn find(&self, run: Run, words: &[&str]) -> Option<usize> {
        self.level(run).find(|at| self.is_any(*at, words))
    }

    /// Splits a run at its own commas.
    pub fn split(&self, run: Run) -> Vec<Run> {
        let commas = self.level(run.clone()).filter(|at| self.kind(*at) == Kind::Comma);
        let mut start = run.start;
        commas.chain([run.end]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// The token that starts at, or first after, a byte offset.
    pub fn at_offset(&self, offset: usize) -> usize {
        self.list.partition_point(|token| (token.start as usize) < offset)
    }

    /// The dotted name that starts at `at`.
    pub fn dotted(&self, at: usize) -> Run {
        let mut end = at + 1;
        while self.kind(end) == Kind::Dot {
            end += 2;
        }
        at..end
    }

    pub fn span(&self, run: Run) -> Span {
        let start = self.get(run.start).start as usize;
        Span::new(start, if run.is_empty() { start } else { self.get(run.end - 1).end as usize })
    }

    pub fn slice(&self, run: Run) -> &'a str {
        let span = self.span(run);
        self.text.get(span.start..span.end).unwrap_or_default()
    }

    /// The span of the dotted name at a byte offset.
    pub fn name_span(&self, offset: usize) -> Option<Span> {
        (offset < self.text.len()).then(|| self.span(self.dotted(self.at_offset(offset))))
    }

    /// All tokens but the semicolons at either end.
    pub fn statement(&self) -> Run {
        let is_content = |token: &Token| token.kind != Kind::Semicolon;
        let start = self.list.iter().position(is_content).unwrap_or(0);
        start..self.list.iter().rposition(is_content).map_or(0, |last| last + 1)
    }

    /// The bytes to run: the statement with the comments before it. What follows could swallow an added limit.
    pub fn runnable(&self) -> Range<usize> {
        let run = self.statement();
        let blank = self.text.len() - self.text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']).len();
        let Span { start, end } = self.span(run.clone());
        (if run.start == 0 { blank.min(start) } else { start })..end
    }

    /// Up to two leading keywords in capitals, to name a statement by, and where they stand.
    pub fn heading(&self, start: usize) -> (String, Span) {
        let is_modifier = |at: &usize| self.is_any(*at, &["or", "replace"]) && *at > start;
        let second = (start + 1..).find(|at| !is_modifier(at)).unwrap_or(start);
        let has_object = self.is_any(start, &["create", "alter", "drop", "start", "stop", "show", "rename"]);
        let end = if has_object && self.get(second).is_word() { second + 1 } else { start + 1 };
        let words: Vec<_> = (start..end).map(|at| if self.is_name(at) { self.word(at) } else { "…" }).collect();
        (words.join(" ").to_uppercase(), self.span(start..end))
    }

    /// A syntax error at one token. A string's content may be a secret, so it is not quoted.
    pub fn unexpected(&self, at: usize) -> Stop {
        let at = if at >= self.statement().end { self.list.len() } else { at };
        let (message, run) = match self.kind(at) {
            Kind::End => {
                ("the statement ends too soon".to_owned(), self.statement().end.saturating_sub(1)..self.statement().end)
            }
            Kind::Text => ("syntax error at a string".to_owned(), at..at + 1),
            _ => (format!("syntax error at `{}`", self.word(at)), at..at + 1),
        };
        Finding::new(Rule::SyntaxError, &message, Some(self.span(run))).into()
    }

    pub fn pair_brackets(&mut self) -> Result<(), Stop> {
        // Until it is closed, an open bracket links to the one around it.
        const OUTSIDE: u32 = u32::MAX;
        let mut open = OUTSIDE;
        for at in 0..self.list.len() {
            let link = match self.kind(at) {
                Kind::Open => std::mem::replace(&mut open, at as u32),
                Kind::Close => match self.list.get_mut(open as usize) {
                    Some(partner) => std::mem::replace(&mut open, std::mem::replace(&mut partner.link, at as u32)),
                    None => return Err(self.unexpected(at)),
                },
                _ => continue,
            };
            if let Some(token) = self.list.get_mut(at) {
                token.link = link;
            }
        }
        if open == OUTSIDE {
            return Ok(());
        }
        let at = open as usize;
        let message = format!("this `{}` is never closed", self.word(at));
        Err(Finding::new(Rule::SyntaxError, &message, Some(self.span(at..at + 1))).into())
    }
}
