//! The audit log.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sandal_adapters::{Audit, Context, Database, ErrorCode, Intent, Options, Policy, connect_with};
use serde_json::Value as Json;

use crate::support::*;

on!(four: each_operation_is_one_line_with_no_value_in_it);
on!([Postgres, Mysql, Sqlite, Mongodb, MongodbReplicaSet]: nothing_is_written_or_shown_when_the_audit_disk_is_full);
on!([Sqlite]: records_survive_rotation_and_torn_lines, a_record_names_the_blocking_rule_and_the_trace);
on!([Sqlite]: a_released_log_is_continued_with_every_field_that_it_has);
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
        "preview database write null null",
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

async fn logging_to(fresh: &Fresh, path: &Path, toml: &str) -> Database {
    let options = Options { audit: Some(Audit::file(path).unwrap()), ..Options::default() };
    connect_with(fresh.url(), policy(toml), options).await.unwrap()
}

fn whole_records(path: &Path) -> Vec<Json> {
    std::fs::read_to_string(path).unwrap().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

async fn records_survive_rotation_and_torn_lines(engine: Engine) {
    let (fresh, folder) = (family(engine), tempfile::tempdir().unwrap());
    let (path, old) = (folder.path().join("audit.jsonl"), folder.path().join("audit.1"));
    std::fs::write(&path, r#"{"time": "20"#).unwrap();
    let db = logging_to(&fresh, &path, "").await;
    let records_after_a_read = async || {
        db.query("SELECT 1", &[]).await.unwrap();
        whole_records(&path).len()
    };
    assert_eq!(records_after_a_read().await, 1, "after a torn line from before");
    std::fs::File::options().append(true).open(&path).unwrap().write_all(b"{\"oper").unwrap();
    assert_eq!(records_after_a_read().await, 2, "after another process's torn line");
    std::fs::rename(&path, &old).unwrap();
    assert_eq!(records_after_a_read().await, 1, "after a rename");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::remove_file(&path).unwrap();
    std::fs::write(&path, "").unwrap();
    assert_eq!(records_after_a_read().await, 1, "after a replacement");
    std::fs::write(&path, "").unwrap();
    assert_eq!(records_after_a_read().await, 1, "after a truncation");
    assert_eq!((whole_records(&old).len(), std::fs::read_to_string(&path).unwrap().lines().count()), (2, 1));
}

async fn a_record_names_the_blocking_rule_and_the_trace(engine: Engine) {
    let (fresh, (options, records)) = (family(engine), recorded());
    let db = connect_with(fresh.url(), policy("access.deny_tables = ['toys']"), options).await.unwrap();
    let db = db.with_context(Context { trace_id: Some("4bf92f35".into()), ..Context::default() });
    for query in ["SELECT 1", "SELECT id FROM toys", "DELETE FROM notes WHERE id = 1", "SELECT 1; SELECT 2"] {
        db.query(query, &[]).await.ok();
    }
    let records = records.lock().unwrap();
    let rules: Vec<_> = records.iter().map(|record| record["rule"].as_str()).collect();
    assert_eq!(rules, [None, Some("denied-table"), Some("read-only-mode"), Some("several-statements")]);
    assert!(records.iter().all(|record| record["trace_id"] == "4bf92f35"));
}

async fn a_released_log_is_continued_with_every_field_that_it_has(engine: Engine) {
    let (fresh, folder) = (family(engine), tempfile::tempdir().unwrap());
    let (path, released) = (folder.path().join("audit.jsonl"), include_str!("audit-0.1.0.jsonl"));
    std::fs::write(&path, released).unwrap();
    let db = logging_to(&fresh, &path, "mode = 'read-write'").await;
    db.query("SELECT name FROM parents WHERE id = 7", &[]).await.unwrap();
    db.query("SELECT 1; SELECT 2", &[]).await.unwrap_err();
    db.run("DELETE FROM notes WHERE id <= 5", &[], Intent::Execute(ana())).await;
    assert!(std::fs::read_to_string(&path).unwrap().starts_with(released));
    let records = whole_records(&path);
    let (old, new) = records.split_at(released.lines().count());
    assert_eq!(old.len(), new.len());
    for (old, new) in old.iter().zip(new) {
        for (key, value) in old.as_object().unwrap() {
            match key.as_str() {
                "time" | "duration_ms" | "target" | "preview" | "contract_version" | "tool" | "requester"
                | "approver" => {
                    assert!(new.get(key).is_some(), "{key}");
                }
                _ => assert_eq!(new.get(key), Some(value), "{key}"),
            }
        }
    }
}
