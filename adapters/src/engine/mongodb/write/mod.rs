//! Writes on MongoDB. Each statement's documents are read first, and it then runs on those alone, by `_id`.

mod apply;
mod collections;
mod drafts;
mod foresee;
mod predict;
mod raw;
mod samples;
mod session;
mod statements;
mod target;
mod touched;
mod undo;

use std::sync::Arc;

use async_trait::async_trait;
use bson::Document;
use sandal_core::{Tier, Verdict};

use self::apply::Run;
use self::collections::Collections;
use self::predict::Prediction;
use self::session::{Next, Session};
use self::target::{Earlier, Target};
use self::touched::{Selecting, Touched, Written};
use self::undo::Restoration;
use super::reply::{add_document, add_reply};
use super::{Mongodb, commands_of, name_of, server};
use crate::change::{ChangeSet, Lens};
use crate::engine::{Applied, Job, Mode, Operation, Statement, UndoSender, Work, Writer, within};
use crate::rows::RowsBuilder;
use crate::{Error, Result};

/// WriteConflict, NoSuchTransaction, LockTimeout and SnapshotUnavailable.
const CONFLICTS: [&str; 4] = ["112", "251", "24", "246"];

pub(super) struct MongodbWriter<'a> {
    session: Session,
    lens: &'a Lens,
    is_preview: bool,
    /// Its changes to documents can share a transaction.
    is_atomic: bool,
    /// What the last prediction has found, for the operation's run.
    foreseen: Foreseen,
    collections: Collections,
    /// How many operations have been applied, and how many there are.
    applied: usize,
    operations: usize,
    earlier: Arc<Earlier>,
}

#[derive(Default)]
enum Foreseen {
    #[default]
    Nothing,
    Statements(Box<Prediction>),
    Undo(Box<Restoration>),
}

impl<'a> MongodbWriter<'a> {
    pub async fn open(engine: &Mongodb, job: Job<'a>) -> Result<Self> {
        let (mut collections, mut has_ddl, mut is_atomic) =
            (Vec::new(), false, server::has_transactions(engine).await?);
        for operation in job.operations {
            match operation.work {
                Work::Undo(bytes) => collections.push(undo::collection_of(bytes)?),
                Work::Run(verdict, _) => {
                    let writes = &verdict.plan().writes;
                    collections.extend(writes.first().map(|write| write.table.name.clone()));
                    has_ddl |= verdict.plan().is_ddl;
                    // `$merge` cannot run in a transaction.
                    is_atomic &= writes.iter().all(|write| write.rows != sandal_core::Rows::Unknown);
                }
            }
        }
        let limit = if matches!(job.mode, Mode::Ddl | Mode::Alone) {
            engine.settings.ddl_timeout
        } else {
            engine.settings.timeout
        };
        let mut session = Session::open(engine, limit).await?;
        let collections = if collections.is_empty() {
            Collections::default()
        } else {
            let listed = within(limit, Collections::list(&mut session, &collections)).await;
            session.settle(listed)?
        };
        is_atomic &= collections.are_plain();
        if is_atomic && !has_ddl {
            session.begin().await?;
        }
        let is_preview = job.mode == Mode::Preview;
        let (lens, operations, (foreseen, applied, earlier)) = (job.lens, job.operations.len(), Default::default());
        Ok(Self { session, lens, is_preview, is_atomic, foreseen, collections, applied, operations, earlier })
    }

    fn target(&self, collection: &str) -> Target<'a> {
        Target::new(collection, self.lens, self.earlier.clone())
    }

    fn has_later_steps(&self) -> bool {
        self.applied + 1 < self.operations
    }

    fn selecting<'o>(&self, operation: &Operation<'o>, target: &Target<'_>, foresees: bool) -> Selecting<'o> {
        Selecting {
            pins: operation.pins.filter(|pins| pins.narrows(&target.name)),
            foresees,
            drafted: None,
            keeps_documents: (operation.keeps_undo && self.session.in_transaction || self.has_later_steps())
                && !self.is_preview,
            is_preview: self.is_preview,
            room: match self.collections.is_time_series(target.collection()) {
                true => 0,
                false => self.lens.guard.policy().limits.pinned_rows.try_into().unwrap_or(usize::MAX),
            },
        }
    }

    async fn foresee(&mut self, operation: &Operation<'_>) -> Result<ChangeSet> {
        self.foreseen = Foreseen::Nothing;
        let (verdict, commands) = match operation.work {
            Work::Run(verdict, statement) => (verdict, commands_of(statement)?.0),
            Work::Undo(bytes) => {
                let target = self.target(&undo::collection_of(bytes)?);
                let mut restoration = undo::predict(&mut self.session, &target, bytes).await?;
                let set = ChangeSet { refusal: restoration.conflict.take(), ..restoration.touched.change_set(&target) };
                self.foreseen = Foreseen::Undo(restoration.into());
                return Ok(ChangeSet { is_irreversible: !self.is_atomic, ..set });
            }
        };
        let plan = verdict.plan();
        let mut set = match (plan.writes.first(), statements::of(plan, commands)?) {
            (None, _) if plan.lost.is_empty() && !plan.is_ddl => ChangeSet::default(),
            (written, statements) if !operation.counts => {
                let mut set = ChangeSet::default();
                if written.is_some() || !plan.lost.is_empty() {
                    set.add_gap("its documents were not counted", written.is_some() && statements.is_some());
                }
                set
            }
            (Some(write), Some(statements)) => {
                let target = self.target(&write.table.name);
                let how = self.selecting(operation, &target, true);
                let samples = self.is_preview || self.applied > 0;
                let mut prediction =
                    predict::of_statements(&mut self.session, &target, &statements, how, samples).await?;
                let (mut set, name) = (std::mem::take(&mut prediction.set), target.collection());
                if self.is_preview {
                    self.collections.check(&mut self.session, name, &statements, &mut set).await?;
                }
                if self.collections.is_time_series(name) && prediction.selected.iter().any(|it| it.unlisted > 0) {
                    set.add_gap("a time-series collection has no key that could hold it to these documents", false);
                }
                self.foreseen = Foreseen::Statements(prediction.into());
                set
            }
            _ => predict::of_command(&mut self.session, self.lens, verdict, commands).await?,
        };
        set.is_irreversible = !plan.writes.is_empty() && !self.is_atomic;
        Ok(set)
    }

    async fn carry_out(&mut self, operation: &Operation<'_>, predicted: ChangeSet) -> Result<Applied> {
        let (rows, foreseen) = (RowsBuilder::new(operation.caps), std::mem::take(&mut self.foreseen));
        let (verdict, statement) = match (operation.work, foreseen) {
            (Work::Undo(bytes), Foreseen::Undo(restoration)) => {
                let target = &self.target(&undo::collection_of(bytes)?);
                undo::apply(&mut self.session, target.collection(), &restoration).await?;
                let (affected, touched) = (restoration.touched.total(), restoration.touched);
                let run = Run { session: &mut self.session, target, operation, touched, rows, affected };
                return run.finish(&predicted, operation.keeps_undo).await;
            }
            (Work::Undo(_), _) => return Err(Error::argument("an undo must be predicted before it runs")),
            (Work::Run(verdict, statement), foreseen) => {
                self.foreseen = foreseen;
                (verdict, statement)
            }
        };
        let (plan, (commands, on_admin)) = (verdict.plan(), commands_of(statement)?);
        let (Some(write), Some(statements)) = (plan.writes.first(), statements::of(plan, commands)?) else {
            let rows = self.run_commands(verdict, commands, on_admin, rows).await?;
            return Ok(Applied { changes: predicted, rows, undo: None, unlike: Vec::new() });
        };
        let (mut touched, mut selected) = (Touched::default(), None);
        if let (Foreseen::Statements(mut only), [statements::Statement::Change(_)]) =
            (std::mem::take(&mut self.foreseen), &*statements)
        {
            only.touched.forget_unlisted();
            (touched, selected) = (only.touched, only.selected.pop());
        }
        let (target, has_later_steps) = (self.target(&write.table.name), self.has_later_steps());
        let how = self.selecting(operation, &target, false);
        let mut run = Run { session: &mut self.session, target: &target, operation, touched, rows, affected: 0 };
        run.statements(&statements, selected, how).await?;
        let written = if has_later_steps { run.touched.written(&target) } else { Vec::new() };
        let mut applied = run.finish(&predicted, operation.keeps_undo).await?;
        drop(target);
        self.remember(written, &mut applied.changes);
        Ok(applied)
    }

    /// Keeps what a step has written, so that later ones can tell its work from another writer's.
    fn remember(&mut self, written: Vec<Written>, set: &mut ChangeSet) {
        for change in &mut set.changes {
            let keys: Vec<_> = written.iter().filter(|it| it.action == change.action).map(|it| it.key).collect();
            change.written = (keys.len() as u64 == change.rows).then_some(keys);
        }
        let earlier = Arc::make_mut(&mut self.earlier);
        written.into_iter().for_each(|Written { key, before, .. }| _ = earlier.entry(key).or_insert(before));
    }

    /// Runs commands as they are: a read, DDL, or a pipeline that writes.
    async fn run_commands(
        &mut self,
        verdict: &Verdict,
        commands: &[Document],
        on_admin: bool,
        mut rows: RowsBuilder,
    ) -> Result<crate::Rows> {
        for command in commands {
            if verdict.tier != Tier::Read && (name_of(command) != "aggregate" || super::writes(command)) {
                let reply = self.session.send(command.clone(), None, on_admin).await?;
                if reply.get_document("cursor").is_err() {
                    add_reply(&reply, &mut rows)?;
                }
            } else if self.session.in_transaction && matches!(name_of(command), "find" | "aggregate") {
                let each = |document: &_| Ok(if add_document(document, &mut rows)? { Next::More } else { Next::Stop });
                self.session.scan(command, each).await?;
            } else {
                let limit = self.session.limit;
                self.session.turn()?.fetch(command, on_admin, limit, usize::MAX, &mut rows).await?;
            }
        }
        Ok(rows.finish())
    }
}

#[async_trait]
impl Writer for MongodbWriter<'_> {
    async fn predict(&mut self, operation: &Operation<'_>) -> Result<ChangeSet> {
        let predicted = within(self.session.limit, self.foresee(operation)).await;
        self.session.settle(predicted)
    }

    async fn apply(&mut self, operation: &Operation<'_>, predicted: ChangeSet, _: UndoSender) -> Result<Applied> {
        let applied = within(self.session.limit, self.carry_out(operation, predicted)).await;
        self.applied += 1;
        self.session.settle(applied)
    }

    async fn run(&mut self, statement: Statement<'_>) -> Result<()> {
        let (commands, on_admin) = commands_of(statement)?;
        for command in commands {
            let sent = within(self.session.limit, self.session.send(command.clone(), None, on_admin)).await;
            self.session.settle(sent)?;
        }
        Ok(())
    }

    fn is_conflict(&self, error: &Error) -> bool {
        self.session.in_transaction && error.sqlstate().is_some_and(|code| CONFLICTS.contains(&code))
    }

    fn rolls_back(&self) -> bool {
        self.session.in_transaction
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        self.session.commit().await
    }

    async fn rollback(self: Box<Self>) {
        self.session.rollback().await;
    }
}
