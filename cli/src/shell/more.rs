//! mongosh's `it`, which shows the documents after those that were shown.

use sandal_adapters::bson::{Bson, Document, doc};
use sandal_adapters::{Dialect, Guard, Inputs, Policy, Tier, Value};

use crate::operation::{Operation, Report};

/// The read of the documents that a cut result left out. No cursor stays open, so it is the same read with a skip.
pub fn continuation(report: &Report, dialect: Dialect) -> Option<Operation> {
    let rows = &report.answer.rows;
    if dialect != Dialect::Mongodb || report.ran() != Some(Tier::Read) || !rows.truncated() || rows.is_empty() {
        return None;
    }
    let shown = i64::try_from(rows.len()).ok()?;
    let mut command = as_written(&report.operation)?;
    let number = |command: &Document, key: &str| {
        command.get(key).and_then(|value| value.as_i64().or(value.as_i32().map(i64::from)))
    };
    if let Ok(pipeline) = command.get_array_mut("pipeline") {
        pipeline.push(doc! {"$skip": shown}.into());
    } else if command.contains_key("find") {
        command.insert("skip", number(&command, "skip").unwrap_or(0) + shown);
        if let Some(limit) = number(&command, "limit").filter(|limit| *limit > shown) {
            command.insert("limit", limit - shown);
        }
    } else {
        return None;
    }
    Some(Operation { query: Bson::Document(command).into_canonical_extjson().to_string(), params: Vec::new() })
}

/// The command with its own limit, and without the one that the guard adds.
fn as_written(operation: &Operation) -> Option<Document> {
    let mut policy = Policy::default();
    policy.limits.max_rows = u64::from(u32::MAX);
    let params = operation.params.iter().map(|param| Bson::try_from(Value::to_json(param)).ok());
    let params: Vec<_> = params.collect::<Option<_>>()?;
    let inputs = Inputs { now: Some(std::time::SystemTime::now()), params: Some(&params) };
    let verdict = Guard::new(Dialect::Mongodb, policy).check_with(&operation.query, inputs);
    let mut command = verdict.plan().commands.first()?.clone();
    if verdict.limited {
        command.remove("limit");
        if let Ok(pipeline) = command.get_array_mut("pipeline") {
            pipeline.pop_if(|stage| stage.as_document().is_some_and(|stage| stage.contains_key("$limit")));
        }
    }
    Some(command)
}
