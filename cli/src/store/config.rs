//! `~/.sandal/config.json`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::{Failure, Result};
use crate::model::Provider;

const MOST_CONNECTIONS: usize = 20;

/// Every key is optional, and keys from other releases are kept as they are.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    #[serde(skip_serializing_if = "Option::is_none")]
    saved_connections: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub db_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub render_markdown: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gemini_api_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    openai_api_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_api_key: Option<String>,
    /// The keys of servers other than the providers' own, by origin.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub server_keys: BTreeMap<String, String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Config {
    pub fn path() -> Result<PathBuf> {
        Ok(super::folder()?.join("config.json"))
    }

    pub fn load() -> Result<Self> {
        Ok(super::load(&Self::path()?)?.unwrap_or_default())
    }

    /// Applies a change to the file as it is now. Nothing is written if the change fails.
    pub fn update(change: impl FnOnce(&mut Self) -> Result<()>) -> Result<Self> {
        super::update(&Self::path()?, |stored: Option<Self>| {
            let mut config = stored.unwrap_or_default();
            change(&mut config)?;
            Ok(config)
        })
    }

    pub fn provider(&self) -> Result<Option<Provider>> {
        let name = self.default_provider.as_deref().filter(|name| !name.trim().is_empty());
        name.map(str::parse).transpose().map_err(|message| {
            Failure::usage(format_args!("`defaultProvider` in config.json: {message}"))
                .hint("choose one with `sandal-db config --set-provider NAME`")
        })
    }

    /// Chooses the default provider, and drops a default model that was chosen for another.
    pub fn set_provider(&mut self, provider: Provider) {
        if self.model_for(provider).is_none() {
            self.default_model = None;
        }
        self.default_provider = Some(provider.name().to_owned());
    }

    /// The default model, unless it belongs to another provider.
    pub fn model_for(&self, provider: Provider) -> Option<&str> {
        let model = self.default_model.as_deref().map(str::trim).filter(|model| !model.is_empty())?;
        let owner = Provider::of_model(model).or(self.provider().ok().flatten());
        owner.is_none_or(|owner| owner == provider).then_some(model)
    }

    pub fn key(&self, provider: Provider) -> Option<&str> {
        let stored = match provider {
            Provider::Google => &self.gemini_api_key,
            Provider::OpenAi => &self.openai_api_key,
            Provider::Anthropic => &self.anthropic_api_key,
        };
        stored.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }

    pub fn server_key(&self, origin: &str) -> Option<&str> {
        self.server_keys.get(origin).map(String::as_str)
    }

    /// Stores the provider's key, or removes it.
    pub fn set_key(&mut self, provider: Provider, key: Option<&str>) {
        let slot = match provider {
            Provider::Google => &mut self.gemini_api_key,
            Provider::OpenAi => &mut self.openai_api_key,
            Provider::Anthropic => &mut self.anthropic_api_key,
        };
        *slot = key.map(|key| key.trim().to_owned());
    }

    /// Saved connections, newest first.
    pub fn connections(&self) -> &[String] {
        self.saved_connections.as_deref().unwrap_or_default()
    }

    /// Puts the URL first, in place of the entries that `same` picks out.
    pub fn remember(&mut self, url: &str, same: impl Fn(&str) -> bool) {
        let saved = self.saved_connections.get_or_insert_default();
        saved.retain(|saved| !same(saved));
        saved.insert(0, url.to_owned());
        saved.truncate(MOST_CONNECTIONS);
    }

    /// Removes a saved connection, and the default if that is the same URL, so that its password is gone.
    pub fn forget(&mut self, url: &str) {
        self.saved_connections.get_or_insert_default().retain(|saved| saved != url);
        self.db_url.take_if(|default| default == url);
    }
}
