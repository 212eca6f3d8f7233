//! What the host and its child send each other, as MessagePack.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use sandal_adapters::{PackedRows, PackedVerdict, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Failure, Indexing, Reply, Result, locked};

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
pub(crate) enum Job {
    Database {
        request: String,
    },
    /// `connection` is the name by which the model knows this database.
    Tool {
        connection: String,
        request: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToChild {
    /// Each of `contexts` is the JSON of a `with_context`, in the order of those calls.
    Start {
        call: u64,
        contexts: Vec<String>,
        job: Job,
    },
    Cancel {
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
    Ended { call: u64, result: Box<Result<PackedReply, PackedFailure>> },
    Record { call: Option<u64>, record: u64, json: String },
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedReply {
    details: Option<String>,
    rows: PackedRows,
    verdict: Option<PackedVerdict>,
    token: Option<String>,
}

impl From<Reply> for PackedReply {
    fn from(Reply { details, rows, verdict, token }: Reply) -> Self {
        Self { details, rows: PackedRows(rows), verdict: verdict.as_ref().map(PackedVerdict::from), token }
    }
}

impl From<PackedReply> for Reply {
    fn from(PackedReply { details, rows, verdict, token }: PackedReply) -> Self {
        Self { details, rows: rows.0, verdict: verdict.map(Verdict::from), token }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedFailure {
    details: String,
    verdict: Option<PackedVerdict>,
}

impl From<Failure> for PackedFailure {
    fn from(Failure { details, verdict }: Failure) -> Self {
        Self { details, verdict: verdict.as_deref().map(PackedVerdict::from) }
    }
}

impl From<PackedFailure> for Failure {
    fn from(PackedFailure { details, verdict }: PackedFailure) -> Self {
        Self { details, verdict: verdict.map(|verdict| Box::new(verdict.into())) }
    }
}

/// The other side has a thread that only reads, so this never waits for long.
pub(super) fn send(pipe: &Mutex<impl Write>, message: &impl Serialize) -> io::Result<()> {
    let bytes = rmp_serde::to_vec_named(message).map_err(io::Error::other)?;
    let mut pipe = locked(pipe);
    pipe.write_all(&bytes)?;
    pipe.flush()
}

/// The next message, or none once the other side has gone.
pub(super) fn receive<T: DeserializeOwned>(pipe: &mut impl Read) -> Option<T> {
    rmp_serde::from_read(pipe).ok()
}
