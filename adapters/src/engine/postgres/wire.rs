//! One connection: sends a batch and reads its answers, holding no more of a result than the caps allow.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::batch::Batch;
use super::connect::{Canceller, Channel, Stream};
use super::decode::Decoder;
use super::failure::{Disclosure, Failure};
use super::tls::Encryption;
use crate::engine::pool::Connection;
use crate::rows::{Caps, RowsBuilder};
use crate::{Error, ErrorCode, Result};

const BUFFER_BYTES: usize = 64 << 10;

/// The most that is read of a message other than a row or its description. An error may quote a huge value.
const MAX_NOTE_BYTES: usize = 16 << 10;

/// A read that has been cut skips this much to keep its connection. Past that, cancelling is cheaper.
const MAX_SKIPPED_BYTES: usize = 4 << 20;

pub(super) struct Wire {
    /// What the next exchange sends.
    pub batch: Batch,
    /// Whether the rest of a result may be given up, along with the connection, once it has been cut.
    pub may_stop_early: bool,
    /// No pooler stands before the server, so what we set in the session stays ours.
    pub is_own_session: bool,
    /// The session has our settings. What a committed transaction ran may have changed them.
    pub is_pinned: bool,
    pub encryption: Option<Encryption>,
    pub canceller: Canceller,
    disclosure: Disclosure,
    stream: Box<dyn Stream>,
    input: BytesMut,
    status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Idle,
    InTransaction,
    /// An exchange has not been read to its end.
    Busy,
}

/// The answer to the batch's fetched statement.
pub(super) struct Reply {
    pub rows: RowsBuilder,
    /// The type of each column.
    pub types: Vec<u32>,
    pub parameter_types: Vec<u32>,
    /// The command tag, such as `DELETE 3`.
    pub tag: String,
    /// The first value of each row that a later statement of the batch gave.
    pub stamps: Vec<String>,
    decoders: Vec<Decoder>,
    /// The fetched statement has begun to answer, and has not finished.
    is_collecting: bool,
    /// The bytes of rows that were not kept.
    skipped: usize,
    failure: Option<Error>,
}

impl Reply {
    pub fn new(caps: Caps) -> Self {
        Self {
            rows: RowsBuilder::new(caps),
            types: Vec::new(),
            parameter_types: Vec::new(),
            tag: String::new(),
            stamps: Vec::new(),
            decoders: Vec::new(),
            is_collecting: false,
            skipped: 0,
            failure: None,
        }
    }

    /// How much of a message is worth holding.
    fn wanted(&mut self, tag: u8, length: usize) -> Option<usize> {
        match tag {
            b'D' if self.is_collecting => {
                // Text is at most twice the size of the value that it stands for, and each cell has a length before it.
                let least = (length / 2).saturating_sub(BUFFER_BYTES + 4 * self.decoders.len());
                self.rows.admits(least).then_some(length)
            }
            b'D' => (!self.tag.is_empty() && length < BUFFER_BYTES).then_some(length),
            b'T' | b't' => Some(length),
            _ => Some(length.min(MAX_NOTE_BYTES)),
        }
    }

    /// Takes any message but the last.
    fn take(&mut self, tag: u8, body: &[u8], disclosure: Disclosure) -> Result<()> {
        match tag {
            b'D' if self.is_collecting => {
                super::decode::row(body, &self.decoders, &mut self.rows).ok_or_else(malformed)?
            }
            // A row starts with its number of values and the length of the first.
            b'D' => self.stamps.push(String::from_utf8_lossy(body.get(6..).ok_or_else(malformed)?).into_owned()),
            b'T' => {
                let (columns, types) = super::decode::description(body).ok_or_else(malformed)?;
                self.decoders = types.iter().map(|oid| Decoder::of(*oid)).collect();
                self.rows.set_columns(columns);
                (self.types, self.is_collecting) = (types, true);
            }
            b'n' => self.is_collecting = true,
            b't' => {
                let (oids, _) = body.get(2..).ok_or_else(malformed)?.as_chunks();
                self.parameter_types = oids.iter().map(|oid| u32::from_be_bytes(*oid)).collect();
            }
            b'C' if self.is_collecting => {
                self.tag = String::from_utf8_lossy(body.strip_suffix(b"\0").unwrap_or(body)).into_owned();
                self.is_collecting = false;
            }
            b'E' => match Failure::parse(body).into_error(disclosure) {
                error if error.code() == ErrorCode::Connection => return Err(error),
                error => self.failure = Some(error),
            },
            b'N' => Failure::parse(body).into_warning(disclosure).into_iter().for_each(|w| self.rows.warn(w)),
            b'1' | b'2' | b'3' | b'C' | b'I' | b'S' | b'A' => {}
            _ => return Err(malformed()),
        }
        Ok(())
    }
}

impl Wire {
    pub fn new(Channel { stream, encryption }: Channel, canceller: Canceller, disclosure: Disclosure) -> Self {
        Self {
            batch: Batch::default(),
            may_stop_early: false,
            is_own_session: false,
            is_pinned: false,
            encryption,
            canceller,
            disclosure,
            stream,
            input: BytesMut::new(),
            status: Status::Idle,
        }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// Forgets whatever was not sent, and rolls back any transaction that is open. The status tells how that went.
    pub async fn reset(&mut self) {
        self.batch.0.clear();
        self.may_stop_early = false;
        if self.status == Status::InTransaction && self.batch.run("ROLLBACK", &[]).is_ok() {
            let _ = self.exchange(Caps::NONE).await;
        }
    }

    /// One round trip.
    pub async fn exchange(&mut self, caps: Caps) -> Result<Reply> {
        self.send().await?;
        let mut reply = Reply::new(caps);
        self.receive(&mut reply, None).await.map(|()| reply)
    }

    /// Reads the answers to the end, or until `reply` has a `batch` of rows.
    pub async fn receive(&mut self, reply: &mut Reply, batch: Option<Caps>) -> Result<()> {
        loop {
            if self.input.len() < 5 {
                self.fill(5).await?;
            }
            let (tag, length) = (self.input.get_u8(), (self.input.get_u32() as usize).saturating_sub(4));
            if let Some(kept) = reply.wanted(tag, length) {
                if self.input.len() < kept {
                    self.fill(kept).await?;
                }
                match (tag, self.input.get(..kept).ok_or_else(malformed)?) {
                    (b'Z', body) => self.status = if body == b"I" { Status::Idle } else { Status::InTransaction },
                    (_, body) => {
                        self.is_pinned &= tag != b'C' || body != b"COMMIT\0";
                        reply.take(tag, body, self.disclosure)?;
                    }
                }
            } else {
                reply.skipped += length;
                if self.may_stop_early && reply.skipped > MAX_SKIPPED_BYTES {
                    return Ok(());
                }
            }
            match length <= self.input.len() {
                true => self.input.advance(length),
                false => self.skip(length).await?,
            }
            if self.status != Status::Busy {
                self.shrink();
                return reply.failure.take().map_or(Ok(()), Err);
            }
            if batch.is_some_and(|size| reply.rows.reaches(size)) {
                return Ok(());
            }
        }
    }

    pub async fn send(&mut self) -> Result<()> {
        self.status = Status::Busy;
        frontend::sync(&mut self.batch.0);
        self.stream.write_all(&self.batch.0).await.map_err(lost)?;
        self.batch.0.clear();
        self.stream.flush().await.map_err(lost)
    }

    async fn fill(&mut self, wanted: usize) -> Result<()> {
        while self.input.len() < wanted {
            self.input.reserve((wanted - self.input.len()).max(BUFFER_BYTES));
            if self.stream.read_buf(&mut self.input).await.map_err(lost)? == 0 {
                return Err(lost(std::io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Ok(())
    }

    async fn skip(&mut self, mut bytes: usize) -> Result<()> {
        while bytes > self.input.len() {
            bytes -= self.input.len();
            self.input.clear();
            self.fill(1).await?;
        }
        self.input.advance(bytes);
        Ok(())
    }

    /// An idle connection does not keep the room that one large row or parameter took.
    fn shrink(&mut self) {
        if self.input.is_empty() && self.input.try_reclaim(4 * BUFFER_BYTES) {
            self.input = BytesMut::new();
        }
        if self.batch.0.capacity() > BUFFER_BYTES {
            self.batch = Batch::default();
        }
    }
}

fn lost(error: std::io::Error) -> Error {
    Error::connection("the connection to the server was lost", &error)
}

fn malformed() -> Error {
    Error::new(ErrorCode::Connection, "the server sent a message that does not belong here")
}

impl Connection for Wire {
    async fn ping(&mut self) -> bool {
        self.exchange(Caps::NONE).await.is_ok()
    }

    fn abandon(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // The stream stays open meanwhile, since a pooler forwards a cancellation only for a live client.
            let Self { canceller, status, mut stream, .. } = self;
            if status == Status::Busy {
                // The server ignores a cancellation that lands between two statements of a batch.
                canceller.cancel().await;
                tokio::time::sleep(Duration::from_millis(25)).await;
                canceller.cancel().await;
            } else {
                // A goodbye keeps the server's log quiet, and is not worth waiting for.
                let mut goodbye = BytesMut::new();
                frontend::terminate(&mut goodbye);
                let _ = stream.write_all(&goodbye).now_or_never();
            }
        })
    }
}
