//! Keeps a write to its own tenant, as far as its text shows. A connection checks the rest before COMMIT.

use super::{
    Judge,
    tenancy::{Owner, owner},
};
use crate::{
    Finding, Rule,
    bind::{BoundChange, Origin, Quirks, Target, unlisted_columns},
    catalog::{Column, ForeignKey, Table},
    parse::tree::{Body, Expr, ExprKind, Insert, InsertForm, Query},
    text::{Run, deeper},
};

/// Which of an insert's values goes to a column, if any does.
pub(crate) fn tenant_position(
    quirks: &'static Quirks,
    insert: &Insert<'_>,
    table: &Table,
    column: &Column,
) -> Option<usize> {
    match insert.form {
        InsertForm::Unlisted => unlisted_columns(quirks, table).position(|(_, own)| own.name == column.name),
        _ => insert.columns.iter().position(|name| names_column(quirks, name.name, table, column)),
    }
}

fn names_column(quirks: &Quirks, name: &str, table: &Table, column: &Column) -> bool {
    let is_key = matches!(table.primary_key.as_slice(), [key] if *key == column.name);
    quirks.same(name, &column.name) || is_key && quirks.is_key_alias(name)
}

/// Whether a write could replace a row that no read finds beforehand. One can find only the rows that an insert meets
/// on whole, plain columns: not those of `UPDATE OR REPLACE`, or of a key such as `lower(name)`.
fn replaces_unseen(quirks: &Quirks, target: &Target<'_>, table: &Table, tenant: Option<&Column>) -> bool {
    let is_shared = |keys: &[String]| tenant.is_none_or(|tenant| !keys.contains(&tenant.name));
    let is_plain = |key: &String| table.columns.iter().any(|column| column.name == *key && column.generated.is_none());
    let indexes = || table.indexes.iter().filter(|index| index.unique && is_shared(&index.keys));
    let primary = Some(&table.primary_key).filter(|keys| is_shared(keys));
    let keys = || indexes().flat_map(|index| &index.keys).chain(primary.into_iter().flatten());
    let mut assigned = target.assignments.iter().flat_map(|assignment| assignment.columns);
    indexes().any(|index| index.predicate.is_some())
        || !keys().all(is_plain)
        || assigned.any(|name| quirks.is_key_alias(name.name) || keys().any(|key| quirks.same(key, name.name)))
}

impl<'a> Judge<'_, 'a, '_> {
    pub(super) fn tenant_writes(&mut self) {
        for bound in &self.bound.changes {
            bound.targets.iter().for_each(|target| self.tenant_write(bound, target));
        }
    }

    fn tenant_write(&mut self, bound: &'_ BoundChange<'a>, target: &Target<'a>) {
        let (name, quirks) = (target.table.name(), Quirks::of(self.rules.dialect));
        let (table, column) = match (self.judged.owners.get(target.table.index), target.table.entry) {
            (Some(Owner::Via { .. }), Some(table)) if table.shows.is_some() => {
                return self.other_tenant(
                    "it writes an index that all tenants share",
                    "write its content table",
                    &name.run,
                );
            }
            (Some(Owner::Column(column)), Some(table)) => (table, Some(*column)),
            (Some(Owner::Via { .. }), Some(table)) => (table, None),
            (Some(Owner::View(_)), _) => {
                return self.other_tenant("it writes through a view", "write the table itself", &name.run);
            }
            _ => {
                let finding = Finding::new(Rule::ReadOnlyTable, name.name, self.tokens.place(&name.run));
                return self.report.refuse(finding.hinting("every tenant shares this table, and none writes it"));
            }
        };
        if target.table.is_optional.get() || target.is_guess {
            let hint = "qualify each assigned column, and put the table that changes on the side that the join keeps";
            return self.other_tenant("its target cannot be filtered", hint, &name.run);
        }
        if let Some(column) = column {
            for assignment in &target.assignments {
                if assignment.columns.iter().any(|name| names_column(quirks, name.name, table, column))
                    && !self.is_tenant(&assignment.value)
                {
                    self.other_tenant(
                        &format!("it assigns `{}`", column.name),
                        Rule::OtherTenant.hint(),
                        &assignment.value.run,
                    );
                }
            }
            for insert in bound.change.inserts() {
                if tenant_position(quirks, insert, table, column)
                    .is_some_and(|position| !self.gives_tenant(insert.rows, position))
                {
                    let hint = format!("list the columns without `{}`: it is filled in", column.name);
                    self.other_tenant(&format!("it may give `{}` another value", column.name), &hint, &name.run);
                }
            }
        }
        if (bound.change.replaces || table.replaces_on_conflict) && replaces_unseen(quirks, target, table, column) {
            let hint = "delete the row that is in the way, and then write without REPLACE";
            return self.other_tenant("it replaces rows by a key that all tenants share", hint, &name.run);
        }
        if !self.report.applies_masks() {
            self.without_connection(bound, target, table, column);
        }
    }

    /// Refuses what only the rows could clear.
    fn without_connection(
        &mut self,
        bound: &BoundChange<'a>,
        target: &Target<'a>,
        table: &Table,
        column: Option<&Column>,
    ) {
        let (change, quirks, run) = (bound.change, Quirks::of(self.rules.dialect), &target.table.name().run);
        let hint = "run it on a Sandal connection, which checks the rows before it commits";
        let has_tenant = |columns: &[String]| column.is_some_and(|column| columns.contains(&column.name));
        if (change.replaces || table.replaces_on_conflict) && !table.unique_keys().all(has_tenant) {
            return self.other_tenant("it replaces rows by a key that all tenants share", hint, run);
        }
        let is_written = |name: &String| {
            let assigned = target.assignments.iter().flat_map(|assignment| assignment.columns);
            let inserts = change.inserts();
            inserts.iter().any(|insert| matches!(insert.form, InsertForm::Unlisted))
                || assigned
                    .chain(inserts.iter().flat_map(|insert| insert.columns))
                    .any(|own| quirks.same(own.name, name))
        };
        let is_shared = |key: &ForeignKey| {
            let parent = self.rules.table(key.parent.schema.as_deref(), &key.parent.name);
            parent.is_some_and(|parent| matches!(owner(self.rules, parent), Ok(Owner::Shared)))
        };
        let mut keys = table.foreign_keys.iter().filter(|key| !has_tenant(&key.columns) && !is_shared(key));
        if let Some(key) = keys.find(|key| key.columns.iter().any(is_written)) {
            self.other_tenant(&format!("it sets the foreign key `{}`", key.columns.join(", ")), hint, run);
        }
    }

    /// Whether every row of an insert's query has the tenant at a position.
    fn gives_tenant(&mut self, query: &'a Query<'a>, position: usize) -> bool {
        match query.body {
            Body::Values(rows) => rows.iter().all(|row| {
                let is_plain = !row
                    .values
                    .iter()
                    .any(|value| matches!(value.kind, ExprKind::Star(_) | ExprKind::Operation(".*", _)));
                is_plain
                    && row
                        .values
                        .get(position)
                        .is_some_and(|value| matches!(value.kind, ExprKind::Default) || self.is_tenant(value))
            }),
            Body::Nested(inner) => deeper(|| self.gives_tenant(inner, position)),
            Body::SetOperation { branches, .. } => {
                branches.iter().all(|branch| deeper(|| self.gives_tenant(branch, position)))
            }
            Body::Select(select) => {
                let outputs = self.bound.select(select).map_or(&[][..], |bound| bound.outputs);
                let is_placed =
                    outputs.iter().take(position + 1).all(|output| output.presence == crate::bind::Presence::Shown);
                match select.items.get(position) {
                    Some(item) if outputs.len() == select.items.len() && is_placed && self.is_tenant(&item.value) => {
                        true
                    }
                    _ => is_placed && outputs.get(position).is_some_and(|output| self.holds_tenant(output.origin)),
                }
            }
            Body::Change(_) => false,
        }
    }

    fn is_tenant(&mut self, value: &Expr<'_>) -> bool {
        let tenant = self.tenant();
        match value.kind {
            ExprKind::Cast(inner, name) if inner.is_literal() && !name.contains('(') => self.is_tenant(inner),
            ExprKind::Text(text) => Some(text) == tenant && !text.contains('\\'),
            ExprKind::Number(_) => Some(self.tokens.slice(value.run.clone())) == tenant,
            ExprKind::Param if self.report.applies_masks() => {
                let at = value.run.clone().find(|at| self.tokens.kind(*at) == crate::text::Kind::Param);
                self.report.plan().tenant_parameters.extend(at.map(|at| self.tokens.get(at).link as usize));
                at.is_some()
            }
            _ => self.holds_tenant(self.bound.reference(value).and_then(|reference| reference.origin)),
        }
    }

    /// Whether a value is the tenant column of a table, which is filtered.
    fn holds_tenant(&self, origin: Option<Origin<'_>>) -> bool {
        origin.is_some_and(|origin| {
            let is_tenant = matches!(self.judged.owners.get(origin.table.index), Some(Owner::Column(column)) if column.name == origin.column.name);
            is_tenant && !origin.table.is_optional.get()
        })
    }

    fn other_tenant(&mut self, what: &str, hint: &str, run: &Run) {
        self.report.refuse(Finding::new(Rule::OtherTenant, what, self.tokens.place(run)).hinting(hint));
    }
}
