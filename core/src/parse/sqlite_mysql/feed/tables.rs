//! Respells FROM clauses and brackets.

use sqlparser::{keywords::Keyword, tokenizer::Token};

use super::{Feed, calls::is_time_unit, keyword_token};
use crate::{
    Dialect,
    finding::Stop,
    text::{Kind, Run, Tokens},
};

const JOINS: &[&str] = &["join", "straight_join"];
const SET_OPERATORS: &[&str] = &["union", "except", "intersect"];

/// The start of `rest`, up to the next clause of its query. Each word here is reserved, or stands before a name.
pub(super) fn clause(tokens: &Tokens<'_>, rest: Run) -> Run {
    let starts_clause = |at: &usize| {
        tokens.is_any(*at, &["where", "having", "limit", "select", "returning"])
            || tokens.is_any(*at, &["from", "group", "order"])
                && !tokens.follows(*at, &["for", "distinct", "system_time"])
            || tokens.is_any(*at, SET_OPERATORS)
            || tokens.are(*at, &["with", "rollup"])
            || tokens.is(*at, "window") && tokens.is(at + 2, "as")
    };
    let last = tokens.level(rest.clone()).take_while(|at| !starts_clause(at)).last();
    rest.start..last.map_or(rest.start, |last| tokens.after(last))
}

/// The index after the locking clause that starts at `start`. Only another clause can follow it.
pub(super) fn after_lock(tokens: &Tokens<'_>, start: usize) -> Result<usize, Stop> {
    let mut at = start + if tokens.are(start, &["lock", "in", "share", "mode"]) { 4 } else { 2 };
    if tokens.is(at, "of") {
        at = tokens.dotted(at + 1).end;
        while tokens.kind(at) == Kind::Comma {
            at = tokens.dotted(at + 1).end;
        }
    }
    let waits = tokens.are(at, &["skip", "locked"]) || tokens.is(at, "wait") && tokens.kind(at + 1) == Kind::Number;
    at += if waits { 2 } else { usize::from(tokens.is(at, "nowait")) };
    let ends = at <= tokens.list.len() && matches!(tokens.kind(at), Kind::Close | Kind::Semicolon | Kind::End)
        || tokens.is_any(at, &["for", "lock", "into", "on", "returning", "limit", "order"])
        || tokens.is_any(at, SET_OPERATORS);
    let has_bracket = (start..at).any(|at| matches!(tokens.kind(at), Kind::Open | Kind::Close));
    if ends && !has_bracket { Ok(at) } else { Err(tokens.unexpected(at)) }
}

/// The index after the period that follows MariaDB's `FOR SYSTEM_TIME`.
pub(crate) fn after_system_time(tokens: &Tokens<'_>, at: usize) -> Result<usize, Stop> {
    if tokens.is(at, "all") {
        return Ok(at + 1);
    }
    if tokens.is(at, "as") && tokens.word(at + 1).eq_ignore_ascii_case("of") {
        return after_point(tokens, at + 2);
    }
    let joint = tokens.is_any(at, &["between", "from"]).then(|| after_point(tokens, at + 1)).transpose()?;
    match joint {
        Some(joint) if tokens.is_any(joint, &["and", "to"]) => after_point(tokens, joint + 1),
        _ => Err(tokens.unexpected(joint.unwrap_or(at))),
    }
}

/// A point in time is not fed, so it can only be a value or the present, moved by intervals.
fn after_point(tokens: &Tokens<'_>, start: usize) -> Result<usize, Stop> {
    let is_value = |at| matches!(tokens.kind(at), Kind::Text | Kind::Number | Kind::Param | Kind::Variable);
    let at = start + usize::from(tokens.is_any(start, &["timestamp", "transaction"]));
    let at = at + usize::from(tokens.is_any(at, &["timestamp", "date"]));
    let mut end = if tokens.kind(at + 1) == Kind::Open { tokens.after(at + 1) } else { at + 1 };
    let is_present = tokens.is_any(at, &["now", "current_timestamp", "current_date", "curdate"]);
    if !(is_present && (at + 2..end - 1).all(is_value) || is_value(at) && end == at + 1) {
        let hint = "give the time as a literal, a parameter or `NOW() - INTERVAL 1 DAY`";
        return Err(tokens.unexpected(at).hinting(hint).into());
    }
    while tokens.is_any(end, &["+", "-"])
        && tokens.is(end + 1, "interval")
        && is_value(end + 2)
        && is_time_unit(tokens, end + 3)
    {
        end += 4;
    }
    Ok(end)
}

/// SQLite forgets the alias of a table that stands alone in brackets, unless it is the first of its FROM.
pub(crate) fn check_alias_holds(tokens: &Tokens<'_>, alias: usize) -> Result<(), Stop> {
    // sqlparser gives no position for an alias that it took from a string.
    if tokens.dialect == Dialect::Sqlite && tokens.kind(alias) == Kind::End {
        return Err(tokens.unexpected(alias).hinting("write AS before an alias that is a string").into());
    }
    let hint_length = if tokens.is(alias + 1, "indexed") { 3 } else { 2 * usize::from(tokens.is(alias + 1, "not")) };
    let close = tokens.get(alias + 1 + hint_length);
    if tokens.dialect != Dialect::Sqlite || close.kind != Kind::Close {
        return Ok(());
    }
    let open = close.link as usize;
    let has_company = |at: usize| tokens.kind(at) == Kind::Comma || tokens.is_any(at, &["select", "join"]);
    let is_first = || (0..open).rfind(|at| tokens.kind(*at) != Kind::Open).is_some_and(|at| tokens.is(at, "from"));
    if tokens.level(open + 1..alias).any(has_company) || is_first() {
        return Ok(());
    }
    Err(tokens.unexpected(alias).hinting("SQLite ignores this alias; put it after the brackets, or drop them").into())
}

impl Feed<'_, '_> {
    /// Remembers which brackets hold tables, in the list of tables that starts `rest`.
    pub fn note_tables(&mut self, rest: Run) {
        let tokens = self.tokens;
        let list = clause(tokens, rest);
        let holds_tables = |at: &usize| {
            tokens.word(*at) == "("
                && (*at == list.start || tokens.kind(at - 1) == Kind::Comma || tokens.follows(*at, JOINS))
                && !tokens.is_any(at + 1, &["with", "values", "table"])
                && clause(tokens, tokens.inside(*at)) == tokens.inside(*at)
        };
        self.table_brackets.extend(tokens.level(list.clone()).filter(holds_tables));
    }

    /// Feeds an opening bracket, and gives the index of the next token to feed.
    pub(super) fn open_bracket(&mut self, at: usize) -> Result<usize, Stop> {
        let tokens = self.tokens;
        let inside = tokens.inside(at);
        if self.table_brackets.contains(&at) {
            return self.bracketed_tables(inside.clone()).map(|()| inside.end + 1);
        }
        self.push(Token::LParen);
        // The word that starts an ODBC escape only says what kind of value follows.
        if tokens.word(at) == "{" {
            return if tokens.is_name(at + 1) { Ok(at + 2) } else { Err(tokens.unexpected(at + 1)) };
        }
        // As a value, sqlparser sees no subquery in `((SELECT …) UNION …)`.
        if tokens.dialect == Dialect::Mysql
            && tokens.kind(at + 1) == Kind::Open
            && tokens.is_any(tokens.after(at + 1), SET_OPERATORS)
        {
            self.select_all();
            self.push(Token::LParen);
            self.arguments(inside.clone())?;
            self.push(Token::RParen);
            return Ok(inside.end);
        }
        Ok(at + 1)
    }

    /// In brackets, sqlparser takes only a join: no commas, and no table alone.
    fn bracketed_tables(&mut self, inside: Run) -> Result<(), Stop> {
        let lists = self.tokens.split(inside.clone());
        let is_join = lists.len() > 1 || self.tokens.find(inside.clone(), JOINS).is_some();
        self.note_tables(inside);
        if !is_join {
            return self.list(lists, &Token::Comma);
        }
        self.push(Token::LParen);
        self.list(lists, &keyword_token(Keyword::JOIN))?;
        self.push(Token::RParen);
        Ok(())
    }
}
