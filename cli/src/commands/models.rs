//! `--models` and `--select-model`, and the model picker that the shell shares.

use crate::args::{CatalogFlags, ModelFlags};
use crate::environment::Environment;
use crate::failure::{Exit, Failure, Result};
use crate::model::{Model, Provider};
use crate::person;
use crate::render::screen::{self, BOLD, DIM, one_line, paint};
use crate::store::config::Config;
use crate::wait::Waiter;

/// Lists models, or asks for one and saves it as the default.
pub fn run(catalog: &CatalogFlags, flags: &ModelFlags) -> Result<Exit> {
    let (environment, config, waiter) = (Environment::load()?, Config::load()?, Waiter::new()?);
    let asked_for = catalog.models.flatten().or(flags.provider);
    let current = Model::choose(&ModelFlags { provider: asked_for, ..flags.clone() }, &environment, &config)?;
    let model_of = |provider| match provider == current.provider {
        true => Model::of(provider, flags, &environment, &config),
        false => Model::of(provider, &flags.shared(), &environment, &config),
    };
    if catalog.select_model {
        let provider = asked_for.map_or_else(|| pick_provider(current.provider), |provider| Ok(Some(provider)))?;
        let provider = provider.ok_or_else(|| Failure::usage("no provider was chosen").hint("use `--set-model`"))?;
        if let Some(name) = pick(&model_of(provider)?)? {
            Config::update(|config| {
                config.set_provider(provider);
                config.default_model = Some(name.clone());
                Ok(())
            })?;
            screen::say(format_args!("The default model is {} ({}).", one_line(&name), provider.name()))?;
        }
        return Ok(Exit::Done);
    }
    for provider in Provider::ALL.into_iter().filter(|provider| asked_for.is_none_or(|only| only == *provider)) {
        let model = model_of(provider)?;
        screen::say(paint(BOLD, format_args!("{} ({})", provider.facts().title, provider.name())))?;
        screen::say(format_args!("  {} (default)", provider.facts().default_model))?;
        if !model.is_ready() {
            screen::say(paint(DIM, "  With a key, every model that the provider offers is listed here."))?;
            continue;
        }
        match waiter.on("Listing models", model.catalog())? {
            Ok(names) => {
                let mut others = names.iter().filter(|name| *name != provider.facts().default_model);
                others.try_for_each(|name| screen::say(format_args!("  {}", one_line(name))))?;
            }
            Err(fault) => fault.report(),
        }
    }
    Ok(Exit::Done)
}

/// Shows numbered options, and returns the one chosen by number or whatever else was typed.
fn choose(options: &[&str], current: &str, question: &str) -> Result<Option<String>> {
    for (option, number) in options.iter().zip(1..) {
        let mark = if *option == current { " (current)" } else { "" };
        screen::say(format_args!("  [{number}] {}{mark}", one_line(option)))?;
    }
    let Some(answer) = person::line(question).filter(|answer| !answer.is_empty()) else { return Ok(None) };
    let Ok(number) = answer.parse::<usize>() else { return Ok(Some(answer)) };
    let chosen = options.get(number.wrapping_sub(1)).map(|option| Some((*option).to_owned()));
    chosen.ok_or_else(|| Failure::usage(format_args!("there is no option `{number}`")))
}

pub fn pick_provider(current: Provider) -> Result<Option<Provider>> {
    let answer = choose(&Provider::ALL.map(Provider::name), current.name(), "Provider [number or name]:")?;
    answer.map(|name| name.parse().map_err(Failure::usage)).transpose()
}

pub fn pick(model: &Model) -> Result<Option<String>> {
    let mut options = vec![model.provider.facts().default_model, &model.name];
    options.dedup();
    choose(&options, &model.name, "Model [number or any name]:")
}
