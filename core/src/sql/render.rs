//! Writes a read out of the clauses of a write, with the CTEs and parameters that they need.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{
    paging::starts_lock,
    placeholders::{Spelling, spelling},
    tokens::{Kind, Run, Tokens},
    walk::Walker,
    writes::Pending,
};
use crate::{Dialect, Rule};

#[derive(Clone)]
pub(super) enum Piece {
    Text(Cow<'static, str>),
    Tokens(Run),
    /// Where the WITH clause goes if one of its names would hide the target.
    InnerWith,
}

impl From<&'static str> for Piece {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Piece {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&Run> for Piece {
    fn from(run: &Run) -> Self {
        Self::Tokens(run.clone())
    }
}

macro_rules! pieces {
    ($($piece:expr),* $(,)?) => { [$($crate::sql::render::Piece::from($piece)),*] };
}
pub(super) use pieces;

pub(super) struct Rendered {
    /// Empty, or a WITH clause and a space.
    pub with: String,
    pub body: String,
    pub params: Vec<usize>,
}

pub(super) struct Renderer<'s, 'w, 'r, 'a> {
    walker: &'s Walker<'w, 'r, 'a>,
    write: &'s Pending<'a>,
}

impl<'s, 'w, 'r, 'a> Renderer<'s, 'w, 'r, 'a> {
    pub fn new(walker: &'s Walker<'w, 'r, 'a>, write: &'s Pending<'a>) -> Self {
        Self { walker, write }
    }

    pub fn tokens(&self) -> &'w Tokens<'w> {
        self.walker.tokens
    }

    /// The text, unless it would hold something that is no read.
    pub fn render(&self, pieces: &[Piece]) -> Option<Rendered> {
        let with = self.with_clause(pieces)?;
        let mut text = Text {
            tokens: self.tokens(),
            strips_locks: self.walker.report.has(Rule::LocksRows),
            params: Vec::new(),
            numbers: FxHashMap::default(),
        };
        let is_inner = pieces.iter().any(|piece| matches!(piece, Piece::InnerWith));
        let outer = if is_inner { String::new() } else { text.write(&with, &[]) };
        Some(Rendered { with: outer, body: text.write(pieces, &with), params: text.params })
    }

    fn with_clause(&self, pieces: &[Piece]) -> Option<Vec<Piece>> {
        let (tokens, walker) = (self.tokens(), self.walker);
        let runs =
            pieces.iter().filter_map(|piece| if let Piece::Tokens(run) = piece { Some(run.clone()) } else { None });
        let mut unread: Vec<Run> = runs.collect();
        let mut needed = std::collections::BTreeMap::new();
        let own_start = tokens.get(self.write.change.clauses.target.start).range().start;
        while let Some(run) = unread.pop() {
            let span = tokens.span(run);
            // A call with no known offset may be in any clause.
            let mut within = walker
                .impure
                .iter()
                .skip(walker.impure.partition_point(|at| *at < span.start))
                .take_while(|at| **at < span.end);
            if within.any(|at| *at != own_start) || walker.impure.last() == Some(&usize::MAX) {
                return None;
            }
            let uses = walker.cte_uses.iter().skip(walker.cte_uses.partition_point(|(at, _)| *at < span.start));
            for (_, position) in uses.take_while(|(at, _)| *at < span.end) {
                let (cte, _, recursive) = walker.ctes.get(*position)?;
                if !(span.start..span.end).contains(&cte.at) && !needed.contains_key(position) {
                    let definition = definition(tokens, tokens.at_offset(cte.at));
                    unread.push(definition.clone());
                    needed.insert(*position, (definition, cte.alias.name, *recursive));
                }
            }
        }
        // One WITH clause cannot hold two CTEs of a name.
        let names: rustc_hash::FxHashSet<_> = needed.values().map(|(_, name, _)| name).collect();
        if names.len() < needed.len() {
            return None;
        }
        let keyword = if needed.values().any(|(.., recursive)| *recursive) { "WITH RECURSIVE " } else { "WITH " };
        let separators = std::iter::once(keyword).chain(std::iter::repeat(", "));
        let mut with: Vec<_> =
            needed.values().zip(separators).flat_map(|((run, ..), before)| pieces![before, run]).collect();
        with.extend((!with.is_empty()).then(|| " ".into()));
        Some(with)
    }
}

/// A CTE, from its name to the end of its SEARCH and CYCLE clauses.
fn definition(tokens: &Tokens<'_>, name: usize) -> Run {
    let last = tokens.statement().end;
    let keyword = tokens.find(name + 1..last, &["as"]).unwrap_or(name);
    let mut end =
        tokens.level(keyword..last).find(|at| tokens.kind(*at) == Kind::Open).map_or(last, |at| tokens.after(at));
    for (clause, closing) in [("search", "set"), ("cycle", "using")] {
        if tokens.dialect == Dialect::Postgres && tokens.is(end, clause) {
            end = tokens.find(end..last, &[closing]).map_or(last, |at| at + 2);
        }
    }
    name..end
}

struct Text<'w> {
    tokens: &'w Tokens<'w>,
    strips_locks: bool,
    params: Vec<usize>,
    numbers: FxHashMap<u32, usize>,
}

impl Text<'_> {
    fn write(&mut self, pieces: &[Piece], inner_with: &[Piece]) -> String {
        let mut text = String::new();
        for piece in pieces {
            match piece {
                Piece::Text(piece) => text += piece,
                Piece::Tokens(run) => self.copy(run.clone(), &mut text),
                Piece::InnerWith => text += &self.write(inner_with, &[]),
            }
        }
        text
    }

    fn copy(&mut self, run: Run, text: &mut String) {
        let tokens = self.tokens;
        let span = tokens.span(run.clone());
        let mut copied = span.start;
        for at in run.clone() {
            let token = tokens.get(at);
            let (end, replacement) = if token.range().start < copied {
                continue;
            } else if token.kind == Kind::Param {
                (token.range().end, self.parameter(at))
            } else if self.strips_locks && starts_lock(tokens, at) {
                let own = tokens.level(at..run.end).take_while(|at| !tokens.is_any(*at, &["limit", "offset", "fetch"]));
                (tokens.get(own.last().unwrap_or(at)).range().end, String::new())
            } else {
                continue;
            };
            text.extend([tokens.text.get(copied..token.range().start).unwrap_or_default(), &replacement]);
            copied = end;
        }
        *text += tokens.text.get(copied..span.end).unwrap_or_default();
    }

    /// The placeholder for a parameter, in the caller's style and the count's own numbering.
    fn parameter(&mut self, at: usize) -> String {
        let (position, written) = (self.tokens.get(at).link, self.tokens.word(at));
        let next = self.params.len();
        let is_postgres = self.tokens.dialect == Dialect::Postgres;
        let (number, placeholder) = match spelling(written) {
            Spelling::Next => (next, written.to_owned()),
            Spelling::Numbered(_) if !is_postgres => (next, "?".to_owned()),
            Spelling::Named(_) => (*self.numbers.entry(position).or_insert(next), written.to_owned()),
            Spelling::Numbered(_) => {
                let number = *self.numbers.entry(position).or_insert(next);
                (number, format!("${}", number + 1))
            }
        };
        self.params.extend((number == next).then_some(position as usize));
        placeholder
    }
}
