//! A document loses its denied fields, and a read otherwise gives what it would if they had never been stored.

use sandal_adapters::{Dialect, Guard};
use serde_json::json;

use super::generate::Generator;
use super::*;

const POLICY: &str = "mode = 'read-write'\n[access]\ndeny_columns = ['users.ssn', 'users.cards.tok*']";

on!([Mongodb]: reads_equal_those_of_a_copy_without_the_fields, a_view_closes_field_by_field);
on!([Mongodb]: without_a_connection_an_exclusion_misses_no_letter_case);
on!([Mongodb]: forms_that_only_find_has_are_narrowed_too, an_index_is_judged_by_its_keys, no_error_quotes_a_document);

fn without_denied(collection: &str, document: &mut Document) -> bool {
    if collection == "users" {
        (_, _) = (document.remove("ssn"), document.remove("SSN"));
        for card in document.get_array_mut("cards").unwrap() {
            card.as_document_mut().unwrap().remove("token");
        }
    }
    true
}

async fn reads_equal_those_of_a_copy_without_the_fields(engine: Engine) {
    let (whole, copy) = (shop(engine, |_, _| true), shop(engine, without_denied));
    let (guarded, unguarded, oracle) = (open(&whole, POLICY).await, open(&whole, "").await, open(&copy, "").await);
    let offline = Guard::new(Dialect::Mongodb, policy(POLICY)).with_catalog(&unguarded.catalog().await.unwrap());
    let (mut generator, mut compared) = (Generator::new(), 0);
    for _ in 0..Generator::runs() {
        let query = generator.read();
        let Ok(expected) = answer(&oracle, &query).await else { continue };
        let got = answer(&guarded, &query).await;
        // Its filter is applied where no stage can come first.
        if got == Err(ErrorCode::Blocked) && query.contains("restrictSearchWithMatch") {
            continue;
        }
        assert_eq!(got.as_ref(), Ok(&expected), "{query}");
        let verdict = offline.check(&query);
        if let Some(rewritten) = &verdict.query {
            assert_eq!(answer(&unguarded, rewritten).await, Ok(expected), "on any driver: {query}");
            compared += 1;
        }
    }
    assert!(compared > Generator::runs() / 2, "only {compared} reads ran");
}

async fn without_a_connection_an_exclusion_misses_no_letter_case(engine: Engine) {
    let (whole, copy) = (shop(engine, |_, _| true), shop(engine, without_denied));
    let (guard, query) = (Guard::new(Dialect::Mongodb, policy(POLICY)), "db.users.find({}, {ssn: 0, cards: 0})");
    let narrowed = answer(&open(&whole, "").await, &guard.check(query).query.unwrap()).await;
    assert_eq!(narrowed, answer(&open(&copy, "").await, query).await);
    let guard = Guard::new(Dialect::Mongodb, policy("access.deny_columns = ['users.ssn']"));
    assert!(guard.check("db.users.find({}, {ssn: 0})").query.unwrap().contains("$regexMatch"));
    assert_eq!(guard.check("db.users.find({}, {ssn: 0}).sort({$natural: -1})").query, None);
}

async fn a_view_closes_field_by_field(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let view = |name: &str, stage: Document| {
        fresh.command(doc! { "drop": name }).ok();
        fresh
            .command(doc! { "create": name, "viewOn": "users", "pipeline": [{ "$match": { "_id": 1 } }, stage] })
            .unwrap();
    };
    let db = open(&fresh, POLICY).await;
    view("people", doc! { "$project": { "name": 1 } });
    assert_eq!(answer(&db, "db.people.find()").await, Ok(json!([{"_id": 1, "name": "name 1"}])));
    view(
        "people",
        doc! { "$project": { "name": "$ssn", "short": { "$substr": ["$ssn", 0, 6] }, "cards": "$cards", "n": 1 } },
    );
    let open_part = json!([{"_id": 1, "n": 1, "cards": [{"brand": "b0", "number": "secret-1-4240"}]}]);
    assert_eq!(answer(&db, "db.people.find()").await, Ok(open_part), "it was redefined a moment ago");
    assert_eq!(blocked_by(&db, "db.people.countDocuments({short: 's'})").await, ["denied-column"]);
    view("chosen", doc! { "$match": { "ssn": "secret" } });
    assert_eq!(blocked_by(&db, "db.chosen.countDocuments()").await, ["denied-table"]);
    let text = db.schema().await.unwrap().to_string();
    assert!(
        text.contains("people (view): _id int, n int, cards array<object>, cards.brand string, cards.number string\n"),
        "{text}"
    );
    assert!(["chosen", "ssn", "SSN", "token", "short"].iter().all(|name| !text.contains(name)), "{text}");
    let closed = open(&fresh, "access.deny_tables = ['users']").await;
    assert_eq!(blocked_by(&closed, "db.buyers.find()").await, ["denied-table"]);
    let listed = open(&fresh, "access.tables = ['busy']").await;
    assert_eq!(answer(&listed, "db.busy.countDocuments()").await, Ok(json!([{"n": 16}])));
}

async fn forms_that_only_find_has_are_narrowed_too(engine: Engine) {
    let (whole, copy) = (shop(engine, |_, _| true), shop(engine, without_denied));
    let (guarded, oracle) = (open(&whole, POLICY).await, open(&copy, "").await);
    for query in [
        "db.users.find({}, {cards: {$slice: 1}})",
        "db.users.find({}, {cards: {$elemMatch: {brand: 'b1'}}})",
        "db.users.find({'cards.brand': 'b1'}, {'cards.$': 1})",
        "db.users.find({}, {ssn: 0}).sort({$natural: -1})",
    ] {
        assert_eq!(answer(&guarded, query).await, answer(&oracle, query).await, "{query}");
    }
    let preview = guarded.preview("db.users.findOneAndUpdate({_id: 1}, {$set: {n: 9}})", &[]).await.unwrap();
    let returned = json(&guarded.execute(preview, ana()).await.unwrap().rows);
    assert_eq!(sorted(returned), answer(&oracle, "db.users.find({_id: 1})").await.unwrap());
}

async fn an_index_is_judged_by_its_keys(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let (db, search) = (open(&fresh, POLICY).await, "db.users.countDocuments({$text: {$search: 'name'}})");
    let index =
        |key: Document| fresh.command(doc! { "createIndexes": "users", "indexes": [{ "key": key, "name": "words" }] });
    index(doc! { "name": "text" }).unwrap();
    assert_eq!(answer(&db, search).await, Ok(json!([{"n": 21}])));
    fresh
        .command(doc! { "dropIndexes": "users", "index": "words" })
        .and(index(doc! { "name": "text", "ssn": "text" }))
        .unwrap();
    assert_eq!(answer(&db, search).await, Err(ErrorCode::Blocked));
}

async fn no_error_quotes_a_document(engine: Engine) {
    let fresh = shop(engine, |_, _| true);
    let (unguarded, guarded) = (open(&fresh, "").await, open(&fresh, POLICY).await);
    let failing = "db.users.aggregate([{$set: {all: {$toInt: '$email'}}}])";
    assert!(unguarded.query(failing, &[]).await.unwrap_err().to_string().contains("secret"));
    let error = guarded.query(failing, &[]).await.unwrap_err();
    assert!(error.code() == ErrorCode::Database && !json(&error).to_string().contains("secret0"), "{error:?}");
    let mistaken = guarded.query("db.users.aggregate([{$group: {n: 1}}])", &[]).await.unwrap_err();
    assert!(
        mistaken.to_string().contains("accumulator"),
        "a mistake in the command keeps the server's words: {mistaken}"
    );
}
