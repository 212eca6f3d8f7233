use sandal_core::{
    Catalog, Decision, Dialect, Guard, TableName,
    catalog::{Column, Function, Table, TableKind},
};

use crate::{SQL, guard};

fn assert_decisions(guard: &Guard, allowed: &[&str], blocked: &[&str]) {
    for (queries, expected) in [(allowed, Decision::Allow), (blocked, Decision::Block)] {
        for query in queries {
            assert_eq!(guard.check(query).decision, expected, "{}: {query}", guard.dialect());
        }
    }
}

fn view(name: &str, columns: &[&str], definition: &str) -> Table {
    Table {
        name: TableName::new(None, name),
        kind: TableKind::View,
        columns: columns.iter().map(|&column| Column { name: column.into(), ..Column::default() }).collect(),
        definition: Some(definition.into()),
        ..Table::default()
    }
}

#[test]
fn access_rules_follow_views_and_partitions() {
    let catalog = |dialect| Catalog {
        tables: vec![
            view("outer_view", &["id", "again"], "SELECT id, secret FROM logins"),
            view("logins", &["id", "secret"], "SELECT id, lower(hash) FROM users"),
            view("probe", &["id"], "SELECT id FROM users WHERE hash LIKE 'a%'"),
            view("keys_view", &["id"], "CREATE VIEW keys_view AS SELECT id FROM api_keys"),
            view("safe", &["id"], "SELECT id FROM users"),
            view("garbled", &["id"], "SELECT ("),
            Table {
                name: TableName::new(None, "users_2030"),
                parents: vec![TableName::new(None, "users")],
                has_unlisted_columns: true,
                ..Table::default()
            },
        ],
        ..Catalog::new(dialect)
    };
    for dialect in SQL {
        assert_decisions(
            &guard(dialect, "[access]\ndeny_tables = ['api_keys']\ndeny_columns = ['users.hash']")
                .connected(&catalog(dialect)),
            &[
                "SELECT * FROM safe",
                "SELECT * FROM logins",
                "SELECT id FROM logins",
                "SELECT id FROM outer_view",
                "SELECT id FROM users_2030",
            ],
            &[
                "SELECT secret FROM logins",
                "SELECT again FROM outer_view",
                "SELECT id FROM probe",
                "SELECT 1 FROM keys_view",
                "SELECT 1 FROM garbled",
                "SELECT hash FROM users_2030",
            ],
        );
    }
}

#[test]
fn a_listed_view_may_stand_on_tables_that_are_not() {
    let catalog = Catalog {
        tables: vec![Table {
            name: TableName::new(Some("public"), "report"),
            ..view("report", &["n"], "SELECT count(*) FROM private.orders")
        }],
        search_path: vec!["public".into()],
        ..Catalog::new(Dialect::Postgres)
    };
    let connected = |policy| guard(Dialect::Postgres, policy).connected(&catalog);
    assert_decisions(&connected("access.schemas = ['public']"), &[], &["TABLE report"]);
    assert_decisions(
        &connected("access.tables = ['report']"),
        &["TABLE report"],
        &["TABLE private.orders", "TABLE private.report"],
    );
}

#[test]
fn the_catalog_admits_only_an_extensions_harmless_functions() {
    let function = |name: &str, from_extension, volatile, security_definer| Function {
        schema: "public".into(),
        name: name.into(),
        from_extension,
        volatile,
        security_definer,
        takes_row: name == "archive",
        arguments: vec!["text".into(); 2],
        defaults: 2,
        ..Function::default()
    };
    let functions = vec![
        function("similarity", true, false, false),
        function("crosstab", true, false, false),
        function("churn", true, true, false),
        function("as_owner", true, false, true),
        function("archive", false, true, false),
        function("upper", false, true, false),
        function("my_score", false, true, false),
    ];
    assert_decisions(
        &guard(Dialect::Postgres, "access.functions = ['my_score', 'lo_*']").connected(&Catalog {
            functions,
            search_path: vec!["public".into()],
            ..Catalog::new(Dialect::Postgres)
        }),
        &[
            "SELECT similarity(a, b)",
            "SELECT public.similarity(a, b)",
            "SELECT my_score(1)",
            "SELECT pg_catalog.upper(a)",
        ],
        &[
            "SELECT crosstab('')",
            "SELECT churn()",
            "SELECT as_owner()",
            "SELECT u.archive FROM users u",
            "SELECT upper(1)",
            "SELECT other.similarity(a, b)",
            "SELECT lo_import('')",
        ],
    );
}

#[test]
fn credential_catalogs_are_closed_until_named() {
    assert_decisions(
        &guard(Dialect::Postgres, ""),
        &["TABLE pg_roles", "TABLE pg_stats"],
        &["TABLE PG_AUTHID", "TABLE pg_catalog.\"pg_shadow\""],
    );
    assert_decisions(
        &guard(Dialect::Postgres, "access.tables = ['pg_*']"),
        &[],
        &["TABLE pg_authid", "TABLE pg_stats"],
    );
    assert_decisions(&guard(Dialect::Postgres, "access.tables = ['pg_authid']"), &["TABLE pg_authid"], &[]);
    assert_decisions(&guard(Dialect::Mysql, ""), &["TABLE user"], &["TABLE mysql.user", "SHOW CREATE USER root"]);
    assert_decisions(
        &guard(Dialect::Mongodb, ""),
        &[],
        &["db.system.users.find()", "db.t.aggregate([{$unionWith: 'system.users'}])"],
    );
}

#[test]
fn what_mysql_and_mariadb_accept_is_not_refused() {
    let table = |name: &str| Table { kind: TableKind::Table, definition: None, ..view(name, &["id"], "") };
    let mut catalog = Catalog { tables: vec![table("a"), table("b")], ..Catalog::new(Dialect::Mysql) };
    catalog.server.version = "MariaDB 11.4".into();
    assert_decisions(
        &guard(Dialect::Mysql, "").with_catalog(&catalog),
        &[
            "SELECT a.id FROM a, b GROUP BY id HAVING id > 0",
            "SELECT group_concat(DISTINCT id ORDER BY id DESC SEPARATOR ',' LIMIT 2) FROM a",
            "SELECT * FROM seq_1_to_10",
        ],
        &["SELECT count(*) FROM a, b GROUP BY id", "SELECT group_concat(sleep(1) SEPARATOR ',' LIMIT 2)"],
    );
}
