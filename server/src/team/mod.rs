//! What all requests share: who may call, the databases as each caller has them, the ledger, and the counters.

mod limits;
mod metrics;
mod site;
mod webhook;
mod workspace;

use std::collections::HashMap;
use std::net::SocketAddr;

use sandal_adapters::{Audit, Ledger, Options, Result};
use tokio::sync::watch;

pub use self::{
    limits::{Limiter, Overload},
    metrics::Metrics,
    site::Site,
    webhook::Webhook,
    workspace::Workspace,
};
use crate::config::{self, Config, Host, Limits};
use crate::identity::{Caller, Directory, Profile, Sessions};

pub struct Team {
    pub site: Site,
    pub directory: Directory,
    pub sessions: Sessions,
    pub ledger: Ledger,
    pub limits: Limits,
    pub limiter: Limiter,
    pub metrics: Metrics,
    pub webhook: Option<Webhook>,
    /// Turns true when the server has been told to stop.
    pub draining: watch::Sender<bool>,
    everyones: Workspace,
    own: HashMap<Profile, Workspace>,
}

impl Team {
    /// No database is reached yet, so the server starts while one is down. `address` is the one that was bound.
    pub fn new(config: &Config, address: SocketAddr, host: &dyn Host) -> Result<Self> {
        let Limits { body_bytes, calls_in_flight, calls_per_minute, .. } = config.limits;
        if body_bytes == 0 || calls_in_flight == 0 || calls_per_minute == 0 {
            return Err(config::invalid("a limit of 0 would refuse every call"));
        }
        let (directory, site) = (Directory::new(config, host)?, Site::new(config, address)?);
        let ledger = match &config.ledger {
            Some(place) => Ledger::at(&config::database_url(host, "ledger", place)?)?,
            None => Ledger::default_file(),
        };
        let audit = config.audit.as_ref().map(|file| Audit::file(host.path(file))).transpose()?;
        let everyones =
            Workspace::open(config, &Options { audit, ledger: Some(ledger.clone()), ..Options::default() }, host)?;
        let users = config.users.iter().map(|(name, user)| (Profile::User(name.clone()), user));
        let groups = config.groups.iter().map(|(name, group)| (Profile::Group(name.get_ref().clone()), group));
        let mut own = HashMap::new();
        for (profile, member) in users.chain(groups) {
            if member.connections.is_some() || member.policy.is_some() {
                let group = member.group.as_deref().and_then(|name| config.groups.get(name));
                own.insert(profile.clone(), everyones.narrowed(&profile, member, group, host)?);
            }
        }
        Ok(Self {
            sessions: Sessions::new(host.variable("SANDAL_KEY").as_deref(), site.is_https())?,
            webhook: config
                .webhook
                .as_deref()
                .map(|url| Webhook::new(&config::secret(host, "webhook", url)?))
                .transpose()?,
            limiter: Limiter::new(config.limits),
            limits: config.limits,
            metrics: Metrics::default(),
            draining: watch::Sender::new(false),
            site,
            directory,
            ledger,
            everyones,
            own,
        })
    }

    /// The caller's own connections and policies, or else those of their first group that has any, or else everyone's.
    pub fn workspace(&self, caller: &Caller) -> &Workspace {
        caller.profiles.iter().find_map(|profile| self.own.get(profile)).unwrap_or(&self.everyones)
    }

    /// Tells the log and the webhook that a write has begun to wait.
    pub fn announce(&self, preview: &sandal_adapters::Preview, connection: &str) {
        tracing::info!(id = preview.id(), requester = preview.requester(), connection, "a write waits for approval");
        if let Some(webhook) = &self.webhook {
            webhook.announce(preview, connection, &self.site.link(&format!("/writes/{}", preview.id())));
        }
    }

    pub async fn close(&self) {
        futures_util::future::join_all(self.own.values().chain([&self.everyones]).map(|each| each.toolkit.close()))
            .await;
        if let Some(webhook) = &self.webhook {
            webhook.finish().await;
        }
        self.ledger.close().await;
    }
}
