//! Literal values: documents, arrays, numbers, and arithmetic on them.

use bson::{Bson, Document, document::Entry};

use super::{MAX_DEPTH, constructors, parser::Parser, too_deep};
use crate::{Finding, Rule, finding::Stop};

impl Parser<'_> {
    pub fn value(&mut self) -> Result<Bson, Stop> {
        let start = self.at;
        let first = self.operand()?;
        if matches!(self.peek(), b',' | b'}' | b']' | b')') {
            return Ok(first);
        }
        let mut sum = self.product(start, first)?;
        while let sign @ (b'+' | b'-') = self.peek() {
            self.at += 1;
            let first = self.operand()?;
            let term = self.product(start, first)?;
            sum = calculate(sum, sign, &term)
                .ok_or_else(|| self.code(start, "arithmetic on values that are not numbers"))?;
        }
        match self.peek() {
            b'=' | b'?' | b'|' | b'&' | b'<' | b'>' | b'!' => {
                Err(self.code(self.at, self.rest().get(..1).unwrap_or_default()))
            }
            _ => Ok(sum),
        }
    }

    fn product(&mut self, start: usize, mut product: Bson) -> Result<Bson, Stop> {
        while let sign @ (b'*' | b'/' | b'%') = self.peek() {
            if self.rest().starts_with("/*") {
                break;
            }
            self.at += 1;
            let factor = self.operand()?;
            product = calculate(product, sign, &factor)
                .ok_or_else(|| self.code(start, "arithmetic on values that are not numbers"))?;
        }
        Ok(product)
    }

    fn operand(&mut self) -> Result<Bson, Stop> {
        let next = self.peek();
        let start = self.at;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep(self.span_from(start)));
        }
        let mut value = match next {
            b'"' | b'\'' | b'`' => Bson::String(self.string()?),
            b'{' => self.document()?,
            b'[' => Bson::Array(self.list(b']')?),
            b'/' => self.regex()?,
            b'0'..=b'9' | b'.' => self.number()?,
            b'-' | b'+' if matches!(self.byte(1), b'0'..=b'9' | b'.') => self.number()?,
            b'-' | b'+' => {
                self.at += 1;
                let value = self.operand()?;
                let unit = Bson::Int32(if next == b'-' { -1 } else { 1 });
                calculate(value, b'*', &unit)
                    .ok_or_else(|| self.code(start, "arithmetic on values that are not numbers"))?
            }
            b'(' => match <[Bson; 1]>::try_from(self.list(b')')?) {
                Ok([value]) => value,
                Err(_) => return Err(self.code(start, "a function")),
            },
            _ => self.named_value()?,
        };
        while self.eat(b'.') {
            let method = self.name();
            let arguments = self.arguments(start, method)?;
            value = constructors::method(&value, method, &arguments).ok_or_else(|| self.code(start, method))?;
        }
        self.depth -= 1;
        Ok(value)
    }

    /// The arguments of a call whose name was just read.
    pub fn arguments(&mut self, start: usize, name: &str) -> Result<Vec<Bson>, Stop> {
        match self.peek() {
            b'(' => self.list(b')'),
            _ if name.is_empty() => Err(self.expected("a name")),
            _ => Err(self.code(start, name)),
        }
    }

    /// Values up to `close`, from the opening bracket.
    fn list(&mut self, close: u8) -> Result<Vec<Bson>, Stop> {
        self.at += 1;
        let mut values = Vec::new();
        while !self.eat(close) {
            values.push(self.value()?);
            if !self.eat(b',') {
                self.close(close)?;
                break;
            }
        }
        Ok(values)
    }

    fn close(&mut self, bracket: u8) -> Result<(), Stop> {
        if self.eat(bracket) { Ok(()) } else { Err(self.expected(&format!("`,` or `{}`", char::from(bracket)))) }
    }

    fn document(&mut self) -> Result<Bson, Stop> {
        let start = self.at;
        self.at += 1;
        let (mut document, mut is_typed) = (Document::new(), false);
        while !self.eat(b'}') {
            let key_start = self.at;
            let key = self.key()?;
            let key_span = self.span_from(key_start);
            is_typed |= key.starts_with('$') && constructors::is_type_key(&key);
            self.has_params |= key == "$param";
            self.expect(b':')?;
            let value = self.value()?;
            match document.entry(key) {
                vacant @ Entry::Vacant(_) => _ = vacant.or_insert(value),
                Entry::Occupied(first) => return Err(Finding::new(Rule::DuplicateKey, first.key(), key_span).into()),
            }
            if !self.eat(b',') {
                self.close(b'}')?;
                break;
            }
        }
        match is_typed {
            true => constructors::extended_json(document)
                .ok_or_else(|| self.error(start, "this is not valid Extended JSON")),
            false => Ok(Bson::Document(document)),
        }
    }

    fn key(&mut self) -> Result<String, Stop> {
        let start = self.at;
        match self.byte(0) {
            b'"' | b'\'' => {
                let key = self.string()?;
                if key.as_bytes().contains(&0) {
                    Err(self.error(start, "a key cannot hold a NUL character"))
                } else {
                    Ok(key)
                }
            }
            b'[' => Err(self.code(start, "a computed key")),
            b'.' if self.rest().starts_with("...") => Err(self.code(start, "...")),
            _ => match (self.name(), self.peek()) {
                ("", _) => Err(self.expected("a key")),
                (_, b'.' | b'-') => Err(self
                    .error(start, "this key needs quotes")
                    .hinting("write a path as a string: `\"address.zip\"`")
                    .into()),
                (name, b'(') => Err(self.code(start, name)),
                (name, _) => Ok(name.to_owned()),
            },
        }
    }

    fn number(&mut self) -> Result<Bson, Stop> {
        let (start, rest) = (self.at, self.rest());
        let mut before = 0;
        let is_part = |byte: &u8| {
            let is_sign = matches!(*byte, b'+' | b'-') && matches!(before, 0 | b'e' | b'E');
            before = *byte;
            is_sign || byte.is_ascii_alphanumeric() || matches!(*byte, b'.' | b'_')
        };
        let written = rest.get(..rest.bytes().take_while(is_part).count()).unwrap_or_default();
        self.at += written.len();
        let unsigned = written.trim_start_matches(['+', '-']);
        // JavaScript reads a leading zero as octal, and JSON refuses it.
        if unsigned.starts_with('0') && unsigned.as_bytes().get(1).is_some_and(u8::is_ascii_digit) {
            return Err(self.error(start, "a number cannot start with a zero; a code such as this is a string"));
        }
        if let Ok(whole) = written.parse() {
            return Ok(integer(whole));
        }
        let plain = written.replace('_', "");
        let value = match (plain.strip_suffix('n'), plain.strip_prefix("0x").or(plain.strip_prefix("0X"))) {
            (Some(big), _) => big.parse().ok().map(Bson::Int64),
            (_, Some(hex)) => i64::from_str_radix(hex, 16).ok().map(integer),
            _ => plain.parse().map(integer).ok().or_else(|| plain.parse().ok().map(Bson::Double)),
        };
        value.ok_or_else(|| self.error(start, "this is not a number"))
    }
}

pub(super) fn integer(whole: i64) -> Bson {
    i32::try_from(whole).map_or(Bson::Int64(whole), Bson::Int32)
}

/// A number with no fraction, exactly.
pub(super) fn whole(value: &Bson) -> Option<i64> {
    match value {
        Bson::Int32(whole) => Some((*whole).into()),
        Bson::Int64(whole) => Some(*whole),
        Bson::Double(number) if number.fract() == 0.0 && number.abs() < 2f64.powi(63) => Some(*number as i64),
        Bson::Decimal128(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

pub(super) fn number(value: &Bson) -> Option<f64> {
    match value {
        Bson::Double(number) => Some(*number),
        Bson::Decimal128(number) => number.to_string().parse().ok(),
        _ => whole(value).map(|whole| whole as f64),
    }
}

/// What the server takes for true.
pub(super) fn is_truthy(value: &Bson) -> bool {
    match value {
        Bson::Boolean(false) | Bson::Null | Bson::Undefined => false,
        // A double would round the smallest decimals to zero.
        Bson::Decimal128(decimal) => {
            decimal.to_string().split('E').next().and_then(|digits| digits.parse().ok()) != Some(0.0)
        }
        _ => number(value) != Some(0.0),
    }
}

/// Integers stay exact while they fit. A date counts as its milliseconds, except in a sum, where JavaScript makes text.
fn calculate(left: Bson, sign: u8, right: &Bson) -> Option<Bson> {
    let plain = |value: &Bson| match value {
        Bson::DateTime(date) if sign != b'+' => Some(Bson::Int64(date.timestamp_millis())),
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) => Some(value.clone()),
        _ => None,
    };
    let (left, right) = match (left, right) {
        (Bson::String(left), Bson::String(right)) if sign == b'+' => return Some(Bson::String(left + right)),
        (left, right) => (plain(&left)?, plain(right)?),
    };
    let exact = whole(&left).zip(whole(&right)).and_then(|(left, right)| match sign {
        b'+' => left.checked_add(right),
        b'-' => left.checked_sub(right),
        b'*' => left.checked_mul(right),
        b'/' => left.checked_div(right).filter(|_| left.checked_rem(right) == Some(0)),
        _ => left.checked_rem(right),
    });
    let (left, right) = (number(&left)?, number(&right)?);
    Some(exact.map(integer).unwrap_or(Bson::Double(match sign {
        b'+' => left + right,
        b'-' => left - right,
        b'*' => left * right,
        b'/' => left / right,
        _ => left % right,
    })))
}
