//! Which connection a call acts on.

use std::sync::atomic::Ordering;

use super::Toolkit;
use super::arguments::Arguments;
use crate::{Database, Error, Result};

/// The argument that names it.
pub(super) const CONNECTION: &str = "connection";

#[derive(Debug)]
pub(super) struct Connection {
    pub name: String,
    pub database: Database,
}

impl Connection {
    pub fn tool(&self, name: &str) -> Option<&sandal_core::Tool> {
        self.database.policy().tools.get(name)
    }
}

impl Toolkit {
    /// The name of the connection that a call would act on. `arguments` is JSON text. `db_connect` has none, nor has
    /// a call that fails before it has one.
    pub fn connection_for(&self, tool: &str, arguments: &str) -> Option<&str> {
        if tool == "db_connect" {
            return None;
        }
        Some(&self.route(tool, &mut Arguments::parse(arguments).ok()?).ok()?.name)
    }

    /// A write never follows `db_connect`, since another chat may share this toolkit and have called that since.
    pub(super) fn route(&self, tool: &str, arguments: &mut Arguments) -> Result<&Connection> {
        let reads = matches!(tool, "db_schema" | "db_query" | "db_explain") || (tool == "db_status" && self.can_park());
        let is_built_in = reads || (tool == "db_execute" && self.can_write());
        let able: Vec<_> = self.connections.iter().filter(|each| is_built_in || each.tool(tool).is_some()).collect();
        let names = || able.iter().map(|connection| connection.name.as_str()).collect::<Vec<_>>().join(", ");
        let Some(first) = able.first() else {
            let known: Vec<_> = self.definitions().into_iter().map(|tool| tool.name).collect();
            return Err(Error::argument(format!("there is no tool `{tool}`"))
                .with_hint(format!("the tools are {}", known.join(", "))));
        };
        let is_its_own_argument = first.tool(tool).is_some_and(|tool| tool.arguments.contains_key(CONNECTION));
        let named: Option<String> = if is_its_own_argument { None } else { arguments.optional(CONNECTION)? };
        match (named, self.selection()) {
            // The name is not repeated, since it may be a URL with a password.
            (Some(name), _) => able.iter().copied().find(|connection| connection.name == name).ok_or_else(|| {
                Error::argument(format!("`{tool}` has no connection of that name, and never takes a URL or a path"))
                    .with_hint(format!("its connections are {}", names()))
            }),
            (None, _) if able.len() == 1 => Ok(first),
            (None, Some(selected)) if reads => Ok(selected),
            (None, _) => Err(Error::argument(format!("`{tool}` needs `connection`, since there are several"))
                .with_hint(format!("pass one of {}", names()))),
        }
    }

    /// The connection of a read that names none.
    pub(super) fn selection(&self) -> Option<&Connection> {
        self.connections.get(self.selected.as_ref()?.load(Ordering::Relaxed))
    }

    pub(super) fn select(&self, name: &str) -> Result<()> {
        let names = || self.connections.iter().map(|connection| connection.name.as_str());
        let position = names().position(|known| known == name).ok_or_else(|| {
            Error::argument("there is no connection of that name, and a URL or path is never accepted")
                .with_hint(format!("the connections are {}", names().collect::<Vec<_>>().join(", ")))
        })?;
        if let Some(selected) = &self.selected {
            selected.store(position, Ordering::Relaxed);
        }
        Ok(())
    }
}
