//! Takes one query through the adapters' steps, and puts each approval to the flags or the person.

use std::time::{Duration, Instant};

use sandal_adapters::{
    Answer, Approval, Database, Decision, Error, ErrorCode, Intent, Mode, Preview, Status, Step, Tier, Value,
};
use serde_json::Value as Json;

use crate::args::Consent;
use crate::failure::{Exit, Failure, Result};
use crate::render::{approval, screen};
use crate::wait::Waiter;
use crate::{params, person, shell, target};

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
    /// What was run, after any edit.
    pub operation: Operation,
    pub answer: Answer,
    pub edited: bool,
    /// The person has seen it in a panel.
    pub was_shown: bool,
    /// How long its last step took, without any wait for a person.
    pub took: Duration,
}

impl Report {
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

    /// What the flags approve. A phrase stands for a whole table or object, so it needs no count.
    pub fn approval(&self) -> Approval {
        let approval = match &self.confirm {
            Some(phrase) => Approval::by(target::user()).phrase(phrase).accept_uncounted(),
            None if self.yes => Approval::by(target::user()),
            None => Approval::none(),
        };
        self.bounded(if self.accept_uncounted { approval.accept_uncounted() } else { approval })
    }

    fn bounded(&self, approval: Approval) -> Approval {
        self.max_affected.into_iter().fold(approval, Approval::max_affected)
    }

    /// What `query` does with a write when nobody is asked.
    pub fn intent(&self, dry_run: bool) -> Intent {
        if dry_run { Intent::DryRun } else { Intent::Execute(self.approval()) }
    }
}

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub database: &'a Database,
    pub waiter: &'a Waiter,
    pub consent: &'a Consent,
    pub may_ask: bool,
    pub confirm_reads: bool,
    pub dry_run: bool,
}

enum Said {
    Yes(String),
    No,
    Edit(String),
}

impl Runner<'_> {
    /// A refusal or a database's failure is part of the report. Only Ctrl-C or a bad edit is an error.
    pub fn run(&self, operation: Operation) -> Result<Report> {
        let mut report = Report { operation, ..Report::default() };
        if !self.asks() {
            let Operation { query, params } = &report.operation;
            let run = self.database.run(query, params, self.consent.intent(self.dry_run));
            (report.answer, report.took) = self.finish("Running", run)?;
            return Ok(report);
        }
        while let Some(query) = self.ask_and_run(&mut report)? {
            let params = edit_params(&report.operation)?;
            report = Report { operation: Operation { query, params }, edited: true, ..Report::default() };
        }
        Ok(report)
    }

    /// Runs a write that is already previewed and cannot be edited, as a domain tool's is.
    pub fn settle(&self, preview: Preview) -> Result<Report> {
        let operation = Operation { query: preview.query().to_owned(), params: preview.params().to_vec() };
        let mut report = Report { operation, ..Report::default() };
        self.write(preview, &mut report, false)?;
        Ok(report)
    }

    fn asks(&self) -> bool {
        self.may_ask && !self.dry_run && !self.consent.is_given()
    }

    /// Fills in the report, or returns the query as the person edited it, to be judged from the start.
    fn ask_and_run(&self, report: &mut Report) -> Result<Option<String>> {
        let Operation { query, params } = &report.operation;
        if self.confirm_reads
            && let Ok(verdict) = self.waiter.on("Checking", self.database.check(query))?
            && (verdict.decision, verdict.tier) == (Decision::Allow, Tier::Read)
        {
            screen::aside(approval::read(&report.operation, &verdict));
            report.was_shown = true;
            match ask("Execute read query?", true, Some(query)) {
                Said::Yes(_) => {}
                Said::Edit(edited) => return Ok(Some(edited)),
                Said::No => {
                    report.answer = Error::new(ErrorCode::Declined, "not approved").into();
                    return Ok(None);
                }
            }
        }
        let start = Instant::now();
        let step = self.waiter.on("Running", self.database.submit(query, params))?;
        report.took = start.elapsed();
        report.answer = match step {
            Ok(Step::Write(preview)) => return self.write(preview, report, true),
            Ok(Step::Read(result)) => result.into(),
            Err(error) => error.into(),
        };
        Ok(None)
    }

    fn write(&self, preview: Preview, report: &mut Report, editable: bool) -> Result<Option<String>> {
        let mut approval = self.consent.approval();
        if self.asks() && preview.needs_approval() {
            screen::aside(approval::write(&preview, self.consent.max_affected));
            report.was_shown = true;
            person::discard_typeahead();
            match ask_about(&preview, editable.then_some(preview.query())) {
                // The panel has said so if there is no count.
                Said::Yes(typed) => {
                    approval = self.consent.bounded(Approval::by(target::user()).phrase(typed).accept_uncounted());
                }
                Said::Edit(edited) => return Ok(Some(edited)),
                Said::No => {
                    report.answer = self.database.decline(preview, "the person declined").into();
                    return Ok(None);
                }
            }
        }
        (report.answer, report.took) = self.finish("Writing", self.database.answer(preview, approval))?;
        Ok(None)
    }

    /// Waits for work that may commit, and times it.
    pub fn finish(&self, label: &str, work: impl Future<Output = Answer>) -> Result<(Answer, Duration)> {
        let start = Instant::now();
        let answer = self.waiter.on(label, work).map_err(|stopped| match self.database.policy().mode {
            Mode::ReadWrite if !self.dry_run => stopped.hint("a write may have finished first: check the data"),
            _ => stopped,
        })?;
        screen::note_commit(&answer);
        Ok((answer, start.elapsed()))
    }
}

/// An edit that changes the placeholders needs other values too.
fn edit_params(operation: &Operation) -> Result<Vec<Value>> {
    if operation.params.is_empty() {
        return Ok(Vec::new());
    }
    let before = operation.params_json().to_string();
    let after = person::amend("Parameters:", &screen::one_line(&before)).ok_or_else(Failure::interrupted)?;
    if after == screen::one_line(&before) {
        return Ok(operation.params.clone());
    }
    params::parse_list(if after.trim().is_empty() { "[]" } else { &after })
}

fn ask_about(preview: &Preview, editable: Option<&str>) -> Said {
    let tier = preview.verdict().tier;
    match (preview.phrase(), tier) {
        (Some(phrase), _) => {
            let or_edit = editable.map_or("", |_| " (e to edit)");
            read_answer(&format!("Type \"{phrase}\" to confirm{or_edit}:"), |answer| answer == phrase, editable)
        }
        (None, Tier::Read) => ask("Execute read query?", true, editable),
        (None, Tier::Structural) => ask("Apply this structural change?", !preview.uncounted, editable),
        (None, Tier::Write) => ask("Proceed with this write?", false, editable),
        (None, _) => ask("Proceed with dangerous operation?", false, editable),
    }
}

fn ask(question: &str, default: bool, editable: Option<&str>) -> Said {
    let question = format!("{question} ({}){}", person::choices(default), editable.map_or("", |_| " or e to edit:"));
    read_answer(&question, |answer| person::is_yes(answer, default), editable)
}

/// Whatever is not a clear yes runs nothing.
fn read_answer(question: &str, is_yes: impl Fn(&str) -> bool, editable: Option<&str>) -> Said {
    match (person::line(question), editable) {
        (Some(answer), _) if is_yes(&answer) => Said::Yes(answer),
        (Some(answer), Some(query)) if ["e", "edit"].contains(&answer.to_lowercase().as_str()) => {
            shell::edit(query).map_or(Said::No, Said::Edit)
        }
        _ => Said::No,
    }
}
