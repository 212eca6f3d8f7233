//! Lowers INSERT, UPDATE, DELETE and MERGE.

use pg_query::{
    Node,
    protobuf::{self as pg, CmdType, MergeMatchKind, OnConflictAction},
};

use super::{
    expressions::{Parts, parts},
    lower::{Lowering, each, offset},
    queries::table_source,
};
use crate::{
    Action,
    sql::{
        clauses::Clauses,
        tokens::Kind,
        tree::{Arm, Body, Change, ChangeKind, Expr, Name, Query, Side},
    },
};

impl Lowering<'_, '_> {
    pub fn insert<'a>(&mut self, insert: &'a pg::InsertStmt) -> Query<'a> {
        let pg::InsertStmt {
            relation,
            cols,
            select_stmt,
            on_conflict_clause,
            returning_clause,
            with_clause,
            r#override: _,
        } = insert;
        let updates =
            on_conflict_clause.as_ref().is_some_and(|clause| clause.action() == OnConflictAction::OnconflictUpdate);
        let rows = select_stmt.as_deref().map(|query| self.query(Some(query)));
        let fills_all = rows.is_some() && cols.is_empty();
        let kind = ChangeKind::Insert(if updates { Action::Upsert } else { Action::Insert }, rows);
        let (_, name) = self.target_tokens(relation);
        let mut change = self.change(kind, relation, returning_clause, Clauses::of_insert(self.tokens, name));
        self.inserted_columns(cols, fills_all, &mut change);
        if let Some(clause) = on_conflict_clause {
            let pg::OnConflictClause { infer, target_list, where_clause, action: _, location: _ } = &**clause;
            change.row_aliases.push("excluded");
            self.assignments(target_list, &mut change);
            where_clause.lower(self, &mut change.others);
            if let Some(pg::InferClause { index_elems, where_clause, location, conname: _ }) = infer.as_deref() {
                change.others.extend(parts!(self; index_elems, where_clause));
                change.others.extend(
                    each!(IndexElem in index_elems).map(|key| Expr::column(None, &key.name, offset(*location))),
                );
            }
        }
        self.with(with_clause.as_ref(), Body::Change(Box::new(change)))
    }

    pub fn update<'a>(&mut self, update: &'a pg::UpdateStmt) -> Query<'a> {
        let pg::UpdateStmt { relation, target_list, where_clause, from_clause, returning_clause, with_clause } = update;
        let (start, name) = self.target_tokens(relation);
        let mut change = self.change(
            ChangeKind::Update,
            relation,
            returning_clause,
            Clauses::of_mutation(self.tokens, start, name, true),
        );
        self.assignments(target_list, &mut change);
        change.from.extend(self.sources(from_clause));
        change.filter = self.expr(where_clause);
        self.with(with_clause.as_ref(), Body::Change(Box::new(change)))
    }

    pub fn delete<'a>(&mut self, delete: &'a pg::DeleteStmt) -> Query<'a> {
        let pg::DeleteStmt { relation, using_clause, where_clause, returning_clause, with_clause } = delete;
        let (start, name) = self.target_tokens(relation);
        let clauses = Clauses::of_mutation(self.tokens, start, name, false);
        let mut change = self.change(ChangeKind::Delete(Vec::new()), relation, returning_clause, clauses);
        change.from.extend(self.sources(using_clause));
        change.filter = self.expr(where_clause);
        self.with(with_clause.as_ref(), Body::Change(Box::new(change)))
    }

    pub fn merge<'a>(&mut self, merge: &'a pg::MergeStmt) -> Query<'a> {
        let pg::MergeStmt {
            relation,
            source_relation,
            join_condition,
            merge_when_clauses,
            returning_clause,
            with_clause,
        } = merge;
        let (start, _) = self.target_tokens(relation);
        let clauses =
            Clauses::of_merge(self.tokens, start).filter(|clauses| clauses.arms.len() == merge_when_clauses.len());
        let mut change = self.change(ChangeKind::Update, relation, returning_clause, clauses.unwrap_or_default());
        change.from.push(self.source(source_relation.as_deref()));
        change.filter = self.expr(join_condition);
        let mut arms = Vec::new();
        for when in each!(MergeWhenClause in merge_when_clauses) {
            let pg::MergeWhenClause { condition, target_list, values, match_kind: _, command_type: _, r#override: _ } =
                &**when;
            let side = match when.match_kind() {
                MergeMatchKind::MergeWhenNotMatchedByTarget => Side::SourceOnly,
                MergeMatchKind::MergeWhenNotMatchedBySource => Side::TargetOnly,
                MergeMatchKind::MergeWhenMatched | MergeMatchKind::Undefined => Side::Both,
            };
            let action = match when.command_type() {
                CmdType::CmdNothing => None,
                CmdType::CmdInsert => Some(Action::Insert),
                CmdType::CmdUpdate => Some(Action::Update),
                _ => Some(Action::Delete),
            };
            match action {
                Some(Action::Insert) => {
                    self.inserted_columns(target_list, target_list.is_empty() && !values.is_empty(), &mut change)
                }
                _ => self.assignments(target_list, &mut change),
            }
            values.lower(self, &mut change.others);
            arms.push(Arm { side, action, condition: self.expr(condition) });
        }
        change.kind = ChangeKind::Merge(arms);
        self.with(with_clause.as_ref(), Body::Change(Box::new(change)))
    }

    /// Where the target starts, with any ONLY, and where its name does.
    fn target_tokens(&self, table: &Option<pg::RangeVar>) -> (usize, usize) {
        let name = self.tokens.at_offset(table.as_ref().map_or(usize::MAX, |table| offset(table.location)));
        let start = name.saturating_sub(usize::from(self.tokens.kind(name.wrapping_sub(1)) == Kind::Open));
        (start - usize::from(self.tokens.follows(start, &["only"])), name)
    }

    fn change<'a>(
        &mut self,
        kind: ChangeKind<'a>,
        table: &'a Option<pg::RangeVar>,
        returning: &'a Option<pg::ReturningClause>,
        clauses: Clauses,
    ) -> Change<'a> {
        let mut change = Change::new(kind, table.iter().map(table_source).collect(), clauses);
        if let Some(pg::ReturningClause { options, exprs }) = returning {
            change.returning = self.items(exprs);
            change.row_aliases.extend(each!(ReturningOption in options).map(|option| option.value.as_str()));
            change.row_aliases.extend(["old", "new"]);
        }
        change
    }

    fn assignments<'a>(&mut self, targets: &'a [Node], change: &mut Change<'a>) {
        for target in each!(ResTarget in targets) {
            change.assigned.push(Name { qualifier: None, name: &target.name, at: offset(target.location) });
            target.lower(self, &mut change.others);
        }
    }

    fn inserted_columns<'a>(&mut self, columns: &'a [Node], fills_all: bool, change: &mut Change<'a>) {
        change.fills_all |= fills_all;
        for column in each!(ResTarget in columns) {
            change.inserted.push(Name { qualifier: None, name: &column.name, at: offset(column.location) });
            column.lower(self, &mut change.others);
        }
    }
}
