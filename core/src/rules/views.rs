//! Carries access rules through views and inheritance.

use super::Rules;
use crate::{
    Inputs, Rule, TableName, Tier,
    catalog::{Shows, Table},
    guard,
};

static NOBODY: crate::Caller = crate::Caller { tenant: None, unmasked: false, all_rows: false };

/// Denies each view, or each column of one, that exposes something denied.
pub(crate) fn follow(rules: &mut Rules) {
    if rules.dialect == crate::Dialect::Mongodb {
        return;
    }
    let known = rules.known.clone();
    let views: Vec<_> = known.tables().iter().filter(|table| table.is_view()).collect();
    let kin = known.tables().iter().flat_map(|table| relatives(table).map(|other| (&table.name, other)));
    let kin: Vec<_> = kin.collect();
    // A view of a view learns one round later.
    loop {
        let denials_only = Rules { access: rules.access.denials_only(), ..rules.with_policy(rules.policy.clone()) };
        let exposed: Vec<_> = views
            .iter()
            .map(|view| exposure(if rules.access.lists_table(&view.name) { &denials_only } else { rules }, view))
            .collect();
        let mut is_news = false;
        for (view, (whole, columns)) in views.iter().zip(exposed) {
            is_news |= rules.access.derive(&view.name, whole, columns);
        }
        for (from, to) in kin.iter().flat_map(|&(child, parent)| [(child, parent), (parent, child)]) {
            let schema = from.schema.as_deref();
            let whole = denials_only.access.refusal(schema, &from.name).is_some();
            let columns = rules.access.denied_columns(schema, &from.name).map(str::to_owned).collect();
            is_news |= rules.access.derive(to, whole, columns);
        }
        if !is_news {
            return;
        }
    }
}

/// Whether the whole view is denied, and if not, which of its columns are.
fn exposure(rules: &Rules, view: &Table) -> (bool, Vec<String>) {
    let report = guard::survey(rules, &NOBODY, |report| {
        guard::read(view.definition.as_deref().unwrap_or(""), Inputs::default(), false, report)
    });
    let is_opaque = report.tier() == Tier::Invalid || report.has(Rule::UnknownSyntax) || report.has(Rule::RunsText);
    let columns: Option<Vec<_>> =
        report.exposures.iter().map(|output| Some(view.columns.get((*output)?)?.name.clone())).collect();
    match columns {
        Some(columns) => (is_opaque && rules.policy.restricts_data(), columns),
        None => (true, Vec::new()),
    }
}

fn relatives(table: &Table) -> impl Iterator<Item = &TableName> {
    let shown = table.shows.iter().map(|(Shows::ColumnsOf(other) | Shows::AnythingOf(other))| other);
    table.parents.iter().chain(&table.children).chain(shown)
}

/// Adds the tables behind those that an operation names.
pub(crate) fn add_those_behind(rules: &Rules, names: &mut Vec<TableName>) {
    if rules.dialect == crate::Dialect::Mongodb {
        return;
    }
    let mut next = 0;
    while let Some(name) = names.get(next) {
        next += 1;
        let Some(table) = rules.known.table(name.schema.as_deref(), &name.name) else { continue };
        let read =
            |text: &String| guard::survey(rules, &NOBODY, |report| guard::read(text, Inputs::default(), false, report));
        for behind in table.definition.iter().flat_map(|text| read(text).consulted).chain(relatives(table).cloned()) {
            if !names.contains(&behind) {
                names.push(behind);
            }
        }
    }
}
