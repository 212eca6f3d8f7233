//! The arguments of the commands that judge, run and serve queries.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use sandal_adapters::Dialect;

use super::writes::{Consent, Keeping};

/// Text may open with hyphens, as a SQL comment does. A single such word is a mistyped option.
pub(super) fn not_an_option(text: &str) -> Result<String, &'static str> {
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
    /// postgres, mysql, sqlite or mongodb [default: the catalog's, or else postgres]
    #[arg(short, long)]
    pub dialect: Option<Dialect>,
    /// Judge names, stars and tenants by a file that `schema --catalog` wrote
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub catalog: Option<PathBuf>,
    /// A value for the next MongoDB {"$param": n}: JSON, or else text
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub params: Vec<String>,
}

#[derive(Args)]
pub struct ReviewArgs {
    /// Migration files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// postgres, mysql or mariadb [default: the database's or the catalog's, or else postgres]
    #[arg(short, long)]
    pub dialect: Option<String>,
    /// Judge by the schema of this database, which is only read: a URL, or env:NAME
    #[arg(long, conflicts_with = "catalog")]
    pub url: Option<String>,
    /// Judge by a file that `schema --catalog` wrote
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub catalog: Option<PathBuf>,
    /// The migration tool runs each file in one transaction
    #[arg(long)]
    pub in_transaction: bool,
    /// Print annotations for GitHub Actions [default: when GITHUB_ACTIONS is true]
    #[arg(long)]
    pub github: bool,
}

#[derive(Args)]
pub struct Target {
    /// A connection URL, a SQLite file, or env:NAME [default: DATABASE_URL, then the stored one]
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: Option<String>,
}

#[derive(Args)]
pub struct QueryArgs {
    /// A connection URL, a SQLite file, or env:NAME
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: String,
    #[command(flatten)]
    pub source: Source,
    /// A value for the next placeholder: JSON, or else text
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub params: Vec<String>,
    /// Print the rows as CSV
    #[arg(long)]
    pub csv: bool,
    /// Stream every row of a read, past the limits on rows and bytes
    #[arg(long, conflicts_with_all = ["jsonl", "max_rows"])]
    pub all: bool,
    #[command(flatten)]
    pub keeping: Keeping,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct SchemaArgs {
    #[command(flatten)]
    pub target: Target,
    /// Only these tables
    #[arg(value_name = "TABLE")]
    pub tables: Vec<String>,
    /// One line a table, as a model is shown it
    #[arg(long)]
    pub compact: bool,
    /// Print the whole catalog as JSON, for `check --catalog`
    #[arg(long, conflicts_with_all = ["compact", "tables"])]
    pub catalog: bool,
}

#[derive(Args)]
pub struct RoleArgs {
    #[command(flatten)]
    pub target: Target,
    /// The role's name
    #[arg(long, default_value = "sandal_agent")]
    pub name: String,
}

#[derive(Args)]
pub struct McpArgs {
    /// A connection URL, a SQLite file, or env:NAME [default: env:DATABASE_URL]
    #[arg(conflicts_with = "connections", value_hint = ValueHint::FilePath)]
    pub url: Option<String>,
    /// A TOML file of named connections, each with its own policy
    #[arg(long, value_name = "FILE")]
    pub connections: Option<PathBuf>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct ServeArgs {
    /// A TOML file with the connections and the users
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: Option<PathBuf>,
    /// Serve a sample shop with two tenants and waiting writes, with no set-up
    #[arg(long)]
    pub demo: bool,
}

#[derive(Subcommand)]
pub enum ToolCommand {
    /// List the tools that --policy declares
    List,
    /// Call one
    Call(CallArgs),
    /// Print the statement that creates the table of idempotency keys
    KeyTable {
        /// postgres, mysql, sqlite or mongodb
        #[arg(short, long, default_value = "postgres")]
        dialect: Dialect,
    },
}

#[derive(Args)]
pub struct CallArgs {
    /// A connection URL, a SQLite file, or env:NAME
    pub url: String,
    /// The tool's name
    pub name: String,
    /// Its arguments: NAME=VALUE for each, or one JSON object
    #[arg(value_name = "ARGUMENT")]
    pub arguments: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
}
