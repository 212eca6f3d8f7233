//! Translates a collection's shell methods to commands.

use bson::{Bson, Document, doc};

use super::{
    Request, malformed,
    shell::{Call, with_options},
    values::is_truthy,
};
use crate::{Rule, finding::Stop};

/// Options that belong to one statement of a write, and not to its command.
const STATEMENT_OPTIONS: &[&str] = &["upsert", "multi", "arrayFilters", "collation", "hint", "sort"];

/// A document of these fields, which takes each value as it is. `doc!` would copy them.
macro_rules! command {
    ($($key:literal: $value:expr),* $(,)?) => {{
        let mut command = bson::Document::new();
        $(command.insert($key, $value);)*
        command
    }};
}
pub(super) use command;

pub(super) fn request(name: String, call: &mut Call<'_>) -> Result<Request, Stop> {
    let command = match call.name {
        "find" | "findOne" => {
            let is_id = call.next_is(|value| matches!(value, Bson::ObjectId(_)));
            let filter = if is_id {
                doc! { "_id": call.required()? }
            } else {
                call.document()?
            };
            let mut find = command! { "find": name, "filter": filter };
            find.extend(
                Some(call.document()?)
                    .filter(|fields| !fields.is_empty())
                    .map(|fields| ("projection".to_owned(), fields.into())),
            );
            find.extend((call.name == "findOne").then(|| ("limit".to_owned(), Bson::Int32(1))));
            with_options(find, call.document()?)?
        }
        "aggregate" => aggregate(name.into(), call)?,
        "count" | "countDocuments" => {
            with_options(command! { "count": name, "query": counted_exactly(call.document()?) }, call.document()?)?
        }
        "estimatedDocumentCount" => with_options(command! { "count": name }, call.document()?)?,
        "distinct" => with_options(
            command! { "distinct": name, "key": call.required()?, "query": call.document()? },
            call.document()?,
        )?,
        "insert" | "insertOne" | "insertMany" => {
            let documents = match call.required()? {
                Bson::Array(documents) if call.name != "insertOne" => documents,
                document @ Bson::Document(_) if call.name != "insertMany" => vec![document],
                _ => {
                    return Err(
                        call.misuse("does not take this: `insertOne` takes a document, and `insertMany` an array")
                    );
                }
            };
            with_options(command! { "insert": name, "documents": documents }, call.document()?)?
        }
        "update" | "updateOne" | "updateMany" | "replaceOne" => {
            let (filter, change) = (call.document()?, call.required()?);
            let mut options = match call.next_is(|option| option.as_document().is_none()) && call.name == "update" {
                true => {
                    doc! { "upsert": call.optional().is_some_and(|flag| is_truthy(&flag)), "multi": call.optional().is_some_and(|flag| is_truthy(&flag)) }
                }
                false => call.document()?,
            };
            let statement = update_statement(call.name, filter, change, &mut options)?;
            with_options(command! { "update": name, "updates": vec![statement] }, options)?
        }
        "remove" | "deleteOne" | "deleteMany" => {
            let filter = call.document()?;
            let is_flag = call.name == "remove" && call.next_is(|option| option.as_document().is_none());
            let mut options = if is_flag {
                doc! { "justOne": call.optional() }
            } else {
                call.document()?
            };
            let just_one = call.name == "remove" && options.remove("justOne").is_some_and(|flag| is_truthy(&flag));
            let statement = delete_statement(filter, just_one || call.name == "deleteOne", &mut options)?;
            with_options(command! { "delete": name, "deletes": vec![statement] }, options)?
        }
        "findOneAndUpdate" | "findOneAndReplace" | "findOneAndDelete" => find_one_and(name, call)?,
        "findAndModify" => with_options(command! { "findAndModify": name }, call.document()?)?,
        "bulkWrite" => return bulk_write(&name, call),
        "createIndex" | "ensureIndex" | "createIndexes" => {
            let keys = match call.required()? {
                Bson::Array(keys) if call.name == "createIndexes" => keys,
                key => vec![key],
            };
            let options = call.document()?;
            let indexes = keys.into_iter().map(|key| index(key, options.clone())).collect::<Result<Vec<_>, _>>()?;
            command! { "createIndexes": name, "indexes": indexes }
        }
        "dropIndex" => command! { "dropIndexes": name, "index": call.required()? },
        "dropIndexes" => command! { "dropIndexes": name, "index": call.optional().unwrap_or("*".into()) },
        "hideIndex" | "unhideIndex" => {
            let index = call.required()?;
            let key = if index.as_str().is_some() { "name" } else { "keyPattern" };
            doc! { "collMod": name, "index": { key: index, "hidden": call.name == "hideIndex" } }
        }
        "drop" => with_options(command! { "drop": name }, call.document()?)?,
        "renameCollection" => {
            let rename = doc! { "renameCollection": name, "to": call.required()?, "dropTarget": call.optional().is_some_and(|flag| is_truthy(&flag)) };
            return Ok(Request { on_admin: true, relative_names: true, ..rename.into() });
        }
        "getIndexes" | "getIndices" | "getIndexSpecs" | "getIndexKeys" | "listIndexes" => {
            command! { "listIndexes": name }
        }
        "stats" | "dataSize" | "storageSize" | "totalSize" | "totalIndexSize" | "isCapped" => {
            let scale = call.optional().and_then(|option| {
                option.as_document().map_or(Some(option.clone()), |options| options.get("scale").cloned())
            });
            doc! { "collStats": name, "scale": scale.unwrap_or(Bson::Int32(1)) }
        }
        "getSearchIndexes" => doc! { "aggregate": name, "pipeline": [{ "$listSearchIndexes": {} }] },
        "validate" => with_options(
            command! { "validate": name },
            if call.next_is(|full| full.as_bool().is_some()) {
                doc! { "full": call.optional() }
            } else {
                call.document()?
            },
        )?,
        "reIndex" => command! { "reIndex": name },
        "convertToCapped" => command! { "convertToCapped": name, "size": call.required()? },
        "runCommand" => match call.required()? {
            Bson::String(command) => with_options(doc! { command: name }, call.document()?)?,
            _ => return Err(call.misuse("takes a command's name")),
        },
        "mapReduce" | "group" => return Err(call.refuse(Rule::ServerJavascript)),
        "watch" => return Err(call.refuse(Rule::ChangeStream)),
        _ => {
            let hint = "use a collection's methods, such as `find`, `aggregate`, `countDocuments`, `insertOne` or `updateMany`";
            return Err(call.refuse(Rule::UnknownStatement).hinting(hint).into());
        }
    };
    Ok(command.into())
}

/// `count` answers a filter that asks nothing from metadata, which is wrong after a crash and on a sharded cluster.
/// The server does not simplify this test away, and every document passes it.
pub(super) fn counted_exactly(mut filter: Document) -> Document {
    if filter.keys().all(|key| key.starts_with('$') && !matches!(key.as_str(), "$expr" | "$or" | "$text")) {
        filter.insert("$expr", "$$ROOT");
    }
    filter
}

/// The stages come as one array, or as the arguments themselves.
pub(super) fn aggregate(collection: Bson, call: &mut Call<'_>) -> Result<Document, Stop> {
    let (pipeline, options) = match call.next_is(|first| first.as_array().is_some()) {
        true => (call.required()?, call.document()?),
        false => (call.rest().into(), Document::new()),
    };
    with_options(command! { "aggregate": collection, "pipeline": pipeline }, options)
}

fn with_own_options(statement: Document, options: &mut Document) -> Result<Document, Stop> {
    let own = STATEMENT_OPTIONS.iter().filter_map(|key| Some(((*key).to_owned(), options.remove(key)?)));
    with_options(statement, own.collect())
}

/// The shell refuses a change of the wrong form. As a command, it would silently replace the document.
fn check_change(method: &str, change: &Bson) -> Result<(), Stop> {
    let has_operators = change
        .as_document()
        .map_or(change.as_array().is_some(), |change| change.keys().any(|key| key.starts_with('$')));
    match (method, has_operators) {
        ("update", _) | ("replaceOne" | "findOneAndReplace", false) => Ok(()),
        ("replaceOne" | "findOneAndReplace", true) => {
            Err(malformed(&format!("`{method}` takes a whole document, without operators")))
        }
        (_, true) => Ok(()),
        (_, false) => {
            Err(malformed(&format!("`{method}` needs update operators")).hinting("write `{$set: {…}}`").into())
        }
    }
}

fn update_statement(method: &str, filter: Document, change: Bson, options: &mut Document) -> Result<Document, Stop> {
    check_change(method, &change)?;
    let mut statement = command! { "q": filter, "u": change };
    if method != "update" {
        statement.insert("multi", method == "updateMany");
    }
    with_own_options(statement, options)
}

fn delete_statement(filter: Document, is_single: bool, options: &mut Document) -> Result<Document, Stop> {
    with_own_options(command! { "q": filter, "limit": i32::from(is_single) }, options)
}

fn find_one_and(name: String, call: &mut Call<'_>) -> Result<Document, Stop> {
    let mut command = command! { "findAndModify": name, "query": call.document()? };
    if call.name == "findOneAndDelete" {
        command.insert("remove", true);
    } else {
        let change = call.required()?;
        check_change(call.name, &change)?;
        command.insert("update", change);
    }
    let renamed = call.document()?.into_iter().map(|(key, value)| match key.as_str() {
        "projection" => ("fields".to_owned(), value),
        "returnNewDocument" => ("new".to_owned(), value),
        "returnDocument" => ("new".to_owned(), (value.as_str() == Some("after")).into()),
        _ => (key, value),
    });
    with_options(command, renamed.collect())
}

/// Each run of operations of one kind becomes a command, so that their order stands.
fn bulk_write(collection: &str, call: &mut Call<'_>) -> Result<Request, Stop> {
    let shape = || malformed("`bulkWrite` takes an array of operations such as `{deleteOne: {filter: {…}}}`");
    let Bson::Array(operations) = call.required()? else { return Err(shape()) };
    let options = call.document()?;
    let mut runs: Vec<(&str, &str, Vec<Bson>)> = Vec::new();
    for operation in operations {
        let Bson::Document(operation) = operation else { return Err(shape()) };
        let Ok([(method, Bson::Document(mut fields))]) = <[_; 1]>::try_from(Vec::from_iter(operation)) else {
            return Err(shape());
        };
        let mut take = |key: &str| fields.remove(key).ok_or_else(shape);
        let (name, list, statement) = match method.as_str() {
            "insertOne" => ("insert", "documents", take("document")?),
            "updateOne" | "updateMany" | "replaceOne" => {
                let (Bson::Document(filter), change) =
                    (take("filter")?, take(if method == "replaceOne" { "replacement" } else { "update" })?)
                else {
                    return Err(shape());
                };
                ("update", "updates", update_statement(&method, filter, change, &mut fields)?.into())
            }
            "deleteOne" | "deleteMany" => {
                let Bson::Document(filter) = take("filter")? else { return Err(shape()) };
                ("delete", "deletes", delete_statement(filter, method == "deleteOne", &mut fields)?.into())
            }
            _ => return Err(crate::Finding::new(Rule::UnknownStatement, &method, call.span).into()),
        };
        if let Some(key) = fields.keys().next() {
            return Err(malformed(&format!("`{method}` has no option `{key}`")));
        }
        match runs.last_mut().filter(|(last, ..)| *last == name) {
            Some((.., statements)) => statements.push(statement),
            None => runs.push((name, list, vec![statement])),
        }
    }
    if runs.is_empty() {
        return Err(shape());
    }
    let command = |(name, list, statements): (&str, &str, Vec<Bson>)| {
        // An insert takes no variables.
        let options = options
            .iter()
            .filter(|(key, _)| name != "insert" || *key != "let")
            .map(|(key, value)| (key.clone(), value.clone()));
        with_options(
            Document::from_iter([(name.to_owned(), collection.into()), (list.to_owned(), statements.into())]),
            options.collect(),
        )
    };
    Ok(Request { commands: runs.into_iter().map(command).collect::<Result<_, _>>()?, ..Request::default() })
}

/// An index, under the name that a driver would give it.
fn index(key: Bson, options: Document) -> Result<Document, Stop> {
    let fields = key.as_document().ok_or_else(|| malformed("an index's key is a document such as `{age: 1}`"))?;
    let part = |(field, kind): (&String, &Bson)| {
        format!("{field}_{}", kind.as_str().map_or_else(|| kind.to_string(), str::to_owned))
    };
    let name = fields.iter().map(part).collect::<Vec<_>>().join("_");
    let mut index = with_options(command! { "key": key }, options)?;
    index.entry("name").or_insert(name.into());
    Ok(index)
}
