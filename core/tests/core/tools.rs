use sandal_core::{Decision, Dialect, Policy, ToolCall, ToolContext, ToolError, bson::bson};
use serde_json::{Value, json};

use crate::guard;

const CANCEL: &str = r#"
[tools.cancel]
description = "Cancels an order"
statement = "UPDATE orders SET :column = ':x' WHERE id = :id AND tenant = :tenant"
rows = 1
approval = false
arguments.id = { type = "integer", minimum = 1 }
arguments.column = { type = "identifier", choices = ["note", "status"] }
arguments.tenant = { context = "tenant" }
"#;

fn call(dialect: Dialect, policy: &str, arguments: Value) -> Result<ToolCall, ToolError> {
    let context = ToolContext { tenant: Some("acme"), ..ToolContext::default() };
    guard(dialect, policy).check_tool("cancel", arguments.as_object().unwrap(), context)
}

#[test]
fn arguments_are_bound_and_work_in_read_only_mode() {
    let bound = call(Dialect::Postgres, CANCEL, json!({"id": 7, "column": "note"})).unwrap();
    assert_eq!(bound.verdict.query.unwrap(), "UPDATE orders SET \"note\" = ':x' WHERE id = $1 AND tenant = $2");
    assert_eq!(bound.params, [json!(7), json!("acme")]);
    let asks = call(Dialect::Mysql, &CANCEL.replace("approval = false", ""), json!({"id": 7, "column": "note"}));
    assert_eq!(asks.unwrap().verdict.counted(1).decision, Decision::Confirm);
}

#[test]
fn bad_arguments_are_named() {
    for (arguments, expected) in [
        (json!({"column": "note"}), "the argument `id` is required"),
        (json!({"id": 0, "column": "note"}), "the argument `id` must be at least 1"),
        (json!({"id": "1 OR true", "column": "note"}), "the argument `id` must be a 64-bit integer"),
        (json!({"id": 1, "column": "total"}), "the argument `column` must be one of [\"note\",\"status\"]"),
        (json!({"id": 1, "column": "note", "tenant": "other"}), "unknown argument `tenant`"),
    ] {
        assert_eq!(call(Dialect::Sqlite, CANCEL, arguments).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_mongodb_tool_binds_by_name() {
    let policy = "[tools.cancel]\ndescription = ''\nrows = 1\narguments.code = {}\nstatement = 'db.t.deleteOne({code: {$param: \"code\"}})'";
    let bound = call(Dialect::Mongodb, policy, json!({"code": "$x"})).unwrap();
    assert_eq!(
        bound.verdict.plan().commands[0].get_array("deletes").unwrap()[0],
        bson!({ "q": { "code": { "$eq": "$x" } }, "limit": 1 })
    );
}

#[test]
fn a_tool_is_checked_when_the_policy_loads() {
    for (from, to, expected) in [
        ("id = :id AND tenant = :tenant", ":id = 1 AND :tenant = 'a'", "can change every row"),
        (":id", ":order", "`order`, which is not among the arguments"),
        (" AND tenant = :tenant", "", "never uses the argument `tenant`"),
        (":tenant\"", ":tenant; DROP TABLE t\"", "more than one statement"),
        ("UPDATE orders SET :column = ':x'", "SELECT :column FROM orders", "changes no rows"),
    ] {
        let error = Policy::from_toml(&CANCEL.replace(from, to)).unwrap_err().to_string();
        assert!(error.starts_with("line 4: `tools.cancel.statement`") && error.contains(expected), "{error}");
    }
}
