//! Writes commands as canonical Extended JSON, and takes the values out of that for logs.

use bson::{Bson, Document};
use serde_json::Value;

use super::{MAX_DEPTH, constructors::is_type_key, too_deep};
use crate::{finding::Stop, redacted::Redacted};

/// One command, or an array of several. bson's own conversion would first copy the whole tree.
pub(super) fn write_all(commands: &[Document], size_hint: usize) -> Result<String, Stop> {
    let mut json = String::with_capacity(size_hint * 3 / 2 + 96);
    match commands {
        [command] => write_document(command, 0, &mut json)?,
        _ => write_list(commands, &mut json, |command, json| write_document(command, 0, json))?,
    }
    Ok(json)
}

fn write_list<T>(
    items: &[T],
    json: &mut String,
    write: impl Fn(&T, &mut String) -> Result<(), Stop>,
) -> Result<(), Stop> {
    json.push('[');
    for (position, item) in items.iter().enumerate() {
        *json += if position == 0 { "" } else { "," };
        write(item, json)?;
    }
    json.push(']');
    Ok(())
}

fn write_document(document: &Document, depth: usize, json: &mut String) -> Result<(), Stop> {
    json.push('{');
    for (position, (key, value)) in document.iter().enumerate() {
        *json += if position == 0 { "" } else { "," };
        write_text(key, json);
        json.push(':');
        write_value(value, depth + 1, json)?;
    }
    json.push('}');
    Ok(())
}

fn write_value(value: &Bson, depth: usize, json: &mut String) -> Result<(), Stop> {
    match value {
        // Room is left for a type's wrapper, so that the text can be read again.
        _ if depth + 3 > MAX_DEPTH => return Err(too_deep(None)),
        Bson::String(text) => write_text(text, json),
        Bson::Document(document) => write_document(document, depth, json)?,
        Bson::Array(items) => write_list(items, json, |item, json| write_value(item, depth + 1, json))?,
        Bson::Int32(number) => json.extend(["{\"$numberInt\":\"", itoa::Buffer::new().format(*number), "\"}"]),
        Bson::Boolean(flag) => *json += if *flag { "true" } else { "false" },
        Bson::Null => *json += "null",
        other => *json += &other.clone().into_canonical_extjson().to_string(),
    }
    Ok(())
}

fn write_text(text: &str, json: &mut String) {
    if text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        *json += &Value::from(text).to_string();
    } else {
        json.extend(["\"", text, "\""]);
    }
}

/// Commands whose first value names a collection. That of any other, known or not, could be anything.
const ON_COLLECTIONS: &[&str] = &[
    "find",
    "aggregate",
    "count",
    "distinct",
    "insert",
    "update",
    "delete",
    "findAndModify",
    "findandmodify",
    "create",
    "collMod",
    "drop",
    "renameCollection",
    "convertToCapped",
    "createIndexes",
    "dropIndexes",
    "deleteIndexes",
    "listIndexes",
    "collStats",
    "validate",
    "compact",
    "reIndex",
];

/// Keys whose string is a name in the database, when they stand in a command or a stage.
const NAMING_KEYS: &[&str] =
    &["from", "as", "localField", "foreignField", "into", "coll", "$out", "$merge", "$unionWith", "$count"];

/// Keys under which everything is the user's data, so that not even a `$` marks a path.
const DATA_KEYS: &[&str] = &["filter", "query", "q", "$match", "documents", "$literal", "pwd", "comment"];

pub(crate) fn redact(json: &str) -> Option<Redacted> {
    let mut commands: Value = serde_json::from_str(json).ok()?;
    for command in if let Value::Array(commands) = &mut commands {
        commands.as_mut_slice()
    } else {
        std::slice::from_mut(&mut commands)
    } {
        redact_command(command);
    }
    let text = commands.to_string();
    Some(Redacted::new(text.clone(), text.bytes()))
}

fn redact_command(command: &mut Value) {
    let Value::Object(fields) = command else { return };
    let has_names = fields.keys().next().is_some_and(|name| ON_COLLECTIONS.contains(&name.as_str()));
    for (position, (key, value)) in fields.iter_mut().enumerate() {
        match key.as_str() {
            "explain" if position == 0 => redact_command(value),
            _ if has_names
                && (position == 0 || matches!(key.as_str(), "key" | "viewOn" | "to"))
                && value.is_string() => {}
            _ => redact_member(key, value, has_names && key == "pipeline"),
        }
    }
}

/// `has_paths` says that a string that starts with `$` names a field here.
fn redact_member(key: &str, value: &mut Value, has_paths: bool) {
    let has_paths = key == "$expr" || has_paths && !DATA_KEYS.contains(&key);
    match value {
        Value::Object(fields) if !fields.keys().any(|key| is_type_key(key) || key == "$param") => {
            let names_things =
                has_paths && matches!(key, "$lookup" | "$graphLookup" | "$merge" | "$unionWith" | "pipeline");
            for (key, value) in fields
                .iter_mut()
                .filter(|(key, value)| !(names_things && value.is_string() && NAMING_KEYS.contains(&key.as_str())))
            {
                redact_member(key, value, has_paths);
            }
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| redact_member(key, item, has_paths));
            // A list's length is not part of its shape.
            items.dedup();
        }
        Value::String(text)
            if has_paths && text.starts_with('$') && text.chars().all(|c| c.is_alphanumeric() || "$_.".contains(c)) => {
        }
        _ => *value = "?".into(),
    }
}
