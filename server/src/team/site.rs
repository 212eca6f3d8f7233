//! The addresses under which the server may be reached.

use std::net::SocketAddr;

use reqwest::Url;
use sandal_adapters::Result;

use crate::config::{Config, invalid};

pub struct Site {
    /// Such as `https://sandal.example.test`. The first is the one that links use.
    origins: Vec<String>,
}

impl Site {
    pub fn new(config: &Config, address: SocketAddr) -> Result<Self> {
        let has_tls = config.tls.is_some() || config.behind_tls_proxy;
        let is_loopback = address.ip().is_loopback();
        if !is_loopback && !has_tls {
            return Err(invalid(format!("on {address}, tokens and data would cross the network in clear"))
                .with_hint("add `[tls]` with `certificate` and `key`, or set `behind_tls_proxy = true`"));
        }
        let mut origins = Vec::from_iter(config.url.as_deref().map(|url| origin(url, has_tls)).transpose()?);
        if origins.is_empty() && (!is_loopback || config.behind_tls_proxy) {
            return Err(invalid("`url` is missing").with_hint("set it to the address that people and agents will use"));
        }
        if is_loopback {
            let scheme = if config.tls.is_some() { "https" } else { "http" };
            origins.extend([format!("{scheme}://{address}"), format!("{scheme}://localhost:{}", address.port())]);
        }
        Ok(Self { origins })
    }

    pub fn is_https(&self) -> bool {
        self.link("").starts_with("https:")
    }

    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.origins.first().map_or("", String::as_str))
    }

    pub fn has_origin(&self, origin: &str) -> bool {
        self.origins.iter().any(|own| own.eq_ignore_ascii_case(origin))
    }

    /// Any other name in `Host` may be another site's, pointed at this server to read its answers.
    pub fn has_host(&self, host: &str) -> bool {
        let is_it =
            |own: &str| own.eq_ignore_ascii_case(host) || host.strip_suffix(":443").is_some_and(|bare| own == bare);
        self.origins.iter().filter_map(|origin| origin.split_once("://")).any(|(_, own)| is_it(own))
    }
}

fn origin(url: &str, has_tls: bool) -> Result<String> {
    let schemes: &[&str] = if has_tls { &["https"] } else { &["http", "https"] };
    let is_bare = |url: &Url| schemes.contains(&url.scheme()) && url.path() == "/" && url.query().is_none();
    let url = Url::parse(url.trim()).ok().filter(is_bare);
    url.map(|url| url.origin().ascii_serialization())
        .ok_or_else(|| invalid("`url` must be an address with no path, such as `https://sandal.example.com`"))
}
