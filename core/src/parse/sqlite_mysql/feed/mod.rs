//! Feeds our tokens to sqlparser, in the plain form that it parses.
//!
//! Valid text that it would reject is respelled so that the lowering gets its meaning back: an operator keeps its name,
//! and words that are no expression go in as one value. Only hints and modifiers, which change no value, are left out.
//! Only the keywords of these two engines go in as keywords, so that other dialects' words stay names.

mod calls;
mod keywords;
mod respell;
pub(super) mod tables;

use rustc_hash::FxHashSet;
use sqlparser::{
    keywords::Keyword,
    tokenizer::{Location, Span, Token, TokenWithSpan, Word},
};

use self::{keywords::is_reserved, respell::ends_value};
use super::grammar::PREFIX_OPERATOR;
use crate::{
    Dialect, Rule,
    finding::Stop,
    parse::{Statement, builder::Builder},
    text::{Kind, Run, Tokens, deeper, unquote},
};

/// SQLite's words that can be names, and that a string can also follow as a value.
const BEFORE_STRING: &[&str] =
    &["glob", "match", "regexp", "escape", "in", "all", "offset", "returning", "set", "range", "rows", "groups"];

pub(super) struct Feed<'f, 'a> {
    tokens: &'a Tokens<'a>,
    build: Builder<'a>,
    statement: &'f mut Statement<'a>,
    fed: Vec<TokenWithSpan>,
    /// The first token to feed.
    start: usize,
    /// The source token that fed tokens are placed at.
    at: usize,
    /// How many CASE expressions are open.
    cases: usize,
    /// The opening brackets that hold tables, and no query or value.
    table_brackets: FxHashSet<usize>,
}

fn keyword_token(keyword: Keyword) -> Token {
    Token::Word(Word { value: String::new(), quote_style: None, keyword })
}

/// The source tokens behind a place that sqlparser reports. Its columns count our tokens, from 1.
pub(super) fn run_of(span: Span) -> Run {
    (span.start.column as usize).saturating_sub(1)..span.end.column as usize
}

impl<'f, 'a> Feed<'f, 'a> {
    pub fn new(build: Builder<'a>, statement: &'f mut Statement<'a>, start: usize) -> Self {
        let (fed, table_brackets) = Default::default();
        Self { tokens: build.tokens, build, statement, fed, start, at: start, cases: 0, table_brackets }
    }

    /// What was fed, and the source token after it.
    pub fn finish(self) -> (Vec<TokenWithSpan>, usize) {
        (self.fed, self.at + 1)
    }

    fn push(&mut self, token: Token) {
        self.push_for(self.at..self.at + 1, token);
    }

    fn push_for(&mut self, run: Run, token: Token) {
        let [start, end] = [run.start + 1, run.end].map(|column| Location { line: 1, column: column as u64 });
        self.fed.push(TokenWithSpan { token, span: Span { start, end } });
    }

    fn keyword(&mut self, keyword: Keyword) {
        self.push(keyword_token(keyword));
    }

    /// Feeds words that hold no name and no query as one value, and gives the index after them.
    fn words(&mut self, run: Run) -> usize {
        self.push_for(run.clone(), Token::Placeholder(String::new()));
        run.end
    }

    /// Feeds an operator that sqlparser lacks or binds otherwise, by its name in lower case.
    fn operator(&mut self, name: &str) {
        self.push(Token::CustomBinaryOperator(name.to_ascii_lowercase()));
    }

    /// Whether a value, or a name, ends just before this token.
    fn follows_value(&self, at: usize) -> bool {
        at > self.start && ends_value(self.tokens, at - 1)
    }

    /// A run that must not be empty.
    pub fn required(&mut self, run: Run) -> Result<(), Stop> {
        if run.is_empty() { Err(self.tokens.unexpected(run.start)) } else { self.run(run) }
    }

    /// A required run that lies a level deeper.
    fn arguments(&mut self, run: Run) -> Result<(), Stop> {
        deeper(|| self.required(run))
    }

    fn list(&mut self, runs: impl IntoIterator<Item = Run>, separator: &Token) -> Result<(), Stop> {
        for (position, run) in runs.into_iter().enumerate() {
            if position > 0 {
                self.push(separator.clone());
            }
            self.arguments(run)?;
        }
        Ok(())
    }

    pub fn bracketed(&mut self, run: Run) -> Result<(), Stop> {
        self.push(Token::LParen);
        self.required(run.clone())?;
        self.at = run.end;
        self.push(Token::RParen);
        Ok(())
    }

    fn run(&mut self, run: Run) -> Result<(), Stop> {
        self.fed.reserve(run.len().min(256));
        let mut at = run.start;
        while at < run.end {
            self.at = at;
            let respelled = if self.tokens.get(at).is_word() { self.respell(at, run.end)? } else { None };
            at = match respelled {
                Some(next) => next,
                None => self.token(at, run.end)?,
            };
        }
        Ok(())
    }

    /// Feeds the token as it is, and gives the index of the next.
    fn token(&mut self, at: usize, end: usize) -> Result<usize, Stop> {
        let (tokens, is_mysql) = (self.tokens, self.tokens.dialect == Dialect::Mysql);
        let (kind, word) = (tokens.kind(at), tokens.word(at));
        self.at = at;
        let name = |value: String, keyword, quote_style| Token::Word(Word { value, quote_style, keyword });
        let is_beside_dot = || tokens.kind(at + 1) == Kind::Dot || tokens.kind(at.wrapping_sub(1)) == Kind::Dot;
        let is_alias = || self.follows_value(at) && !tokens.follows(at, BEFORE_STRING);
        let token = match kind {
            Kind::Word | Kind::Reserved if tokens.kind(at + 1) != Kind::Dot && !tokens.follows(at, &["collate"]) => {
                let keyword = self.role(at);
                // A reserved word goes in without its text, so that the lowering can tell if it was taken for a name.
                name(if is_reserved(keyword, is_mysql) { String::new() } else { word.to_owned() }, keyword, None)
            }
            Kind::Word | Kind::Reserved | Kind::Name => name(word.to_owned(), Keyword::NoKeyword, None),
            Kind::Quoted => name(unquote(word).into_owned(), Keyword::NoKeyword, Some('`')),
            // SQLite takes a string for a name wherever only a name fits.
            Kind::Text if !is_mysql && (is_beside_dot() || is_alias()) || tokens.follows(at, &["as", "collate"]) => {
                name(unquote(word).into_owned(), Keyword::NoKeyword, Some('`'))
            }
            // MySQL joins strings that stand side by side.
            Kind::Text if is_mysql && at + 1 < end && tokens.kind(at + 1) == Kind::Text => {
                return Ok(self.words(at..(at..end).find(|at| tokens.kind(*at) != Kind::Text).unwrap_or(end)));
            }
            Kind::Text if word.starts_with(['\'', '"']) => Token::SingleQuotedString(unquote(word).into_owned()),
            Kind::Number => Token::Number(word.to_owned(), false),
            Kind::Text | Kind::Param | Kind::Variable => Token::Placeholder(String::new()),
            Kind::Open => return self.open_bracket(at),
            Kind::Close => Token::RParen,
            Kind::Comma => match self.build.tails.binary_search_by_key(&at, |tail| tail.run.start) {
                Ok(position) => return Ok(self.build.tails.get(position).map_or(end, |tail| tail.run.end)),
                Err(_) => Token::Comma,
            },
            Kind::Dot => Token::Period,
            Kind::Semicolon | Kind::End => return Err(tokens.unexpected(at)),
            Kind::Operator => match (word, is_mysql) {
                ("=", _) | ("==", false) => Token::Eq,
                ("<>" | "!=", _) => Token::Neq,
                ("<", _) => Token::Lt,
                ("<=", _) => Token::LtEq,
                (">", _) => Token::Gt,
                (">=", _) => Token::GtEq,
                ("<=>", true) => Token::Spaceship,
                ("+", _) => Token::Plus,
                ("~", _) | ("!", true) => PREFIX_OPERATOR,
                ("-", _) => Token::Minus,
                ("*", _) => Token::Mul,
                ("/", _) => Token::Div,
                ("||", true) if tokens.syntax.pipes_mean_or => name(String::new(), Keyword::OR, None),
                ("&&", true) => name(String::new(), Keyword::AND, None),
                ("%" | "&" | "|" | "||" | "<<" | ">>" | "->" | "->>", _) | ("^", true) => {
                    Token::CustomBinaryOperator(word.to_owned())
                }
                (":=", true) => {
                    self.statement.fact(Rule::SessionControl, ":=", Some(tokens.span(at.saturating_sub(1)..at + 1)));
                    Token::CustomBinaryOperator(word.to_owned())
                }
                _ => return Err(tokens.unexpected(at)),
            },
        };
        self.push(token);
        Ok(at + 1)
    }
}
