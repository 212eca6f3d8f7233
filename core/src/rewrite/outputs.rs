//! Keeps the outputs of a statement that is filtered by tenant as its caller knows them, and within the login's grants.

use super::{Rewriter, edits::Edits};
use crate::{
    Dialect,
    bind::{Origin, Quirks, Reference, TableUse},
    judge::Label,
    name::folded,
    parse::{
        Effect,
        tree::{Body, ExprKind, Item},
    },
    text::Kind,
};

/// The select list of the subquery that stands for a table. A login may be granted only the open columns.
pub(super) fn of_subquery(rewriter: Rewriter<'_, '_>, table: &TableUse<'_>, references: &[&Reference<'_>]) -> String {
    let (alias, quirks) = (rewriter.quote(&rewriter.alias(table)), Quirks::of(rewriter.rules.dialect));
    let is_closed = |position| {
        let protection = rewriter.judged.protections.get(table.index);
        protection.is_some_and(|own| matches!(own.at(position), Label::Closed(_)))
    };
    let columns = || table.entry.iter().flat_map(|entry| entry.columns.iter().enumerate());
    let left_out: Vec<_> = columns()
        .filter(|(position, column)| column.is_ungranted || is_closed(*position))
        .filter_map(|(position, _)| (!is_needed(rewriter, table, references, position)).then_some(position))
        .collect();
    let mut list: Vec<_> = columns()
        .filter(|(position, column)| !left_out.is_empty() && !left_out.contains(position) && !column.is_hidden)
        .map(|(position, column)| format!("{alias}.{}", rewriter.quote(table.column_name(position, column))))
        .collect();
    if list.is_empty() {
        list.push(format!("{alias}.*"));
    }
    // Neither form brings in `rowid`, `ctid` or an invisible column.
    let is_hidden = |reference: &&&Reference<'_>| match reference.origin {
        Some(origin) => origin.column.is_hidden,
        None => quirks.is_key_alias(reference.name.name) || quirks.system_columns.contains(&reference.name.name),
    };
    let mut hidden: Vec<_> =
        references.iter().filter(is_hidden).map(|reference| rewriter.quote(&folded(reference.name.name))).collect();
    hidden.sort();
    hidden.dedup();
    list.extend(hidden.iter().map(|name| format!("{alias}.{name} AS {name}")));
    list.join(", ")
}

/// Whether the statement names a column, joins by it, or takes it in with a star.
fn is_needed(rewriter: Rewriter<'_, '_>, table: &TableUse<'_>, references: &[&Reference<'_>], position: usize) -> bool {
    let (bound, blank) = (rewriter.subject.bound, closed_outputs(rewriter));
    let is_it = |origin: Origin<'_>| origin.table.index == table.index && origin.position == position;
    let named = references.iter().filter(|reference| !blank.iter().any(|item| item.value.run == reference.name.run));
    let starred = bound.stars.iter().flat_map(|star| star.columns).filter(|column| column.output.is_present());
    let equated = bound.selects.iter().flat_map(|select| select.equated).flat_map(|(one, other)| [*one, *other]);
    named.filter_map(|reference| reference.origin).chain(equated).any(is_it)
        || starred.filter_map(|column| column.output.origin).any(is_it)
}

/// The denied columns that a view only passes on, and that its rows do not depend on.
fn closed_outputs<'a>(rewriter: Rewriter<'_, 'a>) -> Vec<&'a Item<'a>> {
    let select = match rewriter.subject.statement.effects.first() {
        Some(Effect::Query(query, _)) if rewriter.is_view && !rewriter.rules.is_trusted => match query.body {
            Body::Select(select) if !select.distinct && select.groups.is_empty() => select,
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    let is_closed = |item: &&Item<'_>| {
        let origin = rewriter.subject.bound.reference(&item.value).and_then(|reference| reference.origin);
        let label = origin.and_then(|it| Some(rewriter.judged.protections.get(it.table.index)?.at(it.position)));
        matches!(label, Some(Label::Closed(_))) && rewriter.subject.tokens.kind(item.value.run.end) != Kind::Close
    };
    select.items.iter().filter(is_closed).collect()
}

/// Puts NULL for those, since the definition now runs with the login's own grants.
pub(super) fn blank_closed(rewriter: Rewriter<'_, '_>, edits: &mut Edits<'_>) {
    for Item { value, alias } in closed_outputs(rewriter) {
        match (value.kind, alias) {
            (ExprKind::Column(name), None) => {
                edits.replace(value.run.clone(), format!("NULL AS {}", rewriter.quote(name.name)));
            }
            _ => edits.replace(value.run.clone(), "NULL"),
        }
    }
}

/// MySQL and SQLite name the output `(SELECT count(*) FROM t)` by its text, which a filter changes.
pub(super) fn keep_names(rewriter: Rewriter<'_, '_>, edits: &mut Edits<'_>) {
    const LONGEST_ALIAS: usize = 255;
    let (tokens, bound, dialect) = (rewriter.subject.tokens, rewriter.subject.bound, rewriter.rules.dialect);
    let results = bound.selects.iter().filter(|bound| bound.is_top && dialect != Dialect::Postgres);
    for Item { value, .. } in results.flat_map(|bound| bound.select.items).filter(|item| item.alias.is_none()) {
        let name = match bound.reference(value).and_then(|reference| Some((reference.name, reference.origin?))) {
            // MySQL keeps the letter case of `SELECT NAME`, but not through a subquery.
            Some((name, origin)) if dialect == Dialect::Mysql && name.name != origin.column.name => name.name,
            _ if value.holds(&|part| part.query().is_some()) => tokens.slice(value.run.clone()),
            _ => continue,
        };
        let has_parameter = value.run.clone().any(|at| tokens.kind(at) == Kind::Param);
        let is_whole_item = tokens.kind(value.run.end) != Kind::Close;
        // MySQL takes no alias with a character beyond the Basic Multilingual Plane.
        if is_whole_item && !has_parameter && name.len() <= LONGEST_ALIAS && name.chars().all(|c| c.len_utf8() < 4) {
            edits.after(value.run.end, format!(" AS {}", rewriter.quote(name)));
        }
    }
}
