//! Where the clauses of a write stand among its tokens.

use super::tokens::{Kind, Run, Tokens};
use crate::Dialect;

/// Each run leaves out its keyword, and is empty if the clause is absent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clauses {
    /// The target; for MySQL, all the joined tables.
    pub target: Run,
    pub assignments: Run,
    /// FROM or USING; for an INSERT, its query.
    pub joined: Run,
    /// WHERE, or a MERGE's ON.
    pub filter: Run,
    pub order: Run,
    pub limit: Run,
    pub returning: Run,
    /// The condition of each WHEN clause of a MERGE.
    pub arms: Vec<Run>,
}

impl Clauses {
    /// Splits an UPDATE or DELETE. Its target starts at `start`, and has its name at `name`.
    pub fn of_mutation(tokens: &Tokens<'_>, start: usize, name: usize, is_update: bool) -> Self {
        let end = statement_end(tokens, start);
        let mut clauses = Self::default();
        let (mut open, mut from, mut stage) = (0, start, 0);
        for at in tokens.level(start..end).filter(|at| *at > name).chain([end]) {
            let can_page = tokens.dialect != Dialect::Postgres && !tokens.follows(at, &["for"]);
            let joins = match is_update {
                true => stage == 1 && tokens.is(at, "from") && !tokens.follows(at, &["distinct"]),
                false => tokens.is(at, "using") && tokens.dialect == Dialect::Postgres,
            };
            let (next, rank, width) = match at {
                _ if at == end => (0, usize::MAX, 0),
                _ if is_update && tokens.is(at, "set") => (1, 1, 1),
                _ if joins => (2, 2, 1),
                _ if tokens.is(at, "where") => (3, 3, 1),
                // SQLite has RETURNING before ORDER BY, and MariaDB after LIMIT.
                _ if tokens.is(at, "returning") => (6, if tokens.dialect == Dialect::Sqlite { 4 } else { 7 }, 1),
                _ if can_page && tokens.are(at, &["order", "by"]) => (4, 5, 2),
                _ if can_page && tokens.is(at, "limit") => (5, 6, 1),
                _ => continue,
            };
            if rank > stage {
                let Self { target, assignments, joined, filter, order, limit, returning, arms: _ } = &mut clauses;
                if let Some(run) = [target, assignments, joined, filter, order, limit, returning].into_iter().nth(open)
                {
                    *run = from..at;
                }
                (open, from, stage) = (next, at + width, rank);
            }
        }
        clauses
    }

    /// Splits a MERGE that the grammar has accepted.
    pub fn of_merge(tokens: &Tokens<'_>, start: usize) -> Option<Self> {
        let end = statement_end(tokens, start);
        let using = tokens.find(start..end, &["using"])?;
        // WHEN and THEN also stand in CASE expressions.
        let mut cases = 0_usize;
        let own = tokens.level(using..tokens.find(using..end, &["returning"]).unwrap_or(end)).filter(|at| {
            cases = (cases + usize::from(tokens.is(*at, "case"))).saturating_sub(usize::from(tokens.is(*at, "end")));
            cases == 0 && tokens.is_any(*at, &["when", "then"])
        });
        let own: Vec<_> = own.collect();
        let first = *own.first()?;
        let on = tokens.level(using..first).filter(|at| tokens.is(*at, "on")).last()?;
        let arm = |pair: &[usize]| {
            let (when, then) = (*pair.first()?, *pair.get(1)?);
            Some(tokens.find(when..then, &["and"]).map_or(then, |and| and + 1)..then)
        };
        let arms = own.chunks(2).map(arm).collect::<Option<_>>()?;
        Some(Self { target: start..using, joined: using + 1..on, filter: on + 1..first, arms, ..Self::default() })
    }

    /// Splits an INSERT whose table has its name at `name`. `joined` is the query, and `assignments` all that follows.
    pub fn of_insert(tokens: &Tokens<'_>, name: usize) -> Self {
        let end = statement_end(tokens, name);
        let starts_query = |at: usize| {
            let first = (at..end).find(|at| tokens.kind(*at) != Kind::Open).unwrap_or(end);
            let is_rows = tokens.is(first, "values")
                && (first == at || tokens.kind(first + 1) == Kind::Open || tokens.is(first + 1, "row"));
            is_rows || tokens.is_any(first, &["select", "with", "table"])
        };
        let ends_query = |at: &usize| {
            let is_conflict = tokens.are(*at, &["on", "conflict"])
                && (tokens.is_any(at + 2, &["do", "on"]) || tokens.kind(at + 2) == Kind::Open);
            is_conflict || tokens.are(*at, &["on", "duplicate", "key"]) || tokens.is(*at, "returning")
        };
        let rest = tokens.level(name + 1..end).find(ends_query).unwrap_or(end);
        let query = tokens.level(name + 1..rest).find(|at| starts_query(*at)).unwrap_or(rest);
        let returning = tokens.find(rest..end, &["returning"]);
        Self {
            target: name..query,
            joined: query..rest,
            assignments: rest..returning.unwrap_or(end),
            returning: returning.map_or(0..0, |at| at + 1..end),
            ..Self::default()
        }
    }
}

/// The end of the statement, or of the brackets that hold it.
fn statement_end(tokens: &Tokens<'_>, start: usize) -> usize {
    tokens.level(start..tokens.statement().end).last().map_or(start, |last| tokens.after(last))
}
