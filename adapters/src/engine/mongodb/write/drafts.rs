//! The documents as the earlier statements of a batch will leave them, so that a later one is held against those.

use std::collections::{BTreeMap, HashSet};

use bson::{Bson, RawDocument, RawDocumentBuf, bson};

use super::super::failure::unreadable;
use super::foresee::{evaluate, foresee};
use super::raw::{Batches, id_in, key_of};
use super::session::Session;
use super::statements::Change;
use super::target::root;
use super::touched::Touched;
use crate::{ErrorCode, Result};

/// Each question sends every draft to the server, so there are only so many of either.
const MOST_QUESTIONS: usize = 100;
const MOST_DRAFTS: usize = 1000;

#[derive(Default)]
pub(super) struct Drafts<'a> {
    /// By their position in [`Touched::listed`].
    updated: BTreeMap<usize, RawDocumentBuf>,
    /// The updates that have yet to be worked into them, each with the positions that it selects.
    pending: Vec<(&'a Change<'a>, Vec<usize>)>,
    /// The top-level fields whose values only the write can tell.
    unknown: HashSet<String>,
    /// The new documents, as they are before any update.
    inserted: Vec<RawDocumentBuf>,
    /// The top-level fields that an upsert may have given a new document besides.
    filled: HashSet<String>,
    questions: usize,
    is_lost: bool,
    /// Some question had no answer, so the prediction is only a bound.
    pub is_bound: bool,
}

/// What a filter makes of the documents that have been updated.
pub(super) struct Drafted {
    /// The `_id` of each that it selects.
    pub matching: Vec<Bson>,
    /// The positions of the others.
    pub unmatched: HashSet<usize>,
}

impl<'a> Drafts<'a> {
    pub fn update(&mut self, change: &'a Change<'a>, positions: Vec<usize>) {
        self.pending.extend((change.update.is_some() && !positions.is_empty()).then_some((change, positions)));
    }

    pub fn insert(&mut self, document: RawDocumentBuf, upsert: Option<&Change<'_>>) {
        self.filled.extend(upsert.into_iter().flat_map(Change::assignments).map(|(_, path, _)| root(path).to_owned()));
        self.inserted.extend((self.inserted.len() <= MOST_DRAFTS).then_some(document));
    }

    /// It is unset if no update can have swayed the filter, or no read can tell.
    pub async fn against(
        &mut self,
        session: &mut Session,
        collection: &str,
        change: &Change<'_>,
        touched: &Touched,
    ) -> Result<Option<Drafted>> {
        if (self.pending.is_empty() && self.updated.is_empty() && !self.is_lost) || !touched.may_sway(change) {
            return Ok(None);
        }
        if !self.is_lost && self.may_ask() {
            self.is_lost = or_unknown(self.catch_up(session, collection, touched).await)?.is_none();
        }
        let mut found = None;
        if !self.is_lost && self.questions <= MOST_QUESTIONS && !change.mentions(&self.unknown) {
            found = matching(session, collection, change, self.updated.values()).await?;
        }
        self.is_bound |= found.is_none();
        let Some(found) = found else { return Ok(None) };
        let keys: HashSet<_> = found.iter().map(|key| key.as_bytes()).collect();
        let is_unmatched = |at: &usize| touched.listed.get(*at).is_some_and(|it| !keys.contains(it.key.as_bytes()));
        let id = |key: &RawDocumentBuf| Bson::try_from(id_in(key)?).map_err(unreadable);
        let unmatched = self.updated.keys().copied().filter(is_unmatched).collect();
        Ok(Some(Drafted { matching: found.iter().map(id).collect::<Result<_>>()?, unmatched }))
    }

    /// Whether an upsert is known to meet a document that the batch has inserted, on which it `may_be_swayed`.
    pub async fn meets_new(
        &mut self,
        session: &mut Session,
        collection: &str,
        change: &Change<'_>,
        may_be_swayed: bool,
    ) -> Result<bool> {
        if self.inserted.is_empty() {
            return Ok(false);
        }
        let mut found = None;
        if !may_be_swayed && !change.mentions(&self.filled) && self.inserted.len() <= MOST_DRAFTS && self.may_ask() {
            found = matching(session, collection, change, self.inserted.iter()).await?;
        }
        self.is_bound |= found.is_none();
        Ok(found.is_some_and(|found| !found.is_empty()))
    }

    fn may_ask(&mut self) -> bool {
        self.questions += 1;
        self.questions <= MOST_QUESTIONS
    }

    /// Works the pending updates in. It gives nothing if that cannot be done.
    async fn catch_up(&mut self, session: &mut Session, collection: &str, touched: &Touched) -> Result<Option<()>> {
        for (change, positions) in std::mem::take(&mut self.pending) {
            let copies = change.operators().is_none_or(|operators| operators.contains_key("$rename"));
            if self.updated.len() + positions.len() > MOST_DRAFTS || (copies && !self.unknown.is_empty()) {
                return Ok(None);
            }
            let unread = positions.iter().filter(|at| !self.updated.contains_key(at));
            let ids = Batches::of_ids(unread.filter_map(|at| Some(&touched.listed.get(*at)?.key)))?;
            let keep = |document: &RawDocument| {
                self.updated.extend(touched.position(&key_of(document)?).map(|at| (at, document.to_owned())));
                Ok(())
            };
            session.read_back(collection, &ids, keep).await?;
            let before: Vec<&RawDocument> = positions.iter().filter_map(|at| Some(&**self.updated.get(at)?)).collect();
            let foreseen = foresee(session, collection, change, &before, false).await?;
            if foreseen.after.len() != positions.len() {
                return Ok(None);
            }
            self.unknown.extend(foreseen.unknown.iter().map(|path| root(path).to_owned()));
            self.updated.extend(positions.into_iter().zip(foreseen.after));
        }
        Ok(Some(()))
    }
}

/// The keys of those of some documents that a statement's filter selects, if the server can tell.
async fn matching<'d>(
    session: &mut Session,
    collection: &str,
    change: &Change<'_>,
    documents: impl Iterator<Item = &'d RawDocumentBuf>,
) -> Result<Option<Vec<RawDocumentBuf>>> {
    let documents: Vec<&RawDocument> = documents.map(AsRef::as_ref).collect();
    let stages = vec![bson!({ "$match": &change.matched.filter }), bson!({ "$project": { "_id": 1 } })];
    or_unknown(evaluate(session, collection, change, &documents, stages).await)
}

/// Not every filter can stand in a pipeline, and an update may fail.
fn or_unknown<T>(answer: Result<Option<T>>) -> Result<Option<T>> {
    answer.or_else(|error| if error.code() == ErrorCode::Database { Ok(None) } else { Err(error) })
}
