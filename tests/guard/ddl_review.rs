//! What the DDL review claims, and what it suggests, on a real PostgreSQL.

use sandal_core::{Decision, Rule};
use sandal_tests::{Case, Database, Engine};

use crate::{READ_WRITE, all_hold, guard, same};

const TABLES: &str = r#"
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
    CREATE TABLE parents (id int PRIMARY KEY);
    CREATE TABLE t (id int NOT NULL, parent int, name text, "Mixed Case" int, CONSTRAINT small CHECK (id < 9));
    CREATE INDEX by_name ON t (name);
    ALTER TABLE t ADD CONSTRAINT later CHECK (id > 0) NOT VALID;
    INSERT INTO parents VALUES (1);
    INSERT INTO t VALUES (1, 1, 'a', 1)"#;

/// Each statement, with the warning that it must draw.
const STATEMENTS: &[(&str, Option<Rule>)] = &[
    ("CREATE INDEX ON t (parent)", Some(Rule::IndexNotConcurrent)),
    ("create unique index if not exists i on public.t (lower(name)) where id > 0;", Some(Rule::IndexNotConcurrent)),
    ("DROP INDEX IF EXISTS by_name -- old", Some(Rule::IndexNotConcurrent)),
    ("ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES parents ON DELETE CASCADE", Some(Rule::ConstraintValidates)),
    ("ALTER TABLE ONLY t ADD CONSTRAINT \"No Blanks\" CHECK (name <> ';')", Some(Rule::ConstraintValidates)),
    ("ALTER TABLE t ADD extra int, ADD CHECK (id > 0) NO INHERIT", Some(Rule::ConstraintValidates)),
    ("ALTER TABLE t ADD UNIQUE (name, \"Mixed Case\")", Some(Rule::UniqueUnderLock)),
    ("ALTER TABLE t ADD UNIQUE NULLS NOT DISTINCT (name) INCLUDE (id) DEFERRABLE", Some(Rule::UniqueUnderLock)),
    ("ALTER TABLE IF EXISTS t ADD CONSTRAINT pk PRIMARY KEY (id)", Some(Rule::UniqueUnderLock)),
    ("ALTER TABLE t ALTER \"Mixed Case\" SET NOT NULL", Some(Rule::SetNotNull)),
    ("ALTER TABLE t ALTER parent TYPE numeric(12, 2) USING parent / 100", Some(Rule::RewritesTable)),
    ("ALTER TABLE t ADD token uuid NOT NULL DEFAULT gen_random_uuid()", Some(Rule::VolatileDefault)),
    ("ALTER TABLE t ADD at timestamptz DEFAULT clock_timestamp() + '1 day'", Some(Rule::VolatileDefault)),
    ("ALTER TABLE t ADD COLUMN size int NOT NULL", Some(Rule::RequiredColumn)),
    ("ALTER TABLE public.t RENAME TO \"Things\"", Some(Rule::BreaksClients)),
    ("ALTER TABLE t ADD at timestamptz NOT NULL DEFAULT now()", None),
    ("ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES parents NOT VALID", None),
    ("ALTER TABLE t VALIDATE CONSTRAINT later", None),
    ("ALTER TABLE t ALTER name SET STATISTICS 500", None),
    ("ALTER TABLE t ALTER name SET DEFAULT 'x'", None),
    ("ALTER TABLE t SET (fillfactor = 70)", None),
    ("ALTER TABLE t SET (user_catalog_table = true)", None),
    ("ALTER TABLE t DROP CONSTRAINT small", None),
    ("ALTER TABLE t DROP name", None),
    ("TRUNCATE t", None),
    ("DROP TABLE t", None),
];

/// The table locks, weakest first.
const MODES: [&str; 5] = ["SHARE UPDATE EXCLUSIVE", "SHARE", "SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE"];

fn statements() -> impl Iterator<Item = Case> {
    STATEMENTS.iter().map(|(query, _)| Case { query: (*query).to_owned(), ..Case::default() })
}

fn warning_for(case: &Case) -> Option<Rule> {
    STATEMENTS.iter().find(|(query, _)| *query == case.query)?.1
}

#[test]
fn the_engine_takes_the_lock_and_does_the_harm_that_the_review_names() {
    let (database, guard) = (Database::empty(Engine::Postgres), guard("postgres", READ_WRITE));
    database.execute(TABLES);
    let (other, table) = (database.connect(), database.count("SELECT 't'::regclass::oid"));
    other.execute("SET lock_timeout = '20ms'");
    let file = format!("SELECT coalesce(pg_relation_filenode({table}), 0)");
    let first_file = database.count(&file);
    all_hold(statements(), |case| {
        let (verdict, warning) = (guard.check(&case.query), warning_for(case));
        database.execute("BEGIN");
        if let Err(error) = database.try_execute(&case.query) {
            database.execute("ROLLBACK");
            return same(&error, Some(Rule::RequiredColumn), warning).map(|()| true);
        }
        let held = other.rows(&format!(
            "SELECT upper(regexp_replace(left(mode, -4), '(.)([A-Z])', '\\1 \\2', 'g')) FROM pg_locks
             WHERE relation = {table} AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        ));
        let waits = |query| other.try_execute(query).is_err();
        let blocks = match (waits("TABLE t"), waits("DELETE FROM t WHERE false")) {
            (true, _) => "reads and writes",
            (false, true) => "writes",
            (false, false) => "other schema changes",
        };
        let rewrote = database.count(&file) != first_file;
        database.execute("ROLLBACK");

        let mode = MODES.into_iter().rfind(|mode| held.iter().any(|row| row[0].as_deref() == Some(mode)));
        let claims = verdict.findings.iter().filter_map(|finding| finding.lock.clone());
        let claim = claims.max_by_key(|lock| MODES.iter().position(|mode| *mode == lock.mode));
        same("lock", mode.map(|mode| (mode, blocks)), claim.as_ref().map(|lock| (&*lock.mode, &*lock.blocks)))?;
        if case.query.starts_with("ALTER") {
            same("rewrites", matches!(warning, Some(Rule::RewritesTable | Rule::VolatileDefault)), rewrote)?;
        }
        Ok(true)
    });
}

#[test]
fn each_suggestion_passes_the_review_and_runs() {
    let (database, guard) = (Database::empty(Engine::Postgres), guard("postgres", READ_WRITE));
    all_hold(statements(), |case| {
        let verdict = guard.check(&case.query);
        let advice = verdict.findings.iter().find(|finding| finding.suggestion.is_some());
        same("warning", warning_for(case), advice.map(|finding| finding.rule))?;
        database.execute(TABLES);
        for step in advice.iter().flat_map(|finding| &finding.suggestion).flat_map(|steps| steps.split(";\n")) {
            let again = guard.check(step);
            same(step, Decision::Confirm, again.decision)?;
            // Whether a validated check makes SET NOT NULL instant is not in the statement's text.
            let warns =
                again.findings.iter().any(|finding| finding.suggestion.is_some() && finding.rule != Rule::SetNotNull);
            same(&format!("{step} draws a warning"), false, warns)?;
            database.try_execute(step).map_err(|error| format!("{error}\n    in: {step}"))?;
        }
        Ok(true)
    });
}
