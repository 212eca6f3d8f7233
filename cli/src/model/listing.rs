//! The models that a provider lists.

use serde::Deserialize;

use super::client::http_client;
use super::fault::Fault;
use super::{Model, Provider};
use crate::failure::Result;

/// A server that names a next page for ever must not hold the command.
const MOST_PAGES: usize = 100;

/// One page, in any provider's format.
#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    data: Vec<Entry>,
    #[serde(default)]
    has_more: bool,
    #[serde(default)]
    models: Vec<GoogleEntry>,
    #[serde(rename = "nextPageToken")]
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
}

#[derive(Deserialize)]
struct GoogleEntry {
    name: String,
}

impl Model {
    /// The models that the provider lists for this key.
    pub async fn catalog(&self) -> Result<Vec<String>> {
        let (mut names, mut cursor) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let page = tokio::time::timeout(self.patience, self.page(cursor.as_deref())).await;
            let page = page.unwrap_or(Err(Fault::Stalled)).map_err(|fault| fault.explain(self))?;
            if self.provider == Provider::Google {
                names.extend(page.models.iter().map(|model| model.name.trim_start_matches("models/").to_owned()));
                cursor = page.next_page_token.filter(|token| !token.is_empty());
            } else {
                cursor = if page.has_more { page.data.last().map(|model| model.id.clone()) } else { None };
                names.extend(page.data.into_iter().map(|model| model.id));
            }
            if cursor.is_none() {
                return Ok(names);
            }
        }
        Err(Fault::TooLong.explain(self))
    }

    async fn page(&self, cursor: Option<&str>) -> std::result::Result<Page, Fault> {
        let mut url = self.endpoint()?;
        url.set_path(&format!("{}models", url.path()));
        let cursor_name = match self.provider {
            Provider::Google => "pageToken",
            Provider::OpenAi => "after",
            Provider::Anthropic => "after_id",
        };
        if let Some(cursor) = cursor {
            url.query_pairs_mut().append_pair(cursor_name, cursor);
        }
        let (request, key) = (http_client()?.get(url), self.key_to_send());
        let request = match self.provider {
            Provider::Google => request.header("x-goog-api-key", key),
            Provider::OpenAi => request.bearer_auth(key),
            Provider::Anthropic => request.header("x-api-key", key).header("anthropic-version", "2023-06-01"),
        };
        let response = request.send().await.map_err(|error| Fault::transport(&error))?;
        let status = response.status();
        if !status.is_success() {
            return Err(Fault::refused(
                Some(status.as_u16()),
                response.json().await.unwrap_or(serde_json::Value::Null),
                None,
            ));
        }
        response.json().await.map_err(|_| Fault::Malformed)
    }
}
