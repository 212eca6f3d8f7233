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
    guard::Stop,
    rules::Report,
    sql::{
        paging,
        tokens::{Kind, Token, Tokens},
        with_stack_for,
    },
};

pub(crate) fn scan(text: &str) -> Result<Vec<Token>, Stop> {
    // For a text with no token, the scanner makes a slice out of a null pointer.
    if text.bytes().all(|byte| matches!(byte, b' ' | b'\t'..=b'\r')) {
        return Ok(Vec::new());
    }
    let scanned = pg_query::scan_tokens(text).map_err(|error| syntax::scan_error(&error, text))?;
    let mut tokens = Vec::with_capacity(scanned.len());
    for token in scanned {
        let (start, end) = (token.start as usize, token.end as usize);
        let kind = match token.token() {
            Tag::SqlComment | Tag::CComment => continue,
            Tag::Ident if text.as_bytes().get(start) != Some(&b'"') => Kind::Name,
            Tag::Ident | Tag::Uident => Kind::Quoted,
            Tag::Sconst | Tag::Usconst | Tag::Bconst | Tag::Xconst => Kind::Text,
            Tag::Iconst | Tag::Fconst => Kind::Number,
            Tag::Param => Kind::Param,
            Tag::Ascii40 | Tag::Ascii91 => Kind::Open,
            Tag::Ascii41 | Tag::Ascii93 => Kind::Close,
            Tag::Ascii44 => Kind::Comma,
            Tag::Ascii46 => Kind::Dot,
            Tag::Ascii59 => Kind::Semicolon,
            _ => match token.keyword_kind() {
                KeywordKind::NoKeyword => Kind::Operator,
                KeywordKind::UnreservedKeyword | KeywordKind::TypeFuncNameKeyword => Kind::Word,
                KeywordKind::ColNameKeyword | KeywordKind::ReservedKeyword => Kind::Reserved,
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
    // The parser measures its stack on this call, and keeps that measure on a stack that we grow.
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
