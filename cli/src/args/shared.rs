//! The options that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use clap::{Args, ValueEnum, value_parser};
use sandal_adapters::Policy;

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
    /// The most rows that a read returns, in place of the policy's limits
    #[arg(long, global = true, value_name = "ROWS", value_parser = value_parser!(u64).range(1..=u64::from(u32::MAX)))]
    pub max_rows: Option<u64>,
    /// How long a statement may run, such as 90s or 5min, in place of the policy's limits
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Who is asking, for the audit log and for domain tools that bind it
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    pub requester: Option<String>,
    /// Whose rows may be reached, under a policy with [tenancy]
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    pub tenant: Option<String>,
    /// Show masked values as they are. A model still gets only masks
    #[arg(long, global = true)]
    pub unmasked: bool,
    /// Where writes are kept: a SQLite file, a PostgreSQL URL or env:NAME [default: ~/.sandal/ledger.db]
    #[arg(long, global = true, value_name = "FILE_OR_URL", value_parser = NonEmpty::new())]
    pub ledger: Option<String>,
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

/// A duration as a policy writes it, or a number of seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let unit = if text.parse::<u64>().is_ok() { "s" } else { "" };
    let policy = Policy::from_toml(&format!("limits.timeout = {}", toml::Value::from(format!("{text}{unit}"))));
    policy.map(|policy| policy.limits.timeout).map_err(|_| "write a time above zero, such as `500ms`, `30s` or `5min`")
}
