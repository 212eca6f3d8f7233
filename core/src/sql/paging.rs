//! Finds the limit of a read, and edits it.

use std::ops::Range;

use super::tokens::{Kind, Run, Tokens};
use crate::{
    Dialect,
    rules::{
        Report,
        limit::{Asked, Bound, Probe, bound},
    },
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

/// Gives the report the statement as it stands.
pub(crate) fn leave(tokens: &Tokens<'_>, report: &mut Report<'_>) {
    report.query = tokens.text.get(tokens.runnable()).map(str::to_owned);
}

/// Gives the report the statement, a query, with a limit.
pub(crate) fn limit(tokens: &Tokens<'_>, report: &mut Report<'_>) {
    if report.caller.all_rows {
        return leave(tokens, report);
    }
    let query = tokens.statement();
    let clause = find(tokens, query.clone());
    let asked = match &clause {
        Clause::Absent(_) => Asked::Nothing,
        Clause::Count(count) | Clause::Inner(count) => constant(tokens, count.clone()).map_or(Asked::Open, Asked::Rows),
        Clause::Ties => Asked::Open,
    };
    let rows = match bound(asked, &report.rules.policy.limits) {
        Bound::Imposed(rows) => rows,
        Bound::Kept(rows) => {
            report.row_limit = Some(rows);
            return leave(tokens, report);
        }
    };
    let bytes = |run: Run| tokens.span(run.clone()).start..tokens.span(run).end;
    let whole = bytes(query.clone());
    let (range, keeps, (before, after)): (Range<usize>, bool, (&str, &[&str])) = match (clause, tokens.dialect) {
        (Clause::Absent(_), Dialect::Sqlite) if ends_in_values(tokens, query.clone()) => {
            (whole, true, ("SELECT * FROM (", &[") LIMIT ", ROWS]))
        }
        (Clause::Absent(_), Dialect::Mysql)
            if tokens.follows(query.end, &["row", "rows"]) && tokens.is(query.end.wrapping_sub(3), "offset") =>
        {
            (whole.end..whole.end, false, (" FETCH FIRST ", &[ROWS, " ROWS ONLY"]))
        }
        (Clause::Inner(_), _) => (whole.end..whole.end, false, (" LIMIT ", &[ROWS])),
        (Clause::Absent(query), dialect) => {
            let lock = tokens.level(query.clone()).find(|at| dialect == Dialect::Mysql && starts_lock(tokens, *at));
            let end = tokens.span(query.start..lock.unwrap_or(query.end)).end;
            (end..end, false, (" LIMIT ", &[ROWS]))
        }
        (Clause::Count(count), _) if is_replaceable(tokens, count.clone()) => (bytes(count), false, ("", &[ROWS])),
        (Clause::Count(count), Dialect::Postgres) => (bytes(count), true, POSTGRES_CAP),
        (Clause::Count(count), Dialect::Sqlite) => (bytes(count), true, SQLITE_CAP),
        // A derived table would refuse duplicate column names.
        (_, Dialect::Mysql) => (bytes(body(tokens, query.clone())..query.end), true, ("(", &[") LIMIT ", ROWS])),
        _ => (whole, true, ("SELECT * FROM (", &[") AS sandal_rows LIMIT ", ROWS])),
    };

    let runnable = tokens.runnable();
    let piece = |range: Range<usize>| tokens.text.get(range).unwrap_or_default();
    let mut text = String::with_capacity(runnable.len() + 24);
    text += piece(runnable.start..range.start);
    // `LIMIT(5)` and `LIMIT-1` have no space of their own.
    if !range.is_empty() && text.ends_with(|c: char| c.is_ascii_alphabetic()) {
        text.push(' ');
    }
    text.extend([before, if keeps { piece(range.clone()) } else { "" }]);
    for part in after {
        let start = text.len();
        if *part != ROWS {
            text += part;
            continue;
        }
        text += &rows.to_string();
        report.probe = match std::mem::replace(&mut report.probe, Probe::Unchanged) {
            Probe::Number(first) => Probe::Numbers(first, start..text.len()),
            _ => Probe::Number(start..text.len()),
        };
    }
    text += piece(range.end..runnable.end);
    (report.query, report.row_limit) = (Some(text), Some(rows));
}

/// Whether a locking clause starts here.
#[inline]
pub(crate) fn starts_lock(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.is(at, "for") && tokens.is_any(at + 1, &["update", "share", "no", "key"])
        || tokens.are(at, &["lock", "in", "share"])
}

/// Where a query starts, after its WITH clause.
fn body(tokens: &Tokens<'_>, query: Run) -> usize {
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
                || starts_lock(tokens, *at)
                || tokens.are(*at, &["for", "read"])
                || tokens.are(*at, &["rows", "examined"]))
    };
    let end = tokens.level(rest.clone()).find(ends).unwrap_or(rest.end);
    tokens.level(rest.start..end).find(|at| tokens.kind(*at) == Kind::Comma).map_or(rest.start, |comma| comma + 1)..end
}

pub(crate) fn digits(tokens: &Tokens<'_>, at: usize) -> Option<u64> {
    let word = tokens.word(at);
    (tokens.kind(at) == Kind::Number && word.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| word.parse().unwrap_or(u64::MAX))
}

/// Whether a count is a number, or the dialect's way to say no limit.
fn is_replaceable(tokens: &Tokens<'_>, count: Run) -> bool {
    let at = count.start;
    match (count.len(), tokens.dialect) {
        (1, dialect) => {
            digits(tokens, at).is_some() || dialect == Dialect::Postgres && tokens.is_any(at, &["all", "null"])
        }
        (2, Dialect::Sqlite) => tokens.is(at, "-") && digits(tokens, at + 1).is_some_and(|rows| rows > 0),
        _ => false,
    }
}

/// The most rows that a count can come to, if its text shows: a number, or an expression that is already capped.
fn constant(tokens: &Tokens<'_>, count: Run) -> Option<u64> {
    match count.len() {
        // FETCH FIRST ROW ONLY
        0 => return Some(1),
        1 => return digits(tokens, count.start),
        _ => {}
    }
    let (before, after) = if tokens.dialect == Dialect::Sqlite { SQLITE_CAP } else { POSTGRES_CAP };
    let rows = digits(tokens, count.end - 2)?;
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
