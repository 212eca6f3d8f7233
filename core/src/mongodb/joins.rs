//! The stages that read a second collection.

use bson::{Bson, Document, bson, doc};

use super::{
    Walker,
    fields::{Fields, Governed, State},
    sources::{Source, Tenancy},
};
use crate::{Finding, Rule, finding::Stop};

impl Walker<'_, '_> {
    /// `$lookup` or `$graphLookup`.
    pub fn lookup(&mut self, name: &str, options: &mut Document) -> Result<(), Stop> {
        let (scope, mut local) = (self.variables.len(), Fields::new());
        for (key, value) in options.iter_mut() {
            match (key.as_str(), value) {
                ("localField", Bson::String(path)) => local = self.at(path),
                ("startWith", value) => local = self.value(value)?,
                ("let", variables) => self.declare_all(variables)?,
                ("from" | "as" | "pipeline" | "localField" | "foreignField", _) => {}
                ("connectFromField" | "connectToField" | "maxDepth" | "depthField" | "restrictSearchWithMatch", _) => {}
                (key, _) => self.unknown_option(key),
            }
        }
        self.strip_from(&mut local);
        let (own, table) = (std::mem::take(&mut self.fields), self.table.take());
        self.sample = None;
        let source = match options.get("from") {
            Some(from) => {
                let from = self.collection_of(from);
                self.open_existing(from)?
            }
            None => Source::default(),
        };
        self.as_stored(|walker| walker.join_keys(&local, options))?;
        if let Some(stages) = options.get_mut("pipeline") {
            self.sub_pipeline(stages)?;
        }
        if let Ok(path) = options.get_str("depthField") {
            self.assign(path, Fields::new());
        }
        self.variables.truncate(scope);
        let joined = std::mem::replace(&mut self.fields, own);
        self.table = table;
        self.assign(options.get_str("as").unwrap_or("as"), joined);
        match name {
            _ if matches!(source.tenancy, Tenancy::None | Tenancy::Shared) => {}
            "$lookup" => self.confine_lookup(source, options),
            _ => self.confine_graph(source, options),
        }
        Ok(())
    }

    fn join_keys(&mut self, local: &[Governed], options: &mut Document) -> Result<(), Stop> {
        for key in ["foreignField", "connectToField"] {
            let Ok(path) = options.get_str(key) else { continue };
            let foreign = self.at(path);
            self.joins(local, &foreign, path);
            if let Ok(path) = options.get_str("connectFromField") {
                let next = self.at(path);
                self.joins(&next, &foreign, path);
            }
        }
        options.get_mut("restrictSearchWithMatch").map_or(Ok(()), |filter| self.filter(filter))
    }

    fn confine_lookup(&mut self, source: Source, options: &mut Document) {
        let mut stages = match options.remove("pipeline") {
            Some(Bson::Array(stages)) => stages,
            _ => Vec::new(),
        };
        // The server matches the two fields before the pipeline, where a view has not yet made its own.
        if matches!(&source.tenancy, Tenancy::Inlined(view) if filters_of(&view.stages).is_none())
            && let Some(Bson::String(local)) = options.remove("localField")
            && let Some(Bson::String(foreign)) = options.remove("foreignField")
        {
            if let Some(variables) = options.entry("let").or_insert(bson!({})).as_document_mut() {
                variables.insert("sandal_key", format!("${local}"));
            }
            let shared = doc! { "$setIntersection": [as_array("$$sandal_key"), as_array(&format!("${foreign}"))] };
            stages.insert(0, bson!({ "$match": { "$expr": { "$gt": [{ "$size": shared }, 0] } } }));
        }
        options.insert("from", self.confine(source, &mut stages));
        options.insert("pipeline", stages);
    }

    /// `$graphLookup` takes a filter, and no pipeline.
    fn confine_graph(&mut self, source: Source, options: &mut Document) {
        let own = options.remove("restrictSearchWithMatch").map(|filter| bson!({ "$match": filter }));
        let (name, mut stages) = (source.name.clone(), Vec::from_iter(own));
        let collection = match source.tenancy {
            // A barrier would be a stage, so the caller's filter is guarded as on the collection itself.
            Tenancy::Inlined(view) => {
                let tenancy = view.field.map_or(Tenancy::Shared, Tenancy::Field);
                let collection = self.confine(Source { name: view.collection, tenancy }, &mut stages);
                stages.extend(view.stages);
                collection
            }
            _ => self.confine(source, &mut stages),
        };
        let Some(filters) = filters_of(&stages) else {
            let finding = Finding::new(Rule::NoTenantRule, "`$graphLookup` cannot filter this view", self.span(&name));
            return self.refuse(finding.hinting("search the collection behind the view"));
        };
        options.insert(
            "restrictSearchWithMatch",
            if filters.is_empty() {
                doc! {}
            } else {
                doc! { "$and": filters }
            },
        );
        options.insert("from", collection);
    }

    /// `$unionWith`.
    pub fn union(&mut self, body: &mut Bson) -> Result<(), Stop> {
        // One side's denied field may be an open one of the other's.
        if self.narrows {
            self.strip_all();
        }
        let (mut own, to_strip) = (std::mem::take(&mut self.fields), std::mem::take(&mut self.to_strip));
        (self.table, self.sample) = (None, None);
        let mut source = Source::default();
        if body.as_document().is_none_or(|options| options.contains_key("coll")) {
            let name = self.collection_of(body);
            source = self.open_existing(name)?;
        }
        let given = body.as_document_mut().and_then(|options| options.remove("pipeline"));
        let (is_given, mut pipeline) = (given.is_some(), given.unwrap_or(Bson::Array(Vec::new())));
        self.sub_pipeline(&mut pipeline)?;
        if self.narrows {
            self.strip_all();
        }
        let Bson::Array(mut stages) = pipeline else { return Ok(()) };
        stages.extend(self.take_strip());
        let collection = self.confine(source, &mut stages);
        if is_given || !stages.is_empty() {
            if body.as_document().is_none() {
                *body = bson!({});
            }
            if let Some(options) = body.as_document_mut() {
                options.extend((!collection.is_empty()).then(|| ("coll".to_owned(), collection.into())));
                options.insert("pipeline", stages);
            }
        }
        let mut other = std::mem::take(&mut self.fields);
        let in_both: Fields = own.iter().filter(|field| other.iter().any(|it| it.is_like(field))).cloned().collect();
        own.append(&mut other);
        own.retain(|field| field.state != State::Stripped || in_both.iter().any(|it| it.is_like(field)));
        own.iter_mut().filter(|field| !in_both.iter().any(|it| it.is_like(field))).for_each(Governed::mix);
        self.add_fields(own);
        (self.table, self.to_strip) = (None, to_strip);
        Ok(())
    }
}

/// The filters of stages that do nothing but filter.
fn filters_of(stages: &[Bson]) -> Option<Vec<Bson>> {
    stages.iter().map(|stage| stage.as_document()?.get("$match").cloned()).collect()
}

/// The values that a join takes a field to have.
fn as_array(value: &str) -> Document {
    doc! { "$cond": [{ "$isArray": value }, value, [{ "$ifNull": [value, null] }]] }
}
