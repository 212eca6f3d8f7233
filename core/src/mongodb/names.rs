//! Checks names against a saved catalog. Its fields come from a sample, so one that is missing there is wrong only if
//! the sample has one that was probably meant.

use super::{Walker, paths::is_position};
use crate::{Finding, Rule, catalog::Coverage, finding::excerpt, name::nearest};

impl Walker<'_, '_> {
    pub fn check_collection(&mut self, name: &str) {
        let rules = self.report.rules;
        let is_judged = rules.known.coverage == Coverage::Saved && self.view.is_none();
        if !is_judged || self.table.is_some() || rules.access.is_system_table(None, name) {
            return;
        }
        let names = rules.known.tables().iter().map(|table| table.name.name.as_str());
        let message = format!("there is no collection `{}`", excerpt(name));
        let finding = Finding::worded(Rule::UnknownTable, message, self.span(name));
        // That a closed name does not exist is itself something to know.
        if rules.access.refusal(None, name).is_none() {
            self.report.add(match nearest(name, names.filter(|name| rules.access.refusal(None, name).is_none())) {
                Some(meant) => finding.hinting(format!("did you mean `{}`?", excerpt(meant))),
                None => finding,
            });
        }
    }

    /// A path that is read from documents as they are stored.
    pub fn check_name(&mut self, path: &str) {
        let Some(table) = self.sample else { return };
        let parts: Vec<_> = path.split('.').filter(|part| !is_position(part)).collect();
        let is_known = |name: &str| {
            let own = name.split('.');
            own.clone().count() == parts.len() && own.zip(&parts).all(|(own, part)| own == *part || own == "*")
        };
        let names = || table.columns.iter().map(|column| column.name.as_str());
        if names().any(is_known) || self.fields.iter().any(|field| field.path.covers(path)) {
            return;
        }
        let is_open = |name: &&str| !self.fields.iter().any(|field| field.mask().is_none() && field.path.covers(name));
        let plain = parts.join(".");
        let nested = names().filter(is_open).find(|name| name.ends_with(&format!(".{plain}")) && !name.contains('*'));
        if let Some(meant) = nearest(&plain, names().filter(is_open)).or(nested) {
            let message = format!("the sample of `{}` has no field `{}`", excerpt(&table.name.name), excerpt(path));
            let finding = Finding::worded(Rule::UnknownColumn, message, self.span(path));
            self.report.add(finding.hinting(format!("did you mean `{}`?", excerpt(meant))));
        }
    }
}
