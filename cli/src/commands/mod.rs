//! One module for each command.

mod check;
pub mod md;

use std::io::{self, Write};

use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::failure::{Exit, Result};

pub fn run(cli: &Cli) -> Result<Exit> {
    let shared = &cli.shared;
    match &cli.command {
        None => Err(crate::failure::Failure::usage("no command given")),
        Some(Command::Check(args)) => check::run(args, shared),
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
