//! The toolkit as an MCP server.

mod approval;
mod handler;
mod http;
mod message;
mod plain;
mod stdio;
mod tools;

pub use self::{http::Endpoint, stdio::serve_stdio};
