//! An OpenID Connect provider: its keys, the tokens that it signs, and signing in through it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use reqwest::{Client, RequestBuilder, Url};
use sandal_adapters::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Claims, Denial, are_equal, random, sha256};
use crate::config::{self, ClaimTest, Host, Oidc, invalid};

const PATIENCE: Duration = Duration::from_secs(5);
/// A key that the provider has withdrawn is dropped after this long.
const KEYS_LAST: Duration = Duration::from_mins(10);
/// While the provider is away, its last keys serve for this long.
const KEYS_LAST_IN_AN_OUTAGE: Duration = Duration::from_hours(12);
/// Tokens with made-up key ids must not turn into a flood of requests.
const BETWEEN_FETCHES: Duration = Duration::from_secs(2);
const CLOCK_SKEW_SECONDS: u64 = 10;

pub struct Provider {
    settings: Oidc,
    client_secret: Option<String>,
    /// The groups that the server's file names. A session keeps no others.
    known_groups: Vec<String>,
    client: Client,
    published: Mutex<Option<Arc<Published>>>,
    /// When the last fetch ended. One runs at a time.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

struct Published {
    discovery: Discovery,
    /// With their ids.
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
    userinfo_endpoint: Option<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

/// What ties the provider's answer to the browser that set out.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    /// The page to show afterwards.
    pub next: String,
}

impl Attempt {
    pub fn new(next: String) -> Result<Self> {
        Ok(Self { state: random()?, nonce: random()?, verifier: random()?, next })
    }
}

impl Provider {
    pub fn new(settings: &Oidc, known_groups: Vec<String>, host: &dyn Host) -> Result<Self> {
        if private_url(&settings.issuer).is_none() {
            return Err(invalid("`oidc.issuer` must be an `https://` URL, unless it is on loopback"));
        }
        if settings.audience.trim().is_empty() {
            return Err(invalid("`oidc.audience` is empty"));
        }
        let secret = settings.client_secret.as_deref().map(|secret| config::secret(host, "oidc.client_secret", secret));
        Ok(Self {
            settings: settings.clone(),
            client_secret: secret.transpose()?,
            known_groups,
            client: super::client(PATIENCE)?,
            published: Mutex::default(),
            last_fetch: tokio::sync::Mutex::default(),
        })
    }

    pub fn issuer(&self) -> &str {
        &self.settings.issuer
    }

    pub fn audience(&self) -> &str {
        &self.settings.audience
    }

    pub fn signs_people_in(&self) -> bool {
        self.settings.client_id.is_some()
    }

    pub async fn verify_access_token(&self, token: &str) -> Result<Claims, Denial> {
        self.interpret(&self.verify(token, &self.settings.audience).await?)
    }

    /// Where to send a browser to sign in.
    pub async fn sign_in_url(&self, attempt: &Attempt, callback: &str) -> Result<String, Denial> {
        let published = self.published(|_| true).await?;
        let mut url =
            published.discovery.authorization_endpoint.as_deref().and_then(private_url).ok_or(Denial::ProviderAway)?;
        let scopes =
            self.settings.scopes.as_ref().map_or_else(|| "profile email".to_owned(), |scopes| scopes.join(" "));
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", self.client_id()?),
            ("redirect_uri", callback),
            ("scope", &format!("openid {scopes}")),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &sha256(&attempt.verifier)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url.into())
    }

    /// Trades the code that the browser brought back for what the provider says of the person.
    pub async fn finish_sign_in(
        &self,
        attempt: &Attempt,
        state: &str,
        code: &str,
        callback: &str,
    ) -> Result<Claims, Denial> {
        #[derive(Deserialize)]
        struct Tokens {
            id_token: String,
            access_token: String,
        }
        if !are_equal(state, &attempt.state) {
            return Err(Denial::BadToken("the answer is for another attempt to sign in"));
        }
        let (published, client_id) = (self.published(|_| true).await?, self.client_id()?);
        let endpoint =
            published.discovery.token_endpoint.as_deref().and_then(private_url).ok_or(Denial::ProviderAway)?;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("client_id", client_id),
            ("code_verifier", &attempt.verifier),
        ];
        let takes =
            |method: &str| published.discovery.token_endpoint_auth_methods_supported.iter().any(|it| it == method);
        let mut request = self.client.post(endpoint);
        match &self.client_secret {
            Some(secret) if takes("client_secret_post") && !takes("client_secret_basic") => {
                form.push(("client_secret", secret));
            }
            Some(secret) => {
                // RFC 6749 has both parts form-encoded before they are joined.
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(client_id), Some(encoded(secret)));
            }
            None => {}
        }
        let tokens: Tokens = fetch(request.form(&form)).await?;
        let mut claims = self.verify(&tokens.id_token, client_id).await?;
        if !claims.get("nonce").and_then(Value::as_str).is_some_and(|nonce| are_equal(nonce, &attempt.nonce)) {
            return Err(Denial::BadToken("the token is for another attempt to sign in"));
        }
        if claims.get("azp").is_some_and(|party| party != client_id) {
            return Err(Denial::BadToken("the token was issued to another client"));
        }
        // Many providers give groups and organisations only here.
        if let Some(endpoint) = published.discovery.userinfo_endpoint.as_deref().and_then(private_url) {
            let more: Map<String, Value> = fetch(self.client.get(endpoint).bearer_auth(tokens.access_token)).await?;
            if more.get("sub") == claims.get("sub") {
                claims = more.into_iter().chain(claims).collect();
            }
        }
        self.interpret(&claims)
    }

    fn client_id(&self) -> Result<&str, Denial> {
        self.settings.client_id.as_deref().ok_or(Denial::BadToken("the server has no `oidc.client_id`"))
    }

    async fn verify(&self, token: &str, audience: &str) -> Result<Map<String, Value>, Denial> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Denial::BadToken("the token is not known, and is no signed JWT"))?;
        let fits = |id: &Option<String>| header.kid.is_none() || *id == header.kid;
        let published = self.published(|published| published.keys.iter().any(|(id, _)| fits(id))).await?;
        // The algorithm must be of the key's own family, and no key here is a shared secret.
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);
        for (_, key) in published.keys.iter().filter(|(id, _)| fits(id)) {
            match jsonwebtoken::decode(token, key, &validation).map_err(jsonwebtoken::errors::Error::into_kind) {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => return Err(Denial::BadToken("the token has expired")),
                Err(ErrorKind::ImmatureSignature) => return Err(Denial::BadToken("the token is not valid yet")),
                Err(ErrorKind::InvalidAudience) => return Err(Denial::BadToken("the token is for another audience")),
                Err(ErrorKind::InvalidIssuer) => return Err(Denial::BadToken("the token is from another issuer")),
                Err(ErrorKind::MissingRequiredClaim(_)) => {
                    return Err(Denial::BadToken("the token lacks exp, iss or aud"));
                }
                Err(_) => {}
            }
        }
        Err(Denial::BadToken("the token is not signed by the provider"))
    }

    fn interpret(&self, claims: &Map<String, Value>) -> Result<Claims, Denial> {
        let text = |name: &str| match claim(claims, name)? {
            Value::String(text) if !text.trim().is_empty() => Some(text.clone()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        };
        let has = |name: &str, wanted: &Value| {
            claim(claims, name)
                .is_some_and(|value| value == wanted || value.as_array().is_some_and(|all| all.contains(wanted)))
        };
        let passes = |test: &Option<ClaimTest>| test.as_ref().is_some_and(|test| has(&test.claim, &test.value));
        let Oidc { name_claim, tenant_claim, groups_claim, approvers, unmasked, .. } = &self.settings;
        let tenant =
            tenant_claim.as_deref().map(|name| text(name).ok_or(Denial::BadToken("the token names no tenant")));
        let is_member = |group: &&String| has(groups_claim.as_deref().unwrap_or("groups"), &group.as_str().into());
        Ok(Claims {
            name: text(name_claim.as_deref().unwrap_or("sub")).ok_or(Denial::BadToken("the token names nobody"))?,
            tenant: tenant.transpose()?,
            groups: self.known_groups.iter().filter(is_member).cloned().collect(),
            approves: passes(approvers),
            unmasked: passes(unmasked),
        })
    }

    /// What the provider publishes. It is fetched again when it is old or does not `suffice`, as after a new key.
    async fn published(&self, suffices: impl Fn(&Published) -> bool) -> Result<Arc<Published>, Denial> {
        let known = || self.published.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let usable = || known().filter(|published| published.fetched.elapsed() < KEYS_LAST_IN_AN_OUTAGE);
        let mut last_fetch = match usable().filter(|published| suffices(published)) {
            Some(published) if published.fetched.elapsed() < KEYS_LAST => return Ok(published),
            // One caller refreshes old keys, and the others do not wait for that.
            Some(published) => match self.last_fetch.try_lock() {
                Ok(last_fetch) => last_fetch,
                Err(_) => return Ok(published),
            },
            None => self.last_fetch.lock().await,
        };
        if last_fetch.is_none_or(|last| last.elapsed() >= BETWEEN_FETCHES) {
            if let Ok(published) = self.discover().await {
                *self.published.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(published));
            }
            *last_fetch = Some(Instant::now());
        }
        usable().ok_or(Denial::ProviderAway)
    }

    async fn discover(&self) -> Result<Published, Denial> {
        #[derive(Deserialize)]
        struct Keys {
            keys: Vec<Value>,
        }
        let url = format!("{}/.well-known/openid-configuration", self.issuer().trim_end_matches('/'));
        let discovery: Discovery = fetch(self.client.get(url)).await?;
        let Some(keys_url) = private_url(&discovery.jwks_uri).filter(|_| discovery.issuer == self.issuer()) else {
            tracing::warn!(says = discovery.issuer, "the provider names another issuer, or serves its keys in clear");
            return Err(Denial::ProviderAway);
        };
        let signs = |key: &Jwk| {
            !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
                && key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        };
        // A key of a kind that is not known here must not spoil the others.
        let keys = fetch::<Keys>(self.client.get(keys_url)).await?.keys.into_iter();
        let keys = keys.filter_map(|key| serde_json::from_value(key).ok()).filter(signs);
        let keys = keys.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)));
        Ok(Published { keys: keys.collect(), discovery, fetched: Instant::now() })
    }
}

/// A claim by its name, or by a dotted path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        let (first, rest) = name.split_once('.')?;
        claim(claims.get(first)?.as_object()?, rest)
    })
}

/// The URL, if nobody on the way could read or change what is sent to it.
fn private_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    (url.scheme() == "https" || (url.scheme() == "http" && is_loopback)).then_some(url)
}

async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Denial> {
    let answer = async { request.send().await?.error_for_status()?.json().await };
    answer.await.map_err(|error| {
        tracing::warn!(%error, "a request to the identity provider failed");
        Denial::ProviderAway
    })
}
