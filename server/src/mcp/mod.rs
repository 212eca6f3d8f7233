//! The toolkit as an MCP server.

mod approval;
mod handler;
mod message;
mod stdio;

pub use stdio::serve_stdio;
