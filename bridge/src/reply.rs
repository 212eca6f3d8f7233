//! What a host gets back.

use sandal_adapters::{
    Change, Dialect, Explanation, Impact, Outcome, Preview, QueryResult, Rows, Schema, Status, TableRows,
    ToolDefinition, Verdict,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::handle::Held;
use crate::spans::Written;
use crate::strict::strict;
use crate::{Handle, Indexing, to_json};

/// The answer to a request.
#[derive(Debug, Default)]
pub struct Reply {
    /// The JSON of whatever is neither rows nor the verdict.
    pub details: Option<String>,
    /// The rows that were read or returned, or a preview's sample.
    pub rows: Rows,
    /// The verdict, with spans in the host's units.
    pub verdict: Option<Verdict>,
    /// Resumes a tool's call that waits for a person. The rest of the reply is then its preview.
    pub token: Option<String>,
    /// The preview or stream that the request made.
    pub handle: Option<Handle>,
}

impl Reply {
    pub(crate) fn of(details: &impl Serialize) -> Self {
        Self { details: Some(to_json(details)), ..Self::default() }
    }

    pub(crate) fn indexed(mut self, indexing: Indexing, written: Option<&Written<'_>>) -> Self {
        if let Some(verdict) = &mut self.verdict {
            indexing.apply(verdict, written);
        }
        self
    }
}

/// Which database a connection is for.
#[derive(Serialize)]
pub(crate) struct Description<'a> {
    pub dialect: Dialect,
    /// The URL or path, with no password.
    pub target: &'a str,
}

/// A tool for a model.
#[derive(Serialize)]
pub(crate) struct ToolDescription {
    /// The schema of its arguments, for strict function calling.
    strict_schema: Map<String, Json>,
    #[serde(flatten)]
    definition: ToolDefinition,
}

impl From<ToolDefinition> for ToolDescription {
    fn from(definition: ToolDefinition) -> Self {
        Self { strict_schema: strict(&definition.input_schema), definition }
    }
}

/// A tool's call that has ended, well or not.
#[derive(Serialize, Deserialize)]
pub(crate) struct ToolDetails {
    /// The text of a JSON object for the model.
    pub output: String,
    pub is_error: bool,
}

impl From<Verdict> for Reply {
    fn from(verdict: Verdict) -> Self {
        Self { verdict: Some(verdict), ..Self::default() }
    }
}

impl From<QueryResult> for Reply {
    fn from(QueryResult { verdict, rows }: QueryResult) -> Self {
        Self { rows, ..verdict.into() }
    }
}

/// How the engine would run a statement.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ExplanationDetails {
    /// The engine's plan.
    plan: Json,
    /// The planner's estimate, in its own units. SQLite and MongoDB have none.
    cost: Option<f64>,
    /// Whether `max_bytes` left part of the plan out.
    truncated: bool,
}

impl From<Explanation> for Reply {
    fn from(Explanation { verdict, plan, cost, truncated, .. }: Explanation) -> Self {
        Self { verdict: Some(verdict), ..Self::of(&ExplanationDetails { plan, cost, truncated }) }
    }
}

/// What a write did.
#[derive(Serialize, JsonSchema)]
pub(crate) struct OutcomeDetails {
    /// The id of its preview, by which `undo` finds it.
    id: String,
    /// Always `applied`, except for a domain tool.
    status: Status,
    /// The rows that the statements changed, or for a failed precondition, would have changed.
    affected: Option<u64>,
    /// The rows that had come to match since the preview, and were left alone.
    left_out: u64,
    /// The rows that foreign keys changed besides.
    cascades: Vec<TableRows>,
    /// Which rows of which tables changed, how, and why.
    changes: Vec<Change>,
    /// The ledger holds the rows that an undo needs.
    undoable: bool,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        let Outcome { id, verdict, status, affected, left_out, cascades, changes, undoable, rows, .. } = outcome;
        let details = OutcomeDetails { id, status, affected, left_out, cascades, changes, undoable };
        Self { rows, verdict: Some(verdict), ..Self::of(&details) }
    }
}

/// What a write would do.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PreviewDetails<'a> {
    /// Names it in approvals, in the audit log and in the ledger.
    id: &'a str,
    /// Its statements, as one text.
    query: &'a str,
    /// Each of its statements.
    steps: Vec<&'a str>,
    /// Whether a person must approve it.
    needs_approval: bool,
    /// What the person must type, if anything.
    phrase: Option<&'a str>,
    /// Who asked for it.
    requester: Option<&'a str>,
    /// For which tenant.
    tenant: Option<&'a str>,
    /// Why the requester wants it, in their own words.
    reason: Option<&'a str>,
    /// The id of the write that it undoes.
    undoes: Option<&'a str>,
    #[serde(flatten)]
    impact: &'a Impact,
    /// What to show the person.
    text: String,
}

impl From<Preview> for Reply {
    fn from(preview: Preview) -> Self {
        let details = PreviewDetails {
            id: preview.id(),
            query: preview.query(),
            steps: preview.steps().iter().map(|step| step.query.as_str()).collect(),
            needs_approval: preview.needs_approval(),
            phrase: preview.phrase(),
            requester: preview.requester(),
            tenant: preview.tenant(),
            reason: preview.reason(),
            undoes: preview.undoes(),
            impact: &preview,
            text: preview.to_string(),
        };
        let reply =
            Self { rows: preview.sample().clone(), verdict: Some(preview.verdict().clone()), ..Self::of(&details) };
        Self { handle: Some(Handle::here(Held::Preview(preview))), ..reply }
    }
}

/// What a database holds, as far as the access rules let a caller see it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SchemaDetails<'a> {
    #[serde(flatten)]
    schema: &'a Schema,
    /// The compact form for prompts.
    text: String,
}

impl From<&Schema> for Reply {
    fn from(schema: &Schema) -> Self {
        Self::of(&SchemaDetails { schema, text: schema.to_string() })
    }
}
