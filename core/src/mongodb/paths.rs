//! How the paths that an operation names stand to those that the policy governs.

use crate::{FieldPath, rules::access::glob};

impl FieldPath {
    /// The place that a rule names, such as `cards.token` or `pass*`.
    pub fn of_rule(pattern: &str) -> Self {
        Self { names: Vec::new(), patterns: pattern.split('.').map(str::to_owned).collect() }
    }

    /// How many keys lead to it.
    pub fn depth(&self) -> usize {
        self.names.len() + self.patterns.len()
    }

    /// Whether `key` leads towards it, after `depth` others have.
    pub fn accepts(&self, depth: usize, key: &str) -> bool {
        match depth.checked_sub(self.names.len()) {
            None => self.names.get(depth).is_some_and(|name| name == key),
            Some(at) => self.patterns.get(at).is_some_and(|pattern| glob(pattern, key, true)),
        }
    }
}
