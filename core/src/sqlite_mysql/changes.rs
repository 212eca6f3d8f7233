//! Reads INSERT, REPLACE, UPDATE and DELETE.
//!
//! sqlparser rejects many of their forms. So their clauses are fed to it as those of one SELECT, whose select list
//! holds the write's other parts, and are taken apart again afterwards.

use sqlparser::{keywords::Keyword, tokenizer::Token};

use super::{Reader, feed::Feed, queries::Lowering, sort_keys};
use crate::{
    Action,
    finding::Stop,
    sql::{
        clauses::Clauses,
        paging::digits,
        tokens::{Kind, Run},
        tree::{Body, Change, ChangeKind, Expr, Name, Query, Select, Source},
        walk::walk,
    },
};

const MYSQL_MODIFIERS: &[&str] = &["low_priority", "high_priority", "delayed", "quick", "ignore"];

/// What an item of the stand-in's select list is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Rows,
    Assigned,
    Inserted,
    Deleted,
    Other,
}

#[derive(Default)]
struct Layout {
    clauses: Clauses,
    parts: Vec<(Part, Run)>,
    /// Set for an insert.
    action: Option<Action>,
    fills_all: bool,
}

impl<'r> Reader<'_, 'r> {
    /// `start` is where the WITH clause starts, if there is one.
    pub fn change(&mut self, start: usize, verb: usize) -> Result<(), Stop> {
        let tokens = self.tokens;
        let (first, replaces) = match tokens.is(verb + 1, "or") && !self.is_mysql() {
            true => (verb + 3, tokens.is(verb + 2, "replace")),
            false => {
                (self.skip(verb + 1, if self.is_mysql() { MYSQL_MODIFIERS } else { &[] }), tokens.is(verb, "replace"))
            }
        };
        let is_update = tokens.is(verb, "update");
        let layout = match tokens.is(verb, "delete") {
            true => self.delete_layout(first)?,
            false if is_update => self.update_layout(first)?,
            false => self.insert_layout(first, replaces)?,
        };
        self.check_clauses(&layout.clauses, is_update)?;
        let parsed = self.stand_in(start..verb, &layout)?.parse()?;
        let mut query = Lowering { tokens }.query(&parsed)?;
        let Body::Select(select) = std::mem::take(&mut query.body) else { return Err(tokens.unexpected(verb)) };
        let Select { from, mut items, filter, others, distinct: _ } = *select;
        if !others.is_empty()
            || !self.is_mysql() && layout.clauses.target.clone().any(|at| tokens.kind(at) == Kind::Comma)
        {
            return Err(tokens.unexpected(layout.clauses.target.start));
        }
        if self.is_mysql() && layout.action.is_none() && matches!(*from, [Source::Table { .. }]) {
            self.note_cap(&layout, verb);
        }

        let mut change = Change::new(ChangeKind::Update, from, layout.clauses);
        (change.filter, change.fills_all) = (filter, layout.fills_all);
        change.others =
            [std::mem::take(&mut query.order), std::mem::take(&mut query.paging)].into_iter().flatten().collect();
        change.returning = items.split_off((1 + layout.parts.len()).min(items.len()));
        change.row_aliases.extend((layout.action == Some(Action::Upsert) && !self.is_mysql()).then_some("excluded"));
        let (mut rows, mut deleted) = (None, Vec::new());
        for ((part, run), item) in layout.parts.iter().zip(items.into_iter().skip(1)) {
            let names = match (part, item.value) {
                (Part::Rows, Expr::Exists(query)) => {
                    rows = Some(*query);
                    continue;
                }
                (Part::Other, value) => {
                    change.others.push(value);
                    continue;
                }
                (_, value) => names_in(value).ok_or_else(|| tokens.unexpected(run.start))?,
            };
            match part {
                Part::Assigned => change.assigned.extend(names),
                Part::Inserted => change.inserted.extend(names),
                Part::Deleted => deleted.extend(names),
                Part::Rows | Part::Other => return Err(tokens.unexpected(run.start)),
            }
        }
        change.kind = match layout.action {
            Some(action) => ChangeKind::Insert(action, rows),
            None if is_update => ChangeKind::Update,
            None => ChangeKind::Delete(deleted),
        };
        walk(&Query { body: Body::Change(Box::new(change)), ..query }, tokens, self.report);
        Ok(())
    }

    /// Refuses what the engine would, but the stand-in would not. A keyword with nothing after it is no absent clause.
    fn check_clauses(&self, clauses: &Clauses, is_update: bool) -> Result<(), Stop> {
        let tokens = self.tokens;
        let written = [&clauses.filter, &clauses.order, &clauses.limit, &clauses.returning];
        let bare = written.into_iter().find(|run| run.is_empty() && run.start > 0);
        // In the stand-in's brackets, a comma would make a row, and these words a subquery.
        let is_comma = |at: usize| tokens.kind(at) == Kind::Comma;
        let stray = tokens
            .level(clauses.filter.clone())
            .find(|at| is_comma(*at) || tokens.is_any(*at, &["select", "values", "table"]));
        // After the stand-in's comma, the first table of a FROM would pass with a join's condition.
        let first_table =
            tokens.level(clauses.joined.clone()).take_while(|at| !is_comma(*at) && !tokens.is(*at, "join"));
        let unjoined = first_table.filter(|_| is_update).find(|at| tokens.is_any(*at, &["on", "using"]));
        bare.map(|run| run.start).or(stray).or(unjoined).map_or(Ok(()), |at| Err(tokens.unexpected(at)))
    }

    fn stand_in(&mut self, with: Run, layout: &Layout) -> Result<Feed<'_, 'r>, Stop> {
        let clauses = &layout.clauses;
        let mut feed = Feed::new(self.tokens, self.report);
        feed.run(with)?;
        feed.keyword(Keyword::SELECT);
        feed.opaque_value();
        for (part, run) in &layout.parts {
            feed.push(Token::Comma);
            if *part != Part::Rows {
                feed.bracketed(run.clone())?;
                continue;
            }
            // After EXISTS, sqlparser takes any form of query. `VALUE` is MySQL's other spelling.
            let lists_rows = feed.tokens.is_any(run.start, &["values", "value"]);
            feed.keyword(Keyword::EXISTS);
            feed.push(Token::LParen);
            lists_rows.then(|| feed.keyword(Keyword::VALUES));
            feed.required(run.start + usize::from(lists_rows)..run.end)?;
            feed.push(Token::RParen);
        }
        if !clauses.returning.is_empty() {
            feed.push(Token::Comma);
            feed.run(clauses.returning.clone())?;
        }
        feed.keyword(Keyword::FROM);
        feed.note_tables(clauses.target.clone());
        feed.required(clauses.target.clone())?;
        if layout.action.is_none() && clauses.joined.start > 0 {
            feed.push(Token::Comma);
            feed.note_tables(clauses.joined.clone());
            feed.required(clauses.joined.clone())?;
        }
        if !clauses.filter.is_empty() {
            feed.keyword(Keyword::WHERE);
            feed.bracketed(clauses.filter.clone())?;
        }
        for (keywords, run) in
            [(&[Keyword::ORDER, Keyword::BY][..], &clauses.order), (&[Keyword::LIMIT], &clauses.limit)]
        {
            keywords.iter().filter(|_| !run.is_empty()).for_each(|keyword| feed.keyword(*keyword));
            feed.run(run.clone())?;
        }
        Ok(feed)
    }

    fn note_cap(&mut self, Layout { clauses, parts, .. }: &Layout, verb: usize) {
        let tokens = self.tokens;
        let end = if clauses.returning.is_empty() { tokens.statement().end } else { clauses.returning.start - 1 };
        let (clause, own) = match clauses.limit.len() {
            0 => (end..end, Some(u64::MAX)),
            length => (clauses.limit.start - 1..end, digits(tokens, clauses.limit.start).filter(|_| length == 1)),
        };
        let is_plain = verb == tokens.statement().start && !parts.iter().any(|(part, _)| *part == Part::Deleted);
        let offset = |at: usize| tokens.get(at - 1).range().end - tokens.runnable().start;
        self.report.plan().cap = own.filter(|_| is_plain).map(|own| (offset(clause.start)..offset(clause.end), own));
    }

    fn update_layout(&self, first: usize) -> Result<Layout, Stop> {
        let mut layout = Layout { clauses: Clauses::of_mutation(self.tokens, first, first, true), ..Layout::default() };
        if layout.clauses.assignments.start == 0 {
            return Err(self.tokens.unexpected(layout.clauses.target.end));
        }
        if self.is_mysql() && layout.clauses.joined.start > 0 {
            let finding = *self.tokens.unexpected(layout.clauses.joined.start - 1);
            return Err(finding.hinting("`UPDATE … FROM` is not MySQL's: write `UPDATE a JOIN b ON … SET …`").into());
        }
        self.assignments(layout.clauses.assignments.clone(), Part::Assigned, &mut layout.parts)?;
        Ok(layout)
    }

    fn delete_layout(&self, first: usize) -> Result<Layout, Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let from = tokens.find(first..end, &["from"]).filter(|from| *from == first || self.is_mysql());
        let from = from.ok_or_else(|| tokens.unexpected(first))?;
        let using =
            tokens.find(from..end, &["using", "join", "straight_join", "where"]).filter(|at| tokens.is(*at, "using"));
        let (targets, tables) = match using.filter(|_| self.is_mysql() && from == first) {
            Some(using) => (from + 1..using, using + 1),
            None => (first..from, from + 1),
        };
        let without_star =
            |run: Run| (Part::Deleted, run.start..run.end - if tokens.follows(run.end, &["*"]) { 2 } else { 0 });
        let parts =
            if targets.is_empty() { Vec::new() } else { tokens.split(targets).into_iter().map(without_star).collect() };
        let clauses = Clauses::of_mutation(tokens, tables, tables, false);
        let joins =
            tokens.level(clauses.target.clone()).find(|at| tokens.kind(*at) == Kind::Comma || tokens.is(*at, "join"));
        match joins.filter(|_| parts.is_empty()) {
            Some(at) => Err(tokens.unexpected(at)),
            None => Ok(Layout { clauses, parts, ..Layout::default() }),
        }
    }

    fn insert_layout(&self, first: usize, replaces: bool) -> Result<Layout, Stop> {
        let tokens = self.tokens;
        if !self.is_mysql() && !tokens.is(first, "into") {
            return Err(tokens.unexpected(first));
        }
        let name = first + usize::from(tokens.is(first, "into"));
        let mut clauses = Clauses::of_insert(tokens, name);
        let (conflicts, body_end) = (std::mem::take(&mut clauses.assignments), clauses.joined.end);
        let mut at = self.name(name)?.1.end;
        at = if tokens.is_any(at, &["as", "partition"]) { tokens.after(at + 1) } else { at };
        clauses.target = name..at;

        let mut parts = Vec::new();
        let lists_columns = tokens.kind(at) == Kind::Open && at != clauses.joined.start;
        if lists_columns {
            parts.extend(Some((Part::Inserted, tokens.inside(at))).filter(|(_, columns)| !columns.is_empty()));
            at = tokens.after(at);
        }
        // MySQL can name the new row, for the update to read.
        let is_listed = tokens.is_any(at, &["values", "value", "set"]);
        let row_alias = tokens.find(at..body_end, &["as"]).filter(|_| is_listed && self.is_mysql());
        let body = at..row_alias.unwrap_or(body_end);
        if self.is_mysql() && tokens.is(at, "set") {
            self.assignments(at + 1..body.end, Part::Inserted, &mut parts)?;
        } else if !(tokens.are(at, &["default", "values"]) && body.len() == 2) {
            clauses.joined = body.clone();
            parts.push((Part::Rows, body));
        }
        let fills_all = !lists_columns && parts.iter().any(|(part, _)| *part == Part::Rows);
        let updates = self.conflict_clauses(conflicts, &mut parts)?;
        let action = if replaces {
            Action::Replace
        } else if updates {
            Action::Upsert
        } else {
            Action::Insert
        };
        Ok(Layout { clauses, parts, action: Some(action), fills_all })
    }

    /// Reads ON DUPLICATE KEY UPDATE, or any number of ON CONFLICT clauses, and says whether one updates.
    fn conflict_clauses(&self, run: Run, parts: &mut Vec<(Part, Run)>) -> Result<bool, Stop> {
        let tokens = self.tokens;
        if self.is_mysql() && tokens.are(run.start, &["on", "duplicate", "key", "update"]) {
            return self.assignments(run.start + 4..run.end, Part::Assigned, parts).map(|()| true);
        }
        let (mut at, mut updates) = (run.start, false);
        while at < run.end {
            if self.is_mysql() || !tokens.are(at, &["on", "conflict"]) {
                let hint = "an upsert is `ON DUPLICATE KEY UPDATE` in MySQL, and `ON CONFLICT … DO UPDATE` in SQLite";
                return Err(tokens.unexpected(at + 1).hinting(hint).into());
            }
            let end = tokens.find(at + 1..run.end, &["on"]).unwrap_or(run.end);
            let action =
                tokens.level(at..end).find(|at| tokens.is(*at, "do") && tokens.is_any(at + 1, &["nothing", "update"]));
            let action = action.ok_or_else(|| tokens.unexpected(end))?;
            if tokens.kind(at + 2) == Kind::Open {
                parts.extend(sort_keys(tokens, tokens.inside(at + 2)).map(|key| (Part::Other, key)));
            }
            parts.extend(tokens.find(at..action, &["where"]).map(|filter| (Part::Other, filter + 1..action)));
            if tokens.are(action + 1, &["update", "set"]) {
                let filter = tokens.find(action..end, &["where"]);
                self.assignments(action + 3..filter.unwrap_or(end), Part::Assigned, parts)?;
                parts.extend(filter.map(|filter| (Part::Other, filter + 1..end)));
                updates = true;
            } else if action + 2 != end || !tokens.is(action + 1, "nothing") {
                return Err(tokens.unexpected(action + 2));
            }
            at = end;
        }
        Ok(updates)
    }

    fn assignments(&self, run: Run, columns: Part, parts: &mut Vec<(Part, Run)>) -> Result<(), Stop> {
        for assignment in self.tokens.split(run) {
            let sign = self.tokens.find(assignment.clone(), &["=", ":=", "=="]);
            let sign = sign.ok_or_else(|| self.tokens.unexpected(assignment.end))?;
            parts.extend([(columns, assignment.start..sign), (Part::Other, sign + 1..assignment.end)]);
        }
        Ok(())
    }
}

/// A column, or a list of them. SQLite takes a string for a name here.
fn names_in(expr: Expr<'_>) -> Option<Vec<Name<'_>>> {
    match expr {
        Expr::Column { name, .. } => Some(vec![name]),
        Expr::Text(name) => Some(vec![Name { qualifier: None, name, at: usize::MAX }]),
        Expr::Other("row", names) => names.into_iter().map(|name| names_in(name)?.pop()).collect(),
        _ => None,
    }
}
