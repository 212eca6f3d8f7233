//! A verdict as compiler-style diagnostics that underline each cause.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use sandal_adapters::{Decision, Finding, Verdict};

use super::screen::{self, DIM, GREEN, RED, YELLOW, counted, lines, one_line, paint};

/// Each finding. `origin` names where the query came from.
pub fn findings(verdict: &Verdict, query: &str, origin: &str) -> Vec<String> {
    // The renderer shows the other control characters as symbols. The stand-in is as long, so spans still fit.
    let source = query.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¤");
    let renderer = Renderer::styled().term_width(screen::terminal_width().unwrap_or(120).max(40));
    let render = |finding| renderer.render(&[group(finding, verdict.decision, &source, origin)]);
    verdict.findings.iter().map(render).collect()
}

fn group<'a>(finding: &'a Finding, decision: Decision, source: &'a str, origin: &'a str) -> Group<'a> {
    let level = match decision {
        _ if finding.rule.is_warning() => Level::WARNING,
        Decision::Block if finding.lock.is_none() => Level::ERROR,
        Decision::Allow => Level::NOTE,
        _ => Level::WARNING,
    };
    let span = finding.span.map(|span| span.start..span.end).filter(|span| source.get(span.clone()).is_some());
    let snippet = span.map(|span| Snippet::source(source).path(origin).annotation(AnnotationKind::Primary.span(span)));
    let lock = lock_note(finding);
    let instead = |safer| Level::HELP.with_name("instead").message(lines(safer));
    Group::with_title(level.primary_title(one_line(&finding.message)).id(finding.rule.id()))
        .elements(snippet)
        .elements(lock.map(|lock| Level::NOTE.message(lock)))
        .element(Level::HELP.message(one_line(&finding.hint)))
        .elements(finding.suggestion.as_deref().map(instead))
}

/// The lock that a finding's statement takes, unless its message already says so.
pub fn lock_note(finding: &Finding) -> Option<String> {
    let lock = finding.lock.as_ref().filter(|lock| !finding.message.contains(&lock.mode))?;
    Some(match lock.mode.starts_with("ALGORITHM") {
        true => format!("it runs as {}, which blocks {}", lock.mode, lock.blocks),
        false => format!("the {} lock blocks {}", lock.mode, lock.blocks),
    })
}

/// The decision, and what there is to run.
pub fn conclusion(verdict: &Verdict) -> String {
    let mut headline = match verdict.decision {
        Decision::Allow => paint(GREEN, "allowed"),
        Decision::Confirm => paint(YELLOW, "needs approval"),
        Decision::Block => paint(RED, "blocked"),
    };
    headline += &format!(" ({})", verdict.tier);
    headline.extend(verdict.row_limit.map(|rows| format!(", at most {}", counted(rows, "row"))));
    headline.extend(verdict.phrase.iter().map(|phrase| format!(", with the phrase `{phrase}`")));
    let line =
        |label, query: &str| format!("{} {}", paint(DIM, label), lines(query.trim()).replace('\n', "\n         "));
    let mut out = vec![headline];
    out.extend(verdict.query.iter().chain(&verdict.query_if_approved).map(|query| line("    run:", query)));
    if verdict.decision != Decision::Block {
        out.extend(verdict.dry_run.iter().map(|count| line("  count:", &count.query)));
    }
    out.join("\n")
}

/// The findings, then the conclusion.
pub fn verdict(verdict: &Verdict, query: &str, origin: &str) -> String {
    let mut parts = findings(verdict, query, origin);
    parts.push(conclusion(verdict));
    parts.join("\n\n")
}
