//! The commands that read documents: how each is bounded, and what its results may hold.

use bson::{Bson, Document, bson, doc};

use super::{
    Walker,
    fields::{Fields, Governed, under},
    filters::searches_by_distance,
    malformed,
    output::is_output,
    paths::starts_with,
    pipeline,
    projection::Projection,
    sources::{Source, Tenancy},
    values::{integer, is_truthy, whole},
};
use crate::{
    Finding, Rule,
    finding::Stop,
    rules::limit::{Asked, Bound, Probe, bound},
};

/// Options of a `find` that no pipeline has.
const ONLY_IN_FIND: &[&str] = &["min", "max", "returnKey", "showRecordId", "allowPartialResults"];

/// Options of a `find`, `count` or `distinct` that an `aggregate` takes as they are.
const SHARED_OPTIONS: &[&str] =
    &["collation", "hint", "let", "comment", "maxTimeMS", "readConcern", "allowDiskUse", "$readPreference"];

impl Walker<'_, '_> {
    pub fn find(&mut self, command: &mut Document) -> Result<(), Stop> {
        let source = self.open_existing(command.get("find"))?;
        self.narrows = true;
        let asked = self.find_options(command)?;
        let for_filter = std::mem::take(&mut self.to_strip);
        let projection = self.returned(command.get_mut("projection"))?;
        let for_projection = std::mem::take(&mut self.to_strip);
        if let Some(rows) = self.limit(asked) {
            command.insert("limit", rows);
        }
        let needs_stages = !for_filter.is_empty() || !for_projection.is_empty() || source.is_inlined();
        let can_be_pipeline = !projection.needs_find && has_pipeline_form(command);
        if needs_stages || !self.excludes_denied(command, "projection", &projection) && can_be_pipeline {
            if !can_be_pipeline {
                self.refuse_without_pipeline(&source, for_filter.iter().chain(&for_projection));
            }
            self.to_strip = for_filter;
            let mut stages = self.take_strip();
            stages.extend(stages_for(command, &[("filter", "$match"), ("sort", "$sort"), ("skip", "$skip")]));
            self.to_strip = for_projection;
            stages.extend(self.take_strip());
            stages.extend(stages_for(command, &[("projection", "$project")]));
            self.strip_all();
            stages.extend(self.take_strip());
            stages.extend(stages_for(command, &[("limit", "$limit")]));
            self.rewrite_as_pipeline(command, source, stages);
        } else {
            self.withhold();
            if let Some(owned) = Self::owned(self.tenant, &source) {
                owned.restrict_in(command, "filter");
            }
        }
        self.mask_results();
        Ok(())
    }

    /// Walks all but the projection, and gives the limit.
    fn find_options(&mut self, command: &mut Document) -> Result<Asked, Stop> {
        let mut asked = Asked::Nothing;
        for (key, value) in command.iter_mut().skip(1) {
            match key.as_str() {
                "filter" => self.filter(value)?,
                "limit" => {
                    // A negative limit is the shell's way to ask for one batch.
                    let rows = whole(value).ok_or_else(|| malformed("`limit` takes a whole number"))?.saturating_abs();
                    (*value, asked) =
                        (integer(rows), if rows == 0 { Asked::Open } else { Asked::Rows(rows.unsigned_abs()) });
                }
                "tailable" | "awaitData" if is_truthy(value) => self.fact(Rule::ChangeStream, key),
                "noCursorTimeout" if is_truthy(value) => self.fact(Rule::LimitHint, key),
                "returnKey" => self.reads_index_keys(key),
                "projection"
                | "skip"
                | "batchSize"
                | "singleBatch"
                | "showRecordId"
                | "allowPartialResults"
                | "tailable"
                | "awaitData"
                | "noCursorTimeout" => {}
                _ => self.option(key, value)?,
            }
        }
        Ok(asked)
    }

    /// Follows the projection of a `find` or a `findAndModify`, and tells the plan what results must not hold.
    fn returned(&mut self, projection: Option<&mut Bson>) -> Result<Projection, Stop> {
        let projection = projection.map(|fields| self.project(fields, true)).transpose()?.unwrap_or_default();
        let mut denied: Fields = projection.excluded.iter().flat_map(|path| self.remove(path)).collect();
        if !self.report.applies_masks() {
            // An exclusion misses other letter cases, and no adapter will drop those.
            self.add_fields(std::mem::take(&mut denied));
        }
        denied.extend(self.fields.iter().filter(|field| field.is_denied()).cloned());
        if !denied.is_empty() {
            self.report.plan().withheld = denied.into_iter().map(|field| field.path).collect();
        }
        Ok(projection)
    }

    /// The document that a `findAndModify` gives back.
    pub fn returns_written(&mut self, command: &mut Document) -> Result<(), Stop> {
        let projection = self.returned(command.get_mut("fields"))?;
        self.excludes_denied(command, "fields", &projection);
        self.withhold();
        self.mask_results();
        Ok(())
    }

    /// Adds the denied fields to a projection's exclusions, and says whether that takes care of them all. It does only
    /// on a connection, whose adapter drops their other spellings.
    fn excludes_denied(&mut self, command: &mut Document, key: &str, projection: &Projection) -> bool {
        let denied = self.fields.iter().filter(|field| field.is_denied());
        let Some(mut paths) = denied.map(|field| field.path.spelling()).collect::<Option<Vec<_>>>() else {
            return false;
        };
        if paths.is_empty() {
            return true;
        }
        // The server refuses a projection that names both a path and one inside it.
        let collides = |path: &String| {
            let mut named = projection.included.iter().chain(&projection.excluded);
            named.any(|named| starts_with(path, named) || starts_with(named, path))
        };
        let is_exclusion = !projection.drops_the_rest && !projection.is_undecided && !paths.iter().any(collides);
        if !is_exclusion || !self.report.applies_masks() {
            return false;
        }
        paths.sort_unstable();
        paths.dedup_by(|later, earlier| starts_with(later, earlier));
        if let Some(fields) = command.entry(key).or_insert(bson!({})).as_document_mut() {
            fields.extend(paths.into_iter().map(|path| (path, Bson::Int32(0))));
        }
        true
    }

    /// The adapter drops the denied fields that are left. With no adapter, nothing would.
    fn withhold(&mut self) {
        let denied: Fields = self.fields.iter().filter(|field| field.is_denied()).cloned().collect();
        if self.report.applies_masks() {
            self.note_left_out(&denied);
        } else {
            self.overwrites(&denied, "");
        }
    }

    fn refuse_without_pipeline<'f>(&mut self, source: &Source, exposed: impl Iterator<Item = &'f Governed>) {
        self.overwrites(&exposed.cloned().collect::<Fields>(), "");
        if source.is_inlined() {
            let message = "this form of the command cannot be held to the tenant on a view";
            let finding = Finding::new(Rule::NoTenantRule, message, self.span(&source.name));
            self.refuse(finding.hinting("write it with `aggregate`"));
        }
    }

    /// Replaces a command with the pipeline that does its work.
    fn rewrite_as_pipeline(&mut self, command: &mut Document, source: Source, stages: Vec<Bson>) {
        let options = std::mem::take(command).into_iter().filter(|(key, _)| SHARED_OPTIONS.contains(&key.as_str()));
        *command = doc! { "aggregate": &source.name, "pipeline": stages, "cursor": {} };
        command.extend(options);
        self.confine_aggregate(command, source);
    }

    fn confine_aggregate(&mut self, command: &mut Document, source: Source) {
        if let Tenancy::Inlined(view) = &source.tenancy {
            command.entry("collation").or_insert_with(|| view.collation.clone().into());
        }
        if let (Tenancy::Field(_) | Tenancy::Inlined(_), Ok(stages)) =
            (&source.tenancy, command.get_array_mut("pipeline"))
        {
            let collection = self.confine(source, stages);
            command.insert("aggregate", collection);
        }
    }

    pub fn aggregate(&mut self, command: &mut Document) -> Result<(), Stop> {
        let mut source = Source::default();
        if command.get("aggregate").and_then(whole) != Some(1) {
            source = self.open_existing(command.get("aggregate"))?;
        }
        if command.get("explain").is_some_and(is_truthy) {
            self.refuse_across_tenants("explain");
            (self.report.planning_only, self.report.plan().explainable) = (true, false);
        } else if !command.contains_key("cursor") {
            command.insert("cursor", Document::new());
        }
        for (key, value) in
            command.iter_mut().skip(1).filter(|(key, _)| !matches!(key.as_str(), "pipeline" | "cursor" | "explain"))
        {
            self.option(key, value)?;
        }
        let stages = command.get_array_mut("pipeline").map_err(|_| malformed("`pipeline` is an array of stages"))?;
        let asked = pipeline::asked(stages);
        self.narrows = !stages.iter().any(is_output);
        self.pipeline(stages)?;
        if self.narrows {
            let rows = self.limit(asked);
            let is_limit =
                |last: &mut Bson| last.as_document().and_then(|it| it.get("$limit")).and_then(whole).is_some();
            let own = stages.pop_if(is_limit);
            self.strip_all();
            stages.extend(self.take_strip());
            stages.extend(rows.map(|rows| bson!({ "$limit": rows })).or(own));
            self.mask_results();
        } else {
            stages.iter().for_each(|stage| self.refuse_mask_as_value(stage));
        }
        self.confine_aggregate(command, source);
        Ok(())
    }

    /// The limit to impose, if any.
    fn limit(&mut self, asked: Asked) -> Option<Bson> {
        if self.report.planning_only || self.report.caller.all_rows {
            return None;
        }
        let bound = bound(asked, &self.report.rules.policy.limits);
        let (Bound::Kept(rows) | Bound::Imposed(rows)) = bound;
        self.runnable.row_limit = Some(rows);
        (bound == Bound::Imposed(rows)).then(|| {
            self.runnable.probe = Probe::Command;
            integer(i64::try_from(rows).unwrap_or(i64::MAX))
        })
    }

    pub fn count_or_distinct(&mut self, name: &str, command: &mut Document) -> Result<(), Stop> {
        let source = self.open_existing(command.get(name))?;
        self.narrows = true;
        let mut values = Fields::new();
        for (key, value) in command.iter_mut().skip(1) {
            match (key.as_str(), value) {
                ("query", Bson::Null) | ("limit" | "skip", _) => {}
                ("query", filter) => self.filter(filter)?,
                ("key", Bson::String(path)) => {
                    values = self.at(path);
                    self.groups_by(&values, path);
                }
                ("key", _) => return Err(malformed("`distinct` takes a field's name")),
                (key, value) => self.option(key, value)?,
            }
        }
        self.fields = under("value", values).collect();
        self.mask_results();
        // `distinct` sorts its values, and so would give away the order of masked ones.
        let is_masked = self.fields.iter().any(|field| field.mask().is_some()) && has_pipeline_form(command);
        if self.to_strip.is_empty() && !source.is_inlined() && !is_masked {
            if let Some(owned) = Self::owned(self.tenant, &source) {
                owned.restrict_in(command, "query");
            }
            return Ok(());
        }
        if !has_pipeline_form(command) {
            let exposed = std::mem::take(&mut self.to_strip);
            self.refuse_without_pipeline(&source, exposed.iter());
        }
        let mut stages = self.take_strip();
        stages.extend(stages_for(command, &[("query", "$match"), ("skip", "$skip"), ("limit", "$limit")]));
        stages.extend(match command.get_str("key") {
            Ok(path) if name == "distinct" => distinct_stages(path, !is_masked),
            // `$count` gives no document for none.
            _ => vec![
                bson!({ "$facet": { "all": [{ "$count": "n" }] } }),
                bson!({ "$project": { "n": { "$sum": "$all.n" } } }),
            ],
        });
        self.rewrite_as_pipeline(command, source, stages);
        Ok(())
    }
}

/// Whether stages can do what a `find`, `count` or `distinct` does.
fn has_pipeline_form(command: &Document) -> bool {
    let by_distance = ["filter", "query"].iter().any(|key| command.get_document(key).is_ok_and(searches_by_distance));
    let by_storage = command.get_document("sort").is_ok_and(|sort| sort.contains_key("$natural"));
    !by_distance && !by_storage && !ONLY_IN_FIND.iter().any(|key| command.contains_key(key))
}

/// A stage for each of these options that says anything.
fn stages_for(command: &Document, options: &[(&str, &str)]) -> Vec<Bson> {
    let says_something =
        |value: &&Bson| is_truthy(value) && value.as_document().is_none_or(|fields| !fields.is_empty());
    let stage = |(key, name): &(&str, &str)| Some(bson!({ *name: command.get(key).filter(says_something)? }));
    options.iter().filter_map(stage).collect()
}

/// `distinct` looks into the arrays along a path, and counts null but not a missing field.
fn distinct_stages(path: &str, is_sorted: bool) -> Vec<Bson> {
    let ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]);
    let unwind = |end| bson!({ "$unwind": { "path": format!("${}", path.split_at(end).0), "preserveNullAndEmptyArrays": true } });
    let mut stages: Vec<_> = ends.map(unwind).collect();
    stages.push(bson!({ "$match": { path: { "$exists": true } } }));
    stages.push(bson!({ "$group": { "_id": format!("${path}") } }));
    stages.push(if is_sorted { bson!({ "$sort": { "_id": 1 } }) } else { pipeline::shuffle() });
    stages.push(bson!({ "$project": { "_id": 0, "value": "$_id" } }));
    stages
}
