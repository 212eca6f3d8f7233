//! A scope: the FROM clause of one query level, and the names that it gives.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Binder, Columns, NodeId, Origin, Output, Presence, Relation, Role, Sources, Starred};
use crate::{
    name::folded,
    parse::tree::{Expr, JoinKind, Name, Select},
};

/// A longer FROM clause is searched through an index.
const FEW: usize = 16;

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub select: Option<&'a Select<'a>>,
    pub is_change: bool,
    pub relations: Vec<&'a Relation<'a>>,
    /// How many of them are entries of FROM.
    pub entries: usize,
    /// Earlier relations are out of sight of a join's condition, or of a subquery that is not lateral.
    pub visible_from: usize,
    /// FROM as its joins group it, which is what a star follows.
    pub joined: Vec<Joined<'a>>,
    /// In `(a JOIN b) AS j`, what `j.*` stands for.
    pub aliased_joins: Vec<(&'a str, Joined<'a>)>,
    /// The columns that USING and NATURAL merged, each with the relation that stands for it.
    pub merged: Vec<(&'a Relation<'a>, Starred<'a>)>,
    pub equated: Vec<(Origin<'a>, Origin<'a>)>,
    /// The outputs of the select list, while a clause can name them.
    pub aliases: &'a [Output<'a>],
    /// From GROUP BY on, MySQL can pass over these tables.
    pub may_be_skipped: bool,
    /// The conditions and arguments in FROM that SQLite resolves once the clause is complete.
    pub deferred: Vec<&'a Expr<'a>>,
    index: Index,
}

#[derive(Clone, Copy)]
pub(super) enum Joined<'a> {
    Relation(&'a Relation<'a>),
    Join { sides: &'a [Joined<'a>; 2], kind: JoinKind, merged: &'a [Starred<'a>] },
}

/// Positions among the relations, by name in lower case.
#[derive(Default)]
struct Index {
    /// How many relations it covers.
    length: usize,
    by_alias: FxHashMap<String, Vec<usize>>,
    by_column: FxHashMap<String, Vec<usize>>,
    /// The subqueries and functions that may have any column.
    open: Vec<usize>,
    /// One of the tables that may have any column.
    open_table: Option<usize>,
}

impl<'a> Scope<'a> {
    pub fn of_select(select: &'a Select<'a>) -> Self {
        Self { select: Some(select), ..Self::default() }
    }

    pub fn of_change() -> Self {
        Self { is_change: true, ..Self::default() }
    }

    /// Keeps only the first relations, or takes note that some were renamed.
    pub fn truncate(&mut self, length: usize) {
        self.relations.truncate(length);
        if self.index.length > 0 {
            self.index = Index::default();
        }
    }

    /// The positions of the relations that could bear on a name. `wants_all` includes every unknown table.
    pub fn candidates(
        &mut self,
        name: &Name<'_>,
        wants_all: bool,
    ) -> std::iter::Chain<Range<usize>, std::vec::IntoIter<usize>> {
        if self.relations.len() <= FEW || name.qualifier.is_none() && wants_all {
            return (0..self.relations.len()).chain(Vec::new());
        }
        self.extend_index();
        let Index { by_alias, by_column, open, open_table, .. } = &self.index;
        let key = folded(name.qualifier.unwrap_or(name.name));
        let mut found = by_alias.get(&key).cloned().unwrap_or_else(Vec::new);
        if name.qualifier.is_none() {
            found.extend(by_column.get(&key).into_iter().flatten().chain(open).chain(open_table));
        }
        found.sort_unstable();
        found.dedup();
        (0..0).chain(found)
    }

    fn extend_index(&mut self) {
        let index = &mut self.index;
        for (position, relation) in self.relations.iter().enumerate().skip(index.length) {
            let table_name = relation.table().map(|table| table.name().name);
            for alias in [relation.alias].into_iter().chain(relation.join_alias.get()).chain(table_name) {
                index.by_alias.entry(folded(alias)).or_default().push(position);
            }
            let mut add = |name: &str| index.by_column.entry(folded(name)).or_default().push(position);
            match relation.columns {
                Columns::Table(table) => {
                    table.written.alias.columns.iter().for_each(|name| add(name));
                    table.entry.iter().flat_map(|entry| &entry.columns).for_each(|column| add(&column.name));
                    if table.entry.is_none_or(|entry| entry.has_unlisted_columns) {
                        index.open_table = Some(position);
                    }
                }
                Columns::Query(outputs) => {
                    outputs.iter().filter_map(|output| output.name).for_each(add);
                    if outputs.iter().any(|output| output.name.is_none()) {
                        index.open.push(position);
                    }
                }
                Columns::Function(..) => index.open.push(position),
            }
        }
        index.length = self.relations.len();
    }
}

impl<'a> Output<'a> {
    pub(super) fn shown(name: Option<&'a str>, node: NodeId) -> Self {
        Self { name, node, origin: None, presence: Presence::Shown }
    }

    pub(super) fn unknown(node: NodeId) -> Self {
        Self { name: None, node, origin: None, presence: Presence::Unknown }
    }

    /// Whether the engine sees it, once the stars are spelled out.
    pub fn is_present(&self) -> bool {
        self.presence != Presence::LeftOut
    }
}

impl<'a> Binder<'_, 'a> {
    /// Adds a relation to the innermost scope.
    pub(super) fn add_relation(
        &mut self,
        alias: &'a str,
        columns: Columns<'a>,
        role: Role,
        reads: Sources,
    ) -> &'a Relation<'a> {
        let own = match self.scopes.last_mut() {
            Some(scope) if role == Role::Entry => {
                scope.entries += 1;
                if scope.is_change { 1 << (scope.entries - 1).min(63) } else { 0 }
            }
            _ => 0,
        };
        let (join_alias, merged_away, merged_under_alias) = Default::default();
        let relation = &*self.arena.alloc(Relation {
            alias,
            columns,
            role,
            reads: own | reads,
            join_alias,
            merged_away,
            merged_under_alias,
        });
        if let Some(scope) = self.scopes.last_mut() {
            scope.relations.push(relation);
        }
        relation
    }

    /// How many relations the innermost scope has.
    pub(super) fn relation_count(&self) -> usize {
        self.scopes.last().map_or(0, |scope| scope.relations.len())
    }

    /// The relations of the innermost scope in a range of positions.
    pub(super) fn relations_in(&mut self, range: Range<usize>) -> Vec<&'a Relation<'a>> {
        if !self.can_afford(range.len() / 8) {
            return Vec::new();
        }
        self.scopes.last().and_then(|scope| scope.relations.get(range)).map_or_else(Vec::new, <[_]>::to_vec)
    }

    /// Does some work while the innermost scope shows only its relations from `first` on.
    pub(super) fn seeing_from<T>(&mut self, first: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.scopes.last_mut().map(|scope| std::mem::replace(&mut scope.visible_from, first));
        let result = work(self);
        if let Some((scope, before)) = self.scopes.last_mut().zip(before) {
            scope.visible_from = before;
        }
        result
    }

    /// Whether a relation goes by the qualifier of a name.
    pub(super) fn answers_to(&self, relation: &Relation<'_>, qualifier: &str, schema: Option<&str>) -> bool {
        let same = |alias: &str| self.quirks.same(alias, qualifier);
        let own_schema = relation.table().and_then(|table| table.entry?.name.schema.as_deref());
        match relation.join_alias.get() {
            _ if schema.zip(own_schema).is_some_and(|(written, own)| !self.quirks.same(written, own)) => false,
            // `public.users.id` passes over a subquery that is called `users`.
            _ if schema.is_some() && relation.table().is_none() && !self.quirks.qualified_names_look_further => false,
            Some(join_alias) => same(join_alias) || self.quirks.join_alias_keeps_inner_names && same(relation.alias),
            None => same(relation.alias),
        }
    }
}
