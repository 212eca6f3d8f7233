//! A preview as plain text, for a person.

use std::fmt;

use super::Preview;
use crate::Value;
use crate::change::{Cause, Change, ChangeAction};

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = self.record();
        let mut lines = vec![format!("Database: {}", record.target)];
        lines.extend(record.tool.iter().map(|tool| format!("Tool: {tool}")));
        lines.extend(self.undoes().map(|id| format!("Undoes: {id}")));
        for (position, step) in self.steps().iter().enumerate() {
            lines.extend((self.steps().len() > 1).then(|| format!("Step {}:", position + 1)));
            // Each line of the statement is marked, so that none can pass for one of ours.
            lines.extend(step.query.lines().map(|line| format!("> {line}")));
            if !step.params.is_empty() && record.tool.is_none() {
                lines.push(format!("Parameters: {}", Value::Array(step.params.clone()).to_json()));
            }
        }
        lines.extend(self.reason().map(|reason| format!("The requester's reason: {reason}")));
        lines.extend(self.affected.map(|rows| format!("Rows: {rows}")));
        lines.extend(self.lost.iter().map(|lost| format!("Destroys: {} of {}", rows(lost.rows), lost.table)));
        let is_lost = |change: &Change| {
            change.cause == Cause::Statement
                && change.sample.is_empty()
                && self.lost.iter().any(|l| l.table == change.table)
        };
        for change in self.changes.iter().filter(|change| !is_lost(change)) {
            lines.push(heading(change));
            let samples = change.sample.iter().map(ToString::to_string).filter(|line| !line.is_empty());
            let samples: Vec<_> = samples.map(|line| format!("  {line}")).collect();
            let unshown = change.rows.saturating_sub(samples.len() as u64);
            let rest = (!samples.is_empty() && unshown > 0).then(|| format!("  and {unshown} more"));
            lines.extend(samples.into_iter().chain(rest));
        }
        lines.extend(self.triggers.iter().map(|trigger| format!("Fires: {trigger}")));
        lines.extend(self.verdict().findings.iter().map(|finding| format!("Finding: {}", finding.message)));
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        lines.extend(self.ceiling.map(|most| match self.trigger_rows {
            0 => format!("At most {} will change.", rows(most)),
            more => format!("At most {} will change, and triggers may update or delete {more} more.", rows(most)),
        }));
        lines.extend(self.undoable.then(|| "It can be undone.".to_owned()));
        let hides_text = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let visible = |c: char| if hides_text(c) && c != '\t' { c.escape_default().to_string() } else { c.into() };
        f.write_str(&lines.iter().map(|line| line.chars().map(visible).collect()).collect::<Vec<String>>().join("\n"))
    }
}

fn rows(count: u64) -> String {
    format!("{count} {}", if count == 1 { "row" } else { "rows" })
}

fn heading(change: &Change) -> String {
    let (verb, participle) = match change.action {
        ChangeAction::Insert => ("Inserts", "inserted"),
        ChangeAction::Update => ("Updates", "updated"),
        ChangeAction::Delete => ("Deletes", "deleted"),
    };
    let (rows, table) = (rows(change.rows), &change.table);
    let step = change.step.map_or_else(String::new, |step| format!(" (step {step})"));
    match change.cause {
        Cause::Statement => format!("{verb}: {rows} of {table}{step}"),
        Cause::ForeignKey => format!("Cascades: {rows} of {table} {participle}{step}"),
        Cause::Trigger => format!("Triggers: {rows} of {table} {participle}{step}"),
    }
}
