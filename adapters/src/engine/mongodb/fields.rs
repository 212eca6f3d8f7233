//! Infers the fields of a collection from a sample.

use std::collections::{BTreeSet, HashMap};

use bson::{Bson, Document};

use crate::Field;

/// Documents whose keys are data would otherwise list them all.
const MAX_FIELDS: usize = 200;

const MAX_DEPTH: usize = 4;

#[derive(Default)]
struct Seen {
    /// The order in which it first appeared.
    position: usize,
    types: BTreeSet<String>,
    /// The documents that have it and where it is not null.
    documents: BTreeSet<usize>,
}

pub(super) fn infer(sample: &[Document]) -> Vec<Field> {
    let mut seen = HashMap::new();
    sample.iter().enumerate().for_each(|(number, document)| visit(document, "", 0, number, &mut seen));
    let mut seen: Vec<_> = seen.into_iter().collect();
    seen.sort_by_key(|(_, seen)| seen.position);
    let field = |(name, seen): (String, Seen)| {
        // An empty array says nothing that a full one does not.
        let has_elements = seen.types.iter().any(|name| name.starts_with("array<"));
        let types: Vec<_> = seen.types.into_iter().filter(|name| !has_elements || name != "array").collect();
        let type_name = if types.is_empty() { "null".into() } else { types.join("|") };
        Field { name, type_name, nullable: seen.documents.len() < sample.len(), comment: None }
    };
    seen.into_iter().map(field).collect()
}

fn visit(document: &Document, prefix: &str, depth: usize, number: usize, seen: &mut HashMap<String, Seen>) {
    for (key, value) in document {
        let (path, position) = (format!("{prefix}{key}"), seen.len());
        if position >= MAX_FIELDS && !seen.contains_key(&path) {
            continue;
        }
        let field = seen.entry(path.clone()).or_insert_with(|| Seen { position, ..Seen::default() });
        if *value != Bson::Null {
            field.types.insert(type_of(value));
            field.documents.insert(number);
        }
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for nested in values.iter().filter_map(Bson::as_document).take(if depth < MAX_DEPTH { 10 } else { 0 }) {
            visit(nested, &format!("{path}."), depth + 1, number, seen);
        }
    }
}

/// The names that `$type` uses.
fn type_of(value: &Bson) -> String {
    let name = match value {
        Bson::Array(items) => return items.first().map_or("array".into(), |item| format!("array<{}>", type_of(item))),
        Bson::Double(_) => "double",
        Bson::String(_) => "string",
        Bson::Document(_) => "object",
        Bson::Boolean(_) => "bool",
        Bson::Null => "null",
        Bson::Int32(_) => "int",
        Bson::Int64(_) => "long",
        Bson::Decimal128(_) => "decimal",
        Bson::ObjectId(_) => "objectId",
        Bson::DateTime(_) => "date",
        Bson::Timestamp(_) => "timestamp",
        Bson::Binary(_) => "binData",
        Bson::RegularExpression(_) => "regex",
        _ => "other",
    };
    name.into()
}
