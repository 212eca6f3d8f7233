//! Says what each pipeline stage does, at any depth.

use bson::{Bson, Document, bson};

use super::{
    Walker,
    fields::{Fields, Governed, under},
    malformed,
    values::whole,
};
use crate::{Rule, finding::Stop, rules::limit::Asked};

/// Stages that only choose among documents, or among the elements of one of their arrays.
const KEEPS_SHAPE: &[&str] = &["$match", "$sort", "$limit", "$skip", "$sample", "$unwind"];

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

/// A stage that gives all its documents, in an order of chance.
pub(super) fn shuffle() -> Bson {
    bson!({ "$sample": { "size": i64::MAX } })
}

pub(super) fn options<'d>(name: &str, body: &'d mut Bson) -> Result<&'d mut Document, Stop> {
    body.as_document_mut().ok_or_else(|| malformed(&format!("`{name}` takes a document")))
}

impl Walker<'_, '_> {
    /// Walks the stages, and puts ours between them.
    pub fn pipeline(&mut self, stages: &mut Vec<Bson>) -> Result<(), Stop> {
        let outer = std::mem::take(&mut self.to_strip);
        let mut insertions = Vec::new();
        let mut at = 0;
        loop {
            at += self.skip_strip(stages.get(at..).unwrap_or_default());
            let Some(stage) = stages.get_mut(at) else { break };
            let only = stage.as_document_mut().filter(|stage| stage.len() == 1).and_then(|it| it.iter_mut().next());
            let (name, body) =
                only.ok_or_else(|| malformed("a stage is a document with one key, such as `{$match: {…}}`"))?;
            self.stage(name, body)?;
            if !KEEPS_SHAPE.contains(&name.as_str()) {
                self.sample = None;
            }
            let after = self.shuffle_after(name);
            let mut ours = self.take_strip();
            if at > 0 || !ours.is_empty() {
                ours.extend(self.barrier_before(stage));
            }
            ours.append(&mut self.before_stage);
            if !ours.is_empty() {
                insertions.push((at, ours));
            }
            at += 1;
            insertions.extend((!after.is_empty()).then_some((at, after)));
        }
        for (at, ours) in insertions.into_iter().rev() {
            stages.splice(at..at, ours);
        }
        self.to_strip = outer;
        Ok(())
    }

    /// The server may make groups in the order of their keys, which must not show if those are masked.
    fn shuffle_after(&self, stage: &str) -> Vec<Bson> {
        let is_masked_key = |field: &Governed| field.mask().is_some() && !field.path.from("_id").is_apart();
        match stage {
            _ if !self.fields.iter().any(is_masked_key) => Vec::new(),
            "$group" => vec![shuffle()],
            "$sortByCount" => vec![shuffle(), bson!({ "$sort": { "count": -1 } })],
            _ => Vec::new(),
        }
    }

    pub fn sub_pipeline(&mut self, stages: &mut Bson) -> Result<(), Stop> {
        self.pipeline(stages.as_array_mut().ok_or_else(|| malformed("a pipeline is an array of stages"))?)
    }

    fn stage(&mut self, name: &str, body: &mut Bson) -> Result<(), Stop> {
        match name {
            "$match" => self.filter(body)?,
            "$project" => self.project(body, false)?.excluded.iter().for_each(|path| self.unset(path)),
            "$set" | "$addFields" => self.set(options(name, body)?)?,
            "$sort" => self.sort(body),
            "$unset" => {
                let paths = body.as_array().map_or(std::slice::from_ref(&*body), Vec::as_slice);
                paths.iter().filter_map(Bson::as_str).for_each(|path| self.unset(path));
            }
            "$unwind" => self.unwind(body),
            "$limit" | "$skip" | "$sample" => self.data(body),
            "$redact" => {
                // It descends, and there a short path names a nested field, or a part of a governed one.
                self.whole_document(name);
                self.sample = None;
                self.expression(body)?;
            }
            "$score" => self.expression(body)?,
            "$group" => self.group(options(name, body)?)?,
            "$sortByCount" => self.fields = under("_id", self.group_key(body)?).collect(),
            "$bucket" | "$bucketAuto" | "$setWindowFields" => self.stage_with_output(name, options(name, body)?)?,
            "$replaceWith" | "$documents" | "$count" => self.replace_root(body, name)?,
            "$replaceRoot" => {
                let root = options(name, body)?.get_mut("newRoot");
                self.replace_root(root.ok_or_else(|| malformed("`$replaceRoot` takes `{newRoot: …}`"))?, name)?;
            }
            "$fill" | "$densify" => self.stage_with_paths(options(name, body)?)?,
            "$geoNear" => {
                let options = options(name, body)?;
                if !options.contains_key("key") {
                    self.reads_index(name, |index| index.keys.iter().any(|key| key.starts_with("2d")));
                }
                self.as_stored(|walker| walker.stage_with_paths(options))?;
            }
            "$search" | "$vectorSearch" | "$searchMeta" | "$planCacheStats" => {
                if !matches!(name, "$search" | "$vectorSearch") {
                    self.refuse_across_tenants(name);
                }
                self.as_stored(|walker| walker.whole_document(name));
                self.data(body);
            }
            "$collStats" | "$indexStats" | "$listSearchIndexes" => {
                self.refuse_across_tenants(name);
                self.fields.clear();
            }
            "$lookup" | "$graphLookup" => self.lookup(name, options(name, body)?)?,
            "$unionWith" => self.union(body)?,
            "$facet" => {
                let (own, sample, mut nested) = (self.fields.clone(), self.sample, Fields::new());
                for (field, stages) in options(name, body)?.iter_mut() {
                    (self.fields, self.sample) = (own.clone(), sample);
                    self.sub_pipeline(stages)?;
                    nested.extend(under(field, std::mem::take(&mut self.fields)));
                }
                self.add_fields(nested);
            }
            "$rankFusion" | "$scoreFusion" => self.as_stored(|walker| walker.fusion(name, options(name, body)?))?,
            "$out" | "$merge" => self.output_stage(name, body)?,
            "$changeStream" | "$changeStreamSplitLargeEvent" => self.fact(Rule::ChangeStream, name),
            _ if SERVER_STATE.contains(&name) => {
                self.refuse_across_tenants(name);
                self.fact(Rule::ServerSettings, name);
            }
            _ => self.fact(Rule::UnknownStage, name),
        }
        Ok(())
    }

    fn unwind(&mut self, body: &Bson) {
        let options = body.as_document();
        let path = options.map_or(body.as_str(), |options| options.get_str("path").ok());
        if let Some(path) = path.and_then(|path| path.strip_prefix('$')) {
            let mut array = self.at(path);
            array.retain(|field| field.is_denied() && field.path.is_whole());
            self.computes_from(&array, path);
        }
        if let Some(position) = options.and_then(|options| options.get_str("includeArrayIndex").ok()) {
            self.sample = None;
            self.assign(position, Fields::new());
        }
    }

    /// A stage whose `output` holds accumulators.
    fn stage_with_output(&mut self, name: &str, options: &mut Document) -> Result<(), Stop> {
        for (key, value) in options.iter_mut().filter(|(key, _)| *key != "output") {
            if key == "sortBy" {
                self.sort(value);
            }
            self.option_of_operator(key, value)?;
        }
        let mut none = Document::new();
        let output = options.get_mut("output").map_or(Ok(&mut none), |output| self::options("output", output))?;
        if name == "$setWindowFields" { self.set(output) } else { self.group(output) }
    }

    /// A stage whose options name fields without a `$`.
    fn stage_with_paths(&mut self, options: &mut Document) -> Result<(), Stop> {
        for (key, value) in options.iter_mut() {
            match (key.as_str(), value) {
                ("query", filter) => self.filter(filter)?,
                ("field" | "key" | "partitionByFields", paths) => {
                    let paths = paths.as_array().map_or(std::slice::from_ref(&*paths), Vec::as_slice);
                    paths.iter().filter_map(Bson::as_str).for_each(|path| self.reads(path));
                }
                ("distanceField" | "includeLocs", Bson::String(path)) => self.assign(path, Fields::new()),
                (key, value) => {
                    if matches!(key, "output" | "sortBy") {
                        value.as_document().into_iter().flat_map(Document::keys).for_each(|path| self.reads(path));
                    }
                    self.option_of_operator(key, value)?;
                }
            }
        }
        Ok(())
    }

    /// Its input pipelines only choose and rank documents.
    fn fusion(&mut self, name: &str, stage: &mut Document) -> Result<(), Stop> {
        let own = self.fields.clone();
        for (key, value) in stage.iter_mut() {
            match value.as_document_mut().and_then(|input| input.get_mut("pipelines")) {
                Some(pipelines) if key == "input" => {
                    for (_, stages) in options(name, pipelines)?.iter_mut() {
                        self.sub_pipeline(stages)?;
                        self.fields.clone_from(&own);
                    }
                }
                _ => self.expression(value)?,
            }
        }
        Ok(())
    }
}
