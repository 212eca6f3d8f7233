//! The adapters, through their public interface, on real engines.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::string_slice,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test's helpers fail the test"
)]

/// Runs each async function as one test for each engine of a group.
macro_rules! on {
    (every: $($test:ident),+) => { on!([Postgres, Postgres15, Postgres12, Pgbouncer, Mysql, Mysql8, Mariadb, Sqlite, Mongodb, MongodbReplicaSet]: $($test),+); };
    (sql: $($test:ident),+) => { on!([Postgres, Postgres15, Postgres12, Pgbouncer, Mysql, Mysql8, Mariadb, Sqlite]: $($test),+); };
    (four: $($test:ident),+) => { on!([Postgres, Mysql, Sqlite, MongodbReplicaSet]: $($test),+); };
    ($engines:tt: $($test:ident),+) => { $(on!(@one $test $engines);)+ };
    (@one $test:ident [$($engine:ident),+]) => {
        #[allow(non_snake_case, reason = "each test is named for its engine")]
        mod $test {
            $(#[tokio::test]
            async fn $engine() {
                Box::pin(super::$test(sandal_tests::Engine::$engine)).await;
            })+
        }
    };
}

mod access;
mod audit;
mod bounds;
mod cascades;
mod cases;
mod catalog;
mod connections;
mod damage;
mod ddl;
mod domain;
mod faults;
mod generated;
mod ledger;
mod load;
mod logins;
mod manual;
mod masks;
mod mongodb;
mod pins;
mod proxy;
mod reads;
mod rights;
mod roles;

mod released;
mod schema;
mod sessions;
mod sqlite;
mod steps;
mod streams;
mod structure;
mod support;
mod toolkit;
mod undo;
mod values;
mod writes;
