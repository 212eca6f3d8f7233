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

/// Where a governed field is, seen from the end of another path.
#[derive(Default)]
pub(super) struct Reach {
    /// What is left of the way to it, for each reading of the path. Nothing is left if the path names the field.
    pub rests: Vec<FieldPath>,
    /// The path leads past the field, into its value.
    pub is_inside: bool,
}

impl Reach {
    pub fn is_apart(&self) -> bool {
        self.rests.is_empty() && !self.is_inside
    }
}

/// An array's positions and positional operators stand between names, and name nothing.
pub(super) fn is_position(part: &str) -> bool {
    part == "$" || part.starts_with("$[") || !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `path` is `prefix`, or lies under it.
pub(super) fn starts_with(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl FieldPath {
    /// Whether a dotted path names this place, or something inside it.
    pub fn covers(&self, path: &str) -> bool {
        let reach = self.from(path);
        reach.is_inside || reach.rests.iter().any(Self::is_whole)
    }

    /// The text that the name of a field at this place is sure to hold.
    pub fn stem(&self) -> &str {
        self.parts().last().and_then(|part| part.split('*').max_by_key(|piece| piece.len())).unwrap_or("")
    }

    /// It is the value itself, and no field of it.
    pub(super) fn is_whole(&self) -> bool {
        self.depth() == 0
    }

    /// In `cards.0.token`, the `0` can be a position or a key, so several depths are followed at once.
    pub(super) fn from(&self, path: &str) -> Reach {
        let mut depths = vec![0];
        for part in path.split('.') {
            if depths.contains(&self.depth()) && !is_position(part) {
                return Reach { rests: Vec::new(), is_inside: true };
            }
            let deeper = depths.iter().filter(|depth| self.accepts(**depth, part)).map(|depth| depth + 1).collect();
            let before = std::mem::replace(&mut depths, deeper);
            if is_position(part) {
                depths.extend(before);
                depths.sort_unstable();
                depths.dedup();
            }
        }
        let rest = |depth: usize| Self {
            names: self.names.iter().skip(depth).cloned().collect(),
            patterns: self.patterns.iter().skip(depth.saturating_sub(self.names.len())).cloned().collect(),
        };
        Reach { rests: depths.into_iter().map(rest).collect(), is_inside: false }
    }

    /// The same place, once its document stands at `path`.
    pub(super) fn under(self, path: &str) -> Self {
        Self { names: path.split('.').map(str::to_owned).chain(self.names).collect(), ..self }
    }

    /// Whether it lies under `path` in every document, whatever the letter case of their keys.
    pub(super) fn is_surely_under(&self, path: &str) -> bool {
        path.split('.').enumerate().all(|(depth, part)| self.names.get(depth).is_some_and(|name| name == part))
    }

    /// Whether every field at this place is also at `other`.
    pub(super) fn is_among(&self, other: &Self) -> bool {
        self.depth() == other.depth()
            && self.names.len() >= other.names.len()
            && self.parts().enumerate().all(|(depth, part)| other.accepts(depth, part))
    }

    /// Its dotted path, unless it holds a `*`, which to the server is a letter.
    pub(super) fn spelling(&self) -> Option<String> {
        let is_literal = !self.patterns.iter().any(|pattern| pattern.contains('*'));
        is_literal.then(|| self.parts().collect::<Vec<_>>().join("."))
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain(&self.patterns).map(String::as_str)
    }
}
