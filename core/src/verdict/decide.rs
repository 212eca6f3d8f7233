//! Holds a report against the decision table.

use std::{cmp::Reverse, sync::OnceLock};

use super::{Escalation, Original, Verdict};
use crate::{
    Action, Decision, Finding, Mode, NewRows, Rows, Rule, Tier,
    rules::{
        Report, every_row_phrase,
        limit::{Probe, Runnable},
    },
};

impl Verdict {
    /// The verdict on a report. With nothing to run, it blocks.
    pub(crate) fn new(mut report: Report<'_>, runnable: Option<Runnable>, original: Original) -> Self {
        let (policy, tier, is_refused) = (&report.rules.policy, report.tier(), report.refusals() > 0);
        if tier == Tier::Invalid {
            report.findings.retain(|finding| finding.rule.tier() == Some(Tier::Invalid));
        }
        // Each part answers to its own tier, so that a grave part cannot carry a blocked lesser one through.
        let tiers = report.findings.iter().filter_map(|finding| finding.rule.tier());
        let tiers = tiers.chain(report.has(Rule::Upserts).then_some(Tier::Mutation)).chain([tier]);
        let (by_tier, deciding) =
            tiers.map(|tier| (policy.decision(tier), tier)).max().unwrap_or((Decision::Block, tier));
        let mut decision = if is_refused || runnable.is_none() { Decision::Block } else { by_tier };
        if runnable.is_none() && by_tier != Decision::Block && !is_refused {
            report.fact(Rule::InternalError, "", None);
        }

        let escalation = escalation(&report, decision);
        if decision == Decision::Allow && escalation.is_some() && !lists_few_upserts(&report) {
            report.fact(Rule::Uncounted, "", None);
            decision = Decision::Confirm;
        }
        report.findings.sort_by_key(|finding| Reverse(gravity(finding.rule)));
        explain(&mut report, by_tier, deciding);

        let is_ddl = report.findings.iter().any(|finding| finding.rule.changes_more_than_rows());
        if is_ddl || tier >= Tier::Forbidden {
            let plan = report.plan();
            (plan.is_ddl, plan.explainable) = (is_ddl, false);
        }
        // A text whose names alone are wrong has been read, and so can be logged.
        let is_misnamed = |finding: &Finding| {
            matches!(
                finding.rule,
                Rule::UnknownTable | Rule::UnknownColumn | Rule::AmbiguousColumn | Rule::UnknownLabel
            )
        };
        let is_readable = tier != Tier::Invalid || report.findings.iter().all(is_misnamed);
        let (unbounded, named, has_query) =
            (report.has(Rule::UnboundedMutation), report.tables.len(), runnable.is_some());
        let Runnable { query, row_limit, probe, dry_run } = runnable.unwrap_or_default();
        report.tables.append(&mut report.behind);
        Self {
            decision,
            tier,
            unbounded,
            dangerous: false,
            phrase: if tier >= Tier::Destructive { report.phrase.map(|(_, phrase)| phrase) } else { None },
            query: has_query.then_some(query),
            row_limit,
            limited: probe != Probe::Unchanged,
            query_if_approved: None,
            dry_run: if tier < Tier::Forbidden && !is_refused { dry_run } else { Vec::new() },
            findings: report.findings,
            plan: report.plan,
            probe,
            escalation,
            original: if is_readable { original } else { Original::Unreadable },
            consulted: report.tables,
            named,
            tables: OnceLock::new(),
            redacted: OnceLock::new(),
        }
        .decided(decision)
    }
}

/// How a count would change the decision, if the operation changes existing rows.
fn escalation(report: &Report<'_>, decision: Decision) -> Option<Escalation> {
    let actions = report.plan.as_ref()?.writes.iter().map(|write| write.action);
    let action = actions.filter(|action| *action != Action::Insert).max_by_key(|action| *action == Action::Delete)?;
    let policy = &report.rules.policy;
    Some(Escalation {
        threshold: policy.threshold,
        within_threshold: decision,
        every_row: policy.decision(Tier::Destructive),
        every_row_phrase: every_row_phrase(action).to_owned(),
    })
}

/// An upsert of listed rows is counted by its own text.
fn lists_few_upserts(report: &Report<'_>) -> bool {
    let mut writes = report.plan.iter().flat_map(|plan| &plan.writes);
    let listed = writes.try_fold(0, |sum, write| match (write.action, &write.rows) {
        (Action::Insert, _) => Some(sum),
        (Action::Upsert, Rows::Listed(rows)) => Some(sum + rows),
        (Action::Upsert, Rows::Inserted(crate::Insertion { rows: NewRows::Values(rows), .. })) => {
            Some(sum + rows.len() as u64)
        }
        _ => None,
    });
    listed.is_some_and(|rows| rows <= report.rules.policy.threshold)
}

/// Says why the policy stops an operation, where no finding does.
fn explain(report: &mut Report<'_>, decision: Decision, tier: Tier) {
    let policy = &report.rules.policy;
    let note = |rule| Finding::new(rule, tier.as_str(), None);
    let by_default = policy.decisions.get(tier).is_none();
    let finding = match (decision, tier) {
        (Decision::Confirm, Tier::Read) => note(Rule::NeedsApproval),
        (Decision::Allow | Decision::Confirm, _) | (_, Tier::Forbidden | Tier::Invalid) => return,
        (_, Tier::Read) => note(Rule::BlockedTier),
        _ if policy.mode == Mode::ReadOnly => Finding::new(Rule::ReadOnlyMode, report.tier().as_str(), None),
        (_, Tier::Wipe) if by_default => {
            note(Rule::BlockedTier).hinting("strict mode is on: the operator can unlock it with `--allow-full-wipe`")
        }
        (_, Tier::Admin) if by_default => {
            note(Rule::BlockedTier).hinting("strict mode is on: the operator can unlock it with `--allow-admin`")
        }
        _ => note(Rule::BlockedTier),
    };
    report.findings.push(finding);
}

/// A refusal comes before all but what is forbidden.
fn gravity(rule: Rule) -> (Option<Tier>, bool) {
    use Rule as R;
    match rule {
        R::DeniedSchema | R::DeniedTable | R::DeniedColumn | R::ExposesColumn | R::ClosedCatalog => {
            (Some(Tier::Admin), true)
        }
        R::ReadOnlyTable | R::MaskedUse | R::NoTenantRule | R::OtherTenant => (Some(Tier::Admin), true),
        _ => (rule.tier(), false),
    }
}
