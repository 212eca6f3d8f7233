//! Keeps one valid form of query away from the parser, whose debug builds abort the process on it: a query in brackets
//! with a limit inside and an offset outside, or the other way round.

use std::borrow::Cow;

use crate::{
    Finding, Rule,
    finding::Stop,
    text::{Kind, Tokens},
};

const PAGING: &[&str] = &["limit", "offset", "fetch"];

/// After these words a bracket holds a subquery or a branch, whose clauses stay its own.
const BEFORE_SUBQUERY: &[&str] = &[
    "from",
    "join",
    "lateral",
    "in",
    "exists",
    "any",
    "all",
    "some",
    "array",
    "union",
    "intersect",
    "except",
    "select",
    "where",
    "having",
    "and",
    "or",
    "not",
    "by",
    "limit",
    "offset",
];

/// The text for the parser. Where the form occurs, each OFFSET clause is blanked: it holds nothing for the rules.
pub(super) fn defuse<'t>(tokens: &Tokens<'_>, text: Cow<'t, str>) -> Result<Cow<'t, str>, Stop> {
    let all = || 0..tokens.list.len();
    if !all().any(|at| tokens.is(at, "offset")) {
        return Ok(text);
    }
    let paging: Vec<_> = all().filter(|at| tokens.is_any(*at, PAGING)).collect();
    let merges = |open: usize| {
        let after = tokens.after(open);
        let is_subquery = tokens.follows(open, BEFORE_SUBQUERY)
            || matches!(tokens.kind(open.wrapping_sub(1)), Kind::Operator | Kind::Comma);
        tokens.kind(open) == Kind::Open
            && !is_subquery
            && (tokens.is_any(after, PAGING) || tokens.is_any(after, &["order", "for"]))
            && paging.get(paging.partition_point(|at| *at < open)).is_some_and(|first| *first < after)
            && paging.last().is_some_and(|last| *last >= after)
    };
    if !all().any(merges) {
        return Ok(text);
    }
    let mut text = text.into_owned();
    for at in paging.iter().copied().filter(|at| tokens.is(*at, "offset")) {
        let end = at + 2 + usize::from(tokens.is_any(at + 2, &["row", "rows"]));
        let ends_clause = matches!(tokens.kind(end), Kind::Close | Kind::Semicolon | Kind::End)
            || tokens.is_any(end, &["limit", "fetch", "for"]);
        let span = tokens.span(at..end);
        if !matches!(tokens.kind(at + 1), Kind::Number | Kind::Param) || !ends_clause {
            let finding = Finding::new(
                Rule::UnknownSyntax,
                "a computed offset and a limit on two sides of a bracket",
                Some(span),
            );
            return Err(finding.hinting("write `LIMIT` and `OFFSET` side by side").into());
        }
        text.replace_range(span.start..span.end, &" ".repeat(span.end - span.start));
    }
    Ok(text.into())
}
