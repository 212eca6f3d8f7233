//! Reads INSERT, REPLACE, UPDATE and DELETE, clause by clause. sqlparser rejects many of their forms as a whole.

use super::{Reader, sort_keys};
use crate::{
    finding::Stop,
    parse::{
        Effect, Purpose,
        clauses::Clauses,
        tree::{
            Alias, Assignment, Body, Change, ChangeKind, Conflict, Expr, ExprKind, FromItem, Insert, InsertForm, Name,
            NamedTable, Query, Row,
        },
    },
    text::{Kind, Run},
};

const MYSQL_MODIFIERS: &[&str] = &["low_priority", "high_priority", "delayed", "quick", "ignore"];

impl<'a> Reader<'a> {
    /// `start` is where the WITH clause starts, if there is one.
    pub fn change(&mut self, start: usize, verb: usize) -> Result<(), Stop> {
        let (tokens, build) = (self.tokens, self.build);
        let recursive = start < verb && tokens.is(start + 1, "recursive");
        let ctes = if start < verb { self.read_ctes(start + 1 + usize::from(recursive)..verb)? } else { &[] };
        let first = match self.is_mysql() {
            true => self.skip(verb + 1, MYSQL_MODIFIERS),
            false if tokens.is(verb + 1, "or") => verb + 3,
            false => verb + 1,
        };
        let mut change = if tokens.is(verb, "update") {
            self.update(first)?
        } else if tokens.is(verb, "delete") {
            self.delete(first)?
        } else {
            self.insert(first)?
        };
        change.replaces = (verb..first).any(|at| tokens.is(at, "replace"));
        change.ignores_errors = (verb..first).any(|at| tokens.is(at, "ignore"));
        if let Some(returning) = change.clauses.returning.clone() {
            change.returning = self.read_items(returning)?;
        }
        let query = build.with_ctes(build.query(Body::Change(build.one(change))), ctes, recursive);
        self.statement.effects.push(Effect::Query(build.one(query), Purpose::Returned));
        Ok(())
    }

    fn update(&mut self, first: usize) -> Result<Change<'a>, Stop> {
        let clauses = Clauses::of_mutation(self.tokens, first, first, true);
        let assignments = clauses.assignments.clone().ok_or_else(|| self.tokens.unexpected(clauses.target.end))?;
        if let Some(joined) = clauses.joined.as_ref().filter(|_| self.is_mysql()) {
            let finding = *self.tokens.unexpected(joined.start - 1);
            return Err(finding.hinting("`UPDATE … FROM` is not MySQL's: write `UPDATE a JOIN b ON … SET …`").into());
        }
        let kind = ChangeKind::Update(self.assignments(assignments)?);
        self.mutation(kind, clauses, self.is_mysql())
    }

    fn delete(&mut self, first: usize) -> Result<Change<'a>, Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        // MySQL names the targets of a join in `DELETE a FROM …`, or in `DELETE FROM a USING …`.
        let from = tokens.find(first..if self.is_mysql() { end } else { first + 1 }, &["from"]);
        let from = from.ok_or_else(|| tokens.unexpected(first))?;
        let (targets, tables) = match tokens.find(from..end, &["using", "join", "straight_join", "where"]) {
            Some(using) if tokens.is(using, "using") && self.is_mysql() && from == first => {
                (from + 1..using, using + 1)
            }
            _ => (first..from, from + 1),
        };
        let target = |run: Run| {
            let has_star = run.len() > 2 && tokens.kind(run.end - 2) == Kind::Dot && tokens.is(run.end - 1, "*");
            let end = run.end - if has_star { 2 } else { 0 };
            let last = self.dotted_name(end - 1, 2).or_else(|_| self.bare_name(end - 1))?;
            if matches!(end.saturating_sub(run.start), 1 | 3) { Ok(last) } else { Err(tokens.unexpected(run.start)) }
        };
        let targets = if targets.is_empty() {
            &[]
        } else {
            self.build.try_list(tokens.split(targets).into_iter().map(target))?
        };
        self.mutation(
            ChangeKind::Delete(targets),
            Clauses::of_mutation(tokens, tables, tables, false),
            !targets.is_empty(),
        )
    }

    /// The one name at a token, whatever follows it.
    fn bare_name(&self, at: usize) -> Result<Name<'a>, Stop> {
        let name = self.build.text(&crate::text::unquote(self.tokens.word(at)));
        if self.tokens.is_name(at) { Ok(Name::bare(name, at..at + 1)) } else { Err(self.tokens.unexpected(at)) }
    }

    fn mutation(&mut self, kind: ChangeKind<'a>, clauses: Clauses, can_join: bool) -> Result<Change<'a>, Stop> {
        let (tokens, build) = (self.tokens, self.build);
        let target = self.read_tables(clauses.target.clone())?;
        if !can_join && (target.len() > 1 || matches!(target, [FromItem::Join(_)])) {
            let joint = tokens
                .level(clauses.target.clone())
                .find(|at| tokens.kind(*at) == Kind::Comma || tokens.is(*at, "join"));
            return Err(tokens.unexpected(joint.unwrap_or(clauses.target.start)));
        }
        let joined = clauses.joined.clone().map_or(Ok(&[][..]), |run| self.read_tables(run))?;
        let filter = clauses.filter.clone().map(|run| self.read_expr(run)).transpose()?;
        let mut paging = clauses.order.clone().map_or(Ok(&[][..]), |run| self.read_sort_keys(run))?.to_vec();
        if let Some(limit) = clauses.limit.clone() {
            let joint = tokens
                .level(limit.clone())
                .skip(1)
                .find(|at| tokens.kind(*at) == Kind::Comma || tokens.is(*at, "offset"));
            paging.push(self.read_expr(limit.start..joint.unwrap_or(limit.end))?);
            paging.extend(joint.map(|joint| self.read_expr(joint + 1..limit.end)).transpose()?);
        }
        let from = build.list(target.iter().chain(joined).copied());
        Ok(Change { filter, paging: build.list(paging), ..plain_change(kind, from, clauses) })
    }

    fn insert(&mut self, first: usize) -> Result<Change<'a>, Stop> {
        let (tokens, build) = (self.tokens, self.build);
        if !self.is_mysql() && !tokens.is(first, "into") {
            return Err(tokens.unexpected(first));
        }
        let name = self.dotted_name(first + usize::from(tokens.is(first, "into")), 2)?;
        let mut clauses = Clauses::of_insert(tokens, name.run.start);
        let query = clauses.joined.clone().unwrap_or(0..0);
        let mut at = name.run.end;
        let alias = if tokens.is(at, "as") { Some(self.bare_name(at + 1)?.name) } else { None };
        at = if tokens.is_any(at, &["as", "partition"]) { tokens.after(at + 1) } else { at };
        clauses.target = name.run.start..at;
        let alias = Alias { name: alias, columns: &[] };
        let target = NamedTable { run: clauses.target.clone(), ..build.table(name, alias) };

        let (mut form, mut columns) = (InsertForm::Unlisted, &[][..]);
        if tokens.kind(at) == Kind::Open && at != query.start {
            (form, columns) = (InsertForm::Listed(tokens.inside(at)), self.columns(tokens.inside(at))?);
            at = tokens.after(at);
        }
        // MySQL can name the new row, for the update to read.
        let can_name_row = self.is_mysql() && tokens.is_any(at, &["values", "value", "set"]);
        let row_alias = if can_name_row { tokens.find(at..query.end, &["as"]) } else { None };
        let body = at..row_alias.unwrap_or(query.end);
        let one_row = |values, run| build.query(Body::Values(build.list([Row { values, run }])));
        let rows = if self.is_mysql() && tokens.is(at, "set") {
            let assignments = self.assignments(at + 1..body.end)?;
            form = InsertForm::Set(at + 1);
            columns = build.list(assignments.iter().flat_map(|assignment| assignment.columns).cloned());
            one_row(build.list(assignments.iter().map(|assignment| assignment.value.clone())), at + 1..body.end)
        } else if tokens.are(at, &["default", "values"]) && body.len() == 2 {
            form = InsertForm::Defaults(body);
            one_row(&[], at..at)
        } else {
            clauses.joined = Some(body.clone());
            self.new_rows(body)?
        };
        let row_alias = row_alias.map_or(Ok(Alias::default()), |keyword| self.row_alias(keyword + 1..query.end))?;
        let conflicts = self.conflicts(clauses.assignments.clone().unwrap_or(0..0))?;
        let insert = Insert { columns, subscripts: &[], form, rows: build.one(rows), row_alias, conflicts };
        Ok(plain_change(ChangeKind::Insert(insert), build.list([FromItem::Table(build.one(target))]), clauses))
    }

    /// A list of columns, which may be empty.
    fn columns(&self, list: Run) -> Result<&'a [Name<'a>], Stop> {
        if list.is_empty() {
            return Ok(&[]);
        }
        self.build.try_list(self.tokens.split(list).into_iter().map(|run| {
            let name = self.dotted_name(run.start, 3)?;
            if name.run == run { Ok(name) } else { Err(self.tokens.unexpected(name.run.end)) }
        }))
    }

    fn row_alias(&self, run: Run) -> Result<Alias<'a>, Stop> {
        let has_list = self.tokens.kind(run.start + 1) == Kind::Open;
        let end = if has_list { self.tokens.after(run.start + 1) } else { run.start + 1 };
        if end != run.end {
            return Err(self.tokens.unexpected(end));
        }
        let columns = if has_list { self.columns(self.tokens.inside(run.start + 1))? } else { &[] };
        Ok(Alias {
            name: Some(self.bare_name(run.start)?.name),
            columns: self.build.list(columns.iter().map(|column| column.name)),
        })
    }

    /// An insert's query. Plain VALUES can be long, and can hold DEFAULT, so each value is read by itself.
    fn new_rows(&mut self, run: Run) -> Result<Query<'a>, Stop> {
        let (tokens, build) = (self.tokens, self.build);
        let is_values = tokens.is(run.start, "values") || self.is_mysql() && tokens.is(run.start, "value");
        let brackets = |row: Run| {
            let open = row.start + usize::from(self.is_mysql() && tokens.is(row.start, "row"));
            (tokens.word(open) == "(" && tokens.after(open) == row.end).then(|| tokens.inside(open))
        };
        let rows: Option<Vec<Run>> = tokens.split(run.start + 1..run.end).into_iter().map(brackets).collect();
        let (true, Some(rows)) = (is_values, rows) else { return self.read_query(run) };
        Ok(build.query(Body::Values(build.try_list(rows.into_iter().map(|run| self.read_row(run)))?)))
    }

    /// The row whose brackets hold `run`.
    pub fn read_row(&mut self, run: Run) -> Result<Row<'a>, Stop> {
        let values = if run.is_empty() && self.is_mysql() { Vec::new() } else { self.tokens.split(run.clone()) };
        Ok(Row { values: self.build.try_list(values.into_iter().map(|value| self.read_value(value)))?, run })
    }

    /// ON DUPLICATE KEY UPDATE, or any number of ON CONFLICT clauses.
    fn conflicts(&mut self, run: Run) -> Result<&'a [Conflict<'a>], Stop> {
        let (tokens, build) = (self.tokens, self.build);
        if self.is_mysql() && tokens.are(run.start, &["on", "duplicate", "key", "update"]) {
            let assignments = self.assignments(run.start + 4..run.end)?;
            return Ok(build.list([Conflict { keys: &[], predicate: None, assignments, filter: None }]));
        }
        let (mut conflicts, mut at) = (build.empty(), run.start);
        while at < run.end {
            if self.is_mysql() || !tokens.are(at, &["on", "conflict"]) {
                let hint = "an upsert is `ON DUPLICATE KEY UPDATE` in MySQL, and `ON CONFLICT … DO UPDATE` in SQLite";
                return Err(tokens.unexpected(at + 1).hinting(hint).into());
            }
            let end = tokens.find(at + 1..run.end, &["on"]).unwrap_or(run.end);
            conflicts.push(self.on_conflict(at..end)?);
            at = end;
        }
        Ok(conflicts.into_bump_slice())
    }

    fn on_conflict(&mut self, run: Run) -> Result<Conflict<'a>, Stop> {
        let (tokens, build) = (self.tokens, self.build);
        let is_action = |at: &usize| tokens.is(*at, "do") && tokens.is_any(at + 1, &["nothing", "update"]);
        let action = tokens.level(run.clone()).find(is_action).ok_or_else(|| tokens.unexpected(run.end))?;
        let keys = match tokens.kind(run.start + 2) {
            Kind::Open => {
                build.try_list(sort_keys(tokens, tokens.inside(run.start + 2)).map(|key| self.read_expr(key)))?
            }
            _ => &[],
        };
        let predicate =
            tokens.find(run.start..action, &["where"]).map(|at| self.read_expr(at + 1..action)).transpose()?;
        if tokens.is(action + 1, "nothing") && action + 2 == run.end {
            return Ok(Conflict { keys, predicate, assignments: &[], filter: None });
        }
        if !tokens.are(action + 1, &["update", "set"]) {
            return Err(tokens.unexpected(action + 2));
        }
        let keyword = tokens.find(action..run.end, &["where"]);
        let assignments = self.assignments(action + 3..keyword.unwrap_or(run.end))?;
        let filter = keyword.map(|at| self.read_expr(at + 1..run.end)).transpose()?;
        Ok(Conflict { keys, predicate, assignments, filter })
    }

    fn assignments(&mut self, run: Run) -> Result<&'a [Assignment<'a>], Stop> {
        let (tokens, build) = (self.tokens, self.build);
        let mut assignments = build.empty();
        for run in tokens.split(run) {
            let sign = tokens.find(run.clone(), &["=", ":=", "=="]).ok_or_else(|| tokens.unexpected(run.end))?;
            let is_list = tokens.kind(run.start) == Kind::Open && tokens.after(run.start) == sign;
            let columns = self.columns(if is_list { tokens.inside(run.start) } else { run.start..sign })?;
            let value = self.read_value(sign + 1..run.end)?;
            match value.kind {
                _ if columns.is_empty() => return Err(tokens.unexpected(sign)),
                ExprKind::Row(values) if values.len() == columns.len() && tokens.after(sign + 1) == run.end => {
                    let pairs = columns.chunks(1).zip(values).zip(tokens.split(tokens.inside(sign + 1)));
                    assignments.extend(pairs.map(|((columns, value), run)| Assignment {
                        columns,
                        subscripts: &[],
                        value: Expr { kind: value.kind, run },
                    }));
                }
                _ => assignments.push(Assignment { columns, subscripts: &[], value }),
            }
        }
        Ok(assignments.into_bump_slice())
    }
}

fn plain_change<'a>(kind: ChangeKind<'a>, from: &'a [FromItem<'a>], clauses: Clauses) -> Change<'a> {
    Change {
        kind,
        from,
        filter: None,
        paging: &[],
        returning: &[],
        row_aliases: &[],
        replaces: false,
        ignores_errors: false,
        clauses,
    }
}
