//! A statement's tokens, in one form for all SQL dialects.

use std::{borrow::Cow, ops::Range};

use crate::{Dialect, Finding, Rule, Span, finding::Stop, syntax::Syntax};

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

/// A run of tokens, by index.
pub(crate) type Run = Range<usize>;

pub(crate) struct Tokens<'a> {
    pub dialect: Dialect,
    pub syntax: Syntax,
    pub text: &'a str,
    /// The text as the engine can read it, at the same offsets: a driver's placeholders are the engine's own.
    pub masked: Cow<'a, str>,
    pub list: Vec<Token>,
    /// Each parameter's name, if it has one.
    pub parameters: Vec<Option<String>>,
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

    /// The span of a run, unless the parser gave no place for it.
    pub fn place(&self, run: &Run) -> Option<Span> {
        (!run.is_empty()).then(|| self.span(run.clone()))
    }

    /// Whether a locking clause starts here.
    #[inline]
    pub fn starts_lock(&self, at: usize) -> bool {
        self.is(at, "for") && self.is_any(at + 1, &["update", "share", "no", "key"])
            || self.are(at, &["lock", "in", "share"])
    }

    /// Whether this is the FROM of a clause, and not that of `a IS DISTINCT FROM b`.
    #[inline]
    pub fn starts_from(&self, at: usize) -> bool {
        self.is(at, "from") && !(self.follows(at, &["distinct"]) && self.follows(at - 1, &["is", "not"]))
    }

    /// The token's value, if it is a whole number in plain digits.
    pub fn digits(&self, at: usize) -> Option<u64> {
        let word = self.word(at);
        (self.kind(at) == Kind::Number && word.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| word.parse().unwrap_or(u64::MAX))
    }

    /// The run with any brackets that hold just it.
    pub fn with_brackets(&self, mut run: Run) -> Run {
        while !run.is_empty()
            && self.kind(run.start.wrapping_sub(1)) == Kind::Open
            && self.after(run.start - 1) == run.end + 1
        {
            run = run.start - 1..run.end + 1;
        }
        run
    }

    /// The tokens before `at`, nearest first. A pair of brackets counts as its closing one alone.
    pub fn before(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(at.checked_sub(1), |at| {
            let token = self.get(*at);
            if token.kind == Kind::Close { token.link as usize } else { *at }.checked_sub(1)
        })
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
