//! `sandal-db mcp`, on the connections that the operator named. A model chooses among them, and can never supply one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandal_adapters::{Database, Mode, Toolkit, has_password};
use serde::Deserialize;
use toml::Spanned;

use crate::args::{McpArgs, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::wait::Waiter;
use crate::{input, target};

/// One table of the `--connections` file. Its paths are relative to that file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Connection {
    url: Spanned<String>,
    policy: Option<PathBuf>,
}

pub fn run(args: &McpArgs, shared: &Shared) -> Result<Exit> {
    let waiter = Waiter::single_threaded()?;
    let toolkit = Arc::new(waiter.quietly(async { toolkit(args, shared) })??);
    let served = waiter.quietly(sandal_server::serve_stdio(Arc::clone(&toolkit)));
    waiter.finish(toolkit.close());
    served??;
    Ok(Exit::Done)
}

/// No database is reached yet, so the server starts at once, and also while one is down.
fn toolkit(args: &McpArgs, shared: &Shared) -> Result<Toolkit> {
    if shared.unmasked {
        return Err(Failure::usage("`--unmasked` is for a person, and `mcp` serves a model")
            .hint("take the mask out of the policy if the model may see those values"));
    }
    let options = target::tool_options(shared, "mcp")?;
    let open = |url: &str, policy: Option<&Path>| -> Result<Database> {
        let policy = shared.policy_from(policy.or(shared.policy.as_deref()), Mode::ReadOnly)?;
        Ok(Database::lazy(url, policy, options.clone())?)
    };
    let Some(file) = &args.connections else {
        let url = target::expand(args.url.as_deref().unwrap_or("env:DATABASE_URL"))?;
        return Ok(Toolkit::new([("default".to_owned(), open(&url, None)?)])?);
    };
    let folder = file.parent().unwrap_or(Path::new("."));
    let named = |(name, connection): (String, Connection)| {
        let url = connection.url.get_ref();
        let database = match has_password(url) {
            true => {
                Err(Failure::usage("its URL holds a password").hint("keep the URL in a variable, and write `env:NAME`"))
            }
            false => target::expand(url).and_then(|url| {
                open(&target::portable(&url, folder), connection.policy.map(|policy| folder.join(policy)).as_deref())
            }),
        };
        let explain =
            |failure: Failure| Failure { message: format!("connection `{name}`: {}", failure.message), ..failure };
        Ok((name.clone(), database.map_err(explain)?))
    };
    Ok(Toolkit::new(read(file)?.into_iter().map(named).collect::<Result<Vec<_>>>()?)?)
}

/// In the file's order, since the first is the one selected at the start.
fn read(file: &Path) -> Result<Vec<(String, Connection)>> {
    let connections: BTreeMap<String, Connection> = input::read_toml(file).map_err(|failure| match failure.hint {
        None => failure.hint("write a `[NAME]` table for each connection, with `url` and optionally `policy`"),
        Some(_) => failure,
    })?;
    let mut connections: Vec<_> = connections.into_iter().collect();
    connections.sort_by_key(|(_, connection)| connection.url.span().start);
    Ok(connections)
}
