//! Fills the tenant into inserts, and keeps an upsert from updating another tenant's row.

use super::{edits::Edits, tenants::Tenants};
use crate::{
    Dialect, Finding, Rule,
    bind::{BoundChange, Quirks},
    catalog::Column,
    finding::Stop,
    judge::{tenancy::Owner, tenant_position},
    parse::{
        clauses::SelectClauses,
        tree::{Body, ExprKind, Insert, InsertForm, Query, SelectForm},
    },
    text::deeper,
};

/// The tenant column of an insert.
pub(super) struct Fill<'r> {
    pub column: &'r Column,
    pub literal: String,
    /// Which of the caller's values goes to it. If none does, ours is added as the last.
    pub position: Option<usize>,
}

impl<'r, 'a> Tenants<'r, 'a> {
    pub fn fill_of(&self, bound: &BoundChange<'a>, insert: &Insert<'a>) -> Option<Fill<'r>> {
        let table = bound.targets.first()?.table;
        let Owner::Column(column) = self.owner(table) else { return None };
        let position = tenant_position(Quirks::of(self.rewriter.rules.dialect), insert, table.entry?, column);
        Some(Fill { column, literal: self.rewriter.escaped(self.sql().literal(column)?), position })
    }

    pub fn fill_inserts(&self, edits: &mut Edits<'_>) -> Result<(), Stop> {
        for bound in &self.rewriter.subject.bound.changes {
            for insert in bound.change.inserts() {
                let Some(Fill { column, literal, position }) = self.fill_of(bound, insert) else { continue };
                let name = self.rewriter.quote(&column.name);
                match (&insert.form, position) {
                    (_, Some(position)) => replace_defaults(insert.rows, position, &literal, edits),
                    (InsertForm::Set(first), None) => edits.before(*first, format!("{name} = {literal}, ")),
                    (InsertForm::Defaults(run), None) => {
                        edits.replace(run.clone(), format!("({name}) VALUES ({literal})"))
                    }
                    (InsertForm::Listed(list), None) => {
                        edits.before(list.end, if list.is_empty() { name } else { format!(", {name}") });
                        append(insert.rows, &literal, edits).ok_or_else(cannot_fill)?;
                    }
                    // The engine works the column out itself.
                    (InsertForm::Unlisted, None) => return Err(cannot_fill()),
                }
            }
        }
        Ok(())
    }

    /// Makes the update of an upsert pass over a row that is another tenant's.
    pub fn guard_conflicts(&self, bound: &BoundChange<'a>, insert: &'a Insert<'a>, edits: &mut Edits<'_>) {
        let Some(table) = bound.targets.first().map(|target| target.table) else { return };
        let has_tenant =
            |key: &[String]| matches!(self.owner(table), Owner::Column(column) if key.contains(&column.name));
        if table.entry.is_some_and(|entry| !entry.has_unlisted_keys && entry.unique_keys().all(has_tenant)) {
            return;
        }
        let condition = self.of_targets(bound);
        for conflict in insert.conflicts {
            match (&conflict.filter, conflict.assignments.last()) {
                // MySQL's update has no WHERE.
                _ if self.rewriter.rules.dialect == Dialect::Mysql => {
                    for assignment in conflict.assignments {
                        let Some(column) = assignment.columns.first() else { continue };
                        let own =
                            format!("{}.{}", self.rewriter.quote(table.alias()), self.rewriter.quote(column.name));
                        let default = if matches!(assignment.value.kind, ExprKind::Default) {
                            format!("({own})")
                        } else {
                            String::new()
                        };
                        edits.before(assignment.value.run.start, format!("IF({condition}, "));
                        edits.after(assignment.value.run.end, format!("{default}, {own})"));
                    }
                }
                (Some(filter), _) => {
                    edits.before(filter.run.start, format!("CASE WHEN {condition} THEN ("));
                    edits.after(filter.run.end, ") END");
                }
                (None, Some(last)) => {
                    let tokens = edits.tokens;
                    // The last value of `(a, b) = (1, 2)` has a bracket after it.
                    let is_in_row = tokens
                        .before(last.value.run.start)
                        .find(|at| tokens.is(*at, "=") || tokens.kind(*at) == crate::text::Kind::Open)
                        .is_some_and(|at| !tokens.is(at, "="));
                    edits.after(last.value.run.end + usize::from(is_in_row), format!(" WHERE {condition}"));
                }
                (None, None) => {}
            }
        }
    }
}

fn cannot_fill() -> Stop {
    Finding::new(Rule::UnknownSyntax, "an insert that the tenant cannot be filled into", None)
        .hinting("list its columns, and give a value for each")
        .into()
}

/// Adds a value to the end of every row of a query.
fn append(query: &Query<'_>, literal: &str, edits: &mut Edits<'_>) -> Option<()> {
    match query.body {
        Body::Values(rows) => rows.iter().for_each(|row| {
            edits.before(row.run.end, format!("{}{literal}", if row.values.is_empty() { "" } else { ", " }))
        }),
        Body::Select(select) if select.form == SelectForm::Table => {
            edits.after(select.run.start + 1, format!(", {literal}"))
        }
        Body::Select(select) => {
            edits.after(SelectClauses::of(edits.tokens, select)?.after_items, format!(", {literal}"))
        }
        Body::Nested(inner) => deeper(|| append(inner, literal, edits))?,
        Body::SetOperation { branches, .. } => {
            branches.iter().try_for_each(|branch| deeper(|| append(branch, literal, edits)))?
        }
        Body::Change(_) => return None,
    }
    Some(())
}

fn replace_defaults(query: &Query<'_>, position: usize, literal: &str, edits: &mut Edits<'_>) {
    let Body::Values(rows) = query.body else { return };
    let defaults =
        rows.iter().filter_map(|row| row.values.get(position)).filter(|value| matches!(value.kind, ExprKind::Default));
    defaults.for_each(|value| edits.replace(value.run.clone(), literal.to_owned()));
}
