//! Splits text with PostgreSQL's own scanner.

use pg_query::{
    Error,
    protobuf::{KeywordKind, Token as Tag},
};

use super::tokens::{Kind, Token};
use crate::{Finding, Rule, Span, finding::Stop};

/// The scanner's tags as numbers. Converting each token's to its enum shows in the profile.
macro_rules! tags {
    ($($name:ident = $tag:expr),*) => { $(const $name: i32 = $tag as i32;)* };
}
tags! {
    NO_KEYWORD = KeywordKind::NoKeyword, RESERVED = KeywordKind::ReservedKeyword, COLUMN_NAME = KeywordKind::ColNameKeyword,
    IDENT = Tag::Ident, UIDENT = Tag::Uident, SQL_COMMENT = Tag::SqlComment, C_COMMENT = Tag::CComment, PARAM = Tag::Param,
    SCONST = Tag::Sconst, USCONST = Tag::Usconst, BCONST = Tag::Bconst, XCONST = Tag::Xconst, ICONST = Tag::Iconst,
    FCONST = Tag::Fconst
}

pub(super) fn scan(text: &str) -> Result<Vec<Token>, Stop> {
    super::postgres_plain::scan(text).map_or_else(|| scan_fully(text), Ok)
}

pub(super) fn scan_fully(text: &str) -> Result<Vec<Token>, Stop> {
    // For a text with no token, the scanner makes a slice out of a null pointer.
    if text.bytes().all(|byte| matches!(byte, b' ' | b'\t'..=b'\r')) {
        return Ok(Vec::new());
    }
    let scanned = pg_query::scan_tokens(text).map_err(|error| scan_error(&error, text))?;
    let mut tokens = Vec::with_capacity(scanned.len());
    for token in scanned {
        let (start, end) = (token.start as usize, token.end as usize);
        let kind = match token.token {
            _ if token.keyword_kind == RESERVED || token.keyword_kind == COLUMN_NAME => Kind::Reserved,
            _ if token.keyword_kind != NO_KEYWORD => Kind::Word,
            IDENT if text.as_bytes().get(start) != Some(&b'"') => Kind::Name,
            IDENT | UIDENT => Kind::Quoted,
            SQL_COMMENT | C_COMMENT => continue,
            SCONST | USCONST | BCONST | XCONST => Kind::Text,
            ICONST | FCONST => Kind::Number,
            PARAM => Kind::Param,
            // Punctuation is tagged with its own character.
            other => match u8::try_from(other) {
                Ok(b'(' | b'[') => Kind::Open,
                Ok(b')' | b']') => Kind::Close,
                Ok(b',') => Kind::Comma,
                Ok(b'.') => Kind::Dot,
                Ok(b';') => Kind::Semicolon,
                _ => Kind::Operator,
            },
        };
        tokens.push(Token::new(kind, start, end));
    }
    Ok(tokens)
}

/// Whether a word in lower case can stand without quotes wherever a table or column is named.
pub(crate) fn is_bare_name(word: &str) -> bool {
    pg_query::scan_tokens(word).is_ok_and(|tokens| match tokens.as_slice() {
        [token] => token.token == IDENT || token.keyword_kind == KeywordKind::UnreservedKeyword as i32,
        _ => false,
    })
}

/// The cause, and the text that it was found at.
pub(crate) fn error_parts(error: &Error) -> (&str, Option<&str>) {
    let (Error::Parse(message) | Error::Scan(message) | Error::Split(message)) = error else {
        return ("the text cannot be parsed", None);
    };
    match message.split_once(" at or near \"") {
        Some((cause, near)) => (cause, near.strip_suffix('"')),
        None => (message, None),
    }
}

fn scan_error(error: &Error, text: &str) -> Stop {
    let (cause, near) = error_parts(error);
    let span = near.and_then(|near| text.rfind(near).map(|start| Span::new(start, start + near.len())));
    Finding::new(Rule::SyntaxError, cause, span).into()
}
