//! Builds the stages that take denied fields out of documents. `$unset` cannot: it knows no `*`, and no other letter
//! case.

use bson::{Bson, Document, bson, doc};

use crate::FieldPath;

pub(super) fn stages<'a>(paths: impl Iterator<Item = &'a FieldPath>) -> Vec<Bson> {
    let (top, nested): (Vec<_>, Vec<_>) = paths.partition(|path| path.depth() == 1);
    let mut roots = Vec::new();
    if !top.is_empty() {
        roots.push(without_keys("$$ROOT", top.iter().map(|path| key_matches(path, 0)).collect()));
    }
    roots.extend(nested.iter().map(|path| without("$$ROOT", path, 0)));
    roots.into_iter().map(|root| bson!({ "$replaceWith": root })).collect()
}

/// Whether a stage could be one of ours.
pub(super) fn resembles(stage: &Document) -> bool {
    stage.get_document("$replaceWith").is_ok_and(|root| root.contains_key("$arrayToObject"))
}

/// `document`, which `depth` keys of `path` lead to, without the field at its end.
fn without(document: &str, path: &FieldPath, depth: usize) -> Document {
    if depth + 1 >= path.depth() {
        return without_keys(document, vec![key_matches(path, depth)]);
    }
    let value = doc! { "$cond": [key_matches(path, depth), within_value(path, depth + 1), "$$field.v"] };
    let fields =
        doc! { "input": { "$objectToArray": document }, "as": "field", "in": { "k": "$$field.k", "v": value } };
    doc! { "$arrayToObject": { "$map": fields } }
}

fn without_keys(document: &str, tests: Vec<Document>) -> Document {
    let open = doc! { "input": { "$objectToArray": document }, "as": "field", "cond": { "$not": { "$or": tests } } };
    doc! { "$arrayToObject": { "$filter": open } }
}

/// `$$field.v`, which is a document, an array of them or anything else.
fn within_value(path: &FieldPath, depth: usize) -> Document {
    let is_array = doc! { "$isArray": "$$field.v" };
    // An expression cannot recurse, so an array within the array is kept only if it holds plain values.
    let types = doc! { "$map": { "input": "$$item", "in": { "$type": "$$this" } } };
    let nests = doc! { "$size": { "$setIntersection": [types, ["object", "array"]] } };
    let branches = bson!([
        { "case": { "$eq": [{ "$type": "$$item" }, "object"] }, "then": without("$$item", path, depth) },
        { "case": { "$isArray": "$$item" }, "then": { "$cond": [nests, null, "$$item"] } },
    ]);
    let items = doc! { "$map": {
        "input": { "$cond": [&is_array, "$$field.v", ["$$field.v"]] },
        "as": "item",
        "in": { "$switch": { "branches": branches, "default": "$$item" } },
    } };
    doc! { "$let": { "vars": { "items": items }, "in": { "$cond": [is_array, "$$items", { "$first": "$$items" }] } } }
}

/// A pattern, since `$eq` would follow the operation's collation.
fn key_matches(path: &FieldPath, depth: usize) -> Document {
    let (pattern, options) = match path.names.get(depth) {
        Some(name) => (escaped(name), ""),
        None => {
            let pattern = path.patterns.get(depth - path.names.len()).map_or("*", String::as_str);
            (pattern.split('*').map(escaped).collect::<Vec<_>>().join(".*"), "is")
        }
    };
    doc! { "$regexMatch": { "input": "$$field.k", "regex": format!("^{pattern}\\z"), "options": options } }
}

/// A regular expression that matches this text.
pub(super) fn escaped(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_punctuation() {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}
