//! Name scoping: which tables a column, a star or a whole row can come from.
//!
//! The core cannot see a table's columns. So a name counts for every table that could supply it, out to the first
//! scope that is known to.

use rustc_hash::FxHashMap;

use super::{
    tree::{Cte, Expr, Name},
    walk::Walker,
};
use crate::{
    Dialect,
    rules::{filter::Sources, functions::Call},
};

/// One entry of a FROM clause.
pub(super) struct Relation<'a> {
    pub alias: &'a str,
    pub origin: Origin<'a>,
    /// The write's own sources that its values come from or depend on.
    pub reads: Sources,
    /// Some of its table's columns are denied.
    pub guarded: bool,
}

pub(super) enum Origin<'a> {
    Table(Name<'a>),
    Query(Columns<'a>),
    /// With the columns that it is known to have.
    Function(Vec<&'a str>),
}

/// The output of a query.
#[derive(Clone, Default)]
pub(super) struct Columns<'a> {
    pub names: Vec<&'a str>,
    /// A star brings in more.
    pub open: bool,
}

/// The FROM clause of one query level.
#[derive(Default)]
pub(super) struct Frame<'a> {
    pub relations: Vec<Relation<'a>>,
    /// Earlier entries are out of sight of a join's condition, or of a subquery that is not lateral.
    pub visible_from: usize,
    pub is_change: bool,
    /// From HAVING on, MySQL can pass over these tables, and take a name from further out.
    pub may_be_skipped: bool,
    /// SQLite lets a join's condition, or a function's arguments, see the tables after them too.
    pub deferred: Vec<&'a Expr<'a>>,
    /// The tables with denied columns that SQLite still knows by these names, within a join that has an alias.
    pub inner_names: Vec<(&'a str, Name<'a>)>,
}

impl<'a> Frame<'a> {
    pub fn visible(&self) -> &[Relation<'a>] {
        self.relations.get(self.visible_from..).unwrap_or_default()
    }

    fn inner_tables(&self, qualifier: Option<&str>) -> impl Iterator<Item = Name<'a>> {
        let is_named = move |alias: &str| qualifier.is_some_and(|name| same(Dialect::Sqlite, alias, name));
        self.inner_names.iter().filter(move |(alias, _)| is_named(alias)).map(|(_, table)| *table)
    }
}

/// The CTEs that a table's name can mean, as positions in the list of all.
#[derive(Default)]
pub(super) struct CtesInSight {
    by_name: FxHashMap<String, Vec<usize>>,
    names: Vec<String>,
}

impl CtesInSight {
    fn key(dialect: Dialect, name: &str) -> String {
        if dialect == Dialect::Postgres { name.to_owned() } else { name.to_ascii_lowercase() }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn push(&mut self, dialect: Dialect, cte: &Cte<'_>, position: usize) {
        let key = Self::key(dialect, cte.alias.name.unwrap_or_default());
        self.by_name.entry(key.clone()).or_default().push(position);
        self.names.push(key);
    }

    pub fn truncate(&mut self, len: usize) {
        for key in self.names.drain(len..) {
            self.by_name.get_mut(&key).and_then(Vec::pop);
        }
    }

    /// The innermost one of that name.
    pub fn find(&self, dialect: Dialect, name: &str) -> Option<usize> {
        if self.names.is_empty() { None } else { self.by_name.get(&Self::key(dialect, name))?.last().copied() }
    }
}

/// Whether two names are the same. PostgreSQL's are already folded.
pub(super) fn same(dialect: Dialect, a: &str, b: &str) -> bool {
    a == b || dialect != Dialect::Postgres && a.eq_ignore_ascii_case(b)
}

/// A name for the primary key, whichever column that is.
pub(super) fn is_key_alias(dialect: Dialect, column: &str) -> bool {
    let aliases: &[&str] = match dialect {
        Dialect::Sqlite => &["rowid", "oid", "_rowid_"],
        Dialect::Mysql => &["_rowid"],
        Dialect::Postgres | Dialect::Mongodb => &[],
    };
    aliases.iter().any(|alias| alias.eq_ignore_ascii_case(column))
}

impl<'a> Relation<'a> {
    fn surely_has(&self, dialect: Dialect, column: &str) -> bool {
        match &self.origin {
            Origin::Table(_) => false,
            Origin::Query(Columns { names, .. }) | Origin::Function(names) => {
                names.iter().any(|name| same(dialect, name, column))
            }
        }
    }

    /// Whether it has columns that nobody listed.
    pub fn is_open(&self) -> bool {
        matches!(self.origin, Origin::Table(_) | Origin::Query(Columns { open: true, .. }))
    }

    pub fn guarded_table(&self) -> Option<Name<'a>> {
        match self.origin {
            Origin::Table(table) if self.guarded => Some(table),
            _ => None,
        }
    }
}

impl<'a> Walker<'_, '_, 'a> {
    pub(super) fn column(&mut self, column: Name<'a>, exact: bool) {
        let dialect = self.tokens.dialect;
        let functions = &self.report.rules.functions;
        // In PostgreSQL `alias.name` calls a function if no column has that name.
        let may_call = dialect == Dialect::Postgres && column.qualifier.is_some() && functions.is_listed(column.name);
        if !self.tracks_columns && !may_call {
            return;
        }
        let span = self.tokens.name_span(column.at);
        let mut is_placed = false;
        for (depth, frame) in self.frames.iter().enumerate().rev() {
            let is_named =
                |relation: &&Relation<'_>| column.qualifier.is_none_or(|name| same(dialect, relation.alias, name));
            let candidates = || frame.visible().iter().filter(is_named);
            let is_known = candidates().any(|relation| relation.surely_has(dialect, column.name));
            // sqlparser and MySQL can disagree on which tables a join's condition sees.
            let hidden = frame.relations.iter().take(if dialect == Dialect::Mysql { frame.visible_from } else { 0 });
            for table in hidden.filter(is_named).filter_map(Relation::guarded_table) {
                self.report.column(table.qualifier, table.name, column.name, span);
            }
            for table in frame.inner_tables(column.qualifier) {
                self.report.column(table.qualifier, table.name, column.name, span);
                is_key_alias(dialect, column.name).then(|| self.report.whole_row(table.qualifier, table.name, span));
            }
            for relation in candidates() {
                // SQLite's full-text tables answer to their own name too.
                let is_row = dialect != Dialect::Mysql
                    && column.qualifier.is_none()
                    && same(dialect, relation.alias, column.name)
                    && !is_known;
                if let Some(table) = relation.guarded_table() {
                    self.report.column(table.qualifier, table.name, column.name, span);
                    if is_row || is_key_alias(dialect, column.name) || may_call && functions.takes_row(column.name) {
                        self.report.whole_row(table.qualifier, table.name, span);
                    }
                }
                let on_row = !matches!(relation.origin, Origin::Function(_));
                if may_call && !is_known && functions.hides_behind_dot(column.name, on_row) {
                    self.report.call(Call::bare(column.name), span);
                    self.impure.push(column.at);
                }
                let supplies = if is_known { relation.surely_has(dialect, column.name) } else { relation.is_open() };
                if !is_placed && (supplies || is_row || column.qualifier.is_some()) {
                    self.reads |= relation.reads;
                }
            }
            let is_qualified_here = column.qualifier.is_some() && candidates().next().is_some();
            is_placed |= is_known || is_qualified_here || candidates().any(Relation::is_open);
            // MySQL and SQLite look further out for a table of the same name that has the column.
            let ends_here = match dialect {
                Dialect::Postgres => is_known || is_qualified_here,
                // It may tell the letter case of aliases apart.
                Dialect::Mysql => {
                    let is_spelt_alike =
                        |relation: &Relation<'_>| column.qualifier.is_none_or(|name| name == relation.alias);
                    !frame.may_be_skipped
                        && candidates()
                            .any(|relation| is_spelt_alike(relation) && relation.surely_has(dialect, column.name))
                }
                _ => is_known,
            };
            if ends_here && !exact {
                return self.strays.note_column(column, Some(depth));
            }
        }
        self.strays.note_column(column, None);
        if !is_placed && column.qualifier.is_some() {
            self.column(Name { qualifier: None, ..column }, true);
        }
    }

    pub(super) fn star(&mut self, star: Name<'a>, exact: bool) {
        let dialect = self.tokens.dialect;
        let span = self.tokens.name_span(star.at);
        if !self.tracks_columns {
            return;
        }
        let mut is_placed = false;
        for frame in self.frames.iter().rev() {
            let mut is_here = star.qualifier.is_none();
            frame
                .inner_tables(star.qualifier)
                .for_each(|table| self.report.whole_row(table.qualifier, table.name, span));
            for relation in frame.visible() {
                if star.qualifier.is_none_or(|name| same(dialect, relation.alias, name)) {
                    is_here = true;
                    self.reads |= relation.reads;
                    if let Some(table) = relation.guarded_table() {
                        self.report.whole_row(table.qualifier, table.name, span);
                    }
                }
            }
            is_placed |= is_here;
            if is_here && !exact {
                return;
            }
        }
        if !is_placed && star.qualifier.is_some() {
            self.star(Name { qualifier: None, ..star }, false);
        }
    }

    /// Walks a part of the FROM clause now, or in SQLite once the clause is complete.
    pub(super) fn in_from(&mut self, exprs: &'a [Expr<'a>]) {
        match self.frames.last_mut().filter(|_| self.tokens.dialect == Dialect::Sqlite) {
            Some(frame) => frame.deferred.extend(exprs),
            None => self.exprs(exprs),
        }
    }

    pub(super) fn close_from(&mut self) {
        let deferred = self.frames.last_mut().map(|frame| std::mem::take(&mut frame.deferred));
        deferred.into_iter().flatten().for_each(|expr| self.expr(expr));
    }

    /// Reports the column, or else the whole row, of each table in the innermost frame from position `first` on.
    pub(super) fn touch_from(&mut self, first: usize, column: Option<&str>) {
        let relations = self.frames.last().and_then(|frame| frame.relations.get(first..)).unwrap_or_default();
        for table in relations.iter().filter_map(Relation::guarded_table) {
            let span = self.tokens.name_span(table.at);
            match column {
                Some(column) => self.report.column(table.qualifier, table.name, column, span),
                None => self.report.whole_row(table.qualifier, table.name, span),
            }
        }
    }
}
