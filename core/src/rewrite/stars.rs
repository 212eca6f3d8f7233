//! Spells stars out, so that they stand for exactly the columns that were judged, whatever the table has by now.

use super::{Rewriter, edits::Edits};
use crate::{
    bind::{Spelling, Star, Starred},
    parse::tree::{FromItem, SelectForm},
    text::as_typed,
};

/// Replaces each star that needs it, and gives those.
pub(super) fn spell_out<'r, 'a>(rewriter: Rewriter<'r, 'a>, edits: &mut Edits<'_>) -> Vec<&'r Star<'a>> {
    let is_governed = |column: &Starred<'_>| {
        let table = column.output.origin.map(|origin| origin.table.index);
        !column.output.is_present()
            || table.and_then(|table| rewriter.judged.protections.get(table)).is_some_and(|own| !own.is_plain())
    };
    let spells_all = rewriter.has_masks || rewriter.tenant.is_some();
    let mut spelled = Vec::new();
    for star in &rewriter.subject.bound.stars {
        let Some(list) = (spells_all || star.columns.iter().any(is_governed)).then(|| list(rewriter, star)).flatten()
        else {
            continue;
        };
        match star.select.map(|select| (select.form, select.from)) {
            Some((SelectForm::Table, _)) => edits.replace(star.run.clone(), format!("SELECT {list}")),
            Some((SelectForm::BareName, [FromItem::Table(table)])) => {
                edits.before(table.run.start, format!("(SELECT {list} FROM "))
            }
            Some((SelectForm::BareName, _)) => continue,
            _ => edits.replace(star.run.clone(), list),
        }
        spelled.push(star);
    }
    spelled
}

/// Ends what `TABLE t` and `x IN t` became, after whatever else was added to them.
pub(super) fn close_short_forms(spelled: &[&Star<'_>], edits: &mut Edits<'_>) {
    for star in spelled {
        match star.select.map(|select| (select.form, select.from)) {
            Some((SelectForm::Table, _)) => edits.after(star.run.end, " FROM"),
            Some((SelectForm::BareName, [FromItem::Table(table)])) => edits.after(table.run.end, ")"),
            _ => {}
        }
    }
}

fn list(rewriter: Rewriter<'_, '_>, star: &Star<'_>) -> Option<String> {
    // Outside PostgreSQL, RETURNING knows only the target, and not by its alias.
    let is_bare =
        star.select.is_none() && !crate::bind::Quirks::of(rewriter.rules.dialect).returning_sees_joined_tables;
    let mut items = Vec::with_capacity(star.columns.len());
    for Starred { output, spelling } in star.columns.iter().filter(|column| column.output.is_present()) {
        match (spelling, output.name) {
            (Spelling::Covered, _) => {}
            (Spelling::Coalesced(_), Some(name)) => {
                items.push(format!("{} AS {}", spell(rewriter, spelling, is_bare)?, typed(rewriter, name)))
            }
            _ => items.push(spell(rewriter, spelling, is_bare)?),
        }
    }
    // If every column is left out, the rows still come.
    Some(if items.is_empty() { "NULL AS no_open_columns".to_owned() } else { items.join(", ") })
}

fn spell(rewriter: Rewriter<'_, '_>, spelling: &Spelling<'_>, is_bare: bool) -> Option<String> {
    Some(match spelling {
        Spelling::Column(relation, name) if is_bare || relation.qualifier().is_empty() => typed(rewriter, name),
        Spelling::Column(relation, name) => format!("{}.{}", qualifier(rewriter, relation), typed(rewriter, name)),
        Spelling::All(_) if is_bare => "*".to_owned(),
        Spelling::All(relation) => format!("{}.*", qualifier(rewriter, relation)),
        Spelling::Coalesced([left, right]) => {
            format!("COALESCE({}, {})", spell(rewriter, left, is_bare)?, spell(rewriter, right, is_bare)?)
        }
        Spelling::Covered | Spelling::Impossible => return None,
    })
}

fn qualifier(rewriter: Rewriter<'_, '_>, relation: &crate::bind::Relation<'_>) -> String {
    if let Some(table) = relation.table().filter(|table| rewriter.is_renamed(table) && !table.is_in_aliased_join.get())
    {
        return rewriter.alias(table).into_owned();
    }
    // `FROM a.t, b.t` needs the schemas.
    let name = relation
        .table()
        .filter(|table| table.written.alias.name.is_none() && !table.is_in_aliased_join.get())
        .map(|table| table.name());
    let is_shared = |schema: &&str| {
        let mut others = rewriter.subject.bound.tables.iter().map(|table| table.name());
        rewriter.tenant.is_none() && others.any(|other| other.name == relation.alias && other.qualifier != Some(schema))
    };
    match name.and_then(|name| name.qualifier).filter(is_shared) {
        Some(schema) => format!("{}.{}", typed(rewriter, schema), typed(rewriter, relation.alias)),
        None => typed(rewriter, relation.qualifier()),
    }
}

fn typed(rewriter: Rewriter<'_, '_>, name: &str) -> String {
    // Asking PostgreSQL's scanner about each name costs more than quotes do.
    match rewriter.rules.dialect {
        crate::Dialect::Postgres => rewriter.quote(name),
        dialect => rewriter.escaped(as_typed(dialect, name).into_owned()),
    }
}
