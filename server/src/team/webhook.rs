//! Announces a waiting write, in the form that Slack's incoming webhooks take.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Url};
use sandal_adapters::{Preview, Result};
use tokio::sync::Semaphore;

use crate::config::invalid;

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSES_BEFORE_EACH_TRY: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];
const MOST_UNSENT: u32 = 256;

pub struct Webhook {
    /// It is a secret, so no log line has it.
    url: Url,
    client: Client,
    unsent: Arc<Semaphore>,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| invalid("the variable that `webhook` names does not hold an HTTP URL"))?;
        Ok(Self {
            url,
            client: crate::identity::client(PATIENCE)?,
            unsent: Arc::new(Semaphore::new(MOST_UNSENT as usize)),
        })
    }

    /// The message has names, counts and the link. The statement and the agent's reason may hold values, so it has neither.
    pub fn announce(&self, preview: &Preview, connection: &str, link: &str) {
        let Ok(permit) = Arc::clone(&self.unsent).try_acquire_owned() else {
            return tracing::warn!(id = preview.id(), "the webhook is too far behind to announce a write");
        };
        let changes = preview.changes.iter().take(5).map(|change| {
            let rows = if change.rows == 1 { "row" } else { "rows" };
            format!("{} {} {rows} of {}", change.action.as_str(), change.rows, change.table)
        });
        let changes = changes.collect::<Vec<_>>().join(", ");
        let what = if changes.is_empty() { format!("run a {} statement", preview.verdict().tier) } else { changes };
        let sentence = format!("{} asks to {what} on {connection}.", preview.requester().unwrap_or("Someone"));
        let text = sentence.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let message = serde_json::json!({"text": format!("{text} <{link}|Review it>"), "unfurl_links": false});
        let (client, url) = (self.client.clone(), self.url.clone());
        tokio::spawn(async move {
            let _permit = permit;
            for pause in PAUSES_BEFORE_EACH_TRY {
                tokio::time::sleep(pause).await;
                match client.post(url.clone()).json(&message).send().await {
                    Ok(response) if response.status().is_success() => return,
                    Ok(response) => {
                        tracing::warn!(status = response.status().as_u16(), "the webhook refused a message")
                    }
                    Err(error) => tracing::warn!(error = %error.without_url(), "the webhook cannot be reached"),
                }
            }
        });
    }

    /// Gives the messages that are on their way a moment to arrive.
    pub async fn finish(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(2), self.unsent.acquire_many(MOST_UNSENT)).await;
    }
}
