//! Tiers, decisions, phrases and access rules, against the labels.

use sandal_core::{Decision, Tier, Verdict};
use sandal_tests::{ACCESS_POLICY, Case, LISTED_ACCESS_POLICY, access_cases, listed_cases};

use crate::{Fault, READ_WRITE, all_hold, check, guard, same, tiered_cases};

fn explained(verdict: &Verdict, outcome: Result<(), Fault>) -> Result<bool, Fault> {
    let reason = verdict.findings.first().map_or("no finding", |finding| &finding.message);
    outcome.map(|()| true).map_err(|fault| format!("{fault} ({reason})"))
}

fn agrees(case: &Case, read_only: &Verdict, read_write: &Verdict) -> Result<(), Fault> {
    same("tier", case.tier.as_str(), read_only.tier.as_str())?;
    same("unbounded", case.unbounded.unwrap_or(read_only.unbounded), read_only.unbounded)?;
    let decisions = match read_only.tier {
        Tier::Read => (Decision::Allow, Decision::Allow),
        _ if case.is_runnable() => (Decision::Block, Decision::Confirm),
        _ => (Decision::Block, Decision::Block),
    };
    same("decisions", decisions, (read_only.decision, read_write.decision))?;
    same("needs a phrase", read_only.tier == Tier::Destructive, read_write.phrase.is_some())
}

fn tiers_and_decisions(dialect: &str) {
    let (read_only, read_write) = (guard(dialect, ""), guard(dialect, READ_WRITE));
    all_hold(tiered_cases(dialect), |case| {
        let verdict = check(&read_only, &case.query);
        explained(&verdict, agrees(case, &verdict, &check(&read_write, &case.query)))
    });
}
for_each!(tiers_and_decisions: postgres = "postgres", mysql = "mysql", sqlite = "sqlite", mongodb = "mongodb");

fn access_holds(dialect: &str, policy: &str, cases: Vec<Case>) {
    let guard = guard(dialect, policy);
    all_hold(cases.into_iter().filter(|case| case.allowed.is_some()), |case| {
        let verdict = check(&guard, &case.query);
        let is_valid = same("is invalid", false, verdict.tier == Tier::Invalid);
        explained(&verdict, is_valid.and(same("allowed", case.allowed, Some(verdict.decision != Decision::Block))))
    });
}

fn denied_tables_and_columns(dialect: &str) {
    access_holds(dialect, LISTED_ACCESS_POLICY, listed_cases(dialect));
}
for_each!(denied_tables_and_columns: postgres = "postgres", mysql = "mysql", sqlite = "sqlite", mongodb = "mongodb");

#[test]
fn closed_schemas_and_name_scoping() {
    access_holds("postgres", ACCESS_POLICY, access_cases());
}
