//! What the server is, and what it can promise. Others speak MongoDB's protocol without all its guarantees.

use std::time::Duration;

use bson::{Document, doc};
use sandal_core::{Catalog, Dialect};

use super::Mongodb;
use super::client::Turn;
use crate::engine::Engine;
use crate::{ErrorCode, Result};

/// What a server with transactions says of one that it does not know: NoSuchTransaction or TransactionTooOld.
const KNOWS_TRANSACTIONS: [&str; 2] = ["251", "225"];

/// The wire version of MongoDB 8.0, the first with `defaultMaxTimeMS`.
const HAS_DEFAULT_LIMIT: i32 = 25;

/// Unauthorized, as MongoDB and Atlas say it.
const NOT_ALLOWED: [&str; 2] = ["13", "8000"];

/// The administrator's `defaultMaxTimeMS` for reads, which any `maxTimeMS` of ours would take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadLimit {
    None,
    Known(Duration),
    /// The login may not read it.
    Hidden,
}

/// It holds only where logins are enforced.
pub(super) async fn read_limit(turn: &Turn) -> Result<ReadLimit> {
    if turn.options.credential.is_none() {
        return Ok(ReadLimit::None);
    }
    let ask =
        async |command| turn.database(true).run_command(command).await.map_err(|error| turn.wording.failure(error));
    match ask(doc! { "getClusterParameter": "defaultMaxTimeMS" }).await {
        Ok(reply) => {
            let value = reply
                .get_array("clusterParameters")
                .ok()
                .and_then(|all| all.first()?.as_document()?.get("readOperations"));
            let millis =
                value.and_then(|value| value.as_i64().or(value.as_i32().map(i64::from))).filter(|millis| *millis > 0);
            Ok(millis.map_or(ReadLimit::None, |millis| ReadLimit::Known(Duration::from_millis(millis.unsigned_abs()))))
        }
        Err(error) if error.sqlstate().is_some_and(|code| NOT_ALLOWED.contains(&code)) => {
            let version = ask(doc! { "isMaster": 1 }).await?.get_i32("maxWireVersion").unwrap_or(0);
            Ok(if version >= HAS_DEFAULT_LIMIT { ReadLimit::Hidden } else { ReadLimit::None })
        }
        Err(error) if error.code() == ErrorCode::Database => Ok(ReadLimit::None),
        Err(error) => Err(error),
    }
}

pub(super) async fn outline(engine: &Mongodb) -> Result<Catalog> {
    let mut catalog = Catalog { search_path: vec![engine.database().into()], ..Catalog::new(Dialect::Mongodb) };
    catalog.server.version = version(engine).await?;
    Ok(catalog)
}

pub(super) async fn version(engine: &Mongodb) -> Result<String> {
    Ok(engine.ask(doc! { "buildInfo": 1 }).await?.first().map_or_else(|| "MongoDB".into(), product))
}

fn product(build: &Document) -> String {
    let version = format!("MongoDB {}", build.get_str("version").unwrap_or("of unknown version"));
    let ferret = build.get_document("ferretdb").and_then(|ferret| ferret.get_str("version"));
    match ferret.or(build.get_str("ferretdbVersion")) {
        Ok(own) => format!("FerretDB {own}, as {version}"),
        Err(_) => version,
    }
}

/// A server can claim to be a replica set and ignore transactions, so it is asked to abort one that never began.
pub(super) async fn has_transactions(engine: &Mongodb) -> Result<bool> {
    let probe = async || {
        let mut lease = engine.lease().await?;
        let turn = lease.connection()?;
        let abort = doc! { "abortTransaction": 1, "txnNumber": 0_i64, "autocommit": false };
        let answer = turn.database(true).run_command(abort).await.map_err(|error| turn.wording.failure(error));
        turn.in_use = false;
        lease.release();
        match answer {
            Ok(_) => Ok(false),
            Err(error) if error.code() != ErrorCode::Database => Err(error),
            Err(error) => Ok(error.sqlstate().is_some_and(|code| KNOWS_TRANSACTIONS.contains(&code))),
        }
    };
    let within_time = async || crate::engine::within(engine.settings.connect_timeout, probe()).await;
    engine.has_transactions.get_or_try_init(within_time).await.copied()
}
