//! Runs a write's statements on the documents that were selected for them, and measures what they did.

use bson::oid::ObjectId;
use bson::raw::cstr;
use bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf, doc};
use futures_util::StreamExt;

use super::super::failure::unreadable;
use super::super::reply::{add_document, documents_of};
use super::raw::{BATCH_ITEMS, Batches, id_in, key_of};
use super::session::{Session, among};
use super::statements::{Change, Statement, without};
use super::target::Target;
use super::touched::{Selected, Selecting, Touched, action_of};
use super::undo::Recorder;
use crate::change::{ChangeAction, ChangeSet, SAMPLE_ROWS};
use crate::engine::{Applied, Operation};
use crate::rows::RowsBuilder;
use crate::{Error, ErrorCode, Excess, Result};

pub(super) struct Run<'r> {
    pub session: &'r mut Session,
    pub target: &'r Target<'r>,
    pub operation: &'r Operation<'r>,
    pub touched: Touched,
    pub rows: RowsBuilder,
    /// The sum of what the server has reported.
    pub affected: u64,
}

impl Run<'_> {
    /// Each statement of a batch sees those before it, so only a statement that is alone keeps what was `foreseen`.
    pub async fn statements(
        &mut self,
        statements: &[Statement<'_>],
        mut foreseen: Option<Selected>,
        how: Selecting<'_>,
    ) -> Result<()> {
        let mut first_failure = None;
        for statement in statements {
            let done = match statement {
                Statement::Insert(command) => self.insert(command).await,
                Statement::Change(change) => self.change(change, foreseen.take(), how).await,
            };
            match done {
                Err(error)
                    if error.code() == ErrorCode::Database
                        && !statement.is_ordered()
                        && !self.session.in_transaction =>
                {
                    first_failure.get_or_insert(error);
                }
                done => done?,
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// The keys are made here, as a driver makes them, so that undo knows them.
    async fn insert(&mut self, command: &Document) -> Result<()> {
        let mut documents = Batches::default();
        for document in command.get_array("documents").map_err(unreadable)?.iter().filter_map(Bson::as_document) {
            let mut keyed = doc! { "_id": document.get("_id").cloned().unwrap_or_else(|| ObjectId::new().into()) };
            keyed.extend(document.clone());
            let keyed = RawDocumentBuf::try_from(&keyed).map_err(unreadable)?;
            self.touched.inserted(key_of(&keyed)?);
            documents.push(RawBsonRef::Document(&keyed));
        }
        self.admit(self.touched.total())?;
        for batch in &documents.arrays {
            let reply =
                self.session.send(without(command, "documents"), Some((cstr!("documents"), batch)), false).await?;
            self.tally(&reply)?;
        }
        Ok(())
    }

    async fn change(&mut self, change: &Change<'_>, foreseen: Option<Selected>, how: Selecting<'_>) -> Result<()> {
        let selected = match foreseen {
            Some(selected) => selected,
            None => self.touched.select(self.session, self.target, change, how).await?,
        };
        if selected.unlisted > 0 {
            let before = self.affected;
            self.change_unlisted(change, &selected).await?;
            let unlisted = (self.affected - before).saturating_sub(selected.positions.len() as u64);
            self.touched.count(action_of(change), unlisted);
            return Ok(());
        }
        if selected.positions.is_empty() && change.matched.upsert {
            self.admit(self.touched.total() + 1)?;
            return self.send(change.inserting()).await;
        }
        self.admit(self.touched.total())?;
        let ids = Batches::of_ids(selected.positions.iter().filter_map(|at| Some(&self.touched.listed.get(*at)?.key)))?;
        self.change_only(change, &ids).await
    }

    /// A transaction can be measured and rolled back. Without one, the documents are still held to their number, by
    /// changing them a batch of keys at a time.
    async fn change_unlisted(&mut self, change: &Change<'_>, selected: &Selected) -> Result<()> {
        let (Some(most), false) = (self.operation.most, self.session.in_transaction) else {
            return self.send(change.alone()).await;
        };
        self.admit(self.touched.total() + selected.unlisted)?;
        let mut room = most.saturating_sub(self.touched.total()) + selected.positions.len() as u64;
        let mut find = change.find(self.target.collection(), None);
        // In any other order, a document that has been updated could come up again.
        find.extend(doc! { "projection": { "_id": 1 }, "sort": { "_id": 1 }, "allowDiskUse": true });
        let (mut cursor, wording) =
            (self.session.cursor(&find, BATCH_ITEMS as u32).await?, self.session.turn()?.wording);
        while let Some(batch) = cursor.next().await {
            let (batch, mut ids) = (batch.map_err(|error| wording.failure(error))?, Batches::default());
            for key in documents_of(&batch)? {
                match ids.len < room {
                    true => ids.push(id_in(key?)?),
                    false => self.touched.left_out += 1,
                }
            }
            room -= ids.len;
            self.change_only(change, &ids).await?;
        }
        Ok(())
    }

    async fn change_only(&mut self, change: &Change<'_>, ids: &Batches) -> Result<()> {
        let before = self.affected;
        for batch in &ids.arrays {
            self.send(change.narrowed(among(batch)?)).await?;
        }
        // Under a collation, `_id: "a"` also selects `"A"`.
        let others = (self.affected - before).saturating_sub(ids.len);
        self.touched.count(action_of(change), others);
        Ok(())
    }

    /// What cannot be rolled back is stopped before it goes past its ceiling.
    fn admit(&self, total: u64) -> Result<()> {
        match self.operation.most {
            Some(approved) if total > approved && !self.session.in_transaction => {
                Err(Error::exceeded_after(Excess { approved, actual: total }, self.affected))
            }
            _ => Ok(()),
        }
    }

    async fn send(&mut self, command: Document) -> Result<()> {
        let reply = self.session.send(command, None, false).await?;
        self.tally(&reply)
    }

    fn tally(&mut self, reply: &RawDocument) -> Result<()> {
        let summary = reply.get_document("lastErrorObject").unwrap_or(reply);
        let changed = summary.get_i64("n").or(summary.get_i32("n").map(i64::from)).map_err(unreadable)?;
        self.affected += changed.unsigned_abs();
        match summary.get("upserted").map_err(unreadable)? {
            // An `_id` is never an array.
            Some(RawBsonRef::Array(all)) => {
                for upserted in all.into_iter().flatten().filter_map(RawBsonRef::as_document) {
                    self.touched.inserted(key_of(upserted)?);
                }
            }
            Some(id) => {
                let mut key = RawDocumentBuf::new();
                key.append(cstr!("_id"), id);
                self.touched.inserted(key);
            }
            None => {}
        }
        if let Ok(document) = reply.get_document("value") {
            add_document(document, &mut self.rows)?;
        }
        Ok(())
    }

    /// Reads the documents back, for samples and for undo. `predicted` has the marks that the approval was held to.
    pub async fn finish(self, predicted: &ChangeSet, keeps_undo: bool) -> Result<Applied> {
        let Self { session, target, mut touched, rows, affected, .. } = self;
        let marks = predicted.changes.iter().flat_map(|change| &change.marks).flat_map(|marks| &marks.0);
        let marks: std::collections::HashMap<_, _> = marks.map(|mark| (mark.key, *mark)).collect();
        touched.listed.iter_mut().for_each(|touch| touch.mark = *marks.get(&touch.mark.key).unwrap_or(&touch.mark));
        let records = keeps_undo && session.in_transaction && touched.change_set(target).not_undoable.is_none();
        let (mut recorder, mut samples) = (Recorder::new(target), Vec::new());
        for (position, touch) in touched.of(ChangeAction::Delete).enumerate() {
            let Some(before) = &touch.before else { continue };
            if position < SAMPLE_ROWS {
                samples.push((ChangeAction::Delete, target.whole_sample(Some(before), None)?));
            }
            if records {
                recorder.add(&touch.key, Some(before), None)?;
            }
        }
        for action in [ChangeAction::Update, ChangeAction::Insert] {
            // Only a rehearsal shows them, and there is none without a transaction.
            let wanted = match (records, session.in_transaction) {
                (true, _) => usize::MAX,
                (false, true) => SAMPLE_ROWS,
                (false, false) => 0,
            };
            let (ids, mut shown) = (Batches::of_ids(touched.of(action).take(wanted).map(|touch| &touch.key))?, 0);
            let mut found = Vec::new();
            let each = |after: &RawDocument| {
                let Some(touch) = touched.find(&key_of(after)?) else { return Ok(()) };
                let sample = match &touch.before {
                    _ if shown == SAMPLE_ROWS => None,
                    Some(before) => Some(target.update_sample(before, Some(after), None, &[])?),
                    None if action == ChangeAction::Insert => Some(target.whole_sample(None, Some(after))?),
                    None => None,
                };
                shown += usize::from(sample.is_some());
                found.extend(sample.map(|sample| (action, sample)));
                if records { recorder.add(&touch.key, touch.before.as_deref(), Some(after)) } else { Ok(()) }
            };
            session.read_back(target.collection(), &ids, each).await?;
            samples.append(&mut found);
        }
        let (is_complete, undo) = (recorder.len() == touched.total(), recorder.finish());
        (touched.samples, touched.holds_closed) = (samples, touched.holds_closed || undo.holds_closed);
        let mut changes = ChangeSet {
            affected: Some(affected),
            is_irreversible: predicted.is_irreversible,
            ..touched.change_set(target)
        };
        if records && !is_complete {
            changes.cannot_undo("its documents could not all be read back");
        }
        let undo = (records && changes.not_undoable.is_none()).then_some(undo);
        Ok(Applied { changes, rows: rows.finish(), undo, unlike: Vec::new() })
    }
}
