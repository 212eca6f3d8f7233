//! The panels that put the facts in front of a person: for a read, a write and a block.

use anstyle::Style;
use sandal_adapters::{Finding, Preview, Rule, TableRows, Tier, Value, Verdict};

use super::diagnostics::lock_note;
use super::panel::Panel;
use super::screen::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, counted, grouped};
use super::sheet::Sheet;
use crate::operation::Operation;

const PLAIN: Style = Style::new();

/// A sample is there to be recognised, so long values and wide rows are cut.
const SAMPLE_CELL: usize = 32;

/// The statement is shown whole: what is cut from view could be what matters.
fn opening(title: &str, frame: Style, query: &str, params: &[Value]) -> Panel {
    let mut panel = Panel::new(title, frame);
    panel.gap().text(CYAN, query.trim());
    if !params.is_empty() {
        panel.text(PLAIN, &format!("Parameters: {}", Value::Array(params.to_vec()).to_json()));
    }
    panel.gap();
    panel
}

pub fn read(operation: &Operation, verdict: &Verdict) -> Panel {
    let mut panel = opening("READ QUERY", GREEN, &operation.query, &operation.params);
    if let Some(rows) = verdict.row_limit {
        panel.text(DIM, &format!("At most {}.", counted(rows, "row")));
    }
    panel
}

pub fn blocked(operation: &Operation, verdict: &Verdict) -> Panel {
    let mut panel = opening(&format!("BLOCKED ({})", verdict.tier), RED, &operation.query, &operation.params);
    for finding in verdict.findings.iter().filter(|finding| finding.lock.is_none()) {
        let unlock = match (finding.rule, verdict.tier) {
            (Rule::ReadOnlyMode, _) => Some("`--mode read-write`"),
            (Rule::BlockedTier, Tier::Wipe) => Some("`--allow-full-wipe`"),
            (Rule::BlockedTier, Tier::Admin) => Some("`--allow-admin` or `--allow-full-wipe`"),
            _ => None,
        };
        let advice =
            unlock.map_or_else(|| finding.hint.clone(), |flag| format!("to be asked instead, start with {flag}"));
        panel.bullet(PLAIN, &finding.message).under_bullet(DIM, &advice);
    }
    panel
}

/// `ceiling` is one that a flag set in place of the preview's own.
pub fn write(preview: &Preview, ceiling: Option<u64>) -> Panel {
    let verdict = preview.verdict();
    let (title, frame) = match verdict.tier {
        Tier::Read => ("READ QUERY", GREEN),
        Tier::Structural => ("STRUCTURAL DDL OPERATION", YELLOW),
        Tier::Write if !verdict.dangerous => ("WRITE", YELLOW),
        Tier::Admin => ("DANGEROUS OPERATION: ADMIN TASK", RED),
        _ => ("DANGEROUS OPERATION", RED),
    };
    let mut panel = opening(title, frame, preview.query(), preview.params());
    match preview.affected {
        Some(rows) => _ = panel.text(BOLD, &format!("Affected rows: {}", grouped(rows))),
        None if preview.uncounted => _ = panel.text(BOLD, "Affected rows: unknown"),
        None => {}
    }
    for (label, tables) in [("Destroys", &preview.lost), ("Cascades to", &preview.cascades)] {
        for TableRows { table, rows } in tables {
            panel.text(BOLD, &format!("{label} {table}: {}", counted(*rows, "row")));
        }
    }
    if !preview.triggers.is_empty() {
        panel.text(PLAIN, &format!("Fires: {}", preview.triggers.join(", ")));
    }
    if !preview.sample().is_empty() {
        let sample = Sheet::from(preview.sample()).glimpse(SAMPLE_CELL, panel.room());
        panel.gap().drawn(&sample);
    }
    review(panel.gap(), &verdict.findings);
    for note in &preview.notes {
        panel.bullet(YELLOW, note);
    }
    if let Some(rows) = ceiling.or(preview.ceiling) {
        panel.gap().text(DIM, &format!("It is refused if it would change more than {}.", counted(rows, "row")));
    }
    panel
}

fn review(panel: &mut Panel, findings: &[Finding]) {
    for safer in findings.iter().filter_map(|finding| finding.suggestion.as_ref()) {
        panel.text(BOLD, "Recommendation:").text(CYAN, safer).gap();
    }
    for finding in findings.iter().filter(|finding| finding.rule != Rule::NeedsApproval) {
        panel.bullet(PLAIN, &finding.message);
        if let Some(note) = lock_note(finding) {
            panel.under_bullet(DIM, &note);
        }
    }
}
