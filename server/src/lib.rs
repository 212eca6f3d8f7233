//! Serves Sandal's agent tools over MCP, and the page where a person approves their writes. It holds no rule of its
//! own: it is the toolkit and the ledger behind an identity.

mod config;
mod desk;
mod http;
mod identity;
mod mcp;
mod page;
mod team;

pub use crate::{
    config::{Config, Host},
    http::Server,
    mcp::serve_stdio,
};
