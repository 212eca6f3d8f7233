//! Calls a model through `genai`, streaming, and retries when the provider asks for it.

use std::sync::OnceLock;

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, ReasoningEffort, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use indicatif::ProgressBar;
use reqwest::Url;
use reqwest::redirect::Policy;
use secrecy::ExposeSecret;
use serde_json::json;

use super::fault::Fault;
use super::{Model, Provider};
use crate::failure::Result;

const MOST_RETRIES: u32 = 3;
const MOST_REDIRECTS: usize = 5;

/// How compatible servers say that a reply is whole, besides the providers' own words.
const OTHER_GOOD_ENDINGS: [&str; 3] = ["eos", "eos_token", "stop"];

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
        let mut options = ChatOptions::default();
        if self.provider != Provider::Google {
            options = options.with_extra_body(json!({"model": self.name}));
        }
        let client = Client::builder().with_reqwest(http_client()?).build()?;
        let mut events =
            client.exec_chat_stream(self.target()?, request.with_store(false), Some(&options)).await?.stream;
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
                        reason if !reason.as_ref().is_some_and(is_a_good_ending) => break,
                        _ if reply.trim().is_empty() => Err(Fault::Malformed),
                        _ => Ok(()),
                    };
                }
                _ => {}
            }
        }
        Err(if reply.is_empty() { Fault::Malformed } else { Fault::Cut })
    }

    /// Names the adapter, the address and the key outright, so that genai guesses none of them.
    fn target(&self) -> std::result::Result<ServiceTarget, Fault> {
        let asks_for_responses = |url: &Url| url.path().trim_end_matches('/').ends_with("/responses");
        let adapter = match self.provider {
            Provider::Google => AdapterKind::Gemini,
            Provider::Anthropic => AdapterKind::Anthropic,
            // Compatible servers speak Chat Completions; OpenAI's newest models need Responses.
            Provider::OpenAi if self.base_url.as_ref().is_none_or(asks_for_responses) => AdapterKind::OpenAIResp,
            Provider::OpenAi => AdapterKind::OpenAI,
        };
        Ok(ServiceTarget {
            endpoint: Endpoint::from_owned(self.endpoint()?.to_string()),
            auth: AuthData::from_single(self.key_to_send()),
            model: ModelIden::new(adapter, self.name_for_genai()),
        })
    }

    /// genai takes the end of `mistral-medium` for a reasoning effort, and cuts it off. A `#` hides the end from it.
    /// The true name is then put into the body, or for Gemini stands in the URL before the `#`.
    fn name_for_genai(&self) -> String {
        match (ReasoningEffort::from_model_name(&self.name).0, self.provider) {
            (None, _) => self.name.clone(),
            (Some(_), Provider::Google) => format!("{}:streamGenerateContent?alt=sse#", self.name),
            (Some(_), _) => format!("{}#", self.name),
        }
    }

    pub(super) fn key_to_send(&self) -> &str {
        self.key.as_ref().map_or("none", ExposeSecret::expose_secret)
    }

    /// The folder that the API's paths start in. As with each provider's own library, an OpenAI base URL holds the
    /// API's version, and the others get theirs added.
    pub(super) fn endpoint(&self) -> std::result::Result<Url, Fault> {
        let official =
            Url::parse(self.provider.facts().base_url).map_err(|error| Fault::Unreachable(error.to_string()))?;
        let Some(mut url) = self.base_url.clone() else { return Ok(official) };
        let path = url.path().trim_end_matches('/');
        let calls = ["/responses", "/chat/completions", "/messages"];
        let path = calls.iter().find_map(|call| path.strip_suffix(call)).unwrap_or(path);
        let is_a_version = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
        let has_version = match self.provider {
            Provider::OpenAi => !path.is_empty(),
            _ => path.rsplit('/').next().is_some_and(is_a_version),
        };
        let path = format!("{path}{}", if has_version { "/" } else { official.path() });
        url.set_path(&path);
        Ok(url)
    }
}

/// Any other reason, or none, means that the reply broke off.
fn is_a_good_ending(reason: &StopReason) -> bool {
    match reason {
        StopReason::Completed(_) | StopReason::StopSequence(_) => true,
        StopReason::Other(reason) => OTHER_GOOD_ENDINGS.iter().any(|good| reason.eq_ignore_ascii_case(good)),
        _ => false,
    }
}

/// Built on first use, since it loads the system's certificates. It follows no redirect to another server, which
/// would get the key and the prompt.
pub(super) fn http_client() -> std::result::Result<reqwest::Client, Fault> {
    static CLIENT: OnceLock<reqwest::Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client.clone());
    }
    let same_server = Policy::custom(|attempt| {
        let earlier = attempt.previous();
        let stays = earlier.first().is_some_and(|first| first.origin() == attempt.url().origin());
        if stays && earlier.len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let client = reqwest::Client::builder().redirect(same_server).build().map_err(|error| Fault::transport(&error))?;
    Ok(CLIENT.get_or_init(|| client).clone())
}
