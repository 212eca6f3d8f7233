//! The page's cookies. Each is signed and holds all that it stands for, so that any copy of the server can read it.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, SameSite};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use sandal_adapters::{Ledger, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Proof, random, sha256};
use crate::config::invalid;

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub proof: Proof,
    /// Every form must send it back. No two sessions have the same.
    pub csrf: String,
}

impl Session {
    /// Ends it in every copy of the server, for whoever else holds its cookie too.
    pub async fn end(&self, ledger: &Ledger) -> Result<()> {
        // Twice its lifetime, since the copies' clocks may differ.
        ledger.revoke(&sha256(&self.csrf), 2 * Purpose::Session.lifetime()).await
    }

    pub async fn has_ended(&self, ledger: &Ledger) -> Result<bool> {
        ledger.is_revoked(&sha256(&self.csrf)).await
    }
}

/// What was signed for one purpose is worth nothing for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    Session,
    /// The token of the sign-in form.
    Form,
    /// A visit to the provider.
    Attempt,
    /// A link that signs its holder in.
    Link,
}

impl Purpose {
    fn name(self) -> &'static str {
        match self {
            Self::Session => "sandal_session",
            Self::Form => "sandal_form",
            Self::Attempt => "sandal_attempt",
            Self::Link => "sandal_link",
        }
    }

    fn lifetime(self) -> Duration {
        match self {
            Self::Session | Self::Link => Duration::from_hours(8),
            Self::Form | Self::Attempt => Duration::from_hours(1),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Signed<T> {
    aud: String,
    exp: u64,
    value: T,
}

pub struct Sessions {
    signing: EncodingKey,
    checking: DecodingKey,
    is_https: bool,
}

impl Sessions {
    /// With no key, a session ends with the process.
    pub fn new(key: Option<&str>, is_https: bool) -> Result<Self> {
        let secret = key.map_or_else(random, |key| Ok(sha256(&format!("sandal session\0{key}"))))?;
        let secret = secret.as_bytes();
        Ok(Self { signing: EncodingKey::from_secret(secret), checking: DecodingKey::from_secret(secret), is_https })
    }

    pub fn sign(&self, purpose: Purpose, value: &impl Serialize) -> Result<String> {
        let exp = jsonwebtoken::get_current_timestamp() + purpose.lifetime().as_secs();
        jsonwebtoken::encode(&Header::default(), &Signed { aud: purpose.name().to_owned(), exp, value }, &self.signing)
            .map_err(|error| invalid(format!("cannot sign a cookie: {error}")))
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: Purpose, signed: &str) -> Option<T> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[purpose.name()]);
        Some(jsonwebtoken::decode::<Signed<T>>(signed, &self.checking, &validation).ok()?.claims.value)
    }

    pub fn read<T: DeserializeOwned>(&self, purpose: Purpose, headers: &HeaderMap) -> Option<T> {
        let (name, lines) = (self.cookie_name(purpose), headers.get_all(header::COOKIE));
        let cookies = lines.iter().filter_map(|line| line.to_str().ok()).flat_map(Cookie::split_parse).flatten();
        cookies.filter(|cookie| cookie.name() == name).find_map(|cookie| self.open(purpose, cookie.value()))
    }

    /// The value of a `Set-Cookie` header.
    pub fn cookie(&self, purpose: Purpose, value: &impl Serialize) -> Result<String> {
        Ok(self.header(purpose, self.sign(purpose, value)?, purpose.lifetime()))
    }

    pub fn removal(&self, purpose: Purpose) -> String {
        self.header(purpose, String::new(), Duration::ZERO)
    }

    /// It is `Lax` and not `Strict`, so that a link from a chat or from the provider arrives signed in.
    fn header(&self, purpose: Purpose, value: String, lifetime: Duration) -> String {
        let cookie = Cookie::build((self.cookie_name(purpose), value)).path("/").http_only(true).secure(self.is_https);
        cookie
            .same_site(SameSite::Lax)
            .max_age(cookie::time::Duration::seconds(lifetime.as_secs().cast_signed()))
            .to_string()
    }

    /// The prefix keeps a neighbouring subdomain from setting it.
    fn cookie_name(&self, purpose: Purpose) -> String {
        format!("{}{}", if self.is_https { "__Host-" } else { "" }, purpose.name())
    }
}
