//! How values flow from columns to outputs and conditions. A node's inputs always come before it.

use super::TableUse;
use crate::{parse::tree::Expr, text::Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NodeId(pub usize);

impl NodeId {
    /// A value that no column feeds.
    pub const CONSTANT: Self = Self(0);
    pub const NULL: Self = Self(1);
    /// The id of the first node that is in the list.
    pub const FIRST: usize = 2;

    pub fn is_constant(self) -> bool {
        self.0 < Self::FIRST
    }
}

pub(crate) struct Node<'a> {
    pub step: Step<'a>,
    pub inputs: &'a [NodeId],
    pub run: Run,
}

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// Which rows a table has.
    Table(&'a TableUse<'a>),
    /// One column. `is_named` if the query spells it out, and no star brings it in.
    Column { table: &'a TableUse<'a>, name: &'a str, is_named: bool },
    /// All the columns of a table.
    Row(&'a TableUse<'a>),
    /// The query names its one input, an output of a subquery.
    Named,
    /// One of its inputs, and nobody knows which.
    Either,
    /// Each of its inputs in turn, as in the branches of a set operation.
    Alike,
    /// Its first input, from rows that its second decides.
    Given,
    /// Several things that decide rows.
    All,
    /// Its inputs are counted or tested for NULL.
    Counted,
    /// Its inputs are grouped or made distinct, which an engine may do by sorting them.
    Grouped,
    /// The rows that its input decides, without the order that they had.
    Reordered,
    /// Its two inputs are tested for equality.
    Equated,
    /// Its input is tested for equality with these literals. `is_folded` if it passes through `lower` or `upper`.
    LookedUp { values: &'a [Expr<'a>], is_folded: bool },
    /// Its first input is written to its second.
    Stored,
    /// Its inputs were left out of a star, where the statement needs whole rows.
    Exposed,
    /// Anything else is done with its inputs: they are sorted, compared, cast or passed to a function.
    Computed,
}
