//! The shell's commands for the model, its provider and its key.

use secrecy::ExposeSecret;

use super::Shell;
use crate::commands::{config, models};
use crate::failure::{Failure, Result};
use crate::model::{Model, Provider};
use crate::person;
use crate::render::screen::{self, one_line};
use crate::secrets::key_tail;
use crate::store::config::Config;

impl Shell<'_> {
    pub(super) fn model_line(&self) -> String {
        let Model { name, provider, base_url, .. } = &self.assistant.model;
        let place = base_url
            .as_ref()
            .map(|url| format!(" at {}", self.assistant.secrets.mask(url.as_str())))
            .unwrap_or_default();
        one_line(&format!("{name} ({}{place})", provider.name())).into_owned()
    }

    pub(super) fn model(&mut self, name: &str) -> Result<()> {
        let name = match name {
            "" => models::pick(&self.assistant.model)?,
            name => Some(name.to_owned()),
        };
        if let Some(name) = name {
            // A compatible server may serve anyone's models under their own names.
            let owner = Provider::of_model(&name).filter(|_| self.flags.base_url.is_none());
            self.switch(owner.unwrap_or(self.assistant.model.provider))?;
            self.assistant.model.name = name;
        }
        self.announce_model()
    }

    pub(super) fn provider(&mut self, name: &str) -> Result<()> {
        let provider = match name {
            "" => models::pick_provider(self.assistant.model.provider)?,
            name => Some(name.parse().map_err(Failure::usage)?),
        };
        self.switch(provider.unwrap_or(self.assistant.model.provider))?;
        self.announce_model()
    }

    fn announce_model(&self) -> Result<()> {
        let advice = if self.assistant.model.is_ready() { "" } else { " It has no key yet: `.key set` adds one." };
        screen::say(format_args!("The model is {}.{advice}", self.model_line()))
    }

    fn switch(&mut self, provider: Provider) -> Result<()> {
        if provider != self.assistant.model.provider {
            let model = self.settled(provider)?;
            self.assistant.use_model(model);
        }
        Ok(())
    }

    /// What the settings now give for a provider. The flags hold only for the one that they were given for.
    fn settled(&self, provider: Provider) -> Result<Model> {
        let flags = if provider == self.assistant.first_provider { self.flags.clone() } else { self.flags.shared() };
        Model::of(provider, &flags, &self.environment, &Config::load()?)
    }

    pub(super) fn key(&mut self, action: &str) -> Result<()> {
        let provider = self.assistant.model.provider;
        let (verb, key) = action.split_once(char::is_whitespace).unwrap_or((action, ""));
        match (verb.to_lowercase().as_str(), key.trim()) {
            ("", _) => {}
            ("set", "") => self.set_key(person::secret(&format!("{} API key:", provider.facts().title)).as_deref())?,
            ("set", key) => self.set_key(Some(key))?,
            ("remove", "") => {
                let mut note = String::new();
                Config::update(|stored| {
                    note = match self.assistant.model.other_server() {
                        Some(server) if stored.server_keys.remove(&server).is_some() => {
                            format!("Removed the stored key of {server}.")
                        }
                        Some(server) => format!("No key was stored for {server}."),
                        None => config::remove_key(stored, provider),
                    };
                    Ok(())
                })?;
                self.assistant.model.key = self.settled(provider)?.key;
                screen::say(note)?;
            }
            _ => return Err(Failure::usage("`.key` takes `set`, `set KEY`, `remove` or nothing")),
        }
        let Model { provider, key, .. } = &self.assistant.model;
        match key {
            Some(key) => {
                screen::say(format_args!("The {} key is {}.", provider.facts().title, key_tail(key.expose_secret())))
            }
            None => screen::say(format_args!("There is no {} key.", provider.facts().title)),
        }
    }

    /// Asks for a key when there is none.
    pub(super) fn offer_key(&mut self) -> Result<()> {
        self.set_key(person::secret("API key for Gemini, OpenAI or Anthropic (Enter to skip):").as_deref())
    }

    /// Asks before it opens that prompt, since what was typed may have been meant as a query.
    pub(super) fn offer_key_for_a_question(&mut self) -> Result<()> {
        if person::confirm("That reads as a question, which needs a model. Enter an API key now?", false) {
            self.offer_key()?;
        }
        Ok(())
    }

    /// Uses the key from now on, with the provider that it belongs to, and offers to save it.
    fn set_key(&mut self, key: Option<&str>) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        self.assistant.secrets.learn(key);
        let current = self.assistant.model.provider;
        let provider = match self.assistant.model.other_server() {
            Some(_) => current,
            None => Provider::of_key(key).unwrap_or(current),
        };
        self.switch(provider)?;
        self.assistant.model.key = Some(key.into());
        if provider != current {
            self.announce_model()?;
        }
        if person::confirm("Save the key in ~/.sandal/config.json?", false) {
            Config::update(|config| {
                match self.assistant.model.other_server() {
                    Some(server) => _ = config.server_keys.insert(server, key.to_owned()),
                    None => config.set_key(provider, Some(key)),
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
