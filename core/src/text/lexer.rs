//! Splits text exactly where SQLite or MySQL would. sqlparser's own tokenizer serves many engines, and differs from
//! these two on comments, numbers and variables.

use super::tokens::{Comment, Kind, Token};
use crate::{Dialect, Finding, Rule, Span, finding::Stop, syntax::Syntax};

const OPERATORS: &[&str] = &["<=>", "->>", "<=", ">=", "<>", "!=", "==", "<<", ">>", "||", "&&", "->", ":=", "::"];

pub(crate) fn scan(text: &str, syntax: Syntax) -> Result<(Vec<Token>, Vec<Comment>), Stop> {
    let mut lexer = Lexer {
        text: text.as_bytes(),
        at: 0,
        is_mysql: syntax.dialect == Dialect::Mysql,
        syntax,
        comments: Vec::new(),
    };
    let mut tokens: Vec<Token> = Vec::with_capacity(text.len() / 4 + 4);
    while lexer.at < text.len() {
        let start = lexer.at;
        let adjoining = tokens.last().filter(|token| token.end as usize == start).map(|token| token.kind);
        match lexer.token(adjoining) {
            Ok(Some(kind)) => tokens.push(Token::new(kind, start, lexer.at)),
            Ok(None) => {}
            Err(cause) => {
                let span = Span::new(start, text.ceil_char_boundary(lexer.at.max(start + 1)));
                return Err(Finding::new(Rule::SyntaxError, cause, Some(span)).into());
            }
        }
    }
    Ok((tokens, lexer.comments))
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    is_mysql: bool,
    syntax: Syntax,
    comments: Vec<Comment>,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl Lexer<'_> {
    /// The text holds no NUL, so that stands for its end.
    fn peek(&self, ahead: usize) -> u8 {
        self.text.get(self.at + ahead).copied().unwrap_or(0)
    }

    fn rest(&self) -> &[u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn skip(&mut self, holds: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|byte| holds(**byte)).count();
    }

    fn take(&mut self, length: usize, kind: Kind) -> Kind {
        self.at += length;
        kind
    }

    /// The next token's kind, or nothing for space and comments. `adjoining` is the token that ends where it starts.
    fn token(&mut self, adjoining: Option<Kind>) -> Result<Option<Kind>, &'static str> {
        let is_mysql = self.is_mysql;
        Ok(Some(match (self.peek(0), self.peek(1)) {
            (b' ' | b'\t'..=b'\r', _) => {
                self.at += 1;
                return Ok(None);
            }
            (0xef, 0xbb) if !is_mysql && self.peek(2) == 0xbf => {
                self.at += 3;
                return Ok(None);
            }
            (b'#', _) if is_mysql => return Ok(self.line_comment()),
            (b'-', b'-') if !is_mysql || self.peek(2) <= b' ' || self.peek(2) == 0x7f => return Ok(self.line_comment()),
            (b'/', b'*') if self.peek(2) != 0 => return self.block_comment().map(|()| None),
            (b'\'', _) => self.quoted(b'\'', Kind::Text)?,
            (b'"', _) => {
                self.quoted(b'"', if self.syntax.double_quotes_hold_text { Kind::Text } else { Kind::Quoted })?
            }
            (b'`', _) => self.quoted(b'`', Kind::Quoted)?,
            (b'[', _) if !is_mysql => {
                self.skip(|byte| byte != b']');
                if self.peek(0) == b']' { self.take(1, Kind::Quoted) } else { return Err("unterminated quoted name") }
            }
            // After `name.`, MySQL reads even digits as a name.
            (first, _) if is_mysql && adjoining == Some(Kind::Dot) && is_name_byte(first) => {
                self.skip(is_name_byte);
                Kind::Name
            }
            (b'x' | b'X', b'\'') => self.prefixed()?,
            (b'b' | b'B' | b'n' | b'N', b'\'') if is_mysql => self.prefixed()?,
            (b'.', b'0'..=b'9') if !(is_mysql && matches!(adjoining, Some(Kind::Name | Kind::Quoted))) => {
                self.number()?
            }
            (b'0'..=b'9', _) => self.number()?,
            (b'?', _) => {
                self.at += 1;
                self.skip(|byte| !is_mysql && byte.is_ascii_digit());
                Kind::Param
            }
            (b':', b':') => self.take(2, Kind::Operator),
            (b':' | b'@' | b'$', second) if !is_mysql => {
                self.at += 1;
                self.skip(is_name_byte);
                // SQLite reads on through `(…)` and `::`, quotes and all.
                if !is_name_byte(second) || matches!(self.peek(0), b'(' | b':') {
                    return Err("a parameter's name has only letters, digits and `_`");
                }
                Kind::Param
            }
            (b'@', second) => {
                self.at += if second == b'@' { 2 } else { 1 };
                match self.peek(0) {
                    quote @ (b'\'' | b'"') => drop(self.quoted(quote, Kind::Text)?),
                    b'`' => drop(self.quoted(b'`', Kind::Quoted)?),
                    _ => self.skip(|byte| is_name_byte(byte) || byte == b'.'),
                }
                Kind::Variable
            }
            // MySQL 9 reads `$tag$ … $tag$` as a string, and MariaDB as names.
            (b'$', _) if self.starts_dollar_quote() => {
                return Err("dollar quotes are PostgreSQL's: put text in single quotes, and a name in backticks");
            }
            (first, _) if is_name_byte(first) => self.word(),
            (b'(', _) => self.take(1, Kind::Open),
            (b')', _) => self.take(1, Kind::Close),
            // ODBC's escapes, such as `{d '2030-01-31'}`.
            (b'{', _) if is_mysql => self.take(1, Kind::Open),
            (b'}', _) if is_mysql => self.take(1, Kind::Close),
            (b',', _) => self.take(1, Kind::Comma),
            (b'.', _) => self.take(1, Kind::Dot),
            (b';', _) => self.take(1, Kind::Semicolon),
            _ => {
                let long = OPERATORS.iter().find(|operator| self.rest().starts_with(operator.as_bytes()));
                self.take(long.map_or(1, |operator| operator.len()), Kind::Operator)
            }
        }))
    }

    fn starts_dollar_quote(&self) -> bool {
        self.rest().iter().skip(1).take_while(|byte| is_name_byte(**byte)).any(|byte| *byte == b'$')
    }

    fn line_comment(&mut self) -> Option<Kind> {
        self.skip(|byte| byte != b'\n');
        None
    }

    /// Comments do not nest. In SQLite the end of the text closes one.
    fn block_comment(&mut self) -> Result<(), &'static str> {
        let start = self.at;
        self.at += 2;
        let is_executable = self.peek(0) == b'!' || self.rest().starts_with(b"M!");
        let is_read = is_executable || self.peek(0) == b'+';
        let end = self.rest().windows(2).position(|pair| pair == b"*/");
        self.at = end.map_or(self.text.len(), |end| self.at + end + 2);
        if self.is_mysql && is_read {
            self.comments.push(Comment { span: Span::new(start, self.at), is_executable });
        }
        if self.is_mysql && end.is_none() { Err("unterminated comment") } else { Ok(()) }
    }

    fn quoted(&mut self, quote: u8, kind: Kind) -> Result<Kind, &'static str> {
        let escapes = self.syntax.backslash_escapes && kind == Kind::Text;
        self.at += 1;
        loop {
            self.skip(|byte| byte != quote && !(escapes && byte == b'\\'));
            match (self.peek(0), self.peek(1)) {
                (0, _) | (b'\\', 0) => {
                    self.at = self.text.len();
                    return Err(if kind == Kind::Text {
                        "unterminated quoted string"
                    } else {
                        "unterminated quoted name"
                    });
                }
                (first, second) if first == quote && second != quote => return Ok(self.take(1, kind)),
                _ => self.at += 2,
            }
        }
    }

    /// `N'…'`, or `x'…'` and `b'…'`, which end at the first quote.
    fn prefixed(&mut self) -> Result<Kind, &'static str> {
        let is_national = self.peek(0).eq_ignore_ascii_case(&b'n');
        self.at += 1;
        if is_national {
            return self.quoted(b'\'', Kind::Text);
        }
        self.at += 1;
        self.skip(|byte| byte.is_ascii_hexdigit());
        if self.peek(0) == b'\'' { Ok(self.take(1, Kind::Text)) } else { Err("a binary string holds only digits") }
    }

    fn word(&mut self) -> Kind {
        self.skip(is_name_byte);
        // MySQL takes even a keyword for a name if a dot and another name follow at once.
        if self.is_mysql && self.peek(0) == b'.' && is_name_byte(self.peek(1)) { Kind::Name } else { Kind::Word }
    }

    fn number(&mut self) -> Result<Kind, &'static str> {
        let is_mysql = self.is_mysql;
        let is_digit = |byte: u8| byte.is_ascii_digit() || !is_mysql && byte == b'_';
        let mut is_whole = true;
        match (self.peek(0), self.peek(1)) {
            (b'0', b'x' | b'X') | (b'0', b'b') if self.peek(2).is_ascii_hexdigit() => {
                let is_binary = self.peek(1) == b'b';
                self.at += 2;
                self.skip(|byte| if is_binary { matches!(byte, b'0' | b'1') } else { byte.is_ascii_hexdigit() });
            }
            _ => {
                self.skip(is_digit);
                if self.peek(0) == b'.' {
                    (self.at, is_whole) = (self.at + 1, false);
                    self.skip(is_digit);
                }
                let sign = usize::from(matches!(self.peek(1), b'+' | b'-'));
                if self.peek(0).eq_ignore_ascii_case(&b'e') && self.peek(1 + sign).is_ascii_digit() {
                    (self.at, is_whole) = (self.at + 1 + sign, false);
                    self.skip(is_digit);
                } else if !is_whole && self.peek(0).eq_ignore_ascii_case(&b'e') {
                    // Some versions of MySQL skip `1.e` as if it were not there.
                    return Err("a number's exponent has no digits");
                }
            }
        }
        match is_name_byte(self.peek(0)) {
            true if !is_mysql => Err("a name cannot start with a digit"),
            true if is_whole => {
                self.skip(is_name_byte);
                Ok(Kind::Name)
            }
            _ => Ok(Kind::Number),
        }
    }
}
