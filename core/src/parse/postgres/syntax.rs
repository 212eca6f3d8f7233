//! Turns the parser's errors into findings. They come without a position, so this finds it.

use pg_query::Error;

use crate::{
    Finding, Rule,
    finding::Stop,
    text::{Kind, MAX_DEPTH, Tokens, postgres::error_parts},
};

pub(super) fn parse_error(error: &Error, tokens: &Tokens<'_>, text: &str) -> Stop {
    let (cause, near) = error_parts(error);
    if matches!(error, Error::Decode(_)) && !cfg!(feature = "deep-nesting") {
        let hint = "flatten it, or build sandal-core with its `deep-nesting` feature, which lifts this limit";
        return Finding::new(Rule::NestedTooDeeply, "about 50", None).hinting(hint).into();
    }
    if ["stack depth", "memory exhausted", "nested too deeply"].iter().any(|sign| cause.contains(sign)) {
        return Finding::new(Rule::NestedTooDeeply, &MAX_DEPTH.to_string(), None).into();
    }
    if cause == "syntax error at end of input" {
        return tokens.unexpected(tokens.list.len());
    }
    // The parser stops at the first bad token, so that is the first one after which a prefix fails in the same way.
    let suspects: Vec<_> = (0..tokens.list.len())
        .filter(|at| near.is_none_or(|near| tokens.kind(*at) == Kind::Param || tokens.word(*at) == near))
        .collect();
    let fails_alike = |at: usize| {
        let prefix = text.get(..tokens.get(at).range().end).unwrap_or(text);
        pg_query::split_with_parser(prefix).is_err_and(|other| error_parts(&other) == (cause, near))
    };
    match suspects.get(suspects.partition_point(|at| !fails_alike(*at))) {
        Some(at) if cause == "syntax error" => tokens.unexpected(*at),
        found => Finding::new(Rule::SyntaxError, cause, found.map(|at| tokens.span(*at..at + 1))).into(),
    }
}
