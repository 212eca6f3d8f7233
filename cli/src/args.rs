//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, value_parser};
use sandal_core::Dialect;

const AFTER_HELP: &str = "\
With no command, sandal-db opens a shell that takes questions in plain language, SQL or mongosh.
Exit codes: 0 allowed or done, 1 blocked, 2 bad usage or configuration, 3 needs approval, 4 the database failed.";

/// A guardrail between AI agents and databases
#[derive(Parser)]
#[command(name = "sandal-db", bin_name = "sandal-db", version, after_help = AFTER_HELP, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Judge a query without a database
    Check(CheckArgs),
    /// Render Markdown in the terminal
    #[command(visible_alias = "markdown")]
    Md(MdArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ModeArg {
    ReadOnly,
    ReadWrite,
}

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// A TOML policy; the flags below override it
    #[arg(long, global = true, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Whether writes may be approved [default: read-only; in the shell, read-write]
    #[arg(long, global = true, ignore_case = true)]
    pub mode: Option<ModeArg>,
    /// A write of more rows than this is dangerous [default: 50]
    #[arg(long, global = true, value_name = "ROWS")]
    pub threshold: Option<u64>,
    /// Block wipes and admin tasks (the default)
    #[arg(long, global = true, overrides_with = "no_strict")]
    pub strict: bool,
    /// The same as --allow-full-wipe
    #[arg(long, global = true)]
    pub no_strict: bool,
    /// Let a person approve wipes and admin tasks
    #[arg(long, global = true)]
    pub allow_full_wipe: bool,
    /// Let a person approve admin tasks
    #[arg(long, global = true)]
    pub allow_admin: bool,
    /// Append one JSON line to this file for each operation on a database
    #[arg(long, global = true, value_name = "FILE")]
    pub audit: Option<PathBuf>,
    /// Answer in JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// With check and query: read one {"query", "params"} a line, and answer each with a line
    #[arg(long, global = true)]
    pub jsonl: bool,
}

/// Text may open with hyphens, as a SQL comment does. A single such word is a mistyped option.
fn not_an_option(text: &str) -> Result<String, &'static str> {
    let is_option = text.len() > 1 && text.starts_with('-') && !text.contains(char::is_whitespace);
    if is_option { Err("there is no such option") } else { Ok(text.to_owned()) }
}

#[derive(Args)]
pub struct Source {
    /// The query [default: standard input]
    #[arg(conflicts_with = "file", allow_hyphen_values = true, value_parser = not_an_option)]
    pub query: Option<String>,
    /// Read the query, or the --jsonl lines, from a file
    #[arg(short, long, value_hint = ValueHint::FilePath)]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub source: Source,
    /// postgres, mysql, sqlite or mongodb
    #[arg(short, long, default_value = "postgres")]
    pub dialect: Dialect,
    /// A value for the next MongoDB {"$param": n}: JSON, or else text
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub params: Vec<String>,
}

#[derive(Args)]
pub struct MdArgs {
    /// A file, or the Markdown itself [default: standard input]
    #[arg(value_name = "FILE_OR_TEXT", allow_hyphen_values = true, value_parser = not_an_option)]
    pub source: Option<String>,
    /// Wrap at this many columns [default: the terminal's width, at most 100]
    #[arg(short, long, value_name = "COLUMNS", value_parser = value_parser!(u16).range(10..))]
    pub width: Option<u16>,
}
