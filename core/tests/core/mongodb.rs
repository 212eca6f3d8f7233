use std::time::{Duration, SystemTime};

use sandal_core::{
    Decision, Dialect, Guard, Inputs, Policy, Rule, Tier,
    bson::{Bson, DateTime, Document, bson, doc, oid::ObjectId},
};

use crate::{rules, writer};

fn command(query: &str, params: &[Bson]) -> Document {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_711_929_600); // 2024-04-01
    let verdict = writer(Dialect::Mongodb).check_with(query, Inputs { now: Some(now), params: Some(params) });
    verdict.plan().commands.first().unwrap_or_else(|| panic!("{query}: {verdict}")).clone()
}

#[test]
fn values_keep_their_types() {
    let date = |text| Bson::from(DateTime::parse_rfc3339_str(text).unwrap());
    for (written, expected) in [
        ("9007199254740993", bson!(9_007_199_254_740_993_i64)),
        ("NumberLong(9007199254740993) + 2", bson!(9_007_199_254_740_995_i64)),
        ("NumberLong(1)", bson!(1_i64)),
        ("1.0", bson!(1.0)),
        ("-(1 + 2) * 3 / 2", bson!(-4.5)),
        ("'2024-01-01'", bson!("2024-01-01")),
        ("'\\ud83c\\udf81' + `x`", bson!("🎁x")),
        ("new Date(Date.now() - 90*24*60*60*1000)", date("2024-01-02T00:00:00Z")),
        ("new Date(new Date().setMonth(new Date().getMonth() - 4))", date("2023-12-01T00:00:00Z")),
        ("new Date(2024, 0, 32)", date("2024-02-01T00:00:00Z")),
        ("new Date('2024/1/5')", date("2024-01-05T00:00:00Z")),
        ("new Date('January 5, 2024')", date("2024-01-05T00:00:00Z")),
        ("new Date('15 dec 2024 09:30:00 GMT-0100')", date("2024-12-15T10:30:00Z")),
        ("ISODate('2024-01-01T09:00+0900')", date("2024-01-01T00:00:00Z")),
    ] {
        let find = command(&format!("db.t.find({{a: {written}}})"), &[]);
        assert_eq!(find.get_document("filter").unwrap().get("a"), Some(&expected), "{written}");
    }
}

#[test]
fn the_time_comes_from_the_caller() {
    assert_eq!(writer(Dialect::Mongodb).check("db.t.find({a: new Date()})").tier, Tier::Invalid);
}

#[test]
fn a_parameter_is_a_literal_wherever_it_stands() {
    let operator = bson!({ "$ne": null });
    let delete = command("db.t.deleteMany({a: {$param: 0}, b: {$param: 1}})", &[operator.clone(), bson!(5)]);
    assert_eq!(
        delete.get_array("deletes").unwrap()[0],
        bson!({ "q": { "a": { "$eq": &operator }, "b": 5 }, "limit": 0 })
    );
    let aggregate = command("db.t.aggregate([{$project: {a: {$param: 0}}}])", &[bson!("$password")]);
    assert_eq!(
        aggregate.get_array("pipeline").unwrap()[0],
        bson!({ "$project": { "a": { "$literal": "$password" } } })
    );
    for query in [
        "db.t.deleteMany({$param: 0})",
        "db.t.find({a: {$param: 1}})",
        "db.t.aggregate([{$param: 0}])",
        "db.t.find().sort({$param: 0})",
    ] {
        let verdict = writer(Dialect::Mongodb)
            .check_with(query, Inputs { now: None, params: Some(std::slice::from_ref(&operator)) });
        assert!(verdict.tier >= Tier::Forbidden, "{query}: {verdict}");
    }
}

#[test]
fn a_document_gets_the_verdict_of_its_text() {
    let guard = writer(Dialect::Mongodb);
    let from_document =
        guard.check_document(&doc! { "find": "t", "filter": { "z": 1_i64, "a": 2 } }, Inputs::default());
    assert_eq!(from_document, guard.check("db.t.find({z: NumberLong(1), a: 2})"));
    let deep = (0..300).fold(doc! {}, |inner, _| doc! { "$and": [inner] });
    assert_eq!(
        rules(&guard.check_document(&doc! { "find": "t", "filter": deep }, Inputs::default())),
        [Rule::NestedTooDeeply]
    );
}

#[test]
fn a_denied_field_stays_denied_until_it_is_really_gone() {
    let policy = Policy::from_toml("access.deny_columns = ['a.secret', 'b.pass*', 'c.profile.ssn']").unwrap();
    let guard = Guard::new(Dialect::Mongodb, policy);
    let redact = "{$redact: {$cond: [{$eq: ['$ssn', 1]}, '$$PRUNE', '$$DESCEND']}}";
    for (query, decision) in [
        ("db.a.find({}, {secret: NumberDecimal('0E-400')})", Decision::Allow),
        ("db.a.find({}, {secret: NumberDecimal('1E-400')})", Decision::Block),
        ("db.b.find({}, {name: 1})", Decision::Allow),
        ("db.b.find({}, {'pass*': 0})", Decision::Block),
        ("db.b.aggregate([{$unset: 'pass*'}])", Decision::Block),
        (&format!("db.c.aggregate([{{$unset: 'profile.ssn'}}, {redact}])"), Decision::Allow),
        (&format!("db.c.aggregate([{redact}, {{$unset: 'profile.ssn'}}])"), Decision::Block),
    ] {
        assert_eq!(guard.check(query).decision, decision, "{query}");
    }
}

#[test]
fn only_an_inserted_id_can_be_left_to_the_server() {
    assert_eq!(
        command("db.t.insertOne({_id: ObjectId(), a: 1})", &[]).get_array("documents").unwrap()[0],
        bson!({ "a": 1 })
    );
    assert_eq!(writer(Dialect::Mongodb).check("db.t.deleteMany({_id: ObjectId()})").tier, Tier::Invalid);
}

#[test]
fn a_constructor_gives_a_parameter_its_type() {
    let (id, query) = ("0123456789abcdef01234567", "db.t.find({a: ObjectId({$param: 0}), b: new Date({$param: 1})})");
    let filter = doc! { "a": ObjectId::parse_str(id).unwrap(), "b": DateTime::from_millis(86_400_000) };
    assert_eq!(command(query, &[bson!(id), bson!("1970-01-02")]).get_document("filter").unwrap(), &filter);
    let params = [bson!({ "$ne": null }), bson!(0)];
    let inputs = Inputs { params: Some(&params), ..Inputs::default() };
    assert_eq!(writer(Dialect::Mongodb).check_with(query, inputs).tier, Tier::Invalid);
}

#[test]
fn the_redacted_form_keeps_no_value_of_a_command_that_names_no_collection() {
    for query in [
        r#"{"pwd": "hunter2", "createUser": "ana"}"#,
        r#"{"email": "hunter2", "key": "hunter2", "pipeline": ["$hunter2"]}"#,
        r#"{"explain": {"email": "hunter2"}}"#,
        "db.auth('ana', 'hunter2')",
        "db.users.find({pwd: 'hunter2'",
    ] {
        assert!(!writer(Dialect::Mongodb).check(query).redacted().contains("hunter2"), "{query}");
    }
    assert!(writer(Dialect::Mongodb).check("db.users.find({a: 1})").redacted().contains("users"));
}
