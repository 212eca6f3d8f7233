//! Standard input and output as an MCP transport.
//!
//! rmcp reads the requests. Responses are written here, so that a tool's JSON text can be its structured content as it
//! stands: parsing it first would round long numbers, and cost more than the query.

use std::io;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::Mutex;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Stdio {
    requests: AsyncRwTransport<RoleServer, Input, DuplexStream>,
    output: Arc<Mutex<Output>>,
}

impl Stdio {
    pub fn open() -> Self {
        let (input, output) = sockets().unwrap_or_else(|| {
            let (input, output) = rmcp::transport::io::stdio_pipes();
            (Box::new(input), Box::new(output))
        });
        let output = Arc::new(Mutex::new(output));
        // rmcp's reader answers malformed requests itself, and those lines must take their turn with ours.
        let (complaints, to_forward) = tokio::io::duplex(1024);
        let (mut lines, forward_to) = (BufReader::new(to_forward).lines(), Arc::clone(&output));
        tokio::spawn(async move {
            while let Some(line) = lines.next_line().await? {
                write_line(&forward_to, line.into_bytes()).await?;
            }
            io::Result::Ok(())
        });
        Self { requests: AsyncRwTransport::new(input, complaints), output }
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

async fn write_line(output: &Mutex<Output>, mut line: Vec<u8>) -> io::Result<()> {
    line.push(b'\n');
    let mut output = output.lock().await;
    output.write_all(&line).await?;
    output.flush().await
}

fn encode(message: &ServerJsonRpcMessage) -> serde_json::Result<Vec<u8>> {
    let ServerJsonRpcMessage::Response(response) = message else { return serde_json::to_vec(message) };
    let ServerResult::CallToolResult(result) = &response.result else { return serde_json::to_vec(message) };
    let json = result.content.first().and_then(|content| content.as_text()).map_or("{}", |content| &content.text);
    let mut line = Vec::with_capacity(json.len() * 5 / 2 + 256);
    line.extend(br#"{"jsonrpc":"2.0","id":"#);
    serde_json::to_writer(&mut line, &response.id)?;
    line.extend(br#","result":"#);
    serde_json::to_writer(&mut line, result)?;
    // The result's closing brace gives way to one more field.
    line.pop();
    [r#","structuredContent":"#, json, "}}"].iter().for_each(|part| line.extend(part.as_bytes()));
    Ok(line)
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let output = Arc::clone(&self.output);
        async move { write_line(&output, encode(&message)?).await }
    }

    fn receive(&mut self) -> impl Future<Output = Option<ClientJsonRpcMessage>> + Send {
        self.requests.receive()
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.requests.close()
    }
}
