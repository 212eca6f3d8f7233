//! The tree of a query or a write. Its nodes live in an arena, and each knows the run of tokens that it came from.
//! A run is empty where the parser made a node up.

use super::clauses::Clauses;
use crate::{Action, rules::filter::Comparison, text::Run};

#[derive(Clone, Debug)]
pub(crate) struct Query<'a> {
    pub ctes: &'a [Cte<'a>],
    pub recursive: bool,
    pub body: Body<'a>,
    pub order: &'a [Expr<'a>],
    /// The expressions of LIMIT and OFFSET.
    pub paging: &'a [Expr<'a>],
    pub run: Run,
}

#[derive(Debug)]
pub(crate) struct Cte<'a> {
    pub name: &'a str,
    pub columns: &'a [&'a str],
    /// The columns that PostgreSQL's SEARCH and CYCLE clauses add.
    pub added: &'a [&'a str],
    pub query: Query<'a>,
    pub run: Run,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Body<'a> {
    Select(&'a Select<'a>),
    Values(&'a [Row<'a>]),
    /// A query in brackets, which has clauses of its own.
    Nested(&'a Query<'a>),
    SetOperation {
        branches: &'a [Query<'a>],
        /// Not every operator is UNION ALL.
        compares_rows: bool,
    },
    Change(&'a Change<'a>),
}

#[derive(Debug)]
pub(crate) struct Row<'a> {
    pub values: &'a [Expr<'a>],
    /// What its brackets hold.
    pub run: Run,
}

#[derive(Debug, Default)]
pub(crate) struct Select<'a> {
    pub form: SelectForm,
    pub distinct: bool,
    pub distinct_on: &'a [Expr<'a>],
    pub items: &'a [Item<'a>],
    pub from: &'a [FromItem<'a>],
    pub filter: Option<Expr<'a>>,
    pub groups: &'a [Expr<'a>],
    pub having: Option<Expr<'a>>,
    pub windows: &'a [Expr<'a>],
    pub run: Run,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SelectForm {
    /// Its run starts at its SELECT.
    Written,
    /// `TABLE t`, whose star has the keyword's run.
    Table,
    /// SQLite's `x IN t`, whose star has the run of that IN.
    BareName,
    /// The parser gave no place for it, as in `SELECT FROM t`.
    #[default]
    Unplaced,
}

#[derive(Debug)]
pub(crate) struct Item<'a> {
    pub value: Expr<'a>,
    pub alias: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Alias<'a> {
    pub name: Option<&'a str>,
    pub columns: &'a [&'a str],
}

/// A dotted name. A table's or function's schema is its `qualifier`, and so is a column's table.
#[derive(Clone, Debug)]
pub(crate) struct Name<'a> {
    /// The schema of a column's table.
    pub schema: Option<&'a str>,
    pub qualifier: Option<&'a str>,
    pub name: &'a str,
    pub run: Run,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FromItem<'a> {
    Table(&'a NamedTable<'a>),
    Query { query: &'a Query<'a>, alias: Alias<'a>, lateral: bool },
    Function { calls: &'a [Expr<'a>], alias: Alias<'a> },
    Join(&'a Join<'a>),
}

#[derive(Debug)]
pub(crate) struct NamedTable<'a> {
    pub name: &'a Name<'a>,
    pub alias: Alias<'a>,
    pub only: bool,
    /// PostgreSQL's TABLESAMPLE call.
    pub sample: &'a [Expr<'a>],
    /// The arguments of a virtual table in SQLite, which can search any column.
    pub arguments: Option<&'a [Expr<'a>]>,
    /// From any ONLY to the last hint.
    pub run: Run,
}

#[derive(Debug)]
pub(crate) struct Join<'a> {
    pub left: FromItem<'a>,
    pub right: FromItem<'a>,
    pub kind: JoinKind,
    pub on: Option<Expr<'a>>,
    pub using: &'a [&'a str],
    /// PostgreSQL's `USING (…) AS name`.
    pub using_alias: Option<&'a str>,
    pub natural: bool,
    pub alias: Alias<'a>,
    pub run: Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

impl JoinKind {
    /// Whether a row on the left stays although it matches nothing.
    pub fn keeps_left(self) -> bool {
        matches!(self, Self::Left | Self::Full)
    }

    pub fn keeps_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub run: Run,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ExprKind<'a> {
    Null,
    Bool(bool),
    /// NaN if it is written in a form that we do not work out.
    Number(f64),
    Text(&'a str),
    Param,
    /// DEFAULT, as a value to write.
    Default,
    /// Words that hold no name and no query: `CURRENT_DATE`, a variable, a unit, a binary string.
    Words(&'a str),
    Column(&'a Name<'a>),
    /// Its name is empty.
    Star(&'a Name<'a>),
    /// MySQL's `VALUES(column)`.
    Proposed(&'a Name<'a>),
    Call(&'a Call<'a>),
    /// The name in PostgreSQL's `(value).name`: a field, or a call.
    Field(&'a Name<'a>),
    Not(&'a Expr<'a>),
    And(&'a [Expr<'a>]),
    Or(&'a [Expr<'a>]),
    Compare(&'a [Expr<'a>; 2], Comparison),
    /// Equality in which null equals null.
    Same(&'a [Expr<'a>; 2]),
    IsNull(&'a Expr<'a>),
    IsTrue(&'a Expr<'a>),
    /// The value, then the list.
    In(&'a [Expr<'a>]),
    /// PostgreSQL's `value = ANY (array)`.
    InArray(&'a [Expr<'a>; 2]),
    /// The value, then the bounds.
    Between(&'a [Expr<'a>; 3]),
    Like(&'a [Expr<'a>; 2]),
    /// A searched CASE: conditions and results in turn, then the ELSE.
    Case(&'a [Expr<'a>]),
    Exists(&'a Query<'a>),
    InQuery(&'a Expr<'a>, &'a Query<'a>),
    Subquery(&'a Query<'a>),
    /// PostgreSQL's cast, to a type as it is written.
    Cast(&'a Expr<'a>, &'a str),
    Collate(&'a Expr<'a>),
    Row(&'a [Expr<'a>]),
    /// A window's PARTITION BY.
    Partition(&'a [Expr<'a>]),
    /// Any other operator or construct, by its name in lower case. Equal names on equal parts give equal values,
    /// unless the name is empty.
    Operation(&'a str, &'a [Expr<'a>]),
}

#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub name: Name<'a>,
    /// Its arguments, then the expressions of its ORDER BY, FILTER and OVER.
    pub parts: &'a [Expr<'a>],
    pub argument_count: usize,
    pub distinct: bool,
    pub is_window: bool,
}

impl<'a> Call<'a> {
    pub fn plain(name: Name<'a>, arguments: &'a [Expr<'a>]) -> Self {
        Self { name, parts: arguments, argument_count: arguments.len(), distinct: false, is_window: false }
    }

    pub fn arguments(&self) -> &'a [Expr<'a>] {
        self.parts.get(..self.argument_count).unwrap_or(self.parts)
    }

    /// Whether it calls one of these built-ins, given in lower case.
    pub fn is_any(&self, names: &[&str]) -> bool {
        matches!(self.name.qualifier, None | Some("pg_catalog"))
            && names.iter().any(|name| name.eq_ignore_ascii_case(self.name.name))
    }
}

impl<'a> Name<'a> {
    pub fn bare(name: &'a str, run: Run) -> Self {
        Self { schema: None, qualifier: None, name, run }
    }
}

impl<'a> Expr<'a> {
    /// The expressions directly within it, outside any subquery.
    pub fn parts(&self) -> &'a [Self] {
        use ExprKind as E;
        match self.kind {
            E::Null | E::Bool(_) | E::Number(_) | E::Text(_) | E::Param | E::Default | E::Words(_) => &[],
            E::Column(_) | E::Star(_) | E::Proposed(_) | E::Field(_) | E::Exists(_) | E::Subquery(_) => &[],
            E::Not(part) | E::IsNull(part) | E::IsTrue(part) | E::Collate(part) => std::slice::from_ref(part),
            E::InQuery(part, _) | E::Cast(part, _) => std::slice::from_ref(part),
            E::And(parts) | E::Or(parts) | E::In(parts) | E::Case(parts) | E::Row(parts) => parts,
            E::Partition(parts) | E::Operation(_, parts) => parts,
            E::Call(call) => call.parts,
            E::Compare(parts, _) | E::Same(parts) | E::Like(parts) | E::InArray(parts) => parts,
            E::Between(parts) => parts,
        }
    }

    /// The query directly within it.
    pub fn query(&self) -> Option<&'a Query<'a>> {
        match self.kind {
            ExprKind::Exists(query) | ExprKind::InQuery(_, query) | ExprKind::Subquery(query) => Some(query),
            _ => None,
        }
    }

    /// Whether it or any of its parts passes a test, outside any subquery.
    pub fn holds(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.holds(test))
    }

    /// Whether it is one literal or parameter.
    pub fn is_literal(&self) -> bool {
        use ExprKind as E;
        matches!(self.kind, E::Null | E::Bool(_) | E::Number(_) | E::Text(_) | E::Param)
    }

    /// The conditions that must all hold for it to.
    pub fn conjuncts(&'a self) -> Vec<&'a Self> {
        match self.kind {
            ExprKind::And(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }
}

/// An INSERT, UPDATE, DELETE or MERGE.
#[derive(Debug)]
pub(crate) struct Change<'a> {
    pub kind: ChangeKind<'a>,
    /// The target comes first, unless MySQL joins several tables.
    pub from: &'a [FromItem<'a>],
    /// WHERE, or a MERGE's ON.
    pub filter: Option<Expr<'a>>,
    /// The expressions of ORDER BY and LIMIT.
    pub paging: &'a [Expr<'a>],
    pub returning: &'a [Item<'a>],
    /// Further names for the target's row in RETURNING, such as `old`.
    pub row_aliases: &'a [&'a str],
    /// REPLACE, or OR REPLACE.
    pub replaces: bool,
    /// IGNORE, or OR IGNORE.
    pub ignores_errors: bool,
    pub clauses: Clauses,
}

#[derive(Debug)]
pub(crate) enum ChangeKind<'a> {
    Insert(Insert<'a>),
    Update(&'a [Assignment<'a>]),
    /// With the tables that a MySQL multi-table DELETE names.
    Delete(&'a [Name<'a>]),
    Merge(&'a [Arm<'a>]),
}

#[derive(Clone, Debug)]
pub(crate) struct Assignment<'a> {
    /// Several only for `(a, b) = (SELECT …)`.
    pub columns: &'a [Name<'a>],
    /// The steps to a part of the column, as in `a[1].b = …`.
    pub subscripts: &'a [Expr<'a>],
    pub value: Expr<'a>,
}

#[derive(Debug)]
pub(crate) struct Insert<'a> {
    pub columns: &'a [Name<'a>],
    pub subscripts: &'a [Expr<'a>],
    pub form: InsertForm,
    pub rows: &'a Query<'a>,
    /// MySQL's `AS new (a, b)`.
    pub row_alias: Alias<'a>,
    pub conflicts: &'a [Conflict<'a>],
}

/// How an insert names its columns.
#[derive(Clone, Debug)]
pub(crate) enum InsertForm {
    /// In a list, whose brackets hold this run.
    Listed(Run),
    /// It does not.
    Unlisted,
    /// `DEFAULT VALUES`, in this run.
    Defaults(Run),
    /// MySQL's `SET a = 1`, whose first column is this token.
    Set(usize),
}

/// ON CONFLICT, or ON DUPLICATE KEY UPDATE.
#[derive(Debug)]
pub(crate) struct Conflict<'a> {
    pub keys: &'a [Expr<'a>],
    /// The condition of a partial index among the keys.
    pub predicate: Option<Expr<'a>>,
    /// Empty for DO NOTHING.
    pub assignments: &'a [Assignment<'a>],
    pub filter: Option<Expr<'a>>,
}

/// One WHEN clause of a MERGE.
#[derive(Debug)]
pub(crate) struct Arm<'a> {
    pub side: Side,
    pub condition: Option<Expr<'a>>,
    /// The token THEN.
    pub then: usize,
    pub action: ArmAction<'a>,
}

#[derive(Debug)]
pub(crate) enum ArmAction<'a> {
    Nothing,
    Insert(Insert<'a>),
    Update(&'a [Assignment<'a>]),
    Delete,
}

/// Where a MERGE finds a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Both,
    TargetOnly,
    SourceOnly,
}

impl Arm<'_> {
    pub fn action(&self) -> Option<Action> {
        match self.action {
            ArmAction::Nothing => None,
            ArmAction::Insert(_) => Some(Action::Insert),
            ArmAction::Update(_) => Some(Action::Update),
            ArmAction::Delete => Some(Action::Delete),
        }
    }
}

impl<'a> Change<'a> {
    /// What it does to rows: one thing, or for a MERGE each kind of thing that an arm does.
    pub fn actions(&self) -> Vec<Action> {
        match &self.kind {
            ChangeKind::Insert(_) if self.replaces => vec![Action::Replace],
            ChangeKind::Insert(_) if self.assignments().is_empty() => vec![Action::Insert],
            ChangeKind::Insert(_) => vec![Action::Upsert],
            ChangeKind::Update(_) => vec![Action::Update],
            ChangeKind::Delete(_) => vec![Action::Delete],
            ChangeKind::Merge(arms) => {
                let is_taken = |action: &Action| arms.iter().any(|arm| arm.action() == Some(*action));
                [Action::Delete, Action::Update, Action::Insert].into_iter().filter(is_taken).collect()
            }
        }
    }

    /// All that it assigns in rows that exist.
    pub fn assignments(&self) -> Vec<&'a Assignment<'a>> {
        let of_arm = |arm: &'a Arm<'a>| if let ArmAction::Update(assignments) = arm.action { assignments } else { &[] };
        match &self.kind {
            ChangeKind::Insert(insert) => insert.conflicts.iter().flat_map(|conflict| conflict.assignments).collect(),
            ChangeKind::Update(assignments) => assignments.iter().collect(),
            ChangeKind::Delete(_) => Vec::new(),
            ChangeKind::Merge(arms) => arms.iter().flat_map(of_arm).collect(),
        }
    }

    /// Its insert, or those of a MERGE's arms.
    pub fn inserts(&'a self) -> Vec<&'a Insert<'a>> {
        let of_arm = |arm: &'a Arm<'a>| if let ArmAction::Insert(insert) = &arm.action { Some(insert) } else { None };
        match &self.kind {
            ChangeKind::Insert(insert) => vec![insert],
            ChangeKind::Merge(arms) => arms.iter().filter_map(of_arm).collect(),
            ChangeKind::Update(_) | ChangeKind::Delete(_) => Vec::new(),
        }
    }
}

impl FromItem<'_> {
    pub fn run(&self) -> Run {
        match self {
            Self::Table(table) => table.run.clone(),
            Self::Query { query, .. } => query.run.clone(),
            Self::Function { calls, .. } => calls.last().map_or(0..0, |call| call.run.clone()),
            Self::Join(join) => join.run.clone(),
        }
    }
}
