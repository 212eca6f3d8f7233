//! How an operation ended, for a person.

use sandal_adapters::{Answer, Cut, Decision, ErrorCode, Preview, Rows, Status, TableRows, Tier};

use super::csv::Csv;
use super::ledger::short_id;
use super::screen::{self, DIM, GREEN, YELLOW, counted, one_line, paint};
use super::sheet::{Layout, Sheet};
use super::{approval, diagnostics};
use crate::args::Shared;
use crate::failure::{Exit, Failure, Result};
use crate::operation::{Operation, Report};
use crate::person;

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
            let changed =
                format!("Changed {}{}.", counted(*rows, "row"), cascades.iter().map(cascade).collect::<String>());
            match report.answer.left_out {
                0 => changed,
                rows => format!("{changed} Left alone {} that came to match after the preview.", counted(rows, "row")),
            }
        }
        _ => "Done.".to_owned(),
    }
}

/// Prints how a command's one operation ended, and gives its exit code.
pub fn conclude(report: &Report, shared: &Shared) -> Result<Exit> {
    if shared.wants_json() { screen::say_json(&report.answer) } else { show(report, Layout::Fitted) }?;
    Ok(report.exit())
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
    let is_worth_undoing = report.answer.undoable && report.answer.affected != Some(0);
    if let Some(id) = report.answer.id.as_deref().filter(|_| is_worth_undoing && person::is_present()) {
        screen::aside(paint(DIM, format_args!("It can be undone, as write {}.", short_id(id))));
    }
    notice(rows).iter().try_for_each(|notice| screen::say(paint(YELLOW, notice)))?;
    show_warnings(&report.answer);
    Ok(())
}

/// Which limit cut the rows, and how a person raises it.
fn notice(rows: &Rows) -> Option<String> {
    let shown = counted(rows.len() as u64, "row");
    Some(match rows.cut()? {
        Cut::Rows => format!(
            "The result was cut at the row limit after {shown}, and more exist. `--max-rows N` raises the limit, \
             as do `limits.default_rows` and `limits.max_rows`, and `query --all` lifts it."
        ),
        Cut::Bytes => format!(
            "The result was cut at the size limit after {shown}, and more exist. `limits.max_bytes` raises the limit, \
             and `query --all` lifts it."
        ),
    })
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
    let mut csv = Csv::new();
    csv.add(&report.answer.rows)?;
    csv.finish()?;
    notice(&report.answer.rows).iter().for_each(|notice| screen::aside(paint(YELLOW, notice)));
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
        (ErrorCode::NeedsApproval | ErrorCode::Exceeded | ErrorCode::StalePreview, _, Some(preview))
            if report.was_parked =>
        {
            let id = short_id(preview.id());
            if error.code() != ErrorCode::NeedsApproval {
                Failure::new(report.exit(), error).report();
            }
            screen::say(approval::write(preview, None))?;
            screen::say(format_args!(
                "Nothing was changed. It waits as write {id}. To run it, give `sandal-db approve` this database and that id."
            ))?;
        }
        (ErrorCode::Blocked, ..) if report.operation.query.is_empty() => Failure::from(error.clone()).report(),
        (ErrorCode::Blocked, Some(verdict), _) if verdict.tier == Tier::Invalid => {
            screen::aside(diagnostics::findings(verdict, &report.operation.query, "query").join("\n\n"));
        }
        // Otherwise the rows, and not the text, were the reason.
        (ErrorCode::Blocked, Some(verdict), _) if verdict.decision == Decision::Block => {
            screen::aside(approval::blocked(&report.operation, verdict));
        }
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
    format!("approve it on a terminal, or pass {flags} to a command that takes the approval options")
}
