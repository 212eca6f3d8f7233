//! Tests of the real `sandal-db` binary, on real databases.

#![cfg(test)]

mod ask;
mod check;
mod config;
mod docs;
mod export;
mod governed;
mod manual;
mod markdown;
mod mcp;
mod providers;
mod query;
mod released;
mod review;
mod script;
mod secrets;
mod server;
mod session;
mod shell;
mod strain;
mod support;
mod writes;
