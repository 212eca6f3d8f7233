//! Turns a failed model call into one clear line. genai's own messages can hold the whole request, so none is shown.

use std::time::Duration;

use genai::{Error, webc};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::Model;
use crate::failure::{Exit, Failure};
use crate::render::screen::shorten;
use crate::secrets::Secrets;

/// A longer wait is reported, not sat through.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub enum Fault {
    /// An error from the provider. One that came inside a stream has no status.
    Refused {
        status: Option<u16>,
        body: Value,
        pause: Option<Duration>,
    },
    Unreachable(String),
    Stalled,
    Cut,
    Malformed,
    TooLong,
    Filtered,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let status = error.status().map(|status| status.as_u16());
        let header = |name| error.headers()?.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
        let seconds = header("retry-after-ms").map(|milliseconds| milliseconds / 1000.0).or(header("retry-after"));
        match error {
            Error::HttpError { body, .. }
            | Error::WebAdapterCall { webc_error: webc::Error::ResponseFailedStatus { body, .. }, .. } => {
                Self::refused(status, serde_json::from_str(&body).unwrap_or_default(), seconds)
            }
            Error::ChatResponse { body, .. } => Self::refused(None, body, None),
            Error::WebStream { error, .. } => match error.downcast::<Error>() {
                Ok(inner) => Self::from(*inner),
                Err(transport) => Self::transport(&*transport),
            },
            Error::WebAdapterCall { webc_error: webc::Error::Reqwest(error), .. }
            | Error::WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => Self::transport(&error),
            Error::ClientBuildFail { cause } => Self::Unreachable(cause),
            Error::Internal(_) => Self::Unreachable("the base URL is not valid".to_owned()),
            _ => Self::Malformed,
        }
    }
}

impl Fault {
    pub fn refused(status: Option<u16>, body: Value, header_seconds: Option<f64>) -> Self {
        let body = body.get(0).unwrap_or(&body);
        let body = body.get("error").unwrap_or(body).clone();
        // Gemini asks for its pause in the body.
        let mut details = body.get("details").and_then(Value::as_array).into_iter().flatten();
        let in_body = details.find_map(|detail| detail.get("retryDelay")?.as_str()?.strip_suffix('s')?.parse().ok());
        let pause = header_seconds.or(in_body).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Self::Refused { status, body, pause }
    }

    pub fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes: Vec<_> =
            std::iter::successors(Some(error), |cause| cause.source()).map(|c| c.to_string()).collect();
        match causes.iter().any(|cause| cause.contains("body")) {
            true => Self::Cut,
            false => Self::Unreachable(causes.last().cloned().unwrap_or_default()),
        }
    }

    /// How long to wait before another try, if one may help.
    pub fn retry_after(&self, retries: u32) -> Option<Duration> {
        let Self::Refused { status, body, pause } = self else { return None };
        let says = |word: &str| ["type", "code"].iter().any(|key| body.get(key).is_some_and(|kind| kind == word));
        let passing = matches!(status, Some(408 | 429 | 500 | 502 | 503 | 504 | 529)) || says("overloaded_error");
        let pause = pause.unwrap_or(Duration::from_secs(1 << retries));
        (passing && !says("insufficient_quota") && pause <= LONGEST_PAUSE).then_some(pause)
    }

    pub fn explain(self, model: &Model) -> Failure {
        let who = if model.base_url.is_some() { "the model server" } else { model.provider.facts().title };
        let secrets = Secrets::default();
        model.key.iter().for_each(|key| secrets.learn(key.expose_secret()));
        let failed = |message: String| Failure::new(Exit::Failed, shorten(&secrets.mask(&message), 300));
        match self {
            Self::Refused { status, body, pause } => {
                let said = body.get("message").unwrap_or(&body).as_str().unwrap_or_default();
                let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
                let detail = if said.is_empty() { String::new() } else { format!(": {said}") };
                // Gemini answers a bad key with 400.
                if matches!(status, Some(401 | 403)) && model.key.is_none() {
                    return Failure::usage(format_args!("{who} wants an API key, and none was given for it"))
                        .hint("pass one with `--key`, or with `.key set` in the shell");
                }
                if status == Some(401) || (status == Some(400) && said.contains("API key")) {
                    return Failure::usage(format_args!("{who} rejected the API key"))
                        .hint("set another with `.key set` in the shell, or with `--key`");
                }
                match (status, pause) {
                    (Some(404), _) => Failure::usage(format_args!("{who} does not know the model `{}`", model.name))
                        .hint("list the models with `sandal-db --models`, and choose one with `.model` or `--model`"),
                    (Some(300..400), _) => Failure::usage(format_args!("{who} redirects to another server"))
                        .hint("if you trust that server, name it with `--base-url`"),
                    (Some(429), Some(pause)) => {
                        failed(format!("{who} is at its rate limit, and asks for a wait of {pause:.0?}{detail}"))
                    }
                    (Some(429), None) => failed(format!("{who} is at its rate limit{detail}")),
                    (Some(status), _) => failed(format!("{who} answered with HTTP {status}{detail}")),
                    (None, _) => failed(format!("{who} reported an error{detail}")),
                }
            }
            Self::Unreachable(cause) => failed(format!("cannot reach {who}: {cause}")),
            Self::Stalled => failed(format!("{who} sent nothing for {:.0?}", model.patience))
                .hint("ask again, or allow it longer with `--model-timeout`"),
            Self::Cut => failed(format!("the reply from {who} was cut off")),
            Self::Malformed => failed(format!("{who} sent a reply that cannot be read")),
            Self::TooLong => failed(format!("the reply from {who} ran past its length limit")),
            Self::Filtered => failed(format!("{who} withheld its reply")),
        }
    }
}
