//! The characters of mongosh syntax and JSON: space, comments, names, strings and regular expressions.

use bson::{Bson, Regex};

use super::lexer::regex_length;
use crate::{Finding, Inputs, Rule, Span, finding::Stop};

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    pub depth: usize,
    pub inputs: Inputs<'a>,
    pub has_params: bool,
    /// Where `ObjectId()` stands. It is read as `Undefined`.
    pub fresh_ids: Vec<Option<Span>>,
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, inputs: Inputs<'a>) -> Self {
        Self { text, at: 0, depth: 0, inputs, has_params: false, fresh_ids: Vec::new() }
    }

    pub fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The text holds no NUL, so that stands for its end.
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    /// Skips space and comments, and gives the next byte.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte(0) {
                b' ' | b'\t'..=b'\r' => self.at += 1,
                b'/' | 0x80.. if self.skip_comment_or_wide_space() => {}
                byte => return byte,
            }
        }
    }

    fn skip_comment_or_wide_space(&mut self) -> bool {
        let rest = self.rest();
        let length = if rest.starts_with("//") {
            rest.find(['\n', '\r', '\u{2028}', '\u{2029}']).or(Some(rest.len()))
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").map(|end| end + 4)
        } else {
            rest.chars().next().filter(|c| c.is_whitespace() || *c == '\u{feff}').map(char::len_utf8)
        };
        self.at += length.unwrap_or(0);
        length.is_some()
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == byte;
        self.at += usize::from(is_next);
        is_next
    }

    pub fn expect(&mut self, byte: u8) -> Result<(), Stop> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(byte)))) }
    }

    /// A name, or nothing.
    pub fn name(&mut self) -> &'a str {
        self.peek();
        let rest = self.rest();
        let name = rest.get(..rest.find(|c| !is_name_char(c)).unwrap_or(rest.len())).unwrap_or_default();
        self.at += name.len();
        name
    }

    /// From `start` to here, or the character at `start`.
    pub fn span_from(&self, start: usize) -> Option<Span> {
        let end = self.text.ceil_char_boundary(self.at.max(start + 1));
        Some(Span::new(start.min(end), end))
    }

    pub fn error(&self, start: usize, message: &str) -> Stop {
        Finding::new(Rule::SyntaxError, message, self.span_from(start)).into()
    }

    pub fn expected(&self, what: &str) -> Stop {
        match self.rest().chars().next() {
            None => self.error(
                self.text.floor_char_boundary(self.text.trim_end().len().saturating_sub(1)),
                &format!("expected {what}, but the text ends"),
            ),
            Some(_) if self.rest().starts_with("/*") => self.error(self.at, "unterminated comment"),
            Some(found) => self.error(self.at, &format!("expected {what}, found `{found}`")),
        }
    }

    /// Something that only a JavaScript engine could evaluate.
    pub fn code(&self, start: usize, what: &str) -> Stop {
        Finding::new(Rule::ShellCode, what, self.span_from(start)).into()
    }

    /// A string in any of the three quotes, from its opening quote.
    pub fn string(&mut self) -> Result<String, Stop> {
        let (start, quote) = (self.at, self.byte(0));
        self.at += 1;
        let mut value = String::new();
        loop {
            let rest = self.rest();
            let is_special =
                |byte: u8| byte == quote || byte == b'\\' || byte == if quote == b'`' { b'$' } else { b'\n' };
            let plain = rest.get(..rest.bytes().position(is_special).unwrap_or(rest.len())).unwrap_or_default();
            self.at += plain.len();
            if value.is_empty() && self.byte(0) == quote {
                self.at += 1;
                return Ok(plain.to_owned());
            }
            value += plain;
            match self.byte(0) {
                b'\\' => value.extend(self.escape()?),
                b'$' if self.byte(1) == b'{' => return Err(self.code(self.at, "${…}")),
                b'$' => (_, self.at) = (value.push('$'), self.at + 1),
                0 | b'\n' => return Err(self.error(start, "unterminated string")),
                _ => {
                    self.at += 1;
                    return Ok(value);
                }
            }
        }
    }

    fn escape(&mut self) -> Result<Option<char>, Stop> {
        let start = self.at;
        self.at += 1;
        let letter = self.rest().chars().next().ok_or_else(|| self.error(start, "unterminated string"))?;
        self.at += letter.len_utf8();
        let code = match letter {
            'n' => Some(0x0a),
            't' => Some(0x09),
            'r' => Some(0x0d),
            'b' => Some(0x08),
            'f' => Some(0x0c),
            'v' => Some(0x0b),
            '0' if !self.byte(0).is_ascii_digit() => Some(0),
            '0'..='9' => None,
            '\r' | '\n' => {
                self.at += usize::from(letter == '\r' && self.byte(0) == b'\n');
                return Ok(None);
            }
            'x' => self.hex(2),
            'u' if self.byte(0) == b'{' => {
                self.at += 1;
                let code =
                    self.rest().bytes().take(7).position(|byte| byte == b'}').and_then(|digits| self.hex(digits));
                self.at += usize::from(code.is_some());
                code
            }
            'u' => match self.hex(4) {
                Some(high @ 0xd800..0xdc00) if self.rest().starts_with("\\u") => {
                    self.at += 2;
                    self.hex(4)
                        .filter(|low| (0xdc00..0xe000).contains(low))
                        .map(|low| 0x10000 + ((high - 0xd800) << 10) + low - 0xdc00)
                }
                code => code,
            },
            other => Some(other.into()),
        };
        code.and_then(char::from_u32).map(Some).ok_or_else(|| self.error(start, "this escape is no character"))
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        let text = self.rest().get(..digits).filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        self.at += digits;
        u32::from_str_radix(text, 16).ok()
    }

    /// A regular expression, from its opening slash.
    pub fn regex(&mut self) -> Result<Bson, Stop> {
        let start = self.at;
        if self.byte(1) == b'*' {
            return Err(self.error(start, "unterminated comment"));
        }
        self.at += regex_length(self.rest()).ok_or_else(|| self.error(start, "unterminated regular expression"))?;
        let pattern = self.text.get(start + 1..self.at - 1).unwrap_or_default();
        let flags = if self.byte(0).is_ascii_alphabetic() { self.name() } else { "" };
        regex(pattern, flags)
            .ok_or_else(|| self.error(start, "a regular expression's flags are `i`, `m`, `s`, `u` and `x`"))
    }
}

/// The flag `g` means nothing to a match.
pub(super) fn regex(pattern: &str, flags: &str) -> Option<Bson> {
    let options: String = "imsux".chars().filter(|flag| flags.contains(*flag)).collect();
    let regex = Regex { pattern: pattern.try_into().ok()?, options: options.try_into().ok()? };
    flags.chars().all(|flag| "gimsux".contains(flag)).then_some(Bson::RegularExpression(regex))
}
