//! Binds INSERT, UPDATE, DELETE and MERGE, and finds the tables that they change.

use super::{
    Binder, BoundChange, Columns, NodeId, Origin, Output, Place, Presence, Problem, Reference, Relation, Role, Step,
    TableUse, Target, Yield,
    columns::{Supply, Value},
    scope::Scope,
};
use crate::{
    catalog::{Column, Table},
    parse::tree::{ArmAction, Assignment, Body, Change, ChangeKind, ExprKind, Insert, InsertForm, Name},
};

impl<'a> Binder<'_, 'a> {
    pub(super) fn change(&mut self, change: &'a Change<'a>, is_top: bool) -> &'a [Output<'a>] {
        let quirks = self.quirks;
        // An insert's query cannot see its target.
        let new_rows = if let ChangeKind::Insert(insert) = &change.kind {
            let rows = self.positional(insert.rows);
            Some(self.reorderable(insert.rows, Place::Value, rows))
        } else {
            None
        };
        self.scopes.push(Scope::of_change());
        self.from(change.from, !quirks.cte_can_hide_target);
        self.close_from();
        let own = self.relations_in(0..self.relation_count());
        let mut targets = self.targets(change, &own);
        change.filter.iter().chain(change.paging).for_each(|expr| self.condition(expr));
        let first = own.first().copied().filter(|relation| relation.table().is_some());
        match (&change.kind, first, new_rows) {
            (ChangeKind::Insert(insert), Some(target), Some(new_rows)) => self.insert(insert, target, new_rows),
            (ChangeKind::Update(assignments), ..) => {
                for assignment in *assignments {
                    let owners = self.owners(assignment, &own);
                    self.assign(assignment, &owners);
                    let is_owner = |table: &TableUse<'_>| {
                        owners.iter().any(|owner| owner.table().is_some_and(|own| own.index == table.index))
                    };
                    targets
                        .iter_mut()
                        .filter(|target| is_owner(target.table))
                        .for_each(|target| target.assignments.push(assignment));
                }
            }
            (ChangeKind::Merge(arms), Some(target), _) => {
                for arm in *arms {
                    // An arm for new rows cannot see the target.
                    let first_visible = usize::from(arm.side == crate::parse::tree::Side::SourceOnly);
                    self.seeing_from(first_visible, |binder| binder.merge_arm(arm, target));
                }
            }
            _ => {}
        }
        if !matches!(change.kind, ChangeKind::Update(_)) {
            targets.iter_mut().for_each(|target| target.assignments = change.assignments());
        }
        let outputs = self.returning(change, first, own.len());
        self.scopes.pop();
        let is_known = |rows: &Yield<'_>| rows.outputs.iter().all(|output| output.presence == Presence::Shown);
        let width = new_rows.filter(is_known).map(|rows| rows.outputs.len());
        self.bound.changes.push(BoundChange { change, targets, relations: self.list(own), width, is_top });
        outputs
    }

    fn merge_arm(&mut self, arm: &'a crate::parse::tree::Arm<'a>, target: &'a Relation<'a>) {
        arm.condition.iter().for_each(|condition| self.condition(condition));
        match &arm.action {
            ArmAction::Insert(insert) => {
                let new_rows = self.positional(insert.rows);
                self.insert(insert, target, new_rows);
            }
            ArmAction::Update(assignments) => {
                assignments.iter().for_each(|assignment| self.assign(assignment, &[target]))
            }
            ArmAction::Nothing | ArmAction::Delete => {}
        }
    }

    fn targets(&mut self, change: &'a Change<'a>, own: &[&'a Relation<'a>]) -> Vec<Target<'a>> {
        let mut chosen: Vec<(Vec<&'a Relation<'a>>, bool)> = match &change.kind {
            ChangeKind::Update(assignments) if self.quirks.writes_through_joins => assignments
                .iter()
                .map(|assignment| self.owners(assignment, own))
                .map(|owners| (owners.clone(), owners.len() > 1))
                .collect(),
            ChangeKind::Delete(names) if !names.is_empty() => {
                let named = |name: &Name<'_>| {
                    own.iter().copied().filter(|relation| self.quirks.same(relation.alias, name.name)).collect()
                };
                names.iter().map(|name| (named(name), false)).collect()
            }
            _ => vec![(own.iter().copied().take(1).collect(), false)],
        };
        chosen.iter_mut().for_each(|(relations, _)| relations.retain(|relation| relation.table().is_some()));
        if chosen.iter().any(|(relations, _)| relations.is_empty()) {
            self.unknown_syntax("a write whose target is not one of its tables", &change.clauses.target);
        }
        let is_guess = chosen.iter().any(|(_, is_guess)| *is_guess);
        let is_chosen = |relation: &Relation<'_>| {
            chosen.iter().flat_map(|(all, _)| all).any(|own| std::ptr::addr_eq(*own, relation))
        };
        let entries = own.iter().filter(|relation| relation.role == Role::Entry).enumerate();
        let target = |(position, relation): (usize, &&'a Relation<'a>)| {
            let table = relation.table()?;
            let is_hidden = self.is_cte(table.name());
            is_chosen(relation).then(|| Target {
                table,
                bit: 1 << position.min(63),
                assignments: Vec::new(),
                is_guess,
                is_hidden,
            })
        };
        entries.filter_map(target).collect()
    }

    /// The tables that may own the column of an assignment.
    fn owners(&mut self, assignment: &'a Assignment<'a>, own: &[&'a Relation<'a>]) -> Vec<&'a Relation<'a>> {
        let (Some(name), true, true) = (assignment.columns.first(), self.quirks.writes_through_joins, own.len() > 1)
        else {
            return own.iter().copied().take(1).collect();
        };
        if !self.can_afford(own.len()) {
            return Vec::new();
        }
        let tables = own.iter().copied().filter(|relation| relation.table().is_some());
        if let Some(qualifier) = name.qualifier {
            return tables.filter(|relation| self.quirks.same(relation.alias, qualifier)).collect();
        }
        let may_have = |relation: &&Relation<'_>| {
            let entry = relation.table().and_then(|table| table.entry);
            entry.is_none_or(|entry| {
                entry.has_unlisted_columns
                    || entry.columns.iter().any(|column| self.quirks.same(&column.name, name.name))
            })
        };
        let possible: Vec<_> = tables.clone().filter(may_have).collect();
        if possible.is_empty() { tables.collect() } else { possible }
    }

    /// A column that a write names as its target.
    fn target_column(&mut self, target: &'a Relation<'a>, name: &'a Name<'a>) -> Value<'a> {
        let bare = self.arena.alloc(Name::bare(name.name, name.run.clone()));
        match (self.supply(target, bare, true), target.table()) {
            (Supply::Surely(value), _) => value,
            (Supply::Maybe(node) | Supply::Hardly(node), _) => node.into(),
            (Supply::No, table) => {
                self.bound.problems.push(Problem::UnknownColumn(bare, self.list([target])));
                table.map_or(NodeId::CONSTANT, |table| self.table_column(table, name.name, true, &name.run)).into()
            }
        }
    }

    fn assign(&mut self, assignment: &'a Assignment<'a>, owners: &[&'a Relation<'a>]) {
        let Assignment { columns, subscripts, value } = assignment;
        subscripts.iter().for_each(|subscript| self.condition(subscript));
        let values = match value.kind {
            ExprKind::Subquery(query) if columns.len() > 1 => {
                let rows = self.positional(query);
                self.by_position(rows, columns.len(), &value.run)
            }
            _ => vec![self.expr(value).node; columns.len()],
        };
        for (name, node) in columns.iter().zip(values) {
            for owner in owners {
                let column = self.target_column(owner, name);
                column.origin.into_iter().for_each(|origin| self.check_label(origin, value));
                self.influence(Step::Stored, &[node, column.node], &value.run);
            }
        }
    }

    /// The values of a query for `width` columns. Where they do not line up, each may be any.
    fn by_position(&mut self, rows: Yield<'a>, width: usize, run: &crate::text::Run) -> Vec<NodeId> {
        self.influences.push(rows.rows);
        let nodes: Vec<_> = rows.outputs.iter().map(|output| output.node).collect();
        if nodes.len() <= width && rows.outputs.iter().all(|output| output.presence == Presence::Shown) {
            return nodes;
        }
        vec![self.step(Step::Computed, &nodes, run); width]
    }

    fn insert(&mut self, insert: &'a Insert<'a>, target: &'a Relation<'a>, new_rows: Yield<'a>) {
        let Some(table) = target.table() else { return };
        let run = &table.name().run;
        insert.subscripts.iter().for_each(|subscript| self.condition(subscript));
        let columns: Vec<Value<'a>> = match (&insert.form, table.entry) {
            (InsertForm::Unlisted, Some(entry)) if !entry.has_unlisted_columns => {
                let filled = unlisted_columns(self.quirks, entry);
                filled
                    .map(|(position, column)| Value {
                        node: self.table_column(table, &column.name, false, run),
                        origin: Some(Origin { table, position, column }),
                    })
                    .collect()
            }
            (InsertForm::Unlisted, _) => vec![self.leaf(Step::Row(table), run).into()],
            _ => insert.columns.iter().map(|name| self.target_column(target, name)).collect(),
        };
        for (node, column) in self.by_position(new_rows, columns.len(), run).into_iter().zip(&columns) {
            self.influence(Step::Stored, &[node, column.node], run);
        }
        if let Body::Values(rows) = insert.rows.body {
            let pairs = rows.iter().flat_map(|row| row.values.iter().zip(&columns));
            pairs
                .filter_map(|(value, column)| Some((column.origin?, value)))
                .for_each(|(origin, value)| self.check_label(origin, value));
        }
        if !insert.conflicts.is_empty() {
            self.conflicts(insert, target, &columns);
        }
    }

    fn conflicts(&mut self, insert: &'a Insert<'a>, target: &'a Relation<'a>, columns: &[Value<'a>]) {
        for conflict in insert.conflicts {
            let keys = self.over(Step::Counted, conflict.keys, &insert.rows.run);
            self.influences.push(keys);
            conflict.predicate.iter().for_each(|predicate| self.condition(predicate));
        }
        let joins = self.quirks.writes_through_joins;
        let alias = if joins { insert.row_alias.name.unwrap_or("") } else { "excluded" };
        let renamed = |(name, column): (&&'a str, &Value<'a>)| Output {
            origin: column.origin,
            ..Output::shown(Some(name), column.node)
        };
        let proposed = match insert.row_alias.columns {
            [] => target.columns,
            names => Columns::Query(self.list(names.iter().zip(columns).map(renamed))),
        };
        self.add_relation(alias, proposed, Role::Proposed, 0);
        if let (Body::Select(select), true) = (insert.rows.body, joins) {
            let relations = self.bound.select(select).map_or(&[][..], |bound| bound.relations);
            self.scopes.last_mut().into_iter().for_each(|scope| scope.relations.extend(relations));
        } else if joins && !matches!(insert.rows.body, Body::Values(_)) {
            // The update can read the tables of a query in brackets, which we do not follow.
            let values =
                insert.conflicts.iter().flat_map(|conflict| conflict.assignments).map(|assignment| &assignment.value);
            let is_foreign = |expr: &crate::parse::tree::Expr<'_>| {
                matches!(expr.kind, ExprKind::Column(_)) || expr.query().is_some()
            };
            if let Some(value) =
                values.into_iter().find(|value| self.lookup.has_column_rules() && value.holds(&is_foreign))
            {
                self.unknown_syntax(
                    "an update that reads columns, after an insert from a query in brackets",
                    &value.run,
                );
            }
        }
        for conflict in insert.conflicts {
            conflict.assignments.iter().for_each(|assignment| self.assign(assignment, &[target]));
            conflict.filter.iter().for_each(|filter| self.condition(filter));
        }
    }

    /// MySQL's `VALUES(column)`, which is as closed as that column of the target, and can also be a guess at it.
    pub(super) fn proposed(&mut self, name: &'a Name<'a>) -> Value<'a> {
        let target =
            self.scopes.iter().rfind(|scope| scope.is_change).and_then(|scope| scope.relations.first().copied());
        let Some(target) = target else { return self.column(name) };
        let value = self.target_column(target, name);
        self.refer(Reference { name, relation: Some(target), origin: value.origin, reads: 0, is_proposed: true });
        Value { node: self.step(Step::Either, &[value.node, NodeId::CONSTANT], &name.run), ..value }
    }

    fn returning(&mut self, change: &'a Change<'a>, target: Option<&'a Relation<'a>>, own: usize) -> &'a [Output<'a>] {
        if change.returning.is_empty() {
            return &[];
        }
        let sees_joined = self.quirks.returning_sees_joined_tables;
        if let Some(scope) = self.scopes.last_mut() {
            scope.truncate(if sees_joined { own } else { 1 });
            scope.joined.truncate(if sees_joined { own } else { 1 });
            // PostgreSQL lists the source of a MERGE before its target.
            if matches!(change.kind, ChangeKind::Merge(_)) {
                scope.joined.reverse();
            }
        }
        if let Some((target, table)) = target.zip(target.and_then(Relation::table)) {
            // SQLite knows the target only by the table's own name here.
            let own_name = (!sees_joined).then_some(table.name().name);
            let is_taken = |alias: &str| {
                self.scopes.iter().flat_map(|scope| &scope.relations).any(|other| self.quirks.same(other.alias, alias))
            };
            let free: Vec<_> =
                change.row_aliases.iter().copied().chain(own_name).filter(|alias| !is_taken(alias)).collect();
            for alias in free {
                self.add_relation(alias, target.columns, Role::RowAlias, 0);
            }
        }
        self.items(change.returning, false)
    }
}

/// The columns that an insert with no list fills, in order, each with its position.
pub(crate) fn unlisted_columns<'a>(
    quirks: &'static super::Quirks,
    table: &'a Table,
) -> impl Iterator<Item = (usize, &'a Column)> {
    let is_skipped =
        |column: &Column| column.is_hidden || quirks.inserts_skip_generated_columns && column.generated.is_some();
    table.columns.iter().enumerate().filter(move |(_, column)| !is_skipped(column))
}
