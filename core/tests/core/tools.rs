use sandal_core::{Decision, Dialect, Policy, ToolCall, ToolContext, ToolError, bson::bson};
use serde_json::{Value, json};

use crate::{guard, shop};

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

fn call_in_shop(tool: &str) -> ToolCall {
    let policy = format!("{}\n[tools.t]\ndescription = 'A tool'\narguments.x = {{}}\n{tool}", shop::POLICY);
    let guard = guard(Dialect::Postgres, &policy).connected(&shop::catalog(Dialect::Postgres));
    let context = ToolContext { tenant: Some("acme"), ..ToolContext::default() };
    shop::for_acme(&guard).check_tool("t", json!({"x": "a"}).as_object().unwrap(), context).unwrap()
}

#[test]
fn only_a_trusted_tool_filters_by_a_closed_column_and_its_results_stay_masked() {
    let read = "statement = 'SELECT email FROM users WHERE email LIKE :x'";
    assert_eq!(call_in_shop(read).verdict.decision, Decision::Block);
    let trusted = call_in_shop(&format!("{read}\ntrusted = true")).verdict;
    assert_eq!((trusted.decision, trusted.plan().masks.len()), (Decision::Allow, 1));
    assert!(trusted.query.unwrap().contains("'acme'"));
    let computed = "statement = 'SELECT upper(email) FROM users WHERE name = :x'\ntrusted = true";
    assert_eq!(call_in_shop(computed).verdict.decision, Decision::Block);
}

#[test]
fn each_step_of_a_tool_is_filtered_by_tenant() {
    let call = call_in_shop(
        "steps = ['UPDATE users SET name = :x WHERE id = 1', 'DELETE FROM orders WHERE user_id = 1']\nrows = 2",
    );
    let [(second, _)] = &call.more_steps[..] else { panic!("not two steps") };
    for verdict in [&call.verdict, second] {
        assert!(verdict.query_if_approved.as_ref().unwrap().contains("'acme'"), "{verdict}");
    }
}
