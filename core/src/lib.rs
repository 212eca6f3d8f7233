//! Sandal's core: a query and a policy in, a verdict out. It has no I/O, async, clock or environment.
//!
//! ```
//! use sandal_core::{Decision, Dialect, Guard, Policy, Tier};
//!
//! let guard = Guard::new(Dialect::Postgres, Policy::default());
//! assert_eq!(guard.check("SELECT * FROM users").query.as_deref(), Some("SELECT * FROM users LIMIT 100"));
//!
//! let verdict = guard.check("DELETE FROM users");
//! assert_eq!((verdict.decision, verdict.tier), (Decision::Block, Tier::Destructive));
//! ```

#![deny(clippy::disallowed_methods, clippy::disallowed_types, clippy::print_stdout, clippy::print_stderr)]
#![deny(clippy::dbg_macro, clippy::unused_async)]

mod bind;
mod builtins;
pub mod catalog;
mod dialect;
mod finding;
mod guard;
mod inputs;
mod judge;
mod load;
mod mongodb;
mod name;
mod parse;
mod plan;
mod policy;
mod redacted;
mod review;
mod rewrite;
mod rule;
mod rules;
mod syntax;
mod text;
mod tier;
mod tool;
mod verdict;

pub use bson;

pub use crate::{
    catalog::{Catalog, CatalogError},
    dialect::{Dialect, UnknownDialect},
    finding::{Finding, Lock, Span},
    guard::Guard,
    inputs::{Caller, Inputs},
    name::TableName,
    plan::{
        Action, Assignment, DryRun, FieldPath, Insertion, Loss, Masked, Match, NewRows, Output, Ownership, Piece, Plan,
        Rows, Selection, Sql, ViewBase, Write,
    },
    policy::{
        Access, Argument, ArgumentType, Budget, ContextValue, Decisions, Limits, Mask, Mode, Placeholders, Policy,
        PolicyError, RowRange, Show, Tenancy, TenantRule, Tool,
    },
    review::{ReviewFinding, Severity},
    rule::Rule,
    text::{
        placeholders::Placeholder,
        script::{Ending, ScriptStatement},
    },
    tier::{Decision, Tier},
    tool::{ToolCall, ToolContext, ToolError},
    verdict::{Count, PackedVerdict, Verdict},
};
