use std::fmt::Write;

use sandal_core::{Dialect::*, Rule, Span};

use crate::guard;

const POLICY: &str =
    "mode = 'read-write'\n[access]\nschemas = ['public']\ndeny_tables = ['api_keys']\ndeny_columns = ['users.hash']";

/// Each case asserts its rule and the text that it points at first, so that accepting a snapshot cannot bless a miss.
#[test]
fn findings_say_what_where_and_what_instead() {
    let mut rendered = String::new();
    for (dialect, query, rule, cause) in [
        (Postgres, "```sql\nSELECT 1\n```", Rule::SyntaxError, "```"),
        (Postgres, "SELECT TOP 5 id FROM t", Rule::SyntaxError, "5"),
        (Mysql, "SELECT TOP 5 id FROM t", Rule::SyntaxError, "5"),
        (Postgres, "SELECT id FROM t LIMIT 10, 20", Rule::SyntaxError, "20"),
        (Postgres, "SELECT 'é', a, b,, c FROM t", Rule::SyntaxError, ","),
        (Postgres, "SELECT `a b` FROM t", Rule::SyntaxError, "`"),
        (Sqlite, "SELECT a::text FROM t", Rule::SyntaxError, "::"),
        (Mysql, "SELECT now() - INTERVAL '7 days'", Rule::SyntaxError, "INTERVAL '7 days'"),
        (Mongodb, "SELECT * FROM t", Rule::SyntaxError, "SELECT"),
        (Mongodb, "db.t.find({a.b: 1})", Rule::SyntaxError, "a"),
        (Mongodb, "db.t.find({a: 1, a: 2})", Rule::DuplicateKey, "a"),
        (Mongodb, "db.t.aggregate([{$sorted: {a: 1}}])", Rule::UnknownStage, "$sorted"),
        (Mongodb, "db.users.find({}, {hash: 1})", Rule::DeniedColumn, "hash"),
        (Postgres, "SELECT 1; DROP TABLE t", Rule::SeveralStatements, "DROP TABLE t"),
        (Postgres, "SELECT ifnull(a, 0) FROM t", Rule::UnknownFunction, "ifnull"),
        (Postgres, "SELECT pg_catalog.pg_sleep(5)", Rule::Sleeps, "pg_catalog.pg_sleep"),
        (Postgres, "DELETE FROM t WHERE id = id", Rule::UnboundedMutation, "t"),
        (Postgres, "DROP TABLE t CASCADE", Rule::Cascades, "DROP TABLE"),
        (Postgres, "SELECT * FROM users", Rule::ExposesColumn, "*"),
        (Sqlite, "SELECT u.hash FROM users u", Rule::DeniedColumn, "u.hash"),
        (Mysql, "SELECT 1 FROM API_KEYS", Rule::DeniedTable, "API_KEYS"),
        (Postgres, "TABLE private.t", Rule::DeniedSchema, "private.t"),
        (Postgres, "CREATE INDEX i ON t (a)", Rule::IndexNotConcurrent, "CREATE INDEX"),
        (
            Postgres,
            "ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u",
            Rule::ConstraintValidates,
            "ADD FOREIGN KEY (a) REFERENCES u",
        ),
        (Postgres, "ALTER TABLE t ADD UNIQUE (a)", Rule::UniqueUnderLock, "ADD UNIQUE (a)"),
        (Postgres, "ALTER TABLE t ALTER a SET NOT NULL", Rule::SetNotNull, "ALTER a SET NOT NULL"),
        (Postgres, "ALTER TABLE t ALTER a TYPE bigint", Rule::RewritesTable, "ALTER a TYPE bigint"),
        (Postgres, "ALTER TABLE t ADD a float DEFAULT random()", Rule::VolatileDefault, "ADD a float DEFAULT random()"),
        (Postgres, "ALTER TABLE t ADD a int NOT NULL", Rule::RequiredColumn, "ADD a int NOT NULL"),
        (Postgres, "ALTER TABLE t RENAME TO u", Rule::BreaksClients, "RENAME TO u"),
    ] {
        let verdict = guard(dialect, POLICY).check(query);
        let span = verdict.findings.iter().find(|finding| finding.rule == rule).and_then(|finding| finding.span);
        assert_eq!(span.map(|span| &query[span.start..span.end]), Some(cause), "{query}: {verdict}");
        writeln!(rendered, "{dialect}: {query}\n{verdict}\n").unwrap();
    }
    insta::assert_snapshot!(rendered);
}

#[test]
fn the_json_shape() {
    let verdict = crate::writer(Postgres).check("UPDATE users SET status = $1 WHERE last_login < $2");
    assert_eq!(verdict.dry_run[0].params, [1]);
    insta::assert_snapshot!(serde_json::to_string_pretty(&verdict).unwrap());
}

#[test]
fn a_span_indexes_the_hosts_strings() {
    let span = Span { start: 7, end: 8 };
    assert_eq!((span.in_chars("é🎁 x").start, span.in_utf16("é🎁 x").start), (3, 4));
}

#[test]
fn control_characters_in_a_name_stay_text() {
    let verdict = crate::writer(Postgres).check("DELETE FROM \"a\u{1b}[2J\nb\"");
    assert!(!verdict.findings[0].message.contains(char::is_control));
}
