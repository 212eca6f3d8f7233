//! A guard that knows a small shop's catalog: its hints, warnings, masks and tenants.

use sandal_core::{Caller, Catalog, Decision, Dialect, Guard, Output, Rule};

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
