//! What MongoDB says about its collections and views, and what a sample of each shows.

use bson::{Bson, Document, doc};
use futures_util::{StreamExt, TryStreamExt, stream};
use sandal_core::TableName;
use sandal_core::catalog::{Check, Index, Table, TableKind};

use super::{Mongodb, or_nothing};
use crate::engine::{Engine, Read, Statement, Wanted};
use crate::sample::{self, SAMPLE};
use crate::{Context, Result};

/// How many collections are asked at once.
const AT_ONCE: usize = 4;

/// A view can take any time to give its first document, and one must not hold up the others.
const SAMPLE_WITHIN_MS: i32 = 2000;

const UNAUTHORIZED: &str = "13";

/// The entries of `listCollections` for these names, or for all.
pub(super) async fn entries(engine: &Mongodb, names: Option<&[TableName]>) -> Result<Vec<Document>> {
    let filter = match names {
        Some([only]) => doc! { "name": &only.name },
        Some(names) => doc! { "name": { "$in": names.iter().map(|name| &name.name).collect::<Vec<_>>() } },
        None => Document::new(),
    };
    match engine.ask(doc! { "listCollections": 1, "filter": &filter }).await {
        // Any login may learn which of the names that it can use are views.
        Err(error) if error.sqlstate() == Some(UNAUTHORIZED) => {
            let own = doc! { "listCollections": 1, "filter": filter, "nameOnly": true, "authorizedCollections": true };
            engine.ask(own).await
        }
        listed => listed,
    }
}

pub(super) async fn tables(engine: &Mongodb, wanted: Wanted<'_>) -> Result<Vec<Table>> {
    let listed = match wanted {
        // Without data rules, no verdict depends on a collection.
        Wanted::Read(_) | Wanted::Written(_) if !engine.settings.restricted => return Ok(Vec::new()),
        Wanted::Read(names) | Wanted::Written(names) => entries(engine, Some(names)).await?,
        Wanted::Names | Wanted::All => entries(engine, None).await?,
    };
    let is_listed = |table: &Table| !table.name.name.starts_with("system.");
    let tables: Vec<_> = listed.iter().filter_map(declared).filter(is_listed).collect();
    stream::iter(tables).map(|table| complete(engine, table, wanted)).buffered(AT_ONCE).try_collect().await
}

/// A verdict can rely on a view's definition, and on the keys of an index.
pub(super) async fn stamps(engine: &Mongodb, names: &[TableName]) -> Result<Vec<String>> {
    let asked: Vec<_> = names.iter().map(|name| indexes(engine, &name.name)).collect();
    let all_indexes = stream::iter(asked).buffered(AT_ONCE).try_collect::<Vec<_>>();
    // Neither is given up for the other's failure, which would cost its connection.
    let (listed, all_indexes) = tokio::join!(entries(engine, Some(names)), all_indexes);
    let listed = listed?;
    let stamp = |(name, indexes): (&TableName, Vec<Index>)| {
        let entry = listed.iter().find(|entry| entry.get_str("name").is_ok_and(|own| own == name.name));
        crate::digest(&(entry.map(Document::to_string), indexes))
    };
    Ok(names.iter().zip(all_indexes?).map(stamp).collect())
}

/// What an entry of `listCollections` says.
fn declared(entry: &Document) -> Option<Table> {
    let (name, options) = (TableName::new(None, entry.get_str("name").ok()?), entry.get_document("options").ok());
    if entry.get_str("type").ok()? == "view" {
        let definition = options.map(|options| {
            let mut command = doc! { "aggregate": options.get("viewOn"), "pipeline": options.get("pipeline") };
            command.extend(options.get("collation").map(|collation| ("collation".to_owned(), collation.clone())));
            Bson::Document(command).into_canonical_extjson().to_string()
        });
        return Some(Table { name, kind: TableKind::View, definition, has_unlisted_columns: true, ..Table::default() });
    }
    let validator = options.and_then(|options| options.get("validator"));
    Some(Table {
        name,
        kind: TableKind::Collection,
        has_unlisted_columns: true,
        primary_key: vec!["_id".into()],
        checks: Vec::from_iter(validator.map(|filter| Check {
            name: "validator".into(),
            condition: as_json(filter),
            ..Check::default()
        })),
        ..Table::default()
    })
}

fn as_json(value: &Bson) -> String {
    value.clone().into_relaxed_extjson().to_string()
}

async fn complete(engine: &Mongodb, mut table: Table, wanted: Wanted<'_>) -> Result<Table> {
    let (name, is_all) = (table.name.name.as_str(), matches!(wanted, Wanted::All));
    if is_all || !table.is_view() {
        let size = i64::try_from(SAMPLE.rows).unwrap_or(i64::MAX);
        // Sampling a view would compute all of it.
        let stage = if table.is_view() {
            doc! { "$limit": size }
        } else {
            doc! { "$sample": { "size": size } }
        };
        let command = doc! { "aggregate": name, "pipeline": [stage], "maxTimeMS": SAMPLE_WITHIN_MS };
        let (statement, context) = (Statement::command(&command), &Context::default());
        let sampled = engine.read(Read { statement, caps: SAMPLE, context, explains_write: false }).await;
        table.is_ungranted = sampled.as_ref().is_err_and(|error| error.sqlstate() == Some(UNAUTHORIZED));
        table.columns = sample::fields(&or_nothing(sampled)?);
    }
    if !table.is_view() && !matches!(wanted, Wanted::Names) {
        table.indexes = indexes(engine, name).await?;
    }
    if !table.is_view() && is_all {
        let counted = or_nothing(engine.ask(doc! { "count": name, "maxTimeMS": SAMPLE_WITHIN_MS }).await)?;
        table.rows = counted.first().and_then(super::count_in);
    }
    Ok(table)
}

async fn indexes(engine: &Mongodb, collection: &str) -> Result<Vec<Index>> {
    Ok(or_nothing(engine.ask(doc! { "listIndexes": collection }).await)?.iter().filter_map(index).collect())
}

/// A key of a special kind is written as a call: `text(title)`, `2dsphere(at)`.
fn index(entry: &Document) -> Option<Index> {
    let name = entry.get_str("name").ok().filter(|name| *name != "_id_")?.to_owned();
    let mut keys = Vec::new();
    for (path, kind) in entry.get_document("key").ok()? {
        match (path.as_str(), kind.as_str()) {
            ("_fts", _) => keys.extend(entry.get_document("weights").ok()?.keys().map(|path| format!("text({path})"))),
            ("_ftsx", _) => {}
            (path, Some(kind)) => keys.push(format!("{kind}({path})")),
            (path, None) => keys.push(path.to_owned()),
        }
    }
    let predicate = entry.get("partialFilterExpression").map(as_json);
    Some(Index {
        name,
        keys,
        unique: entry.get_bool("unique").is_ok_and(|unique| unique),
        predicate,
        ..Index::default()
    })
}
