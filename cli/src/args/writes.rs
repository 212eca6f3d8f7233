//! The arguments of the commands that approve, list and undo writes.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use sandal_adapters::WriteState;

#[derive(Args, Default)]
#[command(next_help_heading = "Approval options")]
pub struct Consent {
    /// Preview a write, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Leave a write in the ledger for someone to approve
    #[arg(long, conflicts_with_all = ["dry_run", "yes", "confirm"])]
    pub propose: bool,
    /// Run a write and roll it back first, for exact numbers
    #[arg(long)]
    pub rehearse: bool,
    /// Approve a write, for the rows that its preview shows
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

/// What the ledger keeps of a new write.
#[derive(Args, Default)]
pub struct Keeping {
    /// Keep none of the old values, as for an erasure. The write cannot be undone
    #[arg(long)]
    pub no_undo: bool,
    /// Why the write is wanted, for its approver
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// A connection URL, a SQLite file, or env:NAME
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: String,
    /// The statements, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    #[command(flatten)]
    pub keeping: Keeping,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct WritesArgs {
    #[command(flatten)]
    pub target: super::Target,
    /// Show this write
    pub id: Option<String>,
    /// Only pending, declined, expired, applied, failed, unknown or undone writes
    #[arg(long, conflicts_with = "id")]
    pub state: Option<WriteState>,
    /// Only writes that change this table
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    pub table: Option<String>,
    /// The most writes to list, newest first
    #[arg(long, value_name = "NUMBER", default_value_t = 100)]
    pub limit: u64,
}

#[derive(Args)]
pub struct OneWrite {
    /// A connection URL, a SQLite file, or env:NAME
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: String,
    /// The write's id, or its first eight characters or more
    pub id: String,
}

#[derive(Args)]
pub struct AnswerArgs {
    #[command(flatten)]
    pub write: OneWrite,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct DeclineArgs {
    #[command(flatten)]
    pub write: OneWrite,
    /// Why, for the one who asked
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}
