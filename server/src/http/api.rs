//! The approver's JSON API.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use sandal_adapters::{Error, ErrorCode, LedgerEntry};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::desk::{Desk, Refusal, Search, status_of};
use crate::identity::Caller;
use crate::team::Team;

const LISTED: u64 = 100;

struct Failure(Refusal);

impl<E: Into<Refusal>> From<E> for Failure {
    fn from(refusal: E) -> Self {
        Self(refusal.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0.status, Json(json!({"error": self.0.error}))).into_response()
    }
}

type Reply<T> = Result<Json<T>, Failure>;

pub fn routes() -> Router<Arc<Team>> {
    Router::new()
        .route("/writes", get(list))
        .route("/writes/{id}", get(one))
        .route("/writes/{id}/approve", post(approve))
        .route("/writes/{id}/decline", post(decline))
        .route("/writes/{id}/rehearse", post(rehearse))
        .route("/writes/{id}/undo", post(undo))
}

/// An empty body stands for `{}`.
fn parse<T: DeserializeOwned + Default>(body: &[u8]) -> Result<T, Error> {
    if body.trim_ascii().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_slice(body)
        .map_err(|error| Error::new(ErrorCode::InvalidArgument, format!("the body is not the JSON expected: {error}")))
}

async fn list(
    State(team): State<Arc<Team>>,
    Extension(caller): Extension<Caller>,
    RawQuery(query): RawQuery,
) -> Reply<Vec<LedgerEntry>> {
    let desk = Desk::open(team, caller)?;
    Ok(Json(desk.list(&Search::parse(query.as_deref())?.filter(LISTED)?).await?))
}

async fn one(
    State(team): State<Arc<Team>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Reply<LedgerEntry> {
    Ok(Json(Desk::open(team, caller)?.shown(&id).await?))
}

async fn approve(
    State(team): State<Arc<Team>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Response, Failure> {
    let answer = Desk::open(team, caller)?.approve(&id, parse(&body)?).await?;
    // A preview's own JSON is its stored form, which holds what pins it.
    let preview = answer.preview.as_ref().map(|preview| preview.shown());
    let body = json!({
        "id": answer.id, "status": answer.status, "affected": answer.affected, "cascades": answer.cascades,
        "left_out": answer.left_out, "changes": answer.changes, "undoable": answer.undoable, "error": answer.error,
        "preview": preview,
    });
    Ok((answer.error.as_ref().map_or(StatusCode::OK, status_of), Json(body)).into_response())
}

async fn decline(
    State(team): State<Arc<Team>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<LedgerEntry> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Why {
        reason: Option<String>,
    }
    Ok(Json(Desk::open(team, caller)?.decline(&id, parse::<Why>(&body)?.reason.as_deref()).await?))
}

async fn rehearse(
    State(team): State<Arc<Team>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Reply<LedgerEntry> {
    Ok(Json(Desk::open(team, caller)?.rehearse(&id).await?))
}

async fn undo(
    State(team): State<Arc<Team>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Reply<LedgerEntry> {
    Ok(Json(Desk::open(team, caller)?.undo(&id).await?))
}
