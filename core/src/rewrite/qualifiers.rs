//! An edit names a table by its qualifier, which must then mean that table alone.

use rustc_hash::FxHashMap;

use super::Rewriter;
use crate::{
    Dialect, Finding, Rule,
    bind::{Relation, Role},
    finding::Stop,
    name::folded,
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

/// The schema that tells a table from its namesakes. Under tenancy it may become a subquery, which has none.
fn schema(rewriter: Rewriter<'_, '_>, relation: &Relation<'_>) -> Option<String> {
    let table = relation.table().filter(|table| table.written.alias.name.is_none() && rewriter.tenant.is_none())?;
    Some(folded(table.name().qualifier?))
}
