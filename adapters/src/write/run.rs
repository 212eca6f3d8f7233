//! Runs an approved write, and undoes it if it exceeds the approval.

use sandal_core::{Action, Dialect, RowRange, Verdict};

use super::ceiling::{Ceiling, Split};
use super::keys::{Claim, Key};
use super::query::{Counter, Source};
use super::survey::{Own, Survey};
use super::tally::count_tables;
use super::{Outcome, Status};
use crate::audit::Entry;
use crate::engine::{Job, Mode, Session};
use crate::read::Runnable;
use crate::{Database, Error, ErrorCode, Result, Value};

/// A write that may run.
pub(super) struct Run<'a> {
    pub database: &'a Database,
    pub verdict: &'a Verdict,
    pub params: &'a [Value],
    pub survey: Survey,
    pub ceiling: Ceiling,
    /// The rows that a domain tool must change.
    pub must_change: Option<RowRange>,
    pub key: Option<Key>,
}

impl Run<'_> {
    fn mode(&self) -> Mode {
        match self.verdict.plan() {
            plan if plan.outside_transaction => Mode::Alone,
            plan if plan.is_ddl => Mode::Ddl,
            _ if self.survey.irreversible => Mode::Irreversible,
            _ => Mode::Rows,
        }
    }

    fn rolls_back(&self) -> bool {
        self.mode() != Mode::Alone && !self.survey.irreversible
    }

    pub async fn run(&self, entry: &mut Entry<'_>) -> Result<Outcome> {
        // A sequence does not roll back, so a write of no rows, such as `nextval`, is on record before it runs too.
        let announced = !self.rolls_back() || (self.mode() == Mode::Rows && self.survey.targets.is_empty());
        if self.key.is_some() && !self.rolls_back() {
            return Err(Error::config("an idempotency key needs a transaction, and this table has none")
                .with_hint("use InnoDB in MySQL, and a replica set in MongoDB"));
        }
        if announced {
            entry.announce()?;
        }
        let mut session = match &self.key {
            None => self.database.engine().begin(self.mode(), &self.database.context).await?,
            Some(key) => match key.claim(self.database).await? {
                Claim::Ours(session) => session,
                Claim::Applied => return self.unchanged(Status::AlreadyApplied, None, entry),
            },
        };
        let attempt = self.attempt(session.as_mut(), entry).await;
        if self.verdict.plan().is_ddl {
            self.database.refresh();
        }
        let outcome = attempt.and_then(|outcome| match outcome.status {
            Status::Applied if !announced => entry.settle("ok").map(|()| outcome),
            _ => Ok(outcome),
        });
        match outcome {
            Ok(outcome) if outcome.status == Status::Applied => {
                session.commit().await.map_err(|error| match error.code() {
                    ErrorCode::Connection | ErrorCode::Timeout if self.rolls_back() => {
                        unknown(error, "it was committing")
                    }
                    _ => error,
                })?;
                if self.verdict.plan().is_ddl {
                    self.database.refresh();
                }
                if announced && entry.settle("ok").is_err() {
                    // It is done and its start is on record, so an error now would invite a second run.
                    entry.defer();
                }
                Ok(outcome)
            }
            undone => {
                session.rollback().await;
                undone.and_then(|outcome| self.unchanged(outcome.status, outcome.affected, entry))
            }
        }
    }

    fn unchanged(&self, status: Status, affected: Option<u64>, entry: &mut Entry<'_>) -> Result<Outcome> {
        entry.rows = affected;
        entry.settle(status.as_str())?;
        Ok(Outcome::new(self.verdict, status, affected))
    }

    fn fails_precondition(&self, rows: u64) -> Option<Outcome> {
        let range = self.must_change.filter(|range| !(range.min..=range.max).contains(&rows));
        range.map(|_| Outcome::new(self.verdict, Status::PreconditionFailed, Some(rows)))
    }

    /// Runs the statement, short of committing it.
    async fn attempt(&self, session: &mut dyn Session, entry: &mut Entry<'_>) -> Result<Outcome> {
        let (survey, plan) = (&self.survey, self.verdict.plan());
        let is_held = !matches!(self.ceiling, Ceiling::None) || self.must_change.is_some();
        let counts_first = !self.rolls_back() || !survey.lost.is_empty();
        let mut before = Split::default();
        if is_held && (counts_first || !session.sees_cascades()) {
            before = self.count_again(session, counts_first).await?;
            if let Some(outcome) =
                self.fails_precondition(before.own).filter(|_| counts_first && survey.own_gap.is_none())
            {
                return Ok(outcome);
            }
            self.ceiling.check(&before, survey)?;
        }
        let most =
            self.ceiling.own(before.total() - before.own).into_iter().chain(self.must_change.map(|rows| rows.max));
        let pin = most.min().filter(|_| !self.rolls_back());
        let runnable = match pin.and_then(|most| self.verdict.capped_query(most)) {
            Some(capped) => Runnable::Sql(capped.into(), self.params),
            None => self.database.runnable(self.verdict, self.params),
        };
        let targets = if plan.is_ddl { &[] } else { survey.targets.as_slice() };
        let replaces = plan.writes.iter().any(|write| matches!(write.action, Action::Upsert | Action::Replace));
        let job =
            Job { statement: runnable.statement(), caps: self.database.caps(self.verdict), targets, replaces, pin };
        let applied = session.apply(job).await.map_err(|error| self.explain_failure(error))?;

        let mut actual = Split::of(&applied, survey);
        if counts_first || !session.sees_cascades() {
            if applied.holds_cascades {
                actual.own = actual.own.saturating_sub(before.total() - before.own).max(applied.direct.unwrap_or(0));
            }
            actual.cascades = before.cascades;
        }
        let affected = match () {
            () if !survey.lost.is_empty() && plan.writes.is_empty() => Some(before.own).filter(|_| is_held),
            // The command's own count misses the writes of its common table expressions.
            () if plan.writes.len() > 1 && survey.triggers.is_empty() => Some(actual.own),
            () => applied.direct.or((!plan.writes.is_empty()).then_some(actual.own)),
        };
        (entry.rows, entry.cascaded) = (affected, Some(actual.total() - actual.own));
        entry.truncated = applied.rows.truncated();
        if self.rolls_back() {
            if let Some(outcome) = self.fails_precondition(affected.unwrap_or(0)) {
                return Ok(outcome);
            }
            self.ceiling.check(&actual, survey)?;
        }
        let cascades = actual.labelled(survey);
        let mut rows = applied.rows;
        self.database.conceal(&mut rows, self.verdict.plan())?;
        Ok(Outcome { cascades, rows, ..Outcome::new(self.verdict, Status::Applied, affected) })
    }

    /// Counts within the session what the engine will not report, or could not undo.
    async fn count_again(&self, session: &mut dyn Session, own_too: bool) -> Result<Split> {
        session.freeze(&self.survey.doomed).await?;
        let counter = &mut Counter::new(Source::Session(session));
        let uncountable =
            || Error::new(ErrorCode::NeedsApproval, "its rows can no longer be counted").with_hint("preview it again");
        let cascades = count_tables(&self.survey.cascades, counter).await?.ok_or_else(uncountable)?.changes;
        let mut own = count_tables(&self.survey.lost, counter).await?.ok_or_else(uncountable)?.total();
        if own_too || !self.survey.cascades.is_empty() {
            own += self.survey.count_own(self.database.dialect(), counter).await?.map_or(0, |rows| rows.expected);
        }
        Ok(Split { own, cascades })
    }

    /// Says what a failure means for a write that cannot be rolled back.
    fn explain_failure(&self, error: Error) -> Error {
        match error.code() {
            _ if self.rolls_back() => error,
            ErrorCode::Connection => unknown(error, "it cannot be rolled back"),
            code @ (ErrorCode::Database | ErrorCode::Timeout) if !self.verdict.plan().writes.is_empty() => {
                error.meaning(code, "it cannot be rolled back, so rows changed before the failure stay changed")
            }
            _ => error,
        }
    }
}

impl Survey {
    /// Whether the engine can keep this write within a number of rows.
    pub(super) fn can_hold_ceiling(&self, dialect: Dialect, verdict: &Verdict) -> bool {
        let plan = verdict.plan();
        let only_listed = self.own_gap.is_none() && self.own.iter().all(|own| matches!(own, Own::Listed(_)));
        let own = match dialect {
            _ if only_listed || !(self.irreversible || plan.outside_transaction) => true,
            Dialect::Mongodb => self.own_gap.is_none(),
            _ => verdict.capped_query(0).is_some(),
        };
        let sees_the_rest = dialect != Dialect::Mysql && plan.lost.is_empty();
        own && (self.other_gap.is_none() || sees_the_rest)
    }
}

fn unknown(error: Error, since: &str) -> Error {
    error
        .meaning(ErrorCode::OutcomeUnknown, &format!("{since}, so the outcome of the write is unknown"))
        .with_hint("read the data to see whether it was applied, before you run it again")
}
