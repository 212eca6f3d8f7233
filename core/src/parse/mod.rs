//! The second stage: tokens as one tree for all SQL dialects. It says what a statement is, and judges nothing.

mod builder;
pub(crate) mod clauses;
mod literals;
mod postgres;
mod size;
mod sqlite_mysql;
mod statement;
pub(crate) mod tree;

use bumpalo::Bump;

use self::builder::Builder;
pub(crate) use self::{
    size::check_size,
    statement::{Effect, Purpose, Shown, Statement},
};
use crate::{Dialect, finding::Stop, text::Tokens};

/// Parses the one statement that the tokens hold. The stack must be large enough: see [`with_stack`].
pub(crate) fn statement<'a>(tokens: &'a Tokens<'a>, arena: &'a Bump) -> Result<Statement<'a>, Stop> {
    let build = Builder::new(tokens, arena);
    match tokens.dialect {
        Dialect::Postgres => postgres::statement(build),
        _ => sqlite_mysql::statement(build),
    }
}

/// Runs the stages that recurse on a stack that is large enough for these tokens.
pub(crate) fn with_stack<T>(tokens: &Tokens<'_>, work: impl FnOnce() -> Result<T, Stop>) -> Result<T, Stop> {
    // PostgreSQL's parser measures the thread's stack on this call, and keeps the measure for a stack that we grow.
    if tokens.dialect == Dialect::Postgres && tokens.list.len() > 200 {
        check_grammar(tokens)?;
    }
    crate::text::with_stack_for(tokens, work)
}

/// Checks that PostgreSQL's grammar takes the tokens for one statement, and builds no tree.
pub(crate) fn check_grammar(tokens: &Tokens<'_>) -> Result<(), Stop> {
    postgres::check_grammar(tokens)
}
