//! Filters each table by tenant. The condition joins the WHERE of the table's own query where that means the same.
//! Elsewhere, and where a barrier must keep the caller's conditions off other tenants' rows, the table becomes a subquery.

use rustc_hash::FxHashMap;

use super::{
    Rewriter,
    edits::{Content, Edits},
    fallible::Fallible,
    outputs,
    searches::MOST_GUARDED,
    tenant_sql::{TenantSql, barrier},
};
use crate::{
    Dialect, TableName,
    bind::{BoundChange, Reference, TableUse},
    catalog::Column,
    finding::Stop,
    judge::tenancy::Owner,
    parse::{
        clauses::SelectClauses,
        tree::{Body, Expr, ExprKind, Select},
    },
    text::{
        Kind,
        placeholders::{Spelling, spelling},
    },
};

/// A view's definition, filtered by tenant.
#[derive(Clone)]
pub(crate) struct InlinedView {
    pub sql: String,
    /// For each column, whether working it out could fail.
    pub fallible: Vec<bool>,
}

pub(super) struct Tenants<'r, 'a> {
    pub rewriter: Rewriter<'r, 'a>,
    tenant: &'r str,
    written: Vec<&'r TableName>,
    pub fallible: Fallible<'r, 'a>,
    pub needs_barrier: bool,
}

/// What goes before and after a caller's condition, so that it sees only the tenant's rows.
pub(super) struct Guarded {
    pub before: Vec<Content>,
    pub after: &'static str,
}

impl<'r, 'a> Tenants<'r, 'a> {
    pub fn new(rewriter: Rewriter<'r, 'a>) -> Option<Self> {
        let (tenant, fallible) = (rewriter.tenant?, Fallible::new(rewriter));
        let targets = rewriter.subject.bound.changes.iter().flat_map(|change| &change.targets);
        let written = targets.filter_map(|target| Some(&target.table.entry?.name)).collect();
        Some(Self { rewriter, tenant, written, fallible, needs_barrier: fallible.in_any_condition() })
    }

    pub fn sql(&self) -> TenantSql<'_> {
        // Whoever reads a view may have CTEs.
        let has_ctes = !self.rewriter.subject.bound.ctes.is_empty() || self.rewriter.is_view;
        TenantSql { rules: self.rewriter.rules, tenant: self.tenant, written: &self.written, has_ctes }
    }

    pub fn owner(&self, table: &TableUse<'_>) -> &'r Owner<'r> {
        self.rewriter.judged.owners.get(table.index).unwrap_or(&Owner::Shared)
    }

    /// The condition that a row of this table is the tenant's.
    pub fn condition(&self, table: &TableUse<'a>) -> Option<String> {
        let dialect = self.rewriter.rules.dialect;
        let qualifier = match (table.written.alias.name, table.name().qualifier) {
            (None, Some(schema)) if table.select.is_some() && !self.rewriter.is_renamed(table) => {
                format!("{}.{}", dialect.quote(schema), dialect.quote(table.alias()))
            }
            _ => dialect.quote(&self.rewriter.alias(table)),
        };
        let column = |name: &str| {
            let found = table
                .entry
                .iter()
                .flat_map(|entry| entry.columns.iter().enumerate())
                .find(|(_, column)| column.name == name);
            format!(
                "{qualifier}.{}",
                dialect.quote(found.map_or(name, |(position, column)| table.column_name(position, column)))
            )
        };
        Some(self.rewriter.escaped(self.sql().condition(self.owner(table), &column)?))
    }

    /// Filters every table that the statement reads. A write's targets are filtered with its other clauses.
    pub fn filter_reads(&self, edits: &mut Edits<'_>) -> Result<(), Stop> {
        let (tokens, bound) = (self.rewriter.subject.tokens, self.rewriter.subject.bound);
        let mut references = FxHashMap::<usize, Vec<&Reference<'_>>>::default();
        for reference in &bound.references {
            let table = reference.relation.and_then(|relation| relation.table());
            table.into_iter().for_each(|table| references.entry(table.index).or_default().push(reference));
        }
        let mut in_filters: Vec<(&Select<'_>, Option<SelectClauses>, Vec<String>)> = Vec::new();
        let mut places = FxHashMap::default();
        let (mut wrapped, mut guarded) = (Vec::new(), Vec::new());
        let searched = self.searched_tables();
        for table in
            bound.tables.iter().filter(|table| !bound.is_target(table) && !matches!(self.owner(table), Owner::Shared))
        {
            let (condition, references) =
                (self.condition(table), references.get(&table.index).map_or(&[][..], Vec::as_slice));
            let own_query = table.select.and_then(|select| {
                let place = *places.entry(std::ptr::from_ref(select).addr()).or_insert(in_filters.len());
                in_filters.extend(
                    (place == in_filters.len()).then(|| (select, SelectClauses::of(tokens, select), Vec::new())),
                );
                in_filters.get_mut(place)
            });
            let is_searched = searched.contains(&table.index);
            let can_join_filter = (!self.needs_barrier || is_searched && guarded.len() < MOST_GUARDED)
                && !table.is_optional.get()
                && !table.is_in_aliased_join.get();
            match (condition, own_query) {
                (Some(condition), Some((_, Some(_), conditions))) if can_join_filter => {
                    conditions.push(condition);
                    guarded.extend(self.needs_barrier.then_some(*table));
                }
                // MySQL merges a subquery that has no barrier, and then finds the index.
                _ if is_searched && (self.needs_barrier || tokens.dialect != Dialect::Mysql) => {
                    return Err(self.cannot_search(table));
                }
                (condition, _) => {
                    self.as_subquery(table, condition, references, edits);
                    wrapped.push((table, references));
                }
            }
        }
        for (select, clauses, conditions) in in_filters {
            let Some(clauses) = clauses else { continue };
            let is_own = |table: &TableUse<'_>| table.select.is_some_and(|own| std::ptr::addr_eq(own, select));
            let searched: Vec<_> = guarded.iter().copied().filter(|table| is_own(table)).collect();
            match conditions.join(" AND ") {
                none if none.is_empty() => {}
                conditions if clauses.filter.is_empty() => {
                    edits.after(clauses.filter.end, format!(" WHERE {conditions}"))
                }
                conditions => {
                    edits.before(clauses.filter.start, format!("{conditions} AND ("));
                    if let (Some(filter), false) = (&select.filter, searched.is_empty()) {
                        self.guard_filter(filter, &searched, clauses.filter.clone(), edits);
                    }
                    edits.after(clauses.filter.end, ")");
                }
            }
            if self.rewriter.rules.dialect == Dialect::Postgres && !select.groups.is_empty() {
                let own = wrapped.iter().filter(|(table, _)| is_own(table));
                own.flat_map(|(table, references)| self.dependent_columns(table, select, references))
                    .for_each(|key| edits.after(clauses.after_groups, format!(", {key}")));
            }
        }
        self.fence_searches(&guarded, edits)
    }

    /// Puts a subquery of the tenant's rows in the place of a table or a view.
    fn as_subquery(
        &self,
        table: &TableUse<'a>,
        condition: Option<String>,
        references: &[&Reference<'a>],
        edits: &mut Edits<'_>,
    ) {
        let (rewriter, run) = (self.rewriter, table.written.run.clone());
        let alias = rewriter.quote(&rewriter.alias(table));
        for reference in references.iter().filter(|it| it.name.schema.is_some() && !rewriter.is_renamed(table)) {
            edits.replace(reference.name.run.start..reference.name.run.end - 3, "");
        }
        if let Some(Some(view)) = rewriter.views.get(table.index) {
            let renamed: Vec<_> = table.written.alias.columns.iter().map(|name| rewriter.quote(name)).collect();
            let renamed = if renamed.is_empty() { String::new() } else { format!(" ({})", renamed.join(", ")) };
            edits.replace(run.clone(), format!("({}) AS {alias}{renamed}", rewriter.escaped(view.sql.clone())));
            if !self.needs_barrier {
                return;
            }
        }
        edits.before(run.start, format!("(SELECT {} FROM ", outputs::of_subquery(rewriter, table, references)));
        edits.after(run.end, format!(" WHERE {}", condition.as_deref().unwrap_or("1 = 1")));
        if self.needs_barrier {
            // The barrier would keep the caller's own keys from their indexes too.
            let is_own = |condition: &&Expr<'_>| {
                let mut named = rewriter
                    .subject
                    .bound
                    .references_in(&condition.run)
                    .iter()
                    .map(|reference| reference.relation.and_then(|relation| relation.table()));
                named.all(|own| own.is_some_and(|own| own.index == table.index)) && !table.is_in_aliased_join.get()
            };
            for condition in
                self.copies(table.select.and_then(|select| select.filter.as_ref())).into_iter().filter(is_own)
            {
                edits.after(run.end, " AND ");
                edits.after(run.end, Content::Tokens(condition.run.clone()));
            }
            edits.after(run.end, barrier(rewriter.rules.dialect));
        }
        edits.after(run.end, format!(") AS {alias}"));
    }

    /// The plain comparisons of a filter, which cannot fail, and can stand twice in the statement.
    fn copies(&self, filter: Option<&'a Expr<'a>>) -> Vec<&'a Expr<'a>> {
        const MOST: usize = 16;
        let tokens = self.rewriter.subject.tokens;
        // `?` counts by its place, and so does SQLite's `:name`.
        let can_repeat = |at: usize| match spelling(tokens.word(at)) {
            Spelling::Next => false,
            Spelling::Named(_) | Spelling::Numbered(_) => tokens.dialect == Dialect::Postgres,
        };
        let is_plain = |condition: &&'a Expr<'a>| {
            let is_comparison = match condition.kind {
                ExprKind::In([value, ..]) => tokens.is(value.run.end, "in"),
                kind => matches!(kind, ExprKind::Compare(..) | ExprKind::Between(_)),
            };
            let is_column = |part: &Expr<'_>| matches!(part.kind, ExprKind::Column(_));
            is_comparison
                && condition.parts().iter().any(is_column)
                && condition.parts().iter().all(|part| is_column(part) || part.is_literal())
                && condition.run.clone().all(|at| tokens.kind(at) != Kind::Param || can_repeat(at))
                && !self.fallible.may_fail(condition)
        };
        filter.into_iter().flat_map(Expr::conjuncts).take(MOST).filter(is_plain).collect()
    }

    /// PostgreSQL lets `GROUP BY u.id` stand for all of `u`'s columns only while `u` is a table with that key.
    fn dependent_columns(
        &self,
        table: &TableUse<'a>,
        select: &Select<'a>,
        references: &[&Reference<'a>],
    ) -> Vec<String> {
        let bound = self.rewriter.subject.bound;
        let outputs = bound.select(select).map_or(&[][..], |bound| bound.outputs);
        let origin = |key: &Expr<'_>| match key.kind {
            ExprKind::Number(number) => {
                outputs.iter().filter(|output| output.is_present()).nth((number as usize).wrapping_sub(1))?.origin
            }
            _ => bound.reference(key)?.origin,
        };
        let grouped: Vec<_> =
            select.groups.iter().filter_map(origin).filter(|origin| origin.table.index == table.index).collect();
        let is_grouped = |name: &String| grouped.iter().any(|origin| origin.column.name == *name);
        if !table.entry.is_some_and(|entry| !entry.primary_key.is_empty() && entry.primary_key.iter().all(is_grouped)) {
            return Vec::new();
        }
        let shown = outputs.iter().filter(|output| output.is_present()).map(|output| output.origin);
        let used = references.iter().map(|reference| reference.origin).chain(shown).flatten();
        let can_be_grouped =
            |column: &Column| !matches!(column.type_name.as_str(), "json" | "xml" | "point" | "polygon");
        let mut keys: Vec<_> = used
            .filter(|origin| {
                origin.table.index == table.index && !is_grouped(&origin.column.name) && can_be_grouped(origin.column)
            })
            .map(|origin| {
                format!(
                    "{}.{}",
                    self.rewriter.quote(&self.rewriter.alias(table)),
                    self.rewriter.quote(table.column_name(origin.position, origin.column))
                )
            })
            .collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// The condition that a write's targets are the tenant's.
    pub fn of_targets(&self, bound: &BoundChange<'a>) -> String {
        bound.targets.iter().filter_map(|target| self.condition(target.table)).collect::<Vec<_>>().join(" AND ")
    }

    /// A write's target can be no subquery, so its barrier is a CASE.
    pub fn guard(&self, condition: &str, own: &'a Expr<'a>) -> Guarded {
        if !self.fallible.may_fail(own) && !self.needs_barrier {
            return Guarded { before: vec![format!("{condition} AND (").into()], after: ")" };
        }
        let copies =
            self.copies(Some(own)).into_iter().flat_map(|copy| [Content::Tokens(copy.run.clone()), " AND ".into()]);
        let before = [format!("{condition} AND ").into()]
            .into_iter()
            .chain(copies)
            .chain([format!("CASE WHEN {condition} THEN (").into()]);
        Guarded { before: before.collect(), after: ") END" }
    }
}

/// Names each table of a view's definition with its schema, so that no CTE of the caller's can stand for it.
pub(super) fn qualify_tables(rewriter: Rewriter<'_, '_>, edits: &mut Edits<'_>) {
    for table in &rewriter.subject.bound.tables {
        let is_inlined = matches!(rewriter.views.get(table.index), Some(Some(_)));
        let schema = table.entry.and_then(|entry| entry.name.schema.as_deref());
        if let (Some(schema), None, false) = (schema, table.name().qualifier, is_inlined) {
            edits.before(table.name().run.start, format!("{}.", rewriter.quote(schema)));
        }
    }
}

/// A view's filtered definition, under the names of the view's own columns.
pub(super) fn inlined(rewriter: Rewriter<'_, '_>, sql: String, columns: &[Column]) -> InlinedView {
    let (bound, fallible) = (rewriter.subject.bound, Fallible::new(rewriter));
    let outputs = bound.results.first().map_or(&[][..], |(_, result)| result.outputs);
    let is_named = outputs.len() == columns.len()
        && outputs.iter().zip(columns).all(|(output, column)| output.name == Some(&column.name));
    let names: Vec<_> = columns.iter().map(|column| rewriter.quote(&column.name)).collect();
    let sql = if is_named {
        sql
    } else {
        format!("WITH sandal_view ({}) AS ({sql}) SELECT * FROM sandal_view", names.join(", "))
    };
    let any =
        bound.selects.iter().flat_map(|bound| bound.select.items).any(|item| fallible.before_grouping(&item.value));
    let body =
        rewriter.subject.statement.effects.iter().find_map(|effect| {
            if let crate::parse::Effect::Query(query, _) = effect { Some(query.body) } else { None }
        });
    let can_fail = |(position, output): (usize, &crate::bind::Output<'_>)| match (output.origin, body) {
        (Some(origin), _) => fallible.is_fallible_origin(origin),
        (None, Some(Body::Select(select))) if select.items.len() == outputs.len() => {
            select.items.get(position).is_none_or(|item| fallible.before_grouping(&item.value))
        }
        (None, _) => any,
    };
    InlinedView { sql, fallible: outputs.iter().enumerate().map(can_fail).collect() }
}
