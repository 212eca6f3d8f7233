use std::time::{Duration, SystemTime};

use sandal_core::{
    Catalog, Dialect, Guard, Inputs, Policy, Rule, TableName, Tier, ToolContext,
    bson::{Bson, DateTime, Document, bson, doc, oid::ObjectId},
    catalog::{Column, Table, TableKind},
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
fn a_denied_field_is_stripped_until_it_is_really_gone() {
    let policy = Policy::from_toml("access.deny_columns = ['a.secret', 'b.pass*', 'c.profile.ssn']").unwrap();
    let guard = Guard::new(Dialect::Mongodb, policy);
    let redact = "{$redact: {$cond: [{$eq: ['$ssn', 1]}, '$$PRUNE', '$$DESCEND']}}";
    for (query, expected) in [
        ("db.a.find({}, {secret: NumberDecimal('0E-400')})", Some(Rule::ColumnsLeftOut)),
        ("db.a.find({}, {secret: NumberDecimal('1E-400')})", Some(Rule::DeniedColumn)),
        ("db.b.find({}, {name: 1})", None),
        ("db.b.find({}, {'pass*': 0})", Some(Rule::ColumnsLeftOut)),
        ("db.b.aggregate([{$unset: 'pass*'}])", Some(Rule::ColumnsLeftOut)),
        ("db.b.find({}, {list: {$slice: 1}})", Some(Rule::ExposesColumn)),
        ("db.a.aggregate([{$project: {k: 1}}, {$set: {k: {$meta: 'indexKey'}}}])", Some(Rule::ExposesColumn)),
        (&format!("db.c.aggregate([{redact}, {{$count: 'n'}}])"), Some(Rule::ColumnsLeftOut)),
    ] {
        assert_eq!(rules(&guard.check(query)), Vec::from_iter(expected), "{query}");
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

/// Orders and users, as a sample shows them.
fn sampled() -> Catalog {
    let collection = |name: &str, fields: &[&str]| Table {
        name: TableName::new(None, name),
        kind: TableKind::Collection,
        columns: fields.iter().map(|name| Column { name: (*name).into(), ..Column::default() }).collect(),
        ..Table::default()
    };
    let users = collection("users", &["_id", "email", "password", "address", "address.zip", "tiers", "tiers.*"]);
    Catalog { tables: vec![users, collection("orders", &["_id", "total"])], ..Catalog::new(Dialect::Mongodb) }
}

#[test]
fn a_saved_catalog_names_what_was_probably_meant() {
    let guard = crate::guard(Dialect::Mongodb, "mode = 'read-write'\naccess.deny_columns = ['users.password']");
    let guard = guard.with_catalog(&sampled());
    for (query, rule, meant) in [
        ("db.user.find()", Rule::UnknownTable, "`users`"),
        ("db.Orders.deleteMany({total: 0})", Rule::UnknownTable, "`orders`"),
        ("db.users.find({emial: 'a'})", Rule::UnknownColumn, "`email`"),
        ("db.users.find().sort({zip: 1})", Rule::UnknownColumn, "`address.zip`"),
        ("db.orders.aggregate([{$group: {_id: '$totl'}}])", Rule::UnknownColumn, "`total`"),
        (
            "db.orders.aggregate([{$lookup: {from: 'users', localField: '_id', foreignField: 'Email', as: 'u'}}])",
            Rule::UnknownColumn,
            "`email`",
        ),
    ] {
        let verdict = guard.check(query);
        assert!(rules(&verdict) == [rule] && verdict.findings[0].hint.contains(meant), "{query}: {verdict}");
    }
    for query in [
        "db.users.find({rare: 1, 'tiers.gold': 1, emial: {$exists: false}})",
        "db.users.find({pasword: 1})",
        "db.orders.aggregate([{$set: {totals: 1}}, {$sort: {totals: 1}}])",
        "db.orders.updateOne({_id: 1}, {$set: {totals: 1}})",
        "db.order.insertOne({a: 1})",
    ] {
        assert!(guard.check(query).tier < Tier::Forbidden, "{query}: {}", guard.check(query));
    }
}

#[test]
fn each_rule_has_a_case() {
    let access = "mode = 'read-write'\n[access]\ndeny_tables = ['keys']\ndeny_columns = ['users.ssn']
        write_tables = ['users', 't*', 'system.js']\nmasks = { 'users.email' = 'token' }";
    let guard = crate::guard(Dialect::Mongodb, access).connected(&Catalog::new(Dialect::Mongodb));
    for (rule, query) in [
        ("inserts-rows", "db.t.insertOne({})"),
        ("changes-schema", "db.t.createIndex({a: 1})"),
        ("changes-rows", "db.t.deleteOne({a: 1})"),
        ("unbounded-mutation", "db.t.deleteMany({})"),
        ("drops-object", "db.t.drop()"),
        ("renames", "db.t.renameCollection('t2')"),
        ("replaces-object", "db.t.aggregate([{$out: 't2'}])"),
        ("expires-documents", "db.t.createIndex({at: 1}, {expireAfterSeconds: 1})"),
        ("drops-database", "db.dropDatabase()"),
        ("accounts", "db.dropUser('ana')"),
        ("server-settings", "db.currentOp()"),
        ("maintenance", "db.t.reIndex()"),
        ("kills-session", "db.killOp(1)"),
        ("replication", "rs.stepDown()"),
        ("writes-catalog", "db.system.js.insertOne({})"),
        ("several-statements", "db.t.find(); db.t.find()"),
        ("transaction-control", "db.runCommand({commitTransaction: 1})"),
        ("session-control", "use other"),
        ("opaque-code", "db.runCommand({applyOps: []})"),
        ("remote-access", "db.getSiblingDB('other').t.find()"),
        ("server-javascript", "db.t.find({$where: 'true'})"),
        ("shell-code", "db.t.find().forEach(printjson)"),
        ("sleeps", "db.runCommand({sleep: 1})"),
        ("limit-hint", "db.t.find().noCursorTimeout()"),
        ("change-stream", "db.t.watch()"),
        ("unknown-statement", "db.t.frobnicate()"),
        ("unknown-syntax", "db.t.find({}, {}, {frobnicate: 1})"),
        ("unknown-stage", "db.t.aggregate([{$frobnicate: 1}])"),
        ("unknown-function", "db.t.find({a: {$frobnicate: 1}})"),
        ("syntax-error", "db.t.find({"),
        ("duplicate-key", "db.t.find({a: 1, a: 2})"),
        ("denied-table", "db.keys.find()"),
        ("denied-column", "db.users.find({ssn: 1})"),
        ("exposes-column", "db.users.replaceOne({_id: 1}, {})"),
        ("closed-catalog", "db.system.profile.find()"),
        ("read-only-table", "db.orders.insertOne({})"),
        ("masked-use", "db.users.find().sort({email: 1})"),
        ("columns-left-out", "db.users.find()"),
    ] {
        let verdict = guard.check(query);
        assert!(rules(&verdict).iter().any(|found| found.id() == rule), "{query}: {verdict}");
    }
}

#[test]
fn a_narrowed_read_is_left_as_it_is_when_checked_again() {
    let guard = crate::guard(Dialect::Mongodb, "access.deny_columns = ['users.ssn', 'users.cards.token', '*.pass*']");
    for query in [
        "db.users.find({cards: {brand: 'visa'}}).sort({name: 1})",
        "db.users.aggregate([{$unset: 'ssn'}, {$limit: 5}])",
        "db.orders.aggregate([{$lookup: {from: 'users', pipeline: [], as: 'u'}}, {$unionWith: 'users'}])",
    ] {
        let once = guard.check(query).query.unwrap();
        assert_eq!(guard.check(&once).query, Some(once), "{query}");
    }
}

#[test]
fn a_trusted_tool_may_filter_and_assign_closed_fields_and_still_returns_none() {
    let policy = |statement: &str, trusted: bool| {
        Policy::from_toml(&format!(
            "[access]\ndeny_columns = ['users.ssn']\nmasks = {{ 'users.phone' = 'hidden' }}
             [tools.t]\ndescription = 'd'\nrows = 1\ntrusted = {trusted}\nstatement = \"{statement}\""
        ))
    };
    let change = "db.users.findOneAndUpdate({ssn: '1', phone: /^5/}, {$set: {ssn: '2'}})";
    assert!(policy(change, false).is_err());
    let guard = Guard::new(Dialect::Mongodb, policy(change, true).unwrap()).connected(&Catalog::new(Dialect::Mongodb));
    let call = guard.check_tool("t", &serde_json::Map::new(), ToolContext::default()).unwrap();
    assert_eq!((call.verdict.plan().withheld.len(), call.verdict.plan().masks.len()), (1, 1), "{}", call.verdict);
    assert!(policy("db.users.findOneAndUpdate({_id: 1}, {$rename: {ssn: 'note'}})", true).is_err());
}

#[test]
fn a_finding_points_at_the_key_and_not_into_a_string() {
    let query = "db.users.find({name: 'ssn', ssn: 1}, {name: 1})";
    let verdict = crate::guard(Dialect::Mongodb, "access.deny_columns = ['users.ssn']").check(query);
    assert_eq!(verdict.findings[0].span.map(|span| span.start), query.find("ssn: 1"));
}
