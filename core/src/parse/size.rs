//! Bounds the memory of a statement's tree from its tokens, before a parser builds it.

use super::literals::long_tails;
use crate::{
    Dialect, Finding, Limits, Rule,
    finding::Stop,
    text::{Kind, Tokens},
};

/// How many bytes of tree each byte of `limits.max_query_bytes` allows.
const GROWTH: usize = 110;
/// The most that one token costs: sqlparser's node for a query.
const QUERY: usize = 13_000;

/// Refuses a statement that would not fit in the memory that the limit on its text allows. Unless it `needs_tree`, only
/// PostgreSQL's bare grammar reads it, which takes a twelfth as much.
pub(crate) fn check_size(tokens: &Tokens<'_>, limits: &Limits, needs_tree: bool) -> Result<(), Stop> {
    let mut left = limits.max_query_bytes.max(1 << 20).saturating_mul(if needs_tree { GROWTH } else { 12 * GROWTH });
    if tokens.list.len() <= left / QUERY {
        return Ok(());
    }
    tokens.check_depth()?;
    let mut tails = long_tails(tokens).into_iter().peekable();
    for at in tokens.statement() {
        tails.next_if(|tail| tail.run.end <= at);
        let is_spared = tails.peek().is_some_and(|tail| tail.run.contains(&at));
        left = left.checked_sub(bytes(tokens, at, is_spared)).ok_or_else(|| {
            let message = "the query has too many names and operators to check".to_owned();
            Finding::worded(Rule::QueryTooLong, message, Some(tokens.span(at..at + 1))).hinting(
                "write a long OR as `IN (…)` with plain values, send less at a time, or have the operator raise \
                 `limits.max_query_bytes`",
            )
        })?;
    }
    Ok(())
}

/// About the most that a token adds to the trees. `benches/scaling.py` holds these against the real peak.
fn bytes(tokens: &Tokens<'_>, at: usize, is_spared: bool) -> usize {
    const JOINTS: &[&str] = &["and", "or", "as", "when", "then", "else", "end", "from", "where", "join", "on"];
    let (kind, is_postgres) = (tokens.kind(at), tokens.dialect == Dialect::Postgres);
    let is_label = || matches!(tokens.kind(at.wrapping_sub(1)), Kind::Dot | Kind::Name) && kind == Kind::Name;
    match kind {
        _ if is_spared && (kind == Kind::Operator || tokens.is_name(at) && !tokens.is(at, "null")) => 350,
        Kind::Close | Kind::Dot => 105,
        _ if is_spared => 105,
        // A node of pg_query's has 608 bytes, and each list of them starts with room for four.
        Kind::Number | Kind::Text | Kind::Param | Kind::Comma if is_postgres => 900,
        _ if is_postgres && (is_label() || tokens.is_any(at, JOINTS)) => 900,
        _ if is_postgres => 3300,
        Kind::Open => 2500,
        Kind::Comma => 1500,
        _ if tokens.is_any(at, &["select", "table", "values"]) => QUERY,
        // SQLite's `a IN t`.
        _ if tokens.is(at, "in") && tokens.kind(at + 1) != Kind::Open => QUERY,
        _ => 600,
    }
}
