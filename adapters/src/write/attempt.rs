//! Runs steps in one transaction, short of COMMIT: each is predicted, held to its bounds, applied, measured and held
//! again.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Status;
use super::bounds::Bounds;
use super::plan::{Planned, mode_of};
use super::survey::{FRESH_FOR, Survey};
use crate::change::{ChangeSet, UndoData};
use crate::engine::{Job, Mode, Operation, Work, Writer};
use crate::{Database, Error, ErrorCode, Result, Rows};

/// After this many conflicts in one snapshot, a write locks the rows that it reads, and so waits its turn.
const CONFLICTS_BEFORE_LOCKING: u32 = 1;

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Attempt<'a> {
    database: &'a Database,
    planned: &'a Planned,
    bounds: &'a Bounds<'a>,
    keeps_undo: bool,
    is_rehearsal: bool,
    /// Each step so far: as measured, or if it has not run, as predicted.
    pub seen: Vec<ChangeSet>,
    pub undo: Vec<UndoData>,
    /// What the last step that returns rows has returned, and the warnings of all.
    pub rows: Rows,
    /// Triggers left rows of an undo unlike the record.
    pub is_unlike: bool,
    /// Something may have changed that cannot be rolled back.
    pub has_lasting_effects: bool,
    /// The numbers of the steps that have run and that no rollback takes back.
    pub standing: Vec<usize>,
}

/// What is done when the steps of a transaction have run, or are about to and cannot be rolled back.
pub(super) trait Finish: Send {
    fn announce(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// Is told, while the only step runs, what that is expected to do and to leave for undo.
    fn expect(&mut self, _: &ChangeSet, _: UndoData) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Ends the transaction one way or the other.
    fn finish(
        &mut self,
        attempt: &mut Attempt<'_>,
        writer: Box<dyn Writer + '_>,
    ) -> impl Future<Output = Result<()>> + Send;
}

struct Rehearsal;

impl Finish for Rehearsal {
    async fn announce(&mut self) -> Result<()> {
        Err(Error::new(ErrorCode::Blocked, "blocked: part of this write could not be rolled back"))
    }

    async fn finish(&mut self, _: &mut Attempt<'_>, writer: Box<dyn Writer + '_>) -> Result<()> {
        writer.rollback().await;
        Ok(())
    }
}

impl<'a> Attempt<'a> {
    pub fn new(database: &'a Database, planned: &'a Planned, bounds: &'a Bounds<'a>, keeps_undo: bool) -> Self {
        let (seen, undo, rows, standing) = Default::default();
        Self {
            database,
            planned,
            bounds,
            keeps_undo,
            seen,
            undo,
            rows,
            standing,
            is_rehearsal: false,
            is_unlike: false,
            has_lasting_effects: false,
        }
    }

    pub async fn rehearse(&mut self) -> Result<()> {
        self.is_rehearsal = true;
        self.transact(0..self.planned.steps().len(), &mut Rehearsal).await.map(drop)
    }

    /// The rows that the statements so far have changed themselves.
    pub fn affected(&self) -> Option<u64> {
        self.seen.iter().filter_map(|set| set.affected).reduce(u64::saturating_add)
    }

    /// Runs these steps, and tries again until the timeout while the server gives them up for meeting another
    /// transaction, since nothing has been applied then.
    pub async fn transact(&mut self, segment: Range<usize>, finish: &mut impl Finish) -> Result<Status> {
        let (database, started) = (self.database, Instant::now());
        let steps = self.planned.steps().get(segment.clone()).unwrap_or_default();
        let survey = Survey::of(database, steps, &self.planned.restored, FRESH_FOR).await?;
        let runnables = database.runnables(steps);
        let operations = database.operations(steps, &runnables, self.keeps_undo);
        for conflicts in 0.. {
            if let Some(key) = &self.planned.key
                && key.is_applied(database).await?
            {
                return Ok(Status::AlreadyApplied);
            }
            let mode = match mode_of(steps) {
                Mode::Rows if conflicts >= CONFLICTS_BEFORE_LOCKING => Mode::Contended,
                mode => mode,
            };
            let job = Job { mode, operations: &operations, context: &database.context, lens: &survey.lens };
            let mut writer = database.writer(job, &survey).await?;
            self.seen.truncate(segment.start);
            (self.undo, self.rows) = Default::default();
            let (error, is_conflict) = match self.claim_key(writer.as_mut()).await {
                Err(error) => (error.clone(), super::keys::is_contended(&error) || writer.is_conflict(&error)),
                Ok(()) => match self.run(writer.as_mut(), &operations, finish).await {
                    Ok(Status::Applied) => return finish.finish(self, writer).await.map(|()| Status::Applied),
                    Ok(status) => {
                        writer.rollback().await;
                        return Ok(status);
                    }
                    Err(error) => (error.clone(), writer.is_conflict(&error) && !self.has_lasting_effects),
                },
            };
            writer.rollback().await;
            if !is_conflict {
                return Err(error);
            }
            if started.elapsed() > database.policy().limits.timeout {
                return Err(error.meaning(ErrorCode::Timeout, "it kept meeting other writes, and nothing was changed"));
            }
            tokio::time::sleep(pause(conflicts)).await;
        }
        Err(Error::new(ErrorCode::Timeout, "it kept meeting other writes"))
    }

    /// Inserts the idempotency key, so that it commits with the write or not at all.
    async fn claim_key(&self, writer: &mut dyn Writer) -> Result<()> {
        match &self.planned.key {
            None => Ok(()),
            Some(key) if writer.rolls_back() => key.insert(self.database.dialect(), writer).await,
            Some(_) => Err(super::keys::needs_transaction()),
        }
    }

    async fn run(
        &mut self,
        writer: &mut dyn Writer,
        operations: &[Operation<'_>],
        finish: &mut impl Finish,
    ) -> Result<Status> {
        let (steps, impact) = (self.planned.steps().len(), &self.bounds.record.impact);
        // By the time that the last step showed a misfit, the first could not be taken back.
        let range = self.planned.must_change.filter(|_| steps > 1 && !impact.atomic && self.seen.is_empty());
        if range.zip(impact.affected).is_some_and(|(range, rows)| rows < range.min || rows > range.max) {
            self.seen.push(ChangeSet { affected: impact.affected, ..ChangeSet::default() });
            return Ok(Status::PreconditionFailed);
        }
        for operation in operations {
            let position = self.seen.len();
            let is_misfit =
                self.step(writer, operation, finish).await.map_err(|error| error.in_step(position, steps))?;
            if is_misfit && !self.standing.is_empty() {
                let message = "the tool would not change the number of rows that it must";
                return Err(Error::new(ErrorCode::Exceeded, message).in_step(position, steps));
            }
            if is_misfit {
                return Ok(Status::PreconditionFailed);
            }
        }
        Ok(Status::Applied)
    }

    /// Says whether it shows that a domain tool changes another number of rows than it must.
    async fn step(
        &mut self,
        writer: &mut dyn Writer,
        operation: &Operation<'_>,
        finish: &mut impl Finish,
    ) -> Result<bool> {
        let previewed = self.bounds.record.previewed.get(self.seen.len());
        let operation = &Operation {
            pins: self.bounds.pins.as_ref(),
            counts: !previewed.is_some_and(|previewed| previewed.skips_count),
            most: self.bounds.most(&self.seen).into_iter().chain(self.planned.must_change.map(|rows| rows.max)).min(),
            ..*operation
        };
        let mut predicted = writer.predict(operation).await?;
        // The server is the judge of a statement, but only we know what an undo must find.
        if let (Work::Undo(_), Some(conflict)) = (operation.work, predicted.refusal.take()) {
            return Err(conflict);
        }
        let is_lasting = predicted.is_irreversible || !writer.rolls_back();
        self.seen.push(predicted.clone());
        if predicted.gap.is_none() && self.is_misfit() {
            return Ok(true);
        }
        if is_lasting && self.bounds.record.impact.atomic {
            return Err(Error::stale("it can no longer be rolled back".into()));
        }
        self.bounds.hold(&self.seen)?;
        if is_lasting && self.planned.key.is_some() {
            return Err(super::keys::needs_transaction());
        }
        // A sequence does not roll back, so a write of no rows, such as `nextval`, is on record before it runs too.
        if is_lasting || self.planned.steps().get(self.seen.len() - 1).is_some_and(|step| step.has_other_effects()) {
            finish.announce().await?;
        }
        self.has_lasting_effects |= is_lasting;

        let is_only = self.planned.steps().len() == 1 && !is_lasting && !self.is_rehearsal;
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // Dropping the receiver tells the writer that nothing is filed early.
        let (receiver, set) = (is_only.then_some(receiver), self.seen.last());
        let filing = async {
            if let (Some(receiver), Some(set)) = (receiver, set)
                && let Ok(undo) = receiver.await
            {
                finish.expect(set, undo).await;
            }
        };
        let mut applied = futures_util::future::join(writer.apply(operation, predicted, sender), filing).await.0?;
        if let Work::Run(verdict, _) = operation.work {
            self.database.conceal(&mut applied.rows, verdict.plan())?;
        }
        self.rows.followed_by(applied.rows);
        self.undo.extend(applied.undo);
        let is_unlike = !applied.unlike.is_empty() && !self.bounds.record.accepts_unlike;
        if is_unlike {
            for unlike in applied.unlike {
                let changes = &mut applied.changes.changes;
                match changes.iter_mut().find(|change| change.is_like(&unlike)) {
                    Some(measured) => measured.sample = unlike.sample,
                    None => changes.push(unlike),
                }
            }
            applied.changes.notes.push("a trigger or the server leaves some rows unlike the record, as shown".into());
        }
        if let (Some(predicted), true) = (self.seen.pop(), self.is_rehearsal) {
            applied.changes.keep_marks(predicted);
        }
        self.seen.push(applied.changes);
        if is_lasting {
            self.standing.push(self.seen.len());
            return Ok(false);
        }
        if self.is_misfit() {
            return Ok(true);
        }
        self.is_unlike = is_unlike;
        if is_unlike && !self.is_rehearsal {
            return Err(Error::stale("a trigger or the server would leave some rows unlike the record".into()));
        }
        self.bounds.hold(&self.seen)?;
        self.keep_promise().map(|()| false)
    }

    fn is_misfit(&self) -> bool {
        let (rows, is_last) = (self.affected().unwrap_or(0), self.seen.len() == self.planned.steps().len());
        self.planned.must_change.is_some_and(|range| rows > range.max || (is_last && rows < range.min))
    }

    /// A person who was told that a write can be undone is asked again if it turns out otherwise.
    fn keep_promise(&self) -> Result<()> {
        let was_promised = self.bounds.was_seen && self.keeps_undo && self.bounds.record.impact.undoable;
        match self.seen.last().and_then(|set| set.not_undoable.as_ref()) {
            Some(since) if was_promised => Err(Error::stale(format!("it could not be undone, since {since}"))),
            _ => Ok(()),
        }
    }
}

/// It grows with the conflicts, and is random so that two writers do not meet again.
fn pause(conflicts: u32) -> Duration {
    let longest = (Duration::from_millis(2) * 2_u32.saturating_pow(conflicts.min(16))).min(LONGEST_PAUSE);
    longest.mul_f64(f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0)
}
