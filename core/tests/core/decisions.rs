use sandal_core::{Count, Decision::*, Dialect, Rule, Tier};

use crate::{SQL, guard, rules};

const UNASKED: &str = "mode = 'read-write'\nthreshold = 10\n[decisions]\nwrite = 'allow'\nmutation = 'allow'";

#[test]
fn the_decision_table() {
    let queries = [
        "SELECT 1",
        "INSERT INTO t VALUES (1)",
        "CREATE TABLE t (a int)",
        "DELETE FROM t WHERE a = 1",
        "DROP TABLE t",
        "DROP DATABASE d",
        "DROP ROLE r",
        "BEGIN",
        "?",
    ];
    let table = [
        ("", [Allow, Block, Block, Block, Block, Block, Block, Block, Block]),
        (
            "allow_full_wipe = true\ndecisions.write = 'allow'",
            [Allow, Block, Block, Block, Block, Block, Block, Block, Block],
        ),
        ("mode = 'read-write'", [Allow, Confirm, Confirm, Confirm, Confirm, Block, Block, Block, Block]),
        (
            "mode = 'read-write'\nallow_admin = true",
            [Allow, Confirm, Confirm, Confirm, Confirm, Block, Confirm, Block, Block],
        ),
        (
            "mode = 'read-write'\nallow_full_wipe = true",
            [Allow, Confirm, Confirm, Confirm, Confirm, Confirm, Confirm, Block, Block],
        ),
        (
            "mode = 'read-write'\nstrict = false\ndecisions.wipe = 'block'",
            [Allow, Confirm, Confirm, Confirm, Confirm, Block, Confirm, Block, Block],
        ),
        (UNASKED, [Allow, Allow, Confirm, Confirm, Confirm, Block, Block, Block, Block]),
    ];
    for (policy, decisions) in table {
        for ((query, tier), decision) in queries.iter().zip(Tier::ALL).zip(decisions) {
            let verdict = guard(Dialect::Postgres, policy).check(query);
            assert_eq!((verdict.tier, verdict.decision), (tier, decision), "{policy}: {query}");
            assert_eq!(
                (verdict.query.is_some(), verdict.query_if_approved.is_some()),
                (decision == Allow, decision == Confirm)
            );
            assert_eq!(verdict.phrase.is_some(), decision == Confirm && tier >= Tier::Destructive, "{query}");
        }
    }
}

#[test]
fn a_policy_built_in_code_cannot_allow_what_a_file_cannot() {
    let mut policy = sandal_core::Policy::read_write();
    (policy.decisions.destructive, policy.decisions.forbidden) = (Some(Allow), Some(Allow));
    assert!(policy.validate().is_err());
    let guard = sandal_core::Guard::new(Dialect::Postgres, policy);
    assert_eq!((guard.check("DROP TABLE t").decision, guard.check("BEGIN").decision), (Confirm, Block));
}

#[test]
fn phrases() {
    for (dialect, query, phrase) in [
        (Dialect::Postgres, "DELETE FROM t", "DELETE ALL"),
        (Dialect::Sqlite, "UPDATE t SET a = 1", "UPDATE ALL"),
        (Dialect::Mysql, "DROP TABLE t", "DROP TABLE"),
        (Dialect::Postgres, "TRUNCATE t, u", "TRUNCATE"),
        (Dialect::Postgres, "ALTER TABLE t DROP a", "DROP COLUMN"),
        (Dialect::Mongodb, "db.t.drop()", "DROP COLLECTION"),
        (Dialect::Mongodb, "db.dropDatabase()", "DROP DATABASE"),
        (Dialect::Postgres, "DROP ROLE r", "DROP ROLE"),
        (Dialect::Postgres, "DROP USER r", "DROP USER"),
        (Dialect::Mysql, "DROP USER r", "DROP USER"),
    ] {
        let verdict = guard(dialect, "mode = 'read-write'\nstrict = false").check(query);
        assert_eq!(verdict.phrase.as_deref(), Some(phrase), "{query}");
    }
}

#[test]
fn a_count_decides_a_mutation() {
    for dialect in SQL {
        let verdict = guard(dialect, UNASKED).check("DELETE FROM t WHERE id > 0");
        assert!(verdict.decision == Confirm && rules(&verdict).contains(&Rule::Uncounted));
        let counted = |rows, cascaded, table_rows| {
            let verdict = verdict.clone().counted(Count { rows, cascaded, table_rows });
            assert_eq!(verdict.query.is_some(), verdict.decision == Allow);
            (verdict.decision, verdict.dangerous, verdict.phrase)
        };
        assert_eq!(counted(10, 0, Some(10)), (Allow, false, None));
        assert_eq!(counted(11, 0, Some(12)), (Confirm, true, None));
        assert_eq!(counted(5, 6, None), (Confirm, true, None));
        assert_eq!(counted(11, 0, Some(11)), (Confirm, true, Some("DELETE ALL".into())));
        assert_eq!(verdict.clone().counted(11).counted(1).decision, Confirm);
    }
}

#[test]
fn a_count_lifts_nothing_else() {
    let counted = |policy, query| guard(Dialect::Postgres, policy).check(query).counted(1).decision;
    assert_eq!(counted("", "DELETE FROM t WHERE id = 1"), Block);
    assert_eq!(counted("mode = 'read-write'", "DELETE FROM t WHERE id = 1"), Confirm);
    assert_eq!(counted(UNASKED, "DELETE FROM t"), Confirm);
    assert_eq!(
        counted(UNASKED, "CREATE TABLE k AS WITH d AS (DELETE FROM t WHERE id = 1 RETURNING *) TABLE d"),
        Confirm
    );
}

#[test]
fn an_upsert_that_can_update_follows_mutation() {
    let decide = |policy, query| guard(Dialect::Postgres, policy).check(query).decision;
    let inserts_only = "mode = 'read-write'\ndecisions.write = 'allow'";
    assert_eq!(decide(inserts_only, "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING"), Allow);
    assert_eq!(decide(inserts_only, "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1"), Confirm);
    assert_eq!(decide(UNASKED, "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1"), Allow);
    assert_eq!(decide(UNASKED, "INSERT INTO t TABLE u ON CONFLICT (a) DO UPDATE SET b = 1"), Confirm);
}

#[test]
fn a_blocked_lesser_part_blocks_the_whole() {
    let guard = guard(Dialect::Postgres, "mode = 'read-write'\ndecisions.structural = 'block'");
    assert_eq!(guard.check("ALTER TABLE t DROP a, ADD b int").decision, Block);
}

#[test]
fn limits_follow_the_policy_and_a_probe_asks_for_one_more() {
    for dialect in SQL {
        let guard = guard(dialect, "[limits]\ndefault_rows = 7\nmax_rows = 9");
        for (limit, rows, probe) in [("", 7, 8), (" LIMIT 9", 9, 9), (" LIMIT 10", 9, 10)] {
            let verdict = guard.check(&format!("SELECT a FROM t{limit}"));
            assert_eq!(
                (verdict.row_limit, verdict.query.clone()),
                (Some(rows), Some(format!("SELECT a FROM t LIMIT {rows}")))
            );
            assert_eq!(verdict.probe_query().unwrap(), format!("SELECT a FROM t LIMIT {probe}"));
        }
    }
}

#[test]
fn an_imitation_of_our_own_cap_is_capped() {
    let imitation = "SELECT 1 LIMIT LEAST(CAST(1 AS bigint), 1) * 9999 + LEAST(CAST(1 AS bigint), 5)";
    let verdict = guard(Dialect::Postgres, "").check(imitation);
    assert!(verdict.query.unwrap().ends_with("AS bigint), 1000)"));
}
