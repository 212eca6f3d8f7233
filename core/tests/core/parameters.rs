use sandal_core::{Dialect, Rule};

use crate::{SQL, guard, rules, writer};

fn count(dialect: Dialect, style: &str, query: &str) -> (String, Vec<usize>) {
    let verdict = guard(dialect, &format!("placeholders = '{style}'")).check(query);
    assert_eq!(verdict.dry_run.len(), 1, "{verdict}");
    (verdict.dry_run[0].query.clone(), verdict.dry_run[0].params.clone())
}

#[test]
fn a_count_keeps_the_drivers_style() {
    for dialect in SQL {
        assert_eq!(
            count(dialect, "pyformat", "UPDATE t SET a = %s WHERE b LIKE 'x%%' AND c %% 2 = %s"),
            ("SELECT count(*) FROM t WHERE b LIKE 'x%%' AND c %% 2 = %s".into(), vec![1])
        );
        assert_eq!(
            count(dialect, "pyformat", "UPDATE t SET a = %(a)s WHERE b = %(b)s OR c = %(b)s OR d = %(a)s"),
            ("SELECT count(*) FROM t WHERE b = %(b)s OR c = %(b)s OR d = %(a)s".into(), vec![1, 0])
        );
        assert_eq!(
            count(dialect, "named", "UPDATE t SET a = :a WHERE b = :b AND at = '12:30'"),
            ("SELECT count(*) FROM t WHERE b = :b AND at = '12:30'".into(), vec![1])
        );
    }
}

#[test]
fn a_count_renumbers_the_engines_own() {
    assert_eq!(count(Dialect::Postgres, "native", "UPDATE t SET a = $1 WHERE b = $3 OR c = $2 OR d = $3").1, [2, 1]);
    assert_eq!(count(Dialect::Mysql, "native", "UPDATE t SET a = ? WHERE b = ? LIMIT ?").1, [1, 2]);
    assert_eq!(count(Dialect::Sqlite, "native", "UPDATE t SET a = ? WHERE b = ?3 AND c = :c AND d = ?").1, [2, 3, 4]);
}

#[test]
fn a_rewrite_keeps_the_drivers_style() {
    let verdict = guard(Dialect::Postgres, "placeholders = 'pyformat'")
        .check("SELECT a::text FROM t WHERE a %%> %(a)s LIMIT %(n)s");
    assert_eq!(
        verdict.query.unwrap(),
        "SELECT a::text FROM t WHERE a %%> %(a)s LIMIT LEAST(CAST(%(n)s AS bigint), 1000)"
    );
}

#[test]
fn a_placeholder_that_a_driver_would_paste_into_a_string_is_refused() {
    for dialect in SQL {
        for query in ["SELECT '%s'", "SELECT 1 /* %s */", "SELECT E%s", "SELECT %s1", "SELECT 'a %(x)s'"] {
            assert_eq!(
                rules(&guard(dialect, "placeholders = 'pyformat'").check(query)),
                [Rule::BadParameter],
                "{dialect}: {query}"
            );
        }
    }
}

#[test]
fn values_change_neither_the_fingerprint_nor_the_redacted_query() {
    let sql = [
        "SELECT a FROM t WHERE b = 'secret' AND c IN (1, 2, 3) AND d > -5 -- secret",
        "select a  from t where b = '' and c in (4) and d > 7;",
    ];
    let mongodb = [
        "db.t.find({b: '$secret', c: {$in: [1, 2]}, d: ISODate('2020-01-01')})",
        "db.t.find({b: 'x', c: {$in: [3]}, d: 4})",
    ];
    let inserts = ["INSERT INTO t VALUES ('secret', 1), ('b', 2), ('c', NULL)", "INSERT INTO t VALUES ('x', 3)"];
    let cases =
        SQL.into_iter().flat_map(|dialect| [(dialect, sql), (dialect, inserts)]).chain([(Dialect::Mongodb, mongodb)]);
    for (dialect, [first, second]) in cases {
        let other = writer(dialect).check(&first.replacen("t ", "u ", 1).replacen("db.t", "db.u", 1));
        let (first, second) = (writer(dialect).check(first), writer(dialect).check(second));
        assert_eq!(first.fingerprint(), second.fingerprint(), "{} / {}", first.redacted(), second.redacted());
        assert_ne!(first.fingerprint(), other.fingerprint());
        assert!(!first.redacted().contains("secret") && first.redacted().len() > 20, "{}", first.redacted());
    }
}

#[test]
fn no_password_reaches_a_finding_or_the_redacted_query() {
    for (dialect, query) in [
        (Dialect::Postgres, "CREATE ROLE r PASSWORD 'hunter2'"),
        (Dialect::Postgres, "CREATE ROLE r PASSWORD 'hunter2"),
        (Dialect::Postgres, "CREATE ROLE r PASSWORD 'a' 'hunter2'"),
        (Dialect::Mysql, "CREATE USER u IDENTIFIED BY \"hunter2\""),
        (Dialect::Sqlite, "UPDATE t SET a = \"hunter2\" WHERE id = 1"),
        (Dialect::Mongodb, "db.createUser({user: 'u', pwd: '$hunter2', roles: []})"),
    ] {
        let verdict = writer(dialect).check(query);
        assert!(!format!("{verdict} {}", verdict.redacted()).contains("hunter2"), "{query}");
    }
}
