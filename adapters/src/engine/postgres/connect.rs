//! Opens a connection. `tokio-postgres` negotiates TLS and logs in on a stream that we lend it. We then take the
//! stream back, because the driver can neither return values as text nor skip a row that is too large to hold.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::CancelToken;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};

use super::config::{Config, Host};
use super::tls::Tls;
use super::wire::Wire;
use crate::rows::Caps;
use crate::{Error, ErrorCode, Result, locked};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Connects to the first host that answers and suits. `options` are further command-line options of the session.
pub(super) async fn open(config: &Config, options: &str) -> Result<Wire> {
    let mut failure = Error::config("the database URL names no host");
    for host in &config.hosts {
        let what = format!("cannot connect to `{}`", config.target);
        failure = match tokio::time::timeout(config.timeout, log_in(config, host, options, &what)).await {
            Ok(Ok(wire)) => return Ok(wire),
            Ok(Err(error)) => error,
            Err(elapsed) => Error::connection(&what, &elapsed),
        };
    }
    Err(failure)
}

async fn log_in(config: &Config, host: &Host, options: &str, what: &str) -> Result<Wire> {
    let mut login = host.login.clone();
    if !options.is_empty() {
        login.options(format!("{} {options}", host.login.get_options().unwrap_or_default()));
    }
    let (stream, tls, owner) = dial(host, &config.tls).await.map_err(|error| Error::connection(what, &error))?;
    let (client, connection) = login.connect_raw(stream, tls).await.map_err(|error| match error.as_db_error() {
        Some(refusal) => Error::new(ErrorCode::Connection, format!("{what}: {}", refusal.message()))
            .with_sqlstate(refusal.code().code()),
        None if login.get_password().is_none() && format!("{error:?}").contains("password missing") => {
            Error::new(ErrorCode::Connection, format!("{what}: the server wants a password"))
                .with_hint("put it in the URL, in PGPASSWORD, or in a ~/.pgpass that only you can read (chmod 600)")
        }
        None => Error::connection(what, &error),
    })?;
    drop(connection);
    let stream = locked(&owner).take().ok_or_else(|| Error::new(ErrorCode::Connection, what))?;
    let canceller = Canceller { token: client.cancel_token(), host: host.clone(), tls: config.tls.clone() };
    let mut wire = Wire::new(stream, canceller);
    if let Some(suitable) = config.suitable {
        wire.batch.fetch(suitable, &[])?;
        if !wire.exchange(Caps::NONE).await?.rows.finish().get(0).is_some_and(|row| row.flag(0)) {
            return Err(Error::new(ErrorCode::Connection, format!("{what}: no host fits `target_session_attrs`")));
        }
    }
    Ok(wire)
}

/// A stream to the host and the means to secure it. Whichever the driver ends up with goes to the owner when dropped.
async fn dial(host: &Host, tls: &Tls) -> io::Result<(Lent, LendingTls, Owner)> {
    let stream: Box<dyn Stream> = match host.socket() {
        #[cfg(unix)]
        Some(path) => Box::new(tokio::net::UnixStream::connect(path).await?),
        _ => {
            let stream = TcpStream::connect((host.address.as_deref().unwrap_or(&host.name), host.port)).await?;
            stream.set_nodelay(true)?;
            let keepalive = socket2::TcpKeepalive::new().with_time(Duration::from_secs(60));
            socket2::SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
            Box::new(stream)
        }
    };
    let owner = Owner::default();
    let tls = LendingTls { tls: tls.clone(), name: host.name.clone(), owner: Arc::clone(&owner) };
    Ok((Lent { stream: Some(stream), binding: Mutex::new(None), owner: Arc::clone(&owner) }, tls, owner))
}

/// Stops a connection's statement from outside it.
pub(super) struct Canceller {
    token: CancelToken,
    host: Host,
    tls: Tls,
}

impl Canceller {
    pub async fn cancel(&self) {
        let Ok((stream, tls, owner)) = dial(&self.host, &self.tls).await else { return };
        let _ = self.token.cancel_query_raw(stream, tls).await;
        // The server hangs up once it has acted, and a pooler drops a request whose sender leaves early.
        let stream = locked(&owner).take();
        if let Some(mut stream) = stream {
            let _ = stream.read_u8().await;
        }
    }
}

type Owner = Arc<Mutex<Option<Box<dyn Stream>>>>;

struct Lent {
    stream: Option<Box<dyn Stream>>,
    binding: Mutex<Option<ChannelBinding>>,
    owner: Owner,
}

impl Lent {
    fn with<T>(&mut self, poll: impl FnOnce(Pin<&mut dyn Stream>) -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        match &mut self.stream {
            Some(stream) => poll(Pin::new(stream.as_mut())),
            None => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(stream) = self.stream.take() {
            *locked(&self.owner) = Some(stream);
        }
    }
}

impl AsyncRead for Lent {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.with(|stream| stream.poll_read(cx, buf))
    }
}

impl AsyncWrite for Lent {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.with(|stream| stream.poll_write(cx, buf))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.with(|stream| stream.poll_flush(cx))
    }

    /// Only the owner closes the stream.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl TlsStream for Lent {
    fn channel_binding(&self) -> ChannelBinding {
        locked(&self.binding).take().unwrap_or_else(ChannelBinding::none)
    }
}

struct LendingTls {
    tls: Tls,
    name: String,
    owner: Owner,
}

impl TlsConnect<Lent> for LendingTls {
    type Stream = Lent;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Lent>>;

    fn connect(mut self, mut plain: Lent) -> Self::Future {
        Box::pin(async move {
            let plain = plain.stream.take().ok_or(io::ErrorKind::NotConnected)?;
            let Ok(connector) = MakeTlsConnect::<Box<dyn Stream>>::make_tls_connect(&mut self.tls.0, &self.name);
            let secure = connector.connect(plain).await?;
            let binding = Mutex::new(Some(secure.channel_binding()));
            Ok(Lent { stream: Some(Box::new(secure)), binding, owner: self.owner })
        })
    }
}
