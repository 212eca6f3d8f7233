//! Walks the neutral tree, and reports each table, column, call and write in it.

use super::{
    scope::{Columns, CtesInSight, Frame, Origin, Relation, same},
    strays::Strays,
    tokens::Tokens,
    tree::{Alias, Body, Cte, Expr, Item, Join, Name, Query, Select, Source},
    writes::Pending,
};
use crate::{
    Dialect,
    rules::{
        Report,
        filter::{Condition, Sources},
        functions::Call,
    },
};

pub(super) struct Walker<'w, 'r, 'a> {
    pub tokens: &'w Tokens<'w>,
    pub report: &'w mut Report<'r>,
    pub frames: Vec<Frame<'a>>,
    /// Every CTE so far, and the positions of those in sight, the innermost last.
    pub ctes: Vec<(&'a Cte<'a>, Columns<'a>, bool)>,
    pub ctes_in_sight: CtesInSight,
    /// The offset of each reference to a CTE, and that CTE's position.
    pub cte_uses: Vec<(usize, usize)>,
    pub strays: Strays<'a>,
    /// The offsets of what no read may hold: writes, and calls that are not harmless.
    pub impure: Vec<usize>,
    /// Columns matter only to a denial, or to the filter of a write.
    pub tracks_columns: bool,
    /// The write's sources that the expression being walked depends on.
    pub reads: Sources,
    /// The conditions of the write's own joins.
    pub links: Vec<Link>,
    pub pending: Vec<Pending<'a>>,
}

/// How a join ties two sets of a write's sources together.
pub(super) struct Link {
    pub sides: (Sources, Sources),
    pub keeps: (bool, bool),
    pub on: Condition,
}

/// What a query gives to the one around it.
#[derive(Default)]
pub(super) struct Output<'a> {
    pub columns: Columns<'a>,
    /// Within a write: the WHERE of a plain SELECT.
    pub filter: Option<Condition>,
}

/// Reports on a query or a write.
pub(crate) fn walk(query: &Query<'_>, tokens: &Tokens<'_>, report: &mut Report<'_>) {
    let mut walker = Walker {
        tokens,
        report,
        frames: Vec::new(),
        ctes: Vec::new(),
        ctes_in_sight: CtesInSight::default(),
        cte_uses: Vec::new(),
        strays: Strays::default(),
        impure: Vec::new(),
        tracks_columns: false,
        reads: 0,
        links: Vec::new(),
        pending: Vec::new(),
    };
    walker.query_in_order(query, &[], true);
    walker.report_strays();
    walker.report_writes();
}

/// The depth limit sizes the stack already. This holds even if its estimate is short.
pub(crate) fn deeper<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, work)
}

impl<'a> Walker<'_, '_, 'a> {
    pub fn query(&mut self, query: &'a Query<'a>) -> Output<'a> {
        deeper(|| self.query_in_order(query, &[], false))
    }

    /// `outer_order` is the ORDER BY after the brackets around the query, which can see its tables.
    fn query_in_order(&mut self, query: &'a Query<'a>, outer_order: &[&'a Expr<'a>], is_top: bool) -> Output<'a> {
        let in_sight = self.ctes_in_sight.len();
        self.with(query);
        let order: Vec<_> = query.order.iter().chain(outer_order.iter().copied()).collect();
        let output = match &query.body {
            Body::Select(select) => self.select(select, &order, is_top),
            Body::Change(change) => Output { columns: self.change(change), filter: None },
            Body::Values { values, .. } => {
                self.exprs(values);
                self.exprs(&query.order);
                Output::default()
            }
            Body::Branches(branches) => {
                let mut first = None;
                // The inner walk would take a CTE of its own for a table that the outer clause names.
                let inner_order: Vec<_> =
                    order.into_iter().filter(|expr| branches.len() == 1 && !holds_query(expr)).collect();
                for branch in branches {
                    let output = deeper(|| self.query_in_order(branch, &inner_order, false));
                    first.get_or_insert(output.columns);
                }
                if branches.len() == 1 && query.order.iter().any(holds_query) {
                    self.report.fact(
                        crate::Rule::UnknownSyntax,
                        "a subquery in ORDER BY, after a query in brackets",
                        None,
                    );
                }
                query.order.iter().filter(|expr| !matches!(expr, Expr::Column { .. })).for_each(|expr| self.expr(expr));
                Output { columns: first.unwrap_or_default(), filter: None }
            }
        };
        self.exprs(&query.paging);
        self.ctes_in_sight.truncate(in_sight);
        output
    }

    fn with(&mut self, query: &'a Query<'a>) {
        let (first, dialect) = (self.ctes.len(), self.tokens.dialect);
        let recursive = query.recursive || self.tokens.dialect == Dialect::Sqlite;
        let listed = |cte: &'a Cte<'a>| Columns { names: cte.alias.columns.clone(), open: true };
        self.ctes.extend(query.ctes.iter().map(|cte| (cte, listed(cte), query.recursive)));
        // A recursive CTE sees itself; outside MySQL it sees the later ones too.
        let sees_all = recursive && self.tokens.dialect != Dialect::Mysql;
        if sees_all {
            (first..).zip(&query.ctes).for_each(|(position, cte)| self.ctes_in_sight.push(dialect, cte, position));
        }
        for (position, cte) in (first..).zip(&query.ctes) {
            if recursive && !sees_all {
                self.ctes_in_sight.push(dialect, cte, position);
            }
            let columns = renamed(self.cte_body(&cte.query), &cte.alias);
            if !recursive {
                self.ctes_in_sight.push(dialect, cte, position);
            }
            if let Some(entry) = self.ctes.get_mut(position) {
                entry.1 = columns;
            }
        }
    }

    fn select(&mut self, select: &'a Select<'a>, order: &[&'a Expr<'a>], is_top: bool) -> Output<'a> {
        self.frames.push(Frame::default());
        select.from.iter().for_each(|source| self.source(source, false));
        self.close_from();
        // Only then does a view's column depend on nothing but its own expression.
        let is_itemised = is_top && !select.distinct && select.others.is_empty() && order.is_empty();
        let aliases_are_inert = self.tokens.dialect != Dialect::Sqlite || select.filter.is_none();
        let columns = self.items(&select.items, is_itemised && aliases_are_inert);
        let in_change = self.frames.iter().any(|frame| frame.is_change);
        let filter = match &select.filter {
            Some(filter) if in_change => Some(self.condition(filter)),
            Some(filter) => {
                self.expr(filter);
                None
            }
            None => Some(Condition::TRUE),
        };
        let dialect = self.tokens.dialect;
        self.frames.last_mut().into_iter().for_each(|frame| frame.may_be_skipped = dialect == Dialect::Mysql);
        self.exprs(&select.others);
        for expr in order {
            // A bare name in ORDER BY means the output column, if there is one.
            let is_output =
                |name: &str| self.tracks_columns && columns.names.iter().any(|known| same(dialect, known, name));
            if !matches!(expr, Expr::Column { name: Name { qualifier: None, name, .. }, .. } if is_output(name)) {
                self.expr(expr);
            }
        }
        self.frames.pop();
        Output { columns, filter }
    }

    pub fn items(&mut self, items: &'a [Item<'a>], is_itemised: bool) -> Columns<'a> {
        let mut columns = Columns::default();
        for (position, Item { value, alias }) in items.iter().enumerate() {
            match (alias, value) {
                (Some(name), _) | (None, Expr::Column { name: Name { name, .. }, .. }) => columns.names.push(name),
                (None, Expr::Star { .. } | Expr::Other(".*", _)) => columns.open = true,
                (None, _) => {}
            }
            if is_itemised {
                self.report.output = (!columns.open).then_some(position);
            }
            self.expr(value);
        }
        if is_itemised {
            self.report.output = None;
        }
        columns
    }

    /// Adds a FROM entry to the innermost frame. A write's target is a table even if a CTE has its name.
    pub fn source(&mut self, source: &'a Source<'a>, is_target: bool) {
        let outer_reads = std::mem::take(&mut self.reads);
        let (alias, origin, guarded) = match source {
            Source::Table { name, alias, sample, only: _ } => {
                self.in_from(sample);
                let (origin, guarded) = self.table(*name, alias, is_target);
                (alias.name.unwrap_or(name.name), origin, guarded)
            }
            Source::Query { query, alias, lateral } => {
                let hidden_to = if *lateral { None } else { self.frames.last().map(|frame| frame.relations.len()) };
                let columns = self.seeing_from(hidden_to, |walker| walker.query(query).columns);
                (alias.name.unwrap_or_default(), Origin::Query(renamed(columns, alias)), false)
            }
            Source::Function { calls, alias } => {
                self.in_from(calls);
                (alias.name.unwrap_or_default(), Origin::Function(alias.columns.clone()), false)
            }
            Source::Join(join) => {
                deeper(|| self.join(join));
                self.reads |= outer_reads;
                return;
            }
        };
        if let Some(frame) = self.frames.last_mut() {
            let own = if frame.is_change { 1 << frame.relations.len().min(63) } else { 0 };
            frame.relations.push(Relation { alias, origin, reads: own | self.reads, guarded });
        }
        self.reads |= outer_reads;
    }

    fn table(&mut self, name: Name<'a>, alias: &Alias<'a>, is_target: bool) -> (Origin<'a>, bool) {
        let dialect = self.tokens.dialect;
        let position = self.ctes_in_sight.find(dialect, name.name).filter(|_| name.qualifier.is_none() && !is_target);
        if let Some((position, (cte, columns, _))) =
            position.and_then(|position| Some((position, self.ctes.get(position)?)))
        {
            self.cte_uses.push((name.at, position));
            self.strays.note_use(&self.frames);
            // Where MySQL tells letter case apart, another spelling is a real table.
            if cte.alias.name == Some(name.name) || dialect != Dialect::Mysql {
                return (Origin::Query(renamed(columns.clone(), alias)), false);
            }
        }
        let span = self.tokens.name_span(name.at);
        self.report.table(name.qualifier, name.name, span);
        let access = &self.report.rules.access;
        let guarded = access.has_column_rules() && access.denied_columns(name.qualifier, name.name).next().is_some();
        self.tracks_columns |= guarded;
        if !alias.columns.is_empty() {
            self.report.whole_row(name.qualifier, name.name, span);
        }
        (Origin::Table(name), guarded)
    }

    fn join(&mut self, join: &'a Join<'a>) {
        let count = |walker: &Self| walker.frames.last().map_or(0, |frame| frame.relations.len());
        let first = count(self);
        self.source(&join.left, false);
        let middle = count(self);
        self.source(&join.right, false);
        // Outside PostgreSQL, an earlier table can be on the left although the tree does not put it there.
        let leftmost = if self.tokens.dialect == Dialect::Postgres { first } else { 0 };
        join.using.iter().for_each(|column| self.touch_from(leftmost, Some(column)));
        if join.natural || !join.alias.columns.is_empty() {
            self.touch_from(leftmost, None);
        }
        let sees_from = Some(first);
        if self.frames.last().is_some_and(|frame| frame.is_change) && self.tokens.dialect == Dialect::Mysql {
            let bits = |range: std::ops::Range<usize>| range.fold(0, |bits: Sources, at| bits | 1 << at.min(63));
            let sides = (bits(first..middle), bits(middle..count(self)));
            let on = match &join.on {
                Some(on) => self.seeing_from(sees_from, |walker| walker.condition(on)),
                None if join.natural || !join.using.is_empty() => self.opaque(join, sides.0 | sides.1),
                None => Condition::TRUE,
            };
            self.links.push(Link { sides, keeps: join.keeps, on });
        } else if let Some(on) = &join.on {
            self.seeing_from(sees_from, |walker| walker.in_from(std::slice::from_ref(on)));
        }
        // The join's alias hides the names within it. In SQLite they stay in sight beside it.
        if let Some((alias, frame)) = join.alias.name.zip(self.frames.last_mut()) {
            let inner = frame.relations.iter().skip(first).filter(|_| self.tokens.dialect == Dialect::Sqlite);
            frame.inner_names.extend(inner.filter_map(|relation| Some((relation.alias, relation.guarded_table()?))));
            for relation in frame.relations.iter_mut().skip(first) {
                relation.alias = alias;
                if !join.alias.columns.is_empty() {
                    relation.origin = Origin::Query(Columns { names: join.alias.columns.clone(), open: true });
                }
            }
        }
    }

    fn seeing_from<T>(&mut self, first: Option<usize>, work: impl FnOnce(&mut Self) -> T) -> T {
        let frame = self.frames.last_mut().zip(first);
        let before = frame.map(|(frame, first)| std::mem::replace(&mut frame.visible_from, first));
        let result = work(self);
        if let Some((frame, before)) = self.frames.last_mut().zip(before) {
            frame.visible_from = before;
        }
        result
    }

    pub fn exprs(&mut self, exprs: &'a [Expr<'a>]) {
        exprs.iter().for_each(|expr| self.expr(expr));
    }

    pub fn expr(&mut self, expr: &'a Expr<'a>) {
        match expr {
            Expr::Column { name, exact } => self.column(*name, *exact),
            Expr::Star { name, exact } => self.star(*name, *exact),
            Expr::Call(name, _) => self.call(*name),
            Expr::Field(name) if self.report.rules.functions.hides_behind_dot(name.name, false) => self.call(*name),
            Expr::Exists(query) | Expr::InQuery(_, query) | Expr::Subquery(query) => drop(self.query(query)),
            _ => {}
        }
        let parts = expr.parts();
        if !parts.is_empty() {
            deeper(|| self.exprs(parts));
        }
    }

    fn call(&mut self, name: Name<'a>) {
        let call = Call { schema: name.qualifier, name: name.name };
        if self.report.rules.functions.judge(call).is_some() {
            self.report.call(call, self.tokens.name_span(name.at));
            self.impure.push(name.at);
        }
    }
}

fn holds_query(expr: &Expr<'_>) -> bool {
    matches!(expr, Expr::Exists(_) | Expr::InQuery(..) | Expr::Subquery(_)) || expr.parts().iter().any(holds_query)
}

/// A list of column aliases hides the names that it covers, and nobody knows which those are.
fn renamed<'a>(columns: Columns<'a>, alias: &Alias<'a>) -> Columns<'a> {
    if alias.columns.is_empty() {
        return columns;
    }
    Columns { open: columns.open || columns.names.len() > alias.columns.len(), names: alias.columns.clone() }
}

/// Reports on the expressions that DDL defines over some tables.
pub(crate) fn walk_definition<'a>(
    tables: impl IntoIterator<Item = Source<'a>>,
    exprs: Vec<Expr<'a>>,
    tokens: &Tokens<'_>,
    report: &mut Report<'_>,
) {
    let select = Select { from: tables.into_iter().collect(), others: exprs, ..Select::default() };
    walk(&Body::Select(Box::new(select)).into(), tokens, report);
}
