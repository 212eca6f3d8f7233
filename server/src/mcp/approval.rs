//! The form that asks a person about a write, and what their reply means.

use rmcp::ErrorData;
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use sandal_adapters::{Approval, Pending, Reply};
use serde_json::{Map, Value, json};

/// The form always has a required field with no default, since some clients accept an empty form unasked.
pub fn form(pending: &Pending) -> Result<ElicitRequestParams, ErrorData> {
    let (name, field, question) = match &pending.phrase {
        Some(phrase) => (
            "phrase",
            json!({"type": "string", "title": "Confirmation phrase"}),
            format!("Type \"{phrase}\" to confirm."),
        ),
        None => ("approve", json!({"type": "boolean", "title": "Run this statement"}), "Run it?".to_owned()),
    };
    let mut properties = Map::from_iter([(name.to_owned(), field)]);
    if pending.uncounted {
        let about = "More than this rolls it back. Leave it empty to accept that no ceiling is enforced.";
        let ceiling = json!({"type": "integer", "minimum": 0, "title": "Most rows to change", "description": about});
        properties.insert("max_affected".to_owned(), ceiling);
    }
    let schema = serde_json::from_value(json!({"type": "object", "properties": properties, "required": [name]}));
    Ok(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!("Connection: {}\n\n{}\n\n{question}", pending.connection, pending.message),
        requested_schema: schema.map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
    })
}

/// Only an accepted form with its field filled in approves. The adapters check the phrase.
pub fn reply(result: ElicitResult, approver: String) -> Reply {
    match result.action {
        ElicitationAction::Accept => {}
        ElicitationAction::Decline => return Reply::Declined,
        _ => return Reply::Cancelled,
    }
    let content = result.content.unwrap_or_default();
    let approval = match (content.get("approve"), content.get("phrase").and_then(Value::as_str)) {
        (Some(Value::Bool(true)) | None, Some(phrase)) if !phrase.is_empty() => Approval::by(approver).phrase(phrase),
        (Some(Value::Bool(true)), _) => Approval::by(approver),
        _ => return Reply::Declined,
    };
    match content.get("max_affected").filter(|ceiling| !ceiling.is_null()).map(Value::as_u64) {
        None => Reply::Approved(approval.accept_uncounted()),
        Some(Some(rows)) => Reply::Approved(approval.max_affected(rows)),
        Some(None) => Reply::Declined,
    }
}
