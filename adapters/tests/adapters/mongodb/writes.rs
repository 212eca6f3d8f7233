//! A write changes the documents that its preview showed, as the server alone would, and can be undone exactly.

use std::collections::BTreeMap;

use bson::RawDocumentBuf;
use sandal_adapters::{ChangeAction, Dialect, Guard, Key, Options, Outcome, Policy, Preview, Result, connect_with};
use serde_json::json;

use super::generate::Generator;
use super::*;

const WRITABLE: &str = "mode = 'read-write'\n";
const TENANCY: &str = "mode = 'read-write'\n[tenancy]\ncolumn = 'org'";

on!([MongodbReplicaSet]: a_batch_shows_and_holds_all_that_it_does_to_a_document, a_preview_finds_what_would_fail_or_not_come_back);
on!([MongodbReplicaSet]: an_array_with_a_denied_field_can_grow_and_shrink, a_time_series_is_not_held_by_its_ids);
on!([MongodbReplicaSet]: generated_writes_do_what_the_server_would, generated_writes_change_only_the_tenant);
on!([MongodbReplicaSet]: a_changed_value_is_not_overwritten_and_later_work_is_not_undone, a_conflict_is_outlasted);
on!([MongodbReplicaSet]: closed_values_are_neither_shown_nor_kept_unsealed, undo_restores_bytes_that_are_not_utf8);
on!([MongodbReplicaSet]: a_tenant_is_filled_in_and_cannot_be_left);
on!([Mongodb, MongodbReplicaSet]: a_write_past_the_pin_is_held_to_its_count, what_no_read_can_count_takes_no_ceiling);
on!([MongodbReplicaSet]: a_batch_counts_what_its_earlier_statements_leave, a_copied_value_is_held_to_the_one_shown);
on!([Mongodb, MongodbReplicaSet]: a_large_update_changes_each_document_once);
on!([MongodbAuth]: the_stricter_of_our_timeout_and_the_servers_holds);
on!([Mongodb]: without_transactions_a_write_is_still_pinned, an_expiry_or_a_cap_counts_the_documents_at_stake);

fn all(fresh: &Fresh, collection: &str) -> Vec<Document> {
    fresh.command(doc! { "find": collection }).unwrap()
}

/// By key, with each value's type and each field's place.
fn dump(documents: &[Document]) -> BTreeMap<String, String> {
    let exact = |document: &Document| Bson::from(document).into_canonical_extjson().to_string();
    documents.iter().map(|document| (document.get("_id").unwrap().to_string(), exact(document))).collect()
}

async fn approve(db: &Database, preview: Preview) -> Result<Outcome> {
    let approval = preview.phrase().map_or_else(ana, |phrase| ana().phrase(phrase));
    db.execute(preview, approval).await
}

async fn write(db: &Database, query: &str) -> Result<Outcome> {
    approve(db, db.preview(query, &[]).await?).await
}

async fn undo(db: &Database, outcome: &Outcome) -> Result<Outcome> {
    approve(db, db.undo(&outcome.id).await?).await
}

/// What the server alone makes of these documents, unless the write fails.
fn by_the_server(copy: &Fresh, documents: &[Document], query: &str) -> Option<Vec<Document>> {
    copy.command(doc! { "delete": "users", "deletes": [{ "q": {}, "limit": 0 }] }).unwrap();
    copy.command(doc! { "insert": "users", "documents": documents }).unwrap();
    let verdict = Guard::new(Dialect::Mongodb, Policy::read_write()).check(query);
    verdict.plan().commands.iter().try_for_each(|command| copy.command(command.clone()).map(drop)).ok()?;
    Some(all(copy, "users"))
}

/// The preview of one statement has its rows, and the values that they then have.
fn assert_foreseen(preview: &Json, before: &[Document], after: &[Document], query: &str) {
    let (old, new) = (dump(before), dump(after));
    let rows = |action: ChangeAction| {
        let changes = preview["changes"].as_array().unwrap().iter().filter(|it| it["action"] == action.as_str());
        changes.map(|change| change["rows"].as_u64().unwrap() as usize).sum::<usize>()
    };
    assert_eq!(rows(ChangeAction::Insert), new.keys().filter(|key| !old.contains_key(*key)).count(), "{query}");
    assert_eq!(rows(ChangeAction::Delete), old.keys().filter(|key| !new.contains_key(*key)).count(), "{query}");
    let differing = old.iter().filter(|(key, was)| new.get(*key).is_some_and(|is| is != *was)).count();
    assert!(rows(ChangeAction::Update) >= differing, "{query}");
    for sample in preview["changes"].as_array().unwrap().iter().flat_map(|change| change["sample"].as_array().unwrap())
    {
        let mut documents = after.iter().map(|document| Bson::from(document).into_relaxed_extjson());
        let Some(document) = documents.find(|document| document["_id"] == sample["key"]["_id"]) else { continue };
        for (path, value) in sample["after"].as_object().unwrap() {
            let actual = document.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Json::Null);
            assert_eq!(value, actual, "`{path}` after {query}");
        }
    }
}

async fn agree(db: &Database, fresh: &Fresh, is_own: fn(&Document) -> bool) {
    let (copy, mut generator, mut applied) = (Fresh::empty(fresh.engine()), Generator::new(), 0);
    let runs = Generator::runs() / 2;
    for run in 0..runs {
        let (query, before) = (generator.write(), all(fresh, "users"));
        let (own, others): (Vec<_>, Vec<_>) = before.iter().cloned().partition(is_own);
        let Some(expected) = by_the_server(&copy, &own, &query) else {
            assert!(write(db, &query).await.is_err() && dump(&all(fresh, "users")) == dump(&before), "{query}");
            continue;
        };
        let preview = db.preview(&query, &[]).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        assert!(preview.undoable && dump(&all(fresh, "users")) == dump(&before), "{query}");
        if !query.contains("bulkWrite") {
            assert_foreseen(&json(&preview), &own, &expected, &query);
        }
        // Another writer adds a twin of some document, which nobody has approved.
        let mut twin = own[run as usize % own.len()].clone();
        twin.insert("_id", -1);
        fresh.command(doc! { "insert": "users", "documents": [&twin] }).unwrap();
        let is_exact = preview.notes.is_empty() && !query.contains("insertOne") && !query.contains("upsert");
        let shown = summary(&preview.changes);
        let outcome = approve(db, preview).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        assert!(!is_exact || shown == summary(&outcome.changes), "{query} showed {shown:?}");
        assert_eq!(dump(&all(fresh, "users")), dump(&[expected, others, vec![twin]].concat()), "{query}");
        fresh.command(doc! { "delete": "users", "deletes": [{ "q": { "_id": -1 }, "limit": 1 }] }).unwrap();
        if outcome.undoable {
            undo(db, &outcome).await.unwrap_or_else(|error| panic!("undoing {query}: {error}"));
        }
        assert_eq!(dump(&all(fresh, "users")), dump(&before), "after undoing {query}");
        applied += 1;
    }
    assert!(applied > runs / 2, "only {applied} writes ran");
}

async fn generated_writes_do_what_the_server_would(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    agree(&open(&fresh, WRITABLE).await, &fresh, |_| true).await;
}

async fn generated_writes_change_only_the_tenant(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    agree(&as_tenant(&fresh, TENANCY, "a").await, &fresh, |user| user.get("org") == Some(&"a".into())).await;
}

async fn a_tenant_is_filled_in_and_cannot_be_left(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let db = as_tenant(&fresh, TENANCY, "a").await;
    let run = async |query| db.execute(db.preview(query, &[]).await?, ana().accept_uncounted()).await;
    for query in [
        "db.users.insertOne({_id: 100})",
        "db.users.updateOne({_id: 101}, {$set: {n: 1}}, {upsert: true})",
        "db.users.replaceOne({_id: 102}, {n: 1}, {upsert: true})",
        "db.users.updateOne({_id: 102}, [{$replaceWith: {_id: '$_id'}}])",
        "db.users.aggregate([{$match: {_id: 100}}, {$project: {_id: {$literal: 103}}}, {$merge: 'users'}])",
    ] {
        run(query).await.unwrap();
    }
    assert_eq!(fresh.count(r#"{"count": "users", "query": {"_id": {"$gte": 100}, "org": "a"}}"#), 4);
    let before = dump(&all(&fresh, "users"));
    for query in [
        "db.users.updateOne({_id: 1}, {$set: {n: 9}}, {upsert: true})",
        "db.users.updateOne({_id: 0}, [{$set: {org: {$concat: ['b']}}}])",
        "db.users.aggregate([{$match: {_id: 0}}, {$set: {_id: 1}}, {$merge: 'users'}])",
        "db.users.aggregate([{$match: {_id: 0}}, {$set: {_id: 200, org: 'b'}}, {$merge: 'users'}])",
    ] {
        let error = run(query).await.unwrap_err();
        assert!(!error.to_string().contains("theirs") && dump(&all(&fresh, "users")) == before, "{query}: {error}");
    }
}

async fn a_changed_value_is_not_overwritten_and_later_work_is_not_undone(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let set = |id: i32, fields: Document| {
        fresh
            .command(doc! { "update": "parents", "updates": [{ "q": { "_id": id }, "u": { "$set": fields } }] })
            .unwrap()
    };
    let rename = "db.parents.updateMany({_id: {$lte: 2}}, {$set: {name: 'old'}})";
    let preview = db.preview(rename, &[]).await.unwrap();
    set(2, doc! { "name": "changed" });
    assert_eq!(approve(&db, preview).await.unwrap_err().code(), ErrorCode::StalePreview);
    let preview = db.preview(rename, &[]).await.unwrap();
    set(2, doc! { "secret": "another field" });
    let outcome = approve(&db, preview).await.unwrap();
    let after = dump(&all(&fresh, "parents"));
    undo(&db, &undo(&db, &outcome).await.unwrap()).await.unwrap();
    assert_eq!(dump(&all(&fresh, "parents")), after, "an undo can be undone");
    let outcome = write(&db, rename).await.unwrap();
    set(1, doc! { "later": true });
    assert_eq!(undo(&db, &outcome).await.unwrap_err().code(), ErrorCode::UndoConflict);
    let outcome = write(&db, delete_first_five(engine)).await.unwrap();
    fresh.command(doc! { "insert": "parents", "documents": [{ "_id": 3.0 }] }).unwrap();
    assert_eq!((undo(&db, &outcome).await.unwrap_err().code(), parents(&fresh)), (ErrorCode::UndoConflict, 96));
}

async fn a_batch_counts_what_its_earlier_statements_leave(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let rename = "{updateMany: {filter: {_id: {$lte: 3}}, update: {$set: {name: 'old'}}}}";
    let visit = "{updateOne: {filter: {visits: {$ne: 2}}, update: {$inc: {visits: 1}}}}";
    let upsert = "{updateOne: {filter: {code: 'x'}, update: {$inc: {n: 1}}, upsert: true}}";
    let delete = |name| format!("{rename}, {{deleteMany: {{filter: {{name: '{name}', _id: {{$lte: 5}}}}}}}}");
    for (batch, expected) in [
        (delete("new"), &["parents delete Statement 2", "parents update Statement 3"][..]),
        (delete("old"), &["parents delete Statement 3"]),
        (format!("{visit}, {visit}, {visit}"), &["parents update Statement 2"]),
        (format!("{upsert}, {upsert}"), &["parents insert Statement 1"]),
    ] {
        let preview = db.preview(&format!("db.parents.bulkWrite([{batch}])"), &[]).await.unwrap();
        assert_eq!(summary(&preview.changes), expected, "{batch}");
        let outcome = approve(&db, preview).await.unwrap();
        assert_eq!(summary(&outcome.changes), expected, "{batch}");
        undo(&db, &outcome).await.unwrap();
    }
}

async fn a_copied_value_is_held_to_the_one_shown(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview =
        db.preview("db.parents.updateOne({_id: 1}, [{$set: {name: '$secret', at: '$$NOW'}}])", &[]).await.unwrap();
    fresh.execute(r#"{"update": "parents", "updates": [{"q": {"_id": 1}, "u": {"$set": {"secret": "other"}}}]}"#);
    let error = approve(&db, preview).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::StalePreview);
    approve(&db, error.preview().unwrap().clone()).await.unwrap();
}

async fn a_large_update_changes_each_document_once(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let documents: Vec<_> = (0..5200).map(|id| doc! { "_id": id, "n": 0 }).collect();
    fresh.command(doc! { "insert": "tallies", "documents": documents }).unwrap();
    fresh.command(doc! { "createIndexes": "tallies", "indexes": [{ "key": { "n": 1 }, "name": "by_n" }] }).unwrap();
    for (n, pinned_rows) in [(1, 10), (2, 6000)] {
        let db = open(&fresh, &format!("{WRITABLE}limits = {{ pinned_rows = {pinned_rows}, timeout = '5m' }}")).await;
        let preview = db.preview("db.tallies.updateMany({n: {$gte: 0}}, {$inc: {n: 1}})", &[]).await.unwrap();
        assert_eq!((preview.affected, preview.pinned), (Some(5200), n == 2));
        assert_eq!(approve(&db, preview).await.unwrap().affected, Some(5200));
        assert_eq!(fresh.count(&format!(r#"{{"count": "tallies", "query": {{"n": {n}}}}}"#)), 5200);
    }
}

async fn the_stricter_of_our_timeout_and_the_servers_holds(engine: Engine) {
    let server = sandal_tests::PrivateServer::start(engine);
    let fresh = with_family(Fresh::empty_on(&server));
    let admin = sandal_tests::Plain::connect(engine, &fresh.url().replace(fresh.name(), "admin")).unwrap();
    admin
        .command(doc! { "createUser": "clerk", "pwd": "made-up", "roles": [{ "role": "read", "db": fresh.name() }] })
        .unwrap();
    for (servers, ours) in [(300, "10m"), (0, "2s")] {
        admin.command(doc! { "setClusterParameter": { "defaultMaxTimeMS": { "readOperations": servers } } }).unwrap();
        // Only the second of these logins may read the setting.
        for url in [&fresh.url_as("clerk", "made-up"), fresh.url()] {
            let db = sandal_adapters::connect(url, policy(&format!("limits.timeout = '{ours}'"))).await.unwrap();
            let read = tokio::time::timeout(std::time::Duration::from_secs(20), db.query(endless_read(engine), &[]));
            assert_eq!(read.await.unwrap().unwrap_err().code(), ErrorCode::Timeout);
            eventually("it has stopped", || running(&fresh) == 0).await;
        }
    }
}

async fn a_conflict_is_outlasted(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview = db.preview("db.parents.updateMany({_id: {$lte: 5}}, {$inc: {visits: 1}})", &[]).await.unwrap();
    let client = ::mongodb::Client::with_uri_str(fresh.url()).await.unwrap();
    let mut other = client.start_session().await.unwrap();
    other.start_transaction().await.unwrap();
    let collection = client.database(fresh.name()).collection::<Document>("parents");
    collection.update_one(doc! { "_id": 4 }, doc! { "$set": { "seen": true } }).session(&mut other).await.unwrap();
    let commit = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        other.commit_transaction().await.unwrap();
    };
    assert_eq!(tokio::join!(approve(&db, preview), commit).0.unwrap().affected, Some(5));
    assert_eq!(fresh.count(r#"{"count": "parents", "query": {"visits": 1}}"#), 5);
}

async fn closed_values_are_neither_shown_nor_kept_unsealed(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let rules = "mode = 'read-write'\n[access]\ndeny_columns = ['ssn', 'users.cards']\nmasks = { email = 'hidden' }";
    let (db, before) = (open(&fresh, rules).await, dump(&all(&fresh, "users")));
    let (delete, change) =
        ("db.users.deleteOne({_id: 1})", "db.users.updateOne({_id: 1}, {$set: {email: 'a@example.test'}})");
    for query in [delete, change] {
        let preview = db.preview(query, &[]).await.unwrap();
        assert!(!preview.undoable && !format!("{preview} {}", json(&preview)).contains("secret"), "{preview}");
    }
    let sample = json(&db.preview(change, &[]).await.unwrap().changes[0].sample[0]);
    assert_eq!(sample, json!({"key": {"_id": 1}, "before": {"email": "***"}, "after": {"email": "***"}}));
    let open_field = write(&db, "db.users.updateOne({_id: 1}, {$unset: {name: 1}})").await.unwrap();
    undo(&db, &open_field).await.unwrap();
    let options = Options { key: Some(Key::from("k".repeat(32))), ..Options::default() };
    let sealing = connect_with(fresh.url(), policy(rules), options).await.unwrap();
    let undone = undo(&sealing, &write(&sealing, delete).await.unwrap()).await.unwrap();
    assert!(!json(&undone.changes).to_string().contains("secret"));
    assert_eq!(dump(&all(&fresh, "users")), before);
}

async fn undo_restores_bytes_that_are_not_utf8(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let insert = doc! { "insert": "notes", "documents": [{ "_id": 1, "body": "caf~", "n": 1 }] }.to_vec().unwrap();
    let damaged = insert.into_iter().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect();
    let database = ::mongodb::Client::with_uri_str(fresh.url()).await.unwrap().database(fresh.name());
    database.run_raw_command(RawDocumentBuf::from_bytes(damaged).unwrap()).await.unwrap();
    let stored = async || {
        let cursor = database.collection::<RawDocumentBuf>("notes").find(doc! {}).await;
        let mut cursor = cursor.unwrap();
        assert!(cursor.advance().await.unwrap());
        cursor.current().as_bytes().to_vec()
    };
    let (db, before) = (writable(&fresh).await, stored().await);
    for query in ["db.notes.deleteOne({_id: 1})", "db.notes.updateOne({_id: 1}, {$set: {body: 'x'}, $inc: {n: 1}})"] {
        undo(&db, &write(&db, query).await.unwrap()).await.unwrap();
        assert_eq!(stored().await, before, "{query}");
    }
}

async fn a_write_past_the_pin_is_held_to_its_count(engine: Engine) {
    let fresh = family(engine);
    let db = open(&fresh, "mode = 'read-write'\nlimits.pinned_rows = 10").await;
    let delete = "db.parents.deleteMany({_id: {$gt: 60}})";
    let preview = db.preview(delete, &[]).await.unwrap();
    assert_eq!((preview.affected, preview.pinned, preview.undoable), (Some(40), false, false));
    add_parent(&fresh, 101);
    assert_eq!((approve(&db, preview).await.unwrap_err().code(), parents(&fresh)), (ErrorCode::Exceeded, 101));
    assert_eq!((write(&db, delete).await.unwrap().affected, parents(&fresh)), (Some(41), 60));
}

async fn what_no_read_can_count_takes_no_ceiling(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview = db.preview("db.parents.aggregate([{$merge: 'copies'}])", &[]).await.unwrap();
    assert!(preview.uncounted && !preview.notes.is_empty(), "{preview}");
    assert_eq!(db.execute(preview, ana().max_affected(1)).await.unwrap_err().code(), ErrorCode::NeedsApproval);
    assert!(all(&fresh, "copies").is_empty());
}

async fn an_expiry_or_a_cap_counts_the_documents_at_stake(engine: Engine) {
    let fresh = family(engine);
    let dated = [0, bson::DateTime::now().timestamp_millis()].map(|at| doc! { "at": bson::DateTime::from_millis(at) });
    fresh.command(doc! { "insert": "parents", "documents": dated.to_vec() }).unwrap();
    let db = writable(&fresh).await;
    for (query, lost) in
        [("db.parents.createIndex({at: 1}, {expireAfterSeconds: 3600})", 1), ("db.parents.convertToCapped(1000)", 102)]
    {
        let preview = db.preview(query, &[]).await.unwrap();
        assert_eq!(tables(&preview.lost), [("parents", lost)]);
        let approval = ana().phrase("EXPIRE DOCUMENTS").max_affected(lost - 1);
        assert_eq!(db.execute(preview, approval).await.unwrap_err().code(), ErrorCode::Exceeded);
    }
    assert_eq!(parents(&fresh), 102);
}

async fn without_transactions_a_write_is_still_pinned(engine: Engine) {
    let fresh = family(engine);
    let db = writable(&fresh).await;
    let preview = db.preview("db.parents.deleteMany({_id: {$gt: 97}})", &[]).await.unwrap();
    assert_eq!((preview.pinned, preview.atomic, preview.undoable), (true, false, false));
    add_parent(&fresh, 101);
    let outcome = approve(&db, preview).await.unwrap();
    assert_eq!((outcome.affected, outcome.left_out, parents(&fresh)), (Some(3), 1, 98));
}

async fn a_batch_shows_and_holds_all_that_it_does_to_a_document(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.command(doc! { "insert": "t", "documents": [{ "_id": 1, "n": 1, "s": "a" }] }).unwrap();
    let db = open(&fresh, WRITABLE).await;
    let update = |change: &str| format!("{{updateOne: {{filter: {{_id: 1}}, update: {change}}}}}");
    let batch = |all: &[String]| format!("db.t.bulkWrite([{}])", all.join(", "));
    let preview = db
        .preview(&batch(&[update("{$inc: {n: 10}}"), update("{$inc: {n: 100}, $set: {s: 'b'}}")]), &[])
        .await
        .unwrap();
    assert_eq!(json(&preview.changes[0].sample[0].after), json!({"n": 111, "s": "b"}));
    fresh.command(doc! { "update": "t", "updates": [{ "q": {}, "u": { "$set": { "s": "theirs" } } }] }).unwrap();
    assert_eq!(approve(&db, preview).await.unwrap_err().code(), ErrorCode::StalePreview);

    let ends_deleted = batch(&[update("{$inc: {n: 1}}"), "{deleteOne: {filter: {_id: 1}}}".into()]);
    let changes = db.preview(&ends_deleted, &[]).await.unwrap().changes.clone();
    assert_eq!((changes.len(), changes[0].action, changes[0].sample.len()), (1, ChangeAction::Delete, 1));
}

async fn a_preview_finds_what_would_fail_or_not_come_back(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let documents: Vec<_> =
        (1..20).map(|id| doc! { "_id": id, "n": if id == 15 { Bson::from("x") } else { id.into() } }).collect();
    fresh.command(doc! { "insert": "t", "documents": documents }).unwrap();
    fresh.command(doc! { "collMod": "t", "validator": { "n": { "$ne": 1 } } }).unwrap();
    let db = open(&fresh, WRITABLE).await;
    for failing in ["db.t.insertMany([{_id: 90}, {_id: 2}])", "db.t.updateMany({_id: {$gt: 1}}, {$inc: {n: 1}})"] {
        assert_eq!(db.preview(failing, &[]).await.unwrap_err().code(), ErrorCode::Database, "{failing}");
    }
    for (id, is_undoable) in [(1, false), (2, true)] {
        assert_eq!(db.preview(&format!("db.t.deleteOne({{_id: {id}}})"), &[]).await.unwrap().undoable, is_undoable);
    }
}

async fn an_array_with_a_denied_field_can_grow_and_shrink(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let db = open(&fresh, "mode = 'read-write'\naccess.deny_columns = ['users.cards.token']").await;
    for change in ["{$push: {cards: {brand: 'new'}}}", "{$pull: {cards: {brand: 'b0'}}}"] {
        assert_eq!(write(&db, &format!("db.users.updateOne({{_id: 1}}, {change})")).await.unwrap().affected, Some(1));
    }
    for change in [
        "{$push: {cards: {$each: [{token: 'x'}]}}}",
        "{$pull: {cards: {token: 'x'}}}",
        "{$push: {cards: {$each: [], $sort: 1}}}",
    ] {
        let refusal = write(&db, &format!("db.users.updateOne({{_id: 1}}, {change})")).await.unwrap_err();
        assert_eq!(refusal.code(), ErrorCode::Blocked, "{change}");
    }
}

async fn a_time_series_is_not_held_by_its_ids(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.command(doc! { "create": "t", "timeseries": { "timeField": "at", "metaField": "m" } }).unwrap();
    let alike: Vec<_> = (0..3).map(|at| doc! { "_id": 1, "at": bson::DateTime::from_millis(at), "m": 1 }).collect();
    fresh.command(doc! { "insert": "t", "documents": alike }).unwrap();
    let db = open(&fresh, WRITABLE).await;
    for query in ["db.t.updateMany({m: 1}, {$set: {m: 2}})", "db.t.deleteMany({m: 2})"] {
        let preview = db.preview(query, &[]).await.unwrap();
        assert_eq!((preview.affected, preview.uncounted), (Some(3), true), "{preview}");
        db.execute(preview, ana().accept_uncounted()).await.unwrap();
    }
    assert!(all(&fresh, "t").is_empty());
}
