//! Infers the fields of a MongoDB collection from a sample of its documents.

use std::collections::{BTreeSet, HashMap};

use bson::{RawBsonRef, RawDocument};
use sandal_core::catalog::Column;

use crate::rows::{Caps, Row, Rows};

/// How much of a collection is read.
pub(crate) const SAMPLE: Caps = Caps { rows: 100, bytes: 16 << 20 };

/// Past this many, the most deeply nested fields are left out.
const MAX_FIELDS: usize = 300;

const MAX_DEPTH: usize = 5;

/// The elements of one array that are looked into.
const MAX_ELEMENTS: usize = 10;

/// With fewer keys than this, a document is taken for a record, whatever they look like.
const LEAST_MAP_KEYS: usize = 8;

/// A value, and the position in the sample of the document that it is in.
type Occurrence<'a> = (usize, RawBsonRef<'a>);

/// The fields, with nested ones as dotted paths. The keys of a map, which are data, are one field named `*`.
pub(crate) fn fields(sample: &Rows) -> Vec<Column> {
    let documents: Vec<_> = sample.iter().filter_map(Row::document).enumerate().collect();
    let mut found = Vec::new();
    describe(&documents, "", 1, documents.len(), &mut found);
    let mut depths: Vec<_> = found.iter().map(|(depth, _)| *depth).collect();
    depths.sort_unstable();
    let too_deep = depths.get(MAX_FIELDS).map_or(usize::MAX, |depth| (*depth).max(2));
    found.into_iter().filter(|(depth, _)| *depth < too_deep).map(|(_, column)| column).collect()
}

fn describe(
    documents: &[(usize, &RawDocument)],
    prefix: &str,
    depth: usize,
    sampled: usize,
    found: &mut Vec<(usize, Column)>,
) {
    for (key, occurrences) in merge_map_keys(by_key(documents), depth == 1) {
        let name = format!("{prefix}{key}");
        let present = occurrences.iter().filter(|(_, value)| *value != RawBsonRef::Null);
        let nullable = present.clone().map(|(number, _)| number).collect::<BTreeSet<_>>().len() < sampled;
        let type_name = types_of(present.map(|(_, value)| *value));
        found.push((depth, Column { name: name.clone(), type_name, nullable, ..Column::default() }));
        let mut nested = Vec::new();
        for (number, value) in occurrences {
            let elements = value.as_array().into_iter().flatten().flatten().take(MAX_ELEMENTS);
            nested.extend(elements.chain([value]).filter_map(RawBsonRef::as_document).map(|inner| (number, inner)));
        }
        if depth < MAX_DEPTH {
            describe(&nested, &(name + "."), depth + 1, sampled, found);
        }
    }
}

/// In the order in which the keys first appear.
fn by_key<'a>(documents: &[(usize, &'a RawDocument)]) -> Vec<(&'a str, Vec<Occurrence<'a>>)> {
    let (mut keys, mut positions) = (Vec::<(&str, Vec<_>)>::new(), HashMap::new());
    for (number, document) in documents {
        for (key, value) in document.iter().flatten() {
            let position = *positions.entry(key.as_str()).or_insert(keys.len());
            match keys.get_mut(position) {
                Some((_, occurrences)) => occurrences.push((*number, value)),
                None => keys.push((key.as_str(), vec![(*number, value)])),
            }
        }
    }
    keys
}

/// Keys are data if many look like ids or dates, or if in a nested document they are many and seldom repeat.
fn merge_map_keys<'a>(keys: Vec<(&'a str, Vec<Occurrence<'a>>)>, is_top: bool) -> Vec<(&'a str, Vec<Occurrence<'a>>)> {
    let rare = keys.iter().filter(|(_, occurrences)| occurrences.len() <= 2).count();
    let has_common = keys.iter().any(|(_, occurrences)| occurrences.len() > 2);
    let documents: BTreeSet<_> = keys.iter().flat_map(|(_, all)| all).map(|(number, _)| number).collect();
    let is_map =
        !is_top && documents.len() > 2 && rare >= 2 * LEAST_MAP_KEYS && (!has_common || rare * 4 >= keys.len() * 3);
    let has_ids = keys.iter().filter(|(key, _)| looks_like_data(key)).count() >= LEAST_MAP_KEYS;
    let (entries, mut fields): (Vec<_>, Vec<_>) =
        keys.into_iter().partition(|(key, _)| is_map || has_ids && looks_like_data(key));
    if !entries.is_empty() {
        fields.push(("*", entries.into_iter().flat_map(|(_, occurrences)| occurrences).collect()));
    }
    fields
}

fn looks_like_data(key: &str) -> bool {
    let digits = key.bytes().filter(u8::is_ascii_digit).count();
    digits >= 4 || digits == key.len() || key.contains('@')
}

fn types_of<'a>(values: impl Iterator<Item = RawBsonRef<'a>>) -> String {
    let mut types: BTreeSet<_> = values.map(|value| type_of(value, MAX_DEPTH)).collect();
    // An empty array says nothing that a full one does not.
    if types.iter().any(|name| name.starts_with("array<")) {
        types.remove("array");
    }
    if types.is_empty() { "null".into() } else { Vec::from_iter(types).join("|") }
}

/// The names that `$type` uses, with the element of an array down to `depth` levels.
fn type_of(value: RawBsonRef<'_>, depth: usize) -> String {
    let name = match value {
        RawBsonRef::Array(items) => match items.into_iter().flatten().next() {
            Some(item) if depth > 0 => return format!("array<{}>", type_of(item, depth - 1)),
            _ => "array",
        },
        RawBsonRef::Double(_) => "double",
        RawBsonRef::String(_) => "string",
        RawBsonRef::Document(_) => "object",
        RawBsonRef::Boolean(_) => "bool",
        RawBsonRef::Null => "null",
        RawBsonRef::Int32(_) => "int",
        RawBsonRef::Int64(_) => "long",
        RawBsonRef::Decimal128(_) => "decimal",
        RawBsonRef::ObjectId(_) => "objectId",
        RawBsonRef::DateTime(_) => "date",
        RawBsonRef::Timestamp(_) => "timestamp",
        RawBsonRef::Binary(_) => "binData",
        RawBsonRef::RegularExpression(_) => "regex",
        _ => "other",
    };
    name.into()
}
