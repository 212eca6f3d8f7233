//! Feeds our tokens to sqlparser, in the plain form that it parses.
//!
//! Valid text that it would reject is respelled, or left out where it can hold no name, call or query. Only the
//! keywords of these two engines go in as keywords, so that other dialects' words stay names.

use rustc_hash::FxHashSet;
use sqlparser::{
    ast::Query,
    dialect::{MySqlDialect, SQLiteDialect},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Span, Token, TokenWithSpan, Word},
};

use super::{keywords::is_reserved, respell::ends_value, unquote};
use crate::{
    Dialect, Finding, Rule,
    finding::Stop,
    rules::Report,
    sql::{
        MAX_DEPTH,
        tokens::{Kind, Run, Tokens},
        walk::deeper,
    },
};

/// SQLite's words that can be names, and that a string can also follow as a value.
const BEFORE_STRING: &[&str] =
    &["glob", "match", "regexp", "escape", "in", "all", "offset", "returning", "set", "range", "rows", "groups"];

pub(super) struct Feed<'f, 'r> {
    pub tokens: &'f Tokens<'f>,
    pub report: &'f mut Report<'r>,
    fed: Vec<TokenWithSpan>,
    /// The source token that fed tokens are placed at.
    at: usize,
    /// How many CASE expressions are open.
    pub cases: usize,
    /// The opening brackets that hold tables, and no query or value.
    pub table_brackets: FxHashSet<usize>,
}

pub(super) fn keyword_token(keyword: Keyword) -> Token {
    Token::Word(Word { value: String::new(), quote_style: None, keyword })
}

impl<'f, 'r> Feed<'f, 'r> {
    pub fn new(tokens: &'f Tokens<'f>, report: &'f mut Report<'r>) -> Self {
        let fed = Vec::with_capacity(tokens.list.len() + 4);
        Self { tokens, report, fed, at: 0, cases: 0, table_brackets: FxHashSet::default() }
    }

    /// A column in sqlparser's terms is a byte offset plus one in ours.
    pub fn push(&mut self, token: Token) {
        let location = Location { line: 1, column: u64::from(self.tokens.get(self.at).start) + 1 };
        self.fed.push(TokenWithSpan { token, span: Span { start: location, end: location } });
    }

    pub fn keyword(&mut self, keyword: Keyword) {
        self.push(keyword_token(keyword));
    }

    /// A value that the rules know nothing about.
    pub fn opaque_value(&mut self) {
        self.push(Token::Placeholder(String::new()));
    }

    /// A run that must not be empty.
    pub fn required(&mut self, run: Run) -> Result<(), Stop> {
        if run.is_empty() { Err(self.tokens.unexpected(run.start)) } else { self.run(run) }
    }

    /// A required run that lies a level deeper.
    pub fn arguments(&mut self, run: Run) -> Result<(), Stop> {
        deeper(|| self.required(run))
    }

    pub fn list(&mut self, runs: impl IntoIterator<Item = Run>, separator: &Token) -> Result<(), Stop> {
        for (position, run) in runs.into_iter().enumerate() {
            (position > 0).then(|| self.push(separator.clone()));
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

    pub fn run(&mut self, run: Run) -> Result<(), Stop> {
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
    pub fn token(&mut self, at: usize, end: usize) -> Result<usize, Stop> {
        let (tokens, is_mysql) = (self.tokens, self.tokens.dialect == Dialect::Mysql);
        let (kind, word) = (tokens.kind(at), tokens.word(at));
        self.at = at;
        let name = |value: String, keyword, quote_style| Token::Word(Word { value, quote_style, keyword });
        let is_beside_dot = || tokens.kind(at + 1) == Kind::Dot || tokens.kind(at.wrapping_sub(1)) == Kind::Dot;
        let is_alias = || ends_value(tokens, at.wrapping_sub(1)) && !tokens.follows(at, BEFORE_STRING);
        let token = match kind {
            Kind::Word | Kind::Reserved if tokens.kind(at + 1) != Kind::Dot => {
                {
                    let keyword = self.role(at);
                    // A reserved word goes in without its text, so that the lowering can tell if it was taken for a name.
                    name(if is_reserved(keyword, is_mysql) { String::new() } else { word.to_owned() }, keyword, None)
                }
            }
            Kind::Word | Kind::Reserved | Kind::Name => name(word.to_owned(), Keyword::NoKeyword, None),
            Kind::Quoted => name(unquote(word).into_owned(), Keyword::NoKeyword, Some('`')),
            // SQLite takes a string for a name wherever only a name fits.
            Kind::Text if !is_mysql && (is_beside_dot() || is_alias()) || tokens.follows(at, &["as"]) => {
                name(unquote(word).into_owned(), Keyword::NoKeyword, Some('`'))
            }
            // MySQL joins strings that stand side by side.
            Kind::Text if is_mysql && at + 1 < end && tokens.kind(at + 1) == Kind::Text => {
                self.opaque_value();
                return Ok((at..end).find(|at| tokens.kind(*at) != Kind::Text).unwrap_or(end));
            }
            Kind::Text if word.starts_with(['\'', '"']) => Token::SingleQuotedString(unquote(word).into_owned()),
            Kind::Number => Token::Number(word.to_owned(), false),
            Kind::Text | Kind::Param | Kind::Variable => Token::Placeholder(String::new()),
            Kind::Open => return self.open_bracket(at),
            Kind::Close => Token::RParen,
            Kind::Comma => Token::Comma,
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
                ("+" | "~", _) => Token::Plus,
                ("-", _) => Token::Minus,
                ("*", _) => Token::Mul,
                ("/", _) => Token::Div,
                ("||", true) if tokens.syntax.pipes_mean_or => name(String::new(), Keyword::OR, None),
                ("&&", true) => name(String::new(), Keyword::AND, None),
                ("!", true) => name(String::new(), Keyword::NOT, None),
                ("%" | "&" | "|" | "||" | "<<" | ">>" | "->" | "->>", _) | ("^", true) => Token::Mod,
                (":=", true) => {
                    self.report.fact(Rule::SessionControl, ":=", Some(tokens.span(at.saturating_sub(1)..at + 1)));
                    Token::Mod
                }
                _ => return Err(tokens.unexpected(at)),
            },
        };
        self.push(token);
        Ok(at + 1)
    }

    /// Parses all that was fed as one query.
    pub fn parse(self) -> Result<Box<Query>, Stop> {
        let dialect: &dyn sqlparser::dialect::Dialect =
            if self.tokens.dialect == Dialect::Mysql { &MySqlDialect {} } else { &SQLiteDialect {} };
        let mut parser = Parser::new(dialect).with_recursion_limit(2 * MAX_DEPTH).with_tokens_with_locations(self.fed);
        let at_column = |column: Option<u64>| {
            let offset = column.and_then(|column| usize::try_from(column).ok()?.checked_sub(1));
            self.tokens.unexpected(self.tokens.at_offset(offset.unwrap_or(usize::MAX)))
        };
        match parser.parse_query() {
            Ok(query) if parser.peek_token_ref().token == Token::EOF => Ok(query),
            Ok(_) => Err(at_column(Some(parser.peek_token_ref().span.start.column))),
            Err(ParserError::RecursionLimitExceeded) => {
                Err(Finding::new(Rule::NestedTooDeeply, &MAX_DEPTH.to_string(), None).into())
            }
            Err(error) => {
                Err(at_column(error.to_string().rsplit_once(", Column: ").and_then(|(_, column)| column.parse().ok())))
            }
        }
    }
}
