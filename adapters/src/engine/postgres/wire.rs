//! One connection: sends a batch and reads its answers, holding no more of a result than the caps allow.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::batch::Batch;
use super::connect::{Canceller, Stream};
use super::decode::Decoder;
use super::failure::Failure;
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
    stream: Box<dyn Stream>,
    input: BytesMut,
    canceller: Canceller,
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
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, canceller: Canceller) -> Self {
        let (batch, input) = (Batch::default(), BytesMut::new());
        Self { batch, may_stop_early: false, stream, input, canceller, status: Status::Idle }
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
        self.exchange_for(caps, false).await
    }

    /// One round trip, whose error holds the server's details only if `detailed`.
    pub async fn exchange_for(&mut self, caps: Caps, detailed: bool) -> Result<Reply> {
        self.send().await?;
        let (types, parameter_types) = (Vec::new(), Vec::new());
        let mut reply = Reply { rows: RowsBuilder::new(caps), types, parameter_types, tag: String::new() };
        let (mut decoders, mut collecting, mut failure, mut skipped) = (Vec::new(), false, None, 0);
        loop {
            if self.input.len() < 5 {
                self.fill(5).await?;
            }
            let (tag, length) = (self.input.get_u8(), (self.input.get_u32() as usize).saturating_sub(4));
            // Text is at most twice the size of the value that it stands for, and each cell has a length before it.
            let unwanted = tag == b'D'
                && !(collecting && reply.rows.admits((length / 2).saturating_sub(BUFFER_BYTES + 4 * decoders.len())));
            let kept = match tag {
                _ if unwanted => 0,
                b'D' | b'T' | b't' => length,
                _ => length.min(MAX_NOTE_BYTES),
            };
            skipped += length - kept;
            if unwanted && self.may_stop_early && skipped > MAX_SKIPPED_BYTES {
                return Ok(reply);
            }
            if self.input.len() < kept {
                self.fill(kept).await?;
            }
            let body = self.input.get(..kept).unwrap_or_default();
            match tag {
                b'D' if unwanted => {}
                b'D' => super::decode::row(body, &decoders, &mut reply.rows).ok_or_else(malformed)?,
                b'T' => {
                    let (columns, types) = super::decode::description(body).ok_or_else(malformed)?;
                    decoders = types.iter().map(|oid| Decoder::of(*oid)).collect();
                    reply.rows.set_columns(columns);
                    (reply.types, collecting) = (types, true);
                }
                b'n' => collecting = true,
                b't' => {
                    let (oids, _) = body.get(2..).unwrap_or_default().as_chunks();
                    reply.parameter_types = oids.iter().map(|oid| u32::from_be_bytes(*oid)).collect();
                }
                b'C' if collecting => {
                    reply.tag = String::from_utf8_lossy(body.strip_suffix(b"\0").unwrap_or(body)).into_owned();
                    collecting = false;
                }
                b'E' => match Failure::parse(body).into_error(detailed) {
                    error if error.code() == ErrorCode::Connection => return Err(error),
                    error => failure = Some(error),
                },
                b'N' => Failure::parse(body).into_warning(detailed).into_iter().for_each(|w| reply.rows.warn(w)),
                b'Z' => self.status = if body == b"I" { Status::Idle } else { Status::InTransaction },
                b'1' | b'2' | b'C' | b'I' | b'S' | b'A' => {}
                _ => return Err(malformed()),
            }
            match length <= self.input.len() {
                true => self.input.advance(length),
                false => self.skip(length).await?,
            }
            if self.status != Status::Busy {
                self.shrink();
                return failure.map_or(Ok(reply), Err);
            }
        }
    }

    async fn send(&mut self) -> Result<()> {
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
