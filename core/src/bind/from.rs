//! Binds the entries of FROM, and the joins between them.

use std::{cell::Cell, ops::Range};

use super::{
    Binder, Columns, NodeId, Output, Place, Presence, Problem, Relation, Role, Spelling, Starred, Step, TableUse,
    columns::{Supply, Value},
    queries::Setting,
    quirks::MergedColumns,
    scope::Joined,
};
use crate::{
    parse::tree::{Expr, FromItem, Join, JoinKind, Name, NamedTable},
    text::{Run, deeper},
};

/// The column that one side of a join gives to USING.
struct Side<'a> {
    value: Value<'a>,
    spelling: Spelling<'a>,
}

impl<'a> Binder<'_, 'a> {
    /// Adds entries to the innermost scope. A write's target is a table even if a CTE has its name.
    pub(super) fn from(&mut self, items: &'a [FromItem<'a>], starts_with_target: bool) {
        for (position, item) in items.iter().enumerate() {
            let joined = self.source(item, starts_with_target && position == 0);
            if let Some(scope) = self.scopes.last_mut() {
                scope.joined.push(joined);
            }
        }
    }

    /// Binds what waited for the whole of FROM.
    pub(super) fn close_from(&mut self) {
        let deferred = self.scopes.last_mut().map(|scope| std::mem::take(&mut scope.deferred));
        for expr in deferred.into_iter().flatten() {
            self.condition(expr);
        }
    }

    fn source(&mut self, item: &'a FromItem<'a>, is_target: bool) -> Joined<'a> {
        let outer_reads = std::mem::take(&mut self.reads);
        let (alias, columns) = match *item {
            FromItem::Join(join) => {
                let joined = deeper(|| self.join(join));
                self.reads |= outer_reads;
                return joined;
            }
            FromItem::Table(table) => {
                let cte = if is_target { None } else { self.use_cte(table.name) };
                let columns = match cte {
                    Some(outputs) => Columns::Query(self.renamed(outputs, table.alias.columns, &table.run)),
                    None => Columns::Table(self.table(table)),
                };
                self.in_from(table.sample);
                self.in_from(table.arguments.unwrap_or(&[]));
                (table.alias.name.unwrap_or(table.name.name), columns)
            }
            FromItem::Query { query, alias, lateral } => {
                let first = if lateral { 0 } else { self.relation_count() };
                let result = self.seeing_from(first, |binder| binder.query(query, Setting::default()));
                let result = self.reorderable(query, Place::Table, result);
                self.influences.push(result.rows);
                (alias.name.unwrap_or(""), Columns::Query(self.renamed(result.outputs, alias.columns, &query.run)))
            }
            FromItem::Function { calls, alias } => {
                // Its arguments decide its rows, so nothing more need flow to its columns.
                self.in_from(calls);
                (alias.name.unwrap_or(""), Columns::Function(alias.columns, NodeId::CONSTANT))
            }
        };
        let relation = self.add_relation(alias, columns, Role::Entry, self.reads);
        self.reads |= outer_reads;
        Joined::Relation(relation)
    }

    fn table(&mut self, written: &'a NamedTable<'a>) -> &'a TableUse<'a> {
        let Name { qualifier, name, run, .. } = written.name;
        let table = &*self.arena.alloc(TableUse {
            index: self.bound.tables.len(),
            written,
            entry: self.lookup.table(*qualifier, name),
            select: self.scopes.last().and_then(|scope| scope.select),
            is_optional: Cell::new(false),
            is_in_aliased_join: Cell::new(false),
        });
        self.bound.tables.push(table);
        if table.entry.is_none() {
            self.bound.problems.push(Problem::UnknownTable(written.name));
        }
        let rows = self.leaf(Step::Table(table), run);
        self.influences.push(rows);
        // Nobody knows which columns of an unknown table a list of aliases renames.
        let hides_names =
            !written.alias.columns.is_empty() && table.entry.is_none_or(|entry| entry.has_unlisted_columns);
        if hides_names || written.arguments.is_some() {
            let row = self.leaf(Step::Row(table), run);
            self.influence(Step::Computed, &[row], run);
        }
        table
    }

    /// Outputs under a list of aliases.
    pub(super) fn renamed(&mut self, outputs: &'a [Output<'a>], names: &'a [&'a str], run: &Run) -> &'a [Output<'a>] {
        if names.is_empty() || !self.can_afford(outputs.len()) {
            return outputs;
        }
        self.need_all(outputs.get(..names.len()).unwrap_or(outputs), run);
        if outputs.iter().take(names.len()).all(|output| output.presence != Presence::Unknown) {
            let renamed = |(position, output): (usize, &Output<'a>)| Output {
                name: names.get(position).copied().or(output.name),
                ..*output
            };
            return self.list(outputs.iter().enumerate().map(renamed));
        }
        let any = self.list(outputs.iter().map(|output| output.node));
        let node = self.step(Step::Computed, any, run);
        self.list(names.iter().map(|name| Output::shown(Some(name), node)).chain([Output::unknown(node)]))
    }

    /// Binds a part of FROM now, or in SQLite once the clause is complete.
    fn in_from(&mut self, exprs: &'a [Expr<'a>]) {
        match self.scopes.last_mut() {
            Some(scope) if self.quirks.join_conditions_see_later_tables => scope.deferred.extend(exprs),
            _ => exprs.iter().for_each(|expr| self.condition(expr)),
        }
    }

    fn join(&mut self, join: &'a Join<'a>) -> Joined<'a> {
        let first = self.relation_count();
        let left = self.source(&join.left, false);
        let middle = self.relation_count();
        let right = self.source(&join.right, false);
        let end = self.relation_count();
        for (is_optional, side) in [(join.kind.keeps_right(), first..middle), (join.kind.keeps_left(), middle..end)] {
            let relations = if is_optional { self.relations_in(side) } else { Vec::new() };
            relations.iter().filter_map(|relation| relation.table()).for_each(|table| table.is_optional.set(true));
        }
        self.seeing_from(first, |binder| binder.in_from(join.on.as_slice()));
        let names = if join.natural { self.common_names([left, right], &join.run) } else { join.using };
        let merged: Vec<_> = names.iter().map(|name| self.merge(name, join, first..middle, middle..end)).collect();
        let merged = self.list(merged);
        if !merged.is_empty() {
            let reads = self.relations_in(first..end).iter().fold(0, |all, relation| all | relation.reads);
            let outputs = self.list(merged.iter().map(|column| column.output));
            let relation =
                self.add_relation(join.using_alias.unwrap_or(""), Columns::Query(outputs), Role::Merged, reads);
            if let Some(scope) = self.scopes.last_mut() {
                scope.merged.extend(merged.iter().map(|column| (relation, *column)));
            }
        }
        let joined = Joined::Join { sides: self.arena.alloc([left, right]), kind: join.kind, merged };
        match join.alias.name {
            Some(alias) => self.alias_join(joined, alias, join, first),
            None => joined,
        }
    }

    /// The columns that a NATURAL join compares. Where a side's columns are unknown, it may compare any.
    fn common_names(&mut self, sides: [Joined<'a>; 2], run: &Run) -> &'a [&'a str] {
        let [left, right] = sides.map(|side| {
            let mut columns = Vec::new();
            self.columns_of(side, true, run, &mut columns);
            columns
        });
        if left.iter().chain(&right).any(|column| column.output.presence == Presence::Unknown) {
            let all = self.list(left.iter().chain(&right).map(|column| column.output.node));
            self.influence(Step::Computed, all, run);
        }
        let unnamed = self.list(
            left.iter().chain(&right).filter(|column| column.output.name.is_none()).map(|column| column.output.node),
        );
        self.influence(Step::Computed, unnamed, run);
        if !self.can_afford(left.len() * right.len() / 8) {
            return &[];
        }
        let is_common =
            |name: &&str| right.iter().filter_map(|column| column.output.name).any(|own| self.quirks.same(own, name));
        // SQLite takes `a, b NATURAL JOIN c` although both `a` and `b` have the column.
        let mut common: Vec<&str> = Vec::new();
        for name in left.iter().filter_map(|column| column.output.name).filter(is_common) {
            if self.can_afford(common.len() / 8) && !common.iter().any(|known| self.quirks.same(known, name)) {
                common.push(name);
            }
        }
        self.list(common)
    }

    /// Compares the columns of one name on both sides, which become one.
    fn merge(&mut self, name: &'a str, join: &Join<'a>, left: Range<usize>, right: Range<usize>) -> Starred<'a> {
        let column = &*self.arena.alloc(Name::bare(name, join.run.clone()));
        let (left, right) = (self.side(column, left), self.side(column, right));
        self.influence(Step::Equated, &[left.value.node, right.value.node], &join.run);
        if let Some((scope, pair)) = self.scopes.last_mut().zip(left.value.origin.zip(right.value.origin)) {
            scope.equated.push(pair);
        }
        let Side { value, spelling } = match (join.kind, left.spelling, right.spelling) {
            (JoinKind::Inner | JoinKind::Left, ..) => left,
            (JoinKind::Right, ..) => right,
            (JoinKind::Full, Spelling::Impossible, _) | (JoinKind::Full, _, Spelling::Impossible) => {
                Side { value: left.value.node.into(), spelling: Spelling::Impossible }
            }
            (JoinKind::Full, first, second) => {
                Side { value: left.value.node.into(), spelling: Spelling::Coalesced(self.arena.alloc([first, second])) }
            }
        };
        Starred { output: Output { origin: value.origin, ..Output::shown(Some(name), value.node) }, spelling }
    }

    fn side(&mut self, name: &'a Name<'a>, mut positions: Range<usize>) -> Side<'a> {
        let (quirks, is_watched) = (self.quirks, self.lookup.watches(name.name));
        let (mut feeds, mut found, mut is_possible, mut sure) = (Vec::new(), None, false, Vec::new());
        let relations = self.relations_in(positions.clone());
        for relation in relations
            .iter()
            .filter(|relation| !relation.merged_away.get().iter().any(|own| quirks.same(own, name.name)))
        {
            let supply = self.supply(relation, name, is_watched);
            is_possible |= match supply {
                Supply::Hardly(_) => self.can_name_unnamed(relation, name),
                _ => !matches!(supply, Supply::No),
            };
            match supply {
                Supply::Surely(value) => {
                    feeds.push(value.node);
                    sure.push(*relation);
                    found.get_or_insert(Side { value, spelling: self.spelling_in(relation, name.name) });
                }
                Supply::Maybe(node) | Supply::Hardly(node) => feeds.extend((!node.is_constant()).then_some(node)),
                Supply::No => continue,
            }
            relation.merged_away.set(self.list(relation.merged_away.get().iter().copied().chain([name.name])));
        }
        if found.is_none() && quirks.joins_may_regroup {
            positions = 0..positions.start;
            for relation in self.relations_in(positions) {
                if let Supply::Surely(Value { node, .. }) | Supply::Maybe(node) =
                    self.supply(relation, name, is_watched)
                {
                    feeds.extend((!node.is_constant()).then_some(node));
                }
            }
        }
        if !is_possible {
            self.bound.problems.push(Problem::UnknownColumn(name, self.list(relations.into_iter().take(8))));
        } else if sure.len() > 1 && quirks.merged_columns != MergedColumns::InPlace {
            self.bound.problems.push(Problem::AmbiguousColumn(name, self.list(sure.into_iter().take(16))));
        }
        let node = self.step(Step::Either, &feeds, &name.run);
        let found = found.unwrap_or(Side { value: node.into(), spelling: Spelling::Impossible });
        Side { value: Value { node, ..found.value }, ..found }
    }

    /// How to write a column of one side of a join. That of an inner join's merged column is known from that join.
    fn spelling_in(&self, relation: &'a Relation<'a>, name: &'a str) -> Spelling<'a> {
        if relation.role != Role::Merged {
            return Spelling::Column(relation, name);
        }
        let is_named = |(own, merged): &&(&Relation<'_>, Starred<'a>)| {
            std::ptr::addr_eq(*own, relation) && merged.output.name.is_some_and(|own| self.quirks.same(own, name))
        };
        self.scopes
            .last()
            .and_then(|scope| scope.merged.iter().rfind(is_named))
            .map_or(Spelling::Impossible, |(_, merged)| merged.spelling)
    }

    /// `(a JOIN b) AS j`, whose relations start at `first`.
    fn alias_join(&mut self, joined: Joined<'a>, alias: &'a str, join: &'a Join<'a>, first: usize) -> Joined<'a> {
        let inner = self.relations_in(first..self.relation_count());
        inner.iter().filter_map(|relation| relation.table()).for_each(|table| table.is_in_aliased_join.set(true));
        if join.alias.columns.is_empty() {
            for relation in &inner {
                relation.join_alias.set(Some(alias));
                relation.merged_under_alias.set(relation.merged_away.get());
            }
            if let Some(scope) = self.scopes.last_mut() {
                scope.truncate(scope.relations.len());
                scope.aliased_joins.push((alias, joined));
            }
            return joined;
        }
        // Its columns are renamed by their positions, which a catalog that is out of date would get wrong.
        let node = self.whole_rows(&inner, &join.run);
        self.influences.push(node);
        if let Some(scope) = self.scopes.last_mut() {
            scope.truncate(first);
        }
        let reads = inner.iter().fold(0, |all, relation| all | relation.reads);
        let outputs =
            join.alias.columns.iter().map(|name| Output::shown(Some(name), node)).chain([Output::unknown(node)]);
        Joined::Relation(self.add_relation(alias, Columns::Query(self.list(outputs)), Role::Entry, reads))
    }
}
