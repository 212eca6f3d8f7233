//! What the collections of a write are like, and what that means for its preview.

use std::collections::HashSet;

use bson::{Bson, Document, doc};

use super::super::failure::unreadable;
use super::super::or_nothing;
use super::raw::BATCH_ITEMS;
use super::session::Session;
use super::statements::Statement;
use crate::change::ChangeSet;
use crate::{Error, ErrorCode, Result};

/// Their entries in `listCollections`. A name that has none is a plain collection to be.
#[derive(Default)]
pub(super) struct Collections(Vec<Document>);

impl Collections {
    pub async fn list(session: &mut Session, names: &[String]) -> Result<Self> {
        let list = doc! { "listCollections": 1, "filter": { "name": { "$in": names } } };
        let listed = or_nothing(session.all(&list).await)?;
        if let Some(view) = listed.iter().find(|entry| is_of_type(entry, "view")) {
            let message = format!("`{}` is a view, which cannot be written", view.get_str("name").unwrap_or(""));
            return Err(Error::new(ErrorCode::Database, message).with_hint("write the collection behind it"));
        }
        Ok(Self(listed))
    }

    /// A transaction cannot write to a capped or time-series collection.
    pub fn are_plain(&self) -> bool {
        self.0.iter().all(|entry| is_of_type(entry, "collection") && option(entry, "capped").is_none())
    }

    /// There, `_id` is not unique, and an update cannot filter by it.
    pub fn is_time_series(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| is_of_type(entry, "timeseries"))
    }

    fn entry(&self, name: &str) -> Option<&Document> {
        self.0.iter().find(|entry| entry.get_str("name").is_ok_and(|own| own == name))
    }

    /// Looks for keys that are taken, and for documents that the validator would not take back in an undo.
    pub async fn check(
        &self,
        session: &mut Session,
        name: &str,
        statements: &[Statement<'_>],
        set: &mut ChangeSet,
    ) -> Result<()> {
        if let (Some(Statement::Insert(command)), false) = (statements.first(), self.is_time_series(name))
            && has_taken_key(session, name, command).await?
        {
            let error = Error::new(ErrorCode::Database, "a document would have the same `_id` as another");
            set.refusal.get_or_insert(error.with_sqlstate("11000"));
        }
        let Some(validator) = self.entry(name).and_then(enforced_validator) else { return Ok(()) };
        for statement in statements {
            if let Statement::Change(change) = statement {
                let mut find = change.find(name, Some(1));
                find.insert("filter", doc! { "$and": [&change.matched.filter, { "$nor": [validator] }] });
                if finds_any(session, find).await? {
                    set.cannot_undo("a document fails the validator as it is, and could not be put back");
                    break;
                }
            }
        }
        Ok(())
    }
}

fn is_of_type(entry: &Document, kind: &str) -> bool {
    entry.get_str("type").is_ok_and(|own| own == kind)
}

fn option<'e>(entry: &'e Document, name: &str) -> Option<&'e Bson> {
    entry.get_document("options").ok()?.get(name)
}

fn enforced_validator(entry: &Document) -> Option<&Bson> {
    let is = |name, value: &str| option(entry, name).and_then(Bson::as_str) == Some(value);
    option(entry, "validator").filter(|_| !is("validationLevel", "off") && !is("validationAction", "warn"))
}

async fn has_taken_key(session: &mut Session, collection: &str, insert: &Document) -> Result<bool> {
    let documents = insert.get_array("documents").map_err(unreadable)?;
    let ids: Vec<_> = documents.iter().filter_map(|document| document.as_document()?.get("_id")).collect();
    if ids.iter().map(|id| format!("{id:?}")).collect::<HashSet<_>>().len() < ids.len() {
        return Ok(true);
    }
    for ids in ids.chunks(BATCH_ITEMS) {
        if finds_any(session, doc! { "find": collection, "filter": { "_id": { "$in": ids } }, "limit": 1 }).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A login that may only insert cannot tell.
async fn finds_any(session: &mut Session, mut find: Document) -> Result<bool> {
    find.extend(doc! { "projection": { "_id": 1 }, "singleBatch": true });
    match session.aside(&find).await {
        Err(error) if error.code() == ErrorCode::Database => Ok(false),
        reply => {
            let reply = reply?;
            let found = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
            Ok(!found.map_err(unreadable)?.is_empty())
        }
    }
}
