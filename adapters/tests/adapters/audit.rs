//! The audit log.

use std::os::unix::fs::PermissionsExt;

use sandal_adapters::{Audit, Context, ErrorCode, Intent, Options, Policy, connect_with};
use serde_json::Value as Json;

use crate::support::*;

on!(four: each_operation_is_one_line_with_no_value_in_it);
on!([Postgres, Mysql, Sqlite, Mongodb, MongodbReplicaSet]: nothing_is_written_or_shown_when_the_audit_disk_is_full);
on!([Postgres]: a_dropped_call_is_recorded);

async fn each_operation_is_one_line_with_no_value_in_it(engine: Engine) {
    let (fresh, folder) = (family(engine), tempfile::tempdir().unwrap());
    let path = folder.path().join("audit.jsonl");
    let options = Options { audit: Some(Audit::file(&path).unwrap()), ..Options::default() };
    let context = Context {
        requester: Some("bo".into()),
        tenant: Some("acme".into()),
        model: Some("m".into()),
        ..Context::default()
    };
    let db = connect_with(fresh.url(), Policy::read_write(), options).await.unwrap().with_context(context);
    let read = pick(
        engine,
        "SELECT * FROM parents WHERE secret = 'hidden-7' -- hidden-8",
        "db.parents.find({secret: 'hidden-7'})",
    );
    db.query(read, &[]).await.unwrap();
    db.query("hidden-7 'hidden-8", &[]).await.ok();
    let duplicate = pick(
        engine,
        "INSERT INTO parents VALUES (1, 'hidden-7', NULL)",
        "db.parents.insertOne({_id: 1, a: 'hidden-7'})",
    );
    db.run(duplicate, &[], Intent::Execute(ana())).await;
    db.run(delete_first_five(engine), &[], Intent::Execute(ana())).await;

    let text = std::fs::read_to_string(&path).unwrap();
    assert!(!text.contains("hidden-7") && !text.contains("hidden-8") && !text.contains("throwaway"), "{text}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let lines: Vec<Json> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary = |line: &Json| {
        ["operation", "outcome", "tier", "approver", "rows"].map(|key| line[key].to_string().replace('"', "")).join(" ")
    };
    let expected = [
        "query ok read null 1",
        "query blocked invalid null null",
        "execute database write ana 1",
        "execute ok mutation ana 5",
    ];
    assert_eq!(lines.iter().map(summary).collect::<Vec<_>>(), expected);
    assert!(
        lines
            .iter()
            .all(|line| line["requester"] == "bo" && line["tenant"] == "acme" && line["fingerprint"].is_string())
    );
    assert!(lines[2]["sqlstate"].is_string() && lines[3]["query"].as_str().unwrap().contains("parents"), "{text}");
}

async fn nothing_is_written_or_shown_when_the_audit_disk_is_full(engine: Engine) {
    let fresh = family(engine);
    let options = Options { audit: Some(Audit::file("/dev/full").unwrap()), ..Options::default() };
    let (db, before) = (connect_with(fresh.url(), Policy::read_write(), options).await.unwrap(), fresh.digest());
    for write in [delete_first_five(engine), pick(engine, "CREATE TABLE more (id int)", "db.createCollection('more')")]
    {
        assert_eq!(db.run(write, &[], Intent::Execute(ana())).await.error.unwrap().code(), ErrorCode::Audit);
    }
    assert_eq!(db.query(one_parent(engine), &[1.into()]).await.unwrap_err().code(), ErrorCode::Audit);
    assert_eq!(fresh.digest(), before);
}

async fn a_dropped_call_is_recorded(engine: Engine) {
    let (fresh, (options, records)) = (family(engine), recorded());
    let db = connect_with(fresh.url(), Policy::default(), options).await.unwrap();
    tokio::time::timeout(std::time::Duration::from_millis(100), db.query(endless_read(engine), &[])).await.unwrap_err();
    db.close().await;
    assert_eq!(records.lock().unwrap()[0]["outcome"], "cancelled");
}
