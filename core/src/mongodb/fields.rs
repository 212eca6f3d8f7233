//! Follows denied fields through a command: where they are read, moved, projected away or returned.

use bson::{Bson, Document};

use super::{
    Walker, malformed,
    params::is_placeholder,
    values::{is_truthy, number},
};
use crate::{
    Finding, Rule,
    finding::Stop,
    rules::access::{Overlap, relate},
};

/// Each `$facet` can multiply the paths. Past this many, the documents count as exposed.
const MOST_PATHS: usize = 256;

/// A denied field that the documents hold.
#[derive(Clone, PartialEq)]
pub(super) struct Hidden {
    /// Where it is now.
    path: String,
    /// Its name in the policy.
    name: String,
}

/// What a projection does with the fields that it does not name.
#[derive(Default)]
struct Projection {
    included: Vec<String>,
    excluded: Vec<String>,
    drops_the_rest: bool,
    /// A parameter that is not yet bound could turn an inclusion into an exclusion.
    is_undecided: bool,
}

impl Walker<'_, '_> {
    pub fn hidden_in(&self, collection: &str) -> Vec<Hidden> {
        let paths = self.report.rules.access.denied_columns(None, collection);
        paths.map(|path| Hidden { path: path.to_owned(), name: format!("{collection}.{path}") }).collect()
    }

    /// Takes the hidden fields, as they will be once the documents stand under `field`.
    pub fn take_hidden_under(&mut self, field: &str) -> Vec<Hidden> {
        self.hidden.drain(..).map(|hidden| Hidden { path: format!("{field}.{}", hidden.path), ..hidden }).collect()
    }

    pub fn merge_hidden(&mut self, more: Vec<Hidden>) {
        for hidden in more {
            if self.hidden.len() == MOST_PATHS {
                return self.whole_document("$facet");
            }
            if !self.hidden.contains(&hidden) {
                self.hidden.push(hidden);
            }
        }
    }

    /// Walks something whose paths do not start at the document.
    pub fn unhidden<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let hidden = std::mem::take(&mut self.hidden);
        let result = work(self);
        self.hidden = hidden;
        result
    }

    /// The value at a path is read or written.
    pub fn field(&mut self, path: &str) {
        self.keeps(path);
        self.hidden_if(path, |hidden| matches!(relate(path, hidden), Overlap::Holds(_)));
    }

    /// A path is named, but what lies below it stays where it is.
    pub fn keeps(&mut self, path: &str) {
        if let Some(hidden) = self.hidden.iter().find(|hidden| relate(path, &hidden.path) == Overlap::Within) {
            self.report.refuse(
                Finding::new(Rule::DeniedColumn, &hidden.name, self.span(path)).hinting("leave it out everywhere"),
            );
        }
    }

    /// Something takes in whole documents.
    pub fn whole_document(&mut self, word: &str) {
        self.hidden_if(word, |_| true);
    }

    pub fn hidden_if(&mut self, word: &str, is_exposed: impl Fn(&str) -> bool) {
        if let Some(Hidden { path, name }) = self.hidden.iter().find(|hidden| is_exposed(&hidden.path)) {
            let hint = match crate::finding::excerpt(path) {
                pattern if pattern.contains('*') => "name the fields that you need".to_owned(),
                path => {
                    format!("name the fields that you need, or first project this one away with `{{\"{path}\": 0}}`")
                }
            };
            let span = if word.is_empty() { None } else { self.span(word) };
            self.report.refuse(Finding::new(Rule::ExposesColumn, name, span).hinting(hint));
        }
    }

    /// A string within an expression, which names a field if it starts with `$`.
    pub fn reference(&mut self, text: &str) {
        let Some(path) = text.strip_prefix('$').filter(|_| !self.hidden.is_empty()) else { return };
        match path.split_once('.').unwrap_or((path, "")) {
            ("$ROOT" | "$CURRENT", "") => self.whole_document(text),
            ("$ROOT" | "$CURRENT", path) => self.field(path),
            // A variable was checked where it got its value.
            _ if path.starts_with('$') => {}
            _ => self.field(path),
        }
    }

    /// A document whose keys are paths.
    pub fn sort(&mut self, keys: &Bson) {
        for path in keys.as_document().into_iter().flat_map(Document::keys) {
            if path.contains("$**") { self.whole_document(path) } else { self.field(path) }
        }
    }

    /// The fields of a new document.
    pub fn written(&mut self, value: &Bson, prefix: &str) {
        match value {
            _ if self.hidden.is_empty() => {}
            Bson::Array(items) => items.iter().for_each(|item| self.written(item, prefix)),
            Bson::Document(fields) => {
                for (key, value) in fields {
                    self.keeps(&format!("{prefix}{key}"));
                    self.written(value, &format!("{prefix}{key}."));
                }
            }
            _ => {}
        }
    }

    pub fn unset(&mut self, paths: &Bson) {
        let paths = paths.as_array().map_or(std::slice::from_ref(paths), Vec::as_slice);
        paths.iter().filter_map(Bson::as_str).for_each(|path| self.remove(path));
    }

    /// Only the exact spelling takes a field away. To the server a `*` is a letter, and no pattern.
    fn remove(&mut self, path: &str) {
        self.hidden.retain(|hidden| {
            path.contains('*')
                || !hidden.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        });
    }

    /// The documents go to the caller, through a `find` projection if there is one.
    pub fn returns(&mut self, projection: Option<&mut Bson>) -> Result<(), Stop> {
        projection.map_or(Ok(()), |projection| self.project(projection, true))?;
        self.whole_document("");
        Ok(())
    }

    pub fn project(&mut self, fields: &mut Bson, in_find: bool) -> Result<(), Stop> {
        let mut projection = Projection::default();
        let fields = fields.as_document_mut().ok_or_else(|| malformed("a projection is a document"))?;
        self.projected(fields, "", in_find, &mut projection)?;
        projection.included.iter().for_each(|path| self.keeps(path));
        // `_id` alone decides only if nothing else is named.
        let excludes = projection.excluded.iter().any(|path| path != "_id");
        if projection.drops_the_rest && !excludes && !projection.is_undecided {
            let is_kept = |path: &str| {
                projection
                    .included
                    .iter()
                    .map(String::as_str)
                    .chain(["_id"])
                    .any(|kept| relate(kept, path) != Overlap::Apart)
            };
            self.hidden.retain(|hidden| is_kept(&hidden.path));
        }
        projection.excluded.iter().for_each(|path| self.remove(path));
        Ok(())
    }

    fn projected(
        &mut self,
        fields: &mut Document,
        prefix: &str,
        in_find: bool,
        projection: &mut Projection,
    ) -> Result<(), Stop> {
        for (key, value) in fields.iter_mut() {
            let path = if self.hidden.is_empty() { String::new() } else { format!("{prefix}{key}") };
            let is_flag = matches!(value, Bson::Boolean(_)) || number(value).is_some();
            projection.is_undecided |= self.params.is_none() && is_placeholder(value);
            let operator =
                value.as_document().and_then(|nested| nested.keys().next()).filter(|key| key.starts_with('$'));
            // In a `find`, `$slice` and `$meta` leave the other fields alone.
            let (is_neutral, is_match) = (
                in_find && operator.is_some_and(|name| name == "$slice" || name == "$meta"),
                operator.is_some_and(|name| name == "$elemMatch"),
            );
            match value {
                _ if key.starts_with('$') => self.member(key, value)?,
                _ if is_flag && self.hidden.is_empty() => {}
                _ if is_flag && !is_truthy(value) => projection.excluded.push(path),
                _ if is_flag => {
                    projection.included.push(path);
                    projection.drops_the_rest = true;
                }
                Bson::Document(nested) if nested.keys().all(|key| !key.starts_with('$')) => {
                    self.projected(nested, &(path + "."), in_find, projection)?
                }
                _ if is_match => {
                    self.field(&path);
                    self.condition(value)?;
                }
                _ => {
                    self.expression(value)?;
                    if is_neutral { projection.included.push(path) } else { projection.drops_the_rest = true }
                }
            }
        }
        Ok(())
    }
}
