//! What every verdict promises, in any dialect.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use sandal_core::{Decision, Dialect, Guard, Inputs, Policy, Rule, Tier, Verdict};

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
    plain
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
