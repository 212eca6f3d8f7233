//! An edit names a table by its qualifier, which must then mean that table alone.

use rustc_hash::FxHashMap;

use super::{Rewriter, edits::Edits};
use crate::{
    Dialect, Finding, Rule,
    bind::{Relation, Role, TableUse},
    finding::Stop,
    name::folded,
    text::Kind,
};

/// MySQL and SQLite take `FROM (SELECT 1) t, t`, and `t.*` then stands for the columns of both.
pub(super) fn require_distinct(rewriter: Rewriter<'_, '_>) -> Result<(), Stop> {
    if rewriter.rules.dialect == Dialect::Postgres {
        return Ok(());
    }
    let bound = rewriter.subject.bound;
    let selects = bound.selects.iter().map(|select| select.relations);
    for relations in selects.chain(bound.changes.iter().map(|change| change.relations)) {
        let mut schemas_of = FxHashMap::<_, Vec<_>>::default();
        for relation in relations.iter().filter(|relation| relation.role == Role::Entry && !relation.alias.is_empty()) {
            let (schema, others) = (schema(rewriter, relation), schemas_of.entry(folded(relation.alias)).or_default());
            if others.iter().any(|other: &Option<_>| other.is_none() || schema.is_none() || *other == schema) {
                let finding = Finding::new(Rule::UnknownSyntax, "two entries of one FROM have the same name", None);
                return Err(finding.hinting("give each table and subquery an alias of its own").into());
            }
            others.push(schema);
        }
    }
    Ok(())
}

/// The schema that tells a table from its namesakes. Under tenancy, that holds only for one that gets an alias.
fn schema(rewriter: Rewriter<'_, '_>, relation: &Relation<'_>) -> Option<String> {
    let table = relation.table().filter(|table| table.written.alias.name.is_none())?;
    let schema = table.name().qualifier.or(table.entry.and_then(|entry| entry.name.schema.as_deref()));
    match rewriter.tenant {
        None => table.name().qualifier.map(folded),
        Some(_) if rewriter.is_renamed(table) => schema.map(folded),
        Some(_) => None,
    }
}

/// Gives an alias to each table that only its schema tells from another, since a subquery in its place has no schema.
pub(super) fn rename_namesakes(rewriter: Rewriter<'_, '_>, edits: &mut Edits<'_>) {
    let (tokens, bound) = (rewriter.subject.tokens, rewriter.subject.bound);
    if rewriter.judged.namesakes.is_empty() {
        return;
    }
    let is_inlined = |table: &TableUse<'_>| matches!(rewriter.views.get(table.index), Some(Some(_)));
    for table in bound.tables.iter().filter(|table| rewriter.is_renamed(table) && !is_inlined(table)) {
        // The alias follows `ONLY (t)`, `t *` and `t PARTITION (p)`.
        let end = match table.name().run.end {
            end if end == table.written.run.end => end,
            end if tokens.is(end, "partition") => tokens.after(end + 1),
            end => end + usize::from(tokens.kind(end) == Kind::Close || tokens.is(end, "*")),
        };
        edits.after(end, format!(" AS {}", rewriter.alias(table)));
    }
    for reference in &bound.references {
        let table = reference.relation.and_then(|relation| relation.table());
        let Some(table) = table.filter(|table| rewriter.is_renamed(table)) else { continue };
        let (name, alias) = (reference.name, rewriter.alias(table).into_owned());
        match name.qualifier {
            Some(qualifier) if folded(qualifier) == folded(table.alias()) => {
                edits.replace(name.run.start..name.run.end - 2, alias);
            }
            None if reference.origin.is_none() && name.name == table.alias() => edits.replace(name.run.clone(), alias),
            _ => {}
        }
    }
}
