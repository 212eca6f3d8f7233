//! Lowers INSERT, UPDATE, DELETE and MERGE.

use pg_query::{
    Node, NodeEnum,
    protobuf::{self as pg, CmdType, MergeMatchKind},
};

use super::{
    expressions::{Parts, parts},
    lower::{Lowering, each},
};
use crate::{
    parse::{
        clauses::{Clauses, value_run},
        tree::{
            Alias, Arm, ArmAction, Assignment, Body, Change, ChangeKind, Conflict, Expr, ExprKind, FromItem, Insert,
            InsertForm, Name, NamedTable, Query, Row, Side,
        },
    },
    text::{Kind, Run},
};

impl<'a> Lowering<'a> {
    pub fn insert(&mut self, insert: &pg::InsertStmt) -> Query<'a> {
        let pg::InsertStmt {
            relation,
            cols,
            select_stmt,
            on_conflict_clause,
            returning_clause,
            with_clause,
            r#override: _,
        } = insert;
        let Some(target) = self.target(relation) else { return self.query(None) };
        let (tokens, build) = (self.tokens, self.build);
        let clauses = Clauses::of_insert(tokens, target.name.run.start);
        let after_target = target.name.run.end + if target.alias.name.is_some() { 2 } else { 0 };
        let rows = select_stmt.as_deref().map(|query| self.query(Some(query)));
        let conflicts = build.list(on_conflict_clause.iter().map(|clause| self.conflict(clause)));
        let kind = ChangeKind::Insert(Insert { conflicts, ..self.new_rows(cols, rows, after_target) });
        let change = self.change(kind, target, &[], returning_clause, clauses);
        self.with(with_clause.as_ref(), build.query(Body::Change(build.one(change))))
    }

    /// `start` is the token at which the list of columns starts, or would.
    fn new_rows(&mut self, columns: &[Node], rows: Option<Query<'a>>, start: usize) -> Insert<'a> {
        let build = self.build;
        let form = match rows {
            None => InsertForm::Defaults(start..start + 2),
            Some(_) if columns.is_empty() => InsertForm::Unlisted,
            Some(_) => InsertForm::Listed(self.tokens.inside(start)),
        };
        let one_empty_row = || build.query(Body::Values(build.list([Row { values: &[], run: start..start }])));
        Insert {
            columns: build.list(each!(ResTarget in columns).map(|column| self.target_name(column))),
            subscripts: build.list(each!(ResTarget in columns).flat_map(|column| parts!(self; &column.indirection))),
            form,
            rows: build.one(rows.unwrap_or_else(one_empty_row)),
            row_alias: Alias::default(),
            conflicts: &[],
        }
    }

    fn conflict(&mut self, clause: &pg::OnConflictClause) -> Conflict<'a> {
        let pg::OnConflictClause { infer, target_list, where_clause, action: _, location: _ } = clause;
        let (mut keys, mut predicate) = (self.build.empty(), None);
        if let Some(pg::InferClause { index_elems, where_clause, location, conname: _ }) = infer.as_deref() {
            for key in each!(IndexElem in index_elems) {
                keys.extend((!key.name.is_empty()).then(|| self.build.column(&key.name, self.word_at(*location))));
                key.lower(self, &mut keys);
            }
            predicate = self.expr(where_clause);
        }
        let assignments = self.assignments(target_list);
        let mut filter = self.expr(where_clause);
        if let Some((filter, last)) = filter.as_mut().zip(assignments.last()) {
            let keyword = (last.value.run.end..filter.run.start).find(|at| self.tokens.is(*at, "where"));
            filter.run = value_run(self.tokens, keyword.map_or(filter.run.start, |at| at + 1), filter.run.end);
        }
        Conflict { keys: keys.into_bump_slice(), predicate, assignments, filter }
    }

    pub fn update(&mut self, update: &pg::UpdateStmt) -> Query<'a> {
        let pg::UpdateStmt { relation, target_list, where_clause, from_clause, returning_clause, with_clause } = update;
        let Some(target) = self.target(relation) else { return self.query(None) };
        let clauses = Clauses::of_mutation(self.tokens, target.run.start, target.name.run.start, true);
        let kind = ChangeKind::Update(self.assignments(target_list));
        let change = self.change(kind, target, from_clause, returning_clause, clauses);
        self.filtered(change, where_clause, with_clause)
    }

    pub fn delete(&mut self, delete: &pg::DeleteStmt) -> Query<'a> {
        let pg::DeleteStmt { relation, using_clause, where_clause, returning_clause, with_clause } = delete;
        let Some(target) = self.target(relation) else { return self.query(None) };
        let clauses = Clauses::of_mutation(self.tokens, target.run.start, target.name.run.start, false);
        let change = self.change(ChangeKind::Delete(&[]), target, using_clause, returning_clause, clauses);
        self.filtered(change, where_clause, with_clause)
    }

    pub fn merge(&mut self, merge: &pg::MergeStmt) -> Query<'a> {
        let pg::MergeStmt {
            relation,
            source_relation,
            join_condition,
            merge_when_clauses,
            returning_clause,
            with_clause,
        } = merge;
        let Some(target) = self.target(relation) else { return self.query(None) };
        let found = Clauses::of_merge(self.tokens, target.run.start);
        let Some((clauses, heads)) = found.filter(|(_, heads)| heads.len() == merge_when_clauses.len()) else {
            return self.query(None);
        };
        let build = self.build;
        let arms = each!(MergeWhenClause in merge_when_clauses).zip(heads).map(|(when, head)| self.arm(when, head));
        let kind = ChangeKind::Merge(build.list(arms));
        let joined = source_relation.as_deref().map_or(&[][..], std::slice::from_ref);
        let change = self.change(kind, target, joined, returning_clause, clauses);
        self.filtered(change, join_condition, with_clause)
    }

    /// `head` runs from the arm's WHEN to its THEN.
    fn arm(&mut self, when: &pg::MergeWhenClause, head: Run) -> Arm<'a> {
        let pg::MergeWhenClause { condition, target_list, values, match_kind: _, command_type: _, r#override: _ } =
            when;
        let (tokens, build, then) = (self.tokens, self.build, head.end);
        let side = match when.match_kind() {
            MergeMatchKind::MergeWhenNotMatchedByTarget => Side::SourceOnly,
            MergeMatchKind::MergeWhenNotMatchedBySource => Side::TargetOnly,
            MergeMatchKind::MergeWhenMatched | MergeMatchKind::Undefined => Side::Both,
        };
        let action = match when.command_type() {
            CmdType::CmdNothing => ArmAction::Nothing,
            CmdType::CmdUpdate => ArmAction::Update(self.assignments(target_list)),
            CmdType::CmdInsert => {
                let keyword = tokens.find(then..tokens.list.len(), &["values"]).unwrap_or(then);
                let rows = (!values.is_empty()).then(|| {
                    let row = build.row(parts!(self; values), tokens.inside(keyword + 1));
                    build.query(Body::Values(build.list([row])))
                });
                ArmAction::Insert(self.new_rows(target_list, rows, then + 2))
            }
            _ => ArmAction::Delete,
        };
        let run = tokens.find(head, &["and"]).map_or(then, |and| and + 1)..then;
        Arm { side, condition: self.expr(condition).map(|condition| Expr { run, ..condition }), then, action }
    }

    fn target(&self, table: &Option<pg::RangeVar>) -> Option<&'a NamedTable<'a>> {
        Some(self.build.one(self.table(table.as_ref()?)))
    }

    fn change(
        &mut self,
        kind: ChangeKind<'a>,
        target: &'a NamedTable<'a>,
        joined: &[Node],
        returning: &Option<pg::ReturningClause>,
        clauses: Clauses,
    ) -> Change<'a> {
        let build = self.build;
        let from = build.list([FromItem::Table(target)].into_iter().chain(self.from(joined).iter().copied()));
        let (returning, row_aliases) = match returning {
            Some(pg::ReturningClause { options, exprs }) => {
                let renamed = each!(ReturningOption in options).map(|option| build.text(&option.value));
                (self.items(exprs), build.list(renamed.chain(["old", "new"])))
            }
            None => Default::default(),
        };
        Change {
            kind,
            from,
            filter: None,
            paging: &[],
            returning,
            row_aliases,
            replaces: false,
            ignores_errors: false,
            clauses,
        }
    }

    fn filtered(&mut self, change: Change<'a>, filter: &Option<Box<Node>>, with: &Option<pg::WithClause>) -> Query<'a> {
        let change = Change { filter: self.expr(filter), ..change };
        self.with(with.as_ref(), self.build.query(Body::Change(self.build.one(change))))
    }

    fn target_name(&self, target: &pg::ResTarget) -> Name<'a> {
        Name::bare(self.build.text(&target.name), self.word_at(target.location))
    }

    fn assignments(&mut self, targets: &[Node]) -> &'a [Assignment<'a>] {
        let (tokens, build) = (self.tokens, self.build);
        let targets: Vec<&pg::ResTarget> = each!(ResTarget in targets).map(Box::as_ref).collect();
        let mut assignments = build.empty();
        let mut rest = targets.as_slice();
        while let Some(first) = rest.first() {
            // Each column of `(a, b) = …` repeats the source.
            let (source, width) = match first.val.as_ref().and_then(|value| value.node.as_ref()) {
                Some(NodeEnum::MultiAssignRef(several)) => (&several.source, usize::try_from(several.ncolumns).ok()),
                _ => (&first.val, None),
            };
            let (own, later) = rest.split_at(width.unwrap_or(1).clamp(1, rest.len()));
            rest = later;
            let start = self.token(first.location) - usize::from(width.is_some());
            let sign = tokens.find(start..tokens.list.len(), &["="]).unwrap_or(start);
            let value = self.operand(source);
            let run = value_run(tokens, sign + 1, value.run.end);
            let is_row = width.is_some() && tokens.kind(run.end - 1) == Kind::Close;
            let mut assign = |targets: &[&pg::ResTarget], value: Expr<'a>| {
                let columns = build.list(targets.iter().map(|target| self.target_name(target)));
                let subscripts = build.list(targets.iter().flat_map(|target| parts!(self; &target.indirection)));
                assignments.push(Assignment { columns, subscripts, value });
            };
            match value.kind {
                ExprKind::Row(values) if is_row && values.len() == own.len() => {
                    let runs = tokens.split(tokens.inside(tokens.get(run.end - 1).link as usize));
                    for ((target, value), run) in own.chunks(1).zip(values).zip(runs) {
                        assign(target, Expr { kind: value.kind, run });
                    }
                }
                kind => assign(own, Expr { kind, run }),
            }
        }
        assignments.into_bump_slice()
    }
}
