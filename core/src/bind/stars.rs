//! Works out the columns that a star or a whole row stands for.

use super::{
    Binder, Columns, NodeId, Origin, Output, Presence, Problem, Reference, Relation, Role, Spelling, Star, Starred,
    Step, quirks::MergedColumns, scope::Joined,
};
use crate::{
    parse::tree::{JoinKind, Name},
    text::{Run, deeper},
};

/// Each column of a star costs memory, and not only time.
const STEPS_PER_COLUMN: usize = 8;

impl<'a> Binder<'_, 'a> {
    /// The outputs of a star in a select list. `item` is all that stands for them.
    pub(super) fn star(&mut self, name: &'a Name<'a>, item: Run) -> &'a [Starred<'a>] {
        let mut columns = Vec::new();
        // Spelling out a guess would give `SELECT typo.* FROM t` a meaning, where the engine gives an error.
        if name.qualifier.is_some_and(|qualifier| self.relations_named(qualifier, name.schema).is_empty()) {
            columns.push(Starred { output: Output::unknown(NodeId::CONSTANT), spelling: Spelling::Impossible });
        }
        for joined in self.starred(name) {
            self.columns_of(joined, name.qualifier.is_none(), &name.run, &mut columns);
        }
        if columns.iter().any(|column| matches!(column.spelling, Spelling::Impossible)) {
            // The star stays as it is written, so it leaves nothing out of a table.
            for Starred { output, spelling } in &mut columns {
                if matches!(spelling, Spelling::Column(relation, _) if relation.table().is_some()) {
                    output.presence = Presence::Shown;
                }
            }
        }
        let columns = self.list(columns);
        self.bound.stars.push(Star { run: item, select: self.scopes.last().and_then(|scope| scope.select), columns });
        columns
    }

    /// What a star takes its columns from.
    fn starred(&mut self, name: &'a Name<'a>) -> Vec<Joined<'a>> {
        let Some(qualifier) = name.qualifier else {
            return self.scopes.last().map_or_else(Vec::new, |scope| scope.joined.clone());
        };
        let relations = self.relations_of_star(name);
        let is_joins = relations
            .iter()
            .any(|relation| relation.join_alias.get().is_some_and(|alias| self.quirks.same(alias, qualifier)));
        let mut joins = self.scopes.iter().rev().flat_map(|scope| &scope.aliased_joins);
        match joins.find(|(alias, _)| is_joins && self.quirks.same(alias, qualifier)) {
            Some((_, joined)) => vec![*joined],
            None => relations.into_iter().map(Joined::Relation).collect(),
        }
    }

    /// The relations of `alias.*`. If none has that alias, all are taken for it.
    pub(super) fn relations_of_star(&mut self, name: &'a Name<'a>) -> Vec<&'a Relation<'a>> {
        let mut relations =
            name.qualifier.map_or_else(Vec::new, |qualifier| self.relations_named(qualifier, name.schema));
        let own = self.scopes.last().map_or(&[][..], |scope| &scope.relations);
        let is_own = |relation: &&Relation<'_>| own.iter().any(|own| std::ptr::addr_eq(*own, *relation));
        if relations.is_empty() || !self.quirks.stars_see_outer_tables && !relations.iter().any(is_own) {
            self.bound.problems.push(Problem::UnknownColumn(name, self.in_sight()));
        }
        if relations.is_empty() {
            relations = self.relations_in(0..self.relation_count());
            relations.retain(|relation| relation.role == Role::Entry);
        }
        let reads = relations.iter().fold(0, |all, relation| all | relation.reads);
        let relation = if let [only] = *relations { Some(only) } else { None };
        self.refer(Reference { name, relation, origin: None, reads, is_proposed: false });
        relations
    }

    /// The columns of a part of FROM, in the order of a star. Unless `is_joined`, it is one relation, named alone.
    pub(super) fn columns_of(&mut self, joined: Joined<'a>, is_joined: bool, run: &Run, into: &mut Vec<Starred<'a>>) {
        let (sides, kind, merged) = match joined {
            Joined::Relation(relation) => return self.own_columns(relation, is_joined, run, into),
            Joined::Join { sides, kind, merged } => (sides, kind, merged),
        };
        let (quirks, start) = (self.quirks, into.len());
        let swaps =
            !merged.is_empty() && kind == JoinKind::Right && quirks.merged_columns == MergedColumns::FirstAsKept;
        let [first, second] = if swaps { [sides[1], sides[0]] } else { *sides };
        deeper(|| self.columns_of(first, true, run, into));
        let first_width = into.len() - start;
        deeper(|| self.columns_of(second, true, run, into));
        if merged.is_empty() || !self.can_afford((into.len() - start) * merged.len() / 8) {
            return;
        }
        let is_alike =
            |a: &Starred<'a>, b: &Starred<'a>| a.output.name.zip(b.output.name).is_some_and(|(a, b)| quirks.same(a, b));
        let merged_as = |column: &Starred<'a>| merged.iter().find(|merged| is_alike(merged, column)).copied();
        let columns = into.split_off(start);
        let (first, second) = columns.split_at(first_width);
        let unmerged = |column: &&Starred<'a>| merged_as(column).is_none();
        let is_known = first.iter().filter_map(merged_as).count() == merged.len();
        match quirks.merged_columns {
            // Of several columns with one name on a side, only the first is merged.
            MergedColumns::InPlace => {
                let merging = |side| {
                    let mut unseen = merged.to_vec();
                    <[_]>::iter(side).map(move |column: &Starred<'a>| {
                        let position = unseen.iter().position(|merged| is_alike(merged, column));
                        (*column, position.map(|position| unseen.swap_remove(position)))
                    })
                };
                into.extend(merging(first).map(|(column, merged)| merged.unwrap_or(column)));
                return into.extend(merging(second).filter(|(_, merged)| merged.is_none()).map(|(column, _)| column));
            }
            MergedColumns::FirstAsKept if is_known => {
                into.extend(first.iter().filter_map(merged_as).chain(first.iter().filter(unmerged).copied()));
            }
            // Nobody knows in which order the merged columns come.
            MergedColumns::FirstAsKept if merged.len() > 1 => {
                into.push(Starred { output: Output::unknown(NodeId::CONSTANT), spelling: Spelling::Impossible });
                into.extend(merged.iter().chain(first.iter().filter(unmerged)));
            }
            _ => into.extend(merged.iter().chain(first.iter().filter(unmerged))),
        }
        into.extend(second.iter().filter(unmerged));
    }

    fn own_columns(&mut self, relation: &'a Relation<'a>, is_joined: bool, run: &Run, into: &mut Vec<Starred<'a>>) {
        let has_merged = is_joined && !relation.merged_away.get().is_empty();
        let needs_names = has_merged || relation.join_alias.get().is_some() || relation.alias.is_empty();
        let all = if needs_names { Spelling::Impossible } else { Spelling::All(relation) };
        match relation.columns {
            Columns::Function(_, node) => into.push(Starred { output: Output::unknown(node), spelling: all }),
            Columns::Table(table) => {
                let entry = table.entry.filter(|entry| !entry.columns.is_empty() || !entry.has_unlisted_columns);
                let Some(entry) = entry else {
                    return into
                        .push(Starred { output: Output::unknown(self.leaf(Step::Row(table), run)), spelling: all });
                };
                if !self.can_afford(entry.columns.len() * STEPS_PER_COLUMN) {
                    return;
                }
                let left_out = if self.narrows { self.lookup.left_out(entry) } else { Vec::new() };
                for (position, column) in entry.columns.iter().enumerate().filter(|(_, column)| !column.is_hidden) {
                    let name = table.column_name(position, column);
                    let output = Output {
                        name: Some(name),
                        node: self.table_column(table, &column.name, false, run),
                        origin: Some(Origin { table, position, column }),
                        presence: if left_out.contains(&position) { Presence::LeftOut } else { Presence::Shown },
                    };
                    into.push(Starred { output, spelling: Spelling::Column(relation, name) });
                }
            }
            Columns::Query(outputs) => {
                let comparisons = if needs_names { outputs.len() / 8 } else { 0 };
                if !self.can_afford(outputs.len() * (STEPS_PER_COLUMN + comparisons)) {
                    return;
                }
                let is_unique = |name: &str| {
                    let is_alike = |other: &&Output<'_>| other.name.is_some_and(|own| self.quirks.same(own, name));
                    outputs.iter().filter(is_alike).count() == 1
                };
                let first = outputs.iter().position(Output::is_present);
                into.extend(outputs.iter().enumerate().map(|(position, output)| Starred {
                    output: *output,
                    spelling: match output.name {
                        Some(name) if needs_names && is_unique(name) => Spelling::Column(relation, name),
                        _ if needs_names && output.is_present() || Some(position) == first => all,
                        _ => Spelling::Covered,
                    },
                }));
            }
        }
    }

    /// A value made of all the columns of some relations.
    pub(super) fn whole_rows(&mut self, relations: &[&'a Relation<'a>], run: &Run) -> NodeId {
        let mut inputs = Vec::new();
        for relation in relations {
            match relation.columns {
                Columns::Table(table) => inputs.push(self.leaf(Step::Row(table), run)),
                Columns::Function(_, node) => inputs.push(node),
                Columns::Query(outputs) => inputs.extend(self.as_a_whole(outputs, run)),
            }
        }
        self.step(Step::Computed, &inputs, run)
    }

    /// The nodes of some outputs that are used together. A read makes do without those left out, and a write cannot.
    pub(super) fn as_a_whole(&mut self, outputs: &[Output<'a>], run: &Run) -> Vec<NodeId> {
        if self.is_write {
            self.need_all(outputs, run);
        }
        if !self.can_afford(outputs.len()) {
            return Vec::new();
        }
        self.bound.left_out.extend(outputs.iter().filter(|output| !output.is_present()).map(|output| output.node));
        outputs.iter().filter(|output| output.is_present()).map(|output| output.node).collect()
    }

    /// Notes that outputs are used by their positions, which leaving one out would shift.
    pub(super) fn need_all(&mut self, outputs: &[Output<'a>], run: &Run) {
        let left_out = self.list(outputs.iter().filter(|output| !output.is_present()).map(|output| output.node));
        self.influence(Step::Exposed, left_out, run);
    }
}
