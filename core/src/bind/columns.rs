//! Resolves the name of a column.

use bumpalo::collections::Vec as List;

use super::{
    Binder, CallForm, CallUse, Columns, NodeId, Origin, Output, Presence, Problem, Reference, Relation, Role, Sources,
    Step, TableUse, quirks::MergedColumns,
};
use crate::{
    catalog::TableKind,
    parse::tree::Name,
    text::{Kind, Run},
};

/// A value, as the binder follows it.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub node: NodeId,
    pub origin: Option<Origin<'a>>,
}

impl From<NodeId> for Value<'_> {
    fn from(node: NodeId) -> Self {
        Self { node, origin: None }
    }
}

/// Whether a relation has a column.
pub(super) enum Supply<'a> {
    Surely(Value<'a>),
    /// It has columns that nobody listed.
    Maybe(NodeId),
    /// It is not known to, but an output whose name we do not know would be fed by this.
    Hardly(NodeId),
    No,
}

/// What the search for one name has found so far.
pub(super) struct Search<'a> {
    /// Everything that may be the value.
    feeds: List<'a, NodeId>,
    /// The relations that have it, or else may, in the nearest scope where any does.
    suppliers: List<'a, &'a Relation<'a>>,
    origin: Option<Origin<'a>>,
    is_sure: bool,
    /// Something has it or may have it, so the name is no mistake.
    pub is_possible: bool,
}

impl<'a> Binder<'_, 'a> {
    pub(super) fn column(&mut self, name: &'a Name<'a>) -> Value<'a> {
        let mut search = self.search(name);
        if !search.is_possible {
            let in_sight = self.in_sight();
            self.bound.problems.push(Problem::UnknownColumn(name, in_sight));
            if name.qualifier.is_some() {
                // Whatever the engine makes of the qualifier, it must not reach a closed column.
                let bare = self.arena.alloc(Name::bare(name.name, name.run.clone()));
                let unqualified = self.search(bare);
                search.feeds.extend(unqualified.feeds);
                search.suppliers = unqualified.suppliers;
            }
        } else if search.is_sure && search.suppliers.len() > 1 && !self.is_merged(name, &search.suppliers) {
            self.bound
                .problems
                .push(Problem::AmbiguousColumn(name, self.list(search.suppliers.iter().copied().take(16))));
        }
        let reads = search.suppliers.iter().fold(0, |all, relation| all | relation.reads);
        let relation = if let [only] = *search.suppliers { Some(only) } else { None };
        let is_proposed = relation.is_some_and(|relation| relation.role == Role::Proposed);
        self.refer(Reference { name, relation, origin: search.origin, reads, is_proposed });
        // `excluded.phone` is as closed as the column, and can also be the caller's guess at it.
        if search.suppliers.iter().any(|relation| relation.role == Role::Proposed) {
            search.feeds.push(NodeId::CONSTANT);
        }
        Value { node: self.step(Step::Either, &search.feeds, &name.run), origin: search.origin }
    }

    /// SQLite takes `t.id` in `t JOIN t USING (id)` for the one merged column.
    fn is_merged(&self, name: &Name<'_>, suppliers: &[&Relation<'_>]) -> bool {
        let merges =
            |relation: &&Relation<'_>| relation.merged_away.get().iter().any(|own| self.quirks.same(own, name.name));
        name.qualifier.is_some()
            && self.quirks.merged_columns == MergedColumns::InPlace
            && suppliers.iter().skip(1).all(merges)
    }

    pub(super) fn refer(&mut self, reference: Reference<'a>) {
        self.reads |= reference.reads;
        self.bound.references.push(reference);
    }

    /// What may be the value of a name, from where the binder stands.
    pub(super) fn possible_value(&mut self, name: &'a Name<'a>) -> (NodeId, bool) {
        let search = self.search(name);
        (self.step(Step::Either, &search.feeds, &name.run), search.is_possible)
    }

    fn search(&mut self, name: &'a Name<'a>) -> Search<'a> {
        let (feeds, suppliers) = (List::new_in(self.arena), List::new_in(self.arena));
        let mut search = Search { feeds, suppliers, origin: None, is_sure: false, is_possible: false };
        let is_watched = self.lookup.watches(name.name);
        let settled_at =
            (0..self.scopes.len()).rev().find(|depth| self.search_scope(*depth, name, is_watched, &mut search));
        if !search.is_sure && name.qualifier.is_none() && self.quirks.tables_are_values {
            let relations = self.relations_named(name.name, None);
            search.is_possible |= !relations.is_empty();
            let rows = self.whole_rows(&relations, &name.run);
            search.feeds.extend((!relations.is_empty()).then_some(rows));
            search.suppliers.extend(relations);
        }
        let matters = self.lookup.has_column_rules() || !search.is_possible;
        if let Some((outer_scopes, strays)) = &mut self.strays
            && matters
            && settled_at.is_none_or(|depth| depth < *outer_scopes)
        {
            strays.push(name);
        }
        search
    }

    /// Adds what one scope has, and says whether the search ends there.
    fn search_scope(&mut self, depth: usize, name: &'a Name<'a>, is_watched: bool, search: &mut Search<'a>) -> bool {
        let quirks = self.quirks;
        let Some(scope) = self.scopes.get_mut(depth) else { return false };
        let is_special = quirks.is_key_alias(name.name) || quirks.system_columns.contains(&name.name);
        let candidates = scope.candidates(name, is_watched || is_special || scope.is_change);
        let (visible_from, aliases, may_be_skipped) = (scope.visible_from, scope.aliases, scope.may_be_skipped);
        let is_nearest = search.suppliers.is_empty();
        let (mut sure, mut passed_over) = (List::new_in(self.arena), List::new_in(self.arena));
        let (mut has_qualifier, mut is_spelt_alike) = (false, true);
        for position in candidates {
            let Some(&relation) = self.scopes.get(depth).and_then(|scope| scope.relations.get(position)) else { break };
            if !self.can_afford(1) {
                return true;
            }
            if !self.can_supply(relation, name) {
                continue;
            }
            if position < visible_from {
                passed_over.extend(quirks.joins_may_regroup.then_some(relation));
                continue;
            }
            has_qualifier = name.qualifier.is_some();
            match self.supply(relation, name, is_watched) {
                Supply::Surely(value) => {
                    is_spelt_alike &= name.qualifier.is_none_or(|written| written == relation.qualifier());
                    sure.push(relation);
                    search.feeds.push(value.node);
                    search.origin =
                        if search.is_possible && !search.is_sure { None } else { search.origin.or(value.origin) };
                }
                Supply::Maybe(node) => {
                    search.feeds.extend((!node.is_constant()).then_some(node));
                    search.suppliers.extend(is_nearest.then_some(relation));
                    search.is_possible = true;
                }
                Supply::Hardly(node) => {
                    search.feeds.extend((!node.is_constant()).then_some(node));
                    search.is_possible |= self.can_name_unnamed(relation, name);
                    search.suppliers.extend((is_nearest && has_qualifier).then_some(relation));
                }
                Supply::No => passed_over.push(relation),
            }
        }
        let has_column = !sure.is_empty();
        if has_column && is_nearest {
            search.suppliers = sure;
        }
        if !has_column {
            self.pass_over(&passed_over, name, is_watched, search);
        }
        let is_alias = name.qualifier.is_none()
            && (!has_column || quirks.aliases_rival_columns)
            && self.search_aliases(aliases, name, search);
        search.is_sure |= is_nearest && (has_column || is_alias && search.suppliers.is_empty());
        search.is_possible |= has_column || is_alias;
        let may_go_on = may_be_skipped || name.schema.is_some() || quirks.table_case_may_matter && !is_spelt_alike;
        (has_column || is_alias || has_qualifier && !quirks.qualified_names_look_further) && !may_go_on
    }

    fn can_supply(&self, relation: &Relation<'_>, name: &Name<'_>) -> bool {
        let is_among = |merged: &[&str]| merged.iter().any(|merged| self.quirks.same(merged, name.name));
        match (name.qualifier, relation.role) {
            (Some(qualifier), _) => {
                let is_joins = relation.join_alias.get().is_some_and(|alias| self.quirks.same(alias, qualifier));
                self.answers_to(relation, qualifier, name.schema)
                    && !(is_joins && is_among(relation.merged_under_alias.get()))
            }
            (None, Role::Entry | Role::Merged) => !is_among(relation.merged_away.get()),
            // MySQL's `AS new (a, b)` gives bare names.
            (None, Role::Proposed) => relation.table().is_none(),
            (None, Role::RowAlias) => false,
        }
    }

    /// A table may have gained the column since the catalog was read, and in PostgreSQL `alias.name` may be a call.
    fn pass_over(
        &mut self,
        relations: &[&'a Relation<'a>],
        name: &'a Name<'a>,
        is_watched: bool,
        search: &mut Search<'a>,
    ) {
        for relation in relations {
            match (self.supply(relation, name, is_watched), relation.table()) {
                (Supply::Surely(Value { node, .. }) | Supply::Maybe(node) | Supply::Hardly(node), _) => {
                    search.feeds.push(node)
                }
                (Supply::No, Some(table)) if is_watched => {
                    search.feeds.push(self.table_column(table, name.name, true, &name.run))
                }
                (Supply::No, _) => {}
            }
        }
    }

    fn search_aliases(&mut self, aliases: &'a [Output<'a>], name: &Name<'_>, search: &mut Search<'a>) -> bool {
        let quirks = self.quirks;
        let is_named =
            |output: &&Output<'_>| output.is_present() && output.name.is_some_and(|own| quirks.same(own, name.name));
        let before = search.feeds.len();
        if self.can_afford(aliases.len() / 8) {
            search.feeds.extend(aliases.iter().filter(is_named).map(|output| output.node));
        }
        if let Some(output) = aliases.iter().find(is_named) {
            search.origin = if before == 0 { output.origin } else { output.origin.and(search.origin) };
        }
        search.feeds.len() > before
    }

    pub(super) fn supply(&mut self, relation: &'a Relation<'a>, name: &'a Name<'a>, is_watched: bool) -> Supply<'a> {
        let supply = match relation.columns {
            Columns::Table(table) => self.supply_from_table(table, name, is_watched),
            Columns::Query(outputs) => self.supply_from_outputs(outputs, name),
            Columns::Function(names, node) if names.iter().any(|own| self.quirks.same(own, name.name)) => {
                Supply::Surely(node.into())
            }
            Columns::Function(_, node) => Supply::Hardly(node),
        };
        if matches!(supply, Supply::Surely(_)) || name.qualifier.is_none() || !self.quirks.tables_are_values {
            return supply;
        }
        // `alias.name` calls a function if no column has that name.
        let form =
            if matches!(relation.columns, Columns::Function(..)) { CallForm::AfterValue } else { CallForm::AfterRow };
        self.bound.calls.push(CallUse { name, form });
        if self.lookup.takes_row(name.name) { Supply::Maybe(self.whole_rows(&[relation], &name.run)) } else { supply }
    }

    fn supply_from_table(&mut self, table: &'a TableUse<'a>, name: &'a Name<'a>, is_watched: bool) -> Supply<'a> {
        let (quirks, run) = (self.quirks, &name.run);
        let columns = table.entry.map_or(&[][..], |entry| &entry.columns);
        let is_virtual = table.entry.is_some_and(|entry| entry.kind == TableKind::Virtual);
        let found = columns
            .iter()
            .enumerate()
            .find(|(position, column)| quirks.same(table.column_name(*position, column), name.name));
        if let Some((position, column)) = found {
            // The hidden columns of a full-text table search, rank and quote all the others.
            let node = match is_virtual && column.is_hidden {
                true => self.leaf(Step::Row(table), run),
                false => self.table_column(table, &column.name, true, run),
            };
            return Supply::Surely(Value { node, origin: Some(Origin { table, position, column }) });
        }
        let is_open = table.entry.is_none_or(|entry| entry.has_unlisted_columns);
        let is_search_column = || {
            quirks.tables_have_search_column
                && (quirks.same(table.alias(), name.name) || quirks.same(table.name().name, name.name))
        };
        match table.entry.map(|entry| entry.primary_key.as_slice()) {
            Some([key]) if quirks.is_key_alias(name.name) => Supply::Maybe(self.table_column(table, key, true, run)),
            _ if is_open && (quirks.is_key_alias(name.name) || is_search_column()) => {
                Supply::Maybe(self.leaf(Step::Row(table), run))
            }
            // A full-text table has the rowid of its content.
            _ if is_virtual && quirks.is_key_alias(name.name) => {
                Supply::Maybe(self.table_column(table, "rowid", true, run))
            }
            _ if is_open && is_watched => Supply::Maybe(self.table_column(table, name.name, true, run)),
            _ if is_open || quirks.is_key_alias(name.name) || quirks.system_columns.contains(&name.name) => {
                Supply::Maybe(NodeId::CONSTANT)
            }
            _ => Supply::No,
        }
    }

    fn supply_from_outputs(&mut self, outputs: &'a [Output<'a>], name: &Name<'_>) -> Supply<'a> {
        let quirks = self.quirks;
        if !self.can_afford(outputs.len() / 8) {
            return Supply::No;
        }
        let is_named = |output: &&Output<'_>| output.name.is_some_and(|own| quirks.same(own, name.name));
        let shown = outputs.iter().filter(is_named).find(|output| output.is_present());
        if let Some(output) = shown.or_else(|| outputs.iter().find(is_named)) {
            let alike = self.list(
                outputs
                    .iter()
                    .filter(is_named)
                    .filter(|other| other.presence == output.presence)
                    .map(|other| other.node),
            );
            let value = self.step(Step::Either, alike, &name.run);
            return Supply::Surely(Value { node: self.step(Step::Named, &[value], &name.run), origin: output.origin });
        }
        // SQLite calls the second of two outputs named `a` by the name `a:1`.
        let may_be_any = name.name.contains(':');
        let unnamed =
            self.list(outputs.iter().filter(|output| output.name.is_none() || may_be_any).map(|output| output.node));
        let value = self.step(Step::Either, unnamed, &name.run);
        match self.step(Step::Named, &[value], &name.run) {
            node if outputs.iter().any(|output| output.presence == Presence::Unknown) => Supply::Maybe(node),
            _ if unnamed.is_empty() => Supply::No,
            node => Supply::Hardly(node),
        }
    }

    /// Whether a name could be that of an output whose name we do not know. Outside PostgreSQL that is its text.
    pub(super) fn can_name_unnamed(&self, relation: &Relation<'_>, name: &Name<'_>) -> bool {
        // A name in USING has the run of its join, which ends in a bracket.
        let last = name.run.end.wrapping_sub(1);
        let is_quoted = match self.tokens.kind(last) {
            Kind::Close => (self.tokens.get(last).link as usize..last).any(|at| self.tokens.kind(at) == Kind::Quoted),
            kind => kind == Kind::Quoted,
        };
        let is_numbered = name.name.starts_with("column_") || name.name.starts_with("Name_exp_");
        matches!(relation.columns, Columns::Function(..))
            || self.quirks.names_outputs_itself
            || is_quoted
            || is_numbered
    }

    pub(super) fn table_column(&mut self, table: &'a TableUse<'a>, name: &'a str, is_named: bool, run: &Run) -> NodeId {
        self.leaf(Step::Column { table, name, is_named }, run)
    }

    /// The relations that go by a name, in the nearest scope that has any.
    pub(super) fn relations_named(&mut self, qualifier: &'a str, schema: Option<&'a str>) -> Vec<&'a Relation<'a>> {
        let name = Name { schema, qualifier: Some(qualifier), name: "", run: 0..0 };
        let mut found: Vec<&Relation<'_>> = Vec::new();
        for depth in (0..self.scopes.len()).rev() {
            let Some(candidates) = self.scopes.get_mut(depth).map(|scope| scope.candidates(&name, false)) else {
                break;
            };
            let Some(scope) = self.scopes.get(depth) else { break };
            let visible =
                candidates.filter(|position| *position >= scope.visible_from).filter_map(|at| scope.relations.get(at));
            found.extend(visible.filter(|relation| self.answers_to(relation, qualifier, schema)));
            let is_certain = schema.is_none()
                || found.iter().all(|relation| relation.table().is_some_and(|table| table.entry.is_some()));
            if !self.can_afford(found.len()) || !found.is_empty() && is_certain {
                break;
            }
        }
        found
    }

    /// The entries that a name could have meant, the nearest first.
    pub(super) fn in_sight(&self) -> &'a [&'a Relation<'a>] {
        const MOST: usize = 32;
        if self.bound.problems.len() > MOST {
            return &[];
        }
        let visible = self.scopes.iter().rev().flat_map(|scope| scope.relations.iter().skip(scope.visible_from));
        self.list(visible.copied().filter(|relation| relation.role == Role::Entry).take(MOST))
    }

    /// The write's own tables that may have any column.
    pub(super) fn open_sources(&self) -> Sources {
        let own = self.scopes.iter().filter(|scope| scope.is_change).flat_map(|scope| &scope.relations);
        let is_open = |relation: &&&Relation<'_>| match relation.columns {
            Columns::Table(table) => table.entry.is_none(),
            Columns::Query(outputs) => outputs.iter().any(|output| output.presence == Presence::Unknown),
            Columns::Function(..) => false,
        };
        own.filter(is_open).fold(0, |all, relation| all | relation.reads)
    }
}
