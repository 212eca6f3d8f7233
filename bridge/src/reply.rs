//! What a host gets back.

use std::sync::Arc;

use sandal_adapters::{
    Dialect, Explanation, Outcome, Preview, QueryResult, Rows, Schema, Status, TableRows, ToolDefinition, Verdict,
};
use schemars::JsonSchema;
use serde::Serialize;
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
#[derive(Serialize)]
pub(crate) struct ToolDetails {
    /// The text of a JSON object for the model.
    pub output: String,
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

/// A number of rows of one table.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TableRows")]
pub(crate) struct Counted {
    table: String,
    rows: u64,
}

/// What a write did.
#[derive(Serialize, JsonSchema)]
pub(crate) struct OutcomeDetails {
    /// Always `applied`, except for a domain tool.
    #[schemars(with = "String")]
    status: Status,
    /// The rows that the statement changed, or for a failed precondition, would have changed.
    affected: Option<u64>,
    /// The rows that foreign keys changed besides.
    #[schemars(with = "Vec<Counted>")]
    cascades: Vec<TableRows>,
}

impl From<Outcome> for Reply {
    fn from(Outcome { verdict, status, affected, cascades, rows, .. }: Outcome) -> Self {
        Self { rows, verdict: Some(verdict), ..Self::of(&OutcomeDetails { status, affected, cascades }) }
    }
}

/// What a write would do.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PreviewDetails<'a> {
    id: &'a str,
    /// The statement, as it was given.
    query: &'a str,
    /// Whether a person must approve it.
    needs_approval: bool,
    /// What the person must type, if anything.
    phrase: Option<&'a str>,
    /// The rows that it selects, inserts or destroys, without cascades.
    affected: Option<u64>,
    /// The rows that foreign keys would change besides.
    #[schemars(with = "Vec<Counted>")]
    cascades: &'a [TableRows],
    /// The rows that a DROP or TRUNCATE would destroy.
    #[schemars(with = "Vec<Counted>")]
    lost: &'a [TableRows],
    /// The most rows that an approval allows in all, unless it names another number.
    ceiling: Option<u64>,
    /// Its rows could not all be counted, so an approval must name a ceiling or accept that there is none.
    uncounted: bool,
    /// A failure undoes all of it.
    atomic: bool,
    triggers: &'a [String],
    notes: &'a [String],
    /// What to show the person.
    text: String,
}

impl From<Preview> for Reply {
    fn from(preview: Preview) -> Self {
        Arc::new(preview).into()
    }
}

impl From<Arc<Preview>> for Reply {
    fn from(preview: Arc<Preview>) -> Self {
        let details = PreviewDetails {
            id: preview.id(),
            query: preview.query(),
            needs_approval: preview.needs_approval(),
            phrase: preview.phrase(),
            affected: preview.affected,
            cascades: &preview.cascades,
            lost: &preview.lost,
            ceiling: preview.ceiling,
            uncounted: preview.uncounted,
            atomic: preview.atomic,
            triggers: &preview.triggers,
            notes: &preview.notes,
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
