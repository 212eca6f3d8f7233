//! The shell's commands on the ledger.

use sandal_adapters::{LedgerEntry, LedgerFilter, WriteState};

use super::Shell;
use crate::args::Consent;
use crate::failure::{Exit, Failure, Result};
use crate::operation::{Origin, Runner};
use crate::render::{ledger, outcome, screen};
use crate::{person, target};

const LISTED: u64 = 20;

impl Shell<'_> {
    fn recent_writes(&self, filter: LedgerFilter) -> Result<Vec<LedgerEntry>> {
        let database = &self.link.database;
        let (target, tenant) = (Some(database.ledger_target()), self.shared.tenant.clone());
        let filter = LedgerFilter { target, tenant, limit: Some(LISTED), ..filter };
        Ok(self.waiter.on("Reading the ledger", database.ledger().list(&filter))??)
    }

    pub(super) fn writes(&self) -> Result<()> {
        screen::page(&ledger::list(&self.recent_writes(LedgerFilter::default())?))
    }

    /// With no id it takes this person's last write that still stands, so that repeating it goes further back.
    pub(super) fn undo(&self, id: &str) -> Result<()> {
        let id = if id.is_empty() { self.last_write()? } else { id.to_owned() };
        let (database, waiter, consent) = (&self.link.database, &self.waiter, Consent::default());
        let runner = Runner { may_ask: person::is_present(), ..Runner::new(database, waiter, &consent, self.shared) };
        let report = runner.settle(waiter.on("Previewing the undo", database.undo(&id))?, Origin::ThisRun)?;
        match outcome::conclude(&report, self.shared)? {
            Exit::Done => Ok(()),
            exit => Err(Failure::already_reported(exit)),
        }
    }

    fn last_write(&self) -> Result<String> {
        let requester = Some(self.shared.requester.clone().unwrap_or_else(target::user));
        let own = self.recent_writes(LedgerFilter {
            state: Some(WriteState::Applied),
            requester,
            ..LedgerFilter::default()
        })?;
        match own.into_iter().find(|entry| entry.undoes.is_none() && entry.affected != Some(0)) {
            Some(last) if last.undoable => Ok(last.id),
            Some(last) => {
                let statement = screen::shorten(&last.query, 60);
                Err(Failure::new(Exit::Blocked, format_args!("your last write, `{statement}`, cannot be undone"))
                    .hint("`.writes` lists the earlier ones, and `.undo ID` undoes one of them"))
            }
            None => Err(Failure::usage("you have no write to undo").hint("`.writes` lists everyone's")),
        }
    }
}
