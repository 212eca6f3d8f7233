//! Splitting a script, and hiding its secrets.

use sandal_core::{Dialect::*, Ending};

use crate::writer;

#[test]
fn a_script_is_split_where_the_engine_would_split_it() {
    let trigger = "CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT CASE a WHEN 1 THEN 2 END; DELETE FROM u; END";
    for (dialect, statements) in [
        (Postgres, ["DELETE FROM t WHERE a = 1 -- why; not\n\n  AND b = 2", "SELECT ';'"]),
        (Postgres, ["DO $x$ BEGIN PERFORM 1; END $x$", "SELECT /* /* ; */ ; */ E'\\';'"]),
        (Postgres, ["CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END", "END"]),
        (Sqlite, [trigger, "SELECT [a;b] FROM t"]),
        (Mysql, ["SELECT '\\';' # ;\n, `a;b`", "BEGIN"]),
        (Mongodb, ["db.t.find({a: ';'})\n  .limit(1)", "db.u.find()"]),
    ] {
        let script = format!("{};\r\n\r\n{};\n", statements[0], statements[1]);
        let pieces = writer(dialect).split(&script);
        let pieces: Vec<_> = pieces.iter().map(|piece| &script[piece.span.start..piece.span.end]).collect();
        assert_eq!(pieces, statements, "{dialect}");
    }
}

#[test]
fn the_last_statement_says_whether_it_is_whole() {
    for (script, ending) in [
        ("SELECT 1;", Ending::Terminated),
        ("SELECT 1; SELECT 2", Ending::Bare),
        ("SELECT 1; SELECT 'a;", Ending::Unfinished),
        ("SELECT (1", Ending::Unfinished),
    ] {
        assert_eq!(writer(Postgres).split(script).last().unwrap().ending, ending, "{script}");
    }
}

#[test]
fn a_password_is_hidden_in_any_spelling() {
    for (dialect, text) in [
        (Postgres, "ALTER ROLE app PASSWORD /* new */ $p$hunter2$p$"),
        (Postgres, "CREATE USER app ENCRYPTED PASSWORD E'it\\'s hunter2'"),
        (Postgres, "ALTER ROLE app PASSWORD 'hunter2"),
        (Postgres, "UPDATE users SET password = crypt('hunter2', gen_salt('bf')) WHERE id = 1"),
        (Mysql, "CREATE USER app IDENTIFIED WITH caching_sha2_password BY \"hunter2\""),
        (Mysql, "SET PASSWORD FOR app = 'hunter2'"),
        (Sqlite, "INSERT INTO users (id, api_key) VALUES (1, 'hunter2')"),
        (Mongodb, "db.createUser({user: 'app', pwd: 'hunter2', roles: []})"),
    ] {
        assert!(!writer(dialect).hide_secrets(text).contains("hunter2"), "{text}");
    }
    let plain = "SELECT id FROM users WHERE name = 'password'";
    assert_eq!(writer(Postgres).hide_secrets(plain), plain);
}
