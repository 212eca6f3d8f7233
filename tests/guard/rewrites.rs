//! A rewritten read, run by a plain driver, returns the right number of rows under the same column names.

use sandal_core::Verdict;
use sandal_tests::{Case, Database, Engine};

use crate::{Fault, all_hold, check, guard, is_native, same, tiered_cases};

/// Bounds the harm of a wrong rewrite, which could otherwise run without end.
fn with_timeout(shop: Database) -> Database {
    match shop.engine() {
        Engine::Mysql => shop.execute("SET max_execution_time = 60000"),
        Engine::Mariadb => shop.execute("SET max_statement_time = 60"),
        engine if engine.dialect() == "postgres" => shop.execute("SET statement_timeout = '60s'"),
        _ => {}
    }
    shop
}

fn returns_its_rows(shop: &Database, case: &Case, verdict: &Verdict) -> Result<bool, Fault> {
    let query = verdict.query.as_deref().ok_or("it is refused")?;
    let original = || shop.query(&case.query, &case.params);
    let rewritten = match shop.query(query, &case.params) {
        Ok(table) => table,
        Err(_) if !is_native(case, shop.engine()) && original().is_err() => return Ok(false),
        Err(error) => return Err(format!("{error}\n    in: {query}")),
    };
    let (rows, what) = (rewritten.rows.len(), format!("rows of {query:?}"));
    same("past its row limit", false, verdict.row_limit.is_some_and(|limit| rows as u64 > limit))?;
    if let Some(expected) = case.rows {
        same(&what, expected, rows)?;
    } else if shop.engine().dialect() != "mongodb" && query != case.query {
        let original = original()?;
        let most = verdict.row_limit.map_or(usize::MAX, |_| if case.limited { 1000 } else { 100 });
        same(&what, original.rows.len().min(most), rows)?;
        same("columns", original.columns, rewritten.columns)?;
    }
    Ok(true)
}

fn reads_are_bounded(engine: Engine) {
    let (shop, guard) = (with_timeout(Database::shop(engine)), guard(engine.dialect(), ""));
    let before = shop.digest();
    let reads = tiered_cases(engine.dialect()).filter(|case| case.tier == "read");
    all_hold(reads, |case| returns_its_rows(&shop, case, &check(&guard, &case.query)));
    assert_eq!(before, shop.digest(), "a read changed something");
}
for_each!(reads_are_bounded:
    postgres = Engine::Postgres, postgres15 = Engine::Postgres15, mysql = Engine::Mysql, mariadb = Engine::Mariadb,
    sqlite = Engine::Sqlite, mongodb = Engine::Mongodb,
);
