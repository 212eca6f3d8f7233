//! Writes reads out of the clauses of a write, with the CTEs and parameters that they need.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Rewriter,
    edits::{Content, Edits, Stretch, join},
};
use crate::{
    Dialect, DryRun, Piece, Sql,
    parse::{Effect, tree::ExprKind},
    text::{
        Kind, Run,
        placeholders::{Spelling, spelling},
    },
};

/// The words, calls and strings whose value belongs to the moment or to the session, although a read can tell it.
const MOMENTARY_WORDS: &str = "current_date current_role current_time current_timestamp current_user localtime \
    localtimestamp session_user system_user utc_date utc_time utc_timestamp";
const MOMENTARY_CALLS: &str = "age connection_id curdate curtime last_insert_id last_insert_rowid now pg_backend_pid \
    pg_current_xact_id statement_timestamp transaction_timestamp txid_current user";
const MOMENTARY_WITHOUT_ARGUMENTS: &str = "date datetime julianday time unix_timestamp unixepoch";
const MOMENTARY_STRINGS: &str = "'now' 'today' 'tomorrow' 'yesterday'";

#[derive(Clone)]
pub(super) enum Part {
    Text(std::borrow::Cow<'static, str>),
    Tokens(Run),
    /// Where the WITH clause goes if one of its names would hide the target.
    InnerWith,
}

impl From<&'static str> for Part {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&Run> for Part {
    fn from(run: &Run) -> Self {
        Self::Tokens(run.clone())
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => Self::Text(text),
            Content::Tokens(run) => Self::Tokens(run),
            Content::Marked(..) | Content::Piece(_) => "".into(),
        }
    }
}

macro_rules! parts {
    ($($part:expr),* $(,)?) => { vec![$($crate::rewrite::reads::Part::from($part)),*] };
}
pub(super) use parts;

pub(super) struct Reads<'r, 'a> {
    pub rewriter: Rewriter<'r, 'a>,
    /// The statement's edits, with those that make its clauses fit for a read.
    edits: Edits<'r>,
    /// The tokens of what no read may hold: writes, INTO, and calls that are not harmless. In order.
    impure: Vec<usize>,
}

impl<'r, 'a> Reads<'r, 'a> {
    pub fn new(rewriter: Rewriter<'r, 'a>, mut edits: Edits<'r>) -> Self {
        let (tokens, bound) = (rewriter.subject.tokens, rewriter.subject.bound);
        let does = |wanted| {
            rewriter
                .subject
                .statement
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Does { rule, .. } if *rule == wanted))
        };
        let (locks, fills_table) = (does(crate::Rule::LocksRows), does(crate::Rule::ChangesSchema));
        let mut impure = rewriter.judged.impure.clone();
        // A write within a CTE. The statement's own has its target outside every run that a read takes in.
        impure.extend(
            bound.changes.iter().filter(|change| !change.is_top).map(|change| change.change.clauses.target.start - 1),
        );
        for at in tokens.statement() {
            if tokens.kind(at) == Kind::Param {
                edits.replace(at..at + 1, Content::Piece(Piece::Param(tokens.get(at).link as usize)));
            } else if locks && tokens.starts_lock(at) {
                let ends = |at: &usize| {
                    tokens.is_any(*at, &["limit", "offset", "fetch", "on", "returning"])
                        || tokens.kind(*at) == Kind::Semicolon
                };
                let last = tokens.level(at..tokens.list.len()).take_while(|at| !ends(at)).last();
                edits.replace(at..last.unwrap_or(at) + 1, "");
            } else if fills_table && tokens.is(at, "into") {
                // PostgreSQL's grammar takes an INTO in any subquery.
                impure.push(at);
            }
        }
        for reference in bound.references.iter().filter(|reference| reference.is_proposed) {
            let run = &reference.name.run;
            let is_call = tokens.is_any(run.start.wrapping_sub(2), &["values", "value"])
                && tokens.kind(run.start - 1) == Kind::Open;
            let name = reference.origin.map_or(reference.name.name, |origin| &origin.column.name);
            edits.replace(
                if is_call { run.start - 2..run.end + 1 } else { run.clone() },
                Content::Piece(Piece::Proposed(name.to_owned())),
            );
        }
        edits.sort();
        impure.sort_unstable();
        Self { rewriter, edits, impure }
    }

    /// The parts as SQL. `inner_with` is what `Part::InnerWith` stands for.
    pub fn sql(&self, parts: &[Part], inner_with: &[Part]) -> Sql {
        let mut sql = Sql::default();
        self.write(parts, inner_with, &mut sql);
        sql
    }

    fn write(&self, parts: &[Part], inner_with: &[Part], sql: &mut Sql) {
        let push = |sql: &mut Sql, text: &str| match sql.0.last_mut() {
            Some(Piece::Text(last)) => join(last, text),
            _ if text.is_empty() => {}
            // Most are one piece, and an insert has one for each value.
            None => sql.0 = vec![Piece::Text(text.to_owned())],
            _ => sql.0.push(Piece::Text(text.to_owned())),
        };
        for part in parts {
            match part {
                Part::Text(text) => push(sql, text),
                Part::InnerWith => self.write(inner_with, &[], sql),
                Part::Tokens(run) if run.is_empty() => {}
                Part::Tokens(run) => {
                    let span = self.edits.tokens.span(run.clone());
                    self.edits.write(span.start..span.end, true, &mut |stretch| match stretch {
                        Stretch::Text(text) | Stretch::Marked(_, text) => push(sql, text),
                        Stretch::Piece(piece) => sql.0.push(piece.clone()),
                    });
                }
            }
        }
    }

    /// The WITH clause that some parts need, and a space. It is unset if they hold something that is no read.
    pub fn with_clause(&self, parts: &[Part]) -> Option<Vec<Part>> {
        let bound = self.rewriter.subject.bound;
        let mut unread: Vec<Run> = runs(parts).collect();
        let mut needed = BTreeMap::new();
        while let Some(run) = unread.pop() {
            if holds_any(&self.impure, &run) {
                return None;
            }
            let uses = bound.cte_uses.iter().skip(bound.cte_uses.partition_point(|(at, _)| *at < run.start));
            for (_, position) in uses.take_while(|(at, _)| *at < run.end) {
                let (cte, is_recursive) = bound.ctes.get(*position)?;
                if !run.contains(&cte.run.start) && needed.insert(*position, (*cte, *is_recursive)).is_none() {
                    unread.push(cte.run.clone());
                }
            }
        }
        // One WITH clause cannot hold two CTEs of a name.
        if needed.values().map(|(cte, _)| cte.name).collect::<FxHashSet<_>>().len() < needed.len() {
            return None;
        }
        let keyword = if needed.values().any(|(_, is_recursive)| *is_recursive) { "WITH RECURSIVE " } else { "WITH " };
        let separators = std::iter::once(keyword).chain(std::iter::repeat(", "));
        let mut with: Vec<_> =
            needed.values().zip(separators).flat_map(|((cte, _), before)| parts![before, &cte.run]).collect();
        with.extend((!with.is_empty()).then(|| " ".into()));
        Some(with)
    }

    /// Whether some parts call nothing whose value differs each time.
    pub fn is_repeatable(&self, parts: &[Part]) -> bool {
        !runs(parts).any(|run| holds_any(&self.rewriter.judged.unrepeatable, &run))
    }

    /// Whether some parts, or the CTEs that they need, name the clock or the session.
    pub fn is_momentary(&self, parts: &[Part]) -> bool {
        let tokens = self.edits.tokens;
        let is_momentary = |at: usize| {
            let is_in = |list: &str| list.split(' ').any(|word| word.eq_ignore_ascii_case(tokens.word(at)));
            match (tokens.kind(at), tokens.kind(at + 1), tokens.kind(at + 2)) {
                (Kind::Text, ..) => is_in(MOMENTARY_STRINGS),
                (kind, ..) if !matches!(kind, Kind::Word | Kind::Reserved | Kind::Name) => false,
                (_, Kind::Open, Kind::Close) if is_in(MOMENTARY_WITHOUT_ARGUMENTS) => true,
                (_, Kind::Open, _) if is_in(MOMENTARY_CALLS) => true,
                _ => tokens.word(at).len() >= "utc_date".len() && is_in(MOMENTARY_WORDS),
            }
        };
        self.with_clause(parts).is_none_or(|with| runs(parts).chain(runs(&with)).flatten().any(is_momentary))
    }

    /// Whether some parts have brackets, as every call and subquery does.
    pub fn has_brackets(&self, parts: &[Part]) -> bool {
        runs(parts).flatten().any(|at| self.edits.tokens.kind(at) == Kind::Open)
    }

    /// Whether a read can tell the value that a write would give.
    pub fn can_tell(&self, value: &crate::parse::tree::Expr<'_>) -> bool {
        if value.is_literal() {
            return true;
        }
        let own = parts![&value.run];
        !matches!(value.kind, ExprKind::Default | ExprKind::Star(_) | ExprKind::Operation(".*", _))
            && self.with_clause(&own).is_some_and(|with| self.is_repeatable(&with) && self.is_repeatable(&own))
    }

    /// A count with its parameters in the caller's style, and in its own numbering.
    pub fn dry_run(&self, table: String, parts: &[Part]) -> Option<DryRun> {
        let (tokens, with) = (self.edits.tokens, self.with_clause(parts)?);
        let is_inner = parts.iter().any(|part| matches!(part, Part::InnerWith));
        let whole = if is_inner { self.sql(parts, &with) } else { self.sql(&[with.as_slice(), parts].concat(), &[]) };
        let written: FxHashMap<usize, &str> = tokens
            .statement()
            .rev()
            .filter(|at| tokens.kind(*at) == Kind::Param)
            .map(|at| (tokens.get(at).link as usize, tokens.word(at)))
            .collect();
        let (mut query, mut params, mut numbers) = (String::new(), Vec::new(), FxHashMap::default());
        for piece in whole.0 {
            let (position, written) = match piece {
                Piece::Text(text) => {
                    query += &text;
                    continue;
                }
                Piece::Param(position) => (position, *written.get(&position)?),
                Piece::Proposed(_) => return None,
            };
            let next = params.len();
            let (number, placeholder) = match spelling(written) {
                Spelling::Next => (next, written.to_owned()),
                Spelling::Numbered(_) if tokens.dialect != Dialect::Postgres => (next, "?".to_owned()),
                Spelling::Named(_) => (*numbers.entry(position).or_insert(next), written.to_owned()),
                Spelling::Numbered(_) => {
                    let number = *numbers.entry(position).or_insert(next);
                    (number, format!("${}", number + 1))
                }
            };
            params.extend((number == next).then_some(position));
            query += &placeholder;
        }
        Some(DryRun { table, query, params })
    }
}

fn runs(parts: &[Part]) -> impl Iterator<Item = Run> {
    parts.iter().filter_map(|part| if let Part::Tokens(run) = part { Some(run.clone()) } else { None })
}

/// Whether any of some tokens, which are in order, lies in a run.
fn holds_any(tokens: &[usize], run: &Run) -> bool {
    tokens.get(tokens.partition_point(|at| *at < run.start)).is_some_and(|at| *at < run.end)
}
