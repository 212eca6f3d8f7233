//! Finds the few patterns of a list that may name a table. A policy can have one for each of a thousand tables.

use rustc_hash::FxHashMap;

use super::access::TablePattern;
use crate::{Dialect, name::folded};

#[derive(Clone, Debug, Default)]
pub(crate) struct PatternIndex {
    /// By the table's name in lower case, without its schema.
    by_name: FxHashMap<String, Vec<String>>,
    with_stars: Vec<String>,
}

impl PatternIndex {
    pub fn new<'p>(dialect: Dialect, patterns: impl IntoIterator<Item = &'p String>) -> Self {
        let mut index = Self::default();
        for pattern in patterns {
            let name = TablePattern::new(dialect, pattern).name;
            let alike = if name.contains('*') {
                &mut index.with_stars
            } else {
                index.by_name.entry(folded(&name)).or_default()
            };
            alike.push(pattern.clone());
        }
        index
    }

    /// All that could match a table of this name, in some schema and some letter case.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let named = if self.by_name.is_empty() { None } else { self.by_name.get(&folded(name)) };
        named.into_iter().flatten().chain(&self.with_stars).map(String::as_str)
    }
}
