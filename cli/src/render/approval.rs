//! The panels that put the facts in front of a person: for a read, a write and a block.

use anstyle::Style;
use sandal_adapters::{Cause, Change, Finding, Preview, Rule, TableRows, Tier, Value, Verdict};

use super::changes::{GLIMPSE, heading, sample};
use super::diagnostics::lock_note;
use super::ledger::short_id;
use super::panel::Panel;
use super::screen::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, counted, grouped};
use super::sheet::Sheet;
use crate::operation::Operation;

const PLAIN: Style = Style::new();

const TRANSACTIONS: &str = "each statement gets a transaction of its own; to run several as one, give `sandal-db apply` \
    a file, or paste them into the shell between BEGIN and COMMIT";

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
    let mut panel = opening("BLOCKED", RED, &operation.query, &operation.params);
    for finding in verdict.findings.iter().filter(|finding| finding.lock.is_none()) {
        let unlock = match (finding.rule, verdict.tier) {
            (Rule::ReadOnlyMode, _) => Some("`--mode read-write`"),
            (Rule::BlockedTier, Tier::Wipe) => Some("`--allow-full-wipe`"),
            (Rule::BlockedTier, Tier::Admin) => Some("`--allow-admin` or `--allow-full-wipe`"),
            _ => None,
        };
        let advice = match unlock {
            Some(flag) => format!("to be asked instead, start with {flag}"),
            None if finding.rule == Rule::TransactionControl => TRANSACTIONS.to_owned(),
            None => finding.hint.clone(),
        };
        panel.bullet(PLAIN, &finding.message).under_bullet(DIM, &advice);
    }
    panel
}

/// Whether it changes or removes what exists.
pub fn is_dangerous(preview: &Preview) -> bool {
    let verdict = preview.verdict();
    match verdict.tier {
        _ if preview.undoes().is_some() => false,
        Tier::Read | Tier::Structural => false,
        Tier::Write => verdict.dangerous,
        Tier::Mutation => preview.affected != Some(0) || preview.uncounted,
        _ => true,
    }
}

/// `ceiling` is one that a flag set in place of the preview's own.
pub fn write(preview: &Preview, ceiling: Option<u64>) -> Panel {
    let verdict = preview.verdict();
    let (title, frame) = match (preview.undoes(), verdict.tier) {
        (Some(id), _) => (format!("UNDO OF {}", short_id(id)), YELLOW),
        (_, Tier::Read) => ("READ QUERY".to_owned(), GREEN),
        (_, Tier::Structural) => ("STRUCTURAL DDL OPERATION".to_owned(), YELLOW),
        (_, Tier::Admin) => ("DANGEROUS OPERATION: ADMIN TASK".to_owned(), RED),
        _ if is_dangerous(preview) => ("DANGEROUS OPERATION".to_owned(), RED),
        _ => ("WRITE".to_owned(), YELLOW),
    };
    let mut panel = statements(&title, frame, preview);
    let others = preview.requester().filter(|requester| *requester != crate::target::user());
    for (label, value) in
        [("Asked by", others), ("Tenant", preview.tenant()), ("Their reason, in their own words", preview.reason())]
    {
        value.iter().for_each(|value| _ = panel.line(PLAIN, &format!("{label}: {value}")));
    }
    match preview.affected {
        Some(rows) => _ = panel.text(BOLD, &format!("Affected rows: {}", grouped(rows))),
        None if preview.uncounted => _ = panel.text(BOLD, "Affected rows: unknown"),
        None => {}
    }
    for TableRows { table, rows } in &preview.lost {
        panel.line(BOLD, &format!("Destroys {table}: {}", counted(*rows, "row")));
    }
    if !preview.triggers.is_empty() {
        panel.line(PLAIN, &format!("Fires: {}", preview.triggers.join(", ")));
    }
    changes(&mut panel, &preview.changes);
    if preview.changes.iter().all(|change| change.sample.is_empty()) && !preview.sample().is_empty() {
        let rows = Sheet::from(preview.sample()).glimpse(GLIMPSE, panel.room());
        panel.gap().drawn(&rows);
    }
    review(panel.gap(), &verdict.findings);
    for note in &preview.notes {
        panel.bullet(YELLOW, note);
    }
    panel.gap().text(DIM, &promises(preview, ceiling).join(" "));
    panel
}

fn statements(title: &str, frame: Style, preview: &Preview) -> Panel {
    if preview.steps().len() < 2 {
        return opening(title, frame, preview.query(), preview.params());
    }
    let mut panel = Panel::new(title, frame);
    for (step, number) in preview.steps().iter().zip(1..) {
        panel.gap().text(DIM, &format!("Step {number}")).text(CYAN, step.query.trim());
        if !step.params.is_empty() {
            panel.text(PLAIN, &format!("Parameters: {}", Value::Array(step.params.clone()).to_json()));
        }
    }
    panel.gap();
    panel
}

/// Each table's changes. Rows are shown only of the tables that the statements name.
pub fn changes(panel: &mut Panel, changes: &[Change]) {
    for change in changes.iter().filter(|change| change.rows > 0) {
        let rows = if change.cause == Cause::Statement { sample(change, panel.room()) } else { None };
        match rows {
            Some(rows) => panel.gap().line(BOLD, &heading(change)).drawn(&rows).gap(),
            None => panel.line(BOLD, &heading(change)),
        };
    }
}

/// What an approval is held to.
fn promises(preview: &Preview, named_ceiling: Option<u64>) -> Vec<String> {
    let is_a_mutation = preview.verdict().tier == Tier::Mutation;
    if is_a_mutation && preview.pinned && preview.affected == Some(0) && named_ceiling.is_none() {
        return vec!["No row matches, so none will change.".to_owned()];
    }
    let mut said = Vec::new();
    if preview.rehearsed {
        said.push("These numbers come from a rehearsal.".to_owned());
    }
    match named_ceiling.or(preview.ceiling) {
        Some(_) if preview.pinned && named_ceiling <= preview.ceiling => {
            said.push("Only these rows will change.".to_owned())
        }
        Some(0) => said.push("It is refused if any row would be affected.".to_owned()),
        Some(rows) => said.push(format!("It is refused if it would change more than {}.", counted(rows, "row"))),
        None => {}
    }
    if preview.trigger_rows > 0 && named_ceiling.is_none() {
        said.push(format!("Triggers may change {} besides.", counted(preview.trigger_rows, "row")));
    }
    if preview.verdict().tier != Tier::Read {
        said.push(if preview.undoable { "It can be undone." } else { "It cannot be undone." }.to_owned());
    }
    said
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
