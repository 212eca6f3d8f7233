//! Finds the limit of a read, and edits it.

use std::ops::Range;

use super::edits::{Content, Edits, Mark};
use crate::{
    Dialect, Limits,
    rules::limit::{Asked, Bound, Probe, bound},
    text::{Kind, Run, Tokens},
};

/// Stands for the number in a template.
const ROWS: &str = "\0";

/// What goes before and after an expression to cap it. Null means no limit in PostgreSQL, as a negative does in SQLite.
const POSTGRES_CAP: (&str, &[&str]) = ("LEAST(CAST(", &[" AS bigint), ", ROWS, ")"]);
const SQLITE_CAP: (&str, &[&str]) =
    ("coalesce(nullif(max(min(CAST(", &[" AS INTEGER), ", ROWS, "), -1), -1), ", ROWS, ")"]);

enum Clause {
    /// It would go at the end of this run.
    Absent(Run),
    Count(Run),
    /// MySQL sorts again after the brackets that hold this count, so editing it would change the rows.
    Inner(Run),
    /// WITH TIES can return any number of rows.
    Ties,
}

/// Bounds the statement, a query, and gives the most rows that it can then return.
pub(super) fn add(edits: &mut Edits<'_>, limits: &Limits) -> u64 {
    let tokens = edits.tokens;
    let query = tokens.statement();
    let clause = find(tokens, query.clone());
    let asked = match &clause {
        Clause::Absent(_) => Asked::Nothing,
        Clause::Count(count) | Clause::Inner(count) => constant(tokens, count.clone()).map_or(Asked::Open, Asked::Rows),
        Clause::Ties => Asked::Open,
    };
    let rows = match bound(asked, limits) {
        Bound::Imposed(rows) => rows,
        Bound::Kept(rows) => return rows,
    };
    let number = || Content::Marked(Mark::Rows, rows.to_string());
    let ends_in_offset =
        || tokens.follows(query.end, &["row", "rows"]) && tokens.is(query.end.wrapping_sub(3), "offset");
    let (run, (before, after)): (Run, (&'static str, &[&'static str])) = match (clause, tokens.dialect) {
        (Clause::Count(count), _) if is_replaceable(tokens, count.clone()) => {
            edits.replace(count, number());
            return rows;
        }
        (Clause::Absent(_), Dialect::Sqlite) if ends_in_values(tokens, query.clone()) => {
            (query, ("SELECT * FROM (", &[") LIMIT ", ROWS]))
        }
        (Clause::Absent(_), Dialect::Mysql) if ends_in_offset() => {
            (query, ("", &[" FETCH FIRST ", ROWS, " ROWS ONLY"]))
        }
        (Clause::Inner(_), _) => (query, ("", &[" LIMIT ", ROWS])),
        (Clause::Absent(query), dialect) => {
            let lock = if dialect == Dialect::Mysql {
                tokens.level(query.clone()).find(|at| tokens.starts_lock(*at))
            } else {
                None
            };
            (query.start..lock.unwrap_or(query.end), ("", &[" LIMIT ", ROWS]))
        }
        (Clause::Count(count), Dialect::Postgres) => (count, POSTGRES_CAP),
        (Clause::Count(count), Dialect::Sqlite) => (count, SQLITE_CAP),
        // A derived table would refuse duplicate column names.
        (_, Dialect::Mysql) => (body(tokens, query.clone())..query.end, ("(", &[") LIMIT ", ROWS])),
        _ => (query, ("SELECT * FROM (", &[") AS sandal_rows LIMIT ", ROWS])),
    };
    if !before.is_empty() {
        edits.before(run.start, before);
    }
    after.iter().for_each(|part| edits.after(run.end, if *part == ROWS { number() } else { (*part).into() }));
    rows
}

/// Where the numbers of an imposed limit came to stand.
pub(super) fn probe(marks: &[(Mark, Range<usize>)]) -> Probe {
    let mut numbers = marks.iter().filter(|(mark, _)| *mark == Mark::Rows).map(|(_, range)| range.clone());
    match (numbers.next(), numbers.next()) {
        (Some(first), Some(second)) => Probe::Numbers(first, second),
        (Some(only), None) => Probe::Number(only),
        (None, _) => Probe::Unchanged,
    }
}

/// Where a query starts, after its WITH clause.
pub(super) fn body(tokens: &Tokens<'_>, query: Run) -> usize {
    let starts = |at: &usize| {
        let after_cte = tokens.kind(*at) == Kind::Open && tokens.kind(at.wrapping_sub(1)) == Kind::Close;
        // SEARCH and CYCLE clauses end in `SET name` and `USING name`.
        let after_search = tokens.kind(*at) == Kind::Open && tokens.is_any(at.wrapping_sub(2), &["set", "using"]);
        after_cte || after_search || tokens.is_any(*at, &["select", "table"]) || is_values(tokens, *at)
    };
    if tokens.is(query.start, "with") {
        tokens.level(query.clone()).find(starts).unwrap_or(query.start)
    } else {
        query.start
    }
}

/// PostgreSQL lets a CTE or a column be named `values`.
fn is_values(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.is(at, "values")
        && tokens.kind(at.wrapping_sub(1)) != Kind::Comma
        && !tokens.follows(at, &["with", "recursive"])
}

fn find(tokens: &Tokens<'_>, mut query: Run) -> Clause {
    // Before version 18, PostgreSQL wants a limit within the same brackets as the offset.
    let mut home = query.clone();
    let mut is_sorted_again = false;
    loop {
        // The clause is near the end, so the search runs backwards.
        let (mut at, mut is_set_operation) = (query.end, false);
        while at > query.start {
            at -= 1;
            let token = tokens.get(at);
            if !token.is_word() {
                at = if token.kind == Kind::Close { token.link as usize } else { at };
            } else if tokens.is(at, "limit") {
                let count = limit_count(tokens, at + 1..query.end);
                return if is_sorted_again { Clause::Inner(count) } else { Clause::Count(count) };
            } else if tokens.is(at, "fetch")
                && tokens.is_any(at + 1, &["first", "next"])
                && tokens.dialect != Dialect::Sqlite
            {
                let is_unit =
                    |at: &usize| tokens.is_any(*at, &["row", "rows"]) && tokens.is_any(at + 1, &["only", "with"]);
                let unit = tokens.level(at + 2..query.end).find(is_unit).filter(|unit| tokens.is(unit + 1, "only"));
                return unit.filter(|_| !is_sorted_again).map_or(Clause::Ties, |unit| Clause::Count(at + 2..unit));
            } else if tokens.is(at, "offset") && tokens.dialect == Dialect::Postgres {
                home = query.clone();
            } else {
                is_set_operation |= tokens.is_any(at, &["union", "intersect", "except"]);
            }
        }
        // In PostgreSQL, clauses after the brackets join those inside them. In MySQL they apply afterwards.
        let start = body(tokens, query.clone());
        is_sorted_again |= tokens.dialect == Dialect::Mysql && tokens.after(start) != query.end;
        if is_set_operation || tokens.kind(start) != Kind::Open {
            return Clause::Absent(home);
        }
        query = tokens.inside(start);
    }
}

/// The count in `n`, `n OFFSET m` or `m, n`.
fn limit_count(tokens: &Tokens<'_>, rest: Run) -> Run {
    let ends = |at: &usize| {
        *at > rest.start
            && (tokens.is_any(*at, &["offset", "into"])
                || tokens.starts_lock(*at)
                || tokens.are(*at, &["for", "read"])
                || tokens.are(*at, &["rows", "examined"]))
    };
    let end = tokens.level(rest.clone()).find(ends).unwrap_or(rest.end);
    tokens.level(rest.start..end).find(|at| tokens.kind(*at) == Kind::Comma).map_or(rest.start, |comma| comma + 1)..end
}

/// Whether a count is a number, or the dialect's way to say no limit.
fn is_replaceable(tokens: &Tokens<'_>, count: Run) -> bool {
    let at = count.start;
    match (count.len(), tokens.dialect) {
        (1, dialect) => {
            tokens.digits(at).is_some() || dialect == Dialect::Postgres && tokens.is_any(at, &["all", "null"])
        }
        (2, Dialect::Sqlite) => tokens.is(at, "-") && tokens.digits(at + 1).is_some_and(|rows| rows > 0),
        _ => false,
    }
}

/// The most rows that a count can come to, if its text shows: a number, or an expression that is already capped.
fn constant(tokens: &Tokens<'_>, count: Run) -> Option<u64> {
    match count.len() {
        // FETCH FIRST ROW ONLY
        0 => return Some(1),
        1 => return tokens.digits(count.start),
        _ => {}
    }
    let (before, after) = if tokens.dialect == Dialect::Sqlite { SQLITE_CAP } else { POSTGRES_CAP };
    let rows = tokens.digits(count.end - 2)?;
    let after = after.concat().replace(ROWS, &rows.to_string());
    let text = tokens.slice(count.clone());
    // The CAST's own bracket must be the one that the ending closes, or the middle could be anything.
    let cast = count.start + 2 * before.matches('(').count() - 1;
    let cast_end = tokens.span(count).end.checked_sub(after.len())? + after.find(')')?;
    let closes_there = tokens.get(tokens.after(cast) - 1).range().start == cast_end;
    (text.starts_with(before) && text.ends_with(&after) && closes_there).then_some(rows)
}

/// SQLite takes no LIMIT after VALUES.
fn ends_in_values(tokens: &Tokens<'_>, query: Run) -> bool {
    tokens
        .level(query)
        .filter(|at| tokens.is_any(*at, &["select", "values"]))
        .last()
        .is_some_and(|at| tokens.is(at, "values"))
}
