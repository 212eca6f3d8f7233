//! Serves Sandal's agent tools over MCP. It holds no rule of its own.

mod mcp;

pub use mcp::serve_stdio;
