//! The agent tools.

use sandal_adapters::{Context, Database, Policy, Reply, ToolStep, Toolkit};
use serde_json::{Value as Json, json};

use crate::support::*;

on!(four: an_agent_reads_repairs_and_writes_only_with_a_person);
on!([Postgres]: connections_are_chosen_by_name_and_keep_their_own_policy);

async fn call(toolkit: &Toolkit, name: &str, arguments: Json, reply: Reply) -> (bool, Json) {
    let context = Context { requester: Some("bo".into()), ..Context::default() };
    let output = toolkit.call_with(name, arguments, context, async |_| reply).await;
    let (value, definitions) = (output.value(), toolkit.definitions());
    if let Some(definition) = definitions.iter().find(|definition| definition.name == name) {
        let declared = |key: &String| definition.output_schema["properties"].get(key).is_some();
        assert!(value.as_object().unwrap().keys().all(declared), "{value}");
    }
    (output.is_error, value)
}

async fn an_agent_reads_repairs_and_writes_only_with_a_person(engine: Engine) {
    let fresh = family(engine);
    let toolkit = Toolkit::new([("main".to_owned(), writable(&fresh).await)]).unwrap();
    let unasked = async |name, arguments| call(&toolkit, name, arguments, Reply::Unavailable).await;
    assert!(
        unasked("db_schema", json!({"search": "parent"})).await.1["schema"].as_str().unwrap().starts_with("parents")
    );
    let read = json!({"query": one_parent(engine), "params": [7]});
    let (_, rows) = unasked("db_query", read.clone()).await;
    assert!(rows["rows"].to_string().contains("hidden-7") && rows["untrusted"].is_string(), "{rows}");
    assert!(!unasked("db_explain", read).await.0);
    let (failed, refusal) = unasked("db_query", json!({"query": "nonsense("})).await;
    assert!(failed && refusal["findings"][0]["hint"].is_string(), "{refusal}");

    let delete = json!({"query": delete_first_five(engine)});
    let self_approved = json!({"query": delete_first_five(engine), "approved": true});
    assert_eq!(unasked("db_execute", self_approved).await.1["error"]["code"], "invalid_argument");
    for (reply, code) in
        [(Reply::Unavailable, "needs_approval"), (Reply::Declined, "declined"), (Reply::Cancelled, "declined")]
    {
        let (failed, output) = call(&toolkit, "db_execute", delete.clone(), reply).await;
        assert_eq!((failed, &output["error"]["code"], &output["affected"]), (true, &json!(code), &json!(5)));
    }
    let ToolStep::Pending(pending) = toolkit.call("db_execute", delete, Context::default()).await else { panic!() };
    assert!(pending.message.contains("Rows: 5") && parents(&fresh) == 100, "{}", pending.message);
    assert_eq!(toolkit.resume(&pending.token, Reply::Approved(ana())).await.value()["status"], "applied");
    assert!(toolkit.resume(&pending.token, Reply::Approved(ana())).await.is_error);
    assert_eq!(parents(&fresh), 95);
}

async fn connections_are_chosen_by_name_and_keep_their_own_policy(engine: Engine) {
    let (first, second, (options, records)) = (Fresh::empty(Engine::Sqlite), family(engine), recorded());
    let lazy = |fresh: &Fresh, policy| Database::lazy(fresh.url(), policy, options.clone()).unwrap();
    let shop = lazy(&second, policy(&crate::domain::tools(engine, false)));
    let toolkit =
        Toolkit::new([("empty".to_owned(), lazy(&first, Policy::default())), ("shop".to_owned(), shop)]).unwrap();
    let names: Vec<_> = toolkit.definitions().into_iter().map(|tool| tool.name).collect();
    assert_eq!(names, ["db_connect", "db_schema", "db_query", "db_explain", "db_status", "adopt"]);
    let unasked = async |name, arguments| call(&toolkit, name, arguments, Reply::Unavailable).await;
    assert!(unasked("db_execute", json!({"query": "DELETE FROM parents"})).await.0);
    let (failed, refusal) = unasked("db_connect", json!({"name": second.url()})).await;
    assert!(failed && !refusal.to_string().contains("throwaway"));
    assert_eq!(unasked("db_schema", json!({})).await.1["tables"], 0);
    assert_eq!(unasked("db_connect", json!({"name": "shop"})).await.1["selected"], "shop");
    assert_eq!(unasked("db_schema", json!({})).await.1["tables"], 4);
    assert_eq!(unasked("adopt", json!({"id": 1, "more": 0, "expected": "new"})).await.1["status"], "applied");
    assert_eq!(
        records.lock().unwrap().last().map(|record| (record["tool"].clone(), record["rows"].clone())),
        Some((json!("adopt"), json!(1)))
    );
}
