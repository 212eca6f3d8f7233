//! The command line.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser as NonEmpty};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, value_parser};
use sandal_adapters::Dialect;

use crate::model::Provider;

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
    /// Run a query through the guard
    Query(QueryArgs),
    /// Answer one question in plain language
    Ask(AskArgs),
    /// List the tables and columns that the policy lets a caller see
    Schema(SchemaArgs),
    /// Report whether this login is stronger than a reader needs to be
    Doctor(Target),
    /// Print the least-privilege role for a database
    Role(RoleArgs),
    /// Serve the guard to an agent, over MCP on standard input and output
    Mcp(McpArgs),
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

impl Shared {
    pub fn wants_json(&self) -> bool {
        self.json || self.jsonl
    }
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
pub struct Target {
    /// A connection URL, a SQLite file, or env:NAME [default: DATABASE_URL, then the stored one]
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: Option<String>,
}

#[derive(Args, Default)]
pub struct Consent {
    /// Approve a write, up to the rows that its preview counts
    #[arg(short, long)]
    pub yes: bool,
    /// Approve a write that needs a phrase; implies --yes
    #[arg(long, value_name = "PHRASE")]
    pub confirm: Option<String>,
    /// Roll back a write that changes more rows than this, cascades included
    #[arg(long, value_name = "ROWS")]
    pub max_affected: Option<u64>,
    /// With --yes: run a write that could not be counted, with no ceiling
    #[arg(long, conflicts_with = "max_affected")]
    pub accept_uncounted: bool,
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
    /// Preview a write, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub consent: Consent,
    /// Print the rows as CSV
    #[arg(long)]
    pub csv: bool,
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
    #[command(flatten)]
    pub caller: Caller,
}

#[derive(Args)]
pub struct Caller {
    /// Who is asking, for the audit log and for domain tools that bind it
    #[arg(long, value_name = "NAME")]
    pub requester: Option<String>,
    /// Their tenant, likewise
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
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
    #[command(flatten)]
    pub caller: Caller,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Model options")]
pub struct ModelFlags {
    /// google, openai or anthropic [default: the stored one, then whichever has a key]
    #[arg(short, long, value_name = "NAME")]
    pub provider: Option<Provider>,
    /// The model [default: the stored one, then the provider's]
    #[arg(short, long, value_name = "NAME")]
    pub model: Option<String>,
    /// The provider's API key [default: the environment, then the stored one]
    #[arg(short, long)]
    pub key: Option<String>,
    /// Another server for the model: an OpenAI-compatible one, unless --provider says otherwise
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Give up when the model sends nothing for this long [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    pub model_timeout: Option<u64>,
    /// Keep the values of rows from the model: results and statistics are only shown
    #[arg(long)]
    pub no_rows: bool,
    /// Render answers as Markdown (the default)
    #[arg(long, overrides_with = "no_markdown")]
    pub markdown: bool,
    /// Print answers as the model wrote them
    #[arg(long)]
    pub no_markdown: bool,
}

impl ModelFlags {
    /// The flags that still hold after a change of provider. A key must not follow to another one.
    pub fn shared(&self) -> Self {
        Self { provider: None, model: None, key: None, base_url: None, ..self.clone() }
    }
}

#[derive(Args)]
pub struct CatalogFlags {
    /// List the models of one provider, or of all
    #[arg(long, value_name = "PROVIDER")]
    pub models: Option<Option<Provider>>,
    /// Choose the default model from a list
    #[arg(long)]
    pub select_model: bool,
}

impl CatalogFlags {
    pub fn any(&self) -> bool {
        self.models.is_some() || self.select_model
    }
}

#[derive(Args)]
pub struct ShellArgs {
    #[command(flatten)]
    pub target: Target,
    /// Run a model's reads without asking
    #[arg(long)]
    pub auto_read: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub catalog: CatalogFlags,
}

#[derive(Args)]
pub struct AskArgs {
    /// A connection URL, a SQLite file, or env:NAME
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: String,
    /// The question, in plain language
    #[arg(required = true)]
    pub question: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub model: ModelFlags,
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

#[derive(Args)]
pub struct ConfigArgs {
    /// Show the settings, with secrets masked (the default)
    #[arg(long)]
    pub show: bool,
    /// Print where the settings are stored
    #[arg(long)]
    pub path: bool,
    /// List the saved connections
    #[arg(long)]
    pub connections: bool,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub catalog: CatalogFlags,
}

#[derive(Args, Default, PartialEq)]
pub struct Changes {
    /// Store the default database, with any password that the URL holds
    #[arg(long, value_name = "URL", value_parser = NonEmpty::new())]
    pub set_db: Option<String>,
    /// Store a Google Gemini key
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_gemini: Option<String>,
    /// Store an OpenAI key
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_openai: Option<String>,
    /// Store an Anthropic key
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_anthropic: Option<String>,
    /// Store a key for the provider that its shape shows, or else for the default one
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_key: Option<String>,
    /// Store the default provider: google, openai or anthropic
    #[arg(long, value_name = "NAME")]
    pub set_provider: Option<Provider>,
    /// Store the default model
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub set_model: Option<String>,
    /// Store whether answers are rendered as Markdown
    #[arg(long, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub set_markdown: Option<bool>,
    /// Remove a provider's stored key, or all of them
    #[arg(long, value_name = "PROVIDER", num_args = 0..=1, default_missing_value = "all")]
    pub remove_key: Option<String>,
    /// Remove a saved connection
    #[arg(long, value_name = "NUMBER_OR_URL")]
    pub remove_connection: Option<String>,
}

impl Changes {
    pub fn any(&self) -> bool {
        *self != Self::default()
    }
}
