//! The stages that write: `$out` and `$merge`.

use bson::{Bson, bson};

use super::{Walker, fields::Fields, sources::Source};
use crate::{Action, Rows, Rule, TableName, Write, finding::Stop, rules::Object};

pub(super) fn is_output(stage: &Bson) -> bool {
    stage.as_document().is_some_and(|stage| stage.contains_key("$out") || stage.contains_key("$merge"))
}

impl Walker<'_, '_> {
    pub fn output_stage(&mut self, name: &str, body: &mut Bson) -> Result<(), Stop> {
        if self.view.is_some() {
            self.fact(Rule::UnknownStage, name);
            return Ok(());
        }
        let (span, scope) = (self.span(name), self.variables.len());
        self.variables.push(("new".to_owned(), self.fields.clone()));
        if let Some(variables) = body.as_document_mut().and_then(|options| options.get_mut("let")) {
            self.declare_all(variables)?;
        }
        let written = std::mem::take(&mut self.fields);
        let into = body.as_document().and_then(|options| options.get("into")).filter(|_| name == "$merge");
        let into = self.collection_of(into.unwrap_or(body));
        let target = self.open(into)?;
        self.sample = None;
        let (table, stored) = (TableName::new(None, &target.name), self.fields.clone());
        self.writes_to(&target);
        self.overwrites(&stored, name);
        self.stores(&written, &stored, name);
        if name == "$out" {
            self.refuse_across_tenants(name);
            if self.report.rules.access.is_system_table(None, &table.name) {
                self.fact(Rule::WritesCatalog, &table.name);
            }
            self.report.alter(Rule::ReplacesObject, &Object::new("collection", &table), span);
            self.report.lose(table);
        } else {
            self.merge(&target, &written, body)?;
            self.report.write(Write::new(table, Action::Replace, Rows::Unknown), None, span);
        }
        self.fields.clear();
        self.variables.truncate(scope);
        Ok(())
    }

    fn merge(&mut self, target: &Source, written: &Fields, body: &mut Bson) -> Result<(), Stop> {
        let owned = Self::owned(self.tenant, target);
        if owned.is_some() && !body.as_document().is_some_and(|options| options.contains_key("into")) {
            *body = bson!({ "into": std::mem::take(body) });
        }
        let Some(options) = body.as_document_mut() else { return Ok(()) };
        let keys =
            options.get("on").map_or(&[][..], |on| on.as_array().map_or(std::slice::from_ref(on), Vec::as_slice));
        for path in keys.iter().filter_map(Bson::as_str) {
            let (new, old) = (self.select(written, path), self.at(path));
            self.joins(&new, &old, path);
        }
        if let Ok(stages) = options.get_array_mut("whenMatched") {
            self.update_pipeline(target, stages)?;
        }
        let Some(owned) = owned else { return Ok(()) };
        // Its keys can match another tenant's document, which must make it fail.
        let mut stages = match options.get("whenMatched") {
            Some(Bson::Array(stages)) => stages.clone(),
            Some(Bson::String(mode)) if mode == "replace" => vec![bson!({ "$replaceWith": "$$new" })],
            Some(Bson::String(mode)) if mode != "merge" => Vec::new(),
            _ => vec![bson!({ "$replaceWith": { "$mergeObjects": ["$$ROOT", "$$new"] } })],
        };
        if !stages.is_empty() {
            stages.insert(0, bson!({ "$replaceWith": { "$cond": [owned.test(), "$$ROOT", null] } }));
            options.insert("whenMatched", stages);
        }
        self.before_stage = owned.claim().into();
        Ok(())
    }
}
