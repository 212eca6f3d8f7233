//! Says what each pipeline stage does, at any depth.

use bson::{Bson, Document};

use super::{Walker, malformed, values::whole};
use crate::{
    Action, Rows, Rule, TableName, Write,
    finding::Stop,
    rules::{Object, limit::Asked},
};

/// Stages that give at most one document for each that they get, in place of it.
const ONE_FOR_ONE: &[&str] = &[
    "$project",
    "$set",
    "$addFields",
    "$unset",
    "$replaceRoot",
    "$replaceWith",
    "$lookup",
    "$graphLookup",
    "$sort",
    "$match",
    "$skip",
    "$redact",
    "$setWindowFields",
    "$fill",
];

const SERVER_STATE: &[&str] = &[
    "$currentOp",
    "$listSessions",
    "$listLocalSessions",
    "$listSampledQueries",
    "$listCatalog",
    "$listClusterCatalog",
    "$querySettings",
    "$queryStats",
    "$shardedDataDistribution",
];

/// The limit that holds for a pipeline's result.
pub(super) fn asked(stages: &[Bson]) -> Asked {
    let mut stages = stages.iter().rev().filter_map(|stage| stage.as_document()?.iter().next());
    let rows = match stages.find(|(name, _)| !ONE_FOR_ONE.contains(&name.as_str())) {
        Some((name, rows)) if name == "$limit" => Some(rows),
        Some((name, Bson::Document(sample))) if name == "$sample" => sample.get("size"),
        _ => return Asked::Nothing,
    };
    rows.and_then(whole).and_then(|rows| u64::try_from(rows).ok()).map_or(Asked::Open, Asked::Rows)
}

fn options<'d>(name: &str, body: &'d mut Bson) -> Result<&'d mut Document, Stop> {
    body.as_document_mut().ok_or_else(|| malformed(&format!("`{name}` takes a document")))
}

impl Walker<'_, '_> {
    pub fn pipeline(&mut self, stages: &mut [Bson]) -> Result<(), Stop> {
        for stage in stages {
            let stage =
                stage.as_document_mut().filter(|stage| stage.len() == 1).and_then(|stage| stage.iter_mut().next());
            let (name, body) =
                stage.ok_or_else(|| malformed("a stage is a document with one key, such as `{$match: {…}}`"))?;
            self.stage(name, body)?;
        }
        Ok(())
    }

    fn sub_pipeline(&mut self, stages: Option<&mut Bson>) -> Result<(), Stop> {
        match stages {
            Some(Bson::Array(stages)) => self.pipeline(stages),
            Some(_) => Err(malformed("a pipeline is an array of stages")),
            None => Ok(()),
        }
    }

    fn stage(&mut self, name: &str, body: &mut Bson) -> Result<(), Stop> {
        match name {
            "$match" => self.filter(body)?,
            "$project" => self.project(body, false)?,
            "$sort" => self.sort(body),
            "$unset" => self.unset(body),
            "$unwind" => {
                let path =
                    body.as_document().map_or(Some(&*body), |options| options.get("path")).and_then(Bson::as_str);
                self.keeps(path.unwrap_or_default().trim_start_matches('$'));
            }
            "$limit" | "$skip" | "$sample" => self.data(body),
            "$redact" => {
                // It descends, and there a short path names a nested field.
                self.hidden_if(name, |path| path.contains('.'));
                self.expression(body)?;
            }
            "$set" | "$addFields" | "$setWindowFields" | "$score" => self.expression(body)?,
            // These make new documents out of what their expressions read.
            "$group" | "$bucket" | "$bucketAuto" | "$sortByCount" | "$count" | "$replaceRoot" | "$replaceWith"
            | "$documents" => {
                self.expression(body)?;
                self.hidden.clear();
            }
            "$fill" | "$densify" | "$geoNear" => self.stage_with_paths(name, options(name, body)?)?,
            "$search" | "$searchMeta" | "$vectorSearch" | "$planCacheStats" => {
                self.whole_document(name);
                self.data(body);
            }
            "$collStats" | "$indexStats" | "$listSearchIndexes" => self.hidden.clear(),
            "$lookup" | "$graphLookup" => self.lookup(options(name, body)?)?,
            "$unionWith" => {
                let own = std::mem::take(&mut self.hidden);
                if body.as_document().is_none_or(|options| options.contains_key("coll")) {
                    self.collection(body)?;
                }
                self.sub_pipeline(body.as_document_mut().and_then(|options| options.get_mut("pipeline")))?;
                self.merge_hidden(own);
            }
            "$facet" => {
                let (own, mut nested) = (self.hidden.clone(), Vec::new());
                for (field, stages) in options(name, body)?.iter_mut() {
                    self.hidden.clone_from(&own);
                    self.sub_pipeline(Some(stages))?;
                    nested.extend(self.take_hidden_under(field));
                }
                self.merge_hidden(nested);
            }
            "$rankFusion" | "$scoreFusion" => {
                let own = self.hidden.clone();
                for (key, value) in options(name, body)?.iter_mut() {
                    match value
                        .as_document_mut()
                        .and_then(|input| input.get_mut("pipelines"))
                        .filter(|_| key == "input")
                    {
                        Some(pipelines) => options(name, pipelines)?.iter_mut().try_for_each(|(_, stages)| {
                            self.hidden.clone_from(&own);
                            self.sub_pipeline(Some(stages))
                        })?,
                        None => self.expression(value)?,
                    }
                }
                self.hidden = own;
            }
            "$out" | "$merge" => self.output(name, body)?,
            "$changeStream" | "$changeStreamSplitLargeEvent" => self.fact(Rule::ChangeStream, name),
            _ if SERVER_STATE.contains(&name) => self.fact(Rule::ServerSettings, name),
            _ => self.fact(Rule::UnknownStage, name),
        }
        Ok(())
    }

    /// A stage whose options name fields without a `$`.
    fn stage_with_paths(&mut self, name: &str, options: &mut Document) -> Result<(), Stop> {
        if name == "$geoNear" && !options.contains_key("key") {
            self.whole_document(name);
        }
        for (key, value) in options.iter_mut() {
            match (key.as_str(), value) {
                ("query", filter) => self.filter(filter)?,
                ("field" | "key", Bson::String(path)) => self.field(path),
                ("partitionByFields", Bson::Array(paths)) => {
                    paths.iter().filter_map(Bson::as_str).for_each(|path| self.field(path))
                }
                (key, value) => {
                    if key == "output" {
                        self.sort(value);
                    }
                    self.member(key, value)?;
                }
            }
        }
        Ok(())
    }

    /// Opens the collection that a stage names, as a string or as `{db, coll}`.
    fn collection(&mut self, name: &Bson) -> Result<String, Stop> {
        let Bson::Document(parts) = name else { return self.open(Some(name)) };
        if let Some(database) = parts.get("db").filter(|database| {
            database.as_str().is_none_or(|name| Some(name) != self.report.rules.access.default_schema())
        }) {
            self.fact(Rule::RemoteAccess, database.as_str().unwrap_or("db"));
        }
        self.open(parts.get("coll"))
    }

    fn lookup(&mut self, options: &mut Document) -> Result<(), Stop> {
        for (key, value) in options.iter_mut() {
            match (key.as_str(), value) {
                ("localField", Bson::String(path)) => self.field(path),
                ("let" | "startWith", value) => self.expression(value)?,
                (
                    "from" | "as" | "pipeline" | "localField" | "foreignField" | "connectFromField" | "connectToField",
                    _,
                ) => {}
                ("maxDepth" | "depthField" | "restrictSearchWithMatch", _) => {}
                (key, _) => self.report.fact(Rule::UnknownSyntax, &format!("the option `{key}`"), self.span(key)),
            }
        }
        let own = std::mem::take(&mut self.hidden);
        options.get("from").map(|from| self.collection(from)).transpose()?;
        for key in ["foreignField", "connectFromField", "connectToField"] {
            options.get_str(key).into_iter().for_each(|path| self.field(path));
        }
        options.get_mut("restrictSearchWithMatch").map_or(Ok(()), |filter| self.filter(filter))?;
        self.sub_pipeline(options.get_mut("pipeline"))?;
        let joined = self.take_hidden_under(options.get_str("as").unwrap_or_default());
        self.hidden = own;
        self.merge_hidden(joined);
        Ok(())
    }

    fn output(&mut self, name: &str, body: &mut Bson) -> Result<(), Stop> {
        self.whole_document(name);
        let span = self.span(name);
        let target = body.as_document().and_then(|options| options.get("into")).filter(|_| name == "$merge");
        let table = TableName::new(None, &self.collection(target.unwrap_or(body))?);
        self.whole_document(name);
        self.hidden.clear();
        if name == "$out" {
            if self.report.rules.access.is_system_table(None, &table.name) {
                self.fact(Rule::WritesCatalog, &table.name);
            }
            self.report.alter(Rule::ReplacesObject, &Object::new("collection", &table), span);
            self.report.lose(table);
            return Ok(());
        }
        for (key, value) in body.as_document_mut().into_iter().flat_map(Document::iter_mut) {
            match (key.as_str(), value) {
                ("whenMatched", Bson::Array(stages)) => self.pipeline(stages)?,
                ("let", variables) => self.expression(variables)?,
                _ => {}
            }
        }
        self.report.write(Write::new(table, Action::Replace, Rows::Unknown), None, span);
        Ok(())
    }
}
