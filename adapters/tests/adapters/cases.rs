//! The shared cases, run through the adapters.

use sandal_adapters::{Answer, Approval, Error, ErrorCode, Intent, Value};
use sandal_tests::Case;

use crate::support::*;

on!([Postgres, Postgres15, Pgbouncer, Mysql, Sqlite, Mongodb]: every_case_gives_its_measured_numbers_and_changes_nothing);

async fn every_case_gives_its_measured_numbers_and_changes_nothing(engine: Engine) {
    let shop = Fresh::shop(engine);
    let (before, reader, writer) = (shop.digest(), open(&shop, "").await, writable(&shop).await);
    let mut faults = Vec::new();
    for case in sandal_tests::cases(engine.dialect()).iter().filter(|case| case.is_runnable()) {
        let params: Vec<_> = case.params.iter().cloned().map(Value::from).collect();
        let read = reader.run(&case.query, &params, Intent::Execute(Approval::none())).await;
        let is_right = match case.tier.as_str() {
            "read" => read.error.is_none() && case.rows.is_none_or(|rows| rows == read.rows.len()),
            _ => code(&read) == Some(ErrorCode::Blocked),
        };
        if !is_right {
            faults.push(format!("{} when read-only: {} rows, {:?}", case.id, read.rows.len(), read.error));
        }
        if case.tier != "read" {
            let write = writer.run(&case.query, &params, Intent::Execute(Approval::none())).await;
            let is_right = match code(&write) {
                Some(ErrorCode::NeedsApproval) => case.affected.is_none_or(|rows| Some(rows) == write.affected),
                Some(ErrorCode::Database) => engine_refuses(&shop, case),
                _ => false,
            };
            if !is_right {
                faults.push(format!("{}: {:?} affected, {:?}", case.id, write.affected, write.error));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert_eq!(shop.digest(), before);
}

fn code(answer: &Answer) -> Option<ErrorCode> {
    answer.error.as_ref().map(Error::code)
}

/// A preview may fail only where the statement itself would.
fn engine_refuses(shop: &Fresh, case: &Case) -> bool {
    if is_mongodb(shop.engine()) {
        return false;
    }
    shop.execute("BEGIN");
    let outcome = shop.query(&case.query, &case.params);
    shop.execute("ROLLBACK");
    outcome.is_err()
}
