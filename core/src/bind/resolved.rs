//! What the binder finds out.

use std::cell::Cell;

use super::{Node, NodeId};
pub(crate) use crate::rules::filter::Sources;
use crate::{
    Finding,
    catalog::{Column, Table},
    parse::{
        Purpose,
        tree::{Assignment, Change, Cte, Expr, ExprKind, Name, NamedTable, Query, Select},
    },
    text::Run,
};

#[derive(Default)]
pub(crate) struct Bound<'a> {
    pub lineage: Vec<Node<'a>>,
    /// What each of the statement's queries gives.
    pub results: Vec<(Purpose, Yield<'a>)>,
    pub tables: Vec<&'a TableUse<'a>>,
    /// In the order of the text.
    pub references: Vec<Reference<'a>>,
    pub calls: Vec<CallUse<'a>>,
    pub stars: Vec<Star<'a>>,
    pub selects: Vec<BoundSelect<'a>>,
    pub changes: Vec<BoundChange<'a>>,
    /// Under masks, the queries whose rows can be put in another order.
    pub reorderable: Vec<Reorderable<'a>>,
    /// Under masks, an entry for each SELECT.
    pub phases: Vec<Phases<'a>>,
    /// Every CTE, and whether its WITH says RECURSIVE.
    pub ctes: Vec<(&'a Cte<'a>, bool)>,
    /// The token of each name that means a CTE, and that CTE's position, in the order of the text.
    pub cte_uses: Vec<(usize, usize)>,
    /// The columns whose absence from a star changes what a DISTINCT or a whole row gives.
    pub left_out: Vec<NodeId>,
    pub problems: Vec<Problem<'a>>,
    /// What the binder could not follow.
    pub unreadable: Vec<Finding>,
}

#[derive(Clone, Copy)]
pub(crate) struct Yield<'a> {
    pub outputs: &'a [Output<'a>],
    /// What decides which rows there are.
    pub rows: NodeId,
}

#[derive(Clone, Copy)]
pub(crate) struct Output<'a> {
    /// Unset if we do not know what the engine calls it.
    pub name: Option<&'a str>,
    pub node: NodeId,
    pub origin: Option<Origin<'a>>,
    pub presence: Presence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Shown,
    /// A star would bring it in, and is spelled out without it.
    LeftOut,
    /// It stands for any number of columns.
    Unknown,
}

/// The column of the catalog that a value is, unchanged.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub table: &'a TableUse<'a>,
    pub position: usize,
    pub column: &'a Column,
}

/// One mention of a table or view.
pub(crate) struct TableUse<'a> {
    /// Its position among the statement's.
    pub index: usize,
    pub written: &'a NamedTable<'a>,
    pub entry: Option<&'a Table>,
    /// The SELECT whose FROM names it. Unset in a write's own clauses.
    pub select: Option<&'a Select<'a>>,
    /// An outer join can put nulls in its place.
    pub is_optional: Cell<bool>,
    /// A join's alias stands in for its own.
    pub is_in_aliased_join: Cell<bool>,
}

impl<'a> TableUse<'a> {
    pub fn name(&self) -> &'a Name<'a> {
        self.written.name
    }

    pub fn alias(&self) -> &'a str {
        self.written.alias.name.unwrap_or(self.written.name.name)
    }

    /// What the query calls the column at a position, after any list of aliases.
    pub fn column_name(&self, position: usize, column: &'a Column) -> &'a str {
        self.written.alias.columns.get(position).copied().unwrap_or(&column.name)
    }
}

/// Something in a scope that has columns.
pub(crate) struct Relation<'a> {
    /// Empty if it has none.
    pub alias: &'a str,
    pub columns: Columns<'a>,
    pub role: Role,
    /// The write's own tables that its values come from or depend on.
    pub reads: Sources,
    pub join_alias: Cell<Option<&'a str>>,
    /// Its columns that a USING or NATURAL join merged with another's.
    pub merged_away: Cell<&'a [&'a str]>,
    /// Those of them that were merged within the join that `join_alias` names.
    pub merged_under_alias: Cell<&'a [&'a str]>,
}

#[derive(Clone, Copy)]
pub(crate) enum Columns<'a> {
    Table(&'a TableUse<'a>),
    Query(&'a [Output<'a>]),
    /// With the columns that it is known to have, and what feeds them all.
    Function(&'a [&'a str], NodeId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// An entry of FROM.
    Entry,
    /// The columns that a join merged.
    Merged,
    /// Another name for a write's target, such as `old`.
    RowAlias,
    /// The row that an upsert proposes.
    Proposed,
}

impl<'a> Relation<'a> {
    pub fn table(&self) -> Option<&'a TableUse<'a>> {
        if let Columns::Table(table) = self.columns { Some(table) } else { None }
    }

    /// The name that qualifies its columns.
    pub fn qualifier(&self) -> &'a str {
        self.join_alias.get().unwrap_or(self.alias)
    }
}

/// One mention of a column.
pub(crate) struct Reference<'a> {
    pub name: &'a Name<'a>,
    /// What supplies it, if only one thing can.
    pub relation: Option<&'a Relation<'a>>,
    pub origin: Option<Origin<'a>>,
    pub reads: Sources,
    /// It is a column of the row that an upsert proposes.
    pub is_proposed: bool,
}

pub(crate) struct CallUse<'a> {
    pub name: &'a Name<'a>,
    pub form: CallForm,
}

#[derive(Clone, Copy)]
pub(crate) enum CallForm {
    /// With its number of arguments, where that tells overloads apart.
    Plain(Option<usize>),
    /// `(value).name`, which may be a field.
    AfterValue,
    /// `alias.name`, which may be a column.
    AfterRow,
}

/// A star in a select list, with the columns that it stands for.
pub(crate) struct Star<'a> {
    pub run: Run,
    /// Unset in RETURNING.
    pub select: Option<&'a Select<'a>>,
    pub columns: &'a [Starred<'a>],
}

#[derive(Clone, Copy)]
pub(crate) struct Starred<'a> {
    pub output: Output<'a>,
    pub spelling: Spelling<'a>,
}

/// How to write what a star stands for.
#[derive(Clone, Copy)]
pub(crate) enum Spelling<'a> {
    Column(&'a Relation<'a>, &'a str),
    /// `alias.*`, for this output and those after it that are `Covered`.
    All(&'a Relation<'a>),
    Covered,
    /// The column that a FULL JOIN merged.
    Coalesced(&'a [Spelling<'a>; 2]),
    Impossible,
}

pub(crate) struct BoundSelect<'a> {
    pub select: &'a Select<'a>,
    pub relations: &'a [&'a Relation<'a>],
    pub outputs: &'a [Output<'a>],
    /// The pairs of columns that its USING and NATURAL joins compare.
    pub equated: &'a [(Origin<'a>, Origin<'a>)],
    /// Its rows are the statement's own, and no other query filters them.
    pub is_top: bool,
}

/// What decides the rows of a SELECT, and so their order, at each phase of its work.
pub(crate) struct Phases<'a> {
    pub select: &'a Select<'a>,
    pub order: &'a [&'a Expr<'a>],
    /// FROM and WHERE.
    pub source: &'a [NodeId],
    pub groups: &'a [NodeId],
    pub windows: &'a [NodeId],
}

pub(crate) struct Reorderable<'a> {
    pub query: &'a Query<'a>,
    pub place: Place,
    pub result: Yield<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// In FROM or WITH, where MySQL and SQLite drop an ORDER BY that has no LIMIT.
    Table,
    /// Anywhere else.
    Value,
}

pub(crate) struct BoundChange<'a> {
    pub change: &'a Change<'a>,
    pub targets: Vec<Target<'a>>,
    /// The entries of its own clauses.
    pub relations: &'a [&'a Relation<'a>],
    /// How many columns an insert's query gives, if that is known.
    pub width: Option<usize>,
    /// It is the statement itself, and no CTE.
    pub is_top: bool,
}

/// A table that a write changes.
pub(crate) struct Target<'a> {
    pub table: &'a TableUse<'a>,
    pub bit: Sources,
    pub assignments: Vec<&'a Assignment<'a>>,
    /// MySQL assigns an unqualified column, which any of several tables could own.
    pub is_guess: bool,
    /// A CTE has the table's name. It would hide the table from a read, though not from the write.
    pub is_hidden: bool,
}

/// A name that the catalog does not bear out.
pub(crate) enum Problem<'a> {
    UnknownTable(&'a Name<'a>),
    /// With the relations that were in sight, the nearest first.
    UnknownColumn(&'a Name<'a>, &'a [&'a Relation<'a>]),
    AmbiguousColumn(&'a Name<'a>, &'a [&'a Relation<'a>]),
    UnknownLabel(Origin<'a>, Run),
}

impl<'a> Bound<'a> {
    pub(super) fn add(&mut self, node: Node<'a>) -> NodeId {
        self.lineage.push(node);
        NodeId(self.lineage.len() - 1 + NodeId::FIRST)
    }

    /// The references within a run of tokens.
    pub fn references_in(&self, run: &Run) -> &[Reference<'a>] {
        let before = |at: usize| self.references.partition_point(|reference| reference.name.run.start < at);
        self.references.get(before(run.start)..before(run.end)).unwrap_or(&[])
    }

    /// What an expression refers to, if it is just a column.
    pub fn reference(&self, expr: &Expr<'_>) -> Option<&Reference<'a>> {
        let (ExprKind::Column(name) | ExprKind::Proposed(name)) = expr.kind else { return None };
        self.references_in(&name.run).first()
    }

    /// The write's own tables that a run of tokens depends on.
    pub fn reads(&self, run: &Run) -> Sources {
        self.references_in(run).iter().fold(0, |all, reference| all | reference.reads)
    }

    /// Whether a write changes the table through this mention of it.
    pub fn is_target(&self, table: &TableUse<'_>) -> bool {
        let mut targets = self.changes.iter().flat_map(|change| &change.targets);
        table.select.is_none() && targets.any(|target| target.table.index == table.index)
    }

    pub fn select(&self, select: &Select<'_>) -> Option<&BoundSelect<'a>> {
        self.selects.iter().find(|bound| std::ptr::addr_eq(bound.select, select))
    }
}
