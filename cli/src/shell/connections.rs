//! Opens databases for the shell, and remembers them. A password is stored only after asking.

use std::path::Path;

use sandal_adapters::{Dialect, Error, ErrorCode, Guard, Policy, dialect_of, has_password, mask_url, without_password};

use super::{Link, Shell};
use crate::args::Shared;
use crate::environment::Environment;
use crate::failure::{Failure, Result};
use crate::render::screen::{self, one_line};
use crate::secrets::Secrets;
use crate::store::config::Config;
use crate::wait::Waiter;
use crate::{person, target};

pub struct Opener<'a> {
    pub shared: &'a Shared,
    pub policy: &'a Policy,
    pub waiter: &'a Waiter,
    pub secrets: &'a Secrets,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A flag, the environment or the config file: its password is already kept somewhere.
    Settings,
    Typed,
}

impl Opener<'_> {
    /// The database to start on, and whether the person had to be asked for it.
    pub fn first(&self, flag: Option<&str>, environment: &Environment, config: &Config) -> Result<(Link, bool)> {
        if let Some(url) = target::configured(flag, environment, config)? {
            return Ok((self.open(&url, Origin::Settings)?, false));
        }
        loop {
            let chosen = match config.connections() {
                _ if !person::is_present() => None,
                [] => ask_url(),
                saved => choose(saved, "")?,
            };
            let (url, origin) = chosen.ok_or_else(target::missing)?;
            match self.open(&url, origin) {
                Err(failure) => failure.report(),
                Ok(link) => {
                    if origin == Origin::Typed && person::confirm("Open this database by default?", true) {
                        Config::update(|config| {
                            config.db_url = config.connections().first().cloned();
                            Ok(())
                        })?;
                    }
                    return Ok((link, true));
                }
            }
        }
    }

    fn open(&self, url: &str, mut origin: Origin) -> Result<Link> {
        let mut url = target::portable(url, Path::new("."));
        let mut link = self.link(&url)?;
        if let Err(error) = &link
            && wants_password(error, &url)
            && let Some(password) = person::secret(&format!("Password for {}:", one_line(&url)))
        {
            self.secrets.learn(&password);
            (url, origin) = (with_password(&url, &password), Origin::Typed);
            link = self.link(&url)?;
        }
        let link = link?;
        let keep_password = origin == Origin::Typed
            && has_password(&url)
            && person::confirm("Save its password in ~/.sandal/config.json?", false);
        remember(&url, keep_password).unwrap_or_else(|failure| failure.report());
        Ok(link)
    }

    /// Connects, and remembers nothing.
    pub fn link(&self, url: &str) -> Result<sandal_adapters::Result<Link>> {
        self.secrets.learn_from(url);
        let options = target::options(self.shared, "shell")?;
        self.waiter.on("Connecting", async {
            let database = sandal_adapters::connect_with(url, self.policy.clone(), options).await?;
            let lexer =
                Guard::new(database.dialect(), Policy { limits: self.policy.limits.clone(), ..Policy::default() });
            Ok(Link { url: url.to_owned(), lexer, schema: database.schema().await?, database })
        })
    }
}

fn remember(url: &str, keep_password: bool) -> Result<()> {
    let same = |saved: &str| target::same(saved, url);
    let change = |config: &mut Config| {
        let known = config.connections().iter().find(|saved| same(saved)).cloned();
        let entry = if keep_password { url.to_owned() } else { known.unwrap_or_else(|| without_password(url)) };
        config.remember(&entry, same);
        if keep_password && config.db_url.as_deref().is_some_and(same) {
            config.db_url = Some(entry);
        }
        Ok(())
    };
    Config::update(change).map(drop)
}

fn wants_password(error: &Error, url: &str) -> bool {
    let message = error.message().to_lowercase();
    let names_a_user = dialect_of(url).is_ok_and(|dialect| dialect != Dialect::Sqlite) && url.contains('@');
    let refused = ["password", "authenticat", "access denied"].iter().any(|word| message.contains(word));
    names_a_user && !has_password(url) && refused && error.code() != ErrorCode::Timeout
}

fn with_password(url: &str, password: &str) -> String {
    let encoded: String = password.bytes().map(|byte| format!("%{byte:02X}")).collect();
    url.replacen('@', &format!(":{encoded}@"), 1)
}

/// The URL may hold a password, so the answer that stays on the screen is masked.
fn ask_url() -> Option<(String, Origin)> {
    person::masked_line("Database URL or SQLite file:", &mask_url)
        .filter(|url| !url.is_empty())
        .map(|url| (url, Origin::Typed))
}

fn choose(saved: &[String], current: &str) -> Result<Option<(String, Origin)>> {
    screen::say("Database connections:")?;
    for (url, number) in saved.iter().zip(1..) {
        let mark = if target::same(url, current) { " (current)" } else { "" };
        screen::say(format_args!("  [{number}] {}{mark}", one_line(&mask_url(url))))?;
    }
    if !person::is_present() {
        return Ok(None);
    }
    screen::say("  [N] Enter a new connection URL\n  [C] Cancel")?;
    let answer = person::masked_line("Select a connection [number, N, C]:", &mask_url).unwrap_or_default();
    match answer.to_lowercase().as_str() {
        "" | "c" | "cancel" => Ok(None),
        "n" | "new" => Ok(ask_url()),
        _ => resolve(&answer, saved).map(Some),
    }
}

/// A saved connection's number, or a URL.
fn resolve(choice: &str, saved: &[String]) -> Result<(String, Origin)> {
    let choice = choice.trim_matches(['"', '\'']);
    let Ok(number) = choice.parse::<usize>() else {
        let origin = if choice.starts_with("env:") { Origin::Settings } else { Origin::Typed };
        return Ok((target::expand(choice)?, origin));
    };
    let url = saved.get(number.wrapping_sub(1)).map(|url| (url.clone(), Origin::Settings));
    url.ok_or_else(|| Failure::usage(format_args!("there is no saved connection `{number}`")))
}

impl Shell<'_> {
    /// Changes database. If the new one cannot be opened, the old one stays.
    pub(super) fn connect(&mut self, choice: &str) -> Result<()> {
        let config = Config::load()?;
        let chosen = match choice {
            "" => choose(config.connections(), &self.link.url)?,
            choice => Some(resolve(choice, config.connections())?),
        };
        let Some((url, origin)) = chosen else { return Ok(()) };
        let visited = self.visited.iter().rfind(|visited| origin == Origin::Settings && target::same(visited, &url));
        let (shared, policy, waiter) = (self.shared, &self.policy, &self.waiter);
        let link = Opener { shared, policy, waiter, secrets: &self.assistant.secrets }
            .open(visited.unwrap_or(&url), origin)?;
        self.visited.push(link.url.clone());
        self.more = None;
        let previous = std::mem::replace(&mut self.link, link);
        self.waiter.finish(previous.database.close());
        screen::say(format_args!("Connected to {}.", self.database_line()))
    }
}
