//! How an operation ended, for a person.

use sandal_adapters::{Answer, ErrorCode, Preview, Status, TableRows, Tier};

use super::screen::{self, DIM, GREEN, YELLOW, counted, one_line, paint};
use super::sheet::{Layout, Sheet};
use super::{approval, csv, diagnostics};
use crate::failure::{Failure, Result};
use crate::operation::{Operation, Report};

/// The query and its parameters, safe to print.
pub fn statement(operation: &Operation) -> String {
    let params = if operation.params.is_empty() { String::new() } else { format!("  {}", operation.params_json()) };
    screen::lines(&format!("{}{params}", operation.query.trim()))
}

/// One sentence.
pub fn summary(report: &Report) -> String {
    let Answer { rows, affected, cascades, status, error, .. } = &report.answer;
    let cascade = |TableRows { table, rows }: &TableRows| format!(", and {} of {table}", counted(*rows, "row"));
    match (error, status, affected) {
        (Some(error), ..) if error.code() == ErrorCode::Declined => "Nothing was run.".to_owned(),
        (Some(error), ..) => error.to_string(),
        (_, Some(Status::AlreadyApplied), _) => "Already applied; nothing changed this time.".to_owned(),
        (_, Some(Status::PreconditionFailed), matched) => {
            format!("Precondition failed: it matched {}, so nothing changed.", counted(matched.unwrap_or(0), "row"))
        }
        _ if report.ran() == Some(Tier::Read) => counted(rows.len() as u64, "row"),
        (_, _, Some(rows)) => {
            format!("Changed {}{}.", counted(*rows, "row"), cascades.iter().map(cascade).collect::<String>())
        }
        _ => "Done.".to_owned(),
    }
}

/// Prints rows and results on standard output, and refusals on standard error.
pub fn show(report: &Report, layout: Layout) -> Result<()> {
    let rows = &report.answer.rows;
    if report.ran().is_none() {
        return show_unrun(report);
    }
    let sheet = Sheet::from(rows);
    if !sheet.names.is_empty() {
        screen::page(&sheet.draw(layout, screen::terminal_width()))?;
    }
    let style = if report.ran() == Some(Tier::Read) { DIM } else { GREEN };
    screen::say(paint(style, one_line(&summary(report))))?;
    rows.notice().iter().try_for_each(|notice| screen::say(paint(YELLOW, notice)))?;
    show_warnings(&report.answer);
    Ok(())
}

/// What the guard and the server say of a result that may mislead.
pub fn warnings(answer: &Answer) -> Vec<String> {
    let findings = answer.verdict.iter().flat_map(|verdict| &verdict.findings).filter(|each| each.rule.is_warning());
    let ours = findings.map(|finding| format!("warning[{}]: {}; {}", finding.rule, finding.message, finding.hint));
    ours.chain(answer.rows.warnings().iter().map(ToString::to_string)).collect()
}

pub fn show_warnings(answer: &Answer) {
    warnings(answer).iter().for_each(|warning| screen::aside(paint(YELLOW, one_line(warning))));
}

/// As [`show`], but standard output gets CSV and nothing else.
pub fn show_as_csv(report: &Report) -> Result<()> {
    match report.ran() {
        None => return show_unrun(report),
        Some(Tier::Read) => {}
        Some(_) => screen::aside(one_line(&summary(report))),
    }
    csv::print(&Sheet::from(&report.answer.rows))?;
    report.answer.rows.notice().iter().for_each(|notice| screen::aside(paint(YELLOW, notice)));
    show_warnings(&report.answer);
    Ok(())
}

fn show_unrun(report: &Report) -> Result<()> {
    let Answer { verdict, preview, error, .. } = &report.answer;
    let Some(error) = error else {
        preview.iter().try_for_each(|preview| screen::say(approval::write(preview, None)))?;
        return screen::say("Dry run: nothing was changed.");
    };
    match (error.code(), verdict, preview) {
        (ErrorCode::Declined, ..) => screen::aside(summary(report)),
        (ErrorCode::Blocked, Some(verdict), _) if verdict.tier == Tier::Invalid => {
            screen::aside(diagnostics::findings(verdict, &report.operation.query, "query").join("\n\n"));
        }
        (ErrorCode::Blocked, Some(verdict), _) => screen::aside(approval::blocked(&report.operation, verdict)),
        (ErrorCode::NeedsApproval, _, Some(preview)) if !report.was_shown => {
            screen::aside(approval::write(preview, None));
            Failure::from(error.clone()).hint(how_to_approve(preview)).report();
        }
        _ => Failure::from(error.clone()).report(),
    }
    Ok(())
}

fn how_to_approve(preview: &Preview) -> String {
    let flags = match preview.phrase() {
        Some(phrase) => format!("`--confirm \"{phrase}\"`"),
        None if preview.uncounted => "`--yes` and either `--max-affected N` or `--accept-uncounted`".to_owned(),
        None => "`--yes`".to_owned(),
    };
    format!("approve it on a terminal, or give `sandal-db query` {flags}")
}
