//! What every verdict promises, in any dialect.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use sandal_core::{Caller, Catalog, Decision, Dialect, Guard, Inputs, Policy, Rule, Tier, Verdict};

const TENANT: &str = "the-tenant-of-the-fuzzer";
const POLICIES: [&str; 3] = [
    "mode = 'read-write'",
    "mode = 'read-write'\naccess = { deny_tables = ['order_items'], deny_columns = ['users.email'] }",
    "mode = 'read-write'\nplaceholders = 'pyformat'",
];

/// Checks `text` under several policies, and gives the verdict under the plainest.
pub fn hold(dialect: Dialect, text: &str) -> Verdict {
    static GUARDS: LazyLock<[[Guard; 3]; 4]> = LazyLock::new(|| {
        let policy = |text| Policy::from_toml(text).expect("the policy is valid");
        Dialect::ALL.map(|dialect| POLICIES.map(|text| Guard::new(dialect, policy(text))))
    });
    let guards = GUARDS.iter().find(|guards| guards[0].dialect() == dialect).expect("each dialect has guards");
    let [plain, restricted, _] = guards.each_ref().map(|guard| holds_under(guard, text));
    assert_eq!(plain.tier, restricted.tier, "an access rule changed the tier");
    splits_soundly(&guards[0], text, &plain);
    if dialect != Dialect::Mongodb {
        filters_by_tenant(&guards[0], text);
    }
    plain
}

/// Reads each table of a catalog under every kind of data rule.
pub fn hold_with_catalog(catalog: &Catalog) {
    let guard = under_data_rules(catalog);
    for table in &catalog.tables {
        let query = format!("SELECT * FROM {}", guard.quote(&table.name.name));
        is_well_formed(&check(&guard, &query), &query);
    }
}

fn under_data_rules(catalog: &Catalog) -> Guard {
    let policy = Policy::from_toml(include_str!("../../tests/cases/catalog.toml")).expect("the policy is valid");
    let caller = Caller { tenant: Some(TENANT.to_owned()), ..Caller::default() };
    Guard::new(catalog.dialect, policy).connected(catalog).for_caller(caller)
}

fn splits_soundly(guard: &Guard, text: &str, verdict: &Verdict) {
    let pieces = guard.split(text);
    assert!(pieces.iter().all(|piece| text.get(piece.span.start..piece.span.end).is_some()), "{pieces:?}");
    assert!(pieces.is_sorted_by(|one, next| one.span.end <= next.span.start), "{pieces:?} overlap");
    assert!(verdict.decision == Decision::Block || pieces.len() == 1, "one statement is split into {pieces:?}");
}

/// Under a catalog and every kind of data rule, what may run parses, and has a filter for each tenant table it names.
fn filters_by_tenant(plain: &Guard, text: &str) {
    static GUARDS: LazyLock<[Guard; 4]> = LazyLock::new(|| {
        let catalog = Catalog::from_json(include_str!("../../tests/cases/catalog.json"), Dialect::Postgres);
        let catalog = catalog.expect("the catalog is valid");
        Dialect::ALL.map(|dialect| under_data_rules(&Catalog { dialect, ..catalog.clone() }))
    });
    let guard = GUARDS.iter().find(|guard| guard.dialect() == plain.dialect()).expect("each dialect has a guard");
    let verdict = check(guard, text);
    is_well_formed(&verdict, text);
    assert_eq!(verdict, guard.check_without_screen(text), "the screen and the tree disagree under data rules");
    let Some(filtered) = verdict.query.as_ref().or(verdict.query_if_approved.as_ref()) else { return };
    if let Some(again) = check_again(plain, filtered) {
        assert_ne!(again.tier, Tier::Invalid, "{filtered:?} does not parse: {again}");
    }
    // An insert into a table that reaches its tenant through a key is checked on the connection.
    let governed = verdict.tables().iter().filter(|table| ["users", "orders", "contacts"].contains(&table.as_str()));
    if verdict.plan().explainable && verdict.plan().tenant_parameters.is_empty() {
        assert!(filtered.matches(TENANT).count() >= governed.count(), "{filtered:?} lacks a filter");
    }
}

fn check(guard: &Guard, text: &str) -> Verdict {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    guard.check_with(text, Inputs { now: Some(now), params: None })
}

fn holds_under(guard: &Guard, text: &str) -> Verdict {
    let verdict = check(guard, text);
    is_well_formed(&verdict, text);
    if guard.dialect() != Dialect::Mongodb {
        assert_eq!(verdict, guard.check_without_screen(text), "the screen and the tree disagree");
    }
    if let Some(rewritten) = &verdict.query {
        assert_eq!(verdict.tier, Tier::Read, "only a read runs unasked");
        if let Some(again) = check_again(guard, rewritten) {
            assert_eq!(again.query.as_ref(), Some(rewritten), "a rewritten read changed when checked again: {again}");
        }
    }
    for count in verdict.dry_run.iter().filter(|_| verdict.decision != Decision::Block) {
        if let Some(again) = check_again(guard, &count.query) {
            assert_eq!(again.tier, Tier::Read, "the dry run {:?} is no read: {again}", count.query);
        }
    }
    verdict
}

/// A rewrite adds a level or two, which takes a query that was just inside the nesting limit past it.
fn check_again(guard: &Guard, text: &str) -> Option<Verdict> {
    Some(check(guard, text)).filter(|again| again.findings.iter().all(|finding| finding.rule != Rule::NestedTooDeeply))
}

fn is_well_formed(verdict: &Verdict, text: &str) {
    assert_eq!(verdict.query.is_some(), verdict.decision == Decision::Allow);
    assert_eq!(verdict.query_if_approved.is_some(), verdict.decision == Decision::Confirm);
    assert!(verdict.decision == Decision::Allow || !verdict.findings.is_empty(), "a refusal without a reason");
    for finding in &verdict.findings {
        assert_ne!(finding.rule, Rule::InternalError);
        assert!(!finding.message.is_empty() && !finding.hint.is_empty(), "{finding:?} gives no advice");
        assert!(!finding.message.contains(char::is_control), "{finding:?} is not one clean line");
        assert!(finding.span.is_none_or(|span| text.get(span.start..span.end).is_some()), "{finding:?} points nowhere");
    }
    serde_json::to_string(verdict).expect("a verdict is JSON");
}
