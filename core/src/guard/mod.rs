//! The entry point: text and a policy in, a verdict out.

#[cfg(test)]
mod binding_tests;
mod bodies;
mod definitions;
mod questions;
mod stages;
mod texts;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bson::Document;

use self::{
    definitions::{Definitions, Protections},
    stages::Screen,
};
use crate::{
    Action, Caller, Catalog, Decisions, Dialect, Finding, Inputs, Mode, Policy, Rows, Rule, Span, TableName, Verdict,
    Write,
    catalog::{Coverage, Table},
    finding::Stop,
    mongodb,
    rules::{Report, Rules, limit::Runnable},
    text::hints::reject_fence,
    verdict::Original,
};

/// Checks operations of one dialect against one policy. It is cheap to clone, and safe to share between threads.
#[derive(Clone, Debug)]
pub struct Guard {
    pub(crate) rules: Arc<Rules>,
    pub(crate) caller: Caller,
    protections: Arc<Protections>,
}

impl Guard {
    /// Builds a guard that knows nothing of the database.
    pub fn new(dialect: Dialect, policy: Policy) -> Self {
        Self::from_rules(Rules::new(policy.into(), &Catalog::new(dialect), Coverage::Nothing), Caller::default())
    }

    /// The same guard, knowing a whole database from its saved catalog. A name that is not in it is invalid.
    #[must_use]
    pub fn with_catalog(&self, catalog: &Catalog) -> Self {
        Self::from_rules(Rules::new(self.rules.policy.clone(), catalog, Coverage::Saved), self.caller.clone())
    }

    /// The same guard for a connection, whose catalog may hold only some tables: see [`Verdict::consulted`]. The server
    /// stays the judge of names, and the caller must apply the masks of [`Plan::masks`](crate::Plan::masks).
    #[must_use]
    pub fn connected(&self, catalog: &Catalog) -> Self {
        Self::from_rules(Rules::new(self.rules.policy.clone(), catalog, Coverage::Connected), self.caller.clone())
    }

    /// The same guard, knowing these tables in place of those that it knew. Its time grows only with their number.
    #[must_use]
    pub fn with_tables(&self, tables: Vec<Arc<Table>>) -> Self {
        Self::from_rules(self.rules.with_tables(tables), self.caller.clone())
    }

    /// The same guard for one caller. It keeps nothing of an earlier one's.
    #[must_use]
    pub fn for_caller(&self, caller: Caller) -> Self {
        Self { rules: self.rules.clone(), caller, protections: self.protections.clone() }
    }

    /// The same guard under other decisions. The rules about data must be the same.
    pub(crate) fn with_decisions(&self, policy: Policy, is_trusted: bool) -> Self {
        Self { rules: Arc::new(Rules { is_trusted, ..self.rules.with_policy(policy) }), ..self.clone() }
    }

    fn from_rules(rules: Rules, caller: Caller) -> Self {
        Self { protections: Protections::new(&rules).into(), rules: rules.into(), caller }
    }

    fn definitions(&self) -> Definitions<'_> {
        Definitions::new(&self.rules, &self.caller, &self.protections)
    }

    /// Its dialect.
    pub fn dialect(&self) -> Dialect {
        self.rules.dialect
    }

    /// Its policy.
    pub fn policy(&self) -> &Policy {
        &self.rules.policy
    }

    /// Checks one operation.
    pub fn check(&self, query: &str) -> Verdict {
        self.check_with(query, Inputs::default())
    }

    /// Checks one operation, with the time and parameters that MongoDB may need.
    pub fn check_with(&self, query: &str, inputs: Inputs<'_>) -> Verdict {
        self.check_text(query, inputs, Screen::Use)
    }

    /// The same as [`check`](Self::check), but always from the parse tree. Tests compare the two.
    #[doc(hidden)]
    pub fn check_without_screen(&self, query: &str) -> Verdict {
        self.check_text(query, Inputs::default(), Screen::Skip)
    }

    /// Checks a MongoDB command document.
    pub fn check_document(&self, command: &Document, inputs: Inputs<'_>) -> Verdict {
        let text = match self.dialect() {
            Dialect::Mongodb => mongodb::as_text(command),
            _ => Err(Finding::new(Rule::SyntaxError, "a document is not SQL", None).hinting("send SQL text").into()),
        };
        // A document goes the way of its text, so that the same limits hold, and it means what its `query` will.
        let mut verdict = match text {
            Ok(text) => self.check_with(&text, inputs),
            Err(finding) => self.decide("", |_| Err(finding)),
        };
        verdict.findings.iter_mut().for_each(|finding| finding.span = None);
        verdict
    }

    /// The verdict on restoring rows of these tables: it needs approval in any mode, unless a table is closed.
    pub fn undo_verdict(&self, tables: &[TableName]) -> Verdict {
        let policy = Policy { mode: Mode::ReadWrite, decisions: Decisions::default(), ..self.policy().clone() };
        self.with_decisions(policy, false).decide("", |report| {
            for table in tables {
                report.table(table.schema.as_deref(), &table.name, None);
                report.write(Write::new(table.clone(), Action::Update, Rows::Unknown), None, None);
            }
            Ok(Some(Runnable::default()))
        })
    }

    fn check_text(&self, query: &str, inputs: Inputs<'_>, screen: Screen) -> Verdict {
        self.decide(query, |report| {
            // Token offsets have 32 bits.
            let most = self.policy().limits.max_query_bytes.min(1 << 30);
            if query.len() > most {
                return Err(Finding::new(Rule::QueryTooLong, &most.to_string(), None).into());
            }
            if let Some(at) = memchr::memchr(0, query.as_bytes()) {
                return Err(Finding::new(Rule::NulByte, "", Some(Span::new(at, at + 1))).into());
            }
            reject_fence(query)?;
            match self.dialect() {
                Dialect::Mongodb => mongodb::read_text(query, inputs, report).map(Some),
                Dialect::Postgres | Dialect::Mysql | Dialect::Sqlite => {
                    stages::check(query, screen, &self.definitions(), report)
                }
            }
        })
    }

    /// Runs the stages, and gives their verdict. Whatever stops them, a parser's panic included, blocks.
    fn decide<'r>(
        &'r self,
        query: &str,
        stages: impl FnOnce(&mut Report<'r>) -> Result<Option<Runnable>, Stop>,
    ) -> Verdict {
        let mut report = Report::new(&self.rules, &self.caller);
        let outcome = catch_unwind(AssertUnwindSafe(|| stages(&mut report)));
        let runnable = outcome
            .unwrap_or_else(|_| Err(Finding::new(Rule::InternalError, "", None).into()))
            .unwrap_or_else(|finding| {
                if finding.rule == Rule::SyntaxError {
                    report.tables.clear();
                }
                report.add(*finding);
                None
            });
        let original = match (self.dialect(), &runnable) {
            (Dialect::Mongodb, Some(runnable)) => Original::Mongodb(runnable.query.clone()),
            (Dialect::Mongodb, None) => Original::Unreadable,
            _ if report.has(Rule::QueryTooLong) => Original::Unreadable,
            _ => Original::Sql { syntax: self.rules.syntax, text: query.to_owned() },
        };
        Verdict::new(report, runnable, original)
    }
}
