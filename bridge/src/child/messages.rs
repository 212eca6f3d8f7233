//! What the host and its child send each other, as MessagePack.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use sandal_adapters::{PackedRows, PackedVerdict, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Failure, Handle, Indexing, Reply, Result, locked};

/// The first message: the arguments of `Session::open`, with the policy already read.
#[derive(Serialize, Deserialize)]
pub(crate) struct Opening {
    pub url: String,
    pub policy: String,
    pub settings: String,
    /// Audit records go to a function of the host's.
    pub calls_back: bool,
    pub indexing: Indexing,
}

/// A request, as the JSON that the host wrote.
#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    Database {
        request: String,
        subject: Option<Subject>,
    },
    /// Gives the stored form of the preview that this call made, as its details.
    Store {
        call: u64,
    },
    /// `connection` is the name by which the model knows this database.
    Tool {
        connection: String,
        request: String,
    },
}

/// The preview or stream that a request acts on.
#[derive(Serialize, Deserialize)]
pub(super) enum Subject {
    /// The child has kept it since this call.
    Kept(u64),
    Stored(String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToChild {
    /// Each of `contexts` is the JSON of a `with_context`, in the order of those calls.
    Start {
        call: u64,
        contexts: Vec<String>,
        job: Job,
    },
    /// Cancels a call, or lets go of what it made.
    Release {
        call: u64,
    },
    Recorded {
        record: u64,
        result: Result<(), String>,
    },
    /// The end of the stream means the same, but a fork of the host may hold that open.
    Quit,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToHost {
    Ended {
        call: u64,
        result: Box<Result<PackedReply, PackedFailure>>,
    },
    Record {
        call: Option<u64>,
        record: u64,
        json: String,
    },
    /// A preview that the host still holds when the child ends, so that it can be stored or run elsewhere.
    Bequest {
        call: u64,
        stored: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedReply {
    details: Option<String>,
    rows: PackedRows,
    verdict: Option<PackedVerdict>,
    token: Option<String>,
    has_handle: bool,
}

impl PackedReply {
    /// The handle stays behind, with `keep`.
    pub fn new(Reply { details, rows, verdict, token, handle }: Reply, keep: impl FnOnce(Handle)) -> Self {
        let (rows, verdict) = (PackedRows(rows), verdict.as_ref().map(PackedVerdict::from));
        Self { details, rows, verdict, token, has_handle: handle.map(keep).is_some() }
    }

    pub fn unpack(self, lend: impl FnOnce() -> Handle) -> Reply {
        let Self { details, rows, verdict, token, has_handle } = self;
        Reply { details, rows: rows.0, verdict: verdict.map(Verdict::from), token, handle: has_handle.then(lend) }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedFailure {
    details: String,
    verdict: Option<PackedVerdict>,
    preview: Option<PackedReply>,
}

impl PackedFailure {
    pub fn new(Failure { details, verdict, preview }: Failure, keep: impl FnOnce(Handle)) -> Self {
        let preview = preview.map(|preview| PackedReply::new(*preview, keep));
        Self { details, verdict: verdict.as_deref().map(PackedVerdict::from), preview }
    }

    pub fn unpack(self, lend: impl FnOnce() -> Handle) -> Failure {
        let verdict = self.verdict.map(|verdict| Box::new(verdict.into()));
        Failure { details: self.details, verdict, preview: self.preview.map(|preview| Box::new(preview.unpack(lend))) }
    }
}

/// The other side has a thread that only reads, so this never waits for long.
pub(super) fn send(pipe: &Mutex<Option<impl Write>>, message: &impl Serialize) -> io::Result<()> {
    let bytes = rmp_serde::to_vec_named(message).map_err(io::Error::other)?;
    let mut pipe = locked(pipe);
    let pipe = pipe.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
    pipe.write_all(&bytes)?;
    pipe.flush()
}

/// The next message, or none once the other side has gone.
pub(super) fn receive<T: DeserializeOwned>(pipe: &mut impl Read) -> Option<T> {
    rmp_serde::from_read(pipe).ok()
}
