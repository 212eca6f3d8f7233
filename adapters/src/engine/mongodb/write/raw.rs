//! Documents as bytes. Decoding one would change a string that is not UTF-8, and merge keys that stand twice.

use bson::{RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf};

use super::super::failure::unreadable;
use crate::{Error, ErrorCode, Result};

/// Keeps a command well under the server's 16 MB.
const BATCH_BYTES: usize = 4 << 20;

/// A longer list of keys is slow to plan.
pub(super) const BATCH_ITEMS: usize = 5000;

/// One field of a document, with its type and name.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

pub(super) fn fields(document: &RawDocument) -> impl Iterator<Item = Result<Field<'_>>> {
    // A document starts with its length, and a field with its type and its name, which ends in a NUL.
    let mut rest = document.as_bytes().get(size_of::<i32>()..).unwrap_or(&[]);
    document.iter_elements().map(move |element| {
        let element = element.map_err(unreadable)?;
        let name = element.key().as_str();
        let bytes = rest.split_off(..1 + name.len() + 1 + element.size()).ok_or_else(damaged)?;
        Ok(Field { name, bytes })
    })
}

pub(super) fn document_of<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Result<RawDocumentBuf> {
    let body = fields.into_iter().map(|field| field.bytes).collect::<Vec<_>>().concat();
    let length = i32::try_from(size_of::<i32>() + body.len() + 1).map_err(|_| damaged())?;
    RawDocumentBuf::from_bytes([&length.to_le_bytes()[..], &body, &[0]].concat()).map_err(unreadable)
}

/// A document's `_id`, as a document that holds nothing else.
pub(super) fn key_of(document: &RawDocument) -> Result<RawDocumentBuf> {
    let id = fields(document).find(|field| field.as_ref().map_or(true, |field| field.name == "_id"));
    document_of([id.ok_or_else(|| Error::new(ErrorCode::Database, "a document has no `_id`"))??])
}

pub(super) fn id_in(key: &RawDocument) -> Result<RawBsonRef<'_>> {
    key.get("_id").map_err(unreadable)?.ok_or_else(damaged)
}

/// The value at a dotted path, or the array that the path leads into, with the path to that.
pub(super) fn value_at<'a, 'p>(document: &'a RawDocument, path: &'p str) -> (&'p str, Option<RawBsonRef<'a>>) {
    let (mut value, mut end) = (RawBsonRef::Document(document), 0);
    for part in path.split('.') {
        let Some(parent) = value.as_document() else { break };
        match parent.get(part) {
            Ok(Some(child)) => (value, end) = (child, end + usize::from(end > 0) + part.len()),
            _ => return (path, None),
        }
    }
    (path.split_at(end).0, Some(value))
}

pub(super) fn damaged() -> Error {
    Error::new(ErrorCode::Database, "a document is damaged")
}

/// A list of values, in arrays that each fit a command.
#[derive(Default)]
pub(super) struct Batches {
    pub arrays: Vec<RawArrayBuf>,
    in_last: usize,
    pub len: u64,
}

impl Batches {
    pub fn of_ids<'a>(keys: impl IntoIterator<Item = &'a RawDocumentBuf>) -> Result<Self> {
        let mut ids = Self::default();
        keys.into_iter().try_for_each(|key| id_in(key).map(|id| ids.push(id)))?;
        Ok(ids)
    }

    pub fn push(&mut self, value: RawBsonRef<'_>) {
        let size = value.as_document().map_or(0, |document| document.as_bytes().len());
        let has_room = |last: &RawArrayBuf| self.in_last < BATCH_ITEMS && last.as_bytes().len() + size < BATCH_BYTES;
        if !self.arrays.last().is_some_and(has_room) {
            self.arrays.push(RawArrayBuf::new());
            self.in_last = 0;
        }
        self.arrays.last_mut().into_iter().for_each(|last| last.push(value));
        (self.in_last, self.len) = (self.in_last + 1, self.len + 1);
    }
}
