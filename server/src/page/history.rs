//! Every write, with its state and approver.

use axum::extract::RawQuery;
use axum::response::Response;
use maud::{Markup, html};
use sandal_adapters::{LedgerEntry, WriteState};

use super::layout::{Tab, time, visible};
use super::{Visitor, card};
use crate::desk::{Refusal, Search};

const PAGE: u64 = 50;

pub(super) async fn page(visitor: Visitor, RawQuery(query): RawQuery) -> Response {
    visitor.page(Some(Tab::History), "History", content(&visitor, query.as_deref()).await).await
}

async fn content(visitor: &Visitor, query: Option<&str>) -> Result<Markup, Refusal> {
    let search = Search::parse(query)?;
    let mut entries = visitor.desk.list(&search.filter(PAGE + 1)?).await?;
    let has_older = entries.len() as u64 > PAGE && entries.pop().is_some();
    let link = |offset| {
        serde_urlencoded::to_string(Search { offset, ..search.clone() }).map(|query| format!("/history?{query}")).ok()
    };
    Ok(html! {
        h1 { "History" }
        form.search role="search" action="/history" {
            label { "Table" input name="table" value=(search.table); }
            label { "Asked by" input name="requester" value=(search.requester); }
            label { "Day (UTC)" input name="day" type="date" value=(search.day); }
            label { "State" select name="state" {
                option value="" { "any" }
                @for state in WriteState::ALL.map(WriteState::as_str) { option selected[state == search.state] { (state) } }
            } }
            button { "Search" }
        }
        @if entries.is_empty() {
            div.empty { p.lead { "No writes" } p { "Nothing in the ledger matches." } }
        } @else {
            ol.history { @for entry in &entries { (line(visitor, entry)) } }
        }
        nav.paging aria-label="Pages of history" {
            @if search.offset > 0 { a href=[link(search.offset.saturating_sub(PAGE))] { "← Newer" } }
            @if has_older { a.older href=[link(search.offset.saturating_add(PAGE))] { "Older →" } }
        }
    })
}

fn line(visitor: &Visitor, entry: &LedgerEntry) -> Markup {
    html! {
        li {
            div.what {
                a href={"/writes/" (entry.id)} { (card::title(entry)) }
                p.muted {
                    (time(&entry.created)) " · " (visible(entry.requester.as_deref().unwrap_or("Unnamed")))
                    @if let Some(tenant) = &entry.tenant { " · tenant " (visible(tenant)) }
                    " · " (visible(visitor.desk.connection(entry)))
                    @match (&entry.approver, entry.state) {
                        (Some(name), WriteState::Declined) => { " · declined by " (visible(name)) }
                        (Some(name), _) => { " · approved by " (visible(name)) }
                        (None, WriteState::Applied | WriteState::Undone) => " · needed no approval",
                        (None, _) => {}
                    }
                }
            }
            (card::state(entry))
            div.undo { @if entry.undoable { (card::undo_form(visitor, entry)) } }
        }
    }
}
