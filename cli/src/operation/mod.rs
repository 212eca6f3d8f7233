//! Takes one query through the adapters' steps, and puts each approval to the flags or the person.

mod questions;

use std::time::{Duration, Instant};

use sandal_adapters::{
    Answer, Approval, Database, Decision, Error, ErrorCode, Intent, Mode, Preview, Status, Tier, Value, WriteRequest,
    WriteState,
};
use serde_json::Value as Json;

use self::questions::Said;
use crate::args::{Consent, Keeping, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::render::{approval, screen};
use crate::wait::Waiter;
use crate::{person, target};

#[derive(Default)]
pub struct Operation {
    pub query: String,
    pub params: Vec<Value>,
}

impl Operation {
    pub fn of(query: &str) -> Self {
        Self { query: query.to_owned(), params: Vec::new() }
    }

    pub fn params_json(&self) -> Json {
        self.params.iter().map(Value::to_json).collect()
    }
}

/// How an operation ended.
#[derive(Default)]
pub struct Report {
    /// What was run, after any edit. It is empty if that was not one statement.
    pub operation: Operation,
    pub answer: Answer,
    pub edited: bool,
    /// The person has seen it in a panel.
    pub was_shown: bool,
    /// The answer's preview waits in the ledger.
    pub was_parked: bool,
    /// How long its last step took, without any wait for a person.
    pub took: Duration,
}

impl Report {
    pub fn of(answer: impl Into<Answer>) -> Self {
        Self { answer: answer.into(), ..Self::default() }
    }

    pub fn exit(&self) -> Exit {
        match &self.answer.error {
            Some(error) => error.code().class().into(),
            None if self.answer.status == Some(Status::PreconditionFailed) => Exit::Blocked,
            None => Exit::Done,
        }
    }

    /// The tier, if it ran.
    pub fn ran(&self) -> Option<Tier> {
        let Answer { verdict, preview, error, .. } = &self.answer;
        verdict.as_ref().filter(|_| error.is_none() && preview.is_none()).map(|verdict| verdict.tier)
    }
}

impl Consent {
    fn is_given(&self) -> bool {
        self.yes || self.confirm.is_some()
    }

    /// What the flags approve.
    pub fn approval(&self) -> Approval {
        let approval = match &self.confirm {
            Some(phrase) => Approval::by(target::user()).phrase(phrase),
            None if self.yes => Approval::by(target::user()),
            None => Approval::none(),
        };
        self.bounded(if self.accept_uncounted { approval.accept_uncounted() } else { approval })
    }

    fn bounded(&self, approval: Approval) -> Approval {
        self.max_affected.into_iter().fold(approval, Approval::max_affected)
    }

    /// What is done with a write that this run previews, when nobody is asked.
    pub fn intent(&self) -> Intent {
        if self.dry_run {
            Intent::DryRun
        } else if self.propose {
            Intent::Propose
        } else {
            Intent::Execute(self.approval().unseen())
        }
    }
}

impl Keeping {
    pub fn applied_to(&self, request: WriteRequest, consent: &Consent) -> WriteRequest {
        WriteRequest { rehearse: consent.rehearse, no_undo: self.no_undo, reason: self.reason.clone(), ..request }
    }
}

/// Where a preview comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A statement of this run, which the person may edit.
    Typed,
    /// Anything else that this run previewed.
    ThisRun,
    /// The ledger. Someone may have seen its values, and it waits on if this person does not approve it.
    Parked,
}

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub database: &'a Database,
    pub waiter: &'a Waiter,
    pub consent: &'a Consent,
    pub keeping: &'a Keeping,
    pub may_ask: bool,
    pub confirm_reads: bool,
}

impl<'a> Runner<'a> {
    /// It asks on a terminal, unless the answer is to be JSON.
    pub fn new(database: &'a Database, waiter: &'a Waiter, consent: &'a Consent, shared: &Shared) -> Self {
        static KEEP_ALL: Keeping = Keeping { no_undo: false, reason: None };
        let may_ask = person::is_present() && !shared.wants_json();
        Self { database, waiter, consent, keeping: &KEEP_ALL, may_ask, confirm_reads: false }
    }

    /// A refusal or a database's failure is part of the report. Only a signal or a bad edit is an error.
    pub fn run(&self, operation: Operation) -> Result<Report> {
        let mut report = Report { operation, ..Report::default() };
        while let Some(query) = self.attempt(&mut report)? {
            let params = questions::edit_params(&report.operation)?;
            report = Report { operation: Operation { query, params }, edited: true, ..Report::default() };
        }
        Ok(report)
    }

    /// Runs several statements as one write.
    pub fn run_steps(&self, request: WriteRequest) -> Result<Report> {
        let mut report = Report::default();
        self.submit(request, &mut report, Origin::ThisRun)?;
        Ok(report)
    }

    /// Runs a write that is already previewed, as a domain tool's, an undo or a parked one is.
    pub fn settle(&self, preview: sandal_adapters::Result<Preview>, origin: Origin) -> Result<Report> {
        let preview = match preview {
            Ok(preview) if self.consent.rehearse => self.waiter.on("Rehearsing", self.database.rehearse(&preview))?,
            preview => preview,
        };
        let preview = match preview {
            Ok(preview) => preview,
            Err(error) => return Ok(Report::of(error)),
        };
        if self.consent.dry_run {
            return Ok(Report::of(preview));
        }
        if self.consent.propose {
            let parked = self.waiter.on("Parking", self.database.park(&preview))?;
            let mut report = Report::of(preview);
            report.was_parked = parked.is_ok();
            report.answer.error =
                parked.err().or_else(|| Some(Error::new(ErrorCode::NeedsApproval, "it waits for approval")));
            return Ok(report);
        }
        let mut report = Report::default();
        self.write(preview, &mut report, origin)?;
        Ok(report)
    }

    fn asks(&self) -> bool {
        self.may_ask && !self.consent.dry_run && !self.consent.propose && !self.consent.is_given()
    }

    /// Fills in the report, or returns the query as the person edited it, to be judged from the start.
    fn attempt(&self, report: &mut Report) -> Result<Option<String>> {
        let Operation { query, params } = &report.operation;
        if self.asks()
            && self.confirm_reads
            && let Ok(verdict) = self.waiter.on("Checking", self.database.check(query))?
            && (verdict.decision, verdict.tier) == (Decision::Allow, Tier::Read)
        {
            screen::aside(approval::read(&report.operation, &verdict));
            report.was_shown = true;
            match questions::about_read(query) {
                Said::Yes(_) => {}
                Said::Edit(edited) => return Ok(Some(edited)),
                Said::No | Said::Rehearse => {
                    report.answer = Error::new(ErrorCode::Declined, "not approved").into();
                    return Ok(None);
                }
            }
        }
        self.submit(WriteRequest::new(query, params), report, Origin::Typed)
    }

    fn submit(&self, request: WriteRequest, report: &mut Report, origin: Origin) -> Result<Option<String>> {
        let request = self.keeping.applied_to(request, self.consent);
        let intent = if self.asks() { Intent::DryRun } else { self.consent.intent() };
        self.finish("Running", matches!(intent, Intent::Execute(_)), self.database.run_write(request, intent), report)?;
        if self.asks()
            && report.answer.error.is_none()
            && let Some(preview) = report.answer.preview.take()
        {
            return self.write(*preview, report, origin);
        }
        Ok(None)
    }

    /// Asks, and writes. A write that went stale or past its approval is offered again, as it was measured.
    fn write(&self, mut preview: Preview, report: &mut Report, origin: Origin) -> Result<Option<String>> {
        let (mut approval, mut must_ask) = (self.consent.approval(), origin == Origin::Parked);
        if origin != Origin::Parked {
            approval = approval.unseen();
        }
        loop {
            if self.asks() && (must_ask || preview.needs_approval()) {
                screen::aside(approval::write(&preview, self.consent.max_affected));
                report.was_shown = true;
                person::discard_typeahead();
                match questions::about_write(&preview, origin == Origin::Typed) {
                    // The panel has said so if there is no count.
                    Said::Yes(typed) => {
                        approval = self.consent.bounded(Approval::by(target::user()).phrase(typed).accept_uncounted());
                    }
                    Said::Edit(edited) => return Ok(Some(edited)),
                    Said::Rehearse => {
                        match self.waiter.on("Rehearsing", self.database.rehearse(&preview))? {
                            Ok(rehearsed) => preview = rehearsed,
                            Err(error) => Failure::from(error).report(),
                        }
                        continue;
                    }
                    Said::No if origin == Origin::Parked => {
                        screen::aside("It still waits. `sandal-db decline` declines it.");
                        report.answer = Error::new(ErrorCode::Declined, "not approved").into();
                        return Ok(None);
                    }
                    Said::No => {
                        report.answer = self.database.decline(preview, "the person declined").into();
                        return Ok(None);
                    }
                }
            }
            self.finish("Writing", true, self.database.answer(preview, approval.clone()), report)?;
            // Under `--max-affected` the same write would only be rolled back again.
            let asks_again = self.asks() && self.consent.max_affected.is_none();
            let Some(error) = &report.answer.error else { return Ok(None) };
            let Some(measured) = error.preview().filter(|_| asks_again) else { return Ok(None) };
            screen::aside(screen::paint(screen::YELLOW, screen::one_line(error.message())));
            (preview, must_ask) = (measured.clone(), true);
        }
    }

    /// Waits for the work, and puts its answer and its time in the report.
    fn finish(
        &self,
        label: &str,
        may_commit: bool,
        work: impl Future<Output = Answer>,
        report: &mut Report,
    ) -> Result<()> {
        let (start, may_commit) = (Instant::now(), may_commit && self.database.policy().mode == Mode::ReadWrite);
        report.answer = self.waiter.on(label, work).map_err(|stopped| match may_commit {
            true => stopped.hint("a write may have finished first: `sandal-db writes URL` gives its state"),
            false => stopped,
        })?;
        report.took = start.elapsed();
        screen::note_commit(&report.answer);
        // Parking may have failed, so the ledger is asked.
        if let Answer { preview: Some(preview), error: Some(error), .. } = &report.answer
            && (self.consent.propose || error.preview().is_some())
        {
            let entry = self.waiter.quietly(self.database.ledger().get(preview.id()))?;
            report.was_parked = entry.is_ok_and(|entry| entry.is_some_and(|entry| entry.state == WriteState::Pending));
        }
        Ok(())
    }
}
