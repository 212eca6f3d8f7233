//! Opens a connection: the socket, TLS, and the choice among several hosts.

use std::io;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::config::{Config, Host, Liveness, Want};
use super::tls::{Encryption, Tls};
use crate::error::{Error, ErrorCode, Result};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// The way to one server.
#[derive(Clone)]
pub(super) struct Route {
    pub host: Host,
    pub encryption: Want,
    tls: Tls,
    is_tls_direct: bool,
    liveness: Liveness,
}

/// A stream on which nothing of the protocol has been said.
pub(super) struct Channel {
    pub stream: Box<dyn Stream>,
    pub encryption: Option<Encryption>,
}

impl Route {
    pub fn new(config: &Config, host: &Host) -> Self {
        Self {
            host: host.clone(),
            encryption: if host.socket().is_some() { Want::Never } else { config.encryption },
            tls: config.tls.clone(),
            is_tls_direct: config.is_tls_direct,
            liveness: config.liveness.clone(),
        }
    }

    pub async fn open(&self) -> io::Result<Channel> {
        let mut stream = self.dial().await?;
        if self.encryption == Want::Never {
            return Ok(Channel { stream, encryption: None });
        }
        if !self.is_tls_direct {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            stream.write_all(&request).await?;
            match (stream.read_u8().await?, self.encryption) {
                (b'S', _) => {}
                (b'N', Want::IfOffered) => return Ok(Channel { stream, encryption: None }),
                (b'N', _) => return Err(io::Error::other("the server does not offer TLS, which the settings demand")),
                _ => return Err(io::Error::other("the server did not answer the request for TLS as PostgreSQL does")),
            }
        }
        let (stream, encryption) = self.tls.secure(stream, &self.host.name).await?;
        Ok(Channel { stream: Box::new(stream), encryption: Some(encryption) })
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        #[cfg(unix)]
        if let Some(path) = self.host.socket() {
            return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
        }
        let Host { name, address, port, .. } = &self.host;
        let stream = TcpStream::connect((address.as_deref().unwrap_or(name), *port)).await?;
        stream.set_nodelay(true)?;
        let socket = socket2::SockRef::from(&stream);
        if let Some(keepalive) = &self.liveness.keepalive {
            socket.set_tcp_keepalive(keepalive)?;
        }
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(self.liveness.user_timeout)?;
        Ok(Box::new(stream))
    }
}

/// Stops a connection's statement from outside it.
pub(super) struct Canceller {
    pub route: Route,
    /// The number that the server gave the session. A pooler makes one up.
    pub process: i32,
    pub secret: i32,
}

impl Canceller {
    pub async fn cancel(&self) {
        let Ok(Channel { mut stream, .. }) = self.route.open().await else { return };
        let mut request = BytesMut::new();
        frontend::cancel_request(self.process, self.secret, &mut request);
        // The server hangs up once it has acted, and a pooler drops a request whose sender leaves early.
        if stream.write_all(&request).await.is_ok() && stream.flush().await.is_ok() {
            let _ = stream.read_u8().await;
        }
    }
}

/// Tries each host in turn with `attempt`, which is also given the query that a suitable one answers with true.
pub(super) async fn first_that_suits<T, F: Future<Output = Result<T>>>(
    config: &Config,
    attempt: impl Fn(Route, Option<&'static str>) -> F,
) -> Result<T> {
    let mut hosts: Vec<_> = config.hosts.iter().collect();
    if config.shuffles_hosts {
        hosts.sort_by_cached_key(|_| crate::token());
    }
    let mut failure = Error::config("the database URL names no host");
    for suitable in config.suitable {
        for host in &hosts {
            failure = match tokio::time::timeout(config.timeout, attempt(Route::new(config, host), *suitable)).await {
                Ok(Ok(opened)) => return Ok(opened),
                Ok(Err(error)) => error,
                Err(_) => {
                    let waited = humantime::format_duration(config.timeout);
                    Error::new(ErrorCode::Connection, format!("the server did not answer within {waited}"))
                }
            };
        }
    }
    Err(failure.after(&format!("cannot connect to `{}`", config.target)))
}
