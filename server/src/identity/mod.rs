//! Who is calling. A name and a tenant come from a token alone.

mod oidc;
mod session;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sandal_adapters::{Context, Result};
use serde::{Deserialize, Serialize};

pub use self::{
    oidc::{Attempt, Provider},
    session::{Purpose, Session, Sessions},
};
use crate::config::{self, Config, Host, Member, invalid};

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub name: String,
    pub tenant: Option<String>,
    pub approves: bool,
    /// They see masked values on the page. A model never does.
    pub unmasked: bool,
    /// Where their connections and policies may be set, the most particular first.
    pub profiles: Vec<Profile>,
    /// The W3C trace that this request is part of.
    pub trace_id: Option<String>,
}

impl Caller {
    pub fn context(&self) -> Context {
        let (requester, tenant, trace_id) = (Some(self.name.clone()), self.tenant.clone(), self.trace_id.clone());
        Context { requester, tenant, trace_id, ..Context::default() }
    }
}

/// A table of the server's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Profile {
    User(String),
    Group(String),
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => write!(f, "users.{name}"),
            Self::Group(name) => write!(f, "groups.{name}"),
        }
    }
}

/// What a token proved. A session keeps this and not the caller, so that a change to the file applies to it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Proof {
    /// The digest of a token from the file.
    Token(String),
    Claims(Claims),
}

/// What a provider says of someone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claims {
    name: String,
    tenant: Option<String>,
    groups: Vec<String>,
    approves: bool,
    unmasked: bool,
}

pub enum Denial {
    /// With the reason, which holds nothing of the token.
    BadToken(&'static str),
    ProviderAway,
    /// Nobody can tell whether a session has ended.
    LedgerAway,
}

#[derive(Clone, Copy)]
struct Rights {
    approves: bool,
    unmasked: bool,
}

pub struct Directory {
    /// By the digest of their token, so that a look-up's time tells nothing of the token.
    holders: HashMap<String, Claims>,
    /// The users that the file names with no token, whom the provider vouches for.
    provided: HashMap<String, (Option<String>, Rights)>,
    /// In the file's order.
    groups: Vec<(String, Rights)>,
    pub provider: Option<Provider>,
}

impl Directory {
    pub fn new(config: &Config, host: &dyn Host) -> Result<Self> {
        let rights = |member: &Member| Rights { approves: member.approves, unmasked: member.unmasked };
        let mut groups: Vec<_> = config.groups.iter().collect();
        groups.sort_by_key(|(name, _)| name.span().start);
        if let Some((name, _)) =
            groups.iter().find(|(_, it)| it.token.is_some() || it.tenant.is_some() || it.group.is_some())
        {
            return Err(invalid(format!("`groups.{name}` has a `token`, `tenant` or `group`, which only a user can")));
        }
        let groups: Vec<_> = groups.into_iter().map(|(name, group)| (name.get_ref().clone(), rights(group))).collect();
        let names = groups.iter().map(|(name, _)| name.clone()).collect();
        let provider = config.oidc.as_ref().map(|oidc| Provider::new(oidc, names, host)).transpose()?;
        let (mut holders, mut provided) = (HashMap::new(), HashMap::new());
        for (name, user) in &config.users {
            if let Some(group) = user.group.as_deref().filter(|group| !config.groups.contains_key(*group)) {
                return Err(invalid(format!("`users.{name}` is in the group `{group}`, which the file does not have")));
            }
            let Some(reference) = &user.token else {
                if provider.is_none() || user.tenant.is_some() {
                    return Err(invalid(format!("`users.{name}` has no `token`")).with_hint(
                        "only a user of the `[oidc]` provider needs none, and their tenant is in their token",
                    ));
                }
                provided.insert(name.clone(), (user.group.clone(), rights(user)));
                continue;
            };
            let token = config::secret(host, &format!("users.{name}.token"), reference)?;
            if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(invalid(format!(
                    "the token of `{name}` must be {SHORTEST_TOKEN} or more ASCII characters, with no space"
                ))
                .with_hint("make one with `openssl rand -hex 32`"));
            }
            let (tenant, groups) = (user.tenant.as_ref().map(config::Tenant::text), Vec::from_iter(user.group.clone()));
            if tenant.as_deref() == Some("") {
                return Err(invalid(format!("the tenant of `{name}` is empty")));
            }
            let claims =
                Claims { name: name.clone(), tenant, groups, approves: user.approves, unmasked: user.unmasked };
            if let Some(other) = holders.insert(sha256(&token), claims) {
                return Err(invalid(format!("`{}` and `{name}` have the same token", other.name)));
            }
        }
        if holders.is_empty() && provider.is_none() {
            return Err(invalid("the file names no user and no provider, so nobody could call")
                .with_hint("add `[users.NAME]` with `token = \"env:NAME\"`, or `[oidc]`"));
        }
        Ok(Self { holders, provided, groups, provider })
    }

    pub fn has_tokens(&self) -> bool {
        !self.holders.is_empty()
    }

    /// The proof of a user whom the file gives a token.
    pub fn proof_of(&self, name: &str) -> Option<Proof> {
        self.holders.iter().find(|(_, claims)| claims.name == name).map(|(digest, _)| Proof::Token(digest.clone()))
    }

    pub async fn verify(&self, token: &str) -> Result<Proof, Denial> {
        let digest = sha256(token);
        match &self.provider {
            _ if self.holders.contains_key(&digest) => Ok(Proof::Token(digest)),
            Some(provider) => provider.verify_access_token(token).await.map(Proof::Claims),
            None => Err(Denial::BadToken("the token is not known")),
        }
    }

    /// There is none if the file no longer has the token or the provider.
    pub fn caller(&self, proof: &Proof) -> Option<Caller> {
        let (claims, own) = match proof {
            Proof::Token(digest) => (self.holders.get(digest)?, None),
            Proof::Claims(claims) => (self.provider.as_ref().and(Some(claims))?, self.provided.get(&claims.name)),
        };
        // A provider's user who shares a name with a token's holder gets nothing of that holder's.
        let is_in_file = matches!(proof, Proof::Token(_)) || own.is_some();
        let assigned = own.and_then(|(group, _)| group.as_ref());
        let mut groups: Vec<_> =
            self.groups.iter().filter(|(name, _)| claims.groups.contains(name) || assigned == Some(name)).collect();
        groups.sort_by_key(|(name, _)| assigned != Some(name));
        let rights = || groups.iter().map(|(_, rights)| rights).chain(own.map(|(_, rights)| rights));
        let user = is_in_file.then(|| Profile::User(claims.name.clone()));
        Some(Caller {
            name: claims.name.clone(),
            tenant: claims.tenant.clone(),
            approves: claims.approves || rights().any(|rights| rights.approves),
            unmasked: claims.unmasked || rights().any(|rights| rights.unmasked),
            profiles: user.into_iter().chain(groups.iter().map(|(name, _)| Profile::Group(name.clone()))).collect(),
            trace_id: None,
        })
    }
}

fn sha256(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))
}

/// Whether two secrets are equal, in a time that tells nothing of either.
pub fn are_equal(a: &str, b: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(a.as_bytes(), b.as_bytes()).is_ok()
}

/// Text that cannot be guessed.
pub fn random() -> Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| invalid("the system gives no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// It follows no redirect, which could take a secret to another server.
pub fn client(patience: Duration) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().timeout(patience).redirect(reqwest::redirect::Policy::none());
    builder.build().map_err(|error| invalid(format!("cannot set up HTTPS: {error}")))
}
