//! Bounds the depth of a statement's tree from its tokens, before anything recurses.

use super::tokens::{Kind, Tokens};
use crate::{Finding, Rule, finding::Stop};

/// Each operator in a chain, join and set operation is one level, and each bracket or CASE four.
pub(crate) const MAX_DEPTH: usize = 2500;
const BRACKET: usize = 4;

/// Unoptimised parsers have frames many times larger.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 160 << 10 } else { 12 << 10 };
/// Dropping a long chain of AND or OR recurses too.
const STACK_PER_TOKEN: usize = 128;

const OPERATOR_WORDS: &[&str] = &[
    "not", "is", "isnull", "notnull", "in", "like", "ilike", "similar", "between", "collate", "at", "operator",
    "overlaps", "div", "mod", "xor", "regexp", "rlike", "glob", "match", "binary", "interval", "member", "sounds",
];

/// The inside of one bracket, so far.
#[derive(Clone, Copy, Default)]
struct Group {
    /// Joins and set operations, which commas do not end.
    links: usize,
    /// The operators since the last separator, and the deepest bracket among them.
    chain: usize,
    inner: usize,
    deepest: usize,
    awaits_and: bool,
    is_case: bool,
}

impl Group {
    fn depth(self) -> usize {
        self.links + self.deepest.max(self.chain + self.inner)
    }

    fn separate(&mut self) {
        *self = Self { deepest: self.deepest.max(self.chain + self.inner), chain: 0, inner: 0, ..*self };
    }
}

impl Tokens<'_> {
    /// The depth, or a refusal if it is past the limit.
    pub fn depth(&self) -> Result<usize, Stop> {
        let (mut group, mut around) = (Group::default(), Vec::<Group>::new());
        let close = |group: &mut Group, around: &mut Vec<Group>| {
            let depth = group.depth() + BRACKET;
            *group = around.pop().unwrap_or_default();
            group.inner = group.inner.max(depth);
        };
        for (at, token) in self.list.iter().enumerate() {
            match token.kind {
                Kind::Open => around.push(std::mem::take(&mut group)),
                Kind::Close => {
                    while group.is_case {
                        close(&mut group, &mut around);
                    }
                    close(&mut group, &mut around);
                }
                Kind::Comma | Kind::Semicolon => group.separate(),
                Kind::Operator if self.dialect == crate::Dialect::Mysql && self.is(at, "&&") => group.separate(),
                Kind::Operator => group.chain += 1,
                _ if !token.is_word() => {}
                _ if self.is(at, "and") && group.awaits_and => group.awaits_and = false,
                _ if self.is_any(at, &["and", "or", "when", "then", "else", "select"]) => group.separate(),
                _ if self.is_any(at, &["join", "union", "intersect", "except", "straight_join"]) => group.links += 1,
                _ if self.is(at, "case") => {
                    around.push(std::mem::replace(&mut group, Group { is_case: true, ..Group::default() }))
                }
                _ if self.is(at, "end") && group.is_case => close(&mut group, &mut around),
                _ if self.is_any(at, OPERATOR_WORDS) => {
                    group.chain += 1;
                    group.awaits_and |= self.is(at, "between");
                }
                _ => {}
            }
            if group.depth() + around.len() * BRACKET > MAX_DEPTH {
                return Err(too_deep(Some(self.span(at..at + 1))));
            }
        }
        while !around.is_empty() {
            close(&mut group, &mut around);
        }
        Ok(group.depth())
    }

    /// Refuses a statement that is too deep, without measuring one that is too short to be.
    pub fn check_depth(&self) -> Result<(), Stop> {
        if self.list.len() * BRACKET > MAX_DEPTH { self.depth().map(drop) } else { Ok(()) }
    }
}

fn too_deep(span: Option<crate::Span>) -> Stop {
    Finding::new(Rule::NestedTooDeeply, &MAX_DEPTH.to_string(), span).into()
}

/// Runs recursive work on a stack that is large enough for these tokens: the thread's own, if it is.
pub(crate) fn with_stack_for<T>(tokens: &Tokens<'_>, work: impl FnOnce() -> Result<T, Stop>) -> Result<T, Stop> {
    let need = |depth: usize| (depth + 8) * STACK_PER_LEVEL + tokens.list.len() * STACK_PER_TOKEN;
    // No statement is deeper than it is long, and a pair of brackets is two tokens.
    let at_most = tokens.list.len() * BRACKET / 2;
    if at_most <= MAX_DEPTH && stacker::remaining_stack().is_some_and(|left| left > need(at_most)) {
        return work();
    }
    let need = need(tokens.depth()?);
    stacker::maybe_grow(need, need, work)
}

/// The depth limit sizes the stack already. This holds even if its estimate is short.
pub(crate) fn deeper<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, work)
}
