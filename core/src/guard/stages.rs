//! Calls the stages of a SQL check in order: text, parse, bind, judge, rewrite.

use bumpalo::Bump;

use super::definitions::Definitions;
use crate::{
    Limits, Rule,
    bind::bind,
    finding::Stop,
    judge::{self, Subject, names::keyword_as_name, screen},
    parse, review,
    rewrite::{self, Rewriter},
    rules::{Report, limit::Runnable},
    text::{self, Tokens},
};

/// Whether a plain read may be proved from its tokens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Screen {
    Use,
    Skip,
}

/// Checks a caller's text. It gives nothing to run if the text is refused in a way that leaves no safe form.
pub(super) fn check<'r>(
    query: &str,
    screen: Screen,
    definitions: &Definitions<'r>,
    report: &mut Report<'r>,
) -> Result<Option<Runnable>, Stop> {
    let rules = report.rules;
    let explain = |finding: Stop| text::hints::improve(*finding, query, rules.dialect);
    let tokens = text::read(query, rules.syntax).map_err(explain)?;
    if !tokens.parameters.is_empty() {
        report.plan().parameters.clone_from(&tokens.parameters);
    }
    let limits = (!report.caller.all_rows).then_some(&rules.policy.limits);
    let outcome = if screen == Screen::Use && screen::is_plain_read(&tokens, definitions, report) {
        parse::check_size(&tokens, &rules.policy.limits, false)?;
        parse::check_grammar(&tokens)
            .inspect_err(|_| report.tables.clear())
            .map(|()| Some(rewrite::plain_read(&tokens, limits)))
    } else {
        analyse(&tokens, false, definitions, |subject| judge_and_rewrite(subject, limits, definitions, report))
    };
    outcome.map_err(|finding| keyword_as_name(explain(finding), &tokens, rules, definitions).into())
}

/// Parses and binds the tokens, and hands the result on. `is_stored` says that they are a view's or a function's.
pub(super) fn analyse<T>(
    tokens: &Tokens<'_>,
    is_stored: bool,
    definitions: &Definitions<'_>,
    next: impl FnOnce(Subject<'_, '_>) -> Result<T, Stop>,
) -> Result<T, Stop> {
    /// Enough for most statements to need no second block.
    const BYTES_PER_TOKEN: usize = 160;
    parse::check_size(tokens, &definitions.rules.policy.limits, true)?;
    parse::with_stack(tokens, || {
        let arena = Bump::with_capacity((tokens.list.len() * BYTES_PER_TOKEN).min(1 << 16));
        let statement = parse::statement(tokens, &arena)?;
        let bound = bind(&statement, tokens, &arena, definitions, is_stored)?;
        next(Subject { tokens, statement: &statement, bound: &bound })
    })
}

fn judge_and_rewrite<'r>(
    subject: Subject<'_, '_>,
    limits: Option<&Limits>,
    definitions: &Definitions<'r>,
    report: &mut Report<'r>,
) -> Result<Option<Runnable>, Stop> {
    let rules = report.rules;
    let judged = judge::statement(subject, definitions, report);
    let pinned = review::advise(subject.tokens, report);
    let views = definitions.inline_views(subject, &judged, report);
    if rules.policy.tenancy.is_some() && report.refusals() > 0 {
        return Ok(None);
    }
    let rewriter = Rewriter {
        subject,
        judged: &judged,
        rules,
        tenant: rules.policy.tenancy.as_ref().and(report.caller.tenant.as_deref()),
        views: &views,
        has_masks: report.plan.as_ref().is_some_and(|plan| !plan.masks.is_empty()),
        is_view: false,
    };
    // A limit would change what a sequence call or SELECT INTO does, and not only what comes back.
    let only_returns_rows =
        report.findings.iter().all(|finding| finding.rule == Rule::LocksRows || finding.rule.tier().is_none());
    let rewritten = rewriter.statement(if subject.statement.is_query && only_returns_rows { limits } else { None })?;
    if !rewritten.writes.is_empty() {
        let plan = report.plan();
        (plan.writes, plan.places, plan.has_subquery) = (rewritten.writes, rewritten.places, rewritten.has_subquery);
    }
    let runnable = rewritten.runnable;
    Ok(Some(Runnable { query: pinned.unwrap_or(runnable.query), ..runnable }))
}
