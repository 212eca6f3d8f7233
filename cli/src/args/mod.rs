//! The command line.

mod database;
mod shared;
mod shell;
mod writes;

use clap::{Parser, Subcommand};

pub use self::{database::*, shared::*, shell::*, writes::*};

const AFTER_HELP: &str = "\
With no command, sandal-db opens a shell that takes questions in plain language, SQL or mongosh.
Exit codes: 0 allowed or done, 1 blocked, 2 bad usage or configuration, 3 needs approval, 4 the database failed,
5 an export was cut, 6 a write was committed but its answer could not be printed.";

/// A guardrail between AI agents and databases
#[derive(Parser)]
#[command(name = "sandal-db", bin_name = "sandal-db", version, after_help = AFTER_HELP, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub shell: ShellArgs,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Judge a query without a database
    Check(CheckArgs),
    /// Review migration files for what would fail, lose data or block traffic
    Review(ReviewArgs),
    /// Run a query through the guard
    Query(QueryArgs),
    /// Run the statements of a file under one approval, all or none
    Apply(ApplyArgs),
    /// List the writes in the ledger, or show one
    Writes(WritesArgs),
    /// Approve and run a write that waits in the ledger
    Approve(AnswerArgs),
    /// Decline a write that waits in the ledger
    Decline(DeclineArgs),
    /// Restore the rows that a write changed
    Undo(AnswerArgs),
    /// Answer one question in plain language
    Ask(AskArgs),
    /// List the tables and columns that the policy lets a caller see
    Schema(SchemaArgs),
    /// Report whether this login is stronger than a reader needs to be
    Doctor(Target),
    /// Print a first policy, drafted from the names, types and keys of a database
    Init(Target),
    /// Print the least-privilege role for a database
    Role(RoleArgs),
    /// Serve the guard to an agent, over MCP on standard input and output
    Mcp(McpArgs),
    /// Serve a team: MCP over HTTP, and a page where a person approves
    Serve(ServeArgs),
    /// List and call the domain tools that a policy declares
    #[command(subcommand, visible_alias = "tools")]
    Tool(ToolCommand),
    /// See the guard at work on a sample shop, with no server or key
    Demo(ModelFlags),
    /// Show or change the stored settings
    Config(Box<ConfigArgs>),
    /// Render Markdown in the terminal
    #[command(visible_alias = "markdown")]
    Md(MdArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}
