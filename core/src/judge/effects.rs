//! DDL, administration and whatever else a statement does besides its queries.

use super::{Judge, Label, Refusal};
use crate::{
    Dialect, Finding, Rule, Span, TableName, Tier,
    parse::{Effect, Shown},
    rules::functions::Call,
    text::{Kind, secrets::mentions_a_secret},
};

impl Judge<'_, '_, '_> {
    pub(super) fn effects(&mut self) {
        let statement = self.statement;
        statement.effects.iter().for_each(|effect| self.effect(effect));
        if statement.is_explainable && self.report.findings.is_empty() {
            return;
        }
        // MySQL commits around DDL and administration.
        let commits = self.rules.dialect == Dialect::Mysql
            && self.report.tier() >= Tier::Structural
            && self.bound.changes.is_empty();
        let has_text = || self.tokens.statement().any(|at| matches!(self.tokens.kind(at), Kind::Text | Kind::Param));
        let sets_secret =
            self.report.tier() >= Tier::Admin && has_text() && mentions_a_secret(self.tokens, self.tokens.statement());
        let plan = self.report.plan();
        plan.explainable = statement.is_explainable;
        plan.outside_transaction = statement.outside_transaction || commits;
        plan.if_exists = statement.if_exists;
        plan.holds_secret |= sets_secret;
    }

    fn effect(&mut self, effect: &Effect<'_>) {
        let report = &mut *self.report;
        match effect {
            Effect::Query(..) => {}
            Effect::Does { rule, subject, span, phrase: None } => report.fact(*rule, subject, *span),
            Effect::Does { rule, subject, span, phrase: Some(phrase) } => {
                report.grave_fact(*rule, subject, *span, phrase)
            }
            Effect::Destroys { rule, objects, cascade, span } => report.destroy(*rule, objects, *cascade, *span),
            Effect::Alters { rule, object, span } => report.alter(*rule, object, *span),
            Effect::Loses(_) if report.planning_only => {}
            Effect::Loses(loss) => report.plan().lost.push(loss.clone()),
            Effect::Calls(name) => _ = self.call(Call::bare(name.name), self.tokens.place(&name.run)),
            Effect::NamesSchema(schema, span) => report.schema(schema, *span),
            Effect::NamesTable(table, span) => {
                let protection = self.stored.protection(table.schema.as_deref(), &table.name);
                self.table(table.schema.as_deref(), &table.name, &protection, *span);
            }
            Effect::NamesColumn(table, column, span) => self.defines_over(table, Some(column), *span),
            Effect::Exposes(table, span) => self.defines_over(table, None, *span),
            Effect::RenamesSchema(name) if self.rules.policy.restricts_data() => {
                report.refuse(Finding::new(Rule::DeniedSchema, name, None).hinting("ask the operator to rename it"));
            }
            Effect::RenamesSchema(_) => {}
            Effect::RenamesIndex(index, span) => {
                index.schema.iter().for_each(|schema| report.schema(schema, None));
                self.defines_over(index, None, *span);
                let protection = self.stored.protection(index.schema.as_deref(), &index.name);
                if matches!(protection.refusal, Some(Refusal::Denied(_))) {
                    self.table(index.schema.as_deref(), &index.name, &protection, *span);
                }
            }
            Effect::Shows(shown, words, span) => {
                let is_closed = match shown {
                    Shown::Secrets => true,
                    Shown::Grants => self.rules.known.server.is_mariadb(),
                    Shown::Activity => self.rules.policy.restricts_data(),
                    Shown::Estimates => self.rules.policy.tenancy.is_some(),
                };
                if is_closed {
                    let hint = "name the columns that you need from the views of `information_schema`";
                    report.refuse(Finding::new(Rule::ClosedCatalog, words, Some(*span)).hinting(hint));
                }
            }
        }
    }

    /// DDL on a column, or on all of them, could bring it out from under its rule.
    fn defines_over(&mut self, table: &TableName, column: Option<&str>, span: Option<Span>) {
        let (schema, name) = (table.schema.as_deref(), table.name.as_str());
        let (protection, entry) = (self.stored.protection(schema, name), self.rules.table(schema, name));
        let (rule, column) = match column
            .map_or_else(|| protection.row(entry, name, span), |column| protection.label(entry, name, column))
        {
            Label::Open | Label::Null => return,
            Label::Masked(masking) => (Rule::MaskedUse, masking.column.clone()),
            Label::Closed(closure) => (closure.rule, closure.column.clone()),
        };
        self.report.refuse(Finding::new(rule, &column, span));
    }
}
