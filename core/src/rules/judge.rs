//! Holds a report against the decision table.

use std::{cmp::Reverse, sync::OnceLock};

use super::{Report, report::every_row_phrase};
use crate::{Action, Decision, Finding, Mode, Rows, Rule, Tier, Verdict, source::Source, verdict::Escalation};

impl Report<'_> {
    pub fn into_verdict(mut self, source: Source) -> Verdict {
        let policy = &self.rules.policy;
        let tier = self.tier();
        if tier == Tier::Invalid {
            self.findings.retain(|finding| finding.rule.tier() == Some(Tier::Invalid));
        }
        // Each part answers to its own tier, so that a grave part cannot carry a blocked lesser one through.
        let tiers = self.findings.iter().filter_map(|finding| finding.rule.tier());
        let tiers = tiers.chain(self.has(Rule::Upserts).then_some(Tier::Mutation)).chain([tier]);
        let (by_tier, deciding) =
            tiers.map(|tier| (policy.decision(tier), tier)).max().unwrap_or((Decision::Block, tier));
        let refused = !self.exposures.is_empty() || self.query.is_none();
        let mut decision = if refused { Decision::Block } else { by_tier };
        if self.query.is_none() && by_tier != Decision::Block && self.exposures.is_empty() {
            self.fact(Rule::InternalError, "", None);
        }

        let escalation = self.escalation(decision);
        if decision == Decision::Allow && escalation.is_some() && !self.lists_few_upserts() {
            self.fact(Rule::Uncounted, "", None);
            decision = Decision::Confirm;
        }
        self.findings.sort_by_key(|finding| Reverse(gravity(finding.rule)));
        self.explain(by_tier, deciding);

        let is_ddl = self.findings.iter().any(|finding| changes_more_than_rows(finding.rule));
        if is_ddl || tier >= Tier::Forbidden {
            let plan = self.plan();
            (plan.is_ddl, plan.explainable) = (is_ddl, false);
        }
        let is_query = tier < Tier::Forbidden && self.exposures.is_empty();
        Verdict {
            decision,
            tier,
            unbounded: self.has(Rule::UnboundedMutation),
            dangerous: false,
            phrase: self.phrase.map(|(_, phrase)| phrase).filter(|_| tier >= Tier::Destructive),
            query: self.query,
            row_limit: self.row_limit,
            limited: self.probe != super::limit::Probe::Unchanged,
            consulted: self.consulted,
            query_if_approved: None,
            dry_run: if is_query { self.dry_run } else { Vec::new() },
            findings: self.findings,
            plan: self.plan,
            probe: self.probe,
            escalation,
            source: if tier == Tier::Invalid { Source::Unreadable } else { self.source.unwrap_or(source) },
            tables: self.tables.map(OnceLock::from).unwrap_or_default(),
            redacted: OnceLock::new(),
        }
        .decided(decision)
    }

    /// How a count would change the decision, if the operation changes existing rows.
    fn escalation(&self, decision: Decision) -> Option<Escalation> {
        let actions = self.plan.as_ref()?.writes.iter().map(|write| write.action);
        let action =
            actions.filter(|action| *action != Action::Insert).max_by_key(|action| *action == Action::Delete)?;
        let policy = &self.rules.policy;
        Some(Escalation {
            threshold: policy.threshold,
            within_threshold: decision,
            every_row: policy.decision(Tier::Destructive),
            every_row_phrase: every_row_phrase(action).to_owned(),
        })
    }

    /// An upsert of listed rows is counted by its own text.
    fn lists_few_upserts(&self) -> bool {
        let mut writes = self.plan.iter().flat_map(|plan| &plan.writes);
        let listed = writes.try_fold(0, |sum, write| match (write.action, &write.rows) {
            (Action::Insert, _) => Some(sum),
            (Action::Upsert, Rows::Listed(rows)) => Some(sum + rows),
            _ => None,
        });
        listed.is_some_and(|rows| rows <= self.rules.policy.threshold)
    }

    /// Says why the policy stops an operation, where no finding does.
    fn explain(&mut self, decision: Decision, tier: Tier) {
        let policy = &self.rules.policy;
        let note = |rule| Finding::new(rule, tier.as_str(), None);
        let by_default = policy.decisions.get(tier).is_none();
        let finding = match (decision, tier) {
            (Decision::Confirm, Tier::Read) => note(Rule::NeedsApproval),
            (Decision::Allow | Decision::Confirm, _) | (_, Tier::Forbidden | Tier::Invalid) => return,
            (_, Tier::Read) => note(Rule::BlockedTier),
            _ if policy.mode == Mode::ReadOnly => Finding::new(Rule::ReadOnlyMode, self.tier().as_str(), None),
            (_, Tier::Wipe) if by_default => note(Rule::BlockedTier)
                .hinting("strict mode is on: the operator can unlock it with `--allow-full-wipe`"),
            (_, Tier::Admin) if by_default => {
                note(Rule::BlockedTier).hinting("strict mode is on: the operator can unlock it with `--allow-admin`")
            }
            _ => note(Rule::BlockedTier),
        };
        self.findings.push(finding);
    }
}

fn gravity(rule: Rule) -> (Option<Tier>, bool) {
    match rule {
        Rule::DeniedSchema | Rule::DeniedTable | Rule::DeniedColumn | Rule::ExposesColumn | Rule::ClosedCatalog => {
            (Some(Tier::Admin), true)
        }
        _ => (rule.tier(), false),
    }
}

fn changes_more_than_rows(rule: Rule) -> bool {
    matches!(rule.tier(), Some(Tier::Structural | Tier::Destructive | Tier::Wipe | Tier::Admin))
        && !matches!(rule, Rule::UnboundedMutation | Rule::WritesCatalog)
}
