//! The shared cases, run through the adapters.

use sandal_adapters::{Approval, Intent, Value};

use crate::support::*;

on!([Postgres, Postgres15, Pgbouncer, Mysql, Sqlite, Mongodb]: every_case_gives_its_measured_numbers_and_changes_nothing);

async fn every_case_gives_its_measured_numbers_and_changes_nothing(engine: Engine) {
    let shop = Fresh::shop(engine);
    let (before, reader, writer) = (shop.digest(), open(&shop, "").await, writable(&shop).await);
    let mut faults = Vec::new();
    for case in sandal_tests::cases(engine.dialect()).iter().filter(|case| case.is_runnable()) {
        let params: Vec<_> = case.params.iter().cloned().map(Value::from).collect();
        let read = reader.run(&case.query, &params, Intent::Execute(Approval::none())).await;
        if read.error.is_some() != (case.tier != "read") || case.rows.is_some_and(|rows| rows != read.rows.len()) {
            faults.push(format!(
                "{}: {} rows, {:?}",
                case.id,
                read.rows.len(),
                read.error.map(|error| error.to_string())
            ));
        }
        if case.tier != "read" {
            let write = writer.run(&case.query, &params, Intent::Execute(Approval::none())).await;
            if write.error.is_none() || case.affected.is_some_and(|rows| Some(rows) != write.affected) {
                faults.push(format!(
                    "{}: {:?} affected, {:?}",
                    case.id,
                    write.affected,
                    write.error.map(|error| error.to_string())
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert_eq!(shop.digest(), before);
}
