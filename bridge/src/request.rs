//! What a host can ask.

use sandal_adapters::{Approval, Placeholders};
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
    Preview(Statement),
    LoadPreview {
        stored: String,
    },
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

impl DatabaseRequest {
    pub fn may_write(&self) -> bool {
        matches!(self, Self::Execute { .. } | Self::CallTool { .. })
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
    Unavailable,
}
