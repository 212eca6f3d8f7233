//! Reviews schema changes: the locks that they take, the work that they do meanwhile, and safer ways to the same end.
//!
//! A migration file and a single checked statement go through the same [`Reviewer`](reviewer::Reviewer). It reads
//! tokens that the grammar has accepted, which is several times quicker than building their tree.

mod compatibility;
mod cursor;
mod elements;
mod keys;
mod locks;
mod mysql;
mod postgres;
mod reviewer;
mod rows;
mod schema;
mod script;
mod session;
mod statements;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::script::review_script;
use self::{
    cursor::Cursor,
    reviewer::{Remark, Reviewer},
    session::Session,
};
use crate::{Finding, Lock, Rule, catalog::Coverage, rules::Report, text::Tokens};

/// One thing that the review of a migration noticed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewFinding {
    /// The line on which the statement starts, counted from 1.
    pub line: usize,
    /// The rule's id.
    #[schemars(with = "String")]
    pub rule: Rule,
    /// How grave it is.
    pub severity: Severity,
    /// What the statement does.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// Safer SQL. Several steps are separated by `;` and a new line, and each needs a transaction of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// The table that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The lock on that table. For MySQL, its mode is a clause such as `ALGORITHM=INPLACE, LOCK=NONE`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
}

impl ReviewFinding {
    fn new(line: usize, Remark { finding, severity, table }: Remark) -> Self {
        let Finding { rule, message, hint, suggestion, lock, .. } = finding;
        Self { line, rule, severity, message, hint, suggestion, table: table.map(|table| table.to_string()), lock }
    }

    pub(crate) fn internal_error() -> Self {
        Self::new(
            1,
            Remark { finding: Finding::new(Rule::InternalError, "", None), severity: Severity::Error, table: None },
        )
    }
}

/// How grave a [`ReviewFinding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing, as a brief lock is.
    Note,
    /// It can break clients, or the review cannot see what it does.
    Warning,
    /// The statement would fail, lose data, or block traffic for a time that grows with the table.
    Error,
}

impl std::fmt::Display for Severity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// What a verdict takes from the review. Its own rules already name what is dropped, and it has no file around it.
const ADVICE: &[Rule] = &[
    Rule::TableLock,
    Rule::IndexNotConcurrent,
    Rule::ConstraintValidates,
    Rule::UniqueUnderLock,
    Rule::SetNotNull,
    Rule::RewritesTable,
    Rule::VolatileDefault,
    Rule::RequiredColumn,
    Rule::BreaksClients,
];

/// How MySQL makes a change. A verdict has these only where the statement can be held to them.
const METHODS: &[Rule] = &[Rule::OnlineChange, Rule::BlocksWrites, Rule::CopiesTable];

/// Adds the advice on one statement to its verdict. For a MySQL connection it gives the statement with the ALGORITHM
/// and LOCK that the advice names, which is the text to run.
pub(crate) fn advise(tokens: &Tokens<'_>, report: &mut Report<'_>) -> Option<String> {
    if !report.findings.iter().any(|finding| finding.rule.changes_more_than_rows()) {
        return None;
    }
    let known = &report.rules.known;
    let names_method = known.coverage == Coverage::Connected && mysql::follows_these_rules(&known.server);
    let mut session = Session::new(report.rules);
    let mut reviewer = Reviewer::new(Cursor::new(tokens), &mut session);
    reviewer.is_alone = true;
    reviewer.table_statement();
    let mut pinned = None;
    for Remark { mut finding, .. } in reviewer.finish() {
        if names_method && METHODS.contains(&finding.rule) {
            pinned = finding.suggestion.take();
            let hint = "the server refuses anything worse; state another `ALGORITHM` or `LOCK` to allow it";
            report.add(if finding.rule == Rule::OnlineChange { finding.hinting(hint) } else { finding });
        } else if ADVICE.contains(&finding.rule) {
            report.add(finding);
        }
    }
    session.schema.consulted.into_iter().for_each(|table| report.consult(table));
    pinned
}
