//! One write on MongoDB: in a transaction where there are any, and otherwise on documents pinned by `_id`.

use std::time::Duration;

use async_trait::async_trait;
use bson::{Bson, Document, RawDocumentBuf, doc};
use mongodb::ClientSession;
use sandal_core::TableName;

use super::client::Turn;
use super::failure::unreadable;
use super::reply::{add_reply, decode};
use super::{Mongodb, commands_of, documents, name_of, or_nothing, server, writes};
use crate::engine::pool::Lease;
use crate::engine::{Applied, Job, Mode, Relation, Session, within};
use crate::rows::{Caps, RowsBuilder};
use crate::{Error, ErrorCode, Excess, Result};

/// Keeps a pinned statement well under the 16 MB of a command.
const IDS_AT_ONCE: usize = 5000;

pub(super) struct Transaction {
    lease: Lease<Turn>,
    session: ClientSession,
    in_transaction: bool,
    limit: Duration,
    /// The documents that the job under way has changed.
    changed: Option<u64>,
    /// The server has answered everything that was sent.
    settled: bool,
}

impl Transaction {
    pub async fn begin(engine: &Mongodb, mode: Mode) -> Result<Self> {
        let mut lease = engine.lease().await?;
        let turn = lease.connection()?;
        let mut session =
            turn.database(false).client().start_session().await.map_err(|error| turn.wording.failure(error))?;
        let (in_transaction, limit) = (mode == Mode::Rows, engine.settings.timeout_of(mode));
        if in_transaction {
            let primary = mongodb::options::ReadPreference::Primary.into();
            let start = session.start_transaction().selection_criteria(primary).max_commit_time(limit);
            start.await.map_err(|error| turn.wording.failure(error))?;
            turn.session = Some(session.id().clone());
        }
        Ok(Self { lease, session, in_transaction, limit, changed: None, settled: true })
    }

    async fn run(&mut self, job: Job<'_>) -> Result<Applied> {
        let ((commands, on_admin), mut rows) = (commands_of(job.statement)?, RowsBuilder::new(job.caps));
        self.changed = None;
        for command in commands {
            match (name_of(command), job.pin) {
                ("aggregate", _) if !writes(command) => {
                    self.lease.connection()?.fetch(command, on_admin, self.limit, job.caps.rows, &mut rows).await?;
                }
                (name @ ("update" | "delete"), Some(most)) => {
                    let list = format!("{name}s");
                    for statement in command.get_array(&list).map_err(unreadable)?.iter().filter_map(Bson::as_document)
                    {
                        let many = statement.get("multi").is_some_and(is_set)
                            || statement.get("limit").is_some_and(|limit| !is_one(limit));
                        let alone = |statement: Document| {
                            let rest =
                                command.iter().filter(|(key, _)| **key != list).map(|(k, v)| (k.clone(), v.clone()));
                            rest.chain([(list.clone(), vec![statement].into())]).collect()
                        };
                        for pinned in self.pin(command, statement, "q", many, most).await? {
                            self.send(alone(pinned), on_admin, &mut rows).await?;
                        }
                    }
                }
                ("findAndModify" | "findandmodify", Some(most)) => {
                    for pinned in self.pin(command, command, "query", false, most).await? {
                        self.send(pinned, on_admin, &mut rows).await?;
                    }
                }
                _ => self.send(command.clone(), on_admin, &mut rows).await?,
            }
        }
        Ok(Applied { rows: rows.finish(), direct: self.changed, ..Applied::default() })
    }

    /// Forms of `statement` that together change only the documents that it selects now, if those fit in `most`.
    async fn pin(
        &mut self,
        command: &Document,
        statement: &Document,
        key: &str,
        many: bool,
        most: u64,
    ) -> Result<Vec<Document>> {
        let done = self.changed.unwrap_or(0);
        let room = most.saturating_sub(done);
        if !many && room > 0 {
            return Ok(vec![statement.clone()]);
        }
        let filter = statement.get_document(key).cloned().unwrap_or_default();
        let limit = i64::try_from(room).unwrap_or(i64::MAX).saturating_add(1);
        let mut find =
            doc! { "find": command.values().next(), "filter": &filter, "projection": { "_id": 1 }, "limit": limit };
        let options = [("collation", statement), ("hint", statement), ("let", command)];
        find.extend(options.into_iter().filter_map(|(key, from)| Some((key.to_owned(), from.get(key)?.clone()))));
        let mut found = RowsBuilder::new(Caps::NONE);
        self.lease.connection()?.fetch(&find, false, self.limit, usize::MAX, &mut found).await?;
        let ids: Vec<_> =
            documents(&found.finish())?.into_iter().filter_map(|mut document| document.remove("_id")).collect();
        let upserts = ids.is_empty() && statement.get("upsert").is_some_and(is_set);
        let wanted = ids.len() as u64 + u64::from(upserts);
        if wanted > room {
            return Err(Error::exceeded_after(Excess { approved: most, actual: done + wanted }, done));
        }
        self.changed = Some(done);
        let mut pinned = statement.clone();
        if upserts {
            pinned.remove("multi");
            return Ok(vec![pinned]);
        }
        pinned.remove("upsert");
        let narrowed = |ids: &[Bson]| {
            pinned.insert(key, doc! { "$and": [&filter, { "_id": { "$in": ids } }] });
            pinned.clone()
        };
        Ok(ids.chunks(IDS_AT_ONCE).map(narrowed).collect())
    }

    async fn send(&mut self, mut command: Document, on_admin: bool, rows: &mut RowsBuilder) -> Result<()> {
        let turn = self.lease.connection()?;
        // A transaction has one write concern for all of it, and an unacknowledged write cannot be counted.
        let of_url = || turn.options.write_concern.as_ref().and_then(|concern| bson::serialize_to_bson(concern).ok());
        let concern = command.remove("writeConcern").or_else(|| of_url().filter(|_| writes(&command)));
        let is_acknowledged =
            |concern: &Bson| !concern.as_document().and_then(|concern| concern.get("w")).is_some_and(is_zero);
        let concern = concern.filter(|concern| !self.in_transaction && is_acknowledged(concern));
        let stamped = turn.stamp(
            &command,
            self.limit,
            concern.map(|concern| ("writeConcern".to_owned(), concern)).into_iter().collect(),
        )?;
        let run = turn.database(on_admin).run_raw_command(stamped).session(&mut self.session);
        let raw = run.as_raw().await.map_err(|error| turn.wording.failure(error))?;
        let reply = decode(&raw)?;
        // A write that failed still answers `ok: 1`.
        if let Some(failure) = reply.get_array("writeErrors").ok().and_then(|failures| failures.first()?.as_document())
        {
            return Err(turn
                .wording
                .refusal(failure.get_i32("code").unwrap_or(0), failure.get_str("errmsg").unwrap_or_default()));
        }
        if let Ok(failure) = reply.get_document("writeConcernError") {
            let message =
                format!("the write was applied but may not last: {}", failure.get_str("errmsg").unwrap_or_default());
            return Err(Error::new(ErrorCode::OutcomeUnknown, message));
        }
        let count = reply.get_document("lastErrorObject").unwrap_or(&reply).get("n");
        match count.and_then(|n| n.as_i64().or(n.as_i32().map(i64::from))) {
            Some(count) => self.changed = Some(self.changed.unwrap_or(0) + count.unsigned_abs()),
            None if reply.contains_key("cursor") => {}
            None => add_reply(&raw, rows)?,
        }
        if let Ok(document) = reply.get_document("value") {
            rows.document(&RawDocumentBuf::try_from(document).map_err(unreadable)?);
        }
        Ok(())
    }

    async fn end(&mut self) {
        match self.lease.connection() {
            Ok(turn) if self.settled => {
                (turn.session, turn.in_use) = (None, false);
                self.lease.release();
            }
            _ => self.lease.stop().await,
        }
    }
}

/// Every name is a collection, since writing to one creates it.
pub(super) async fn relation(engine: &Mongodb, table: &TableName) -> Result<Relation> {
    let has_transactions = server::has_transactions(engine).await?;
    let listed = or_nothing(engine.ask(doc! { "listCollections": 1, "filter": { "name": &table.name } }).await)?;
    let kind = listed.first().and_then(|collection| collection.get_str("type").ok()).unwrap_or("collection");
    let is_capped =
        listed.iter().any(|collection| collection.get_document("options").is_ok_and(|o| o.contains_key("capped")));
    Ok(Relation {
        id: table.name.clone(),
        name: table.clone(),
        label: table.name.clone(),
        is_view: kind == "view",
        rolls_back: has_transactions && kind == "collection" && !is_capped,
        ..Relation::default()
    })
}

fn is_zero(number: &Bson) -> bool {
    matches!(number, Bson::Int32(0) | Bson::Int64(0) | Bson::Double(0.0))
}

fn is_one(number: &Bson) -> bool {
    matches!(number, Bson::Int32(1) | Bson::Int64(1) | Bson::Double(1.0))
}

fn is_set(flag: &Bson) -> bool {
    !is_zero(flag) && !matches!(flag, Bson::Boolean(false) | Bson::Null)
}

#[async_trait]
impl Session for Transaction {
    async fn apply(&mut self, job: Job<'_>) -> Result<Applied> {
        let applied = within(self.limit, self.run(job)).await;
        self.settled =
            applied.as_ref().err().is_none_or(|error| error.sqlstate().is_some() || error.excess().is_some());
        applied
    }

    fn sees_cascades(&self) -> bool {
        true
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        let (turn, session) = (self.lease.connection()?, &mut self.session);
        let committed = match self.in_transaction {
            true => {
                within(self.limit, async { session.commit_transaction().await.map_err(|e| turn.wording.failure(e)) })
                    .await
            }
            false => Ok(()),
        };
        self.settled = committed.is_ok();
        self.end().await;
        committed
    }

    async fn rollback(mut self: Box<Self>) {
        if self.in_transaction && self.settled {
            self.settled =
                matches!(tokio::time::timeout(self.limit, self.session.abort_transaction()).await, Ok(Ok(())));
        }
        self.end().await;
    }
}
