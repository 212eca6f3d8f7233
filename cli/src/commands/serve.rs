//! `sandal-db serve`.

use std::path::{Path, PathBuf};

use sandal_adapters::{Error, ErrorCode, Mode, Policy};
use sandal_server::{Config, Host, Server};

use super::serve_demo;
use crate::args::{ServeArgs, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::render::screen;
use crate::{environment, input, signals, target};

/// The server's file has its paths relative to `folder`.
pub struct Surroundings<'a> {
    pub folder: &'a Path,
    pub shared: &'a Shared,
    /// Variables that stand before the environment's.
    pub variables: Vec<(&'static str, String)>,
}

impl Host for Surroundings<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        let own = self.variables.iter().find(|(known, _)| *known == name);
        own.map(|(_, value)| value.clone()).or_else(|| environment::variable(name))
    }

    fn path(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    fn url(&self, url: &str) -> String {
        target::portable(url, self.folder)
    }

    fn policy(&self, file: Option<&Path>) -> sandal_adapters::Result<Policy> {
        let file = file.map(|file| self.path(file)).or_else(|| self.shared.policy.clone());
        self.shared
            .policy_from(file.as_deref(), Mode::ReadOnly)
            .map_err(|failure| Error::new(ErrorCode::Config, failure.message))
    }
}

pub fn run(args: &ServeArgs, shared: &Shared) -> Result<Exit> {
    if shared.unmasked || shared.tenant.is_some() || shared.requester.is_some() {
        return Err(Failure::usage("a server takes each caller's name, tenant and rights from their token")
            .hint("leave out `--unmasked`, `--tenant` and `--requester`, and set them for a user in the file"));
    }
    let Some(file) = &args.file else { return serve_demo::run(shared) };
    let mut config: Config = input::read_toml(file)?;
    if let Some(ledger) = &shared.ledger {
        config.ledger =
            Some(if ledger.starts_with("env:") { ledger.clone() } else { target::portable(ledger, Path::new(".")) });
    }
    config.audit = shared.audit.as_deref().map(std::path::absolute).transpose()?.or(config.audit);
    let surroundings = Surroundings { folder: file.parent().unwrap_or(Path::new(".")), shared, variables: Vec::new() };
    serve(&config, &surroundings, |server| {
        screen::say(format_args!("Serving {0}/mcp, and the approval page at {0}/", server.url()))
    })
}

/// Serves until a signal, which is how a server is meant to end.
pub fn serve(config: &Config, surroundings: &Surroundings, greet: impl FnOnce(&Server) -> Result<()>) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let server = Server::bind(config, surroundings).await?;
        let mut stop = Box::pin(async {
            tokio::select! {
                Ok(()) = tokio::signal::ctrl_c() => {}
                () = signals::termination() => {}
            }
        });
        // The first poll installs the handlers, which must be there before anyone is told that the server is up.
        if futures_util::poll!(&mut stop).is_pending() {
            greet(&server)?;
            server.run(stop).await?;
        }
        Ok(Exit::Done)
    });
    runtime.shutdown_background();
    served
}
