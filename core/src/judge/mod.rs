//! The fourth stage: holds what the binder found against the rules. Each family of rules has a file.

mod calls;
mod conditions;
mod effects;
mod flow;
pub(crate) mod names;
mod order;
mod protection;
pub(crate) mod rule_check;
pub(crate) mod screen;
pub(crate) mod tenancy;
mod tenant_writes;
mod types;
mod warnings;
mod writes;

use std::sync::Arc;

use self::tenancy::Owner;
pub(crate) use self::{
    calls::Routine,
    order::{Reordering, SortKey},
    protection::{Closure, Label, Masks, Protection, Refusal},
    tenant_writes::tenant_position,
    types::TypeClass,
};
use crate::{
    Finding, Rule, Span, TableName,
    bind::{Bound, TableUse},
    catalog::Function,
    parse::Statement,
    rules::{Report, Rules},
    text::Tokens,
};

/// What is stored in the database, judged by the same stages as a query.
pub(crate) trait Stored {
    fn protection(&self, schema: Option<&str>, name: &str) -> Arc<Protection>;

    fn routine(&self, function: &Function) -> Arc<Routine>;
}

/// A statement, with all that the earlier stages made of it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'s, 'a> {
    pub tokens: &'a Tokens<'a>,
    pub statement: &'s Statement<'a>,
    pub bound: &'s Bound<'a>,
}

/// What the judge learnt besides its findings.
#[derive(Default)]
pub(crate) struct Judged<'r> {
    /// By the index of each table's use.
    pub protections: Vec<Arc<Protection>>,
    /// Under tenancy, how each of them finds its tenant.
    pub owners: Vec<Owner<'r>>,
    /// Under tenancy, the uses of tables that share their name with a table of another schema, in order.
    pub namesakes: Vec<usize>,
    /// The queries whose rows would come in the order of masked values.
    pub reorderings: Vec<Reordering>,
    /// A definition's rows come in such an order.
    pub follows_mask: bool,
    /// The tokens of the calls that are not harmless, in order.
    pub impure: Vec<usize>,
    /// The tokens of the calls whose value differs each time, in order.
    pub unrepeatable: Vec<usize>,
    /// What a definition's rows and outputs give away.
    pub rows: Label,
    pub outputs: Vec<Label>,
}

struct Judge<'j, 'a, 'r> {
    tokens: &'a Tokens<'a>,
    statement: &'j Statement<'a>,
    bound: &'j Bound<'a>,
    rules: &'r Rules,
    stored: &'j dyn Stored,
    report: &'j mut Report<'r>,
    judged: Judged<'r>,
}

/// Judges a caller's statement.
pub(crate) fn statement<'r>(subject: Subject<'_, '_>, stored: &dyn Stored, report: &mut Report<'r>) -> Judged<'r> {
    let mut judge = Judge::new(subject, stored, report);
    judge.report.planning_only = subject.statement.explain.is_some_and(|explain| !explain.runs);
    judge.tables();
    judge.calls();
    judge.callers_flow();
    judge.writes();
    judge.effects();
    judge.tenancy();
    judge.names();
    judge.warnings();
    judge.judged
}

/// Judges the definition of a view or a function. What it does with closed data shows in its labels, and what it
/// calls in the report.
pub(crate) fn definition<'r>(subject: Subject<'_, '_>, stored: &dyn Stored, report: &mut Report<'r>) -> Judged<'r> {
    let mut judge = Judge::new(subject, stored, report);
    for table in &subject.bound.tables {
        judge.report.names_table(table.name().qualifier, table.name().name);
    }
    judge.calls();
    judge.stored_flow();
    judge.writes();
    judge.effects();
    judge.judged
}

/// Finds how each table of a view's definition is filtered by tenant.
pub(crate) fn tenants_of_view<'r>(
    subject: Subject<'_, '_>,
    stored: &dyn Stored,
    report: &mut Report<'r>,
) -> Judged<'r> {
    let mut judge = Judge::new(subject, stored, report);
    judge.calls();
    judge.owners(false);
    judge.judged
}

impl<'j, 'a, 'r> Judge<'j, 'a, 'r> {
    fn new(
        Subject { tokens, statement, bound }: Subject<'j, 'a>,
        stored: &'j dyn Stored,
        report: &'j mut Report<'r>,
    ) -> Self {
        let protection = |table: &&TableUse<'_>| stored.protection(table.name().qualifier, table.name().name);
        let judged = Judged { protections: bound.tables.iter().map(protection).collect(), ..Judged::default() };
        bound.unreadable.iter().for_each(|finding| report.add(finding.clone()));
        Self { tokens, statement, bound, rules: report.rules, stored, report, judged }
    }

    fn protection(&self, table: &TableUse<'_>) -> &Protection {
        self.judged.protections.get(table.index).map_or(Protection::CLOSED, Arc::as_ref)
    }

    /// Holds each table that the queries name against the access rules, in the order of the text.
    fn tables(&mut self) {
        let mut tables = self.bound.tables.clone();
        tables.sort_by_key(|table| table.name().run.start);
        for table in tables {
            let (name, span) = (table.name(), self.tokens.place(&table.name().run));
            let Some(protection) = self.judged.protections.get(table.index).cloned() else { continue };
            self.table(name.qualifier, name.name, &protection, span);
            if let Some((rule, call)) = &protection.danger {
                let view = TableName::new(name.qualifier, name.name);
                let hint = format!(
                    "the view `{view}` calls it: read the tables, or have the operator name the view in `access.tables`"
                );
                self.report.add(Finding::new(*rule, call, span).hinting(hint));
                self.judged.impure.push(name.run.start);
            }
        }
    }

    fn table(&mut self, schema: Option<&str>, name: &str, protection: &Protection, span: Option<Span>) {
        self.report.names_table(schema, name);
        match protection.refusal {
            Some(Refusal::Denied(rule) | Refusal::Unlisted(rule)) => self.report.closed_table(rule, schema, name, span),
            Some(Refusal::Opaque) => {
                let hint = "nobody can tell what this view reads: the operator can name it in `access.tables`, or the \
                            functions that it calls in `access.functions`";
                self.report.refuse(
                    Finding::new(Rule::DeniedTable, &TableName::new(schema, name).to_string(), span).hinting(hint),
                );
            }
            None => {}
        }
        consult_behind(protection, self.stored, self.report);
    }
}

/// Notes the tables behind one, and those behind them, so that a connection looks them up.
fn consult_behind(protection: &Protection, stored: &dyn Stored, report: &mut Report<'_>) {
    if !report.applies_masks() {
        return;
    }
    let (mut next, mut key_parents) = (report.behind.len(), protection.key_parents.clone());
    protection.behind.iter().for_each(|table| report.consult(table.clone()));
    while let Some(table) = report.behind.get(next) {
        next += 1;
        let further = stored.protection(table.schema.as_deref(), &table.name);
        further.behind.iter().for_each(|table| report.consult(table.clone()));
        key_parents.extend(further.key_parents.iter().cloned());
    }
    key_parents.into_iter().for_each(|table| report.consult(table));
}
