//! A policy from a file, with the host's settings over it.

use std::path::{Path, PathBuf};

use sandal_adapters::Policy;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::{Failure, Result, files};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    file: Option<PathBuf>,
    /// Each has the file's keys, and a later one wins.
    layers: Vec<Map<String, Json>>,
}

pub(crate) fn load(source: &str) -> Result<Policy> {
    let Source { file, layers } =
        crate::parse(source).map_err(|error| Failure::config(format!("bad policy: {error}")))?;
    let mut policy = match file {
        Some(path) => json!(read(&path)?),
        None => json!({}),
    };
    layers.into_iter().for_each(|layer| overlay(&mut policy, layer.into()));
    Policy::from_json(policy).map_err(Failure::config)
}

fn read(path: &Path) -> Result<Policy> {
    let text = files::read("policy", path)?;
    Policy::from_toml(&text).map_err(|error| Failure::config(format!("`{}`: {error}", path.display())))
}

/// Tables merge key by key, so that setting one access rule cannot drop the file's others.
fn overlay(base: &mut Json, layer: Json) {
    match (base, layer) {
        (Json::Object(base), Json::Object(layer)) => {
            layer.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Json::Null), value));
        }
        (_, Json::Null) => {}
        (base, layer) => *base = layer,
    }
}
