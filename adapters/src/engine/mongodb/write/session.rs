//! One write's turn on the primary: in a transaction where there can be one.

use std::time::Duration;

use bson::{Bson, Document, RawArrayBuf, RawDocument, RawDocumentBuf, doc};
use futures_util::StreamExt;
use mongodb::ClientSession;
use mongodb::options::{ReadConcern, ReadPreference};
use mongodb::raw_batch_cursor::RawBatchCursor;

use super::super::client::Turn;
use super::super::failure::unreadable;
use super::super::reply::{decode, documents_of};
use super::super::{Mongodb, count_in, writes};
use super::raw::Batches;
use crate::engine::pool::Lease;
use crate::engine::within;
use crate::{Error, ErrorCode, Result};

pub(super) struct Session {
    lease: Lease<Turn>,
    session: ClientSession,
    pub in_transaction: bool,
    pub limit: Duration,
    /// The server has answered everything that was sent.
    is_settled: bool,
}

/// What a reader of documents wants next.
#[derive(PartialEq, Eq)]
pub(super) enum Next {
    More,
    Stop,
}

impl Session {
    pub async fn open(engine: &Mongodb, limit: Duration) -> Result<Self> {
        // A write is never sent twice, so it must not start on a connection that died while it was idle.
        let mut lease = loop {
            let mut lease = engine.lease().await?;
            let turn = lease.connection()?;
            let ping = async {
                let run = turn.database(true).run_command(doc! { "ping": 1 });
                run.selection_criteria(ReadPreference::Primary.into())
                    .await
                    .map_err(|error| turn.wording.failure(error))
            };
            match within(limit + engine.settings.connect_timeout, ping).await {
                Ok(_) => break lease,
                Err(error) if lease.was_stale(&error) => lease.discard(),
                Err(error) => return Err(error),
            }
        };
        let turn = lease.connection()?;
        let session =
            turn.database(false).client().start_session().await.map_err(|error| turn.wording.failure(error))?;
        Ok(Self { lease, session, in_transaction: false, limit, is_settled: true })
    }

    pub async fn begin(&mut self) -> Result<()> {
        let turn = self.lease.connection()?;
        let allowed = [ReadConcern::majority(), ReadConcern::snapshot()];
        let concern = turn.options.read_concern.clone().filter(|concern| allowed.contains(concern));
        let start = self.session.start_transaction().selection_criteria(ReadPreference::Primary.into());
        let start = start.read_concern(concern.unwrap_or_else(ReadConcern::local)).max_commit_time(self.limit);
        start.await.map_err(|error| turn.wording.failure(error))?;
        (turn.session, self.in_transaction) = (Some(self.session.id().clone()), true);
        Ok(())
    }

    pub fn turn(&mut self) -> Result<&mut Turn> {
        self.lease.connection()
    }

    /// Notes how some work ended, since one that was cut short may still be running.
    pub fn settle<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let is_cut = |error: &Error| {
            error.sqlstate().is_none() && matches!(error.code(), ErrorCode::Timeout | ErrorCode::Connection)
        };
        self.is_settled &= !outcome.as_ref().is_err_and(is_cut);
        outcome
    }

    /// Hands `each` the documents of a `find` or an `aggregate`.
    pub async fn scan(
        &mut self,
        command: &Document,
        mut each: impl FnMut(&RawDocument) -> Result<Next> + Send,
    ) -> Result<()> {
        let turn = self.lease.connection()?;
        let run = turn.database(false).run_raw_cursor_command(turn.stamp(command, self.limit, Document::new())?);
        let run = run.selection_criteria(ReadPreference::Primary.into()).session(&mut self.session);
        let mut cursor = match run.batch().await {
            Ok(cursor) => cursor,
            Err(error) => return Err(turn.failure_of(command, self.limit, error).await),
        };
        let mut batches = cursor.stream(&mut self.session);
        while let Some(batch) = batches.next().await {
            let batch = batch.map_err(|error| turn.wording.failure(error))?;
            for document in documents_of(&batch)? {
                if each(document?)? == Next::Stop {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Starts a `find` outside the session, which is then free for other commands between its batches.
    pub async fn cursor(&mut self, command: &Document, batch: u32) -> Result<RawBatchCursor> {
        let turn = self.lease.connection()?;
        let find = turn.stamp(command, self.limit, doc! { "batchSize": batch })?;
        let run = turn.database(false).run_raw_cursor_command(find).batch_size(batch);
        run.selection_criteria(ReadPreference::Primary.into())
            .batch()
            .await
            .map_err(|error| turn.wording.failure(error))
    }

    pub async fn all(&mut self, command: &Document) -> Result<Vec<Document>> {
        let mut found = Vec::new();
        self.scan(command, |document| decode(document).map(|document| found.push(document)).map(|()| Next::More))
            .await?;
        Ok(found)
    }

    /// The result of an `aggregate` that ends in `$count: "n"`.
    pub async fn count(&mut self, command: &Document) -> Result<u64> {
        Ok(self.all(command).await?.first().and_then(count_in).unwrap_or(0))
    }

    /// Hands `each` the documents that have these ids.
    pub async fn read_back(
        &mut self,
        collection: &str,
        ids: &Batches,
        mut each: impl FnMut(&RawDocument) -> Result<()> + Send,
    ) -> Result<()> {
        for batch in &ids.arrays {
            let find = doc! { "find": collection, "filter": among(batch)?, "batchSize": i32::MAX };
            self.scan(&find, |document| each(document).map(|()| Next::More)).await?;
        }
        Ok(())
    }

    /// Runs a read outside the transaction, which its failure would end.
    pub async fn aside(&mut self, command: &Document) -> Result<Document> {
        let turn = self.lease.connection()?;
        let run = turn.database(false).run_raw_command(turn.stamp(command, self.limit, Document::new())?);
        let reply = run.selection_criteria(ReadPreference::Primary.into()).as_raw().await;
        decode(&reply.map_err(|error| turn.wording.failure(error))?)
    }

    /// Sends a command that changes something, with `list` as one more of its fields.
    pub async fn send(
        &mut self,
        mut command: Document,
        list: Option<(&bson::raw::CStr, &RawArrayBuf)>,
        on_admin: bool,
    ) -> Result<RawDocumentBuf> {
        let turn = self.lease.connection()?;
        // A transaction has one write concern for all of it, and an unacknowledged write cannot be counted.
        let own = command.remove("writeConcern");
        let of_url = turn.options.write_concern.as_ref().filter(|_| own.is_none() && writes(&command));
        let concern = of_url.map(bson::serialize_to_bson).transpose().map_err(unreadable)?.or(own);
        let is_acknowledged = |concern: &Bson| {
            let w = concern.as_document().and_then(|concern| concern.get("w"));
            !matches!(w, Some(Bson::Int32(0) | Bson::Int64(0)))
        };
        let extra = match concern {
            Some(concern) if !self.in_transaction && is_acknowledged(&concern) => doc! { "writeConcern": concern },
            _ => Document::new(),
        };
        let mut stamped = turn.stamp(&command, self.limit, extra)?;
        list.into_iter().for_each(|(name, items)| stamped.append(name, items.as_ref()));
        let run = turn.database(on_admin).run_raw_command(stamped).session(&mut self.session);
        let reply = run.as_raw().await.map_err(|error| turn.wording.failure(error))?;
        // A write that failed still answers `ok: 1`.
        let failures = reply.get_array("writeErrors").into_iter().flatten().flatten();
        if let Some(failure) = failures.filter_map(|failure| failure.as_document()).next() {
            let failure = decode(failure)?;
            return Err(turn
                .wording
                .refusal(failure.get_i32("code").unwrap_or(0), failure.get_str("errmsg").unwrap_or("")));
        }
        if let Ok(failure) = reply.get_document("writeConcernError") {
            let message =
                format!("the write was applied but may not last: {}", failure.get_str("errmsg").unwrap_or(""));
            return Err(Error::new(ErrorCode::OutcomeUnknown, message));
        }
        Ok(reply)
    }

    pub async fn commit(mut self) -> Result<()> {
        let mut committed = Ok(());
        if self.in_transaction {
            let (wording, commit) = (self.lease.connection()?.wording, self.session.commit_transaction());
            committed = within(self.limit, async { commit.await.map_err(|error| wording.failure(error)) }).await;
        }
        self.is_settled = committed.is_ok();
        self.end().await;
        committed
    }

    pub async fn rollback(mut self) {
        if self.in_transaction && self.is_settled {
            self.is_settled =
                matches!(tokio::time::timeout(self.limit, self.session.abort_transaction()).await, Ok(Ok(())));
        }
        self.end().await;
    }

    async fn end(&mut self) {
        match self.lease.connection() {
            Ok(turn) if self.is_settled => {
                (turn.session, turn.in_use) = (None, false);
                self.lease.release();
            }
            _ => self.lease.stop().await,
        }
    }
}

/// The filter for the documents that have these ids.
pub(super) fn among(ids: &RawArrayBuf) -> Result<Document> {
    let ids = Vec::<Bson>::try_from(ids.as_ref()).map_err(unreadable)?;
    Ok(doc! { "_id": { "$in": ids } })
}
