//! What a write puts into documents.

use bson::{Bson, Document};

use super::{
    Walker,
    fields::{Fields, Governed, under},
    malformed,
    sources::Source,
};
use crate::{Rule, finding::Stop};

/// Update operators whose result does not depend on what a field holds.
const BLIND: &[&str] = &["$set", "$unset", "$setOnInsert", "$currentDate", "$push", "$pop"];

const COMPUTING: &[&str] = &["$inc", "$mul", "$min", "$max", "$addToSet", "$pullAll", "$bit"];

impl Walker<'_, '_> {
    pub fn new_document(&mut self, source: &Source, document: &mut Document) {
        self.trusting(|walker| walker.written(document, ""));
        if Self::owned(self.tenant, source).is_some_and(|owned| !owned.fill(document)) {
            self.refuse_other_tenant("a new document names another tenant", "");
        }
    }

    /// Update operators, a pipeline or a whole new document. Gives the fields that operators name.
    pub fn change(&mut self, source: &Source, change: &mut Bson) -> Result<Vec<String>, Stop> {
        // A write may name a field that no document has yet.
        let sample = self.sample.take();
        let mut columns = Vec::new();
        match change {
            Bson::Document(operators) if operators.keys().any(|key| key.starts_with('$')) => {
                for (operator, fields) in operators.iter_mut() {
                    let mut walk = |walker: &mut Self| walker.update_operator(source, operator, fields, &mut columns);
                    // A rename would move a value to where results show it.
                    if operator == "$rename" { walk(self) } else { self.trusting(walk) }?;
                }
            }
            Bson::Document(replacement) => {
                replacement.iter_mut().for_each(|(_, value)| self.data(value));
                self.overwrites(&self.fields.clone(), "a replacement");
                self.new_document(source, replacement);
            }
            Bson::Array(stages) => self.update_pipeline(source, stages)?,
            _ => return Err(malformed("an update is a document or a pipeline")),
        }
        self.refuse_mask_as_value(change);
        self.sample = sample;
        Ok(columns)
    }

    fn update_operator(
        &mut self,
        source: &Source,
        operator: &str,
        fields: &mut Bson,
        columns: &mut Vec<String>,
    ) -> Result<(), Stop> {
        let is_known = BLIND.contains(&operator) || COMPUTING.contains(&operator);
        let (true, Bson::Document(fields)) = (is_known || matches!(operator, "$rename" | "$pull"), fields) else {
            self.fact(Rule::UnknownFunction, operator);
            return Ok(());
        };
        for (path, value) in fields.iter_mut() {
            let held = self.at(path);
            // Like an insert or a delete, these add or remove whole elements, and overwrite no part of one.
            if !matches!(operator, "$push" | "$pull" | "$pop") {
                self.overwrites(&held, path);
            }
            columns.push(path.clone());
            match (operator, &*value) {
                ("$rename", Bson::String(target)) => {
                    let there = self.at(target);
                    self.overwrites(&there, target);
                    self.stores(&held, &there, path);
                    self.keeps_tenant(source, target, None);
                    columns.push(target.clone());
                }
                ("$pull", Bson::Document(_)) if self.parameter(value).is_none() => {
                    self.element_filter(&held, value, path)?;
                }
                ("$pull", _) => self.condition(&held, value, path)?,
                ("$push" | "$addToSet", _) => self.bind(value, |literal| bson::bson!({ "$each": [literal] })),
                _ => {}
            }
            self.data(value);
            if operator == "$push" && held.iter().any(Governed::is_denied) {
                let added = value.as_document().and_then(|options| options.get("$each")).unwrap_or(value);
                self.written(&bson::doc! { path.as_str(): added }, "");
            }
            let sorts = operator == "$push" && value.as_document().is_some_and(|options| options.contains_key("$sort"));
            if sorts || COMPUTING.contains(&operator) {
                self.computes_from(&held, path);
            }
            self.keeps_tenant(source, path, matches!(operator, "$set" | "$setOnInsert").then_some(value));
        }
        Ok(())
    }

    fn keeps_tenant(&mut self, source: &Source, path: &str, value: Option<&mut Bson>) {
        if Self::owned(self.tenant, source).is_some_and(|owned| !owned.survives(path, value)) {
            self.refuse_other_tenant("the update changes the field that holds the tenant", path);
        }
    }

    /// Stages that change a document in place.
    pub fn update_pipeline(&mut self, source: &Source, stages: &mut Vec<Bson>) -> Result<(), Stop> {
        let stored = self.fields.clone();
        // A stage can drop or overwrite a field without reading it.
        for (name, body) in stages.iter_mut().filter_map(Bson::as_document_mut).flat_map(Document::iter_mut) {
            match (name.as_str(), body) {
                ("$set" | "$addFields", Bson::Document(fields)) => self.sets_in_place(source, fields, ""),
                ("$unset", paths) => {
                    let paths = paths.as_array().map_or(std::slice::from_ref(&*paths), Vec::as_slice);
                    for path in paths.iter().filter_map(Bson::as_str) {
                        let held = self.at(path);
                        self.overwrites(&held, path);
                        self.keeps_tenant(source, path, None);
                    }
                }
                (name, _) => self.overwrites(&stored, name),
            }
        }
        self.pipeline(stages)?;
        let changed = std::mem::replace(&mut self.fields, stored.clone());
        self.stores(&changed, &stored, "");
        if let Some(owned) = Self::owned(self.tenant, source) {
            stages.extend(owned.claim());
        }
        Ok(())
    }

    fn sets_in_place(&mut self, source: &Source, fields: &mut Document, prefix: &str) {
        for (key, value) in fields.iter_mut() {
            let path = format!("{prefix}{key}");
            match value {
                Bson::Document(nested) if !nested.is_empty() && nested.keys().all(|key| !key.starts_with('$')) => {
                    self.sets_in_place(source, nested, &(path + "."));
                }
                _ => {
                    let denied: Fields = self.fields.iter().filter(|field| field.is_denied()).cloned().collect();
                    let held = self.select(&denied, &path);
                    self.overwrites(&held, &path);
                    // A computed tenant is tested on each document instead.
                    let is_computed =
                        value.as_document().is_some() || value.as_str().is_some_and(|it| it.starts_with('$'));
                    if !is_computed {
                        self.keeps_tenant(source, &path, Some(value));
                    }
                }
            }
        }
    }

    /// Each filter's paths start with the name that `$[name]` gives an array's elements in `paths`.
    pub fn array_filters(&mut self, filters: &mut Bson, paths: &[String]) -> Result<(), Stop> {
        let filters = filters.as_array_mut().ok_or_else(|| malformed("`arrayFilters` is an array of filters"))?;
        let (sample, mut elements) = (self.sample.take(), Vec::<Governed>::new());
        for path in paths {
            for (at, _) in path.match_indices(".$[") {
                let (array, rest) = path.split_at(at);
                let name = rest.trim_start_matches(".$[").split_once(']').map_or("", |(name, _)| name);
                let held = self.at(array);
                elements.extend(under(name, held));
            }
        }
        filters.iter_mut().try_for_each(|filter| self.filter_on(&elements, filter))?;
        self.sample = sample;
        Ok(())
    }
}
