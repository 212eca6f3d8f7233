//! The PostgreSQL front end, on PostgreSQL's own scanner and grammar.

mod alter;
mod changes;
mod ddl;
mod expressions;
mod lower;
mod offsets;
mod queries;
mod review;
mod screen;
mod statements;
mod syntax;

use pg_query::protobuf::{KeywordKind, Token as Tag};

use self::lower::Lowering;
use crate::{
    Finding, Rule, Span,
    finding::Stop,
    rules::Report,
    sql::{
        paging,
        tokens::{Kind, Token, Tokens},
        with_stack_for,
    },
};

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

pub(crate) fn scan(text: &str) -> Result<Vec<Token>, Stop> {
    // For a text with no token, the scanner makes a slice out of a null pointer.
    if text.bytes().all(|byte| matches!(byte, b' ' | b'\t'..=b'\r')) {
        return Ok(Vec::new());
    }
    let scanned = pg_query::scan_tokens(text).map_err(|error| syntax::scan_error(&error, text))?;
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

/// `text` is the query with a driver's placeholders masked.
pub(crate) fn read(tokens: &Tokens<'_>, text: &str, screen: bool, report: &mut Report<'_>) -> Result<(), Stop> {
    tokens.check_depth()?;
    let text = &*offsets::defuse(tokens, text)?;
    let is_plain = screen && screen::is_plain_read(tokens, report.rules);
    // A long text goes through the bare grammar first. The parser measures the thread's stack on that call, and keeps
    // the measure for a stack that we grow.
    if is_plain || tokens.list.len() > 200 || tokens.list.iter().any(|token| token.kind == Kind::Semicolon) {
        let statements =
            pg_query::split_with_parser(text).map_err(|error| syntax::parse_error(&error, tokens, text))?;
        if let Some(second) = statements.get(1) {
            let start = second.trim_start().as_ptr().addr() - text.as_ptr().addr();
            let span = Span::new(start, start + second.trim().len());
            return Err(Finding::new(Rule::SeveralStatements, "", Some(span)).into());
        }
    }
    if is_plain {
        report.tables = None;
        paging::limit(tokens, report);
        return Ok(());
    }
    with_stack_for(tokens, || {
        let tree = pg_query::parse(text, 0).map_err(|error| syntax::parse_error(&error, tokens, text))?;
        match &*tree.protobuf.stmts {
            [statement] => Lowering { tokens, report }.top_level(statement.stmt.as_deref()),
            _ => return Err(Finding::new(Rule::SeveralStatements, "", None).into()),
        }
        Ok(())
    })
}
