use sandal_core::{Decision, Dialect, Insertion, NewRows, Piece, Rows, Rule, Tier};

use crate::{SQL, guard, rules, writer};

fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    #[allow(clippy::disallowed_types, reason = "the stack's size is under test")]
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

fn chain(count: usize, item: &str, between: &str) -> String {
    vec![item; count].join(between)
}

#[test]
fn empty_text_nul_bytes_and_long_text_are_invalid() {
    for dialect in Dialect::ALL {
        let guard = guard(dialect, "limits.max_query_bytes = 40");
        for empty in ["", " ", "\r\n\t", ";", " ; ;", "/* only */", "\u{feff}"] {
            assert_eq!(rules(&guard.check(empty)), [Rule::EmptyQuery], "{dialect}: {empty:?}");
        }
        assert_eq!(rules(&guard.check("SELECT 1\0; DROP TABLE t")), [Rule::NulByte]);
        assert_eq!(rules(&guard.check(&" ".repeat(41))), [Rule::QueryTooLong]);
        assert_eq!(rules(&writer(dialect).check(&" ".repeat((1 << 20) + 1))), [Rule::QueryTooLong]);
    }
}

#[test]
fn text_that_is_cut_short_is_invalid() {
    for dialect in SQL {
        for query in [
            "SELECT a FROM t WHERE NOT",
            "SELECT a JOIN t",
            "SELECT CASE",
            "SELECT a FROM t COLLATE",
            "DELETE FROM t WHERE a, b",
        ] {
            assert_eq!(rules(&writer(dialect).check(query)), [Rule::SyntaxError], "{dialect}: {query}");
        }
    }
}

#[test]
fn a_byte_order_mark_and_carriage_returns_change_nothing() {
    for dialect in SQL {
        let verdict = writer(dialect).check("\u{feff}\r\nSELECT id\r\nFROM users;\r\n");
        assert_eq!(verdict.query.as_deref(), Some("SELECT id\r\nFROM users LIMIT 100"));
    }
    assert_eq!(writer(Dialect::Mongodb).check("\u{feff}db.users\r\n.find();\r\n").decision, Decision::Allow);
}

#[test]
fn nesting_past_the_limit_is_invalid_and_overflows_no_stack() {
    on_small_stack(|| {
        const N: usize = 20_000;
        let nested = |open: &str, close: &str| format!("SELECT {}1{}", open.repeat(N), close.repeat(N));
        let deep = [
            nested("(", ")"),
            nested("(SELECT ", ")"),
            nested("abs(", ")"),
            nested("NOT ", ""),
            nested("- ", ""),
            nested("CASE WHEN a AND ", " THEN 1 END"),
            nested("", " IS NULL"),
            nested("", " BETWEEN 1 AND 2 IS NULL"),
            format!("DELETE FROM t WHERE {}", chain(N, "a", " + ")),
            format!("SELECT 1 FROM {}", chain(N, "t", " CROSS JOIN ")),
            chain(N, "SELECT 1, 2", " UNION "),
        ];
        for (dialect, query) in SQL.into_iter().flat_map(|dialect| deep.iter().map(move |query| (dialect, query))) {
            assert_eq!(rules(&writer(dialect).check(query)), [Rule::NestedTooDeeply], "{dialect}: {}", &query[..40]);
        }
        for open in ["[", "{a: ", "(", "-(", "new Date("] {
            let verdict = writer(Dialect::Mongodb).check(&format!("db.t.find({{a: {}", open.repeat(N)));
            assert_eq!(rules(&verdict), [Rule::NestedTooDeeply], "{open}");
        }
    });
}

#[test]
fn nesting_just_under_the_limit_gets_a_verdict() {
    on_small_stack(|| {
        let nested = |count: usize, open: &str, close: &str| format!("{}a{}", open.repeat(count), close.repeat(count));
        let filters = [
            nested(600, "(", ")"),
            nested(600, "abs(", ")"),
            nested(450, "a IN (SELECT a FROM t WHERE ", ")"),
            nested(600, "CASE WHEN ", " THEN a END"),
            nested(600, "CAST(", " AS char)"),
            nested(2400, "NOT ", ""),
            nested(2400, "", " + 1"),
        ];
        for (dialect, filter) in SQL.into_iter().flat_map(|dialect| filters.iter().map(move |filter| (dialect, filter)))
        {
            let verdict = writer(dialect).check(&format!("DELETE FROM t WHERE {filter}"));
            let is_too_deep = dialect == Dialect::Postgres && rules(&verdict) == [Rule::NestedTooDeeply];
            assert!(verdict.tier != Tier::Invalid || is_too_deep, "{dialect}: {}: {verdict}", &filter[..30]);
        }
    });
}

#[test]
fn long_ordinary_statements_are_understood() {
    on_small_stack(|| {
        let list = (0..50_000).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
        let filters = [
            format!("id IN ({})", chain(500, "SELECT id FROM u", " UNION ")),
            format!("id = {}", chain(500, "a", " + ")),
            format!("id IN ({list})"),
            chain(5000, "id = 1", " OR "),
        ];
        for (dialect, filter) in SQL.into_iter().flat_map(|dialect| filters.iter().map(move |filter| (dialect, filter)))
        {
            let read = writer(dialect).check(&format!("SELECT id FROM t WHERE {filter}"));
            assert_eq!(read.decision, Decision::Allow, "{dialect}: {read}");
            let write = writer(dialect).check(&format!("DELETE FROM t WHERE {filter}"));
            if write.tier == Tier::Invalid && dialect == Dialect::Postgres && !cfg!(feature = "deep-nesting") {
                assert!(write.findings[0].hint.contains("`deep-nesting`"), "{write}");
            } else {
                assert_eq!((write.tier, write.dry_run.len()), (Tier::Mutation, 1), "{dialect}: {write}");
            }
        }
    });
}

#[test]
fn a_statement_whose_tree_would_be_too_large_is_refused_until_the_limit_is_raised() {
    let dense = [
        format!("DELETE FROM t WHERE id IN ({})", chain(500_000, "a", ",")),
        format!("DELETE FROM t WHERE {}", chain(100_000, "a = 1", " OR ")),
        format!("INSERT INTO t VALUES {}", chain(50_000, "(a+a+a+a+a+a+a+a)", ",")),
        format!("SELECT {}", chain(50_000, "a+a+a+a+a+a+a+a+a+a", ",")),
    ];
    for dialect in SQL {
        for query in &dense {
            let verdict = writer(dialect).check(query);
            assert_eq!(rules(&verdict), [Rule::QueryTooLong], "{dialect}: {}", &query[..40]);
            assert!(verdict.findings[0].message.contains("too many names"), "{verdict}");
        }
    }
    let query = format!("SELECT 1 FROM {}", chain(7500, "(SELECT 1) AS t", ","));
    assert_eq!(rules(&writer(Dialect::Sqlite).check(&query)), [Rule::QueryTooLong]);
    assert_eq!(guard(Dialect::Sqlite, "limits.max_query_bytes = 2097152").check(&query).decision, Decision::Allow);
}

#[test]
fn names_over_many_tables_cannot_fill_the_memory() {
    let query = format!("SELECT {} FROM {}", chain(1200, "hash", ","), chain(1200, "t", ","));
    let verdict = guard(Dialect::Sqlite, "access.deny_columns = ['users.hash']").check(&query);
    assert_eq!(rules(&verdict), [Rule::QueryTooLong]);
}

#[test]
fn every_row_of_a_long_insert_is_judged() {
    let rows = chain(200, "(1, lower('a'))", ", ");
    for dialect in SQL {
        let check = |last: &str| writer(dialect).check(&format!("INSERT INTO t (a, b) VALUES {rows}, (2, {last})"));
        let verdict = check("upper('b')");
        let Rows::Inserted(Insertion { rows: NewRows::Values(values), .. }) = &verdict.plan().writes[0].rows else {
            panic!("{dialect}: {verdict}")
        };
        assert_eq!(values.len(), 201);
        assert_eq!(values[200][1].as_ref().unwrap().0, [Piece::Text("upper('b')".to_owned())]);

        let verdict = check("1 + unheard_of(1)");
        let unknown = verdict.findings.iter().find(|finding| finding.rule == Rule::UnknownFunction).unwrap();
        assert_eq!(unknown.span.unwrap().start, "INSERT INTO t (a, b) VALUES , (2, 1 + ".len() + rows.len());
        assert_eq!(check("(SELECT b FROM other)").tables(), ["t", "other"]);
        assert_eq!(rules(&check("1 +")), [Rule::SyntaxError], "{dialect}");
    }
    // Here VALUES is a function, and the brackets after it are no rows.
    let query = format!("INSERT INTO t SET a = 1 RETURNING VALUES(a), {}, (sleep(1))", chain(100, "(a)", ", "));
    assert_eq!(writer(Dialect::Mysql).check(&query).tier, Tier::Forbidden);
}

#[test]
fn paging_on_both_sides_of_a_bracket_does_not_abort() {
    let check = |query| writer(Dialect::Postgres).check(query).query;
    assert_eq!(check("(SELECT 1 LIMIT 2000) OFFSET 3").as_deref(), Some("(SELECT 1 LIMIT 1000) OFFSET 3"));
    assert_eq!(check("(SELECT 1 OFFSET 5)").as_deref(), Some("(SELECT 1 OFFSET 5 LIMIT 100)"));
    assert_eq!(check("(SELECT 1 OFFSET 2 + 3) LIMIT 1"), None);
}
