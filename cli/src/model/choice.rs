//! Which provider, model, key and server to use: flags, then the environment, then the config file.

use std::time::Duration;

use reqwest::Url;
use secrecy::SecretString;

use super::Provider;
use crate::args::ModelFlags;
use crate::environment::{self, Environment};
use crate::failure::{Failure, Result};
use crate::store::config::Config;

/// Long enough for a reasoning model to think before its first word.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Model {
    pub provider: Provider,
    pub name: String,
    pub key: Option<SecretString>,
    /// A server that stands in for the provider's own.
    pub base_url: Option<Url>,
    /// How long the server may stay silent.
    pub patience: Duration,
}

impl Model {
    /// The model to start with.
    pub fn choose(flags: &ModelFlags, environment: &Environment, config: &Config) -> Result<Self> {
        Self::of(first_provider(flags, environment, config)?, flags, environment, config)
    }

    /// The model that the settings give for one provider.
    pub fn of(provider: Provider, flags: &ModelFlags, environment: &Environment, config: &Config) -> Result<Self> {
        let facts = provider.facts();
        let name = flags.model.as_deref().or(config.model_for(provider)).unwrap_or(facts.default_model);
        let base_url = flags.base_url.clone().or_else(|| environment::variable(facts.base_url_variable));
        let base_url = base_url.as_deref().map(parse_url).transpose()?;
        let patience = flags.model_timeout.map_or(PATIENCE, Duration::from_secs);
        let mut model = Self { provider, name: name.to_owned(), key: None, base_url, patience };
        let key = flags.key.clone().or_else(|| model.key_given_for_its_server(environment, config));
        model.key = key.map(|key| key.trim().into());
        Ok(model)
    }

    /// The origin of the server that it calls, unless that is the provider's own.
    pub fn other_server(&self) -> Option<String> {
        let server = self.base_url.as_ref()?.origin().ascii_serialization();
        (Some(&server) != origin_of(self.provider.facts().base_url).as_ref()).then_some(server)
    }

    /// A key is for its provider's own server, unless a base URL was set beside it.
    fn key_given_for_its_server(&self, environment: &Environment, config: &Config) -> Option<String> {
        let Some(server) = self.other_server() else {
            return environment.key(self.provider).or_else(|| config.key(self.provider).map(str::to_owned));
        };
        let facts = self.provider.facts();
        let named_in_environment = environment::variable(facts.base_url_variable).and_then(|url| origin_of(&url));
        let mut key = None;
        if named_in_environment.as_ref() == Some(&server) {
            key = facts.key_variables.iter().find_map(|name| environment::variable(name));
        }
        key.or_else(|| config.server_key(&server).map(str::to_owned))
    }

    /// Whether it can be called. A server of one's own often needs no key.
    pub fn is_ready(&self) -> bool {
        self.key.is_some() || self.base_url.is_some()
    }

    /// The fault for a question when there is no key.
    pub fn missing_key(&self) -> Failure {
        let facts = self.provider.facts();
        let variable = facts.key_variables.first().copied().unwrap_or_default();
        Failure::usage(format_args!("a question needs a model, and there is no API key for {}", facts.title))
            .hint(format_args!("set `{variable}`, pass `--key` or `--base-url`, or type a query"))
    }
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
        Failure::usage("the model's base URL is not a URL that starts with `http://` or `https://`")
            .hint("write it like `http://localhost:11434/v1`")
    })
}

fn origin_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.origin().ascii_serialization())
}

fn first_provider(flags: &ModelFlags, environment: &Environment, config: &Config) -> Result<Provider> {
    let by_flags = flags
        .provider
        .or(flags.base_url.as_ref().map(|_| Provider::OpenAi))
        .or(flags.key.as_deref().and_then(Provider::of_key))
        .or(flags.model.as_deref().and_then(Provider::of_model));
    if let Some(provider) = by_flags {
        return Ok(provider);
    }
    let first = |is_set: &dyn Fn(Provider) -> bool| Provider::ALL.into_iter().find(|provider| is_set(*provider));
    let by_settings = || {
        first(&|provider| environment.key(provider).is_some())
            .or_else(|| first(&|provider| config.key(provider).is_some()))
            .or_else(|| first(&|provider| environment::variable(provider.facts().base_url_variable).is_some()))
    };
    Ok(config.provider()?.or_else(by_settings).unwrap_or_default())
}
