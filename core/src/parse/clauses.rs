//! Where clauses start and end among the tokens. Edits need that exactly, and neither parser tells.

use super::tree::{Select, SelectForm};
use crate::{
    Dialect,
    text::{Kind, Run, Tokens},
};

/// The clauses of a write. Each run leaves out its keyword.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clauses {
    /// From the target to the end of the write.
    pub whole: Run,
    /// The target; for MySQL, all the joined tables.
    pub target: Run,
    /// SET; for an INSERT, its conflict clauses.
    pub assignments: Option<Run>,
    /// FROM or USING; for an INSERT, its query.
    pub joined: Option<Run>,
    /// WHERE, or a MERGE's ON.
    pub filter: Option<Run>,
    pub order: Option<Run>,
    pub limit: Option<Run>,
    pub returning: Option<Run>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Clause {
    Set,
    From,
    Using,
    Where,
    OrderBy,
    Limit,
    Returning,
}

impl Clause {
    /// How many keywords start this clause at a token, if they do.
    fn keywords_at(self, tokens: &Tokens<'_>, at: usize) -> Option<usize> {
        match self {
            Self::Set => tokens.is(at, "set").then_some(1),
            Self::From => tokens.starts_from(at).then_some(1),
            Self::Using => tokens.is(at, "using").then_some(1),
            Self::Where => tokens.is(at, "where").then_some(1),
            // `USE INDEX FOR ORDER BY (i)`
            Self::OrderBy => (tokens.are(at, &["order", "by"]) && !tokens.follows(at, &["for"])).then_some(2),
            Self::Limit => tokens.is(at, "limit").then_some(1),
            Self::Returning => tokens.is(at, "returning").then_some(1),
        }
    }
}

impl Clauses {
    /// Splits an UPDATE or DELETE. Its target starts at `start`, and has its name at `name`.
    pub fn of_mutation(tokens: &Tokens<'_>, start: usize, name: usize, is_update: bool) -> Self {
        use Clause::{From, Limit, OrderBy, Returning, Set, Using, Where};
        let mut possible: &[Clause] = match (tokens.dialect, is_update) {
            (Dialect::Postgres, true) => &[Set, From, Where, Returning],
            (Dialect::Postgres, false) => &[Using, Where, Returning],
            (Dialect::Sqlite, true) => &[Set, From, Where, Returning, OrderBy, Limit],
            (Dialect::Sqlite, false) => &[Where, Returning, OrderBy, Limit],
            (_, true) => &[Set, From, Where, OrderBy, Limit, Returning],
            (_, false) => &[Where, OrderBy, Limit, Returning],
        };
        let end = statement_end(tokens, start);
        let mut clauses = Self { whole: start..end, target: start..end, ..Self::default() };
        let mut open = &mut clauses.target;
        for at in tokens.level(start..end).filter(|at| *at > name && tokens.get(*at).is_word()) {
            let starts =
                |(position, clause): (usize, &Clause)| Some((position, *clause, clause.keywords_at(tokens, at)?));
            let Some((position, clause, keywords)) = possible.iter().enumerate().find_map(starts) else { continue };
            open.end = at;
            open = clauses.slot(clause).insert(at + keywords..end);
            possible = possible.split_at(position + 1).1;
        }
        clauses
    }

    fn slot(&mut self, clause: Clause) -> &mut Option<Run> {
        match clause {
            Clause::Set => &mut self.assignments,
            Clause::From | Clause::Using => &mut self.joined,
            Clause::Where => &mut self.filter,
            Clause::OrderBy => &mut self.order,
            Clause::Limit => &mut self.limit,
            Clause::Returning => &mut self.returning,
        }
    }

    /// Splits a MERGE that the grammar has accepted. It also gives each arm, from its WHEN to its THEN.
    pub fn of_merge(tokens: &Tokens<'_>, start: usize) -> Option<(Self, Vec<Run>)> {
        let end = statement_end(tokens, start);
        let using = tokens.find(start..end, &["using"])?;
        let returning = tokens.find(using..end, &["returning"]);
        // WHEN and THEN also stand in CASE expressions.
        let mut cases = 0_usize;
        let own = tokens.level(using..returning.unwrap_or(end)).filter(|at| {
            cases = (cases + usize::from(tokens.is(*at, "case"))).saturating_sub(usize::from(tokens.is(*at, "end")));
            cases == 0 && tokens.is_any(*at, &["when", "then"])
        });
        let own: Vec<_> = own.collect();
        let first = *own.first()?;
        let on = tokens.level(using..first).filter(|at| tokens.is(*at, "on")).last()?;
        let arms = own.chunks(2).map(|pair| Some(*pair.first()?..*pair.get(1)?)).collect::<Option<_>>()?;
        let clauses = Self {
            whole: start..end,
            target: start..using,
            joined: Some(using + 1..on),
            filter: Some(on + 1..first),
            returning: returning.map(|at| at + 1..end),
            ..Self::default()
        };
        Some((clauses, arms))
    }

    /// Splits an INSERT whose table has its name at `name`.
    pub fn of_insert(tokens: &Tokens<'_>, name: usize) -> Self {
        let end = statement_end(tokens, name);
        let starts_query = |at: usize| {
            let first = (at..end).find(|at| tokens.kind(*at) != Kind::Open).unwrap_or(end);
            let is_rows = tokens.is(first, "values")
                && (first == at || tokens.kind(first + 1) == Kind::Open || tokens.is(first + 1, "row"));
            is_rows || tokens.is_any(first, &["select", "with", "table"])
        };
        let ends_query = |at: &usize| starts_conflict(tokens, *at) || tokens.is(*at, "returning");
        let rest = tokens.level(name + 1..end).find(ends_query).unwrap_or(end);
        let query = tokens.level(name + 1..rest).find(|at| starts_query(*at)).unwrap_or(rest);
        let returning = tokens.find(rest..end, &["returning"]);
        Self {
            whole: name..end,
            target: name..query,
            joined: Some(query..rest),
            assignments: Some(rest..returning.unwrap_or(end)),
            returning: returning.map(|at| at + 1..end),
            ..Self::default()
        }
    }

    /// The token after the WHERE of an UPDATE or DELETE, or after the place for one.
    pub fn after_filter(&self) -> usize {
        let last = self.filter.as_ref().or(self.joined.as_ref()).or(self.assignments.as_ref());
        last.unwrap_or(&self.target).end
    }

    /// The token after RETURNING's list, or after the place for one. SQLite has it before ORDER BY and LIMIT.
    pub fn after_returning(&self) -> usize {
        let paging = self.order.as_ref().map(|run| run.start - 2).or(self.limit.as_ref().map(|run| run.start - 1));
        self.returning.as_ref().map(|run| run.end).or(paging).unwrap_or(self.whole.end)
    }
}

fn starts_conflict(tokens: &Tokens<'_>, at: usize) -> bool {
    let has_target = tokens.is_any(at + 2, &["do", "on"]) || tokens.kind(at + 2) == Kind::Open;
    tokens.are(at, &["on", "conflict"]) && has_target || tokens.are(at, &["on", "duplicate", "key"])
}

/// The end of the statement, or of the brackets that hold it.
fn statement_end(tokens: &Tokens<'_>, start: usize) -> usize {
    tokens.level(start..tokens.statement().end).last().map_or(start, |last| tokens.after(last))
}

/// The token after a clause. `start` is a token of the clause's own level, and the tree shows that the clause goes on
/// at least to `known_end`. Only its last keywords and an alias can lie beyond that.
fn clause_end(tokens: &Tokens<'_>, start: usize, known_end: usize, also_ends: impl Fn(usize) -> bool) -> usize {
    let starts_next = |at: usize| {
        let is_paging = tokens.is_any(at, &["offset", "fetch"])
            && (tokens.dialect == Dialect::Postgres
                || matches!(tokens.kind(at + 1), Kind::Number | Kind::Param)
                || tokens.is_any(at + 1, &["first", "next"]));
        tokens.is_any(at, &["where", "having", "limit", "union", "intersect", "except", "into", "returning"])
            || tokens.is_any(at, &["group", "order"]) && tokens.is(at + 1, "by") && !tokens.follows(at, &["for"])
            || tokens.is(at, "window") && tokens.is(at + 2, "as")
            || tokens.is(at, "with") && tokens.is_any(at + 1, &["rollup", "check", "local", "cascaded", "data", "no"])
            || tokens.starts_lock(at)
            || tokens.are(at, &["for", "read"])
            || starts_conflict(tokens, at)
            || is_paging
    };
    let ends = |at: usize| tokens.kind(at) == Kind::Semicolon || starts_next(at) || also_ends(at);
    let last = tokens.level(start..tokens.list.len()).take_while(|at| *at < known_end || !ends(*at)).last();
    last.map_or(start, |last| tokens.after(last))
}

/// The whole of an assigned value or a condition that starts at `start`, and goes on at least to `known_end`.
pub(super) fn value_run(tokens: &Tokens<'_>, start: usize, known_end: usize) -> Run {
    let also_ends = |at: usize| tokens.kind(at) == Kind::Comma || tokens.is_any(at, &["from", "when"]);
    start..clause_end(tokens, start, known_end.max(start + 1), also_ends)
}

/// The clauses of a SELECT that an edit can add to.
pub(crate) struct SelectClauses {
    /// The token after the select list.
    pub after_items: usize,
    /// The condition of WHERE. Without one, it is the empty run after FROM's last token.
    pub filter: Run,
    /// The token after the keys of GROUP BY.
    pub after_groups: usize,
}

impl SelectClauses {
    pub fn of(tokens: &Tokens<'_>, select: &Select<'_>) -> Option<Self> {
        if select.form != SelectForm::Written {
            return None;
        }
        let start = select.run.start;
        let end_after = |known_end: usize| clause_end(tokens, start, known_end.max(start + 1), |_| false);
        let items_end = select.items.iter().map(|item| item.value.run.end).max()?;
        let after_items = clause_end(tokens, start, items_end.max(start + 1), |at| tokens.is(at, "from"));
        let after_from = end_after(select.from.iter().map(|item| item.run().end).fold(after_items, usize::max));
        let filter = match &select.filter {
            Some(filter) if tokens.is(after_from, "where") => {
                after_from + 1..end_after(filter.run.end.max(after_from + 1))
            }
            Some(_) => return None,
            None => after_from..after_from,
        };
        let after_groups = end_after(select.groups.iter().map(|key| key.run.end).fold(filter.end, usize::max));
        Some(Self { after_items, filter, after_groups })
    }
}

/// The token after a table in FROM, whose name ends at `at`.
pub(super) fn table_end(tokens: &Tokens<'_>, mut at: usize, has_alias: bool) -> usize {
    let is_call = |at: usize| tokens.kind(at + 1) == Kind::Open;
    match tokens.dialect {
        // `ONLY (t)`, `t *`
        Dialect::Postgres if tokens.kind(at) == Kind::Close => {
            at += usize::from(tokens.follows(tokens.get(at).link as usize, &["only"]));
        }
        Dialect::Postgres => at += usize::from(tokens.is(at, "*")),
        Dialect::Mysql if tokens.is(at, "partition") && is_call(at) => at = tokens.after(at + 1),
        Dialect::Sqlite if tokens.kind(at) == Kind::Open => at = tokens.after(at),
        _ => {}
    }
    if tokens.are(at, &["for", "system_time"]) {
        at = super::sqlite_mysql::after_system_time(tokens, at + 2).unwrap_or(at);
    }
    // In `(t) AS x`, the alias stands outside the table's own brackets.
    if has_alias && tokens.kind(at) != Kind::Close {
        at += usize::from(tokens.is(at, "as"));
        at = if tokens.dialect == Dialect::Postgres && is_call(at) { tokens.after(at + 1) } else { at + 1 };
    }
    loop {
        let is_index_hint = tokens.is_any(at, &["use", "force", "ignore"]) && tokens.is_any(at + 1, &["index", "key"]);
        let is_sample = tokens.dialect == Dialect::Postgres && tokens.is_any(at, &["tablesample", "repeatable"]);
        at = match (at..tokens.list.len()).take(6).find(|at| (is_index_hint || is_sample) && is_call(*at)) {
            Some(last) => tokens.after(last + 1),
            None if tokens.are(at, &["indexed", "by"]) => at + 3,
            None if tokens.are(at, &["not", "indexed"]) => at + 2,
            None => return at,
        };
    }
}

/// A CTE, from its name to the end of its SEARCH and CYCLE clauses.
pub(super) fn cte_run(tokens: &Tokens<'_>, name: usize) -> Run {
    let last = tokens.list.len();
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
