//! Carries access rules through views and inheritance.

use super::Rules;
use crate::{Catalog, Inputs, Rule, Tier, View, guard};

/// Denies each view, or each column of one, that exposes something denied.
pub(crate) fn follow(rules: &mut Rules, catalog: &Catalog) {
    // A view of a view learns one round later.
    loop {
        let denials_only = Rules { access: rules.access.denials_only(), ..rules.with_policy(rules.policy.clone()) };
        let exposed: Vec<_> = (catalog.views.iter())
            .map(|view| exposure(if rules.access.lists_table(&view.name) { &denials_only } else { rules }, view))
            .collect();
        let mut is_news = false;
        for (view, (whole, columns)) in catalog.views.iter().zip(exposed) {
            is_news |= rules.access.derive(&view.name, whole, columns);
        }
        for (from, to) in catalog.inheritance.iter().flat_map(|(child, parent)| [(child, parent), (parent, child)]) {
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
fn exposure(rules: &Rules, view: &View) -> (bool, Vec<String>) {
    let report = guard::survey(rules, |report| guard::read(&view.definition, Inputs::default(), false, report));
    let is_opaque = report.tier() == Tier::Invalid || report.has(Rule::UnknownSyntax) || report.has(Rule::RunsText);
    let columns: Option<Vec<_>> = report.exposures.iter().map(|output| view.columns.get((*output)?).cloned()).collect();
    match columns {
        Some(columns) => (is_opaque && rules.policy.access.restricts_data(), columns),
        None => (true, Vec::new()),
    }
}
