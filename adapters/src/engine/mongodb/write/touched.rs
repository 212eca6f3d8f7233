//! The documents that a write's statements select, each once however many of them do.

use std::collections::{HashMap, HashSet};

use bson::{RawBsonRef, RawDocument, RawDocumentBuf, doc};

use super::drafts::Drafted;
use super::foresee::misfit;
use super::raw::{fields, key_of};
use super::session::{Next, Session};
use super::statements::Change;
use super::target::{Target, root};
use crate::change::{Cause, ChangeAction, ChangeSet, Mark, Marks, Pins, SAMPLE_ROWS, Sample, TableChange};
use crate::engine::MAX_HELD_BYTES;
use crate::{Error, Result};

pub(super) const ACTIONS: [ChangeAction; 3] = [ChangeAction::Insert, ChangeAction::Update, ChangeAction::Delete];

/// A selection of more documents than this is counted before the rest is read, so that a huge one is never listed in vain.
const FIRST_READ: usize = 5000;

pub(super) struct Touch {
    pub key: RawDocumentBuf,
    /// What all the statements together do to it. Unset if they insert it and delete it again.
    pub action: Option<ChangeAction>,
    pub mark: Mark,
    /// It is kept for the first few, and for all where undo needs it.
    pub before: Option<RawDocumentBuf>,
}

/// A document that a step has changed.
pub(super) struct Written {
    pub action: ChangeAction,
    /// The mark of its key.
    pub key: u64,
    /// It is unset if it is new.
    pub before: Option<RawDocumentBuf>,
}

#[derive(Default)]
pub(super) struct Touched {
    pub listed: Vec<Touch>,
    positions: HashMap<Vec<u8>, usize>,
    /// The documents that are only counted.
    unlisted: HashMap<ChangeAction, u64>,
    /// The kinds of statement that there have been, even if they selected nothing.
    attempted: HashSet<ChangeAction>,
    /// The top-level fields that updates have assigned. An empty name stands for any.
    assigned: HashSet<String>,
    pub samples: Vec<(ChangeAction, Sample)>,
    /// The bytes of the documents that undo would hold.
    bytes: usize,
    pub holds_closed: bool,
    pub left_out: u64,
    /// Why a statement is certain to fail on a document that no earlier one has changed.
    pub misfit: Option<Error>,
    /// The server would not store one of the documents again as it is.
    pub is_unrestorable: bool,
}

/// How the documents of a statement are selected.
#[derive(Clone, Copy)]
pub(super) struct Selecting<'a> {
    pub pins: Option<&'a Pins>,
    /// The statements before it have not run, so what they would do must be reckoned with.
    pub foresees: bool,
    /// Which of the documents that they update then match, if that is known.
    pub drafted: Option<&'a Drafted>,
    pub keeps_documents: bool,
    pub is_preview: bool,
    /// How many documents may be listed.
    pub room: usize,
}

#[derive(Default)]
pub(super) struct Selected {
    /// Positions in [`Touched::listed`].
    pub positions: Vec<usize>,
    /// The scan ran out of room.
    overflows: bool,
    /// How many more it selects than could be listed.
    pub unlisted: u64,
    /// A document matches that the pins leave alone.
    pub left_out: u64,
}

impl Touched {
    pub async fn select(
        &mut self,
        session: &mut Session,
        target: &Target<'_>,
        change: &Change<'_>,
        how: Selecting<'_>,
    ) -> Result<Selected> {
        let mut selected = self.gather(session, target, change, how).await?;
        let is_shut_out = |selected: &Selected| selected.positions.is_empty() && selected.left_out > 0;
        // Another document has come before the previewed one.
        if change.matched.single && is_shut_out(&selected) {
            selected = self.scan(session, target, change, how, None, Selected::default()).await?;
        }
        // An upsert whose previewed documents are gone must not insert beside one that matches.
        if change.matched.upsert && is_shut_out(&selected) {
            selected = self.gather(session, target, change, Selecting { pins: None, ..how }).await?;
        }
        self.left_out += match change.matched.single {
            true => u64::from(is_shut_out(&selected)),
            false => selected.left_out,
        };
        self.attempted.insert(action_of(change));
        match change.assigned() {
            Some(paths) => self.assigned.extend(paths.into_iter().map(|path| root(path).to_owned())),
            None => _ = self.assigned.insert(String::new()),
        }
        Ok(selected)
    }

    /// Lists what a statement selects, and counts what there is no room for.
    async fn gather(
        &mut self,
        session: &mut Session,
        target: &Target<'_>,
        change: &Change<'_>,
        how: Selecting<'_>,
    ) -> Result<Selected> {
        let known = self.listed.len();
        let (room, limit) = match (change.matched.single, how.pins) {
            (true, _) => (how.room, Some(if how.foresees { known + 1 } else { 1 })),
            (false, Some(_)) => (how.room, None),
            (false, None) => (how.room.min(known + FIRST_READ), Some(known + FIRST_READ + 1)),
        };
        let mut selected =
            self.scan(session, target, change, Selecting { room, ..how }, limit, Selected::default()).await?;
        if !selected.overflows {
            return Ok(selected);
        }
        let total = session.count(&change.count(target.collection())).await?;
        if room < how.room && total <= how.room as u64 {
            selected = self.scan(session, target, change, how, None, Selected { overflows: false, ..selected }).await?;
        }
        if selected.overflows {
            selected.unlisted = total.saturating_sub(selected.positions.len() as u64).max(1);
        }
        Ok(selected)
    }

    /// Whether an update so far may have changed what a statement's filter makes of a document.
    pub fn may_sway(&self, change: &Change<'_>) -> bool {
        change.mentions(&self.assigned)
    }

    /// Adds to what has been `selected`.
    async fn scan(
        &mut self,
        session: &mut Session,
        target: &Target<'_>,
        change: &Change<'_>,
        how: Selecting<'_>,
        limit: Option<usize>,
        mut selected: Selected,
    ) -> Result<Selected> {
        let (is_single, action, assigned) = (change.matched.single, action_of(change), change.assigned());
        let (had, relied_on) = (HashSet::<usize>::from_iter(selected.positions.iter().copied()), change.relied_on());
        // If an earlier update may have taken its document out of the filter, this one may take the next.
        let passes_updated = how.foresees && is_single && how.drafted.is_none() && self.may_sway(change);
        let each = |document: &RawDocument| {
            let key = key_of(document)?;
            let position = match self.positions.get(key.as_bytes()).copied() {
                Some(known) if passes_updated || had.contains(&known) => return Ok(Next::More),
                Some(known) if how.drafted.is_some_and(|drafted| drafted.unmatched.contains(&known)) => {
                    return Ok(Next::More);
                }
                Some(known) if !self.touch_again(known, action) => return Ok(Next::More),
                Some(known) => {
                    // The person sees what each of the statements overwrites.
                    if let Some(touch) = self.listed.get_mut(known).filter(|it| it.action == Some(ChangeAction::Update))
                    {
                        let more = target.mark(touch.mark.key, document, relied_on.as_deref())?;
                        touch.mark.values = touch.mark.values.rotate_left(1) ^ more.values;
                    }
                    known
                }
                None => {
                    let digest = target.key_mark(&key);
                    if how.pins.is_some_and(|pins| !pins.keys.contains(&digest)) {
                        selected.left_out += 1;
                        return Ok(Next::More);
                    }
                    if self.listed.len() >= how.room && !is_single {
                        selected.overflows = true;
                        return Ok(Next::Stop);
                    }
                    let (mark, paths) = match action {
                        ChangeAction::Update => {
                            (target.mark(digest, document, relied_on.as_deref())?, assigned.as_deref())
                        }
                        _ => (Mark { key: digest, values: 0 }, None),
                    };
                    self.holds_closed |= target.holds_closed(document, paths);
                    if how.is_preview {
                        self.misfit = self.misfit.take().or_else(|| misfit(change, document));
                        self.is_unrestorable |= !can_store_again(document, action);
                    }
                    self.bytes += document.as_bytes().len();
                    let is_kept = selected.positions.len() < SAMPLE_ROWS && self.listed.len() < 100 * SAMPLE_ROWS
                        || how.keeps_documents && self.fits_memory();
                    self.list(Touch { key, action: Some(action), mark, before: is_kept.then(|| document.to_owned()) })
                }
            };
            selected.positions.push(position);
            Ok(if is_single { Next::Stop } else { Next::More })
        };
        let mut find = change.find(target.collection(), limit.map(|limit| limit as u64));
        if let Some(drafted) = how.drafted.filter(|drafted| !drafted.matching.is_empty()) {
            find.insert("filter", doc! { "$or": [&change.matched.filter, { "_id": { "$in": &drafted.matching } }] });
        }
        session.scan(&find, each).await?;
        Ok(selected)
    }

    /// Says whether the document is still there for a later statement to select.
    fn touch_again(&mut self, position: usize, action: ChangeAction) -> bool {
        let Some(touch) = self.listed.get_mut(position) else { return false };
        match (touch.action, action) {
            (None | Some(ChangeAction::Delete), _) => return false,
            (Some(ChangeAction::Insert), ChangeAction::Delete) => touch.action = None,
            (Some(ChangeAction::Update), ChangeAction::Delete) => (touch.action, touch.mark.values) = (Some(action), 0),
            _ => {}
        }
        true
    }

    /// Notes a document that has been inserted. One that takes a deleted one's key has replaced it.
    pub fn inserted(&mut self, key: RawDocumentBuf) {
        match self.positions.get(key.as_bytes()).and_then(|position| self.listed.get_mut(*position)) {
            Some(touch) if touch.action.is_none() => touch.action = Some(ChangeAction::Insert),
            Some(touch) => touch.action = Some(ChangeAction::Update),
            None => {
                let mark = Mark { key: 0, values: 0 };
                self.list(Touch { key, action: Some(ChangeAction::Insert), mark, before: None });
            }
        }
    }

    pub fn list(&mut self, touch: Touch) -> usize {
        self.positions.insert(touch.key.as_bytes().to_vec(), self.listed.len());
        self.listed.push(touch);
        self.listed.len() - 1
    }

    pub fn find(&self, key: &RawDocument) -> Option<&Touch> {
        self.listed.get(self.position(key)?)
    }

    pub fn position(&self, key: &RawDocument) -> Option<usize> {
        self.positions.get(key.as_bytes()).copied()
    }

    pub fn count(&mut self, action: ChangeAction, documents: u64) {
        *self.unlisted.entry(action).or_default() += documents;
    }

    /// Drops the counts of a prediction, for the run to measure them.
    pub fn forget_unlisted(&mut self) {
        self.unlisted.clear();
    }

    pub fn total(&self) -> u64 {
        self.listed.iter().filter(|touch| touch.action.is_some()).count() as u64 + self.unlisted.values().sum::<u64>()
    }

    pub fn of(&self, action: ChangeAction) -> impl Iterator<Item = &Touch> {
        self.listed.iter().filter(move |touch| touch.action == Some(action))
    }

    /// The changed documents, but for those that there was no room to keep.
    pub fn written(&self, target: &Target<'_>) -> Vec<Written> {
        let kept =
            self.listed.iter().filter(|touch| touch.before.is_some() || touch.action == Some(ChangeAction::Insert));
        let written = |touch: &Touch| {
            Some(Written { action: touch.action?, key: target.key_mark(&touch.key), before: touch.before.clone() })
        };
        kept.filter_map(written).collect()
    }

    /// How many more samples of this action are wanted.
    pub fn wants(&self, action: ChangeAction) -> usize {
        SAMPLE_ROWS.saturating_sub(self.samples.iter().filter(|(own, _)| *own == action).count())
    }

    fn fits_memory(&self) -> bool {
        self.bytes <= MAX_HELD_BYTES
    }

    pub fn change_set(&self, target: &Target<'_>) -> ChangeSet {
        let mut set = ChangeSet { affected: Some(self.total()), left_out: self.left_out, ..ChangeSet::default() };
        let is_listed = |action| self.unlisted.get(&action).is_none_or(|documents| *documents == 0);
        for action in ACTIONS {
            let rows = self.of(action).count() as u64 + self.unlisted.get(&action).unwrap_or(&0);
            if rows == 0 && !self.attempted.contains(&action) {
                continue;
            }
            let mut change = TableChange::new(target.lens, &target.name, action, Cause::Statement, rows);
            if change.overwrites()
                && is_listed(ChangeAction::Update)
                && is_listed(ChangeAction::Delete)
                && target.has_marks()
            {
                change.marks = Some(Marks(self.of(action).map(|touch| touch.mark).collect()));
            }
            change.sample = self.samples.iter().filter(|(own, _)| *own == action).map(|(_, it)| it.clone()).collect();
            set.changes.push(change);
        }
        let most = target.lens.guard.policy().limits.pinned_rows;
        if self.total() > most {
            set.cannot_undo(format!("it changes more than the {most} documents of `limits.pinned_rows`"));
        } else if self.is_unrestorable {
            set.cannot_undo("the server would not store one of its documents again as it is");
        } else if !self.fits_memory() {
            set.cannot_undo("its documents are too large to keep");
        } else if self.holds_closed && target.lens.secret.is_none() {
            set.cannot_undo("it would keep closed values, and there is no SANDAL_KEY");
        }
        set
    }
}

/// The server fills in an empty timestamp, and takes a replacement's `$price` for an operator.
fn can_store_again(document: &RawDocument, action: ChangeAction) -> bool {
    let is_empty_time = |value| matches!(value, RawBsonRef::Timestamp(bson::Timestamp { time: 0, increment: 0 }));
    !document.iter().flatten().any(|(_, value)| is_empty_time(value))
        && (action == ChangeAction::Delete || !fields(document).flatten().any(|field| field.name.starts_with('$')))
}

pub(super) fn action_of(change: &Change<'_>) -> ChangeAction {
    if change.update.is_some() { ChangeAction::Update } else { ChangeAction::Delete }
}
