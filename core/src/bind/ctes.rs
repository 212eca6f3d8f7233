//! Binds WITH clauses, and the names that mean their CTEs.

use std::cell::Cell;

use super::{Binder, NodeId, Output, Place, Problem, Step, Yield, queries::Setting};
use crate::{
    name::folded,
    parse::tree::{Cte, Name, Query},
};

/// The first `count` CTEs of a WITH clause, and through it those further out.
#[derive(Clone, Copy)]
pub(super) struct Sight<'a> {
    with: &'a With<'a>,
    count: usize,
}

struct With<'a> {
    outer: Option<Sight<'a>>,
    ctes: &'a [CteState<'a>],
    /// Each name in lower case with its CTE's position, sorted.
    by_name: &'a [(&'a str, usize)],
    /// How many scopes lie outside it.
    depth: usize,
    is_recursive: bool,
}

pub(super) struct CteState<'a> {
    cte: &'a Cte<'a>,
    /// Its position among all the statement's.
    index: usize,
    progress: Cell<Progress<'a>>,
    /// The outputs that its own body was first given, if it is recursive.
    seen_within: Cell<Option<&'a [Output<'a>]>>,
    strays: Cell<&'a [&'a Name<'a>]>,
}

#[derive(Clone, Copy)]
enum Progress<'a> {
    Waiting,
    Started,
    /// Its first branch gives these.
    Anchored(&'a [Output<'a>]),
    Done(Yield<'a>),
}

impl<'a> CteState<'a> {
    pub fn anchor(&self, outputs: &'a [Output<'a>]) {
        self.progress.set(Progress::Anchored(outputs));
    }
}

impl<'a> Binder<'_, 'a> {
    /// Binds a query's CTEs, and brings them in sight.
    pub(super) fn with(&mut self, query: &'a Query<'a>) {
        if query.ctes.is_empty() {
            return;
        }
        let state = |(index, cte)| CteState {
            cte,
            index,
            progress: Cell::new(Progress::Waiting),
            seen_within: Cell::new(None),
            strays: Cell::new(&[]),
        };
        let ctes = self.list((self.bound.ctes.len()..).zip(query.ctes).map(state));
        self.bound.ctes.extend(query.ctes.iter().map(|cte| (cte, query.recursive)));
        let by_name = self.arena.alloc_slice_fill_iter(
            query.ctes.iter().enumerate().map(|(position, cte)| (&*self.arena.alloc_str(&folded(cte.name)), position)),
        );
        by_name.sort_unstable();
        let is_recursive = query.recursive || self.quirks.ctes_are_always_recursive;
        let with =
            &*self.arena.alloc(With { outer: self.sight, ctes, by_name, depth: self.scopes.len(), is_recursive });
        (0..ctes.len()).for_each(|position| self.bind_cte(with, position));
        self.sight = Some(Sight { with, count: ctes.len() });
    }

    /// Binds a CTE where it is defined, unless that has begun. An earlier CTE of its WITH may ask for it first.
    fn bind_cte(&mut self, with: &'a With<'a>, position: usize) {
        let Some(state) = with.ctes.get(position) else { return };
        if !matches!(state.progress.get(), Progress::Waiting) {
            return;
        }
        state.progress.set(Progress::Started);
        let count = match with.is_recursive {
            true if self.quirks.recursive_ctes_see_later_ones => with.ctes.len(),
            true => position + 1,
            false => position,
        };
        let sight = self.sight.replace(Sight { with, count });
        let inner_scopes = self.scopes.split_off(with.depth.min(self.scopes.len()));
        let own_strays = self.quirks.ctes_resolve_where_used.then(|| (with.depth, Vec::new()));
        let outer_strays = std::mem::replace(&mut self.strays, own_strays);
        let mark = self.influences.len();

        let result = self.query(&state.cte.query, Setting { recursive_cte: Some(state), ..Setting::default() });
        let rows = match state.seen_within.get() {
            Some(seen) => {
                self.hold_to_anchor(seen, result.outputs, state.cte);
                result.rows
            }
            None => self.reorderable(&state.cte.query, Place::Table, result).rows,
        };
        self.influences.push(rows);
        let outputs = self.cte_outputs(result.outputs, state.cte);
        state.progress.set(Progress::Done(Yield { outputs, rows: self.rows_since(mark, &state.cte.run) }));

        if let Some((_, mut strays)) = std::mem::replace(&mut self.strays, outer_strays) {
            strays.sort_unstable_by_key(|name| (name.qualifier, name.name));
            strays.dedup_by_key(|name| (name.qualifier, name.name));
            state.strays.set(self.list(strays));
        }
        self.scopes.extend(inner_scopes);
        self.sight = sight;
    }

    fn cte_outputs(&mut self, outputs: &'a [Output<'a>], cte: &'a Cte<'a>) -> &'a [Output<'a>] {
        let outputs = self.renamed(outputs, cte.columns, &cte.run);
        if cte.added.is_empty() {
            return outputs;
        }
        let all = self.list(outputs.iter().map(|output| output.node));
        let path = self.step(Step::Computed, all, &cte.run);
        self.list(outputs.iter().copied().chain(cte.added.iter().map(|name| Output::shown(Some(name), path))))
    }

    /// A recursive branch was bound as if it read only the first one. That holds if all give alike values.
    fn hold_to_anchor(&mut self, seen: &'a [Output<'a>], outputs: &'a [Output<'a>], cte: &Cte<'_>) {
        let present = |outputs: &'a [Output<'a>]| outputs.iter().filter(|output| output.is_present());
        let mut seen = present(seen);
        for output in present(outputs) {
            let anchor = seen.next().map_or(NodeId::CONSTANT, |anchor| anchor.node);
            self.influence(Step::Equated, &[anchor, output.node], &cte.run);
        }
    }

    fn find_cte(&self, name: &Name<'_>) -> Option<(&'a With<'a>, usize)> {
        let mut sight = if name.qualifier.is_none() { self.sight } else { None }?;
        let key = folded(name.name);
        loop {
            let Sight { with, count } = sight;
            let alike = with.by_name.iter().skip(with.by_name.partition_point(|(own, _)| *own < key.as_str()));
            let visible = alike
                .take_while(|(own, _)| *own == key)
                .map(|(_, position)| *position)
                .filter(|position| *position < count);
            let named = |position: &usize| with.ctes.get(*position).map_or("", |state| state.cte.name);
            let matching = visible.filter(|position| self.quirks.same(named(position), name.name));
            if let Some(position) = matching.max_by_key(|position| named(position) == name.name) {
                return Some((with, position));
            }
            sight = with.outer?;
        }
    }

    pub(super) fn is_cte(&self, name: &Name<'_>) -> bool {
        self.find_cte(name).is_some()
    }

    /// The outputs of the CTE that a name in FROM means, if it surely means one.
    pub(super) fn use_cte(&mut self, name: &'a Name<'a>) -> Option<&'a [Output<'a>]> {
        let (with, position) = self.find_cte(name)?;
        self.bind_cte(with, position);
        let state = with.ctes.get(position)?;
        self.bound.cte_uses.push((name.run.start, state.index));
        let outputs = match state.progress.get() {
            Progress::Done(result) => {
                self.influences.push(result.rows);
                result.outputs
            }
            Progress::Anchored(anchor) => {
                state.seen_within.set(state.seen_within.get().or(Some(anchor)));
                self.cte_outputs(anchor, state.cte)
            }
            Progress::Waiting | Progress::Started => {
                state.seen_within.set(Some(&[]));
                self.cte_outputs(self.list([Output::unknown(NodeId::CONSTANT)]), state.cte)
            }
        };
        self.seeing_from(self.relation_count(), |binder| binder.resolve_strays(state.strays.get()));
        if self.quirks.table_case_may_matter && state.cte.name != name.name {
            // On some servers this spelling is a real table, so both must pass.
            let all = self.list(outputs.iter().map(|output| output.node));
            self.influence(Step::Computed, all, &name.run);
            return None;
        }
        Some(outputs)
    }

    /// SQLite looks for the names that a CTE did not settle in the queries around each use, and each use must find them.
    fn resolve_strays(&mut self, strays: &'a [&'a Name<'a>]) {
        let is_surrounded = self.scopes.len() > 1 || self.strays.is_some();
        for stray in strays {
            if !self.can_afford(1 + (self.bound.problems.len() + self.excused.len()) / 8) {
                return;
            }
            let is_supplied = is_surrounded && {
                let (node, is_possible) = self.possible_value(stray);
                self.influence(Step::Computed, &[node], &stray.run);
                is_possible
            };
            let is_about_it = |problem: &mut Problem<'_>| matches!(problem, Problem::UnknownColumn(name, _) if (name.qualifier, name.name) == (stray.qualifier, stray.name));
            if is_supplied && !self.unsupplied.contains(&stray.run.start) {
                self.excused.extend(self.bound.problems.extract_if(.., is_about_it));
            } else if !is_supplied && self.strays.is_none() {
                self.unsupplied.insert(stray.run.start);
                self.bound.problems.extend(self.excused.extract_if(.., is_about_it));
            }
        }
    }
}
