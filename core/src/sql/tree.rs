//! The neutral tree that both SQL parsers' trees are lowered to. It keeps names, nesting and logic, and no more.
//! Each `at` is a byte offset in the text.

use super::clauses::Clauses;
use crate::{Action, rules::filter::Comparison};

#[derive(Default)]
pub(crate) struct Query<'a> {
    pub ctes: Vec<Cte<'a>>,
    pub recursive: bool,
    pub body: Body<'a>,
    pub order: Vec<Expr<'a>>,
    /// The expressions of LIMIT and OFFSET.
    pub paging: Vec<Expr<'a>>,
}

impl<'a> From<Body<'a>> for Query<'a> {
    fn from(body: Body<'a>) -> Self {
        Self { body, ..Self::default() }
    }
}

pub(crate) struct Cte<'a> {
    pub alias: Alias<'a>,
    pub at: usize,
    pub query: Query<'a>,
}

pub(crate) enum Body<'a> {
    Select(Box<Select<'a>>),
    Values {
        rows: u64,
        values: Vec<Expr<'a>>,
    },
    /// The branches of a set operation, or one query in brackets.
    Branches(Vec<Query<'a>>),
    Change(Box<Change<'a>>),
}

impl Default for Body<'_> {
    fn default() -> Self {
        Self::Branches(Vec::new())
    }
}

#[derive(Default)]
pub(crate) struct Select<'a> {
    pub from: Vec<Source<'a>>,
    pub items: Vec<Item<'a>>,
    pub filter: Option<Expr<'a>>,
    /// GROUP BY, HAVING and windows.
    pub others: Vec<Expr<'a>>,
    pub distinct: bool,
}

pub(crate) struct Item<'a> {
    pub value: Expr<'a>,
    pub alias: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct Alias<'a> {
    pub name: Option<&'a str>,
    pub columns: Vec<&'a str>,
}

/// A name with what stands before it: a table's or function's schema, or a column's table.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub qualifier: Option<&'a str>,
    pub name: &'a str,
    pub at: usize,
}

pub(crate) enum Source<'a> {
    Table { name: Name<'a>, alias: Alias<'a>, only: bool, sample: Vec<Expr<'a>> },
    Query { query: Box<Query<'a>>, alias: Alias<'a>, lateral: bool },
    Function { calls: Vec<Expr<'a>>, alias: Alias<'a> },
    Join(Box<Join<'a>>),
}

impl<'a> Source<'a> {
    pub fn table(name: Name<'a>) -> Self {
        Self::Table { name, alias: Alias::default(), only: false, sample: Vec::new() }
    }
}

pub(crate) struct Join<'a> {
    pub left: Source<'a>,
    pub right: Source<'a>,
    /// Whether each side keeps its rows that match nothing.
    pub keeps: (bool, bool),
    pub on: Option<Expr<'a>>,
    pub using: Vec<&'a str>,
    pub natural: bool,
    pub alias: Alias<'a>,
}

pub(crate) enum Expr<'a> {
    Null,
    Bool(bool),
    Number(f64),
    Text(&'a str),
    /// At this offset.
    Param(usize),
    /// `exact` if a schema qualifies its table, so that no alias hides the table.
    Column {
        name: Name<'a>,
        exact: bool,
    },
    /// The name is empty.
    Star {
        name: Name<'a>,
        exact: bool,
    },
    Call(Name<'a>, Vec<Self>),
    /// The name in PostgreSQL's `(value).name`: a field, or a call.
    Field(Name<'a>),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
    Compare(Box<[Self; 2]>, Comparison),
    /// Equality in which null equals null.
    Same(Box<[Self; 2]>),
    IsNull(Box<Self>),
    IsTrue(Box<Self>),
    /// The value, then the list.
    In(Vec<Self>),
    /// The value, then the bounds.
    Between(Box<[Self; 3]>),
    Like(Box<[Self; 2]>),
    /// A searched CASE: conditions and results in turn, then the ELSE.
    Case(Vec<Self>),
    Exists(Box<Query<'a>>),
    InQuery(Box<Self>, Box<Query<'a>>),
    Subquery(Box<Query<'a>>),
    /// Anything else. Equal labels on equal parts mean equal values, unless the label is empty.
    Other(&'a str, Vec<Self>),
}

impl<'a> Expr<'a> {
    pub fn column(qualifier: Option<&'a str>, name: &'a str, at: usize) -> Self {
        Self::Column { name: Name { qualifier, name, at }, exact: false }
    }

    pub fn star(at: usize) -> Self {
        Self::Star { name: Name { qualifier: None, name: "", at }, exact: false }
    }

    pub fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }

    /// The expressions directly within it, outside any subquery.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::Text(_) | Self::Param(_) => &[],
            Self::Column { .. } | Self::Star { .. } | Self::Field(_) | Self::Exists(_) | Self::Subquery(_) => &[],
            Self::Not(part) | Self::IsNull(part) | Self::IsTrue(part) | Self::InQuery(part, _) => {
                std::slice::from_ref(part)
            }
            Self::Call(_, parts) | Self::And(parts) | Self::Or(parts) | Self::In(parts) => parts,
            Self::Case(parts) | Self::Other(_, parts) => parts,
            Self::Compare(parts, _) | Self::Same(parts) | Self::Like(parts) => &**parts,
            Self::Between(parts) => &**parts,
        }
    }
}

/// An INSERT, UPDATE, DELETE or MERGE.
pub(crate) struct Change<'a> {
    pub kind: ChangeKind<'a>,
    /// The target comes first, unless MySQL joins several tables.
    pub from: Vec<Source<'a>>,
    /// The columns that SET assigns.
    pub assigned: Vec<Name<'a>>,
    /// The columns that an insert lists.
    pub inserted: Vec<Name<'a>>,
    /// It inserts with no such list.
    pub fills_all: bool,
    /// WHERE, or a MERGE's ON.
    pub filter: Option<Expr<'a>>,
    /// Assigned values, conflict targets and ORDER BY.
    pub others: Vec<Expr<'a>>,
    pub returning: Vec<Item<'a>>,
    /// Further names for the target's row, such as `excluded` and `old`.
    pub row_aliases: Vec<&'a str>,
    pub clauses: Clauses,
}

impl<'a> Change<'a> {
    pub fn new(kind: ChangeKind<'a>, from: Vec<Source<'a>>, clauses: Clauses) -> Self {
        Self {
            kind,
            from,
            assigned: Vec::new(),
            inserted: Vec::new(),
            fills_all: false,
            filter: None,
            others: Vec::new(),
            returning: Vec::new(),
            row_aliases: Vec::new(),
            clauses,
        }
    }
}

pub(crate) enum ChangeKind<'a> {
    /// With no query, it inserts one row.
    Insert(Action, Option<Query<'a>>),
    Update,
    /// The tables that a MySQL multi-table DELETE names.
    Delete(Vec<Name<'a>>),
    Merge(Vec<Arm<'a>>),
}

/// One WHEN clause of a MERGE.
pub(crate) struct Arm<'a> {
    pub side: Side,
    pub condition: Option<Expr<'a>>,
    /// Unset for DO NOTHING.
    pub action: Option<Action>,
}

/// Where a MERGE finds a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Both,
    TargetOnly,
    SourceOnly,
}
