//! Whether the login that makes a write may also undo it.

use super::plan::Planned;
use crate::change::{Cause, ChangeAction, ChangeSet};
use crate::engine::{Right, Rights};
use crate::{Database, ErrorCode, Result};

impl Database {
    /// What an undo of these changes would do that the login may not, as in "insert into `orders`". A login that can
    /// write none of the tables leaves the write to another, and so lacks nothing.
    pub(super) async fn lacking_for_undo(&self, planned: &Planned, sets: &[ChangeSet]) -> Result<Option<String>> {
        let changes = sets.iter().flat_map(|set| &set.changes);
        let restored = changes.filter(|change| change.cause != Cause::Trigger && change.rows > 0);
        let (changes, mut tables): (Vec<_>, Vec<_>) =
            restored.filter_map(|change| Some((change, change.table.clone()?))).unzip();
        // A statement may name a view of the table that it changes.
        tables.extend(planned.steps().iter().flat_map(|step| &step.verdict.plan().writes).map(|it| it.table.clone()));
        let rights = match self.engine().rights(&tables, &self.context).await {
            Err(error) if error.code() == ErrorCode::Database => return Ok(None),
            rights => rights?,
        };
        if rights.iter().all(|rights| rights.insert.max(rights.update).max(rights.delete) == Right::None) {
            return Ok(None);
        }
        Ok(changes.iter().zip(rights).find_map(|(change, Rights { insert, update, delete })| {
            let (verb, held, needed) = match (change.action, change.cause) {
                (ChangeAction::Insert, _) => ("delete from", delete, Right::Whole),
                (ChangeAction::Delete, _) => ("insert whole rows into", insert, Right::Whole),
                // It sets the same columns again.
                (ChangeAction::Update, Cause::Statement) => ("update", update, Right::SomeColumns),
                (ChangeAction::Update, _) => ("update", update, Right::Whole),
            };
            (held < needed).then(|| format!("{verb} `{}`", change.label))
        }))
    }
}
