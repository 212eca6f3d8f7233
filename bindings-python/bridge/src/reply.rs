//! What a host gets back.

use sandal_adapters::{Explanation, Outcome, Preview, QueryResult, Rows, Schema, Verdict};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::Indexing;

/// The answer to a request.
#[derive(Debug, Default)]
pub struct Reply {
    /// Whatever is neither rows nor the verdict.
    pub details: Json,
    /// The rows that were read or returned, or a preview's sample.
    pub rows: Rows,
    /// The verdict, with spans in the host's units.
    pub verdict: Option<Verdict>,
}

pub(crate) fn extended(mut object: Json, key: &str, value: impl Serialize) -> Json {
    if let Json::Object(fields) = &mut object {
        fields.insert(key.to_owned(), json!(value));
    }
    object
}

impl Reply {
    pub(crate) fn indexed(mut self, indexing: Indexing, query: Option<&str>) -> Self {
        self.verdict.iter_mut().for_each(|verdict| indexing.apply(verdict, query));
        self
    }

    pub(crate) fn with(self, key: &str, value: impl Serialize) -> Self {
        Self { details: extended(self.details, key, value), ..self }
    }
}

impl From<Json> for Reply {
    fn from(details: Json) -> Self {
        Self { details, ..Self::default() }
    }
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

impl From<Explanation> for Reply {
    fn from(Explanation { verdict, plan, cost, .. }: Explanation) -> Self {
        Self { details: json!({"plan": plan, "cost": cost}), ..verdict.into() }
    }
}

impl From<Outcome> for Reply {
    fn from(Outcome { verdict, status, affected, cascades, rows, .. }: Outcome) -> Self {
        let details = json!({"status": status, "affected": affected, "cascades": cascades});
        Self { details, rows, verdict: Some(verdict) }
    }
}

/// A host keeps a preview as its stored JSON, which is checked again when it comes back.
impl From<&Preview> for Reply {
    fn from(preview: &Preview) -> Self {
        let details = json!({
            "id": preview.id(), "query": preview.query(), "text": preview.to_string(),
            "needs_approval": preview.needs_approval(), "phrase": preview.phrase(),
            "affected": preview.affected, "cascades": preview.cascades, "lost": preview.lost,
            "ceiling": preview.ceiling, "uncounted": preview.uncounted, "atomic": preview.atomic,
            "triggers": preview.triggers, "notes": preview.notes, "stored": serde_json::to_string(preview).ok(),
        });
        Self { details, rows: preview.sample().clone(), verdict: Some(preview.verdict().clone()) }
    }
}

impl From<&Schema> for Reply {
    fn from(schema: &Schema) -> Self {
        json!({"tables": schema.tables, "text": schema.to_string()}).into()
    }
}
