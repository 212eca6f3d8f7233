//! Splits everyday PostgreSQL text without the server's scanner, which takes several times as long. It gives up at
//! anything that takes a rule to read, such as a comment, a prefixed string or a rare operator.

use std::sync::LazyLock;

use pg_query::protobuf::{KeywordKind, Token as Tag};
use rustc_hash::FxHashMap;

use super::tokens::{Kind, Token};

/// A word of letters and `_`, at five bits each, which leaves out their case. No keyword is too long for it.
type Folded = u128;

/// The scanner names its tags after its keywords, and says of each what kind it is.
static KEYWORDS: LazyLock<FxHashMap<Folded, KeywordKind>> = LazyLock::new(|| {
    let tags = (0..1024).filter_map(|number| Tag::try_from(number).ok());
    let text = tags.map(|tag| tag.as_str_name().trim_end_matches("_P")).collect::<Vec<_>>().join(" ");
    let keywords = pg_query::scan_tokens(&text).into_iter().flatten().filter_map(|token| {
        let word = text.as_bytes().get(token.start as usize..token.end as usize)?;
        Some((folded(word)?, KeywordKind::try_from(token.keyword_kind).ok()?))
    });
    keywords.collect()
});

fn keyword_kind(word: &[u8]) -> KeywordKind {
    folded(word).and_then(|word| KEYWORDS.get(&word).copied()).unwrap_or(KeywordKind::NoKeyword)
}

/// Whether a word is a keyword that can name anything, such as `name` or `year`.
pub(crate) fn is_unreserved(word: &str) -> bool {
    keyword_kind(word.as_bytes()) == KeywordKind::UnreservedKeyword
}

fn folded(word: &[u8]) -> Option<Folded> {
    let add = |folded: Folded, byte: &u8| {
        (byte.is_ascii_alphabetic() || *byte == b'_').then(|| folded << 5 | Folded::from(byte & 31))
    };
    if word.len() * 5 > Folded::BITS as usize { None } else { word.iter().try_fold(0, add) }
}

pub(super) fn scan(text: &str) -> Option<Vec<Token>> {
    let (mut tokens, mut at) = (Vec::<Token>::with_capacity(text.len() / 4 + 4), 0);
    while let Some(rest @ [first, ..]) = text.as_bytes().get(at..) {
        let (kind, length) = match rest {
            [b' ' | b'\t' | b'\n' | b'\r', ..] => {
                at += 1;
                continue;
            }
            // `E'\n'`, `U&"a"` and their like.
            [b'a'..=b'z' | b'A'..=b'Z', b'\'' | b'&', ..] => return None,
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                let word = rest.get(..run_of(rest, is_name_byte))?;
                let kind = match keyword_kind(word) {
                    KeywordKind::NoKeyword => Kind::Name,
                    KeywordKind::ReservedKeyword | KeywordKind::ColNameKeyword => Kind::Reserved,
                    _ => Kind::Word,
                };
                (kind, word.len())
            }
            [b'0'..=b'9', ..] => (Kind::Number, number(rest)?),
            [b'$', b'0'..=b'9', ..] => (Kind::Param, parameter(rest)?),
            // Two strings are one if a line ends between them.
            [b'\'', ..] if tokens.last().is_none_or(|last| last.kind != Kind::Text) => (Kind::Text, quoted(rest)?),
            [b'"', second, ..] if *second != b'"' => (Kind::Quoted, quoted(rest)?),
            [b'(' | b'[', ..] => (Kind::Open, 1),
            [b')' | b']', ..] => (Kind::Close, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b';', ..] => (Kind::Semicolon, 1),
            [b'.', b'0'..=b'9' | b'.', ..] => return None,
            [b'.', ..] => (Kind::Dot, 1),
            [b':', b':', ..] => (Kind::Operator, 2),
            _ if is_operator_byte(*first) => (Kind::Operator, operator(rest)?),
            _ => return None,
        };
        tokens.push(Token::new(kind, at, at + length));
        at += length;
    }
    Some(tokens)
}

fn run_of(text: &[u8], holds: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|byte| !holds(*byte)).unwrap_or(text.len())
}

fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

fn is_operator_byte(byte: u8) -> bool {
    b"=<>*+-/%|&~!@#^?`".contains(&byte)
}

/// The length of `12` or `1.5`.
fn number(text: &[u8]) -> Option<usize> {
    let written = text.get(..run_of(text, |byte| is_name_byte(byte) || byte == b'.'))?;
    let are_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    written.splitn(2, |byte| *byte == b'.').all(are_digits).then_some(written.len())
}

fn parameter(text: &[u8]) -> Option<usize> {
    let digits = text.get(1..run_of(text, is_name_byte))?;
    (digits.len() < 9 && digits.iter().all(u8::is_ascii_digit)).then_some(digits.len() + 1)
}

/// The length of what the first byte quotes. Inside, that quote stands doubled.
fn quoted(text: &[u8]) -> Option<usize> {
    let (quote, mut end) = (*text.first()?, 0);
    while text.get(end) == Some(&quote) {
        end += memchr::memchr(quote, text.get(end + 1..)?)? + 2;
    }
    Some(end)
}

fn operator(text: &[u8]) -> Option<usize> {
    let written = text.get(..run_of(text, is_operator_byte))?;
    matches!(written, [_] | b"<=" | b">=" | b"<>" | b"!=" | b"||" | b"->" | b"->>" | b"@>" | b"<@" | b"&&")
        .then_some(written.len())
}

#[cfg(test)]
mod tests {
    use super::{super::postgres::scan_fully, *};

    /// Whether it took the text, which it may only do with the scanner's own result.
    fn takes(text: &str) -> bool {
        let shape = |tokens: Vec<Token>| tokens.iter().map(|token| (token.kind, token.range())).collect::<Vec<_>>();
        let Some(plain) = scan(text) else { return false };
        assert_eq!(Some(shape(plain)), scan_fully(text).ok().map(shape), "{text:?}");
        true
    }

    #[test]
    fn every_short_text_gets_the_scanners_tokens() {
        let pieces: Vec<_> =
            "e u x _ é As 0 1 $ ' \" \\ . : ; ( ] , - / * < > = ! | & @ # + ? ` {".split(' ').collect();
        let pieces = [pieces, vec![" ", "\n", "'a'"]].concat();
        let (mut texts, mut taken) = (vec![String::new()], 0);
        for _ in 0..4 {
            texts = texts.iter().flat_map(|start| pieces.iter().map(move |piece| format!("{start}{piece}"))).collect();
            taken += texts.iter().filter(|text| takes(text)).count();
        }
        assert!(taken > 100_000, "{taken}");
    }

    #[test]
    fn every_case_gets_the_scanners_tokens() {
        let lines: Vec<_> = include_str!("../../../tests/cases/postgres.txt").lines().collect();
        assert!(lines.iter().filter(|line| takes(line)).count() > lines.len() / 3);
    }
}
