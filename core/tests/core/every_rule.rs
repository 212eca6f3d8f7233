//! Each rule has a case that asserts its id.

use std::collections::BTreeSet;

use sandal_core::{Count, Dialect, Guard, Policy, Rule, Verdict};

use crate::{guard, rules, shop, writer};

fn verdict(setting: &str, query: &str) -> Verdict {
    let postgres = |policy| guard(Dialect::Postgres, policy);
    let guard: Guard = match setting {
        "read-only" => postgres(""),
        "short" => postgres("limits.max_query_bytes = 10"),
        "asks" => postgres("decisions.read = 'confirm'"),
        "automatic" => postgres("mode = 'read-write'\ndecisions.mutation = 'allow'"),
        "access" => postgres(
            "mode = 'read-write'
             access = { schemas = ['public'], deny_tables = ['keys'], deny_columns = ['t.a'], write_tables = ['t'] }",
        ),
        "catalog" => Guard::new(Dialect::Postgres, Policy::default()).with_catalog(&shop::catalog(Dialect::Postgres)),
        "shop" => shop::connected(Dialect::Postgres),
        dialect => writer(dialect.parse().unwrap()),
    };
    guard.check(query)
}

fn found_rules(setting: &str, query: &str) -> Vec<Rule> {
    match setting.strip_suffix("-review") {
        Some(dialect) => writer(dialect.parse().unwrap()).review(query).iter().map(|finding| finding.rule).collect(),
        None => rules(&verdict(setting, query)),
    }
}

#[test]
fn each_rule_has_a_case() {
    let mut found = Vec::new();
    for line in include_str!("every_rule.txt").lines().filter(|line| !line.starts_with('#')) {
        let [id, setting, query] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("no case: {line}") };
        found.push((id, found_rules(setting, query)));
    }
    let update = || verdict("postgres", "UPDATE t SET a = 1 WHERE b > 0");
    found.extend([
        ("nul-byte", found_rules("postgres", "SELECT \0")),
        ("nested-too-deeply", found_rules("postgres", &format!("SELECT {}1{}", "(".repeat(999), ")".repeat(999)))),
        ("above-threshold", rules(&update().counted(51))),
        ("selects-every-row", rules(&update().counted(Count { rows: 51, cascaded: 0, table_rows: Some(51) }))),
    ]);
    let missed: Vec<_> = found.iter().filter(|(id, rules)| !rules.iter().any(|rule| rule.id() == *id)).collect();
    assert!(missed.is_empty(), "{missed:?}");

    let covered: BTreeSet<_> = found.iter().map(|(id, _)| *id).collect();
    let uncovered: Vec<_> = Rule::ALL.iter().map(|rule| rule.id()).filter(|id| !covered.contains(id)).collect();
    // No input is known to make the guard fail.
    assert_eq!(uncovered, ["internal-error"]);
}
