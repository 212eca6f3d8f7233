//! `sandal-db schema`, `doctor`, `init` and `role`.

use sandal_adapters::{Check, Database, Mode, Result as Found};
use serde_json::json;

use crate::args::{RoleArgs, SchemaArgs, Shared, Target};
use crate::failure::{Exit, Result};
use crate::render::screen::{self, BOLD, DIM, GREEN, YELLOW, one_line, paint};
use crate::{render, target};

pub fn inspect<T>(
    at: &Target,
    shared: &Shared,
    command: &str,
    look: impl AsyncFnOnce(&Database) -> Found<T>,
) -> Result<T> {
    let (policy, options) = (shared.policy(Mode::ReadOnly)?, target::options(shared, command)?);
    target::using(&at.resolve()?, policy, options, |database, waiter| Ok(waiter.on("Looking", look(database))??))
}

pub fn schema(args: &SchemaArgs, shared: &Shared) -> Result<Exit> {
    if args.catalog {
        screen::say_json(&inspect(&args.target, shared, "schema", async |database| database.catalog().await)?)?;
        return Ok(Exit::Done);
    }
    let schema = inspect(&args.target, shared, "schema", async |database| database.schema().await)?;
    let tables = render::schema::select(&schema, &args.tables.iter().map(String::as_str).collect::<Vec<_>>())?;
    match (shared.wants_json(), args.compact) {
        (true, _) => {
            screen::say_json(&json!({"tables": tables, "functions": schema.functions, "server": schema.server}))?
        }
        (_, true) => tables.iter().try_for_each(|table| screen::say(one_line(&table.to_string())))?,
        _ => screen::say(render::schema::details(&tables))?,
    }
    Ok(Exit::Done)
}

pub fn doctor(at: &Target, shared: &Shared) -> Result<Exit> {
    let diagnosis = inspect(at, shared, "doctor", async |database| database.doctor().await)?;
    if shared.wants_json() {
        screen::say_json(&diagnosis)?;
        return Ok(Exit::Done);
    }
    screen::say(format_args!("{} ({})", paint(BOLD, one_line(&diagnosis.target)), one_line(&diagnosis.server)))?;
    for Check { ok, message, hint, .. } in &diagnosis.checks {
        let mark = if *ok { paint(GREEN, "     ok") } else { paint(YELLOW, "warning") };
        screen::say(format_args!("{mark} {}", one_line(message)))?;
        hint.iter().try_for_each(|hint| screen::say(paint(DIM, format_args!("        {}", screen::lines(hint)))))?;
    }
    Ok(Exit::Done)
}

pub fn init(at: &Target, shared: &Shared) -> Result<Exit> {
    let policy = inspect(at, shared, "init", async |database| database.starter_policy().await)?;
    match shared.wants_json() {
        true => screen::say_json(&json!({"policy": policy}))?,
        false => screen::say(screen::lines(&policy))?,
    }
    Ok(Exit::Done)
}

pub fn role(args: &RoleArgs, shared: &Shared) -> Result<Exit> {
    let script = inspect(&args.target, shared, "role", async |database| database.role(&args.name).await)?;
    match shared.wants_json() {
        true => screen::say_json(&json!({"script": script}))?,
        false => screen::say(screen::lines(&script))?,
    }
    Ok(Exit::Done)
}
