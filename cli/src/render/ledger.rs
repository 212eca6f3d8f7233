//! The ledger's writes, for a person.

use sandal_adapters::{LedgerEntry, WriteState};

use super::panel::Panel;
use super::screen::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, counted, grouped, shorten};
use super::{approval, table};

/// Enough of an id for every command that takes one.
pub fn short_id(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

pub fn list(entries: &[LedgerEntry]) -> String {
    if entries.is_empty() {
        return "No writes.".to_owned();
    }
    let row = |entry: &LedgerEntry| {
        let statement = entry.query.split_whitespace().collect::<Vec<_>>().join(" ");
        vec![
            short_id(&entry.id).to_owned(),
            entry.state.as_str().to_owned(),
            entry.created.clone(),
            entry.requester.as_deref().unwrap_or("(unnamed)").to_owned(),
            entry.affected.map_or_else(String::new, grouped),
            shorten(&statement, 60).into_owned(),
        ]
    };
    table::list(
        &["id", "state", "asked", "requester", "rows", "statement"],
        &entries.iter().map(row).collect::<Vec<_>>(),
    )
}

pub fn details(entry: &LedgerEntry) -> Panel {
    let frame = match entry.state {
        WriteState::Applied => GREEN,
        WriteState::Pending => YELLOW,
        WriteState::Failed | WriteState::Unknown => RED,
        WriteState::Declined | WriteState::Expired | WriteState::Undone => BOLD,
    };
    let title = format!("WRITE {}: {}", short_id(&entry.id), entry.state.as_str().to_uppercase());
    let mut panel = Panel::new(&title, frame);
    panel.gap().text(CYAN, entry.query.trim()).gap();
    let is_pending = entry.state == WriteState::Pending;
    let facts = [
        ("Parameters", (!entry.params.is_empty()).then(|| serde_json::Value::from(entry.params.clone()).to_string())),
        ("Asked", Some(entry.created.clone())),
        ("Asked by", entry.requester.clone()),
        ("Tenant", entry.tenant.clone()),
        ("Their reason, in their own words", entry.reason.clone()),
        ("Expires", is_pending.then(|| entry.expires.clone())),
        ("Answered", entry.answered.clone()),
        ("Answered by", entry.approver.clone()),
        ("Answer", entry.answer.clone()),
        ("Undoes", entry.undoes.as_deref().map(short_id).map(str::to_owned)),
        ("Replaced by", entry.replaced_by.as_deref().map(short_id).map(str::to_owned)),
        ("Left alone", (entry.left_out > 0).then(|| counted(entry.left_out, "row"))),
    ];
    for (label, value) in facts {
        value.iter().for_each(|value| _ = panel.line(anstyle::Style::new(), &format!("{label}: {value}")));
    }
    approval::changes(&mut panel, &entry.changes);
    if entry.state == WriteState::Applied {
        panel.gap().text(DIM, if entry.undoable { "It can be undone." } else { "It cannot be undone." });
    }
    panel
}
