//! What the first release stored: a preview, and a table of idempotency keys. Both were recorded with its build.

use sandal_adapters::{ErrorCode, Status, ToolProgress};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};

use crate::support::*;

on!([Sqlite]: a_stored_preview_loads_and_keeps_its_ceiling, an_idempotency_key_is_still_known);
on!([Sqlite]: a_preview_survives_being_passed_on_as_json);

const SHOP: &str = include_str!("../released/shop.sql");
const POLICY: &str = include_str!("../released/policy.toml");
const PREVIEW: &str = include_str!("../released/preview.json");

/// The recorded preview as that release would have made it for another file, at another time.
fn moved(target: &str, checked_at: u128) -> String {
    let mut stored: Map<String, Json> = serde_json::from_str(PREVIEW).unwrap();
    let id = |stored: &Map<String, Json>| {
        let record: Map<_, _> = stored.clone().into_iter().skip_while(|(name, _)| name != "nonce").collect();
        json!(hex::encode(Sha256::digest(json!(record).to_string())))
    };
    assert_eq!(id(&stored), stored["id"]);
    stored.extend([("target".to_owned(), json!(target)), ("checked_at".to_owned(), json!(checked_at))]);
    stored["id"] = id(&stored);
    json!(stored).to_string()
}

async fn a_stored_preview_loads_and_keeps_its_ceiling(engine: Engine) {
    let (fresh, folder) = (Fresh::empty(engine), tempfile::tempdir().unwrap());
    fresh.execute(SHOP);
    let db = with_ledger(fresh.url(), policy(POLICY), folder.path()).await;
    assert!(db.load_preview(PREVIEW).await.unwrap_err().message().contains("another database"));
    assert!(db.load_preview(&PREVIEW.replace("DELETE", "delete")).await.unwrap_err().message().contains("altered"));
    let old = db.load_preview(&moved(db.target(), 1)).await.unwrap();
    assert_eq!(db.execute(old, ana()).await.unwrap_err().code(), ErrorCode::PreviewExpired);

    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let preview = db.load_preview(&moved(db.target(), now)).await.unwrap();
    assert_eq!((preview.affected, tables(&preview.cascades), preview.ceiling), (Some(1), vec![("orders", 2)], Some(3)));
    let stored_again = json(&preview).to_string();
    fresh.execute("INSERT INTO orders VALUES (9, 1, 'new')");
    assert_eq!(
        db.execute(db.load_preview(&stored_again).await.unwrap(), ana()).await.unwrap_err().code(),
        ErrorCode::Exceeded
    );
    fresh.execute("DELETE FROM orders WHERE id = 9");
    let outcome = db.execute(db.load_preview(&moved(db.target(), now + 1)).await.unwrap(), ana()).await.unwrap();
    assert_eq!((outcome.affected, outcome.undoable), (Some(1), true));
}

async fn an_idempotency_key_is_still_known(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(SHOP);
    let db = open(&fresh, POLICY).await;
    let call = async |order: u32| -> sandal_adapters::Result<Status> {
        match db.call_tool("cancel", serde_json::from_value(json!({"order": order})).unwrap(), Some("case-1")).await? {
            ToolProgress::Done(outcome) => Ok(outcome.status),
            ToolProgress::NeedsApproval(preview) => panic!("{preview}"),
        }
    };
    assert_eq!(call(3).await.unwrap(), Status::AlreadyApplied);
    assert_eq!(call(2).await.unwrap_err().code(), ErrorCode::IdempotencyConflict);
}

async fn a_preview_survives_being_passed_on_as_json(engine: Engine) {
    let (fresh, folder) = (Fresh::empty(engine), tempfile::tempdir().unwrap());
    fresh.execute("CREATE TABLE t (id integer PRIMARY KEY, price real); INSERT INTO t VALUES (1, 10.0)");
    let db = with_ledger(fresh.url(), policy(POLICY.split("[tools").next().unwrap()), folder.path()).await;
    let mut stored = json(&db.preview("UPDATE t SET price = 12 WHERE id = 1", &[]).await.unwrap());
    stored.sort_all_objects();
    let stored = stored.to_string().replace("10.0", "10");
    let later = stored.replace(r#""version":1"#, r#""version":2"#);
    assert!(db.load_preview(&later).await.unwrap_err().message().contains("later release"));
    assert_eq!(db.execute(db.load_preview(&stored).await.unwrap(), ana()).await.unwrap().affected, Some(1));
}
