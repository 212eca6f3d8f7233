//! Judges a write's statements. It is done for the preview, and again before they run.

use std::ops::Range;

use sandal_core::{Action, Count, Dialect, Insertion, NewRows, Piece, RowRange, Rows, Rule, TableName, Tier, Verdict};

use super::keys::Key;
use super::record::{Record, script};
use crate::audit::Entry;
use crate::engine::{Mode, Operation, Work};
use crate::read::{Runnable, no_last_id};
use crate::{Database, Error, ErrorCode, Result, Value};

/// A write, judged.
pub(super) struct Planned {
    /// At least one.
    steps: Vec<PlannedStep>,
    /// The verdict that stands for all of them, before they are counted.
    pub verdict: Verdict,
    /// The rows that a domain tool must change.
    pub must_change: Option<RowRange>,
    pub key: Option<Key>,
    /// For an undo, the tables that the statements of the first write named.
    pub restored: Vec<TableName>,
}

pub(super) struct PlannedStep {
    pub verdict: Verdict,
    pub params: Vec<Value>,
    /// It restores these rows, and has no statement.
    pub undo: Option<Vec<u8>>,
}

impl PlannedStep {
    pub fn new(verdict: Verdict, params: Vec<Value>) -> Self {
        Self { verdict, params, undo: None }
    }

    /// Whether it changes rows in a way that can be counted, unlike most DDL.
    pub fn has_rows(&self) -> bool {
        let plan = self.verdict.plan();
        self.undo.is_some() || !plan.writes.is_empty() || !plan.lost.is_empty()
    }

    /// Whether it says nothing of overwriting rows, although its table may.
    pub fn only_inserts(&self) -> bool {
        let writes = &self.verdict.plan().writes;
        self.undo.is_none()
            && self.verdict.tier == Tier::Write
            && writes.iter().all(|write| write.action == Action::Insert)
    }

    /// Whether it does something that is neither a read, DDL nor a change to rows, such as setting a sequence.
    pub fn has_other_effects(&self) -> bool {
        !self.has_rows() && !self.verdict.plan().is_ddl && self.verdict.tier != Tier::Read
    }

    /// Whether it cannot share a transaction. MySQL and MongoDB commit all DDL on its own.
    pub fn stands_alone(&self, dialect: Dialect) -> bool {
        let plan = self.verdict.plan();
        plan.outside_transaction || (plan.is_ddl && matches!(dialect, Dialect::Mysql | Dialect::Mongodb))
    }
}

impl Planned {
    pub fn new(steps: Vec<PlannedStep>) -> Result<Self> {
        let verdict = strictest(steps.iter().map(|step| step.verdict.clone()));
        let verdict = verdict.ok_or_else(|| Error::argument("a write needs at least one statement"))?;
        Ok(Self { steps, verdict, must_change: None, key: None, restored: Vec::new() })
    }

    pub fn steps(&self) -> &[PlannedStep] {
        &self.steps
    }

    pub fn is_read(&self) -> bool {
        matches!(self.steps(), [only] if only.verdict.tier == Tier::Read)
    }

    pub fn holds_secret(&self) -> bool {
        self.steps.iter().any(|step| step.verdict.plan().holds_secret)
    }

    /// The strictest verdict, with the threshold applied to each step's count.
    pub fn counted(&self, record: &Record) -> Verdict {
        let counted = self.steps.iter().enumerate().map(|(position, step)| {
            let previewed = record.previewed.get(position).filter(|_| step.undo.is_none());
            match previewed.and_then(|previewed| Some((previewed.affected?, previewed))) {
                Some((rows, previewed)) => {
                    let table_rows = previewed.selects_every_row.then_some(rows);
                    step.verdict.clone().counted(Count { rows, cascaded: previewed.cascaded, table_rows })
                }
                None => step.verdict.clone(),
            }
        });
        strictest(counted).unwrap_or_else(|| self.verdict.clone())
    }

    /// The statements without their values and comments.
    pub fn redacted(&self, record: &Record) -> String {
        match self.steps() {
            _ if record.undoes.is_some() => record.query.clone(),
            [only] => only.verdict.redacted().to_owned(),
            steps => script(steps.iter().map(|step| step.verdict.redacted())),
        }
    }

    /// Whether a step names a last id that nothing in its session can have made. PostgreSQL refuses that by itself, where
    /// the others would store 0 or NULL.
    fn lacks_last_id(&self, position: usize, dialect: Dialect) -> bool {
        let Some(step) = self.steps.get(position) else { return false };
        let plan = step.verdict.plan();
        if !plan.names_last_id || plan.is_ddl || dialect == Dialect::Postgres {
            return false;
        }
        let advances = |step: &PlannedStep| step.verdict.findings.iter().any(|it| it.rule == Rule::AdvancesSequence);
        // An update may set the id, as with `SET n = LAST_INSERT_ID(n + 1)`.
        let may_make_id = |step: &PlannedStep| step.has_rows() || advances(step);
        let mut earlier = self.steps.iter().take(position).rev().take_while(|step| !step.stands_alone(dialect));
        !advances(step) && !earlier.any(may_make_id)
    }

    /// The runs of steps that share a transaction, or stand alone.
    pub fn segments(&self, dialect: Dialect) -> Vec<Range<usize>> {
        let runs = self.steps.chunk_by(|a, b| !a.stands_alone(dialect) && !b.stands_alone(dialect));
        runs.scan(0, |start, run| Some(std::mem::replace(start, *start + run.len())..*start)).collect()
    }
}

/// The one with the strictest decision, then a phrase, then the highest tier; and of equals, the first.
fn strictest(verdicts: impl DoubleEndedIterator<Item = Verdict>) -> Option<Verdict> {
    verdicts.rev().max_by_key(|verdict| (verdict.decision, verdict.phrase.is_some(), verdict.tier))
}

/// How steps that share a transaction run.
pub(super) fn mode_of(steps: &[PlannedStep]) -> Mode {
    let plans = || steps.iter().map(|step| step.verdict.plan());
    if plans().any(|plan| plan.outside_transaction) {
        Mode::Alone
    } else if plans().any(|plan| plan.is_ddl) {
        Mode::Ddl
    } else {
        Mode::Rows
    }
}

impl Database {
    /// Judges a stored write anew. One that cannot be judged is audited here, under `operation`.
    pub(super) async fn plan(&self, record: &Record, operation: &'static str) -> Result<Planned> {
        if let Some(id) = &record.undoes {
            let planned = self.plan_undo(id).await;
            return planned.or_else(|error| Entry::new(self, operation, None).finish(Err(error)));
        }
        if let Some(tool) = &record.tool {
            let (planned, steps) = self.bind(tool, record.checked_at()).await?;
            if steps != record.steps {
                let message = "the tool or its context has changed since the preview";
                let error = Error::new(ErrorCode::PreviewMismatch, message);
                return Entry::new(self, operation, Some(&planned.verdict)).finish(Err(error));
            }
            return Ok(planned);
        }
        let mut steps = Vec::new();
        for step in &record.steps {
            let verdict = self.verdict(operation, &step.query, &step.params, record.checked_at()).await?;
            let mut params = step.params.clone();
            if self.dialect() == Dialect::Sqlite {
                keep_stored_digits(&verdict, &mut params);
            }
            steps.push(PlannedStep::new(verdict, params));
        }
        Planned::new(steps)
    }

    /// The last statement is undone first.
    async fn plan_undo(&self, id: &str) -> Result<Planned> {
        let kept = self.ledger().kept_undo(id, self.shared.key.as_ref()).await?.ok_or_else(|| {
            Error::new(ErrorCode::UndoConflict, "the write has been undone already, or its rows are no longer kept")
        })?;
        let mut verdict = self.judge(|guard| Ok(guard.undo_verdict(&kept.tables)), |verdict| verdict).await?;
        verdict.phrase = None;
        for finding in verdict.findings.iter_mut().filter(|finding| finding.rule == Rule::ChangesRows) {
            // An undo is judged as an update, although it may insert or delete.
            if let Some(table) = kept.tables.iter().find(|table| finding.message.contains(&format!("`{table}`"))) {
                finding.message = format!("takes back what an earlier write did to `{}`", table.name);
                finding.hint = "check the rows that its preview shows".into();
            }
        }
        let step = |bytes| PlannedStep { verdict: verdict.clone(), params: Vec::new(), undo: Some(bytes) };
        let planned = Planned::new(kept.steps.into_iter().rev().map(|data| step(data.bytes)).collect())?;
        Ok(Planned { restored: kept.tables, ..planned })
    }

    /// Refuses a write of which any step is blocked, or lacks parameters.
    pub(super) fn admit_steps(&self, planned: &Planned) -> Result<()> {
        for (position, step) in planned.steps.iter().enumerate() {
            let (expected, given) = (step.verdict.plan().parameters.len(), step.params.len());
            let admitted = self.admit(&step.verdict).and_then(|()| {
                if planned.lacks_last_id(position, self.dialect()) {
                    return Err(no_last_id());
                }
                let fits = self.dialect() == Dialect::Mongodb || expected == given || !step.has_rows();
                if fits { Ok(()) } else { Err(Error::parameter_count(expected, given)) }
            });
            admitted.map_err(|error| error.in_step(position, planned.steps.len()).with_verdict(&step.verdict))?;
        }
        Ok(())
    }

    pub(super) fn runnables<'a>(&self, steps: &'a [PlannedStep]) -> Vec<Runnable<'a>> {
        steps.iter().map(|step| self.runnable(&step.verdict, &step.params)).collect()
    }

    /// The steps as an engine takes them, with no pins or bounds yet.
    pub(super) fn operations<'a>(
        &self,
        steps: &'a [PlannedStep],
        runnables: &'a [Runnable<'a>],
        keeps_undo: bool,
    ) -> Vec<Operation<'a>> {
        let first_ddl = steps.iter().position(|step| step.verdict.plan().is_ddl);
        let operation = |(position, (step, runnable)): (usize, (&'a PlannedStep, &'a Runnable<'a>))| Operation {
            work: step.undo.as_deref().map_or(Work::Run(&step.verdict, runnable.statement()), Work::Undo),
            pins: None,
            keeps_undo,
            counts: true,
            follows_ddl: first_ddl.is_some_and(|first| first < position),
            most: None,
            caps: self.caps(&step.verdict),
        };
        steps.iter().zip(runnables).enumerate().map(operation).collect()
    }
}

/// SQLite computes with a decimal as a double. One that is only stored goes as text, so that a text column keeps its
/// digits, and any other converts it.
fn keep_stored_digits(verdict: &Verdict, params: &mut [Value]) {
    for write in &verdict.plan().writes {
        let inserted = match &write.rows {
            Rows::Inserted(Insertion { rows: NewRows::Values(rows), .. }) => rows.as_slice(),
            _ => &[],
        };
        let assigned = write.assignments.iter().map(|assignment| &assignment.value);
        for value in assigned.chain(inserted.iter().flatten()).flatten() {
            if let [Piece::Param(position)] = value.0.as_slice()
                && let Some(param) = params.get_mut(*position)
                && let Value::Decimal(digits) = param
            {
                *param = Value::Text(std::mem::take(digits));
            }
        }
    }
}
