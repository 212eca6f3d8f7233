//! The databases that a caller has, each under that caller's policy.

use sandal_adapters::{Database, Error, Mode, Options, Result, Toolkit};

use crate::config::{self, Config, Host, Member, PolicyFiles, invalid};
use crate::identity::Profile;

/// More than one caller may have in flight, so that a busy one leaves connections for the rest.
const POOL_SIZE: usize = 20;

pub struct Workspace {
    connections: Vec<(String, Database)>,
    pub toolkit: Toolkit,
}

impl Workspace {
    pub fn open(config: &Config, options: &Options, host: &dyn Host) -> Result<Self> {
        if config.connections.is_empty() {
            return Err(invalid("the file names no database").with_hint("add `[connections.NAME]` with a `url`"));
        }
        let mut connections = Vec::new();
        for (name, connection) in &config.connections {
            let url = config::database_url(host, &format!("connections.{name}.url"), &connection.url)?;
            let options = Options { pool_size: connection.pool_size.unwrap_or(POOL_SIZE), ..options.clone() };
            let database = Database::lazy(&url, host.policy(connection.policy.as_deref())?, options);
            connections.push((name.clone(), database.map_err(|error| in_connection(name, &error))?));
        }
        Self::of(connections)
    }

    /// These databases as a user or a group has them. What a user leaves unset comes from their `group`.
    pub fn narrowed(
        &self,
        profile: &Profile,
        member: &Member,
        group: Option<&Member>,
        host: &dyn Host,
    ) -> Result<Self> {
        let allowed = member.connections.as_ref().or(group.and_then(|group| group.connections.as_ref()));
        let files = member.policy.as_ref().or(group.and_then(|group| group.policy.as_ref()));
        let mut named: Vec<_> = allowed.into_iter().flatten().collect();
        if let Some(PolicyFiles::ByConnection(files)) = files {
            named.extend(files.keys());
        }
        if let Some(unknown) = named.iter().find(|name| self.connections.iter().all(|(known, _)| known != **name)) {
            return Err(invalid(format!("`{profile}` names the connection `{unknown}`, which the file does not have")));
        }
        let mut connections = Vec::new();
        for (name, database) in self.connections.iter().filter(|(name, _)| allowed.is_none_or(|all| all.contains(name)))
        {
            let file = files.and_then(|files| match files {
                PolicyFiles::ForAll(file) => Some(file),
                PolicyFiles::ByConnection(files) => files.get(name),
            });
            let database = match file {
                Some(file) => {
                    database.with_policy(host.policy(Some(file))?).map_err(|error| in_connection(name, &error))?
                }
                None => database.clone(),
            };
            connections.push((name.clone(), database));
        }
        Self::of(connections)
    }

    fn of(connections: Vec<(String, Database)>) -> Result<Self> {
        Ok(Self { toolkit: Toolkit::new(connections.clone())?.without_selection(), connections })
    }

    /// Each database once, as the ledger names it.
    pub fn targets(&self) -> Vec<String> {
        let mut targets: Vec<_> = self.connections.iter().map(|(_, database)| database.ledger_target()).collect();
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    /// The connection to a database of the ledger. Of several, it is one that may write.
    pub fn connection_to(&self, target: &str) -> Option<&(String, Database)> {
        let matching = self.connections.iter().filter(|(_, database)| database.ledger_target() == target);
        matching.min_by_key(|(_, database)| database.policy().mode != Mode::ReadWrite)
    }
}

fn in_connection(name: &str, error: &Error) -> Error {
    error.hint().into_iter().fold(invalid(format!("connection `{name}`: {error}")), Error::with_hint)
}
