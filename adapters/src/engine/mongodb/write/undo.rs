//! What is kept of a write's documents, and how they are restored from it.
//!
//! Undo data is a run of BSON documents: a [`Header`], then a [`Record`] for each document that changed.

use std::collections::HashMap;

use bson::raw::cstr;
use bson::{RawBsonRef, RawDocument, RawDocumentBuf, doc, rawdoc};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::super::failure::unreadable;
use super::raw::{Batches, Field, damaged, document_of, fields, id_in, key_of};
use super::session::Session;
use super::target::Target;
use super::touched::{Touch, Touched};
use crate::change::{ChangeAction, Mark, UndoData};
use crate::{Error, ErrorCode, Result};

const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Header {
    version: u32,
    collection: String,
}

struct Record {
    key: RawDocumentBuf,
    /// The fields that the write removed or overwrote. It is unset if the write inserted the document.
    lost: Option<RawDocumentBuf>,
    /// For each field that an updated document had, its position now, or nothing if it is the next of `lost`.
    layout: Vec<Option<u32>>,
    /// Of the document as the write left it, unless it deleted it.
    digest: Option<String>,
    /// The positions of the closed fields that the write left alone. The digest has only their names.
    unread: Vec<u32>,
}

pub(super) struct Recorder<'a> {
    target: &'a Target<'a>,
    bytes: Vec<u8>,
    records: u64,
    holds_closed: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        let header = rawdoc! { "version": i64::from(VERSION), "collection": target.collection() };
        Self { target, bytes: header.into_bytes(), records: 0, holds_closed: target.is_closed("_id") }
    }

    pub fn add(&mut self, key: &RawDocument, before: Option<&RawDocument>, after: Option<&RawDocument>) -> Result<()> {
        let (old, new) = (before.map(all_fields).transpose()?, after.map(all_fields).transpose()?);
        let now: HashMap<_, _> = new.iter().flatten().map(|field| field.bytes).zip(0..).collect();
        let layout: Vec<_> = old.iter().flatten().map(|field| now.get(field.bytes).copied()).collect();
        let lost = || old.iter().flatten().filter(|field| !now.contains_key(field.bytes)).copied();
        let mut unread = Vec::new();
        for (field, position) in new.iter().flatten().zip(0..).filter(|(field, _)| self.target.is_closed(field.name)) {
            match layout.contains(&Some(position)) && field.name != "_id" {
                true => unread.push(position),
                false => self.holds_closed = true,
            }
        }
        self.holds_closed |= lost().any(|field| self.target.is_closed(field.name));
        let record = Record {
            key: key.to_owned(),
            lost: old.is_some().then(|| document_of(lost())).transpose()?,
            layout: if new.is_some() { layout } else { Vec::new() },
            digest: new.as_ref().map(|fields| digest(fields, &unread)),
            unread,
        };
        self.bytes.extend(record.encode().into_bytes());
        self.records += 1;
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.records
    }

    pub fn finish(self) -> UndoData {
        UndoData { bytes: self.bytes, holds_closed: self.holds_closed }
    }
}

fn all_fields(document: &RawDocument) -> Result<Vec<Field<'_>>> {
    fields(document).collect()
}

fn digest(fields: &[Field<'_>], unread: &[u32]) -> String {
    let mut hasher = Sha256::new();
    for (field, position) in fields.iter().zip(0..) {
        hasher.update(if unread.contains(&position) { field.name.as_bytes() } else { field.bytes });
    }
    hex::encode(hasher.finalize().split_at(16).0)
}

impl Record {
    /// The documents in it are copied as bytes, which serde would decode.
    fn encode(&self) -> RawDocumentBuf {
        let position = |position: &u32| RawBsonRef::Int32(position.cast_signed());
        let layout = self.layout.iter().map(|at| at.as_ref().map_or(RawBsonRef::Null, position));
        let mut record = RawDocumentBuf::new();
        record.append(cstr!("key"), &self.key);
        record.append(cstr!("lost"), self.lost.as_deref().map_or(RawBsonRef::Null, RawBsonRef::Document));
        record.append(cstr!("layout"), layout.collect::<bson::RawArrayBuf>());
        record.append(cstr!("digest"), self.digest.as_deref().map_or(RawBsonRef::Null, RawBsonRef::String));
        record.append(cstr!("unread"), self.unread.iter().map(position).collect::<bson::RawArrayBuf>());
        record
    }

    fn decode(record: &RawDocument) -> bson::error::Result<Self> {
        let positions = |name| -> bson::error::Result<Vec<_>> {
            record.get_array(name)?.into_iter().map(|at| Ok(at?.as_i32().map(i32::cast_unsigned))).collect()
        };
        Ok(Self {
            key: record.get_document("key")?.to_owned(),
            lost: record.get("lost")?.and_then(RawBsonRef::as_document).map(RawDocument::to_owned),
            layout: positions("layout")?,
            digest: record.get("digest")?.and_then(RawBsonRef::as_str).map(str::to_owned),
            unread: positions("unread")?.into_iter().flatten().collect(),
        })
    }

    /// The document as it was, from the one that is there `now`.
    fn restore(&self, now: &[Field<'_>]) -> Result<Option<RawDocumentBuf>> {
        let Some(lost) = &self.lost else { return Ok(None) };
        if self.digest.is_none() {
            return Ok(Some(lost.clone()));
        }
        let mut lost = all_fields(lost)?.into_iter();
        let field = |at: &Option<u32>| at.map_or_else(|| lost.next(), |at| now.get(at as usize).copied());
        document_of(self.layout.iter().map(field).collect::<Option<Vec<_>>>().ok_or_else(damaged)?).map(Some)
    }
}

fn documents(mut bytes: &[u8]) -> impl Iterator<Item = Result<&RawDocument>> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        Some(
            bytes
                .split_off(..length)
                .ok_or_else(damaged)
                .and_then(|it| RawDocument::from_bytes(it).map_err(unreadable)),
        )
    })
}

pub(super) fn collection_of(bytes: &[u8]) -> Result<String> {
    let header = documents(bytes).next().ok_or_else(damaged)??;
    match bson::deserialize_from_slice(header.as_bytes()).map_err(unreadable)? {
        Header { version: VERSION, collection } => Ok(collection),
        _ => Err(Error::config("the write was recorded by a later version of Sandal")),
    }
}

/// What an undo will do.
pub(super) struct Restoration {
    pub touched: Touched,
    /// What each of `touched` becomes, unless it is deleted.
    restored: Vec<Option<RawDocumentBuf>>,
    pub conflict: Option<Error>,
}

pub(super) async fn predict(session: &mut Session, target: &Target<'_>, bytes: &[u8]) -> Result<Restoration> {
    let records = documents(bytes).skip(1).map(|record| Record::decode(record?).map_err(unreadable));
    let records = records.collect::<Result<Vec<_>>>()?;
    let mut present = HashMap::new();
    let each = |document: &RawDocument| {
        present.insert(key_of(document)?.into_bytes(), document.to_owned());
        Ok(())
    };
    session.read_back(target.collection(), &Batches::of_ids(records.iter().map(|record| &record.key))?, each).await?;
    let (mut touched, mut restored, mut changed) = (Touched::default(), Vec::new(), 0);
    // The last goes first, so that a unique key that moved along a run of documents can move back.
    for record in records.iter().rev() {
        let now = present.remove(record.key.as_bytes());
        let fields = now.as_deref().map(all_fields).transpose()?;
        if fields.as_ref().map(|fields| digest(fields, &record.unread)) != record.digest {
            changed += 1;
            continue;
        }
        let old = record.restore(fields.as_deref().unwrap_or(&[]))?;
        let action = match (&now, &old) {
            (Some(_), Some(_)) => ChangeAction::Update,
            (Some(_), None) => ChangeAction::Delete,
            (None, _) => ChangeAction::Insert,
        };
        if touched.wants(action) > 0 {
            let sample = match (&now, &old) {
                (Some(now), Some(old)) => target.update_sample(now, Some(old), None, &[])?,
                _ => target.whole_sample(now.as_deref(), old.as_deref())?,
            };
            touched.samples.push((action, sample));
        }
        // The record's digest already tells whether the values have changed.
        let mark = Mark { key: target.key_mark(&record.key), values: 0 };
        touched.list(Touch { key: record.key.clone(), action: Some(action), mark, before: now });
        restored.push(old);
    }
    // What is left has a key that the server takes for one of ours, as `1.0` for `1`.
    let changed = present.len().max(changed);
    let conflict = (changed > 0).then(|| {
        let message = format!("{changed} of the documents of `{}` have changed since", target.lens.label(&target.name));
        Error::new(ErrorCode::UndoConflict, message).with_hint("undo the later writes first, or mend them by hand")
    });
    Ok(Restoration { touched, restored, conflict })
}

/// Deletes go first and inserts last, to leave room under unique indexes.
pub(super) async fn apply(session: &mut Session, collection: &str, restoration: &Restoration) -> Result<()> {
    let (mut deletes, mut updates, mut inserts) = (Batches::default(), Batches::default(), Batches::default());
    for (touch, restored) in restoration.touched.listed.iter().zip(&restoration.restored) {
        let filter = rawdoc! { "_id": { "$eq": bson::RawBson::from(id_in(&touch.key)?) } };
        match (&touch.before, restored) {
            (Some(_), None) => deletes.push(RawBsonRef::Document(&rawdoc! { "q": filter, "limit": 1 })),
            (Some(_), Some(old)) => updates.push(RawBsonRef::Document(&rawdoc! { "q": filter, "u": old.clone() })),
            (None, Some(old)) => inserts.push(RawBsonRef::Document(old)),
            (None, None) => {}
        }
    }
    let commands = [
        ("delete", cstr!("deletes"), deletes),
        ("update", cstr!("updates"), updates),
        ("insert", cstr!("documents"), inserts),
    ];
    for (name, list, statements) in commands {
        for batch in &statements.arrays {
            session.send(doc! { name: collection }, Some((list, batch)), false).await.map_err(|error| {
                match error.sqlstate() {
                    Some("11000") => error.meaning(ErrorCode::UndoConflict, "a newer document has taken its place"),
                    _ => error,
                }
            })?;
        }
    }
    Ok(())
}
