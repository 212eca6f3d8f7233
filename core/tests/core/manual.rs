//! Keeps the docs in step with the code.

#![allow(clippy::disallowed_methods, reason = "this test writes a page of the manual")]

use std::fmt::Write;

use sandal_core::{Policy, Rule, Tier};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rules.md");
const MARK: &str = "<!-- The rest is written from the code: UPDATE_DOCS=1 cargo test --workspace --test core -->\n";

fn reference() -> String {
    let mut page = String::from(
        "\n## Decisions by tier\n\n| Tier | read-only | read-write | read-write, unlocked |\n|---|---|---|---|\n",
    );
    let policies = [Policy::default(), Policy::read_write(), Policy { strict: false, ..Policy::read_write() }];
    for tier in Tier::ALL {
        let [read_only, read_write, unlocked] = policies.each_ref().map(|policy| policy.decision(tier));
        writeln!(page, "| `{tier}` | {read_only} | {read_write} | {unlocked} |").unwrap();
    }
    for tier in Tier::ALL.into_iter().skip(1).map(Some).chain([None]) {
        let heading =
            tier.map_or("Access rules, policy notes and DDL review".to_owned(), |tier| format!("Rules of `{tier}`"));
        writeln!(page, "\n## {heading}\n\n| Rule | Message | Usual hint |\n|---|---|---|").unwrap();
        for rule in Rule::ALL.iter().filter(|rule| rule.tier() == tier) {
            let message = if rule.template() == "{}" {
                "(names the cause)".to_owned()
            } else {
                rule.template().replace("{}", "…")
            };
            writeln!(page, "| `{rule}` | {message} | {} |", rule.hint()).unwrap();
        }
    }
    page
}

#[test]
fn the_page_of_rules_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, generated) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, format!("{prose}{MARK}{}", reference())).unwrap();
    }
    assert_eq!(generated, reference());
}

#[test]
fn each_policy_in_the_manual_loads() {
    let pages = [include_str!("../../../docs/policy.md"), include_str!("../../../docs/masks-and-tenants.md")];
    let examples: Vec<_> = pages.iter().flat_map(|page| page.split("```toml\n").skip(1)).collect();
    let policies: Vec<_> =
        examples.iter().map(|rest| Policy::from_toml(rest.split("```").next().unwrap()).unwrap()).collect();
    assert_eq!(policies[0], Policy::default(), "the first example shows the defaults");
}

/// Each page's examples are run by the tests of the part that it describes.
#[test]
fn each_example_in_the_readme_is_an_excerpt_of_the_manual() {
    let pages = ["first-steps", "mcp", "python"];
    let manual = pages.map(|page| std::fs::read_to_string(PAGE.replace("rules.md", &format!("{page}.md"))).unwrap());
    let blocks = include_str!("../../../README.md").split("```").skip(1).step_by(2);
    let examples: Vec<_> =
        blocks.filter_map(|block| block.split_once('\n')).filter(|(language, _)| *language != "sh").collect();
    assert!(examples.len() >= pages.len());
    for (_, example) in examples {
        assert!(manual.iter().any(|page| page.contains(example)), "{example}");
    }
}
