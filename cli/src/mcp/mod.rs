//! `sandal-db mcp`: the adapters' agent tools, served over MCP on standard input and output.

mod approval;
mod connections;
mod server;
mod transport;

use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use self::server::Server;
use crate::args::{McpArgs, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::wait::Waiter;

pub fn run(args: &McpArgs, shared: &Shared) -> Result<Exit> {
    let waiter = Waiter::single_threaded()?;
    let toolkit = Arc::new(waiter.quietly(async { connections::toolkit(args, shared) })??);
    let served = waiter.quietly(serve(Server::new(Arc::clone(&toolkit))));
    waiter.finish(toolkit.close());
    served?.map(|()| Exit::Done)
}

/// Serves until the client closes its end.
async fn serve(server: Server) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| Failure::usage(format_args!("the MCP session failed: {error}"));
    match server.serve(transport::Stdio::open()).await {
        Ok(session) => session.waiting().await.map(drop).map_err(|error| failed(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(&error)),
    }
}
