//! A guard that knows a small shop's catalog: its hints, warnings, masks and tenants.

use sandal_core::{Caller, Catalog, Decision, Dialect, Guard, Output, Rule, catalog::Index};

use crate::{SQL, guard, rules};

const CATALOG: &str = include_str!("../../../tests/cases/catalog.json");
pub const POLICY: &str = include_str!("../../../tests/cases/catalog.toml");

pub fn catalog(dialect: Dialect) -> Catalog {
    Catalog { dialect, ..Catalog::from_json(CATALOG, Dialect::Postgres).unwrap() }
}

pub fn for_acme(guard: &Guard) -> Guard {
    guard.for_caller(Caller { tenant: Some("acme".into()), ..Caller::default() })
}

pub fn connected(dialect: Dialect) -> Guard {
    for_acme(&guard(dialect, POLICY).connected(&catalog(dialect)))
}

#[test]
fn a_hint_names_what_was_probably_meant_and_nothing_closed() {
    let guard = guard(Dialect::Postgres, "access.deny_columns = ['users.password_hash']");
    let guard = guard.with_catalog(&catalog(Dialect::Postgres));
    let hint = |query| guard.check(query).findings.remove(0).hint;
    for (query, meant) in [
        ("SELECT 1 FROM usres", "users"),
        ("SELECT nmae FROM users", "name"),
        ("SELECT unitPrice FROM products", "\"unitPrice\""),
        ("SELECT unit_price FROM products", "\"unitPrice\""),
        ("SELECT quantity FROM orders", "order_items"),
        ("SELECT id FROM orders WHERE status = 'payed'", "paid"),
    ] {
        assert!(hint(query).contains(meant), "{query}: {}", hint(query));
    }
    assert!(!hint("SELECT pasword_hash FROM users").contains("password_hash"));
}

/// PostgreSQL's parser is spared a list of plain columns, unless ALL stands before it.
#[test]
fn a_plain_select_list_is_judged_as_the_parser_reads_it() {
    let guard = connected(Dialect::Postgres);
    let outcome = |query: String| {
        let verdict = guard.check(&query);
        (verdict.decision, rules(&verdict), verdict.query.map(|text| text.replace("SELECT ALL ", "SELECT ")))
    };
    let items = r#"* u.* x.* id NAME u.Email "email" "Email" u."age" password_hash u.password_hash nope u user
        current_user u.select public.users.id email,email name,age,u.id"#;
    for item in items.split_whitespace() {
        for alias in ["", " AS e", " AS \"E\"", " AS from", " e", ","] {
            for rest in ["", " ORDER BY 1", " ORDER BY e", " UNION SELECT name FROM products", " GROUP BY 1"] {
                let list = format!("{item}{alias} FROM users u{rest}");
                assert_eq!(outcome(format!("SELECT {list}")), outcome(format!("SELECT ALL {list}")), "{list}");
            }
        }
    }
}

#[test]
fn the_warnings_are_quiet_where_the_answer_is_right() {
    for dialect in SQL {
        let guard = guard(dialect, "").with_catalog(&catalog(dialect));
        for query in [
            "SELECT sum(quantity) FROM orders o JOIN order_items i ON i.order_id = o.id",
            "SELECT count(DISTINCT o.id), max(total) FROM orders o JOIN order_items i ON i.order_id = o.id",
            "SELECT sum(total * quantity) FROM orders o JOIN order_items i ON i.order_id = o.id",
            "SELECT id FROM orders WHERE id NOT IN (SELECT order_id FROM order_items)",
            "SELECT id FROM users WHERE id NOT IN (SELECT user_id FROM orders WHERE user_id IS NOT NULL)",
        ] {
            assert_eq!(rules(&guard.check(query)), [], "{dialect}: {query}");
        }
    }
}

#[test]
fn a_star_is_spelt_out_in_place_of_its_brackets_and_alias() {
    let guard = connected(Dialect::Postgres);
    let plain = guard.check("SELECT u.*, 1 FROM users u");
    assert_eq!(plain.plan().width, Some(6));
    for item in ["(u.*)", "((u.*)) x", "u.* AS x", "(u.*) AS \"as\""] {
        assert_eq!(guard.check(&format!("SELECT {item}, 1 FROM users u")).query, plain.query);
    }
}

#[test]
fn a_star_over_no_table_is_given_no_meaning() {
    for guard in SQL.map(connected) {
        assert!(guard.check("SELECT typo.* FROM orders").query.unwrap().starts_with("SELECT typo.* "));
        assert_eq!(guard.check("SELECT typo.* FROM users").decision, Decision::Block);
    }
}

#[test]
fn a_mask_follows_its_column_to_the_output() {
    for guard in SQL.map(connected) {
        for (query, position) in [
            ("SELECT * FROM users", 3),
            ("SELECT address FROM contacts", 0),
            ("WITH c AS (SELECT email AS e FROM users) SELECT 1, e FROM c GROUP BY e", 1),
            ("SELECT id, email FROM users WHERE lower(email) IN ('a@shop.test', 'b@shop.test')", 1),
            ("SELECT email FROM users UNION SELECT address FROM contacts", 0),
        ] {
            let verdict = guard.check(query);
            let masked: Vec<_> = verdict.plan().masks.iter().map(|masked| &masked.output).collect();
            assert_eq!((verdict.decision, masked), (Decision::Allow, vec![&Output::Column(position)]), "{query}");
        }
    }
}

#[test]
fn a_masked_value_takes_no_other_way_out() {
    for guard in SQL.map(connected) {
        for query in [
            "SELECT length(address) FROM contacts",
            "SELECT email FROM users ORDER BY 1",
            "SELECT id FROM users WHERE email LIKE 'a%'",
            "SELECT id FROM users WHERE email = name",
            "SELECT id FROM users WHERE email = 0",
            "SELECT id FROM users WHERE email = 'tok_0123456789abcdef'",
            "SELECT email FROM users UNION SELECT name FROM users",
            "UPDATE users SET name = email WHERE id = 1",
        ] {
            assert!(rules(&guard.check(query)).contains(&Rule::MaskedUse), "{}: {query}", guard.dialect());
        }
    }
}

#[test]
fn a_foreign_key_takes_the_mask_of_what_it_points_at() {
    let guard = guard(Dialect::Postgres, "access.masks = { 'users.id' = 'token' }");
    let guard = guard.connected(&catalog(Dialect::Postgres));
    for query in ["SELECT user_id FROM orders", "SELECT u.id FROM users u JOIN orders o ON o.user_id = u.id"] {
        assert_eq!(guard.check(query).plan().masks.len(), 1, "{query}");
    }
}

#[test]
fn a_filtered_table_or_view_names_no_denied_column() {
    for dialect in SQL {
        let mut catalog = catalog(dialect);
        catalog.tables.last_mut().unwrap().definition = Some("SELECT id, password_hash FROM users".into());
        let guard = for_acme(&guard(dialect, POLICY).connected(&catalog));
        for query in ["SELECT u.name FROM orders LEFT JOIN users u ON u.id = user_id", "SELECT * FROM contacts"] {
            let filtered = guard.check(query).query.unwrap().replace(['"', '`'], "");
            assert!(!filtered.contains("u.*") && !filtered.contains(", password_hash"), "{filtered}");
        }
    }
}

#[test]
fn a_filter_leaves_the_name_of_an_output_alone() {
    let filtered = connected(Dialect::Mysql).check("SELECT (SELECT count(*) FROM orders) FROM products").query.unwrap();
    assert!(filtered.contains(") AS `(SELECT count(*) FROM orders)` FROM"), "{filtered}");
}

#[test]
fn no_tenant_replaces_rows_that_cannot_be_found_beforehand() {
    let mut catalog = catalog(Dialect::Sqlite);
    let decision =
        |catalog: &Catalog, query| for_acme(&guard(Dialect::Sqlite, POLICY).connected(catalog)).check(query).decision;
    let insert = "INSERT OR REPLACE INTO users (id, name) VALUES (1, 'a')";
    assert_eq!(decision(&catalog, insert), Decision::Confirm);
    assert_eq!(decision(&catalog, "UPDATE OR REPLACE users SET name = 'a' WHERE id = 1"), Decision::Confirm);
    assert_eq!(decision(&catalog, "UPDATE OR REPLACE users SET id = 2 WHERE id = 1"), Decision::Block);
    assert_eq!(decision(&catalog, "UPDATE OR REPLACE users SET rowid = 2 WHERE id = 1"), Decision::Block);
    catalog.tables[0].indexes.push(Index { keys: vec!["lower(name)".into()], unique: true, ..Index::default() });
    assert_eq!(decision(&catalog, insert), Decision::Block);
}

#[test]
fn no_star_or_filter_is_written_for_a_name_that_two_entries_share() {
    for dialect in [Dialect::Mysql, Dialect::Sqlite] {
        let masking = guard(dialect, "access.masks = { 'users.email' = 'hidden' }").connected(&catalog(dialect));
        for query in [
            "SELECT * FROM (SELECT 1) AS users JOIN users ON 1 = 1",
            "SELECT u.* FROM (SELECT 1) AS u, users AS u",
            "SELECT * FROM (SELECT * FROM (SELECT 1) AS U, users AS u) AS d",
        ] {
            for guard in [&masking, &connected(dialect)] {
                assert_eq!(guard.check(query).decision, Decision::Block, "{dialect}: {query}");
            }
        }
        let filtered = connected(dialect).check("SELECT total FROM (SELECT 'acme' AS tenant_id) AS o, orders AS o");
        assert_eq!(filtered.decision, Decision::Block);
        assert_eq!(masking.check("SELECT * FROM (SELECT 1) AS d, users").decision, Decision::Allow);
    }
}

#[test]
fn a_guard_that_cannot_mask_or_has_no_tenant_refuses() {
    let saved = guard(Dialect::Postgres, POLICY).with_catalog(&catalog(Dialect::Postgres));
    assert_eq!(rules(&saved.check("SELECT name FROM users")), [Rule::NoTenantRule]);
    assert_eq!(rules(&for_acme(&saved).check("SELECT email FROM users")), [Rule::DeniedColumn]);
    assert_eq!(for_acme(&saved).check("SELECT name FROM users").decision, Decision::Allow);
}

#[test]
fn a_saved_catalog_that_does_not_fit_says_why() {
    let error = |text: &str, dialect| Catalog::from_json(text, dialect).unwrap_err().to_string();
    assert!(error(CATALOG, Dialect::Mysql).contains("postgres"));
    assert!(error(&CATALOG.replace("\"version\": 1", "\"version\": 99"), Dialect::Postgres).contains("99"));
    assert!(error(&CATALOG[..200], Dialect::Postgres).contains("damaged"));
}
