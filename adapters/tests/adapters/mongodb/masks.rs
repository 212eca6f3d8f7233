//! A masked field can be returned, grouped and joined, and nothing else can be learnt of it.

use serde_json::json;

use super::generate::Generator;
use super::*;

const POLICY: &str = "mode = 'read-write'\n[access.masks]\n'users.email' = { show = 'token', lookup = true }
    'users.cards.number' = 'last4'\n'users.cards.token' = 'token'\n'users.ssn' = 'hidden'";

on!([Mongodb]: two_databases_that_differ_in_masked_values_answer_alike, a_masked_field_stays_useful);
on!([Mongodb]: what_would_reveal_it_is_refused, groups_come_in_no_order_of_their_masked_keys);

/// The answer with every token alike.
async fn shape(db: &Database, query: &str) -> Result<Json, ErrorCode> {
    let text = answer(db, query).await?.to_string();
    assert!(!text.to_lowercase().contains("secret"), "{query}: {text}");
    let mut pieces = text.split("tok_");
    let first = pieces.next().unwrap().to_owned();
    Ok(sorted(serde_json::from_str(&pieces.fold(first, |text, rest| text + "T" + rest.split_at(16).1)).unwrap()))
}

async fn two_databases_that_differ_in_masked_values_answer_alike(engine: Engine) {
    let other = shop(engine, |collection, user| {
        if collection == "users" {
            let n = user.get_i32("_id").unwrap() % 9;
            user.extend(doc! { "email": format!("{}secret", 100 - n * n), "ssn": "a longer secret", "SSN": n });
        }
        true
    });
    let one = shop(engine, |_, _| true);
    let (one, other) = (open(&one, POLICY).await, open(&other, POLICY).await);
    let (mut generator, mut allowed) = (Generator::new(), 0);
    for _ in 0..Generator::runs() {
        let query = generator.read();
        let answer = shape(&one, &query).await;
        allowed += u64::from(answer.is_ok());
        assert_eq!(answer, shape(&other, &query).await, "{query}");
    }
    assert!(allowed > Generator::runs() / 2, "only {allowed} reads ran");
}

async fn a_masked_field_stays_useful(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let db = open(&fresh, POLICY).await;
    let cards = json!([{"brand": "b0", "token": "T", "number": "***4240"}]);
    for (query, expected) in [
        ("db.users.find({_id: 1}, {_id: 0, email: 1, ssn: 1, cards: 1})", json!([{"email": "T", "ssn": "***", "cards": cards}])),
        ("db.users.find({email: {$in: ['secret8@example.test']}}, {_id: 1})", json!([{"_id": 17}, {"_id": 8}])),
        ("db.busy.count({$expr: {$eq: [{$toUpper: '$email'}, 'SECRET8@EXAMPLE.TEST']}})", json!([{"n": 2}])),
        ("db.users.countDocuments({ssn: null})", json!([{"n": 0}])),
        ("db.buyers.aggregate([{$match: {_id: 1}}, {$unwind: '$u'}, {$project: {e: '$u.email'}}])", json!([{"_id": 1, "e": "T"}])),
        ("db.users.aggregate([{$sortByCount: '$email'}, {$match: {count: 3}}, {$count: 'n'}])", json!([{"n": 3}])),
        (
            "db.users.aggregate([{$match: {_id: 8}}, {$lookup: {from: 'users', localField: 'email', foreignField: 'email', as: 'u'}},
                {$project: {u: {$size: '$u'}}}, {$sort: {u: 1}}])",
            json!([{"_id": 8, "u": 2}]),
        ),
        ("db.users.aggregate([{$group: {_id: 0, e: {$addToSet: '$email'}}}, {$project: {e: {$size: '$e'}}}])", json!([{"_id": 0, "e": 9}])),
        // The token of a guess would tell whether it was right.
        (
            "db.users.aggregate([{$match: {_id: 1}}, {$set: {'cards.TOKEN': 'guess'}}, {$project: {t: '$cards.TOKEN'}}])",
            json!([{"_id": 1, "t": ["***"]}]),
        ),
    ] {
        assert_eq!(shape(&db, query).await, Ok(expected), "{query}");
    }
    let tokens = answer(&db, "db.users.find({_id: {$in: [8, 17, 1]}}, {_id: 0, email: 1})").await.unwrap();
    assert_eq!(
        tokens.as_array().unwrap().iter().map(Json::to_string).collect::<std::collections::HashSet<_>>().len(),
        2
    );
    let person = db.with_context(Context { unmasked: true, ..Context::default() });
    assert_eq!(answer(&person, "db.users.distinct('ssn')").await, Ok(json!([{"value": "secret"}])));
    let text = person.schema().await.unwrap().to_string();
    assert!(text.contains("email string masked(token, lookup)") && text.contains("-- A masked column"), "{text}");
}

async fn what_would_reveal_it_is_refused(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let partial = doc! { "key": { "n": 1 }, "name": "known", "partialFilterExpression": { "ssn": "1" } };
    fresh.command(doc! { "createIndexes": "users", "indexes": [partial] }).unwrap();
    let db = open(&fresh, POLICY).await;
    for query in [
        "db.users.find({email: /^s/})",
        "db.users.find({email: {$in: ['a', /^s/]}})",
        "db.users.find({email: {$gt: 'm'}})",
        "db.users.find({ssn: 'guess'})",
        "db.users.find({cards: {$elemMatch: {number: '1'}}})",
        "db.users.find({cards: {brand: 'b0', number: '1'}})",
        "db.users.find({email: 'tok_0123456789abcdef'})",
        "db.buyers.find().sort({u: 1})",
        "db.users.find({}, {e: {$toUpper: '$email'}})",
        "db.users.find({}, {e: {$ifNull: ['$ssn', 'guess']}})",
        "db.users.find({$expr: {$eq: ['$email', '$name']}})",
        "db.users.find({$expr: {$eq: ['$email', {$concat: ['a', '$name']}]}})",
        "db.users.aggregate([{$group: {_id: null, e: {$max: '$email'}}}])",
        "db.users.aggregate([{$unionWith: {pipeline: [{$documents: [{ssn: 'guess'}]}]}}, {$sortByCount: '$ssn'}])",
        "db.users.aggregate([{$lookup: {from: 'orders', localField: 'email', foreignField: 'name', as: 'o'}}])",
        "db.users.aggregate([{$set: {x: {$map: {input: '$cards', in: {$reduce: {input: [{token: 'guess'}], initialValue: 0,
            in: {$eq: ['$$this.token', '$cards.token']}}}}}}}])",
        "db.users.aggregate([{$set: {g: {ssn: 'guess'}}}, {$redact: {$cond: [{$eq: ['$ssn', '$$ROOT.ssn']}, '$$DESCEND', '$$PRUNE']}}])",
        "db.users.aggregate([{$project: {ssn: 1}}, {$redact: {$cond: [{$gt: ['$area', 5]}, '$$PRUNE', '$$DESCEND']}}])",
        "db.users.find().hint('known')",
        "db.users.find().hint({n: 1})",
        "db.users.aggregate([{$merge: 'copies'}])",
        "db.users.updateOne({_id: 1}, {$set: {'cards.0.number': '***4240'}})",
        "db.users.updateOne({_id: 1}, {$rename: {email: 'contact'}})",
        "db.users.updateOne({_id: 1}, {$max: {ssn: 'm'}})",
        "db.users.updateOne({_id: 1}, {$pull: {cards: {number: '1'}}})",
        "db.users.updateOne({_id: 1}, {$set: {'cards.$[c].brand': 'x'}}, {arrayFilters: [{'c.number': /1/}]})",
        "db.users.updateOne({_id: 1}, [{$set: {name: '$email'}}])",
        "db.users.updateOne({_id: 1}, [{$set: {ssn: '$email'}}])",
    ] {
        assert!(blocked_by(&db, query).await.contains(&"masked-use"), "{query}");
    }
    for query in [
        "db.users.updateOne({email: 'a@example.test'}, {$set: {ssn: 'new'}, $push: {cards: {number: '1'}}})",
        "db.users.updateOne({_id: 1}, {$set: {'cards.$[c].number': '2'}}, {arrayFilters: [{'c.brand': 'b0'}]})",
        "db.users.updateOne({_id: 1}, [{$set: {email: 'new', name: {$toUpper: '$name'}}}])",
    ] {
        assert_eq!(db.check(query).await.unwrap().decision, sandal_adapters::Decision::Confirm, "{query}");
    }
}

async fn groups_come_in_no_order_of_their_masked_keys(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let cards: Vec<_> = (1000..1030).map(|number| doc! { "number": format!("secret-{number}") }).collect();
    fresh.command(doc! { "insert": "cards", "documents": cards }).unwrap();
    fresh.command(doc! { "createIndexes": "cards", "indexes": [{ "key": { "number": 1 }, "name": "n" }] }).unwrap();
    let db = open(&fresh, "access.masks = { 'cards.number' = 'last4' }").await;
    for query in ["db.cards.distinct('number')", "db.cards.aggregate([{$group: {_id: '$number'}}])"] {
        let rows = json(&db.query(query, &[]).await.unwrap().rows);
        let shown: Vec<_> = rows.as_array().unwrap().iter().map(Json::to_string).collect();
        assert!(shown.len() == 30 && !shown.is_sorted(), "{query}: {shown:?}");
    }
}
