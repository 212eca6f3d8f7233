//! One write, with the facts that a person needs and the forms that answer it.

use maud::{Markup, html};
use sandal_adapters::{Cause, ChangeAction, Impact, LedgerEntry, Tier, WriteState};

use super::layout::{csrf, rows, sentence, time, visible};
use super::{Visitor, diff};

pub fn short_id(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

/// Such as `Update 2 rows of orders`.
pub fn title(entry: &LedgerEntry) -> String {
    let own: Vec<_> = entry.changes.iter().filter(|change| change.cause == Cause::Statement).collect();
    let what = match own.as_slice() {
        [] if entry.tier == Tier::Structural => "Change the schema".to_owned(),
        [] if entry.affected == Some(0) => "Change no rows".to_owned(),
        [] => "Run a statement".to_owned(),
        [change] => {
            let (verb, place) = match change.action {
                ChangeAction::Insert => ("Insert", "into"),
                ChangeAction::Update => ("Update", "of"),
                ChangeAction::Delete => ("Delete", "from"),
            };
            format!("{verb} {} {place} {}", rows(change.rows), change.table)
        }
        _ => {
            let mut tables: Vec<_> = own.iter().map(|change| change.table.as_str()).collect();
            tables.sort_unstable();
            tables.dedup();
            let place = if tables.len() > 3 { format!("{} tables", tables.len()) } else { tables.join(", ") };
            format!("Change {} of {place}", rows(own.iter().map(|change| change.rows).sum()))
        }
    };
    visible(&if entry.undoes.is_some() { format!("Undo: {what}") } else { what })
}

pub fn state(entry: &LedgerEntry) -> Markup {
    let (label, tone) = match entry.state {
        WriteState::Pending => ("Waiting", "warn"),
        WriteState::Applied => ("Applied", "good"),
        WriteState::Failed | WriteState::Expired if entry.replaced_by.is_some() => ("Replaced", "plain"),
        WriteState::Failed => ("Failed", "bad"),
        WriteState::Unknown if entry.running => ("Running", "warn"),
        WriteState::Unknown => ("Outcome unknown", "bad"),
        WriteState::Declined => ("Declined", "plain"),
        WriteState::Expired => ("Expired", "plain"),
        WriteState::Undone => ("Undone", "plain"),
    };
    html! { span.badge.(tone) { (label) } }
}

fn risk(entry: &LedgerEntry, impact: &Impact) -> Markup {
    let deletes = entry.changes.iter().any(|change| change.action == ChangeAction::Delete && change.rows > 0);
    let (label, tone) = match entry.tier {
        Tier::Admin => ("Admin task", "bad"),
        Tier::Destructive | Tier::Wipe => ("Destructive", "bad"),
        _ if entry.phrase.is_some() => ("Every row", "bad"),
        _ if impact.uncounted => ("Not counted", "bad"),
        _ if deletes => ("Deletes rows", "warn"),
        Tier::Structural => ("Changes the schema", "warn"),
        Tier::Read => ("Reads", "good"),
        _ if entry.changes.iter().any(|change| change.action == ChangeAction::Update) => ("Overwrites values", "warn"),
        Tier::Write => ("Adds rows", "good"),
        _ => ("Changes rows", "warn"),
    };
    html! { span.badge.(tone) { (label) } }
}

pub fn render(visitor: &Visitor, entry: &LedgerEntry) -> Markup {
    let link = |id: &str| html! { a href={"/writes/" (id)} { code { (short_id(id)) } } };
    let heading = format!("title-{}", entry.id);
    html! {
        article.card data-id=(entry.id) data-state=(entry.state.as_str()) aria-labelledby=(heading) {
            header {
                h2 id=(heading) { a href={"/writes/" (entry.id)} { (title(entry)) } }
                @if let Some(impact) = &entry.preview { (risk(entry, impact)) } @else { (state(entry)) }
            }
            dl.facts {
                div { dt { "Asked by" } dd { (visible(entry.requester.as_deref().unwrap_or("Unnamed"))) } }
                @if let Some(tenant) = &entry.tenant { div { dt { "Tenant" } dd { (visible(tenant)) } } }
                div { dt { "Database" } dd { (visible(visitor.desk.connection(entry))) } }
                div { dt { "Asked" } dd { (time(&entry.created)) } }
                @if entry.state == WriteState::Pending { div { dt { "Expires" } dd { (time(&entry.expires)) } } }
                @if let Some(approver) = &entry.approver {
                    div { dt { @if entry.state == WriteState::Declined { "Declined by" } @else { "Approved by" } } dd { (visible(approver)) } }
                }
                @if let Some(at) = &entry.answered { div { dt { "Answered" } dd { (time(at)) } } }
                @if let Some(id) = &entry.undoes { div { dt { "Undoes" } dd { (link(id)) } } }
                @if let Some(id) = &entry.replaced_by { div { dt { "Replaced by" } dd { (link(id)) } } }
            }
            @if let Some(reason) = &entry.reason {
                figure.words { figcaption { "The agent’s own words, which Sandal has not checked" } blockquote { (visible(reason)) } }
            }
            @if let Some(answer) = &entry.answer {
                figure.words {
                    figcaption { @if entry.state == WriteState::Declined { "Why it was declined" } @else { "What happened" } }
                    blockquote { (visible(answer)) }
                }
            }
            @if entry.undoes.is_none() { pre.statement { code { (visible(entry.query.trim())) } } }
            @if entry.undoes.is_none() && entry.state != WriteState::Pending && entry.query.contains('?') {
                p.params { "The statement’s values are not kept once a write is answered." }
            }
            @if !entry.params.is_empty() {
                p.params { "Parameters " code { (visible(&serde_json::Value::from(entry.params.clone()).to_string())) } }
            }
            @for change in entry.changes.iter().filter(|change| change.rows > 0) { (diff::render(change, entry.state)) }
            @if let Some(impact) = &entry.preview { (cautions(entry, impact)) (answers(visitor, entry, impact)) }
            @else if matches!(entry.state, WriteState::Applied | WriteState::Unknown) {
                footer {
                    @if entry.left_out > 0 { p { "It left alone " (rows(entry.left_out)) " that came to match after the preview." } }
                    @if entry.undoable { (undo_form(visitor, entry)) } @else { p.muted { "It cannot be undone." } }
                }
            }
        }
    }
}

pub fn undo_form(visitor: &Visitor, entry: &LedgerEntry) -> Markup {
    html! {
        form method="post" action={"/writes/" (entry.id) "/undo"} {
            (csrf(&visitor.csrf))
            button aria-label={"Undo: " (title(entry))} { "Undo" }
        }
    }
}

fn cautions(entry: &LedgerEntry, impact: &Impact) -> Markup {
    html! {
        ul.notes {
            @for lost in &impact.lost { li.bad { "Destroys " (rows(lost.rows)) " of " code { (visible(&lost.table)) } "." } }
            @for trigger in &impact.triggers { li.warn { "Fires " code { (visible(trigger)) } "." } }
            @for note in entry.findings.iter().chain(&impact.notes) { li.warn { (sentence(note)) } }
            @if impact.rehearsed { li.good { "These numbers come from a rehearsal." } }
            @if impact.pinned { li.good { "Only the previewed rows will change." } }
            @else if let Some(most) = impact.ceiling { li.good { "It is rolled back if it would change more than " (rows(most)) "." } }
            @if impact.trigger_rows > 0 { li.warn { "Triggers may change " (rows(impact.trigger_rows)) " besides." } }
            @if impact.undoable { li.good { "It can be undone." } } @else { li.bad { "It cannot be undone." } }
        }
    }
}

fn answers(visitor: &Visitor, entry: &LedgerEntry, impact: &Impact) -> Markup {
    let action = |name: &str| format!("/writes/{}/{name}", entry.id);
    let approval = format!("approve-{}", entry.id);
    let may_approve = visitor.desk.may_approve(entry);
    html! {
        footer {
            @if may_approve {
                form.terms id=(approval) method="post" action=(action("approve")) {
                    (csrf(&visitor.csrf))
                    @if let Some(phrase) = &entry.phrase {
                        label { span { "Type " code { (phrase) } " to confirm" } input name="phrase" required autocomplete="off" spellcheck="false"; }
                    }
                    @if impact.uncounted {
                        label { "Most rows to change" input name="max_affected" type="number" min="0"; }
                        label.check { input name="accept_uncounted" type="checkbox"; "Run it with no ceiling" }
                    }
                }
            } @else {
                p.muted { "You asked for this write, so someone else must approve it." }
            }
            div.actions {
                @if may_approve {
                    button.primary.danger[entry.phrase.is_some()] form=(approval) { "Approve" }
                    @if !impact.rehearsed {
                        form method="post" action=(action("rehearse")) {
                            (csrf(&visitor.csrf))
                            button title="Runs the write and rolls it back, for exact numbers" { "Rehearse" }
                        }
                    }
                }
                form.decline method="post" action=(action("decline")) {
                    (csrf(&visitor.csrf))
                    input name="reason" maxlength="2000" aria-label="Why you decline" placeholder="Tell the agent why" autocomplete="off";
                    button { "Decline" }
                }
            }
        }
    }
}
