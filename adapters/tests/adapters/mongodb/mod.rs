//! MongoDB's data rules and writes, with the server as the oracle.

mod engine;
mod generate;
mod masks;
mod tenants;
mod withheld;
mod writes;

use bson::{Bson, Document, doc};
use sandal_adapters::{Context, Database, ErrorCode};
use serde_json::Value as Json;

use crate::support::*;

/// Two tenants' users and orders, with views over them. `keep` sees each document first, and may change or drop it.
fn shop(engine: Engine, keep: impl Fn(&str, &mut Document) -> bool) -> Fresh {
    let fresh = Fresh::empty(engine);
    // The last three are tenants that only an inexact comparison takes for `a`.
    let org = |n: i32| {
        [Bson::from("a"), "b".into(), "a".into(), "A".into(), "a".into(), vec!["a", "b"].into(), "a\n".into()]
            [n as usize % 7]
            .clone()
    };
    let user = |n: i32| {
        let note = if org(n) == "a".into() { n.to_string() } else { "theirs".into() };
        doc! {
            "_id": n, "org": org(n), "n": n % 5, "name": format!("name {}", n % 4), "note": note, "boss": n / 2,
            "email": format!("secret{}@example.test", n % 9), "ssn": "secret", "SSN": "secret", "tags": ["x", format!("t{}", n % 3)],
            "cards": (0..n % 3).map(|k| doc! { "brand": format!("b{k}"), "token": "secret", "number": format!("secret-{n}-424{k}") }).collect::<Vec<_>>(),
        }
    };
    let order =
        |n: i32| doc! { "_id": n, "org": org(n + 1), "n": n % 4, "user": n % 23, "name": "order", "tags": ["y"] };
    let plans = (0..5).map(|n| doc! { "_id": n, "n": n, "name": format!("plan {n}") });
    let collections = [
        ("users", (0..21).map(user).collect::<Vec<_>>()),
        ("orders", (0..30).map(order).collect()),
        ("plans", plans.collect()),
    ];
    for (name, mut documents) in collections {
        documents.retain_mut(|document| keep(name, document));
        fresh.command(doc! { "insert": name, "documents": documents }).unwrap();
    }
    let views = [
        ("busy", "users", vec![doc! { "$match": { "n": { "$gt": 0 } } }]),
        (
            "totals",
            "orders",
            vec![doc! { "$group": { "_id": "$user", "n": { "$sum": "$n" } } }, doc! { "$sort": { "_id": 1 } }],
        ),
        (
            "buyers",
            "orders",
            vec![doc! { "$lookup": { "from": "busy", "localField": "user", "foreignField": "_id", "as": "u" } }],
        ),
    ];
    for (name, on, pipeline) in views {
        fresh.command(doc! { "create": name, "viewOn": on, "pipeline": pipeline }).unwrap();
    }
    fresh
}

async fn as_tenant(fresh: &Fresh, toml: &str, tenant: &str) -> Database {
    open(fresh, toml).await.with_context(Context { tenant: Some(tenant.into()), ..Context::default() })
}

/// The rows of a read, or its error's code. Every array is sorted, since a join's order follows the plan.
async fn answer(db: &Database, query: &str) -> Result<Json, ErrorCode> {
    db.query(query, &[]).await.map(|result| sorted(json(&result.rows))).map_err(|error| error.code())
}

fn sorted(value: Json) -> Json {
    match value {
        Json::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(sorted).collect();
            items.sort_by_cached_key(Json::to_string);
            items.into()
        }
        Json::Object(fields) => fields.into_iter().map(|(key, value)| (key, sorted(value))).collect(),
        other => other,
    }
}

/// The ids of the rules that block an operation.
async fn blocked_by(db: &Database, query: &str) -> Vec<&'static str> {
    let verdict = db.check(query).await.unwrap();
    assert_eq!(verdict.decision, sandal_adapters::Decision::Block, "{query}: {verdict}");
    verdict.findings.iter().map(|finding| finding.rule.id()).collect()
}
