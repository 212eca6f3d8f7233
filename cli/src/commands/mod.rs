//! One module for each command.

mod ask;
mod check;
pub mod config;
mod demo;
mod export;
mod inspect;
mod mcp;
pub mod md;
pub mod models;
mod query;
mod review;
mod serve;
mod serve_demo;
mod tool;
mod writes;

use std::io::{self, Write};

use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::failure::{Exit, Result};
use crate::shell;

pub fn run(cli: &Cli) -> Result<Exit> {
    let shared = &cli.shared;
    match &cli.command {
        None if cli.shell.catalog.any() => models::run(&cli.shell.catalog, &cli.shell.model),
        None => shell::run(&cli.shell, shared),
        Some(Command::Check(args)) => check::run(args, shared),
        Some(Command::Review(args)) => review::run(args, shared),
        Some(Command::Query(args)) => query::run(args, shared),
        Some(Command::Apply(args)) => writes::apply(args, shared),
        Some(Command::Writes(args)) => writes::list(args, shared),
        Some(Command::Approve(args)) => writes::approve(args, shared),
        Some(Command::Decline(args)) => writes::decline(args, shared),
        Some(Command::Undo(args)) => writes::undo(args, shared),
        Some(Command::Ask(args)) => ask::run(args, shared),
        Some(Command::Schema(args)) => inspect::schema(args, shared),
        Some(Command::Doctor(target)) => inspect::doctor(target, shared),
        Some(Command::Init(target)) => inspect::init(target, shared),
        Some(Command::Role(args)) => inspect::role(args, shared),
        Some(Command::Mcp(args)) => mcp::run(args, shared),
        Some(Command::Serve(args)) => serve::run(args, shared),
        Some(Command::Tool(command)) => tool::run(command, shared),
        Some(Command::Demo(model)) => demo::run(model, shared),
        Some(Command::Config(args)) => config::run(args),
        Some(Command::Md(args)) => md::run(args),
        Some(Command::Completions { shell }) => {
            // The generator panics on a failed write, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "sandal-db", &mut script);
            io::stdout().write_all(&script)?;
            Ok(Exit::Done)
        }
    }
}
