//! Applies the calls that follow `find` or `aggregate`.

use bson::{Bson, Document, doc};

use super::{
    Request,
    methods::{command, counted_exactly},
    shell::Call,
    values::is_truthy,
};
use crate::{Rule, finding::Stop};

pub(super) fn verbosity(call: &mut Call<'_>) -> Result<Bson, Stop> {
    let verbosity = match call.optional() {
        Some(name @ Bson::String(_)) => name,
        Some(flag) if is_truthy(&flag) => "allPlansExecution".into(),
        _ => "queryPlanner".into(),
    };
    call.finish().map(|()| verbosity)
}

pub(super) fn apply<'a>(
    request: &mut Request,
    method: &str,
    calls: impl Iterator<Item = Call<'a>>,
    mut explained: Option<Bson>,
) -> Result<(), Stop> {
    // What was counted or explained is no cursor any more.
    let mut cursor = method;
    for mut call in calls {
        let Some(command) = request.commands.first_mut() else { break };
        let is_listing =
            matches!(method, "distinct" | "getIndexes" | "getCollectionInfos" | "listCollections" | "listIndexes");
        match (cursor, call.name) {
            (_, "pretty") | ("find" | "aggregate", "toArray" | "finish") => {}
            (_, "toArray") if is_listing => {}
            ("find" | "aggregate", "explain") => (explained, cursor) = (Some(verbosity(&mut call)?), ""),
            ("find" | "aggregate", "readPref") => drop(call.rest()),
            ("find" | "aggregate", "readConcern") => {
                drop(command.insert("readConcern", doc! { "level": call.required()? }))
            }
            ("find" | "aggregate", "maxTimeMS" | "hint" | "comment" | "collation")
            | ("find", "sort" | "limit" | "skip" | "batchSize" | "min" | "max" | "projection") => {
                command.insert(call.name, call.required()?);
            }
            ("find", "project") => drop(command.insert("projection", call.required()?)),
            ("find" | "aggregate", "allowDiskUse")
            | ("find", "returnKey" | "showRecordId" | "allowPartialResults" | "noCursorTimeout") => {
                command.insert(call.name, call.optional().is_none_or(|flag| is_truthy(&flag)));
            }
            ("find", "tailable") => return Err(call.refuse(Rule::ChangeStream)),
            ("find", "next" | "tryNext") => (_, cursor) = (command.insert("limit", 1), ""),
            ("find", "count" | "size" | "itcount" | "length") => {
                call.optional();
                (*command, cursor) = (count_of(std::mem::take(command)), "");
            }
            ("aggregate", "batchSize") => drop(command.insert("cursor", doc! { "batchSize": call.required()? })),
            ("aggregate", "sort" | "skip" | "limit" | "next" | "itcount" | "length") => {
                let stage = match call.name {
                    "next" => doc! { "$limit": 1 },
                    "itcount" | "length" => doc! { "$count": "n" },
                    name => doc! { format!("${name}"): call.required()? },
                };
                command.get_array_mut("pipeline").map_err(|_| call.misuse("needs a pipeline"))?.push(stage.into());
            }
            _ => return Err(call.refuse(Rule::ShellCode)),
        }
        call.finish()?;
    }
    for command in request.commands.iter_mut().filter(|_| explained.is_some()) {
        *command = command! { "explain": std::mem::take(command), "verbosity": explained.clone() };
    }
    Ok(())
}

fn count_of(find: Document) -> Document {
    let field = |(key, value): (String, Bson)| match key.as_str() {
        "find" => Some(("count".to_owned(), value)),
        "filter" => Some(("query".to_owned(), counted_exactly(value.as_document()?.clone()).into())),
        "projection" | "sort" | "batchSize" | "allowDiskUse" => None,
        _ => Some((key, value)),
    };
    find.into_iter().filter_map(field).collect()
}
