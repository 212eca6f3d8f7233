//! The approval page. It is rendered here, loads nothing from elsewhere, and works without its script.

mod card;
mod diff;
mod history;
mod layout;
mod sign_in;

use std::sync::Arc;

use axum::extract::{Form, FromRequestParts, Path, RawQuery};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use maud::{Markup, html};
use sandal_adapters::{Error, ErrorCode, LedgerEntry, LedgerFilter, WriteState};
use serde::Deserialize;

use self::layout::Tab;
pub use self::sign_in::{form as sign_in_form, routes as sign_in_routes};
use crate::desk::{Desk, Refusal, Terms, status_of};
use crate::identity::{Caller, Session};
use crate::team::Team;

/// The most waiting writes on the page at once.
const MOST_WAITING: u64 = 100;

/// An approver who looks at the page.
struct Visitor {
    desk: Desk,
    /// Empty for one who came with a bearer token.
    csrf: String,
}

impl FromRequestParts<Arc<Team>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, team: &Arc<Team>) -> Result<Self, Response> {
        let caller = parts.extensions.remove::<Caller>().ok_or_else(|| StatusCode::UNAUTHORIZED.into_response())?;
        let csrf = parts.extensions.remove::<Session>().map_or_else(String::new, |session| session.csrf);
        let desk = Desk::open(Arc::clone(team), caller);
        let turned_away = |refusal: Refusal| {
            (refusal.status, sign_in::form(team, &parts.headers, "/", Some(refusal.error.message()))).into_response()
        };
        Ok(Self { desk: desk.map_err(turned_away)?, csrf })
    }
}

impl Visitor {
    async fn page(&self, tab: Option<Tab>, title: &str, content: Result<Markup, Refusal>) -> Response {
        let (status, content) = match content {
            Ok(content) => (StatusCode::OK, content),
            Err(Refusal { status, error }) => (status, layout::problem(&error)),
        };
        let waiting = self.desk.count_pending().await.ok();
        (status, layout::signed_in(self, tab, title, waiting, content)).into_response()
    }

    /// One write's page, under the reason why the request about it failed, if it did.
    async fn write_page(&self, id: &str, failure: Option<Refusal>, notice: Option<&str>) -> Response {
        let content = self.desk.shown(id).await.map(|entry| {
            html! {
                h1 { "Write " code { (card::short_id(&entry.id)) } }
                @if let Some(failure) = &failure { (layout::problem(&failure.error)) }
                @if let Some(notice) = notice.filter(|_| entry.state == WriteState::Pending) {
                    p.banner.notice role="status" { (notice) }
                }
                (card::render(self, &entry))
            }
        });
        let mut response = self.page(None, "Write", content).await;
        failure.iter().for_each(|failure| *response.status_mut() = failure.status);
        response
    }

    /// Goes on to the write that a form led to, so that reloading does not send the form again.
    async fn after_form(&self, id: &str, done: Result<LedgerEntry, Refusal>, query: &str) -> Response {
        match done {
            Ok(entry) => Redirect::to(&format!("/writes/{}{query}", entry.id)).into_response(),
            Err(refusal) => self.write_page(id, Some(refusal), None).await,
        }
    }

    /// Oldest first, so that a new one never moves a button from under the pointer.
    async fn waiting(&self) -> Result<Vec<LedgerEntry>, Refusal> {
        let offset = self.desk.count_pending().await?.saturating_sub(MOST_WAITING);
        let filter = LedgerFilter {
            state: Some(WriteState::Pending),
            offset,
            limit: Some(MOST_WAITING),
            ..LedgerFilter::default()
        };
        Ok(self.desk.list(&filter).await?.into_iter().rev().collect())
    }
}

pub fn routes() -> Router<Arc<Team>> {
    Router::new()
        .route("/", get(waiting))
        .route("/waiting", get(waiting_ids))
        .route("/history", get(history::page))
        .route("/writes/{id}", get(write))
        .route("/writes/{id}/card", get(one_card))
        .route("/writes/{id}/approve", post(approve))
        .route("/writes/{id}/decline", post(decline))
        .route("/writes/{id}/rehearse", post(rehearse))
        .route("/writes/{id}/undo", post(undo))
        .route("/signout", post(sign_in::sign_out))
}

pub async fn not_found() -> Response {
    dead_end(StatusCode::NOT_FOUND, "No such page")
}

/// A page that says what went wrong, and leads back.
pub fn dead_end(status: StatusCode, title: &str) -> Response {
    let content = html! {
        main.narrow { (layout::brand()) div.card { h1 { (title) } a.button href="/" { "See the waiting writes" } } }
    };
    (status, layout::document(title, content)).into_response()
}

async fn waiting(visitor: Visitor) -> Response {
    let content = async {
        let entries = visitor.waiting().await?.into_iter().map(|entry| visitor.desk.sampled(entry));
        let entries = futures_util::future::join_all(entries).await;
        Ok(html! {
            h1 { "Waiting for approval" }
            p #offline .banner.notice role="status" hidden { "The server does not answer, so this list may be out of date." }
            section #waiting aria-label="Waiting writes" { @for entry in &entries { (card::render(&visitor, entry)) } }
            div #empty .empty hidden[!entries.is_empty()] {
                p.lead { "Nothing is waiting" }
                p { "When an agent asks to change data, the write appears here by itself." }
            }
        })
    };
    visitor.page(Some(Tab::Waiting), "Waiting", content.await).await
}

/// What the page's script polls.
async fn waiting_ids(visitor: Visitor) -> Result<Json<Vec<String>>, StatusCode> {
    Ok(Json(visitor.waiting().await.map_err(|refusal| refusal.status)?.into_iter().map(|entry| entry.id).collect()))
}

async fn one_card(visitor: Visitor, Path(id): Path<String>) -> Response {
    match visitor.desk.shown(&id).await {
        Ok(entry) => layout::served(card::render(&visitor, &entry)),
        Err(refusal) => refusal.status.into_response(),
    }
}

async fn write(visitor: Visitor, Path(id): Path<String>, RawQuery(query): RawQuery) -> Response {
    let notice = match query.as_deref() {
        Some("stale") => Some(
            "The data changed after that preview was made, so nothing was applied. This is the write as it is now.",
        ),
        Some("exceeded") => {
            Some("The write reached more rows than were approved, so it was rolled back. This is what it does.")
        }
        Some("rehearsed") => Some("The write was run and rolled back. These numbers are exact."),
        Some("undo") => Some("Nothing has been undone yet. This is what the undo would do."),
        _ => None,
    };
    visitor.write_page(&id, None, notice).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    phrase: String,
    max_affected: String,
    accept_uncounted: Option<String>,
    reason: String,
}

async fn approve(visitor: Visitor, Path(id): Path<String>, Form(fields): Form<Fields>) -> Response {
    let answer = async {
        let ceiling = Some(fields.max_affected.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
        let terms = Terms {
            max_affected: ceiling
                .map_err(|_| Error::new(ErrorCode::InvalidArgument, "the most rows must be a whole number"))?,
            phrase: Some(fields.phrase),
            accept_uncounted: fields.accept_uncounted.is_some(),
        };
        visitor.desk.approve(&id, terms).await
    };
    let (done, query) = match answer.await.map(|answer| answer.error) {
        Ok(None) => (visitor.desk.find(&id).await, ""),
        Ok(Some(error)) => match error.preview() {
            Some(fresh) if error.code() == ErrorCode::Exceeded => (visitor.desk.find(fresh.id()).await, "?exceeded"),
            Some(fresh) => (visitor.desk.find(fresh.id()).await, "?stale"),
            None => (Err(Refusal { status: status_of(&error), error }), ""),
        },
        Err(refusal) => (Err(refusal), ""),
    };
    visitor.after_form(&id, done, query).await
}

async fn decline(visitor: Visitor, Path(id): Path<String>, Form(fields): Form<Fields>) -> Response {
    visitor.after_form(&id, visitor.desk.decline(&id, Some(&fields.reason)).await, "").await
}

async fn rehearse(visitor: Visitor, Path(id): Path<String>) -> Response {
    visitor.after_form(&id, visitor.desk.rehearse(&id).await, "?rehearsed").await
}

async fn undo(visitor: Visitor, Path(id): Path<String>) -> Response {
    visitor.after_form(&id, visitor.desk.undo(&id).await, "?undo").await
}
