//! The model in use, with what it may see and how its answers are shown.

use secrecy::ExposeSecret;

use super::{Model, Provider};
use crate::args::ModelFlags;
use crate::environment::Environment;
use crate::failure::Result;
use crate::secrets::Secrets;
use crate::store::config::Config;

/// The model, and how it may be used.
pub struct Assistant {
    pub model: Model,
    /// The provider that the flags were given for.
    pub first_provider: Provider,
    pub secrets: Secrets,
    pub markdown: bool,
    pub shares_rows: bool,
}

impl Assistant {
    pub fn new(flags: &ModelFlags, environment: &Environment, config: &Config) -> Result<Self> {
        let (model, secrets) = (Model::choose(flags, environment, config)?, Secrets::default());
        model.key.iter().for_each(|key| secrets.learn(key.expose_secret()));
        for provider in Provider::ALL {
            environment.key(provider).iter().for_each(|key| secrets.learn(key));
            config.key(provider).into_iter().for_each(|key| secrets.learn(key));
        }
        config.connections().iter().chain(&config.db_url).for_each(|url| secrets.learn_from(url));
        let markdown = !flags.no_markdown && (flags.markdown || config.render_markdown.unwrap_or(true));
        Ok(Self { first_provider: model.provider, model, secrets, markdown, shares_rows: !flags.no_rows })
    }

    pub fn use_model(&mut self, model: Model) {
        model.key.iter().for_each(|key| self.secrets.learn(key.expose_secret()));
        self.model = model;
    }
}
