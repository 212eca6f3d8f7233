//! Two databases that differ only in masked values give the same transcript.

use sandal_core::Policy;
use sandal_tests::Engine;

use super::{holds, tables};
use crate::same;

/// No limit cuts a result, since two servers may read the same rows by different plans.
const POLICY: &str = "limits = { default_rows = 99999, max_rows = 99999 }
    access = { deny_tables = ['hidden'], masks = { 't.secret' = 'hidden' } }";

fn a_transcript_does_not_depend_on_masked_values(engine: Engine) {
    let (runtime, twins) = (tokio::runtime::Runtime::new().unwrap(), [tables(engine, 1), tables(engine, 3)]);
    let connect = |url| runtime.block_on(sandal_adapters::connect(url, Policy::from_toml(POLICY).unwrap())).unwrap();
    let connections = twins.each_ref().map(|twin| connect(twin.url()));
    let start = if engine.dialect() == "mongodb" { "access" } else { "masked-read" };
    holds(engine, start, |statement| {
        let [one, other] = [0, 1].map(|twin| match runtime.block_on(connections[twin].query(statement, &[])) {
            Ok(result) => {
                let rows: Vec<serde_json::Value> = serde_json::from_value(serde_json::json!(result.rows)).unwrap();
                let mut rows: Vec<_> = rows.iter().map(ToString::to_string).collect();
                rows.sort_unstable();
                Ok(rows)
            }
            Err(error) => Err(error.to_string().replace(twins[twin].name(), "")),
        });
        if one.as_ref().is_err_and(|error| error.contains("the columns that were to be masked")) {
            return Err("the result has other columns than the guard bound".into());
        }
        same("the transcript with other secrets", &one, &other).map(|()| one.is_ok())
    });
}
on_every_engine!(a_transcript_does_not_depend_on_masked_values);
