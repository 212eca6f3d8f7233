//! Collects what a front end sees, and turns each fact into its finding.

use super::{
    Rules,
    filter::{Condition, Sources},
    functions::Call,
};
use crate::{
    Action, Caller, Finding, Loss, Plan, Rule, Span, TableName, Tier, Write, catalog::Coverage, finding::excerpt,
    name::Object,
};

/// Past this many of one rule, more findings help nobody.
const MOST_OF_A_RULE: usize = 8;

/// Everything known about one operation.
pub(crate) struct Report<'r> {
    pub rules: &'r Rules,
    pub caller: &'r Caller,
    pub findings: Vec<Finding>,
    /// Under a plain EXPLAIN nothing runs, so writes are only planned.
    pub planning_only: bool,
    /// The tables that it names, each once.
    pub tables: Vec<TableName>,
    /// The other tables that bear on the verdict.
    pub behind: Vec<TableName>,
    pub phrase: Option<(Tier, String)>,
    pub plan: Option<Box<Plan>>,
    refusals: usize,
    /// The tables past the first few, which are quicker to search than to hash.
    named: rustc_hash::FxHashSet<TableName>,
    consulted: rustc_hash::FxHashSet<TableName>,
}

impl<'r> Report<'r> {
    pub fn new(rules: &'r Rules, caller: &'r Caller) -> Self {
        Self {
            rules,
            caller,
            findings: Vec::new(),
            planning_only: false,
            tables: Vec::new(),
            behind: Vec::new(),
            phrase: None,
            plan: None,
            refusals: 0,
            named: rustc_hash::FxHashSet::default(),
            consulted: rustc_hash::FxHashSet::default(),
        }
    }

    pub fn plan(&mut self) -> &mut Plan {
        self.plan.get_or_insert_with(|| Box::new(Plan { explainable: true, ..Plan::default() }))
    }

    /// Whether a connection will mask the outputs that the plan names. Without one, a masked column is denied.
    pub fn applies_masks(&self) -> bool {
        self.rules.known.coverage == Coverage::Connected
    }

    /// Notes a table that bears on the verdict although the operation does not name it.
    pub fn consult(&mut self, table: TableName) {
        if self.consulted.insert(table.clone()) {
            self.behind.push(table);
        }
    }

    /// How often an access rule has refused something.
    pub fn refusals(&self) -> usize {
        self.refusals
    }

    pub fn tier(&self) -> Tier {
        self.findings.iter().filter_map(|finding| finding.rule.tier()).max().unwrap_or(Tier::Read)
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }

    pub fn add(&mut self, finding: Finding) {
        if self.planning_only && finding.rule.tier().is_some_and(|tier| tier <= Tier::Wipe) {
            self.plan().explains_write = true;
            return;
        }
        let alike = || self.findings.iter().filter(|known| known.rule == finding.rule);
        if alike().count() < MOST_OF_A_RULE && !alike().any(|known| known.message == finding.message) {
            self.findings.push(finding);
        }
    }

    pub fn fact(&mut self, rule: Rule, subject: &str, span: Option<Span>) {
        self.add(Finding::new(rule, subject, span));
    }

    /// A fact that a person must acknowledge by typing `phrase`. The gravest one's phrase stands.
    pub fn grave_fact(&mut self, rule: Rule, subject: &str, span: Option<Span>, phrase: &str) {
        self.fact(rule, subject, span);
        let tier = rule.tier().unwrap_or(Tier::Read);
        if self.phrase.as_ref().is_none_or(|(gravest, _)| tier > *gravest) {
            self.phrase = Some((tier, phrase.to_uppercase()));
        }
    }

    pub fn call(&mut self, call: Call<'_>, span: Option<Span>) -> Option<Rule> {
        let rule = self.rules.functions.judge(call)?;
        let name = call.schema.map_or_else(|| call.name.to_owned(), |schema| format!("{schema}.{}", call.name));
        let finding = Finding::new(rule, &name, span);
        match (rule, self.rules.functions.advice(call.name)) {
            (Rule::UnknownFunction, Some(advice)) => self.add(finding.hinting(advice)),
            (Rule::ClosedCatalog, _) => self.refuse(finding.hinting("read the tables themselves")),
            _ => self.add(finding),
        }
        Some(rule)
    }

    /// A table that the operation names, held against the access rules by that name.
    pub fn table(&mut self, schema: Option<&str>, name: &str, span: Option<Span>) {
        self.names_table(schema, name);
        if let Some(rule) = self.rules.access.refusal(schema, name) {
            self.closed_table(rule, schema, name, span);
        }
    }

    pub fn names_table(&mut self, schema: Option<&str>, name: &str) {
        const FEW: usize = 16;
        let is_known =
            self.tables.iter().take(FEW).any(|known| known.name == name && known.schema.as_deref() == schema);
        if !is_known && (self.tables.len() < FEW || self.named.insert(TableName::new(schema, name))) {
            self.tables.push(TableName::new(schema, name));
        }
    }

    pub fn closed_table(&mut self, rule: Rule, schema: Option<&str>, name: &str, span: Option<Span>) {
        match self.rules.access.schema_of(schema, name) {
            Some(schema) if rule == Rule::DeniedSchema => self.schema(schema, span),
            _ if rule == Rule::DeniedSchema => self.refuse(Finding::new(Rule::DeniedTable, name, span)),
            _ => self.refuse(Finding::new(rule, &TableName::new(schema, name).to_string(), span)),
        }
    }

    pub fn schema(&mut self, schema: &str, span: Option<Span>) {
        if !self.rules.access.opens_schema(schema) {
            let open = self.rules.policy.access.schemas.as_deref().unwrap_or_default().join("`, `");
            let hint = format!("use the schemas that it lists: `{}`", excerpt(&open));
            self.refuse(Finding::new(Rule::DeniedSchema, schema, span).hinting(hint));
        }
    }

    pub fn refuse(&mut self, finding: Finding) {
        self.refusals += 1;
        self.add(finding);
    }

    /// A change to rows, which also goes into the plan.
    pub fn write(&mut self, write: Write, filter: Option<(&Condition, Sources)>, span: Option<Span>) {
        self.changes(&write.table, write.action, filter, span);
        if !self.planning_only {
            self.plan().writes.push(write);
        }
    }

    /// A change to rows. `filter` is the condition of an update or delete, with the sources that stand for its target.
    pub fn changes(
        &mut self,
        name: &TableName,
        action: Action,
        filter: Option<(&Condition, Sources)>,
        span: Option<Span>,
    ) {
        let table = name.to_string();
        if self.rules.access.is_system_table(name.schema.as_deref(), &name.name) {
            let is_set = name.name == "pg_settings";
            self.fact(if is_set { Rule::SessionControl } else { Rule::WritesCatalog }, &table, span);
        }
        if !self.rules.access.lets_write(name.schema.as_deref(), &name.name) {
            self.refuse(Finding::new(Rule::ReadOnlyTable, &table, span));
        }
        match action {
            Action::Insert => self.fact(Rule::InsertsRows, &table, span),
            Action::Upsert => self.fact(Rule::Upserts, &table, span),
            action if filter.is_some_and(|(filter, target)| filter.can_select_all(target)) => {
                self.grave_fact(Rule::UnboundedMutation, &table, span, every_row_phrase(action));
            }
            Action::Delete => {
                self.add(Finding::worded(
                    Rule::ChangesRows,
                    format!("deletes rows of `{}`", crate::finding::excerpt(&table)),
                    span,
                ));
            }
            Action::Replace | Action::Update => self.fact(Rule::ChangesRows, &table, span),
        }
    }

    /// A DROP or TRUNCATE of objects of one kind.
    pub fn destroy(&mut self, rule: Rule, objects: &[Object], cascade: bool, span: Option<Span>) {
        let Some(first) = objects.first() else { return };
        let phrase = if rule == Rule::Truncates { "truncate".to_owned() } else { format!("drop {}", first.kind) };
        let subject = if rule == Rule::Truncates { first.name.clone() } else { first.describe() };
        if objects.len() > 1 && matches!(first.kind.as_str(), "table" | "schema" | "view" | "materialized view") {
            let names: Vec<_> = objects.iter().map(|object| format!("`{}`", object.name)).collect();
            self.grave_fact(Rule::DropsSeveral, &names.join(", "), span, &phrase);
        } else if cascade {
            self.grave_fact(Rule::Cascades, &first.describe(), span, &phrase);
        } else {
            self.grave_fact(rule, &subject, span, &phrase);
            for object in objects.iter().skip(1) {
                self.fact(rule, &object.describe(), span);
            }
        }
        self.plan().cascades |= cascade;
        self.plan().truncates |= rule == Rule::Truncates;
    }

    /// A rename, retype or replacement. The phrase is the verb and the object's kind.
    pub fn alter(&mut self, rule: Rule, object: &Object, span: Option<Span>) {
        let verb = match rule {
            Rule::Renames => "rename",
            Rule::ReplacesObject => "replace",
            _ => "alter",
        };
        self.grave_fact(rule, &object.describe(), span, &format!("{verb} {}", object.kind));
    }

    /// Every row of a table is destroyed.
    pub fn lose(&mut self, table: TableName) {
        if !self.planning_only {
            self.plan().lost.push(Loss::Table(table));
        }
    }
}

pub(crate) fn every_row_phrase(action: Action) -> &'static str {
    if action == Action::Delete { "DELETE ALL" } else { "UPDATE ALL" }
}
