//! What an update will make of a document, found by a read. The server does the arithmetic, so its types hold.

use bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf, bson, doc};

use super::super::failure::unreadable;
use super::super::reply::decode;
use super::raw::value_at;
use super::session::Session;
use super::statements::Change;
use crate::{Error, ErrorCode, Result};

/// The documents travel to the server and back in one command.
const MOST_BYTES: usize = 4 << 20;

pub(super) struct Foreseen<'a> {
    /// One for each document, or none if they are too large.
    pub after: Vec<RawDocumentBuf>,
    /// The paths whose values only the write itself can tell.
    pub unknown: Vec<&'a str>,
}

/// `is_new` says that the one document is what an upsert starts from.
pub(super) async fn foresee<'a>(
    session: &mut Session,
    collection: &str,
    change: &Change<'a>,
    documents: &[&RawDocument],
    is_new: bool,
) -> Result<Foreseen<'a>> {
    let (mut stages, mut unknown) = (Vec::new(), Vec::new());
    match change.update {
        Some(Bson::Array(own)) => stages.clone_from(own),
        Some(replacement) if change.operators().is_none() => {
            stages
                .push(bson!({ "$replaceWith": { "$mergeObjects": [{ "_id": "$_id" }, { "$literal": replacement }] } }));
        }
        _ => {
            let applies = |(operator, ..): &(&str, &str, &Bson)| is_new || *operator != "$setOnInsert";
            for (operator, path, value) in change.assignments().filter(applies) {
                // `$set` in a pipeline would go into every element of an array, and knows no positions.
                let is_plain =
                    !path.contains('$') && documents.iter().all(|document| value_at(document, path).0 == path);
                match stages_for(operator, path, value) {
                    Some(own) if is_plain => stages.extend(own),
                    _ => unknown.push(path),
                }
            }
        }
    }
    Ok(Foreseen { after: evaluate(session, collection, change, documents, stages).await?.unwrap_or_default(), unknown })
}

/// What some stages make of documents that we hold, under a statement's variables and collation, unless they are too large.
pub(super) async fn evaluate(
    session: &mut Session,
    collection: &str,
    change: &Change<'_>,
    documents: &[&RawDocument],
    stages: Vec<Bson>,
) -> Result<Option<Vec<RawDocumentBuf>>> {
    if documents.iter().map(|document| document.as_bytes().len()).sum::<usize>() > MOST_BYTES {
        return Ok(None);
    }
    let given = documents.iter().map(|document| decode(document)).collect::<Result<Vec<_>>>()?;
    // `$facet` gives one document even for an empty collection, on servers that lack `$documents` too.
    let source = [
        bson!({ "$limit": 1 }),
        bson!({ "$facet": { "none": [{ "$count": "n" }] } }),
        bson!({ "$replaceWith": { "given": { "$literal": given } } }),
        bson!({ "$unwind": "$given" }),
        bson!({ "$replaceWith": "$given" }),
    ];
    let pipeline: Vec<_> = source.into_iter().chain(stages).collect();
    let cursor = doc! { "batchSize": i32::MAX };
    let mut read = doc! { "aggregate": collection, "pipeline": pipeline, "cursor": cursor, "let": change.variables() };
    read.extend(change.matched.options.get("collation").map(|collation| ("collation".to_owned(), collation.clone())));
    let reply = session.aside(&read).await?;
    let found = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch")).map_err(unreadable)?;
    let after = found.iter().filter_map(Bson::as_document).map(RawDocumentBuf::try_from);
    after.collect::<Result<_, _>>().map(Some).map_err(unreadable)
}

/// The stages that do what an update operator does, if any can.
fn stages_for(operator: &str, path: &str, argument: &Bson) -> Option<Vec<Bson>> {
    let (old, value) = (format!("${path}"), bson!({ "$literal": argument }));
    let is_missing = bson!({ "$eq": [{ "$type": &old }, "missing"] });
    let (items, size) = (bson!({ "$ifNull": [&old, []] }), bson!({ "$size": &old }));
    let if_there = |new: Bson| bson!({ "$cond": [&is_missing, "$$REMOVE", new] });
    let without =
        |gone: Bson| if_there(bson!({ "$filter": { "input": &old, "cond": { "$not": { "$in": ["$$this", gone] } } } }));
    let new = match operator {
        "$set" | "$setOnInsert" => value,
        "$unset" => return Some(vec![bson!({ "$unset": path })]),
        "$rename" => {
            let target = argument.as_str()?;
            let moved = bson!({ "$cond": [&is_missing, format!("${target}"), &old] });
            return Some(vec![bson!({ "$set": { target: moved } }), bson!({ "$unset": path })]);
        }
        "$inc" => bson!({ "$add": [{ "$ifNull": [&old, 0] }, value] }),
        "$mul" => bson!({ "$multiply": [{ "$ifNull": [&old, 0] }, value] }),
        "$min" | "$max" => {
            let comparison = if operator == "$min" { "$lt" } else { "$gt" };
            bson!({ "$cond": [{ "$or": [&is_missing, { comparison: [&value, &old] }] }, &value, &old] })
        }
        "$push" => bson!({ "$concatArrays": [items, { "$literal": added(argument)? }] }),
        "$addToSet" => bson!({ "$reduce": {
            "input": { "$literal": added(argument)? },
            "initialValue": items,
            "in": { "$concatArrays": ["$$value", { "$cond": [{ "$in": ["$$this", "$$value"] }, [], ["$$this"]] }] },
        } }),
        "$pop" => {
            let fewer = bson!({ "$max": [{ "$subtract": [size, 1] }, 0] });
            let sign = bson!({ "$cond": [{ "$lt": [value, 0] }, -1, 1] });
            if_there(bson!({ "$slice": [&old, { "$multiply": [fewer, sign] }] }))
        }
        "$pullAll" => without(value),
        "$pull" if !matches!(argument, Bson::Document(_) | Bson::RegularExpression(_)) => without(bson!([value])),
        _ => return None,
    };
    Some(vec![bson!({ "$set": { path: new } })])
}

/// The elements that `$push` or `$addToSet` appends, unless it also sorts, cuts or places them.
fn added(argument: &Bson) -> Option<Bson> {
    match argument.as_document().and_then(|options| Some((options.get("$each")?, options.len()))) {
        Some((each, 1)) => Some(each.clone()),
        Some(_) => None,
        None => Some(bson!([argument])),
    }
}

/// The document that an upsert starts from: the fields that its filter tests for equality.
pub(super) fn seed(change: &Change<'_>) -> Result<RawDocumentBuf> {
    fn collect(filter: &Document, seed: &mut Document) {
        for (path, test) in filter {
            let operators = test.as_document().filter(|test| test.keys().any(|key| key.starts_with('$')));
            match (path.as_str(), operators.map_or(Some(test), |operators| operators.get("$eq"))) {
                ("$and", Some(Bson::Array(all))) => {
                    all.iter().filter_map(Bson::as_document).for_each(|it| collect(it, seed))
                }
                (_, None | Some(Bson::RegularExpression(_))) => {}
                (path, _) if path.starts_with('$') => {}
                (path, Some(value)) => place(seed, path, value),
            }
        }
    }
    fn place(document: &mut Document, path: &str, value: &Bson) {
        match path.split_once('.') {
            None => _ = document.insert(path, value),
            Some((parent, rest)) => {
                let parent = document.entry(parent).or_insert(bson!({})).as_document_mut();
                parent.into_iter().for_each(|parent| place(parent, rest, value));
            }
        }
    }
    let mut seed = Document::new();
    collect(&change.matched.filter, &mut seed);
    RawDocumentBuf::try_from(&seed).map_err(unreadable)
}

/// Why the update is certain to fail on this document, if it is.
pub(super) fn misfit(change: &Change<'_>, document: &RawDocument) -> Option<Error> {
    change.assignments().find_map(|(operator, path, _)| {
        let (reached, value) = value_at(document, path);
        let is_number = |value| {
            matches!(
                value,
                RawBsonRef::Int32(_) | RawBsonRef::Int64(_) | RawBsonRef::Double(_) | RawBsonRef::Decimal128(_)
            )
        };
        let needed = match (operator, value?) {
            (_, RawBsonRef::Array(_)) if reached != path => return None,
            ("$set" | "$inc" | "$mul" | "$min" | "$max" | "$push" | "$addToSet", _) if reached != path => "document",
            _ if reached != path => return None,
            ("$inc" | "$mul", value) if !is_number(value) => "number",
            ("$push" | "$addToSet" | "$pop" | "$pull" | "$pullAll", value) if value.as_array().is_none() => "array",
            _ => return None,
        };
        let message =
            format!("`{operator}` would fail, since `{reached}` is no {needed} in a document that it selects");
        Some(
            Error::new(ErrorCode::Database, message)
                .with_hint("narrow the filter with `$type`, or mend that document first"),
        )
    })
}
