//! `sandal-db config`.

use std::path::Path;

use sandal_adapters::{dialect_of, mask_url};

use super::models;
use crate::args::{ConfigArgs, ModelFlags};
use crate::environment::Environment;
use crate::failure::{Exit, Failure, Result};
use crate::model::{Model, Provider};
use crate::render::screen::{self, one_line};
use crate::secrets::key_tail;
use crate::store::config::Config;
use crate::target;

pub fn run(args: &ConfigArgs) -> Result<Exit> {
    let mut notes = Vec::new();
    if args.changes.any() {
        Config::update(|config| apply(args, config, &mut notes))?;
    }
    if args.path {
        notes.push(Config::path()?.display().to_string());
    }
    if args.connections {
        notes.extend(connections(&Config::load()?));
    }
    if args.show || (notes.is_empty() && !args.catalog.any()) {
        notes.extend(show(&Config::load()?)?);
    }
    notes.iter().try_for_each(|note| screen::say(one_line(note)))?;
    if args.catalog.any() {
        models::run(&args.catalog, &ModelFlags::default())?;
    }
    Ok(Exit::Done)
}

fn apply(args: &ConfigArgs, config: &mut Config, notes: &mut Vec<String>) -> Result<()> {
    let changes = &args.changes;
    if let Some(url) = &changes.set_db {
        dialect_of(url)?;
        let url = target::portable(url, Path::new("."));
        config.remember(&url, |saved| target::same(saved, &url));
        notes.push(format!("The default database is {}.", mask_url(&url)));
        config.db_url = Some(url);
    }
    if let Some(provider) = changes.set_provider {
        config.set_provider(provider);
        notes.push(format!("The default provider is {}.", provider.name()));
    }
    if let Some(model) = &changes.set_model {
        config.default_model = Some(model.clone());
        notes.push(format!("The default model is {model}."));
    }
    if let Some(on) = changes.set_markdown {
        config.render_markdown = Some(on);
        notes.push(format!("Markdown rendering is {}.", if on { "on" } else { "off" }));
    }
    let mut keys = vec![
        (Provider::Google, &changes.set_gemini),
        (Provider::OpenAi, &changes.set_openai),
        (Provider::Anthropic, &changes.set_anthropic),
    ];
    if let Some(key) = &changes.set_key {
        let flags = ModelFlags { provider: changes.set_provider, key: Some(key.clone()), ..ModelFlags::default() };
        keys.push((Model::choose(&flags, &Environment::load()?, config)?.provider, &changes.set_key));
    }
    for (provider, key) in keys.into_iter().filter(|(_, key)| key.is_some()) {
        config.set_key(provider, key.as_deref());
        notes.push(format!("Saved the {} key.", provider.facts().title));
    }
    if let Some(name) = &changes.remove_key {
        let providers = match name.eq_ignore_ascii_case("all") {
            true => {
                let servers = std::mem::take(&mut config.server_keys).into_keys();
                notes.extend(servers.map(|server| format!("Removed the stored key of {server}.")));
                Provider::ALL.to_vec()
            }
            false => vec![name.parse().map_err(Failure::usage)?],
        };
        notes.extend(providers.into_iter().map(|provider| remove_key(config, provider)));
    }
    if let Some(choice) = &changes.remove_connection {
        let by_number = choice.parse().ok().and_then(|number: usize| config.connections().get(number.checked_sub(1)?));
        let url = by_number.or_else(|| config.connections().iter().find(|saved| target::same(saved, choice)));
        let url = url.cloned().ok_or_else(|| {
            Failure::usage(format_args!("there is no saved connection `{}`", mask_url(choice)))
                .hint("list them with `sandal-db config --connections`")
        })?;
        config.forget(&url);
        notes.push(format!("Removed {}.", mask_url(&url)));
    }
    Ok(())
}

/// Removes a stored key, and says what happened.
pub fn remove_key(config: &mut Config, provider: Provider) -> String {
    let (title, was_stored) = (provider.facts().title, config.key(provider).is_some());
    config.set_key(provider, None);
    if was_stored { format!("Removed the stored {title} key.") } else { format!("No {title} key was stored.") }
}

fn connections(config: &Config) -> Vec<String> {
    if config.connections().is_empty() {
        return vec!["No saved connections.".to_owned()];
    }
    config.connections().iter().zip(1..).map(|(url, number)| format!("[{number}] {}", mask_url(url))).collect()
}

fn show(config: &Config) -> Result<Vec<String>> {
    let markdown = if config.render_markdown.unwrap_or(true) { "on" } else { "off" };
    let mut settings = vec![
        ("file".to_owned(), Some(Config::path()?.display().to_string())),
        ("database".to_owned(), config.db_url.as_deref().map(mask_url)),
        ("provider".to_owned(), config.default_provider.clone()),
        ("model".to_owned(), config.default_model.clone()),
        ("markdown".to_owned(), Some(markdown.to_owned())),
    ];
    settings
        .extend(Provider::ALL.map(|provider| (format!("{} key", provider.name()), config.key(provider).map(key_tail))));
    settings.extend(config.server_keys.iter().map(|(server, key)| (format!("{server} key"), Some(key_tail(key)))));
    settings.push(("connections".to_owned(), Some(config.connections().len().to_string())));
    Ok(settings.iter().map(|(name, value)| format!("{name:<14} {}", value.as_deref().unwrap_or("(not set)"))).collect())
}
