//! Standard input and output as an MCP transport. Every request gets an answer, and a client that stops reading
//! stops the work, so that memory stays bounded.

use std::io;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServiceExt};
use sandal_adapters::{Error, ErrorCode, Toolkit};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit, mpsc, watch};

use super::handler::Handler;
use super::message::{Envelope, encode};

const MIB: usize = 1 << 20;
const LONGEST_LINE: usize = 16 * MIB;
const MOST_CALLS_RUNNING: usize = 16;
/// With more output than this unread, no further call starts.
const UNREAD_TO_PAUSE_CALLS: usize = 4 * MIB;
/// With more than this, not even a ping is taken.
const UNREAD_TO_PAUSE_INPUT: usize = 96 * MIB;
/// The memory for requests that have not been answered, and what one takes besides its text.
const REQUEST_BYTES: usize = 64 * MIB;
const REQUEST_OVERHEAD: usize = 16 * 1024;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves the tools until the client closes its end.
///
/// # Errors
///
/// If the client does not open the session as MCP requires.
pub async fn serve_stdio(toolkit: Arc<Toolkit>) -> Result<(), Error> {
    let failed =
        |error: &dyn std::fmt::Display| Error::new(ErrorCode::Config, format!("the MCP session failed: {error}"));
    let (input, output) = sockets().unwrap_or_else(|| {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        (Box::new(input), Box::new(output))
    });
    let outbox = Arc::new(Outbox {
        output: Mutex::new(output),
        unread: watch::Sender::new(0),
        turns: Semaphore::new(MOST_CALLS_RUNNING),
    });
    let (sender, messages) = mpsc::channel(1);
    tokio::spawn(read_messages(BufReader::new(input), sender, Arc::clone(&outbox)));
    match Handler::on_stdio(toolkit, Arc::clone(&outbox)).serve(Stdio { messages, outbox }).await {
        Ok(session) => session.waiting().await.map(drop).map_err(|error| failed(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(&error)),
    }
}

/// Node clients give a server sockets, which rmcp would read and write through a thread each.
#[cfg(unix)]
fn sockets() -> Option<(Input, Output)> {
    use std::os::fd::{AsFd, BorrowedFd};
    use std::os::unix::net::UnixStream;

    let socket = |stream: BorrowedFd| {
        Some(UnixStream::from(stream.try_clone_to_owned().ok()?)).filter(|socket| socket.local_addr().is_ok())
    };
    let polled =
        |socket: UnixStream| socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket)).ok();
    let (input, output) = (socket(io::stdin().as_fd())?, socket(io::stdout().as_fd())?);
    Some((Box::new(polled(input)?), Box::new(polled(output)?)))
}

#[cfg(not(unix))]
fn sockets() -> Option<(Input, Output)> {
    None
}

/// The way to the client.
pub struct Outbox {
    output: Mutex<Output>,
    /// The bytes that wait to be written.
    unread: watch::Sender<usize>,
    turns: Semaphore,
}

impl Outbox {
    /// Waits until a call may run.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        let turn = self.turns.acquire().await.ok();
        self.drained_to(UNREAD_TO_PAUSE_CALLS).await;
        turn
    }

    async fn drained_to(&self, bytes: usize) {
        let _ = self.unread.subscribe().wait_for(|unread| *unread <= bytes).await;
    }

    fn send(self: &Arc<Self>, message: &ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + use<> {
        let (outbox, line) = (Arc::clone(self), encode(message));
        let length = line.as_ref().map_or(0, Vec::len);
        outbox.unread.send_modify(|unread| *unread += length);
        async move {
            let (line, mut output) = (line?, outbox.output.lock().await);
            let written = output.write_all(&line).await;
            outbox.unread.send_modify(|unread| *unread -= length);
            written?;
            output.flush().await
        }
    }
}

async fn read_messages(
    mut input: impl AsyncBufRead + Unpin,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    outbox: Arc<Outbox>,
) -> io::Result<()> {
    let memory = Arc::new(Semaphore::new(REQUEST_BYTES));
    while let Some(line) = read_line(&mut input).await? {
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let mut envelope = Envelope::default();
        let mut message = match decode(text, &mut envelope) {
            Ok(message) => message,
            Err(error) => {
                let error = match line.len() > LONGEST_LINE {
                    true => {
                        ErrorData::invalid_request(format!("the message is longer than {LONGEST_LINE} bytes"), None)
                    }
                    false => error,
                };
                outbox.send(&ServerJsonRpcMessage::error(error.clone(), envelope.id())).await?;
                match envelope.id() {
                    // It may be the reply to a form, for which a call is waiting.
                    Some(id) if !envelope.has_method() => ClientJsonRpcMessage::error(error, Some(id)),
                    _ => continue,
                }
            }
        };
        if matches!(message, ClientJsonRpcMessage::Request(_)) {
            outbox.drained_to(UNREAD_TO_PAUSE_INPUT).await;
            let share = u32::try_from(text.len() + REQUEST_OVERHEAD).map_err(io::Error::other)?;
            let held = Arc::clone(&memory).acquire_many_owned(share).await.map_err(io::Error::other)?;
            message.insert_extension(Arc::new(held));
        }
        messages.send(message).await.map_err(io::Error::other)?;
    }
    Ok(())
}

/// The next line. Of one that is too long it keeps the start, and one byte more.
async fn read_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input.take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    let mut is_whole = line.ends_with(b"\n");
    while !is_whole {
        let mut dropped = Vec::new();
        is_whole = input.take(MIB as u64).read_until(b'\n', &mut dropped).await? == 0 || dropped.ends_with(b"\n");
    }
    Ok(Some(line))
}

fn decode<'a>(text: &'a [u8], envelope: &mut Envelope<'a>) -> Result<ClientJsonRpcMessage, ErrorData> {
    envelope.read(text)?;
    let parse = |text: &[u8]| {
        let invalid = || ErrorData::invalid_request("the message is not one that MCP defines", None);
        match serde_json::from_slice(text).map_err(|_| invalid())? {
            // rmcp takes a request that it cannot read for a notification, which nobody would answer.
            ClientJsonRpcMessage::Notification(_) if envelope.id().is_some() => Err(invalid()),
            message => Ok(message),
        }
    };
    let Some((rest, arguments)) = envelope.without_arguments(text) else { return parse(text) };
    let mut message = parse(&rest)?;
    message.insert_extension(arguments);
    Ok(message)
}

struct Stdio {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: Arc<Outbox>,
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.outbox.send(&message)
    }

    fn receive(&mut self) -> impl Future<Output = Option<ClientJsonRpcMessage>> + Send {
        self.messages.recv()
    }

    async fn close(&mut self) -> io::Result<()> {
        self.messages.close();
        Ok(())
    }
}
