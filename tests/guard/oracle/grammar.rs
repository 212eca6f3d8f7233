//! Turns a list of numbers into a statement, by a grammar. Smaller numbers give plainer text, so failures shrink well.
//!
//! A grammar is a list of rules. A rule's name stands alone on a line, with each alternative indented below it.
//! `«name»` expands a rule, and a leading `@postgres,sqlite` keeps an alternative to those dialects. Each space becomes
//! the rule `gap`, and `␣` a true space. A rule's first alternative must lead to an end.

use std::collections::HashMap;

const DEEPEST: usize = 9;

pub struct Grammar {
    rules: HashMap<&'static str, Vec<&'static str>>,
    varies_case: bool,
}

impl Grammar {
    pub fn of(dialect: &str) -> Self {
        let is_sql = dialect != "mongodb";
        let text = if is_sql { include_str!("sql.grammar") } else { include_str!("mongodb.grammar") };
        let (mut rules, mut name) = (HashMap::<_, Vec<_>>::new(), "");
        for line in text.lines() {
            let Some(alternative) = line.strip_prefix("  ") else {
                name = line;
                continue;
            };
            let (dialects, body) =
                alternative.strip_prefix('@').and_then(|rest| rest.split_once(' ')).unwrap_or((dialect, alternative));
            if dialects.split(',').any(|listed| listed == dialect) {
                rules.entry(name).or_default().push(if body == "∅" { "" } else { body });
            }
        }
        Self { rules, varies_case: is_sql }
    }

    pub fn generate(&self, start: &str, choices: &[u8]) -> String {
        let mut text = String::new();
        self.expand(start, 0, &mut choices.iter().map(|&choice| usize::from(choice)), &mut text);
        text
    }

    fn expand(&self, rule: &str, depth: usize, choices: &mut dyn Iterator<Item = usize>, text: &mut String) {
        let alternatives = self.rules.get(rule).unwrap_or_else(|| panic!("the grammar has no rule `{rule}`"));
        let choice = choices.next().filter(|_| depth < DEEPEST).unwrap_or(0);
        let lower_case = self.varies_case && choice % 3 == 1;
        let mut characters = alternatives[choice * alternatives.len() / 256].chars();
        while let Some(character) = characters.next() {
            match character {
                '«' => {
                    let inner: String = characters.by_ref().take_while(|&next| next != '»').collect();
                    self.expand(&inner, depth + 1, choices, text);
                }
                ' ' => self.expand("gap", depth, choices, text),
                '␣' => text.push(' '),
                '⏎' => text.push('\n'),
                _ if lower_case => text.push(character.to_ascii_lowercase()),
                _ => text.push(character),
            }
        }
    }
}
