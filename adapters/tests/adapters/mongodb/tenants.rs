//! An operation behaves as it would on a copy that holds only the caller's documents.

use serde_json::json;

use super::generate::Generator;
use super::*;

const POLICY: &str = "mode = 'read-write'\n[tenancy]\ncolumn = 'org'\nshared = ['plans']";

on!([Mongodb]: a_path_through_an_array_is_no_tenants);
on!([Mongodb]: reads_equal_those_of_a_one_tenant_copy, what_spans_tenants_is_blocked);
on!([Mongodb]: stages_that_must_come_first_stay_first, the_schema_tells_nothing_of_other_tenants);

fn is_own(collection: &str, document: &mut Document) -> bool {
    collection == "plans" || document.get("org") == Some(&"a".into())
}

async fn reads_equal_those_of_a_one_tenant_copy(engine: Engine) {
    let (whole, copy) = (shop(engine, |_, _| true), shop(engine, is_own));
    let (guarded, oracle) = (as_tenant(&whole, POLICY, "a").await, open(&copy, "").await);
    let (mut generator, mut compared) = (Generator::new(), 0);
    for _ in 0..Generator::runs() {
        let query = generator.read();
        if let Ok(expected) = answer(&oracle, &query).await {
            assert_eq!(answer(&guarded, &query).await, Ok(expected), "{query}");
            compared += 1;
        }
    }
    assert!(compared > Generator::runs() / 2, "only {compared} reads ran");
}

async fn what_spans_tenants_is_blocked(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    fresh.command(doc! { "insert": "jobs", "documents": [{ "_id": 1 }] }).unwrap();
    let db = as_tenant(&fresh, POLICY, "a").await;
    for (query, rule) in [
        ("db.jobs.find()", "no-tenant-rule"),
        ("db.users.aggregate([{$unionWith: 'jobs'}])", "no-tenant-rule"),
        ("db.users.stats()", "no-tenant-rule"),
        ("db.stats()", "no-tenant-rule"),
        ("db.users.aggregate([{$collStats: {count: {}}}])", "no-tenant-rule"),
        ("db.users.find().explain('executionStats')", "no-tenant-rule"),
        ("db.users.createIndex({n: 1})", "no-tenant-rule"),
        ("db.users.drop()", "no-tenant-rule"),
        ("db.users.aggregate([{$out: 'orders'}])", "no-tenant-rule"),
        ("db.plans.deleteOne({_id: 1})", "read-only-table"),
        ("db.users.insertOne({org: 'b'})", "other-tenant"),
        ("db.users.replaceOne({_id: 0}, {org: 'A'})", "other-tenant"),
        ("db.users.updateOne({_id: 0}, {$set: {org: 'b'}})", "other-tenant"),
        ("db.users.updateOne({_id: 0}, {$unset: {org: 1}})", "other-tenant"),
        ("db.users.updateOne({_id: 0}, {$rename: {name: 'org'}})", "other-tenant"),
        ("db.users.updateOne({_id: 0}, [{$set: {org: 'b'}}])", "other-tenant"),
        ("db.users.updateOne({org: 'b'}, {$set: {n: 1}}, {upsert: true})", "other-tenant"),
    ] {
        assert!(blocked_by(&db, query).await.contains(&rule), "{query}");
    }
    assert_eq!(blocked_by(&open(&fresh, POLICY).await, "db.plans.find()").await, ["no-tenant-rule"]);
    let numbered = "[tenancy]\ntype = 'integer'\ntables = { users = '_id' }";
    assert_eq!(
        answer(&as_tenant(&fresh, numbered, "7").await, "db.users.distinct('_id')").await,
        Ok(json!([{"value": 7}]))
    );
    assert_eq!(blocked_by(&as_tenant(&fresh, numbered, "7abc").await, "db.users.find()").await, ["no-tenant-rule"]);
}

async fn stages_that_must_come_first_stay_first(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let place = |n: i32| doc! { "_id": n, "org": if n % 2 == 0 { "a" } else { "b" }, "at": [n, 0], "name": "shop" };
    fresh.command(doc! { "insert": "places", "documents": (0..4).map(place).collect::<Vec<_>>() }).unwrap();
    let indexes = [("at", "2d"), ("name", "text"), ("org", "hashed")]
        .map(|(key, kind)| doc! { "key": { key: kind }, "name": key });
    fresh.command(doc! { "createIndexes": "places", "indexes": indexes.to_vec() }).unwrap();
    let db = as_tenant(&fresh, POLICY, "b").await;
    for query in [
        "db.places.aggregate([{$geoNear: {near: [0, 0], distanceField: 'd'}}, {$project: {_id: 1}}])",
        "db.places.aggregate([{$match: {$text: {$search: 'shop'}}}, {$project: {_id: 1}}])",
        "db.places.find({at: {$near: [0, 0]}}, {_id: 1})",
    ] {
        assert_eq!(answer(&db, query).await, Ok(json!([{"_id": 1}, {"_id": 3}])), "{query}");
    }
    let plan = db.explain("db.places.find()", &[]).await.unwrap().plan.to_string();
    assert!(plan.contains("IXSCAN"), "the tenant's index is used: {plan}");
}

async fn the_schema_tells_nothing_of_other_tenants(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    fresh.command(doc! { "insert": "orders", "documents": [{ "org": "b", "theirs": 1 }] }).unwrap();
    fresh.command(doc! { "insert": "jobs", "documents": [{ "_id": 1 }] }).unwrap();
    let text = as_tenant(&fresh, POLICY, "a").await.schema().await.unwrap().to_string();
    assert!(text.contains("orders: _id int PK, org string") && text.contains("totals (view): _id int"), "{text}");
    assert!(["theirs", "jobs", "rows"].iter().all(|word| !text.contains(word)), "{text}");
    let text = open(&fresh, POLICY).await.schema().await.unwrap().to_string();
    assert!(text.contains("orders") && !text.contains("theirs"), "{text}");
}

async fn a_path_through_an_array_is_no_tenants(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let documents =
        [doc! { "_id": 1, "acl": { "org": "a" } }, doc! { "_id": 2, "acl": [{ "org": "a" }, { "org": "b" }] }];
    fresh.command(doc! { "insert": "docs", "documents": documents.to_vec() }).unwrap();
    let db = as_tenant(&fresh, "[tenancy.tables]\ndocs = 'acl.org'", "a").await;
    for query in [
        "db.docs.find({}, {_id: 1})",
        "db.docs.find({acl: {$ne: 1}}, {_id: 1})",
        "db.docs.aggregate([{$project: {_id: 1}}])",
    ] {
        assert_eq!(answer(&db, query).await, Ok(json!([{"_id": 1}])), "{query}");
    }
}
