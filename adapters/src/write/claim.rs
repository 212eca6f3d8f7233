//! A write's place in the ledger while it runs.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::Preview;
use crate::engine::in_background;
use crate::ledger::{Ending, Filing, Ledger, WriteState};
use crate::{Database, Error, ErrorCode, Result};

/// The sole right to run a previewed write. If it is dropped, it records what is known then.
pub(super) struct Claim {
    id: String,
    /// The database's own ledger, unless that is optional and cannot be opened.
    pub ledger: Option<Ledger>,
    /// The default file, where the ledger is in memory and other processes may have the preview too.
    shared: Option<Ledger>,
    /// Nothing can have been committed yet.
    pub is_reversible: bool,
}

/// How a preview is answered.
#[derive(Clone, Copy)]
pub(super) enum Reply<'a> {
    Run,
    Decline(Option<&'a str>),
}

impl Claim {
    /// Answers a preview, unless someone has before.
    pub async fn take(
        database: &Database,
        preview: &Preview,
        filing: &Filing<'_>,
        approver: Option<&str>,
        reply: Reply<'_>,
    ) -> Result<Self> {
        let (made, limits) = (&preview.made, &database.policy().limits);
        if let Some(state) = made.answer.get() {
            return Err(Error::answered(state.as_str()));
        }
        let time = if preview.atomic && preview.ceiling.is_some() { limits.timeout } else { limits.ddl_timeout };
        let answer = async |ledger: Ledger| {
            let answered = match reply {
                Reply::Run => Self::take_in(&ledger, filing, approver, time.saturating_mul(2)).await,
                Reply::Decline(why) => ledger.decline(filing, approver, why).await,
            };
            match answered {
                // No other process can have a preview that was never stored, or claim it in a file that none can open.
                Err(error) if error.code() == ErrorCode::Config && ledger.is_optional() && !made.is_loaded => Ok(None),
                answered => answered.map(|()| Some(ledger)),
            }
        };
        let mut claim = Self { id: preview.id().to_owned(), ledger: None, shared: None, is_reversible: true };
        let is_known_elsewhere = (made.is_loaded && preview.origin.is_none()) || made.is_stored.load(SeqCst);
        if let (true, Some(shared)) = (is_known_elsewhere, database.ledger().shared_claims()) {
            claim.shared = answer(shared).await?;
        }
        claim.ledger = answer(database.ledger().clone()).await?;
        let state = if matches!(reply, Reply::Run) { WriteState::Unknown } else { WriteState::Declined };
        let is_first = made.answer.set(state).is_ok();
        if state == WriteState::Declined {
            (claim.ledger, claim.shared) = (None, None);
        }
        if is_first { Ok(claim) } else { Err(Error::answered(state.as_str())) }
    }

    /// Claims in a task of its own, which gives the claim up if the caller has gone by the time that the ledger answers.
    async fn take_in(ledger: &Ledger, filing: &Filing<'_>, approver: Option<&str>, time: Duration) -> Result<()> {
        let (claimed, id, ledger) = (ledger.claim(filing, approver, time), filing.id.to_owned(), Some(ledger.clone()));
        let task =
            tokio::spawn(async { claimed.await.map(|()| Self { id, ledger, shared: None, is_reversible: true }) });
        let mut claim = task.await.map_err(|_| Error::new(ErrorCode::Connection, "the ledger did not answer"))??;
        claim.ledger = None;
        Ok(())
    }

    /// A failure to record the end leaves the state `unknown`, which must not hide from the caller how it ended.
    pub async fn end(mut self, ending: Ending) {
        end(self.ledgers(), &self.id, ending).await;
    }

    fn ledgers(&mut self) -> Vec<Ledger> {
        self.ledger.take().into_iter().chain(self.shared.take()).collect()
    }
}

async fn end(ledgers: Vec<Ledger>, id: &str, ending: Ending) {
    for ledger in ledgers {
        let _ = ledger.end(id, ending.clone()).await;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (ledgers, id) = (self.ledgers(), std::mem::take(&mut self.id));
        if !ledgers.is_empty() {
            let state = if self.is_reversible { WriteState::Failed } else { WriteState::Unknown };
            let ending = Ending { state, answer: Some("it was cancelled".into()), replaced_by: None, undone: None };
            in_background(Box::pin(async move { end(ledgers, &id, ending).await }), ());
        }
    }
}
