//! Predicts one statement: by listing its rows if it can, by counting them if not, and else not at all.

use sandal_core::catalog::{Event, Table, TableKind};
use sandal_core::{Action, Dialect, Plan, Rows, Verdict, Write};

use super::SqlWriter;
use super::reader::{Listed, Stop};
use super::trace::Trace;
use crate::change::{Cause, ChangeAction};
use crate::engine::{Operation, Work};
use crate::{Error, ErrorCode, Result, Value};

/// MySQL's storage engines that can roll back.
const TRANSACTIONAL: [&str; 5] = ["innodb", "ndbcluster", "rocksdb", "tokudb", "xtradb"];

/// What a prediction knows of the statement.
#[derive(Clone, Copy)]
pub(super) struct Subject<'s> {
    pub operation: &'s Operation<'s>,
    pub verdict: &'s Verdict,
    pub plan: &'s Plan,
    pub params: &'s [Value],
}

impl<'a> SqlWriter<'a> {
    pub(super) async fn predict_statement(
        &mut self,
        operation: &Operation<'_>,
        verdict: &Verdict,
        params: &[Value],
    ) -> Result<()> {
        let subject = Subject { operation, verdict, plan: verdict.plan(), params };
        if subject.plan.writes.is_empty() && subject.plan.lost.is_empty() {
            return Ok(());
        }
        if !operation.counts {
            return self.go_uncounted(subject, "they were not counted");
        }
        let (plan, shielded) = match operation.follows_ddl {
            true => (std::borrow::Cow::Borrowed(subject.plan), Default::default()),
            false => self.under_policies(subject).await?,
        };
        self.list_or_count(Subject { plan: &plan, ..subject }).await?;
        self.note_shielded(shielded);
        Ok(())
    }

    async fn list_or_count(&mut self, subject: Subject<'_>) -> Result<()> {
        let operation = subject.operation;
        let measures_noise = self.dialect == Dialect::Mysql && !self.is_preview() && subject.plan.has_subquery;
        let mut is_narrow = !operation.keeps_undo && !self.is_preview() && self.changes_left <= 1;
        let why_unlisted = loop {
            if operation.follows_ddl {
                break "an earlier step changes the schema".to_owned();
            }
            self.trace = Trace { is_narrow, ..Trace::default() };
            if measures_noise {
                self.session.watch(true).await?;
            }
            let listed = self.list_statement(subject).await;
            if measures_noise {
                self.noise = self.session.activity(false).await?.unnamed.unwrap_or(self.noise);
            }
            match listed {
                Ok(()) => return Ok(()),
                Err(Stop::TooLarge) if !is_narrow => is_narrow = true,
                Err(Stop::TooLarge) => break "its rows are too large to keep".to_owned(),
                Err(Stop::TooMany) => break format!("it changes more than {} rows", self.max_listed()),
                Err(Stop::Failed(error)) if fails_the_write(&error) => return Err(error),
                Err(Stop::Failed(error)) => break format!("its rows cannot be read: {error}"),
            }
        };
        self.trace = Trace::default();
        self.trace.set.cannot_undo(why_unlisted);
        match self.count_statement(subject).await {
            Err(error) if !fails_the_write(&error) => self.go_uncounted(subject, error.message()),
            counted => counted,
        }
    }

    async fn list_statement(&mut self, subject: Subject<'_>) -> Listed<()> {
        self.trace.set.affected = Some(0);
        for (position, write) in subject.plan.writes.iter().enumerate() {
            match (self.target(write), &write.rows) {
                (Some(target), Rows::Selected(selection)) if selection.repeatable && target.can_be_listed() => {
                    self.list_selected(subject, position, write, &target, selection).await?;
                }
                (Some(target), Rows::Inserted(insertion)) if target.can_be_listed() => {
                    self.list_inserted(subject, write, &target, insertion).await?;
                }
                _ => self.count_write(subject, write).await?,
            }
        }
        self.follow_keys().await?;
        self.count_losses(subject).await?;
        if self.is_preview() {
            self.check_certain_failures(subject).await?;
            self.check_old_rows(subject.operation).await?;
            self.check_share(subject).await?;
        }
        Ok(())
    }

    async fn count_statement(&mut self, subject: Subject<'_>) -> Result<()> {
        self.trace.set.affected = Some(0);
        for write in &subject.plan.writes {
            self.count_write(subject, write).await?;
        }
        self.count_losses(subject).await?;
        if self.is_preview() { self.check_share(subject).await } else { Ok(()) }
    }

    /// Gives up on reads, and leaves the count to the write itself.
    fn go_uncounted(&mut self, subject: Subject<'_>, reason: &str) -> Result<()> {
        self.trace = Trace::default();
        for write in &subject.plan.writes {
            self.own_is_unknown(subject, write, reason)?;
        }
        if !subject.plan.lost.is_empty() {
            self.trace.set.add_gap(reason, false);
        }
        Ok(())
    }

    /// Takes note of the triggers that fire, and of all that the engine would do unmeasured or for good.
    pub(super) async fn note_hazards(&mut self, operation: &Operation<'_>) -> Result<()> {
        let plan = match operation.work {
            Work::Run(verdict, _) => Some(verdict.plan()),
            Work::Undo(_) => None,
        };
        let (abilities, mut triggering) = (self.session.abilities(), Vec::new());
        self.trace.set.may_trigger = plan.is_some_and(|plan| plan.calls_unknown);
        for (table, event) in self.events(plan) {
            let (set, label) = (&mut self.trace.set, self.lens.label(&table.name));
            let is_open = self.lens.guard.allows_table(&table.name);
            for member in self.survey.kin(table) {
                for trigger in member.triggers.iter().filter(|trigger| trigger.event == event) {
                    let fired = format!("{} on {label}", if is_open { &trigger.name } else { "a trigger" });
                    set.triggers.extend((!set.triggers.contains(&fired)).then_some(fired));
                }
                // A row that moves between partitions is deleted and inserted.
                let may_fire = |trigger: &sandal_core::catalog::Trigger| {
                    trigger.event == event || (event == Event::Update && member.is_partition)
                };
                if member.triggers.iter().any(may_fire) || member.has_unlisted_triggers || member.has_rules {
                    set.may_trigger = true;
                    triggering.push(&member.name);
                }
                if member.has_rules && event != Event::Truncate {
                    set.add_gap(format!("a rule on `{label}` rewrites the statement"), abilities.measures_triggers);
                }
                if member.kind == TableKind::Foreign {
                    set.add_gap(format!("`{label}` has rows on another server, which may change others there"), false);
                }
            }
            set.is_irreversible |= self.dialect == Dialect::Mysql && !rolls_back(table);
        }
        if !triggering.is_empty() {
            let is_hidden =
                triggering.iter().filter_map(|name| self.survey.get(name)).any(|table| table.has_unlisted_triggers);
            self.reach = self.session.reach_of_triggers(&triggering, is_hidden).await?;
        }
        let set = &mut self.trace.set;
        if self.reach.is_irreversible {
            set.is_irreversible = true;
            set.add_gap("a trigger may write to a table that cannot roll back", false);
        } else if set.may_trigger && set.is_irreversible {
            set.add_gap("a trigger may change further rows, and the table cannot roll back", false);
        } else if set.may_trigger && !abilities.measures_triggers {
            set.add_gap("the server keeps no statistics of what triggers change, since `track_counts` is off", false);
        }
        if let (true, Some(gap)) = (set.is_irreversible, &mut set.gap) {
            gap.can_hold = false;
        }
        Ok(())
    }

    /// Each table to which something may happen, and what.
    fn events(&self, plan: Option<&Plan>) -> Vec<(&'a Table, Event)> {
        let event = |action| match action {
            ChangeAction::Insert => Event::Insert,
            ChangeAction::Update => Event::Update,
            ChangeAction::Delete => Event::Delete,
        };
        let (survey, mut events) = (self.survey, Vec::new());
        for write in plan.into_iter().flat_map(|plan| &plan.writes) {
            let tables = self.target(write).into_iter().flat_map(|target| [target.named, target.table]);
            events.extend(tables.flat_map(|table| actions(write).iter().map(move |action| (table, event(*action)))));
        }
        for touched in &self.trace.tables {
            let actions = [ChangeAction::Insert, ChangeAction::Update, ChangeAction::Delete];
            events.extend(actions.into_iter().filter(|action| touched.has(*action)).map(|a| (touched.table, event(a))));
            events.extend(touched.updates_deleted.then_some((touched.table, Event::Update)));
        }
        for change in self.trace.set.changes.iter().filter(|change| change.rows > 0 || change.is_loss) {
            let Some(table) = change.table.as_ref().and_then(|name| survey.get(name)) else { continue };
            match change.cause {
                Cause::Statement if change.is_loss && plan.is_some_and(|plan| plan.truncates) => {
                    events.extend((self.dialect == Dialect::Postgres).then_some((&**table, Event::Truncate)));
                }
                _ if change.is_loss => {}
                _ => events.push((table, event(change.action))),
            }
        }
        if self.trace.cascades_are_unknown {
            let targets = plan.into_iter().flat_map(|plan| &plan.writes).filter_map(|write| self.target(write));
            let reached: Vec<_> = targets.flat_map(|target| self.cascades_from(target.table)).collect();
            events.extend(reached.into_iter().flat_map(|table| [(table, Event::Update), (table, Event::Delete)]));
        }
        events
    }
}

/// What a write may do to the rows of its table.
pub(super) fn actions(write: &Write) -> &'static [ChangeAction] {
    match write.action {
        Action::Insert => &[ChangeAction::Insert],
        Action::Upsert => &[ChangeAction::Insert, ChangeAction::Update],
        Action::Replace => &[ChangeAction::Insert, ChangeAction::Delete],
        Action::Update => &[ChangeAction::Update],
        Action::Delete => &[ChangeAction::Delete],
    }
}

pub(super) fn rolls_back(table: &Table) -> bool {
    table.storage.as_ref().is_none_or(|engine| TRANSACTIONAL.contains(&engine.to_ascii_lowercase().as_str()))
}

/// Whether a read's failure is the write's too: a bad value, an unknown name, a conflict, or trouble with the server.
/// Any other may be due to the read alone, such as a lack of the privilege to select.
pub(super) fn fails_the_write(error: &Error) -> bool {
    const UNKNOWN_NAMES: [&str; 5] = ["42703", "42P01", "42S02", "42S22", "3F000"];
    let is_shared = |state: &str| {
        ["21", "22", "23", "40"].iter().any(|class| state.starts_with(class)) || UNKNOWN_NAMES.contains(&state)
    };
    error.code() != ErrorCode::Database || error.sqlstate().is_some_and(is_shared)
}
