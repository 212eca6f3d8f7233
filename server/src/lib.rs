//! Serves Sandal's agent tools over MCP.
