//! The third stage: resolves each name to its source, and each output to the columns that feed it.
//!
//! Where the catalog lacks a table, the same code gives the cautious answer: a name counts for every table that could
//! supply it, out to the first scope that is known to.

mod changes;
mod columns;
mod ctes;
mod exprs;
mod from;
mod lineage;
mod queries;
mod quirks;
mod resolved;
mod scope;
mod stars;

use bumpalo::Bump;
use rustc_hash::FxHashSet;

pub(crate) use self::{
    changes::unlisted_columns,
    lineage::{Node, NodeId, Step},
    quirks::Quirks,
    resolved::*,
};
use self::{ctes::Sight, queries::Setting, scope::Scope};
use crate::{
    Finding, Rule,
    catalog::Table,
    finding::Stop,
    parse::{
        Effect, Purpose, Statement,
        tree::{Body, Name, Query},
    },
    text::{Run, Tokens},
};

/// What the binder may ask about the database and its rules.
pub(crate) trait Lookup<'a> {
    fn table(&self, schema: Option<&str>, name: &str) -> Option<&'a Table>;

    /// The positions of the columns that a star over this table leaves out.
    fn left_out(&self, table: &Table) -> Vec<usize>;

    /// Whether a rule could apply to a column of this name. Other names need no trace through unknown tables.
    fn watches(&self, column: &str) -> bool;

    fn has_column_rules(&self) -> bool;

    /// Whether a connection masks some columns for this caller.
    fn has_masks(&self) -> bool;

    /// Whether `alias.name` could hand a whole row to a function.
    fn takes_row(&self, name: &str) -> bool;
}

struct Binder<'b, 'a> {
    tokens: &'a Tokens<'a>,
    arena: &'a Bump,
    lookup: &'b dyn Lookup<'a>,
    quirks: &'static Quirks,
    bound: Bound<'a>,
    /// The FROM clauses around the node that is being bound, the innermost last.
    scopes: Vec<Scope<'a>>,
    /// The CTEs that a table's name can mean.
    sight: Option<Sight<'a>>,
    /// What decides the rows of the queries that are being bound.
    influences: Vec<NodeId>,
    /// The write's own tables that the FROM entry being bound depends on.
    reads: Sources,
    /// Within a CTE of SQLite's: how many scopes lie outside it, and the names that it did not settle.
    strays: Option<(usize, Vec<&'a Name<'a>>)>,
    /// The problems with such names, where a use of the CTE has supplied them.
    excused: Vec<Problem<'a>>,
    /// The first token of each such name that some use has not.
    unsupplied: FxHashSet<usize>,
    /// Stars leave out what is closed. They do not in a definition, which must mean what it says.
    narrows: bool,
    /// The rewrite can change the order of rows, and masks may need it to.
    can_reorder: bool,
    is_write: bool,
    /// How much more work the statement may take. Stars over stars can grow without end.
    steps_left: usize,
    /// How far the arena and the lineage may grow.
    most_bytes: usize,
}

/// Binds every query of a statement. `is_stored` says that it is the definition of a view or a function.
pub(crate) fn bind<'a>(
    statement: &Statement<'a>,
    tokens: &'a Tokens<'a>,
    arena: &'a Bump,
    lookup: &dyn Lookup<'a>,
    is_stored: bool,
) -> Result<Bound<'a>, Stop> {
    let mut binder = Binder {
        tokens,
        arena,
        lookup,
        quirks: Quirks::of(tokens.dialect),
        bound: Bound::default(),
        scopes: Vec::new(),
        sight: None,
        influences: Vec::new(),
        reads: 0,
        strays: None,
        excused: Vec::new(),
        unsupplied: FxHashSet::default(),
        narrows: false,
        can_reorder: false,
        is_write: false,
        steps_left: 4_000_000 + 64 * tokens.list.len(),
        most_bytes: bytes_in(arena) + (40 << 20).max(40 * tokens.text.len()),
    };
    for effect in &statement.effects {
        let Effect::Query(query, purpose) = *effect else { continue };
        binder.narrows = purpose == Purpose::Returned && !is_stored;
        binder.can_reorder =
            purpose == Purpose::Returned && !is_stored && statement.explain.is_none() && lookup.has_masks();
        binder.is_write = holds_change(query);
        let known_problems = binder.bound.problems.len();
        let result = binder.query(query, Setting { is_top: true, ..Setting::default() });
        if purpose == Purpose::Returned {
            binder.reorderable(query, Place::Value, result);
        } else if purpose == Purpose::Defines {
            // A definition can name the columns that its own statement adds.
            binder.bound.problems.truncate(known_problems);
        }
        binder.bound.results.push((purpose, result));
    }
    if binder.steps_left == 0 {
        let finding = Finding::worded(Rule::QueryTooLong, "the query has too many columns to follow".to_owned(), None);
        return Err(finding.hinting("qualify each column with its table, and name the columns in place of `*`").into());
    }
    binder.bound.references.sort_by_key(|reference| reference.name.run.start);
    binder.bound.cte_uses.sort_unstable();
    Ok(binder.bound)
}

fn bytes_in(arena: &Bump) -> usize {
    arena.allocated_bytes() - arena.chunk_capacity()
}

fn holds_change(query: &Query<'_>) -> bool {
    let is_change = |query: &Query<'_>| matches!(query.body, Body::Change(_));
    is_change(query) || query.ctes.iter().any(|cte| is_change(&cte.query))
}

impl<'a> Binder<'_, 'a> {
    /// Charges for some work, and says whether it may be done.
    fn can_afford(&mut self, steps: usize) -> bool {
        let is_full = bytes_in(self.arena) + size_of_val(self.bound.lineage.as_slice()) > self.most_bytes;
        self.steps_left = if is_full { 0 } else { self.steps_left.saturating_sub(steps) };
        self.steps_left > 0
    }

    fn list<T>(&self, items: impl IntoIterator<Item = T>) -> &'a [T] {
        bumpalo::collections::Vec::from_iter_in(items, self.arena).into_bump_slice()
    }

    /// A node with no inputs.
    fn leaf(&mut self, step: Step<'a>, run: &Run) -> NodeId {
        self.bound.add(Node { step, inputs: &[], run: run.clone() })
    }

    /// A node over some others. Nothing flows from constants, so a node over those alone is one too.
    fn step(&mut self, step: Step<'a>, inputs: &[NodeId], run: &Run) -> NodeId {
        match inputs {
            [only] if matches!(step, Step::Either | Step::Alike | Step::All) => *only,
            [_, ..] if matches!(step, Step::Alike) && inputs.iter().all(|input| *input == NodeId::NULL) => NodeId::NULL,
            _ if inputs.iter().all(|input| input.is_constant()) => NodeId::CONSTANT,
            _ => self.bound.add(Node { step, inputs: self.arena.alloc_slice_copy(inputs), run: run.clone() }),
        }
    }

    /// Notes that some values decide which rows come, by this step.
    fn influence(&mut self, step: Step<'a>, inputs: &[NodeId], run: &Run) {
        let node = self.step(step, inputs, run);
        if !node.is_constant() {
            self.influences.push(node);
        }
    }

    /// Takes the influences since `mark` as one node.
    fn rows_since(&mut self, mark: usize, run: &Run) -> NodeId {
        let inputs = self.list(self.influences.get(mark..).unwrap_or(&[]).iter().copied());
        self.influences.truncate(mark);
        self.step(Step::All, inputs, run)
    }

    fn unknown_syntax(&mut self, what: &str, run: &Run) {
        self.bound.unreadable.push(Finding::new(Rule::UnknownSyntax, what, self.tokens.place(run)));
    }
}
