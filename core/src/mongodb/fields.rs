//! Follows denied and masked fields through a command, and judges each use of them.
//!
//! A denied field is taken out of the documents just before the first stage that could see it. A masked one stays in
//! them, so that it can be grouped and joined, and the plan says where it ends up.

use bson::{Bson, Document};

use super::{
    Walker,
    paths::{is_position, starts_with},
    strip,
};
use crate::{FieldPath, Finding, Mask, Masked, Output, Rule, Show, finding::excerpt};

/// Each `$facet` can multiply the paths. Past this many, the operation is refused.
const MOST_PATHS: usize = 256;

/// The governed fields that a document or a value holds.
pub(super) type Fields = Vec<Governed>;

/// A field that the policy denies or masks.
#[derive(Clone, PartialEq)]
pub(super) struct Governed {
    /// Where it is now.
    pub path: FieldPath,
    pub state: State,
    pub collection: String,
    /// Its path in the policy.
    pub rule: String,
    /// A sample of the collection has it, or there is no sample.
    pub is_likely: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Denied,
    /// It is denied, and already taken out. Naming it would still give a wrong answer.
    Stripped,
    Masked(Mask),
    /// It is masked, and the caller's own values can stand in its place, so a comparison could test a guess.
    Mixed(Mask),
}

impl Governed {
    pub fn denied(collection: &str, rule: &str, path: FieldPath) -> Self {
        Self { path, state: State::Denied, collection: collection.to_owned(), rule: rule.to_owned(), is_likely: true }
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.collection, self.rule)
    }

    pub fn is_denied(&self) -> bool {
        self.state == State::Denied
    }

    pub fn mask(&self) -> Option<Mask> {
        match self.state {
            State::Masked(mask) | State::Mixed(mask) => Some(mask),
            State::Denied | State::Stripped => None,
        }
    }

    pub fn mix(&mut self) {
        if let State::Masked(mask) = self.state {
            self.state = State::Mixed(mask);
        }
    }

    /// Whether it is denied, and spelt as `path` or as something under it.
    fn is_spelt_under(&self, path: &str) -> bool {
        self.mask().is_none() && self.path.spelling().is_some_and(|spelling| starts_with(&spelling, path))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.path == other.path && self.state == other.state
    }
}

/// The same fields, once their document stands at `path`.
pub(super) fn under(path: &str, fields: Fields) -> impl Iterator<Item = Governed> {
    fields.into_iter().map(move |field| Governed { path: field.path.under(path), ..field })
}

impl Walker<'_, '_> {
    /// What the value at a path of the documents holds.
    pub fn at(&mut self, path: &str) -> Fields {
        self.check_name(path);
        self.select(&self.fields.clone(), path)
    }

    /// What the value at `path` holds, within one that holds `fields`.
    pub fn select(&mut self, fields: &[Governed], path: &str) -> Fields {
        let mut held = Fields::new();
        for field in fields {
            let reach = field.path.from(path);
            let is_named = reach.is_inside || reach.rests.iter().any(FieldPath::is_whole);
            match field.state {
                // The view is the operator's, and what it makes of a denied field is denied in turn.
                State::Denied if is_named && self.view.is_some() => {
                    held.push(Governed { path: FieldPath::default(), ..field.clone() });
                }
                State::Denied | State::Stripped if is_named => {
                    let finding = Finding::new(Rule::DeniedColumn, &field.name(), self.span(path));
                    self.refuse(finding.hinting("leave it out everywhere"));
                }
                _ if reach.is_inside => self.misuse(field, path),
                _ => held.extend(reach.rests.into_iter().map(|path| Governed { path, ..field.clone() })),
            }
        }
        // In an expression `$cards.0` is a key, under which a pipeline could have put anything.
        if !held.is_empty() && path.split('.').any(is_position) {
            held.iter_mut().for_each(Governed::mix);
        }
        held
    }

    /// A value feeds something that could tell anything about it.
    pub fn computes_from(&mut self, value: &[Governed], word: &str) {
        for field in value {
            match field.state {
                State::Denied => self.expose(field, word),
                State::Stripped => {}
                State::Masked(_) | State::Mixed(_) => self.misuse(field, word),
            }
        }
    }

    /// The same, for the value at a path of the documents.
    pub fn reads(&mut self, path: &str) {
        let value = self.at(path);
        self.computes_from(&value, path);
    }

    /// The values of several documents are told apart, as by `$group`.
    pub fn groups_by(&mut self, value: &[Governed], word: &str) {
        for field in value.iter().filter(|field| !matches!(field.state, State::Masked(_))) {
            self.computes_from(std::slice::from_ref(field), word);
        }
    }

    /// Two values are tested for equality.
    pub fn joins(&mut self, left: &[Governed], right: &[Governed], word: &str) {
        let is_join = |one: &Governed, others: &[Governed]| {
            one.path.is_whole() && matches!(one.state, State::Masked(_)) && others.iter().any(|it| it.is_like(one))
        };
        for (side, others) in [(left, right), (right, left)] {
            for field in side.iter().filter(|field| !is_join(field, others)) {
                self.computes_from(std::slice::from_ref(field), word);
            }
        }
    }

    /// A value is tested for equality with a literal, or with each of a list.
    pub fn looks_up(&mut self, value: &[Governed], literal: &Bson, word: &str) {
        if let Bson::Array(items) = literal {
            items.iter().for_each(|item| self.looks_up(value, item, word));
            if !items.is_empty() {
                return;
            }
        }
        self.refuse_mask_as_value(literal);
        for field in value {
            let tells_nothing = match literal {
                Bson::Document(_) => false,
                // Something that holds a field equals no plain value, whatever the field holds.
                _ if !field.path.is_whole() => true,
                Bson::Null => field.mask().is_some(),
                Bson::RegularExpression(_) => false,
                _ => field.mask().is_some_and(|mask| mask.lookup),
            };
            if !tells_nothing {
                self.computes_from(std::slice::from_ref(field), word);
            }
        }
    }

    /// A model that sends back what it was shown would match nothing, or overwrite a real value.
    pub fn refuse_mask_as_value(&mut self, value: &Bson) {
        match value {
            _ if self.report.rules.policy.access.masks.is_empty() || self.view.is_some() => {}
            Bson::String(text) if Mask::resembles(text) => {
                let message = format!("`{text}` is a mask, and not the value that it stands for");
                let finding = Finding::worded(Rule::MaskedUse, excerpt(&message), self.span(text));
                self.refuse(finding.hinting("select the document by its `_id`, and leave masked fields as they are"));
            }
            Bson::Array(items) => items.iter().for_each(|item| self.refuse_mask_as_value(item)),
            Bson::Document(fields) => fields.values().for_each(|value| self.refuse_mask_as_value(value)),
            _ => {}
        }
    }

    /// Something takes in whole documents.
    pub fn whole_document(&mut self, word: &str) {
        self.computes_from(&self.fields.clone(), word);
    }

    /// Something overwrites whole documents, denied fields and all.
    pub fn overwrites(&mut self, value: &[Governed], word: &str) {
        for field in value.iter().filter(|field| field.is_denied()) {
            self.as_stored(|walker| walker.expose(field, word));
        }
    }

    /// Documents are stored where `target` is governed. A masked value may only go where it has the same mask.
    pub fn stores(&mut self, value: &[Governed], target: &[Governed], word: &str) {
        for field in value {
            let stays = |there: &Governed| field.path.is_among(&there.path) && field.mask() == there.mask();
            if !target.iter().any(stays) {
                self.as_stored(|walker| walker.computes_from(std::slice::from_ref(field), word));
            }
        }
    }

    /// Walks something that sees the documents as they are stored, so that no stage can come before it.
    pub fn as_stored<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let narrows = std::mem::replace(&mut self.narrows, false);
        let result = work(self);
        self.narrows = narrows;
        result
    }

    /// Walks a filter or an assignment, where a trusted tool may use any field that the documents still hold.
    pub fn trusting<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if !self.report.rules.is_trusted || self.view.is_some() {
            return work(self);
        }
        let stripped = self.fields.iter().filter(|field| field.state == State::Stripped).cloned().collect();
        let fields = std::mem::replace(&mut self.fields, stripped);
        let result = work(self);
        self.fields = fields;
        result
    }

    /// A document whose keys are paths to sort by.
    pub fn sort(&mut self, keys: &Bson) {
        for (path, order) in keys.as_document().into_iter().flatten() {
            if path.contains("$**") {
                self.whole_document(path);
            } else if path != "$natural" && order.as_document().is_none() {
                self.reads(path);
            }
        }
    }

    /// A stage puts a value at a path of the documents.
    pub fn assign(&mut self, path: &str, value: Fields) {
        let value: Fields = under(path, value).collect();
        self.fields.retain(|field| !field.path.is_surely_under(path));
        for field in self.fields.iter_mut().filter(|field| !field.path.from(path).is_apart()) {
            if !value.iter().any(|new| new.state == field.state && new.path.is_among(&field.path)) {
                field.mix();
            }
        }
        self.add_fields(value);
    }

    pub fn add_fields(&mut self, more: impl IntoIterator<Item = Governed>) {
        for field in more {
            if self.fields.len() == MOST_PATHS {
                return self.as_stored(|walker| walker.whole_document("$facet"));
            }
            if !self.fields.iter().any(|known| known.is_like(&field)) {
                self.fields.push(field);
            }
        }
    }

    /// The caller removes a path. Gives the denied fields that it names, which other letter cases would outlast.
    pub fn remove(&mut self, path: &str) -> Fields {
        self.fields.retain(|field| !field.path.is_surely_under(path));
        if self.view.is_some() {
            return Fields::new();
        }
        let named = self.fields.extract_if(.., |field| field.is_spelt_under(path));
        named.filter(Governed::is_denied).collect()
    }

    /// A stage removes a path.
    pub fn unset(&mut self, path: &str) {
        if self.narrows && self.fields.iter().any(|field| field.is_spelt_under(path)) {
            self.strip_all();
        }
        let named = self.remove(path);
        self.to_strip.extend(named);
    }

    /// Where results can be narrowed, has the documents lose their denied fields before this stage.
    pub fn strip_from(&mut self, value: &mut [Governed]) {
        if self.narrows && value.iter().any(Governed::is_denied) {
            self.strip_all();
            value.iter_mut().filter(|field| field.is_denied()).for_each(|field| field.state = State::Stripped);
        }
    }

    pub fn strip_all(&mut self) {
        for field in self.fields.iter_mut().filter(|field| field.is_denied()) {
            self.to_strip.push(field.clone());
            field.state = State::Stripped;
        }
    }

    /// The stages that take out the denied fields that must go at this point.
    pub fn take_strip(&mut self) -> Vec<Bson> {
        let fields = std::mem::take(&mut self.to_strip);
        if self.narrows {
            self.note_left_out(&fields);
        }
        strip::stages(fields.iter().map(|field| &field.path))
    }

    /// How many of these stages do nothing but strip the documents, as those of a verdict's own query do.
    pub fn skip_strip(&mut self, stages: &[Bson]) -> usize {
        if self.fields.is_empty() || !stages.first().and_then(Bson::as_document).is_some_and(strip::resembles) {
            return 0;
        }
        let strip = strip::stages(self.fields.iter().filter(|field| field.is_denied()).map(|field| &field.path));
        if !stages.starts_with(&strip) {
            return 0;
        }
        self.fields.iter_mut().filter(|field| field.is_denied()).for_each(|field| field.state = State::Stripped);
        strip.len()
    }

    pub fn note_left_out(&mut self, fields: &[Governed]) {
        for field in fields.iter().filter(|field| field.is_likely) {
            let finding = Finding::new(Rule::ColumnsLeftOut, &field.collection, None);
            self.report.add(finding.hinting("nothing needs to change"));
        }
    }

    /// The documents go to the caller, so the plan says where their masked fields are.
    pub fn mask_results(&mut self) {
        for field in &self.fields {
            let mask = match field.state {
                // The token of a guess would tell whether it was right.
                State::Mixed(Mask { show: Show::Token, lookup: false }) => Mask { show: Show::Hidden, lookup: false },
                State::Masked(mask) | State::Mixed(mask) => mask,
                State::Denied | State::Stripped => continue,
            };
            self.report.plan().masks.push(Masked { output: Output::Path(field.path.clone()), mask });
        }
    }

    /// The paths of a new document must not be denied.
    pub fn written(&mut self, fields: &Document, prefix: &str) {
        if !self.fields.iter().any(Governed::is_denied) {
            return;
        }
        let denied: Fields = self.fields.iter().filter(|field| field.is_denied()).cloned().collect();
        for (key, value) in fields {
            let path = format!("{prefix}{key}");
            if !self.select(&denied, &path).is_empty() {
                documents_in(value).into_iter().for_each(|nested| self.written(nested, &format!("{path}.")));
            }
        }
    }

    fn expose(&mut self, field: &Governed, word: &str) {
        if self.narrows {
            return self.strip_all();
        }
        let hint = match field.path.spelling() {
            Some(path) => {
                format!(
                    "name the fields that you need, or in a pipeline start with `{{$unset: \"{}\"}}`",
                    excerpt(&path)
                )
            }
            None => "name the fields that you need".to_owned(),
        };
        self.refuse(Finding::new(Rule::ExposesColumn, &field.name(), self.span(word)).hinting(hint));
    }

    fn misuse(&mut self, field: &Governed, word: &str) {
        let lookup = if field.mask().is_some_and(|mask| mask.lookup) { "looked up by its exact value, " } else { "" };
        let hint = format!(
            "a masked field can be returned, counted, grouped, {lookup}tested for null, and joined to one with the \
             same mask; `$project` it away before anything else takes in whole documents"
        );
        self.refuse(Finding::new(Rule::MaskedUse, &field.name(), self.span(word)).hinting(hint));
    }
}

/// A document, or those in an array at any depth.
fn documents_in(value: &Bson) -> Vec<&Document> {
    match value {
        Bson::Document(document) => vec![document],
        Bson::Array(items) => items.iter().flat_map(documents_in).collect(),
        _ => Vec::new(),
    }
}
