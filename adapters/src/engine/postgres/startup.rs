//! Logs in. We do this ourselves, since whether a password may be sent depends on how the server asks for it.

use std::io;

use bytes::{Buf, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::config::{Config, Want};
use super::connect::{Canceller, Channel, Route};
use super::failure::{Disclosure, Failure};
use crate::error::{Error, ErrorCode, Result};

/// No message before the first query is nearly as long.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// What the server says when `pg_hba.conf` has no line for a connection.
const NO_RULE_FOR_LOGIN: &str = "28000";

/// What the server can ask for, by the protocol's numbers.
mod request {
    pub const NOTHING: i32 = 0;
    pub const CLEAR_PASSWORD: i32 = 3;
    pub const MD5: i32 = 5;
    pub const SASL: i32 = 10;
    pub const SASL_CONTINUE: i32 = 11;
    pub const SASL_FINAL: i32 = 12;
}

/// Gives a channel that is ready for a query. `options` are further command-line options of the session.
pub(super) async fn start(config: &Config, mut route: Route, options: &str) -> Result<(Channel, Canceller)> {
    let refusal = match route.open().await {
        Ok(channel) => {
            let is_encrypted = channel.encryption.is_some();
            match Login::new(config, &route, channel).run(options).await {
                Err(error) if is_encrypted && error.sqlstate() == Some(NO_RULE_FOR_LOGIN) => error,
                started => return started,
            }
        }
        Err(error) => return Err(failed(error)),
    };
    // As in libpq, `prefer` also reaches a server that takes this login only without TLS.
    if route.encryption != Want::IfOffered {
        return Err(refusal);
    }
    route.encryption = Want::Never;
    let channel = route.open().await.map_err(failed)?;
    Login::new(config, &route, channel).run(options).await.map_err(|_| refusal)
}

fn failed(error: io::Error) -> Error {
    Error::new(ErrorCode::Connection, error.to_string())
}

fn refuse(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::Connection, why)
}

struct Login<'a> {
    config: &'a Config,
    route: &'a Route,
    channel: Channel,
    output: BytesMut,
}

impl<'a> Login<'a> {
    fn new(config: &'a Config, route: &'a Route, channel: Channel) -> Self {
        Self { config, route, channel, output: BytesMut::new() }
    }

    async fn run(mut self, options: &str) -> Result<(Channel, Canceller)> {
        let config = self.config;
        let given = config.startup.iter().map(|(name, value)| (*name, value.as_str()));
        let (own_options, given): (Vec<_>, Vec<_>) = given.partition(|(name, _)| *name == "options");
        let options = own_options.iter().map(|(_, value)| *value).chain([options]).collect::<Vec<_>>().join(" ");
        let fixed = [("user", &*config.user), ("database", &config.database), ("client_encoding", "UTF8")];
        let parameters = fixed.into_iter().chain(given).chain([("options", options.trim())]);
        frontend::startup_message(parameters.filter(|(_, value)| !value.is_empty()), &mut self.output)
            .map_err(failed)?;
        self.authenticate().await?;

        let mut route = self.route.clone();
        route.host.password = None;
        route.encryption = if self.channel.encryption.is_some() { Want::Always } else { Want::Never };
        let mut canceller = Canceller { route, process: 0, secret: 0 };
        loop {
            match self.receive().await? {
                (b'K', mut key) if key.len() == 8 => {
                    (canceller.process, canceller.secret) = (key.get_i32(), key.get_i32())
                }
                (b'Z', _) => return Ok((self.channel, canceller)),
                _ => {}
            }
        }
    }

    async fn authenticate(&mut self) -> Result<()> {
        let (asked, data) = self.next_request().await?;
        let method = match asked {
            request::NOTHING => "none",
            request::CLEAR_PASSWORD => "password",
            request::MD5 => "md5",
            request::SASL => "scram-sha-256",
            _ => return Err(refuse("the server asks for a kind of login that is not supported, such as Kerberos")),
        };
        if !self.config.methods.contains(&method) {
            return Err(refuse(format!("the server asks for the login `{method}`, which `require_auth` rules out")));
        }
        if self.config.channel_binding == Want::Always && asked != request::SASL {
            return Err(unbound());
        }
        match asked {
            request::NOTHING => return Ok(()),
            request::SASL => self.scram(&data).await?,
            request::MD5 => {
                let salt = data.first_chunk().ok_or_else(out_of_turn)?;
                let hash = md5_hash(self.config.user.as_bytes(), self.password()?, *salt);
                frontend::password_message(hash.as_bytes(), &mut self.output).map_err(failed)?;
            }
            _ => frontend::password_message(self.clear_password()?, &mut self.output).map_err(failed)?,
        }
        self.expect(request::NOTHING).await.map(drop)
    }

    fn password(&self) -> Result<&'a [u8]> {
        self.route.host.password.as_deref().map(str::as_bytes).ok_or_else(|| {
            refuse("the server wants a password")
                .with_hint("put it in the URL, in PGPASSWORD, or in a ~/.pgpass that only you can read (chmod 600)")
        })
    }

    /// A password from the environment or a file may be meant for another host than the one that a URL names.
    fn clear_password(&self) -> Result<&'a [u8]> {
        let password = self.password()?;
        let is_verified = self.channel.encryption.as_ref().is_some_and(|encryption| encryption.is_verified);
        if self.config.is_password_in_url || is_verified || self.route.host.socket().is_some() {
            return Ok(password);
        }
        Err(refuse("the server asks for the password in clear and has not proved who it is, so it was not sent")
            .with_hint("use `sslmode=verify-full`, or put the password in the URL"))
    }

    async fn scram(&mut self, offered: &[u8]) -> Result<()> {
        let offers = |mechanism: &str| offered.split(|byte| *byte == 0).any(|name| name == mechanism.as_bytes());
        let end_point = self.channel.encryption.as_ref().and_then(|encryption| encryption.end_point.clone());
        let (mechanism, binding) = match (end_point, self.config.channel_binding) {
            (Some(hash), Want::IfOffered | Want::Always) if offers(SCRAM_SHA_256_PLUS) => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
            }
            (_, Want::Always) => return Err(unbound()),
            _ if !offers(SCRAM_SHA_256) => return Err(refuse("the server offers no SCRAM login")),
            (Some(_), Want::IfOffered) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            _ => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        let mut scram = ScramSha256::new(self.password()?, binding);
        frontend::sasl_initial_response(mechanism, scram.message(), &mut self.output).map_err(failed)?;
        scram.update(&self.expect(request::SASL_CONTINUE).await?).map_err(failed)?;
        frontend::sasl_response(scram.message(), &mut self.output).map_err(failed)?;
        scram.finish(&self.expect(request::SASL_FINAL).await?).map_err(failed)
    }

    async fn expect(&mut self, wanted: i32) -> Result<BytesMut> {
        let (asked, data) = self.next_request().await?;
        if asked == wanted { Ok(data) } else { Err(out_of_turn()) }
    }

    async fn next_request(&mut self) -> Result<(i32, BytesMut)> {
        loop {
            match self.receive().await? {
                (b'R', mut body) if body.len() >= 4 => return Ok((body.get_i32(), body)),
                (b'N', _) => {}
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// Sends what is waiting, and reads one message and no more.
    async fn receive(&mut self) -> Result<(u8, BytesMut)> {
        let stream = &mut self.channel.stream;
        stream.write_all(&self.output.split()).await.map_err(failed)?;
        stream.flush().await.map_err(failed)?;
        let mut header = [0; 5];
        stream.read_exact(&mut header).await.map_err(|_| refuse("the server hung up during the login"))?;
        let [tag, length @ ..] = header;
        let length = (u32::from_be_bytes(length) as usize).checked_sub(4).filter(|length| *length < MAX_MESSAGE_BYTES);
        let mut body = BytesMut::zeroed(length.ok_or_else(out_of_turn)?);
        stream.read_exact(&mut body).await.map_err(failed)?;
        match tag {
            b'E' => {
                let error = Failure::parse(&body).into_error(Disclosure::Everything);
                Err(refuse(error.message()).with_sqlstate(error.sqlstate().unwrap_or(NO_RULE_FOR_LOGIN)))
            }
            _ => Ok((tag, body)),
        }
    }
}

fn out_of_turn() -> Error {
    refuse("the server does not log in as PostgreSQL does")
}

fn unbound() -> Error {
    refuse("the server does not offer the channel binding that `channel_binding=require` demands")
}
