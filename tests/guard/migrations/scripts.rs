//! What the review makes of a file as a whole, with no catalog.

use sandal_core::{Catalog, Dialect, Guard, Policy, Rule, Severity};

use crate::{guard, tiered_cases};

/// Each script, with the line and rule of its errors and warnings.
const POSTGRES: &[(&str, &str)] = &[
    (
        "BEGIN;\nCREATE TABLE a (id int);\nCREATE INDEX ON a (id);\nCREATE INDEX ON b (id);\nEND",
        "4 index-not-concurrent",
    ),
    ("BEGIN;\nALTER TABLE a ADD x int;\nCOMMIT;\nUPDATE a SET x = 1 WHERE x IS NULL", ""),
    ("BEGIN;\nALTER TABLE a ADD x int;\nUPDATE a SET x = 1 WHERE x IS NULL;\nCOMMIT", "3 lock-held"),
    ("BEGIN;\nALTER TABLE a ADD x int;\nUPDATE a SET x = 1 WHERE id = 4;\nCOMMIT", ""),
    ("BEGIN;\nLOCK a;\nINSERT INTO b SELECT * FROM a;\nCOMMIT", "3 lock-held"),
    ("BEGIN;\nBEGIN;\nSAVEPOINT s;\nROLLBACK TO s", "1 transaction-misuse, 2 transaction-misuse"),
    (
        "ALTER TABLE a ADD CONSTRAINT c CHECK (x IS NOT NULL) NOT VALID;\nALTER TABLE a VALIDATE CONSTRAINT c;\nALTER TABLE a ALTER x SET NOT NULL",
        "",
    ),
    ("ALTER TABLE a ADD x int;\nALTER TABLE a DROP x;\nALTER TABLE a DROP y", "3 drops-object"),
    ("DELETE FROM a;\nWITH x AS (UPDATE a SET n = 1) SELECT 1", "1 every-row, 2 every-row"),
    (
        "DROP SCHEMA s CASCADE;\nDROP TYPE m CASCADE;\nDROP VIEW v;\nDROP TYPE m",
        "1 drops-database, 2 cascades, 3 drops-object",
    ),
    ("VACUUM (FULL) a;\nVACUUM (FULL false) a;\nALTER DOMAIN d SET NOT NULL", "1 rebuilds-table, 3 scans-table"),
    (
        "ALTER TYPE m RENAME VALUE 'a' TO 'b';\nALTER TABLE a ADD j json, ALTER x DROP NOT NULL",
        "1 breaks-clients, 2 json-column, 2 allows-null",
    ),
    ("CREATE TABLE a234567890123456789012345678901234567890123456789012345678901234 ()", "1 long-name"),
    (
        "DO $x$\nDECLARE n int;\nBEGIN\n  IF n > 0 THEN\n    DROP TABLE a;\n  END IF;\n  EXECUTE 'x';\nEND $x$",
        "5 drops-object, 7 opaque-code",
    ),
    (
        "\\set ON_ERROR_STOP on\nDROP TABLE ${flyway:schema}.a;\nCOPY b FROM stdin;\nit's\n\\.\nSELECT 1",
        "2 drops-object",
    ),
    (
        "SELECT 1;\nALTER TABLE a\n  ADD 4;\nDROP TABLE a;\nSELECT 'open",
        "3 syntax-error, 4 drops-object, 5 syntax-error",
    ),
    (
        "-- sandal: ignore drops-object\nDROP TABLE a;\nDROP TABLE b; -- sandal: ignore drops-object\nDROP TABLE c",
        "4 drops-object",
    ),
    ("-- sandal: ignore truncates\nDROP TABLE a;\nTRUNCATE b", "2 drops-object, 3 truncates"),
    (
        "DROP VIEW v;\nDROP VIEW w;\nDROP TRIGGER g ON a;\nCREATE OR REPLACE VIEW public.v AS SELECT 1",
        "2 drops-object, 3 drops-object",
    ),
    ("SELECT 1;\n\\ir other.sql", "2 opaque-code"),
    ("DROP VIEW v CASCADE;\nCREATE VIEW v AS SELECT 1", "1 cascades"),
    (
        "ALTER TABLE a DISABLE TRIGGER ALL;\nALTER TABLE b DISABLE TRIGGER ALL;\nALTER TABLE a ENABLE TRIGGER ALL",
        "2 loses-guarantee",
    ),
    ("REVOKE ALL ON a FROM app;\nREVOKE ALL ON TABLE b FROM app;\nGRANT SELECT ON b TO app", "1 loses-guarantee"),
    (
        "ALTER FUNCTION f(int) RENAME TO g;\nALTER SEQUENCE s RESTART;\nALTER TABLE a ENABLE ROW LEVEL SECURITY",
        "1 breaks-clients, 2 sets-sequence, 3 breaks-clients",
    ),
    (
        "CREATE TABLE p (id bigserial PRIMARY KEY);\nCREATE TABLE c (p int REFERENCES p);\nCREATE TABLE d (p int8 REFERENCES p (id))",
        "2 narrow-key",
    ),
    ("DROP TABLE a;\n/* sandal: ignore-file truncates, drops-object */\nTRUNCATE b", ""),
    ("DELETE FROM a WHERE 1 = 1;\nUPDATE a SET n = 0 FROM b JOIN c ON b.id = c.id", "1 every-row, 2 every-row"),
    ("CREATE TABLE IF NOT EXISTS a (x int);\nCREATE INDEX ON a (x);\nALTER TABLE a DROP x", "3 drops-object"),
    ("ALTER TABLE a ADD IF NOT EXISTS x int;\nALTER TABLE a DROP x", "2 drops-object"),
    (
        "DO $$ <<l>> BEGIN\nDROP TABLE a;\nIF CASE WHEN true THEN true END THEN DROP TABLE b; END IF;\nPERFORM f();\nEND l $$",
        "2 drops-object, 3 drops-object, 4 opaque-code",
    ),
    (
        "SELECT mend();\nSELECT setval('s', 1);\nSELECT setval('s', max(id)) FROM a;\n-- THIS OPERATION CANNOT BE WRITTEN AS SQL",
        "1 opaque-code, 2 sets-sequence, 4 opaque-code",
    ),
    ("-- +goose Up\nDROP VIEW v;\n-- +goose Down\nCREATE VIEW v AS SELECT 1", "2 drops-object"),
    (
        "BEGIN;\nALTER TABLE a ADD x int;\nUPDATE alembic_version SET version_num = 'b' WHERE version_num = 'a';
         INSERT INTO b VALUES (extract(year FROM now), 1 IS DISTINCT FROM n);
         WITH c (n) AS (VALUES (1)) INSERT INTO b SELECT n FROM c;\nCOMMIT",
        "",
    ),
    ("INSERT INTO a VALUES ('one\n\\two');\n\\echo done\nDROP TABLE b", "4 drops-object"),
];

const MYSQL: &[(&str, &str)] = &[
    (
        "/*M!999999\\- enable the sandbox mode */\nDELETE FROM a WHERE 1;\nALTER TABLE b DISCARD TABLESPACE",
        "1 every-row, 3 truncates",
    ),
    ("ALTER IGNORE TABLE a ADD UNIQUE (x)", "1 drops-object, 1 copies-table"),
    (
        "CREATE TABLE a (id int, KEY (id));\nALTER TABLE a MODIFY id bigint;\nALTER TABLE b MODIFY id bigint",
        "3 copies-table",
    ),
    (
        "ALTER TABLE a MODIFY v varchar(40), ALGORITHM=INPLACE, LOCK=NONE;\nALTER TABLE a ADD x int, ALGORITHM=COPY",
        "2 copies-table",
    ),
    (
        "/*!40014 SET FOREIGN_KEY_CHECKS=0 */;\nALTER TABLE a ADD FOREIGN KEY (p) REFERENCES p (id);\n/*!50001 DROP TABLE b */",
        "3 drops-object",
    ),
    ("ALTER TABLE a ADD x int;\nSET sql_mode = '';\nALTER TABLE a MODIFY x int NOT NULL", "3 loses-guarantee"),
    (
        "DELIMITER //\nDROP TABLE a;\nCREATE PROCEDURE p() BEGIN DO 1; END;\n//\nDELIMITER ;\nsource b.sql\nTRUNCATE c;\nDROP PROCEDURE p",
        "2 drops-object, 6 opaque-code, 7 truncates",
    ),
    ("START TRANSACTION;\nRENAME TABLE a TO b;\nCOMMIT", "2 transaction-misuse, 2 breaks-clients"),
    (
        "DELIMITER //\nCREATE PROCEDURE p() BEGIN DROP TABLE a; END//\nDELIMITER ;\nALTER TABLE a DROP PARTITION p0, p1",
        "4 drops-object",
    ),
];

#[test]
fn each_script_draws_its_errors_and_warnings() {
    for (dialect, scripts) in [("postgres", POSTGRES), ("mysql", MYSQL)] {
        for (script, expected) in scripts {
            let findings =
                guard(dialect, "").review(script).into_iter().filter(|found| found.severity > Severity::Note);
            let found: Vec<_> = findings.map(|found| format!("{} {}", found.line, found.rule)).collect();
            assert_eq!(found.join(", "), *expected, "{script}");
        }
    }
}

#[test]
fn a_timeout_is_asked_for_once_and_a_key_for_its_index() {
    let count = |script, rule| guard("postgres", "").review(script).iter().filter(|found| found.rule == rule).count();
    assert_eq!(count("LOCK a; LOCK b", Rule::NoLockTimeout), 1);
    assert_eq!(count("SET lock_timeout = '2s'; LOCK a", Rule::NoLockTimeout), 0);
    assert_eq!(count("BEGIN; SET LOCAL lock_timeout TO 500; COMMIT; LOCK a", Rule::NoLockTimeout), 1);
    assert_eq!(
        count("CREATE TABLE a (p int REFERENCES p, q int REFERENCES p); CREATE INDEX ON a (q)", Rule::UnindexedKey),
        1
    );
}

#[test]
fn a_narrow_counter_and_a_second_pass_are_noted() {
    let lines = |dialect, script, rule| -> Vec<_> {
        guard(dialect, "").review(script).iter().filter(|found| found.rule == rule).map(|found| found.line).collect()
    };
    let tables = "CREATE TABLE a (id serial);\nCREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY, n int)";
    assert_eq!(lines("postgres", tables, Rule::NarrowKey), [1]);
    assert_eq!(
        lines("mysql", "CREATE TABLE a (id serial);\nCREATE TABLE b (id int(11) AUTO_INCREMENT KEY)", Rule::NarrowKey),
        [2]
    );
    let changes = "ALTER TABLE a ALTER x TYPE text;\nALTER TABLE a ADD y int;\nALTER TABLE b ADD z serial;\nALTER TABLE a ADD z serial";
    assert_eq!(lines("postgres", changes, Rule::RepeatedAlter), [4]);
}

#[test]
fn the_server_s_version_bears_on_the_review() {
    let errors = |dialect, version: &str, script| -> Vec<_> {
        let mut catalog = Catalog::new(dialect);
        catalog.server.version = version.into();
        let findings = Guard::new(dialect, Policy::default()).with_catalog(&catalog).review(script);
        findings.iter().filter(|found| found.severity == Severity::Error).map(|found| found.rule).collect()
    };
    let build = "CREATE INDEX CONCURRENTLY ON a (x)";
    assert_eq!(errors(Dialect::Postgres, "PostgreSQL 14.3", build), [Rule::InvalidIndex]);
    assert_eq!(errors(Dialect::Postgres, "PostgreSQL 14.4", build), []);
    let copy = "ALTER TABLE a ADD CHECK (x > 0), LOCK=NONE";
    assert_eq!(errors(Dialect::Mysql, "MariaDB 10.11.6", copy), [Rule::WouldFail]);
    assert_eq!(errors(Dialect::Mysql, "MariaDB 11.4.2", copy), []);
}

#[test]
fn no_case_makes_the_review_fail() {
    for dialect in ["postgres", "mysql"] {
        let guard = guard(dialect, "");
        for case in tiered_cases(dialect) {
            assert!(guard.review(&case.query).iter().all(|found| found.rule != Rule::InternalError), "{}", case.query);
        }
    }
}

#[test]
fn what_the_catalog_shows_may_fail_draws_a_warning() {
    let catalog = Catalog::from_json(include_str!("../../cases/catalog.json"), Dialect::Postgres).unwrap();
    let guard = guard("postgres", "").with_catalog(&catalog);
    let doubts = |script| guard.review(script).iter().filter(|found| found.rule == Rule::WouldFail).count();
    assert_eq!((doubts("ALTER TABLE usres ADD x int"), doubts("ALTER TABLE users ADD email text")), (1, 1));
    assert_eq!(doubts("CREATE TABLE t (); ALTER TABLE t ADD x int; ALTER TABLE IF EXISTS u ADD x int"), 0);
}
