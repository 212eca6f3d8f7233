//! What MongoDB says about collections, views and the login.

use bson::{Bson, Document, doc};
use futures_util::{StreamExt, TryStreamExt};
use sandal_core::{Catalog, Dialect, TableName, catalog};

use super::{Mongodb, documents, fields};
use crate::engine::Login;
use crate::engine::{Engine, Read, Relation, Statement};
use crate::rows::Caps;
use crate::{Context, ErrorCode, Index, Result, Schema, Table, TableKind};

const SAMPLE: Caps = Caps { rows: 100, bytes: 16 << 20 };

/// The starts of the actions that change something.
const WRITING_ACTIONS: [&str; 8] = ["insert", "update", "remove", "create", "drop", "collMod", "rename", "anyAction"];

/// The actions with which a login can give itself any other.
const GRANTING_ACTIONS: [&str; 3] = ["grantRole", "createUser", "anyAction"];

/// Nothing, if the login may not ask or the collection cannot answer.
fn or_nothing<T: Default>(answer: Result<T>) -> Result<T> {
    answer.or_else(|error| if error.code() == ErrorCode::Connection { Err(error) } else { Ok(T::default()) })
}

fn nested<'a>(document: &'a Document, key: &str) -> impl Iterator<Item = &'a Document> + use<'a> {
    document.get_array(key).into_iter().flatten().filter_map(Bson::as_document)
}

/// Every name is a collection, since writing to one creates it.
pub(super) async fn relation(engine: &Mongodb, table: &TableName) -> Result<Relation> {
    let has_transactions = engine.has_transactions.get_or_try_init(|| async {
        let hello = engine.ask(doc! { "hello": 1 }).await?;
        Ok::<_, crate::Error>(hello.iter().any(|reply| reply.contains_key("setName") || reply.contains_key("msg")))
    });
    let has_transactions = *has_transactions.await?;
    let listed = or_nothing(engine.ask(doc! { "listCollections": 1, "filter": { "name": &table.name } }).await)?;
    let kind = listed.first().and_then(|collection| collection.get_str("type").ok()).unwrap_or("collection");
    let is_capped =
        listed.iter().any(|collection| collection.get_document("options").is_ok_and(|o| o.contains_key("capped")));
    Ok(Relation {
        id: table.name.clone(),
        name: table.clone(),
        label: table.name.clone(),
        is_view: kind == "view",
        rolls_back: has_transactions && kind == "collection" && !is_capped,
        ..Relation::default()
    })
}

pub(super) async fn catalog(engine: &Mongodb) -> Result<Catalog> {
    // Access rules cannot hold without knowing the views.
    let views = match engine.ask(doc! { "listCollections": 1, "filter": { "type": "view" } }).await {
        Err(error) if error.sqlstate() == Some("13") && !engine.settings.restricted => Vec::new(),
        views => views?,
    };
    let view = |view: &Document| {
        let options = view.get_document("options").ok()?;
        let definition = doc! { "aggregate": options.get("viewOn"), "pipeline": options.get("pipeline"), "cursor": {} };
        let definition = Bson::Document(definition).into_canonical_extjson().to_string();
        Some(catalog::Table {
            name: TableName::new(None, view.get_str("name").ok()?),
            kind: catalog::TableKind::View,
            definition: Some(definition),
            ..catalog::Table::default()
        })
    };
    Ok(Catalog {
        search_path: vec![engine.database().into()],
        tables: views.iter().filter_map(view).collect(),
        ..Catalog::new(Dialect::Mongodb)
    })
}

pub(super) async fn schema(engine: &Mongodb) -> Result<Schema> {
    let listed = engine.ask(doc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true }).await?;
    let named = listed
        .iter()
        .filter_map(|entry| Some((entry.get_str("name").ok()?.to_owned(), entry.get_str("type").ok()? == "view")));
    let mut named: Vec<_> = named.filter(|(name, _)| !name.starts_with("system.")).collect();
    named.sort_unstable();
    let tables = futures_util::stream::iter(named).map(|(name, is_view)| collection(engine, name, is_view));
    Ok(Schema { tables: tables.buffered(4).try_collect().await? })
}

async fn collection(engine: &Mongodb, name: String, is_view: bool) -> Result<Table> {
    let size = SAMPLE.rows as i32;
    // Sampling a view would compute all of it.
    let stage = if is_view {
        doc! { "$limit": size }
    } else {
        doc! { "$sample": { "size": size } }
    };
    let (command, context) = (doc! { "aggregate": &name, "pipeline": [stage] }, &Context::default());
    let sample =
        engine.read(Read { statement: Statement::command(&command), caps: SAMPLE, context, explains_write: false });
    let columns = fields::infer(&documents(&or_nothing(sample.await)?)?);
    let mut table = Table { reference: name.clone(), name, kind: TableKind::View, columns, ..Table::default() };
    if is_view {
        return Ok(table);
    }
    (table.kind, table.primary_key) = (TableKind::Collection, vec!["_id".into()]);
    let counted = or_nothing(engine.ask(doc! { "count": &table.name }).await)?;
    let count = counted.first().and_then(|reply| reply.get_i64("n").or(reply.get_i32("n").map(i64::from)).ok());
    table.rows = count.map(i64::unsigned_abs);
    let index = |index: &Document| {
        let name = index.get_str("name").ok().filter(|name| *name != "_id_")?.to_owned();
        let columns = index.get_document("weights").or(index.get_document("key")).ok()?.keys().cloned().collect();
        Some(Index { name, columns, unique: index.get_bool("unique").unwrap_or(false) })
    };
    table.indexes =
        or_nothing(engine.ask(doc! { "listIndexes": &table.name }).await)?.iter().filter_map(index).collect();
    Ok(table)
}

pub(super) async fn login(engine: &Mongodb) -> Result<Login> {
    let build = engine.ask(doc! { "buildInfo": 1 }).await?;
    let version = build.first().and_then(|build| build.get_str("version").ok()).unwrap_or_default();
    let mut login = Login { server: format!("MongoDB {version}"), ..Login::default() };
    let status = engine.ask(doc! { "connectionStatus": 1, "showPrivileges": true }).await?;
    let info = status.first().and_then(|status| status.get_document("authInfo").ok()).cloned().unwrap_or_default();
    login.user = nested(&info, "authenticatedUsers").find_map(|user| user.get_str("user").ok()).map(str::to_owned);
    // Only a server that enforces no roles answers this without a login.
    if login.user.is_none() && !or_nothing(engine.ask(doc! { "dbStats": 1 }).await)?.is_empty() {
        (login.superuser, login.writable) = (true, vec!["everything, since the server enforces no roles".into()]);
    }
    for privilege in nested(&info, "authenticatedUserPrivileges") {
        let resource = privilege.get_document("resource").cloned().unwrap_or_default();
        let part = |key| resource.get_str(key).ok().filter(|name| !name.is_empty()).unwrap_or("*");
        let actions: Vec<_> = privilege.get_array("actions").into_iter().flatten().filter_map(Bson::as_str).collect();
        let has = |starts: &[&str]| actions.iter().any(|action| starts.iter().any(|start| action.starts_with(start)));
        let place = format!("{}.{}", part("db"), part("collection"));
        if has(&GRANTING_ACTIONS) {
            login.superuser |= ["*", "admin"].contains(&part("db"));
            login.stronger_roles.push(format!("any role of {}", part("db")));
        }
        if has(&WRITING_ACTIONS) {
            login.writable.push(place);
        }
    }
    for names in [&mut login.writable, &mut login.stronger_roles] {
        names.sort_unstable();
        names.dedup();
    }
    Ok(login)
}
