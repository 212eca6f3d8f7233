//! Exports: every row of a read, a batch at a time.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::SystemTime;

use sandal_core::{Caller, Decision, Guard, Verdict};
use tokio::sync::mpsc;

use crate::audit::Entry;
use crate::engine::{Read, Reading};
use crate::judge::{Proof, is_allowed_read};
use crate::read::no_read;
use crate::rows::Caps;
use crate::{Database, Error, ErrorCode, Result, Rows, Value, locked};

/// Large enough that handing a batch over costs nothing, and small enough to stay in the processor's cache.
const BATCH: Caps = Caps { rows: 2000, bytes: 256 << 10 };

/// The rows of [`Database::stream`]. Nothing is fetched ahead of the reader, and dropping it cancels the read.
pub struct RowStream {
    verdict: Verdict,
    reading: Arc<Reading>,
    batches: mpsc::Receiver<Rows>,
    /// How the read ended, to be told after the last batch.
    ending: Option<Result<()>>,
}

impl RowStream {
    /// Why it was allowed, and what runs.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// The next batch, or `None` after the last. The first has the columns even if there are no rows, and the server's
    /// warnings come with the last.
    ///
    /// # Errors
    ///
    /// If the database fails, or the policy's `timeout` ends the read. The rows so far are then only a part.
    pub async fn next(&mut self) -> Result<Option<Rows>> {
        std::future::poll_fn(|context| {
            if self.ending.is_none() {
                let mut reading = locked(&self.reading);
                self.ending = match reading.as_mut().map(|reading| reading.as_mut().poll(context)) {
                    Some(Poll::Pending) => None,
                    Some(Poll::Ready(ending)) => Some(ending),
                    None => Some(Err(Error::new(ErrorCode::Connection, "the database was closed before the last row"))),
                };
                if self.ending.is_some() {
                    *reading = None;
                }
            }
            match (self.batches.poll_recv(context), &self.ending) {
                (Poll::Ready(Some(batch)), _) => Poll::Ready(Ok(Some(batch))),
                (Poll::Ready(None), Some(ending)) => Poll::Ready(ending.clone().map(|()| None)),
                // The database has just been closed from another thread.
                (Poll::Ready(None), None) => {
                    context.waker().wake_by_ref();
                    Poll::Pending
                }
                (Poll::Pending, _) => Poll::Pending,
            }
        })
        .await
    }
}

impl fmt::Debug for RowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStream").field("verdict", &self.verdict).finish_non_exhaustive()
    }
}

impl Database {
    /// Runs a read with no cap on its rows or bytes, in memory that does not grow with them. Every other rule of the
    /// policy holds, and its `timeout` covers the whole read. It is for a person or the host, never for a model.
    ///
    /// # Errors
    ///
    /// If the guard blocks it, or it is no read. What the database says comes from [`RowStream::next`].
    pub async fn stream(&self, query: &str, params: &[Value]) -> Result<RowStream> {
        let (inquiry, caller) = (self.inquire(), Caller { all_rows: true, ..self.caller() });
        let check = |guard: &Guard| self.check_bound(guard, query, params, SystemTime::now());
        let settled = self.settle(&inquiry, caller, Proof::Included, check, |verdict| verdict).await;
        let (verdict, _) = settled.or_else(|error| self.fail_unjudged("query", query, error))?;
        let admitted = match verdict.decision == Decision::Block || is_allowed_read(&verdict) {
            true => self.admit(&verdict),
            false => Err(no_read(&verdict)),
        };
        if let Err(error) = admitted {
            return Entry::new(self, "query", Some(&verdict)).finish(Err(error));
        }
        let (sender, batches) = mpsc::channel(1);
        let reading = self.clone().send_rows(query.to_owned(), params.to_vec(), verdict.clone(), sender);
        let reading: Arc<Reading> = Arc::new(Mutex::new(Some(Box::pin(reading))));
        self.shared.streams.add(&reading);
        Ok(RowStream { verdict, reading, batches, ending: None })
    }

    async fn send_rows(
        self,
        query: String,
        params: Vec<Value>,
        verdict: Verdict,
        out: mpsc::Sender<Rows>,
    ) -> Result<()> {
        let mut entry = Entry::new(&self, "query", Some(&verdict));
        // No row leaves before the log has a record, which a second one completes.
        if let Err(error) = entry.announce() {
            return entry.finish(Err(error));
        }
        let runnable = self.runnable(&verdict, &params);
        let (sender, mut batches) = mpsc::channel(1);
        let mut count = 0;
        let fetch = async {
            let (sender, read) = (sender, self.admit_read(&verdict, runnable.statement()).await?);
            self.engine().stream(Read { caps: BATCH, ..read }, &sender).await
        };
        let pass_on = async {
            while let Some(mut batch) = batches.recv().await {
                self.conceal(&mut batch, verdict.plan())?;
                count += batch.len() as u64;
                // The receiver outlives this future.
                let _ = out.send(batch).await;
            }
            Ok(())
        };
        let sent = tokio::try_join!(fetch, pass_on).map(drop);
        entry.rows = Some(count);
        entry.finish(match sent {
            Ok(()) => Ok(()),
            Err(error) => Err(self.with_repairs(error, &query).await),
        })
    }
}
