//! Takes the definition of a view or a function through the stages, as if a caller had sent it.

use super::{definitions::Definitions, stages::analyse};
use crate::{
    Finding, Rule, TableName, Tier, ViewBase,
    bind::Presence,
    catalog::{Function, Table},
    finding::Stop,
    judge::{
        self, Judged, Label, Protection, Refusal, Routine, Subject,
        tenancy::{Owner, owner},
    },
    parse::{
        Effect,
        tree::{Body, ExprKind, FromItem},
    },
    rewrite::{InlinedView, Rewriter},
    rules::Report,
    text::{self, deeper, script},
};

/// Views over views can double in length at each level.
const LONGEST_VIEW: usize = 4 << 20;

impl<'r> Definitions<'r> {
    /// Parses and binds a stored query. A CREATE VIEW statement counts from its AS.
    fn analyse_stored<T>(
        &self,
        definition: &str,
        next: impl FnOnce(Subject<'_, '_>) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let mut tokens = text::read(definition, self.stored_syntax())?;
        if tokens.is(0, "create") {
            let keyword = tokens.find(tokens.statement(), &["as"]).ok_or_else(|| tokens.unexpected(0))?;
            tokens = text::read(tokens.slice(keyword + 1..tokens.statement().end), self.stored_syntax())?;
        }
        analyse(&tokens, true, self, next)
    }

    /// Adds what a view's definition closes to its protection, and gives the labels of its outputs.
    pub(super) fn of_view(&self, view: &Table, protection: &mut Protection) -> Vec<Label> {
        let mut report = Report::new(self.rules, self.caller);
        let judged = self.analyse_stored(view.definition.as_deref().unwrap_or(""), |subject| {
            let outputs = subject.bound.results.first().map_or(&[][..], |(_, result)| result.outputs);
            let lines_up =
                outputs.len() == view.columns.len() && outputs.iter().all(|output| output.presence == Presence::Shown);
            Ok((judge::definition(subject, self, &mut report), lines_up))
        });
        protection.behind.extend(report.tables.iter().chain(&report.behind).cloned());
        // The operator's word stands for all that is not denied outright.
        let is_vouched_for = self.rules.access.lists_table(&view.name);
        let is_doubtful =
            |finding: &Finding| finding.rule.tier() >= Some(Tier::Forbidden) || finding.rule == Rule::ClosedCatalog;
        let is_opaque = judged.is_err() || report.findings.iter().any(is_doubtful);
        let (judged, lines_up) = judged.unwrap_or((Judged::default(), true));
        let behind = || {
            judged
                .protections
                .iter()
                .filter_map(|behind| behind.refusal)
                .find(|refusal| !matches!(refusal, Refusal::Denied(_)))
        };
        // A materialized view ran its calls when it was filled.
        if !is_vouched_for && view.kind == crate::catalog::TableKind::View {
            protection.danger = danger(&report, &judged);
        }
        if !judged.rows.is_open() || !lines_up && judged.outputs.iter().any(|label| !label.is_open()) {
            protection.refusal = Some(Refusal::Denied(Rule::DeniedTable));
        } else if protection.refusal.is_none() && !is_vouched_for {
            protection.refusal = match behind() {
                Some(Refusal::Unlisted(_)) => Some(Refusal::Unlisted(Rule::DeniedTable)),
                other => other.or((is_opaque && self.rules.policy.restricts_data()).then_some(Refusal::Opaque)),
            };
        }
        protection.follows_mask = judged.follows_mask;
        judged.outputs
    }

    pub(super) fn of_function(&self, function: &Function) -> Routine {
        let Some(body) = function.body.as_deref() else {
            return Routine { fault: Some("the guard cannot see what it does"), ..Routine::default() };
        };
        let mut routine = Routine {
            fault: function.security_definer.then_some("it runs with its owner's rights"),
            ..Routine::default()
        };
        for statement in statements(body, self.stored_syntax()) {
            let mut report = Report::new(self.rules, self.caller);
            let Ok(judged) =
                self.analyse_stored(&statement, |subject| Ok(judge::definition(subject, self, &mut report)))
            else {
                return Routine {
                    fault: Some("the guard cannot read its body"),
                    reads_tenants: self.rules.policy.tenancy.is_some(),
                    ..routine
                };
            };
            let is_closed = !judged.rows.is_open()
                || judged.follows_mask
                || judged.outputs.iter().any(|label| !label.is_open())
                || judged.protections.iter().any(|protection| protection.refusal.is_some())
                || report
                    .findings
                    .iter()
                    .any(|finding| finding.rule.tier().is_none() && finding.rule != Rule::NoTenantRule);
            routine.danger = routine.danger.or_else(|| danger(&report, &judged));
            if report.tier() > Tier::Read || routine.danger.is_some() {
                routine.fault = routine.fault.or(Some("its body does more than read"));
            } else if is_closed {
                routine.fault = routine.fault.or(Some("its body reads what the policy closes"));
            }
            routine.reads_tenants |=
                report.has(Rule::NoTenantRule) || report.tables.iter().any(|table| self.holds_tenants(table));
            routine.reads.extend(report.tables.into_iter().chain(report.behind));
        }
        routine
    }

    fn holds_tenants(&self, name: &TableName) -> bool {
        let (rules, schema) = (self.rules, name.schema.as_deref());
        let is_shared = |table| matches!(owner(rules, table), Ok(Owner::Shared));
        rules.policy.tenancy.is_some()
            && !rules
                .table(schema, &name.name)
                .map_or_else(|| rules.access.is_system_table(schema, &name.name), is_shared)
    }

    /// Under tenancy, the filtered definition of each view that a statement reads. One that has none is refused.
    pub(super) fn inline_views(
        &self,
        subject: Subject<'_, '_>,
        judged: &Judged<'r>,
        report: &mut Report<'r>,
    ) -> Vec<Option<InlinedView>> {
        let mut length = 0;
        let inline = |(table, owner): (&&crate::bind::TableUse<'_>, &Owner<'r>)| {
            let Owner::View(view) = owner else { return None };
            let inlined = self.inline(view, report).filter(|_| length < LONGEST_VIEW);
            length += inlined.as_ref().map_or(0, |view| view.sql.len());
            if inlined.is_none() {
                let message = format!("the view `{}` cannot be filtered through to its tables", table.name().name);
                report.refuse(Finding::new(Rule::NoTenantRule, &message, subject.tokens.place(&table.name().run)));
            }
            inlined
        };
        subject.bound.tables.iter().zip(&judged.owners).map(inline).collect()
    }

    fn inline(&self, view: &'r Table, outer: &mut Report<'r>) -> Option<InlinedView> {
        // The entry is there from the start, so that a view which stands on itself has no definition.
        if let Some(known) = self.inlined.borrow().get(&view.name) {
            return known.clone();
        }
        self.inlined.borrow_mut().insert(&view.name, None);
        let (rules, definition) = (self.rules, view.definition.as_deref()?);
        let mut report = Report::new(rules, self.caller);
        let inlined = deeper(|| {
            self.analyse_stored(definition, |subject| {
                let judged = judge::tenants_of_view(subject, self, &mut report);
                let views = self.inline_views(subject, &judged, &mut report);
                let tenant = self.caller.tenant.as_deref();
                Rewriter { subject, judged: &judged, rules, tenant, views: &views, has_masks: false, is_view: true }
                    .view(&view.columns)
            })
        });
        let is_sound = report.refusals() == 0 && report.tier() < Tier::Forbidden;
        report.behind.into_iter().for_each(|table| outer.consult(table));
        // This session would read the definition's strings otherwise than the server meant them.
        let is_readable =
            rules.syntax.backslash_escapes == self.stored_syntax().backslash_escapes || !definition.contains('\\');
        let inlined = inlined.ok().filter(|view| is_sound && is_readable && view.sql.len() < LONGEST_VIEW);
        self.inlined.borrow_mut().insert(&view.name, inlined.clone());
        inlined
    }

    /// The one table that a view selects rows and columns of.
    pub(super) fn base_of(&self, view: &Table) -> Option<ViewBase> {
        let base = self.analyse_stored(view.definition.as_deref()?, |subject| {
            let ([Effect::Query(query, _)], [(_, result)]) = (&*subject.statement.effects, &*subject.bound.results)
            else {
                return Ok(None);
            };
            let Body::Select(select) = query.body else { return Ok(None) };
            let is_plain = query.ctes.is_empty()
                && query.paging.is_empty()
                && !select.distinct
                && select.distinct_on.is_empty()
                && select.groups.is_empty()
                && select.having.is_none();
            let ([FromItem::Table(table)], true) = (select.from, is_plain) else { return Ok(None) };
            let column = |(position, own): (usize, &crate::catalog::Column)| {
                let output = result.outputs.get(position)?;
                let written = select
                    .items
                    .get(position)
                    .filter(|_| select.items.len() == result.outputs.len())
                    .map(|item| item.value.kind);
                match (output.origin, written) {
                    (Some(origin), _) => Some((own.name.clone(), origin.column.name.clone())),
                    (None, Some(ExprKind::Column(name))) => Some((own.name.clone(), name.name.to_owned())),
                    (None, _) => None,
                }
            };
            let columns = view.columns.iter().enumerate().filter_map(column).collect();
            Ok(Some(ViewBase { table: TableName::new(table.name.qualifier, table.name.name), columns }))
        });
        base.ok().flatten()
    }
}

/// A call in a definition, or in a view that it reads, that is known to do harm.
fn danger(report: &Report<'_>, judged: &Judged<'_>) -> Option<(Rule, String)> {
    let is_harm = |finding: &&Finding| {
        finding.rule.tier().is_some()
            && !matches!(finding.rule, Rule::UnknownFunction | Rule::UnknownSyntax | Rule::InternalFunction)
    };
    let is_call = |finding: &&Finding| {
        !matches!(
            finding.rule.tier(),
            Some(Tier::Structural | Tier::Mutation | Tier::Destructive | Tier::Wipe | Tier::Invalid)
        ) && !matches!(finding.rule, Rule::InsertsRows | Rule::Upserts)
    };
    let own = report.findings.iter().filter(is_harm).filter(is_call).max_by_key(|finding| finding.rule.tier());
    let own = own.map(|finding| (finding.rule, finding.message.split('`').nth(1).unwrap_or("").to_owned()));
    own.or_else(|| judged.protections.iter().find_map(|protection| protection.danger.clone()))
}

/// The statements of a function's body: as they stand, within `BEGIN ATOMIC … END`, or as `RETURN value`.
fn statements(body: &str, syntax: crate::syntax::Syntax) -> Vec<String> {
    let (tokens, _) = text::scan_leniently(body, syntax);
    let whole = tokens.statement();
    let inner =
        if tokens.are(whole.start, &["begin", "atomic"]) { tokens.slice(whole.start + 2..whole.end - 1) } else { body };
    let statement = |found: script::ScriptStatement| {
        let text = inner.get(found.span.start..found.span.end).unwrap_or("");
        match text.split_at_checked("return".len()) {
            Some((word, value)) if word.eq_ignore_ascii_case("return") => format!("SELECT {value}"),
            _ => text.to_owned(),
        }
    };
    script::split(inner, syntax).into_iter().map(statement).collect()
}
