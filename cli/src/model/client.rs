//! Calls a model through `genai`, streaming, and retries when the provider asks for it.

use std::sync::OnceLock;

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use indicatif::ProgressBar;
use secrecy::ExposeSecret;

use super::fault::Fault;
use super::{Model, Provider};
use crate::failure::Result;

const MOST_RETRIES: u32 = 3;

/// No reply that Sandal asks for comes near this; a model that repeats itself forever does.
const LONGEST_REPLY: usize = 256 * 1024;

impl Model {
    /// Sends the request and returns the whole reply, passing each piece to `on_text` as it arrives.
    pub async fn complete(
        &self,
        request: &ChatRequest,
        spinner: &ProgressBar,
        mut on_text: impl FnMut(&str),
    ) -> Result<String> {
        let (label, mut retries) = (spinner.message(), 0);
        loop {
            let mut reply = String::new();
            let Err(fault) = self.stream(request.clone(), &mut reply, &mut on_text).await else { return Ok(reply) };
            let pause = fault.retry_after(retries).filter(|_| retries < MOST_RETRIES && reply.is_empty());
            let Some(pause) = pause else { return Err(fault.explain(self)) };
            spinner.set_message(format!("{} is busy; trying again in {:.0?}", self.provider.facts().title, pause));
            tokio::time::sleep(pause).await;
            spinner.set_message(label.clone());
            retries += 1;
        }
    }

    async fn stream(
        &self,
        request: ChatRequest,
        reply: &mut String,
        on_text: &mut impl FnMut(&str),
    ) -> std::result::Result<(), Fault> {
        let options = ChatOptions::default();
        let mut events =
            client()?.exec_chat_stream(self.target(), request.with_store(false), Some(&options)).await?.stream;
        while let Some(event) = tokio::time::timeout(self.patience, events.next()).await.map_err(|_| Fault::Stalled)? {
            match event? {
                ChatStreamEvent::Chunk(chunk) if reply.len() + chunk.content.len() > LONGEST_REPLY => {
                    return Err(Fault::TooLong);
                }
                ChatStreamEvent::Chunk(chunk) => {
                    on_text(&chunk.content);
                    reply.push_str(&chunk.content);
                }
                ChatStreamEvent::End(end) => {
                    return match end.captured_stop_reason {
                        Some(StopReason::MaxTokens(_)) => Err(Fault::TooLong),
                        Some(StopReason::ContentFilter(_)) => Err(Fault::Filtered),
                        // genai makes up an end for a Gemini stream that stops short.
                        None if self.provider == Provider::Google => break,
                        _ if reply.trim().is_empty() => Err(Fault::Malformed),
                        _ => Ok(()),
                    };
                }
                _ => {}
            }
        }
        Err(if reply.is_empty() { Fault::Malformed } else { Fault::Cut })
    }

    /// The models that the provider lists for this key.
    pub async fn catalog(&self) -> Result<Vec<String>> {
        let list = async {
            let ServiceTarget { endpoint, auth, model } = self.target();
            let client = client()?;
            let names = client.all_model_names(model.adapter_kind, (endpoint, auth));
            Ok(tokio::time::timeout(self.patience, names).await.map_err(|_| Fault::Stalled)??)
        };
        list.await.map_err(|fault: Fault| fault.explain(self))
    }

    /// Names the adapter, the address and the key outright, so that genai guesses none of them.
    fn target(&self) -> ServiceTarget {
        let own = self.base_url.as_deref().map(|url| url.trim_end_matches('/'));
        let adapter = match self.provider {
            Provider::Google => AdapterKind::Gemini,
            Provider::Anthropic => AdapterKind::Anthropic,
            // Compatible servers speak Chat Completions; OpenAI's newest models need Responses.
            Provider::OpenAi if own.is_none_or(|url| url.ends_with("/responses")) => AdapterKind::OpenAIResp,
            Provider::OpenAi => AdapterKind::OpenAI,
        };
        let official = self.provider.facts().base_url;
        let base = own.map_or_else(
            || official.to_owned(),
            |url| {
                let url = url.trim_end_matches("/responses").trim_end_matches("/chat/completions");
                let version = official.rsplit('/').nth(1).unwrap_or_default();
                let is_bare_host = url.matches('/').count() == 2;
                if is_bare_host { format!("{url}/{version}/") } else { format!("{url}/") }
            },
        );
        let key = self.key.as_ref().map_or("none", ExposeSecret::expose_secret);
        ServiceTarget {
            endpoint: Endpoint::from_owned(base),
            auth: AuthData::from_single(key),
            model: ModelIden::new(adapter, self.name.clone()),
        }
    }
}

/// Built on the first question: it loads the system's certificates.
fn client() -> genai::Result<Client> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    match CLIENT.get() {
        Some(client) => Ok(client.clone()),
        None => Client::new().map(|client| CLIENT.get_or_init(|| client).clone()),
    }
}
