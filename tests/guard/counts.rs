//! A dry run, run by a plain driver, counts the rows that the engine then changes.

use bson::{Document, doc};
use sandal_core::Verdict;
use sandal_tests::{Case, Database, Engine};
use serde_json::Value;

use crate::{Fault, READ_WRITE, all_hold, check, guard, is_native, same, tiered_cases};

/// The sum of a verdict's dry runs.
pub fn dry_run(database: &Database, verdict: &Verdict, params: &[Value]) -> Result<u64, Fault> {
    same("has a dry run", true, !verdict.dry_run.is_empty())?;
    let count = |count: &sandal_core::DryRun| {
        let params: Vec<Value> = count.params.iter().map(|&position| params[position].clone()).collect();
        database.try_count(&count.query, &params).map_err(|error| format!("{error}\n    in: {}", count.query))
    };
    verdict.dry_run.iter().map(count).sum()
}

/// Runs SQL in a transaction that is rolled back, and gives the rows that it matched.
pub fn rehearse(database: &Database, sql: &str, params: &[Value]) -> Result<u64, Fault> {
    database.execute("BEGIN");
    let outcome = database.query(sql, params);
    database.execute("ROLLBACK");
    Ok(outcome?.affected)
}

/// Runs MongoDB commands, gives the documents that they matched, and puts the collection back as it was.
pub fn rehearse_commands(database: &Database, collection: &str, commands: &[Document]) -> Result<u64, Fault> {
    let documents = database.command(doc! { "find": collection })?;
    let matched = |command: &Document| {
        let reply = database.command(command.clone())?.remove(0);
        let result = reply.get_document("lastErrorObject").unwrap_or(&reply);
        Ok(result.get_i32("n").map_or(0, |n| n as u64))
    };
    let outcome = commands.iter().map(matched).sum();
    database.command(doc! { "delete": collection, "deletes": [{ "q": {}, "limit": 0 }] })?;
    database.command(doc! { "insert": collection, "documents": documents })?;
    outcome
}

fn counts_its_rows(shop: &Database, case: &Case, verdict: &Verdict) -> Result<bool, Fault> {
    let engine = shop.engine();
    let changed = match case.affected {
        Some(measured) if is_native(case, engine) || engine.dialect() == "mongodb" => Ok(measured),
        _ if engine.dialect() == "mongodb" => rehearse_commands(shop, "products", &verdict.plan().commands),
        _ => rehearse(shop, &case.query, &case.params),
    };
    match changed {
        Err(_) if !is_native(case, engine) => Ok(false),
        Err(error) => Err(format!("the engine rejects it: {error}")),
        Ok(changed) => {
            let what = format!("count of {:?}", verdict.dry_run.iter().map(|count| &count.query).collect::<Vec<_>>());
            same(&what, changed, dry_run(shop, verdict, &case.params)?).map(|()| true)
        }
    }
}

fn dry_runs_are_exact(engine: Engine) {
    let (shop, guard) = (Database::shop(engine), guard(engine.dialect(), READ_WRITE));
    let writes = tiered_cases(engine.dialect()).filter(|case| case.counted || case.affected.is_some());
    all_hold(writes, |case| counts_its_rows(&shop, case, &check(&guard, &case.query)));
}
for_each!(dry_runs_are_exact:
    postgres = Engine::Postgres, postgres15 = Engine::Postgres15, mysql = Engine::Mysql, mariadb = Engine::Mariadb,
    sqlite = Engine::Sqlite, mongodb = Engine::Mongodb,
);
