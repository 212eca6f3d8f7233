//! Which provider, model, key and server to use: flags, then the environment, then the config file.

use std::time::Duration;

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
    pub base_url: Option<String>,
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
        let key = flags.key.clone().or_else(|| environment.key(provider)).or(config.key(provider).map(str::to_owned));
        let base_url = flags.base_url.clone().or_else(|| environment::variable(facts.base_url_variable));
        if base_url.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err(Failure::usage("the model's base URL does not start with `http://` or `https://`")
                .hint("write it like `http://localhost:11434/v1`"));
        }
        let patience = flags.model_timeout.map_or(PATIENCE, Duration::from_secs);
        Ok(Self { provider, name: name.to_owned(), key: key.map(|key| key.trim().into()), base_url, patience })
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
