//! The review of migrations, held against what the servers then do.

mod scripts;

use std::collections::BTreeMap;

use sandal_core::{Guard, Policy, ReviewFinding, Rule, Severity};
use sandal_tests::{Case, Database, Engine};

use crate::{all_hold, same};

/// The table locks, weakest first.
const MODES: [&str; 5] = ["SHARE UPDATE EXCLUSIVE", "SHARE", "SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE"];

/// A file's schema, and its migrations.
fn read(file: &str) -> (&str, Vec<Case>) {
    let (schema, lines) = file.split_once("-- Each line below is one migration.\n").unwrap();
    (schema, lines.lines().map(|line| Case { query: line.to_owned(), ..Case::default() }).collect())
}

fn guard_of(database: &Database) -> Guard {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime
        .block_on(async { sandal_adapters::connect(database.url(), Policy::default()).await?.guard().await })
        .unwrap()
}

fn strongest(locks: impl Iterator<Item = (String, String)>) -> BTreeMap<String, String> {
    let mut locks: Vec<_> = locks.filter(|(_, mode)| MODES.contains(&mode.as_str())).collect();
    locks.sort_by_key(|(_, mode)| MODES.iter().position(|own| own == mode));
    locks.into_iter().collect()
}

#[test]
fn postgres_locks_scans_and_rewrites_as_the_review_says() {
    let (database, (schema, cases)) = (Database::empty(Engine::Postgres), read(include_str!("postgres.sql")));
    assert!(cases.len() >= 150);
    database.execute(schema);
    database.execute(
        "CREATE TEMP TABLE before AS SELECT oid, relname, relispartition, relfilenode FROM pg_class
         WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 'v')",
    );
    let guard = guard_of(&database);
    let scans = || database.count("SELECT sum(pg_stat_get_xact_numscans(oid))::int8 FROM before");
    all_hold(cases, |case| {
        let findings = guard.review_in_transaction(&case.query);
        let has = |rules: &[Rule]| findings.iter().any(|found| rules.contains(&found.rule));
        database.execute("BEGIN");
        let scans_before = scans();
        let outcome = database.try_execute(&case.query);
        let seen = outcome.is_ok().then(|| {
            let held = database.rows(
                "SELECT relname::text, upper(regexp_replace(left(mode, -4), '(.)([A-Z])', '\\1 \\2', 'g')), relispartition::text
                 FROM pg_locks JOIN before ON oid = relation WHERE pid = pg_backend_pid()",
            );
            let rewritten = "SELECT count(*) FROM before b JOIN pg_class c USING (oid) WHERE b.relfilenode <> c.relfilenode";
            (held, database.count(rewritten) > 0, scans() > scans_before)
        });
        database.execute("ROLLBACK");
        same(
            &format!("fails ({outcome:?})"),
            outcome.is_err(),
            has(&[Rule::WouldFail, Rule::NeedsNoTransaction, Rule::RequiredColumn]),
        )?;
        let Some((held, rewrote, scanned)) = seen else { return Ok(true) };

        let claim = |found: &ReviewFinding| {
            Some((found.table.as_ref()?.rsplit('.').next()?.to_owned(), found.lock.clone()?.mode))
        };
        let claimed = strongest(findings.iter().filter_map(claim));
        // A lock on a partitioned table goes for its partitions too.
        let held = held.into_iter().map(|row| row.into_iter().flatten().collect::<Vec<_>>());
        let held = held.filter(|row| row[2] == "false" || claimed.contains_key(&row[0]));
        let held = strongest(held.map(|row| (row[0].clone(), row[1].clone())));
        same("locks", &held, &claimed)?;
        if has(&[Rule::DropsObject, Rule::Truncates]) {
            return Ok(true);
        }
        same("rewrites", rewrote, has(&[Rule::RewritesTable, Rule::VolatileDefault, Rule::RebuildsTable]))?;
        let blocks_for_long = (rewrote || scanned) && held.values().any(|mode| mode != MODES[0]);
        same("is an error", blocks_for_long, findings.iter().any(|found| found.severity == Severity::Error))
            .map(|()| true)
    });
}

#[test]
fn the_advice_for_partitions_can_be_followed() {
    for engine in [Engine::Postgres, Engine::Postgres15] {
        let database = Database::empty(engine);
        database.execute(read(include_str!("postgres.sql")).0);
        let script = "CREATE INDEX ON e (id); ALTER TABLE e ADD FOREIGN KEY (id) REFERENCES p";
        let errors = guard_of(&database).review(script).into_iter().filter(|found| found.severity == Severity::Error);
        errors.for_each(|found| found.suggestion.unwrap().split(";\n").for_each(|step| database.execute(step)));
        assert_eq!(database.count("SELECT count(*) FROM pg_index WHERE indrelid = 'e'::regclass AND indisvalid"), 2);
        assert_eq!(
            database.count("SELECT count(*) FROM pg_constraint WHERE conrelid = 'e'::regclass AND convalidated"),
            1
        );
    }
}

/// The server refuses an ALGORITHM or LOCK that it cannot keep to, so the first that it takes is its best.
fn uses_the_algorithm_that_the_review_names(engine: Engine, product: &str) {
    let mut clauses = vec![
        "ALGORITHM=INSTANT",
        "ALGORITHM=NOCOPY, LOCK=NONE",
        "ALGORITHM=INPLACE, LOCK=NONE",
        "ALGORITHM=INPLACE, LOCK=SHARED",
        "ALGORITHM=COPY, LOCK=SHARED",
    ];
    clauses.retain(|clause| engine == Engine::Mariadb || !clause.contains("NOCOPY"));
    // A line that ends in `-- MySQL` or `-- MariaDB` is for that server alone.
    let file = include_str!("mysql.sql").replace(&format!(" -- {product}"), "");
    let file = if engine == Engine::Mariadb { file.replace(", KEY ((lower(s)))", "") } else { file };
    let (database, (schema, mut cases)) = (Database::empty(engine), read(&file));
    cases.retain(|case| !case.query.contains(" -- "));
    assert!(cases.len() >= 60);
    let tables: Vec<_> = schema.split_terminator(";\n").collect();
    tables.iter().for_each(|table| database.execute(table));
    let guard = guard_of(&database);
    all_hold(cases, |case| {
        let (setting, change) = case.query.split_once("; ").unwrap_or(("SET foreign_key_checks = 1", &case.query));
        database.execute(setting);
        let with = |clause: &str| match change.starts_with("ALTER") {
            true => format!("{change}, {clause}"),
            false => format!("{change} {}", clause.replace(',', "")),
        };
        let best = clauses.iter().copied().find(|clause| database.try_execute(&with(clause)).is_ok());
        let name = ["p", "bare", "words", "calc", "old"]
            .into_iter()
            .find(|name| change.contains(&format!("TABLE {name} ")))
            .unwrap_or("t");
        let changed = if name == "p" { vec!["p", "t"] } else { vec![name] };
        changed.iter().chain(&["x"]).rev().for_each(|name| database.execute(&format!("DROP TABLE IF EXISTS {name}")));
        for name in changed {
            database.execute(tables.iter().find(|table| table.contains(&format!("TABLE {name} "))).unwrap());
        }

        let claim = guard.review(&case.query).into_iter().rev().find_map(|found| found.lock);
        same("algorithm", best, claim.as_ref().map(|lock| lock.mode.as_str()))?;
        for clause in clauses.iter().copied().take_while(|clause| best != Some(clause)) {
            let findings = guard.review(&format!("{setting}; {}", with(clause)));
            same(clause, true, findings.iter().any(|found| found.rule == Rule::WouldFail))?;
        }
        Ok(true)
    });
}

#[test]
fn mysql_uses_the_algorithm_that_the_review_names() {
    uses_the_algorithm_that_the_review_names(Engine::Mysql, "MySQL");
}

#[test]
fn mariadb_uses_the_algorithm_that_the_review_names() {
    uses_the_algorithm_that_the_review_names(Engine::Mariadb, "MariaDB");
}
