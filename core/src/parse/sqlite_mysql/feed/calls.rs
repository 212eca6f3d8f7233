//! Respells the calls that have keywords among their arguments.

use sqlparser::tokenizer::Token;

use super::{Feed, respell::ends_value};
use crate::{
    Dialect, Finding, Rule,
    finding::Stop,
    parse::sqlite_mysql::grammar::PREFIX_OPERATOR,
    text::{Kind, Run, Tokens, deeper},
};

const TIME_UNITS: &[&str] = &["microsecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"];

/// A unit such as `DAY` or `DAY_HOUR`.
pub(super) fn is_time_unit(tokens: &Tokens<'_>, at: usize) -> bool {
    let last = tokens.word(at).rsplit('_').next().unwrap_or_default();
    tokens.get(at).is_word() && TIME_UNITS.iter().any(|unit| unit.eq_ignore_ascii_case(last))
}

impl Feed<'_, '_> {
    /// Feeds the call of `name`, given in capitals, if it needs respelling, and gives the index after it.
    pub(super) fn call(&mut self, name: &[u8], at: usize) -> Result<Option<usize>, Stop> {
        match name {
            b"CAST" => self.special_call(at, "", &["as", "at"]),
            _ if self.tokens.dialect != Dialect::Mysql => return Ok(None),
            b"AGAINST" if self.follows_value(at) => self.against(at),
            b"CONVERT" => self.special_call(at, "", &["using", ","]),
            b"CHAR" | b"WEIGHT_STRING" => self.special_call(at, "", &["using", "as"]),
            b"JSON_VALUE" => self.special_call(at, "", &["returning", "default", "error", "null"]),
            // sqlparser wants MariaDB's LIMIT before the SEPARATOR.
            b"GROUP_CONCAT"
                if self
                    .tokens
                    .find(self.tokens.inside(at + 1), &["separator"])
                    .is_some_and(|at| self.tokens.is(at + 2, "limit")) =>
            {
                self.special_call(at, "", &["separator"])
            }
            b"JSON_TABLE" => self.special_call(at, "", &[","]),
            b"POSITION" => self.special_call(at, "in", &[]),
            b"EXTRACT" | b"TRIM" | b"SUBSTRING" | b"SUBSTR" | b"MID" => self.special_call(at, "from", &[]),
            b"TIMESTAMPADD" | b"TIMESTAMPDIFF" | b"GET_FORMAT" | b"NEXTVAL" | b"LASTVAL" | b"SETVAL" => {
                self.call_on_words(at)
            }
            b"COLUMN_ADD" | b"COLUMN_CREATE" | b"COLUMN_GET" => self.typed_call(at),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// `MATCH a, b AGAINST (…)`, up to its AGAINST.
    pub(super) fn bare_match(&mut self, at: usize, end: usize) -> Result<usize, Stop> {
        let against = self.tokens.find(at + 1..end, &["against"]).ok_or_else(|| self.tokens.unexpected(at + 1))?;
        self.token(at, end)?;
        deeper(|| self.bracketed(at + 1..against))?;
        Ok(against)
    }

    /// `AGAINST (text mode)` becomes an operator and its operand.
    fn against(&mut self, at: usize) -> Result<usize, Stop> {
        let tokens = self.tokens;
        let inside = tokens.inside(at + 1);
        let is_mode = |at: &usize| {
            tokens.is(*at, "with") || tokens.is(*at, "in") && tokens.is_any(at + 1, &["boolean", "natural"])
        };
        let mode = tokens.level(inside.clone()).find(is_mode).unwrap_or(inside.end);
        self.operator("against");
        self.push(Token::LParen);
        self.arguments(inside.start..mode)?;
        self.tail(mode..inside.end)?;
        self.token(inside.end, inside.end + 1)?;
        Ok(inside.end + 1)
    }

    /// INTERVAL becomes a prefix operator: on `(amount, unit)`, or on the arguments of the function of that name.
    pub(super) fn interval(&mut self, at: usize, end: usize) -> Result<usize, Stop> {
        let tokens = self.tokens;
        self.push(PREFIX_OPERATOR);
        if tokens.kind(at + 1) == Kind::Open && tokens.split(tokens.inside(at + 1)).len() > 1 {
            return Ok(at + 1);
        }
        let is_unit = |at: &usize| is_time_unit(tokens, *at) && ends_value(tokens, at - 1);
        let unit = tokens.level(at + 1..end).take_while(|at| tokens.kind(*at) != Kind::Comma).find(is_unit);
        let unit = unit.ok_or_else(|| {
            let finding = Finding::new(Rule::SyntaxError, "this interval has no unit", Some(tokens.span(at..at + 2)));
            finding.hinting("in MySQL the unit follows the amount, in the singular: `INTERVAL 7 DAY`")
        })?;
        self.push(Token::LParen);
        self.arguments(at + 1..unit)?;
        self.tail(unit..unit + 1)?;
        self.push(Token::RParen);
        Ok(unit + 1)
    }

    /// A call with keywords between its arguments. `separator` and FOR become commas, and from the first of `tails` on
    /// there are only types, names of character sets and literals.
    fn special_call(&mut self, at: usize, separator: &str, tails: &[&str]) -> Result<usize, Stop> {
        let tokens = self.tokens;
        let inside = tokens.inside(at + 1);
        let is_tail = |at: &usize| {
            let is_literal_clause =
                !tokens.is_any(*at, &["null", "error", "default"]) || tokens.kind(at - 1) == Kind::Text;
            let is_zone = !tokens.is(*at, "at") || tokens.is(at + 1, "time");
            *at > inside.start
                && (tokens.is_any(*at, tails) && is_literal_clause && is_zone
                    || tokens.word(*at) == "," && tails.contains(&","))
        };
        let end = tokens.level(inside.clone()).find(is_tail).unwrap_or(inside.end);
        let is_cast = tokens.is(at, "cast");
        if is_cast && end + 1 >= inside.end {
            return Err(tokens.unexpected(inside.end));
        }
        let skips_first = tokens.is(at, "extract")
            || tokens.is(at, "trim") && tokens.is_any(inside.start, &["both", "leading", "trailing"]);
        let mut start = inside.start + usize::from(skips_first);
        self.token(at, at + 1)?;
        self.push(Token::LParen);
        if skips_first {
            self.words(inside.start..start);
            self.push(Token::Comma);
        }
        let is_separator = |at: &usize| !separator.is_empty() && tokens.is_any(*at, &[separator, "for"]);
        for separator in tokens.level(start..end).filter(is_separator) {
            if separator > start {
                self.arguments(start..separator)?;
                self.push(Token::Comma);
            }
            start = separator + 1;
        }
        self.arguments(start..end)?;
        self.tail(end..inside.end)?;
        self.token(inside.end, inside.end + 1)
    }

    /// A call on MariaDB's dynamic columns, where any argument can end in `AS type`.
    fn typed_call(&mut self, at: usize) -> Result<usize, Stop> {
        let tokens = self.tokens;
        let inside = tokens.inside(at + 1);
        self.token(at, at + 1)?;
        self.push(Token::LParen);
        for value in tokens.split(inside.clone()) {
            if value.start > inside.start {
                self.push(Token::Comma);
            }
            let end = tokens.find(value.clone(), &["as"]).unwrap_or(value.end);
            self.arguments(value.start..end)?;
            self.tail(end..value.end)?;
        }
        self.token(inside.end, inside.end + 1)
    }

    /// A call whose first argument is a unit or a sequence's name, up to the end of that.
    fn call_on_words(&mut self, at: usize) -> Result<usize, Stop> {
        self.token(at, at + 1)?;
        self.push(Token::LParen);
        Ok(if self.tokens.is_name(at + 2) { self.words(self.tokens.dotted(at + 2)) } else { at + 2 })
    }

    /// Feeds any keywords that end a call as one more argument. They must not hide a query.
    fn tail(&mut self, run: Run) -> Result<(), Stop> {
        let tokens = self.tokens;
        let starts_query =
            |at: &usize| tokens.word(*at).eq_ignore_ascii_case("select") && tokens.kind(at - 1) == Kind::Open;
        if let Some(query) = run.clone().find(starts_query) {
            return Err(tokens.unexpected(query));
        }
        if !run.is_empty() {
            self.push(Token::Comma);
            self.words(run);
        }
        Ok(())
    }
}
