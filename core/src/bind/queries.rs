//! Binds queries: their clauses, in the order in which each can see the others.

use std::ops::Range;

use super::{
    Binder, BoundSelect, Columns, NodeId, Output, Phases, Place, Presence, Problem, Reorderable, Role, Step, Yield,
    ctes::CteState, scope::Scope,
};
use crate::{
    parse::tree::{Body, Expr, ExprKind, Item, Name, Query, Row, Select},
    text::{Kind, Run, Tokens, deeper},
};

/// What the surroundings of a query mean for it.
#[derive(Clone, Copy, Default)]
pub(super) struct Setting<'a> {
    /// Its rows are the statement's own.
    pub is_top: bool,
    /// It stands in an EXISTS, so its outputs go nowhere.
    pub is_existence_test: bool,
    /// The ORDER BY after the brackets around it, which can see its tables.
    pub outer_order: &'a [&'a Expr<'a>],
    /// The CTE that it is the body, or the first branch, of.
    pub recursive_cte: Option<&'a CteState<'a>>,
}

impl<'a> Binder<'_, 'a> {
    pub(super) fn query(&mut self, query: &'a Query<'a>, setting: Setting<'a>) -> Yield<'a> {
        deeper(|| {
            let (sight, mark) = (self.sight, self.influences.len());
            self.with(query);
            let order = self.list(query.order.iter().chain(setting.outer_order.iter().copied()));
            let setting = Setting { outer_order: order, ..setting };
            let outputs = match query.body {
                Body::Select(select) => self.select(select, setting),
                Body::Change(change) => self.change(change, setting.is_top),
                Body::Nested(inner) => self.nested(inner, setting),
                Body::Values(rows) => {
                    let outputs = self.values(rows, &query.run);
                    self.sort_outputs(outputs, order)
                }
                Body::SetOperation { branches, compares_rows } => {
                    let outputs = self.set_operation(branches, compares_rows, setting, &query.run);
                    self.sort_outputs(outputs, order)
                }
            };
            query.paging.iter().for_each(|expr| self.condition(expr));
            self.sight = sight;
            let result = Yield { outputs, rows: self.rows_since(mark, &query.run) };
            let is_paged = !query.paging.is_empty() && !setting.is_existence_test;
            if is_paged { self.reorderable(query, Place::Value, result) } else { result }
        })
    }

    /// Notes a query whose rows the rewrite can put in another order, if theirs follows masked values.
    pub(super) fn reorderable(&mut self, query: &'a Query<'a>, place: Place, result: Yield<'a>) -> Yield<'a> {
        if !self.can_reorder || matches!(query.body, Body::Change(_)) {
            return result;
        }
        self.bound.reorderable.push(Reorderable { query, place, result });
        Yield { rows: self.step(Step::Reordered, &[result.rows], &query.run), ..result }
    }

    fn nested(&mut self, inner: &'a Query<'a>, setting: Setting<'a>) -> &'a [Output<'a>] {
        // The inner query would take a CTE of its own for a table that the outer clause names.
        if let Some(key) = setting.outer_order.iter().find(|key| key.holds(&|expr| expr.query().is_some())) {
            self.unknown_syntax("a subquery in ORDER BY, after a query in brackets", &key.run);
        }
        let result = self.query(inner, setting);
        self.influences.push(result.rows);
        result.outputs
    }

    fn values(&mut self, rows: &'a [Row<'a>], run: &Run) -> &'a [Output<'a>] {
        let mut columns: Vec<Vec<NodeId>> = Vec::new();
        for row in rows {
            columns.resize_with(columns.len().max(row.values.len()), Vec::new);
            for (value, column) in row.values.iter().zip(&mut columns) {
                let node = self.expr(value).node;
                // A long list is mostly constants.
                if !node.is_constant() || !column.iter().take(2).any(|known| *known == node) {
                    column.push(node);
                }
            }
        }
        let outputs: Vec<_> = (1..)
            .zip(&columns)
            .map(|(number, column)| {
                let name = self.quirks.values_are_numbered.then(|| &*self.arena.alloc_str(&format!("column{number}")));
                Output::shown(name, self.step(Step::Alike, column, run))
            })
            .collect();
        // `VALUES (t.*)` has as many columns as `t`.
        let has_star = rows.iter().take(1).flat_map(|row| row.values).any(expands);
        self.list(outputs.into_iter().chain(has_star.then(|| Output::unknown(NodeId::CONSTANT))))
    }

    fn set_operation(
        &mut self,
        branches: &'a [Query<'a>],
        compares_rows: bool,
        setting: Setting<'a>,
        run: &Run,
    ) -> &'a [Output<'a>] {
        let mut all: Vec<&'a [Output<'a>]> = Vec::new();
        for branch in branches {
            let recursive_cte = if all.is_empty() { setting.recursive_cte } else { None };
            let result = self.query(branch, Setting { is_top: setting.is_top, recursive_cte, ..Setting::default() });
            self.influences.push(result.rows);
            if let Some(cte) = recursive_cte {
                cte.anchor(result.outputs);
            }
            all.push(result.outputs);
        }
        let Some(&first) = all.first() else { return &[] };
        let lines_up = |outputs: &&[Output<'_>]| {
            let is_alike =
                |(a, b): (&Output<'_>, &Output<'_>)| a.presence == b.presence && a.presence != Presence::Unknown;
            outputs.len() == first.len() && outputs.iter().zip(first).all(is_alike)
        };
        if !self.can_afford(all.iter().map(|outputs| outputs.len()).sum()) {
            return first;
        }
        let outputs: Vec<_> = if all.iter().all(lines_up) {
            let merged = |(position, output): (usize, &Output<'a>)| {
                let nodes = self.list(all.iter().filter_map(|outputs| outputs.get(position)).map(|output| output.node));
                Output { node: self.step(Step::Alike, nodes, run), origin: None, ..*output }
            };
            first.iter().enumerate().map(merged).collect()
        } else {
            all.iter().for_each(|outputs| self.need_all(outputs, run));
            let nodes =
                self.list(all.iter().copied().flatten().filter(|output| output.is_present()).map(|output| output.node));
            let node = self.step(Step::Computed, nodes, run);
            first.iter().map(|output| Output { node, origin: None, ..*output }).collect()
        };
        if compares_rows {
            let nodes = self.as_a_whole(&outputs, run);
            self.influence(Step::Grouped, &nodes, run);
        }
        self.list(outputs)
    }

    /// Binds the ORDER BY of a query that has no FROM of its own, and so sees only its outputs.
    fn sort_outputs(&mut self, outputs: &'a [Output<'a>], order: &[&'a Expr<'a>]) -> &'a [Output<'a>] {
        if order.is_empty() {
            return outputs;
        }
        self.scopes.push(Scope::default());
        self.add_relation("", Columns::Query(outputs), Role::Merged, 0);
        for key in order {
            let nodes = match self.outputs_meant(key, outputs, true) {
                Some(nodes) => nodes,
                None if self.quirks.union_order_matches_items => {
                    let known_problems = self.bound.problems.len();
                    self.condition(key);
                    self.bound.problems.truncate(known_problems);
                    self.as_a_whole(outputs, &key.run)
                }
                None => vec![self.expr(key).node],
            };
            self.influence(Step::Computed, &nodes, &key.run);
        }
        self.scopes.pop();
        outputs
    }

    fn select(&mut self, select: &'a Select<'a>, setting: Setting<'a>) -> &'a [Output<'a>] {
        let quirks = self.quirks;
        self.scopes.push(Scope::of_select(select));
        let mark = self.influences.len();
        self.from(select.from, false);
        let before_items = self.influences.len();
        let has_no_keys = select.groups.is_empty() && select.distinct_on.is_empty() && setting.outer_order.is_empty();
        let known_problems = self.bound.problems.len();
        let outputs = self.items(
            select.items,
            setting.is_existence_test
                && select.form == crate::parse::tree::SelectForm::Written
                && !select.distinct
                && has_no_keys,
        );
        if setting.is_existence_test && quirks.exists_ignores_stars {
            let is_own_star =
                |name: &Name<'_>| name.name.is_empty() && select.items.iter().any(|item| item.value.run == name.run);
            let is_ignored =
                |problem: &mut Problem<'_>| matches!(problem, Problem::UnknownColumn(name, _) if is_own_star(name));
            self.bound.problems.extract_if(known_problems.., is_ignored).for_each(drop);
        }
        self.show_aliases(if quirks.where_sees_aliases { outputs } else { &[] });
        let after_items = self.influences.len();
        self.close_from();
        select.filter.iter().for_each(|filter| self.condition(filter));
        let after_filter = self.influences.len();

        if let Some(scope) = self.scopes.last_mut() {
            scope.may_be_skipped = quirks.having_can_skip_tables;
        }
        self.show_aliases(if quirks.expressions_see_aliases { outputs } else { &[] });
        let known_problems = self.bound.problems.len();
        select.groups.iter().for_each(|key| self.group_by(key, outputs));
        select.having.iter().for_each(|expr| self.condition(expr));
        if quirks.outputs_settle_group_names {
            let is_output = |name: &Name<'_>| {
                name.qualifier.is_none()
                    && outputs.iter().filter_map(|it| it.name).any(|own| quirks.same(own, name.name))
            };
            let is_settled =
                |problem: &mut Problem<'_>| matches!(problem, Problem::AmbiguousColumn(name, _) if is_output(name));
            self.bound.problems.extract_if(known_problems.., is_settled).for_each(drop);
        }
        let after_groups = self.influences.len();
        select.windows.iter().for_each(|expr| self.condition(expr));
        let keys = select.distinct_on.iter().map(|key| (key, Step::Grouped));
        for (key, step) in keys.chain(setting.outer_order.iter().map(|key| (*key, Step::Computed))) {
            let nodes = self.outputs_meant(key, outputs, true).unwrap_or_else(|| vec![self.expr(key).node]);
            self.influence(step, &nodes, &key.run);
        }
        if self.lookup.has_masks() {
            let among = |first, second| {
                let runs = [first, second].map(|run: Range<usize>| self.influences.get(run).unwrap_or(&[]));
                self.list(runs.into_iter().flatten().copied())
            };
            self.bound.phases.push(Phases {
                select,
                order: setting.outer_order,
                source: among(mark..before_items, after_items..after_filter),
                groups: among(after_filter..after_groups, 0..0),
                windows: among(before_items..after_items, after_groups..self.influences.len()),
            });
        }
        if select.distinct {
            let nodes = self.as_a_whole(outputs, &select.run);
            self.influence(Step::Grouped, &nodes, &select.run);
        }
        if let Some(scope) = self.scopes.pop() {
            let (relations, equated) = (self.list(scope.relations), self.list(scope.equated));
            self.bound.selects.push(BoundSelect { select, relations, outputs, equated, is_top: setting.is_top });
        }
        outputs
    }

    fn show_aliases(&mut self, outputs: &'a [Output<'a>]) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.aliases = outputs;
        }
    }

    /// A select list, or RETURNING. With `skips_stars`, the outputs go nowhere, and a star reads no column.
    pub(super) fn items(&mut self, items: &'a [Item<'a>], skips_stars: bool) -> &'a [Output<'a>] {
        let mut outputs = bumpalo::collections::Vec::with_capacity_in(items.len(), self.arena);
        let mut later = Vec::new();
        for Item { value, alias } in items {
            match value.kind {
                ExprKind::Star(name) if skips_stars => {
                    if name.qualifier.is_some() {
                        self.relations_of_star(name);
                    }
                    outputs.push(Output::unknown(NodeId::CONSTANT));
                }
                ExprKind::Star(name) => {
                    let item = star_item(self.tokens, name.run.clone(), alias.is_some());
                    outputs.extend(self.star(name, item).iter().map(|column| column.output));
                }
                _ if expands(value) => outputs.push(Output::unknown(self.expr(value).node)),
                _ if self.quirks.aliases_rival_columns
                    && value.holds(&|expr| expr.query().is_some() || is_window(expr)) =>
                {
                    later.push((outputs.len(), value, *alias));
                    outputs.push(Output::shown(None, NodeId::CONSTANT));
                }
                _ => {
                    let bound = self.expr(value);
                    outputs.push(Output {
                        origin: bound.origin,
                        ..Output::shown(alias.or_else(|| self.output_name(value)), bound.node)
                    });
                }
            }
        }
        // In MySQL a subquery or a window can name the other outputs, and MariaDB's windows can number them.
        later.sort_by_key(|(_, value, _)| value.holds(&is_window));
        for (position, value, alias) in later {
            if self.can_afford(outputs.len()) {
                let is_new = |output: &&Output<'_>| {
                    output.name.is_some() && output.origin.is_none_or(|origin| output.name != Some(&origin.column.name))
                };
                self.show_aliases(self.list(outputs.iter().filter(is_new).copied()));
            }
            let mut nodes = vec![self.expr(value).node];
            if value.holds(&numbers_an_output) {
                nodes.extend(outputs.iter().filter(|output| output.is_present()).map(|output| output.node));
            }
            let node = self.step(if nodes.len() == 1 { Step::All } else { Step::Computed }, &nodes, &value.run);
            outputs.get_mut(position).into_iter().for_each(|output| *output = Output::shown(alias, node));
        }
        self.show_aliases(&[]);
        outputs.into_bump_slice()
    }

    /// What the engine calls an output that has no alias, if we are sure of it.
    fn output_name(&self, value: &Expr<'a>) -> Option<&'a str> {
        match value.kind {
            ExprKind::Column(name) => Some(name.name),
            _ if !self.quirks.names_outputs_itself => None,
            ExprKind::Call(call) => Some(call.name.name),
            ExprKind::Cast(inner, _) | ExprKind::Collate(inner) => {
                self.output_name(inner).filter(|name| *name != "?column?")
            }
            ExprKind::Number(_) | ExprKind::Text(_) | ExprKind::Null | ExprKind::Compare(..) => Some("?column?"),
            ExprKind::Operation(name @ ("coalesce" | "nullif" | "array"), _) => Some(name),
            ExprKind::Operation("+" | "-" | "*" | "/" | "||" | "->" | "->>", _) => Some("?column?"),
            ExprKind::Exists(_) => Some("exists"),
            ExprKind::Subquery(query) => deeper(|| self.first_output_name(query)),
            _ => None,
        }
    }

    fn first_output_name(&self, mut query: &'a Query<'a>) -> Option<&'a str> {
        loop {
            query = match query.body {
                Body::Nested(first) | Body::SetOperation { branches: [first, ..], .. } => first,
                Body::Select(Select { items: [item, ..], .. }) => {
                    return item.alias.or_else(|| self.output_name(&item.value));
                }
                _ => return None,
            };
        }
    }

    fn group_by(&mut self, key: &'a Expr<'a>, outputs: &'a [Output<'a>]) {
        if let ExprKind::Operation("grouping set", keys) | ExprKind::Row(keys) = key.kind {
            return keys.iter().for_each(|key| deeper(|| self.group_by(key, outputs)));
        }
        let nodes = self.outputs_meant(key, outputs, false).unwrap_or_else(|| {
            // Even PostgreSQL takes a bare name here for an output, if no column has it.
            let aliases = self.scopes.last().map_or(&[][..], |scope| scope.aliases);
            self.show_aliases(if matches!(key.kind, ExprKind::Column(_)) { outputs } else { aliases });
            let node = self.expr(key).node;
            self.show_aliases(aliases);
            vec![node]
        });
        self.influence(Step::Grouped, &nodes, &key.run);
    }

    /// The outputs that a key of ORDER BY or GROUP BY may stand for: by its number, or with `by_name` by its name.
    fn outputs_meant(&mut self, key: &'a Expr<'a>, outputs: &'a [Output<'a>], by_name: bool) -> Option<Vec<NodeId>> {
        let quirks = self.quirks;
        let present = || outputs.iter().filter(|output| output.is_present());
        if !self.can_afford(outputs.len() / 8) {
            return None;
        }
        let nodes: Vec<_> = match key.kind {
            ExprKind::Column(name) if by_name && name.qualifier.is_none() => {
                let is_named = |output: &&Output<'_>| output.name.is_some_and(|own| quirks.same(own, name.name));
                if present().any(|output| is_named(&output)) {
                    return Some(present().filter(is_named).map(|output| output.node).collect());
                }
                // It may be the name that the engine gives to an output, or else a column of FROM.
                let unnamed = present().filter(|output| output.name.is_none() && output.presence == Presence::Shown);
                let mut nodes: Vec<_> = unnamed.map(|output| output.node).collect();
                if nodes.is_empty()
                    || !(quirks.names_outputs_itself || self.tokens.kind(name.run.start) == crate::text::Kind::Quoted)
                {
                    return None;
                }
                let known_problems = self.bound.problems.len();
                nodes.push(self.column(name).node);
                self.bound.problems.truncate(known_problems);
                nodes
            }
            ExprKind::Number(number) if number >= 1.0 && present().all(|output| output.presence == Presence::Shown) => {
                present().skip(number as usize - 1).take(1).map(|output| output.node).collect()
            }
            // MySQL takes even a parameter for a position.
            ExprKind::Number(_) | ExprKind::Param => present().map(|output| output.node).collect(),
            // SQLite looks through these, as in `ORDER BY 1 COLLATE nocase`.
            ExprKind::Collate(inner) | ExprKind::Operation("+" | "-", [inner]) if quirks.expressions_see_aliases => {
                let mut nodes = self.outputs_meant(inner, outputs, by_name)?;
                if quirks.aliases_rival_columns || !matches!(key.kind, ExprKind::Collate(_)) {
                    nodes.push(self.expr(inner).node);
                }
                vec![self.step(Step::Computed, &nodes, &key.run)]
            }
            _ => return None,
        };
        Some(nodes)
    }
}

/// Whether a value in a list stands for several: `t.*`, or `(value).*`.
fn expands(value: &Expr<'_>) -> bool {
    matches!(value.kind, ExprKind::Star(_) | ExprKind::Operation(".*", _))
}

fn is_window(expr: &Expr<'_>) -> bool {
    matches!(expr.kind, ExprKind::Call(call) if call.is_window)
}

/// `OVER (ORDER BY 1)`
fn numbers_an_output(expr: &Expr<'_>) -> bool {
    let ExprKind::Call(call) = expr.kind else { return false };
    call.is_window
        && call
            .parts
            .iter()
            .skip(call.argument_count)
            .any(|key| matches!(key.kind, ExprKind::Number(_) | ExprKind::Param))
}

/// A star with the brackets and the alias that PostgreSQL ignores in `SELECT (t.*) AS x`. Around a list of columns,
/// they would make one row of it.
fn star_item(tokens: &Tokens<'_>, mut run: Run, has_alias: bool) -> Run {
    while run.start > 0 && tokens.kind(run.start - 1) == Kind::Open && tokens.after(run.start - 1) == run.end + 1 {
        run = run.start - 1..run.end + 1;
    }
    if has_alias {
        run.end += 1 + usize::from(tokens.is(run.end, "as"));
    }
    run
}
