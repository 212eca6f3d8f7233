//! Writes on MongoDB. Each statement's documents are read first, and it then runs on those alone, by `_id`.

mod apply;
mod drafts;
mod foresee;
mod predict;
mod raw;
mod session;
mod statements;
mod target;
mod touched;
mod undo;

use async_trait::async_trait;
use bson::{Document, doc};
use sandal_core::{Tier, Verdict};

use self::apply::Run;
use self::predict::Prediction;
use self::session::{Next, Session};
use self::target::Target;
use self::touched::{Selecting, Touched};
use self::undo::Restoration;
use super::reply::{add_document, add_reply};
use super::{Mongodb, commands_of, name_of, or_nothing, server};
use crate::change::{ChangeSet, Lens};
use crate::engine::{Applied, Job, Mode, Operation, Statement, Work, Writer, within};
use crate::rows::RowsBuilder;
use crate::{Error, ErrorCode, Result};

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
        if is_atomic && !collections.is_empty() {
            let are_plain = within(limit, are_plain(&mut session, &collections)).await;
            is_atomic = session.settle(are_plain)?;
        }
        if is_atomic && !has_ddl {
            session.begin().await?;
        }
        let is_preview = job.mode == Mode::Preview;
        Ok(Self { session, lens: job.lens, is_preview, is_atomic, foreseen: Foreseen::Nothing })
    }

    fn selecting<'o>(&self, operation: &Operation<'o>, target: &Target<'_>, foresees: bool) -> Selecting<'o> {
        Selecting {
            pins: operation.pins.filter(|pins| pins.narrows(&target.name)),
            foresees,
            drafted: None,
            keeps_documents: operation.keeps_undo && self.session.in_transaction && !self.is_preview,
            room: self.lens.guard.policy().limits.pinned_rows.try_into().unwrap_or(usize::MAX),
        }
    }

    async fn foresee(&mut self, operation: &Operation<'_>) -> Result<ChangeSet> {
        self.foreseen = Foreseen::Nothing;
        let (verdict, commands) = match operation.work {
            Work::Run(verdict, statement) => (verdict, commands_of(statement)?.0),
            Work::Undo(bytes) => {
                let target = Target::new(&undo::collection_of(bytes)?, self.lens);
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
                let target = Target::new(&write.table.name, self.lens);
                let how = self.selecting(operation, &target, true);
                let mut prediction =
                    predict::of_statements(&mut self.session, &target, &statements, how, self.is_preview).await?;
                let set = std::mem::take(&mut prediction.set);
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
                let target = &Target::new(&undo::collection_of(bytes)?, self.lens);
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
        let target = &Target::new(&write.table.name, self.lens);
        let how = self.selecting(operation, target, false);
        let mut run = Run { session: &mut self.session, target, operation, touched, rows, affected: 0 };
        run.statements(&statements, selected, how).await?;
        run.finish(&predicted, operation.keeps_undo).await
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

/// A transaction cannot write to a capped or time-series collection. A name that is not listed is a plain one to be.
async fn are_plain(session: &mut Session, collections: &[String]) -> Result<bool> {
    let list = doc! { "listCollections": 1, "filter": { "name": { "$in": collections } } };
    let listed = or_nothing(session.all(&list).await)?;
    if let Some(view) = listed.iter().find(|entry| entry.get_str("type").is_ok_and(|kind| kind == "view")) {
        let message = format!("`{}` is a view, which cannot be written", view.get_str("name").unwrap_or(""));
        return Err(Error::new(ErrorCode::Database, message).with_hint("write the collection behind it"));
    }
    let is_plain = |entry: &Document| {
        entry.get_str("type").is_ok_and(|kind| kind == "collection")
            && !entry.get_document("options").is_ok_and(|options| options.contains_key("capped"))
    };
    Ok(listed.iter().all(is_plain))
}

#[async_trait]
impl Writer for MongodbWriter<'_> {
    async fn predict(&mut self, operation: &Operation<'_>) -> Result<ChangeSet> {
        let predicted = within(self.session.limit, self.foresee(operation)).await;
        self.session.settle(predicted)
    }

    async fn apply(&mut self, operation: &Operation<'_>, predicted: ChangeSet) -> Result<Applied> {
        let applied = within(self.session.limit, self.carry_out(operation, predicted)).await;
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
