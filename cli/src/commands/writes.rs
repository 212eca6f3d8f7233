//! `sandal-db apply`, and the commands on the ledger: `writes`, `approve`, `decline` and `undo`.

use std::io;

use sandal_adapters::{Database, Error, ErrorCode, LedgerEntry, LedgerFilter, Mode, Options, Policy, WriteState};

use crate::args::{AnswerArgs, ApplyArgs, DeclineArgs, OneWrite, Shared, WritesArgs};
use crate::failure::{Exit, Result};
use crate::operation::{Origin, Report, Runner};
use crate::render::{ledger, outcome, screen};
use crate::wait::Waiter;
use crate::{input, target};

pub fn apply(args: &ApplyArgs, shared: &Shared) -> Result<Exit> {
    let script =
        io::read_to_string(input::open(Some(&args.file))?).map_err(|error| input::unreadable(&args.file, &error))?;
    let (url, policy) = (target::expand(&args.url)?, shared.policy(Mode::ReadOnly)?);
    target::using(&url, policy, target::options(shared, "apply")?, |database, waiter| {
        let runner = Runner { keeping: &args.keeping, ..Runner::new(database, waiter, &args.consent, shared) };
        let report = match database.script(&script) {
            Ok(request) => runner.run_steps(request)?,
            Err(error) => Report::of(error),
        };
        outcome::conclude(&report, shared)
    })
}

/// It reads the ledger alone, so it works while the database is down.
pub fn list(args: &WritesArgs, shared: &Shared) -> Result<Exit> {
    let (options, reader) = (target::options(shared, "writes")?, shared.policy(Mode::ReadOnly)?);
    target::using(&args.target.resolve()?, Policy::default(), options, |database, waiter| {
        if let Some(id) = &args.id {
            let entry = waiter.on("Reading the ledger", find(database, id, shared))??.seen_under(&reader);
            return if shared.wants_json() { screen::say_json(&entry) } else { screen::say(ledger::details(&entry)) };
        }
        let filter = LedgerFilter {
            target: Some(database.ledger_target()),
            state: args.state,
            tenant: shared.tenant.clone(),
            requester: shared.requester.clone(),
            table: args.table.clone(),
            limit: Some(args.limit),
            ..LedgerFilter::default()
        };
        let entries = waiter.on("Reading the ledger", database.ledger().list(&filter))??;
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.seen_under(&reader)).collect();
        if shared.wants_json() { screen::say_json(&entries) } else { screen::page(&ledger::list(&entries)) }
    })?;
    Ok(Exit::Done)
}

pub fn approve(args: &AnswerArgs, shared: &Shared) -> Result<Exit> {
    on_write(&args.write, shared, "approve", |database, waiter, entry| {
        let runner = Runner::new(database, waiter, &args.consent, shared);
        let report = runner.settle(waiter.on("Reading the write", database.recall(&entry.id))?, Origin::Parked)?;
        outcome::conclude(&report, shared)
    })
}

pub fn undo(args: &AnswerArgs, shared: &Shared) -> Result<Exit> {
    on_write(&args.write, shared, "undo", |database, waiter, entry| {
        let runner = Runner::new(database, waiter, &args.consent, shared);
        let report = runner.settle(waiter.on("Previewing the undo", database.undo(&entry.id))?, Origin::ThisRun)?;
        outcome::conclude(&report, shared)
    })
}

pub fn decline(args: &DeclineArgs, shared: &Shared) -> Result<Exit> {
    on_write(&args.write, shared, "decline", |database, waiter, entry| {
        let declined =
            waiter.on("Declining", database.decline_parked(&entry.id, &target::user(), args.reason.as_deref()))?;
        match declined {
            Err(error) => return outcome::conclude(&Report::of(error), shared),
            Ok(()) if shared.wants_json() => {
                screen::say_json(&serde_json::json!({"id": entry.id, "state": WriteState::Declined, "error": null}))?;
            }
            Ok(()) => screen::say(format_args!("Declined {}. Nothing was changed.", ledger::short_id(&entry.id)))?,
        }
        Ok(Exit::Done)
    })
}

/// Opens the database as the write's own command had it, under `--policy` and `--audit` where they are given.
fn on_write(
    write: &OneWrite,
    shared: &Shared,
    command: &str,
    work: impl FnOnce(&Database, &Waiter, &LedgerEntry) -> Result<Exit>,
) -> Result<Exit> {
    let (url, options) = (target::expand(&write.url)?, target::options(shared, command)?);
    let found = target::using(&url, Policy::default(), options, |database, waiter| {
        waiter.on("Reading the ledger", find(database, &write.id, shared))
    })?;
    let entry = match found {
        Ok(entry) => entry,
        Err(error) => return outcome::conclude(&Report::of(error), shared),
    };
    let policy = match shared.policy {
        Some(_) => shared.policy(Mode::ReadWrite)?,
        None => shared.overriding(entry.policy.clone()),
    };
    let mut options: Options = target::options(shared, command)?;
    if options.audit.is_none() {
        options.audit = entry.audit_file.as_ref().map(sandal_adapters::Audit::file).transpose()?;
    }
    target::using(&url, policy, options, |database, waiter| work(database, waiter, &entry))
}

async fn find(database: &Database, id: &str, shared: &Shared) -> sandal_adapters::Result<LedgerEntry> {
    let is_theirs = |entry: &LedgerEntry| shared.tenant.is_none() || entry.tenant == shared.tenant;
    let missing = || Error::new(ErrorCode::NotFound, "the ledger has no write with that id");
    let entry = database.ledger().get(id.trim()).await?.filter(is_theirs);
    entry.ok_or_else(|| missing().with_hint("`sandal-db writes URL` lists them, and `--ledger` names another ledger"))
}
