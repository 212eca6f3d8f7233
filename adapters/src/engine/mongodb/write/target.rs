//! The collection that a write changes, and what may be shown and kept of its documents.

use std::sync::Arc;

use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use sandal_core::{Inputs, Output, TableName, Verdict};
use serde_json::{Map, Value as Json};

use super::super::failure::unreadable;
use super::super::reply::decode;
use super::raw::{fields, value_at};
use crate::change::{Lens, Mark, RowMap, Sample, shortened};
use crate::documents::Concealer;
use crate::{Cell, Result};

/// The documents that earlier steps have written, by the marks of their keys, each as it was before the first. A new
/// one is unset.
pub(super) type Earlier = RowMap<u64, Option<RawDocumentBuf>>;

pub(super) struct Target<'a> {
    pub name: TableName,
    pub lens: &'a Lens,
    /// The verdict on reading it, which says where its denied and masked fields are.
    read: Verdict,
    is_open: bool,
    earlier: Arc<Earlier>,
}

impl<'a> Target<'a> {
    pub fn new(collection: &str, lens: &'a Lens, earlier: Arc<Earlier>) -> Self {
        let (name, find) = (TableName::new(None, collection), doc! { "find": collection });
        Self {
            is_open: lens.guard.allows_table(&name),
            read: lens.guard.check_document(&find, Inputs::default()),
            name,
            lens,
            earlier,
        }
    }

    pub fn collection(&self) -> &str {
        &self.name.name
    }

    /// Whether a top-level field is denied or masked, or can hold one that is.
    pub fn is_closed(&self, field: &str) -> bool {
        let plan = self.read.plan();
        let is_masked = |output: &Output| matches!(output, Output::Path(path) if path.accepts(0, field));
        !self.is_open
            || plan.withheld.iter().any(|path| path.accepts(0, field))
            || plan.masks.iter().any(|masked| is_masked(&masked.output))
    }

    /// Whether any of these paths is closed, or if there are none to go by, any field of the document.
    pub fn holds_closed(&self, document: &RawDocument, paths: Option<&[&str]>) -> bool {
        match paths {
            _ if !self.lens.guard.policy().access.restricts_data() => false,
            Some(paths) => self.is_closed("_id") || paths.iter().any(|path| self.is_closed(root(path))),
            None => fields(document).flatten().any(|field| self.is_closed(field.name)),
        }
    }

    /// Whether its documents can be known again by a digest of their keys.
    pub fn has_marks(&self) -> bool {
        self.lens.secret.is_some() || !self.is_closed("_id")
    }

    pub fn key_mark(&self, key: &RawDocument) -> u64 {
        self.lens.digest(&self.name, key.as_bytes(), self.is_closed("_id"))
    }

    /// The mark of a document of which an update overwrites `paths`, or if there are none to go by, all.
    pub fn mark(&self, key: u64, document: &RawDocument, paths: Option<&[&str]>) -> Result<Mark> {
        let (mut values, mut is_closed) = (Vec::new(), false);
        let Some(document) = self.earlier.get(&key).map_or(Some(document), Option::as_deref) else {
            return Ok(Mark { key, values: 0 });
        };
        for field in fields(document) {
            let field = field?;
            let is_assigned = paths.is_none_or(|paths| paths.iter().any(|path| root(path) == field.name));
            if !is_assigned || self.lens.secret.is_none() && self.is_closed(field.name) {
                continue;
            }
            is_closed |= self.is_closed(field.name);
            match paths {
                Some(paths) if !paths.contains(&field.name) => {
                    let mut nested = RawDocumentBuf::new();
                    for path in paths.iter().filter(|path| root(path) == field.name) {
                        nested.append(
                            bson::raw::cstr!(""),
                            value_at(document, path).1.unwrap_or(bson::RawBsonRef::Undefined),
                        );
                    }
                    values.extend_from_slice(nested.as_bytes());
                }
                _ => values.extend_from_slice(field.bytes),
            }
        }
        Ok(Mark { key, values: self.lens.digest(&self.name, &values, is_closed) })
    }

    /// A document without what the caller may not see.
    pub fn concealed(&self, document: &RawDocument) -> Result<RawDocumentBuf> {
        self.conceal(document, Concealer::new(self.read.plan(), &self.lens.masker))
    }

    fn concealed_new(&self, document: &RawDocument) -> Result<RawDocumentBuf> {
        self.conceal(document, Concealer::new(self.read.plan(), &self.lens.masker).hiding_guesses(self.read.plan()))
    }

    fn conceal(&self, document: &RawDocument, concealer: Concealer<'_>) -> Result<RawDocumentBuf> {
        if !self.is_open {
            return Ok(RawDocumentBuf::new());
        }
        let readable = RawDocumentBuf::try_from(&decode(document)?).map_err(unreadable)?;
        if self.lens.is_unmasked { concealer.without_masks() } else { concealer }.document(&readable)
    }

    /// A document that is inserted or deleted.
    pub fn whole_sample(&self, before: Option<&RawDocument>, after: Option<&RawDocument>) -> Result<Sample> {
        let before = before.map(|before| self.concealed(before)).transpose()?.map(|shown| as_json(&shown));
        let after = after.map(|after| self.concealed_new(after)).transpose()?.map(|shown| as_json(&shown));
        let key = before.iter().chain(&after).flatten().filter(|(name, _)| *name == "_id");
        Ok(Sample { key: key.map(|(name, value)| (name.clone(), value.clone())).collect(), before, after })
    }

    /// A document that is updated at `paths`, or if there are none to go by, wherever the two differ. What `unknown`
    /// names is left out of `after`, and a field that goes is shown as null.
    pub fn update_sample(
        &self,
        before: &RawDocument,
        after: Option<&RawDocument>,
        paths: Option<&[&str]>,
        unknown: &[&str],
    ) -> Result<Sample> {
        let differing = differing(before, after);
        let (old, new) = (self.concealed(before)?, after.map(|after| self.concealed_new(after)).transpose()?);
        let (mut was, mut becomes) = (Document::new(), Document::new());
        let decoded = |value| Bson::try_from(value).map_err(unreadable);
        for assigned in paths.unwrap_or(&differing) {
            let (path, value) = value_at(&old, assigned);
            was.extend(value.map(decoded).transpose()?.map(|value| (path.to_owned(), value)));
            let is_known = !unknown.iter().any(|unknown| root(unknown) == root(path));
            match new.as_ref().map(|new| value_at(new, path).1) {
                Some(Some(next)) if is_known => _ = becomes.insert(path, decoded(next)?),
                Some(None) if is_known && value.is_some() => _ = becomes.insert(path, Bson::Null),
                _ => {}
            }
        }
        let shown = |fields: &Document| RawDocumentBuf::try_from(fields).map(|raw| as_json(&raw)).map_err(unreadable);
        let key = as_json(&old).into_iter().filter(|(name, _)| name == "_id").collect();
        Ok(Sample { key, before: Some(shown(&was)?), after: Some(shown(&becomes)?) })
    }
}

pub(super) fn root(path: &str) -> &str {
    path.split_once('.').map_or(path, |(root, _)| root)
}

/// The top-level fields that are not the same in both.
pub(super) fn differing<'d>(before: &'d RawDocument, after: Option<&'d RawDocument>) -> Vec<&'d str> {
    let old: Vec<_> = fields(before).flatten().collect();
    let new: Vec<_> = after.into_iter().flat_map(fields).flatten().collect();
    let (kept, names): (std::collections::HashSet<_>, std::collections::HashSet<_>) =
        (new.iter().map(|field| field.bytes).collect(), old.iter().map(|field| field.name).collect());
    let changed = old.iter().filter(|field| !kept.contains(field.bytes));
    changed.chain(new.iter().filter(|field| !names.contains(field.name))).map(|field| field.name).collect()
}

fn as_json(document: &RawDocument) -> Map<String, Json> {
    match serde_json::to_value(Cell::Document(document)) {
        Ok(Json::Object(fields)) => fields.into_iter().map(|(name, value)| (name, shortened(value))).collect(),
        _ => Map::new(),
    }
}
