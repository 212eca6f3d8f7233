//! Writes that wait in the ledger for an answer, and those that it can undo.

use std::time::SystemTime;

use sandal_core::Policy;

use super::claim::{Claim, Reply};
use super::record::Record;
use super::{Preview, WriteRequest};
use crate::audit::Entry;
use crate::ledger::{Filing, Ledger, LedgerEntry, Provenance, Question, Summary, WriteState, without_login};
use crate::{Context, Database, Error, ErrorCode, Result};

impl Database {
    /// The ledger that this database's writes are recorded in.
    pub fn ledger(&self) -> &Ledger {
        &self.shared.ledger
    }

    /// Leaves a write in the ledger as `pending`, for a person to answer later. Parking it again does nothing.
    ///
    /// # Errors
    ///
    /// If it may hold a password, is for another database, or the ledger cannot be written.
    pub async fn park(&self, preview: &Preview) -> Result<()> {
        let database = &self.acting_for(preview);
        let mut entry = Entry::new(database, "execute", Some(preview.verdict()));
        (entry.preview, entry.rows) = (Some(preview.id().to_owned()), preview.affected);
        let parked = database.file_pending(preview).await.and_then(|()| entry.settle("pending"));
        entry.finish(parked)
    }

    pub(super) async fn file_pending(&self, preview: &Preview) -> Result<()> {
        self.check_origin(preview.record())?;
        if preview.made.holds_secret {
            return Err(Error::new(ErrorCode::NeedsApproval, "a write that may hold a password is never parked")
                .with_hint("a person must run it, or approve it while it is asked"));
        }
        let question = Question {
            query: preview.query().to_owned(),
            params: preview.steps().iter().flat_map(|step| &step.params).map(crate::Value::to_json).collect(),
            phrase: preview.phrase().map(str::to_owned),
            findings: preview.verdict().findings.iter().map(|finding| finding.message.clone()).collect(),
            impact: preview.masked().clone(),
        };
        let stored = serde_json::to_string(&preview.stored()).map_err(|error| Error::argument(error.to_string()))?;
        self.ledger().park(&preview.filing(self), &question, stored).await
    }

    /// The preview of a parked write, to show and then to [`execute`](Self::execute). It runs for its own requester
    /// and under its own policy, and this database's policy must allow it too.
    ///
    /// # Errors
    ///
    /// If there is no such write for this database and tenant, it has been answered or has expired, or either policy
    /// blocks it.
    pub async fn recall(&self, id: &str) -> Result<Preview> {
        let entry = self.pending(id).await?;
        let stored = self.ledger().parked(&entry.id).await?.ok_or_else(|| Error::answered("unknown"))?;
        let origin = self.as_requester(&entry, entry.context.clone())?;
        let mut preview = origin.load_preview(&stored).await?;
        if origin.policy() != self.policy() {
            let present = self.as_caller(Context::clone(&origin.context));
            let planned = present.plan(preview.record(), "execute").await?;
            present.admit_steps(&planned)?;
            present.admit(&planned.counted(preview.record()))?;
        }
        if entry.shows_more_than(self.policy()) {
            let planned = origin.plan(preview.record(), "preview").await?;
            preview = Box::pin(origin.sampled_again(preview, &planned)).await;
        } else if origin.context.unmasked {
            let planned = origin.plan(preview.record(), "preview").await?;
            preview = Box::pin(origin.reveal(preview, &planned)).await;
        }
        Ok(Preview { origin: Some(origin), ..preview })
    }

    /// Records that a person was asked about a preview and did not approve it. It can then no longer be executed.
    pub fn decline(&self, preview: Preview, why: &str) -> Error {
        let database = &self.acting_for(&preview);
        let decline = async {
            Claim::take(database, &preview, &preview.filing(database), None, Reply::Decline(Some(why))).await.map(drop)
        };
        // The caller's runtime cannot be waited on from here, so the ledger is written on one of its own.
        let declined = std::thread::scope(|scope| {
            let run = || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(decline),
                Err(error) => Err(Error::config(format!("the ledger cannot be written: {error}"))),
            };
            scope.spawn(run).join().unwrap_or_else(|_| Err(Error::config("the ledger cannot be written")))
        });
        let error = declined.err().unwrap_or_else(|| declined_error(why));
        let mut entry = Entry::new(database, "execute", Some(preview.verdict()));
        (entry.preview, entry.rows) = (Some(preview.id().to_owned()), preview.affected);
        entry.finish::<()>(Err(error.clone())).err().unwrap_or(error)
    }

    /// Declines a parked write. The database itself is not needed for that.
    ///
    /// # Errors
    ///
    /// If there is no such write for this database and tenant, or it has been answered or has expired.
    pub async fn decline_parked(&self, id: &str, approver: &str, reason: Option<&str>) -> Result<()> {
        let parked = self.pending(id).await?;
        // The write is in the ledger already, so only its id matters.
        let (query, changes) = Default::default();
        let summary =
            Summary { query, tier: parked.tier, reason: None, undoes: None, affected: None, left_out: 0, changes };
        let provenance = Provenance::default();
        let filing = Filing { id: &parked.id, target: &parked.target, created: 0, expires: 0, summary, provenance };
        self.ledger().decline(&filing, Some(approver), reason).await?;
        let database = &self.as_caller(parked.context.clone());
        let verdict = self.shared.guard.check(&parked.query);
        let mut entry = Entry::new(database, "execute", Some(&verdict));
        (entry.preview, entry.approver, entry.rows) = (Some(parked.id.clone()), Some(approver), parked.affected);
        (entry.decision, entry.if_dropped) = (None, ErrorCode::Declined.as_str());
        let settled = entry.settle(ErrorCode::Declined.as_str());
        entry.finish(settled)
    }

    /// The preview of the write that restores every row that an applied write changed, itself or through foreign
    /// keys. It needs approval in any mode, and runs under the first write's tenant, role and policy.
    ///
    /// # Errors
    ///
    /// If there is no such write for this database and tenant, or its rows are not kept. The code is
    /// [`ErrorCode::UndoConflict`] if one of them has changed since, or a newer row depends on one that would go.
    pub async fn undo(&self, id: &str) -> Result<Preview> {
        let entry = self.find(id).await?;
        if !entry.undoable {
            let why = match entry.state {
                WriteState::Undone => "it has been undone already".to_owned(),
                WriteState::Applied => "its rows were not kept, or no longer are".to_owned(),
                state => format!("its state is `{}`", state.as_str()),
            };
            return Err(Error::new(ErrorCode::UndoConflict, format!("the write cannot be undone, since {why}")));
        }
        let Context { requester, tool, client, trace_id, .. } = Context::clone(&self.context);
        let context = Context { requester, tool, client, trace_id, model: None, ..entry.context.clone() };
        let origin = self.as_requester(&entry, context)?;
        let mut record = Record::new(&origin, WriteRequest::default(), SystemTime::now());
        (record.query, record.undoes) = (format!("undo {}", entry.id), Some(entry.id));
        let planned = origin.plan(&record, "preview").await?;
        if origin.policy() != self.policy() {
            self.admit(&self.judge(|guard| Ok(guard.undo_verdict(&planned.restored)), |verdict| verdict).await?)?;
        }
        let preview = Box::pin(origin.preview_planned(record, &planned, false, false)).await?;
        Ok(Preview { origin: Some(origin), ..preview })
    }

    /// The database as [`LedgerEntry::target`] names it: with no login, since one may ask for what another approves.
    pub fn ledger_target(&self) -> String {
        without_login(self.target())
    }

    /// A write of this database that this caller may know of.
    async fn find(&self, id: &str) -> Result<LedgerEntry> {
        let is_visible = |entry: &LedgerEntry| {
            entry.target == self.ledger_target()
                && (self.context.tenant.is_none() || entry.tenant == self.context.tenant)
        };
        self.ledger().get(id).await?.filter(is_visible).ok_or_else(|| {
            Error::new(ErrorCode::NotFound, "the ledger has no such write for this database")
                .with_hint("give the id of a preview or an outcome, or at least its first eight digits")
        })
    }

    async fn pending(&self, id: &str) -> Result<LedgerEntry> {
        let entry = self.find(id).await?;
        match entry.state {
            WriteState::Pending => Ok(entry),
            WriteState::Expired => Err(Error::expired(&entry.expires)),
            state => Err(Error::answered(state.as_str())),
        }
    }

    /// This database in a write's own `context`, under its own policy. `unmasked` stays this caller's.
    fn as_requester(&self, entry: &LedgerEntry, context: Context) -> Result<Self> {
        let policy = with_data_rules(entry.policy.clone(), self.policy());
        let database = if policy == *self.policy() { self.clone() } else { self.with_policy(policy)? };
        Ok(database.as_caller(Context { unmasked: self.context.unmasked, ..context }))
    }
}

fn declined_error(why: &str) -> Error {
    Error::new(ErrorCode::Declined, format!("not approved: {why}"))
        .with_hint("nothing was changed; do not try again unless the person asks")
}

/// A write's own policy, which also closes, masks and filters whatever the `present` one does.
fn with_data_rules(mut own: Policy, present: &Policy) -> Policy {
    let add = |own: &mut Vec<String>, present: &[String]| {
        let missing: Vec<_> = present.iter().filter(|rule| !own.contains(rule)).cloned().collect();
        own.extend(missing);
    };
    add(&mut own.access.deny_tables, &present.access.deny_tables);
    add(&mut own.access.deny_columns, &present.access.deny_columns);
    add(&mut own.access.may_be_absent, &present.access.may_be_absent);
    own.access.masks.extend(present.access.masks.clone());
    own.tenancy = present.tenancy.clone().or(own.tenancy);
    own
}
