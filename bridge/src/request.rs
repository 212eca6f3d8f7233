//! What a host can ask.

use std::time::{Duration, SystemTime};

use sandal_adapters::{Approval, LedgerFilter, Placeholders, WriteState};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::placeholders::Params;

/// A request to one database. One that acts on a preview or a stream comes with its [`Handle`](crate::Handle).
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum DatabaseRequest {
    Connect {},
    Check(Statement),
    Query(Statement),
    Stream(Statement),
    NextBatch {},
    EndStream {},
    Explain(Statement),
    Write(WriteCall),
    Schema {
        search: Option<String>,
        refresh: bool,
    },
    Catalog {},
    /// The `knowledge` of a [`Checker`](crate::Checker) for this database and caller.
    Knowledge {},
    Close {
        within_ms: Option<u64>,
    },
}

/// A step in the life of a write, or a look at the ledger.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum WriteCall {
    Preview {
        steps: Vec<Statement>,
        options: WriteOptions,
    },
    PreviewScript {
        script: String,
        options: WriteOptions,
    },
    LoadPreview {
        stored: String,
    },
    Rehearse {},
    Execute {
        #[schemars(with = "Json")]
        approval: Approval,
    },
    Decline {
        reason: String,
    },
    CallTool {
        name: String,
        arguments: Map<String, Json>,
        idempotency_key: Option<String>,
    },
    Park {},
    Recall {
        id: String,
    },
    DeclineParked {
        id: String,
        by: String,
        reason: Option<String>,
    },
    Undo {
        id: String,
    },
    /// `wait` is in seconds.
    Status {
        id: String,
        wait: f64,
    },
    List(Listing),
}

impl DatabaseRequest {
    pub fn may_write(&self) -> bool {
        matches!(self, Self::Write(WriteCall::Execute { .. } | WriteCall::CallTool { .. }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Statement {
    pub query: String,
    pub params: Params,
    /// A style of placeholders, in place of the policy's.
    pub placeholders: Option<Placeholders>,
    /// The caller gave this text, and not a document, so spans can index it.
    pub written: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WriteOptions {
    pub rehearse: bool,
    pub no_undo: bool,
    pub reason: Option<String>,
}

/// Times are in seconds since 1970.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listing {
    state: Option<WriteState>,
    requester: Option<String>,
    table: Option<String>,
    since: Option<f64>,
    until: Option<f64>,
    limit: Option<u64>,
    offset: u64,
}

impl From<Listing> for LedgerFilter {
    fn from(Listing { state, requester, table, since, until, limit, offset }: Listing) -> Self {
        // No write is older than 1970, or newer than the year 5000.
        let time = |seconds: f64| SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, 1e11));
        Self {
            state,
            requester,
            table,
            since: since.map(time),
            until: until.map(time),
            limit,
            offset,
            ..Self::default()
        }
    }
}

/// A request to the agent tools.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum ToolRequest {
    /// `arguments` is the model's own text, which may not be JSON.
    Call {
        name: String,
        arguments: String,
    },
    Resume {
        token: String,
        answer: Answer,
    },
}

/// What became of asking a person.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Approved(#[schemars(with = "Json")] Approval),
    Declined,
    Cancelled,
    Later,
    Unavailable,
}
