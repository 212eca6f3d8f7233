//! Collects what a front end sees, and turns each fact into its finding.

use super::{
    Rules,
    filter::{Condition, Sources},
    functions::Call,
    limit::Probe,
};
use crate::{
    Action, Caller, DryRun, Finding, Loss, Plan, Rule, Span, TableName, Tier, Write, catalog::Coverage,
    finding::excerpt, source::Source,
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
    /// The text to run, bounded if it is a read.
    pub query: Option<String>,
    pub row_limit: Option<u64>,
    pub probe: Probe,
    pub dry_run: Vec<DryRun>,
    /// Replaces the caller's text as the source of the fingerprint.
    pub source: Option<Source>,
    /// Unset when the screen answered without looking for them.
    pub tables: Option<Vec<String>>,
    /// The position in a view's select list that is being read, if nothing else depends on that item.
    pub output: Option<usize>,
    /// The value of `output` at each refusal by an access rule.
    pub exposures: Vec<Option<usize>>,
    pub consulted: Vec<TableName>,
    pub(super) phrase: Option<(Tier, String)>,
    pub(super) plan: Option<Box<Plan>>,
    named: rustc_hash::FxHashSet<String>,
}

/// A thing that a statement drops, truncates, renames or replaces.
pub(crate) struct Object<'a> {
    /// In lower case, such as `table` or `materialized view`.
    pub kind: &'a str,
    pub name: String,
}

impl<'a> Object<'a> {
    pub fn new(kind: &'a str, name: impl ToString) -> Self {
        Self { kind, name: name.to_string() }
    }

    pub fn describe(&self) -> String {
        if self.name.is_empty() { format!("the {}", self.kind) } else { format!("the {} `{}`", self.kind, self.name) }
    }
}

impl<'r> Report<'r> {
    pub fn new(rules: &'r Rules, caller: &'r Caller) -> Self {
        Self {
            rules,
            caller,
            findings: Vec::new(),
            planning_only: false,
            query: None,
            row_limit: None,
            probe: Probe::Unchanged,
            dry_run: Vec::new(),
            source: None,
            tables: Some(Vec::new()),
            output: None,
            exposures: Vec::new(),
            phrase: None,
            consulted: Vec::new(),
            plan: None,
            named: rustc_hash::FxHashSet::default(),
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
        if !self.consulted.contains(&table) {
            self.consulted.push(table);
        }
    }

    /// How often an access rule has refused something.
    pub fn refusals(&self) -> usize {
        self.exposures.len()
    }

    pub fn tier(&self) -> Tier {
        self.findings.iter().filter_map(|finding| finding.rule.tier()).max().unwrap_or(Tier::Read)
    }

    /// Whether a limit changes only what comes back. It would change what a sequence call or SELECT INTO does.
    pub fn only_returns_rows(&self) -> bool {
        self.findings.iter().all(|finding| finding.rule == Rule::LocksRows || finding.rule.tier().is_none())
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
        self.add(match self.rules.functions.advice(call.name).filter(|_| rule == Rule::UnknownFunction) {
            Some(advice) => finding.hinting(advice),
            None => finding,
        });
        Some(rule)
    }

    pub fn table(&mut self, schema: Option<&str>, name: &str, span: Option<Span>) {
        const FEW: usize = 16;
        let full = schema.map_or_else(|| name.to_owned(), |schema| format!("{schema}.{name}"));
        if let Some(rule) = self.rules.access.refusal(schema, name) {
            match rule {
                Rule::DeniedSchema => self.schema(self.rules.access.schema_of(schema, name).unwrap_or_default(), span),
                _ => self.refuse(Finding::new(rule, &full, span)),
            }
        }
        if self.rules.policy.tenancy.is_some() && self.rules.dialect != crate::Dialect::Mongodb {
            self.refuse(Finding::new(Rule::NoTenantRule, &format!("no tenant rule covers `{full}`"), span));
        }
        // A short list is quicker to search than to hash.
        let tables = self.tables.get_or_insert_default();
        if !tables.iter().take(FEW).any(|known| *known == full)
            && (tables.len() < FEW || self.named.insert(full.clone()))
        {
            tables.push(full);
            self.consulted.push(TableName::new(schema, name));
        }
    }

    pub fn schema(&mut self, schema: &str, span: Option<Span>) {
        if !self.rules.access.opens_schema(schema) {
            let open = self.rules.policy.access.schemas.as_deref().unwrap_or_default().join("`, `");
            let hint = format!("use the schemas that it lists: `{}`", excerpt(&open));
            self.refuse(Finding::new(Rule::DeniedSchema, schema, span).hinting(hint));
        }
    }

    /// A reference that is, or may be, to this column.
    pub fn column(&mut self, schema: Option<&str>, table: &str, column: &str, span: Option<Span>) {
        let is_masked = !(self.caller.unmasked
            || self.applies_masks() && self.rules.dialect == crate::Dialect::Mongodb)
            && self
                .rules
                .access
                .masked_columns(schema, table)
                .any(|(pattern, _)| self.rules.access.covers(pattern, column));
        if is_masked || self.rules.access.denies_column(schema, table, column) {
            self.refuse(Finding::new(Rule::DeniedColumn, &format!("{table}.{column}"), span));
        }
    }

    /// A reference that takes in all the columns of a table.
    pub fn whole_row(&mut self, schema: Option<&str>, table: &str, span: Option<Span>) {
        let rules = self.rules;
        if let Some(column) = rules.access.denied_columns(schema, table).next() {
            self.refuse(Finding::new(Rule::ExposesColumn, &format!("{table}.{column}"), span));
        }
    }

    pub fn refuse(&mut self, finding: Finding) {
        self.exposures.push(self.output);
        self.add(finding);
    }

    /// A change to rows. `filter` is the condition of an update or delete, with the sources that stand for its target.
    pub fn write(&mut self, write: Write, filter: Option<(&Condition, Sources)>, span: Option<Span>) {
        let table = write.table.to_string();
        if self.rules.access.is_system_table(write.table.schema.as_deref(), &write.table.name) {
            let is_set = write.table.name == "pg_settings";
            self.fact(if is_set { Rule::SessionControl } else { Rule::WritesCatalog }, &table, span);
        }
        if !self.rules.access.lets_write(write.table.schema.as_deref(), &write.table.name) {
            self.refuse(Finding::new(Rule::ReadOnlyTable, &table, span));
        }
        match write.action {
            Action::Insert => self.fact(Rule::InsertsRows, &table, span),
            Action::Upsert => self.fact(Rule::Upserts, &table, span),
            action if filter.is_some_and(|(filter, target)| filter.can_select_all(target)) => {
                self.grave_fact(Rule::UnboundedMutation, &table, span, every_row_phrase(action));
            }
            Action::Replace | Action::Update | Action::Delete => self.fact(Rule::ChangesRows, &table, span),
        }
        if !self.planning_only {
            self.plan().writes.push(write);
        }
    }

    /// A DROP or TRUNCATE of objects of one kind.
    pub fn destroy(&mut self, rule: Rule, objects: &[Object<'_>], cascade: bool, span: Option<Span>) {
        let Some(first) = objects.first() else { return };
        let phrase = if rule == Rule::Truncates { "truncate".to_owned() } else { format!("drop {}", first.kind) };
        let subject = if rule == Rule::Truncates { first.name.clone() } else { first.describe() };
        if objects.len() > 1 && matches!(first.kind, "table" | "schema" | "view" | "materialized view") {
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
    pub fn alter(&mut self, rule: Rule, object: &Object<'_>, span: Option<Span>) {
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

pub(super) fn every_row_phrase(action: Action) -> &'static str {
    if action == Action::Delete { "DELETE ALL" } else { "UPDATE ALL" }
}
