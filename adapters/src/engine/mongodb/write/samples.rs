//! Follows a few documents through all the statements of a batch, to show what they end up as.

use std::collections::BTreeMap;

use bson::{RawDocument, RawDocumentBuf};

use super::foresee::{foresee, misfit, seed};
use super::raw::fields;
use super::session::Session;
use super::statements::Change;
use super::target::{Target, differing};
use super::touched::Touched;
use crate::Result;
use crate::change::{ChangeAction, SAMPLE_ROWS};

/// The updated documents that are shown, by their position in [`Touched::listed`].
#[derive(Default)]
pub(super) struct Samples<'a>(BTreeMap<usize, Updated<'a>>);

struct Updated<'a> {
    /// As the statements so far leave it, if a read can tell.
    after: Option<RawDocumentBuf>,
    /// The paths that they overwrite, unless that can be any.
    assigned: Option<Vec<&'a str>>,
    /// The paths whose values only the write can tell.
    unknown: Vec<&'a str>,
}

impl<'a> Samples<'a> {
    /// Works an update into the samples among the `selected` positions, and takes new ones while there is room.
    pub async fn update(
        &mut self,
        session: &mut Session,
        target: &Target<'_>,
        change: &Change<'a>,
        touched: &mut Touched,
        selected: &[usize],
    ) -> Result<()> {
        for position in selected {
            let before = touched.listed.get(*position).and_then(|touch| touch.before.as_ref());
            if let (Some(before), true) = (before, self.0.len() < SAMPLE_ROWS) {
                let fresh = || Updated { after: Some(before.clone()), assigned: Some(Vec::new()), unknown: Vec::new() };
                self.0.entry(*position).or_insert_with(fresh);
            }
        }
        let (paths, copies) = (change.assigned(), change.operators().is_none_or(|it| it.contains_key("$rename")));
        let mut known = Vec::new();
        for (_, sample) in self.0.iter_mut().filter(|(position, _)| selected.contains(position)) {
            sample.assigned = sample.assigned.take().zip(paths.clone()).map(|(own, more)| [own, more].concat());
            let now = sample.after.take().filter(|_| !copies || sample.unknown.is_empty());
            known.extend(now.map(|now| (now, sample)));
        }
        if known.is_empty() {
            return Ok(());
        }
        let documents: Vec<&RawDocument> = known.iter().map(|(now, _)| &**now).collect();
        let foreseen = foresee(session, target.collection(), change, &documents, false).await?;
        for ((_, sample), after) in known.into_iter().zip(foreseen.after) {
            touched.holds_closed |= target.holds_closed(&after, paths.as_deref());
            sample.unknown.extend(&foreseen.unknown);
            sample.after = Some(after);
        }
        Ok(())
    }

    /// Puts the samples of the updates and deletes in `touched`.
    pub fn finish(self, target: &Target<'_>, touched: &mut Touched) -> Result<()> {
        let mut samples = Vec::new();
        for (position, Updated { after, assigned, unknown }) in self.0 {
            let touch = touched.listed.get(position).filter(|touch| touch.action == Some(ChangeAction::Update));
            let Some(before) = touch.and_then(|touch| touch.before.as_deref()) else { continue };
            // Leaving out a masked field that stays the same would confirm a guess at it.
            let paths = assigned.unwrap_or_else(|| {
                let closed = fields(before).flatten().map(|field| field.name).filter(|name| target.is_closed(name));
                closed.chain(differing(before, after.as_deref())).collect()
            });
            samples
                .push((ChangeAction::Update, target.update_sample(before, after.as_deref(), Some(&paths), &unknown)?));
        }
        for before in touched.of(ChangeAction::Delete).filter_map(|touch| touch.before.as_ref()).take(SAMPLE_ROWS) {
            samples.push((ChangeAction::Delete, target.whole_sample(Some(before), None)?));
        }
        touched.samples.append(&mut samples);
        Ok(())
    }
}

/// Adds the sample of the document that an upsert inserts.
pub(super) async fn upserted(
    session: &mut Session,
    target: &Target<'_>,
    change: &Change<'_>,
    touched: &mut Touched,
) -> Result<()> {
    let seed = seed(change)?;
    if let Some(misfit) = misfit(change, &seed) {
        return Err(misfit);
    }
    if touched.wants(ChangeAction::Insert) > 0 {
        let after = foresee(session, target.collection(), change, &[&seed], true).await?.after.pop().unwrap_or(seed);
        touched.holds_closed |= target.holds_closed(&after, None);
        touched.samples.push((ChangeAction::Insert, target.whole_sample(None, Some(&after))?));
    }
    Ok(())
}
